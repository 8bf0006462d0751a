"""Results that have a number for each entry of each node's table."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Protocol, Self, TypeVar

import numpy as np

from cliquebp._support.arrays import Bools, Floats
from cliquebp._support.tabular import counted
from cliquebp.errors import ModelError, TooLargeError, warn
from cliquebp.model.nets import BayesNet, Model

# The tables that stand in for chains may have this many entries in all, and this many over all runs. A few
# times the net's own entries are always allowed.
_MOST_ENTRIES, _MOST_OVER_RUNS, _TIMES_OWN = 2**22, 2e9, 4
_ADVICE = "to force a table, ask an engine for net.with_tables({name: net.table(name)})"


class Tables(dict[Hashable, Floats]):
    """For each node an array like its table, except for the ``omitted`` gates, whose tables cost too much."""

    exact: bool
    converged: bool
    omitted: tuple[Hashable, ...]

    @classmethod
    def of(cls, net: BayesNet, entries: Floats, exact: bool, converged: bool) -> Self:
        """``entries`` lines up with the tables of ``net.factors``."""
        factors, found = net.factors._replace(tables=entries), cls()
        own = np.flatnonzero(is_family(net))
        children = factors.scopes[factors.scope_start[own + 1] - 1]
        for child, factor in sorted(zip(children.tolist(), own.tolist(), strict=True)):
            found[net.names.names[child]] = factors.table(factor).copy()
        found.exact, found.converged = bool(exact), bool(converged)
        found.omitted = tuple(net.names.names[v] for v in _chained(net))
        return found

    def __missing__(self, name: Hashable) -> Floats:
        if name in self.omitted:
            raise TooLargeError(f"the gate {name!r} was left out, as this run had no table for it", _ADVICE)
        raise KeyError(name)

    def __repr__(self) -> str:
        return super().__repr__() + ("" if self.exact else "  # approximate")


Result = TypeVar("Result", bound=Tables)


class Owner(Protocol):
    """What this needs of an engine."""

    model: Model
    keeps_factors: bool


def for_every_node(engine: Owner, net: BayesNet, runs: int, ask: Callable[[BayesNet], Result]) -> Result:
    """``ask`` of the net with tables in place of its gates' chains, as far as that is affordable."""
    found = None
    if not engine.keeps_factors and (tables := _affordable_tables(net, runs)):
        with suppress(TooLargeError):
            found = ask(net.with_tables(tables))
    found = ask(net) if found is None else found
    if omitted := found.omitted:
        shown = ", ".join(map(repr, omitted[:5])) + ", ..." * (len(omitted) > 5)
        fault = "is not in the engine's own graph" if engine.keeps_factors else "is too large or underflows"
        left = f"{counted(len(omitted), 'gate')} ({shown})"
        warn(f"the result leaves out {left} whose full table {fault}; {_ADVICE}")
    return found


def _affordable_tables(net: BayesNet, runs: int) -> dict[Hashable, Floats]:
    """Of the gates that are chains, smallest first."""
    room = max(_TIMES_OWN * len(net.factors.tables), min(_MOST_ENTRIES, _MOST_OVER_RUNS / max(runs, 1)))
    tables = {}
    for child in sorted(_chained(net), key=lambda v: net.gates[v].entries):
        gate = net.gates[child]
        if gate.entries <= room and len(gate.effects) <= 30 and (table := gate.sound_table()) is not None:
            tables[net.names.names[child]], room = table, room - gate.entries
    return tables


def _chained(net: BayesNet) -> list[int]:
    children = net.factors.scopes[net.factors.scope_start[1:] - 1][~is_family(net)]
    return np.sort(children[children < len(net.names)]).tolist()


def is_family(net: BayesNet) -> Bools:
    """For each factor, whether it is a node's whole table rather than a link in a gate's chain."""
    return np.maximum.reduceat(net.factors.scopes, net.factors.scope_start[:-1]) < len(net.names)


def require_net(model: Model, asker: str) -> BayesNet:
    if not isinstance(model, BayesNet):
        raise ModelError(f"{asker} is about the tables of a Bayes net; this is a {type(model).__name__}")
    return model
