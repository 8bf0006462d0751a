"""Whose turn it is: one of the approximate stages, the search for a plan, or the exact run.

A stage says what its next step will cost before it takes it, and never looks at a clock. Which stage comes
next never depends on the budget, only when to stop does. So the answer after a given work is always the same.
"""

import abc
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from cliquebp._support.arrays import Ints
from cliquebp.errors import TooLargeError
from cliquebp.inference import costs
from cliquebp.inference.anytime.budget import Budget, OutOfTime
from cliquebp.inference.exact.planning import Planner
from cliquebp.inference.exact.solver import Exact
from cliquebp.inference.reduce.problem import Problem
from cliquebp.inference.reduce.simplify import Simplified
from cliquebp.inference.solution import Mode, Solution

Answer = TypeVar("Answer", Solution, Mode)

# The search for an exact plan gets the lion's share for this much work, and then a small one.
_HEAD_START = 2e8
# Costs from which a search may still come down to what is affordable: possibly, and likely.
_IN_SIGHT, _WITHIN_REACH = 3e14, 3e11


class Stage(abc.ABC):
    spent = 0.0

    @property
    @abc.abstractmethod
    def next_work(self) -> float:
        """Infinite if the stage has nothing more to do."""

    @abc.abstractmethod
    def step(self) -> None: ...

    @property
    def share(self) -> float:
        """Stages get work in proportion to this."""
        return 1.0

    @property
    def lead(self) -> float:
        """How far ahead of its share the next step would put the stage. The least goes next, and below 0
        even an exact run waits for it."""
        return (self.spent + self.next_work) / self.share


class Scripted(Stage):
    """A generator that yields the work of each step before it takes it.

    For its ``first`` so much work its share is 1.
    """

    def __init__(self, script: Iterator[float], share: Callable[[], float], first: float = 0) -> None:
        self._script, self._share, self._first, self._next = script, share, first, next(script, math.inf)

    @property
    def next_work(self) -> float:
        return self._next

    @property
    def share(self) -> float:
        return self._share()

    @property
    def lead(self) -> float:
        total = self.spent + self.next_work
        return min(total, self._first) + max(total - self._first, 0) / self.share

    def step(self) -> None:
        self._next = next(self._script, math.inf)


class Planning(Stage):
    """The first step makes the planner, which starts with a greedy order."""

    def __init__(self, solver: Exact, problem: Problem, simplified: Simplified) -> None:
        self._make, self.may_run = partial(solver.planner, problem, simplified), solver.max_work > 0
        self._first_work = costs.greedy_order(simplified.factors.size)
        self.planner: Planner | None = None

    @property
    def order(self) -> Ints | None:
        return self.planner.order if self.planner else None

    @property
    def cost(self) -> float:
        return self.planner.cost if self.planner else math.inf

    @property
    def next_work(self) -> float:
        if self.planner is None:
            return self._first_work
        return math.inf if self.planner.is_satisfied else self.planner.next_work

    @property
    def lead(self) -> float:
        if self.planner is None:
            return 0 if self._first_work <= costs.AT_ONCE else self._first_work / 0.5
        if self.planner.spent < _HEAD_START * (1 if self.cost < _IN_SIGHT else 0.2):
            return (self.planner.spent + self.next_work) / 10
        return (self.planner.spent + self.next_work) / (0.3 if self.cost < _WITHIN_REACH else 0.1)

    def step(self) -> None:
        if self.planner is None:
            self.planner = self._make()
        else:
            self.planner.improve()


def take_turns(
    stages: Sequence[Stage],
    planning: Planning,
    budget: Budget,
    best: Callable[[], Answer],
    exact: Callable[[Planner], Answer],
) -> Iterator[Answer]:
    """The ``best`` answer at once and after each step, and the ``exact`` one as soon as it is time for that.

    A machine that is short of memory ends a timed run early. A replay cannot do without that memory.
    """
    try:
        while True:
            answer = best()
            # Past ``exact_by`` only a pressing stage has run, which changes no approximate answer.
            yield replace(
                answer, work=budget.spent if answer.exact else min(budget.spent, budget.exact_by - 2)
            )
            if answer.exact:
                return
            stage = min([planning, *stages], key=lambda stage: stage.lead)
            work, planner = stage.next_work, planning.planner
            # From there on, the same work would have given the exact answer.
            budget.exact_by = min(
                budget.exact_by, budget.spent + (planning.cost if planning.may_run else math.inf)
            )
            is_last = work >= budget.left or (budget.spent + work >= budget.exact_by and stage.lead >= 0)
            waiting = math.inf if is_last else work
            if planner and planning.may_run and _is_time_for_exact(planner, budget, waiting, stage.lead < 0):
                with budget.stage(grace=True):
                    answer = exact(planner)
                yield replace(answer, work=budget.spent + planner.cost)
                return
            if is_last:
                return
            with budget.stage():
                stage.step()
                stage.spent += work
                budget.spent += work
    except OutOfTime:
        pass
    except TooLargeError as error:
        if error.is_of_memory and not budget.is_timed:
            raise error.advising("give AnytimeBP a smaller memory=") from None


def _is_time_for_exact(planner: Planner, budget: Budget, next_work: float, is_pressing: bool) -> bool:
    """If it is affordable, and either there is nothing to wait for or waiting would put it at risk.

    On a clock the cost is only an estimate. So a run that takes much of what is left waits for a fallback,
    and one that may well take far more does not cut a pressing stage short.
    """
    cost, left, is_ready = planner.cost, budget.left, planner.is_satisfied and not is_pressing
    if not budget.is_timed:
        return cost <= left and (is_ready or left - next_work < cost)
    if is_pressing and next_work < math.inf and planner.cautious_cost > 3 * left:
        return False
    has_fallback = cost < left / 2 or budget.spent - planner.spent > cost / 15
    is_urgent = not left - next_work > (1.5 if has_fallback else 1) * cost
    return cost < 1.1 * left and (is_urgent or (has_fallback and is_ready))
