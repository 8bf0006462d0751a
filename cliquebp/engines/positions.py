"""From a model and a query to the integers that the algorithms take, and from their graphs back to names."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cliquebp.errors import ImpossibleEvidenceError, ModelError
from cliquebp.graph.cluster_graph import ClusterGraph
from cliquebp.inference.bounds.bracket import quick_bounds
from cliquebp.inference.reduce.problem import Problem, barren_nodes
from cliquebp.inference.reduce.simplify import Simplified
from cliquebp.inference.solution import Solution
from cliquebp.kernel.arithmetic import wide
from cliquebp.model.evidence import Evidence, Likelihoods, Observations, encode
from cliquebp.model.factors import Factors
from cliquebp.model.nets import BayesNet, Model


def encoded(model: Model, evidence: Observations | None, likelihoods: Likelihoods | None = None) -> Evidence:
    """``encode``, unless this processor would take a weight that is not zero for zero."""
    query = encode(model, evidence, likelihoods)
    if wide.tiny() > 1e-310:
        given = [np.asarray(x, float) for x in (likelihoods or {}).values() if not hasattr(x, "items")]
        if any(((x == 0) & (x.view(np.int64) > 0)).any() for x in (model.factors.tables, *given)):
            raise ModelError(
                "a weight is below 2.2e-308, and another library has set the processor to take such numbers "
                "for zero; scale that table up"
            )
    return query


def problem_of(model: Model, evidence: Evidence, targets: Sequence[int] | None = None) -> Problem:
    """What matters to ``targets``, or to all variables."""
    if targets is None or not isinstance(model, BayesNet):
        return Problem(model.factors, evidence.weights)
    wanted = np.array([*targets, *evidence.variables.tolist()], np.int64)
    if model.has_own_evidence:
        wanted = np.concatenate([wanted, np.flatnonzero(model.fixed >= 0)])
    return Problem(model.factors, evidence.weights, barren_nodes(model.factors, wanted))


def asking_for(model: Model, evidence: Evidence, targets: Sequence[int] | None) -> Problem:
    """``problem_of``, where no other marginal need be right. The check of a grid reads them all."""
    problem = problem_of(model, evidence, targets)
    return problem if targets is None or model.is_checked else problem._replace(targets=targets)


def with_helpers_of(factors: Factors, model: Model, evidence: Evidence) -> Evidence:
    """The evidence for ``factors``, which stand for the model's with other helper variables."""
    count = len(model.names)
    helpers = np.ones(factors.cards[count:].sum())
    return evidence._replace(weights=np.append(evidence.weights[: model.state_start[count]], helpers))


def with_bounds(model: Model, evidence: Evidence, solution: Solution) -> Solution:
    """``Engine.bounded``, for any model."""
    try:
        low, high = quick_bounds(problem_of(model, evidence, []), solution.marginals, solution.work)
    except ImpossibleEvidenceError:
        low = high = -math.inf
    return replace(solution, bounds=(low, high)) if solution.converged else solution.within(low, high)


def named_graph(model: Model, simplified: Simplified, graph: ClusterGraph) -> ClusterGraph:
    names = model.all_names()
    return replace(graph, names=[names[v] for v in simplified.variables.tolist()])
