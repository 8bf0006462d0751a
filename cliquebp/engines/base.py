"""The interface that all engines share."""

import abc
import math
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from cliquebp._support import memory, progress
from cliquebp._support.arrays import Floats
from cliquebp.engines import assignments, diagnosis
from cliquebp.engines.doubts import warn_of_doubt
from cliquebp.engines.positions import encoded, with_bounds
from cliquebp.engines.results import Assignment, Posterior
from cliquebp.engines.tables import Tables
from cliquebp.errors import (
    ApproximationWarning,
    ConvergenceWarning,
    ImpossibleEvidenceError,
    TooLargeError,
    require_whole,
    warn,
)
from cliquebp.inference.anytime.budget import Budget
from cliquebp.inference.best.search import Goal, Search
from cliquebp.inference.exact.solver import Exact
from cliquebp.inference.loopy.iteration import Iteration
from cliquebp.inference.loopy.propagator import Propagator
from cliquebp.inference.reduce.problem import Problem
from cliquebp.inference.reduce.simplify import Simplified
from cliquebp.inference.solution import Mode, Solution
from cliquebp.kernel.arithmetic import wide
from cliquebp.model.cnf import SatNet
from cliquebp.model.conversion import as_model
from cliquebp.model.evidence import Evidence, Likelihoods, Observations, positions
from cliquebp.model.factors import Factors
from cliquebp.model.nets import Model

if TYPE_CHECKING:
    import pandas

    from cliquebp.engines.assignment_batch import AssignmentBatch
    from cliquebp.engines.counts import Counts
    from cliquebp.engines.frames import Batch

MAX_CONDITIONED_RUNS = 100_000
_SEARCH_WORK = 1e9


