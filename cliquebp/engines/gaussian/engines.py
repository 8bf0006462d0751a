"""The exact and the loopy engine for Gaussian models."""

import abc
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

from cliquebp._support.arrays import Floats
from cliquebp.engines.base import Engine, warn_unconverged
from cliquebp.engines.gaussian.results import GaussianPosterior
from cliquebp.errors import ConvergenceWarning, DivergenceError, OptionError, choices, positive, warn
from cliquebp.graph.cliques import clique_graph
from cliquebp.graph.cluster_graph import ClusterGraph
from cliquebp.graph.factor_graphs import bethe_graph
from cliquebp.inference.continuous.exact import GaussianTree, scopes_of
from cliquebp.inference.continuous.loopy import SCHEDULES, GaussianLoops
from cliquebp.inference.continuous.moments import Moments
from cliquebp.inference.loopy.iteration import DEFAULT, Iteration
from cliquebp.model.evidence import Observations, positions
from cliquebp.model.gaussian import GaussianModel

_BUILDERS = {"clique": clique_graph, "bethe": bethe_graph}
# Unless a tolerance is given, a run that has converged goes on toward this, for the sake of its means.
_AIM = 1e-10


class InferOnly:
    """Explains why the other questions of the discrete engines are missing."""

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            is_question = name == "marginals" or (not name.startswith("_") and hasattr(Engine, name))
            reason = ": that is for discrete models, and this one takes infer()" * is_question
            raise AttributeError(f"{type(self).__name__} has no {name!r}{reason}")


class GaussianEngine(InferOnly, abc.ABC):
    """Built once for a model and asked many times. A query changes nothing."""

    model: GaussianModel

    def infer(
        self, evidence: Observations | None = None, *, targets: Sequence[Hashable] | None = None
    ) -> GaussianPosterior:
        """``evidence`` maps a variable to its value. A component that is NaN is unobserved."""
        names = None if targets is None else [self.model.variables[v] for v in positions(self.model, targets)]
        moments = self.solve(self.model.readings(evidence))
        if moments.diverged:
            warn(str(DivergenceError()), ConvergenceWarning)
        elif not moments.converged:
            warn_unconverged(moments.residuals)
        return GaussianPosterior(self.model, moments, names)

    @abc.abstractmethod
    def solve(self, readings: Floats) -> Moments: ...

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self.model!r}>"


class GaussianJunctionTree(GaussianEngine):
    def __init__(self, model: GaussianModel, *, max_work: float = 2e11, memory: float | None = None) -> None:
        self.model, self.max_work = model, positive("max_work", max_work)
        self.memory = None if memory is None else positive("memory", memory)

    @property
    def graph(self) -> ClusterGraph:
        return replace(self._tree.graph, names=self.model.variables)

    def solve(self, readings: Floats) -> Moments:
        return self._tree.solve(readings)

    @cached_property
    def _tree(self) -> GaussianTree:
        return GaussianTree(self.model, self.max_work, self.memory)


class GaussianLoopyBP(GaussianEngine):
    """A run has converged when all beliefs about each number agree within ``tolerance``: their means in
    deviations, and their variances relative to each other."""

    def __init__(self, model: GaussianModel, graph: str = "clique", **options: Any) -> None:
        given = [
            ("graph", graph, list(_BUILDERS)),
            ("schedule", options.get("schedule", "sweeps"), SCHEDULES),
        ]
        for what, value, valid in [*given, *(("option", name, list(vars(DEFAULT))) for name in options)]:
            if not isinstance(value, str) or value not in valid:
                raise OptionError(f"Gaussian messages have no {what} {value!r}; {choices(value, valid)}")
        self.model, self.options = model, replace(Iteration(_AIM), **options)
        self._enough = options.get("tolerance", DEFAULT.tolerance)
        self.graph = replace(_BUILDERS[graph](scopes_of(model)), names=model.variables)
        self._method = f"loopy BP on the {graph} graph"

    def solve(self, readings: Floats) -> Moments:
        if isinstance(self._solver, GaussianTree):
            return replace(self._solver.solve(readings), method=self._method)
        return self._solver.solve(readings, self.options, self._method, self._enough)

    @cached_property
    def _solver(self) -> GaussianTree | GaussianLoops:
        """A graph without loops is a junction tree, on which zero variances stay zero."""
        return GaussianLoops(self.model, self.graph) if self.graph.loops else GaussianTree(self.model)
