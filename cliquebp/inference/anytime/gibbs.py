"""Rao-Blackwellised cutset sampling: blocked Gibbs chains, for when the branches are too many to enumerate.

Each step holds a random cutset at the chain's current states, propagates exactly on the tree that is left,
and draws all other variables together. The estimate is the mean of those exact conditional marginals.
"""

import numpy as np

from cliquebp._support import parallel, progress
from cliquebp._support.arrays import Bools, Floats, starts
from cliquebp.graph.junction import junction_tree
from cliquebp.graph.ordering.min_fill import min_fill
from cliquebp.graph.scopes import Scopes
from cliquebp.inference.anytime.averages import BINS, Averages, Estimate
from cliquebp.inference.loopy.propagator import Propagator
from cliquebp.inference.reduce.search import Finder
from cliquebp.inference.reduce.simplify import Unchanged
from cliquebp.kernel.arithmetic.numbers import LANES, lanes_array
from cliquebp.kernel.chains import Block, step
from cliquebp.kernel.lanes import lanes_states
from cliquebp.kernel.semirings import SUM
from cliquebp.kernel.strides import PLACE, SMALL
from cliquebp.model.factors import Factors

GROUPS = 2  # Of ``LANES`` chains each, with blocks of their own. A thread runs a group.
_BLOCKS = 6
_CONFLICTS = 1000  # For a chain's starting state.
_LARGEST_TABLE = 48  # Larger blocks mix better and cost more. The error hardly changes from 16 to 128.


class Stuck(Exception):
    """No starting state was found, the model is too dense to cut, or floats are not enough."""


class Sampler:
    """``guide`` are marginals to start from, whose zeros are proofs."""

    def __init__(self, factors: Factors, guide: Floats) -> None:
        self._averages, self._threads = Averages(starts(factors.cards)), parallel.thread_count()
        self._groups = list(
            parallel.on_threads(
                lambda seed: _Group(factors, guide, seed), range(GROUPS), "sampling", self._threads
            )
        )
        self.cycle_work = max(group.cycle_work for group in self._groups)

    @staticmethod
    def setup_work(factors: Factors) -> float:
        return _BLOCKS * (3e5 + 1500 * len(factors.scopes) + 10 * len(factors.tables)) + 16 * 100 * len(
            factors.scopes
        )

    @staticmethod
    def bytes_needed(factors: Factors) -> float:
        tables = len(factors.tables) + _largest_table(factors) * len(factors.cards)
        return 8 * LANES * GROUPS * (3 * tables + (BINS + 6) * float(factors.cards.sum()))

    def run(self, cycles: int) -> Estimate:
        """Take each chain through each block so many times."""
        sums = list(
            parallel.on_threads(lambda group: group.run(cycles), self._groups, "sampling", self._threads)
        )
        counts = np.repeat(np.column_stack([group.times_free for group in self._groups]), LANES, axis=1)
        return self._averages.with_more(np.hstack(sums), cycles * counts, cycles * _BLOCKS * GROUPS * LANES)


class _Group:
    def __init__(self, factors: Factors, guide: Floats, seed: int) -> None:
        self._rng, self._cards, start = np.random.default_rng(seed), factors.cards, starts(factors.cards)
        self._chains = lanes_array(len(guide))
        self._chains[:] = 0
        finder = Finder(factors)
        for lane in range(LANES):
            # Half of the chains ignore all but the guide's zeros, so that other modes have their chance.
            draws = (
                (np.maximum(guide, 1e-6) if lane % 2 else 1)
                * (guide > 0)
                / self._rng.exponential(size=len(guide))
            )
            draws /= np.repeat(np.add.reduceat(draws, start[:-1]), factors.cards)
            if (states := finder.near(draws, _CONFLICTS)) is None:
                raise Stuck
            self._chains[start[:-1] + states, lane] = 1
        times_cut = np.zeros(len(factors.cards))
        self._blocks: list[Block] = []
        while len(self._blocks) < _BLOCKS or times_cut.max() == len(self._blocks):
            progress.report("sampling", 0)
            if len(self._blocks) == 3 * _BLOCKS:
                raise Stuck
            # Every variable must be free in some block, or it would never move.
            never_free = (times_cut == len(self._blocks)) & (len(self._blocks) >= 2)
            cut_cost = (1 + times_cut + 1000 * never_free) * self._rng.lognormal(0, 0.3, len(times_cut))
            block, cut = _block(factors, cut_cost, self._rng)
            self._blocks.append(block)
            times_cut += cut
        self._states = lanes_states(*(block.layout for block in self._blocks))
        self.times_free = np.repeat(len(self._blocks) - times_cut, factors.cards)
        self.cycle_work = sum(
            (6 + min(block.layout.entries / 10_000, 15)) * block.layout.work
            + 150 * len(block.layout.sweep)
            + 10_000
            for block in self._blocks
        )

    def run(self, cycles: int) -> Floats:
        sums, marginals = lanes_array(len(self._chains)), lanes_array(len(self._chains))
        sums[:] = 0
        for cycle in range(cycles):
            for block, state in zip(self._blocks, self._states, strict=True):
                progress.report("sampling", cycle / cycles)
                step(
                    block,
                    state,
                    int(self._rng.integers(2**62)),
                    self._chains,
                    marginals,
                    sums,
                )
        if not np.allclose(np.add.reduceat(self._chains, starts(self._cards)[:-1]), 1):
            raise Stuck
        return sums


def _largest_table(factors: Factors) -> float:
    return max(_LARGEST_TABLE, float(np.diff(factors.table_start).max(initial=1)))


def _block(factors: Factors, cut_cost: Floats, rng: np.random.Generator) -> tuple[Block, Bools]:
    """A block for a new random cutset, and that cutset."""
    noise = rng.lognormal(0, 0.3, len(cut_cost))
    order = min_fill(Scopes.of(factors), None, noise, largest=_largest_table(factors), cut_cost=cut_cost)
    cut = order.cut > 0
    kept = factors.take(np.flatnonzero(np.add.reduceat(~cut[factors.scopes], factors.scope_start[:-1])))
    slots, free = np.flatnonzero(cut[kept.scopes]), order.variables[~cut[order.variables]]
    # The copies come first, then the free variables, and this is also the order of elimination.
    original = np.concatenate([kept.scopes[slots], free])
    number = np.zeros(len(cut), np.int64)
    number[free] = len(slots) + np.arange(len(free))
    copied = kept._replace(cards=factors.cards[original], scopes=number[kept.scopes])
    copied.scopes[slots] = np.arange(len(slots))
    tree = Propagator(Unchanged(copied), junction_tree(Scopes.of(copied), np.arange(len(original))))

    projections = tree.layout.to_variables.copy()
    projections[:, SMALL] = starts(factors.cards)[original]
    needed, places, outward = (
        set(projections[len(slots) :, PLACE].tolist()),
        tree.layout.to_separators[:, PLACE].tolist(),
        [],
    )
    for m in range(0, len(places), 2):
        if places[m] in needed:
            needed.add(places[m + 1])
            outward.append(m + 1)
    initial = tree.begin(None, SUM, is_wide=False)[0].state.tables
    return Block(
        tree.layout,
        initial,
        projections[: len(slots)],
        projections[len(slots) :],
        np.array(outward[::-1], np.int64),
    ), cut
