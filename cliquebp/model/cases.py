"""The cells of a table of cases as states, whether the table is a data frame or a CSV file."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from cliquebp._support.arrays import Ints
from cliquebp.errors import EvidenceError
from cliquebp.model.nets import Model
from cliquebp.model.text import as_number, find_state, variable_from_text
from cliquebp.model.variables import Named, find_label, is_missing

if TYPE_CHECKING:
    import pandas

UNOBSERVED = -1
# These mean "unobserved", unless the variable has a state of that name.
_MISSING_WORDS = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?", "*"}


def is_gap(cell: object) -> bool:
    """Whether a cell is a missing value, or text that stands for one."""
    return is_missing(cell) or (isinstance(cell, str) and cell.strip().casefold() in _MISSING_WORDS)


def column_variable(model: Named, name: Hashable) -> Hashable:
    """The variable that a column's name means: pandas reads the header ``7`` as text."""
    return name if name in model.names.positions else variable_from_text(model, str(name))


def cell_state(model: Model, variable: Hashable, cell: Any) -> int:
    """The position of the state in a cell, or ``UNOBSERVED``."""
    cell = cell.item() if isinstance(cell, np.generic) else cell
    states = model.states(variable)
    if is_missing(cell):
        return UNOBSERVED if (position := find_label(states, cell)) is None else position
    try:
        return find_state(model, variable, cell)
    except EvidenceError:
        if str(cell).strip().casefold() in _MISSING_WORDS:
            return UNOBSERVED
        # A column of float32 holds 0.1 as 0.10000000149.
        with np.errstate(over="ignore"):
            rounded = np.array([*map(as_number, states)], np.float32).tolist()
        if isinstance(cell, float) and rounded.count(cell) == 1:
            return rounded.index(cell)
        raise


def column_states(model: Model, variable: Hashable, cells: "pandas.Series") -> Ints:
    """``cell_state`` for a whole column, with one look-up for each distinct value."""
    try:
        codes, values = cells.array.factorize()
    except (TypeError, NotImplementedError):  # pandas cannot group lists, nor every type of Arrow's.
        codes, values = np.arange(len(cells)), cells.tolist()
    positions = []
    for code, value in enumerate(values):
        try:
            positions.append(cell_state(model, variable, value))
        except EvidenceError as error:
            raise EvidenceError(f"row {cells.index[(codes == code).argmax()]}: {error}") from None
    states = np.take([*positions, UNOBSERVED], codes)
    if any(map(is_missing, model.states(variable))):  # None, NaN and NA all have the code -1.
        states[codes < 0] = [cell_state(model, variable, cell) for cell in cells[codes < 0]]
    return states


def in_order_of(index: "pandas.Index", labelled: Any, what: str) -> Any:
    """The rows of a frame or a series that have the labels in ``index``."""
    if labelled.index.equals(index):
        return labelled
    advice = "rows are matched by label; to match them by position, give .to_numpy()"
    if not labelled.index.is_unique:
        raise EvidenceError(
            f"{what} have two rows {labelled.index[labelled.index.duplicated()][0]}: {advice}"
        )
    if ((rows := labelled.index.to_flat_index().get_indexer(index.to_flat_index())) < 0).any():
        raise EvidenceError(f"{what} have no row {index[rows.argmin()]}: {advice}")
    return labelled.iloc[rows]
