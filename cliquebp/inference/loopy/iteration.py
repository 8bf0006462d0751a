"""Repeats sweeps until they converge: the options, the schedules, and damping that starts by itself."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from cliquebp._support import progress
from cliquebp._support.arrays import Floats, Ints
from cliquebp.errors import OptionError, choices, require_whole
from cliquebp.inference.loopy.oscillation import WINDOW, Damper
from cliquebp.kernel.layout import Layout
from cliquebp.kernel.passes import Settings
from cliquebp.kernel.run import Run

SCHEDULES = ("sweeps", "random", "flooding", "residual")
_LONG, _AT_ONCE = 60, 1e6
_REAL = float, int, np.floating, np.integer


@dataclass(frozen=True)
class Iteration:
    """How to iterate. ``schedule`` is a name, or the kernel's numbers of the messages in one sweep."""

    tolerance: float = 1e-6
    max_iterations: int = 1000
    damping: float | None = None
    schedule: str | Ints = "sweeps"
    seed: int = 0

    def __post_init__(self) -> None:
        if not (isinstance(self.tolerance, _REAL) and 0 <= self.tolerance < 1):
            raise OptionError(f"tolerance must be at least 0 and below 1, not {self.tolerance!r}")
        require_whole(1, max_iterations=self.max_iterations)
        require_whole(0, seed=self.seed)
        if not (self.damping is None or (isinstance(self.damping, _REAL) and 0 <= self.damping < 1)):
            raise OptionError(f"damping must be at least 0 and below 1, not {self.damping!r}")
        if isinstance(self.schedule, str) and self.schedule not in SCHEDULES:
            raise OptionError(f"unknown schedule {self.schedule!r}; {choices(self.schedule, SCHEDULES)}")

    @property
    def named(self) -> str:
        return self.schedule if isinstance(self.schedule, str) else "list"

    @property
    def negligible(self) -> float:
        """The change below which a message is not worth passing. Sums of changes round at about 1e-12."""
        skips = self.named in ("sweeps", "residual") and self.tolerance >= 1e-10
        return float(self.tolerance) / 10 if skips else -math.inf

    @cached_property
    def first_sweeps(self) -> tuple[tuple[float, float, float], int]:
        """The kernel's options, and the sweeps before the damper could act, which need no looking at."""
        options = float(self.damping or 0), self.negligible, float(self.tolerance)
        return options, int(min(2 * WINDOW, self.max_iterations))

    def begins_at_once(self, layout: Layout) -> bool:
        """Whether the ``first_sweeps`` may take one call that cannot be interrupted."""
        return self.named == "sweeps" and layout.work <= _AT_ONCE and layout.entries <= _AT_ONCE

    def is_over(self, residuals: Sequence[float]) -> bool:
        return residuals[-1] <= self.tolerance or len(residuals) == self.max_iterations


DEFAULT = Iteration()
_DEFAULTS = astuple(DEFAULT)


def checked(*options: Any) -> Iteration:
    """``Iteration(*options)``. The defaults need no checking, which would be a tenth of a tiny query."""
    return DEFAULT if all(map(operator.is_, options, _DEFAULTS)) else Iteration(*options)


def iterate(
    run: Run,
    options: Iteration,
    stop: Callable[[list[float]], bool] | None = None,
    check: Callable[[Floats], None] | None = None,
    earlier: Sequence[float] = (),
) -> tuple[list[float], Floats | None]:
    """Sweep until the residual is within the tolerance, or ``stop`` says so. If that takes long, ``check``
    sees the marginals once, and may raise. ``earlier`` are the residuals of sweeps that ``run`` has made.

    Returns each sweep's residual and, if the run ends in an oscillation, the mean of its marginals. Trees
    that hang off the loopy core send inward before the first sweep, and get their answer after the last.
    """
    layout, schedule = run.layout, options.named
    if schedule == "sweeps" and layout.is_tree:
        run.send(layout.sweep)
        if stop:
            stop([0.0])
        return [0.0], None
    in_trees = layout.in_trees if schedule == "sweeps" else 0
    outward = layout.sweep[len(layout.sweep) - in_trees :]
    if in_trees and not earlier:
        run.send(layout.sweep[:in_trees])

    def marginals() -> Floats:
        run.send(outward)
        return run.marginals()

    sweep, damper = _sweeper(run, options), None
    settings = Settings(float(options.damping or 0), options.negligible, *run.settings[2:])
    residuals = list(earlier)
    if not residuals and not stop and options.begins_at_once(layout):
        residuals = run.converge(layout.core, settings, float(options.tolerance), options.first_sweeps[1])
    elif not residuals:
        residuals = [sweep(settings)]
    while True:
        if stop:
            run.send(outward)
        if (stop and stop(residuals)) or options.is_over(residuals):
            break
        progress.report("propagating", _fraction_done(residuals, options))
        if check and len(residuals) >= _LONG:
            check(marginals())
            check = None
        if len(residuals) >= WINDOW and options.damping is None:
            damper = damper or Damper(marginals)
            damper.observe(residuals)
            settings = settings._replace(damping=damper.damping)
        residuals.append(sweep(settings))
    if in_trees:
        run.send(outward)
    return residuals, damper.mean if damper and residuals[-1] > options.tolerance else None


def _sweeper(run: Run, options: Iteration) -> Callable[[Settings], float]:
    every = run.layout.sweep
    if not isinstance(options.schedule, str):
        return partial(run.send, options.schedule)
    if options.schedule == "residual":

        def sweep(settings: Settings) -> float:
            # Urgent messages can crowd out others, so only a pass over all of them can show convergence.
            residual = run.send_by_priority(settings)
            return residual if residual > options.tolerance else max(residual, run.send(every, settings))

        return sweep
    if options.schedule == "random":
        rng = np.random.default_rng(options.seed)
        return lambda settings: run.send(rng.permutation(every), settings)
    if options.schedule == "flooding":
        return partial(run.send, every, flooding=True)
    return partial(run.send, run.layout.core)


def _fraction_done(residuals: Sequence[float], options: Iteration) -> float:
    closer = math.log(min(residuals[-1], 1)) / math.log(options.tolerance) if options.tolerance else 0
    return max(closer, len(residuals) / options.max_iterations)
