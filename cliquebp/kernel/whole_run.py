"""A small run from its factors to its marginals in one call, since each call from Python costs as much as
a hundred messages."""

import numpy as np

from cliquebp._support.arrays import Floats, Ints
from cliquebp._support.jit import inlined, kernel
from cliquebp.kernel.passes import Settings, State, absorb, converge, read
from cliquebp.kernel.semirings import Semiring


@inlined
def sweep_all(
    semiring: Semiring,
    settings: Settings,
    schedule: tuple[Ints, int],
    state: State,
    tolerance: float,
    residuals: Floats,
) -> tuple[int, bool]:
    """``converge`` on the loopy core, after the trees' messages inward and before their answers.

    ``schedule`` is a layout's ``sweep`` and ``in_trees``. The last of the ``residuals`` is scratch.
    """
    (sweep, in_trees), plain = schedule, Settings(0.0, -np.inf, -np.inf, 2**62)
    ends, count, in_range = (0, in_trees, len(sweep) - in_trees, len(sweep)), 0, True
    for part in range(3):  # One call, so that it is compiled once.
        own, room = (settings, residuals[:-1]) if part == 1 else (plain, residuals[-1:])
        sweeps, stayed = converge(
            semiring, own, sweep[ends[part] : ends[part + 1]], state, None, tolerance, room
        )
        count, in_range = sweeps if part == 1 else count, in_range & stayed
    return count, in_range


@kernel
def whole_run(
    semiring: Semiring,
    state: State,
    factors: tuple[Ints, Floats],
    evidence: tuple[Ints, Ints, Floats],
    schedule: tuple[Ints, int],
    options: tuple[float, float, float],
    out: tuple[Floats, Floats],
) -> tuple[int, bool, float]:
    """In floats. Returns the number of sweeps, whether the floats stayed in range, and Σ ln Σβ.

    ``factors`` are their projections and tables; ``evidence`` is all variables' projections, the variables
    with evidence, and their weights; ``options`` are the damping, the negligible change and the tolerance.
    Overwrites ``state`` and ``out``, which is the residuals and the marginals.
    """
    (to_variables, variables, weights), (damping, negligible, tolerance) = evidence, options
    for i in range(len(state.tables)):
        state.tables[i] = 1
    for i in range(len(state.changes)):
        state.changes[i] = -1 if i < len(state.to_separators) else 0
    in_range = absorb(factors[0], factors[1], state)
    for v in variables:
        in_range &= absorb(to_variables[v : v + 1], weights, state)
    settings = Settings(damping, negligible, -np.inf, 2 * schedule[1])
    count, stayed = sweep_all(semiring, settings, schedule, state, tolerance, out[0])
    in_range &= stayed & read(semiring, to_variables, state, out[1])
    logs = rounding = 0.0
    for total in state.totals:  # Kahan's sum
        if total == 0:
            return count, in_range, -np.inf
        term = np.log(total) - rounding
        rounding, logs = (logs + term) - logs - term, logs + term
    return count, in_range, logs
