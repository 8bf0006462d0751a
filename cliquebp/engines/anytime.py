"""The best answer that the time allows."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cliquebp._support.arrays import Floats
from cliquebp.engines.base import Engine
from cliquebp.engines.exact import JunctionTree
from cliquebp.engines.loopy import LoopyBP
from cliquebp.engines.positions import asking_for, problem_of
from cliquebp.errors import NotFound, TooLargeError, positive
from cliquebp.inference import costs
from cliquebp.inference.anytime.budget import Budget
from cliquebp.inference.anytime.marginals import improving_marginals
from cliquebp.inference.best.search import Goal, Search
from cliquebp.inference.loopy.iteration import Iteration
from cliquebp.inference.loopy.propagator import Propagator
from cliquebp.inference.reduce.problem import Problem
from cliquebp.inference.reduce.simplify import Simplified
from cliquebp.inference.solution import Mode, Solution
from cliquebp.model.evidence import Evidence
from cliquebp.model.factors import Factors
from cliquebp.model.nets import Model

# The work for a first possible assignment that even the smallest budget allows.
_PATIENCE = 2e8


class AnytimeBP(Engine):
    """A loopy answer at once, then better ones, and the exact one as soon as that is affordable.

    The budget is ``seconds`` for each query or, if it is given, ``work``: a result's own ``work`` gives the
    same result again. ``memory`` is as for ``JunctionTree``. Ctrl-C ends ``infer`` with its best answer.
    """

    def __init__(
        self,
        model: Model | Any,
        seconds: float = 5,
        *,
        work: float | None = None,
        memory: float | None = None,
    ) -> None:
        super().__init__(model)
        self.seconds = positive("seconds", seconds)
        self.work = None if work is None else positive("work", work)
        # A deadline stops an exact run whose cost was underestimated. With no clock, this limit does.
        limit = math.inf if self.work is None else 15 * max(self.work, costs.AT_ONCE)
        self.exact = JunctionTree(self.model, max_work=limit, memory=memory)

    def answer(self, evidence: Evidence, targets: Sequence[int] | None) -> Solution:
        best = next(answers := self._answers(evidence, targets))
        with suppress(KeyboardInterrupt):
            for best in answers:  # noqa: B007
                pass
        return best

    def solve(self, evidence: Evidence, targets: Sequence[int] | None) -> Solution:
        return deque(self._answers(evidence, targets), maxlen=1)[0]

    def _answers(self, evidence: Evidence, targets: Sequence[int] | None) -> Iterator[Solution]:
        budget = Budget(self.seconds, self.work)
        if (
            targets is None
            and costs.greedy_order(self.model.factors.size) <= costs.AT_ONCE
            and self.exact.reused
        ):
            return iter([replace(self.exact.solve(evidence, None), work=1)])
        problems = asking_for(self.model, evidence, targets), problem_of(self.model, evidence, [])
        return improving_marginals(*problems, self.exact.solver, budget)

    def maximize(self, factors: Factors, evidence: Evidence) -> Mode:
        return self.search(Problem(factors, evidence.weights), Goal())[0]

    def search(self, problem: Problem, goal: Goal) -> list[Mode]:
        budget = Budget(self.seconds, self.work)
        if modes := Search(problem, goal, self.exact.solver).within(budget, _PATIENCE):
            return modes
        raise NotFound("no assignment of positive probability was found within the budget; there may be none")

    def fixed_graph(
        self, observed: Sequence[int], targets: Sequence[int]
    ) -> tuple[Propagator, Iteration] | None:
        return self.exact.fixed_graph(observed, targets)

    def graph_for(self, problem: Problem, simplified: Simplified) -> tuple[Propagator, Iteration]:
        """The junction tree if the budget covers it, and else the clique graph."""
        limit = max(self.work or costs.PER_SECOND * self.seconds, costs.AT_ONCE)
        with suppress(TooLargeError):
            exact = JunctionTree(self.model, max_work=limit, memory=self.exact.memory)
            return exact.graph_for(problem, simplified)
        return LoopyBP(self.model).graph_for(problem, simplified)

    def shared_graph(self, problem: Problem, simplified: Simplified) -> tuple[Propagator, Iteration] | None:
        return self.exact.shared_graph(problem, simplified)

    def joint_table(
        self, evidence: Evidence, solution: Solution, variables: list[int]
    ) -> tuple[Floats, bool]:
        """Exact if the marginals are. Otherwise the first variable's marginal times loopy conditionals."""
        if solution.exact or self.model.doubt(solution.marginals, evidence.variables):
            with suppress(TooLargeError):
                limit = max(4 * solution.work, self.work or costs.PER_SECOND * self.seconds)
                return JunctionTree(self.model, max_work=limit, memory=self.exact.memory).joint_table(
                    evidence, solution, variables
                )
        return LoopyBP(self.model).joint_table(evidence, solution, variables)
