"""Lays a cluster graph out as flat integer arrays, with its tables in the order that a sweep meets them."""

import math
from typing import NamedTuple

from cliquebp.arrays import Ints
from cliquebp.graph.cluster_graph import ClusterGraph
from cliquebp.graph.scopes import with_room
from cliquebp.graph.sweeps import forward_pass
from cliquebp.jit import at, compiled, ints
from cliquebp.kernel import walks
from cliquebp.kernel.walks import PLACE, PORT, SMALL, TABLE, WALK, choose_row, record_length, write_walk

_KNOWN_SHAPES = 509


class Layout(NamedTuple):
    """The fixed structure of a run. Ports are rows of ``PORT`` integers.

    The kernel numbers messages in sweep order: ``2k`` is the graph's message ``forward[k]``, and ``2k + 1``
    goes the other way. Message ``m`` leaves through ``edge_ports[m]`` and arrives through ``[m ^ 1]``.
    In the loopy core each separator is followed by its forward message, for later runs to start from.
    """

    walks: Ints
    edge_ports: Ints  # Small tables: the separators, which lie among the clusters.
    factor_ports: Ints  # Small tables: those of the model's factors.
    variable_ports: Ints  # Small tables: one entry per state, for likelihoods and marginals.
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
    def sweep_work(self) -> float:
        """What a sweep costs, in units of about a nanosecond."""
        return 5000 + 0.5 * self.work + 20 * len(self.sweep)

    @property
    def core(self) -> Ints:
        """One sweep of the loopy core."""
        return self.sweep[self.in_trees : len(self.sweep) - self.in_trees]


def lay_out(graph: ClusterGraph) -> Layout:
    forward, in_trees = forward_pass(graph.cluster_scopes.size, graph.ends)
    clusters, separators, factors = graph.cluster_scopes, graph.separator_scopes, graph.factor_scopes
    records, ports, offsets, sweep, sizes = _lay_out(
        *clusters, *separators[1:], *factors[1:], graph.ends, graph.home, forward, in_trees
    )
    ports, edges = ports.reshape(-1, PORT), len(graph.ends)
    inputs = edges + len(graph.home)
    return Layout(
        records, ports[:edges], ports[edges:inputs], ports[inputs:], offsets, sweep, forward, in_trees, *sizes
    )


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
) -> tuple[Ints, Ints, Ints, Ints, tuple[int, int, int, int, int, int, float]]:
    clusters, messages, inputs = len(start) - 1, len(ends), len(ends) + len(home)
    sizes, smallest, widest, largest = ints(clusters, 1), ints(len(cards), -1), 0, 1
    for c in range(clusters):
        for slot in range(start[c], start[c + 1]):
            sizes[c] *= cards[members[slot]]
        widest, largest = max(widest, start[c + 1] - start[c]), max(largest, sizes[c])
        for slot in range(start[c], start[c + 1]):
            if smallest[members[slot]] < 0 or sizes[c] < sizes[smallest[members[slot]]]:
                smallest[members[slot]] = c

    ports, sweep = ints(PORT * (inputs + len(cards)), 0), ints(messages, 0)
    offsets, places, placed, entries = ints(clusters, -1), ints(clusters, 0), 0, 0
    records, used, known = ints(256, 0), 0, ints(2 * _KNOWN_SHAPES, 0)
    shape, strides, header, alone = ints(widest, 0), ints(widest, 0), ints(walks.HEADER, 0), ints(1, 0)
    stride_of = ints(len(cards), 0)
    small_offset, largest_small, longest_row, work, log_sizes = 0, 0, 0, 0, 0.0
    for number in range(inputs + len(cards)):
        if number < messages:
            message = forward[number >> 1] ^ (number & 1)
            c, scope = ends[message], separators
            low, high = separator_start[message >> 1], separator_start[(message >> 1) + 1]
            sweep[messages - 1 - (number >> 1) if number & 1 else number >> 1] = number
        elif number < inputs:
            c, scope = home[number - messages], scopes
            low, high = scope_start[number - messages], scope_start[number - messages + 1]
        else:
            c, scope, low, high, alone[0] = smallest[number - inputs], alone, 0, 1, number - inputs
        if offsets[c] < 0:
            offsets[c], places[c] = entries, placed
            entries, placed = entries + sizes[c], placed + 1

        # Tables of one small shape share a walk. The key spells the shape out, or is 0 if that is too long.
        axes, size = start[c + 1] - start[c], 1
        for k in range(high - 1, low - 1, -1):
            stride_of[scope[k]], size = size, size * cards[scope[k]]
        key = size if 0 < axes <= 4 and size < 64 else 0
        for axis in range(axes):
            v = members[start[c] + axis]
            shape[axis], strides[axis] = cards[v], stride_of[v]
            key = (key * 128 + cards[v]) * 64 + stride_of[v] if key and cards[v] < 128 else 0
        for k in range(low, high):
            stride_of[scope[k]] = 0
        slot = 2 * (key % _KNOWN_SHAPES)
        if key == 0 or known[slot] != key:
            outer = choose_row(shape, strides, axes, size, header)
            records = with_room(records, used + record_length(header))
            for k in range(walks.HEADER):
                records[used + k] = header[k]
            write_walk(shape, strides, axes, outer, at(records, used))
            known[slot], known[slot + 1] = key, used
            used, longest_row = used + record_length(header), max(longest_row, header[walks.WIDTH])

        if number < messages:
            work += 2 * (sizes[c] + size)
            if not number & 1:
                small_offset, entries, log_sizes = entries, entries + size, log_sizes + math.log(size)
                entries += size if number >= 2 * in_trees else 0
        elif number in (messages, inputs):
            small_offset = 0
        port = at(ports, PORT * number)
        port[TABLE], port[PLACE] = offsets[c], places[c]
        port[WALK], port[SMALL] = known[slot + 1], small_offset
        if number >= messages:
            small_offset += size
        if not messages <= number < inputs:
            largest_small = max(largest_small, size)
    counts = entries, largest, largest_small, longest_row, work, small_offset, log_sizes
    return records, ports, offsets, sweep, counts
