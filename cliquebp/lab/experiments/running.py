"""Many loopy runs beside their exact answers, as one tidy table."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from functools import partial
from itertools import product
from numbers import Integral
from typing import TYPE_CHECKING, Any

from cliquebp._support import parallel, progress
from cliquebp.errors import OptionError
from cliquebp.formats.files import AnyPath
from cliquebp.lab.experiments.journal import COLUMNS, Journal, Row
from cliquebp.lab.experiments.trials import Design, Setting, Source, Trial, cell, setting_of

if TYPE_CHECKING:
    import pandas

# In units of work. It is below that of ``compare``, since it is spent on each model and seed.
EXACT_LIMIT = 3e8

_READERS: dict[str, Callable[[str], Any]] = {"float64": float, "Int64": int, "boolean": "True".__eq__}


def experiment(
    models: Mapping[Any, Source] | Iterable[Source] | Source,
    *,
    seeds: Iterable[int] | int = 1,
    graphs: Iterable[str] = ("clique",),
    schedules: Iterable[str] = ("sweeps",),
    dampings: Iterable[float | None] = (None,),
    observe: float | None = None,
    exact_limit: float = EXACT_LIMIT,
    output: AnyPath | None = None,
    executor: Executor | None = None,
    threads: int | None = None,
    show_progress: bool = True,
    **options: Any,
) -> "pandas.DataFrame":
    """A row for each model, seed, case, graph, schedule and damping. Other ``options`` go to ``LoopyBP``.

    ``models`` is a list of models, files and generators, or a mapping from labels to them. A seed makes a
    generator's model, sampled evidence, and the random schedule. Errors are measured where
    ``JunctionTree`` needs up to ``exact_limit`` work. A run that fails has the reason under ``failure``.

    A model file takes its evidence from the ``.evid`` file beside it, which may hold several cases. Other
    models get theirs from ``sample_evidence``, with the fraction 0.5 where that samples forward, else 0.
    ``observe`` sets the fraction for all models, and then no ``.evid`` file is read.

    ``output`` is a CSV file that gets each row when it is finished. Runs that it has already are not
    repeated, unless they failed or their model, evidence or options have changed.
    """
    import pandas

    named = _labelled(models)
    settings = product(_listed(graphs), _listed(schedules), _listed(dampings))
    seeds = range(seeds) if isinstance(seeds, Integral) else _listed(seeds)
    with progress.bar(show_progress):
        rows = experiment_rows(
            named, seeds, settings, observe, exact_limit, options, output, executor, threads
        )
        table = pandas.DataFrame(list(rows), columns=list(COLUMNS), dtype=object)
    labels = {cell(label): label for label in named}
    table["model"] = pandas.Series([labels[text] for text in table["model"]])
    for column, kind in COLUMNS.items():
        if read := _READERS.get(kind):
            table[column] = pandas.Series([read(x) if x else None for x in table[column]], dtype=kind)
    return table


def experiment_rows(
    models: Mapping[Hashable, Source],
    seeds: Iterable[int],
    settings: Iterable[tuple[str, str, float | None]],
    observe: float | None,
    exact_limit: float,
    options: dict[str, Any],
    output: AnyPath | None,
    executor: Executor | None = None,
    threads: int | None = None,
) -> Iterator[Row]:
    """The rows of ``experiment`` as text, in order, each as soon as those before it are finished."""
    seeds, threads = list(dict.fromkeys(seeds)), parallel.thread_count(threads)
    design = Design([Setting(*each) for each in dict.fromkeys(settings)], observe, exact_limit, options)
    design.check(seeds)
    sources = {cell(label): source for label, source in models.items()}
    if not (sources and seeds and design.settings) or len(sources) < len(models):
        raise OptionError(
            "an experiment needs distinct models, and a seed, a graph, a schedule and a damping"
        )
    trials = {
        (label, str(seed)): Trial(design, label, sources[label], seed, [])
        for label in sources
        for seed in seeds
    }
    journal = None if output is None else _resume(output, trials, design)
    record = journal.add if journal else lambda _: None
    if executor is None:
        # Threads record their own rows, so that none waits behind a slower trial when the run is interrupted.
        run = partial(Trial.run, record=record)
        for rows in parallel.on_threads(run, [*trials.values()], "runs", threads):
            yield from rows
        return
    tasks = [trial.packed() for trial in trials.values()]
    results = parallel.on_executor(Trial.run, tasks, "runs", executor)
    for trial, rows in zip(trials.values(), results, strict=True):
        for row in rows:
            if row not in trial.finished:
                record(row)
        yield from rows


def _resume(output: AnyPath, trials: dict[tuple[str, str], Trial], design: Design) -> Journal:
    """Give each trial its finished rows. Failed rows that will run again leave the file."""
    planned = set(map(design.cells, design.settings))

    def is_planned(row: Row) -> bool:
        return (row["model"], row["seed"]) in trials and setting_of(row) in planned

    journal = Journal(output, drop=lambda row: bool(row["failure"]) and is_planned(row))
    for row in filter(is_planned, journal.rows):
        trials[row["model"], row["seed"]].finished.append(row)
    return journal


def _listed(values: Any) -> list[Any]:
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def _labelled(models: Any) -> dict[Hashable, Source]:
    if isinstance(models, Mapping):
        return dict(models)
    # pgmpy's models can be iterated over, as their nodes.
    sources = [models] if hasattr(models, "nodes") else _listed(models)
    return {
        os.fspath(source) if isinstance(source, str | os.PathLike) else f"model {number}": source
        for number, source in enumerate(sources, 1)
    }
