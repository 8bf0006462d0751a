"""The search for the best assignments: a first answer at once, then stages that take turns."""

import math
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from cliquebp._support import progress
from cliquebp._support.arrays import Ints
from cliquebp.errors import ImpossibleEvidenceError, TooLargeError
from cliquebp.graph.scopes import Scopes
from cliquebp.inference import costs
from cliquebp.inference.anytime.budget import Budget
from cliquebp.inference.anytime.turns import Planning, Scripted, take_turns
from cliquebp.inference.best.bounding import bounding, eliminate
from cliquebp.inference.best.branching import Branching, Projecting
from cliquebp.inference.best.improving import LocalSearch
from cliquebp.inference.best.leaders import Leader, Leaders
from cliquebp.inference.best.parts import ordering_work
from cliquebp.inference.best.restriction import Restriction, best_states, restrict
from cliquebp.inference.best.steps import Steps, in_quanta
from cliquebp.inference.bounds.mini_bucket import in_logs
from cliquebp.inference.exact.planning import Planner
from cliquebp.inference.exact.solver import Exact
from cliquebp.inference.reduce.problem import Problem
from cliquebp.inference.reduce.search import Finder
from cliquebp.inference.solution import Mode
from cliquebp.kernel.arithmetic import wide

# Up to 2 ** this many entries, a junction tree may be asked for the joint of the maximised variables.
_SMALL_JOINT_BITS = 20
_CONFLICTS = 1000  # For one step of the SAT solver.
# By default, the work that the search for a first assignment may take before the budget starts to count.
_PATIENCE = 3e10
_FIRST_SUM = 1e6  # Table entries for the sum that no budget can refuse.


@dataclass(frozen=True)
class Goal:
    """The ``count`` best assignments of ``variables``, the others being summed out; by default, of all."""

    count: int = 1
    variables: list[int] | None = None


class _Planning(Planning):
    """It has no head start, because the search often ends before a plan would be ready."""

    @property
    def lead(self) -> float:
        return max(super().lead, self.spent + self.next_work)


class _NoPlanning(Planning):
    """For a goal that no junction tree serves."""

    next_work = lead = math.inf


