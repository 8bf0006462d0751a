"""A plan for exact inference: a problem with an elimination order, what it costs, and how to split it."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cliquebp._support import progress
from cliquebp._support.arrays import Ints, starts
from cliquebp.errors import ImpossibleEvidenceError
from cliquebp.graph.cliques import clique_graph
from cliquebp.graph.cluster_graph import ClusterGraph
from cliquebp.graph.junction import junction_tree
from cliquebp.graph.ordering.annealing import anneal
from cliquebp.graph.scopes import Scopes
from cliquebp.graph.side_clusters import with_side_clusters
from cliquebp.graph.slicing import Sizes, Subtree, contract, sliceable_subtrees
from cliquebp.inference import costs
from cliquebp.inference.exact.streamed import StreamedTree
from cliquebp.inference.loopy.propagator import Propagator
from cliquebp.inference.reduce.problem import Problem
from cliquebp.inference.reduce.simplify import Simplified
from cliquebp.kernel.streaming import IN_THREADS


class Thresholds(NamedTuple):
    """The sizes from which each technique pays."""

    # One tree serves all queries if it has at most this many entries for each variable of each factor. Beyond
    # that it pays to build a smaller one for the evidence.
    reused: float = 200
    # A tree of this much work is run before anything else is tried.
    at_once: float = costs.AT_ONCE
    # A tree with fewer entries is run as it comes: improving it would take longer than that.
    small_tree: float = 300_000
    # Splitting is worth so much more work while a run would store over ``roomy`` bytes, because the system
    # takes longer to hand out fresh memory than the kernel takes to use it.
    roomy: float = 2**26
    roomy_growth: float = 1.1
    # Where zeros can spread, a split is tried on any tree with this much work, and kept if it saves a tenth.
    worth_trying: float = 3e7
    slicing: Sizes = Sizes()


# Branches that wait keep their tables only if these have so many entries at most, all together.
_KEPT_ENTRIES = 2**20
# Finding out whether a split pays may take this share of the work.
_TRIAL_SHARE = 0.1


class Plan:
    def __init__(self, problem: Problem, simplified: Simplified, order: Ints, thresholds: Thresholds) -> None:
        self.problem, self.simplified, self.order, self._thresholds = problem, simplified, order, thresholds
        self.scopes = Scopes.of(simplified.factors)
        self.tree = junction_tree(self.scopes, order)
        self.sizes = self.tree.cluster_scopes.entries()
        self.setup_work = costs.simplifying(problem.factors)
        self.work = self.setup_work + costs.tree(self.tree)

    @cached_property
    def simplified(self) -> Simplified:
        return self.problem.simplified()

    @cached_property
    def bytes(self) -> float:
        """The memory that a run holds at one time, in floats. Wide numbers take twice as much."""
        graph = contract(self._tuned, self._subtrees).graph if self._subtrees else self._tuned
        clusters, separators = graph.cluster_scopes.entries(), graph.separator_scopes.entries()
        largest = clusters.max(initial=0)
        held = clusters.sum() if self.problem.maximize else largest + 2 * min(largest, IN_THREADS)
        return 8 * (held + separators.sum() + 4 * separators.max(initial=0))

    @property
    def parallel_work(self) -> float:
        """The part of ``work`` that threads share."""
        return self.work * min(
            1.0, sum(subtree.entries for subtree in self._subtrees) / max(self.sizes.sum(), 1)
        )

    def laid_out(self) -> Propagator | StreamedTree:
        """An assignment is read off stored beliefs."""
        if self.problem.maximize:
            return Propagator(self.simplified, self._tuned)
        return StreamedTree(self.problem, self.simplified, self._tuned, self._subtrees)

    def reordered(self, order: Ints) -> "Plan":
        return Plan(self.problem, self.simplified, order, self._thresholds)

    def annealed(self, sweeps: int, seed: int, polish: bool = False) -> "Plan":
        """The better of this plan and an annealed one."""
        order = anneal(clique_graph(self.scopes).cluster_scopes, self.order, sweeps, seed, polish)
        return min(self, self.reordered(order), key=lambda plan: plan.work)

    def release(self) -> "Plan":
        """Let go of the tables, which are made again when they are next needed."""
        vars(self).pop("simplified", None)
        return self

    def split(self, memory: float) -> tuple[list["Plan"] | None, float]:
        """Plans for the possible states of one variable, and the work of looking for them.

        They are ``None`` if this plan fits in ``memory`` and is better run as it is.
        """
        limits, cards = self._thresholds, self.scopes.cards
        spreads = self.work > limits.worth_trying and not self.simplified.factors.tables.all()
        if not (spreads or self.bytes > min(memory, limits.roomy)) or not len(self.order):
            return None, 0
        limit = self.work * (limits.roomy_growth if self.bytes > limits.roomy else 0.9)
        is_forced = self.bytes > memory and self.sizes.max() > cards.max()
        share = self.tree.cluster_scopes.load(self.sizes) / self.sizes.sum()
        growth = np.log(cards * (1 - share) + share) / np.log(cards)
        tries = int(np.clip(self.work / self.setup_work / 300, 1, 8)) if spreads else 1
        candidates = np.argsort(growth, kind="stable")[:tries].tolist()
        affordable = [v for v in candidates if is_forced or cards[v] * self.setup_work < _TRIAL_SHARE * limit]
        options = [list(self._branches(v)) for v in affordable]
        if not options:
            return None, 0
        branches, spent = min(options, key=total_work), 2 * self.setup_work * sum(map(len, options))
        if not is_forced and total_work(branches) > 1.2 * limit:
            return None, spent
        for k, branch in enumerate(branches):
            sweep = costs.annealing(branch.scopes.size, 1)
            if (sweeps := int(min(30, branch.work / (100 * sweep + 1e6)))) >= 10:
                branches[k] = branch.annealed(sweeps, k, polish=True)._waiting(len(branches))
                spent += (sweeps + 20) * sweep
        return branches if is_forced or total_work(branches) <= limit else None, spent

    def _branches(self, variable: int) -> Iterator["Plan"]:
        outer, (low, high) = self.simplified.variables, starts(self.scopes.cards)[variable : variable + 2]
        for state in self.simplified.states[low:high].tolist():
            progress.report("propagating", 0)
            narrower = self.problem.fixing(outer[variable], state)
            try:
                simplified = narrower.simplified()
            except ImpossibleEvidenceError:
                continue
            order = simplified.place[outer[self.order]]
            yield Plan(narrower, simplified, order[order >= 0], self._thresholds)._waiting(high - low)

    def _waiting(self, siblings: int) -> "Plan":
        return self.release() if siblings * len(self.problem.factors.tables) > _KEPT_ENTRIES else self

    @cached_property
    def _tuned(self) -> ClusterGraph:
        return with_side_clusters(self.tree)

    @cached_property
    def _subtrees(self) -> list[Subtree]:
        return [] if self.problem.maximize else sliceable_subtrees(self._tuned, self._thresholds.slicing)


def total_work(plans: list[Plan]) -> float:
    return sum(plan.work for plan in plans)


def run_memory(memory: float) -> float:
    """What one run may take in floats, so that two at once fit in ``memory`` even in wide numbers."""
    return memory / 4
