"""The names of a model's variables and states, and their positions."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Protocol

import numpy as np

from cliquebp._support.arrays import Ints
from cliquebp.errors import EvidenceError, ModelError, choices

States = tuple[Hashable, ...]


class Variables:
    """Named variables, each with its state labels.

    Results list the first ``shown`` of them. The rest are hidden, such as the clause nodes of a formula:
    a query can still name them.
    """

    def __init__(self, names: Iterable[Hashable], states: Sequence[States], shown: int | None = None) -> None:
        self.names = tuple(names)
        self.states = states
        self.shown_count = len(states) if shown is None else shown

    @cached_property
    def shown(self) -> tuple[Hashable, ...]:
        return self.names[: self.shown_count]

    @classmethod
    def checked(
        cls, names: Iterable[Hashable], states: Iterable[Iterable[Hashable]], shown: int | None = None
    ) -> "Variables":
        """Variables from a user's input: names and labels must be hashable and distinct."""
        names = cls.continuous(names).names
        labels = [checked_states(name, own) for name, own in zip(names, states, strict=True)]
        return cls(names, labels, shown)

    @classmethod
    def continuous(cls, names: Iterable[Hashable]) -> "Variables":
        """Checked names, with no states."""
        names = tuple(names)
        if not names:
            raise ModelError("the model has no variables")
        _require_distinct(names, "the model", "variable")
        return cls(names, [()] * len(names))

    def __len__(self) -> int:
        return len(self.states)

    @cached_property
    def positions(self) -> dict[Hashable, int]:
        return dict(zip(self.names, range(len(self.names)), strict=True))

    def cards(self) -> Ints:
        """The number of states of each variable."""
        return np.fromiter(map(len, self.states), np.int64, len(self.states))

    def position(self, name: Hashable) -> int:
        try:
            return self.positions[name]
        except (KeyError, TypeError):
            raise EvidenceError(f"unknown variable {name!r}; {choices(name, self.shown)}") from None

    def state_position(self, variable: int, state: object) -> int:
        return state_position(self.names[variable], self.states[variable], state)


class Named(Protocol):
    """A model of any kind."""

    names: Variables


def is_missing(value: object) -> bool:
    """Whether a value is ``None``, a NaN, or pandas' ``NA`` or ``NaT``."""
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def find_label(labels: Sequence[Hashable], value: object) -> int | None:
    """The position of a value among labels, if it is one of them."""
    if isinstance(value, np.ndarray) and value.ndim:
        return None
    try:
        return labels.index(value)
    except (ValueError, TypeError):
        # A NaN equals no other, and pandas' NA refuses to be compared.
        if not is_missing(value):
            return None
        return next((i for i, x in enumerate(labels) if is_missing(x) and str(x) == str(value)), None)


def state_position(name: Hashable, states: States, state: object) -> int:
    if (position := find_label(states, state)) is None:
        raise EvidenceError(no_such_state(name, states, state))
    return position


def no_such_state(name: Hashable, states: Sequence[Hashable], state: object) -> str:
    return f"{name!r} has no state {state!r}; {choices(state, states)}"


def checked_states(name: Hashable, states: Iterable[Hashable]) -> States:
    if isinstance(states, str | set | frozenset) or not isinstance(states, Iterable):
        raise ModelError(f"{name!r}: give its states as a list of labels, not {states!r}")
    labels = tuple(states)
    if not labels:
        raise ModelError(f"{name!r} has no states")
    _require_distinct(labels, repr(name), "state")
    return labels


def _require_distinct(labels: tuple[Hashable, ...], owner: str, kind: str) -> None:
    try:
        distinct = len(set(labels))
    except TypeError as error:
        raise ModelError(f"{owner}: the name of a {kind} must be hashable ({error})") from None
    if distinct < len(labels):
        raise ModelError(f"{owner} has the {kind} {Counter(labels).most_common(1)[0][0]!r} twice")
