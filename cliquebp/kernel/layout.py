"""Lays a cluster graph out as flat integer arrays, with its tables in the order that a sweep meets them."""

import math
from typing import NamedTuple

import numpy as np

from cliquebp._support.arrays import Ints
from cliquebp._support.jit import at, compiled, fetch, ints, prefetch, prefetch_through, room
from cliquebp.graph.cluster_graph import ClusterGraph
from cliquebp.graph.scopes import with_room
from cliquebp.graph.sweeps import forward_pass
from cliquebp.kernel.strides import (
    HEADER,
    MAP,
    PLACE,
    PROJECTION,
    SIZE,
    SMALL,
    TABLE,
    WIDTH,
    choose_row,
    record_length,
    write_map,
)

_KNOWN_SHAPES = 512


class Layout(NamedTuple):
    """The fixed structure of a run. Projections are rows of ``PROJECTION`` integers.

    The kernel numbers messages in sweep order: ``2k`` is the graph's message ``forward[k]``, and ``2k + 1``
    goes the other way. Message ``m`` leaves through ``to_separators[m]`` and arrives through ``[m ^ 1]``.
    In the loopy core each separator is followed by its forward message, for later runs to start from.
    """

    maps: Ints
    to_separators: Ints  # Small tables: the separators, which lie among the clusters.
    to_factors: Ints  # Small tables: those of the model's factors.
    to_variables: Ints  # Small tables: one entry per state, for likelihoods and marginals.
    offsets: Ints  # Where each cluster's table starts.
    sweep: Ints  # The forward pass, then the backward pass.
    forward: Ints
    in_trees: int  # So many messages at each end of ``sweep`` lie outside the loopy core.
    entries: int
    largest_table: int
    largest_small: int
    longest_row: int
    work: int  # The entries that one sweep touches.
    states: int
    log_sizes: float  # The sum over separators of the logarithm of their size.

    @property
    def is_tree(self) -> bool:
        return self.in_trees == len(self.forward)

    @property
    def graph_messages(self) -> Ints:
        """The graph's number for each of the kernel's messages."""
        return np.column_stack([self.forward, self.forward ^ 1]).ravel()

    @property
    def core(self) -> Ints:
        """One sweep of the loopy core."""
        return self.sweep[self.in_trees : len(self.sweep) - self.in_trees]


def lay_out(graph: ClusterGraph) -> Layout:
    clusters, separators, factors = graph.cluster_scopes, graph.separator_scopes, graph.factor_scopes
    forward, in_trees = forward_pass(clusters.size, graph.ends)
    messages, inputs = len(graph.ends), len(graph.ends) + len(graph.home)
    rows = np.empty((inputs + len(clusters.cards), PROJECTION), np.int64)
    offsets, sweep = np.empty(len(clusters.start) - 1, np.int64), np.empty(messages, np.int64)
    records, counts = _lay_out(
        *clusters,
        *separators[1:],
        *factors[1:],
        graph.ends,
        graph.home,
        forward,
        in_trees,
        (rows, offsets, sweep),
    )
    arrays = records, rows[:messages], rows[messages:inputs], rows[inputs:], offsets, sweep, forward
    return Layout._make((*arrays, in_trees, *counts))


