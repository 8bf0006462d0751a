"""DIMACS CNF: a header, then clauses as literals, each clause ended by 0."""

import re
import warnings

import numpy as np

from cliquebp.formats.scanning import Cursor, NumberStream
from cliquebp.model.cnf import Formula, SatNet

# Starting at the line end, not at ^, lets the search skip from line to line.
_COMMENT = re.compile(r"\n[ \t]*c.*")
_HEADER = re.compile(r"p[ \t]+cnf[ \t]+(\d{1,15})[ \t]+(\d{1,15})(?!\S)", re.IGNORECASE)
# SATLIB's files end with a line of %, and then a 0 that is not a clause.
_SATLIB_END = re.compile(r"%\s*+0?\s*+\Z")


def read(text: str) -> SatNet:
    cursor = Cursor(_SATLIB_END.sub("", _COMMENT.sub("\n", "\n" + text)), line=0)
    variables, declared = map(int, cursor.expect(_HEADER, "the header 'p cnf VARIABLES CLAUSES'").groups())
    stream = NumberStream(cursor.text[cursor.offset :], cursor.line)
    items = stream.integers(stream.left, -variables, variables, "under this header, literals")
    ends = np.flatnonzero(items == 0)
    if len(items) and items[-1] != 0:
        if len(ends) + 1 < declared:
            raise stream.fault(len(items) - 1, f"the file ends inside clause {len(ends) + 1} of {declared}")
        ends = np.append(ends, len(items))
    elif len(ends) == declared + 1 and not items[-2:].any():
        ends = ends[:-1]  # SATLIB's last 0, where someone has removed the %.
    if len(ends) != declared:
        message = f"the DIMACS header declares {declared:,} clauses, but the file has {len(ends):,}"
        warnings.warn(message, stacklevel=4)
    start = np.concatenate([[0], ends - np.arange(len(ends))])
    return SatNet.from_formula(Formula(variables, start, items[items != 0]))
