"""A problem on a cluster graph, laid out once and then asked many times. Every engine is built from this."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial

import numpy as np

from cliquebp._support import memory
from cliquebp._support.arrays import Floats, Ints
from cliquebp.errors import ImpossibleEvidenceError, OptionError
from cliquebp.graph.cluster_graph import ClusterGraph
from cliquebp.graph.scopes import Scopes
from cliquebp.inference import costs
from cliquebp.inference.loopy.iteration import DEFAULT, Iteration, iterate
from cliquebp.inference.reduce import two_sat
from cliquebp.inference.reduce.simplify import NO_VARIABLES, Simplified
from cliquebp.inference.solution import Solution
from cliquebp.kernel.arithmetic import wide
from cliquebp.kernel.layout import lay_out
from cliquebp.kernel.run import Run, bytes_needed, in_range
from cliquebp.kernel.semirings import SUM, Semiring
from cliquebp.model.evidence import Evidence
from cliquebp.model.factors import has_zeros

Stop = Callable[[Solution], bool]

_NO_EVIDENCE = Evidence(NO_VARIABLES, np.zeros(0))


class Propagator:
    """``graph`` is over ``simplified.factors``. Evidence and results are those of the outer problem."""

    # Whether ``begin`` puts in only the tables and the evidence, so that a small run can do without it.
    begins_from_tables = True

    def __init__(self, simplified: Simplified, graph: ClusterGraph) -> None:
        self.simplified, self.factors, self.graph = simplified, simplified.factors, graph
        self.layout = lay_out(graph)
        self.may_miss_contradictions = not self.layout.is_tree and has_zeros(self.factors.tables)

    @classmethod
    def built(cls, simplified: Simplified, builder: Callable[[Scopes], ClusterGraph]) -> "Propagator":
        return cls(simplified, builder(Scopes.of(simplified.factors)))

    def solve(
        self,
        evidence: Evidence | None = None,
        options: Iteration = DEFAULT,
        semiring: Semiring = SUM,
        start: Run | None = None,
        stop: Stop | None = None,
    ) -> Solution:
        """Run to convergence. ``stop`` sees the solution after each sweep, and may end the run."""
        attempt = partial(self._attempt, evidence, options, semiring, start, stop)
        return attempt(True) if start and start.is_wide else in_range(attempt)

    def _attempt(
        self,
        evidence: Evidence | None,
        options: Iteration,
        semiring: Semiring,
        start: Run | None,
        stop: Stop | None,
        is_wide: bool,
    ) -> Solution:
        residuals: list[float] = []
        if is_wide or start or stop or not (self.begins_from_tables and options.begins_at_once(self.layout)):
            run, log_constant = self.begin(evidence, semiring, is_wide)
            if start:
                run.resume(start)
        else:
            run, (inner, log_constant) = Run(self.layout, semiring, False, -math.inf), self._inner(evidence)
            residuals, marginals, log_z = run.at_once(self.factors.tables, inner, *options.first_sweeps)
            if options.is_over(residuals):
                return self._solution(run, marginals, log_z + log_constant, options, residuals)

        def read(residuals: list[float], mean: Floats | None = None) -> Solution:
            return self._solution(run, run.marginals(), run.log_z() + log_constant, options, residuals, mean)

        check = partial(two_sat.refuse_contradiction, self.factors) if self.may_miss_contradictions else None
        watch = None if stop is None else lambda residuals: stop(read(residuals))
        return read(*iterate(run, options, watch, check, residuals))

    def begin(self, evidence: Evidence | None, semiring: Semiring, is_wide: bool) -> tuple[Run, float]:
        """A run with the evidence in and no message passed, and the log of the weight that it leaves out."""
        memory.require(bytes_needed(self.layout, is_wide, len(self.factors.tables)), "this graph")
        run = Run(self.layout, semiring, is_wide, self._log_floor(evidence) if is_wide else -math.inf)
        run.begin(self.factors.tables)
        inner, log_constant = self._inner(evidence)
        if len(inner.variables):
            run.weigh(*inner)
        return run, log_constant

    def _inner(self, evidence: Evidence | None) -> tuple[Evidence, float]:
        if evidence is None or not len(evidence.variables):
            return _NO_EVIDENCE, self.simplified.log_constant
        inner, log_settled = self.simplified.inner(evidence)
        return inner, self.simplified.log_constant + log_settled

    def belief(self, run: Run, cluster: int) -> Floats:
        """The logarithms of a cluster's table, with an axis for each of its variables."""
        shape = self.factors.cards[self.graph.cluster_scopes.row(cluster)]
        return run.belief_logs(np.array([cluster]), np.array([shape.prod()])).reshape(shape)

    def joint(self, run: Run, variables: Sequence[int]) -> Floats | None:
        """The joint of the variables, if one cluster holds them."""
        free, logs = [v for v in self.simplified.place[variables].tolist() if v >= 0], np.zeros(())
        if free:
            if not len(holders := self.graph.cluster_scopes.holding(free)):
                return None
            cluster = holders[self.graph.cluster_scopes.take(holders).entries().argmin()]
            scope = self.graph.cluster_scopes.row(cluster).tolist()
            logs = np.moveaxis(self.belief(run, cluster), [scope.index(v) for v in free], range(len(free)))
        table = wide.exponentials(logs - logs.max()).reshape(*logs.shape[: len(free)], -1).sum(axis=-1)
        return self.simplified.expand_joint(variables, wide.normalized(wide.logs(table)))

    def messages(self, pairs: Iterable[tuple[int, int]]) -> Ints:
        """The kernel's numbers of the messages between these (from, to) pairs of clusters."""
        try:
            return np.array([m for source, target in pairs for m in self._messages[source, target]], np.int64)
        except KeyError as error:
            raise OptionError(f"the graph has no edge {error}") from None
        except (TypeError, ValueError):
            raise OptionError("a schedule is a list of (from, to) pairs of cluster numbers") from None

    def whole_sweep(self, pairs: Iterable[tuple[int, int]]) -> Ints:
        """As ``messages``, for a schedule that must leave none out, or its convergence would mean nothing."""
        messages = self.messages(pairs)
        passed = set(messages.tolist())
        for pair, numbers in self._messages.items():
            if numbers[0] not in passed:
                raise OptionError(f"the schedule never passes the message {pair}")
        return messages

    @cached_property
    def _messages(self) -> dict[tuple[int, int], list[int]]:
        numbers: dict[tuple[int, int], list[int]] = {}
        ends = self.graph.ends.tolist()
        for number, m in enumerate(self.layout.graph_messages.tolist()):
            numbers.setdefault((ends[m], ends[m ^ 1]), []).append(number)
        return numbers

    def _solution(
        self,
        run: Run,
        marginals: Floats,
        log_z: float,
        options: Iteration,
        residuals: list[float],
        mean: Floats | None = None,
    ) -> Solution:
        if log_z == -math.inf:
            raise ImpossibleEvidenceError
        if self.may_miss_contradictions:
            two_sat.refuse_contradiction(self.factors, marginals)
        if mean is not None:
            marginals = wide.with_zeros_of(marginals, mean)
        return Solution(
            self.simplified.expand(marginals),
            log_z,
            exact=self.layout.is_tree and residuals[-1] < 1e-12,
            converged=residuals[-1] <= options.tolerance,
            residuals=residuals,
            largest_table=self.layout.largest_table,
            work=costs.sweep(self.layout) * len(residuals),
            run=run,
        )

    def _log_floor(self, evidence: Evidence | None) -> float:
        """The log of a probability below any that the model can give, other than zero.

        Loops with hard constraints can square a small belief in every sweep. Beyond this floor that says
        nothing more about the model, so beliefs stop there.
        """
        parts = [self.factors.tables, *([] if evidence is None else [evidence.weights])]
        highest = max(x.max(initial=1) for x in parts)
        lowest = min(x.min(initial=1, where=x > 0) for x in parts)
        count = self.factors.size + len(self.factors.cards)
        return -float((np.log(highest) - np.log(lowest)) * count + np.log(self.factors.cards).sum())
