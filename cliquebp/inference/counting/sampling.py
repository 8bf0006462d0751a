"""Importance sampling that draws solutions only, as SampleSearch does (Gogate and Dechter, 2011).

Each variable that can still take both values gets one by chance. Those chances are learned from the draws.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from cliquebp._support import parallel, progress
from cliquebp._support.arrays import Floats, Ints
from cliquebp._support.jit import kernel
from cliquebp.inference.counting.weighted import Weighted
from cliquebp.inference.reduce.trail import DEPTH, EFFORT, POSSIBLE, UNDECIDED, Trail, assume, undo
from cliquebp.inference.weights import Mean, effective_size, mean_weight, surest

SLICE = 10_000_000
_BATCH, _LEAST_CHANCE = 200, 0.01
_MOST_BYTES = 2**25


class Draw(NamedTuple):
    log_weight: float
    states: np.ndarray


class Drawn(NamedTuple):
    """The chance of each literal. ``error`` is the sampling error alone, as a mean Hellinger distance.

    ``effective`` is the effective number of draws. Where it is small, their weights were flattened.
    """

    marginals: Floats
    error: float
    effective: float
    draws: int


class SolutionSampler:
    """Tries three orders of the variables, since a poor one misses nearly all of the weight.

    They are the given elimination ``order``, its reverse, and the variables' own order, in which a circuit's
    inputs tend to come before its gates.
    """

    def __init__(self, weighted: Weighted, order: Ints) -> None:
        orders = order, np.arange(len(order)), order[::-1]
        self._proposals = [_Proposal(weighted, own, seed) for seed, own in enumerate(orders)]
        self.draws = deque[Draw](maxlen=max(_MOST_BYTES // (len(order) + 200), 100))

    @property
    def estimate(self) -> Mean | None:
        """Of the count, without ``log_constant``."""
        found = [mean for proposal in self._proposals if (mean := proposal.estimate)]
        return surest(found) if found else None

    def heaviest(self, count: int) -> list[Ints]:
        """The draws of most weight, which lie where solutions are densest."""
        draws = sorted(self.draws, key=lambda draw: -draw.log_weight)
        return [draw.states.astype(np.int64) for draw in draws[:count]]

    def marginals(self) -> Drawn:
        """If all variables are shown."""
        logs, states = map(np.array, zip(*self.draws, strict=True))
        weights = _tempered(logs, math.sqrt(len(logs)))
        true = np.einsum("d,dv->v", weights, states).clip(0, 1)
        error = np.count_nonzero(states.any(axis=0) & ~states.all(axis=0)) / max(len(true), 1)
        error /= math.sqrt(8 * effective_size(weights))
        chances = np.column_stack([1 - true, true]).ravel()
        return Drawn(chances, error, effective_size(np.exp(logs - logs.max())), len(logs))

    def advance(self) -> None:
        """A slice for the best order so far, and beside it one for the other that has waited longest."""
        best = max(self._proposals, key=lambda proposal: proposal.closeness)
        other = min((x for x in self._proposals if x is not best), key=lambda proposal: proposal.slices)
        for draws in parallel.on_threads(
            _Proposal.advance, [best, other], "sampling", parallel.thread_count()
        ):
            self.draws += draws


class _Proposal:
    """Draws the shown variables in this ``order``."""

    def __init__(self, weighted: Weighted, order: Ints, seed: int) -> None:
        self._weighted, self._order = weighted, order[weighted.shown[order]]
        self._trail, self._rng = Trail.of(weighted.formula, weighted.solution), np.random.default_rng(seed)
        logs = weighted.logs.reshape(-1, 2)[self._order]
        self._tallies = 20 * np.exp(logs - np.logaddexp(*logs.T)[:, None])
        self._chosen, self._logs, self._position = list[Ints](), list[float](), 0
        self.slices = 0

    @property
    def estimate(self) -> Mean | None:
        """The first third of the draws had poor chances, and is left out."""
        return mean_weight(np.array(self._logs[len(self._logs) // 3 :])) if self._logs else None

    @property
    def closeness(self) -> float:
        """The mean log weight of late, which falls short of the log count by this proposal's divergence."""
        return float(np.mean(self._logs[-_BATCH:])) if self._logs else -math.inf

    def advance(self) -> list[Draw]:
        deadline, size, draws = int(self._trail.counters[EFFORT]) + SLICE, len(self._order), []
        self.slices += 1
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
                draws.append(self._record())
        return draws

    def _record(self) -> Draw:
        states, logs = self._wishes, self._weighted.logs
        log_chance = np.log(np.where(states, self._chances, 1 - self._chances))[states >= 0].sum()
        self._logs.append(logs @ self._trail.solution[:-2] - log_chance)
        self._chosen.append(states.astype(np.int8))
        self._position = 0
        if len(self._chosen) == _BATCH:
            weights = 10 * _tempered(np.array(self._logs[-_BATCH:]), _BATCH / 2)
            chosen = np.array(self._chosen)
            self._tallies = (
                0.9 * self._tallies + np.column_stack([weights @ (chosen == x) for x in (0, 1)]) + 0.05
            )
            self._chosen = []
        return Draw(self._logs[-1], self._trail.solution[1:-2:2].astype(bool))


def _tempered(logs: Floats, effective: float) -> Floats:
    """Weights that sum to 1, flattened until so many draws have a say."""
    weights = np.exp(logs - logs.max())
    while effective_size(weights) < effective:
        weights = np.exp((logs := 0.7 * logs) - logs.max())
    return weights / math.fsum(weights)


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
