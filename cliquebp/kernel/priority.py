"""Residual belief propagation: the schedule that passes the message with the largest residual first."""

import heapq

from cliquebp._support.jit import compiled, ints
from cliquebp.graph.scopes import occurrences
from cliquebp.kernel.arithmetic.numbers import watch_range
from cliquebp.kernel.passes import Settings, State, pass_messages, stayed_in_range
from cliquebp.kernel.semirings import Semiring
from cliquebp.kernel.strides import PLACE


@compiled
def pass_by_priority(semiring: Semiring, settings: Settings, state: State) -> tuple[float, bool]:
    """Pass as many messages as one sweep has. Returns the residual, and false if a float left its range.

    A message's residual is estimated without computing it, by how much its source has changed since it was
    last passed (Sutton and McCallum, 2007).
    """
    watch_range()
    count, chosen = len(state.to_separators), ints(1, 0)
    source = ints(count, 0)
    for m in range(count):
        source[m] = state.to_separators[m, PLACE]
    first, outgoing = occurrences(source, len(state.changes) - count)
    passed_on, received = state.changes[:count], state.changes[count:]
    heap = [(passed_on[m] - received[source[m]], m) for m in range(count)]
    heapq.heapify(heap)
    passed, worst = 0, 0.0
    while heap and passed < count and stayed_in_range(state.tables):
        key, m = heapq.heappop(heap)
        if key != passed_on[m] - received[source[m]] or -key <= settings.negligible:
            continue
        chosen[0], passed, target = m, passed + 1, source[m ^ 1]
        worst = max(worst, pass_messages(semiring, settings, chosen, state, None))
        heapq.heappush(heap, (passed_on[m] - received[source[m]], m))
        for k in range(first[target], first[target + 1]):
            heapq.heappush(heap, (passed_on[outgoing[k]] - received[target], outgoing[k]))
    return worst / (1 - settings.damping), stayed_in_range(state.tables)
