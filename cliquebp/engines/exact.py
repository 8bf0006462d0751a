"""Exact inference: the same update on a triangulated graph, in two passes."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from cliquebp._support.arrays import Floats
from cliquebp.engines.base import Engine
from cliquebp.engines.positions import asking_for, encoded, named_graph, problem_of
from cliquebp.errors import positive
from cliquebp.graph.cluster_graph import ClusterGraph
from cliquebp.graph.junction import junction_tree
from cliquebp.graph.ordering.min_fill import min_fill
from cliquebp.graph.scopes import Scopes
from cliquebp.inference.anytime.budget import Budget
from cliquebp.inference.best.search import Goal, Search
from cliquebp.inference.exact.solver import Exact
from cliquebp.inference.loopy.iteration import DEFAULT, Iteration
from cliquebp.inference.loopy.lanes import Lanes
from cliquebp.inference.loopy.max_product import max_product
from cliquebp.inference.loopy.propagator import Propagator
from cliquebp.inference.reduce.problem import Problem
from cliquebp.inference.reduce.simplify import Simplified, Unchanged
from cliquebp.inference.solution import Mode, Solution
from cliquebp.model.conversion import as_gaussian
from cliquebp.model.evidence import Evidence, Observations, encode
from cliquebp.model.factors import Factors
from cliquebp.model.hybrid import HybridNet
from cliquebp.model.nets import Model

if TYPE_CHECKING:
    from cliquebp.engines.semirings import Semiring, SemiringMarginals

_SEARCH_WORK = 5e9
# With so few variables in all its factors, a net is solved whole sooner than it is cut down to the targets.
_TOO_SMALL_TO_PRUNE = 256


class JunctionTree(Engine):
    """Exact inference. A query that needs more than ``max_work`` is refused with ``TooLargeError``.

    A billion units of work are about a second on two cores. ``memory`` limits the tables, in bytes; a larger
    tree is split or recomputed in parts. By default it is half of the memory that is available.
    """

    promises_exact = True

    def __new__(cls, model: Any = None, **options: Any) -> Any:
        """A Gaussian or hybrid model gets an engine of its own kind."""
        if isinstance(model, HybridNet):
            from cliquebp.engines.gaussian.hybrid import HybridJunctionTree

            return HybridJunctionTree(model, cls(model.discrete, **options))
        if isinstance(model, Model) or (gaussian := as_gaussian(model)) is None:
            return super().__new__(cls)
        from cliquebp.engines.gaussian.engines import GaussianJunctionTree

        return GaussianJunctionTree(gaussian, **options)

    def __init__(self, model: Model | Any, *, max_work: float = 2e11, memory: float | None = None) -> None:
        super().__init__(model)
        self.max_work = positive("max_work", max_work)
        self.memory = None if memory is None else positive("memory, in bytes,", memory, 2**24)
        self.solver = Exact(self.max_work, self.memory)

    @cached_property
    def propagator(self) -> Propagator:
        """The whole tree, with no evidence but the model's own."""
        return self.solver.plan(Problem(self.model.factors, self.model.own_weights)).whole_tree()

    @property
    def graph(self) -> ClusterGraph:
        """The junction tree of the model. On a large model each query gets a smaller one of its own."""
        return named_graph(self.model, self.propagator.simplified, self.propagator.graph)

    def marginals(
        self, semiring: "str | Semiring", evidence: Observations | None = None
    ) -> "SemiringMarginals":
        """Unnormalised marginals in ``"sum-product"``, ``"max-product"``, either after ``"log-"``,
        ``"min-sum"`` (the tables are costs), ``"boolean"``, or a ``Semiring``. It takes two passes and no
        division."""
        from cliquebp.engines.semirings import marginals

        return marginals(self.model, semiring, encoded(self.model, evidence), self.max_work)

    def solve(self, evidence: Evidence, targets: Sequence[int] | None) -> Solution:
        if (targets is None or len(self.model.factors.scopes) <= _TOO_SMALL_TO_PRUNE) and self.reused:
            solution = self.reused.solve(evidence)
            solution.method, solution.run = "junction tree", None
            return solution
        return self.solver.solve(self.solver.plan(asking_for(self.model, evidence, targets)))

    def maximize(self, factors: Factors, evidence: Evidence) -> Mode:
        if factors is self.model.factors and self.reused:
            return max_product(self.reused, evidence)
        return self.solver.maximize(self.solver.plan(Problem(factors, evidence.weights, maximize=True)))

    def search(self, problem: Problem, goal: Goal) -> list[Mode]:
        """A search goes first, because it often has its proof long before elimination would."""
        return Search(problem, goal, self.solver).proving(Budget(math.inf, min(self.max_work, _SEARCH_WORK)))

    def joint_table(
        self, evidence: Evidence, solution: Solution, variables: list[int]
    ) -> tuple[Floats, bool]:
        if (table := self.held_joint(solution, variables)) is not None:
            return table, True
        self.require_joint_fits(variables)
        return self.solver.joint(problem_of(self.model, evidence, variables), variables), True

    def fixed_graph(
        self, observed: Sequence[int], targets: Sequence[int]
    ) -> tuple[Propagator, Iteration] | None:
        problem = problem_of(self.model, encode(self.model, None), [*observed, *targets])
        return self.shared_graph(problem, problem.simplified())

    def graph_for(self, problem: Problem, simplified: Simplified) -> tuple[Propagator, Iteration]:
        return self.solver.whole_tree(problem, simplified), DEFAULT

    def shared_graph(self, problem: Problem, simplified: Simplified) -> tuple[Propagator, Iteration] | None:
        planner = self.solver.planner(problem, simplified)
        while Lanes.suit(planner.entries / 30) and not planner.is_satisfied:
            planner.improve()
        return (planner.whole_tree(), DEFAULT) if Lanes.suit(planner.entries) else None

    @cached_property
    def reused(self) -> Propagator | None:
        """The tree that serves all queries, if it is small enough for that."""
        factors = self.model.factors
        limit = min(self.solver.thresholds.reused * len(factors.scopes), (self.memory or math.inf) / 32)
        if self.model.has_own_evidence or len(factors.tables) > limit:
            return None
        order = min_fill(scopes := Scopes.of(factors), limit=limit)
        if not order.complete:
            return None
        return Propagator(Unchanged(factors), junction_tree(scopes, order.variables))
