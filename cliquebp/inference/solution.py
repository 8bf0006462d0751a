"""What an algorithm finds, before names are put on it."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from cliquebp._support.arrays import Floats, Ints


@dataclass(slots=True)
class Solution:
    """``marginals`` has one entry for each state of each variable.

    ``run`` is what loopy engines keep, to read joints from and to start later runs from. ``bounds`` on
    ``log_z`` are certain, and ``witness`` is a possible assignment.
    """

    marginals: Floats
    log_z: float
    exact: bool
    method: str = ""
    converged: bool = True
    residuals: list[float] = field(default_factory=lambda: [0.0])
    largest_table: int = 1
    error: float | None = None
    work: float = 0.0
    run: Any = None
    bounds: tuple[float, float] | None = None
    witness: Ints | None = None

    def scaled(self, log_factor: float) -> "Solution":
        """For a problem whose weights are all that much larger."""
        bounds = self.bounds and (self.bounds[0] + log_factor, self.bounds[1] + log_factor)
        return replace(self, log_z=self.log_z + log_factor, bounds=bounds)

    def within(self, low: float, high: float) -> "Solution":
        """With these bounds too, and ``log_z`` moved in between them."""
        if self.exact:
            return self
        if self.bounds:
            low, high = max(low, self.bounds[0]), min(high, self.bounds[1])
        low, high = float(min(low, high)), float(high)  # Rounding can cross them.
        return replace(self, log_z=min(max(self.log_z, low), high), bounds=(low, high))


@dataclass(slots=True)
class Mode:
    """A state for each variable, of positive probability. No ``log_weight`` is above ``upper_bound``."""

    states: Ints
    log_weight: float
    exact: bool
    converged: bool = True
    work: float = 0.0
    upper_bound: float = math.inf
    is_local: bool = False  # Helper variables were maximised where they should have been summed.
    doubt: str = ""  # Why a mode that was proved may not be that of the model that was meant.
