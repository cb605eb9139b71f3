# The template of a Python export. `render_template` replaces the sample model.  # @header

import math

CLASSES = ["no", "yes"]  # @CLASSES
# With two classes, the z above which the positive class is predicted.
LOGIT_THRESHOLD = 0.0  # @LOGIT_THRESHOLD
NUMERIC_COLUMNS = ["age"]  # @NUMERIC_COLUMNS
# Numeric columns that no term uses. A row may omit them, but any value that it has must be valid.
UNUSED_COLUMNS = {"height"}  # @UNUSED_COLUMNS
# For each categorical column, the level that each accepted string denotes.
LEVELS = {"smoker": {"no": "no", "yes": "yes", "YES": "yes"}}  # @LEVELS
# Likewise for strings that match in any letter case. A missing value without a fill value has None.
LOWERCASE_LEVELS = {"smoker": {"": "no", "na": "no"}}  # @LOWERCASE_LEVELS
# By column, the level that replaces an unseen one, and the numbers that are not unseen.
BASELINES = {"smoker": ["no", [-999.0]]}  # @BASELINES
# A string with one of these might be a variant of a level, so it is not treated as unseen.
AMBIGUOUS_SUBSTRINGS = ["  ", "\t"]  # @AMBIGUOUS_SUBSTRINGS
# By numeric column, the number that replaces a missing value.
FILL_VALUES = {"age": 23.0}  # @FILL_VALUES
# The lowercase strings and the numbers that denote a missing value in a numeric column.
MISSING_TOKENS = ["", "na"]  # @MISSING_TOKENS
MISSING_CODES = [-999.0]  # @MISSING_CODES
DECIMAL_SEPARATOR = "."  # @DECIMAL_SEPARATOR
# If the columns are LIBSVM feature indices, the lowest valid index.
FIRST_LIBSVM_INDEX = None  # @FIRST_LIBSVM_INDEX
# The output columns and the classes, escaped for CSV.
CSV_HEADER = ["prediction", "probability"]  # @CSV_HEADER
CSV_CLASSES = ["no", "yes"]  # @CSV_CLASSES

IS_MULTICLASS = len(CLASSES) > 2


def _compute_scores(x, zero=0.0):
    """Return the scores of the validated row `x`. Two classes share one, and more have one each."""
    z = [zero] * (len(CLASSES) if IS_MULTICLASS else 1)
    z[0] += 0.5 * x["age"] * (x["smoker"] == "yes")  # @statements
    return z


def predict_proba(row):
    """Return the positive class's probability for `row`, or a list for more than two classes."""
    z = _score_row(row)
    if not IS_MULTICLASS:
        z = [0.0, z[0]]  # The negative class has the score 0.
    max_score = max(z)  # Subtracting it prevents overflow.
    exponentials = [math.exp(score - max_score) for score in z]
    total = sum(exponentials)
    probabilities = [value / total for value in exponentials]
    return probabilities if IS_MULTICLASS else probabilities[1]


def predict(row):
    """Return the predicted class of `row`. A tie goes to the first class."""
    z = _score_row(row)
    if IS_MULTICLASS:
        return CLASSES[z.index(max(z))]
    return CLASSES[1] if z[0] > LOGIT_THRESHOLD else CLASSES[0]


# Input validation

# Below this limit, the difference of two scores is finite.
MAX_SCORE = 1e300
# In single precision, a row is rejected if rounding may change z by more than this.
MAX_ROUNDING_ERROR = 0.001

# The loop reduces EPSILON to the machine epsilon: the distance from 1 to the next float.
EPSILON = 1.0
while 1.0 + EPSILON / 2 > 1.0:
    EPSILON /= 2
IS_SINGLE_PRECISION = EPSILON > 1e-15  # true for MicroPython on most boards


def _score_row(row):
    """Return the scores of `row`, or raise ValueError if it is invalid."""
    x = _parse_row(row)
    try:
        z = _compute_scores(x)
    except (ArithmeticError, ValueError):
        z = [float("nan")]
    if not all(abs(score) < MAX_SCORE for score in z):
        raise ValueError("a term is not finite.")
    if IS_SINGLE_PRECISION and not _estimate_rounding_error(x) <= MAX_ROUNDING_ERROR:
        raise ValueError(
            "in single precision, rounding may change z by more than %g." % MAX_ROUNDING_ERROR
        )
    return z


def _parse_row(row):
    """Return a dict with the number or the level of each column in `row`."""
    if FIRST_LIBSVM_INDEX is not None:
        row = _normalize_libsvm_row(row)
    numeric_columns = NUMERIC_COLUMNS + list(UNUSED_COLUMNS.intersection(row.keys()))
    x = {name: _parse_number(name, _get_cell(row, name)) for name in numeric_columns}
    for name in LEVELS:
        x[name] = _parse_level(name, _get_cell(row, name))
    return x


