"""Log weights: those that tables give to assignments, and what a sample of them says of their total."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cliquebp._support.arrays import Floats, Ints, starts, take_rows
from cliquebp._support.jit import at, kernel
from cliquebp.model.factors import Factors, entry_at


class Mean(NamedTuple):
    """An estimate of a logarithm, and its standard error."""

    log: float
    error: float


def surest(means: list[Mean]) -> Mean:
    """Sampling errs on the low side, and by Markov's inequality it is seldom over three nats too high. So a
    small error is no merit in an estimate that another far exceeds."""
    return max(means, key=lambda mean: mean.log - min(2 * mean.error, 3))


def effective_size(weights: Floats) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def mean_weight(logs: Floats) -> Mean:
    """Where a few weights outweigh the rest, larger ones are yet to come: their spread adds to the error."""
    if logs.max() == -math.inf:
        return Mean(-math.inf, math.inf)
    weights = np.exp(logs - logs.max())
    effective = effective_size(weights)
    spread = logs[logs > -math.inf].std() + 10 / len(logs)
    error = math.sqrt(max(1 / effective - 1 / len(logs), 0)) + 3 * spread / effective**1.5
    return Mean(float(logs.max()) + math.log(weights.mean()), float(error))


def log_weights(logs: Factors, assignments: np.ndarray) -> Floats:
    """For each row of states, the sum of its entries in log tables."""
    totals = np.empty(len(assignments))
    _sum_entries(logs, np.ascontiguousarray(assignments, np.int64), totals)
    return totals


@kernel
def _sum_entries(logs: Factors, assignments: Ints, totals: Floats) -> None:
    cards, start, members, table_start, tables = logs
    for row in range(len(totals)):
        states, total = at(assignments, row * len(cards)), 0.0
        for f in range(len(start) - 1):
            total += at(tables, table_start[f])[entry_at(cards, start, members, states, f)]
        totals[row] = total


def softened(logs: Factors, combine: Callable[[Floats], float]) -> Factors:
    """Each zero gets a finite penalty, which ``combine`` makes from the ranges of the tables."""
    tables, first = logs.tables, logs.table_start
    if not (is_zero := tables == -np.inf).any():
        return logs
    lows = np.minimum.reduceat(np.where(is_zero, np.inf, tables), first[:-1])
    penalty = combine(np.maximum.reduceat(tables, first[:-1]) - lows) or 1.0
    return logs._replace(tables=np.where(is_zero, np.repeat(lows - penalty, np.diff(first)), tables))


def singles_and_peaks(logs: Factors) -> tuple[Floats, float]:
    """For each state, its sum over the tables of one variable; and the sum of the others' largest entries."""
    is_single, start = np.diff(logs.scope_start) == 1, starts(logs.cards)
    single = logs.take(np.flatnonzero(is_single))
    own = np.bincount(take_rows(start, single.scopes)[1], single.tables, start[-1]).astype(np.float64)
    return own, float(np.maximum.reduceat(logs.tables, logs.table_start[:-1])[~is_single].sum())