class Search:
    def __init__(self, problem: Problem, goal: Goal, solver: Exact) -> None:
        self._problem, self._goal, self._solver = problem, goal, solver
        self._simplified = problem.simplified()
        self._is_plain, cards = goal.count == 1 and goal.variables is None, problem.factors.cards
        self._maximized = np.full(len(cards), goal.variables is None)
        # The problem for a junction tree, if one can meet the goal.
        self._for_tree = problem._replace(maximize=True) if self._is_plain else None
        if goal.variables is not None:
            self._maximized[goal.variables] = True
            bits = min(_SMALL_JOINT_BITS, math.log2(solver.planned_memory / 256))
            if 0 < len(goal.variables) < 60 and np.log2(cards[goal.variables]).sum() <= bits:
                self._for_tree = problem._replace(together=goal.variables)

    def within(self, budget: Budget, patience: float = _PATIENCE) -> list[Mode]:
        """Best first. There are fewer than were asked for if no more are possible, or no more were found."""
        if self._is_plain:
            if planner := self._solver.at_a_glance(self._problem._replace(maximize=True), self._simplified):
                return [replace(self._solver.maximize(planner), work=1)]
        elif eliminate(self._leaders, costs.AT_ONCE):
            return self._modes(self._leaders.best, self._leaders.bound, 1)
        leaders, scripts = self._leaders, self._scripts()
        stages = [Scripted(in_quanta(steps), share) for steps, share in scripts]

        while not (leaders.best or leaders.is_proved) and sum(stage.spent for stage in stages) < patience:
            progress.report("searching", 0)
            stage = min(stages, key=lambda stage: stage.lead)
            stage.spent += stage.next_work
            stage.step()
        planning = self._planning()

        def status() -> Mode:
            # An exact run waits for the search, which may end sooner, and must answer if time runs out.
            planning.may_run = budget.spent >= planning.cost / 2
            return Mode(leaders.start[:0], leaders.threshold, leaders.is_proved)

        def exact(planner: Planner) -> Mode:
            for steps, _ in scripts:
                steps.close()  # Their memory is needed.
            self._read_tree(planner)
            return status()

        # A turn that is cut short counts for nothing, so that the same work gives the same answer.
        for turn in take_turns(stages, planning, budget, status, exact):
            found = leaders.best, leaders.bound, max(turn.work, 1)
        return self._modes(*found)

    def proving(self, budget: Budget) -> list[Mode]:
        """As ``within``. Elimination then settles what is left, if the solver's limits allow."""
        modes = self.within(budget)
        if (len(modes) == self._goal.count and modes[-1].exact) or self._leaders.is_proved:
            return modes
        if not eliminate(self._leaders, self._solver.max_work) and self._for_tree is not None:
            with suppress(TooLargeError):
                self._read_tree(self._solver.plan(self._for_tree))
        return self._modes(self._leaders.best, self._leaders.bound, budget.spent)

    @cached_property
    def _whole(self) -> Restriction:
        factors = self._simplified.factors
        return restrict(in_logs(factors), np.ones(factors.cards.sum(), bool))

    @cached_property
    def _leaders(self) -> Leaders:
        maximized = self._maximized[self._simplified.variables]
        return Leaders(self._whole.logs, maximized, self._goal.count, self._solver.planned_memory)

    @property
    def _constant(self) -> float:
        """What the leaders' values leave out."""
        return self._whole.constant + self._simplified.log_constant

    def _planning(self) -> Planning:
        if self._for_tree is None:
            return _NoPlanning(self._solver, self._problem, self._simplified)
        simplified = self._simplified if self._is_plain else self._for_tree.simplified()
        return _Planning(self._solver, self._for_tree, simplified)

    def _scripts(self) -> list[tuple[Steps[None], Callable[[], float]]]:
        """Each stage's steps and its share of the work. A greedy assignment is listed at once."""
        leaders, factors = self._leaders, self._simplified.factors
        own = leaders.logs.tables[: leaders.start[-1]]
        tops = np.repeat(np.maximum.reduceat(own, leaders.start[:-1]), factors.cards)
        possible = partial(Finder(factors).near, np.exp(np.maximum(own - tops, -30)))
        if factors.tables.all() or (first := possible(0)) is None:
            first = best_states(own, leaders.start)
        leaders.enter(Leader(leaders.height(first), first))
        if leaders.has_sums and ordering_work(Scopes.of(leaders.logs)) <= costs.AT_ONCE:
            deque(leaders.offer(first, _FIRST_SUM), 0)
        local, branching = (
            LocalSearch(leaders, first),
            (Projecting if leaders.has_sums else Branching)(leaders),
        )
        return [
            (local.evolving(), lambda: 1.0),
            (branching.steps(), lambda: branching.share),
            (local.climbing(), lambda: local.climbing_share),
            (bounding(leaders), lambda: 0.25 if self._is_plain else 1.0),
            (self._satisfying(possible), lambda: 1.0),
        ]

    def _satisfying(self, possible: Callable[[float], Ints | None]) -> Steps[None]:
        """Ask the SAT solver, until some stage has a possible assignment."""
        size = len(self._simplified.factors.scopes)
        while not self._leaders.best:
            yield 1000 * size + 20_000 * _CONFLICTS
            if not self._leaders.best and (found := possible(_CONFLICTS)) is not None:
                yield from self._leaders.offer(found)

    def _read_tree(self, planner: Planner) -> None:
        """List what a junction tree finds."""
        leaders, simplified = self._leaders, self._simplified
        if self._goal.variables is None:
            mode = self._solver.maximize(planner)
            found = [(mode.log_weight, mode.states)]
        else:
            variables = self._goal.variables
            log_z, joint = self._solver.weighed_joint(planner, variables)
            logs, found = log_z + wide.logs(joint), []
            for entry in np.argsort(-logs, axis=None, kind="stable")[: leaders.count]:
                states = np.zeros(len(simplified.place), np.int64)
                states[variables] = np.unravel_index(entry, logs.shape)
                found.append((logs.flat[entry], states))
        leaders.clear()  # Which of equals is listed must not depend on when this was run.
        for value, states in found:
            positions = simplified.outer_start[simplified.variables] + states[simplified.variables]
            inner = np.searchsorted(simplified.states, positions) - leaders.start[:-1]
            leaders.enter(Leader(value - self._constant, inner * leaders.maximized))
        leaders.tighten(-math.inf)

    def _modes(self, best: list[Leader], bound: float, work: float) -> list[Mode]:
        if not best and bound == -math.inf:
            raise ImpossibleEvidenceError
        modes = []
        for value, states in best:
            is_exact = bound <= self._leaders.tied_with(value)
            upper = self._constant + (value if is_exact else bound)
            states = self._simplified.assignment(states)
            modes.append(Mode(states, self._constant + value, is_exact, work=work, upper_bound=upper))
        return modes
