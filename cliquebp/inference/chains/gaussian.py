"""Gaussian messages along a chain: the Kalman filter and smoother, in square-root form.

A step's cluster holds its own scalars, with the interface last, and the previous interface. The filter
eliminates forward in time, and so has that first. The smoother eliminates backward, and then spreads moments
forward.

Variances do not depend on the values read. Once they have settled, a step repeats only the work on constants.
"""

import math
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cliquebp._support import memory, progress
from cliquebp._support.arrays import Floats, Ints
from cliquebp._support.jit import Pointer, at, compiled, floats, inlined, ints
from cliquebp.errors import ImpossibleEvidenceError, ModelError
from cliquebp.inference.continuous.dense import LOG_TWO_PI, copy, extend_covariance, extend_mean, fill
from cliquebp.inference.continuous.equations import EMPTY, IN_FLOATS, absorb, clear, log_density, replay
from cliquebp.inference.continuous.moments import OVERFLOW, finite

_SETTLED = 1e-14
_SLICE = 2e8
_UNIT, _AGREED = 1.1, 1e-9


class Slice(NamedTuple):
    """An equation for each scalar: weights on its own step and on the previous interface, and a constant."""

    own: Floats
    earlier: Floats
    constants: Floats
    variances: Floats
    log_scale: float


class Block(NamedTuple):
    """Some steps' conditionals. Those of step t's unobserved scalars begin at ``pool[stored[t]]``."""

    readings: Floats
    constants: Floats
    stored: Ints
    pool: Floats


class Track(NamedTuple):
    """Step t has the covariances ``bands[which[t]]``. ``log_peak`` is the log of a smoothed density's
    maximum."""

    means: Floats
    which: Ints
    bands: Floats
    log_z: float
    log_peak: float


@inlined
def _has_settled(message: Pointer, size: int, new: Pointer, stride: int) -> bool:
    for i in range(size):
        variance = message[i * (size + 2)]
        if abs(new[i * (stride + 1)] - variance) > _SETTLED * abs(variance):
            return False
        for j in range(i + 1, size if variance != EMPTY else 0):
            old, other = message[i * (size + 1) + j], message[j * (size + 2)]
            natural = math.sqrt(variance / other) if other > 0 else 0.0
            if abs(new[i * stride + j] - old) > _SETTLED * (abs(old) + natural):
                return False
    return True


@compiled
def _collect(
    equations: Floats, variances: Floats, direction: int, message: Floats, block: Block
) -> tuple[float, int]:
    """Overwrites ``message`` with the one that leaves the block, and all of ``block`` but its readings.

    Returns the block's share of the log evidence, and how much of the pool it used.
    """
    (steps, count), shared = block.readings.shape, len(message)
    size, stride = count + shared, count + shared + 1
    own, entry = (shared, 0) if direction > 0 else (0, count - shared)
    triangle, row, tape = floats(size * stride, 0.0), floats(stride, 0.0), floats(4 * size * size, 0.0)
    lengths, log_scales, left = ints(size, 0), floats(size, 0.0), floats(size, 0.0)
    front, log_z, used, latest, repeats = at(triangle, 0), 0.0, 0, 0, False
    for k in range(steps):
        t = k if direction > 0 else steps - 1 - k
        readings = at(block.readings, t * count)
        for i in range(count if repeats else 0):
            repeats &= math.isnan(readings[i]) == math.isnan(readings[i - direction * count])
        for p in range(size):
            triangle[p * stride + size] = 0.0
        if not repeats:
            clear(front, size)
        for i in range(count):
            if not math.isnan(readings[i]):
                fill(at(front, (own + i) * stride), 0 if repeats else size, 0.0)
                triangle[(own + i) * stride + size] = readings[i]
        can_repeat = True
        for e in range(size):
            constant = message[e, shared] if e < shared else equations[e - shared, size]
            variance, record = message[e, e] if e < shared else variances[e - shared], at(tape, 4 * size * e)
            if variance == EMPTY:
                continue
            if repeats:
                constant = replay(front, size, constant, record, lengths[e])
            else:
                if e < shared:
                    fill(at(row, 0), size, 0.0)
                    copy(at(row, entry + e), at(message, e * (shared + 2)), shared - e)
                    row[entry + e], row[size] = 1.0, constant
                else:
                    copy(at(row, 0), at(equations, (e - shared) * stride), stride)
                log_scales[e], left[e], lengths[e] = absorb(
                    front, size, at(row, 0), variance, record, IN_FLOATS
                )
                constant = row[size]
                can_repeat &= left[e] > 0  # Only ``absorb`` can tell a contradiction from rounding.
            log_z += log_density(log_scales[e], left[e], constant)
        if not repeats:
            latest, used = used, used + 1
            for p in range(own, own + count):
                if math.isnan(readings[p - own]):
                    copy(at(block.pool, used), at(front, p * (stride + 1)), size - p)
                    log_z += math.nan if triangle[p * (stride + 1)] == EMPTY else 0.0
                    used += size - p
            outgoing = at(front, count * (stride + 1))
            repeats = can_repeat and _has_settled(at(message, 0), shared, outgoing, stride)
            for i in range(shared):
                copy(at(message, i * (shared + 2)), at(outgoing, i * (stride + 1)), shared - i)
        block.stored[t] = latest
        for i in range(shared):
            message[i, shared] = triangle[(count + i) * stride + size]
        for i in range(count):
            block.constants[t, i] = triangle[(own + i) * stride + size]
    return log_z, used


