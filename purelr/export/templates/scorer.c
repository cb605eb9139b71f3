/* The template of a C export. `render_template` replaces the sample model. */  // @header

#include <float.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#if DBL_MANT_DIG < 53
#error "This model requires a 64-bit double. Lower precision can make its results meaningless."
#endif
#if defined(__FAST_MATH__) || defined(_M_FP_FAST) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "This model detects invalid rows with NAN. Compile it without -ffast-math, -Ofast, -ffinite-math-only or /fp:fast."
#endif

int predict_proba(const double *numbers, const char *const *levels, double *probabilities);
int predict(const double *numbers, const char *const *levels);

/* The numbers of scores and of columns. Two classes share one score z, and more have one each. */
enum { SCORE_COUNT = 1, NUMERIC_COUNT = 1, CATEGORICAL_COUNT = 1 };  // @counts
/* Whether an unseen level is replaced by the baseline level, whose index is 0. */
enum { USES_BASELINE = 1 };  // @USES_BASELINE
/* With two classes, the z above which the positive class is predicted. */
static const double LOGIT_THRESHOLD = 0.0;  // @LOGIT_THRESHOLD

/* In each of these tables, the last entry is a terminator. */

/* By column, the numbers that have a special meaning. */
struct column_number { long column; double value; };
/* The numbers that denote a missing value in every numeric column. */
static const struct column_number MISSING_CODES[] = {
    {0, -999.0},  // @missing_codes
    {-1, 0.0}
};
/* The number that replaces a missing value in a numeric column. */
static const struct column_number FILL_VALUES[] = {
    {0, 23.0},  // @fill_values
    {-1, 0.0}
};
/* The numbers that are not an unseen level of a categorical column, in any number format. */
static const struct column_number RESERVED_NUMBERS[] = {
    {0, -999.0},  // @reserved_numbers
    {-1, 0.0}
};

/* The strings that denote each level of each categorical column. The level -1 is a missing value
 * without a fill value. The strings that match in any letter case are in lower case, and last. */
static const struct level_alias { long column; const char *text; int level, ignores_case; } LEVEL_ALIASES[] = {
    {0, "no", 0, 0}, {0, "yes", 1, 0}, {0, "na", 0, 1},  // @aliases
    {0, NULL, 0, 0}
};
/* A string with one of these might be a variant of a level, so it is not treated as unseen. */
static const char *const AMBIGUOUS_SUBSTRINGS[] = {
    "  ", "\t",  // @ambiguous_substrings
    NULL
};

enum { INVALID_LEVEL = -1, UNSEEN_LEVEL = -2, MAX_NUMBER_LENGTH = 400 };

/* Returns `value`, and clears `*is_valid` if it is not finite. */
static double check_finite(double value, int *is_valid)
{
    if (!isfinite(value)) *is_valid = 0;
    return value;
}

/* A string without its leading and trailing spaces. It is not terminated. */
struct text { const char *start; size_t length; };

/* Returns `cell` without its leading and trailing spaces. NULL gives the empty string. */
static struct text trim_spaces(const char *cell)
{
    struct text text;
    text.start = cell == NULL ? "" : cell + strspn(cell, " ");
    text.length = strlen(text.start);
    while (text.length > 0 && text.start[text.length - 1] == ' ') text.length--;
    return text;
}

/* Returns whether `cell` matches `alias`. tolower() would depend on the locale. */
static int matches_alias(struct text cell, const struct level_alias *alias)
{
    for (size_t i = 0; i < cell.length; i++) {
        int character = cell.start[i];
        if (alias->ignores_case && character >= 'A' && character <= 'Z') character += 'a' - 'A';
        if (character != alias->text[i]) return 0;
    }
    return alias->text[cell.length] == '\0';
}

/* Returns whether `table` has an entry with `column` and `value`. */
static int contains_number(const struct column_number *table, long column, double value)
{
    for (; table->column >= 0; table++) {
        if (table->column == column && table->value == value) return 1;
    }
    return 0;
}

