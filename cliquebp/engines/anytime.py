"""The best answer that the time allows."""

from collections.abc import Sequence
from typing import Any

from cliquebp.engines.base import Engine
from cliquebp.engines.exact import JunctionTree
from cliquebp.engines.loopy import LoopyBP
from cliquebp.engines.solution import Mode, Solution
from cliquebp.errors import TooLargeError
from cliquebp.model.evidence import Evidence
from cliquebp.model.factors import Factors
from cliquebp.model.nets import Model


class AnytimeBP(Engine):
    """Exact when the junction tree fits, and loopy otherwise."""

    def __init__(self, model: Model | Any, seconds: float = 5) -> None:
        super().__init__(model)
        self._exact, self._loopy = JunctionTree(self.model), LoopyBP(self.model)

    def solve(self, evidence: Evidence, targets: Sequence[int] | None) -> Solution:
        try:
            return self._exact.solve(evidence, targets)
        except TooLargeError:
            return self._loopy.solve(evidence, targets)

    def maximize(self, factors: Factors, evidence: Evidence) -> Mode:
        try:
            return self._exact.maximize(factors, evidence)
        except TooLargeError:
            return self._loopy.maximize(factors, evidence)
