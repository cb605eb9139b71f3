"""The entry points of `verify`, which proves whether coefficients are the optimum of a dataset."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal, localcontext
from operator import sub
from typing import Any, NamedTuple

from purelr import proof
from purelr.errors import InputError, NoOptimum, PurelrError, format_name_list
from purelr.model.coefficient_matching import MatchedCoefficients, match_coefficients
from purelr.model.coefficient_parsing import CoefficientSet, parse_coefficients, parse_theta
from purelr.model.fitted_model import HOLDOUT_VERSIONS, FittedModel
from purelr.model.prediction import compute_scores
from purelr.options.definitions import Options
from purelr.preprocessing.dataset import Dataset
from purelr.solver import Collinearity, Objective, Optimum, Separation, center_across_classes
from purelr.training import fit_errors
from purelr.training.import_checks import check_checksum
from purelr.training.preparation import PreparedData, prepare_data
from purelr.utils.class_shape import key_by_class
from purelr.verification.certificate import Proof, prove_verdict
from purelr.verification.certificate_writer import build_certificate, write_certificate
from purelr.verification.diagnosis import Diagnosis, find_causes
from purelr.verification.model_options import inherit_model_options, read_dataset_for_model
from purelr.verification.prediction_changes import compute_prediction_changes

MAX_FLOAT_DIGITS = 17  # This many significant digits identify any float.

# It reads the user's data with the given options, and matches the coefficients to its terms.
InputReader = Callable[[Options], MatchedCoefficients]


class Verification(NamedTuple):
    """The result of `verify`. It is true only if `verdict` is "optimal".

    The verdict and the distance are proved. The causes are a heuristic diagnosis.
    docs/reference/verify.md defines the distance and lists the causes.

    Attributes
    ----------
    verdict : {"optimal", "not-optimal", "no-optimum"}
        Whether the coefficients are within the tolerance of the optimum, are beyond it, or the
        objective has no unique optimum.
    causes : list of str
        The likely reasons for a "not-optimal" verdict, such as "rounded" or "penalty-scale".
        Empty for the other verdicts.
    distance : float or None
        The distance of the coefficients from the optimum. None for "no-optimum".
    digits : dict or None
        The number of correct significant digits of each coefficient, from 0 to 17, by term name.
        With more than two classes, by class and then by term name. None for "no-optimum".
    optimum : dict or None
        The optimum, under the keys "intercept" (a float) and "coefficients" (a dict by term name).
        With more than two classes, each of them is a dict by class. None for "no-optimum".
    l2 : float
        The L2 penalty of the objective that was verified.
    fitting_l2 : float or None
        With the cause "penalty-scale", the L2 penalty that the coefficients fit. Otherwise None.
    refusal : NoOptimum or None
        For "no-optimum", the error that `fit` would raise, with its `reason`, `columns` and
        `message`. Otherwise None.
    max_probability_change : float or None
        The largest absolute difference, over all rows and classes, between the probabilities of
        the coefficients and those of the optimum. None for "no-optimum".
    changed_predictions : int or None
        The number of rows for which the coefficients and the optimum predict different classes.
        The threshold is the saved model's, or else 0.5. None for "no-optimum".
    reproduced : bool
        Whether `causes` reproduces the coefficients. If false, the causes are only hypotheses.
    rows : int or None
        The number of rows of the table that were used.
    fitted_rows : int or None
        The number of rows that the model was fitted on. None unless purelr fitted it.
    """

    verdict: str
    causes: list[str]
    distance: float | None
    digits: dict[Any, Any] | None
    optimum: dict[str, Any] | None
    l2: float
    fitting_l2: float | None = None
    refusal: NoOptimum | None = None
    max_probability_change: float | None = None
    changed_predictions: int | None = None
    reproduced: bool = False
    rows: int | None = None
    fitted_rows: int | None = None

    def __bool__(self) -> bool:
        return self.verdict == "optimal"


class VerificationContext(NamedTuple):
    """A `Verification`, with the inputs that its summary and its report need."""

    verification: Verification
    prepared: PreparedData
    theta: list[list[float]]  # the verified coefficients, in the optimum's parameterization
    threshold: float  # the probability above which the positive class is predicted
    model: FittedModel | None  # the saved model, or None for bare coefficients
    proof: Proof


def verify_coefficient_set(
    source: CoefficientSet, X: Any, options: Options, names: Any = None
) -> VerificationContext:
    """Verify the coefficients in `source`, from any library, against the table `X`.

    `options` defines the objective, and `names` names the columns of `X` if it has no names.
    Raises InputError for invalid input, and NotConverged if no verdict can be proved.
    """

    def read_inputs(read_options: Options) -> MatchedCoefficients:
        return match_coefficients(source, X, read_options, names, is_training_data=True)

    return _run_verification(X, read_inputs, options, source=source)


def verify_coefficients(
    X: Any, options: Options, intercept: Any, coefficients: Any
) -> VerificationContext:
    """Call `verify_coefficient_set` on a bare `intercept` and `coefficients`."""
    source = parse_coefficients({"intercept": intercept, "coefficients": coefficients})
    return verify_coefficient_set(source, X, options)


def verify_model(model: FittedModel, X: Any, explicit_options: Options) -> VerificationContext:
    """Verify `model` against the table `X`.

    The objective is the model's, except where `explicit_options` overrides it. Raises the same
    errors as `verify_coefficient_set`.
    """

    def read_inputs(read_options: Options) -> MatchedCoefficients:
        data = read_dataset_for_model(model, X, read_options)
        intercept, coefficients = _get_named_coefficients(model)
        return MatchedCoefficients(data.encoder, intercept, coefficients, data, notes=[])

    options = inherit_model_options(model, explicit_options)
    context = _run_verification(X, read_inputs, options, model=model)
    if model.imported:  # The training rows of another library are unknown.
        return context

    result = context.verification._replace(fitted_rows=model.inference.row_count)
    if result.causes and not result.reproduced and result.rows != result.fitted_rows:
        result = result._replace(causes=["other-rows"], fitting_l2=None)
    return context._replace(verification=result)


def _get_named_coefficients(model: FittedModel) -> tuple[Any, Any]:
    """Return the intercept and the coefficients of `model`, keyed as `parse_theta` accepts them."""
    intercepts = [block[0] for block in model.theta]
    coefficients = [dict(zip(model.names, block[1:])) for block in model.theta]
    intercept_by_class: Any = key_by_class(model.classes, intercepts)
    coefficients_by_class: Any = key_by_class(model.classes, coefficients)
    if model.has_baseline_class:
        # Omitting the baseline class declares that the other classes are relative to it.
        del intercept_by_class[model.classes[0]]
        del coefficients_by_class[model.classes[0]]
    return intercept_by_class, coefficients_by_class


def _run_verification(
    X: Any,
    read_inputs: InputReader,
    options: Options,
    *,
    model: FittedModel | None = None,
    source: CoefficientSet | None = None,
) -> VerificationContext:
    """Read `X` with `read_inputs`, prove a verdict on the coefficients, and diagnose them.

    The coefficients are those of the saved `model`, or else of `source`.
    """
    threshold = model.threshold if model else options.threshold
    holdout_version = model.inference.holdout_version if model else HOLDOUT_VERSIONS[-1]

    # Step 1: read the data and the coefficients.
    options.check_conflicts()
    _check_distinct_paths(X, options)
    inputs = read_inputs(options)
    prepared = prepare_data(inputs.data, options, holdout_version)
    prepared.check_term_limit()
    data = prepared.data
    l2 = prepared.options.l2  # `prepare_data` has converted C to l2.
    _check_all_classes_present(data)
    theta = parse_theta(data.encoder, inputs.intercept, inputs.coefficients, options.has_penalty)
    if source and (source.training_row_count, source.log_loss) != (None, None):
        check_checksum(source, prepared, compute_scores(theta, data))
    if model and theta != model.theta and (options.certificate or options.report):
        raise InputError(
            "the model's coefficients are relative to its first class, but a penalized optimum's "
            "sum to 0 over the classes, so no certificate or report can match the model file. "
            "Give the first class a row of zeros. Then, for the intercept and for each term, "
            f"subtract its mean over the {len(theta)} classes from every class's coefficient, and "
            "import all the rows. This leaves the probabilities unchanged."
        )
    penalty_scales = prepared.compute_penalty_scales() if data.encoder.penalty_scales else None

    # Step 2: prove the verdict.
    proved = prove_verdict(
        data.objective,
        l2=l2,
        l1=options.l1,
        standardize=options.standardize,
        theta=theta,
        tolerance=options.tolerance,
        penalty_scales=penalty_scales,
    )
    if options.certificate is not None:
        write_certificate(options.certificate, build_certificate(prepared, proved, model))
    if not isinstance(proved.outcome, Optimum):
        verification = _build_no_optimum_result(prepared, proved.outcome, options)
        return VerificationContext(verification, prepared, theta, threshold, model, proved)

    # Step 3: diagnose any difference from the optimum.
    diagnosis = Diagnosis(causes=[])
    if proved.verdict.claim != "optimal":
        diagnosis = find_causes(
            data.objective,
            proved.outcome,
            theta,
            l2=l2,
            l1=options.l1,
            standardize=options.standardize,
            penalty_scales=prepared.compute_penalty_scales(),
            is_numeric_term=[not data.encoder.is_indicator(j) for j in range(len(data.columns))],
            unweighted_objective=_build_unweighted_objective(X, read_inputs, data, options),
        )

    # Step 4: measure that difference.
    max_probability_change, changed_rows = compute_prediction_changes(
        data.objective, theta, proved.outcome.z, proved.document, threshold
    )
    # With trials, one line of the table can be two rows of the objective.
    changed_lines = {data.line_numbers[row_index] for row_index in changed_rows}
    theta = _match_optimum_parameterization(theta, options.has_penalty)
    verification = Verification(
        verdict=proved.verdict.claim,
        causes=diagnosis.causes,
        distance=float(proved.verdict.distance or 0),
        digits=_build_digits_dict(data, theta, proved.exact_theta),
        optimum=_build_optimum_dict(data, proved.exact_theta),
        l2=l2,
        fitting_l2=diagnosis.fitting_l2,
        max_probability_change=max_probability_change,
        changed_predictions=len(changed_lines),
        reproduced=diagnosis.reproduced,
        rows=data.used_row_count,
    )
    return VerificationContext(verification, prepared, theta, threshold, model, proved)


def _check_distinct_paths(X: Any, options: Options) -> None:
    """Raise InputError if any two of `X`, the certificate and the report are the same file."""
    data_path = X if isinstance(X, (str, os.PathLike)) else None
    real_paths = set()
    for path in (data_path, options.certificate, options.report):
        if not path:
            continue
        real_path = os.path.realpath(path)
        if real_path in real_paths:
            raise InputError(
                f"{os.fspath(path)}: the data, the certificate and the report must be different "
                "files."
            )
        real_paths.add(real_path)


def _check_all_classes_present(data: Dataset) -> None:
    """Raise an error if a class has no row in `data`.

    A binary model with an intercept is exempt, because the checker proves that it has no optimum.
    """
    classes = data.encoder.classes
    present_indices = set(data.y)
    if len(classes) > 2 and len(present_indices) < len(classes):
        absent_classes = [label for k, label in enumerate(classes) if k not in present_indices]
        raise InputError(
            f"no row has the class {format_name_list(absent_classes)}. Verify the model against "
            "its training data."
        )
    if len(present_indices) == 1 and not data.encoder.intercept:
        raise fit_errors.make_single_class_error(data)


def _build_no_optimum_result(
    prepared: PreparedData, outcome: Separation | Collinearity | None, options: Options
) -> Verification:
    """Return the "no-optimum" result for the solver's `outcome`, which is None for one class."""
    data = prepared.data
    error: Any
    if outcome is None:
        error = fit_errors.make_single_class_error(data)
    else:
        error = fit_errors.make_no_optimum_error(data, prepared.objective, outcome, options)
    return Verification(
        verdict="no-optimum",
        causes=[],
        distance=None,
        digits=None,
        optimum=None,
        l2=prepared.options.l2,
        refusal=error,
        rows=data.used_row_count,
    )


