"""Expected counts: the posterior of every family, summed over many cases."""

import operator
from concurrent.futures import Executor
from contextlib import suppress
from typing import NamedTuple, Protocol

import numpy as np
import pandas

from cliquebp._support import parallel
from cliquebp._support.arrays import Bools, Floats, Ints
from cliquebp.engines.batch import case_evidence, in_chunks, warn_of_unconverged
from cliquebp.engines.frames import encode_cases, impossible_rows
from cliquebp.engines.positions import encoded, with_bounds
from cliquebp.engines.tables import Tables, for_every_node, require_net
from cliquebp.errors import ImpossibleEvidenceError
from cliquebp.inference.loopy.iteration import Iteration
from cliquebp.inference.loopy.lanes import Lanes
from cliquebp.inference.loopy.propagator import Propagator
from cliquebp.inference.questions.families import family_marginals, outer_counts, read_families, traced
from cliquebp.inference.reduce.problem import Problem
from cliquebp.inference.reduce.simplify import Simplified
from cliquebp.inference.solution import Solution
from cliquebp.kernel.run import OutOfRange
from cliquebp.model.nets import BayesNet, Model

# Cells are read so many at a time, so that only a byte or so is kept of each.
_BLOCK = 2**20


class Counter(Protocol):
    """What counting needs of an engine."""

    model: Model
    keeps_factors: bool

    def graph_for(self, problem: Problem, simplified: Simplified) -> tuple[Propagator, Iteration]: ...

    def shared_graph(
        self, problem: Problem, simplified: Simplified
    ) -> tuple[Propagator, Iteration] | None: ...


class Data:
    """A frame as state numbers, read once for any number of nets with the same variables.

    A record of ``cases`` has a row's ``codes``, and how often it ``repeats`` within its block.
    """

    def __init__(self, model: Model, frame: pandas.DataFrame) -> None:
        observed = encode_cases(model, frame.iloc[:0] if isinstance(frame, pandas.DataFrame) else frame)[0]
        self.frame, self.observed, self._model = frame, np.array(observed, np.int64), model
        code = np.min_scalar_type(-int(model.factors.cards.max()))
        record = np.dtype([("codes", code, (len(observed),)), ("repeats", np.int32)])
        self._step = max(4096, _BLOCK // (len(observed) + 1))
        blocks = [np.empty(0, record)]
        for first in range(0, len(frame), self._step):
            _, distinct, which = encode_cases(model, frame.iloc[first : first + self._step])
            blocks.append(np.empty(len(distinct), record))
            blocks[-1]["codes"], blocks[-1]["repeats"] = distinct, np.bincount(which)
        self.cases = np.concatenate(blocks)

    def rows_of(self, cases: Ints) -> pandas.Index:
        """The labels of all rows that these cases stand for."""
        found, done = [], 0
        for first in range(0, len(self.frame), self._step):
            _, distinct, which = encode_cases(self._model, self.frame.iloc[first : first + self._step])
            found.append(np.isin(done + which, cases))
            done += len(distinct)
        return self.frame.index[np.concatenate(found)]


class Tally(NamedTuple):
    """Sums over cases. ``counts`` lines up with the tables of the model's factors."""

    counts: Floats
    log_likelihood: float
    approximate: int
    unconverged: int


class Counts(Tables):
    """Expected counts, with the ``log_likelihood`` of all the rows."""

    log_likelihood: float


def expected_counts(
    engine: Counter, cases: pandas.DataFrame, executor: Executor | None, threads: int | None
) -> Counts:
    net, threads = require_net(engine.model, "expected_counts"), parallel.thread_count(threads)
    data = Data(net, cases)

    def count(tabled: BayesNet) -> Counts:
        found = tally(engine, tabled, data, executor, threads)
        warn_of_unconverged(found.unconverged, len(cases))
        counts = Counts.of(tabled, found.counts, not found.approximate, not found.unconverged)
        counts.log_likelihood = found.log_likelihood
        return counts

    return for_every_node(engine, net, len(data.cases), count)


def tally(engine: Counter, net: BayesNet, data: Data, executor: Executor | None, threads: int) -> Tally:
    """``net`` is the engine's own, or stands for it."""
    encoded(net, None)
    job = _Job(engine, net, data.observed)
    total, impossible, done = Tally(np.zeros(job.size), 0.0, 0, 0), [], 0
    size = job.lanes.chunk_size if job.lanes else 4
    for part, is_impossible in in_chunks(job, data.cases, size, executor, threads):
        total = Tally._make(map(operator.add, total, part))
        impossible += (done + np.flatnonzero(is_impossible)).tolist()
        done += len(is_impossible)
    if impossible:
        raise impossible_rows(data.rows_of(np.array(impossible)))
    return total


class _Job:
    """Counts a chunk of ``Data.cases``, and marks those that are impossible."""

    def __init__(self, engine: Counter, model: Model, observed: Ints) -> None:
        self.engine, self.model, self.observed, self.size = engine, model, observed, len(model.factors.tables)
        self.shared = self.lanes = None
        problem = Problem(model.factors, model.own_weights)
        with suppress(ImpossibleEvidenceError, OutOfRange):  # Each case then finds this out for itself.
            self.shared = shared = engine.shared_graph(problem, traced(problem))
            if shared and shared[1].named == "sweeps" and Lanes.suit(shared[0].layout.entries):
                self.lanes = Lanes(*shared, observed)

    def __call__(self, cases: np.ndarray) -> tuple[Tally, Bools]:
        codes, repeats = cases["codes"].astype(np.int64), cases["repeats"].astype(np.float64)
        counts, log_z = np.zeros(self.size), np.zeros(len(cases))
        converged, exact = np.zeros((2, len(cases)), bool)
        if self.lanes and self.shared:
            states = np.where(codes < 0, -1, self.model.state_start[self.observed] + codes)
            _, log_z, sweeps, inner = self.lanes.solve(states, repeats=repeats)
            converged, exact = sweeps > 0, (sweeps > 0) & self.lanes.is_exact
            counts = outer_counts(self.shared[0].simplified, inner, repeats[converged].sum(), self.size)
        for row in np.flatnonzero(~converged).tolist():
            try:
                marginals, found = self._solve_alone(codes[row])
            except ImpossibleEvidenceError:
                log_z[row] = -np.inf
                continue
            counts += repeats[row] * marginals
            log_z[row], converged[row], exact[row] = found.log_z, found.converged, found.exact
        doubtful = int(repeats[~exact].sum()), int(repeats[~converged].sum())
        return Tally(counts, float((repeats * log_z).sum()), *doubtful), log_z == -np.inf

    def _solve_alone(self, codes: Ints) -> tuple[Floats, Solution]:
        model = self.model
        evidence = case_evidence(model, self.observed, codes)
        if self.shared:
            propagator, options = self.shared
            found = propagator.solve(evidence, options)
            marginals = read_families(propagator, found, self.size)
        else:
            marginals, found = family_marginals(
                self.engine.graph_for, Problem(model.factors, evidence.weights)
            )
        return marginals, found if found.converged else with_bounds(model, evidence, found)
