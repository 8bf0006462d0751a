"""Many cases at once: distinct rows go in chunks to threads or an executor, and through SIMD lanes."""

import pickle
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas

from cliquebp._support import memory, parallel
from cliquebp._support.arrays import Bools, Floats, Ints, take_rows
from cliquebp.engines.doubts import Checker, warn_of_doubts
from cliquebp.engines.frames import Batch, Rows, encode_cases, encode_likelihoods, with_rows_for
from cliquebp.engines.positions import encoded
from cliquebp.errors import ConvergenceWarning, ImpossibleEvidenceError, warn
from cliquebp.inference.loopy.iteration import Iteration
from cliquebp.inference.loopy.lanes import Lanes
from cliquebp.inference.loopy.propagator import Propagator
from cliquebp.inference.solution import Solution
from cliquebp.kernel.run import OutOfRange
from cliquebp.model.evidence import Evidence, Likelihoods, positions
from cliquebp.model.factors import fixing
from cliquebp.model.grids import GridModel
from cliquebp.model.nets import Model

Result = TypeVar("Result")


class Solver(Checker, Protocol):
    """What a batch needs of an engine."""

    def bounded(self, evidence: Evidence, solution: Solution) -> Solution: ...

    def fixed_graph(
        self, observed: Sequence[int], targets: Sequence[int]
    ) -> tuple[Propagator, Iteration] | None: ...


def infer_batch(
    engine: Solver,
    cases: pandas.DataFrame,
    targets: Sequence[Hashable] | None,
    executor: Executor | None,
    threads: int | None,
    likelihoods: Likelihoods | None = None,
) -> Batch:
    model, threads = engine.model, parallel.thread_count(threads)
    encoded(model, None)
    cases = with_rows_for(likelihoods, cases)
    weighed, weights = encode_likelihoods(model, likelihoods, cases)
    observed, distinct, which = encode_cases(model, cases)
    if weighed:  # Rows with the same cells now differ.
        distinct, which = distinct[which], np.arange(len(which))
    records = np.empty(
        len(distinct), [("codes", np.int64, (len(observed),)), ("weights", float, weights.shape[1:])]
    )
    records["codes"], records["weights"] = distinct, weights if weighed else 1
    wanted = positions(model, model.variables if targets is None else targets)
    job = _Job(engine, observed, weighed, wanted)
    memory.require(8 * len(distinct) * len(job.columns), "the result of this batch", "ask for fewer targets")
    rows = Rows.empty(len(distinct), len(job.columns))
    done = 0
    for result in in_chunks(job, records, job.lanes.chunk_size if job.lanes else 1, executor, threads):
        rows.put(slice(done, done := done + len(result.log_z)), result)
    warn_of_unconverged(int(np.count_nonzero((~rows.converged & (rows.log_z > -np.inf))[which])), len(which))
    if model.is_checked:
        warn_of_doubts(engine, int((rows.converged & ~rows.exact)[which].sum()), len(which))
    bound = partial(_bounded_log_z, job, records, threads) if rows.unbounded.any() else None
    return Batch(model, wanted, rows, which, cases.index, bound)


def warn_of_unconverged(count: int, cases: int) -> None:
    if count:
        warn(f"belief propagation did not converge on {count:,} of {cases:,} cases", ConvergenceWarning)


