"""Readings over time, from a frame or from arrays, as one array for each variable."""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cliquebp.errors import EvidenceError
from cliquebp.model.cases import cell_state, column_states, column_variable, in_order_of, is_gap
from cliquebp.model.evidence import entries
from cliquebp.model.gaussian import as_readings
from cliquebp.model.slices import Slices

if TYPE_CHECKING:
    import pandas


class Readings(NamedTuple):
    """For some variables' positions: a state for each step, or -1; or a row of numbers for each step, or
    NaN."""

    columns: dict[int, np.ndarray]
    steps: int


def read(slices: Slices, given: "pandas.DataFrame | Mapping[Any, Any]") -> tuple[Readings, "pandas.Index"]:
    """Also returns the steps' labels. A vector is a column of vectors, or columns ``x[0]``, ``x[1]``, ..."""
    import pandas

    if isinstance(given, pandas.Series) or not hasattr(given, "items"):
        raise EvidenceError(
            f"give the readings as a frame or a mapping from variables, not as {type(given).__name__}"
        )
    labelled = pandas.Series | pandas.DataFrame
    index = next((x.index for x in [given, *dict(given.items()).values()] if isinstance(x, labelled)), None)
    columns: dict[int, np.ndarray] = {}
    taken: set[tuple[int, int | None]] = set()
    for label, cells in given.items():
        v, component = _column(slices, label)
        if isinstance(cells, str) or not hasattr(cells, "__len__"):
            raise EvidenceError(f"give {label!r} a reading for each step, not {cells!r}")
        if index is None:
            index = pandas.RangeIndex(len(cells))
        if len(cells) != len(index):
            raise EvidenceError(f"{label!r} has {len(cells):,} steps, and other readings have {len(index):,}")
        if isinstance(cells, labelled):
            cells = in_order_of(index, cells, f"the readings of {label!r}")
        if taken & {(v, component), (v, None)} or (component is None and v in columns):
            raise EvidenceError(f"there are two columns for {label!r}")
        taken.add((v, component))
        if not (size := slices.sizes[v]):
            columns[v] = _states(slices, slices.variables[v], cells)
        elif component is None:
            columns[v] = _numbers(label, cells, size)
        else:
            columns.setdefault(v, np.full((len(index), size), np.nan))[:, [component]] = _numbers(
                label, cells, 1
            )
    if index is None or not len(index):
        raise EvidenceError(
            "there are no steps; to have some without readings, give a frame with only an index"
        )
    return Readings(columns, len(index)), index


def read_one(slices: Slices, given: Mapping[Any, Any] | None) -> Readings:
    columns: dict[int, np.ndarray] = {}
    for label, cell in entries(given, "a step's readings"):
        v, component = _column(slices, label)
        if not (size := slices.sizes[v]):
            columns[v] = np.array([cell_state(slices.discrete, slices.variables[v], cell)])
        elif not is_gap(cell):
            row = columns.setdefault(v, np.full((1, size), np.nan))
            part = row if component is None else row[:, component : component + 1]
            part[:] = as_readings(label, [cell], part.size)
    return Readings(columns, 1)


def _column(slices: Slices, label: Hashable) -> tuple[int, int | None]:
    """The variable that a label means, and its component if it means only one."""
    try:
        return slices.names.position(column_variable(slices, label)), None
    except EvidenceError as error:
        name, bracket, rest = str(label).rpartition("[")
        if not (bracket and rest.endswith("]") and rest[:-1].isdecimal()):
            raise EvidenceError(f"{error} (a column of times must be made the index)") from None
    v = slices.names.position(column_variable(slices, name))
    if int(rest[:-1]) >= slices.sizes[v]:
        raise EvidenceError(f"there is no {label}: {name!r} has {slices.sizes[v]} components, counted from 0")
    return v, int(rest[:-1])


def _states(slices: Slices, name: Hashable, cells: Any) -> np.ndarray:
    import pandas

    if isinstance(cells, np.ndarray) and cells.ndim != 1:
        raise EvidenceError(f"give {name!r} one state for each step, not an array of shape {cells.shape}")
    if isinstance(numbers := getattr(cells, "values", cells), np.ndarray) and numbers.dtype.kind in "iu":
        states = slices.discrete.states(name)
        if (
            states == tuple(range(len(states)))
            and numbers.min(initial=0) >= 0
            and numbers.max(initial=0) < len(states)
        ):
            return numbers.astype(np.int64)  # The labels are the positions.
    series = pandas.Series(cells, dtype=None if hasattr(cells, "dtype") else object, copy=False)
    return column_states(slices.discrete, name, series)


def _numbers(label: Hashable, cells: Any, size: int) -> np.ndarray:
    if getattr(getattr(cells, "dtype", None), "kind", "O") == "O" and not hasattr(cells, "columns"):
        gap = np.full(size, np.nan)
        cells = [gap if is_gap(cell) else np.atleast_1d(cell) for cell in cells]
    return as_readings(label, cells, size)
