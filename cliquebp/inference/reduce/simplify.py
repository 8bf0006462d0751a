"""Shrinks a problem before any graph is built, without changing its answer.

Evidence and zeros rule out states. Variables with one state left disappear, and so do the axes that a table
no longer depends on. In a Bayes net, nodes with nothing of interest below them sum to one and are left out.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cliquebp._support import memory
from cliquebp._support.arrays import Bools, Floats, Ints, starts
from cliquebp._support.jit import at, compiled, ints, prefetch, room
from cliquebp.errors import ImpossibleEvidenceError
from cliquebp.inference.reduce.consistency import LEFT_OUT, fill_box, new_domains, propagate
from cliquebp.kernel.arithmetic import wide
from cliquebp.model.evidence import Evidence
from cliquebp.model.factors import Factors

NO_VARIABLES = np.zeros(0, np.int64)


@dataclass(eq=False)
class Simplified:
    """A smaller problem, and the way back to the *outer* one that it came from."""

    factors: Factors
    outer_cards: Ints
    place: Ints  # For each outer variable its new number, or -1.
    states: Ints  # For each new state its position among the outer ones.
    settled: Bools  # For each outer state, whether it is the only one left.
    sources: Ints  # For each new factor the outer one that it is left of, or -1 for a variable's weights.
    log_constant: float

    @cached_property
    def outer_start(self) -> Ints:
        return starts(self.outer_cards)

    @cached_property
    def variables(self) -> Ints:
        """For each new variable its outer number."""
        return np.flatnonzero(self.place >= 0)

    def inner(self, evidence: Evidence) -> tuple[Evidence, float]:
        """Evidence on the new variables, and the log of the weight that it gives to the settled states."""
        variables, log_settled = (
            self.place[evidence.variables],
            wide.logs(evidence.weights[self.settled]).sum(),
        )
        return Evidence(variables[variables >= 0], evidence.weights[self.states]), log_settled

    def expand(self, marginals: Floats) -> Floats:
        """The outer problem's marginals from the new one's. The last axis runs over states."""
        full = np.empty((*marginals.shape[:-1], len(self.settled)))
        full[:] = self.settled
        full[..., self.states] = marginals
        return full

    def expand_joint(self, variables: Sequence[int], table: Floats) -> Floats:
        """The joint of outer ``variables`` from that of those among them that are left."""
        alive, start = self.expand(np.ones(len(self.states))), self.outer_start
        masks = [alive[start[v] : start[v + 1]] > 0 for v in variables]
        full = np.zeros([len(mask) for mask in masks])
        full[np.ix_(*masks)] = table.reshape([mask.sum() for mask in masks])
        return full

    def assignment(self, states: Ints) -> Ints:
        """The outer problem's assignment from the new one's. A variable that was left out gets state 0."""
        chosen = np.append(
            np.flatnonzero(self.settled), self.states[starts(self.factors.cards)[:-1] + states]
        )
        owners, full = np.searchsorted(self.outer_start, chosen, "right") - 1, np.zeros_like(self.place)
        full[owners] = chosen - self.outer_start[owners]
        return full


class Unchanged(Simplified):
    """A problem as it is. A plain query needs none of the maps, so they are made when asked for."""

    def __init__(self, factors: Factors) -> None:
        self.factors, self.outer_cards, self.log_constant = factors, factors.cards, 0.0

    place = property(lambda self: np.arange(len(self.outer_cards)))
    states = property(lambda self: np.arange(self.outer_start[-1]))
    settled = property(lambda self: np.zeros(self.outer_start[-1], bool))
    sources = property(lambda self: np.arange(self.factors.size))

    def inner(self, evidence: Evidence) -> tuple[Evidence, float]:
        return evidence, 0.0

    def expand(self, marginals: Floats) -> Floats:
        return marginals

    def assignment(self, states: Ints) -> Ints:
        return states


def simplify(factors: Factors, weights: Floats, barren: Ints = NO_VARIABLES) -> Simplified:
    """The product of ``factors`` and ``weights``, without the variables that ``barren`` marks, if given."""
    memory.require(8 * len(factors.tables), "a copy of this model's tables")
    settled = np.zeros(len(weights), bool)
    arrays, (place, states, sources), log_constant = _simplify(factors, weights, barren, settled)
    if log_constant == -math.inf:
        raise ImpossibleEvidenceError
    return Simplified(Factors(*arrays), factors.cards, place, states, settled, sources, log_constant)


@compiled
def _simplify(
    factors: Factors, weights: Floats, barren: Ints, settled: Bools
) -> tuple[tuple[Ints, Ints, Ints, Ints, Floats], tuple[Ints, Ints, Ints], float]:
    cards, scope_start, scopes, _, tables = factors
    domains, count = new_domains(factors, weights, barren), len(scope_start) - 1
    live, box = domains.live, at(domains.box, 0)
    log_constant = -math.inf if propagate(factors, domains) >= 0 else 0.0

    new_cards, place, states = room(len(cards)), ints(len(cards), -1), room(len(weights))
    new_scope_start, new_table_start = room(count + len(cards) + 1), room(count + len(cards) + 1)
    new_scopes, new_tables = room(len(scopes) + len(cards)), np.empty(len(tables) + len(weights))
    sources, new_scope_start[0], new_table_start[0] = room(count + len(cards)), 0, 0
    variables, kept, made, slots, entries = 0, 0, 0, 0, 0
    for v in range(len(cards)):
        if live[v] == 0:
            log_constant = -math.inf
        if len(barren) and barren[v]:
            continue
        flat, size = True, 0
        for state in range(domains.state_start[v], domains.state_start[v + 1]):
            if domains.alive[state] and live[v] == 1:
                settled[state] = True
                log_constant += math.log(weights[state])
            elif domains.alive[state]:
                states[kept + size], new_tables[entries + size] = state, weights[state]
                flat, size = flat and weights[state] == 1, size + 1
        if not flat:
            new_scopes[slots], sources[made] = variables, -1
            made, slots, entries = made + 1, slots + 1, entries + size
            new_scope_start[made], new_table_start[made] = slots, entries
        if size:
            place[v], new_cards[variables] = variables, size
            variables, kept = variables + 1, kept + size

    for f in range(count if log_constant > -math.inf else 0):
        if domains.status[f] == LEFT_OUT:
            continue
        collapsed = np.int64(0)
        size = inner = fill_box(factors, domains, f, collapsed)
        for slot in range(scope_start[f], scope_start[f + 1]):
            prefetch(place, scopes, slot)
            period, inner = inner, inner // live[scopes[slot]]
            block, k = 0 if inner < period else size, inner
            while block < size and tables[box[block + k]] == tables[box[block + k - inner]]:
                block, k = (block, k + 1) if k + 1 < period else (block + period, inner)
            if block < size:
                new_scopes[slots] = place[scopes[slot]]
                slots += 1
            elif inner < period:
                collapsed |= 1 << (slot - scope_start[f])
        if collapsed:
            size = fill_box(factors, domains, f, collapsed)
        if size == 1:
            log_constant += math.log(tables[box[0]])
        else:
            old, new = at(tables, 0), at(new_tables, entries)
            for k in range(size):
                new[k] = old[box[k]]
            sources[made], made, entries = f, made + 1, entries + size
            new_scope_start[made], new_table_start[made] = slots, entries
    arrays = (
        new_cards[:variables],
        new_scope_start[: made + 1],
        new_scopes[:slots],
        new_table_start[: made + 1],
        new_tables[:entries],
    )
    return arrays, (place, states[:kept], sources[:made]), log_constant