def in_chunks(
    job: Callable[[Any], Result], cases: np.ndarray, size: int, executor: Executor | None, threads: int
) -> Iterator[Result]:
    """The results for chunks of ``size`` cases, or of a multiple of that, in order."""
    if executor is not None:  # Each task carries the engine, so there are few of them.
        size *= max(1, min(len(cases) // (32 * size), 64))
    chunks = [cases[first : first + size] for first in range(0, len(cases), size)]
    if executor is None:
        return parallel.on_threads(job, chunks, "cases", threads)
    return parallel.on_executor(partial(_run_pickled, pickle.dumps(job)), chunks, "cases", executor)


def case_evidence(model: Model, observed: Ints, codes: Ints) -> Evidence:
    """``codes`` has a state's number, or -1, for each ``observed`` variable."""
    seen, start = observed[codes >= 0], model.state_start
    return Evidence(seen, fixing(model.own_weights, start, seen, start[seen] + codes[codes >= 0]))


def _run_pickled(job: bytes, codes: np.ndarray) -> Any:
    """An executor's own transport can make arrays read-only, which numba would compile for afresh."""
    return pickle.loads(job)(codes)


class _Job:
    """Solves chunks of cases. A case has ``codes``, a state's number or -1 for each observed variable, and
    ``weights`` for all states of the weighed ones."""

    def __init__(self, engine: Solver, observed: list[int], weighed: list[int], targets: list[int]) -> None:
        self.engine, self.observed, self.targets = engine, np.array(observed, np.int64), targets
        self.columns = take_rows(engine.model.state_start, np.array(targets, np.int64))[1]
        self.weighed, self.lanes = np.array(weighed, np.int64), None
        self.weighed_states = take_rows(engine.model.state_start, self.weighed)[1]
        with suppress(ImpossibleEvidenceError, OutOfRange):  # Each case then finds this out for itself.
            if (fixed := engine.fixed_graph([*observed, *weighed], targets)) and Lanes.suit(
                fixed[0].layout.entries
            ):
                self.lanes = Lanes(*fixed, self.observed, self.weighed)

    def __call__(self, cases: np.ndarray) -> Rows:
        start, codes, weights = self.engine.model.state_start, cases["codes"], cases["weights"]
        states = np.where(codes < 0, -1, start[self.observed] + codes)
        if self.lanes:
            marginals, log_z, sweeps, _ = self.lanes.solve(states, weights)
            done = sweeps > 0
            rows = Rows(
                marginals.take(self.columns, axis=1),
                log_z,
                done,
                done & self.lanes.is_exact,
                sweeps,
                np.zeros_like(done),
            )
            if self.engine.model.is_checked and self.lanes.is_exact:
                rows.exact &= ~self._doubted(marginals, codes)
        else:
            rows = Rows.empty(len(codes), len(self.columns))
        for row in np.flatnonzero(rows.iterations == 0).tolist():
            # Bounds start with a search for a possible assignment, which takes seconds on a noisy code word.
            rows.put([row], self.solve_alone(cases[row], not len(self.weighed)))
        impossible = rows.log_z == -np.inf
        rows.marginals[impossible], rows.converged[impossible], rows.exact[impossible] = np.nan, False, False
        return rows

    def _doubted(self, marginals: Floats, codes: Ints) -> Bools:
        model = self.engine.model
        assert isinstance(model, GridModel)
        is_given = np.zeros((len(codes), len(model.names)), bool)
        is_given[:, self.observed] = codes >= 0
        is_given[:, self.weighed] = True
        return np.logical_or.reduce(np.hstack([*model.faults(marginals, is_given).values()]), axis=1)

    def solve_alone(self, case: np.void, bounded: bool) -> Rows:
        evidence, weights = case_evidence(self.engine.model, self.observed, case["codes"]), case["weights"]
        if len(weights):
            evidence.weights[self.weighed_states] *= weights
            evidence = evidence._replace(variables=np.union1d(evidence.variables, self.weighed))
        row = Rows.empty(1, len(self.columns))
        try:
            found = self.engine.solve(evidence, self.targets)
            if bounded and not (found.converged or found.bounds):
                found = self.engine.bounded(evidence, found)
        except ImpossibleEvidenceError:
            row.log_z[0] = -np.inf
            return row
        row.marginals[0], row.log_z[0] = found.marginals[self.columns], found.log_z
        row.converged[0], row.iterations[0] = found.converged, len(found.residuals)
        row.exact[0] = found.exact and not self.engine.model.doubt(found.marginals, evidence.variables)
        row.unbounded[0] = not (found.converged or found.bounds)
        return row


def _bounded_log_z(job: _Job, cases: np.ndarray, threads: int, chosen: Ints) -> Floats:
    """These cases run again, which costs less than to keep the beliefs that guide their bounds."""
    rows = parallel.on_threads(partial(job.solve_alone, bounded=True), list(cases[chosen]), "cases", threads)
    return np.concatenate([row.log_z for row in rows])
