"""The approximate stages that propagate: on join graphs, and on the trees of sampled branches."""

import math
from dataclasses import replace

from cliquebp._support.arrays import Floats, hellinger, starts
from cliquebp.graph.cliques import clique_graph
from cliquebp.graph.scopes import Scopes
from cliquebp.inference import costs
from cliquebp.inference.anytime.averages import Estimate
from cliquebp.inference.anytime.gibbs import Sampler, Stuck
from cliquebp.inference.anytime.turns import Planning, Stage
from cliquebp.inference.joining import JoinGraphs
from cliquebp.inference.loopy.iteration import Iteration
from cliquebp.inference.loopy.propagator import Propagator
from cliquebp.inference.reduce.simplify import Unchanged
from cliquebp.inference.solution import Solution
from cliquebp.inference.weights import Mean
from cliquebp.kernel.run import OutOfRange, bytes_needed
from cliquebp.model.factors import Factors

_FIRST_SWEEPS, _MOST_SWEEPS = 40, 1000
# The most work of the first sweeps, which no deadline stops: about as much as building the graph takes.
_AT_ONCE, _PER_SLOT = 1e8, 800
# More sweeps of a join graph gain little, and let rounding tip a symmetric model into one of its modes.
_JOINED = Iteration(tolerance=1e-3, max_iterations=15)
_FIRST_TABLE, _GROWTH = 2**9, 8
_SAMPLING_STEP = 1e7


class JoinGraphStage(Stage):
    """Loopy BP: on the clique graph until it converges or stalls, then on ever larger join graphs.

    ``error`` estimates the latest answer's, from its distance to the one before. ``is_possible`` says that
    a possible assignment is known.
    """

    def __init__(self, factors: Factors, memory: float, planning: Planning, is_possible: bool) -> None:
        self._factors, self._memory, self._planning = factors, memory, planning
        self.size = max(len(factors.cards), 1)
        self.trust = 0.3  # The weight of its answer.
        self._plain = Propagator.built(Unchanged(factors), clique_graph)
        self._plain.may_miss_contradictions &= not is_possible
        self._loops = _loops(self._plain)
        self._graphs: JoinGraphs | None = None
        self._built: Propagator | None = None
        self._largest = max(_FIRST_TABLE, 2 * self._plain.layout.largest_table)
        self.latest = self._plain.solve(options=Iteration(max_iterations=1))
        sweeps = int(
            min(
                max((_AT_ONCE + _PER_SLOT * len(factors.scopes)) / costs.sweep(self._plain.layout), 2),
                _FIRST_SWEEPS,
            )
        )
        self._record(
            self._plain, self._plain.solve(options=Iteration(max_iterations=sweeps), start=self.latest.run)
        )
        self.latest.method = "loopy BP on the clique graph"
        self.spent = self.latest.work

    @property
    def next_work(self) -> float:
        if self.latest.exact:
            return math.inf
        if self._needs_more_sweeps:
            return len(self.latest.residuals) * costs.sweep(self._plain.layout)
        if self._built is None:
            return costs.join_graph(Scopes.of(self._factors))
        if bytes_needed(self._built.layout, is_wide=True) > self._memory:
            return math.inf
        return _JOINED.max_iterations * costs.sweep(self._built.layout)

    @property
    def share(self) -> float:
        return 0.2 + self.trust

    def step(self) -> None:
        if self._needs_more_sweeps:
            earlier, damping = self.latest, 0.3 if len(self.latest.residuals) >= _FIRST_SWEEPS else None
            more = self._plain.solve(
                None, Iteration(max_iterations=len(earlier.residuals), damping=damping), start=earlier.run
            )
            more = replace(more, residuals=earlier.residuals + more.residuals, method=earlier.method)
            if damping:
                self.latest = more
            else:
                self._record(self._plain, more)
        elif self._built is None:
            self._graphs = self._graphs or JoinGraphs(self._plain, self.latest.run)
            self._built = self._graphs.within(self._largest, self._planning.order)
        else:
            found = self._built.solve(options=_JOINED)
            found.method, found.run = f"loopy BP with tables up to {found.largest_table:,}", None
            self._record(self._built, found)
            # The loops that were just closed moved the answer so far. Those still open may add up to more.
            before, self._loops = self._loops, _loops(self._built)
            self.error *= math.sqrt(max(self._loops / max(before - self._loops, 1), 1))
            self._built, self._largest = None, self._largest * _GROWTH

    @property
    def log_z(self) -> Mean:
        """The latest estimate. That of a run which is far from a fixed point can be anything."""
        return Mean(self.latest.log_z, self._log_z_change + self.size * self.latest.residuals[-1])

    def distance(self, p: Floats, q: Floats) -> float:
        """The mean Hellinger distance between two sets of marginals."""
        return float(hellinger(p, q, starts(self._factors.cards)).mean())

    def _record(self, propagator: Propagator, found: Solution) -> None:
        self.tree = propagator if found.exact else None
        self._log_z_change = abs(found.log_z - self.latest.log_z)
        self.error, self.latest = self.distance(found.marginals, self.latest.marginals), found

    @property
    def _needs_more_sweeps(self) -> bool:
        residuals = self.latest.residuals
        quarter = len(residuals) // 4 + 1
        is_falling = 3 * max(residuals[-quarter:]) < max(residuals[-3 * quarter :])
        can_resume = self.latest.run is not None  # Only the clique graph's run is kept.
        is_worthwhile = len(residuals) < (_MOST_SWEEPS if is_falling else _FIRST_SWEEPS)
        return can_resume and not self.latest.converged and is_worthwhile


def _loops(propagator: Propagator) -> int:
    return max(len(propagator.layout.forward) - len(propagator.layout.offsets), 1)


class GibbsStage(Stage):
    """Blocked Gibbs chains, in steps that grow slowly."""

    def __init__(self, factors: Factors, joining: JoinGraphStage, memory: float) -> None:
        self._factors, self._joining, self._guide = factors, joining, joining.latest.marginals
        self._sampler: Sampler | None = None
        self._is_possible = Sampler.bytes_needed(factors) <= memory
        self._runs = 0
        self.estimate: Estimate | None = None

    @property
    def next_work(self) -> float:
        if not self._is_possible:
            return math.inf
        if self._sampler is None:
            return Sampler.setup_work(self._factors)
        return self._cycles(self._sampler) * self._sampler.cycle_work + 3000 * len(self._guide)

    @property
    def lead(self) -> float:
        # Chains say nothing until they have run a while, so on a large model they wait their turn longer.
        return super().lead + 30_000.0 * len(self._factors.scopes) / self.share

    @property
    def share(self) -> float:
        return 1.2 - self._joining.trust

    def step(self) -> None:
        try:
            if self._sampler is None:
                self._sampler = Sampler(self._factors, self._guide)
                return
            estimate, self._runs = self._sampler.run(self._cycles(self._sampler)), self._runs + 1
            self.estimate = estimate if self._runs >= 5 else None
        except (Stuck, OutOfRange):
            self._is_possible, self.estimate = False, None

    def _cycles(self, sampler: Sampler) -> int:
        return math.ceil(max(_SAMPLING_STEP, self.spent / 20) / sampler.cycle_work)
