"""``cliquebp fit``"""

import warnings

from cliquebp.cli import arguments as shared
from cliquebp.cli.console import tell
from cliquebp.cli.parsing import Arguments, Parser
from cliquebp.engines.loopy import LoopyBP
from cliquebp.errors import ImpossibleEvidenceError, OptionError
from cliquebp.formats import WRITERS, load, save
from cliquebp.formats.case_files import read_cases
from cliquebp.formats.files import extension
from cliquebp.learning import fit

EXAMPLES = """\
examples:
  cliquebp fit alarm.bif patients.csv fitted.bif
  cliquebp fit guess.json patients.csv fitted.json --prior 0.1 --max-iterations 500"""

# A fitted net is never a formula.
_TARGETS = [kind for kind, write in WRITERS.items() if write is not WRITERS[".cnf"]]


def add_arguments(parser: Parser) -> None:
    parser.add_argument("model", metavar="MODEL", help="the net, with the tables to start from")
    parser.add_argument("cases", metavar="CASES", help="a CSV file; cells may be empty and columns missing")
    parser.add_argument("target", metavar="TARGET", help=f"the fitted net: a file in {' '.join(_TARGETS)}")
    parser.add_argument(
        "--prior", type=float, default=1.0, metavar="N", help="added to each count (default: 1)"
    )
    parser.add_argument(
        "--max-iterations", type=shared.count, default=100, metavar="N", help="steps at most (default: 100)"
    )
    parser.add_argument(
        "--tolerance", type=float, default=1e-6, metavar="T", help="the gain a row to stop at (default: 1e-6)"
    )
    parser.add_argument("--loopy", action="store_true", help="use loopy BP even where exact is affordable")
    parser.add_argument(
        "--keep", nargs="+", action="extend", default=[], metavar="COLUMN", help="these are not variables"
    )


def run(arguments: Arguments) -> None:
    if extension(arguments.target) not in _TARGETS:  # Better now than after the fit.
        raise OptionError(f"the name of TARGET must end in {', '.join(_TARGETS)}")
    net = load(arguments.model)
    cases = read_cases(arguments.cases, net, arguments.keep)
    for note in cases.notes:
        tell(note.replace("it is copied to the output", "it is left out").removesuffix("; --keep copies it"))
    options = arguments.prior, arguments.max_iterations, arguments.tolerance
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "EM did not converge")  # The summary says so.
        try:
            result = fit(net, cases.states, *options, engine=LoopyBP if arguments.loopy else None)
        except ImpossibleEvidenceError as error:
            raise ImpossibleEvidenceError(str(error).replace("infer_batch", "infer --cases")) from None
    save(result.net, arguments.target)
    tell(result.summary)
