"""One run of the kernel: its arrays, and the calls into compiled code, each short enough to interrupt."""

import math
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from cliquebp._support import progress
from cliquebp._support.arrays import Floats, Ints, take_rows
from cliquebp.kernel.arithmetic import wide
from cliquebp.kernel.layout import Layout
from cliquebp.kernel.passes import Frozen, Settings, State, absorb, adopt_messages, converge, read
from cliquebp.kernel.priority import pass_by_priority
from cliquebp.kernel.semirings import Semiring
from cliquebp.kernel.strides import MAP, PLACE, SIZE, SMALL
from cliquebp.kernel.whole_run import whole_run

Result = TypeVar("Result")

# About 30 ms of work. Between slices Python sees Ctrl-C, and progress is reported.
SLICE = 30_000_000
# Factors are copied into wide numbers about so many entries at a time.
WIDENED = 2**18


class OutOfRange(ArithmeticError):
    """A float underflowed or overflowed, so the run must start again in wide numbers."""


def in_range(attempt: Callable[[bool], Result]) -> Result:
    """``attempt(is_wide)`` in floats or, if they are not enough, in wide numbers."""
    try:
        return attempt(False)
    except OutOfRange:
        pass  # Leaving this block frees the first attempt's tables.
    return attempt(True)


def check(stayed_in_range: bool) -> None:
    if not stayed_in_range:
        raise OutOfRange


def bytes_needed(layout: Layout, is_wide: bool = False, factor_entries: int = 0) -> int:
    """Copying factors into wide numbers takes a few arrays of their own size."""
    widened = min(factor_entries, WIDENED + layout.largest_table) if is_wide else 0
    return (16 if is_wide else 8) * (layout.entries + layout.largest_small) + 48 * widened


def log_z(layout: Layout, totals: np.ndarray) -> Floats:
    """ln Z = Σ ln Σβ − Σ ln Σμ, from the clusters' totals along the last axis. Each μ has a mean of 1."""
    if totals.itemsize == 8 and totals.all():
        return np.add.reduce(np.log(totals), -1) - layout.log_sizes
    return np.add.reduce(wide.logs(totals), -1) - layout.log_sizes


