"""Passes over lists of messages, factors or variables. Each returns false if a float left its range."""

from typing import NamedTuple

import numpy as np

from cliquebp._support.arrays import Floats, Ints
from cliquebp._support.jit import Pointer, at, fetch, inlined, kernel, outlined
from cliquebp.kernel.arithmetic.numbers import (
    Number,
    constant,
    larger,
    left_range,
    over,
    peak,
    real,
    table,
    times,
    two_numbers,
    watch_range,
)
from cliquebp.kernel.semirings import SUM, Semiring
from cliquebp.kernel.strides import PLACE, PROJECTION, SMALL, TABLE, IndexMap, as_pair, is_pair, map_of
from cliquebp.kernel.tables import multiply, total_of
from cliquebp.kernel.update import marginalize, update

_CACHED_MESSAGES = 50_000  # A graph with more has left the cache.

# For flooding: a copy of the tables from before the sweep, and room for one separator.
Frozen = tuple[np.ndarray, np.ndarray] | None


class Settings(NamedTuple):
    damping: float = 0.0
    negligible: float = -np.inf  # A message is skipped if its source has changed by no more than this.
    log_floor: float = -np.inf  # A separator entry that is not zero stays above this.
    first_kept: int = 2**62  # From this message on, forward messages are kept; see ``Layout``.


class State(NamedTuple):
    """A run. The last five arrays are what it changes, and the last four hold numbers of one kind."""

    maps: Ints  # As in ``Layout``.
    to_separators: Ints
    changes: Floats  # How much of its source's change each message has passed on; then each cluster's.
    tables: np.ndarray  # Cluster beliefs β and separators μ.
    totals: np.ndarray  # The sum of each cluster's belief when it was last marginalized, by place.
    small: np.ndarray  # Scratch: σ, then δ, unless these fit in registers.
    row: np.ndarray  # Scratch: one row of an index map.


@inlined
def stayed_in_range(numbers: np.ndarray) -> bool:
    return numbers.itemsize == 16 or not left_range()


@kernel
def converge(
    semiring: Semiring,
    settings: Settings,
    messages: Ints,
    state: State,
    frozen: Frozen,
    tolerance: float,
    residuals: Floats,
) -> tuple[int, bool]:
    """Sweep over the messages until a residual is within the tolerance, or there are as many as ``residuals``
    has room for. Returns their number. Damping shortens each step, so it is divided out of the residual."""
    watch_range()
    for sweep in range(len(residuals)):
        residual = pass_messages(semiring, settings, messages, state, frozen)
        residual = table(residuals)[sweep] = over(residual, constant(residual, 1 - settings.damping))
        if peak(residual) <= tolerance or not stayed_in_range(state.tables):
            return sweep + 1, stayed_in_range(state.tables)
    return len(residuals), True


@outlined
def pass_messages(
    semiring: Semiring, settings: Settings, messages: Ints, state: State, frozen: Frozen
) -> Number:
    """Pass each message in turn, and return the largest residual.

    Given ``frozen``, this is flooding: both of an edge's messages come from the tables as they were, and μ
    takes both δ.
    """
    projections, steadying = state.to_separators, (settings.damping, settings.log_floor)
    tables, row, lag = table(state.tables), table(state.row), settings.damping / (1 - settings.damping)
    sources = tables if frozen is None else table(frozen[0])
    passed_on, received = at(state.changes, 0), at(state.changes, len(projections))
    worst, pair = real(constant(tables, 0.0)), two_numbers(tables)
    for k in range(len(messages)):
        if len(projections) > _CACHED_MESSAGES:
            # A forward message comes from far back in memory, and a backward one goes there.
            later = at(projections, PROJECTION * (at(messages, 0)[min(k + 12, len(messages) - 1)] & -2))
            fetch(at(tables, later[TABLE]))
            fetch(at(received, later[PLACE]))
            fetch(at(table(state.totals), later[PLACE]))
        m = at(messages, 0)[k]
        source, target = at(projections, PROJECTION * m), at(projections, PROJECTION * (m ^ 1))
        if received[source[PLACE]] - passed_on[m] <= settings.negligible:
            continue
        outward, inward = map_of(state.maps, source), map_of(state.maps, target)
        sender, receiver = at(sources, source[TABLE]), at(tables, target[TABLE])
        mu, size, delta = at(tables, source[SMALL]), outward.size, table(state.small)
        separator = mu, constant(mu, float(size))
        if frozen is not None:  # If both directions corrected the scale of μ, it would swing for ever.
            before = table(frozen[1])
            for s in range(size):
                before[s] = sources[source[SMALL] + s]
            separator = before, total_of(semiring, before, size) if m & 1 else separator[1]
        is_kept = m >= settings.first_kept and not m & 1
        if frozen is None and is_pair(outward) and is_pair(inward):  # The same update, unrolled.
            separator = mu, constant(mu, 2.0)
            result = update(
                semiring, sender, as_pair(outward), receiver, as_pair(inward), separator, steadying, pair, row
            )
            if is_kept:
                _scale(at(mu, 2), pair, 2)
        else:
            result = update(semiring, sender, outward, receiver, inward, separator, steadying, delta, row)
            _scale(at(mu, size), delta, size * is_kept)
            _scale(mu, delta, 0 if frozen is None else size)
        table(state.totals)[source[PLACE]], residual, change = result
        worst = larger(worst, residual)
        passed_on[m] = received[source[PLACE]] - change * lag
        passed_on[m ^ 1] += change  # The cluster that sent it knows of it already.
        received[target[PLACE]] += change
    return worst


