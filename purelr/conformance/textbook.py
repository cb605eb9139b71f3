"""The convention "textbook": a port with the functions and signatures of `purelr.core`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from purelr.conformance.protocol import Case, Request


class TextbookFunction(NamedTuple):
    """How a function of `purelr.core` corresponds to an operation of the protocol."""

    operation: str
    parameters: tuple[str, ...]
    is_likelihood: bool = False  # It is ℓ = −m·J or a derivative of ℓ, instead of J.


TEXTBOOK_FUNCTIONS = {
    "probabilities": TextbookFunction("predict", ("theta", "X")),
    "classify": TextbookFunction("classify", ("theta", "X")),
    "log_likelihood": TextbookFunction("cost", ("theta", "X", "y"), is_likelihood=True),
    "cost": TextbookFunction("cost", ("theta", "X", "y")),
    "gradient": TextbookFunction("gradient", ("theta", "X", "y"), is_likelihood=True),
    "hessian": TextbookFunction("hessian", ("theta", "X"), is_likelihood=True),
    "gradient_step": TextbookFunction("descend", ("theta", "X", "y", "alpha")),
    "gradient_ascent": TextbookFunction("descend", ("theta", "X", "y", "alpha", "steps")),
}


def convert_cases(cases: Iterable[Case]) -> Iterator[Case]:
    """Yield each of `cases` once for each textbook function that can compute it."""
    for case in cases:
        request = case.request
        for name, function in TEXTBOOK_FUNCTIONS.items():
            if function.operation != request.op or request.required_options:
                continue
            if name == "gradient_step" and request.steps != 1:
                continue
            yield case._replace(
                name=f"{name}/{case.table_name}", request=request._replace(textbook_function=name)
            )


def build_textbook_arguments(request: Request) -> dict[str, object]:
    """Return the arguments of the textbook function for `request`, in order and in new lists."""
    arguments = {
        "theta": list(request.theta[0]),
        "X": [[1.0, *row] for row in request.X],
        "y": list(request.y),
        "alpha": request.alpha / request.row_count,  # ℓ is a sum, and J is a mean.
        "steps": request.steps,
    }
    parameters = TEXTBOOK_FUNCTIONS[request.textbook_function].parameters
    return {name: arguments[name] for name in parameters}


def get_reply_factor(request: Request) -> int:
    """Return the ratio of the reply to `request` to that of the protocol's operation."""
    function = TEXTBOOK_FUNCTIONS.get(request.textbook_function)
    return -request.row_count if function and function.is_likelihood else 1


def format_textbook_call(request: Request) -> str:
    """Return the source of the call that the port receives for `request`."""
    arguments = ", ".join(map(repr, build_textbook_arguments(request).values()))
    return f"{request.textbook_function}({arguments})"
