"""Runs many cases on one layout, ``LANES`` at a time, each in a SIMD lane of the same update."""

from typing import NamedTuple

import numpy as np

from cliquebp._support.arrays import Floats, Ints
from cliquebp._support.jit import inlined, kernel
from cliquebp.kernel.arithmetic.numbers import LANES, constant, lanes_array, plus, table, times
from cliquebp.kernel.layout import Layout
from cliquebp.kernel.passes import Settings, State, absorb, read
from cliquebp.kernel.run import Run, log_z
from cliquebp.kernel.semirings import SUM
from cliquebp.kernel.strides import MAP, SIZE, SMALL
from cliquebp.kernel.whole_run import sweep_all

# Lanes multiply the size of the tables. Beyond this they leave the cache, and one case at a time is faster.
LARGEST_IN_LANES = 2**17


class Outcomes(NamedTuple):
    """A row for each case."""

    marginals: Floats
    log_z: Floats
    sweeps: Ints  # The sweep in which the case converged, or 0 if it did not, or a float left its range.
    counts: Floats  # For each entry of the factors, its probability summed over the cases that converged.


class Cases(NamedTuple):
    """A row for each case. States are positions among all states."""

    observed: Ints  # The variable of each column of ``states``.
    states: Ints  # The observed state, or -1.
    weighed: Ints  # The variables that have likelihoods.
    weighed_states: Ints  # All their states: one for each column of ``likelihoods``.
    likelihoods: Floats
    repeats: Floats  # What each case adds to the counts. If there are none, nothing is counted.


class _Inputs(NamedTuple):
    to_observed: Ints  # The projection onto each column's variable.
    to_weighed: Ints
    initial: Floats  # The tables before any evidence or message.
    tolerance: float


def solve_cases(
    run: Run, cases: Cases, factor_entries: int, settings: Settings, tolerance: float, max_sweeps: int
) -> Outcomes:
    """Sum-product from a ``run`` in floats that has passed no message."""
    layout, count, counted = run.layout, len(cases.states), factor_entries if len(cases.repeats) else 0
    marginals, totals = np.empty((count, layout.states)), np.empty((count, len(layout.offsets)))
    sweeps = np.zeros(count, np.int64)
    projections = layout.to_variables[cases.observed], layout.to_variables[cases.weighed]
    inputs, counts = _Inputs(*projections, run.state.tables, tolerance), lanes_array(counted)
    counts.fill(0)
    scratch = lanes_array(layout.states), lanes_array(max_sweeps + 1), lanes_array(counted + 1)
    # A factor can be larger than any separator.
    roomy = layout._replace(largest_small=max(layout.largest_small, min(counted, layout.largest_table)))
    _solve(
        settings, layout, cases, inputs, lanes_states(roomy)[0], scratch, (marginals, totals, sweeps, counts)
    )
    with np.errstate(invalid="ignore"):  # From cases that left the range.
        return Outcomes(marginals, log_z(layout, totals), sweeps, counts.sum(axis=1))


def lanes_states(*layouts: Layout) -> list[State]:
    """A state for each layout. They share their memory, so only one can be in use at a time."""
    sizes = [(x.entries, len(x.offsets), x.largest_small, x.longest_row) for x in layouts]
    shared = [lanes_array(max(column)) for column in zip(*sizes, strict=True)]
    return [
        State(
            x.maps, x.to_separators, np.zeros(len(x.to_separators) + len(x.offsets)), *map(_head, shared, own)
        )
        for x, own in zip(layouts, sizes, strict=True)
    ]


def _head(array: Floats, size: int) -> Floats:
    return array[:size]


@inlined
def restart(state: State, initial: Floats) -> None:
    """Put the same tables in every lane, with no message passed."""
    tables = table(state.tables)
    for i in range(len(initial)):
        tables[i] = constant(tables, initial[i])
    for i in range(len(state.changes)):
        state.changes[i] = -1 if i < len(state.to_separators) else 0


@kernel
def _solve(
    settings: Settings,
    layout: Layout,
    cases: Cases,
    inputs: _Inputs,
    state: State,
    scratch: tuple[Floats, Floats, Floats],
    out: tuple[Floats, Floats, Ints, Floats],
) -> None:
    """``scratch`` is for the evidence and then the marginals, for the residuals, and for the factors'
    marginals with the cases' repeats after them."""
    (by_state, residuals, by_entry), (marginals, totals, sweeps, counts) = scratch, out
    schedule = layout.sweep, layout.in_trees
    for first in range(0, len(cases.states), LANES):
        lanes = min(LANES, len(cases.states) - first)
        restart(state, inputs.initial)
        for column in range(len(inputs.to_observed)):
            low = inputs.to_observed[column, SMALL]
            for s in range(low, low + layout.maps[inputs.to_observed[column, MAP] + SIZE]):
                for lane in range(LANES):
                    seen = cases.states[first + min(lane, lanes - 1), column]
                    by_state[s, lane] = (seen < 0) | (seen == s)

        in_range = absorb(inputs.to_observed, by_state, state)
        for column in range(len(cases.weighed_states)):
            for lane in range(LANES):
                weight = cases.likelihoods[first + min(lane, lanes - 1), column]
                by_state[cases.weighed_states[column], lane] = weight
        in_range &= absorb(inputs.to_weighed, by_state, state)
        count, stayed = sweep_all(SUM, settings, schedule, state, inputs.tolerance, residuals)
        for lane in range(lanes):
            last = count
            while last and residuals[last - 1, lane] <= inputs.tolerance:
                sweeps[first + lane], last = last, last - 1
        in_range &= stayed & read(SUM, layout.to_variables, state, by_state)

        for lane in range(lanes):
            sweeps[first + lane] *= in_range
            for s in range(layout.states):
                marginals[first + lane, s] = by_state[s, lane]
            for c in range(len(state.totals)):
                totals[first + lane, c] = state.totals[c, lane]

        if len(counts) and in_range:
            read(SUM, layout.to_factors, state, by_entry)  # What underflows here adds nothing to a count.
            for lane in range(LANES):
                counts_too = lane < lanes and sweeps[first + lane] > 0
                by_entry[len(counts), lane] = cases.repeats[first + lane] if counts_too else 0.0
            sums, probabilities = table(counts), table(by_entry)
            for i in range(len(counts)):
                sums[i] = plus(sums[i], times(probabilities[i], probabilities[len(counts)]))
