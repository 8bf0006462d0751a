"""Dense linear algebra on the covariance of all variables, and random nets to use it on."""

from fractions import Fraction

import numpy as np
from scipy.stats import multivariate_normal

import cliquebp as cb


def random_covariance(rng, size, singular=0.0):
    root = rng.normal(size=(size, rng.integers(size) if rng.random() < singular else size + 2))
    return root @ root.T


def random_nodes(rng, count=7, singular=0.0, scale=0.6):
    sizes, nodes = rng.integers(1, 4, count), []
    for v, size in enumerate(sizes):
        parents = {
            int(u): scale * rng.normal(size=(size, sizes[u])) for u in rng.permutation(v)[: rng.integers(4)]
        }
        nodes.append(
            cb.GaussianNode(v, rng.normal(size=size), random_covariance(rng, size, singular), parents)
        )
    return nodes


def prior(nodes):
    """The mean, the covariance and each node's positions in them. Means are vectors and the rest matrices."""
    ends = np.cumsum([np.size(node.mean) for node in nodes])
    where = {
        node.name: np.arange(end - np.size(node.mean), end) for node, end in zip(nodes, ends, strict=True)
    }
    links, noise = np.eye(ends[-1]), np.zeros((ends[-1], ends[-1]))
    for node in nodes:
        noise[np.ix_(where[node.name], where[node.name])] = node.covariance
        for parent, weight in node.parents.items():
            links[np.ix_(where[node.name], where[parent])] -= weight
    spread = np.linalg.inv(links)
    return spread @ np.hstack([node.mean for node in nodes]), spread @ noise @ spread.T, where


def draw(rng, mean, covariance):
    variances, directions = np.linalg.eigh(covariance)
    deviations = np.sqrt(np.where(variances > 1e-10, variances, 0))
    return mean + directions @ (deviations * rng.normal(size=len(mean)))


def posterior(mean, covariance, values):
    """Given the values that are not NaN. The log evidence is ``None`` if some of them determine others."""
    seen = ~np.isnan(values)
    if not seen.any():
        return mean, covariance, 0.0
    block, log_evidence = covariance[np.ix_(seen, seen)], None
    variances, directions = np.linalg.eigh(block)
    kept = variances > 1e-10
    gain = covariance[:, seen] @ (directions[:, kept] / variances[kept]) @ directions[:, kept].T
    if kept.all():
        log_evidence = multivariate_normal(mean[seen], block).logpdf(values[seen])
    return mean + gain @ (values - mean)[seen], covariance - gain @ covariance[seen], log_evidence


def rational_posterior(nodes, values):
    """Means and variances with no rounding, for nodes that come parents first and have diagonal noise.

    Each scalar is a constant plus a weighted sum of independent noises.
    """
    exact = np.frompyfunc(Fraction, 1, 1)
    noise = np.hstack([np.diag(node.covariance) for node in nodes])
    own, rows = iter(exact(np.eye(len(noise))[:, noise > 0])), {}
    for node in nodes:
        rows[node.name] = np.array([[*next(own), Fraction(x)] for x in np.ravel(node.mean)])
        for parent, weight in node.parents.items():
            rows[node.name] += exact(weight) @ rows[parent]
    rows, noise = np.vstack(list(rows.values())), exact(noise[noise > 0])
    weights, means, taken = rows[:, :-1], rows[:, -1], []
    variances = weights**2 @ noise
    for i in np.flatnonzero(~np.isnan(values)):
        shared = weights @ (weights[i] * noise) - sum(x * (x[i] / x[k]) for k, x in taken)
        means = means + shared * ((Fraction(values[i]) - means[i]) / shared[i])
        variances = variances - shared**2 / shared[i]
        taken.append((i, shared))
    return means.astype(float), variances.astype(float)
