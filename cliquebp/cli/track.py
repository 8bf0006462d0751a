"""``cliquebp track``"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from cliquebp.cli.console import show, tell
from cliquebp.cli.parsing import Arguments, Parser
from cliquebp.errors import EvidenceError, ModelError, choices
from cliquebp.formats.cells import csv_cell
from cliquebp.formats.files import naming, read_text
from cliquebp.model.text import variable_from_text
from cliquebp.temporal.dynamic_net import DynamicNet
from cliquebp.temporal.importing import load

if TYPE_CHECKING:
    import pandas

EXAMPLES = """\
examples:
  cliquebp track weather.json days.csv --index date > smoothed.csv
  cliquebp track weather.json days.csv --index date --task filter --targets sky
  cliquebp track weather.json days.csv --index date --task path"""


def add_arguments(parser: Parser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a DynamicNet, saved as .json")
    parser.add_argument(
        "steps",
        metavar="STEPS",
        help="a CSV file: a row per step, a column per variable or component, as in x[0]",
    )
    parser.add_argument(
        "--task",
        choices=["smooth", "filter", "path"],
        default="smooth",
        help="marginals given all readings (the default) or those so far, or the most probable path",
    )
    parser.add_argument("--index", metavar="COLUMN", help="the column that labels the steps")
    parser.add_argument("--targets", nargs="+", action="extend", metavar="NAME", help="these variables only")


def run(arguments: Arguments) -> None:
    if not isinstance(net := load(arguments.model), DynamicNet):
        raise ModelError(f'{arguments.model}: this is no dynamic net, which has the keys "first" and "step"')
    targets = arguments.targets and list(dict.fromkeys(variable_from_text(net, x) for x in arguments.targets))
    with naming(arguments.steps, EvidenceError), _naming_the_option():
        steps = _read_steps(arguments.steps, arguments.index)
        if arguments.task == "path":
            path = net.most_probable(steps)
            summary, table = path.summary, path.to_frame(targets)
        else:
            posterior = net.filter(steps) if arguments.task == "filter" else net.smooth(steps)
            summary, table = posterior.summary, posterior.to_frame(targets)
    tell(summary)
    show([",".join(map(csv_cell, [steps.index.name, *table.columns])) + "\n"])
    columns = [steps.index, *(column for _, column in table.items())]
    cells = [map("%.12g".__mod__ if x.dtype.kind == "f" else csv_cell, x.tolist()) for x in columns]
    show(",".join(row) + "\n" for row in zip(*cells, strict=True))


@contextmanager
def _naming_the_option() -> Iterator[None]:
    """The advice that suits a data frame becomes that for the command."""
    try:
        yield
    except EvidenceError as error:
        raise type(error)(str(error).replace("made the index", "named with --index")) from None


def _read_steps(path: str, index: str | None) -> "pandas.DataFrame":
    """A blank line is a step with no readings."""
    import pandas

    text = read_text(path, "strict")
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    try:
        options = {"header": None, "dtype": object, "na_filter": False, "skip_blank_lines": False}
        table = pandas.read_csv(io.StringIO(text), sep=delimiter, skipinitialspace=True, **options)
    except (pandas.errors.ParserError, pandas.errors.EmptyDataError) as error:
        raise EvidenceError(f"not a CSV table ({str(error).strip()})") from None
    header = table.iloc[0].str.strip().tolist()
    steps = table.iloc[1:].set_axis(header, axis=1).set_axis(pandas.RangeIndex(len(table) - 1, name="step"))
    if index is not None and header.count(index) != 1:
        raise EvidenceError(f"there is no single column {index!r}; {choices(index, header)}")
    return steps if index is None else steps.set_index(index)