def _build_unweighted_objective(
    X: Any, read_inputs: InputReader, data: Dataset, options: Options
) -> Objective | None:
    """Return the objective of a library that ignores the weights of `data`, if that applies.

    Such a library also uses the rows of weight 0, which `data` omits. So `X` is read again, where
    that is possible and yields the same terms and classes.
    """
    if "weight" not in data.roles or data.trials or options.class_weight:
        return None
    is_stream = isinstance(X, (str, os.PathLike)) and not os.path.isfile(X)
    if not is_stream and not options.holdout:
        weight_column = data.roles["weight"]
        ignored_columns = [*options.ignore, weight_column] if weight_column else options.ignore
        with suppress(PurelrError):
            all_rows = read_inputs(options.replace(weight=None, ignore=ignored_columns)).data
            has_same_terms = all_rows.encoder.term_names == data.encoder.term_names
            has_same_classes = all_rows.encoder.classes == data.encoder.classes
            if has_same_terms and has_same_classes:
                return all_rows.objective._replace(weights=None)
    return data.objective._replace(weights=None)


def _match_optimum_parameterization(
    theta: list[list[float]], is_penalized: bool
) -> list[list[float]]:
    """Return `theta` shifted to the optimum's parameterization, without changing its cost.

    A softmax model is unchanged if one vector is subtracted from the block of every class. The
    unpenalized optimum has zeros for the first class. If `is_penalized`, only the intercepts can
    be shifted, and the optimum's are centered.
    """
    if len(theta) == 1:
        return theta
    if is_penalized:
        centered_theta = center_across_classes(theta)
        return [[centered[0], *block[1:]] for centered, block in zip(centered_theta, theta)]
    return [list(map(sub, block, theta[0])) for block in theta]


