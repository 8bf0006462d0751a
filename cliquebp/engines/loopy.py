"""Loopy belief propagation."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from cliquebp._support.arrays import Floats
from cliquebp.engines.base import Engine, warn_unconverged
from cliquebp.engines.positions import encoded, named_graph, problem_of
from cliquebp.engines.results import Posterior
from cliquebp.errors import OptionError, choices, positive
from cliquebp.graph.cliques import clique_graph
from cliquebp.graph.cluster_graph import ClusterGraph
from cliquebp.graph.factor_graphs import bethe_graph, factor_graph, forney_graph
from cliquebp.graph.scopes import Scopes
from cliquebp.inference.joining import joined, solve_joined
from cliquebp.inference.loopy.iteration import DEFAULT, Iteration, checked
from cliquebp.inference.loopy.max_product import max_product
from cliquebp.inference.loopy.propagator import Propagator, Stop
from cliquebp.inference.reduce.problem import Problem
from cliquebp.inference.reduce.simplify import Simplified, Unchanged
from cliquebp.inference.solution import Mode, Solution
from cliquebp.kernel.run import Run
from cliquebp.kernel.semirings import SUM
from cliquebp.model.conversion import as_gaussian
from cliquebp.model.evidence import Evidence, Likelihoods, Observations, positions
from cliquebp.model.factors import Factors
from cliquebp.model.nets import Model

BUILDERS = {"clique": clique_graph, "bethe": bethe_graph, "factor": factor_graph, "forney": forney_graph}


class LoopyBP(Engine):
    """Belief propagation on a graph with loops. Approximate, unless the graph turns out to be a tree.

    ``graph`` names a builder, or is a ``ClusterGraph`` of this model. With ``max_table`` the clique graph's
    clusters may grow to that many entries, up to the junction tree; each query then gets a graph of its own.

    A run has converged when a sweep's residual is within ``tolerance``. ``damping`` is the share of its old
    value that a separator keeps; by default it starts at 0 and rises if the run oscillates. ``schedule`` is
    ``"sweeps"``, ``"random"`` (from ``seed``), ``"flooding"``, ``"residual"``, or one sweep as a list of
    (from, to) pairs of cluster numbers.
    """

    def __new__(cls, model: Any = None, graph: Any = "clique", **options: Any) -> Any:
        """A Gaussian model gets an engine of its own kind."""
        if isinstance(model, Model) or (gaussian := as_gaussian(model)) is None:
            return super().__new__(cls)
        from cliquebp.engines.gaussian.engines import GaussianLoopyBP

        return GaussianLoopyBP(gaussian, graph, **options)

    def __init__(
        self,
        model: Model | Any,
        graph: str | ClusterGraph = "clique",
        *,
        max_table: float | None = None,
        tolerance: float = DEFAULT.tolerance,
        max_iterations: int = DEFAULT.max_iterations,
        damping: float | None = None,
        schedule: str | Sequence[tuple[int, int]] = "sweeps",
        seed: int = 0,
    ) -> None:
        super().__init__(model)
        if isinstance(graph, ClusterGraph):
            if not all(map(np.array_equal, graph.factor_scopes, Scopes.of(self.model.factors))):
                raise OptionError("this graph was not built for this model; see cluster_graph()")
        elif not isinstance(graph, str) or graph not in BUILDERS:
            raise OptionError(f"unknown graph {graph!r}; {choices(graph, list(BUILDERS))}")
        if max_table is not None and graph != "clique":
            raise OptionError("max_table enlarges the clique graph, so it cannot go with another graph")
        self._graph, self.max_table = graph, None if max_table is None else positive("max_table", max_table)
        named = schedule if isinstance(schedule, str) else "sweeps"
        self.options = checked(tolerance, max_iterations, damping, named, seed)
        self.keeps_factors = not (isinstance(graph, str) and isinstance(schedule, str))
        if not isinstance(schedule, str):
            self.options = replace(self.options, schedule=self.propagator.whole_sweep(schedule))

    @property
    def graph(self) -> ClusterGraph:
        """The graph that queries run on. A model's own evidence is absorbed before it is built."""
        return named_graph(self.model, self.propagator.simplified, self.propagator.graph)

    def infer(
        self,
        evidence: Observations | None = None,
        likelihoods: Likelihoods | None = None,
        *,
        targets: Sequence[Hashable] | None = None,
        start: Posterior | None = None,
        callback: Callable[[Posterior], bool | None] | None = None,
    ) -> Posterior:
        """As for every engine, with two more options.

        ``start`` is an earlier result of this engine, whose messages the run starts from. ``callback`` gets
        the result so far after each sweep, and stops the run by returning true.
        """
        if start is None and callback is None:
            return super().infer(evidence, likelihoods, targets=targets)
        if start is not None and getattr(start, "engine", None) is not self:
            raise OptionError("start must be a result of this same engine")
        query = encoded(self.model, evidence, likelihoods)
        wanted = None if targets is None else positions(self.model, targets)
        seen, stopped = 0, False

        def stop(solution: Solution) -> bool:
            nonlocal seen, stopped
            # A run that starts again in wide numbers repeats its sweeps, which are not shown twice.
            if callback and len(solution.residuals) > seen:
                seen, residuals = len(solution.residuals), solution.residuals.copy()
                snapshot = replace(solution, method=self._method, residuals=residuals, run=None)
                snapshot.bounds = -math.inf, math.inf  # Finding any would take longer than the sweep.
                stopped = bool(callback(Posterior(self, query, snapshot, wanted)))
            return stopped

        solution = self.solve(
            query, wanted, start._solution.run if start is not None else None, stop if callback else None
        )
        if not (solution.converged or stopped):
            warn_unconverged(solution.residuals)
        return Posterior(self, query, solution, wanted)

    def solve(
        self, evidence: Evidence, targets: Sequence[int] | None, start: Any = None, stop: Stop | None = None
    ) -> Solution:
        if self.max_table is None or self.keeps_factors:
            solution = self.propagator.solve(evidence, self.options, SUM, start, stop)
        else:
            problems = problem_of(self.model, evidence, targets), problem_of(self.model, evidence, [])
            solution = solve_joined(problems, self.max_table, self.options, start or (), stop)
        solution.method = self._method
        return solution

    def maximize(self, factors: Factors, evidence: Evidence) -> Mode:
        if self.keeps_factors or (factors is self.model.factors and self.max_table is None):
            return max_product(self.propagator, evidence, self.options)
        return max_product(
            self._built_for(Problem(factors, evidence.weights, maximize=True)), None, self.options
        )

    def fixed_graph(
        self, observed: Sequence[int], targets: Sequence[int]
    ) -> tuple[Propagator, Iteration] | None:
        is_fixed = self.options.named == "sweeps" and self.max_table is None
        return (self.propagator, self.options) if is_fixed else None

    def graph_for(self, problem: Problem, simplified: Simplified) -> tuple[Propagator, Iteration]:
        # A list of messages holds only on the graph that it was written for.
        options = replace(self.options, schedule="sweeps") if self.options.named == "list" else self.options
        if isinstance(self._graph, ClusterGraph):
            return Propagator(Unchanged(problem.factors), self._graph), options
        if self.max_table:
            return joined(problem, self.max_table, simplified), options
        return Propagator.built(simplified, BUILDERS[self._graph]), options

    def shared_graph(self, problem: Problem, simplified: Simplified) -> tuple[Propagator, Iteration] | None:
        if isinstance(self._graph, ClusterGraph):
            return self.propagator, self.options
        return None if self.max_table else self.graph_for(problem, simplified)

    def held_joint(self, solution: Solution, variables: list[int]) -> Floats | None:
        if not isinstance(solution.run, Run) or len(variables) < 2:
            return super().held_joint(solution, variables)
        return self.propagator.joint(solution.run, variables)

    @cached_property
    def propagator(self) -> Propagator:
        if isinstance(self._graph, ClusterGraph):
            return Propagator(Unchanged(self.model.observed_factors()), self._graph)
        if self.model.has_own_evidence or self.max_table:
            return self._built_for(Problem(self.model.factors, self.model.own_weights))
        return Propagator.built(Unchanged(self.model.factors), BUILDERS[self._graph])

    def _built_for(self, problem: Problem) -> Propagator:
        if self.max_table:
            return joined(problem, self.max_table)
        return Propagator.built(problem.simplified(), BUILDERS[str(self._graph)])

    @property
    def _method(self) -> str:
        if self.max_table:
            return f"loopy BP with tables up to {self.max_table:,.0f}"
        return f"loopy BP on {'the ' + self._graph if isinstance(self._graph, str) else 'a given'} graph"