@compiled
def _distribute(
    block: Block, mean: Floats, covariance: Floats, band_start: Ints, which: Ints, bands: Floats
) -> tuple[float, int]:
    """Overwrites the block's constants with means, ``mean`` and ``covariance`` with its last cluster's,
    ``which`` and ``bands``. Returns the block's share of ``log_peak``, and how many rows of ``bands`` it
    used."""
    (steps, count), size = block.readings.shape, len(mean)
    shared, rows, sums = size - count, floats(count * (size + 1), 0.0), floats(size, 0.0)
    made, log_peak, own_peak = 0, 0.0, 0.0
    for t in range(steps):
        is_new = t == 0 or block.stored[t] != block.stored[t - 1]
        if is_new:
            used, own_peak = block.stored[t] + 1, 0.0
            for p in range(count):
                if math.isnan(block.readings[t, p]):
                    copy(at(rows, p * (size + 2)), at(block.pool, used), size - p)
                    own_peak -= (LOG_TWO_PI + math.log(block.pool[used])) / 2 if block.pool[used] > 0 else 0.0
                    used += size - p
                else:
                    fill(at(rows, p * (size + 2)), size - p, 0.0)
        for i in range(count, size):
            for j in range(i, size if not is_new else 0):
                moved = covariance[i - shared, j - shared] - covariance[i, j]
                is_new |= abs(moved) > _SETTLED * math.sqrt(covariance[i, i] * covariance[j, j])
        if is_new:
            for i in range(count, size):
                copy(
                    at(covariance, i * size + count),
                    at(covariance, (i - shared) * size + count - shared),
                    shared,
                )
            extend_covariance(at(covariance, 0), size, count, at(rows, 0), at(sums, 0))
            for p in range(count):
                band = at(bands, made * band_start[count] + band_start[p])
                copy(band, at(covariance, p * (size + 1)), band_start[p + 1] - band_start[p])
            made += 1
        copy(at(mean, count), at(mean, count - shared), shared)
        for p in range(count):
            rows[p * (size + 1) + size] = block.constants[t, p]
        extend_mean(at(mean, 0), size, count, at(rows, 0))
        copy(at(block.constants, t * count), at(mean, 0), count)
        which[t], log_peak = made - 1, log_peak + own_peak
    return log_peak, made


def _agree(means: Floats, variances: Floats, other_means: Floats, other_variances: Floats) -> bool:
    """A number that cancels to zero is measured against the largest of its step."""
    sizes = np.abs(means) + np.sqrt(variances)
    return all(
        (np.abs(gaps) <= _AGREED * scale + 1e-14 * scale.max(axis=-1, keepdims=True)).all()
        for gaps, scale in [(means - other_means, sizes), (variances - other_variances, variances)]
    )


