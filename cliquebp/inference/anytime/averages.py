"""The mean of the marginals along several Markov chains, and its standard error."""

from typing import NamedTuple

import numpy as np

from cliquebp._support.arrays import Floats, Ints

BINS = 12  # Sums are kept in between half this many stretches of time and this many.


class Estimate(NamedTuple):
    """``between`` is the standard error that the chains' disagreement gives, as a mean Hellinger distance.

    ``within`` is the same from the two halves of each chain. It is much smaller if chains are stuck apart.
    """

    marginals: Floats
    between: float
    within: float
    samples: int


class Averages:
    """``start`` is where each variable's states begin."""

    def __init__(self, start: Ints) -> None:
        self._start = start
        self._bins: list[tuple[Floats, Floats, int]] = []

    def with_more(self, sums: Floats, counts: Floats, samples: int) -> Estimate:
        """Both arrays are states by chains. Up to a fifth of the past is left out."""
        self._bins.append((sums, counts, samples))
        if len(self._bins) > BINS:
            k = int(np.argmin([a[2] + b[2] for a, b in zip(self._bins, self._bins[1:], strict=False)]))
            self._bins[k : k + 2] = [tuple(a + b for a, b in zip(*self._bins[k : k + 2], strict=True))]
        ends = np.cumsum([samples for _, _, samples in self._bins])
        kept = self._bins[np.count_nonzero(ends <= ends[-1] / 5) :]
        chains = _mean(kept)
        drift = (_mean(kept[: (len(kept) + 1) // 2]) - _mean(kept[len(kept) // 2 :])) / 2
        marginals = chains.mean(axis=1)
        between, within = (self._error(marginals, spread) for spread in (chains - marginals[:, None], drift))
        return Estimate(marginals, between, within, int(ends[-1]))

    def _error(self, marginals: Floats, deviations: Floats) -> float:
        """The standard error of the chains' mean. To first order, Hellinger² is Σ dp² / 8p."""
        variance = (deviations**2).mean(axis=1) / (deviations.shape[1] - 1)
        return float(np.sqrt(np.add.reduceat(variance / (8 * marginals + 1e-300), self._start[:-1])).mean())


def _mean(bins: list[tuple[Floats, Floats, int]]) -> Floats:
    return np.sum([part[0] for part in bins], axis=0) / np.sum([part[1] for part in bins], axis=0)
