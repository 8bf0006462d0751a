"""Frames of cases in, and frames of marginals out."""

import html
import operator
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas

from cliquebp._support.arrays import Bools, Floats, Ints
from cliquebp._support.tabular import counted
from cliquebp.errors import EvidenceError, ImpossibleEvidenceError
from cliquebp.model.cases import column_states, column_variable, in_order_of
from cliquebp.model.evidence import Likelihoods, positions
from cliquebp.model.nets import Model


@dataclass
class Rows:
    """The results of cases, a row each. An impossible case has NaN marginals and a ``log_z`` of -inf.

    ``unbounded`` marks a ``log_z`` that has not converged, and is yet to be moved within certain bounds.
    """

    marginals: Floats
    log_z: Floats
    converged: Bools
    exact: Bools
    iterations: Ints
    unbounded: Bools

    @classmethod
    def empty(cls, count: int, states: int) -> "Rows":
        converged, exact, unbounded = np.zeros((3, count), bool)
        return cls(
            np.empty((count, states)), np.empty(count), converged, exact, np.zeros(count, np.int64), unbounded
        )

    def put(self, where: Any, other: "Rows") -> None:
        for name, column in vars(self).items():
            column[where] = getattr(other, name)


def encode_cases(model: Model, cases: pandas.DataFrame) -> tuple[list[int], Ints, Ints]:
    """Each column's variable, the distinct rows as state numbers or -1, and which of them each case is."""
    _require_frame(cases)
    try:
        names = [column_variable(model, name) for name in cases]
    except EvidenceError as error:
        raise EvidenceError(
            f"a column is an {error} (move a column of case names to the frame's index)"
        ) from None
    variables = positions(model, names)
    codes = np.empty((len(variables), len(cases)), np.int64)
    keys, span = np.zeros(len(cases), np.int64), 1
    for code, name, (_, cells) in zip(codes, names, cases.items(), strict=True):
        code[:] = column_states(model, name, cells)
        radix = len(model.states(name)) + 1
        if span * radix >= 2**62:
            keys, span = pandas.factorize(keys)[0], len(cases)
        keys, span = keys * radix + code + 1, span * radix
    which, distinct = pandas.factorize(keys)
    examples = np.empty(len(distinct), np.int64)
    examples[which] = np.arange(len(cases))
    return variables, codes.T[examples], which


def with_rows_for(likelihoods: Likelihoods | None, cases: pandas.DataFrame) -> pandas.DataFrame:
    """An empty frame of cases takes its rows from the likelihoods: from the first frame, if there is one."""
    _require_frame(cases)
    if cases.shape != (0, 0) or not (isinstance(likelihoods, Mapping) and likelihoods):
        return cases
    for values in likelihoods.values():
        if isinstance(values, pandas.DataFrame):
            return pandas.DataFrame(index=values.index)
    return pandas.DataFrame(index=pandas.RangeIndex(operator.length_hint(next(iter(likelihoods.values())))))


def encode_likelihoods(
    model: Model, likelihoods: Likelihoods | None, cases: pandas.DataFrame
) -> tuple[list[int], Floats]:
    """The variables, and for each case a weight for each of their states."""
    if not isinstance(likelihoods, Mapping | None):
        raise EvidenceError(
            f"give likelihoods as a mapping from variables, not as {type(likelihoods).__name__}"
        )
    if not likelihoods:
        return [], np.empty((0, 0))
    variables, parts = positions(model, list(likelihoods)), []
    for v, (name, values) in zip(variables, likelihoods.items(), strict=True):
        states = model.names.states[v]
        if isinstance(values, pandas.DataFrame):  # Its rows and columns are labels, never positions.
            order = [model.names.state_position(v, label) for label in values.columns]
            if len(set(order)) < len(order):
                raise EvidenceError(f"the likelihoods of {name!r} have two columns for one state")
            values = in_order_of(cases.index, values, f"the likelihoods of {name!r}").iloc[
                :, np.argsort(order)
            ]
        try:
            weights = np.asarray(values, np.float64)
        except (TypeError, ValueError):
            weights = np.empty(0)
        if weights.shape != (len(cases), len(states)):
            raise EvidenceError(
                f"the likelihoods of {name!r} need a row of numbers for each case and a column for each of "
                f"its states: shape {(len(cases), len(states))}, not {weights.shape}"
            )
        parts.append(weights)
    joined = np.concatenate(parts, axis=1)
    if joined.size and not (joined.min() >= 0 and joined.max() < np.inf):
        for name, weights in zip(likelihoods, parts, strict=True):
            for row in np.flatnonzero(~((weights >= 0) & (weights < np.inf)).all(axis=1))[:1]:
                raise EvidenceError(
                    f"row {cases.index[row]}: the likelihood of {name!r} must be "
                    f"finite and not negative, not {weights[row]}"
                )
    return variables, joined


