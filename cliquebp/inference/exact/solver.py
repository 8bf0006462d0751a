"""Exact inference from end to end: plan within limits, then run the plan."""

import math
from dataclasses import dataclass

from cliquebp._support import memory
from cliquebp._support.arrays import Floats
from cliquebp.graph.ordering.min_fill import min_fill
from cliquebp.graph.scopes import Scopes
from cliquebp.inference import costs
from cliquebp.inference.exact.conditioning import Outcome, run_plan
from cliquebp.inference.exact.planning import Planner
from cliquebp.inference.exact.plans import Thresholds
from cliquebp.inference.exact.streamed import Tree
from cliquebp.inference.loopy.max_product import max_product
from cliquebp.inference.loopy.propagator import Propagator
from cliquebp.inference.reduce.problem import Problem
from cliquebp.inference.reduce.simplify import Simplified
from cliquebp.inference.solution import Mode, Solution

# Plans are costed for this much memory unless the user sets a limit, so that any machine makes the same.
NOMINAL_MEMORY = 2**32


@dataclass(frozen=True)
class Exact:
    """``memory`` limits the tables, in bytes. By default they may take half of what is available."""

    max_work: float = math.inf
    memory: float | None = None
    thresholds: Thresholds = Thresholds()  # noqa: RUF009

    @property
    def planned_memory(self) -> float:
        return self.memory or NOMINAL_MEMORY

    def at_a_glance(self, problem: Problem, simplified: Simplified | None = None) -> Planner | None:
        """A satisfied planner, if a glance shows that the problem is cheap."""
        simplified, limit = simplified or problem.simplified(), self.thresholds.at_once
        if costs.greedy_order(simplified.factors.size) > costs.AT_ONCE:
            return None
        is_cheap = min_fill(Scopes.of(simplified.factors), limit=limit / costs.small_tree(1)).complete
        return self.planner(problem, simplified).satisfied() if is_cheap else None

    def planner(self, problem: Problem, simplified: Simplified | None = None) -> Planner:
        """A planner that has not searched yet."""
        return Planner(problem, self.planned_memory, simplified, self.thresholds)

    def plan(self, problem: Problem) -> Planner:
        """A planner that has searched enough."""
        planner = self.planner(problem).satisfied(self.max_work)
        if planner.cost > self.max_work or planner.cost == math.inf:
            raise planner.refusal()
        return planner

    def whole_tree(self, problem: Problem, simplified: Simplified) -> Propagator:
        """A tree that is neither split nor streamed, so that all its beliefs can be read afterwards."""
        planner = self.planner(problem, simplified).satisfied(self.max_work)
        work, size = planner.best.work if planner.best else planner.cost, 16 * planner.entries
        if planner.order is None or work > self.max_work or (size > 2**24 and size > self._room()):
            raise planner.refusal()
        return planner.whole_tree()

    def sum_branch(self, tree: Tree) -> Outcome:
        found = tree.solve()
        self.solved(tree, found.log_z)
        return Outcome(found.log_z, found.marginals, found.largest_table)

    def solved(self, tree: Tree, log_z: float) -> None:
        """Told of each tree whose sum goes into an exact answer."""

    def solve(self, planner: Planner) -> Solution:
        log_z, marginals, largest, branches = run_plan(planner, self.sum_branch, self.max_work, self._room)
        method = "junction tree" + (f", conditioned in {branches:,} branches" if branches > 1 else "")
        return Solution(
            marginals, log_z, True, method, largest_table=largest, work=planner.spent + planner.cost
        )

    def maximize(self, planner: Planner) -> Mode:
        def leaf(tree: Tree) -> Outcome:
            assert isinstance(tree, Propagator)
            mode = max_product(tree)
            return Outcome(mode.log_weight, mode.states, tree.layout.largest_table)

        best = run_plan(planner, leaf, self.max_work, self._room)
        return Mode(best.values, best.log_weight, exact=True, upper_bound=best.log_weight)

    def joint(self, problem: Problem, variables: list[int]) -> Floats:
        """From a tree in which some cluster holds all the variables."""
        return self.weighed_joint(self.plan(problem._replace(together=variables)), variables)[1]

    def weighed_joint(self, planner: Planner, variables: list[int]) -> tuple[float, Floats]:
        """ln Z and the joint, from a planner that keeps the variables together."""

        def leaf(tree: Tree) -> Outcome:
            found = tree.solve()
            table = tree.joint(found.run, variables)
            assert table is not None
            return Outcome(found.log_z, table, found.largest_table)

        return run_plan(planner, leaf, self.max_work, self._room)[:2]

    def _room(self) -> float:
        return self.memory or memory.available() / 2