class Engine(abc.ABC):
    """Built once for a model, of this package or of pgmpy, and asked many times. A query changes nothing."""

    # Whether the engine's graph was built for the model's factors, and can take no others in their place.
    keeps_factors = False
    # Whether an approximate answer calls for a warning.
    promises_exact = False

    def __init__(self, model: Model | Any) -> None:
        self.model = as_model(model)

    def infer(
        self,
        evidence: Observations | None = None,
        likelihoods: Likelihoods | None = None,
        *,
        targets: Sequence[Hashable] | None = None,
    ) -> Posterior:
        """The marginals of all variables, or of ``targets`` alone.

        ``evidence`` maps a variable to its state, or to a set or list of allowed states. ``likelihoods`` maps
        a variable to a weight for each state.
        """
        query = encoded(self.model, evidence, likelihoods)
        wanted = None if targets is None else positions(self.model, targets)
        try:
            solution = self.answer(query, wanted)
        except ImpossibleEvidenceError:
            raise impossible(self.model, len(query.variables) > 0) from None
        if not solution.converged:
            warn_unconverged(solution.residuals)
        posterior = Posterior(self, query, solution, wanted)
        if self.promises_exact and not posterior.exact:
            warn(f"this result is only approximate: {posterior.method}", ApproximationWarning)
        return posterior

    def most_probable(
        self,
        evidence: Observations | None = None,
        likelihoods: Likelihoods | None = None,
        *,
        variables: Sequence[Hashable] | None = None,
    ) -> Assignment:
        """The most probable state of all variables together. It is never impossible.

        With ``variables`` it is that of these alone, the others being summed out: marginal MAP.
        """
        if variables is not None:
            return self.top(1, evidence, likelihoods, variables=variables)[0]
        best = assignments.most_probable(self, encoded(self.model, evidence, likelihoods))
        if not best.converged:
            warn_unconverged([])
        elif best.is_local:
            message = "a noisy gate has too many parents for an exact maximum; this one is a local maximum"
            warn(message, ApproximationWarning)
        warn_of_doubt(self, best.doubt)
        return assignments.named(self.model, best, None)

    def top(
        self,
        k: int,
        evidence: Observations | None = None,
        likelihoods: Likelihoods | None = None,
        *,
        variables: Sequence[Hashable] | None = None,
    ) -> list[Assignment]:
        """The ``k`` most probable assignments, best first, or as many as are possible."""
        require_whole(1, k=k)
        wanted = None if variables is None else positions(self.model, variables)
        modes = assignments.top(self, encoded(self.model, evidence, likelihoods), int(k), wanted)
        warn_of_doubt(self, modes[0].doubt)
        if self.promises_exact and not (modes[-1].exact or modes[-1].doubt):
            message = "this maximum is too large for exact inference; it is the best that a search found"
            warn(message, ApproximationWarning)
        return [assignments.named(self.model, mode, wanted) for mode in modes]

    def most_probable_batch(
        self,
        cases: "pandas.DataFrame",
        *,
        variables: Sequence[Hashable] | None = None,
        executor: Executor | None = None,
        threads: int | None = None,
        show_progress: bool = True,
    ) -> "AssignmentBatch":
        """``most_probable`` for each row of ``cases``, which are read and run as in ``infer_batch``."""
        from cliquebp.engines.assignment_batch import most_probable_batch  # It loads pandas.

        with progress.bar(show_progress):
            return most_probable_batch(self, cases, variables, executor, threads)

    def infer_batch(
        self,
        cases: "pandas.DataFrame",
        likelihoods: Likelihoods | None = None,
        *,
        targets: Sequence[Hashable] | None = None,
        executor: Executor | None = None,
        threads: int | None = None,
        show_progress: bool = True,
    ) -> "Batch":
        """One query for each row of ``cases``, whose columns are variables. An empty cell is unobserved.

        ``likelihoods`` maps a variable to an array of weights, rows by states. The rows run on
        ``threads`` threads, by default one for each core, or else on ``executor``.
        """
        from cliquebp.engines.batch import infer_batch  # It loads pandas.

        with progress.bar(show_progress):
            return infer_batch(self, cases, targets, executor, threads, likelihoods)

    def expected_counts(
        self,
        cases: "pandas.DataFrame",
        *,
        executor: Executor | None = None,
        threads: int | None = None,
        show_progress: bool = True,
    ) -> "Counts":
        """For each node of a Bayes net, the posterior of its family summed over the rows, like its table.

        The rows are read and run as in ``infer_batch``. An impossible one is an error that names it.
        """
        from cliquebp.engines.counts import expected_counts  # It loads pandas.

        with progress.bar(show_progress):
            return expected_counts(self, cases, executor, threads)

    def fill(
        self,
        cases: "pandas.DataFrame",
        *,
        executor: Executor | None = None,
        threads: int | None = None,
        show_progress: bool = True,
    ) -> "pandas.DataFrame":
        """The cases, with each row's empty cells in their most probable states together.

        Variables with no column are summed out. ``attrs`` says whether the result is exact.
        """
        from cliquebp.engines.completion import fill  # It loads pandas.

        with progress.bar(show_progress):
            return fill(self, cases, executor, threads)

    def sample(
        self,
        n: int,
        evidence: Observations | None = None,
        likelihoods: Likelihoods | None = None,
        *,
        seed: int = 0,
    ) -> "pandas.DataFrame":
        """``n`` independent draws from the posterior, a row each. ``attrs`` says whether they are exact."""
        from cliquebp.engines.completion import sample  # It loads pandas.

        require_whole(1, n=n)
        require_whole(0, seed=seed)
        with self._asking(evidence, likelihoods) as query:
            frame = sample(self, int(n), query, int(seed))
        if not frame.attrs["converged"]:
            warn_unconverged([])
        return frame

    def information(
        self,
        target: Hashable,
        evidence: Observations | None = None,
        likelihoods: Likelihoods | None = None,
        *,
        candidates: Sequence[Hashable] | None = None,
    ) -> "pandas.Series":
        """The bits that each candidate is expected to tell about ``target``, largest first.

        By default all other unobserved variables are candidates. ``attrs`` says whether the result is exact.
        """
        with self._asking(evidence, likelihoods) as query:
            bits = diagnosis.information(self, target, query, candidates)
        if not bits.attrs["converged"]:
            warn_unconverged([])
        return bits

    def sensitivity(
        self,
        target: Hashable,
        state: Hashable,
        evidence: Observations | None = None,
        likelihoods: Likelihoods | None = None,
    ) -> Tables:
        """For each entry of each table of a Bayes net, the derivative of P(target = state | evidence), with
        the rest of the entry's row scaled in proportion."""
        with self._asking(evidence, likelihoods) as query:
            slopes = diagnosis.sensitivity(self, target, state, query)
        if not slopes.converged:
            warn_unconverged([])
        return slopes

    @contextmanager
    def _asking(self, evidence: Observations | None, likelihoods: Likelihoods | None) -> Iterator[Evidence]:
        query = encoded(self.model, evidence, likelihoods)
        try:
            yield query
        except ImpossibleEvidenceError:
            raise impossible(self.model, len(query.variables) > 0) from None

    # What follows is the same interface in positions rather than names, for engines to implement.

    @abc.abstractmethod
    def solve(self, evidence: Evidence, targets: Sequence[int] | None) -> Solution:
        """The marginals. Those of variables that are not among ``targets`` may hold anything."""

    @abc.abstractmethod
    def maximize(self, factors: Factors, evidence: Evidence) -> Mode:
        """The mode of ``factors``, which are the model's own or stand for them."""

    def search(self, problem: Problem, goal: Goal) -> list[Mode]:
        """The best assignments that a search finds, by default within a fixed work."""
        return Search(problem, goal, Exact(_SEARCH_WORK)).within(Budget(math.inf, _SEARCH_WORK))

    def answer(self, evidence: Evidence, targets: Sequence[int] | None) -> Solution:
        """``solve``, for a query of its own rather than a part of a batch or a joint."""
        return self.solve(evidence, targets)

    def bounded(self, evidence: Evidence, solution: Solution) -> Solution:
        """With bounds on ln Z, for about the work of the solution again. If it has not converged, its own
        estimate is moved in between them."""
        return with_bounds(self.model, evidence, solution)

    def fixed_graph(
        self, observed: Sequence[int], targets: Sequence[int]
    ) -> tuple[Propagator, Iteration] | None:
        """One graph that serves any evidence on the ``observed`` variables, if this engine has one."""
        return None

    def graph_for(self, problem: Problem, simplified: Simplified) -> tuple[Propagator, Iteration]:
        """One graph, to read beliefs from: over ``simplified``, or else over the factors ``Unchanged``."""
        raise NotImplementedError

    def shared_graph(self, problem: Problem, simplified: Simplified) -> tuple[Propagator, Iteration] | None:
        """``graph_for`` the model's own problem, if running all cases on it beats a graph for each."""
        return None

    def joint_table(
        self, evidence: Evidence, solution: Solution, variables: list[int]
    ) -> tuple[Floats, bool]:
        """A joint and whether it is exact: P(a, rest) = P(a) P(rest | a), with a run for each state of a."""
        start = self.model.state_start
        if (table := self.held_joint(solution, variables)) is not None:
            return table, solution.exact
        marginals = [solution.marginals[start[v] : start[v + 1]] for v in variables]
        self.require_joint_fits(variables)
        if (runs := math.prod(int(np.count_nonzero(m)) for m in marginals[:-1])) > MAX_CONDITIONED_RUNS:
            raise TooLargeError(f"this joint takes {runs:,} runs; the limit is {MAX_CONDITIONED_RUNS:,}")
        logs, exact = np.full([len(m) for m in marginals], -np.inf), solution.exact
        possible = np.flatnonzero(marginals[0]).tolist()
        for state in possible:
            narrower = evidence.fixing(start, variables[0], state)
            try:
                branch = solution if len(possible) == 1 else self.solve(narrower, None)
                rest, rest_is_exact = self.joint_table(narrower, branch, variables[1:])
            except ImpossibleEvidenceError:
                continue
            if not branch.converged:
                warn_unconverged(branch.residuals)
            logs[state], exact = np.log(marginals[0][state]) + wide.logs(rest), exact and rest_is_exact
        if logs.max() == -np.inf:
            raise ImpossibleEvidenceError
        return wide.normalized(logs), exact

    def held_joint(self, solution: Solution, variables: list[int]) -> Floats | None:
        """The joint, if it can be read from the solution without another run."""
        start = self.model.state_start
        if len(variables) == 1:
            return solution.marginals[start[variables[0]] : start[variables[0] + 1]]
        return None if variables else np.ones(())

    def require_joint_fits(self, variables: list[int]) -> None:
        entries = math.prod(self.model.factors.cards[variables].tolist())
        if len(variables) > 60:
            raise TooLargeError(f"a joint can have 60 variables at most, not {len(variables)}")
        memory.require(48 * entries, f"the joint of {len(variables)} variables")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self.model!r}>"


def impossible(model: Model, has_evidence: bool) -> ImpossibleEvidenceError:
    """Evidence is blamed only if there is some."""
    if isinstance(model, SatNet):
        weighs = " of positive weight" * (model.weights is not None and not model.weights.all())
        return ImpossibleEvidenceError(
            f"the formula has no solution{weighs}" + " with this evidence" * has_evidence
        )
    if has_evidence or model.has_own_evidence:
        return ImpossibleEvidenceError()
    return ImpossibleEvidenceError("every assignment has weight zero under this model")


def warn_unconverged(residuals: Sequence[float]) -> None:
    detail = f" by sweep {len(residuals)} (residual {residuals[-1]:.2g})" if residuals else ""
    message = f"belief propagation did not converge{detail}; the result may be far off"
    warn(message, ConvergenceWarning)
