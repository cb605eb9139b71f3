// The template of a JavaScript export. `render_template` replaces the sample model.  // @header

const CLASSES = ["no", "yes"];  // @CLASSES
export { CLASSES };
// With two classes, the z above which the positive class is predicted.
const LOGIT_THRESHOLD = 0.0;  // @LOGIT_THRESHOLD
const NUMERIC_COLUMNS = ["age"];  // @NUMERIC_COLUMNS
// Numeric columns that no term uses. A row may omit them, but any value that it has must be valid.
const UNUSED_COLUMNS = new Set(["height"]);  // @UNUSED_COLUMNS
// For each categorical column, the level that each accepted string denotes.
const LEVELS = {["smoker"]: {["no"]: "no", ["yes"]: "yes", ["YES"]: "yes"}};  // @LEVELS
// Likewise for strings that match in any letter case. A missing value without a fill value has null.
const LOWERCASE_LEVELS = {["smoker"]: {[""]: "no", ["na"]: "no"}};  // @LOWERCASE_LEVELS
// By column, the level that replaces an unseen one, and the numbers that are not unseen.
const BASELINES = {["smoker"]: ["no", [-999.0]]};  // @BASELINES
// A string with one of these might be a variant of a level, so it is not treated as unseen.
const AMBIGUOUS_SUBSTRINGS = ["  ", "\t"];  // @AMBIGUOUS_SUBSTRINGS
// By numeric column, the number that replaces a missing value.
const FILL_VALUES = {["age"]: 23.0};  // @FILL_VALUES
// The lowercase strings and the numbers that denote a missing value in a numeric column.
const MISSING_TOKENS = ["", "na"];  // @MISSING_TOKENS
const MISSING_CODES = [-999.0];  // @MISSING_CODES
const DECIMAL_SEPARATOR = ".";  // @DECIMAL_SEPARATOR
// If the columns are LIBSVM feature indices, the lowest valid index.
const FIRST_LIBSVM_INDEX = null;  // @FIRST_LIBSVM_INDEX

const IS_MULTICLASS = CLASSES.length > 2;

// Returns the scores of the validated row `x`. Two classes share one, and more have one each.
function computeScores(x) {
  const z = Array(IS_MULTICLASS ? CLASSES.length : 1).fill(0);
  z[0] += 0.5 * x["age"] * (x["smoker"] == "yes");  // @statements
  return z;
}

// Returns the positive class's probability for `row`, or an array for more than two classes.
export function predictProba(row) {
  const scores = scoreRow(row);
  const z = IS_MULTICLASS ? scores : [0, ...scores];  // The negative class has the score 0.
  const maxScore = Math.max(...z);  // Subtracting it prevents overflow.
  const exponentials = z.map((score) => Math.exp(score - maxScore));
  const total = exponentials.reduce((sum, value) => sum + value);
  const probabilities = exponentials.map((value) => value / total);
  return IS_MULTICLASS ? probabilities : probabilities[1];
}

// Returns the predicted class of `row`. A tie goes to the first class.
export function predict(row) {
  const z = scoreRow(row);
  if (IS_MULTICLASS) return CLASSES[z.indexOf(Math.max(...z))];
  return z[0] > LOGIT_THRESHOLD ? CLASSES[1] : CLASSES[0];
}

// Input validation