/* Returns whether `cell`, which matches no alias of `column`, might be a variant of one. */
static int is_ambiguous(struct text cell, long column)
{
    for (const char *const *substring = AMBIGUOUS_SUBSTRINGS; *substring != NULL; substring++) {
        const char *match = strstr(cell.start, *substring);
        if (match != NULL && match < cell.start + cell.length) return 1;
    }
    if (cell.length > MAX_NUMBER_LENGTH) return 0;

    char literal[MAX_NUMBER_LENGTH + 1];
    for (size_t i = 0; i < cell.length; i++) {
        int is_separator = cell.start[i] == '.' || cell.start[i] == ',';
        literal[i] = is_separator ? localeconv()->decimal_point[0] : cell.start[i];
    }
    literal[cell.length] = '\0';
    char *end;
    double value = strtod(literal, &end);
    return *end == '\0' && contains_number(RESERVED_NUMBERS, column, value);
}

/* Copies `cells` to `numbers` with the fill values, and returns whether every number is valid. */
static int fill_numbers(const double *cells, double *numbers)
{
    for (long j = 0; j < NUMERIC_COUNT; j++) {
        numbers[j] = contains_number(MISSING_CODES, 0, cells[j]) ? (double)NAN : cells[j];
    }
    for (const struct column_number *fill = FILL_VALUES; fill->column >= 0; fill++) {
        if (isnan(numbers[fill->column])) numbers[fill->column] = fill->value;
    }
    int is_valid = 1;
    for (long j = 0; j < NUMERIC_COUNT; j++) check_finite(numbers[j], &is_valid);
    return is_valid;
}

/* Writes the index of each of `levels` to `level_indices`, and returns whether all are valid. */
static int find_level_indices(const char *const *levels, int *level_indices)
{
    struct text cells[CATEGORICAL_COUNT + 1];  /* An array cannot be empty. */
    for (long j = 0; j < CATEGORICAL_COUNT; j++) {
        cells[j] = trim_spaces(levels[j]);
        level_indices[j] = UNSEEN_LEVEL;
    }
    for (const struct level_alias *alias = LEVEL_ALIASES; alias->text != NULL; alias++) {
        long j = alias->column;
        if (level_indices[j] == UNSEEN_LEVEL && matches_alias(cells[j], alias)) {
            level_indices[j] = alias->level;
        }
    }
    for (long j = 0; j < CATEGORICAL_COUNT; j++) {
        if (level_indices[j] == INVALID_LEVEL) return 0;
        if (level_indices[j] == UNSEEN_LEVEL) {
            if (!USES_BASELINE || is_ambiguous(cells[j], j)) return 0;
            level_indices[j] = 0;
        }
    }
    return 1;
}

/* Adds the row's scores to `z`, which must start at 0, and returns whether the row is valid. */
static int compute_scores(const double *cells, const char *const *levels, double *z)
{
    double numbers[NUMERIC_COUNT + 1];  /* An array cannot be empty. */
    int level_indices[CATEGORICAL_COUNT + 1];
    if (!fill_numbers(cells, numbers) || !find_level_indices(levels, level_indices)) return 0;
    int is_valid = 1;

    z[0] += 0.5 * numbers[0] * (level_indices[0] == 1);  // @statements

    /* Below this limit, the difference of two scores is finite. NaN fails the test too. */
    for (int k = 0; k < SCORE_COUNT; k++) {
        if (!(fabs(z[k]) < 1e300)) is_valid = 0;
    }
    return is_valid;
}

/* Returns the index of the largest score in `z`. A tie goes to the first class. */
static int argmax(const double *z)
{
    int best = 0;
    for (int k = 1; k < SCORE_COUNT; k++) {
        if (z[k] > z[best]) best = k;
    }
    return best;
}

int predict_proba(const double *numbers, const char *const *levels, double *probabilities)
{
    double z[SCORE_COUNT] = {0.0};
    if (!compute_scores(numbers, levels, z)) return -1;

    /* This is the softmax. Subtracting the largest score prevents overflow. Of two classes, the
     * negative one has the score 0. */
    double max_score = SCORE_COUNT == 1 ? fmax(z[0], 0.0) : z[argmax(z)];
    double total = SCORE_COUNT == 1 ? exp(-max_score) : 0.0;
    for (int k = 0; k < SCORE_COUNT; k++) {
        probabilities[k] = exp(z[k] - max_score);
        total += probabilities[k];
    }
    for (int k = 0; k < SCORE_COUNT; k++) probabilities[k] /= total;
    return 0;
}

int predict(const double *numbers, const char *const *levels)
{
    double z[SCORE_COUNT] = {0.0};
    if (!compute_scores(numbers, levels, z)) return -1;
    if (SCORE_COUNT > 1) return argmax(z);
    return z[0] > LOGIT_THRESHOLD ? 1 : 0;
}
