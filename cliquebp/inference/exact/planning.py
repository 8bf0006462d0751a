"""Searches for a cheap plan, for a time in proportion to what the best one so far would cost."""

import math

import numpy as np

from cliquebp._support import memory, parallel
from cliquebp._support.arrays import Ints
from cliquebp._support.tabular import in_bytes
from cliquebp.errors import TooLargeError
from cliquebp.graph.junction import junction_tree
from cliquebp.graph.ordering.min_fill import HOPELESS, min_fill
from cliquebp.graph.scopes import Scopes
from cliquebp.inference import costs
from cliquebp.inference.exact.plans import Plan, Thresholds, run_memory, total_work
from cliquebp.inference.loopy.propagator import Propagator
from cliquebp.inference.reduce.problem import Problem
from cliquebp.inference.reduce.simplify import Simplified

# The search may cost this share of the inference.
_SEARCH_SHARE = 0.2
# Annealing runs double in length up to here. Beyond it, more starts do better than longer runs.
_FIRST_SWEEPS, _MOST_SWEEPS = 25, 800
_PATIENCE = 8e8  # The work of a search that finds nothing within the limit.
# Runs of the greatest length come in ever larger rounds, for more cores to share.
_MOST_RUNS = 16
_GROWING_ROUNDS = 8


class Planner:
    """``best`` is the best plan so far, if there is any. ``memory`` is what its runs may take together.

    ``spent`` is the work of the search, and ``cost`` the work that the best plan is expected to take once it
    is split.
    """

    def __init__(
        self,
        problem: Problem,
        memory: float = math.inf,
        simplified: Simplified | None = None,
        thresholds: Thresholds = Thresholds(),  # noqa: B008
    ) -> None:
        self.problem, self.memory, self._thresholds = problem, memory, thresholds
        self.simplified = simplified or problem.simplified()
        self._scopes = Scopes.of(self.simplified.factors)
        self._greedy = min_fill(self._scopes)
        self.spent, self.rounds = costs.greedy_order(self._scopes.size), 0
        self.best: Plan | None = None
        self.runs = 1.0  # How many times over the plan will be run.
        self.cost = self._probed_at = math.inf
        # No order can do much better than a tree of the size of the model's own tables.
        own_size = 30 * len(self._scopes.members) + 2 * len(self.simplified.factors.tables)
        small = min(thresholds.small_tree + own_size, memory / 32)
        self.is_small = self._greedy.complete and self._greedy.entries <= small
        if self.is_small:
            self.cost = costs.small_tree(self._greedy.entries)
        elif self._greedy.complete:
            self.best = self.as_plan()
            self.cost, self._cost_per_work = self.best.work, 1.0

    @property
    def order(self) -> Ints | None:
        if self.best:
            return self.best.order
        return self._greedy.variables if self.is_small else None

    def as_plan(self) -> Plan:
        return self.best or Plan(self.problem, self.simplified, self._greedy.variables, self._thresholds)

    def whole_tree(self) -> Propagator:
        """The best tree, not split."""
        assert self.order is not None
        memory.require(self.entries / 4, "the layout of the whole junction tree")
        return Propagator(
            self.simplified, self.best.tree if self.best else junction_tree(self._scopes, self.order)
        )

    @property
    def entries(self) -> float:
        """The size of the best tree's clusters, or a lower bound if there is none."""
        return self.best.sizes.sum() if self.best else self._greedy.entries

    @property
    def cautious_cost(self) -> float:
        """The more a plan counts on zeros to spread, the further its ``cost`` falls short."""
        return self.cost * (self.best.work / self.cost) ** 0.2 if self.best else self.cost

    @property
    def next_work(self) -> float:
        size = self._scopes.size
        run = costs.annealing(size, self._sweeps) + (1 + self._starts) * costs.greedy_order(size)
        return self._runs * run * costs.SHARED

    @property
    def is_satisfied(self) -> bool:
        return self.best is None or self.spent + self.next_work > _SEARCH_SHARE * self.runs * self.cost

    def satisfied(self, max_work: float = math.inf) -> "Planner":
        """Search until more would not pay, or until there is little hope of a cost within ``max_work``."""
        while not self.is_satisfied and (self.cost <= max_work or self.spent + self.next_work <= _PATIENCE):
            self.improve()
        return self

    def refusal(self) -> TooLargeError:
        entries, bound = max(self.entries, 1), "at least " if self.order is None else ""
        size = f"{bound}2^{math.log2(entries):.0f} entries ({in_bytes(8 * entries)})"
        return TooLargeError(
            f"exact inference is too large here: the junction tree has {size}",
            "use AnytimeBP or LoopyBP for an approximate answer, or a larger max_work",
        )

    def improve(self) -> None:
        """One round: annealing runs from new greedy orders, or at first one from the best order."""
        assert self.best is not None
        seeds = range(self._runs * self.rounds, self._runs * (self.rounds + 1))
        threads = parallel.thread_count() if self.next_work > 2e6 else 1
        attempts = parallel.on_threads(self._attempt, seeds, "planning", threads)
        best = min([self.best, *attempts], key=lambda plan: plan.work)
        spent, cost_per_work = self.next_work, self._cost_per_work
        if self.rounds >= 1 and best.work < self._probed_at / 4:
            cost_per_work, probing = self._probe(best)
            self._probed_at, spent = best.work, spent + probing
        self.best, self._cost_per_work, self.cost = best, cost_per_work, cost_per_work * best.work
        self.spent, self.rounds = self.spent + spent, self.rounds + 1

    @property
    def _sweeps(self) -> int:
        return min(_FIRST_SWEEPS << min(self.rounds, 20), _MOST_SWEEPS)

    @property
    def _runs(self) -> int:
        return min(2 << min(max(self.rounds - _GROWING_ROUNDS, 0) // 2, 20), _MOST_RUNS)

    @property
    def _starts(self) -> int:
        return 1 + self._sweeps // 50

    def _attempt(self, seed: int) -> Plan:
        assert self.best is not None
        if seed % 2 == 0 and self._sweeps < 200:
            return self.best.annealed(self._sweeps + 25, seed)
        rng, cards, found = np.random.default_rng(seed), self._scopes.cards, None
        for start in range(self._starts):
            weights = np.ones_like(cards) if (seed + start) % 3 == 2 else cards
            order = min_fill(
                self._scopes, weights, rng.lognormal(0, 0.3, len(cards)), found.entries if found else HOPELESS
            )
            if order.complete:
                found = order
        plan = self.best.reordered(found.variables) if found else self.best
        return plan.annealed(self._sweeps, seed)

    def _probe(self, plan: Plan) -> tuple[float, float]:
        """The cost of a plan for each unit of its work, from the splits above its heaviest branch; and the
        work of finding out."""
        ratio, spent, splits, useless = 1.0, 0.0, 0, 0
        # A plan far beyond any machine can be saved only by zeros that spread.
        while ratio * plan.work < 1e13 or (useless < 3 and not plan.simplified.factors.tables.all()):
            branches, work = plan.split(run_memory(self.memory))
            spent += work
            if branches is None:
                on_threads = 1 if splits else plan.parallel_work / plan.work
                return ratio * (1 - (1 - costs.SHARED) * on_threads), spent
            if not branches:
                return ratio * work / plan.work, spent
            growth = (total_work(branches) + work) / plan.work
            ratio, splits, useless = ratio * growth, splits + 1, (useless + 1) * (growth > 0.9)
            plan = max(branches, key=lambda branch: branch.work)
        return ratio, spent
