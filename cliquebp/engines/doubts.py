"""On a model that stands for another, as a grid does, a result is exact only if marginals pass a check."""

from collections.abc import Sequence
from typing import Protocol

from cliquebp.errors import ApproximationWarning, TooLargeError, warn
from cliquebp.inference.solution import Solution
from cliquebp.model.evidence import Evidence
from cliquebp.model.nets import Model


class Checker(Protocol):
    """What the check needs of an engine."""

    model: Model
    promises_exact: bool

    def solve(self, evidence: Evidence, targets: Sequence[int] | None) -> Solution: ...


def doubt_of(engine: Checker, evidence: Evidence) -> str:
    """``Model.doubt`` for a result that has no marginals of its own."""
    if not engine.model.is_checked:
        return ""
    try:
        return engine.model.doubt(engine.solve(evidence, None).marginals, evidence.variables)
    except TooLargeError:
        return "the model is too large to check its grids"


def warn_of_doubt(engine: Checker, doubt: str) -> None:
    if doubt and engine.promises_exact:
        warn(f"this result is only approximate: {doubt}", ApproximationWarning)


def warn_of_doubts(engine: Checker, count: int, cases: int) -> None:
    if count:
        where = f"in {count:,} of {cases:,} cases"
        warn_of_doubt(engine, f"a grid is too narrow or too coarse {where}; infer() on one of them names it")
