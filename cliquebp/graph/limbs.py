"""Divides a rooted forest into parts that threads can work on side by side.

Node ``k`` has the parent ``parents[k]``, which comes after it. The nodes beyond ``parents`` are roots.
"""

from dataclasses import replace

import numpy as np

from cliquebp._support.arrays import Floats, Ints
from cliquebp._support.jit import compiled, ints, kernel
from cliquebp.graph.cluster_graph import ClusterGraph
from cliquebp.graph.sweeps import forward_pass


def subtree_sums(parents: Ints, weights: Floats | Ints) -> Floats:
    sums = weights.astype(np.float64)
    _add_up(np.arange(len(parents)), parents, sums)
    return sums


def rooted_at_centroid(tree: ClusterGraph) -> ClusterGraph:
    """The cluster that has at most half of the entries on any side comes last, which makes it a root."""
    if not len(tree.ends):
        return tree
    clusters = tree.cluster_scopes
    inward, sums = forward_pass(clusters.size, tree.ends)[0], clusters.entries()
    half = sums.sum() / 2
    _add_up(tree.ends[inward], tree.ends[inward ^ 1], sums)
    centroid, swapped = np.where(sums > half, sums, np.inf).argmin(), np.arange(clusters.size)
    swapped[centroid], swapped[-1] = clusters.size - 1, centroid
    return replace(
        tree, cluster_scopes=clusters.take(swapped), ends=swapped[tree.ends], home=swapped[tree.home]
    )


def limbs(parents: Ints, weights: Floats, count: int) -> Ints:
    """For each node one of ``count`` groups of about equal weight, or -1 for the trunk.

    A group is made of whole subtrees, each with at most half of the weight. What weighs ∞ is trunk.
    """
    sums = subtree_sums(parents, weights)
    top = _tops(parents, sums, weights[weights < np.inf].sum() / 2)
    tops = np.flatnonzero(top == np.arange(len(top)))
    tops = tops[np.argsort(-sums[tops], kind="stable")]
    ends, group = np.cumsum(sums[tops]), np.full(len(top) + 1, -1)
    group[tops] = (ends - sums[tops] / 2) * count / (ends[-1:] + 1)
    return group[top]


@kernel
def _add_up(children: Ints, parents: Ints, sums: Floats) -> None:
    for k in range(len(children)):
        sums[parents[k]] += sums[children[k]]


@compiled
def _tops(parents: Ints, sums: Floats, limit: float) -> Ints:
    """Each node's highest ancestor below a root whose subtree is within the limit, or -1."""
    top = ints(len(sums), -1)
    for k in range(len(parents) - 1, -1, -1):
        if sums[k] <= limit:
            top[k] = k if top[parents[k]] < 0 else top[parents[k]]
    return top
