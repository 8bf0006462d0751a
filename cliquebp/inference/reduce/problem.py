"""One query, in the form that graphs are built for."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cliquebp._support.arrays import Floats, Ints, starts
from cliquebp._support.jit import compiled, ints
from cliquebp.inference.reduce.simplify import NO_VARIABLES, Simplified, simplify
from cliquebp.model.factors import Factors, fixing


class Problem(NamedTuple):
    factors: Factors
    weights: Floats
    barren: Ints = NO_VARIABLES  # As for ``simplify``.
    together: Sequence[int] = ()  # Variables that one cluster must hold.
    maximize: bool = False
    targets: Sequence[int] | None = None  # If given, only these marginals need be right.

    def simplified(self) -> Simplified:
        simplified = simplify(self.factors, self.weights, self.barren)
        if not self.together or not (free := [v for v in simplified.place[self.together].tolist() if v >= 0]):
            return simplified
        cards = simplified.factors.cards
        ones = Factors.of(cards, [free], [np.ones(cards[free])])
        return replace(
            simplified, factors=simplified.factors.extend(ones), sources=np.append(simplified.sources, -1)
        )

    def fixing(self, variable: int, state: int) -> "Problem":
        """With one more observation. ``state`` is a position among all states."""
        start = starts(self.factors.cards)
        return self._replace(weights=fixing(self.weights, start, np.array([variable]), np.array([state])))


@compiled
def barren_nodes(cpts: Factors, wanted: Ints) -> Ints:
    """For each variable of a Bayes net, 1 unless it is ``wanted`` or an ancestor of one that is."""
    count = len(cpts.cards)
    cpt, barren, stack = ints(count, 0), ints(count, 1), ints(len(wanted) + len(cpts.scopes), 0)
    for f in range(count):
        cpt[cpts.scopes[cpts.scope_start[f + 1] - 1]] = f
    for k in range(len(wanted)):
        stack[k] = wanted[k]
    height = len(wanted)
    while height:
        height -= 1
        v = stack[height]
        if barren[v]:
            barren[v] = 0
            for slot in range(cpts.scope_start[cpt[v]], cpts.scope_start[cpt[v] + 1] - 1):
                stack[height] = cpts.scopes[slot]
                height += 1
    return barren