// Number() alone would convert "" to 0 and "0x10" to 16.
const DECIMAL_PATTERN = /^\s*[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?\s*$/i;
// Below this limit, the difference of two scores is finite.
const MAX_SCORE = 1e300;

// Returns the scores of `row`, or throws an Error if it is invalid.
function scoreRow(row) {
  const z = computeScores(parseRow(row));
  if (!z.every((score) => Math.abs(score) < MAX_SCORE)) throw new Error("a term is not finite.");
  return z;
}

// Returns an object with the number or the level of each column in `row`.
function parseRow(row) {
  if (FIRST_LIBSVM_INDEX !== null) row = normalizeLibsvmRow(row);
  const x = Object.create(null);
  const unusedColumns = Object.keys(row).filter((name) => UNUSED_COLUMNS.has(name));
  for (const name of NUMERIC_COLUMNS.concat(unusedColumns)) {
    x[name] = parseNumber(name, getCell(row, name));
  }
  for (const name of Object.keys(LEVELS)) {
    x[name] = parseLevel(name, getCell(row, name));
  }
  return x;
}

// Returns `row` as an object. Any key but an index is an error, or it would be scored as zeros.
function normalizeLibsvmRow(row) {
  if (row instanceof Map) row = Object.fromEntries(row);
  for (const key of Object.keys(row)) {
    const isIndex = /^(0|[1-9]\d*)$/.test(key) && Number(key) >= FIRST_LIBSVM_INDEX;
    if (!isIndex && key !== "label") {
      throw new Error(`expected a feature index of at least ${FIRST_LIBSVM_INDEX}, got "${key}".`);
    }
  }
  return row;
}

// Returns the value of the column `name` in `row`, with null for undefined and NaN.
function getCell(row, name) {
  // Every object inherits properties such as "constructor".
  const isAbsent = name in Object.prototype ? !hasKey(row, name) : !(name in row);
  if (isAbsent) {
    if (FIRST_LIBSVM_INDEX !== null) return 0;  // An omitted LIBSVM feature is 0.
    throw new Error(`there is no column named exactly "${name}".`);
  }
  const cell = row[name];
  return cell === undefined || Number.isNaN(cell) ? null : cell;
}

// Returns whether `object` has the property `key`, other than by inheritance.
function hasKey(object, key) {
  return Object.prototype.hasOwnProperty.call(object, key);
}

// Returns the level that `cell` denotes in the categorical column `name`.
function parseLevel(name, cell) {
  const text = cell === null ? "" : String(cell).replace(/^ +| +$/g, "");
  if (hasKey(LEVELS[name], text)) return LEVELS[name][text];
  if (hasKey(LOWERCASE_LEVELS[name], text.toLowerCase())) {
    const level = LOWERCASE_LEVELS[name][text.toLowerCase()];
    if (level === null) throw new Error(`column "${name}": the value is missing.`);
    return level;
  }
  if (text === "") throw new Error(`column "${name}": the value is missing.`);
  if (!hasKey(BASELINES, name)) throw new Error(`column "${name}": unknown level "${cell}".`);
  const [baseline, reservedNumbers] = BASELINES[name];
  const isReserved = reservedNumbers.includes(convertToNumber(text.replace(",", ".")));
  if (isReserved || AMBIGUOUS_SUBSTRINGS.some((substring) => text.includes(substring))) {
    throw new Error(
      `column "${name}": "${cell}" may be a variant of a level or of a missing value. ` +
        "Normalize its whitespace or number format.",
    );
  }
  return baseline;
}

// Returns `cell`, from the numeric column `name`, as a finite number.
function parseNumber(name, cell) {
  const isToken = typeof cell === "string" && MISSING_TOKENS.includes(cell.trim().toLowerCase());
  if (cell === null || isToken) return getFillValue(name);
  let value = NaN;
  if (typeof cell === "string") {
    if (DECIMAL_SEPARATOR === "," && cell.includes(".")) {
      throw new Error(`column "${name}": "${cell}" has a point, but the decimal separator is ",".`);
    }
    value = convertToNumber(cell.replace(DECIMAL_SEPARATOR, "."));
  } else if (typeof cell !== "object") {  // Number() would convert [] to 0.
    value = Number(cell);
  }
  if (!Number.isFinite(value)) throw new Error(`column "${name}": "${cell}" is not a number.`);
  return MISSING_CODES.includes(value) ? getFillValue(name) : value;
}

// Returns the decimal literal `text` as a number, or NaN if it is not one.
function convertToNumber(text) {
  return DECIMAL_PATTERN.test(text) ? Number(text) : NaN;
}

// Returns the number that replaces a missing value in the column `name`, or throws an Error.
function getFillValue(name) {
  if (!hasKey(FILL_VALUES, name)) throw new Error(`column "${name}": the value is missing.`);
  return FILL_VALUES[name];
}

// Returns `value`, or throws an Error if it is not finite.
function checkFinite(value) {
  if (!Number.isFinite(value)) throw new Error("a term is not finite.");
  return value;
}
