"""What the two passes over a Gaussian junction tree find, and whether rounding has spoiled it."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cliquebp._support import memory
from cliquebp._support.arrays import Floats, Ints, grouped, row_numbers, starts
from cliquebp.errors import ModelError
from cliquebp.inference.continuous import passes
from cliquebp.inference.continuous.dense import LOG_TWO_PI
from cliquebp.inference.continuous.moments import OVERFLOW, band_starts, finite
from cliquebp.inference.continuous.precision import Precision
from cliquebp.inference.continuous.tree import Tree
from cliquebp.model.gaussian import Equations, GaussianField, GaussianNet

_UNDERFLOW, _NEGLIGIBLE = 1e-290, 1e-200


class Tolerance(NamedTuple):
    """The error allowed: shares of a result and of its terms and, if it may be zero, of a typical result."""

    of_result: float
    of_terms: float
    of_typical: float


def conditioned(field: GaussianField, readings: Floats) -> tuple[passes.Information, float]:
    """The field with each observed variable cut loose as a standard normal, and the log of the factor that
    restores its weight."""
    matrix, potential, log_scale = field.precision, field.potential.copy(), 0.0
    start, scalars, precisions = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data
    if (observed := ~np.isnan(readings)).any():
        values, rows = np.where(observed, readings, 0), row_numbers(start)
        pull = matrix @ values
        log_scale = values @ (potential - pull / 2) - observed.sum() * LOG_TWO_PI / 2
        potential = np.where(observed, 0, potential - pull)
        precisions = np.where(observed[rows] | observed[scalars], rows == scalars, precisions)
    return passes.Information(start, scalars, precisions, potential), log_scale


class Conditionals:
    """The posterior as a product of conditionals, one for each scalar."""

    determined = False

    def __init__(self, tree: Tree, first_scalar: Ints, readings: Floats, precision: Precision) -> None:
        self.tree, self.readings, self.precision = tree, readings, precision
        self._band_start = band_starts(first_scalar)
        self.kept, self.observed = precision.zeros(tree.stored[-1]), ~np.isnan(readings)
        self._is_fixed = self.observed
        cluster = row_numbers(start := starts(tree.pivots))
        position, size = np.arange(len(cluster)) - start[cluster], np.diff(tree.start)[cluster]
        scalars = tree.scalars[tree.start[cluster] + position]
        # Where each scalar's variance and constant are in ``kept``.
        self.diagonal, self.constant = np.empty((2, len(readings)), np.int64)
        self.diagonal[scalars] = tree.stored[cluster] + position * (size + 2)
        self.constant[scalars] = tree.stored[cluster] + position * (size + 1) + size

    def collect_field(self, field: GaussianField) -> float:
        information, log_scale = conditioned(field, self.readings)
        scratch = self._scratch()
        for clusters in self.tree.slices():
            if (v := passes.collect_information(self.tree, clusters, information, scratch, self.kept)) >= 0:
                raise ModelError(f"the precision is not positive definite, which shows at variable {v}")
        variances = self.kept[self.diagonal]
        log_z = (LOG_TWO_PI + np.log(variances) + self.kept[self.constant] ** 2 / variances).sum() / 2
        self.kept[self.diagonal[self.observed]] = 0
        self.kept[self.constant[self.observed]] = self.readings[self.observed]
        return float(log_z + log_scale)

    def collect_net(self, net: GaussianNet, home: Ints, values: np.ndarray, noise: Floats) -> float:
        """Observed scalars have these ``values``, with ``noise`` of these variances. Returns the log
        evidence, or NaN if a number left the range of floats."""
        tree, precision, scratch, log_z = self.tree, self.precision, self._scratch(), net.log_scale
        homes = grouped(home[row_numbers(net.start)], np.arange(net.start[-1]), len(tree.order))
        equations = Equations(*net.equations[:2], *map(precision.numbers, net.equations[2:]))
        self._is_fixed = self.observed & (noise == 0)
        given = (
            equations,
            homes,
            (precision.numbers(values), precision.numbers(noise)),
            scratch,
            self.kept,
            precision.limits,
        )
        for part in tree.slices():
            found = precision.run(passes.collect_equations, tree, part, *given)
            log_z, self.determined = log_z + float(found[0]), self.determined or found[1]
        if math.isnan(log_z) or not (self.kept[self.diagonal] >= 0).all():
            if precision.digits:
                raise ModelError(OVERFLOW)
            return math.nan
        return log_z

    def is_accurate(self, tolerance: Tolerance) -> bool:
        """Whether the way out keeps the digits of every mean and variance.

        A conditional rounds in proportion to its terms, and that error spreads just as its own noise does.
        Where the noise is the larger the error never shows, but links with next to none can magnify it.
        """
        with np.errstate(all="ignore"), self.precision.in_force():
            means, variances = abs(self.unrounded_means), self._variances(self._bands)
            if not (variances < math.sqrt(self.precision.limits.vague)).all():
                return False  # An equation that was dropped as vague might count.
            deviations = self._roots(variances)
            of_means = abs(self.kept[self.constant]) + self._term_sizes(means)
            return self._is_within(
                tolerance, 1, deviations, self._term_sizes(deviations)
            ) and self._is_within(tolerance, 2, means + deviations, of_means)

    def _is_within(self, tolerance: Tolerance, power: int, sizes: np.ndarray, terms: np.ndarray) -> bool:
        """On the scale of variances, where the share of a mean that is lost has the ``power`` 2."""
        rounding, (of_result, of_terms, of_typical) = (
            self.precision.limits.rounding,
            (x**power for x in tolerance),
        )
        results, terms = sizes * sizes, terms * terms
        errors = terms * math.prod([rounding] * power) + (0 if self.precision.digits else _UNDERFLOW)
        if (errors <= self.kept[self.diagonal] * of_result)[~self._is_fixed].all():
            return True
        errors, positive = self._spread(errors), np.sort(results[results > 0])
        typical = positive[len(positive) // 2] if len(positive) else 0.0
        allowed = (
            results * of_result + terms * of_terms + np.where(results <= errors, typical * of_typical, 0)
        )
        return bool((errors <= allowed + _NEGLIGIBLE).all())

    def log_peak(self) -> float:
        variances = self.kept[self.diagonal]
        with self.precision.in_force():
            return -float((LOG_TWO_PI + np.log(self.precision.numbers(variances[variances > 0]))).sum()) / 2

    def means(self) -> Floats:
        return finite(np.where(self.observed, self.readings, self.unrounded_means.astype(np.float64)))

    def bands(self) -> Floats:
        return self._rounded_bands

    def joint(self, scalars: Ints) -> Floats:
        precision, shape = self.precision, (len(scalars), len(self.readings))
        memory.require(2.0 * precision.bytes * math.prod(shape), f"the joint of {len(scalars):,} numbers")
        weights = precision.zeros(shape)
        for row, scalar in zip(weights, scalars, strict=True):
            row[scalar] += 1
            precision.run(passes.as_noise, self.tree, self.kept, row)
        with precision.in_force():
            weights *= self._roots(self.kept[self.diagonal])
        weights = weights.astype(np.float64, copy=False)
        return finite(weights @ weights.T)

    @cached_property
    def unrounded_means(self) -> np.ndarray:
        means, local = map(self.precision.zeros, (len(self.readings), self.tree.widest))
        for clusters in self.tree.slices(backward=True):
            self.precision.run(passes.distribute_means, self.tree, clusters, self.kept, local, means)
        return self.precision.numbers(means)

    @cached_property
    def _bands(self) -> np.ndarray:
        return self._distributed(self.kept)

    @cached_property
    def _rounded_bands(self) -> Floats:
        return finite(self._bands.astype(np.float64, copy=False))

    def _distributed(self, kept: np.ndarray) -> np.ndarray:
        start, scratch = self._band_start, self._scratch()
        bands = self.precision.zeros(start[-1])
        for clusters in self.tree.slices(backward=True):
            self.precision.run(
                passes.distribute_covariances, self.tree, clusters, kept, scratch, start, bands
            )
        return self.precision.numbers(bands)

    def _spread(self, noise: np.ndarray) -> np.ndarray:
        """The variances, if the conditionals of all scalars that are not fixed had this noise."""
        kept = self.kept.copy()
        kept[self.diagonal] = np.where(self._is_fixed, 0.0, noise)
        return self._variances(self._distributed(kept))

    def _variances(self, bands: np.ndarray) -> np.ndarray:
        return bands[self._band_start[:-1]]

    def _roots(self, values: np.ndarray) -> np.ndarray:
        return self.precision.numbers(np.sqrt(self.precision.numbers(values)))

    def _term_sizes(self, sizes: np.ndarray) -> np.ndarray:
        sums = self.precision.zeros(len(sizes))
        self.precision.run(passes.term_sizes, self.tree, self.kept, sizes, sums)
        return self.precision.numbers(sums)

    def _scratch(self) -> passes.Scratch:
        width = self.tree.widest + 1
        sizes = self.tree.stacked[-1], width * width, width, 4 * width
        return passes.Scratch(np.zeros(len(self.readings), np.int64), *map(self.precision.zeros, sizes))
