"""``cliquebp compare``"""

from pathlib import Path

from cliquebp.cli import arguments as shared
from cliquebp.cli.console import show_lines, tell
from cliquebp.cli.parsing import Arguments, Parser
from cliquebp.lab.comparison import EXACT_LIMIT, REFERENCES, compare
from cliquebp.plot.report import save_report

EXAMPLES = """\
examples:
  cliquebp compare alarm.bif -e BP=LOW
  cliquebp compare alarm.bif -e BP=LOW --graph bethe --against pgmpy
  cliquebp compare formula.cnf --html report.html"""


def add_arguments(parser: Parser) -> None:
    shared.add_query(parser)
    parser.add_argument(
        "--against", choices=REFERENCES, default=REFERENCES[0], help="the exact engine (default: %(default)s)"
    )
    parser.add_argument(
        "--worst", type=shared.count, default=10, metavar="N", help="variables to list (default: %(default)s)"
    )
    parser.add_argument("--html", metavar="FILE", help="also write a self-contained page with pictures")
    shared.add_exact_limit(parser, EXACT_LIMIT)
    shared.add_loopy(parser)


def run(arguments: Arguments) -> None:
    model, evidence = shared.read_query(arguments)
    options = shared.loopy_options(arguments)
    comparison = compare(
        model, evidence, against=arguments.against, exact_limit=arguments.exact_limit, **options
    )
    show_lines([comparison.to_text(arguments.worst)])
    if arguments.html is not None:
        save_report(comparison, arguments.html, Path(arguments.model).name, arguments.worst)
        tell(f"wrote {arguments.html}")
