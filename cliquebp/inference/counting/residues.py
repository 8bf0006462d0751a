"""Exact counts on a junction tree: a pass for each of several moduli, and the Chinese remainder theorem."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from cliquebp._support import parallel
from cliquebp._support.arrays import balanced_product, row_numbers
from cliquebp.graph.cluster_graph import components
from cliquebp.graph.slicing import Sizes
from cliquebp.inference import costs
from cliquebp.inference.exact.planning import Planner
from cliquebp.inference.exact.plans import Thresholds
from cliquebp.inference.exact.solver import Exact
from cliquebp.inference.exact.streamed import Tree
from cliquebp.inference.reduce.problem import Problem
from cliquebp.inference.reduce.simplify import Simplified
from cliquebp.kernel.collect import Collection, root_totals
from cliquebp.kernel.semirings import Residues
from cliquebp.model.factors import Factors

_LARGEST_MODULUS, _BITS = 2**50 - 1, 49.99
# To plan by: the bits that a variable adds to a count, and the most moduli.
_TYPICAL_BITS, _MANY = 0.6, 40
_FEW = 4  # So many moduli take no longer than the marginals did.
# Every cluster is built whole, several times. So it pays to split further, and to plan smaller trees.
_THRESHOLDS = Thresholds(small_tree=100_000, worth_trying=1e7, slicing=Sizes(large_subtree=2**62))


@dataclass(frozen=True)
class Counting(Exact):
    """Also counts each branch, for tables of zeros and ones, while it ``affords`` the work of that."""

    thresholds: Thresholds = _THRESHOLDS
    affords: Callable[[float], bool] = lambda _work: True
    _counts: list[int | None] = field(default_factory=list)

    @property
    def solutions(self) -> int | None:
        """After ``solve``."""
        return None if None in self._counts or not self._counts else sum(filter(None, self._counts))

    def planner(self, problem: Problem, simplified: Simplified | None = None) -> Planner:
        planner = super().planner(problem, simplified)
        planner.runs += costs.residues(1, min(_TYPICAL_BITS * len(problem.factors.cards) / _BITS, _MANY))
        return planner

    def solved(self, tree: Tree, log_z: float) -> None:
        moduli = _moduli_needed(tree.factors, log_z)
        is_counted = None not in self._counts and (
            moduli <= _FEW or self.affords(costs.residues(2 * costs.sweep(tree.layout), moduli))
        )
        self._counts.append(_count_on(tree, _coprime(moduli)) if is_counted else None)


def _moduli_needed(factors: Factors, log_count: float) -> int:
    """Each connected part is counted apart, so it is enough to cover the largest."""
    bits = log_count / math.log(2) + 0.01
    if bits > 2 * _BITS:
        firsts = factors.scopes[factors.scope_start[row_numbers(factors.scope_start)]]
        sizes = np.bincount(components(len(factors.cards), np.column_stack([firsts, factors.scopes]).ravel()))
        bits = min(bits - (sizes == 1).sum(), sizes.max())
    return 1 + int(max(bits, 0) / _BITS)


def _coprime(count: int) -> list[int]:
    chosen, whole, candidate = list[int](), 1, _LARGEST_MODULUS
    while len(chosen) < count:
        if math.gcd(whole, candidate) == 1:
            chosen.append(candidate)
            whole *= candidate
        candidate -= 2
    return chosen


def _count_on(tree: Tree, moduli: list[int]) -> int:
    if not len(tree.factors.cards):
        return 1
    layout, tables, whole = tree.layout, tree.factors.tables, math.prod(moduli)
    one_pass = partial(root_totals, layout, Collection.of(layout, len(tables)), tables)
    threads = parallel.thread_count() if layout.work > 1e6 else 1
    totals = parallel.on_threads(one_pass, [Residues(float(m), 1 / m) for m in moduli], "counting", threads)
    residues, repeats = np.unique(np.column_stack(list(totals)).astype(np.int64), axis=0, return_counts=True)
    basis = [whole // m * pow(whole // m, -1, m) for m in moduli]
    counts = [sum(map(int.__mul__, row, basis)) % whole for row in residues.tolist()]
    return balanced_product([*map(pow, counts, repeats.tolist())])