class Kalman:
    """The passes over chains of these two slices. ``band_start`` is as in ``moments``."""

    def __init__(self, first: Slice, step: Slice, band_start: Ints) -> None:
        self._slices, self._band_start = (first, step), band_start
        self._count, self._shared = step.earlier.shape

    def smooth(self, readings: Floats) -> Track | None:
        """``None`` if rounding shows, as it can where a mode grows with next to no noise.

        The same chain in other units rounds differently, and the filter shows what underflowed in both.
        """
        try:
            track = self.run(readings, True)[0]
        except ImpossibleEvidenceError:
            self.run(
                readings, False
            )  # Going back through a mode that shrinks magnifies the readings' rounding.
            return None
        if len(readings) * self._log_growth < 1:
            return track
        first, step = (
            own._replace(constants=own.constants * _UNIT, variances=own.variances * _UNIT**2)
            for own in self._slices
        )
        twin = Kalman(first, step, self._band_start).run(readings * _UNIT, True)[0]
        means, variances = found = self._moments(track, 1)
        last = (x[-1] for x in self._moments(self.run(readings, False)[0], 1))
        return (
            track
            if _agree(*found, *self._moments(twin, _UNIT)) and _agree(means[-1], variances[-1], *last)
            else None
        )

    def _moments(self, track: Track, unit: float) -> tuple[Floats, Floats]:
        return track.means / unit, track.bands[:, self._band_start[:-1]][track.which] / unit**2

    @cached_property
    def _log_growth(self) -> float:
        step = self._slices[1]
        move = np.linalg.solve(step.own, step.earlier)[self._count - self._shared :]
        return math.log(np.abs(np.linalg.eigvals(move)).max(initial=1))

    def no_message(self) -> Floats:
        return EMPTY * np.eye(self._shared, self._shared + 1)

    def run(self, readings: Floats, smooth: bool, message: Floats | None = None) -> tuple[Track, Floats]:
        """Also returns the message that leaves. Given the one that left a filter, this carries that on."""
        steps, count = readings.shape
        size, direction = count + self._shared * smooth, -1 if smooth else 1
        memory.require(32.0 * readings.size, f"a chain of {steps:,} steps")
        length, is_first = int(_SLICE / (size**3 + 2000)) + 1, message is None
        cuts = [0] * is_first + [*range(is_first, steps, length), steps]
        message = self.no_message() if message is None else message.copy()
        means, which = np.empty((steps, count)), np.empty(steps, np.int64)
        pool, blocks, log_z, held = np.empty(min(length, steps) * (count * size + 1)), list[Block](), 0.0, 0
        for low, high in list(pairwise(cuts))[::direction]:
            progress.report("propagating", len(blocks) / len(cuts) / 2)
            own = self._slices[not (is_first and low == 0)]
            equations = np.column_stack([*(own.earlier, own.own)[::direction], own.constants]).copy("C")
            block = Block(readings[low:high], means[low:high], which[low:high], pool)
            part, used = _collect(equations, own.variances, direction, message, block)
            log_z, held = log_z + part + (high - low) * own.log_scale, held + 8 * used
            memory.require(held, "the rest of this chain")
            blocks.append(block._replace(pool=pool[:used].copy()))
        if log_z == -math.inf:
            raise ImpossibleEvidenceError
        if math.isnan(log_z):
            raise ModelError(OVERFLOW)
        bands, log_peak = self._spread(blocks[::direction], size)
        return Track(finite(means), which, finite(bands), log_z, log_peak), message

    def _spread(self, blocks: list[Block], size: int) -> tuple[Floats, float]:
        """Turns each block's constants into means, and its ``stored`` into rows of the bands returned."""
        mean, covariance, parts, done, log_peak = (
            np.zeros(size),
            np.zeros((size, size)),
            list[Floats](),
            0,
            0.0,
        )
        bands = np.empty((max(len(block.stored) for block in blocks), self._band_start[-1]))
        for block in blocks:
            progress.report("propagating", (1 + len(parts) / len(blocks)) / 2)
            which = np.empty_like(block.stored)
            part, made = _distribute(block, mean, covariance, self._band_start, which, bands)
            block.stored[:] = which + done
            parts.append(bands[:made].copy())
            done, log_peak = done + made, log_peak + part
        return np.concatenate(parts), log_peak
