"""A discrete dynamic net with too many joint states, on the general engines. Steps are laid out as arrays."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import numpy as np

from cliquebp._support import memory, progress
from cliquebp._support.arrays import Floats, Ints, starts
from cliquebp.engines.base import Engine
from cliquebp.engines.exact import JunctionTree
from cliquebp.engines.loopy import LoopyBP
from cliquebp.errors import ImpossibleEvidenceError, TooLargeError
from cliquebp.inference.chains.factored import pass_through
from cliquebp.inference.chains.tables import impossible_at
from cliquebp.inference.reduce.problem import Problem
from cliquebp.inference.solution import Solution
from cliquebp.model.evidence import Evidence
from cliquebp.model.factors import Factors, fixing
from cliquebp.model.nets import BayesNet, MarkovNetwork
from cliquebp.model.slices import Slices
from cliquebp.model.variables import Variables
from cliquebp.temporal.readings import Readings
from cliquebp.temporal.results import Found

Answer = TypeVar("Answer")

# The most for an exact answer: joint states of a filter's interface, and work, at the outset and for each
# step.
_MOST_STATES, _WORK, _WORK_PER_STEP = 2**16, 1e9, 1e7
_METHODS: dict[type, str] = {JunctionTree: "junction tree", LoopyBP: "loopy BP on the clique graph"}


class FactoredChain:
    def __init__(self, slices: Slices) -> None:
        assert isinstance(slices.first, BayesNet) and isinstance(slices.step, BayesNet)
        self._interface, self._cards = slices.interface, slices.names.cards()
        self._first, self._step = (_tables(net, slices) for net in (slices.first, slices.step))
        self._state_start = starts(self._cards)

    def smooth(self, readings: Readings) -> Found:
        factors = self._unrolled(readings.steps)
        evidence = _evidence(factors, self._observed(readings))

        def solve(engine: Engine) -> Solution:
            found = engine.solve(evidence, None)
            return found if found.converged else engine.bounded(evidence, found)

        found = _by_best_engine(factors, readings.steps, solve)
        marginals = partial(self._marginal, found.marginals.reshape(readings.steps, -1))
        return Found(marginals, found.log_z, found.method, None, found.exact, found.converged)

    def most_probable(self, readings: Readings, summed: list[int]) -> Found:
        factors, observed = self._unrolled(readings.steps), self._observed(readings)
        is_summed = np.tile(np.isin(np.arange(len(self._cards)), summed), readings.steps) & (observed < 0)
        factors, evidence = factors.take(np.flatnonzero(~is_summed)), _evidence(factors, observed)
        mode = _by_best_engine(factors, readings.steps, lambda engine: engine.maximize(factors, evidence))
        states = mode.states.reshape(readings.steps, -1).T.__getitem__
        return Found(states, mode.log_weight, "max-product", None, mode.exact, mode.converged)

    def filter(self, readings: Readings) -> Found:
        marginals, message = np.empty((readings.steps, self._state_start[-1])), None
        total = Found(partial(self._marginal, marginals), 0.0, "")
        for t, observed in enumerate(self._observed(readings).reshape(readings.steps, -1)):
            progress.report("filtering", t / readings.steps)
            try:
                found, marginals[t], message = self._next(observed, message)
            except ImpossibleEvidenceError:
                raise impossible_at(t) from None
            total.add(found)
        return total

    def advance(self, readings: Readings, message: Any) -> tuple[Found, Any]:
        found, _, message = self._next(self._observed(readings), message)
        return found, message

    def _next(self, observed: Ints, message: Factors | None) -> tuple[Found, Floats, Factors]:
        """The message has the logs of the interface's joint or, failing that, of each variable's marginal
        (Boyen and Koller)."""
        factors, incoming = self._first, np.empty(0)
        if message is not None:
            incoming = message.tables
            factors = message._replace(tables=np.isfinite(incoming) * 1.0).extend(self._step)
        roots = len(factors.cards) - len(self._cards)
        problem = Problem(factors, _evidence(factors, np.concatenate([np.full(roots, -1), observed])).weights)
        cards, kept = self._cards[self._interface], roots + self._interface

        def solve(engine: Engine) -> tuple[Solution, Factors, str]:
            step, method = (
                partial(pass_through, engine.graph_for, incoming, problem, kept),
                _METHODS[type(engine)],
            )
            if (
                isinstance(engine, JunctionTree)
                and len(kept) > 1
                and math.prod(cards.tolist()) <= _MOST_STATES
            ):
                with suppress(TooLargeError):
                    return *step(True), method
            return *step(False), method

        found, leaving, method = _by_best_engine(factors, 1, solve)
        is_whole, marginals = message is None or message.size <= 1, found.marginals[-self._state_start[-1] :]
        method += " in each step" + ("" if is_whole else ", with only marginals between steps")
        values = partial(self._marginal, marginals[None])
        named = Found(values, found.log_z, method, None, found.exact and is_whole, found.converged)
        return named, marginals, leaving

    def _marginal(self, marginals: Floats, v: int) -> Floats:
        return marginals[:, self._state_start[v] : self._state_start[v + 1]].copy()

    def _observed(self, readings: Readings) -> Ints:
        observed = np.full((readings.steps, len(self._cards)), -1)
        for v, column in readings.columns.items():
            observed[:, v] = column
        return observed.ravel()

    def _unrolled(self, steps: int) -> Factors:
        step, count = self._step, len(self._cards)
        memory.require(
            100.0 * steps * len(step.tables), f"a chain of {steps:,} steps", "filter() takes far less"
        )
        scopes = np.concatenate([self._interface, count + np.arange(count)])[step.scopes]
        later = Factors(
            np.tile(self._cards, steps),
            starts(np.tile(np.diff(step.scope_start), steps - 1)),
            (scopes + count * np.arange(steps - 1)[:, None]).ravel(),
            starts(np.tile(np.diff(step.table_start), steps - 1)),
            np.tile(step.tables, steps - 1),
        )
        return self._first.extend(later)


def _tables(net: BayesNet, slices: Slices) -> Factors:
    """A full table for each of the slice's own variables."""
    scopes = [net.cpts.scope(net.names.position(name)).tolist() for name in slices.variables]
    return Factors.of(net.cpts.cards, scopes, list(map(net.table, slices.variables)))


def _evidence(factors: Factors, observed: Ints) -> Evidence:
    start, seen = starts(factors.cards), np.flatnonzero(observed >= 0)
    return Evidence(seen, fixing(np.ones(start[-1]), start, seen, start[seen] + observed[seen]))


def _by_best_engine(factors: Factors, steps: int, ask: Callable[[Engine], Answer]) -> Answer:
    labels = {card: tuple(range(card)) for card in np.unique(factors.cards).tolist()}
    names = Variables(range(len(factors.cards)), list(map(labels.__getitem__, factors.cards.tolist())))
    model = MarkovNetwork.from_arrays(names, factors)
    with suppress(TooLargeError):
        return ask(JunctionTree(model, max_work=_WORK + _WORK_PER_STEP * steps))
    return ask(LoopyBP(model))
