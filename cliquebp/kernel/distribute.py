"""Sum-product on a junction tree of which only the separators are stored.

A cluster is the product of its factors and of the messages that it has received. So it is built in the cache
when its turn comes, once in each pass. A separator holds the child's message μ after the pass inward, and
the parent's answer δ after the pass outward. Each function returns false if a float left its range.
"""

from typing import NamedTuple

import numpy as np

from cliquebp._support.arrays import Floats, Ints
from cliquebp._support.jit import Pointer, at, inlined, kernel
from cliquebp.kernel.arithmetic.numbers import Number, constant, over, table, times, watch_range
from cliquebp.kernel.collect import Collection, build
from cliquebp.kernel.passes import read_marginal, stayed_in_range
from cliquebp.kernel.semirings import SUM
from cliquebp.kernel.strides import PROJECTION, SMALL, map_of
from cliquebp.kernel.tables import multiply, total_of
from cliquebp.kernel.update import divide_and_reset, marginalize


class Distribution(NamedTuple):
    """Two ragged arrays of projections, with a row for each turn of a ``Collection``."""

    child_start: Ints
    to_children: Ints  # Those that wait for an answer.
    marginal_start: Ints
    to_marginals: Ints


class Tables(NamedTuple):
    """The last three are scratch."""

    small: np.ndarray  # The factors, then the separators.
    totals: np.ndarray  # The sum of each cluster, by turn.
    belief: np.ndarray
    sigma: np.ndarray
    row: np.ndarray


@kernel
def collect(tree: Collection, turns: Ints, tables: Tables) -> bool:
    """Each cluster sends to its parent a message with a mean of 1."""
    watch_range()
    small, belief, row = table(tables.small), table(tables.belief), table(tables.row)
    for turn in turns:
        last, _ = build(SUM, tree, turn, small, belief, row)
        outward, mu = map_of(tree.maps, last), at(small, last[SMALL])
        total = table(tables.totals)[turn] = marginalize(SUM, belief, outward, mu, row)
        scale = over(constant(total, float(outward.size)), total)
        for s in range(outward.size):
            mu[s] = times(mu[s], scale)
    return stayed_in_range(tables.small)


@kernel
def distribute(
    tree: Collection, wanted: Distribution, turns: Ints, tables: Tables, marginals: Floats
) -> bool:
    """Each cluster takes its parent's answer, answers its children, and writes its ``marginals``."""
    watch_range()
    small, belief = table(tables.small), table(tables.belief)
    sigma, row = table(tables.sigma), table(tables.row)
    for turn in turns:
        last, size = build(SUM, tree, turn, small, belief, row)
        if last[SMALL] < 0:
            table(tables.totals)[turn] = total_of(SUM, belief, size)
        else:
            multiply(SUM, belief, map_of(tree.maps, last), at(small, last[SMALL]), row)
        for k in range(wanted.child_start[turn], wanted.child_start[turn + 1]):
            child = at(wanted.to_children, PROJECTION * k)
            down = map_of(tree.maps, child)
            _answer(sigma, marginalize(SUM, belief, down, sigma, row), at(small, child[SMALL]), down.size)
        for k in range(wanted.marginal_start[turn], wanted.marginal_start[turn + 1]):
            own = at(wanted.to_marginals, PROJECTION * k)
            read_marginal(SUM, belief, map_of(tree.maps, own), sigma, row, at(table(marginals), own[SMALL]))
    return stayed_in_range(tables.small)


@kernel
def answer(sigma: np.ndarray, separator: np.ndarray, total: np.ndarray) -> bool:
    """Answer a child from a σ that is ready. Overwrites all three arrays."""
    watch_range()
    total[0] = total_of(SUM, table(sigma), len(sigma))
    _answer(table(sigma), total[0], table(separator), len(sigma))
    return stayed_in_range(sigma)


@inlined
def _answer(sigma: Pointer, total: Number, mu: Pointer, size: int) -> None:
    divide_and_reset(sigma, total, (mu, constant(total, float(size))), size, (0.0, -np.inf))
    for s in range(size):
        mu[s] = sigma[s]
