"""Cluster graphs given by hand."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import BruteForce, assert_exact, random_markov, random_query, sprinkler

import cliquebp as cb

FAMILIES = [["cloudy", "sprinkler"], ["cloudy", "rain"], ["sprinkler", "rain", "wet"]]
TRIANGULATED = [["cloudy", "sprinkler", "rain"], ["sprinkler", "rain", "wet"]]


def infer(model, *graph, evidence=None, **options):
    return cb.LoopyBP(model, cb.cluster_graph(model, *graph, **options)).infer(evidence)


def star(children):
    leaves = [cb.Node(i, [0, 1], [[0.9, 0.1], [0.2, 0.8]], parents=["root"]) for i in range(children)]
    return cb.BayesNet([cb.Node("root", [0, 1], [0.6, 0.4]), *leaves]), [["root", i] for i in range(children)]


@pytest.mark.parametrize("separators", [None, [(0, 1)], {(1, 0): ["rain", "sprinkler"]}])
def test_a_junction_tree_by_hand_is_exact(separators):
    posterior = infer(sprinkler(), TRIANGULATED, separators)
    assert posterior.exact and posterior["wet"]["yes"] == pytest.approx(0.6471)


def test_the_families_give_the_loopy_answer():
    posterior = infer(sprinkler(), FAMILIES)
    assert not posterior.exact and posterior["wet"]["yes"] == pytest.approx(0.5985)


def test_shuffled_junction_trees_are_found():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        model = random_markov(rng, tree=True)
        clusters = [list(rng.permutation(factor.variables)) for factor in model.tables()]
        query, graph = random_query(rng, model), cb.cluster_graph(model, clusters)
        assert graph.clusters == list(map(tuple, clusters))
        posterior = cb.LoopyBP(model, graph).infer(*query)
        assert posterior.exact
        assert_exact(posterior, BruteForce(model, *query))


def test_double_counting_must_be_asked_for_and_is_never_exact():
    net, clusters = star(3)
    every = list(combinations(range(3), 2))
    assert infer(net, clusters)["root"][0] == pytest.approx(0.6)
    with pytest.raises(cb.ModelError, match="'root' form a loop"):
        cb.cluster_graph(net, clusters, every)
    for separators in (None, every):
        posterior = infer(net, clusters, separators, double_counting=True)
        assert posterior["root"][0] == pytest.approx(1) and not posterior.exact


@pytest.mark.parametrize(
    ("clusters", "separators", "message"),
    [
        ([*FAMILIES[:2], ["rain", "wet"]], None, "CPT of 'wet' has no home"),
        (FAMILIES[:2], None, "no cluster holds 'wet'"),
        (FAMILIES, [(0, 1), (1, 2)], "'sprinkler' do not join"),
        (TRIANGULATED, {(0, 1): ["rain", "sprinkler", "wet"]}, "'wet' is on the edge"),
        (TRIANGULATED, [(0, 1), (1, 0)], "form a loop"),
        (TRIANGULATED, {(0, 1): []}, "is empty"),
        (TRIANGULATED, [(0, 0)], "two cluster numbers"),
        (TRIANGULATED, [(0, -1)], "two cluster numbers"),
        (TRIANGULATED, [0, 1], "two cluster numbers"),
        (TRIANGULATED, "full", "give the separators"),
        ([*TRIANGULATED, ["cloudy"]], [(1, 2)], "share no variable"),
        ([*FAMILIES, []], None, "cluster 3 is empty"),
        ([*FAMILIES, ["fog"]], None, "cluster 3: unknown variable 'fog'"),
        ([*FAMILIES, ["wet", "wet"]], None, "'wet'.* twice"),
        (["cloudy", "rain"], None, "as a list"),
        ([], None, "at least one"),
    ],
)
def test_faults_are_named(clusters, separators, message):
    with pytest.raises(cb.ModelError, match=message):
        cb.cluster_graph(sprinkler(), clusters, separators)


def test_sizes_are_refused_before_they_are_allocated():
    net, clusters = star(1500)
    for width in (50, 1501):
        with pytest.raises(cb.TooLargeError, match=f"{width} variables"):
            cb.cluster_graph(net, [*clusters, net.variables[:width]])
    with pytest.raises(cb.TooLargeError, match="overlaps"):
        cb.cluster_graph(net, clusters, double_counting=True)


def test_clause_nodes_may_be_left_out():
    clauses = [[1, 2], [-1, 3], [1, 4], [2, 3], [-2, 4], [3, -4]]
    net = cb.sat_net(clauses)
    for clusters in ([[1, 2, 3, 4]], [[1, 2, 3, 4, *net.hidden]]):
        posterior = infer(net, clusters, evidence={2: True})
        assert posterior.exact
        assert_exact(posterior, BruteForce(net, {2: True}))
    pairs = infer(net, np.abs(clauses).tolist())
    assert_allclose(
        [pairs[v][True] for v in net.variables], [0.773777, 0.511220, 0.979511, 0.784795], atol=2e-6
    )
    with pytest.raises(cb.ModelError, match="no cluster holds all of 2, 4"):
        cb.cluster_graph(net, [[1, 2, 3], [1, 3, 4]])


def test_wide_gates_need_no_cluster_but_gain_from_one():
    causes = list(range(10))
    nodes = [cb.Node(i, [False, True], [0.8, 0.2]) for i in causes]
    net = cb.BayesNet([*nodes, cb.NoisyOr("y", dict.fromkeys(causes, 0.7), leak=0.1)])
    assert len(net.factors.cards) > len(net.variables)
    for clusters in ([net.variables], [[name] for name in net.variables]):
        posterior = infer(net, clusters, evidence={"y": True})
        assert posterior.exact
        assert_exact(posterior, BruteForce(net, {"y": True}))
