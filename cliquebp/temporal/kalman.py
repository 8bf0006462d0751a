"""A Gaussian dynamic net as a chain of equations."""

from functools import partial
from typing import Any

import numpy as np

from cliquebp._support import memory
from cliquebp._support.arrays import Floats, Ints, row_numbers, take_rows
from cliquebp.errors import TooLargeError
from cliquebp.inference.chains.gaussian import Kalman, Slice, Track
from cliquebp.inference.continuous.exact import GaussianTree
from cliquebp.inference.continuous.moments import band_starts, unpacked
from cliquebp.model.gaussian import GaussianNet
from cliquebp.model.slices import Slices
from cliquebp.temporal.readings import Readings
from cliquebp.temporal.results import Found

_MOST_UNROLLED, _UNROLLED_WORK = 100_000, 3e10


class GaussianChain:
    def __init__(self, slices: Slices) -> None:
        assert isinstance(slices.first, GaussianNet) and isinstance(slices.step, GaussianNet)
        order = np.concatenate(
            [np.setdiff1d(np.arange(len(slices.variables)), slices.interface), slices.interface]
        )
        start, columns = take_rows(slices.first.start, order)
        self._scalars = slices.first.start
        self._count, shared = len(columns), int(slices.step.start[len(slices.interface)])
        memory.require(100.0 * (self._count + shared) ** 2, f"a step of {self._count:,} numbers")
        self._columns = {int(v): slice(start[i], start[i + 1]) for i, v in enumerate(order)}
        self._band_start = band_starts(start)
        both = _slice(slices.first, columns, shared), _slice(slices.step, columns, shared)
        self._slices, self._order, self._kalman = slices, columns, Kalman(*both, self._band_start)

    def filter(self, readings: Readings) -> Found:
        return self.advance(readings, None)[0]

    def advance(self, readings: Readings, message: Any) -> tuple[Found, Any]:
        track, message = self._kalman.run(self._values(readings), False, message)
        return self._found(track, track.log_z, "Kalman filter"), message

    def smooth(self, readings: Readings) -> Found:
        track = self._smoothed(self._values(readings))
        return self._found(track, track.log_z, "Kalman smoother")

    def most_probable(self, readings: Readings, summed: list[int]) -> Found:
        track = self._smoothed(self._values(readings))
        return self._found(track, track.log_z + track.log_peak, "Kalman smoother")

    def _smoothed(self, values: Floats) -> Track:
        """Where floats lose their digits, by the junction tree of the unrolled net, which can take more."""
        if track := self._kalman.smooth(values):
            return track
        if values.size > _MOST_UNROLLED:
            raise TooLargeError("a state has next to no noise for too many steps to smooth", "give it more")
        steps, tree = len(values), GaussianTree(self._slices.unroll(len(values)), _UNROLLED_WORK)
        found = tree.solve(values[:, np.argsort(self._order)].ravel())
        bands = take_rows(band_starts(self._scalars), self._order)[1]
        means, covariances = found.means.reshape(steps, -1), found.bands().reshape(steps, -1)
        return Track(
            means[:, self._order], np.arange(steps), covariances[:, bands], found.log_z, found.log_peak
        )

    def _values(self, readings: Readings) -> Floats:
        values = np.full((readings.steps, self._count), np.nan)
        for v, column in readings.columns.items():
            values[:, self._columns[v]] = column
        return values

    def _found(self, track: Track, log_z: float, method: str) -> Found:
        return Found(partial(self._means, track), log_z, method, partial(self._covariances, track))

    def _means(self, track: Track, v: int) -> Floats:
        return track.means[:, self._columns[v]]

    def _covariances(self, track: Track, v: int) -> Floats:
        own = self._columns[v]
        memory.require(16.0 * len(track.which) * (own.stop - own.start) ** 2, "a covariance for each step")
        bands = track.bands[:, self._band_start[own.start] : self._band_start[own.stop]]
        return unpacked(bands, own.stop - own.start).take(track.which, axis=0)


def _slice(net: GaussianNet, columns: Ints, shared: int) -> Slice:
    """Without the equations of the roots that stand for the previous step, if the net has those."""
    start, scalars, weights, constants, variances = net.equations
    matrix, roots = np.zeros((len(constants), len(constants))), len(constants) - len(columns)
    matrix[row_numbers(start), scalars] = weights
    earlier = matrix[roots:, :roots] if roots else np.zeros((len(columns), shared))
    # Equations within the step go first, while they have no weights on the previous one to carry along.
    order = np.argsort(earlier.any(axis=1), kind="stable")
    rows = roots + order
    return Slice(
        matrix[rows][:, roots + columns], earlier[order], constants[rows], variances[rows], net.log_scale
    )
