/* Calls the exported model of docs/reference/export.md on each row of data/births.csv, which it
 * reads from standard input. That file has no quoted cells. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int predict_proba(const double *numbers, const char *const *levels, double *probabilities);

/* Returns the cell at `*cursor`, and advances `*cursor` to the next one. */
static char *read_cell(char **cursor)
{
    char *cell = *cursor;
    char *end = cell + strcspn(cell, ",\n");
    *cursor = *end == '\0' ? end : end + 1;
    *end = '\0';
    return cell;
}

/* Returns `cell` as a number. An empty cell is NAN, and other text is invalid, like INFINITY. */
static double parse_number(const char *cell)
{
    if (*cell == '\0') return NAN;
    char *end;
    double value = strtod(cell, &end);
    return *end == '\0' ? value : INFINITY;
}

int main(void)
{
    char line[256];
    if (fgets(line, sizeof line, stdin) == NULL) return 2; /* This is the header. */
    for (long line_number = 2; fgets(line, sizeof line, stdin) != NULL; line_number++) {
        char *cursor = line;
        double age = parse_number(read_cell(&cursor));
        double weight = parse_number(read_cell(&cursor));
        const char *smoker = read_cell(&cursor);

        const double numbers[] = {age, weight};
        const char *const levels[] = {smoker};
        double probability;
        if (predict_proba(numbers, levels, &probability) != 0) {
            fprintf(stderr, "line %ld: the row is invalid.\n", line_number);
            return 2;
        }
        printf("%.17g\n", probability);
    }
    return 0;
}
