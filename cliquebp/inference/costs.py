"""The cost model: the work of each kind of step, from sizes alone.

Work is counted rather than timed, so that plans and answers repeat. A unit is about a nanosecond on one core,
and work that threads share counts half, whatever their number. ``benchmarks/calibrate.py`` times it all.
"""

import numpy as np

from cliquebp.graph.cluster_graph import ClusterGraph
from cliquebp.graph.scopes import Scopes
from cliquebp.kernel.layout import Layout
from cliquebp.model.factors import Factors

PER_SECOND = 1e9
SHARED = 0.5
# Work that is done without asking.
AT_ONCE = 3e7


def sweep(layout: Layout) -> float:
    return 5000 + 0.5 * layout.work + 20 * len(layout.sweep)


def simplifying(factors: Factors) -> float:
    return 100_000 + 100 * len(factors.scopes) + 3 * len(factors.tables)


def greedy_order(factors: int) -> float:
    return annealing(factors, 25)


def annealing(factors: int, sweeps: float) -> float:
    return 70 * (factors + 30) * sweeps


def tree(graph: ClusterGraph) -> float:
    """Building a junction tree, laying it out, and passing all its messages."""
    clusters, separators = graph.cluster_scopes.entries().sum(), graph.separator_scopes.entries().sum()
    return 600 * len(graph.factor_scopes.members) + 3.2 * clusters + 3.5 * separators


def small_tree(entries: float) -> float:
    """The same, before it is built."""
    return 5 * entries


def mini_buckets(factors: Scopes) -> float:
    """Planning them."""
    return 300_000 + 400 * len(factors.members)


def mean_field(factors: Factors) -> float:
    """One sweep."""
    return 5000 + float((20 + 3 * np.diff(factors.table_start)) @ np.diff(factors.scope_start))


def sat_solver(factors: Factors) -> float:
    """Giving it a clause for each zero."""
    return 2000 * np.count_nonzero(factors.tables == 0) + 1000 * float(factors.cards.sum())


def compiler(clauses: Scopes) -> float:
    """Ordering a formula's variables and setting up the search."""
    return 500_000 + 1000 * len(clauses.members)


def block_move(clauses: Scopes, effort: float) -> float:
    """Compiling a block of a formula within this effort. Threads share the compiling."""
    return 1.3e6 + 60 * len(clauses.members) + SHARED * effort


def resolution(clauses: Scopes) -> float:
    return 5000 * len(clauses.members)


def residues(tree: float, moduli: float) -> float:
    """An exact count, on a tree whose marginals take the work ``tree``."""
    return tree * (0.3 + 0.25 * moduli)


def join_graph(factors: Scopes) -> float:
    """Building one."""
    return 1e6 + 3000 * len(factors.members) + 2e4 * min(len(factors.members), 4000)
