"""Sets of variables: the scopes of factors, or the clusters of a graph."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cliquebp._support.arrays import Floats, Ints, ragged, row_numbers, take_rows
from cliquebp._support.jit import compiled, floats, helper, ints, room
from cliquebp.model.factors import Factors


class Scopes(NamedTuple):
    """A ragged array of variables, with the number of states of each variable."""

    cards: Ints
    start: Ints
    members: Ints

    @classmethod
    def of(cls, factors: Factors) -> "Scopes":
        return cls(factors.cards, factors.scope_start, factors.scopes)

    @classmethod
    def from_rows(cls, cards: Ints, rows: Sequence[Sequence[int]]) -> "Scopes":
        return cls(cards, *ragged(rows))

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.start) - 1

    def row(self, number: int) -> Ints:
        return self.members[self.start[number] : self.start[number + 1]]

    def rows(self) -> list[list[int]]:
        start, members = self.start.tolist(), self.members.tolist()
        return [members[start[i] : start[i + 1]] for i in range(self.size)]

    def entries(self) -> Floats:
        """The size of a table over each row, as floats because it may be astronomical."""
        return _entries(*self)

    def take(self, chosen: Ints) -> "Scopes":
        start, positions = take_rows(self.start, chosen)
        return Scopes(self.cards, start, self.members[positions])

    def load(self, weights: Floats) -> Floats:
        """For each variable, the total weight of the rows that hold it."""
        return np.bincount(self.members, weights[row_numbers(self.start)], len(self.cards)).astype(np.float64)

    def extend(self, more: "Scopes") -> "Scopes":
        start = np.concatenate([self.start[:-1], more.start + len(self.members)])
        return Scopes(self.cards, start, np.concatenate([self.members, more.members]))

    def holding(self, variables: Sequence[int]) -> Ints:
        """The rows that hold all of these variables."""
        hits = row_numbers(self.start)[np.isin(self.members, variables)]
        return np.flatnonzero(np.bincount(hits, minlength=self.size) == len(variables))


@compiled
def _entries(cards: Ints, start: Ints, members: Ints) -> Floats:
    entries = floats(len(start) - 1, 1.0)
    for row in range(len(entries)):
        for slot in range(start[row], start[row + 1]):
            entries[row] *= cards[members[slot]]
    return entries


@helper
def occurrences(members: Ints, count: int) -> tuple[Ints, Ints]:
    """A ragged array: for each value below ``count``, the positions in ``members`` that hold it, rising."""
    start, positions = ints(count + 1, 0), room(len(members))
    for position in range(len(members)):
        start[members[position]] += 1
    for value in range(count):
        start[value + 1] += start[value]
    for position in range(len(members) - 1, -1, -1):
        start[members[position]] -= 1
        positions[start[members[position]]] = position
    return start, positions


@helper
def owners(start: Ints) -> Ints:
    """The row of each item of a ragged array."""
    rows = room(start[-1])
    for row in range(len(start) - 1):
        for position in range(start[row], start[row + 1]):
            rows[position] = row
    return rows


@helper
def with_room(array: Ints, size: int) -> Ints:
    """``array``, or a longer copy of it if it has fewer than ``size`` entries."""
    if size <= len(array):
        return array
    longer = ints(2 * size, 0)
    for i in range(len(array)):
        longer[i] = array[i]
    return longer
