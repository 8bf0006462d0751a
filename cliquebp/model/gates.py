"""Noisy-max gates, which include noisy-OR, OR and AND; parity gates; and how they become plain factors."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cliquebp._support.arrays import Floats, Ints, row_numbers, starts
from cliquebp.model.factors import Factors

# A gate whose table would be larger than this becomes a chain.
LARGEST_TABLE = 256


@dataclass(frozen=True, eq=False)
class Gate:
    """Each parent draws a state of the child, so does the leak, and the child takes the highest draw.

    ``effects[i][x, y]`` is the probability that parent ``i`` in state ``x`` draws ``y``, and ``leak[y]``
    that the leak does. The highest state is the last one, or the first if ``descending``.
    """

    effects: Sequence[Floats]
    leak: Floats
    descending: bool = False

    @property
    def entries(self) -> int:
        """The size of the full table."""
        return math.prod(map(len, self.effects)) * len(self.leak)

    def fits(self, largest: int) -> bool:
        return not self.effects or (len(self.effects) <= 30 and self.entries <= largest)

    def table(self) -> Floats:
        """The full table: an axis per parent, then the child.

        Sums and products of positive terms only: a difference of cumulative sums would round a tiny
        probability to zero.
        """
        rising = slice(None, None, -1 if self.descending else 1)
        table = self.leak[rising]
        for effect in self.effects:
            draw, before = effect[:, rising], table[..., None, :]
            table = before * draw.cumsum(axis=-1)
            table[..., 1:] += before.cumsum(axis=-1)[..., :-1] * draw[:, 1:]
        return table[..., rising]

    def sound_table(self) -> Floats | None:
        """The full table, unless an entry would underflow to a false zero."""
        try:
            with np.errstate(under="raise"):
                return self.table()
        except FloatingPointError:
            return None

    def links(self) -> list[Floats]:
        """The tables of a chain that takes in one parent at a time, with the highest draw so far as state.

        The leak comes last, so that the helper variables of a gate with certain effects are certain too.
        """
        identity = np.eye(len(self.leak))
        silent = identity[-1 if self.descending else 0]
        middle = [
            type(self)([identity, effect], silent, self.descending).table() for effect in self.effects[1:]
        ]
        return [self.effects[0], *middle, Gate([identity], self.leak, self.descending).table()]

    def log_probability(self, states: Ints) -> float:
        """ln P(child | parents) at these states of the parents and then the child, in linear time."""
        rising = slice(None, None, -1 if self.descending else 1)
        draws = np.array([*map(np.ndarray.__getitem__, self.effects, states[:-1]), self.leak])[:, rising]
        level = range(len(self.leak))[rising].index(states[-1])
        with np.errstate(divide="ignore"):
            equal, below = np.log(draws[:, level]), np.log(draws[:, :level].sum(axis=1))
        # Sum over the first draw that reaches the level: those before stay below, those after do not pass it.
        before = np.concatenate([[0], below[:-1]]).cumsum()
        after = np.concatenate([np.logaddexp(equal, below)[1:], [0]])[::-1].cumsum()[::-1]
        return float(np.logaddexp.reduce(before + equal + after))

    def log_conditionals(self, states: Ints) -> Floats:
        """``log_probability`` for each state of each parent and then of the child, the others staying put.

        P(y) = F(y) − F(y − 1), where F is the product of the draws' cumulative distributions.
        """
        rising = slice(None, None, -1 if self.descending else 1)
        draws = np.concatenate([*self.effects, [self.leak]])[:, rising]
        start = starts([*map(len, self.effects), 1])
        chosen, within = start[:-1] + np.append(states[:-1], 0), draws.cumsum(axis=1)
        with np.errstate(divide="ignore"):
            # For each draw and level: ln F(y), and ln F(y − 1) / F(y).
            logs = np.stack([np.log(within), np.log1p(-draws / np.where(within > 0, within, 1))])
            level = logs[:, :, range(len(self.leak))[rising].index(states[-1])]
            padded = np.pad(level[:, chosen], [(0, 0), (1, 1)])
            others = padded.cumsum(axis=1)[:, :-2] + padded[:, ::-1].cumsum(axis=1)[:, -3::-1]
            parents = (others[:, row_numbers(start)] + level)[:, :-1]
            total, ratio = np.hstack([parents, logs[:, chosen].sum(axis=1)[:, rising]])
            return total + np.log(-np.expm1(ratio))

    @property
    def has_certain_effects(self) -> bool:
        return all(np.count_nonzero(effect) == len(effect) for effect in self.effects)


class Parity(Gate):
    """Each parent draws off or on for certain, and the child is on if an odd number of them draw on."""

    def fits(self, largest: int) -> bool:
        """Messages through a chain cost less than through a table, from five parents on."""
        return len(self.effects) < 5 and super().fits(largest)

    def table(self) -> Floats:
        table = self.leak
        for effect in self.effects:
            table = table[..., None, :] * effect[:, :1] + table[..., None, ::-1] * effect[:, 1:]
        return table

    def log_probability(self, states: Ints) -> float:
        return float(self.log_conditionals(states)[states[-1] - 2])

    def log_conditionals(self, states: Ints) -> Floats:
        draws = np.concatenate([*self.effects, np.eye(2)])[:, 1]
        start = starts([*map(len, self.effects), 2])
        chosen = draws[start[:-1] + states]
        return np.where((chosen.sum() - chosen[row_numbers(start)] + draws) % 2, -np.inf, 0.0)


def unroll(cpts: Factors, gates: Mapping[int, Gate], largest: Mapping[int, int]) -> Factors:
    """Plain factors for a net whose ``gates`` have scopes but no tables in ``cpts``.

    A gate becomes one table of up to ``largest[child]`` entries, or else a chain through nameless helper
    variables, which are numbered after the net's own.
    """
    helper_cards: list[int] = []
    scopes: list[list[int]] = []
    tables: list[Floats] = []
    for child, gate in gates.items():
        *parents, _ = scope = cpts.scope(child).tolist()
        if gate.fits(largest[child]) and (table := gate.sound_table()) is not None:
            scopes.append(scope)
            tables.append(table)
            continue
        first = len(cpts.cards) + len(helper_cards)
        helper_cards += [len(gate.leak)] * len(parents)
        scopes.append([parents[0], first])
        scopes += [[helper, parent, helper + 1] for helper, parent in enumerate(parents[1:], first)]
        scopes.append([first + len(parents) - 1, child])
        tables += gate.links()
    cards: Ints = np.concatenate([cpts.cards, np.array(helper_cards, np.int64)])
    return cpts.take(np.flatnonzero(np.diff(cpts.table_start))).extend(Factors.of(cards, scopes, tables))
