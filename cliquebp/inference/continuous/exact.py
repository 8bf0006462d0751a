"""Exact inference in Gaussian models: a junction tree, within limits."""

import math

import numpy as np

from cliquebp._support import memory
from cliquebp._support.arrays import Floats, Ints
from cliquebp._support.tabular import in_bytes
from cliquebp.errors import TooLargeError
from cliquebp.graph.junction import junction_tree
from cliquebp.graph.ordering.dissection import dissect
from cliquebp.graph.ordering.min_fill import min_fill
from cliquebp.graph.scopes import Scopes
from cliquebp.inference.continuous.conditionals import Conditionals
from cliquebp.inference.continuous.moments import Moments
from cliquebp.inference.continuous.precision import Precision
from cliquebp.inference.continuous.tree import Tree
from cliquebp.model.gaussian import GaussianField, GaussianModel, GaussianNet

_FEW = 2000
# Cutting a mesh of n variables takes separators whose cubes sum to a small multiple of n^1.5.
_MESH = 200
# The error allowed where terms cancel, as a share of them. The usual rounding of floats passes only where
# more digits are not cheap.
_STRICT, _LENIENT, _CHEAP = 1e-40, 1e-13, 1e9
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
        """A net is solved again with more digits for as long as rounding could show in its results."""
        model, precision = self.model, Precision()
        found = Conditionals(self.tree, model.start, readings, precision)
        if isinstance(model, GaussianField):
            log_z = found.collect_field(model)
        else:
            assert isinstance(model, GaussianNet)
            while True:
                log_z = found.collect_net(model, self.graph.home)
                is_strict = precision.digits or self._work(precision.more()) <= _CHEAP
                if not math.isnan(log_z) and found.is_accurate(_STRICT if is_strict else _LENIENT):
                    break
                self._require(precision := precision.more())
                found = Conditionals(self.tree, model.start, readings, precision)
        return Moments(
            found.means(),
            found.bands,
            found.joint,
            log_z,
            "junction tree",
            log_peak=found.log_peak(),
            determined=found.determined,
        )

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
