"""Many cases on one graph, side by side in SIMD lanes."""

import math

import numpy as np

from cliquebp._support.arrays import Floats, Ints, take_rows
from cliquebp.errors import ImpossibleEvidenceError
from cliquebp.inference.loopy.iteration import Iteration
from cliquebp.inference.loopy.propagator import Propagator
from cliquebp.inference.reduce import two_sat
from cliquebp.inference.reduce.simplify import NO_VARIABLES
from cliquebp.kernel.arithmetic import wide
from cliquebp.kernel.arithmetic.numbers import LANES
from cliquebp.kernel.lanes import LARGEST_IN_LANES, Cases, Outcomes, solve_cases
from cliquebp.kernel.passes import Settings
from cliquebp.kernel.semirings import SUM

# A case that needs more sweeps than this runs again alone, where damping can adapt to it.
_MOST_SWEEPS = 60
_CHUNK_WORK = 10_000_000
# Loops with hard constraints can square a small belief in every sweep, so that a case which is settled would
# underflow while it waits for the other lanes. With likelihoods, as in decoding, separators stop here.
_LOG_FLOOR = math.log(1e-40)
_UNOBSERVED, _RULED_OUT = -1, -2


class Lanes:
    """``observed`` are the variables that cases may observe, and ``weighed`` those that they give
    likelihoods. ``chunk_size`` cases take about 10 ms."""

    def __init__(
        self, propagator: Propagator, options: Iteration, observed: Ints, weighed: Ints = NO_VARIABLES
    ) -> None:
        simplified, layout = propagator.simplified, propagator.layout
        self._propagator, self._options, self.is_exact = propagator, options, layout.is_tree
        self._run, self._log_constant = propagator.begin(None, SUM, is_wide=False)
        self._inner_state = np.where(simplified.settled, _UNOBSERVED, _RULED_OUT)
        self._inner_state[simplified.states] = np.arange(layout.states)
        self._observed = simplified.place[observed]
        self._weighed = simplified.place[weighed]
        self._weighed_states = self._inner_state[take_rows(simplified.outer_start, weighed)[1]]
        work = (layout.work + len(simplified.settled)) * (1 if layout.is_tree else 5)
        self.chunk_size = LANES * max(1, _CHUNK_WORK // (LANES * work))

    @staticmethod
    def suit(entries: float) -> bool:
        return entries <= LARGEST_IN_LANES

    def solve(
        self, states: Ints, likelihoods: Floats | None = None, repeats: Floats | None = None
    ) -> Outcomes:
        """A row of ``states`` has, for each observed variable, a position among all states or -1. A row
        of ``likelihoods`` has a weight for each state of each weighed variable. Given how often each case
        ``repeats``, the entries of the propagator's own factors are counted."""
        propagator, options, free = self._propagator, self._options, self._observed >= 0
        states = np.where(states < 0, _UNOBSERVED, self._inner_state[states])
        likelihoods = np.empty((len(states), 0)) if likelihoods is None else likelihoods
        floor = _LOG_FLOOR if likelihoods.size and propagator.may_miss_contradictions else -math.inf
        is_open = self._weighed_states >= 0
        cases = Cases(
            self._observed[free],
            states.compress(free, axis=1),
            self._weighed[self._weighed >= 0],
            self._weighed_states[is_open],
            likelihoods.compress(is_open, axis=1),
            np.empty(0) if repeats is None else repeats,
        )
        marginals, log_z, sweeps, counts = solve_cases(
            self._run,
            cases,
            len(propagator.factors.tables),
            Settings(float(options.damping or 0), options.negligible, floor),
            float(options.tolerance),
            int(min(options.max_iterations, _MOST_SWEEPS)),
        )
        if (is_settled := self._weighed_states == _UNOBSERVED).any():
            log_z += wide.logs(likelihoods[:, is_settled]).sum(axis=1)
        log_z[(states == _RULED_OUT).any(axis=1)] = -np.inf
        if propagator.may_miss_contradictions:
            for row in np.flatnonzero(two_sat.suspects(propagator.factors, marginals) * sweeps).tolist():
                try:
                    two_sat.refuse_contradiction(propagator.factors, marginals[row])
                except ImpossibleEvidenceError:
                    log_z[row] = -np.inf
        return Outcomes(propagator.simplified.expand(marginals), log_z + self._log_constant, sweeps, counts)
