"""Counts the solutions of a reduced formula: exactly if the time allows, and else within bounds."""

import math
from collections import deque
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cliquebp._support.arrays import Bools, Floats
from cliquebp.inference import costs
from cliquebp.inference.anytime.budget import Budget, OutOfTime
from cliquebp.inference.anytime.marginals import improving_marginals
from cliquebp.inference.counting.counter import Counter
from cliquebp.inference.counting.residues import Counting
from cliquebp.inference.counting.sampling import SolutionSampler
from cliquebp.inference.counting.weighted import Weighted
from cliquebp.inference.exact.solver import Exact
from cliquebp.inference.reduce.problem import Problem
from cliquebp.inference.solution import Solution
from cliquebp.inference.weights import Mean
from cliquebp.sat.deciding import Decision

_COUNTER_MEMORY = 2**31
_TINY = 1000  # A formula with fewer literals gets one slice of the compiler, however short the time.
# Elimination costs the marginals a run of their own, so it must leave at most this share of the variables.
_WORTH_ELIMINATING = 0.85


class Count(NamedTuple):
    """``integer`` ignores the weights. Unless ``has_marginals``, those of ``found`` mean nothing."""

    found: Solution
    integer: int | None
    has_marginals: bool


NOTHING = Count(Solution(np.zeros(0), -math.inf, True), 0, False)


def count(
    decision: Decision, logs: Floats, shown: Bools, seconds: float, for_marginals: bool = False
) -> Count:
    """``logs`` and ``shown`` are for the original variables. No literal that is left weighs 0."""
    budget = Budget(seconds, None)
    weighted = Weighted.of(decision.reduced, np.nan_to_num(logs, neginf=0), shown)
    wants_integer = not (for_marginals or logs.any())
    if not decision.satisfiable:
        return _undecided(weighted, budget, wants_integer)
    counter = first = Counter(weighted, _COUNTER_MEMORY)
    with suppress(OutOfTime):
        if len(weighted.formula.literals) < _TINY:
            counter.advance()
        _compile(counter, budget, costs.AT_ONCE / 4)
        if not for_marginals:
            counter = _after_elimination(counter, budget)
    found, integer = _improved(counter, budget, wants_integer)
    found = found.scaled(counter.weighted.log_constant).within(*counter.weighted.bounds)
    return Count(found, integer, counter is first and bool(shown.all()))


def _after_elimination(counter: Counter, budget: Budget) -> Counter:
    """A counter for fewer variables, unless this one ends in the time that finding them would take."""
    formula, is_projected = counter.weighted.formula, not counter.weighted.shown.all()
    if not is_projected and (formula.widths == 2).all():  # Here only an equivalent literal defines another.
        return counter
    _compile(counter, budget, min(work := costs.resolution(formula.scopes), budget.left / 10))
    if counter.circuit or work > budget.left / 3:
        return counter
    with budget.stage():
        smaller = counter.weighted.eliminated()
    if is_projected or smaller.formula.variables < _WORTH_ELIMINATING * formula.variables:
        _compile(counter := Counter(smaller, _COUNTER_MEMORY), budget, costs.AT_ONCE / 4)
    return counter


def _improved(counter: Counter, budget: Budget, wants_integer: bool) -> tuple[Solution, int | None]:
    """The best answer in the time, and the integer if that is wanted or comes free."""
    found, integer = None, None
    if not counter.circuit and counter.weighted.shown.all():
        found, integer = _propagated(counter.weighted.problem(), budget, wants_integer, counter)
        if found.exact and wants_integer and integer is None:  # So long a count may be quicker on a circuit.
            with suppress(OutOfTime):
                while counter.is_promising and counter.next_work < math.inf:
                    _compile(counter, budget, counter.spent + counter.next_work)
    elif not counter.circuit:
        found = _sampled(counter, budget)
    if counter.circuit:
        found = counter.solution()
        in_time = budget.stage(grace=True) if counter.spent > costs.AT_ONCE else nullcontext()
        with suppress(OutOfTime), in_time:
            integer = counter.circuit.solutions()
    assert found
    return found, integer


def _propagated(
    problem: Problem, budget: Budget, wants_integer: bool, counter: Counter | None = None
) -> tuple[Solution, int | None]:
    counting = Counting(affords=lambda work: work < max(budget.left / 2, costs.AT_ONCE))
    solver = counting if wants_integer else Exact()
    found = deque(improving_marginals(problem, problem, solver, budget, counter), maxlen=1)[0]
    return found, counting.solutions if found.exact else None


def _undecided(weighted: Weighted, budget: Budget, wants_integer: bool) -> Count:
    """Propagation may still decide it, as on a parity formula of small treewidth."""
    problem, is_whole = weighted.problem(), bool(weighted.shown.all())
    found, integer = _propagated(problem, budget, wants_integer and is_whole)
    if found.exact and found.witness is None:
        found.witness = Exact().maximize(Exact().plan(problem._replace(maximize=True))).states
    if not is_whole:
        found = replace(found, exact=False, bounds=None)
    low, high = -math.inf, weighted.bounds[1]
    if found.witness is not None:
        found.witness = found.witness[: len(weighted.shown)]
        low = weighted._replace(solution=found.witness).bounds[0]
    return Count(found.scaled(weighted.log_constant).within(low, high), integer, is_whole)


def _compile(counter: Counter, budget: Budget, work: float) -> None:
    """Until the counter has had so much work in all."""
    while counter.spent + counter.next_work <= work:
        with budget.stage():
            counter.advance()


def _sampled(counter: Counter, budget: Budget) -> Solution:
    """No junction tree can project, so there is only the compiler, and sampling."""
    weighted, sampler = counter.weighted, None
    with suppress(OutOfTime), budget.stage():
        sampler = SolutionSampler(weighted, counter.tree[0])
        while not counter.circuit:
            sampler.advance()
            if counter.next_work < math.inf:
                counter.advance()
    midway = Mean(sum(weighted.bounds) / 2 - weighted.log_constant, math.inf)
    estimate = (sampler and sampler.estimate) or midway
    return Solution(np.zeros(0), estimate.log, False, "sampled solutions", estimate.error < 0.3)
