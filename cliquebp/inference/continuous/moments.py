"""What Gaussian inference finds, before names are put on it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from cliquebp._support.arrays import Floats, Ints, row_numbers, starts
from cliquebp.errors import ModelError

OVERFLOW = "a mean or a variance is beyond the range of floats; rescale the model"


@dataclass
class Moments:
    """The mean of each scalar. ``bands`` and ``joint``, the covariance of some scalars, are found on demand.

    A scalar's *band* is its variance, then its covariances with the later scalars of its own variable.
    """

    means: Floats
    bands: Callable[[], Floats]
    joint: Callable[[Ints], Floats] | None
    log_z: float
    method: str
    exact: bool = True
    converged: bool = True
    diverged: bool = False
    residuals: list[float] = field(default_factory=lambda: [0.0])
    log_peak: float = math.nan  # Of the density at the means, if the run is exact.
    determined: bool = False  # Whether some readings fix another, so that together they have no density.


def band_starts(first_scalar: Ints) -> Ints:
    return starts(first_scalar[row_numbers(first_scalar) + 1] - np.arange(first_scalar[-1]))


def unpacked(bands: Floats, size: int) -> Floats:
    """Covariance matrices, from the bands of one variable along the last axis."""
    index, (rows, columns) = np.empty((size, size), np.int64), np.triu_indices(size)
    index[rows, columns] = index[columns, rows] = np.arange(len(rows))
    return bands.take(index, axis=-1)


def finite(values: Floats) -> Floats:
    if not np.isfinite(values).all():
        raise ModelError(OVERFLOW)
    return values
