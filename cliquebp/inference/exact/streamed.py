"""A problem on a junction tree that is too large for the cache, and is solved just once."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from cliquebp._support.arrays import Floats
from cliquebp.errors import ImpossibleEvidenceError
from cliquebp.graph.cluster_graph import ClusterGraph
from cliquebp.graph.slicing import Subtree
from cliquebp.inference.loopy.propagator import Propagator
from cliquebp.inference.reduce.problem import Problem
from cliquebp.inference.reduce.simplify import Simplified
from cliquebp.inference.solution import Solution
from cliquebp.kernel.run import in_range
from cliquebp.kernel.streaming import Streaming
from cliquebp.kernel.strides import SMALL


class StreamedTree:
    """It keeps no beliefs, and so finds just what the problem asks: the joint of the variables that it keeps
    together, or else its targets' marginals."""

    def __init__(
        self, problem: Problem, simplified: Simplified, tree: ClusterGraph, subtrees: list[Subtree]
    ) -> None:
        self._problem, self.simplified, self.factors = problem, simplified, simplified.factors
        self._streaming, self._largest = Streaming(tree, subtrees, self.factors.tables), tree.largest_table
        self.layout = self._streaming.layout

    def solve(self) -> Solution:
        """Its ``run`` is the joint."""
        problem, layout, place = self._problem, self.layout, self.simplified.place
        projections, joint = layout.to_variables, 0
        if problem.targets is not None or problem.together:
            chosen = place[[] if problem.together else list(problem.targets or ())]
            projections = projections[chosen[chosen >= 0]]
        if (place[list(problem.together)] >= 0).any():  # Then the last factor is over these.
            projections, joint = layout.to_factors[-1:].copy(), self.factors.table(self.factors.size - 1).size
            projections[0, SMALL] = layout.states
        values, log_z = in_range(partial(self._streaming.solve, projections, layout.states + joint))
        if log_z == -math.inf:
            raise ImpossibleEvidenceError
        return Solution(
            self.simplified.expand(values[: layout.states]),
            log_z + self.simplified.log_constant,
            exact=True,
            largest_table=self._largest,
            run=values[layout.states :] if joint else np.ones(()),
        )

    def joint(self, run: Floats, variables: Sequence[int]) -> Floats:
        return self.simplified.expand_joint(variables, run)


Tree = Propagator | StreamedTree
