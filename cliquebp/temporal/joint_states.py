"""A discrete dynamic net as a hidden Markov model, whose states are the joint states of a step's *core*.

The core is all but the leaves: variables with no children, and no parent in the previous step.
"""

import math
from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np

from cliquebp._support.arrays import Floats, Ints, starts
from cliquebp.inference.chains.tables import Passes
from cliquebp.kernel.arithmetic import wide
from cliquebp.model.nets import BayesNet
from cliquebp.model.slices import Slices, previous
from cliquebp.temporal.factored import FactoredChain
from cliquebp.temporal.readings import Readings
from cliquebp.temporal.results import Found

# Beyond these a step costs less on a junction tree, which keeps its tables apart.
_MOST_STATES, _MOST_EMISSIONS = 2048, 2**24


class JointChain:
    def __init__(self, slices: Slices, also: Iterable[Hashable] = ()) -> None:
        """``also`` are leaves that must be in the core."""
        assert isinstance(slices.first, BayesNet) and isinstance(slices.step, BayesNet)
        self._names, self._nets, self._cards = slices.names, (slices.first, slices.step), slices.names.cards()
        self._slices = slices
        carried = {
            v
            for v, name in enumerate(slices.variables)
            if any(isinstance(p, previous) for p in slices.step.parents(name))
        }
        self._core = sorted(carried | slices.with_children | set(map(slices.names.position, also)))
        self.size = math.prod(self._cards[self._core].tolist())
        wide_gates = any(gate.entries > 2**16 for net in self._nets for gate in net.gates.values())
        self.fits = (
            self.size <= _MOST_STATES and self.size * self._cards.sum() <= _MOST_EMISSIONS and not wide_gates
        )
        # Each variable has rows of emissions in each slice: for no reading, for its likeliest, and for each
        # state.
        self._row = starts(np.tile(self._cards + 2, 2))[:-1].reshape(2, -1) + 2

    def filter(self, readings: Readings) -> Found:
        return self._found(
            readings, *self._passes.beliefs(self.log_start, self.seen(readings), False), "forward pass"
        )

    def smooth(self, readings: Readings) -> Found:
        return self._found(
            readings, *self._passes.beliefs(self.log_start, self.seen(readings), True), "forward-backward"
        )

    def advance(self, readings: Readings, message: Any) -> tuple[Found, Any]:
        is_first, message = message is None, (self.log_start if message is None else message).copy()
        logs = np.empty((1, self.size))
        log_z = self._passes.in_logs(1, message, self.seen(readings, is_first), logs)
        return Found(
            partial(self.marginal, readings, wide.exponentials(logs), is_first), log_z, "forward pass"
        ), message

    def most_probable(self, readings: Readings, summed: list[int]) -> Found:
        if set(summed) & set(self._core):  # A joint state can only be maximised as a whole.
            return FactoredChain(self._slices).most_probable(readings, summed)
        maximized = [v for v in range(len(self._cards)) if v not in self._core and v not in summed]
        path, log_weight = self._passes.best_path(self.log_start, self.seen(readings, True, maximized))
        return Found(partial(self._states, readings, path), log_weight, "Viterbi")

    def assignments(self) -> Iterator[dict[Hashable, Hashable]]:
        """The labels that each joint state stands for."""
        for labels in product(*(self._names.states[v] for v in self._core)):
            yield {self._names.names[v]: label for v, label in zip(self._core, labels, strict=True)}

    def _found(self, readings: Readings, beliefs: Floats, log_z: float, method: str) -> Found:
        return Found(partial(self.marginal, readings, beliefs, True), log_z, method)

    def marginal(self, readings: Readings, beliefs: Floats, is_first: bool, v: int) -> Floats:
        if self._core == [v]:
            return beliefs.copy()
        values = _mixed(beliefs, self._given_core[1][v])
        values[0] = _mixed(beliefs[0], self._given_core[not is_first][v])
        if v in readings.columns:
            seen = np.flatnonzero(readings.columns[v] >= 0)
            values[seen] = 0
            values[seen, readings.columns[v][seen]] = 1
        return values

    def _states(self, readings: Readings, path: Ints, v: int) -> Ints:
        states = self._given_core[1][v].argmax(axis=1)[path]
        states[0] = self._given_core[0][v][path[0]].argmax()
        return (
            np.where(readings.columns[v] >= 0, readings.columns[v], states)
            if v in readings.columns
            else states
        )

    def seen(self, readings: Readings, is_first: bool = True, maximized: list[int] | None = None) -> Ints:
        variables = sorted({*readings.columns, *(maximized or [])}) or [0]
        seen = np.empty((readings.steps, len(variables)), np.int64)
        for column, v in zip(seen.T, variables, strict=True):
            states = readings.columns.get(v, -1)
            column[:] = self._row[1, v] + (
                np.where(states < 0, -2, states) if v in (maximized or []) else states
            )
        seen[0] += (self._row[0] - self._row[1])[variables] * is_first
        return seen

    @cached_property
    def _digits(self) -> dict[Any, Ints]:
        """For each variable of the core, its state in each joint state: the previous step's down a column."""
        digits, stride = {}, self.size
        for v in self._core:
            stride //= self._cards[v]
            states, name = np.arange(self.size) // stride % self._cards[v], self._names.names[v]
            digits[name], digits[previous(name)] = states, states[:, None]
        return digits

    def _rows(self, net: BayesNet, v: int, *own: Ints) -> Floats:
        name = self._names.names[v]
        return net.table(name)[(*(self._digits[parent] for parent in net.parents(name)), *own)]

    def _log_core(self, net: BayesNet, shape: tuple[int, ...]) -> Floats:
        logs = (wide.logs(self._rows(net, v, self._digits[self._names.names[v]])) for v in self._core)
        return sum(logs, np.zeros(shape))

    @cached_property
    def log_start(self) -> Floats:
        return self._log_core(self._nets[0], (self.size,))

    @cached_property
    def _given_core(self) -> list[list[Floats]]:
        """For each slice and variable, its distribution in each joint state."""

        def table(net: BayesNet, v: int) -> Floats:
            if v in self._core:
                return np.eye(self._cards[v])[self._digits[self._names.names[v]]]
            return np.broadcast_to(self._rows(net, v), (self.size, self._cards[v]))

        return [[table(net, v) for v in range(len(self._cards))] for net in self._nets]

    @cached_property
    def log_move(self) -> Floats:
        return self._log_core(self._nets[1], (self.size, self.size))

    @cached_property
    def log_emissions(self) -> Floats:
        rows = [
            part for own in self._given_core for x in own for part in (x.max(axis=1), np.ones(len(x)), x.T)
        ]
        return np.ascontiguousarray(wide.logs(np.vstack(rows)))

    @cached_property
    def _passes(self) -> Passes:
        return Passes(self.log_move, self.log_emissions)


def _mixed(weights: Floats, rows: Floats) -> Floats:
    """``weights @ rows``, with no zero that only underflow made."""
    values = weights @ rows
    return values if values.all() else wide.with_zeros_of(np.sign(weights) @ np.sign(rows), values)