@compiled
def _lay_out(
    cards: Ints,
    start: Ints,
    members: Ints,
    separator_start: Ints,
    separators: Ints,
    scope_start: Ints,
    scopes: Ints,
    ends: Ints,
    home: Ints,
    forward: Ints,
    in_trees: int,
    out: tuple[Ints, Ints, Ints],
) -> tuple[Ints, tuple[int, int, int, int, int, int, float]]:
    """Overwrites ``out``: the projections, the offsets and the sweep."""
    projections, offsets, sweep = out
    clusters, messages, inputs = len(start) - 1, len(ends), len(ends) + len(home)
    sizes, widest, largest = ints(clusters, 1), 0, 1
    smallest, least = ints(len(cards), 0), ints(len(cards), 2**62)  # Each variable's smallest cluster.
    for c in range(clusters):
        offsets[c] = -1
        for slot in range(start[c], start[c + 1]):
            prefetch(least, members, slot)
            prefetch(cards, members, slot)
            sizes[c] *= cards[members[slot]]
        widest, largest = max(widest, start[c + 1] - start[c]), max(largest, sizes[c])
        for slot in range(start[c], start[c + 1]):
            if sizes[c] < least[members[slot]]:
                smallest[members[slot]], least[members[slot]] = c, sizes[c]

    # The cluster of each projection: both ends of each edge in sweep order, then factors, then variables.
    cluster_of = room(inputs + len(cards))
    for k in range(len(forward)):
        cluster_of[2 * k], cluster_of[2 * k + 1] = ends[forward[k]], ends[forward[k] ^ 1]
        sweep[k], sweep[messages - 1 - k] = 2 * k, 2 * k + 1
    for number in range(messages, len(cluster_of)):
        cluster_of[number] = home[number - messages] if number < inputs else smallest[number - inputs]

    places = room(clusters)
    records, used, known = ints(256, 0), 0, ints(_KNOWN_SHAPES, 0)
    shape, strides, header, alone = ints(widest, 0), ints(widest, 0), ints(HEADER, 0), ints(1, 0)
    placed, entries, small_offset, largest_small, longest_row, work, log_sizes = 0, 0, 0, 0, 0, 0, 0.0
    sizes_product = 1.0
    for number in range(len(cluster_of)):
        prefetch_through(members, start, cluster_of, number)
        prefetch(offsets, cluster_of, number)
        prefetch(places, cluster_of, number)
        soon = cluster_of[min(number + 6, len(cluster_of) - 1)]
        if start[soon] < start[soon + 1]:
            fetch(at(cards, members[start[soon]]))
            fetch(at(cards, members[start[soon + 1] - 1]))
        c, scope, axes, size = cluster_of[number], at(alone, 0), 1, 1
        if number < messages:
            edge, last = forward[number >> 1] >> 1, len(forward) - 1
            fetch(at(separator_start, forward[min((number >> 1) + 16, last)] >> 1))
            fetch(at(separators, separator_start[forward[min((number >> 1) + 8, last)] >> 1]))
            scope = at(separators, separator_start[edge])
            axes = separator_start[edge + 1] - separator_start[edge]
        elif number < inputs:
            f = number - messages
            scope, axes = at(scopes, scope_start[f]), scope_start[f + 1] - scope_start[f]
        else:
            alone[0] = number - inputs

        rank, table_size, key = start[c + 1] - start[c], 1, 0
        for axis in range(rank):
            shape[axis], strides[axis] = cards[members[start[c] + axis]], 0
            table_size *= shape[axis]
        for k in range(axes - 1, -1, -1):
            for axis in range(rank):
                strides[axis] = size if members[start[c] + axis] == scope[k] else strides[axis]
            size *= cards[scope[k]]

        # Equal index maps are shared. What each was made from lies just before it.
        for axis in range(rank):
            key = (key * 31 + shape[axis]) * 37 + strides[axis]
        slot = (key ^ key >> 9 ^ key >> 18) & (_KNOWN_SHAPES - 1)
        is_known = (
            known[slot] > 0 and records[known[slot] - 1] == rank and records[known[slot] + SIZE] == size
        )
        for axis in range(rank * is_known):
            made_from = at(records, known[slot] - 3 - 2 * axis)
            is_known &= (made_from[0] == shape[axis]) & (made_from[1] == strides[axis])
        if not is_known:
            outer, used = choose_row(shape, strides, rank, size, header), used + 2 * rank + 1
            records = with_room(records, used + record_length(header))
            known[slot], records[used - 1] = used, rank
            for axis in range(rank):
                records[used - 3 - 2 * axis], records[used - 2 - 2 * axis] = shape[axis], strides[axis]
            write_map(shape, strides, rank, outer, header, at(records, used))
            used, longest_row = used + record_length(header), max(longest_row, header[WIDTH])

        if offsets[c] < 0:
            offsets[c], places[c] = entries, placed
            entries, placed = entries + table_size, placed + 1
        if number < messages:
            work += 2 * (table_size + size)
            if not number & 1:
                small_offset, sizes_product = entries, sizes_product * size
                if sizes_product > 1e250:  # A million logs, added one by one, would lose five digits.
                    log_sizes, sizes_product = log_sizes + math.log(sizes_product), 1.0
                entries += 2 * size if number >= 2 * in_trees else size
        elif number in (messages, inputs):
            small_offset = 0
        projection = at(projections, PROJECTION * number)
        projection[TABLE], projection[PLACE] = offsets[c], places[c]
        projection[MAP], projection[SMALL] = known[slot], small_offset
        if number >= messages:
            small_offset += size
        if not messages <= number < inputs:
            largest_small = max(largest_small, size)
    counts = (
        entries,
        largest,
        largest_small,
        longest_row,
        work,
        small_offset,
        log_sizes + math.log(sizes_product),
    )
    return records, counts
