"""Text as a cell of a CSV file that is safe to open in a spreadsheet."""

import re

_FORMULA = re.compile(r"(?![-+]?\d+(\.\d+)?([eE][-+]?\d+)?\Z)\s*[-+=@]")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# A spreadsheet that expects semicolons or tabs would otherwise start a new cell at one.
_NEEDS_QUOTES = re.compile(r'[",;\t\n]')


def inert(text: str) -> str:
    """The text with control characters spelled out, and an apostrophe before what looks like a formula."""
    text = _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)
    return "'" + text if _FORMULA.match(text) else text


def csv_cell(label: object) -> str:
    if (text := str(label)).isalnum():
        return text
    text = inert(text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
