"""Finds readings that contradict a net's links of zero variance, which loopy messages have to soften."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from cliquebp._support.arrays import Floats, Ints, row_numbers, take_rows
from cliquebp.errors import TooLargeError
from cliquebp.inference.continuous.exact import GaussianTree
from cliquebp.model.gaussian import GaussianNet, GaussianNode

# The check may take this work, and so much more for each weight in the net.
_WORK, _WORK_PER_WEIGHT = 1e8, 1e3


class ExactLinks:
    """A node with noise in every direction can take any value, whatever its parents are. So the same readings
    are possible in a net with only the links into the other nodes, whose junction tree is often small."""

    def __init__(self, net: GaussianNet) -> None:
        self._net = net
        self._exact = np.unique(row_numbers(net.start)[net.equations.variances == 0])
        self._exact_scalars = take_rows(net.start, self._exact)[1]

    def require_possible(self, readings: Floats) -> None:
        """Raises ``ImpossibleEvidenceError`` only with a proof, and passes where that would cost too much."""
        if not np.isnan(readings[self._exact_scalars]).all() and self._part:
            tree, scalars = self._part
            with suppress(TooLargeError):
                tree.solve(readings[scalars])

    @cached_property
    def _part(self) -> tuple[GaussianTree, Ints] | None:
        """The tree of that net, and the places of its scalars in the whole."""
        net, nodes, exact = self._net, self._net.nodes(), set(self._exact.tolist())
        start, members = net.scopes()
        kept = np.unique(members[take_rows(start, self._exact)[1]])
        part = GaussianNet(
            nodes[v] if v in exact else GaussianNode(nodes[v].name, nodes[v].mean, nodes[v].covariance)
            for v in kept.tolist()
        )
        try:
            tree = GaussianTree(part, _WORK + _WORK_PER_WEIGHT * len(net.equations.weights))
        except TooLargeError:
            return None
        return tree, take_rows(net.start, kept)[1]