def _normalize_libsvm_row(row):
    """Return `row` with string keys. Any key but an index is an error, or it would be ignored."""
    row = {str(key): cell for key, cell in row.items() if key != "label"}
    for key in row:
        is_integer = key.isdigit() and key == str(int(key))
        if not is_integer or int(key) < FIRST_LIBSVM_INDEX:
            raise ValueError(
                'expected a feature index of at least %d, got "%s".' % (FIRST_LIBSVM_INDEX, key)
            )
    return row


def _get_cell(row, name):
    """Return the value of the column `name` in `row`, with None for NaN."""
    try:
        cell = row[name]
    except KeyError:
        if FIRST_LIBSVM_INDEX is None:
            raise ValueError('there is no column named exactly "%s".' % name)
        return 0  # An omitted LIBSVM feature is 0.
    return None if isinstance(cell, float) and math.isnan(cell) else cell


def _parse_level(name, cell):
    """Return the level that `cell` denotes in the categorical column `name`."""
    text = "" if cell is None else str(cell).strip(" ")
    if text in LEVELS[name]:
        return LEVELS[name][text]
    if text.lower() in LOWERCASE_LEVELS[name]:
        level = LOWERCASE_LEVELS[name][text.lower()]
        if level is None:
            raise ValueError('column "%s": the value is missing.' % name)
        return level
    if not text:
        raise ValueError('column "%s": the value is missing.' % name)
    if name not in BASELINES:
        raise ValueError('column "%s": unknown level "%s".' % (name, cell))
    baseline, reserved_numbers = BASELINES[name]
    is_reserved = _convert_to_float(text.replace(",", ".")) in reserved_numbers
    if is_reserved or any(substring in text for substring in AMBIGUOUS_SUBSTRINGS):
        raise ValueError(
            'column "%s": "%s" may be a variant of a level or of a missing value. '
            "Normalize its whitespace or number format." % (name, cell)
        )
    return baseline


def _parse_number(name, cell):
    """Return `cell`, from the numeric column `name`, as a finite float."""
    if cell is None or (isinstance(cell, str) and cell.strip().lower() in MISSING_TOKENS):
        return _get_fill_value(name)
    literal = cell
    if isinstance(cell, str):
        if DECIMAL_SEPARATOR == "," and "." in cell:
            raise ValueError(
                'column "%s": "%s" has a point, but the decimal separator is ",".' % (name, cell)
            )
        literal = cell.strip().replace(DECIMAL_SEPARATOR, ".")
    value = _convert_to_float(literal)
    if not math.isfinite(value):
        raise ValueError('column "%s": "%s" is not a number.' % (name, cell))
    return _get_fill_value(name) if value in MISSING_CODES else value


def _convert_to_float(literal):
    """Return the number or string `literal` as a float, or NaN if it is not a number."""
    if isinstance(literal, str):
        # float() would parse "1_0" as 10 and, in MicroPython, "." as 0 and "1e " as 1.
        has_no_mantissa = literal.lstrip("+-.")[:1] in ("", "e", "E")
        if has_no_mantissa or "_" in literal:
            return float("nan")
    try:
        return float(literal)
    except (ArithmeticError, TypeError, ValueError):
        return float("nan")


def _get_fill_value(name):
    """Return the number that replaces a missing value in the column `name`, or raise ValueError."""
    if name not in FILL_VALUES:
        raise ValueError('column "%s": the value is missing.' % name)
    return FILL_VALUES[name]


def _check_finite(value):
    """Return `value`, or raise ValueError if it is not finite."""
    if not math.isfinite(value):
        raise ValueError
    return value


def _log1p(x):
    """Return log(1 + x). MicroPython has no math.log1p."""
    rounded_sum = 1.0 + x
    if rounded_sum == 1.0:
        return x
    # The quotient compensates for the rounding error of 1 + x.
    return math.log(rounded_sum) * (x / (rounded_sum - 1.0))


class _SumWithError:
    """A running sum, with a bound on its rounding error."""

    def __init__(self, total, error):
        self.total = total
        self.error = error

    def __add__(self, term):
        total = self.total + term
        # Allow four roundings in the term, and one in the addition.
        new_error = (4 * abs(term) + abs(total)) * EPSILON / 2
        return _SumWithError(total, self.error + new_error)


def _estimate_rounding_error(x):
    """Return how much rounding, of the sum and of the numbers in `x`, may change a score."""
    error = max(score.error for score in _compute_scores(x, _SumWithError(0.0, 0.0)))
    for name in NUMERIC_COLUMNS:
        # Measure how the scores change over a range of 2 * EPSILON. A small integer is exact, so
        # its range is one-sided: the jump in a term such as age > 40 is not a rounding error.
        is_exact = x[name] % 1 == 0 and abs(x[name]) < 1 / EPSILON
        low_steps, high_steps = (1, 3) if is_exact else (-1, 1)
        low_scores = _compute_perturbed_scores(x, name, low_steps)
        high_scores = _compute_perturbed_scores(x, name, high_steps)
        error += max(abs(low - high) for low, high in zip(low_scores, high_scores))
    return error


