"""Two-valued pairwise constraints, which are decided exactly in linear time.

Loopy BP can converge on a contradiction among them without noticing, so every loopy result is checked.
"""

import numpy as np

from cliquebp._support.arrays import Floats, Ints
from cliquebp._support.jit import compiled, ints
from cliquebp.errors import ImpossibleEvidenceError
from cliquebp.inference.reduce.simplify import simplify
from cliquebp.model.factors import Factors


def implication_components(variables: int, clauses: Ints) -> Ints:
    """For each literal, a number that it shares with the literals that it implies and is implied by.

    Each row of ``clauses`` is two literals; the literal ``2v + x`` says that variable ``v`` is ``x``.
    """
    from scipy.sparse import coo_array, csgraph

    implications = np.ones(clauses.size, bool), ((clauses ^ 1).ravel(), clauses[:, ::-1].ravel())
    graph = coo_array(implications, shape=(2 * variables, 2 * variables))
    return csgraph.connected_components(graph, connection="strong")[1]


def is_satisfiable(variables: int, clauses: Ints) -> bool:
    """The clauses fail exactly if some literal and its opposite imply each other."""
    component = implication_components(variables, clauses)
    return bool((component[::2] != component[1::2]).all())


def refuse_contradiction(factors: Factors, marginals: Floats) -> None:
    """Raise ``ImpossibleEvidenceError`` if the constraints among the states still possible contradict."""
    if suspects(factors, marginals[None])[0]:
        cards, scope_start, scopes, table_start, tables = simplify(factors, np.sign(marginals)).factors
        pairs = np.flatnonzero((np.diff(scope_start) == 2) & (np.diff(table_start) == 4))
        pair, entry = np.nonzero(tables[table_start[pairs, None] + np.arange(4)] == 0)
        forbidden = 2 * scopes[scope_start[pairs[pair], None] + np.arange(2)] + np.column_stack(
            [entry >> 1, entry & 1]
        )
        if len(forbidden) and not is_satisfiable(len(cards), forbidden ^ 1):
            raise ImpossibleEvidenceError


@compiled
def suspects(factors: Factors, marginals: Floats) -> Ints:
    """For each row of marginals, 1 if its likeliest states break a constraint between two-valued variables.

    Otherwise those states prove that such constraints can be met, which is the common case and the quick one.
    """
    cards, scope_start, scopes, table_start, tables = factors
    best, live, suspect = ints(len(cards), 0), ints(len(cards), 0), ints(len(marginals), 0)
    for row in range(len(marginals)):
        first = 0
        for v in range(len(cards)):
            best[v] = live[v] = 0
            for state in range(cards[v]):
                live[v] += marginals[row, first + state] > 0
                if marginals[row, first + state] > marginals[row, first + best[v]]:
                    best[v] = state
            first += cards[v]
        for f in range(len(scope_start) - 1):
            entry, two_valued = 0, 0
            for slot in range(scope_start[f], scope_start[f + 1]):
                entry = entry * cards[scopes[slot]] + best[scopes[slot]]
                two_valued += live[scopes[slot]] == 2
            if two_valued > 1 and tables[table_start[f] + entry] == 0:
                suspect[row] = 1
    return suspect
