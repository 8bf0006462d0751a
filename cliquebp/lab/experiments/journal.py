"""The CSV file of an experiment. Rows are added as they finish, so that an interrupted run can resume."""

import csv
import io
import os
import threading
from collections.abc import Callable

from cliquebp.errors import CliqueBPError
from cliquebp.formats.cells import csv_cell
from cliquebp.formats.files import AnyPath, naming, read_text, writing

Row = dict[str, str]

# Each column, with its type in a frame.
COLUMNS = {
    "model": "object",
    "seed": "Int64",
    **dict.fromkeys(["graph", "schedule"], "object"),
    "damping": "float64",
    "options": "object",
    **dict.fromkeys(["variables", "observed"], "Int64"),
    **dict.fromkeys(["exact", "converged"], "boolean"),
    "iterations": "Int64",
    "residual": "float64",
    **{f"{kind}_{error}": "float64" for error in ("absolute", "hellinger", "kl") for kind in ("mean", "max")},
    **dict.fromkeys(["log_evidence", "exact_log_evidence"], "float64"),
    **dict.fromkeys(["largest_table", "exact_largest_table"], "Int64"),
    **dict.fromkeys(["seconds", "exact_seconds"], "float64"),
    **dict.fromkeys(["failure", "version", "fingerprint"], "object"),
}
HEADER = ",".join(COLUMNS) + "\n"


def line(row: Row) -> str:
    return ",".join(csv_cell(row[column]) for column in COLUMNS) + "\n"


class Journal:
    """``rows`` are those that the file had, except the ones to ``drop``."""

    def __init__(self, path: AnyPath, drop: Callable[[Row], bool]) -> None:
        self.path, self._lock = path, threading.Lock()
        with naming(path, CliqueBPError):
            if not os.fspath(path).lower().endswith(".csv"):
                raise CliqueBPError("the name of an experiment's table must end in .csv")
            self.rows = [
                row for row in _parse(read_text(path) if os.path.isfile(path) else "") if not drop(row)
            ]
        with writing(path) as file:
            file.writelines([HEADER, *map(line, self.rows)])

    def add(self, row: Row) -> None:
        with self._lock, naming(self.path, CliqueBPError), open(self.path, "a", encoding="utf-8") as file:
            file.write(line(row))


def _parse(text: str) -> list[Row]:
    if text and not text.startswith(HEADER):
        raise CliqueBPError("this file exists and is not an experiment's table; choose another name")
    rows = list(csv.reader(io.StringIO(text)))[1:]
    if rows and not text.endswith("\n") and len(rows[-1]) < len(COLUMNS):
        rows.pop()  # A run was killed in the middle of this line.
    for number, cells in enumerate(rows, 2):
        if cells and len(cells) != len(COLUMNS):
            raise CliqueBPError(f"row {number} has {len(cells)} cells, not {len(COLUMNS)}")
    return [dict(zip(COLUMNS, cells, strict=True)) for cells in rows if cells]
