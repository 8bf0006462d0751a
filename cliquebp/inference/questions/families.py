"""The marginal of every factor's variables, which is the expected count of each entry of its table."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cliquebp._support.arrays import Floats, Ints, row_numbers
from cliquebp.inference.loopy.iteration import Iteration
from cliquebp.inference.loopy.propagator import Propagator
from cliquebp.inference.reduce.problem import Problem
from cliquebp.inference.reduce.simplify import Simplified, Unchanged, simplify
from cliquebp.inference.solution import Solution
from cliquebp.kernel.arithmetic import wide
from cliquebp.model.evidence import Evidence

# An engine's graph for a problem: over the given simplification, or else over the factors ``Unchanged``.
GraphFor = Callable[[Problem, Simplified], tuple[Propagator, Iteration]]


@dataclass(eq=False)
class Traced(Simplified):
    """A simplification that knows where each entry of its tables came from."""

    origins: Ints  # For each new entry its position in the outer tables, or -1.
    certain: Ints  # The outer entries at which all of a factor's variables are settled.


def traced(problem: Problem) -> Traced:
    """Simplifies tables that hold their entries' own numbers, with the zeros of the real ones.

    So no axis is dropped because a table happens not to depend on it: its counts still do.
    """
    factors = problem.factors
    numbers = np.arange(1.0, len(factors.tables) + 1) * (factors.tables > 0)
    found = simplify(factors._replace(tables=numbers), problem.weights, problem.barren)
    inner = found.factors
    is_weight = (found.sources < 0)[row_numbers(inner.table_start)]
    origins = np.where(is_weight, 0, inner.tables).astype(np.int64) - 1
    tables = np.where(origins < 0, inner.tables, factors.tables[origins])

    is_settled = np.ones(factors.size, bool)
    is_settled[found.sources[found.sources >= 0]] = False
    if len(problem.barren):
        is_settled &= problem.barren[factors.scopes[factors.scope_start[1:] - 1]] == 0
    certain = factors.positions_at(found.assignment(np.zeros_like(inner.cards)))[is_settled]
    constant = wide.logs(factors.tables[certain]).sum() + wide.logs(problem.weights[found.settled]).sum()
    maps = found.outer_cards, found.place, found.states, found.settled, found.sources
    return Traced(inner._replace(tables=tables), *maps, float(constant), origins, certain)


def outer_counts(simplified: Simplified, counts: Floats, cases: float, size: int) -> Floats:
    """For each of the ``size`` outer entries, from the ``counts`` of the new ones over so many cases."""
    if not isinstance(simplified, Traced):
        return counts
    outer, is_kept = np.zeros(size), simplified.origins >= 0
    outer[simplified.origins[is_kept]], outer[simplified.certain] = counts[is_kept], cases
    return outer


def calibrated(graph_for: GraphFor, problem: Problem, simplified: Simplified) -> tuple[Propagator, Solution]:
    propagator, options = graph_for(problem, simplified)
    weights = Evidence(np.arange(len(problem.factors.cards)), problem.weights)
    return propagator, propagator.solve(
        weights if isinstance(propagator.simplified, Unchanged) else None, options
    )


def read_families(propagator: Propagator, solution: Solution, size: int) -> Floats:
    """The posterior probability of each of the ``size`` outer entries."""
    inner = solution.run.factor_marginals(len(propagator.factors.tables))
    return outer_counts(propagator.simplified, inner, 1, size)


def family_marginals(graph_for: GraphFor, problem: Problem) -> tuple[Floats, Solution]:
    """The posterior probability of each entry of the problem's tables; 0 in those of barren nodes."""
    propagator, solution = calibrated(graph_for, problem, traced(problem))
    return read_families(propagator, solution, len(problem.factors.tables)), solution
