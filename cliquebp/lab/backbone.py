"""The backbone of a 2-SAT formula: the literals that hold in every solution.

A clause (a b) is two implications, ¬a → b and ¬b → a. A literal is in the backbone exactly if its opposite
implies a contradiction. Probing each literal afresh is quadratic on a chain, so literals are probed along a
forest of implications, each on top of the consequences of its parent.
"""

from typing import NamedTuple

import numpy as np

from cliquebp import progress
from cliquebp.arrays import Bools, Ints
from cliquebp.errors import ImpossibleEvidenceError
from cliquebp.jit import inlined, kernel

# Implications to follow before Python sees Ctrl-C.
_SLICE = 10_000_000


class _Graph(NamedTuple):
    """Implications without cycles: a node is a set of equivalent literals."""

    start: Ints
    implied: Ints
    opposite: Ints


def backbone(variables: int, clauses: Ints) -> Bools:
    """For each literal, whether it is forced. Raises ``ImpossibleEvidenceError`` if there is no solution.

    Each row of ``clauses`` is two literals; the literal ``2v + x`` says that variable ``v`` is ``x``.
    """
    from scipy.sparse import csgraph, csr_array

    def matrix(size: int, sources: Ints, targets: Ints) -> csr_array:
        return csr_array((np.ones(len(sources), bool), (sources, targets)), shape=(size, size))

    sources, targets = (clauses ^ 1).ravel(), clauses[:, ::-1].ravel()
    count, node = csgraph.connected_components(matrix(2 * variables, sources, targets), connection="strong")
    if (node[::2] == node[1::2]).any():
        raise ImpossibleEvidenceError
    between = node[sources] != node[targets]
    edges = matrix(count, node[sources[between]], node[targets[between]])
    opposite = np.empty(count, np.int64)
    opposite[node] = node[np.arange(2 * variables) ^ 1]
    graph = _Graph(edges.indptr.astype(np.int64), edges.indices.astype(np.int64), opposite)

    order, children = np.empty(count, np.int64), np.empty(count + 1, np.int64)
    _forest(graph, np.bincount(graph.implied, minlength=count), order, children)
    work, forced = np.zeros((5, count + 1), np.int64), np.zeros(count, np.int64)
    roots = pending = int(children[0])
    work[0, :roots] = np.arange(roots)
    while pending := _probe(graph, order, children, work, pending, forced):
        progress.report("finding forced variables", max(0, 1 - pending / roots))
    return forced[node] > 0


@kernel
def _forest(graph: _Graph, unmet: Ints, order: Ints, children: Ints) -> None:
    """Fill ``order`` topologically, counting down ``unmet``, the number of implications into each node.

    A node's parent is the one at the end of the longest path into it. The children of ``order[k]`` are
    ``order[children[k]:children[k + 1]]``, and the roots come before all children.
    """
    end = 0
    for node in range(len(order)):
        if unmet[node] == 0:
            order[end] = node
            end += 1
    for k in range(len(order)):
        children[k] = end
        for edge in range(graph.start[order[k]], graph.start[order[k] + 1]):
            unmet[graph.implied[edge]] -= 1
            if unmet[graph.implied[edge]] == 0:
                order[end] = graph.implied[edge]
                end += 1
    children[len(order)] = end


@inlined
def _assume(graph: _Graph, node: int, holds: Ints, trail: Ints, forced: Ints) -> tuple[bool, int]:
    """Mark ``node`` and its consequences in ``holds``, and add them to ``trail``, whose length is last in it.

    Returns whether they are consistent, and the number of steps taken.
    """
    done, steps = trail[-1], 1
    edge = last = np.int64(0)
    while True:
        if holds[graph.opposite[node]]:
            return False, steps
        if not (holds[node] or forced[node]):
            holds[node], trail[trail[-1]] = 1, node
            trail[-1] += 1
        while edge == last:
            if done == trail[-1]:
                return True, steps
            edge, last = graph.start[trail[done]], graph.start[trail[done] + 1]
            done += 1
        node, edge, steps = graph.implied[edge], edge + 1, steps + 1


@kernel
def _probe(graph: _Graph, order: Ints, children: Ints, work: Ints, pending: int, forced: Ints) -> int:
    """Walk the forest depth first for a slice of time, marking ``forced``. Returns the new ``pending``.

    A parent implies its child, so to deny the child is to deny the parent as well. ``work`` starts with a
    stack of ``pending`` positions in ``order``, and the length of the trail that each builds on.
    """
    stack, bases, holds, trail, proved = work[0], work[1], work[2], work[3], work[4]
    spent = 0
    while pending and spent < _SLICE:
        pending -= 1
        k = stack[pending]
        while trail[-1] > bases[pending]:
            trail[-1] -= 1
            holds[trail[trail[-1]]] = 0
        if forced[order[k]]:
            continue
        consistent, steps = _assume(graph, graph.opposite[order[k]], holds, trail, forced)
        spent += steps
        if consistent:
            for child in range(children[k], children[k + 1]):
                stack[pending], bases[pending] = child, trail[-1]
                pending += 1
        else:
            _assume(graph, order[k], forced, proved, forced)
    return pending
