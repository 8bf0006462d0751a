"""The collect pass of a junction tree alone: the total weight, in a semiring that need not divide.

A cluster is built when its turn comes, all in the same place, so only the separators are stored.
"""

from typing import NamedTuple

import numpy as np

from cliquebp._support.arrays import Floats, Ints, grouped, starts
from cliquebp._support.jit import Pointer, at, inlined, kernel
from cliquebp.kernel.arithmetic.numbers import constant
from cliquebp.kernel.layout import Layout
from cliquebp.kernel.semirings import Semiring
from cliquebp.kernel.strides import GROUPS, MAP, PLACE, PROJECTION, REPEATS, SIZE, SMALL, WIDTH, map_of
from cliquebp.kernel.tables import multiply, total_of
from cliquebp.kernel.update import marginalize


class Collection(NamedTuple):
    """A row of projections for each cluster, children first: what it takes in, and last where it sends.

    The small tables are the factors' and then the separators'. The ``SMALL`` of a root's last is -1.
    """

    maps: Ints
    start: Ints
    projections: Ints

    @classmethod
    def of(cls, tree: Layout, factor_entries: int) -> "Collection":
        messages, turn = tree.to_separators.copy(), turns_by_place(tree)
        messages[:, SMALL] = np.repeat(separator_start(tree, factor_entries)[:-1], 2)
        roots = np.flatnonzero(turn >= len(tree.forward))
        # Any projection of a root tells its size.
        every, last = (
            np.concatenate([messages, tree.to_variables]),
            np.zeros((len(turn), PROJECTION), np.int64),
        )
        last[every[:, PLACE]] = every
        last[:, SMALL] = -1
        rows = np.concatenate([tree.to_factors, messages[1::2], messages[::2], last[roots]])
        return cls(tree.maps, *grouped(turn[rows[:, PLACE]], rows, len(turn)))

    @property
    def sizes(self) -> Ints:
        """The entries of each turn's cluster."""
        records = self.projections[self.start[1:] - 1, MAP]
        return self.maps[records + WIDTH] * self.maps[records + GROUPS] * self.maps[records + REPEATS]


def turns_by_place(tree: Layout) -> Ints:
    """The sender of the k-th message inward has turn k. Roots come last."""
    turn, edges = np.full(len(tree.offsets), -1), len(tree.forward)
    turn[tree.to_separators[::2, PLACE]] = np.arange(edges)
    turn[turn < 0] = np.arange(edges, len(turn))
    return turn


def separator_start(tree: Layout, factor_entries: int) -> Ints:
    """Where each turn's message lies among the small tables, and where these end."""
    return factor_entries + starts(tree.maps[tree.to_separators[::2, MAP] + SIZE])


def root_totals(tree: Layout, collection: Collection, factor_tables: Floats, semiring: Semiring) -> Floats:
    """The total weight of each connected part of a tree."""
    small = np.empty(separator_start(tree, len(factor_tables))[-1])
    small[: len(factor_tables)] = factor_tables
    totals = np.empty(len(tree.offsets))
    _collect(semiring, collection, small, np.empty(tree.largest_table), np.empty(tree.longest_row), totals)
    return totals[len(tree.forward) :]


@inlined
def build(
    semiring: Semiring, tree: Collection, turn: int, small: Pointer, belief: Pointer, row: Pointer
) -> tuple[Pointer, int]:
    """Overwrite ``belief`` with the product of what a cluster takes in. Returns its last projection, and
    its size."""
    last = at(tree.projections, PROJECTION * (tree.start[turn + 1] - 1))
    record = at(tree.maps, last[MAP])
    size = record[WIDTH] * record[GROUPS] * record[REPEATS]
    for i in range(size):
        belief[i] = constant(belief, 1.0)
    for k in range(tree.start[turn], tree.start[turn + 1] - 1):
        inward = at(tree.projections, PROJECTION * k)
        multiply(semiring, belief, map_of(tree.maps, inward), at(small, inward[SMALL]), row)
    return last, size


@kernel
def _collect(
    semiring: Semiring, tree: Collection, small: Floats, belief: Floats, row: Floats, totals: Floats
) -> None:
    cluster, scratch = at(belief, 0), at(row, 0)
    for turn in range(len(totals)):
        last, size = build(semiring, tree, turn, at(small, 0), cluster, scratch)
        if last[SMALL] < 0:
            totals[turn] = total_of(semiring, cluster, size)
        else:
            marginalize(semiring, cluster, map_of(tree.maps, last), at(small, last[SMALL]), scratch)
