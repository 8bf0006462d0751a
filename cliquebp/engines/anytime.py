"""The best answer that the time allows."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cliquebp import memory as memories
from cliquebp.arrays import Floats, starts
from cliquebp.engines import modes
from cliquebp.engines.base import Engine
from cliquebp.engines.budget import Budget, OutOfTime
from cliquebp.engines.exact import JunctionTree
from cliquebp.engines.iteration import Iteration
from cliquebp.engines.joining import overlaid
from cliquebp.engines.loopy import LoopyBP
from cliquebp.engines.planning import Planner, first_work
from cliquebp.engines.problem import Problem
from cliquebp.engines.propagator import Propagator
from cliquebp.engines.simplify import Simplified
from cliquebp.engines.solution import Mode, Solution
from cliquebp.engines.stages import Propagation, Sampling, combined, trust_in_sampling
from cliquebp.errors import CliqueBPError, ImpossibleEvidenceError, TooLargeError, positive
from cliquebp.graph.elimination import min_fill
from cliquebp.graph.scopes import Scopes
from cliquebp.kernel import wide
from cliquebp.model.evidence import Evidence
from cliquebp.model.factors import Factors
from cliquebp.model.nets import Model

# Work that is done at once, before any approximate answer: about 30 ms.
AT_ONCE = 3e7
# The search for an exact plan goes first for this much work, and then takes its turn with the other stages.
_HEAD_START = 2e8
# Costs from which a search may still come down to what is affordable: possibly, and likely.
_IN_SIGHT, _WITHIN_REACH = 3e14, 3e11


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
        self.seconds, self.work = (
            positive("seconds", seconds),
            None if work is None else positive("work", work),
        )
        self._exact = JunctionTree(self.model, memory=memory)

    def answer(self, evidence: Evidence, targets: Sequence[int] | None) -> Solution:
        best = next(answers := self._answers(evidence, targets))
        with suppress(KeyboardInterrupt):
            for best in answers:  # noqa: B007
                pass
        return best

    def solve(self, evidence: Evidence, targets: Sequence[int] | None) -> Solution:
        return deque(self._answers(evidence, targets), maxlen=1)[0]

    def _answers(self, evidence: Evidence, targets: Sequence[int] | None) -> Iterator[Solution]:
        """Ever better answers. Which stage comes next never depends on the budget, only when to stop does."""
        budget, problem = Budget(self.seconds, self.work), Problem.of(self.model, evidence, targets)
        if targets is None and first_work(problem.factors) <= AT_ONCE and self._exact.reused:
            yield replace(self._exact.solve(evidence, None), work=1)
            return
        simplified = problem.simplified()
        if quick := self._at_once(problem, simplified):
            yield quick
            return

        room = self._exact.memory or memories.available() / 2
        propagation = Propagation(simplified.factors, room / 2)
        sampling = Sampling(simplified.factors, propagation.latest.marginals, room / 2)
        settle = self._settler(evidence, problem)

        def best() -> Solution:
            found = combined(propagation, sampling)
            marginals, log_z = simplified.expand(found.marginals), found.log_z + simplified.log_constant
            return settle(replace(found, marginals=marginals, log_z=log_z, work=budget.spent))

        budget.spent, exact_by, planner = propagation.spent, math.inf, None
        yield best()
        with suppress(OutOfTime):
            while not propagation.latest.exact:
                stage = _next_stage(planner, first_work(simplified.factors), propagation, sampling)
                work = stage.next_work if stage else first_work(simplified.factors)
                if planner and planner.cost < math.inf:
                    # Had this much work gone into the exact answer, it would be there by now.
                    exact_by = min(exact_by, budget.spent + planner.cost)
                    if budget.spent + work >= exact_by or _is_time_for_exact(planner, budget, work):
                        with budget.stage(grace=True):
                            found = self._exact.solve_planned(planner)
                        yield replace(found, work=budget.spent + planner.cost)
                        return
                if work > budget.left:
                    return
                with budget.stage():
                    if stage is None:
                        planner = self._exact.planner(problem, simplified)
                    elif isinstance(stage, Planner):
                        stage.improve()
                    else:
                        stage.step(planner)
                        stage.spent += work
                    budget.spent += work
                yield best()

    def _at_once(self, problem: Problem, simplified: Simplified) -> Solution | None:
        """The exact answer, if a glance shows that it is cheap."""
        if first_work(simplified.factors) > AT_ONCE:
            return None
        if not min_fill(Scopes.of(simplified.factors), limit=AT_ONCE / 5).complete:
            return None
        return replace(
            self._exact.solve_planned(self._exact.planner(problem, simplified).satisfied()), work=1
        )

    def _settler(self, evidence: Evidence, problem: Problem) -> Callable[[Solution], Solution]:
        """In a Bayes net the evidence's ancestors alone may be easy. Then their marginals are exact."""
        relevant = Problem.of(self.model, evidence, [])
        if relevant.barren.sum() > problem.barren.sum() and (
            found := self._at_once(relevant, relevant.simplified())
        ):
            return lambda whole: overlaid(whole, relevant, found)
        return lambda whole: whole

    def maximize(self, factors: Factors, evidence: Evidence) -> Mode:
        """Exact if that is affordable, and else the best of max-product on ever larger join graphs."""
        budget, problem = Budget(self.seconds, self.work), Problem(factors, evidence.weights, maximize=True)
        planner = self._exact.planner(problem)
        if planner.cost <= AT_ONCE:
            return self._exact.maximize_planned(planner.satisfied())
        found: list[Mode] = []

        def attempt(largest: float | None) -> None:
            try:
                found.append(
                    LoopyBP(self.model, max_table=largest, max_iterations=60).maximize(factors, evidence)
                )
            except ImpossibleEvidenceError:
                raise
            except CliqueBPError:  # No assignment was found, or memory is short. Another stage may do.
                pass

        attempt(None)
        with suppress(OutOfTime):
            while not planner.is_satisfied and 3 * planner.next_work < budget.left > budget.spent:
                with budget.stage():
                    budget.spent += planner.next_work
                    planner.improve()
            if planner.cost <= budget.left:
                with budget.stage(grace=True):
                    return self._exact.maximize_planned(planner)
            largest, room = 2.0**9, self._exact.memory or memories.available() / 2
            while (
                work := 1e8 + 2e4 * len(factors.scopes) + 30 * largest * len(factors.cards)
            ) <= budget.left and 16 * largest * len(factors.cards) < room:
                with budget.stage():
                    attempt(largest)
                    budget.spent, largest = budget.spent + work, 8 * largest
        if not found:
            raise CliqueBPError(modes.NOT_FOUND)
        first = starts(factors.cards)[:-1]
        return max(
            found,
            key=lambda mode: (
                wide.logs(modes.entries_at(factors, mode.states)).sum()
                + wide.logs(evidence.weights[first + mode.states]).sum()
            ),
        )

    def fixed_graph(
        self, observed: Sequence[int], targets: Sequence[int]
    ) -> tuple[Propagator, Iteration] | None:
        return self._exact.fixed_graph(observed, targets)

    def joint_table(
        self, evidence: Evidence, solution: Solution, variables: list[int]
    ) -> tuple[Floats, bool]:
        """Exact if the marginals are. Otherwise the first variable's marginal times loopy conditionals."""
        if solution.exact:
            with suppress(TooLargeError):
                limit = max(4 * solution.work, self.work or 1e9 * self.seconds)
                return JunctionTree(self.model, max_work=limit, memory=self._exact.memory).joint_table(
                    evidence, solution, variables
                )
        return LoopyBP(self.model).joint_table(evidence, solution, variables)


