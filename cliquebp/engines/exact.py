"""Exact inference: the same update on a triangulated graph, in two passes."""

from collections.abc import Sequence

from cliquebp import memory
from cliquebp.arrays import starts
from cliquebp.engines import modes
from cliquebp.engines.base import Engine
from cliquebp.engines.propagator import Propagator
from cliquebp.engines.simplify import Simplified, simplify, simplify_query
from cliquebp.engines.solution import Mode, Solution
from cliquebp.graph.cluster_graph import ClusterGraph
from cliquebp.graph.elimination import min_fill
from cliquebp.graph.junction import junction_tree
from cliquebp.graph.scopes import Scopes
from cliquebp.model.evidence import Evidence
from cliquebp.model.factors import Factors


def _tree(simplified: Simplified) -> Propagator:
    scopes = Scopes.of(simplified.factors)
    order = min_fill(scopes)
    memory.require(48 * order.entries, "the junction tree", "use LoopyBP or AnytimeBP")
    return Propagator(simplified.factors, junction_tree(scopes, order.variables), simplified)


class JunctionTree(Engine):
    @property
    def graph(self) -> ClusterGraph:
        return _tree(simplify(self.model.factors, self.model.own_weights)).named_graph(self.model)

    def solve(self, evidence: Evidence, targets: Sequence[int] | None) -> Solution:
        solution = _tree(simplify_query(self.model, evidence, targets)).solve()
        solution.method, solution.run = "junction tree", None
        return solution

    def maximize(self, factors: Factors, evidence: Evidence) -> Mode:
        return modes.max_product(_tree(simplify(factors, evidence.weights)), None, starts(factors.cards))
