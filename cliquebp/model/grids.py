"""Continuous variables on grids, with factors from Python functions."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cliquebp._support import memory
from cliquebp._support.arrays import Bools, Floats, Ints, row_numbers, take_rows
from cliquebp.errors import EvidenceError, ModelError, TooLargeError
from cliquebp.model.evidence import positions
from cliquebp.model.nets import MarkovNetwork
from cliquebp.model.nodes import Factor
from cliquebp.model.tables import checked_shape

# A table of floats holds logarithms up to this size. A log-density beyond it becomes a product of tables.
LOG_RANGE = 700.0
MAX_TABLES = 10_000
# At these limits a normal density's variance is off by about 0.3%: it is cut at 3.7 deviations, or the points
# are 1.4 deviations apart.
_MOST_AT_AN_END, _MOST_IN_A_CELL = 1e-3, 0.57


@dataclass(frozen=True, eq=False)
class Density:
    """A factor from a function with one argument for each of ``variables``. It need not integrate to 1.

    The function gets arrays that hold every point of the grid, or single values if it is not ``vectorized``.
    With ``log`` it returns the logarithm of the density, so that far tails do not round to zero.
    """

    variables: Sequence[Hashable]
    function: Callable[..., Any]
    _: KW_ONLY
    log: bool = False
    vectorized: bool = True


class GridModel(MarkovNetwork):
    """A product of densities and plain factors. ``grids`` gives each continuous variable's rising points.

    ``states`` gives the labels of any discrete variables. Each point weighs as much as its cell is wide (the
    trapezoid rule), so sums are integrals on uneven grids too. Turn ``integrate`` off for the most probable
    assignment to be the point of highest density rather than the heaviest cell.

    A posterior for which a grid is too coarse or too narrow says so, and is not exact. Turn ``check`` off
    where that is meant, as when a grid ends where its variable does.
    """

    def __init__(
        self,
        grids: Mapping[Hashable, ArrayLike],
        factors: Iterable[Density | Factor],
        *,
        states: Mapping[Hashable, Sequence[Hashable]] | None = None,
        integrate: bool = True,
        check: bool = True,
    ) -> None:
        if not isinstance(grids, Mapping):
            raise ModelError("give the grids as a mapping from each variable to its points")
        self._grids = {name: _checked_grid(name, points) for name, points in grids.items()}
        if both := [name for name in states or {} if name in grids]:
            raise ModelError(f"{both[0]!r} has both a grid and states")
        labels = {name: points.tolist() for name, points in self._grids.items()} | dict(states or {})
        blank, entries = MarkovNetwork(labels, []), 0
        tables = [Factor([name], _widths(points)) for name, points in self._grids.items() if integrate]
        for factor in factors:
            if isinstance(factor, Factor):
                tables.append(factor)
            elif isinstance(factor, Density):
                owner = f"the density over {factor.variables!r}"
                values = self._evaluate(blank, factor, owner)
                layers = list(_layers(values, owner)) if factor.log else [values]
                tables += [Factor(factor.variables if layer.ndim else [], layer) for layer in layers]
                entries += sum(layer.size for layer in layers)
                memory.require(8 * entries, "this model", "use coarser grids")
            else:
                raise ModelError(f"expected a Density or a Factor, not {type(factor).__name__}")
        super().__init__(labels, tables)
        self.is_checked = bool(check and grids)

    def doubt(self, marginals: Floats, given: Ints) -> str:
        if not self.is_checked:
            return ""
        is_given = np.zeros((1, len(self.names)), bool)
        is_given[0, given] = True
        for fault, at_fault in self.faults(marginals[None], is_given).items():
            if at_fault.any():
                return f"the grid of {self.variables[at_fault.argmax()]!r} is too {fault}"
        return ""

    def faults(self, marginals: Floats, is_given: Bools) -> dict[str, Bools]:
        """For each fault, the grids that have it. Every array has a row for each case.

        All grids are judged, whatever was asked for: one that cuts its variable off distorts the others too.
        """
        count = len(self._grids)
        first, end = self.state_start[:count], self.state_start[1 : count + 1]
        with np.errstate(all="ignore"):
            own = marginals[:, : end[-1]]
            density = own / self._cells
            ends = np.maximum(density[:, first], density[:, end - 1])
            narrow = ends > _MOST_AT_AN_END * np.maximum.reduceat(density, first, axis=1)
            peaks = np.fmax(
                np.maximum.reduceat(own, first, axis=1), self._conditional_peaks(marginals)[:, :count]
            )
        judged = ~is_given[:, :count]
        return {"narrow": narrow & judged, "coarse": (peaks > _MOST_IN_A_CELL) & judged}

    @cached_property
    def _cells(self) -> Floats:
        return np.concatenate([*map(_widths, self._grids.values())])

    @cached_property
    def _lines(self) -> tuple[Ints, Ints, Ints, Ints]:
        """The strides of the factors' slots. Then a term for each state of each slot, sorted by state: its
        slot, its offset in the slot's table, and where each state's terms begin."""
        factors, start = self.factors, self.state_start
        slot_start, states = take_rows(start, factors.scopes)
        order, strides = np.argsort(states, kind="stable"), factors.strides()
        slots, states = row_numbers(slot_start)[order], states[order]
        offsets = strides[slots] * (states - start[factors.scopes[slots]])
        return strides, slots, offsets, np.searchsorted(states, np.arange(start[-1] + 1))

    def _conditional_peaks(self, marginals: Floats) -> Floats:
        """The largest probability of each variable, with all others at their likeliest points. A factor can
        be a ridge that falls between the points, though every marginal is broad."""
        factors, (strides, slots, offsets, term_start) = self.factors, self._lines
        first, owner = self.state_start[:-1], row_numbers(self.state_start)
        is_peak = marginals == np.maximum.reduceat(marginals, first, axis=1)[:, owner]
        modes = np.maximum.reduceat(is_peak * (np.arange(len(owner)) - first[owner]), first, axis=1)
        steps = modes[:, factors.scopes] * strides
        here = factors.table_start[:-1] + _row_sums(steps, factors.scope_start)
        origins = here[:, row_numbers(factors.scope_start)] - steps
        logs = _row_sums(np.log(factors.tables[origins[:, slots] + offsets]), term_start)
        weights = np.exp(logs - np.maximum.reduceat(logs, first, axis=1)[:, owner])
        return 1 / np.add.reduceat(weights, first, axis=1)

    def nearest(self, variable: Hashable, value: float) -> float:
        """The point of a variable's grid that is nearest to ``value``: the state to give as evidence."""
        points = self._grid(variable)
        if not points[0] <= value <= points[-1]:
            raise EvidenceError(f"{value} is off the grid of {variable!r}, {points[0]:g} to {points[-1]:g}")
        return float(points[np.abs(points - value).argmin()])

    def density(self, marginal: Any) -> Floats:
        """The density at each point of the grid, from a marginal, which has the probability of each cell."""
        return marginal.values / _widths(self._grid(marginal.variable))

    def _grid(self, variable: Hashable) -> Floats:
        self.names.position(variable)
        if variable not in self._grids:
            raise EvidenceError(f"{variable!r} is discrete, and has no grid")
        return self._grids[variable]

    def _evaluate(self, blank: MarkovNetwork, density: Density, owner: str) -> Floats:
        try:
            scope = positions(blank, density.variables)
        except EvidenceError as error:
            raise ModelError(f"{owner}: {error}") from None
        if not scope or isinstance(density.variables, set | frozenset):
            raise ModelError(f"{owner}: list its variables in the order of the function's arguments")
        shape = checked_shape(tuple(len(blank.names.states[v]) for v in scope), owner)
        memory.require(8 * (len(shape) + 4) * math.prod(shape), owner, "use coarser grids")
        axes = [
            self._grids[name] if name in self._grids else _labels(blank.states(name), density.vectorized)
            for name in density.variables
        ]
        function = density.function if density.vectorized else np.vectorize(density.function, [np.float64])
        advice = "; pass vectorized=False if it takes one point at a time" if density.vectorized else ""
        try:
            with np.errstate(divide="ignore", under="ignore"):
                values = np.asarray(function(*np.meshgrid(*axes, indexing="ij")))
                values = values.astype(np.float64, casting="same_kind")
        except (TypeError, ValueError, ArithmeticError) as error:
            raise ModelError(f"{owner}: the function failed ({error}){advice}") from error
        # No broadcasting: a function written for one point may well reduce arrays to one number.
        if values.shape != shape:
            raise ModelError(f"{owner}: the function returned shape {values.shape}, not {shape}{advice}")
        if not (valid := (values < np.inf) & ((values >= 0) | density.log)).all():
            index = np.unravel_index(valid.argmin(), shape)
            point = tuple(axis.item(i) for axis, i in zip(axes, index, strict=True))
            hint = "; pass log=True for a log-density" if values[index] < 0 else ""
            raise ModelError(f"{owner} is {values[index]} at {point}{hint}")
        return values


