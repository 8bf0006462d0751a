"""Fits the tables of a Bayes net to cases with gaps, by expectation maximisation."""

import math
import numbers
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from cliquebp._support import parallel, progress
from cliquebp._support.arrays import Floats
from cliquebp._support.tabular import counted
from cliquebp.engines.base import Engine
from cliquebp.engines.exact import JunctionTree
from cliquebp.engines.loopy import LoopyBP
from cliquebp.engines.tables import require_net
from cliquebp.errors import (
    ApproximationWarning,
    ConvergenceWarning,
    EvidenceError,
    OptionError,
    TooLargeError,
    require_whole,
    warn,
)
from cliquebp.kernel.arithmetic import wide
from cliquebp.model.conversion import as_model
from cliquebp.model.nets import BayesNet
from cliquebp.model.tables import row_sums

if TYPE_CHECKING:
    import pandas

# By default a step is exact unless one row would take more than this: about a tenth of a second.
_EXACT_WORK = 1e8
# Without a prior EM drives entries towards 0 for ever. No data can tell them from this, and far smaller ones
# would underflow and send every row through wide numbers.
_SMALLEST = 1e-20


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """``log_likelihoods`` are those of all the rows: under the first tables, and then after each step.

    ``exact`` says that every expected count was exact. Either way EM finds only a local maximum.
    """

    net: BayesNet
    log_likelihoods: tuple[float, ...]
    converged: bool
    exact: bool

    @property
    def iterations(self) -> int:
        return len(self.log_likelihoods) - 1

    @property
    def summary(self) -> str:
        return (
            f"EM with {'exact' if self.exact else 'approximate'} counts, "
            f"{'converged' if self.converged else 'NOT CONVERGED'} after {counted(self.iterations, 'step')}; "
            f"log likelihood from {self.log_likelihoods[0]:.6g} to {self.log_likelihoods[-1]:.6g}"
        ) + f"; {counted(len(self.net.gates), 'gate')} not fitted" * bool(self.net.gates)

    def __repr__(self) -> str:
        return f"<Fit: {self.summary}>"


def fit(
    net: BayesNet | Any,
    cases: "pandas.DataFrame",
    prior: float = 1.0,
    max_iterations: int = 100,
    tolerance: float = 1e-6,
    *,
    engine: Callable[[BayesNet], Engine] | None = None,
    executor: Executor | None = None,
    threads: int | None = None,
    show_progress: bool = True,
) -> Fit:
    """EM from the tables of ``net``. Cells may be empty, and nodes may have no column. Gates are kept.

    ``prior`` is added to each count. The fit has converged when a step changes the log likelihood, with the
    prior's share, by at most ``tolerance`` a row. ``engine`` makes the engine for each step's net, as
    ``LoopyBP`` does; by default that is exact unless it is too large. The rows run as in ``infer_batch``.
    """
    from cliquebp.engines.batch import warn_of_unconverged  # These load pandas.
    from cliquebp.engines.counts import Data, tally

    net, threads = require_net(as_model(net), "fit"), parallel.thread_count(threads)
    _check_options(prior, max_iterations, tolerance, engine)
    data = Data(net, cases)
    if not (len(cases) and len(data.observed)):
        raise EvidenceError("there is nothing to fit to: the frame has no rows, or no columns")
    make: Callable[[BayesNet], Engine] = engine or partial(JunctionTree, max_work=_EXACT_WORK)
    log_likelihoods, before, exact = list[float](), math.nan, True

    def report(_task: str, part: float) -> None:
        progress.report("fitting", (len(log_likelihoods) + part) / (max_iterations + 1))

    with progress.bar(show_progress), progress.watching(report):
        while True:
            try:
                found = tally(make(net), net, data, executor, threads)
            except TooLargeError:
                if engine or make is LoopyBP:
                    raise
                warn("this net is too large for exact counts, so the fit uses loopy BP", ApproximationWarning)
                make = LoopyBP
                continue
            log_likelihoods.append(found.log_likelihood)
            exact &= not found.approximate
            # This is what EM raises. With a prior, the likelihood alone may fall.
            height = found.log_likelihood + (prior * float(wide.logs(net.cpts.tables).sum()) if prior else 0)
            converged, before = abs(height - before) <= tolerance * len(cases), height
            if converged or len(log_likelihoods) > max_iterations:
                break
            net = _maximized(net, found.counts, prior)
    warn_of_unconverged(found.unconverged, len(cases))
    if not converged:
        warn(f"EM did not converge in {counted(max_iterations, 'step')}", ConvergenceWarning)
    return Fit(net, tuple(log_likelihoods), converged and not found.unconverged, exact)


def _maximized(net: BayesNet, counts: Floats, prior: float) -> BayesNet:
    """Each row in proportion to its counts. A row that has none stays as it was."""
    cpts = net.cpts
    counts = counts[: len(cpts.tables)] + prior  # The factors of gates come after the nodes' own.
    widths, sums = row_sums(cpts.table_start, counts, cpts.cards)
    totals = np.repeat(sums, widths)
    tables = np.divide(counts, totals, out=cpts.tables.copy(), where=totals > 0)
    np.maximum(tables, _SMALLEST, out=tables, where=counts > 0)
    return BayesNet.from_arrays(net.names, cpts._replace(tables=tables), net.gates, net.fixed)


def _check_options(prior: float, max_iterations: int, tolerance: float, engine: object) -> None:
    require_whole(1, max_iterations=max_iterations)
    for option, value in {"prior": prior, "tolerance": tolerance}.items():
        if not (isinstance(value, numbers.Real) and 0 <= value < 1e300):
            raise OptionError(f"{option} must be a finite number from 0, not {value!r}")
    if not (engine is None or callable(engine)):
        raise OptionError(f"engine must make an engine from a net, as LoopyBP does, not be {engine!r}")
