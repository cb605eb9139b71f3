"""The requests that are sent to a port, and the terms of the protocol in docs/reference/ports.md.

As in docs/reference/ports.md, a table has m rows, n columns and K classes. θ has one *block*
(b, β₁ … βₙ) for each score: one block for the binary operations, and K for softmax.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import chain
from operator import mul
from typing import NamedTuple, Optional, Protocol, TypeVar

from purelr.errors import InputError

# The optional parts of the objective. A port is tested only on those that it declares.
PORT_OPTIONS = ("l2", "weights", "l1")
# Each operation, with the options that apply to it.
OPERATIONS: dict[str, tuple[str, ...]] = {
    "predict": (),
    "classify": (),
    "cost": ("l2", "weights"),
    "gradient": ("l2", "weights"),
    "hessian": ("l2", "weights"),
    "descend": ("l2", "weights"),
    "fit": ("l2", "weights", "l1"),
    "softmax_predict": (),
    "softmax_cost": ("l2", "weights"),
    "softmax_gradient": ("l2", "weights"),
    "softmax_fit": ("l2", "weights"),
}
# The base operations that use neither the labels nor the loss.
PREDICTION_OPERATIONS = ("predict", "classify")
TIE_RULES = ("negative", "positive", "any")  # the class that `classify` gives a row with z = 0
CUSTOM_DIMENSIONS = ("shape", "data")  # those of the cases that the user adds
DEFAULT_TIMEOUT = 10.0  # seconds, for one reply

Capabilities = dict[str, set[str]]  # a port's operations, each with the options that it accepts
FrozenRows = tuple[tuple[float, ...], ...]  # Tuples are hashable, so results can be cached.
Reply = Optional[list[float]]  # None is the reply `none`: there is no unique optimum.
T = TypeVar("T")


class Request(NamedTuple):
    """The input of one operation: a table with labels and weights, and θ."""

    op: str
    X: FrozenRows
    y: list[int]
    w: Sequence[float]
    theta: FrozenRows  # one block (b, β₁ … βₙ) for each score
    l2: float = 0.0
    alpha: float = 0.0  # the learning rate of `descend`
    steps: int = 0  # the iteration count of `descend`
    l1: float = 0.0  # Only `fit` has an L1 penalty, which is sent in the field `alpha`.
    textbook_function: str = ""  # the function that computes `op`, in the convention "textbook"

    @property
    def function_name(self) -> str:
        """The name under which the port implements the operation."""
        return self.textbook_function or self.op

    @property
    def row_count(self) -> int:
        return len(self.X)

    @property
    def column_count(self) -> int:
        return len(self.X[0])

    @property
    def class_count(self) -> int:
        return max(len(self.theta), 2)

    @property
    def is_softmax(self) -> bool:
        """Whether θ has a block for each class. This is possible with two classes too."""
        return len(self.theta) > 1

    @property
    def base_operation(self) -> str:
        """The operation, without the prefix `softmax_`."""
        return self.op.removeprefix("softmax_")

    @property
    def required_options(self) -> set[str]:
        """The options that a port must declare to be sent this request."""
        options = set()
        if self.l2 != 0:
            options.add("l2")
        if self.w.count(1.0) < len(self.w):
            options.add("weights")
        if self.l1 != 0:
            options.add("l1")
        return options

    @property
    def size(self) -> int:
        """A measure of the work: the number of products in all the scores, plus `steps`."""
        return self.row_count * len(self.theta) * len(self.theta[0]) + self.steps

    def format_line(self) -> str:
        """Return the line of text that is sent to a program.

        >>> Request("cost", X=((2.0,),), y=[1], w=[1.0], theta=((0.5, -1.0),)).format_line()
        'cost 1 1 0.0 0.0 0 0.5 -1.0 1 1.0 2.0'
        """
        alpha_field = self.l1 or self.alpha
        header = [self.op, self.row_count, self.column_count, self.l2, alpha_field, self.steps]
        if self.is_softmax:
            header.append(self.class_count)
        row_texts = self._map_distinct_rows(_format_numbers)
        label_texts = [str(label) for label in range(self.class_count)]
        weight_texts = {weight: repr(weight) for weight in set(self.w)}
        row_fields = zip(
            map(label_texts.__getitem__, self.y), map(weight_texts.__getitem__, self.w), row_texts
        )
        leading_fields = [*map(str, header), *map(_format_numbers, self.theta)]
        return " ".join(chain(leading_fields, chain.from_iterable(row_fields)))

    def _map_distinct_rows(self, function: Callable[[tuple[float, ...]], T]) -> Iterable[T]:
        """Return the result of `function` for each row, calling it once for a repeated row."""
        # A repeated row is one object, and its `id` is far faster to hash than its values are.
        row_ids = list(map(id, self.X))
        results = {row_id: function(row) for row_id, row in dict(zip(row_ids, self.X)).items()}
        return map(results.__getitem__, row_ids)

    def map_rows(self, transform: Callable[[tuple[float, ...]], Iterable[float]]) -> Request:
        """Return the request with `transform` applied to each row of X."""
        return self._replace(X=tuple(self._map_distinct_rows(lambda row: tuple(transform(row)))))

    def select_rows(self, row_indices: Sequence[int]) -> Request:
        """Return the request with only the rows at `row_indices`, which may repeat."""
        return self._replace(
            X=tuple(map(self.X.__getitem__, row_indices)),
            y=list(map(self.y.__getitem__, row_indices)),
            w=list(map(self.w.__getitem__, row_indices)),
        )

    def select_columns(self, column_indices: Sequence[int]) -> Request:
        """Return the request with only the columns at `column_indices`, and their coefficients."""
        theta = tuple((b, *(beta[j] for j in column_indices)) for b, *beta in self.theta)
        return self.map_rows(lambda row: map(row.__getitem__, column_indices))._replace(theta=theta)

    def select_classes(self, class_indices: Sequence[int]) -> Request:
        """Return the request with the classes at `class_indices`. Other labels join the last."""
        new_labels = {label: index for index, label in enumerate(class_indices)}
        return self._replace(
            y=[new_labels.get(label, len(class_indices) - 1) for label in self.y],
            theta=tuple(self.theta[k] for k in class_indices),
        )

    def replace_column(self, column_index: int, values: Iterable[float]) -> Request:
        """Return the request with `values`, which may be infinite in number, at `column_index`."""
        X = tuple(
            (*row[:column_index], value, *row[column_index + 1 :])
            for row, value in zip(self.X, values)
        )
        return self._replace(X=X)

    def scale_theta(self, *factors: float) -> Request:
        """Return the request with each block of θ multiplied elementwise by `factors`."""
        return self._replace(theta=tuple(tuple(map(mul, block, factors)) for block in self.theta))


@lru_cache(maxsize=1024)  # Consecutive cases send the same table to different operations.
def _format_numbers(numbers: tuple[float, ...]) -> str:
    return " ".join(map(repr, numbers))


def freeze_rows(rows: Iterable[Iterable[float]]) -> FrozenRows:
    """Return `rows` as a tuple of tuples."""
    return tuple(map(tuple, rows))


def split_into_rows(values: Sequence[float], width: int) -> FrozenRows:
    """Return the flat sequence `values` as rows of length `width`."""
    return tuple(tuple(values[start : start + width]) for start in range(0, len(values), width))


class Case(NamedTuple):
    """A test case: a request, with the name under which it is reported."""

    name: str
    note: str  # what the case tests
    request: Request
    dimension: str  # its category, which is one of those that docs/reference/ports.md lists

    @property
    def table_name(self) -> str:
        """The name, without the operation that it starts with."""
        return self.name.partition("/")[2]

    @property
    def is_custom(self) -> bool:
        return self.dimension in CUSTOM_DIMENSIONS


class ToleranceProfile(NamedTuple):
    """The settings that determine how accurate a port's replies must be."""

    strict: bool = False
    float32: bool = False
    ties: str = "negative"  # one of TIE_RULES
    tolerance: float | None = None  # overrides the default of `get_fit_tolerance`

    @property
    def unit_roundoff(self) -> float:
        """The largest relative error of one rounding."""
        return 2.0**-24 if self.float32 else 2.0**-53

    @property
    def smallest_normal(self) -> float:
        """The smallest normal number. A port may flush anything smaller to 0."""
        return 2.0**-126 if self.float32 else 2.0**-1022

    def validate_settings(self) -> None:
        """Raise InputError if `ties` or `tolerance` is invalid."""
        if self.ties not in TIE_RULES:
            raise InputError(f"ties must be one of {', '.join(TIE_RULES)}, got {self.ties!r}.")
        if self.tolerance is not None and not 0 < self.tolerance < 1:
            raise InputError(f"tolerance must be between 0 and 1, got {self.tolerance}.")

    def get_fit_tolerance(self, row_count: int) -> float:
        """Return the largest allowed distance from the optimum, for a fit of `row_count` rows.

        The defaults are chosen, not derived: see "The other operations" in
        docs/theory/error-bounds.md.
        """
        if self.tolerance:
            return self.tolerance
        if self.float32:
            # The rounding error of a float32 sum over 100,000 rows hides small changes in J, so a
            # line search stalls further from the optimum.
            return 1e-1 if row_count > 2**16 else 1e-2
        return 1e-6 if self.strict else 1e-4


class PortAdapter(Protocol):
    """The interface to a port. Each `send_request` is followed by one `receive_reply`."""

    capabilities: Capabilities

    def send_request(self, request: Request) -> None: ...
    def receive_reply(self) -> Reply: ...


class InvalidReplyError(Exception):
    """The port reported an error or gave a malformed reply. Further cases can still be run."""


class PortTerminatedError(Exception):
    """The port crashed, timed out or violated the protocol. No further case can be run."""
