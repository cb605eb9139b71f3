"""The options of the commands that read a table.

Each option is defined once, in `Options`. The command-line flags, the help text and the validation
of Python keyword arguments are all derived from that definition.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from purelr.errors import InputError, Suggestion
from purelr.options import validators
from purelr.options.validators import BOOLEAN, COLUMN, FILE, LIST, OptionType
from purelr.utils.named_tuple import NamedTuple

MAX_FOLDS = 1000  # Each fold costs one fit for every candidate penalty.
MAX_REPR_LENGTH = 60  # Characters of an invalid value that an error message shows.
# The roles that a column can have, other than feature. Each is also the name of an option.
ROLES = ("label", "weight", "trials", "failures", "offset", "cluster")
# The conventional Python parameter names for two of the roles.
ROLE_PARAMETER_NAMES = {"label": "y", "weight": "weights"}
USES_OF_FOLDS = "cross_validate, a threshold rule, l1='cv' or l2='cv'"  # for error messages

# Sets of commands that accept an option.
FIT_ONLY = ("fit",)
TRAINING_DATA_COMMANDS = ("fit", "import", "verify")
LABELED_DATA_COMMANDS = (*TRAINING_DATA_COMMANDS, "evaluate")
PREDICTION_COMMANDS = ("fit", "import", "predict", "evaluate", "compare")
ALL_COMMANDS = (*LABELED_DATA_COMMANDS, "predict", "compare")

# Section headings of the help text.
INPUT_GROUP = "input format"
ROLE_GROUP = "column roles"
TERM_GROUP = "terms and classes"
PENALTY_GROUP = "regularization"
VALIDATION_GROUP = "validation"
INFERENCE_GROUP = "inference"
PREDICTION_GROUP = "prediction"
OUTPUT_GROUP = "output"  # In Python, these are methods and their parameters rather than options.


class Option(NamedTuple):
    """The definition of one option."""

    group: str  # The heading under which the help text lists it.
    commands: tuple[str, ...]  # The commands that accept it.
    value_type: OptionType
    help: str  # Complete sentences that apply both to the flag and to the Python keyword.
    default: Any
    is_persisted: bool  # Whether the value is stored in the model and in the model file.


def define_option(
    *,
    group: str,
    commands: tuple[str, ...],
    value_type: OptionType,
    help: str,
    default: Any = None,
    is_persisted: bool = False,
) -> Any:
    """Return an `Option`. The parameters, from `group` to `is_persisted`, are its fields.

    The return type is Any so that `Options` can annotate each attribute with the type of its
    value, as with `dataclasses.field`.
    """
    return Option(
        group=group,
        commands=commands,
        value_type=value_type,
        help=help,
        default=default,
        is_persisted=is_persisted,
    )


class Options:
    """The validated options of one command.

    Each class attribute is an `Option`, and the instance attribute of the same name is its value.
    `explicit_values` has the options that the user set, and the others have their defaults.
    Passing None is equivalent to omitting the option.

    >>> options = Options("fit", l2=1, ignore="id")
    >>> options.l2, options.folds, options.explicit_values
    (1.0, 5, {'l2': 1.0, 'ignore': ('id',)})
    """

    missing: tuple[str, ...] | None = define_option(
        group=INPUT_GROUP,
        commands=ALL_COMMANDS,
        value_type=LIST,
        help=(
            "Tokens that denote a missing value. They replace the default tokens (NA, N/A, NaN, "
            "NULL, ? and others), or add to those that a model was fitted with. An empty cell is "
            "always missing."
        ),
    )
    drop_missing: bool = define_option(
        group=INPUT_GROUP,
        commands=ALL_COMMANDS,
        value_type=BOOLEAN,
        default=False,
        help=(
            "Drop each row that has a missing value in a used column, instead of raising an "
            "error. In predictions, such a row gets an empty output."
        ),
    )
    impute: bool = define_option(
        group=INPUT_GROUP,
        commands=FIT_ONLY,
        value_type=BOOLEAN,
        default=False,
        help=(
            "Replace each missing feature value by the column's weighted median, or its most "
            "frequent level, in the training rows. The model stores these fill values and applies "
            "them to new rows. If a training value is imputed, there are no standard errors."
        ),
    )
    header: bool | None = define_option(
        group=INPUT_GROUP,
        commands=ALL_COMMANDS,
        value_type=BOOLEAN,
        help=(
            "Whether the first row contains the column names. Required only if that row looks "
            "like data."
        ),
    )
    encoding: str = define_option(
        group=INPUT_GROUP,
        commands=ALL_COMMANDS,
        value_type=validators.make_string_type("NAME"),
        default="utf-8",
        help="Character encoding of the file, such as cp1252.",
    )
    decimal: str | None = define_option(
        group=INPUT_GROUP,
        commands=ALL_COMMANDS,
        value_type=validators.make_choice_type("point", "comma"),
        help=(
            "Decimal separator. The other character is then read as a thousands separator. By "
            "default it is inferred from the data."
        ),
    )
    delimiter: str | None = define_option(
        group=INPUT_GROUP,
        commands=ALL_COMMANDS,
        value_type=validators.make_string_type("CHAR"),
        help=(
            'Field delimiter: a single character, "tab" or "space". By default it is inferred '
            "from the data."
        ),
    )

    # Each role option is a column name or, in Python, a sequence with one value per row.
    label: Any = define_option(
        group=ROLE_GROUP,
        commands=LABELED_DATA_COMMANDS,
        value_type=COLUMN,
        help=(
            "Response column. By default it is the label column of the model or, for a new fit, "
            'the column named "y" or "label", or else the last column.'
        ),
    )
    weight: Any = define_option(
        group=ROLE_GROUP,
        commands=LABELED_DATA_COMMANDS,
        value_type=COLUMN,
        help="Column of non-negative row weights. Rows with weight 0 are excluded.",
    )
    weights_are: str | None = define_option(
        group=ROLE_GROUP,
        commands=TRAINING_DATA_COMMANDS,
        value_type=validators.make_choice_type("counts", "sampling"),
        is_persisted=True,
        help=(
            'Interpretation of the weights. With "counts" (frequency weights), a row of weight '
            '40 is 40 observations. With "sampling", it is one observation, and standard errors '
            "are robust. Inference needs this option if the weights are integers other than 0 "
            "and 1."
        ),
    )
    trials: Any = define_option(
        group=ROLE_GROUP,
        commands=LABELED_DATA_COMMANDS,
        value_type=COLUMN,
        help="Column of binomial trial counts. The label is then the number of successes.",
    )
    failures: Any = define_option(
        group=ROLE_GROUP,
        commands=LABELED_DATA_COMMANDS,
        value_type=COLUMN,
        help="Column of failure counts. The label is then the number of successes.",
    )
    offset: Any = define_option(
        group=ROLE_GROUP,
        commands=ALL_COMMANDS,
        value_type=COLUMN,
        help="Column that is added to the linear predictor z with a fixed coefficient of 1.",
    )
    cluster: Any = define_option(
        group=ROLE_GROUP,
        commands=TRAINING_DATA_COMMANDS,
        value_type=COLUMN,
        help=(
            "Column of cluster identifiers. Standard errors are cluster-robust, and each cluster "
            "stays in one fold and on one side of the holdout split."
        ),
    )

    formula: str | None = define_option(
        group=TERM_GROUP,
        commands=TRAINING_DATA_COMMANDS,
        value_type=validators.make_string_type("FORMULA"),
        help=(
            'Model formula in R syntax, such as "y ~ a*b + log(x)". It specifies the label, the '
            "terms, any offsets and the intercept."
        ),
    )
    features: tuple[str, ...] | None = define_option(
        group=TERM_GROUP,
        commands=TRAINING_DATA_COMMANDS,
        value_type=LIST,
        help=(
            "Columns to use as features. By default, every column that has no other role is a "
            "feature."
        ),
    )
    ignore: tuple[str, ...] = define_option(
        group=TERM_GROUP,
        commands=TRAINING_DATA_COMMANDS,
        value_type=LIST,
        default=(),
        help="Columns to exclude from the features.",
    )
    categorical: tuple[str, ...] = define_option(
        group=TERM_GROUP,
        commands=TRAINING_DATA_COMMANDS,
        value_type=LIST,
        default=(),
        help=(
            "Columns to treat as categorical, whatever their values. Each level except the "
            "baseline gets an indicator term."
        ),
    )
    numeric: tuple[str, ...] = define_option(
        group=TERM_GROUP,
        commands=TRAINING_DATA_COMMANDS,
        value_type=LIST,
        default=(),
        help="Columns to treat as numeric, even if they look like codes or identifiers.",
    )
    baseline: dict[str, Any] | None = define_option(
        group=TERM_GROUP,
        commands=TRAINING_DATA_COMMANDS,
        value_type=validators.BASELINES,
        help=(
            "Reference level of a categorical column, which gets no term. For the label column, "
            "it is the reference class. By default it is the first level in sorted order."
        ),
    )
    drop_redundant: bool = define_option(
        group=TERM_GROUP,
        commands=TRAINING_DATA_COMMANDS,
        value_type=BOOLEAN,
        default=False,
        help=(
            "Drop each term that is collinear with earlier terms, as R's glm does, instead of "
            "raising an error."
        ),
    )
    intercept: bool = define_option(
        group=TERM_GROUP,
        commands=TRAINING_DATA_COMMANDS,
        value_type=BOOLEAN,
        default=True,
        help=(
            'Whether the model has an intercept. Disabling it is equivalent to "0 +" in a '
            "formula: the first categorical feature gets a term for every level."
        ),
    )
    positive: object = define_option(
        group=TERM_GROUP,
        commands=TRAINING_DATA_COMMANDS,
        value_type=validators.LABEL,
        help="Label of the positive class. By default it is the larger of the two labels.",
    )
    classes: tuple[str, ...] | None = define_option(
        group=TERM_GROUP,
        commands=("import", "verify", "compare"),
        value_type=LIST,
        help=(
            "Class labels in the other program's order: that of the coefficient rows or, for "
            "compare, of unnamed probability columns. Of two classes, the negative one is first."
        ),
    )
    multiclass: bool = define_option(
        group=TERM_GROUP,
        commands=TRAINING_DATA_COMMANDS,
        value_type=BOOLEAN,
        default=False,
        help=(
            "Allow more than two classes, and fit multinomial (softmax) regression. With two "
            "classes it has no effect."
        ),
    )
    class_weight: str | dict[str, float] | None = define_option(
        group=TERM_GROUP,
        commands=TRAINING_DATA_COMMANDS,
        value_type=validators.make_union_type(validators.CLASS_WEIGHTS, "balanced"),
        is_persisted=True,
        help=(
            "Multiply the row weights by a factor per class, as in scikit-learn. An unlisted "
            'class has the factor 1. "balanced" gives every class the same total weight.'
        ),
    )

    l2: Any = define_option(
        group=PENALTY_GROUP,
        commands=TRAINING_DATA_COMMANDS,
        value_type=validators.make_union_type(validators.PENALTY, "cv"),
        default=0.0,
        is_persisted=True,
        help=(
            "Strength of the L2 (ridge) penalty, which adds (l2/2) * sum(coefficient^2) to the "
            'mean log loss. The intercept is not penalized. "cv" selects it by cross-validation.'
        ),
    )
    C: float | None = define_option(
        group=PENALTY_GROUP,
        commands=TRAINING_DATA_COMMANDS,
        value_type=validators.POSITIVE,
        help=(
            "Inverse strength of the L2 penalty, as in scikit-learn: l2 = 1/(C * rows), where "
            "rows is the total weight. Cannot be combined with l2."
        ),
    )
    l1: Any = define_option(
        group=PENALTY_GROUP,
        commands=TRAINING_DATA_COMMANDS,
        value_type=validators.make_union_type(validators.PENALTY, "cv"),
        default=0.0,
        is_persisted=True,
        help=(
            "Strength of the L1 (lasso) penalty, which adds l1 * sum(|coefficient|) to the mean "
            'log loss. With l2 it gives the elastic net. "cv" selects it by cross-validation. '
            "Two classes only."
        ),
    )
    standardize: bool = define_option(
        group=PENALTY_GROUP,
        commands=TRAINING_DATA_COMMANDS,
        value_type=BOOLEAN,
        default=False,
        is_persisted=True,
        help=(
            "Apply the penalty as if each term had unit variance, as glmnet does. Coefficients "
            "are still reported in the original units."
        ),
    )

    cross_validate: bool = define_option(
        group=VALIDATION_GROUP,
        commands=FIT_ONLY,
        value_type=BOOLEAN,
        default=False,
        help=(
            "Estimate the metrics by stratified cross-validation. Each fold repeats the whole "
            "procedure, including imputation and the selection of a penalty and a threshold. The "
            "model is still fitted on all the training rows."
        ),
    )
    folds: int = define_option(
        group=VALIDATION_GROUP,
        commands=FIT_ONLY,
        value_type=validators.make_integer_type(
            "N", f"an integer from 2 to {MAX_FOLDS:,}", lambda value: 2 <= value <= MAX_FOLDS
        ),
        default=5,
        help=(
            "Number of stratified folds, wherever cross-validation estimates the metrics, or "
            "selects a penalty or a threshold."
        ),
    )
    holdout: float | None = define_option(
        group=VALIDATION_GROUP,
        commands=TRAINING_DATA_COMMANDS,
        value_type=validators.FRACTION._replace(metavar="FRACTION"),
        is_persisted=True,
        help=(
            "Fraction of the data to exclude from training and use for evaluation. The split is "
            "stratified by class."
        ),
    )
    seed: int = define_option(
        group=VALIDATION_GROUP,
        commands=TRAINING_DATA_COMMANDS,
        value_type=validators.INTEGER,
        default=0,
        is_persisted=True,
        help="Random seed for the holdout split and the cross-validation folds.",
    )

    errors: str | None = define_option(
        group=INFERENCE_GROUP,
        commands=FIT_ONLY,
        value_type=validators.make_choice_type("model", "robust"),
        help=(
            'Type of standard errors: "model" (inverse Fisher information) or "robust" (HC0 '
            "sandwich, with normal p-values). By default they are model-based or, with sampling "
            "weights or class weights, the HC3 sandwich with Student's t, which remains valid if "
            "a few rows dominate."
        ),
    )
    cluster_errors: str = define_option(
        group=INFERENCE_GROUP,
        commands=FIT_ONLY,
        value_type=validators.make_choice_type("cr3", "cr1"),
        default="cr3",
        help=(
            'Type of cluster-robust standard errors. "cr3" is the linearized jackknife, with '
            'Satterthwaite degrees of freedom. "cr1" reproduces Stata, with normal p-values, which '
            "are too small if there are few clusters. Requires cluster."
        ),
    )
    tests: bool = define_option(
        group=INFERENCE_GROUP,
        commands=FIT_ONLY,
        value_type=BOOLEAN,
        default=False,
        help=(
            "Run a likelihood-ratio test for each feature, as R's drop1 does. Each test needs "
            "one refit. Requires an unpenalized fit."
        ),
    )
    profile: bool = define_option(
        group=INFERENCE_GROUP,
        commands=FIT_ONLY,
        value_type=BOOLEAN,
        default=False,
        help=(
            "Report profile-likelihood confidence intervals instead of Wald intervals. Requires "
            "an unpenalized fit with two classes."
        ),
    )
    firth: bool = define_option(
        group=INFERENCE_GROUP,
        commands=FIT_ONLY,
        value_type=BOOLEAN,
        default=False,
        is_persisted=True,
        help=(
            "Use Firth's bias-reduced estimator, which is finite under separation. Requires two "
            "classes and no L1 or L2 penalty."
        ),
    )
    jobs: int = define_option(
        group=INFERENCE_GROUP,
        commands=FIT_ONLY,
        value_type=validators.POSITIVE_INTEGER,
        default=1,
        help=(
            "Number of worker processes for the refits in cross-validation, likelihood-ratio "
            "tests and profile intervals. Results do not depend on it."
        ),
    )

    threshold: float = define_option(
        group=PREDICTION_GROUP,
        commands=PREDICTION_COMMANDS,
        value_type=validators.THRESHOLD,
        default=0.5,
        is_persisted=True,
        help=(
            "Decision threshold: the positive class is predicted if its probability exceeds this "
            "value. For fit it can be a rule, which is applied to out-of-fold probabilities: "
            "recall=R, specificity=S, precision=P, f1, or cost=C (the cost of a false negative, "
            "where a false positive costs 1). Two classes only."
        ),
    )
    unseen: str = define_option(
        group=PREDICTION_GROUP,
        commands=PREDICTION_COMMANDS,
        value_type=validators.make_choice_type("error", "blank", "baseline"),
        default="error",
        is_persisted=True,
        help=(
            "Handling of a categorical level that was not in the training data: raise an "
            '"error", give a "blank" prediction, or treat it as the "baseline" level.'
        ),
    )

    out: str | None = define_option(
        group=OUTPUT_GROUP,
        commands=("fit", "import", "predict"),
        value_type=FILE,
        help=(
            "Output path: the model file for fit and import, or the CSV of predictions for predict."
        ),
    )
    export: str | None = define_option(
        group=OUTPUT_GROUP,
        commands=FIT_ONLY,
        value_type=FILE,
        help=(
            "Export the model as a standalone scoring program. The file extension selects the "
            "language: .py, .js, .c or .sql."
        ),
    )
    test: str | None = define_option(
        group=OUTPUT_GROUP,
        commands=FIT_ONLY,
        value_type=validators.make_string_type("DATA"),
        help="Test file on which to evaluate the fitted model.",
    )
    predict: str | None = define_option(
        group=OUTPUT_GROUP,
        commands=FIT_ONLY,
        value_type=validators.make_string_type("DATA"),
        help="Data file for which to write the fitted model's predictions, as CSV.",
    )
    keep: tuple[str, ...] = define_option(
        group=OUTPUT_GROUP,
        commands=("fit", "predict"),
        value_type=LIST,
        default=(),
        help="Input columns to copy into the CSV of predictions.",
    )
    interval: bool = define_option(
        group=OUTPUT_GROUP,
        commands=("fit", "predict"),
        value_type=BOOLEAN,
        default=False,
        help=(
            "Add the 95% Wald confidence interval of each predicted probability. Requires "
            "standard errors and two classes."
        ),
    )
    explain: int | None = define_option(
        group=OUTPUT_GROUP,
        commands=("predict",),
        value_type=validators.INTEGER._replace(metavar="ROW"),
        help=(
            "Show each term's contribution to the linear predictor z of one row. The first data "
            "row is 1."
        ),
    )
    trace: bool = define_option(
        group=OUTPUT_GROUP,
        commands=FIT_ONLY,
        value_type=BOOLEAN,
        default=False,
        help=(
            "Print the cost, log-likelihood, gradient norm and training errors at each iteration."
        ),
    )
    report: str | None = define_option(
        group=OUTPUT_GROUP,
        commands=("fit", "evaluate", "verify"),
        value_type=validators.make_string_type("FILE.html"),
        help="Write a self-contained HTML report with metrics and plots.",
    )
    tolerance: float = define_option(
        group=OUTPUT_GROUP,
        commands=("verify", "compare"),
        value_type=validators.FRACTION,
        default=1e-6,
        help=(
            "Largest accepted difference: from the optimum for verify, or from the model's "
            "predictions for compare."
        ),
    )
    certificate: str | None = define_option(
        group=OUTPUT_GROUP,
        commands=("verify",),
        value_type=FILE,
        help=(
            "Write a JSON certificate of the result, for the standalone checkers same_model.py, "
            "same_rows.py and proof.py."
        ),
    )
    column: str | None = define_option(
        group=OUTPUT_GROUP,
        commands=("compare",),
        value_type=validators.make_string_type("COL"),
        help="Column of the PREDICTIONS file that contains the probabilities.",
    )

    def __init__(self, command: str, /, **values: Any) -> None:
        """Validate `values`, the options of `command` by name.

        Raises TypeError for an option that `command` does not accept, and InputError for an
        invalid value.
        """
        self.command = command
        for name in values:
            if not self.has_option(name):
                raise TypeError(f"unexpected keyword argument {name!r}")
        self.explicit_values = {
            name: _convert_value(name, OPTIONS[name].value_type.validate, value)
            for name, value in values.items()
            if value is not None
        }
        vars(self).update(DEFAULTS)
        vars(self).update(self.explicit_values)

        # `threshold` is always a number. Until a fit has applied a rule, it has its default.
        self.threshold_rule: str | None = None
        threshold = self.explicit_values.get("threshold")
        if isinstance(threshold, str):
            if not self.estimates_coefficients:
                raise InputError(
                    f"a threshold rule can be applied only when fitting, got {threshold!r}. Set "
                    "threshold to a probability."
                )
            self.threshold_rule = threshold
            self.threshold = DEFAULTS["threshold"]

    @classmethod
    def from_keywords(cls, command: str, keywords: dict[str, Any]) -> Options:
        """Return the options of `command` for the `keywords` of a Python call.

        Unlike the constructor, this rejects the options in OUTPUT_GROUP.
        """
        for name in keywords:
            if name in OPTIONS and OPTIONS[name].group == OUTPUT_GROUP:
                raise TypeError(f"unexpected keyword argument {name!r}")
        return cls(command, **keywords)

    @classmethod
    def make_for_reading(cls, **values: Any) -> Options:
        """Return options with these `values` that read a training table without fitting it.

        The table is read as for a fit, but with no limit on the number of terms.
        """
        return cls("import", **values)

    def has_option(self, name: str) -> bool:
        """Return whether the command accepts the option `name`."""
        return name in OPTIONS and self.command in OPTIONS[name].commands

    def replace(self, **changes: Any) -> Options:
        """Return a copy with `changes` applied. A value of None resets an option to its default."""
        values = {**self.explicit_values, **changes}
        return Options(self.command, **values)

    def drop_default_values(self) -> Options:
        """Return a copy in which a value that equals its default is no longer explicit."""
        resets = {
            name: None
            for name, value in self.explicit_values.items()
            if DEFAULTS[name] is not None and value == DEFAULTS[name]
        }
        return self.replace(**resets)

    def copy_for_command(self, command: str) -> Options:
        """Return options for `command`, with those of the explicit values that it accepts."""
        accepted_values = {
            name: value
            for name, value in self.explicit_values.items()
            if command in OPTIONS[name].commands
        }
        return Options(command, **accepted_values)

    def get_persisted_values(self) -> dict[str, Any]:
        """Return the value of each option that a model stores, by name."""
        return {name: getattr(self, name) for name in PERSISTED_OPTION_NAMES}

    @property
    def estimates_coefficients(self) -> bool:
        """Whether the coefficients are to be fitted, so that the terms and penalty can change."""
        return self.command == "fit"

    @property
    def enforces_term_limit(self) -> bool:
        """Whether an unpenalized objective is solved, which limits the number of terms."""
        return self.command != "import" and not self.has_penalty

    @property
    def requires_training_weights(self) -> bool:
        """Whether a table must have the model's weight column, since its optimum is to be found."""
        return self.command == "verify"

    @property
    def has_penalty(self) -> bool:
        """Whether there is an L1 or L2 penalty. As in scikit-learn, C=inf means no penalty."""
        has_finite_c = self.C is not None and math.isfinite(self.C)
        return bool(self.l2 or self.l1 or has_finite_c)

    @property
    def tunes_penalty(self) -> bool:
        """Whether l1 or l2 is to be selected by cross-validation."""
        return "cv" in (self.l2, self.l1)

    @property
    def uses_folds(self) -> bool:
        """Whether the rows are split into folds, for a penalty, a threshold or the metrics."""
        return self.tunes_penalty or self.cross_validate or self.threshold_rule is not None

    @property
    def splits_rows(self) -> bool:
        """Whether the rows are split at random, into folds or for a holdout."""
        return self.uses_folds or self.holdout is not None

    def list_binary_only_options(self) -> list[str]:
        """Return a noun phrase for each option in use that requires exactly two classes."""
        is_used_by_description = {
            "an L1 penalty": bool(self.l1),
            "an offset": "offset" in self.explicit_values,
            "Firth's method": self.firth,
            "a profile interval": self.profile,
            "a threshold": "threshold" in self.explicit_values,
            "a positive class": "positive" in self.explicit_values,
        }
        return [description for description, is_used in is_used_by_description.items() if is_used]

    def suggest_disabling(self, *names: str) -> Suggestion:
        """Return the suggestion that disables each enabled boolean option in `names`."""
        return {name: False for name in names if getattr(self, name)}

    def filter_applicable_suggestions(self, suggestions: Iterable[Suggestion]) -> list[Suggestion]:
        """Return the non-empty `suggestions` that the command accepts without any conflict."""
        applicable_suggestions = []
        for suggestion in suggestions:
            if not suggestion or not all(map(self.has_option, suggestion)):
                continue
            if not any(_find_conflicts(self.replace(**suggestion))):
                applicable_suggestions.append(suggestion)
        return applicable_suggestions

    def check_conflicts(self) -> None:
        """Raise InputError if options contradict each other, or one would have no effect."""
        conflict = next(_find_conflicts(self), None)
        if conflict is not None:
            suggestions = self.filter_applicable_suggestions(conflict.remedies)
            raise InputError(conflict.message, suggestions)


