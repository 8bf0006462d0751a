"""Sampling, information, sensitivity, interventions and filling, against brute force."""

from functools import partial
from itertools import combinations

import numpy as np
import pandas
import pytest
from reference import BruteForce, random_bayes, random_markov, random_query, sprinkler, wide_gates
from scipy.stats import binom

import cliquebp as cb

EXACT = [cb.JunctionTree, cb.AnytimeBP, partial(cb.LoopyBP, max_table=1e5)]


def case(seed, markov=False):
    """An engine, a possible query, and its truth."""
    rng = np.random.default_rng(seed)
    while True:
        model = (random_markov if markov else random_bayes)(rng, zeros=0.25 * (seed % 2), size=6)
        query = random_query(rng, model)
        if (truth := BruteForce(model, *query)).possible:
            return EXACT[seed % 3](model), query, truth


def assert_drawn_from(frame, truth):
    model = truth.model
    codes = [[model.states(name).index(x) for x in frame[name]] for name in model.variables]
    joint = truth.joint(model.variables)
    seen = np.bincount(np.ravel_multi_index(codes, joint.shape), minlength=joint.size)
    low, high = binom.interval(1 - 1e-7, len(frame), joint.ravel().clip(0, 1))
    assert ((low <= seen) & (seen <= high)).all()


@pytest.mark.parametrize("seed", range(24))
def test_draws_follow_the_joint_posterior(seed):
    engine, query, truth = case(seed, markov=seed >= 12)
    frame = engine.sample(4000, *query, seed=seed)
    assert frame.attrs["exact"]
    assert_drawn_from(frame, truth)


def test_draws_repeat_by_seed_and_keep_their_labels():
    labels = {"n": [2, 1], "b": [True, False], ("t", 1): [(0, 1), "x"], "m": [None, "x"]}
    engine = cb.JunctionTree(cb.BayesNet(cb.Node(name, own, [0.5, 0.5]) for name, own in labels.items()))
    frame = engine.sample(50, seed=1)
    assert frame.equals(engine.sample(50, seed=1))
    assert not frame.equals(engine.sample(50, seed=2))
    assert {name: set(frame[name]) for name in frame} == {name: set(own) for name, own in labels.items()}


def test_draws_under_evidence_too_rare_for_floats():
    children = [cb.Node(i, [0, 1], [[1e-200, 1], [2e-200, 1]], parents=["r"]) for i in range(3)]
    net, weights = cb.BayesNet([cb.Node("r", [0, 1], [0.5, 0.5]), *children]), {"r": [1e-200, 1e-200]}
    evidence = dict.fromkeys(range(3), 0)
    assert_drawn_from(
        cb.JunctionTree(net).sample(3000, evidence, weights), BruteForce(net, evidence, weights)
    )


def test_a_wide_gate_and_a_net_of_any_treewidth_are_sampled():
    net = cb.generators.noisy_or_net(9, 1, parents=9)
    evidence = {net.variables[-1]: True}
    assert_drawn_from(cb.JunctionTree(net).sample(3000, evidence), BruteForce(net, evidence))
    assert cb.LoopyBP(cb.generators.random_dag(2000)).sample(3).attrs["exact"]


@pytest.mark.parametrize("graph", ["clique", "bethe", "own"])
def test_loopy_draws_say_so_and_are_possible(graph):
    net = cb.sat_net([[1, 2], [-1, 3], [1, 4], [2, 3], [-2, 4], [3, -4]])
    with pytest.warns(cb.ApproximationWarning):
        frame = cb.LoopyBP(
            net, cb.cluster_graph(net, combinations(range(1, 5), 2)) if graph == "own" else graph
        ).sample(300)
    assert not frame.attrs["exact"]
    assert not cb.JunctionTree(net).infer_batch(frame).impossible.any()


@pytest.mark.parametrize("seed", range(12))
def test_information_is_mutual_information(seed):
    engine, query, truth = case(seed, markov=seed >= 6)
    target, *others = engine.model.variables
    bits = engine.information(target, *query, candidates=others)
    assert bits.attrs["exact"]
    assert (np.diff(bits) <= 1e-12).all()
    for name in others:
        joint = truth.joint([target, name])
        apart, seen = np.outer(joint.sum(1), joint.sum(0)), joint > 0
        assert bits[name] == pytest.approx(joint[seen] @ np.log2(joint[seen] / apart[seen]), abs=1e-10)


def test_candidates_are_by_default_the_unobserved():
    bits = cb.LoopyBP(sprinkler()).information("rain", {"wet": "yes"})
    assert set(bits.index) == {"cloudy", "sprinkler"}
    assert not bits.attrs["exact"]


@pytest.mark.parametrize("seed", range(10))
def test_sensitivity_is_the_slope_of_the_posterior(seed):
    engine, query, _ = case(seed)
    variables = engine.model.variables
    assert_slopes(engine, variables[seed % len(variables)], query, np.random.default_rng(seed))


@pytest.mark.parametrize("seed", range(3))
def test_sensitivity_covers_wide_gates(seed):
    query = {"seen": True}, {"or": [2, 1]}
    assert_slopes(EXACT[seed](wide_gates()), [0, "or", "xor"][seed], query, np.random.default_rng(seed))


