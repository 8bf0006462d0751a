"""A product of tables, held in five flat arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cliquebp._support.arrays import Floats, Ints, ragged, starts, take_rows
from cliquebp._support.jit import Pointer, at, compiled, inlined, ints, kernel


class Factors(NamedTuple):
    """Factors over the variables ``0 .. len(cards) - 1``.

    Scopes and tables are ragged arrays with a row per factor. A table has one axis per variable of its
    scope, the last one fastest. In a Bayes net the child is the last variable of the scope.
    """

    cards: Ints
    scope_start: Ints
    scopes: Ints
    table_start: Ints
    tables: Floats

    @classmethod
    def of(cls, cards: Ints, scopes: Sequence[Sequence[int]], tables: Sequence[Floats]) -> "Factors":
        entries = np.concatenate([np.empty(0), *tables], axis=None)
        return cls(cards, *ragged(scopes), starts([table.size for table in tables]), entries)

    @property
    def size(self) -> int:
        """The number of factors."""
        return len(self.scope_start) - 1

    def scope(self, factor: int) -> Ints:
        return self.scopes[self.scope_start[factor] : self.scope_start[factor + 1]]

    def table(self, factor: int) -> Floats:
        """A read-only view of one table, with an axis per variable."""
        flat = self.tables[self.table_start[factor] : self.table_start[factor + 1]]
        table = flat.reshape(self.cards[self.scope(factor)])
        table.flags.writeable = False
        return table

    def entries_at(self, states: Ints) -> Floats:
        """Each factor's entry at an assignment, or 1 if it has no table."""
        tabled, values = self.table_start[1:] > self.table_start[:-1], np.ones(self.size)
        values[tabled] = self.tables[self.positions_at(states)[tabled]]
        return values

    def positions_at(self, states: Ints) -> Ints:
        """Where in ``tables`` each factor has its entry for an assignment."""
        return self.table_start[:-1] + _entries(*self[:3], np.array(states, np.int64))

    def strides(self) -> Ints:
        """For each variable of each scope, the step in its table from one state to the next."""
        strides, ends = np.zeros(len(self.scopes), np.int64), self.scope_start[1:]
        lengths = np.diff(self.scope_start) * (np.diff(self.table_start) > 0)
        strides[ends[lengths > 0] - 1] = 1
        for axis in range(1, lengths.max(initial=0)):
            faster = ends[lengths > axis] - axis
            strides[faster - 1] = strides[faster] * self.cards[self.scopes[faster]]
        return strides

    def take(self, chosen: Ints) -> "Factors":
        """The chosen factors alone, over the same variables."""
        scope_start, in_scopes = take_rows(self.scope_start, chosen)
        table_start, in_tables = take_rows(self.table_start, chosen)
        return Factors(self.cards, scope_start, self.scopes[in_scopes], table_start, self.tables[in_tables])

    def extend(self, more: "Factors") -> "Factors":
        """These factors and then ``more``, over the variables of ``more``."""
        return Factors(
            more.cards,
            np.concatenate([self.scope_start[:-1], more.scope_start + len(self.scopes)]),
            np.concatenate([self.scopes, more.scopes]),
            np.concatenate([self.table_start[:-1], more.table_start + len(self.tables)]),
            np.concatenate([self.tables, more.tables]),
        )


@inlined
def entry_at(cards: Ints, start: Ints, members: Ints, states: Pointer, f: int) -> int:
    """The place of an assignment within one factor's table."""
    entry, scope, card = 0, at(members, 0), at(cards, 0)
    for slot in range(start[f], start[f + 1]):
        entry = entry * card[scope[slot]] + states[scope[slot]]
    return entry


@compiled
def _entries(cards: Ints, start: Ints, members: Ints, states: Ints) -> Ints:
    entries = ints(len(start) - 1, 0)
    for f in range(len(entries)):
        entries[f] = entry_at(cards, start, members, at(states, 0), f)
    return entries


@kernel
def has_zeros(tables: Floats) -> bool:
    """Unlike numpy, it stops at the first."""
    for entry in tables:  # noqa: SIM110
        if entry == 0:
            return True
    return False


def fixing(weights: Floats, state_start: Ints, variables: Ints, kept: Ints) -> Floats:
    """Weights on states, with all states of ``variables`` ruled out but those at the positions ``kept``."""
    fixed = weights.copy()
    fixed[take_rows(state_start, variables)[1]] = 0
    fixed[kept] = weights[kept]
    return fixed
