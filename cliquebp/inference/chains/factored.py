"""One step of a filter on a cluster graph. Its messages are logarithms, because over many steps the odds
between two states can leave the range of floats, and come back."""

import math

import numpy as np

from cliquebp._support.arrays import Bools, Floats, Ints, starts, take_rows
from cliquebp.graph.cluster_graph import ClusterGraph
from cliquebp.inference.loopy.propagator import Propagator
from cliquebp.inference.questions.families import GraphFor, Traced, traced
from cliquebp.inference.reduce.problem import Problem
from cliquebp.inference.solution import Solution
from cliquebp.kernel.arithmetic import wide
from cliquebp.kernel.passes import absorb
from cliquebp.kernel.run import Run, check
from cliquebp.kernel.semirings import Semiring
from cliquebp.kernel.strides import SMALL
from cliquebp.model.evidence import Evidence
from cliquebp.model.factors import Factors

_LOG_SMALLEST = math.log(1e-300)


def pass_through(
    graph_for: GraphFor, incoming: Floats, problem: Problem, kept: Ints, together: bool
) -> tuple[Solution, Factors]:
    """The solution, and log tables over the ``kept`` variables: one for all ``together``, or one for each.

    ``incoming`` has the logs of weights for the first entries of the tables, which must have their zeros.
    """
    cards, first = problem.factors.cards, problem.factors.size
    scope_start = np.array([0, len(kept)]) if together else np.arange(len(kept) + 1)
    table_start = starts([cards[kept].prod()] if together else cards[kept])
    factors = problem.factors.extend(Factors(cards, scope_start, kept, table_start, np.ones(table_start[-1])))
    logs = np.zeros(len(factors.tables) + 1)  # The last is for entries with no origin.
    logs[: len(incoming)] = incoming
    simplified = traced(problem := problem._replace(factors=factors))
    plain, options = graph_for(problem, simplified)
    propagator = _Weighed(simplified, plain.graph, logs[simplified.origins])
    found = propagator.solve(None, options).scaled(float(logs[simplified.certain].sum()))

    outgoing, start = logs[factors.table_start[first] : -1], simplified.factors.table_start
    if together:
        logs[:], logs[simplified.certain] = -np.inf, 0
    else:
        outgoing[:] = wide.logs(found.marginals[take_rows(simplified.outer_start, kept)[1]])
    unread = first + np.flatnonzero(together | np.logical_or.reduceat(_is_tiny(outgoing), table_start[:-1]))
    for f in np.flatnonzero(np.isin(simplified.sources, unread)).tolist():
        logs[simplified.origins[start[f] : start[f + 1]]] = _log_joint(propagator, found.run, f)
    return found, Factors(cards[kept], scope_start, np.arange(len(kept)), table_start, outgoing.copy())


def _is_tiny(logs: Floats) -> Bools:
    return (logs < _LOG_SMALLEST) & (logs > -np.inf)


class _Weighed(Propagator):
    """Each entry of the tables is multiplied by the exponential of its ``logs``."""

    begins_from_tables = False

    def __init__(self, simplified: Traced, graph: ClusterGraph, logs: Floats) -> None:
        super().__init__(simplified, graph)
        self._logs = np.where(logs > -np.inf, logs, 0)

    def begin(self, evidence: Evidence | None, semiring: Semiring, is_wide: bool) -> tuple[Run, float]:
        check(is_wide or not _is_tiny(self._logs).any())
        run, log_constant = super().begin(evidence, semiring, is_wide)
        numbers = wide.from_logs(self._logs) if is_wide else np.exp(self._logs)
        weighed = self.layout.to_factors[:, SMALL] <= np.flatnonzero(self._logs).max(initial=-1)
        check(absorb(self.layout.to_factors[weighed], numbers, run.state))
        return run, log_constant

    def _log_floor(self, evidence: Evidence | None) -> float:
        return super()._log_floor(evidence) + float(self._logs.sum())


def _log_joint(propagator: Propagator, run: Run, factor: int) -> Floats:
    """Of a factor's variables, in the order of its table."""
    cluster, scope = propagator.graph.home[factor], propagator.factors.scope(factor).tolist()
    axes = propagator.graph.cluster_scopes.row(cluster).tolist()
    logs = np.moveaxis(propagator.belief(run, cluster), [*map(axes.index, scope)], range(-len(scope), 0))
    joint = _log_sums(logs.reshape(-1, math.prod(logs.shape[-len(scope) :])))
    return joint - _log_sums(joint)


def _log_sums(logs: Floats) -> Floats:
    """Along the first axis."""
    peaks = np.maximum(logs.max(axis=0), -1e300)
    return peaks + wide.logs(np.exp(logs - peaks).sum(axis=0))
