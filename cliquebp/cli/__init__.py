"""The command line. Results go to standard output and everything else to standard error."""

import io
import os
import sys
import warnings
from collections.abc import Sequence

from cliquebp import progress
from cliquebp.cli import compare, convert, experiment, infer, info, sat, trace
from cliquebp.cli.arguments import Parser
from cliquebp.cli.console import tell
from cliquebp.errors import CliqueBPError, OptionError
from cliquebp.version import __version__

_COMMANDS = infer, compare, sat, info, convert, trace, experiment
_EXAMPLES = """\
examples:
  cliquebp infer alarm.bif -e BP=LOW      marginals, exact if that takes under 5 s
  cliquebp compare alarm.bif -e BP=LOW    loopy beside exact
  cliquebp sat formula.cnf                count the solutions and find one
  cliquebp infer --help                   the options of a command"""


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal shows what it can of a name. A file or a pipe gets all of it.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    try:
        with warnings.catch_warnings(), progress.bar():
            warnings.showwarning = lambda message, *_: tell(f"warning: {message}")
            warnings.filterwarnings("ignore", category=FutureWarning, module="pgmpy")
            arguments = parser().parse_args(argv)
            arguments.run(arguments)
        sys.stdout.flush()
    except CliqueBPError as error:
        return _fail(f"error: {error}", 2 if isinstance(error, OptionError) else 1)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except MemoryError:
        return _fail("error: out of memory", 1)
    except OSError as error:
        # Python flushes standard output again on its way out, which would fail in the same way.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141 if isinstance(error, BrokenPipeError) else _fail(f"error: {error}", 1)
    except Exception as error:
        if os.environ.get("CLIQUEBP_TRACEBACK"):
            raise
        return _fail(f"internal error: {error!r}; set CLIQUEBP_TRACEBACK=1 to see where", 70)
    return 0


def parser() -> Parser:
    top = Parser(
        prog="cliquebp",
        description="Loopy belief propagation on clique graphs, beside exact inference.",
        epilog=_EXAMPLES,
    )
    top.add_argument("--version", action="version", version=f"cliquebp {__version__}")
    top.set_defaults(run=lambda _: top.print_help())
    commands = top.add_subparsers(title="commands", metavar="COMMAND")
    for module in _COMMANDS:
        summary, _, examples = module.HELP.partition("\n\n")
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=summary, description=summary, epilog=examples)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return top


def _fail(message: str, status: int) -> int:
    tell(message)
    return status