OPTIONS = {name: value for name, value in vars(Options).items() if isinstance(value, Option)}
DEFAULTS = {name: option.default for name, option in OPTIONS.items()}
PERSISTED_OPTION_NAMES = [name for name, option in OPTIONS.items() if option.is_persisted]


def parse_option_value(name: str, text: str) -> Any:
    """Return the value of the option `name` for the command-line argument `text`."""
    return _convert_value(name, OPTIONS[name].value_type.parse, text)


def merge_role_arguments(keywords: dict[str, Any], y: Any, weights: Any) -> dict[str, Any]:
    """Return a copy of `keywords` with `y` as the option label, and `weights` as weight."""
    merged_keywords = dict(keywords)
    for role, values in (("label", y), ("weight", weights)):
        if values is None:
            continue
        if keywords.get(role) is not None:
            raise InputError(f"set {ROLE_PARAMETER_NAMES[role]} or {role}, not both.")
        merged_keywords[role] = values
    return merged_keywords


def _convert_value(name: str, convert: Callable[[Any], Any], value: Any) -> Any:
    """Return `convert(value)`, or raise an InputError that names the option `name`."""
    try:
        return convert(value)
    except (TypeError, ValueError, OverflowError):
        description = OPTIONS[name].value_type.description
        value_text = repr(value)[:MAX_REPR_LENGTH]
        raise InputError(f"{name} must be {description}, got {value_text}.") from None


