"""Lays a cluster graph out as flat integer arrays, with its tables in the order that a sweep meets them."""

import math
from typing import NamedTuple

import numpy as np

from cliquebp._support.arrays import Ints
from cliquebp._support.jit import Pointer, at, compiled, fetch, helper, inlined, ints, prefetch, room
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

_KNOWN_MAPS = 256
# A cluster's record. Its shape is its numbers of states as digits, or 0 if that is too long.
_SIZE, _SHAPE, _OFFSET, _PLACE, _FACTS = range(5)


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
    (cards, start, members), ends, home = graph.cluster_scopes, graph.ends, graph.home
    forward, in_trees = forward_pass(len(start) - 1, ends)
    messages, inputs = len(ends), len(ends) + len(home)
    rows = np.empty((inputs + len(cards), PROJECTION), np.int64)
    offsets, sweep = np.empty(len(start) - 1, np.int64), np.empty(messages, np.int64)
    scopes = (cards, start, members), graph.separator_scopes[1:], graph.factor_scopes[1:]
    records, counts = _lay_out(*scopes, (ends, home, forward, in_trees), (rows, offsets, sweep))
    arrays = records, rows[:messages], rows[messages:inputs], rows[inputs:], offsets, sweep, forward
    return Layout._make((*arrays, in_trees, *counts))


@helper
def _measured(cards: Ints, start: Ints, members: Ints) -> tuple[Ints, Ints, int, int]:
    """A record for each cluster, each variable's smallest cluster, the most axes and the most entries."""
    base, widest, largest = 2, 0, 1
    for card in cards:
        base = max(base, card + 1)
    facts, smallest = room(_FACTS * (len(start) - 1)), ints(2 * len(cards), 2**62)  # With its entries.
    for c in range(len(start) - 1):
        size, shape, limit = 1, 1, 2**62 // base
        for slot in range(start[c], start[c + 1]):
            prefetch(cards, members, slot)
            fetch(at(smallest, 2 * at(members, 0)[min(slot + 24, len(members) - 1)]))
            size *= cards[members[slot]]
            shape = shape * base + cards[members[slot]] if 0 < shape < limit else 0
        own = at(facts, _FACTS * c)
        own[_SIZE], own[_SHAPE], own[_OFFSET] = size, shape, -1
        widest, largest = max(widest, start[c + 1] - start[c]), max(largest, size)
        for slot in range(start[c], start[c + 1]):
            least = at(smallest, 2 * members[slot])
            if size < least[1]:
                least[0], least[1] = c, size
    return facts, smallest, widest, largest


@inlined
def _axes_code(cluster: Pointer, rank: int, scope: Pointer, axes: int) -> int:
    """Which axes of the cluster the scope has, and in what order, as digits. It is 0 if that is too
    long, or if the cluster lacks one, as a slice does."""
    code = 1
    for k in range(axes):
        axis = 0
        while axis < rank and cluster[axis] != scope[k]:
            axis += 1
        code = code * rank + axis if 0 < code < 2**50 and axis < rank else 0
    return code and code * 64 + axes


@helper
def _with_map(records: Ints, used: int, cards: Ints, cluster: Ints, scope: Ints, scratch: Ints) -> Ints:
    """``records``, or a longer copy, with the index map from a cluster to a scope after the ``used`` ones."""
    rank, size = len(cluster), 1
    header, shape, strides = scratch[:HEADER], scratch[HEADER:], scratch[HEADER + rank :]
    for axis in range(rank):
        shape[axis], strides[axis] = cards[cluster[axis]], 0
    for k in range(len(scope) - 1, -1, -1):
        for axis in range(rank):
            strides[axis] = size if cluster[axis] == scope[k] else strides[axis]
        size *= cards[scope[k]]
    outer = choose_row(shape, strides, rank, size, header)
    records = with_room(records, used + record_length(header))
    write_map(shape, strides, rank, outer, header, at(records, used))
    return records


