"""Frames of states: draws from a posterior, and cases with their gaps filled."""

from collections.abc import Hashable
from concurrent.futures import Executor
from typing import Any

import numpy as np
import pandas

from cliquebp._support import memory
from cliquebp.engines.assignment_batch import most_probable_batch
from cliquebp.engines.assignments import Maximizer
from cliquebp.engines.diagnosis import Asker
from cliquebp.engines.doubts import warn_of_doubt
from cliquebp.engines.frames import encode_cases, impossible_rows
from cliquebp.engines.positions import problem_of
from cliquebp.errors import ApproximationWarning, warn
from cliquebp.inference.questions.drawing import draw
from cliquebp.inference.questions.families import calibrated
from cliquebp.model.evidence import Evidence
from cliquebp.model.variables import States, is_missing


def sample(engine: Asker, count: int, evidence: Evidence, seed: int) -> pandas.DataFrame:
    model = engine.model
    memory.require(16.0 * count * (len(model.factors.cards) + 2), f"a sample of {count:,} rows")
    # Only the ancestors of the evidence need inference.
    problem = problem_of(model, evidence, [])
    propagator, found = calibrated(engine.graph_for, problem, problem.simplified())
    drawn = draw(problem, propagator, found.run, count, np.random.Generator(np.random.SFC64(seed)))
    kinds: dict[str, Any] = {}
    columns = {v: _column(model.names.states[v], drawn[v], kinds) for v in range(len(model.variables))}
    frame = pandas.DataFrame(columns, copy=False)
    frame.columns = pandas.Index(model.variables, dtype=object, tupleize_cols=False)
    if found.converged and not found.exact:
        warn("these draws follow loopy beliefs, not the exact posterior", ApproximationWarning)
    warn_of_doubt(engine, doubt := model.doubt(found.marginals, evidence.variables))
    frame.attrs.update(exact=bool(found.exact) and not doubt, converged=bool(found.converged))
    return frame


def _column(states: States, codes: np.ndarray, kinds: dict[str, Any]) -> Any:
    """Numbers and booleans as such, so that they can be summed. Other labels are categories."""
    if len(set(map(type, states))) == 1 and isinstance(states[0], int | float | np.number | np.bool_):
        return np.array(states).take(codes)
    if any(map(is_missing, states)):
        return pandas.Series(np.fromiter(states, object).take(codes), dtype=object)
    kind = kinds.get(key := repr(states))  # Making one takes longer than drawing a column.
    if kind is None or tuple(kind.categories) != states:
        kind = kinds[key] = pandas.CategoricalDtype(pandas.Index(states, dtype=object, tupleize_cols=False))
    small = codes.astype(np.min_scalar_type(-len(states)), copy=False)
    return pandas.Categorical.from_codes(small, dtype=kind, validate=False)


def fill(
    engine: Maximizer, cases: pandas.DataFrame, executor: Executor | None, threads: int | None
) -> pandas.DataFrame:
    model = engine.model
    observed, distinct, which = encode_cases(model, cases)
    codes = distinct[which]
    has_gaps = (codes < 0).any(axis=1)
    names: list[Hashable] = [model.names.names[v] for v in observed]
    is_whole = set(observed) == set(range(len(model.variables))) and (model.fixed[len(observed) :] >= 0).all()
    best = most_probable_batch(engine, cases[has_gaps], None if is_whole else names, executor, threads)
    if best.impossible.any():
        raise impossible_rows(best.index[best.impossible.to_numpy()])
    columns, kinds = {}, dict[str, Any]()
    for column, name in enumerate(names):
        codes[has_gaps, column] = best.positions(name)
        columns[column] = _column(model.states(name), codes[:, column], kinds)
    frame = pandas.DataFrame(columns, pandas.RangeIndex(len(cases)), copy=False)
    frame.index, frame.columns = cases.index, cases.columns
    frame.attrs.update(exact=bool(best.exact.all()), converged=bool(best.converged.all()))
    return frame