def test_a_gate_without_an_affordable_table_is_named():
    roots = [cb.Node(v, [False, True], [0.9, 0.1]) for v in range(40)]
    gates = [cb.NoisyOr(f"of {n}", dict.fromkeys(range(n), 0.5)) for n in (9, 40)]
    engine = cb.JunctionTree(cb.BayesNet(roots + gates))
    with pytest.warns(UserWarning, match=r"leaves out 1 gate \('of 40'\).*with_tables"):
        slopes = engine.sensitivity("of 40", False)
    assert slopes.omitted == ("of 40",)
    assert slopes["of 9"].shape == (2,) * 10
    assert slopes[0][1] == pytest.approx(-0.5 * 0.95**39)
    with pytest.raises(cb.TooLargeError, match="'of 40' was left out"):
        slopes["of 40"]


def test_a_given_graph_has_no_place_for_the_tables_of_wide_gates():
    engine = cb.LoopyBP(net := wide_gates(), cb.LoopyBP(net).graph)
    with pytest.warns(UserWarning, match="own graph"):
        assert engine.sensitivity(0, True, {"seen": True}).omitted == ("or", "xor")


def assert_slopes(engine, target, query, rng):
    net = engine.model
    slopes = engine.sensitivity(target, net.states(target)[0], *query)
    assert slopes.exact
    for name in net.variables:
        row = tuple(rng.integers(n) for n in net.table(name).shape[:-1])
        for k, entry in enumerate(net.table(name)[row]):
            # The weights of the target's states are linear in the entry, so its two ends give the slope.
            rest, ends = np.delete(net.table(name)[row], k), []
            rest = rest / rest.sum() if rest.any() else np.full(len(rest), 1 / len(rest))
            for value in 0, 1:
                table = net.table(name).copy()
                table[row] = np.insert(rest * (1 - value), k, value)
                truth = BruteForce(net.with_tables({name: table}), *query)
                weights = np.moveaxis(np.exp(truth.logs), truth.names.index(target), 0)
                ends.append(np.array([weights[0].sum(), weights.sum()]))
            (top, bottom), (rise, growth) = ends[0] + entry * (ends[1] - ends[0]), ends[1] - ends[0]
            assert slopes[name][row][k] == pytest.approx((rise - top * growth / bottom) / bottom, abs=1e-9)


@pytest.mark.parametrize("kind", [cb.JunctionTree, cb.LoopyBP, cb.AnytimeBP])
def test_impossible_evidence_is_refused(kind):
    engine, evidence = kind(sprinkler()), {"sprinkler": "no", "rain": "no", "wet": "yes"}
    questions = (engine.sample, 5), (engine.information, "cloudy"), (engine.sensitivity, "cloudy", "no")
    for ask, *arguments in questions:
        with pytest.raises(cb.ImpossibleEvidenceError):
            ask(*arguments, evidence)
    with pytest.raises(cb.ImpossibleEvidenceError, match="1 row: x;"):
        engine.fill(pandas.DataFrame(evidence | {"cloudy": None}, ["x"]))


def test_an_intervention_tells_nothing_of_causes():
    net = sprinkler()
    after = cb.JunctionTree(net.do({"sprinkler": "yes"})).infer()
    assert after["cloudy"]["yes"] == pytest.approx(0.5)
    assert after["wet"]["yes"] == pytest.approx(0.5 * 0.9 + 0.5 * 0.99)
    assert net.parents("sprinkler") == ("cloudy",)
    formula = cb.sat_net([range(1, 12)])
    assert cb.JunctionTree(formula.do({formula.hidden[0]: False})).infer()[1][True] == pytest.approx(0.5)


def test_bad_changes_name_their_cause():
    for tables, message in [
        ({"cloudy": [0.5, 0.8]}, "'cloudy': row 1"),
        ({"rain": [0.5, 0.5]}, "'rain'.* shape"),
        ({"fog": [1]}, "unknown variable 'fog'"),
        ([1], "mapping"),
    ]:
        with pytest.raises(cb.ModelError, match=message):
            sprinkler().with_tables(tables)
    with pytest.raises(cb.EvidenceError, match="no state"):
        sprinkler().do({"rain": "hail"})


@pytest.mark.parametrize("seed", range(4))
def test_gaps_are_filled_with_their_most_probable_states_together(seed):
    net = random_bayes(np.random.default_rng(seed + 20), size=5)
    engine = cb.JunctionTree(net)
    frame = engine.sample(8).iloc[:, seed % 2 :].set_axis(list("aabcdefg"))
    frame = frame.mask(np.random.default_rng(seed).random(frame.shape) < 0.5)
    filled = engine.fill(frame)
    assert filled.attrs["exact"]
    assert filled.mask(frame.isna()).equals(frame)
    for (_, row), (_, full) in zip(frame.iterrows(), filled.iterrows(), strict=True):
        joint = BruteForce(net, row.dropna().to_dict()).joint(list(frame))
        assert joint[tuple(net.states(v).index(x) for v, x in full.items())] == pytest.approx(joint.max())


def test_draws_from_a_table_of_millions_of_entries():
    table = np.zeros((200, 200, 120))
    table[150, 3, 119], table[0, 199, 7] = 1, 3
    table += 1e-20
    model = cb.MarkovNetwork(dict(enumerate(map(range, table.shape))), [cb.Factor([0, 1, 2], table)])
    frame = cb.JunctionTree(model).sample(100)
    assert set(frame.itertuples(index=False)) == {(150, 3, 119), (0, 199, 7)}
