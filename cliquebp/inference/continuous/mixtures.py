"""Mixtures of Gaussians as arrays, with the components along the first axis."""

from typing import NamedTuple

import numpy as np

from cliquebp._support.arrays import Floats, Ints, starts
from cliquebp.errors import EvidenceError
from cliquebp.inference.continuous.dense import LOG_TWO_PI

DETERMINED = "a reading has variance zero, given the others, and so cannot weigh the components of a mixture"
# A deviation that conditioning has brought down to this share of its terms is rounding error.
_CANCELLED = 1e-13


class Components(NamedTuple):
    """A covariance is ``roots @ roots.mT``. In that form a vague prior rounds no small noise away."""

    log_weights: Floats
    means: Floats
    roots: Floats

    @property
    def covariances(self) -> Floats:
        return self.roots @ self.roots.mT

    @property
    def deviations(self) -> Floats:
        return np.linalg.norm(self.roots, axis=2)

    def take(self, chosen: Ints) -> "Components":
        return Components(self.log_weights[chosen], self.means[chosen], self.roots[chosen])

    def merged(self, groups: Ints) -> "Components":
        """One Gaussian with the weight and moments of each group. Groups run from 0 up, with none empty."""
        order, sizes, width = np.argsort(groups, kind="stable"), np.bincount(groups), self.means.shape[1]
        first = starts(sizes)[:-1]
        whole = Components(*(np.empty((len(sizes), *[width] * axes)) for axes in range(3)))
        for size in set(sizes.tolist()):
            alike = np.flatnonzero(sizes == size)
            logs, means, roots = self.take(order[first[alike, None] + np.arange(size)])
            totals = np.logaddexp.reduce(logs, axis=1)
            shares = np.exp(logs - totals[:, None])
            mean, gaps = _centred(shares, means)
            spread = np.concatenate([roots.mT, gaps[:, :, None]], axis=2) * np.sqrt(shares)[..., None, None]
            whole.log_weights[alike], whole.means[alike] = totals, mean
            whole.roots[alike] = np.asarray(np.linalg.qr(spread.reshape(len(alike), -1, width), "r")).mT
        return whole

    def conditioned(self, readings: Floats, terms: Floats) -> "Components":
        """Multiplied by the readings that are not NaN. ``terms`` are deviations before anything cancelled."""
        logs, means, roots = (x.copy() for x in self)
        for i in np.flatnonzero(~np.isnan(readings)).tolist():
            gain, variance = _take_out(roots, i, terms[:, i])
            if not variance.all():
                raise EvidenceError(DETERMINED)
            innovation = readings[i] - means[:, i]
            logs -= (LOG_TWO_PI + np.log(variance) + innovation**2 / variance) / 2
            means += gain * innovation[:, None]
            means[:, i] = readings[i]
        return Components(logs, means, roots)

    def following(self, later: "Components", terms: Floats) -> "Components":
        """The last scalars, when the first take the weights and distributions of ``later`` for their own."""
        count, roots = later.means.shape[1], self.roots.copy()
        wanted = np.concatenate([later.means[..., None], later.roots], axis=2)
        moved = np.zeros((*self.means.shape, wanted.shape[2]))
        moved[..., 0] = self.means
        for i in range(count):
            moved += _take_out(roots, i, terms[:, i])[0][..., None] * (wanted[:, i] - moved[:, i])[:, None]
        moved, roots = moved[:, count:], roots[:, count:]
        return Components(later.log_weights, moved[..., 0], np.concatenate([moved[..., 1:], roots], axis=2))


def _take_out(roots: Floats, i: int, terms: Floats) -> tuple[Floats, Floats]:
    """Overwrites ``roots`` with those given scalar ``i``. Returns the Kalman gain and its variance."""
    own = roots[:, i].copy()
    shared = (roots @ own[..., None])[..., 0]
    variance = np.where(shared[:, i] > (_CANCELLED * terms) ** 2, shared[:, i], 0)
    gain = shared / np.where(variance > 0, variance, np.inf)[:, None]
    roots -= gain[..., None] * own[:, None]
    return gain, variance


def collapsed(weights: Floats, means: Floats, covariances: Floats) -> tuple[Floats, Floats]:
    """The mean and covariance of a mixture."""
    mean, gaps = _centred(weights, means)
    return mean, (weights[:, None, None] * (covariances + gaps[:, :, None] * gaps[:, None])).sum(axis=0)


def _centred(shares: Floats, means: Floats) -> tuple[Floats, Floats]:
    """The mean of means, and their gaps from it. It is taken about the heaviest, so that a number on which
    all agree keeps a variance of exactly zero."""
    anchor = np.take_along_axis(means, shares.argmax(axis=-1)[..., None, None], axis=-2)
    mean = anchor + shares[..., None, :] @ (means - anchor)
    return mean[..., 0, :], means - mean


def groups_within(limit: int, log_weights: Floats, states: Ints) -> Ints:
    """At most ``limit`` groups for each state: its heaviest components alone, and the others together."""
    order = np.lexsort((-log_weights, states))
    rank = np.arange(len(order)) - np.searchsorted(states[order], states[order])
    groups = np.empty_like(order)
    groups[order] = np.cumsum(rank < limit) - 1
    return groups
