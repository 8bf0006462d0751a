"""Importance sampling that draws solutions only, as SampleSearch does (Gogate and Dechter, 2011).

Each variable that can still take both values gets one by chance. Those chances are learned from the draws.
"""

import math

import numpy as np

from cliquebp._support import progress
from cliquebp._support.arrays import Floats, Ints
from cliquebp._support.jit import kernel
from cliquebp.inference.counting.weighted import Weighted
from cliquebp.inference.reduce.trail import DEPTH, EFFORT, POSSIBLE, UNDECIDED, Trail, assume, undo
from cliquebp.inference.weights import Mean, mean_weight

SLICE, KEPT = 10_000_000, 4
_BATCH, _LEAST_CHANCE = 200, 0.01


class SolutionSampler:
    """Draws the shown variables in this ``order``."""

    def __init__(self, weighted: Weighted, order: Ints) -> None:
        self._weighted, self._order = weighted, order[weighted.shown[order]]
        self._trail, self._rng = Trail.of(weighted.formula, weighted.solution), np.random.default_rng(0)
        logs = weighted.logs.reshape(-1, 2)[self._order]
        self._tallies = 20 * np.exp(logs - np.logaddexp(*logs.T)[:, None])
        self._chosen, self._logs, self._position = list[Ints](), list[float](), 0
        self._heaviest: list[tuple[float, Ints]] = []

    @property
    def heaviest(self) -> list[Ints]:
        """The few draws of most weight, which lie where solutions are densest."""
        return [states for _, states in self._heaviest]

    @property
    def estimate(self) -> Mean | None:
        """Without ``log_constant``. The first third of the draws had poor chances, and is left out."""
        return mean_weight(np.array(self._logs[len(self._logs) // 3 :])) if self._logs else None

    def advance(self) -> None:
        deadline, size = int(self._trail.counters[EFFORT]) + SLICE, len(self._order)
        while self._trail.counters[EFFORT] < deadline:
            progress.report("sampling", 0)
            if self._position == 0:
                learned = self._tallies[:, 1] / self._tallies.sum(axis=1)
                self._chances = np.clip(learned, _LEAST_CHANCE, 1 - _LEAST_CHANCE)
                self._wishes = (self._rng.random(size) < self._chances).astype(np.int64)
                self._trail.counters[EFFORT] += 20_000
            self._trail = self._trail.with_room()
            self._position = _draw(self._trail, self._order, self._wishes, self._position, deadline)
            if self._position == size:
                self._record()

    def _record(self) -> None:
        states, logs = self._wishes, self._weighted.logs
        log_chance = np.log(np.where(states, self._chances, 1 - self._chances))[states >= 0].sum()
        self._logs.append(logs @ self._trail.solution[:-2] - log_chance)
        self._chosen.append(states.astype(np.int8))
        self._position = 0
        if len(self._heaviest) < KEPT or self._logs[-1] > self._heaviest[-1][0]:
            draws = [*self._heaviest, (self._logs[-1], self._trail.solution[1:-2:2].copy())]
            self._heaviest = sorted(draws, key=lambda draw: -draw[0])[:KEPT]
        if len(self._chosen) == _BATCH:
            weights, chosen = _tempered(np.array(self._logs[-_BATCH:])), np.array(self._chosen)
            self._tallies = (
                0.9 * self._tallies + np.column_stack([weights @ (chosen == x) for x in (0, 1)]) + 0.05
            )
            self._chosen = []


def _tempered(logs: Floats) -> Floats:
    """Weights, flattened until half of the draws have a say."""
    weights = np.exp(logs - logs.max())
    while weights.sum() ** 2 < len(logs) / 2 * (weights @ weights):
        weights = np.exp((logs := 0.7 * logs) - logs.max())
    return 10 * weights / math.fsum(weights)


@kernel
def _draw(trail: Trail, order: Ints, wishes: Ints, first: int, deadline: int) -> int:
    """Go on from position ``first``, and return the next. A wish becomes -1 where there was no choice."""
    for k in range(first, len(order)):
        literal = 2 * order[k] + wishes[k]
        if trail.true[literal] or trail.true[literal ^ 1]:
            wishes[k] = -1
            continue
        other = assume(trail, literal ^ 1, deadline)
        if other == POSSIBLE:
            undo(trail, trail.counters[DEPTH])
        own = UNDECIDED if other == UNDECIDED else assume(trail, literal, deadline)
        if own == UNDECIDED or (own != POSSIBLE and assume(trail, literal ^ 1, deadline) == UNDECIDED):
            return k
        if own != POSSIBLE or other != POSSIBLE:
            wishes[k] = -1
    if trail.counters[DEPTH]:
        undo(trail, 1)
    return len(order)