def impossible_rows(labels: pandas.Index) -> ImpossibleEvidenceError:
    shown = ", ".join(map(str, labels[:10])) + ", ..." * (len(labels) > 10)
    return ImpossibleEvidenceError(
        f"probability zero under this model in {counted(len(labels), 'row')}: {shown}; "
        "infer_batch marks each one as impossible"
    )


def _require_frame(cases: object) -> None:
    if not isinstance(cases, pandas.DataFrame):
        raise EvidenceError(f"give the cases as a pandas DataFrame, not as {type(cases).__name__}")


class Batch(Mapping[Hashable, pandas.DataFrame]):
    """The answers to many cases: for each variable, a frame of cases by states, with the cases' index."""

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(
        self,
        model: Model,
        targets: Sequence[int],
        rows: Rows,
        which: Ints,
        index: pandas.Index,
        bound: Callable[[Ints], Floats] | None,
    ) -> None:
        """``bound`` gives the log evidence of rows that are ``unbounded``."""
        self._bound, self._log_z, self._unbounded = bound, rows.log_z.copy(), rows.unbounded.copy()
        self._model, self._rows, self._which, self.index = model, rows, which, index
        ends = np.cumsum(model.factors.cards[targets]).tolist()
        self._ends = {model.names.names[v]: end for v, end in zip(targets, ends, strict=True)}

    def __getitem__(self, variable: Hashable) -> pandas.DataFrame:
        states = self._model.states(variable)
        if variable not in self._ends:
            raise EvidenceError(f"{variable!r} was not among the targets of this batch")
        values = self._rows.marginals[:, self._ends[variable] - len(states) : self._ends[variable]]
        columns = pandas.Index(states, dtype=object, tupleize_cols=False)
        return pandas.DataFrame(values.take(self._which, axis=0), self.index, columns, copy=False)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._ends)

    def __len__(self) -> int:
        return len(self._ends)

    def __contains__(self, variable: object) -> bool:
        return variable in self._ends

    @property
    def log_evidence(self) -> pandas.Series:
        """As for a single query, bounds that may be slow are found only when this is first read."""
        if self._bound and len(waiting := np.unique(self._which[self._unbounded[self._which]])):
            self._log_z[waiting], self._unbounded[waiting] = self._bound(waiting), False
        return self._series(self._log_z, "log_evidence")

    @property
    def impossible(self) -> pandas.Series:
        """The cases of probability zero. They have no marginals, so their cells are missing values."""
        return self._series(self._rows.log_z == -np.inf, "impossible")

    @property
    def converged(self) -> pandas.Series:
        return self._series(self._rows.converged, "converged")

    @property
    def exact(self) -> pandas.Series:
        return self._series(self._rows.exact, "exact")

    @property
    def iterations(self) -> pandas.Series:
        return self._series(self._rows.iterations, "iterations")

    def to_frame(self) -> pandas.DataFrame:
        """One frame: the four status columns, then a column ``variable=state`` for each probability."""
        columns = [f"{variable}={state}" for variable in self for state in self._model.states(variable)]
        frame = pandas.DataFrame(self._rows.marginals[self._which], self.index, columns, copy=False)
        for place, status in enumerate([self.impossible, self.exact, self.converged, self.log_evidence]):
            frame.insert(place, status.name, status.to_numpy())
        return frame

    def __repr__(self) -> str:
        impossible, converged = self.impossible.sum(), self.converged.sum()
        return (
            f"<Batch of {len(self.index):,} cases and {len(self):,} variables: {self.exact.sum():,} exact, "
            f"{converged - self.exact.sum():,} approximate, {len(self.index) - impossible - converged:,} not "
            f"converged, {impossible:,} impossible>"
        )

    def _repr_html_(self) -> str:
        head = Batch(
            self._model,
            positions(self._model, list(self)),
            self._rows,
            self._which[:10],
            self.index[:10],
            self._bound,
        )
        return f"<p>{html.escape(repr(self)[1:-1])}</p>{head.to_frame().to_html(max_cols=24)}"

    def _series(self, values: np.ndarray, name: str) -> pandas.Series:
        return pandas.Series(values[self._which], self.index, name=name)