def _checked_grid(name: Hashable, points: ArrayLike) -> Floats:
    try:
        grid = np.array(points, np.float64)
    except (TypeError, ValueError):
        grid = np.empty(0)
    if not (grid.ndim == 1 and len(grid) > 1 and np.isfinite(grid).all() and (np.diff(grid) > 0).all()):
        raise ModelError(f"the grid of {name!r} must be two or more finite numbers, each above the last")
    return grid


def _row_sums(values: np.ndarray, start: Ints) -> np.ndarray:
    """For each case, the sums of the rows of a ragged array. A row may be empty."""
    sums, filled = np.zeros((len(values), len(start) - 1), values.dtype), np.diff(start) > 0
    sums[:, filled] = np.add.reduceat(values, start[:-1][filled], axis=1)
    return sums


def _widths(points: Floats) -> Floats:
    widths = np.gradient(points)
    widths[[0, -1]] /= 2
    return widths


def _labels(states: Sequence[Hashable], vectorized: bool) -> np.ndarray:
    """Numbers as numpy computes with them; any other labels as they are."""
    if vectorized and all(isinstance(state, int | float | np.number) for state in states):
        return np.array(states)
    return np.fromiter(states, object)


def _layers(logs: Floats, owner: str) -> Iterator[Floats]:
    """Tables of floats whose product is exp(logs): constants for the peak, then the rest from the peak down.

    Cutting the tails off instead would give a wrong answer whenever two densities lie far apart.
    """
    finite = logs[logs > -np.inf]
    if np.abs(finite).max(initial=0) <= LOG_RANGE:
        yield np.exp(logs)
        return
    peak, depth = finite.max(), finite.max() - finite.min()
    advice = "narrow the grid, or limit the function's range with numpy.clip"
    if abs(peak) + depth > LOG_RANGE * MAX_TABLES:
        raise TooLargeError(f"{owner} has logarithms from {finite.min():.3g} to {peak:.3g}; {advice}")
    count, constants = max(1, math.ceil(depth / LOG_RANGE)), math.ceil(abs(peak) / LOG_RANGE)
    memory.require(16 * count * logs.size, owner, advice)
    for _ in range(constants):
        yield np.exp(np.array(peak / constants))
    for layer in range(count):
        yield np.exp(np.clip(logs - peak + layer * LOG_RANGE, -LOG_RANGE, 0)) * (logs > -np.inf)
