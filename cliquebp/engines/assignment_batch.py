"""The most probable assignment for each of many cases."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas

from cliquebp._support import memory, parallel
from cliquebp._support.arrays import Bools, Floats, Ints
from cliquebp.engines import assignments
from cliquebp.engines.batch import case_evidence, in_chunks
from cliquebp.engines.doubts import warn_of_doubts
from cliquebp.engines.frames import encode_cases
from cliquebp.engines.positions import encoded
from cliquebp.errors import (
    ApproximationWarning,
    ConvergenceWarning,
    EvidenceError,
    ImpossibleEvidenceError,
    warn,
)
from cliquebp.model.evidence import positions
from cliquebp.model.nets import Model


class _Rows(NamedTuple):
    """An impossible case has the states -1."""

    states: Ints
    log_probability: Floats
    upper_bound: Floats
    exact: Bools
    converged: Bools
    doubted: Bools

    @classmethod
    def impossible(cls, cases: int, variables: int) -> "_Rows":
        return cls(
            np.full((cases, variables), -1), *np.full((2, cases), -np.inf), *np.zeros((3, cases), bool)
        )


class AssignmentBatch(Mapping[Hashable, pandas.Series]):
    """For each variable its state in each case, with the cases' index. An impossible case has ``None``."""

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, model: Model, variables: Sequence[int], rows: _Rows, index: pandas.Index) -> None:
        self._model, self._states, self.index = model, rows.states, index
        self._columns = {model.names.names[v]: column for column, v in enumerate(variables)}
        self.impossible = pandas.Series(rows.log_probability == -np.inf, index, name="impossible")
        self.exact = pandas.Series(rows.exact, index, name="exact")
        self.converged = pandas.Series(rows.converged, index, name="converged")
        self.log_probability = pandas.Series(rows.log_probability, index, name="log_probability")
        self.upper_bound = pandas.Series(rows.upper_bound, index, name="upper_bound")

    def __getitem__(self, variable: Hashable) -> pandas.Series:
        labels = np.fromiter([*self._model.states(variable), None], object)
        return pandas.Series(labels[self.positions(variable)], self.index, dtype=object, name=variable)

    def positions(self, variable: Hashable) -> Ints:
        """The number of the variable's state in each case, or -1."""
        if variable not in self._columns:
            raise EvidenceError(f"{variable!r} was not among the variables of this batch")
        return self._states[:, self._columns[variable]].copy()

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __contains__(self, variable: object) -> bool:
        return variable in self._columns

    def to_frame(self) -> pandas.DataFrame:
        """One frame: the five status columns, then a column for each variable."""
        status = [self.impossible, self.exact, self.converged, self.log_probability, self.upper_bound]
        return pandas.concat([*status, *self.values()], axis=1)

    def __repr__(self) -> str:
        cases, exact, impossible = len(self.index), self.exact.sum(), self.impossible.sum()
        return (
            f"<AssignmentBatch of {cases:,} cases and {len(self):,} variables: {exact:,} exact, "
            f"{cases - exact - impossible:,} approximate, {impossible:,} impossible>"
        )


def most_probable_batch(
    engine: assignments.Maximizer,
    cases: pandas.DataFrame,
    variables: Sequence[Hashable] | None,
    executor: Executor | None,
    threads: int | None,
) -> AssignmentBatch:
    model, threads = engine.model, parallel.thread_count(threads)
    encoded(model, None)
    observed, distinct, which = encode_cases(model, cases)
    shown = positions(model, model.variables if variables is None else variables)
    memory.require(24 * len(which) * len(shown), "the result of this batch", "ask for fewer variables")
    job = partial(_solve, engine, np.array(observed, np.int64), shown, variables is not None)
    parts = [_Rows.impossible(0, len(shown)), *in_chunks(job, distinct, 1, executor, threads)]
    rows = _Rows(*(np.concatenate(column)[which] for column in zip(*parts, strict=True)))
    is_possible = rows.log_probability > -np.inf
    if count := np.count_nonzero(is_possible & ~rows.converged):
        warn(f"belief propagation did not converge on {count:,} of {len(which):,} cases", ConvergenceWarning)
    warn_of_doubts(engine, int(rows.doubted.sum()), len(which))
    if engine.promises_exact and (count := np.count_nonzero(is_possible & ~rows.exact & ~rows.doubted)):
        warn(f"{count:,} of {len(which):,} cases are too large for an exact maximum", ApproximationWarning)
    return AssignmentBatch(model, shown, rows, cases.index)


def _solve(engine: assignments.Maximizer, observed: Ints, shown: list[int], sums: bool, codes: Ints) -> _Rows:
    rows = _Rows.impossible(len(codes), len(shown))
    for row, code in enumerate(codes):
        evidence = case_evidence(engine.model, observed, code)
        try:
            mode = (
                assignments.top(engine, evidence, 1, shown)[0]
                if sums
                else assignments.most_probable(engine, evidence)
            )
        except ImpossibleEvidenceError:
            continue
        rows.states[row], rows.exact[row], rows.converged[row] = (
            mode.states[shown],
            mode.exact,
            mode.converged,
        )
        rows.log_probability[row], rows.upper_bound[row] = mode.log_weight, mode.upper_bound
        rows.doubted[row] = bool(mode.doubt)
    return rows
