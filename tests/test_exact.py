"""Exact inference on trees large enough to be searched for, streamed and split."""

import importlib.util
import tracemalloc
from itertools import combinations
from pathlib import Path

import numpy as np
import opt_einsum
import pytest
from reference import (
    BruteForce,
    assert_exact,
    check_exact_engine,
    grid,
    random_markov,
    random_table,
    splitting,
)

import cliquebp as cb
from cliquebp._support import parallel
from cliquebp.engines.positions import problem_of
from cliquebp.graph.junction import junction_tree
from cliquebp.graph.limbs import limbs
from cliquebp.graph.ordering.annealing import anneal
from cliquebp.graph.ordering.min_fill import min_fill
from cliquebp.graph.scopes import Scopes
from cliquebp.graph.side_clusters import with_side_clusters
from cliquebp.inference.exact.plans import Thresholds
from cliquebp.inference.exact.solver import Exact
from cliquebp.inference.reduce.problem import Problem
from cliquebp.model.evidence import encode

BNLEARN = Path(importlib.util.find_spec("pgmpy").origin).parent / "utils" / "example_models"


def contracted(model, variables):
    """The unnormalised joint, by opt_einsum."""
    number = {name: i for i, name in enumerate(model.variables)}
    operands = [part for f in model.tables() for part in (f.table, [number[name] for name in f.variables])]
    return opt_einsum.contract(*operands, [number[name] for name in variables], optimize="greedy")


def dense(seed, count=19, states=(2, 2, 2, 3), zeros=0.0, share=0.8):
    rng = np.random.default_rng(seed)
    cards = rng.choice(states, count)
    pairs = [(a, b) for a in range(count) for b in range(a) if rng.random() < share]
    tables = [rng.uniform(0.5, 1.5, (cards[a], cards[b])) for a, b in pairs]
    for table in tables:
        table[-1, 0] *= rng.random() >= zeros
    return cb.MarkovNetwork({v: range(cards[v]) for v in range(count)}, map(cb.Factor, pairs, tables))


def ladder(seed, width=16, length=4):
    """Layers that are joined densely within and one to one across, so that separators are large too."""
    rng = np.random.default_rng(seed)
    pairs = [((k, i), (k + 1, i)) for k in range(length - 1) for i in range(width)]
    pairs += [
        ((k, i), (k, j)) for k in range(length) for i in range(width) for j in range(i) if rng.random() < 0.6
    ]
    states = {(k, i): (0, 1) for k in range(length) for i in range(width)}
    return cb.MarkovNetwork(states, [cb.Factor(pair, rng.uniform(0.3, 1.7, (2, 2))) for pair in pairs])


def by_layers(model, width=16, length=4):
    """ln Z of a ladder and the joint of its last layer, by transfer matrices."""
    belief = np.ones((2,) * width)
    for layer in range(length):
        ending_here = [f for f in model.tables() if f.variables[1][0] == layer]
        for factor in sorted(ending_here, key=lambda f: f.variables[0][0]):
            (first_layer, i), (_, j) = factor.variables
            if first_layer < layer:
                belief = np.moveaxis(np.tensordot(belief, factor.table, (i, 0)), -1, i)
            else:
                belief = belief * factor.table.T.reshape(
                    [2 if axis in (i, j) else 1 for axis in range(width)]
                )
    return np.log(belief.sum()), belief / belief.sum()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("zeros", [0, 0.1])
def test_large_clusters(seed, zeros):
    model = dense(seed, zeros=zeros, count=20)
    posterior, joint = cb.JunctionTree(model).infer(), contracted(model, [7, 0, 12])
    assert posterior.log_evidence == pytest.approx(np.log(joint.sum()))
    assert posterior[7].values == pytest.approx(joint.sum(axis=(1, 2)) / joint.sum())
    assert posterior.joint([7, 0, 12]).values == pytest.approx(joint / joint.sum())


def test_a_chain_of_streamed_subtrees():
    model = ladder(0, length=6)
    engine = cb.JunctionTree(model)
    plan = engine.solver.plan(Problem(model.factors, model.own_weights)).best
    assert plan.parallel_work > plan.work / 2
    log_z, last = by_layers(model, length=6)
    posterior = engine.infer()
    assert posterior.log_evidence == pytest.approx(log_z)
    assert [posterior[5, i][1] for i in range(16)] == pytest.approx(
        [last.take(1, i).sum() for i in range(16)]
    )


