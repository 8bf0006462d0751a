"""The arguments that several commands share, and what they mean."""

import argparse
import math
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

from cliquebp.cli.parsing import Arguments, Parser
from cliquebp.engines.loopy import BUILDERS
from cliquebp.errors import EvidenceError, OptionError
from cliquebp.formats import READERS, load, load_evidence
from cliquebp.formats.files import extension
from cliquebp.inference.loopy.iteration import DEFAULT, SCHEDULES
from cliquebp.model.nets import Model
from cliquebp.model.text import observation_from_text, state_from_text

MODEL_HELP = f"a file in {' '.join(READERS)}; .gz may follow"
_LOOPY = "graph", "max_table", "schedule", "damping", "seed", "tolerance", "max_iterations"


def count(text: str) -> int:
    """The type of an argument that is a whole number from 1."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1, not {text!r}")
    return int(text)


def number(text: str) -> float:
    """The type of an argument that is a positive number."""
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a positive number, not {text!r}")


def table_size(text: str) -> int:
    """As people write large sizes: 1e6."""
    return math.ceil(number(text))


def seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number from 0, not {text!r}")
    return int(text)


def add_query(parser: Parser, model_help: str = MODEL_HELP) -> None:
    parser.add_argument("model", metavar="MODEL", help=model_help)
    parser.add_argument(
        "-e",
        "--evidence",
        action="append",
        default=[],
        metavar="NAME=STATE",
        help="an observation; NAME=A,B allows either state; repeat for more variables",
    )
    parser.add_argument(
        "--evidence-file", metavar="FILE", help="a UAI .evid file, a .json object, or NAME=STATE lines"
    )


def read_query(arguments: Arguments) -> tuple[Model, dict[Hashable, Any]]:
    if (page := getattr(arguments, "html", None)) is not None:
        _check_page(page)
    model = load(arguments.model)
    evidence = {} if arguments.evidence_file is None else load_evidence(arguments.evidence_file, model)
    for text in arguments.evidence:
        variable, state = _observation(model, text)
        if (earlier := evidence.setdefault(variable, state)) != state:
            raise EvidenceError(
                f"{variable!r} is given twice, as {earlier!r} and as {state!r}; NAME=A,B allows either"
            )
    return model, evidence


def _check_page(path: str) -> None:
    """Whatever is wrong with ``--html`` is said before the work, not after it."""
    from cliquebp.plot import canvas  # Queries without a page start sooner without the pictures.

    if extension(path) in READERS:
        raise OptionError(f"--html would overwrite {path}, which is named like a model")
    canvas.require("matplotlib", "pygraphviz")


def _observation(model: Model, text: str) -> tuple[Hashable, Any]:
    """A comma separates states only if the text is not a state as it stands."""
    try:
        return observation_from_text(model, text)
    except EvidenceError:
        name, _, states = text.partition("=")
        if "," not in states:
            raise
    first, *others = states.split(",")
    variable, state = observation_from_text(model, f"{name}={first}")
    return variable, [state, *(state_from_text(model, variable, other.strip()) for other in others)]


def add_loopy(parser: Parser) -> None:
    group = parser.add_argument_group("loopy belief propagation")
    group.add_argument("--graph", choices=BUILDERS, help="the cluster graph (default: clique)")
    group.add_argument("--schedule", choices=SCHEDULES, help="the order of messages (default: sweeps)")
    group.add_argument("--damping", type=float, metavar="D", help="from 0 to below 1 (default: automatic)")
    group.add_argument("--seed", type=seed, metavar="N", help="for the random schedule (default: 0)")
    add_limits(group)


def add_limits(group: argparse._ActionsContainer) -> None:
    group.add_argument("--max-table", type=table_size, metavar="N", help="let clusters grow to N entries")
    group.add_argument(
        "--tolerance", type=float, metavar="T", help=f"the residual to reach (default: {DEFAULT.tolerance:g})"
    )
    group.add_argument(
        "--max-iterations",
        type=count,
        metavar="N",
        help=f"sweeps at most (default: {DEFAULT.max_iterations})",
    )


def add_exact_limit(parser: Parser, default: float) -> None:
    parser.add_argument(
        "--exact-limit",
        type=number,
        default=default,
        metavar="W",
        help="the most work for an exact answer; 1e9 is about a second (default: %(default).0e)",
    )


def loopy_options(arguments: Arguments) -> dict[str, Any]:
    """The options of ``LoopyBP`` that were given."""
    return {name: value for name in _LOOPY if (value := getattr(arguments, name, None)) is not None}
