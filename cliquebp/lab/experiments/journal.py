"""The CSV file of an experiment. Rows are added as they finish, so that an interrupted run can resume."""

import csv
import io
import os
import threading
from collections.abc import Callable

from cliquebp.errors import CliqueBPError
from cliquebp.formats.cells import csv_cell
from cliquebp.formats.files import AnyPath, naming, read_text, writing
from cliquebp.lab.experiments.cases import NONE, SAMPLED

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
    **dict.fromkeys(["failure", "version", "fingerprint", "evidence"], "object"),
    "case": "Int64",
}
HEADER = ",".join(COLUMNS) + "\n"
# The tables of version 0.1.0 end before ``evidence``.
_OLD_HEADER = HEADER.partition(",evidence,")[0] + "\n"


def line(row: Row) -> str:
    return ",".join(csv_cell(row[column]) for column in COLUMNS) + "\n"


class Journal:
    """``rows`` are those that the file had, except the ones to ``drop``."""

    def __init__(self, path: AnyPath, drop: Callable[[Row], bool]) -> None:
        self.path, self._lock = path, threading.Lock()
        self.rows = [row for row in read_rows(path) if not drop(row)]
        with writing(path) as file:
            file.writelines([HEADER, *map(line, self.rows)])

    def add(self, row: Row) -> None:
        with self._lock, naming(self.path, CliqueBPError), open(self.path, "a", encoding="utf-8") as file:
            file.write(line(row))


def read_rows(path: AnyPath) -> list[Row]:
    """There are none if the file does not exist yet."""
    with naming(path, CliqueBPError):
        if not os.fspath(path).lower().endswith(".csv"):
            raise CliqueBPError("the name of an experiment's table must end in .csv")
        return _parse(read_text(path) if os.path.isfile(path) else "")


def _parse(text: str) -> list[Row]:
    if text and not text.startswith((HEADER, _OLD_HEADER)):
        raise CliqueBPError("this file exists and is not an experiment's table; choose another name")
    columns, *rows = csv.reader(io.StringIO(text or HEADER))
    if rows and not text.endswith("\n") and len(rows[-1]) < len(columns):
        rows.pop()  # A run was killed in the middle of this line.
    for number, cells in enumerate(rows, 2):
        if cells and len(cells) != len(columns):
            raise CliqueBPError(f"row {number} has {len(cells)} cells, not {len(columns)}")
    return [_upgraded(dict(zip(columns, cells, strict=True))) for cells in rows if cells]


def _upgraded(row: Row) -> Row:
    """Version 0.1.0 read no evidence files, so whatever it observed was sampled."""
    return {"evidence": NONE if row["observed"] in ("", "0") else SAMPLED, "case": "1"} | row
