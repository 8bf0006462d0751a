"""Gaussian belief propagation on a graph with loops: at a fixed point the means are exact."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from cliquebp._support import memory, progress
from cliquebp._support.arrays import Floats, Ints, row_numbers, starts, take_rows
from cliquebp.graph.cluster_graph import ClusterGraph
from cliquebp.graph.sweeps import forward_pass
from cliquebp.inference.continuous import update
from cliquebp.inference.continuous.conditionals import conditioned
from cliquebp.inference.continuous.dense import LOG_TWO_PI
from cliquebp.inference.continuous.exact_links import ExactLinks
from cliquebp.inference.continuous.moments import Moments, band_starts
from cliquebp.inference.continuous.passes import SINGULAR
from cliquebp.inference.continuous.tree import in_scalars
from cliquebp.inference.loopy.iteration import Iteration
from cliquebp.model.gaussian import Equations, GaussianField, GaussianModel, GaussianNet

SCHEDULES = ("sweeps", "random", "flooding")
_DAMPINGS = (0.0, 0.5)
# A precision cannot be infinite, so an exact equation gets this share of its scalars' other variances.
_NEARLY_EXACT = 1e-7
_DIVERGED = 1e4  # Growth of the means' steps from their smallest.
_SETTLING = 10  # Sweeps.
_SLICE = 200_000

# The first potentials, the diagonal of the whole precision, and the log of the model's weight at its mean.
_Start = tuple[Floats, Floats, Callable[[Floats], float]]


class GaussianLoops:
    """A graph laid out for any evidence."""

    def __init__(self, model: GaussianModel, graph: ClusterGraph) -> None:
        self.model, self.graph, self.band_start = model, graph, band_starts(model.start)
        self.start, self.scalars = in_scalars(
            graph.cluster_scopes.extend(graph.separator_scopes), model.start
        )
        self.sizes, self.owner = np.diff(self.start), row_numbers(self.start)
        self.stored = starts(self.sizes * (self.sizes + 1))
        memory.require(64.0 * self.stored[-1], "this graph")
        keys = self.owner * model.start[-1] + self.scalars
        self._ranked = np.argsort(keys, kind="stable")
        self._keys = keys[self._ranked]
        forward = forward_pass(graph.cluster_scopes.size, graph.ends)[0]
        self.sweep = np.concatenate([forward, forward[::-1] ^ 1])
        self._links = ExactLinks(model) if isinstance(model, GaussianNet) else None

    def begin(self, readings: Floats) -> tuple[update.Layout, Floats, Callable[[Floats], float]]:
        """Before any message: the layout, the potentials, and the log of the model's weight, given its
        mean."""
        if self._links:
            self._links.require_possible(readings)
        if isinstance(self.model, GaussianField):
            potentials, diagonal, log_weight = self._of_field(self.model, readings)
        else:
            assert isinstance(self.model, GaussianNet)
            potentials, diagonal, log_weight = self._of_net(self.model, readings)
        counts = self.graph.cluster_scopes.size, int(self.sizes.max())
        layout = update.Layout(
            self.start, self.scalars, self.stored, self.graph.ends, SINGULAR * diagonal, *counts
        )
        return layout, potentials, log_weight

    def solve(self, readings: Floats, options: Iteration, method: str, enough: float) -> Moments:
        """A residual within ``enough`` counts as converged, and ends the run once it stops falling."""
        (layout, potentials, log_weight), observed = self.begin(readings), ~np.isnan(readings)
        residuals: list[float] = []
        for damping in _DAMPINGS if options.damping is None else [float(options.damping)]:
            means, bands = np.zeros(len(readings)), np.zeros(self.band_start[-1])
            log_determinant = self._iterate(
                layout, potentials.copy(), options, (damping, enough), means, bands, residuals
            )
            if log_determinant is not None or len(residuals) >= options.max_iterations:
                break
        diverged = log_determinant is None
        log_z = (
            math.nan
            if log_determinant is None
            else log_weight(means) + (len(means) * LOG_TWO_PI + log_determinant) / 2
        )
        means[observed], bands[self.band_start[:-1][observed]] = readings[observed], 0
        converged = not diverged and residuals[-1] <= enough
        return Moments(
            means, partial(np.asarray, bands), None, log_z, method, False, converged, diverged, residuals
        )

    def _iterate(
        self,
        layout: update.Layout,
        potentials: Floats,
        options: Iteration,
        settings: tuple[float, float],
        means: Floats,
        bands: Floats,
        residuals: list[float],
    ) -> float | None:
        """Overwrites the last three. Returns what ``update.read`` does first, or ``None`` for divergence."""
        (damping, enough), smallest = settings, math.inf
        for messages in self._sweeps(options):
            sources = potentials.copy() if options.named == "flooding" else potentials
            for part in np.split(messages, range(_SLICE, len(messages), _SLICE)):
                progress.report("propagating", len(residuals) / options.max_iterations)
                if not update.send(layout, part, sources, potentials, damping):
                    residuals.append(math.inf)
                    return None
            before = means.copy()
            log_determinant, gap = update.read(layout, potentials, self.band_start, means, bands)
            residuals.append(gap)
            if gap < math.inf:
                step = float(np.abs((means - before) * np.sqrt(layout.least)).max())
                smallest = min(smallest, step) if step > 0 and len(residuals) > _SETTLING else smallest
                if not step <= _DIVERGED * smallest:
                    return None
            is_stuck = len(residuals) > _SETTLING and residuals[-_SETTLING] <= gap <= enough
            if gap <= options.tolerance or is_stuck or len(residuals) >= options.max_iterations:
                break
        return log_determinant if gap < math.inf else None

    def _sweeps(self, options: Iteration) -> Iterator[Ints]:
        rng = np.random.default_rng(options.seed)
        while True:
            yield rng.permutation(self.sweep) if options.named == "random" else self.sweep

    def _place(self, clusters: Ints, scalars: Ints) -> Ints:
        slots = self._ranked[np.searchsorted(self._keys, clusters * self.model.start[-1] + scalars)]
        return slots - self.start[clusters]

    def _assembled(self, *terms: tuple[Ints, Ints, Ints, Floats]) -> Floats:
        """The sum of terms, each with clusters, rows, columns and values."""
        clusters, rows, columns, values = map(np.concatenate, zip(*terms, strict=True))
        index = self.stored[clusters] + rows * (self.sizes[clusters] + 1) + columns
        return np.bincount(index, values, self.stored[-1]).astype(np.float64, copy=False)

    def _everywhere(self, diagonal: Floats, potential: Floats) -> list[tuple[Ints, Ints, Ints, Floats]]:
        """A factor for each scalar, in all its clusters and separators: on its tree they cancel to one."""
        owner, place = self.owner, np.arange(len(self.owner)) - self.start[self.owner]
        return [
            (owner, place, place, diagonal[self.scalars]),
            (owner, place, self.sizes[owner], potential[self.scalars]),
        ]

    def _of_field(self, field: GaussianField, readings: Floats) -> _Start:
        information, log_scale = conditioned(field, readings)
        rows, columns = row_numbers(information.start), information.scalars
        diagonal, upper, home = information.precisions[rows == columns], rows < columns, self.graph.home
        i, j, values = (
            self._place(home, rows[upper]),
            self._place(home, columns[upper]),
            information.precisions[upper],
        )
        terms = self._everywhere(diagonal, information.potential)
        potentials = self._assembled((home, i, j, values), (home, j, i, values), *terms)
        return potentials, diagonal, lambda means: log_scale + float(information.potential @ means) / 2

    def _of_net(self, net: GaussianNet, readings: Floats) -> _Start:
        start, scalars, weights, constants, variances = net.equations
        observed, row, count = ~np.isnan(readings), row_numbers(start), len(readings)
        constants = constants - np.bincount(row, weights * np.nan_to_num(readings)[scalars])
        weights = np.where(observed[scalars], 0, weights)
        variances = _softened(Equations(start, scalars, weights, constants, variances))
        home = self.graph.home[row_numbers(net.start)][row]
        place, scaled = self._place(home, scalars), weights / variances[row]
        pair_start, other = take_rows(start, row)
        one = row_numbers(pair_start)
        potentials = self._assembled(
            (home[one], place[one], place[other], scaled[one] * weights[other]),
            (home, place, self.sizes[home], scaled * constants[row]),
            *self._everywhere(observed * 1.0, np.zeros(count)),
        )

        def log_weight(means: Floats) -> float:
            noise = np.bincount(row, weights * means[scalars]) - constants
            terms = LOG_TWO_PI * (1 + observed) + np.log(variances) + noise**2 / variances
            return net.log_scale - float(terms.sum()) / 2

        return potentials, np.bincount(scalars, scaled * weights, count) + observed * 1.0, log_weight


def _softened(equations: Equations) -> Floats:
    """Variances with none of them zero."""
    start, scalars, weights, _, variances = equations
    if variances.all():
        return variances
    row = row_numbers(start)
    precisions = np.bincount(scalars, weights**2 / np.where(variances > 0, variances, np.inf)[row])[scalars]
    known = (precisions > 0) & (weights != 0)
    spread = np.minimum.reduceat(
        np.divide(weights**2, precisions, np.full(len(row), np.inf), where=known), start[:-1]
    )
    spread[np.isinf(spread)] = variances[variances > 0].min(initial=1)
    return np.where(variances > 0, variances, _NEARLY_EXACT * spread)
