"""Errors, sampled evidence, and loopy beside exact."""

import itertools
import math

import numpy as np
import pytest
from reference import BruteForce, grid, random_bayes, random_markov, random_query, sprinkler
from scipy.stats import entropy

import cliquebp as cb
from cliquebp.lab import metrics


def every_pair(count):
    return cb.sat_net(itertools.combinations(range(1, count + 1), 2), noise=0.9)


def test_errors_match_their_definitions():
    rng = np.random.default_rng(0)
    p, q = ([rng.dirichlet(np.ones(n)) for n in (2, 5, 1, 3)] for _ in range(2))
    p[1][:2] = [0, p[1][:2].sum()]
    found = metrics.errors(np.concatenate(p), np.concatenate(q), np.array([0, 2, 7, 8, 11]))
    pairs = list(zip(p, q, strict=True))
    assert found.absolute == pytest.approx([abs(a - b).max() for a, b in pairs])
    assert found.hellinger**2 == pytest.approx([1 - np.sqrt(a * b).sum() for a, b in pairs])
    assert found.kl == pytest.approx([entropy(a, b) for a, b in pairs])


def test_the_sprinkler_is_wrong_about_the_grass_alone():
    comparison = cb.compare(sprinkler())
    worst = comparison.worst()[0]
    assert (worst.variable, worst.state) == ("wet", "no")
    assert (worst.loopy, worst.exact) == pytest.approx((1 - 0.5985, 1 - 0.6471))
    assert comparison.errors["mean_absolute"] == pytest.approx((0.6471 - 0.5985) / 4)
    assert comparison.to_frame().variable[0] == "wet"
    assert "approximate" in str(comparison)
    assert "<td" in comparison._repr_html_()


def test_only_open_variables_are_scored():
    comparison = cb.compare(sprinkler(), {"wet": "yes", "rain": {"no", "yes"}})
    assert {row.variable for row in comparison.worst()} == {"cloudy", "sprinkler", "rain"}
    nothing_open = cb.compare(sprinkler(), dict.fromkeys(sprinkler().variables, "yes"))
    assert set(nothing_open.errors.values()) == {0}
    assert "over 0 unobserved" in str(nothing_open)


@pytest.mark.parametrize("against", ["junction-tree", "pgmpy"])
@pytest.mark.parametrize("make", [random_bayes, random_markov, lambda _: every_pair(4)])
def test_both_references_equal_brute_force(against, make):
    rng = np.random.default_rng(1)
    for _ in range(12):
        model = make(rng)
        query = random_query(rng, model)
        exact, truth = cb.compare(model, *query, against=against).exact, BruteForce(model, *query)
        for name in model.variables:
            assert exact.marginals[name].values == pytest.approx(truth.joint([name]))


@pytest.mark.parametrize("against", ["junction-tree", "pgmpy"])
def test_too_large_for_exact_still_gives_the_loopy_result(against):
    comparison = cb.compare(every_pair(48), against=against)
    assert (comparison.exact, comparison.errors, comparison.worst()) == (None, {}, [])
    assert {"junction-tree": "2^48 entries", "pgmpy": "needs"}[against] in comparison.refusal
    assert str(comparison.loopy[1]) in str(comparison)


@pytest.mark.parametrize("against", ["junction-tree", "pgmpy"])
def test_the_exact_side_keeps_to_its_limit(against):
    assert "limit is 1000 " in cb.compare(every_pair(16), against=against, exact_limit=1000).refusal
    assert cb.compare(every_pair(16), against=against).exact is not None


def test_options_reach_the_loopy_engine():
    with pytest.warns(cb.ConvergenceWarning):
        comparison = cb.compare(every_pair(5), graph="bethe", max_iterations=1)
    assert "NOT CONVERGED" in str(comparison)
    assert "bethe" in str(comparison)
    with pytest.raises(cb.OptionError, match="pgmpy"):
        cb.compare(sprinkler(), against="gibbs")


def test_sampled_leaves_follow_the_net():
    net = sprinkler()
    wet = [cb.sample_evidence(net, seed)["wet"] == "yes" for seed in range(3000)]
    assert np.mean(wet) == pytest.approx(0.6471, abs=0.025)


@pytest.mark.parametrize("fraction", [0, 0.5, 1])
def test_sampled_evidence_is_possible_and_on_leaves(fraction):
    rng = np.random.default_rng(2)
    for seed in range(40):
        net = random_bayes(rng, zeros=0.6)
        leaves = {name for name, children in net.to_networkx().out_degree if not children}
        evidence = cb.sample_evidence(net, seed, fraction)
        assert evidence == cb.sample_evidence(net, seed, fraction)
        assert set(evidence) <= leaves
        assert len(evidence) == math.ceil(fraction * len(leaves))
        assert BruteForce(net, evidence).possible


def test_a_wide_gate_is_sampled():
    causes = [cb.Node(k, [False, True], [0, 1] if k == 7 else [1, 0]) for k in range(60)]
    assert cb.sample_evidence(cb.BayesNet([*causes, cb.Or("any", list(range(60)))])) == {"any": True}


def test_models_without_forward_sampling_get_possible_evidence():
    formula = cb.sat_net([[1, 2], [-1, 3], [1, 4], [2, 3], [-2, 4], [3, -4]])
    for model in formula, grid(3, np.random.default_rng(3)):
        drawn = [cb.sample_evidence(model, seed, 1) for seed in range(12)]
        assert all(BruteForce(model, evidence).possible for evidence in drawn)
        assert len({tuple(evidence.values()) for evidence in drawn}) > 1
    with pytest.raises(cb.OptionError, match="from 0 to 1"):
        cb.sample_evidence(formula, 0, 50)