def _is_time_for_exact(planner: Planner, budget: Budget, next_work: float) -> bool:
    """If it is affordable, and either waiting would put it at risk or there is nothing to wait for.

    A cost is only an estimate. So a run that takes much of what is left waits for a fallback.
    """
    cost, left = planner.cost, budget.left * (1.1 if budget.is_timed else 1 + 1e-9)
    is_covered = cost < left / 2 or budget.spent > cost / 10
    return (
        cost <= left
        and is_covered
        and (planner.is_satisfied or left - next_work < (1.6 if budget.is_timed else 1) * cost)
    )


def _next_stage(
    planner: Planner | None, planner_work: float, propagation: Propagation, sampling: Sampling
) -> Planner | Propagation | Sampling | None:
    """The stage that would be least far ahead of its share after its next step. ``None`` makes the planner."""
    is_searching = planner is not None and not planner.is_satisfied
    if planner is None and planner_work <= AT_ONCE:
        return None
    if planner and is_searching and planner.spent < _HEAD_START * (1 if planner.cost < _IN_SIGHT else 0.2):
        return planner
    weight = trust_in_sampling(propagation, sampling.estimate)[0] if sampling.estimate else 0.7
    turns: dict[Planner | Propagation | Sampling | None, float] = {
        propagation: (propagation.spent + propagation.next_work) / (1.2 - weight),
        sampling: (sampling.handicap + sampling.spent + sampling.next_work) / (0.2 + weight),
    }
    if planner is None:
        turns[None] = planner_work / 0.5
    elif is_searching:
        turns[planner] = (planner.spent + planner.next_work) / (0.3 if planner.cost < _WITHIN_REACH else 0.1)
    return min(turns, key=turns.__getitem__)