@inlined
def _scale(numbers: Pointer, factors: Pointer, size: int) -> None:
    for s in range(size):
        numbers[s] = times(numbers[s], factors[s])


@inlined
def _projection(projections: Ints, k: int, state: State) -> Pointer:
    """In a loop over ``k``. Factors and variables come in another order than the tables lie in."""
    later = at(projections, PROJECTION * min(k + 16, len(projections) - 1))
    fetch(at(table(state.tables), later[TABLE]))
    return at(projections, PROJECTION * k)


@kernel
def absorb(projections: Ints, values: np.ndarray, state: State) -> bool:
    """Multiply a small table of ``values`` into the cluster of each projection."""
    watch_range()
    for k in range(len(projections)):
        down = _projection(projections, k, state)
        belief, small = at(table(state.tables), down[TABLE]), at(table(values), down[SMALL])
        multiply(SUM, belief, map_of(state.maps, down), small, table(state.row))
    return stayed_in_range(state.tables)


@kernel
def adopt_messages(projections: Ints, earlier: np.ndarray, state: State) -> bool:
    """Multiply in both messages of each edge as an earlier run left them.

    The backward message is μ over the forward one. Where μ was zero or tiny both start at 1 instead: the
    evidence that proved those zeros may be gone.
    """
    watch_range()
    tables, sigma, row = table(state.tables), table(state.small), table(state.row)
    for m in range(len(projections)):
        target = at(projections, PROJECTION * (m ^ 1))
        inward = map_of(state.maps, target)
        old = at(table(earlier), target[SMALL])
        mu = at(tables, target[SMALL])
        size = inward.size
        for s in range(size):
            if real(old[s]) > 1e-6:
                mu[s], mu[size + s] = old[s], old[size + s]
            sigma[s] = over(mu[s], mu[size + s]) if m & 1 else mu[size + s]
        multiply(SUM, at(tables, target[TABLE]), inward, sigma, row)
    return stayed_in_range(state.tables)


@kernel
def read(semiring: Semiring, projections: Ints, state: State, marginals: Floats) -> bool:
    """Write the normalised marginal of each projection to its place in ``marginals``."""
    watch_range()
    sigma = table(state.small)
    for k in range(len(projections)):
        down = _projection(projections, k, state)
        belief, marginal = at(table(state.tables), down[TABLE]), at(table(marginals), down[SMALL])
        total = read_marginal(semiring, belief, map_of(state.maps, down), sigma, table(state.row), marginal)
        table(state.totals)[down[PLACE]] = total
    return stayed_in_range(state.tables)


@inlined
def read_marginal(
    semiring: Semiring, belief: Pointer, down: IndexMap, sigma: Pointer, row: Pointer, marginal: Pointer
) -> Number:
    """Overwrites the last three, and returns the belief's total."""
    total = marginalize(semiring, belief, down, sigma, row)
    for s in range(down.size):
        marginal[s] = real(over(sigma[s], total))
    return total
