"""Most probable assignments by name, with the care that noisy gates need.

A wide gate is a chain of helper variables, which must be summed out and not maximised.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from cliquebp._support.arrays import Floats, Ints, row_numbers, take_rows
from cliquebp.engines.doubts import Checker, doubt_of
from cliquebp.engines.positions import problem_of, with_helpers_of
from cliquebp.engines.results import Assignment
from cliquebp.errors import NotFound
from cliquebp.inference.best.search import Goal
from cliquebp.inference.reduce.problem import Problem
from cliquebp.inference.solution import Mode
from cliquebp.kernel.arithmetic import wide
from cliquebp.model import gates
from cliquebp.model.evidence import Evidence
from cliquebp.model.factors import Factors
from cliquebp.model.nets import BayesNet, Model

# Up to this size a noisy gate gets a full table in place of its chain.
LARGEST_NOISY_TABLE = 2**21


class Maximizer(Checker, Protocol):
    """What this needs of an engine."""

    keeps_factors: bool

    def maximize(self, factors: Factors, evidence: Evidence) -> Mode: ...

    def search(self, problem: Problem, goal: Goal) -> list[Mode]: ...


def named(model: Model, mode: Mode, variables: Sequence[int] | None) -> Assignment:
    names = model.names
    if variables is None:
        labels = map(tuple.__getitem__, names.states, mode.states.tolist())
        assignment = Assignment(zip(model.variables, labels, strict=False))
    else:
        assignment = Assignment({names.names[v]: names.states[v][mode.states[v]] for v in variables})
    assignment.exact, assignment.converged, assignment.work = bool(mode.exact), mode.converged, mode.work
    assignment.log_probability, assignment.upper_bound = float(mode.log_weight), float(mode.upper_bound)
    return assignment


def top(engine: Maximizer, evidence: Evidence, count: int, variables: list[int] | None) -> list[Mode]:
    model = engine.model
    problem = problem_of(model, evidence, variables)
    if variables is None and _noisy_chains(model, evidence, model.factors):
        variables = list(range(len(model.names)))
    if not (modes := engine.search(problem, Goal(count, variables))):
        raise NotFound
    if isinstance(model, BayesNet):
        for mode in modes:
            mode.upper_bound = max(min(mode.upper_bound, _largest_weights(model, evidence)), mode.log_weight)
    return _checked(engine, evidence, modes)


def _checked(engine: Maximizer, evidence: Evidence, modes: list[Mode]) -> list[Mode]:
    if modes[0].exact and (doubt := doubt_of(engine, evidence)):
        return [replace(mode, exact=False, doubt=doubt) if mode.exact else mode for mode in modes]
    return modes


def most_probable(engine: Maximizer, evidence: Evidence) -> Mode:
    """Of the model's own variables, by the engine's own method."""
    model, keep_factors = engine.model, engine.keeps_factors
    factors, count, query = model.factors, len(model.names), evidence
    if chained := _noisy_chains(model, evidence, factors):
        assert isinstance(model, BayesNet)
        if not keep_factors and (tabled := [v for v in chained if model.gates[v].fits(LARGEST_NOISY_TABLE)]):
            largest = dict.fromkeys(model.gates, gates.LARGEST_TABLE) | dict.fromkeys(
                tabled, LARGEST_NOISY_TABLE
            )
            factors = gates.unroll(model.cpts, model.gates, largest)
            query = with_helpers_of(factors, model, evidence)
            chained = _noisy_chains(model, evidence, factors)
    mode = engine.maximize(factors, query)
    states = mode.states[:count]
    if chained:
        assert isinstance(model, BayesNet)
        states = _climbed(model, evidence, states)
    value = _log_weight(model, evidence, states)
    if mode.exact and not chained:
        return _checked(engine, evidence, [Mode(states, value, True, mode.converged, mode.work, value)])[0]
    bound = _largest_entries(model, evidence) if chained or mode.upper_bound == np.inf else mode.upper_bound
    return Mode(states, value, False, mode.converged, mode.work, max(bound, value), bool(chained))


def _largest_entries(model: Model, evidence: Evidence) -> float:
    """The log of their product, which bounds any assignment. No gate's probability is over 1."""
    declared = model.cpts if isinstance(model, BayesNet) else model.factors
    tops = np.maximum.reduceat(declared.tables, declared.table_start[:-1][np.diff(declared.table_start) > 0])
    return float(wide.logs(tops).sum()) + _largest_weights(model, evidence)


def _largest_weights(model: Model, evidence: Evidence) -> float:
    return float(wide.logs(np.maximum.reduceat(evidence.weights, model.state_start[:-1])).sum())


def _noisy_chains(model: Model, evidence: Evidence, factors: Factors) -> list[int]:
    """The gates whose helper variables are uncertain. Seeing a gate in its lowest state settles them."""
    if len(factors.cards) == len(model.names) or not isinstance(model, BayesNet):
        return []
    last, start = factors.scope_start[1:] - 1, model.state_start
    ends_chain = (np.diff(factors.scope_start) == 2) & (factors.scopes[last - 1] >= len(model.names))
    return [
        child
        for child in factors.scopes[last][ends_chain].tolist()
        if (gate := model.gates.get(child))
        and not gate.has_certain_effects
        and evidence.weights[start[child] : start[child + 1]][:: -1 if gate.descending else 1][1:].any()
    ]


def _log_weight(model: Model, evidence: Evidence, states: Ints) -> float:
    """The log of the evidence times the factors as they were declared."""
    declared, gated = (model.cpts, model.gates) if isinstance(model, BayesNet) else (model.factors, {})
    total = wide.logs(evidence.weights[model.state_start[: len(states)] + states]).sum()
    total += wide.logs(declared.entries_at(states)).sum()
    return float(total + sum(gate.log_probability(states[declared.scope(v)]) for v, gate in gated.items()))


def _climbed(net: BayesNet, evidence: Evidence, states: Ints) -> Ints:
    """A local maximum. A round makes all the changes that would each gain alone, or the better half."""
    start, height = net.state_start[: len(states) + 1], _log_weight(net, evidence, states)
    while True:
        scores = _log_conditionals(net, evidence, states)
        best = np.lexsort((-scores, row_numbers(start)))[start[:-1]]
        with np.errstate(invalid="ignore"):
            gains = scores[best] - scores[start[:-1] + states]
        changed = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > 1e-9)]
        while len(changed):
            tried = states.copy()
            tried[changed] = best[changed] - start[changed]
            if (reached := _log_weight(net, evidence, tried)) > height:
                states, height = tried, reached
                break
            changed = changed[: len(changed) // 2]
        else:
            return states


def _log_conditionals(net: BayesNet, evidence: Evidence, states: Ints) -> Floats:
    """For each state of each variable, the log of the factors that hold it, the others staying put."""
    start, cpts = net.state_start, net.cpts.take(np.flatnonzero(np.diff(net.cpts.table_start)))
    slot_start, positions = take_rows(start, cpts.scopes)
    slot = row_numbers(slot_start)
    shift = (positions - (start[cpts.scopes] + states[cpts.scopes])[slot]) * cpts.strides()[slot]
    entries = cpts.tables[cpts.positions_at(states)[row_numbers(cpts.scope_start)[slot]] + shift]
    scores = wide.logs(evidence.weights[: start[len(states)]])
    np.add.at(scores, positions, wide.logs(entries))
    for child, gate in net.gates.items():
        scope = net.cpts.scope(child)
        scores[take_rows(start, scope)[1]] += gate.log_conditionals(states[scope])
    return scores
