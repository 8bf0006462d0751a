"""``cliquebp experiment``"""

import inspect
import json
from collections.abc import Hashable
from functools import partial
from itertools import product

from cliquebp._support.tabular import counted
from cliquebp.cli import arguments as shared
from cliquebp.cli.console import show, tell
from cliquebp.cli.parsing import Arguments, Parser
from cliquebp.engines.loopy import BUILDERS
from cliquebp.errors import CliqueBPError, OptionError, choices
from cliquebp.inference.loopy.iteration import SCHEDULES
from cliquebp.lab.experiments import journal
from cliquebp.lab.experiments.running import EXACT_LIMIT, experiment_rows
from cliquebp.lab.experiments.trials import Source
from cliquebp.model.generators import GENERATORS


def _usage(name: str) -> str:
    options = inspect.signature(GENERATORS[name]).parameters.values()
    words = [f"{o.name}=" if o.default is o.empty else f"[{o.name}=]" for o in options if o.name != "seed"]
    return " ".join([name, *words])


EXAMPLES = """\
examples:
  cliquebp experiment alarm.bif munin.bif --seeds 5 --graphs clique bethe --output runs.csv
  cliquebp experiment uai/*.uai --dampings 0 0.5    each with the evidence in its .evid file
  cliquebp experiment --generate planted_2sat variables=60 clauses=30,60,90 --dampings 0 0.5

generators:
  """ + "\n  ".join(map(_usage, GENERATORS))


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "models", nargs="*", metavar="MODEL", help="model files; MODEL.evid beside one is its evidence"
    )
    parser.add_argument(
        "--generate",
        nargs="+",
        action="append",
        default=[],
        metavar=("GENERATOR", "OPTION=VALUE"),
        help="random models, new for each seed; OPTION=A,B gives one for each value",
    )
    parser.add_argument("--seeds", type=shared.count, default=1, metavar="N", help="use seeds 0 to N-1")
    parser.add_argument(
        "--graphs", nargs="+", choices=BUILDERS, default=["clique"], metavar="G", help="of %(choices)s"
    )
    parser.add_argument(
        "--schedules", nargs="+", choices=SCHEDULES, default=["sweeps"], metavar="S", help="of %(choices)s"
    )
    parser.add_argument(
        "--dampings", nargs="+", type=damping, default=[None], metavar="D", help="numbers, or auto"
    )
    parser.add_argument(
        "--observe",
        type=float,
        metavar="SHARE",
        help="sample evidence on this share of the leaves, and read no .evid file "
        "(default without such a file: 0.5, or 0 for formulas and Markov networks)",
    )
    shared.add_exact_limit(parser, EXACT_LIMIT)
    parser.add_argument("--threads", type=shared.count, metavar="N", help="default: one for each core")
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="a CSV file that keeps finished rows, to resume"
    )
    shared.add_limits(parser)


def damping(text: str) -> float | None:
    return None if text == "auto" else float(text)


def run(arguments: Arguments) -> None:
    models: dict[Hashable, Source] = {path: path for path in arguments.models}
    for name, *options in arguments.generate:
        models |= _generated(name, options)
    if not models:
        raise OptionError("give model files or --generate; see cliquebp experiment --help")
    rows = experiment_rows(
        models,
        range(arguments.seeds),
        product(arguments.graphs, arguments.schedules, arguments.dampings),
        arguments.observe,
        arguments.exact_limit,
        shared.loopy_options(arguments),
        arguments.output,
        threads=arguments.threads,
    )
    total, failures, unconverged = 0, [], 0
    for total, row in enumerate(rows, 1):
        if arguments.output is None:
            show([journal.HEADER * (total == 1), journal.line(row)])
        failures += [row["failure"]] * bool(row["failure"])
        unconverged += row["converged"] == "False"
    summary = f"{counted(total, 'run')}, {unconverged:,} not converged, {len(failures):,} failed"
    if len(failures) == total:
        raise CliqueBPError(f"every run failed: {failures[0]}")
    tell(summary + (f"; the first failure: {failures[0]}" if failures else ""))
    if arguments.output is not None and (others := len(journal.read_rows(arguments.output)) - total) > 0:
        tell(
            f"{arguments.output} also keeps {counted(others, 'row')} from earlier runs, "
            "with other models, evidence or options"
        )


def _generated(name: str, options: list[str]) -> dict[Hashable, Source]:
    if name not in GENERATORS:
        raise OptionError(f"unknown generator {name!r}; {choices(name, list(GENERATORS))}")
    try:
        pairs = (option.split("=") for option in options)
        values = {key: json.loads(f"[{text}]") for key, text in pairs}
        inspect.signature(GENERATORS[name]).bind(**values, seed=0)
    except (TypeError, ValueError):
        raise OptionError(f"expected --generate {_usage(name)}, with numbers as values") from None
    models: dict[Hashable, Source] = {}
    for chosen in product(*values.values()):
        given = dict(zip(values, chosen, strict=True))
        label = " ".join([name, *(f"{key}={value}" for key, value in given.items())])
        models[label] = partial(GENERATORS[name], **given)
    return models