def _find_conflicts(options: Options) -> Iterator[InputError]:
    """Yield an error for each conflict among `options` that does not depend on the data."""
    explicit_values = options.explicit_values
    has_cluster = "cluster" in explicit_values

    # Options that exclude each other.
    if options.l2 and options.C:
        yield InputError(f"set l2 or C, not both: got l2={options.l2!r} and C={options.C!r}.")
    if options.tunes_penalty and not options.estimates_coefficients:
        yield InputError(
            "a penalty can be 'cv' only when fitting. Set it to the number that cross-validation "
            "selected."
        )
    if options.l2 == options.l1 == "cv":
        yield InputError("cross-validation selects l2 or l1, not both. Set the other to a number.")
    if "trials" in explicit_values and "failures" in explicit_values:
        yield InputError("set trials or failures, not both.")
    if options.weights_are == "sampling" and options.errors == "model":
        yield InputError("weights_are='sampling' requires robust errors, got errors='model'.")
    if options.holdout and options.command == "import":
        yield InputError(
            "import takes no holdout, because the other library may have trained on any row. "
            "Evaluate the imported model on rows that it has not seen."
        )
    if options.holdout and options.test:
        yield InputError("set holdout or test, not both.")

    # Options that have no effect without another option.
    if options.standardize and not options.has_penalty:
        yield InputError("standardize requires a penalty: l1, l2 or C.", [{"standardize": False}])
    if "folds" in explicit_values and not options.uses_folds:
        yield InputError(f"folds={options.folds} requires {USES_OF_FOLDS}.")
    if "seed" in explicit_values and not options.splits_rows:
        yield InputError(f"seed={options.seed} requires holdout, {USES_OF_FOLDS}.")
    if "cluster_errors" in explicit_values and (not has_cluster or options.has_penalty):
        yield InputError("cluster_errors requires cluster, and a fit without a penalty.")

    # Inference that is not valid for the chosen estimator.
    if options.has_penalty:
        suggestion = options.suggest_disabling("firth", "tests", "profile")
        if suggestion:
            names = " and ".join(suggestion)
            yield InputError(f"{names} cannot be combined with a penalty.", [suggestion])
        # With a penalty, the only use of clusters is to keep their rows together in a split.
        if options.errors or options.interval or (has_cluster and not options.splits_rows):
            yield InputError(
                "a penalized fit has no standard errors or intervals, so errors and interval "
                "cannot be set, and cluster requires holdout or cross-validation."
            )
    if options.firth:
        suggestion = options.suggest_disabling("tests", "profile")
        if suggestion:
            names = " and ".join(suggestion)
            yield InputError(f"{names} cannot be combined with Firth's method.", [suggestion])
    if options.errors == "model" and has_cluster:
        yield InputError("cluster requires robust errors, got errors='model'.")
