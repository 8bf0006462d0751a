"""Arc consistency: a state that some factor gives only zeros is ruled out, until nothing changes."""

from typing import NamedTuple

import numpy as np

from cliquebp._support.arrays import Floats, Ints
from cliquebp._support.jit import (
    Pointer,
    at,
    helper,
    inlined,
    ints,
    outlined,
    prefetch,
    prefetch_through,
    room,
)
from cliquebp.graph.scopes import occurrences, owners
from cliquebp.model.factors import Factors

AT_REST, WAITING, WITHOUT_ZEROS, LEFT_OUT = range(4)


class Domains(NamedTuple):
    """The states that are still possible, with the work arrays that keep them consistent."""

    state_start: Ints
    alive: Ints  # For each state, 1 or 0.
    live: Ints  # For each variable, how many of its states are alive.
    trail: Ints  # A count, then a (variable, state) pair for each removal, in order.
    first: Ints  # With ``factors_of``, a ragged array of each variable's factors.
    factors_of: Ints
    waiting: Ints  # A count, then the factors to look at again.
    status: Ints  # For each factor, one of the four below.
    box: Ints


@helper
def new_domains(factors: Factors, weights: Floats, barren: Ints) -> Domains:
    """The states of positive weight, with every factor that has a zero waiting.

    If ``barren`` is not empty, the CPTs of the variables that it marks are left out.
    """
    cards, scope_start, scopes, table_start, tables = factors
    count, largest = len(scope_start) - 1, 1
    state_start, alive, live = ints(len(cards) + 1, 0), ints(len(weights), 0), ints(len(cards), 0)
    for v in range(len(cards)):
        state_start[v + 1] = state_start[v] + cards[v]
        for state in range(state_start[v], state_start[v + 1]):
            alive[state] = weights[state] > 0
            live[v] += alive[state]
    first, factors_of = occurrences(scopes, len(cards))
    owner, waiting, status = owners(scope_start), ints(count + 1, 0), ints(count, WITHOUT_ZEROS)
    for k in range(len(factors_of)):
        factors_of[k] = owner[factors_of[k]]
    for f in range(count - 1, -1, -1):
        if len(barren) and barren[scopes[scope_start[f + 1] - 1]]:
            status[f] = LEFT_OUT
            continue
        largest = max(largest, table_start[f + 1] - table_start[f])
        for entry in range(table_start[f], table_start[f + 1]):
            if tables[entry] == 0:
                waiting[0] += 1
                waiting[waiting[0]], status[f] = f, WAITING
                break
    trail, box = room(2 * len(weights) + 1), room(largest)
    trail[0] = 0
    return Domains(state_start, alive, live, trail, first, factors_of, waiting, status, box)


@inlined
def fill_box(factors: Factors, domains: Domains, f: int, collapsed: np.int64) -> int:
    """List the positions of a factor's entries whose states are all alive, in order, and count them.

    An axis whose bit is set in ``collapsed`` keeps only its first live state.
    """
    box, count, stride = at(domains.box, 0), 1, 1
    box[0], low = factors.table_start[f], factors.scope_start[f]
    for slot in range(factors.scope_start[f + 1] - 1, low - 1, -1):
        prefetch_through(domains.alive, domains.state_start, factors.scopes, slot)
        prefetch(domains.live, factors.scopes, slot)
        v, taken, previous = factors.scopes[slot], 0, 0
        card = domains.state_start[v + 1] - domains.state_start[v]
        for state in range(card):
            if domains.alive[domains.state_start[v] + state] and not (
                taken and collapsed >> (slot - low) & 1
            ):
                step = (state - previous) * stride
                if taken:
                    last, following = at(box, (taken - 1) * count), at(box, taken * count)
                    for k in range(count):
                        following[k] = last[k] + step
                elif step:
                    for k in range(count):
                        box[k] += step
                taken, previous = taken + 1, state
        count, stride = count * taken, stride * card
    return count


@outlined
def remove(domains: Domains, v: int, state: int) -> None:
    """Rule out a state, given by its position among all states."""
    trail, waiting = domains.trail, domains.waiting
    domains.alive[state] = 0
    domains.live[v] -= 1
    trail[trail[0] + 1], trail[trail[0] + 2] = v, state
    trail[0] += 2
    for k in range(domains.first[v], domains.first[v + 1]):
        f = domains.factors_of[k]
        if domains.status[f] == AT_REST:
            waiting[0] += 1
            waiting[waiting[0]], domains.status[f] = f, WAITING


@inlined
def _any_positive(tables: Pointer, box: Pointer, blocks: int, period: int, length: int) -> bool:
    """Among the first ``length`` positions of each block."""
    for block in range(blocks):
        for k in range(block * period, block * period + length):
            if tables[box[k]] != 0:
                return True
    return False


@outlined
def propagate(factors: Factors, domains: Domains) -> int:
    """Work off the waiting factors. Returns one that has no positive entry left, or -1."""
    waiting, box, tables, failed = domains.waiting, at(domains.box, 0), at(factors.tables, 0), -1
    while waiting[0]:
        f = waiting[waiting[0]]
        waiting[0] -= 1
        if failed < 0:
            count = inner = fill_box(factors, domains, f, np.int64(0))
            if not _any_positive(tables, box, 1, count, count):
                failed = f
            for slot in range(factors.scope_start[f], factors.scope_start[f + 1] if failed < 0 else 0):
                v = factors.scopes[slot]
                period, inner, slab = inner, inner // domains.live[v], 0
                blocks = count // period
                for state in range(domains.state_start[v], domains.state_start[v + 1]):
                    if domains.alive[state]:
                        if not _any_positive(tables, at(box, slab), blocks, period, inner):
                            remove(domains, v, state)
                        slab += inner
        domains.status[f] = AT_REST
    return failed
