"""The clique graph without triangulation: a cluster per maximal family, and one tree per variable."""

import numpy as np

from cliquebp._support.arrays import Ints
from cliquebp._support.jit import compiled, floats, inlined, ints, prefetch, prefetch_through, room
from cliquebp.graph.cluster_graph import ClusterGraph
from cliquebp.graph.scopes import Scopes, occurrences, owners, with_room

# A cluster looks for large overlaps among the first holders of each of its variables, not among all pairs.
NEIGHBOURS = 32


def clique_graph(factors: Scopes) -> ClusterGraph:
    start, members, home, crowded = _maximal_scopes(*factors)
    clusters = Scopes(factors.cards, start, members)
    if crowded:
        order = cardinality_order(*clusters)
        clusters, home = clusters.take(order), np.argsort(order)[home]
    return ClusterGraph(factors, clusters, *connect(clusters, maximal=True), home)


def connect(clusters: Scopes, maximal: bool = False) -> tuple[Scopes, Ints]:
    """Separators and edge ends that give each variable a maximum spanning tree over its clusters.

    If they are ``maximal``, a cluster of two variables is known to share at most one with any other.
    """
    start, members, ends = _spanning_trees(*clusters, 3 if maximal else 2)
    return Scopes(clusters.cards, start, members), ends


@compiled
def _maximal_scopes(cards: Ints, start: Ints, members: Ints) -> tuple[Ints, Ints, Ints, bool]:
    """The scopes that no other contains, then one for each variable in no scope; and each factor's home.

    The last result says whether ``NEIGHBOURS`` could hide an overlap of two or more variables.
    """
    count = len(start) - 1
    first, slots = occurrences(members, len(cards))
    owner, marked, cover = owners(start), ints(len(cards), -1), ints(count, -1)
    cluster_start, cluster_members = room(count + len(cards) + 1), room(len(members) + len(cards))
    cluster_start[0] = 0
    home, clusters, used, crowded = ints(count, 0), 0, 0, False
    for f in range(count):
        size, low, high, popular = start[f + 1] - start[f], 0, len(members) + 1, 0
        if size == 0:
            continue
        for slot in range(start[f], start[f + 1]):
            v = members[slot]
            marked[v] = f
            prefetch_through(slots, first, members, slot)
            popular += first[v + 1] - first[v] > NEIGHBOURS
            if first[v + 1] - first[v] < high - low:
                low, high = first[v], first[v + 1]
        for k in range(low, high):  # A cover holds the rarest variable too.
            g = owner[slots[k]]
            if start[g + 1] - start[g] > size - (g < f):
                shared = 0
                for slot in range(start[g], start[g + 1]):
                    shared += marked[members[slot]] == f
                if shared == size:
                    cover[f] = g
                    break
        if cover[f] < 0:
            crowded |= size > 2 and popular > 1
            for slot in range(start[f], start[f + 1]):
                cluster_members[used] = members[slot]
                used += 1
            home[f] = clusters
            clusters += 1
            cluster_start[clusters] = used
    for f in range(count):
        g = f
        while cover[g] >= 0:
            g = cover[g]
        home[f] = home[g]
    for v in range(len(cards)):
        if first[v] == first[v + 1]:
            cluster_members[used] = v
            used += 1
            clusters += 1
            cluster_start[clusters] = used
    return cluster_start[: clusters + 1], cluster_members[:used], home, crowded


