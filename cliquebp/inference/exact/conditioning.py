"""Runs a plan: splits it into branches as far as that pays, propagates in each, and mixes them by weight."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import islice
from typing import NamedTuple

import numpy as np

from cliquebp._support import parallel, progress
from cliquebp._support.memory import ALWAYS_FITS
from cliquebp.errors import ImpossibleEvidenceError
from cliquebp.inference import costs
from cliquebp.inference.exact.planning import Planner
from cliquebp.inference.exact.plans import Plan, run_memory
from cliquebp.inference.exact.streamed import Tree
from cliquebp.kernel.arithmetic import wide

# Branches are split until there are up to this many for threads to share, if they split at all.
_TASKS = 32


class Outcome(NamedTuple):
    """What some branches give together: probabilities and their total weight, or the best assignment."""

    log_weight: float
    values: np.ndarray
    largest_table: int
    branches: int = 1


def run_plan(
    planner: Planner, leaf: Callable[[Tree], Outcome], max_work: float, room: Callable[[], float]
) -> Outcome:
    """``leaf`` solves one branch. Branches are mixed in a fixed order, so threads change nothing.

    Where zeros spread, a plan's cost is only a guess. A run that takes twice ``max_work`` is given up.
    ``room()`` is the memory that all runs at once may really take.
    """
    if planner.is_small and (16 * planner.entries < ALWAYS_FITS or 16 * planner.entries < room()):
        return leaf(planner.whole_tree())
    root = planner.as_plan()
    # Unsplit, a run holds two copies of the tables, one perhaps in wide numbers. Branches take more, below.
    is_modest = 4 * root.bytes + 24 * len(planner.problem.factors.tables) < ALWAYS_FITS
    memory = min(free := planner.memory if is_modest else room(), planner.memory)
    mix, spent = _better if planner.problem.maximize else _mixture, 0.0

    def outcomes(plan: Plan, may_split: bool) -> Iterator[Outcome]:
        nonlocal spent
        progress.report("propagating", 0)
        branches, work = plan.split(run_memory(memory)) if may_split else (None, 0)
        spent += (work + (plan.work if branches is None else 0)) * costs.SHARED
        if spent > 2 * max_work:
            raise planner.refusal()
        if branches is not None:
            for branch in branches:
                yield from outcomes(branch, True)
                branch.release()
            return
        try:
            yield leaf(plan.laid_out())
        except ImpossibleEvidenceError:
            return

    def solve(task: tuple[Plan, bool]) -> list[Outcome]:
        needed = 2 * min(task[0].bytes, run_memory(memory)) + 64 * len(planner.problem.factors.tables)
        with allowance.taking(needed):
            found = outcomes(*task)
            mixed = [reduce(mix, found, first) for first in islice(found, 1)]
            task[0].release()
        return mixed

    whole, undecided = list[Plan](), deque([root])
    while undecided and len(whole) + len(undecided) < np.clip(planner.cost / 1e8, 8, _TASKS):
        if (branches := undecided[0].split(run_memory(memory))[0]) is None:
            whole.append(undecided[0])
        undecided.popleft()
        undecided.extend(branches or [])
    tasks = [(plan, False) for plan in whole] + [(plan, True) for plan in undecided]
    threads, allowance = parallel.thread_count(), parallel.Allowance(free)
    found = [
        outcome for part in parallel.on_threads(solve, tasks, "propagating", threads) for outcome in part
    ]
    if not found:
        raise ImpossibleEvidenceError
    return reduce(mix, found)


def _mixture(a: Outcome, b: Outcome) -> Outcome:
    total = float(np.logaddexp(a.log_weight, b.log_weight))
    logs = np.logaddexp(*(wide.logs(part.values) + (part.log_weight - total) for part in (a, b)))
    # A certain state stays certain.
    values = np.where(a.values == b.values, a.values, wide.exponentials(logs))
    return Outcome(total, values, max(a.largest_table, b.largest_table), a.branches + b.branches)


def _better(a: Outcome, b: Outcome) -> Outcome:
    return a if a.log_weight >= b.log_weight else b
