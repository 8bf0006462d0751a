"""The runs of an experiment on one model and seed."""

import hashlib
import os
import pickle
from collections.abc import Callable, Hashable
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

from cliquebp._support import progress
from cliquebp._support.clock import clock
from cliquebp._support.jit.interpreter import interpreter
from cliquebp._support.tabular import printable
from cliquebp.engines.loopy import LoopyBP
from cliquebp.engines.results import Posterior
from cliquebp.errors import OptionError, TooLargeError, positive, require_whole
from cliquebp.formats import load
from cliquebp.formats.cells import inert
from cliquebp.formats.files import AnyPath
from cliquebp.lab import metrics, random_evidence
from cliquebp.lab.comparison import Reference, junction_tree_reference
from cliquebp.lab.experiments.cases import Case, cases_for
from cliquebp.lab.experiments.journal import COLUMNS, Row
from cliquebp.model.cnf import sat_net
from cliquebp.model.conversion import as_model
from cliquebp.model.evidence import encode
from cliquebp.model.nets import Model
from cliquebp.version import __version__

# A model, a file, or a function that makes a model from the keyword argument ``seed``.
Source = Model | AnyPath | Callable[..., Model]

Result = TypeVar("Result")

_SETTING_COLUMNS = "graph", "schedule", "damping", "options"


class Setting(NamedTuple):
    graph: str
    schedule: str
    damping: float | None


@dataclass
class Design:
    """What is done with each model and seed."""

    settings: list[Setting]
    observe: float | None
    exact_limit: float
    options: dict[str, Any]

    def check(self, seeds: list[int]) -> None:
        """A mistake in the options is raised at once, not recorded as a failure in every row."""
        positive("exact_limit", self.exact_limit)
        random_evidence.check_fraction(self.observe or 0)
        for seed in seeds:
            require_whole(0, seed=seed)
        for setting in self.settings:
            try:
                self.engine(sat_net([[1]]), setting, 0)
            except TypeError as error:
                raise OptionError(f"not an option of an experiment: {error}") from None

    def engine(self, model: Model, setting: Setting, seed: int) -> LoopyBP:
        return LoopyBP(model, **setting._asdict(), seed=seed, **self.options)

    def cells(self, setting: Setting) -> tuple[str, ...]:
        """The setting as the ``_SETTING_COLUMNS`` have it."""
        damping = "" if setting.damping is None else str(float(setting.damping))
        options = " ".join(f"{name}={value}" for name, value in sorted(self.options.items()))
        return setting.graph, setting.schedule, damping, options


@dataclass
class Trial:
    """One model and seed: each case of evidence and its exact answer are found once, for all settings."""

    design: Design
    label: str
    source: Source | bytes
    seed: int
    finished: list[Row]

    def packed(self) -> "Trial":
        """An executor's own transport can make arrays read-only, which numba would compile for afresh."""
        return replace(self, source=pickle.dumps(self.source)) if isinstance(self.source, Model) else self

    def run(self, record: Callable[[Row], None] = lambda _: None) -> list[Row]:
        settings, rows = self.design.settings, []
        if isinstance(ready := _attempt(self._prepare), str):
            for setting in settings:
                rows.append(self._row(setting, {}, ready))
                record(rows[-1])
            return rows
        model, cases = ready
        earlier = {_identity(row): row for row in self.finished}
        for case in cases:
            problem = _Problem(model, case.evidence, self.design.exact_limit)
            known = {"evidence": case.origin, "case": case.number, "fingerprint": problem.fingerprint}
            for setting in settings:
                progress.report("runs", len(rows) / (len(cases) * len(settings)))
                if (row := earlier.get(_identity(self._row(setting, known, {})))) is None:
                    record(
                        row := self._row(setting, known, _attempt(partial(self._measure, problem, setting)))
                    )
                rows.append(row)
        return rows

    def _row(self, setting: Setting, known: dict[str, Any], found: dict[str, Any] | str) -> Row:
        """``found`` is what the run measured, or why it failed."""
        values = known | ({"failure": found} if isinstance(found, str) else found)
        values |= {"model": self.label, "seed": self.seed, "version": __version__}
        values |= dict(zip(_SETTING_COLUMNS, self.design.cells(setting), strict=True))
        return {column: cell(values.get(column, "")) for column in COLUMNS}

    def _prepare(self) -> tuple[Model, list[Case]]:
        source = self.source
        if isinstance(source, bytes):
            model = pickle.loads(source)
        elif isinstance(source, str | os.PathLike):
            model = load(source)
        else:
            model = as_model(source(seed=self.seed) if callable(source) else source)
        return model, cases_for(model, source, self.seed, self.design.observe)

    def _measure(self, problem: "_Problem", setting: Setting) -> dict[str, Any]:
        interpreter.retire()
        model, exact = problem.model, problem.exact()
        began = clock()
        solution = (engine := self.design.engine(model, setting, self.seed)).solve(problem.encoded, None)
        values = {
            "seconds": clock() - began,
            "variables": len(model.variables),
            "observed": len(problem.evidence),
            "exact": solution.exact,
            "converged": solution.converged,
            "iterations": len(solution.residuals),
            "residual": solution.residuals[-1],
            "log_evidence": Posterior(engine, problem.encoded, solution, None).log_evidence,
            "largest_table": solution.largest_table,
        }
        if exact is None:
            return values
        scored = metrics.open_variables(model, problem.encoded)
        errors = metrics.errors(exact.values_by_state, solution.marginals, model.state_start, scored)
        values |= errors.summary()
        return values | {
            f"exact_{x}": getattr(exact, x) for x in ("log_evidence", "largest_table", "seconds")
        }


class _Problem:
    """A model with evidence. Its exact answer is found when a run first needs it."""

    def __init__(self, model: Model, evidence: dict[Hashable, Hashable], exact_limit: float) -> None:
        self.model, self.evidence, self.encoded = model, evidence, encode(model, evidence)
        self.exact_limit, self.exact = exact_limit, cache(self._exact)
        digest = hashlib.blake2b(f"{float(exact_limit)} {__version__}".encode(), digest_size=6)
        for array in *model.factors, self.encoded.weights:
            digest.update(array.tobytes())
        self.fingerprint = "x" + digest.hexdigest()  # A spreadsheet would read 12e345 as a number.

    def _exact(self) -> Reference | None:
        try:
            return junction_tree_reference(self.model, self.evidence, None, self.exact_limit)
        except TooLargeError:
            return None


def _attempt(work: Callable[[], Result]) -> Result | str:
    """The result, or why there is none. A user's generator may raise anything."""
    try:
        return work()
    except CancelledError:
        raise
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def setting_of(row: Row) -> tuple[str, ...]:
    return tuple(row[column] for column in _SETTING_COLUMNS)


def _identity(row: Row) -> tuple[str, ...]:
    """What a finished row of a trial must share with a run to stand for it."""
    return *setting_of(row), row["evidence"], row["case"], row["fingerprint"]


def cell(value: object) -> str:
    """A value as the file has it, so that a new row and one that was read back are alike."""
    return inert(printable(value))
