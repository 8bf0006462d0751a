"""Gaussian potentials as noisy linear equations, the square-root form in which a variance may be zero.

A *triangle* holds conditionals as in ``dense``, with ``EMPTY`` for the variance of a scalar about which
nothing is known. To multiply by a potential is to absorb its equations; to marginalize is to drop the first
rows.
"""

import math
from typing import NamedTuple

import numpy as np

from cliquebp._support.jit import Pointer, at, inlined, outlined
from cliquebp.inference.continuous.dense import LOG_TWO_PI

EMPTY = -1.0
# An exact equation must not take a rounding error for a weight, which would pin its scalar down.
_CANCELLED_IF_EXACT = 1e-11
_CONTRADICTION = 1e-9


class Limits(NamedTuple):
    """A difference within the share ``rounding`` of its terms is zero. An equation with a variance above
    ``vague`` is dropped, because evidence that fades along a chain would overflow it."""

    rounding: float
    vague: float


IN_FLOATS = Limits(1e-15, 1e200)


@inlined
def clear(triangle: Pointer, size: int) -> None:
    for p in range(size):
        triangle[p * (size + 2)], triangle[p * (size + 1) + size] = EMPTY, 0.0


@outlined
def absorb(
    triangle: Pointer, size: int, row: Pointer, variance: float, tape: Pointer, limits: Limits
) -> tuple[float, float, int]:
    """Multiply in the equation row[:size] · x = row[size] + noise. Overwrites ``row`` and ``tape``.

    Each conditional that the equation meets takes a Kalman update from it, and the innovation goes on to the
    next. Returns ``log_density``'s two arguments and the length of the tape. The tape has four numbers for
    each update, with which ``replay`` can repeat it for another constant.
    """
    used, magnitude = 0, abs(row[size])
    for p in range(size):
        weight = row[p]
        if weight == 0:
            continue
        own, rest, length = at(triangle, p * (size + 2)), at(row, p), size - p
        prior = own[0]
        if prior == EMPTY:
            if variance > limits.vague * weight * weight:
                continue
            gain = 1 / weight
            for q in range(1, length + 1):
                own[q] = rest[q] * gain
            own[0] = variance * gain * gain
            tape[used], tape[used + 1], tape[used + 2], tape[used + 3] = p, weight, 0.0, gain
            return -np.log(abs(weight)), math.inf, used + 4
        total = variance + weight * weight * prior
        kept, gain = (variance / total, weight * prior / total) if total > 0 else (1.0, 0.0)
        cancelled = limits.rounding if total > 0 else _CANCELLED_IF_EXACT
        old, new = own[length], rest[length]
        own[length], rest[length] = kept * old + gain * new, new - weight * old
        magnitude = max(magnitude, abs(weight * old))
        if abs(rest[length]) < limits.rounding * magnitude:
            rest[length] = 0.0
        for q in range(1, length):
            old, new = own[q], rest[q]
            left = new - weight * old
            own[q], rest[q] = kept * old + gain * new, left if abs(left) > cancelled * abs(new) else 0.0
        own[0], variance = prior * kept, total
        tape[used], tape[used + 1], tape[used + 2], tape[used + 3] = p, weight, kept, gain
        used += 4
    if variance > 0:
        return -0.5 * (LOG_TWO_PI + np.log(variance)), variance, used
    return (0.0 if abs(row[size]) <= _CONTRADICTION * magnitude else -math.inf), 0.0, used


@inlined
def log_density(log_scale: float, variance: float, innovation: float) -> float:
    """The log of the factor that an absorbed equation leaves, with the constant that is left of it."""
    return log_scale - 0.5 * innovation * (innovation / variance) if variance > 0 else log_scale


@inlined
def replay(triangle: Pointer, size: int, constant: float, tape: Pointer, length: int) -> float:
    """What ``absorb`` does to the constants, which it overwrites. Returns the innovation."""
    for k in range(0, length, 4):
        place = int(tape[k]) * (size + 1) + size
        old = triangle[place]
        triangle[place] = tape[k + 2] * old + tape[k + 3] * constant
        constant -= tape[k + 1] * old
    return constant
