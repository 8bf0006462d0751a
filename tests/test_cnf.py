"""The Bayes net of a formula, against the formula's own truth table."""

import math
import random
from itertools import pairwise, product

import numpy as np
import pytest

import cliquebp as cb


def weight(net, values):
    """P(these values, and every clause node true)."""
    states = dict(zip(net.variables, map(int, values), strict=True)) | dict.fromkeys(net.hidden, 1)
    return math.prod(
        net.table(name)[*(states[v] for v in net.parents(name)), states[name]] for name in states
    )


def clauses_of(formula):
    return [formula.literals[a:b].tolist() for a, b in pairwise(formula.clause_start)]


@pytest.mark.parametrize("seed", range(20))
def test_random_formulas_with_priors_and_noise(seed):
    rng, literals = random.Random(seed), [1, 2, 3, 4, -1, -2, -3, -4]
    clauses = [rng.choices(literals, k=rng.randrange(6)) for _ in range(5)]
    priors, noise = [rng.random() for _ in range(4)], [rng.choice([0, 0.1, 0.3]) for _ in clauses]
    net = cb.sat_net(clauses, 4, priors=priors, noise=noise)
    for values in product([False, True], repeat=4):
        expected = math.prod(p if value else 1 - p for p, value in zip(priors, values, strict=True))
        for clause, leak in zip(clauses, noise, strict=True):
            expected *= 1 if any(values[abs(x) - 1] == (x > 0) for x in clause) else leak
        assert weight(net, values) == pytest.approx(expected)


def test_variables_are_shown_and_clauses_are_hidden_and_true():
    net = cb.sat_net(np.array([[1, -2], [3, 2]], np.int8))
    assert (net.variables, net.states(3)) == ((1, 2, 3), (False, True))
    assert net.observed == dict.fromkeys(net.hidden, True) == {"clause 1": True, "clause 2": True}
    assert clauses_of(net.formula) == [[1, -2], [2, 3]]


def test_the_formula_is_in_normal_form_and_clauses_keep_their_numbers():
    net = cb.sat_net([[3, -1, 3], [2, 1, -2], [], [2]], 5, priors={2: 0.9}, noise={4: 0.25})
    assert (net.formula.variables, clauses_of(net.formula)) == (5, [[-1, 3], [], [2]])
    assert (net.noise.tolist(), net.priors.tolist()) == ([0, 0, 0.25], [0.5, 0.9, 0.5, 0.5, 0.5])
    assert net.parents("clause 4") == (2,)


@pytest.mark.parametrize("width", [7, 8, 9])
def test_only_one_row_violates_a_wide_clause(width):
    clause = [v if v % 3 else -v for v in range(1, width + 1)]
    true = cb.sat_net([[1], clause, [2]], noise=0.25).table("clause 2")[..., 1]
    assert np.argwhere(true < 1).tolist() == [[int(x < 0) for x in clause]]
    assert true.min() == 0.25


def test_size_is_linear_in_the_width():
    assert len(cb.sat_net([range(1, 501)]).factors.tables) < 12 * 500


def test_a_formula_may_have_no_clauses():
    assert weight(cb.sat_net([], 2), [True, False]) == 0.25


@pytest.mark.parametrize(
    ("clauses", "options", "message"),
    [
        ([[1], [2, 0]], {}, "clause 2 has the literal 0"),
        ([[1], [-3]], {"variables": 2}, "clause 2 has the literal -3"),
        ([[1.5]], {}, "lists of integers"),
        ([1, 2], {}, "lists of integers"),
        (["12"], {}, "lists of integers"),
        (np.ones((2, 2)), {}, "lists of integers"),
        ([], {}, "no variables"),
        ([[1, 2]], {"priors": [0.5]}, "one for each of the 2 variables"),
        ([[1, 2]], {"priors": {0: 0.5}}, "no variable 0"),
        ([[1, 2]], {"priors": {2: math.nan}}, "variable 2 has nan"),
        ([[1, 2]], {"noise": 1.5}, "clause 1 has 1.5"),
    ],
)
def test_a_bad_formula_is_refused(clauses, options, message):
    with pytest.raises(cb.ModelError, match=message):
        cb.sat_net(clauses, **options)