@compiled
def _lay_out(
    clusters: tuple[Ints, Ints, Ints],
    separators: tuple[Ints, Ints],
    factors: tuple[Ints, Ints],
    links: tuple[Ints, Ints, Ints, int],
    out: tuple[Ints, Ints, Ints],
) -> tuple[Ints, tuple[int, int, int, int, int, int, float]]:
    """Overwrites ``out``: the projections, the offsets and the sweep."""
    (cards, start, members), (ends, home, forward, in_trees), (rows, offsets, sweep) = clusters, links, out
    facts, smallest, widest, largest = _measured(cards, start, members)
    messages, inputs, count = len(ends), len(ends) + len(home), len(rows)

    # For now a row holds its cluster, and where its scope lies. The order is that of ``Layout``.
    for k in range(len(forward)):
        edge, sweep[k], sweep[messages - 1 - k] = forward[k] >> 1, 2 * k, 2 * k + 1
        for side in range(2):
            row = at(rows, PROJECTION * (2 * k + side))
            row[0], row[1], row[2] = ends[forward[k] ^ side], separators[0][edge], separators[0][edge + 1]
    for f in range(len(home)):
        row = at(rows, PROJECTION * (messages + f))
        row[0], row[1], row[2] = home[f], factors[0][f], factors[0][f + 1]
    variables = room(len(cards))
    for v in range(len(cards)):
        row, variables[v] = at(rows, PROJECTION * (inputs + v)), v
        row[0], row[1], row[2] = smallest[2 * v], v, v + 1

    records, used, known = ints(256, 0), 0, ints(3 * _KNOWN_MAPS, 0)
    scratch, bounds, sizes_product = room(HEADER + 2 * widest), at(start, 0), 1.0
    placed, entries, largest_small, longest_row, work, log_sizes, small_offset = 0, 0, 0, 0, 0, 0.0, 0
    for kind in range(3):
        first, end = (0, messages, inputs)[kind], (messages, inputs, count)[kind]
        scopes, small_offset = (separators[1], factors[1], variables)[kind], 0
        for number in range(first, end):
            later = at(rows, PROJECTION * min(number + 24, end - 1))
            fetch(at(bounds, later[0]))
            fetch(at(facts, _FACTS * later[0]))
            fetch(at(scopes, later[1]))
            fetch(at(members, bounds[at(rows, PROJECTION * min(number + 12, end - 1))[0]]))
            row = at(rows, PROJECTION * number)
            c, low, high = row[0], row[1], row[2]
            own, rank = at(facts, _FACTS * c), bounds[c + 1] - bounds[c]

            # Clusters of one shape share the index maps to the same axes.
            code = _axes_code(at(members, bounds[c]), rank, at(scopes, low), high - low)
            memo = at(known, 3 * ((own[_SHAPE] * 40503 + code) * 0x5851F42D4C957F2D >> 40 & _KNOWN_MAPS - 1))
            if not (code and own[_SHAPE] and memo[0] == own[_SHAPE] and memo[1] == code):
                cluster = members[bounds[c] : bounds[c + 1]]
                records = _with_map(records, used, cards, cluster, scopes[low:high], scratch)
                memo[0], memo[1], memo[2] = own[_SHAPE], code, used
                used, longest_row = used + record_length(scratch), max(longest_row, scratch[WIDTH])
            size = at(records, memo[2])[SIZE]

            if own[_OFFSET] < 0:
                own[_OFFSET], own[_PLACE], offsets[c] = entries, placed, entries
                entries, placed = entries + own[_SIZE], placed + 1
            if kind == 0 and not number & 1:
                small_offset, sizes_product = entries, sizes_product * size
                if sizes_product > 1e250:  # A million logs, added one by one, would lose five digits.
                    log_sizes, sizes_product = log_sizes + math.log(sizes_product), 1.0
                entries += 2 * size if number >= 2 * in_trees else size
            row[TABLE], row[PLACE], row[MAP], row[SMALL] = own[_OFFSET], own[_PLACE], memo[2], small_offset
            small_offset += size * (kind > 0)
            work += 2 * (own[_SIZE] + size) * (kind == 0)
            largest_small = max(largest_small, size * (kind != 1))
    log_sizes += math.log(sizes_product)
    return records, (entries, largest, largest_small, longest_row, work, small_offset, log_sizes)