class Run:
    """Beliefs and separators on a layout. They hold nothing until ``begin`` or ``at_once``."""

    def __init__(self, layout: Layout, semiring: Semiring, is_wide: bool, log_floor: float) -> None:
        self.layout, self.semiring, self.is_wide, self._log_floor = layout, semiring, is_wide, log_floor
        clusters, kind = len(layout.offsets), complex if is_wide else float
        self.state = State(
            layout.maps,
            layout.to_separators,
            np.empty(len(layout.sweep) + clusters),
            np.empty(layout.entries, kind),
            np.empty(clusters, kind),
            np.empty(layout.largest_small, kind),
            np.empty(layout.longest_row, kind),
        )

    @property
    def settings(self) -> Settings:
        """For passing every message, undamped."""
        return Settings(0.0, -math.inf, self._log_floor, 2 * self.layout.in_trees)

    def at_once(
        self,
        factor_tables: Floats,
        evidence: tuple[Ints, Floats],
        options: tuple[float, float, float],
        sweeps: int,
    ) -> tuple[list[float], Floats, float]:
        """The residuals, the marginals and ln Z after up to so many sweeps in floats; see ``whole_run``."""
        layout = self.layout
        residuals, marginals = out = np.empty(sweeps + 1), np.empty(layout.states)
        inputs = (layout.to_factors, factor_tables), (layout.to_variables, *evidence)
        count, stayed, logs = whole_run(
            self.semiring, self.state, *inputs, (layout.sweep, layout.in_trees), options, out
        )
        check(stayed)
        return residuals[:count].tolist(), marginals, logs - layout.log_sizes

    def begin(self, factor_tables: Floats) -> None:
        """Beliefs start as the product of their factors, and separators as 1."""
        layout, changes = self.layout, self.state.changes
        changes[: len(layout.sweep)], changes[len(layout.sweep) :] = -1, 0
        for part in self._slices(self.state.tables):
            part.fill(1)
        if self.is_wide and len(factor_tables) > WIDENED:
            self._absorb_in_parts(layout.to_factors, factor_tables)
        else:
            self._absorb(layout.to_factors, factor_tables)

    def weigh(self, variables: Ints, weights: Floats) -> None:
        """Multiply in the likelihoods of these variables. ``weights`` has an entry for every state."""
        self._absorb(self.layout.to_variables.take(variables, axis=0), weights)

    def send(self, messages: Ints, settings: Settings | None = None, flooding: bool = False) -> float:
        """Pass the messages, and return the largest residual."""
        frozen = (self.state.tables.copy(), self.state.small.copy()) if flooding else None
        return self._send(messages, settings or self.settings, self.state, frozen)

    def converge(self, messages: Ints, settings: Settings, tolerance: float, sweeps: int) -> list[float]:
        """The residuals of up to so many sweeps over the messages, in one call that cannot be interrupted."""
        residuals = np.empty(sweeps)
        count, stayed = converge(self.semiring, settings, messages, self.state, None, tolerance, residuals)
        check(stayed)
        return residuals[:count].tolist()

    def send_by_priority(self, settings: Settings) -> float:
        """Pass one sweep's worth of messages, largest residual first, and return the largest."""
        residual, stayed = pass_by_priority(self.semiring, settings, self.state)
        check(stayed)
        return residual

    def resume(self, earlier: "Run") -> None:
        """Start from the messages of an earlier run on this layout, whatever its evidence was."""
        if earlier.is_wide == self.is_wide:
            core = self.layout.to_separators[2 * self.layout.in_trees :]
            check(adopt_messages(core, earlier.state.tables, self.state))

    def marginals(self) -> Floats:
        """One entry for each state of each variable."""
        marginals = np.empty(self.layout.states)
        for part in self._slices(self.layout.to_variables):
            check(read(self.semiring, part, self.state, marginals))
        return wide.with_zeros_of(marginals.view(np.int64), marginals) if self.is_wide else marginals

    def factor_marginals(self, entries: int) -> Floats:
        """One number for each of the ``entries`` of the factors' tables."""
        marginals = np.empty(entries)
        state = self.state._replace(
            small=np.empty(min(entries, self.layout.largest_table), self.state.small.dtype)
        )
        for part in self._slices(self.layout.to_factors):
            read(self.semiring, part, state, marginals)  # What underflows here adds nothing to a count.
        return marginals

    def log_z(self) -> float:
        """The logarithm of the constant in Πβ / Πμ, once every message has been passed and marginals read."""
        return log_z(self.layout, self.state.totals).item()

    def belief_logs(self, clusters: Ints, sizes: Ints) -> Floats:
        """The logarithms of the tables of these clusters, one after another."""
        first = self.layout.offsets[clusters]
        bounds = np.column_stack([first, first + sizes]).ravel()
        return wide.logs(self.state.tables[take_rows(bounds, np.arange(0, len(bounds), 2))[1]])

    def separator_logs(self, message: int) -> Floats:
        return wide.logs(self._separator(message))

    def log_total(self, message: int) -> float:
        """The log of the sum of the source's belief, when the message has just been passed."""
        return float(wide.logs(self.state.totals[self.layout.to_separators[message, PLACE]]))

    def _separator(self, message: int) -> np.ndarray:
        down = self.layout.to_separators[message]
        return self.state.tables[down[SMALL] :][: self.layout.maps[down[MAP] + SIZE]]

    def _absorb(self, projections: Ints, values: Floats) -> None:
        numbers = wide.from_floats(values) if self.is_wide else values
        for part in self._slices(projections):
            check(absorb(part, numbers, self.state))

    def _absorb_in_parts(self, projections: Ints, values: Floats) -> None:
        """For small tables that lie in order."""
        cuts = np.flatnonzero(np.diff(projections[:, SMALL] // WIDENED)) + 1
        parts = np.split(projections.copy(), cuts)
        for part, own in zip(parts, np.split(values, projections[cuts, SMALL]), strict=True):
            part[:, SMALL] -= part[0, SMALL]
            self._absorb(part, own)

    def _send(self, messages: Ints, settings: Settings, state: State, frozen: Frozen = None) -> float:
        residual, worst = np.empty(1), 0.0
        for part in self._slices(messages):
            check(converge(self.semiring, settings, part, state, frozen, 0.0, residual)[1])
            worst = max(worst, residual.item())
        return worst

    def _slices(self, items: np.ndarray) -> "tuple[np.ndarray] | Iterator[np.ndarray]":
        if self.layout.work < SLICE:
            return (items,)
        return self._reporting(items)

    def _reporting(self, items: np.ndarray) -> Iterator[np.ndarray]:
        # Tables differ greatly in size, so slices are cut finer than the average calls for.
        step = max(1, len(items) * SLICE // (4 * self.layout.work))
        for first in range(0, len(items), step):
            progress.report("propagating", first / len(items))
            yield items[first : first + step]