def _build_optimum_dict(data: Dataset, exact_theta: list[list[Decimal]]) -> dict[str, Any]:
    """Return `exact_theta` as `Verification.optimum`, with the names in `data`."""
    encoder = data.encoder
    intercepts = [float(block[0]) for block in exact_theta]
    coefficients = [dict(zip(encoder.term_names, map(float, block[1:]))) for block in exact_theta]
    return {
        "intercept": key_by_class(encoder.classes, intercepts),
        "coefficients": key_by_class(encoder.classes, coefficients),
    }


def _build_digits_dict(
    data: Dataset, theta: list[list[float]], exact_theta: list[list[Decimal]]
) -> dict[Any, Any]:
    """Return `Verification.digits` for `theta` against `exact_theta`, with the names in `data`."""
    names = ["intercept", *data.encoder.term_names]
    start = 0 if data.objective.has_intercept else 1
    digits_per_score = []
    with localcontext(proof.make_context(2 * MAX_FLOAT_DIGITS)):
        for block, exact_block in zip(theta, exact_theta):
            digits = map(_count_correct_digits, block[start:], exact_block[start:])
            digits_per_score.append(dict(zip(names[start:], digits)))
    return key_by_class(data.encoder.classes, digits_per_score)


def _count_correct_digits(actual: float, exact: Decimal) -> float:
    """Return −log₁₀ of the relative error of `actual`, from 0 to 17, rounded down to a tenth."""
    if exact:
        relative_error = min(float(abs(Decimal(actual) / exact - 1)), 1.0)
    else:
        relative_error = 0.0 if actual == 0 else 1.0
    relative_error = max(relative_error, 10.0**-MAX_FLOAT_DIGITS)
    return math.floor(-10 * math.log10(relative_error)) / 10
