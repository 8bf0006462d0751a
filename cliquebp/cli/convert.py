"""``cliquebp convert``"""

from cliquebp.cli.arguments import MODEL_HELP
from cliquebp.cli.parsing import Arguments, Parser
from cliquebp.formats import WRITERS, load_any, save
from cliquebp.formats.files import extension, writing
from cliquebp.plot.dot import to_dot

EXAMPLES = """\
examples:
  cliquebp convert clinic.xdsl clinic.bif
  cliquebp convert alarm.bif.gz alarm.json
  cliquebp convert alarm.bif alarm.dot      the structure alone, for Graphviz"""


def add_arguments(parser: Parser) -> None:
    parser.add_argument("source", metavar="SOURCE", help=MODEL_HELP)
    parser.add_argument(
        "target", metavar="TARGET", help=f"a file in {' '.join(WRITERS)} .dot; .gz may follow"
    )


def run(arguments: Arguments) -> None:
    model = load_any(arguments.source)
    if extension(arguments.target) == ".dot":
        with writing(arguments.target) as file:
            file.write(to_dot(model))
    else:
        save(model, arguments.target)
