"""Reads one assignment off the beliefs: the best under max-product, a sample under sum-product."""

import numpy as np

from cliquebp.arrays import Floats, Ints
from cliquebp.graph.cluster_graph import ClusterGraph
from cliquebp.jit import at, compiled, ints
from cliquebp.kernel.numbers import constant, over, real, table
from cliquebp.kernel.run import Run
from cliquebp.kernel.update import SumProduct, combine
from cliquebp.kernel.walks import add_axis


def decode(graph: ClusterGraph, run: Run, rng: np.random.Generator | None = None) -> Ints:
    """A state for each variable. Clusters choose in turn, from the middle outward, so that ties agree.

    On a loopy graph the choices can conflict, and then the assignment has probability zero.
    """
    outward = run.layout.forward[::-1]
    order = np.concatenate(
        [
            np.column_stack([graph.ends[outward ^ 1], graph.ends[outward]]).ravel(),
            np.arange(len(run.layout.offsets)),
        ]
    )
    quantiles = np.ones(len(run.layout.offsets)) if rng is None else 1 - rng.random(len(run.layout.offsets))
    return _decode(run.rule, *graph.cluster_scopes, run.layout.offsets, run.state.tables, order, quantiles)


@compiled
def _decode(
    rule: SumProduct,
    cards: Ints,
    start: Ints,
    members: Ints,
    offsets: Ints,
    tables: np.ndarray,
    order: Ints,
    quantiles: Floats,
) -> Ints:
    states, candidates = ints(len(cards), -1), ints(1, 0)
    for k in range(len(order)):
        c, count = order[k], 1
        for slot in range(start[c], start[c + 1]):
            count *= cards[members[slot]] if states[members[slot]] < 0 else 1
        if count > len(candidates):
            candidates = ints(2 * count, 0)
        count, stride, known = 1, 1, 0
        for slot in range(start[c + 1] - 1, start[c] - 1, -1):
            v = members[slot]
            if states[v] < 0:
                count = add_axis(at(candidates, 0), count, cards[v], stride)
            else:
                known += states[v] * stride
            stride *= cards[v]

        belief = at(table(tables), offsets[c] + known)
        total, reached, chosen = constant(belief, 0.0), 0.0, 0
        for i in range(count):
            total = combine(rule, total, belief[candidates[i]])
        for i in range(count):
            share = real(over(belief[candidates[i]], total))
            if share > 0 and reached < quantiles[c]:
                reached, chosen = combine(rule, reached, share), candidates[i]
        for slot in range(start[c + 1] - 1, start[c] - 1, -1):
            v = members[slot]
            if states[v] < 0:
                states[v] = chosen % cards[v]
            chosen //= cards[v]
    return states