def _compute_perturbed_scores(x, name, steps):
    """Return the scores of `x` with the column `name` multiplied by 1 + steps * EPSILON."""
    perturbed = dict(x)
    perturbed[name] = x[name] * (1.0 + steps * EPSILON)
    return _compute_scores(perturbed)


# The script, which reads CSV from stdin and writes CSV to stdout

EXIT_INVALID_INPUT = 2
EXIT_BROKEN_PIPE = 141  # 128 + SIGPIPE, as a shell reports it
EPIPE = 32


def _split_record(record):
    """Return the cells of the CSV `record`."""
    cells = [""]
    segments = record.rstrip("\r\n").split('"')
    for index, segment in enumerate(segments):
        is_quoted = index % 2 == 1
        is_last = index == len(segments) - 1
        if is_quoted:
            cells[-1] += segment
        elif segment == "" and index > 0 and not is_last:
            cells[-1] += '"'  # Two consecutive quotes in a quoted cell are one literal quote.
        else:
            pieces = segment.split(",")
            cells[-1] += pieces[0]
            cells += pieces[1:]
            if not is_last and cells[-1].strip():
                raise ValueError("unexpected quote inside a cell.")
    return cells


def _parse_header(cells):
    """Return the column names in the header `cells`, with normalized whitespace."""
    names = [" ".join(cell.split()) for cell in cells]
    for name in NUMERIC_COLUMNS + list(LEVELS):
        if name not in names and FIRST_LIBSVM_INDEX is None:
            raise ValueError(
                'there is no column named exactly "%s" among "%s". The first line must be a '
                "comma-delimited header." % (name, '", "'.join(names))
            )
    nonempty_names = [name for name in names if name]
    if len(set(nonempty_names)) < len(nonempty_names):
        raise ValueError("two columns have the same name.")
    return names


def _build_row(names, cells):
    """Return a dict of `cells` by `names`. Extra cells are allowed only if they are blank."""
    extra_cells = cells[len(names) :]
    if len(cells) < len(names) or "".join(extra_cells).strip():
        raise ValueError("%d cells, but the header has %d." % (len(cells), len(names)))
    return dict(zip(names, cells))


def _format_prediction(row):
    """Return the output cells for `row`: its class, and then its probabilities."""
    label = CSV_CLASSES[CLASSES.index(predict(row))]
    probabilities = predict_proba(row) if IS_MULTICLASS else [predict_proba(row)]
    return [label] + [repr(probability) for probability in probabilities]


def _score_csv(source, output, errors):
    """Write a prediction to `output` for each row of `source`, and return the exit status."""
    names = None
    record = ""
    line_number = 0
    status = 0
    try:
        for line_number, line in enumerate(source, 1):
            has_byte_order_mark = line_number == 1 and line.startswith("\ufeff")
            record += line[1:] if has_byte_order_mark else line
            if record.count('"') % 2 == 1:  # A quoted cell continues on the next line.
                continue
            cells = _split_record(record)
            record = ""

            # Skip a blank line, unless it is the empty cell of a table with a single column.
            has_single_column = names is not None and len(names) == 1
            if not line.strip() and not has_single_column:
                continue
            if names is None:
                names = _parse_header(cells)
                output.write(",".join(CSV_HEADER) + "\n")
                continue

            row = _build_row(names, cells)
            try:
                output_cells = _format_prediction(row)
            except ValueError as error:  # Leave this row empty, and continue with the others.
                errors.write("line %d: %s\n" % (line_number, error))
                output_cells = [""] * len(CSV_HEADER)
                status = EXIT_INVALID_INPUT
            output.write(",".join(output_cells) + "\n")

        if record:
            raise ValueError("a quote is unclosed.")
        if names is None:
            raise ValueError("there is no header.")
    except ValueError as error:
        errors.write("line %d: %s\n" % (line_number, error))
        return EXIT_INVALID_INPUT
    return status


def _main():
    import sys

    if hasattr(sys.stdin, "reconfigure"):  # MicroPython always reads and writes UTF-8.
        sys.stdin.reconfigure(encoding="utf-8", newline=None)
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")
    try:
        status = _score_csv(sys.stdin, sys.stdout, sys.stderr)
    except OSError as error:
        if error.args[0] != EPIPE:
            raise
        # The reader has closed the pipe, as `head` does. Exit without an error message.
        sys.stderr.close()
        status = EXIT_BROKEN_PIPE
    sys.exit(status)


if __name__ == "__main__":
    _main()