@compiled
def cardinality_order(cards: Ints, start: Ints, members: Ints) -> Ints:
    """Maximum cardinality search: next comes the cluster with the most variables already seen.

    If the clusters have a junction tree, then in this order each has its parent among the first holders of
    its variables (Tarjan and Yannakakis, 1984), so the limit of ``NEIGHBOURS`` loses nothing.
    """
    count = len(start) - 1
    first, slots = occurrences(members, len(cards))
    owner, seen, known = owners(start), ints(len(cards), 0), ints(count, 0)
    # One stack of clusters for each number of seen variables. A cluster's older entries go stale.
    top, below, waiting = ints(len(cards) + 1, -1), ints(len(members), 0), ints(len(members), 0)
    order, done, level, pushed, fresh = ints(count, 0), 0, 0, 0, 0
    while done < count:
        if level == 0:
            cluster = fresh
            fresh += 1
        elif top[level] < 0:
            level -= 1
            continue
        else:
            cluster, top[level] = waiting[top[level]], below[top[level]]
        if known[cluster] != level:
            continue
        order[done], known[cluster] = cluster, -1
        done += 1
        for slot in range(start[cluster], start[cluster + 1]):
            v = members[slot]
            if not seen[v]:
                seen[v] = 1
                for k in range(first[v], first[v + 1]):
                    other = owner[slots[k]]
                    if known[other] >= 0:
                        known[other] += 1
                        waiting[pushed], below[pushed], top[known[other]] = other, top[known[other]], pushed
                        level = max(level, known[other])
                        pushed += 1
    return order


@inlined
def _join(parent: Ints, a: int, b: int) -> bool:
    """Unite the sets of ``a`` and ``b``, and say whether they were apart. A root holds minus its size."""
    root = a
    while parent[root] >= 0:
        root = parent[root]
    other = b
    while parent[other] >= 0:
        other = parent[other]
    if root == other:
        return False
    if parent[root] > parent[other]:
        root, other = other, root
    parent[root] += parent[other]
    parent[other] = root
    return True


@compiled
def _spanning_trees(cards: Ints, start: Ints, members: Ints, shortest: int) -> tuple[Ints, Ints, Ints]:
    """Kruskal's algorithm for all variables at once, on one list of pairs ranked by overlap."""
    count = len(start) - 1
    first, slots = occurrences(members, len(cards))
    owner, slot_of, met = owners(start), ints(len(cards), -1), ints(count, -1)
    pairs, listed, widest = ints(64, 0), 0, 0
    for c in range(count):
        if start[c + 1] - start[c] < shortest:
            continue
        for slot in range(start[c], start[c + 1]):
            slot_of[members[slot]] = slot
        for slot in range(start[c], start[c + 1]):
            low = first[members[slot]]
            for k in range(low, low + NEIGHBOURS):
                other, shared = owner[slots[k]], 0
                if other == c:
                    break
                if met[other] != c:
                    met[other] = c
                    for theirs in range(start[other], start[other + 1]):
                        shared += slot_of[members[theirs]] >= start[c]
                if shared > 1:
                    pairs = with_room(pairs, listed + 3)
                    pairs[listed], pairs[listed + 1], pairs[listed + 2] = other, c, shared
                    listed, widest = listed + 3, max(widest, shared)

    parent, edges, used = ints(len(members), -1), 0, 0
    ends, separator_start, separators = room(2 * len(members)), room(len(members) + 1), room(len(members))
    separator_start[0] = 0
    for overlap in range(widest, 1, -1):
        for p in range(0, listed, 3):
            if pairs[p + 2] == overlap:
                a, b = pairs[p], pairs[p + 1]
                for slot in range(start[a], start[a + 1]):
                    for theirs in range(start[b], start[b + 1]):
                        if members[slot] == members[theirs] and _join(parent, slot, theirs):
                            separators[used] = members[slot]
                            used += 1
                if used > separator_start[edges]:
                    ends[2 * edges], ends[2 * edges + 1], separator_start[edges + 1] = a, b, used
                    edges += 1
    # What is still apart meets at the variable's smallest cluster, where a message costs least.
    entries = floats(count, 1.0)
    for slot in range(len(members)):
        entries[owner[slot]] *= cards[members[slot]]
    for v in range(len(cards)):
        hub = slots[first[v]]
        for k in range(first[v], first[v + 1]):
            prefetch_through(entries, owner, slots, k)
            prefetch(parent, slots, k)
            if entries[owner[slots[k]]] < entries[owner[hub]]:
                hub = slots[k]
        for k in range(first[v], first[v + 1]):
            if _join(parent, hub, slots[k]):
                ends[2 * edges], ends[2 * edges + 1], separators[used] = owner[hub], owner[slots[k]], v
                used, edges = used + 1, edges + 1
                separator_start[edges] = used
    return separator_start[: edges + 1], separators[:used], ends[: 2 * edges]
