from collections import Counter
from itertools import combinations, product

import numpy as np
import pytest

import cliquebp as cb
from cliquebp import generators as make

SMALL = {
    "random_ksat": (8, 9, 3),
    "planted_2sat": (8, 20),
    "all_pairs_2sat": (6,),
    "random_dag": (8,),
    "grid": (3, 4),
    "noisy_or_net": (5, 6),
}


def clauses_of(net):
    return net.formula.literals.reshape(net.formula.size, -1)


@pytest.mark.parametrize("name", make.GENERATORS)
def test_the_seed_decides_the_model_and_it_survives_a_file(name, tmp_path):
    first, again, other = (make.GENERATORS[name](*SMALL[name], seed=seed) for seed in (1, 1, 2))
    assert all(map(np.array_equal, first.factors, again.factors))
    assert not all(map(np.array_equal, first.factors, other.factors))
    cb.save(first, tmp_path / "model.json")
    before, after = (cb.JunctionTree(net).infer() for net in (first, cb.load(tmp_path / "model.json")))
    assert after.values_by_state == pytest.approx(before.values_by_state)


def test_every_clause_is_equally_likely():
    counts = Counter(map(tuple, clauses_of(make.random_ksat(5, 40_000, 3)).tolist()))
    assert len(counts) == 10 * 8
    assert all(400 < count < 600 for count in counts.values())


def test_wide_clauses_have_distinct_variables():
    assert clauses_of(make.random_ksat(70, 5, 60)).shape == (5, 60)


@pytest.mark.parametrize("seed", range(5))
def test_planted_formulas_are_satisfiable(seed):
    cases = np.array(list(product([False, True], repeat=8)))
    for net in make.planted_2sat(8, 200, seed=seed), make.all_pairs_2sat(8, seed=seed):
        clauses = clauses_of(net)
        assert (cases[:, abs(clauses) - 1] == (clauses > 0)).any(axis=2).all(axis=1).any()


def test_all_pairs_has_each_pair_once_and_takes_noise():
    net = make.all_pairs_2sat(6, noise=0.1)
    assert list(map(tuple, abs(clauses_of(net)).tolist())) == list(combinations(range(1, 7), 2))
    assert net.noise.tolist() == [0.1] * 15


@pytest.mark.parametrize(("variables", "parents"), [(30, 3), (1, 3), (3, 5), (4, 0)])
def test_dag_nodes_have_distinct_earlier_parents(variables, parents):
    net = make.random_dag(variables, parents, states=3)
    for v in range(variables):
        assert len(set(net.parents(v)) & set(range(v))) == min(v, parents)
        assert net.table(v).shape == (3,) * (min(v, parents) + 1)


def test_grid_is_an_ising_model_on_the_lattice():
    net = make.grid(2, 3, coupling=2.0, field=0.0)
    assert set(net.to_networkx().edges) == {(0, 1), (1, 2), (3, 4), (4, 5), (0, 3), (1, 4), (2, 5)}
    for factor in net.tables():
        logs = np.log(factor.table)
        pattern = np.array([[1, -1], [-1, 1]]) if logs.ndim == 2 else np.zeros(2)
        assert logs == pytest.approx(logs.flat[0] * pattern)
        assert abs(logs).max() <= 2


@pytest.mark.parametrize("parents", [1, 3, 9])
def test_effects_are_noisy_ors(parents):
    net = make.noisy_or_net(12, 3, parents)
    off = net.table("effect2")[..., 0]
    assert len(set(net.parents("effect2"))) == parents
    fails = np.array([off[tuple(alone)] for alone in np.eye(parents, dtype=int)]) / off.flat[0]
    assert ((fails >= 0.1) & (fails <= 0.8)).all()
    for states in product([0, 1], repeat=parents):
        assert off[states] == pytest.approx(off.flat[0] * np.prod(fails**states))


def test_effects_with_many_parents_stay_small():
    assert make.noisy_or_net(100, 5, 60).factors.tables.size < 3000


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: make.random_ksat(2, 5, 3), cb.OptionError, "variables must be a whole number from 3"),
        (lambda: make.random_ksat(10, 1.6 * 10), cb.OptionError, "clauses"),
        (lambda: make.planted_2sat(10, 5, seed=-1), cb.OptionError, "seed"),
        (lambda: make.grid(3, coupling=float("nan")), cb.OptionError, "coupling"),
        (lambda: make.random_dag(100, 99), cb.OptionError, "60 parents"),
        (lambda: make.random_dag(100, 50), cb.TooLargeError, "needs"),
        (lambda: make.all_pairs_2sat(10**7), cb.TooLargeError, "needs"),
        (lambda: make.grid(10**8), cb.TooLargeError, "needs"),
    ],
)
def test_mistakes_get_one_clear_error(call, error, words):
    with pytest.raises(error, match=words):
        call()
