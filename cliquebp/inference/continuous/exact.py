"""Exact inference in Gaussian models: a junction tree, within limits."""

import math

import numpy as np

from cliquebp._support import memory
from cliquebp._support.arrays import Floats, Ints
from cliquebp._support.tabular import in_bytes
from cliquebp.errors import ImpossibleEvidenceError, TooLargeError
from cliquebp.graph.junction import junction_tree
from cliquebp.graph.ordering.dissection import dissect
from cliquebp.graph.ordering.min_fill import min_fill
from cliquebp.graph.scopes import Scopes
from cliquebp.inference.continuous.conditionals import Conditionals, Tolerance
from cliquebp.inference.continuous.moments import Moments
from cliquebp.inference.continuous.precision import Precision
from cliquebp.inference.continuous.tree import Tree
from cliquebp.model.gaussian import GaussianField, GaussianModel, GaussianNet

_FEW = 2000
# Cutting a mesh of n variables takes separators whose cubes sum to a small multiple of n^1.5.
_MESH = 200
# Errors are overestimated about a hundredfold. Floats pass more easily where more digits are not cheap.
_STRICT, _LENIENT, _CHEAP = Tolerance(1e-9, 1e-40, 1e-40), Tolerance(1e-7, 1e-13, 1e-9), 3e7
# Shares of a reading: its rounding, and how far it may be moved to agree with others.
_ROUNDED, _MOVED = 1e-15, 1e-9
_MOST_DIGITS = 2500  # For moving readings.
_ADVICE = "LoopyBP finds the means without a junction tree"


def scopes_of(model: GaussianModel) -> Scopes:
    """The builders of graphs weigh variables by their states, and here they all weigh the same."""
    return Scopes(np.full(len(model.names), 2), *model.scopes())


class GaussianTree:
    """One junction tree, which serves any evidence."""

    def __init__(self, model: GaussianModel, max_work: float = math.inf, room: float | None = None) -> None:
        self.model, scopes = model, scopes_of(model)
        self.graph = junction_tree(scopes, _order(model, scopes))
        self.tree, self._max_work, self._room = Tree.of(self.graph, model.start), max_work, room
        self._require(Precision())

    def solve(self, readings: Floats) -> Moments:
        if isinstance(self.model, GaussianField):
            found = Conditionals(self.tree, self.model.start, readings, Precision())
            log_z = found.collect_field(self.model)
        else:
            found, log_z = self._of_net(readings)
        moments = found.means(), found.bands, found.joint, log_z, "junction tree"
        return Moments(*moments, log_peak=found.log_peak(), determined=found.determined)

    def _of_net(self, readings: Floats) -> tuple[Conditionals, float]:
        """Links with no noise can magnify the readings' own rounding until they seem to contradict each
        other. So a contradiction stands only if no readings nearby are free of it."""
        exactly, loosely = np.zeros(len(readings)), np.nan_to_num(_ROUNDED * readings) ** 2
        found, log_z = self._accurate(readings, readings, exactly, Precision())
        precision = found.precision
        while log_z == -math.inf:
            nearest, log_z = self._accurate(readings, readings, loosely, precision)
            values = np.where(found.observed, nearest.unrounded_means, readings)
            is_far = np.abs(values.astype(np.float64) - readings) > _MOVED * np.abs(readings)
            if log_z == -math.inf or is_far.any() or precision.digits > _MOST_DIGITS:
                raise ImpossibleEvidenceError
            found, log_z = self._accurate(readings, values, exactly, nearest.precision)
            precision = nearest.precision.more()
        return found, log_z

    def _accurate(
        self, readings: Floats, values: np.ndarray, noise: Floats, precision: Precision
    ) -> tuple[Conditionals, float]:
        """With more and more digits, for as long as rounding could show in the results."""
        assert isinstance(self.model, GaussianNet)
        while True:
            self._require(precision)
            found = Conditionals(self.tree, self.model.start, readings, precision)
            log_z = found.collect_net(self.model, self.graph.home, values, noise)
            tolerance = _STRICT if precision.digits or self._work(precision.more()) <= _CHEAP else _LENIENT
            if log_z == -math.inf or (not math.isnan(log_z) and found.is_accurate(tolerance)):
                return found, log_z
            precision = precision.more()

    def _work(self, precision: Precision) -> float:
        return float(self.tree.work().sum()) * precision.slowness

    def _require(self, precision: Precision) -> None:
        tree, advice = self.tree, _ADVICE
        what = f"the junction tree, with a cluster of {tree.widest:,} numbers,"
        if precision.digits:
            what, advice = f"{what[:-1]} of {precision.digits:,} digits,", "give the links some noise"
        if (work := self._work(precision)) > self._max_work:
            raise TooLargeError(
                f"{what} takes {work:.2g} work, and the limit is {self._max_work:.2g}", advice
            )
        copies = 2 if isinstance(self.model, GaussianNet) else 1
        size = precision.bytes * float(copies * tree.stored[-1] + tree.stacked[-1] + tree.widest**2)
        if self._room is not None and size > self._room:
            raise TooLargeError(
                f"{what} needs {in_bytes(size)}, and the limit is {in_bytes(self._room)}", advice
            )
        memory.require(size, what, advice)


def _order(model: GaussianModel, scopes: Scopes) -> Ints:
    count, noise = len(model.names), np.ones(len(model.names))
    if isinstance(model, GaussianNet):
        # Children first where it costs nothing: undoing an exact link that shrinks would magnify rounding.
        noise[model.order] += np.linspace(1e-3, 0, count)
    elif count > _FEW and (cuts := dissect(scopes))[1] <= _MESH * count**1.5:
        return cuts[0]
    greedy = min_fill(scopes, np.ones(count, np.int64), noise, math.inf)
    if greedy.complete:
        return greedy.variables
    done, rest = greedy.variables[greedy.variables >= 0], dissect(scopes)[0]
    return np.concatenate([done, rest[~np.isin(rest, done)]])
