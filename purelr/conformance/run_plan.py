"""The selection of the cases that `check` runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from purelr.conformance.custom_cases import generate_data_cases, generate_shape_cases
from purelr.conformance.evaluation_cases import generate_evaluation_cases
from purelr.conformance.fit_cases import generate_fit_cases
from purelr.conformance.protocol import DEFAULT_TIMEOUT, OPERATIONS, Case, Request, ToleranceProfile
from purelr.conformance.quick_cases import is_quick_case
from purelr.conformance.textbook import TEXTBOOK_FUNCTIONS, convert_cases
from purelr.errors import InputError

# The binary operations have 1 score. The softmax operations get 3 classes, except in the cases
# that test the number of classes.
DEFAULT_SCORE_COUNTS = (1, 3)
CONVENTIONS = ("protocol", "textbook")
MAX_TIMEOUT = 1e6  # seconds; a much larger timeout overflows the platform's timers


class RunPlan(NamedTuple):
    """Which cases to run, and how accurate the replies must be."""

    profile: ToleranceProfile
    seed: int = 0
    only: Sequence[str] = ()  # globs for the names of the cases to run
    skip: Sequence[str] = ()  # globs for the names of the cases to skip
    shapes: Sequence[tuple[int, int]] = ()  # (rows, columns) of additional generated tables
    user_table: Request | None = None  # the table read from `data`
    quick: bool = False  # whether to run only the built-in cases that `quick_cases.py` lists
    convention: str = "protocol"  # one of CONVENTIONS
    require: Sequence[str] = ()  # operations that the port must implement
    timeout: float = DEFAULT_TIMEOUT  # seconds

    @property
    def operations(self) -> Mapping[str, Sequence[str]]:
        """The operations of the convention, each with the options that apply to it."""
        if self.convention == "textbook":
            return dict.fromkeys(TEXTBOOK_FUNCTIONS, ())
        return OPERATIONS

    def validate_settings(self) -> None:
        """Raise InputError if a setting is invalid."""
        self.profile.validate_settings()
        if self.convention not in CONVENTIONS:
            raise InputError(
                f"convention must be one of {', '.join(CONVENTIONS)}, got {self.convention!r}."
            )
        if not 0 < self.timeout <= MAX_TIMEOUT:
            raise InputError(
                f"timeout must be above 0 and at most {MAX_TIMEOUT:,.0f} seconds, "
                f"got {self.timeout:g}."
            )
        for name in self.require:
            if name not in self.operations:
                raise InputError(
                    f"require must list operations from {', '.join(self.operations)}, got {name!r}."
                )

    def generate_cases(self) -> list[Case]:
        """Return the built-in cases, followed by those for `shapes` and `user_table`."""
        float32 = self.profile.float32
        include_hard_tables = self.profile.strict and not float32 and not self.quick
        cases = []
        for score_count in DEFAULT_SCORE_COUNTS:
            cases += generate_evaluation_cases(score_count, float32, self.seed, self.quick)
            cases += generate_fit_cases(
                score_count, float32, include_hard_tables, self.seed, self.quick
            )
        if self.quick:
            cases = list(filter(is_quick_case, cases))
        for shape in self.shapes:
            for score_count in DEFAULT_SCORE_COUNTS:
                cases += generate_shape_cases(shape, score_count, float32, self.seed)
        if self.user_table is not None:
            cases += generate_data_cases(self.user_table, float32, self.seed)
        return list(convert_cases(cases)) if self.convention == "textbook" else cases

    def select_cases(self, cases: list[Case]) -> list[Case]:
        """Return the `cases` that match `only`. Raise InputError if a glob matches none."""
        if not self.only:
            return cases
        selected_names = set()
        for glob in self.only:
            names = {case.name for case in cases if fnmatchcase(case.name, glob)}
            if not names:
                scope = "quick case" if self.quick else "case"
                raise InputError(
                    f"no {scope} name matches {glob!r}. "
                    "Use a name or a glob such as 'cost/plain' or 'cost/*'."
                )
            selected_names |= names
        return [case for case in cases if case.name in selected_names]

    def skips_case(self, case: Case) -> bool:
        """Return whether `case` is excluded, by `skip` or because any tie rule is accepted."""
        tests_tie_rule = case.request.op == "classify" and case.dimension == "tie"
        if tests_tie_rule and self.profile.ties == "any":
            return True
        return any(fnmatchcase(case.name, glob) for glob in self.skip)
