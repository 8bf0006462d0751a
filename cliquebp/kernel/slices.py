"""Propagates within one subtree of a junction tree, a slice at a time."""

from collections.abc import Sequence

import numpy as np

from cliquebp._support import progress
from cliquebp._support.arrays import Ints, kept_starts
from cliquebp._support.jit import at, kernel
from cliquebp.graph.cluster_graph import ClusterGraph
from cliquebp.graph.scopes import Scopes
from cliquebp.graph.slicing import Subtree
from cliquebp.kernel.arithmetic.numbers import constant, table, table_at, watch_range
from cliquebp.kernel.layout import Layout, lay_out
from cliquebp.kernel.passes import stayed_in_range
from cliquebp.kernel.semirings import SUM
from cliquebp.kernel.strides import PROJECTION, SMALL, TABLE, map_of
from cliquebp.kernel.tables import add_down, multiply
from cliquebp.kernel.update import divide_and_reset, marginalize


class Slices:
    """``border`` are the separators around the subtree, and ``homes`` the clusters that they meet.

    A slice is laid out as a small tree, with the border for its factors and the first home for its root.
    """

    def __init__(self, tree: ClusterGraph, subtree: Subtree, border: Scopes, homes: Ints) -> None:
        cards, sliced = border.cards, np.array(subtree.sliced)
        self.shape = cards[sliced]
        self.count = int(self.shape.prod())
        self.strides = np.zeros((len(sliced), border.size), np.int64)
        for k, scope in enumerate(border.rows()):
            self.strides[:, k] = (sliced[:, None] == scope) @ np.cumprod([1, *cards[scope[:0:-1]]])[::-1]

        members = np.array(sorted(subtree.clusters, key=lambda c: c == homes[0]))
        place = np.full(tree.cluster_scopes.size, -1)
        place[members] = len(sliced) + np.arange(len(members))
        pairs = place[tree.ends].reshape(-1, 2)
        edges = np.flatnonzero(pairs.min(axis=1) >= 0)
        whole = tree.cluster_scopes.take(members)
        variables = np.unique(whole.members)

        def local(scopes: Scopes, dropped: Ints) -> Scopes:
            kept = ~np.isin(scopes.members, dropped)
            start = kept_starts(scopes.start, kept)
            return Scopes(cards[variables], start, np.searchsorted(variables, scopes.members[kept]))

        # Each sliced variable needs some cluster.
        alone = local(Scopes(cards, np.arange(len(sliced) + 1), sliced), sliced[:0])
        clusters = alone.extend(local(whole, sliced))
        separators = local(tree.separator_scopes.take(edges), sliced)
        self.layout = lay_out(
            ClusterGraph(local(border, sliced[:0]), clusters, separators, pairs[edges].ravel(), place[homes])
        )

    def marginalize(self, numbers: Ints, inputs: dict[int, np.ndarray], sums: dict[int, np.ndarray]) -> bool:
        """Multiply ``inputs`` into these slices and add their marginals to ``sums``, both by border number.

        Returns false if a float left its range.
        """
        layout, arrays = self.layout, [*inputs.values(), *sums.values()]
        kind, border = arrays[0].dtype, [*inputs, *sums]
        messages = layout.sweep[: layout.in_trees] if list(sums) == [0] else layout.sweep
        scratch = [
            np.empty(size, kind) for size in (layout.entries, layout.largest_small, layout.longest_row)
        ]
        addresses, projections = np.array([array.ctypes.data for array in arrays]), layout.to_factors[border]
        step, in_range = max(1, 1_000_000 // layout.entries), True
        for first in range(0, len(numbers), step):
            progress.report("propagating", first / len(numbers))
            states = np.column_stack(np.unravel_index(numbers[first : first + step], self.shape))
            pieces = addresses + kind.itemsize * (states @ self.strides[:, border])
            in_range &= _propagate(layout, messages, (projections, pieces, len(inputs)), tuple(scratch))
        return in_range


@kernel
def _propagate(
    layout: Layout, messages: Ints, border: tuple[Ints, Ints, int], scratch: Sequence[np.ndarray]
) -> bool:
    """Messages are not scaled here, so that slices add up. Overwrites ``scratch``.

    ``border`` is the projections, the address of each slice's piece of their tables, and how many are inputs.
    """
    watch_range()
    maps, (projections, pieces, inputs) = layout.maps, border
    tables, sigma, row = table(scratch[0]), table(scratch[1]), table(scratch[2])
    one = constant(tables, 1.0)
    for number in range(len(pieces)):
        for i in range(layout.entries):
            tables[i] = one
        for k in range(inputs):
            projection, piece = at(projections, PROJECTION * k), table_at(tables, pieces[number, k])
            multiply(SUM, at(tables, projection[TABLE]), map_of(maps, projection), piece, row)
        for m in messages:
            source = at(layout.to_separators, PROJECTION * m)
            target = at(layout.to_separators, PROJECTION * (m ^ 1))
            mu, outward = at(tables, source[SMALL]), map_of(maps, source)
            marginalize(SUM, at(tables, source[TABLE]), outward, sigma, row)
            divide_and_reset(sigma, one, (mu, one), outward.size, (0.0, -np.inf))
            multiply(SUM, at(tables, target[TABLE]), map_of(maps, target), sigma, row)
        for k in range(inputs, len(projections)):
            projection, piece = at(projections, PROJECTION * k), table_at(tables, pieces[number, k])
            add_down(SUM, at(tables, projection[TABLE]), map_of(maps, projection), piece, row)
    return stayed_in_range(scratch[0])