def test_streamed_subtrees_in_wide_numbers():
    model = ladder(1)
    huge = [cb.Factor(f.variables, f.table * 1e200) for f in model.tables()]
    scaled = cb.MarkovNetwork({name: model.states(name) for name in model.variables}, huge)
    plain, wide = cb.JunctionTree(model).infer(), cb.JunctionTree(scaled).infer()
    assert wide.values_by_state == pytest.approx(plain.values_by_state)
    assert wide.log_evidence == pytest.approx(plain.log_evidence + len(huge) * np.log(1e200))


def test_little_memory_means_branches_and_the_same_answers():
    model = ladder(2, width=17, length=3)
    roomy, tight = cb.JunctionTree(model), cb.JunctionTree(model, memory=2**24)
    assert "branches" in tight.infer().method
    assert tight.infer().values_by_state == pytest.approx(roomy.infer().values_by_state)
    assert tight.infer().log_evidence == pytest.approx(by_layers(model, 17, 3)[0])
    assert tight.most_probable() == roomy.most_probable()


def test_spreading_zeros_make_a_huge_tree_affordable():
    net = cb.generators.planted_2sat(150, 420, seed=0)
    assert min_fill(Scopes.of(Problem(net.factors, net.own_weights).simplified().factors)).entries > 2**40
    engine = cb.JunctionTree(net)
    whole = engine.infer()
    count = np.exp(whole.log_evidence + 150 * np.log(2))
    assert count == pytest.approx(round(count), rel=1e-11)
    free = next(v for v in net.variables if 0.1 < whole[v][True] < 0.9)
    assert np.exp(engine.infer({free: True}).log_evidence - whole.log_evidence) == pytest.approx(
        whole[free][True]
    )


def test_a_model_that_is_one_large_table():
    table = np.random.default_rng(0).random((2,) * 21)
    model = cb.MarkovNetwork(dict.fromkeys(range(21), (0, 1)), [cb.Factor(range(21), table)])
    assert cb.JunctionTree(model).infer({0: 1})[20][1] == pytest.approx(
        table[1, ..., 1].sum() / table[1].sum()
    )


@pytest.mark.parametrize("kind", [{}, {"zeros": 0.05}, {"zeros": 0.1, "decades": 200}])
def test_the_machinery_of_large_trees_against_brute_force(kind):
    for seed in range(60):
        rng = np.random.default_rng(seed)
        check_exact_engine(splitting(random_markov(rng, size=11, **kind)), rng)


@pytest.mark.parametrize("decades", [1, 200])
def test_streamed_subtrees_against_brute_force(decades):
    streamed = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        pairs = [pair for pair in combinations(range(8), 2) if rng.random() < 0.9]
        factors = [cb.Factor(pair, random_table(rng, (2, 2), 0, decades)) for pair in pairs]
        engine = splitting(model := cb.MarkovNetwork(dict.fromkeys(range(8), (0, 1)), factors))
        assert_exact(engine.infer(), BruteForce(model))
        streamed += engine.solver.plan(Problem(model.factors, model.own_weights)).best.parallel_work > 0
    assert streamed >= 5


def test_results_do_not_depend_on_threads(monkeypatch):
    model, results = ladder(3), set()
    for threads in 1, 2, 5:
        monkeypatch.setattr(parallel, "thread_count", lambda _=None, threads=threads: threads)
        results.add(cb.JunctionTree(model).infer().values_by_state.tobytes())
    assert len(results) == 1


def test_threads_share_the_limbs_of_a_tree(monkeypatch):
    """Three arms of a star, each a chain of many states."""
    rng, results = np.random.default_rng(4), set()
    steps = rng.uniform(0, 1, (3, 30, 200, 200)) ** 8 / 20
    names = [["hub", *((arm, t) for t in range(30))] for arm in range(3)]
    model = cb.MarkovNetwork(
        {name: range(200) for arm in names for name in arm},
        [cb.Factor(names[arm][t : t + 2], steps[arm, t]) for arm in range(3) for t in range(30)],
    )
    arms = [np.linalg.multi_dot(arm) for arm in steps]
    tip = (arms[1].sum(axis=1) * arms[2].sum(axis=1)) @ arms[0]
    for threads in 1, 2, 5:
        monkeypatch.setattr(parallel, "thread_count", lambda _=None, threads=threads: threads)
        engine = cb.JunctionTree(model)
        engine.solver = Exact(thresholds=Thresholds(reused=-1, small_tree=-1e9))
        for posterior in engine.infer(), engine.infer(targets=[(0, 29)]):
            assert posterior.log_evidence == pytest.approx(np.log(tip.sum()))
            assert posterior[0, 29].values == pytest.approx(tip / tip.sum())
        results.add(engine.infer().values_by_state.tobytes())
    assert len(results) == 1


def test_limbs_are_whole_subtrees_of_similar_weight():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        parents, weights = np.array([rng.integers(k + 1, 300) for k in range(299)]), rng.uniform(1, 9, 300)
        group = limbs(parents, weights, 2)
        assert group[-1] == -1
        assert ((group[parents] == -1) | (group[parents] == group[:-1])).all()
        assert abs(weights[group == 0].sum() - weights[group == 1].sum()) <= weights.sum() / 2


def test_annealing_beats_the_greedy_order_on_a_grid():
    scopes = Scopes.of(grid(20, np.random.default_rng(0)).factors)
    greedy = min_fill(scopes).variables
    annealed = anneal(scopes, greedy, 400, seed=0)
    assert sorted(annealed) == list(range(400))
    assert junction_tree(scopes, annealed).entries < junction_tree(scopes, greedy).entries / 2


def test_side_clusters_keep_a_tree_valid():
    for seed in range(10):
        scopes = Scopes.of(dense(seed, share=0.5).factors)
        tree = junction_tree(scopes, min_fill(scopes).variables)
        regrouped = with_side_clusters(tree)
        regrouped.check()
        assert regrouped.loops == 0
        assert regrouped.cluster_scopes.size > tree.cluster_scopes.size


def test_min_fill_adds_no_edge_to_a_chordal_graph():
    for seed in range(50):
        scopes = Scopes.of(random_markov(np.random.default_rng(seed), tree=True, size=30).factors)
        assert junction_tree(scopes, min_fill(scopes).variables).largest_table == scopes.entries().max()


def test_a_run_that_outgrows_its_estimate_is_given_up():
    net = cb.generators.random_ksat(70, 200, k=3, seed=0)
    planner = cb.JunctionTree(net).solver.plan(problem_of(net, encode(net, None)))
    with pytest.raises(cb.TooLargeError):
        cb.JunctionTree(net, max_work=1e6).solver.solve(planner)


def test_the_limit_on_work():
    with pytest.raises(cb.TooLargeError):
        cb.JunctionTree(dense(0), max_work=1e5).infer()
    with pytest.raises(cb.OptionError, match="memory, in bytes, must be a number of at least"):
        cb.JunctionTree(dense(0), memory=100)


@pytest.mark.parametrize("name", ["alarm", "hepar2", "child", "win95pts"])
def test_bnlearn_nets_against_pgmpy(name):
    from pgmpy.inference import VariableElimination

    net = cb.load(BNLEARN / f"{name}.bif.gz")
    evidence = cb.sample_evidence(net, seed=1)
    posterior, reference = cb.JunctionTree(net).infer(evidence), VariableElimination(cb.to_pgmpy(net))
    for variable in [v for v in net.variables if v not in evidence][::-7][:4]:
        expected = reference.query([variable], evidence, show_progress=False)
        assert posterior[variable].values == pytest.approx(expected.values, abs=1e-9)


def test_memory_follows_the_size_of_a_chain_with_many_states():
    step = np.exp(-abs(np.subtract.outer(range(300), range(300))) / 10)
    model = cb.MarkovNetwork(
        dict.fromkeys(range(40), range(300)), [cb.Factor([t, t + 1], step) for t in range(39)]
    )
    expected = np.linalg.matrix_power(step, 39)[7]
    tracemalloc.start()
    try:
        posterior = cb.JunctionTree(model).infer({0: 7})
        cb.describe(model)
        assert tracemalloc.get_traced_memory()[1] < 5 * model.factors.tables.nbytes
    finally:
        tracemalloc.stop()
    assert posterior[39].values == pytest.approx(expected / expected.sum())
