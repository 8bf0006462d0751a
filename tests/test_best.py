"""Most probable assignments, marginal MAP and the k best, against brute force."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from reference import BruteForce, grid, random_bayes, random_markov, random_query, random_table, sprinkler
from scipy.special import logsumexp

import cliquebp as cb
from cliquebp.inference.best import bounding, leaders
from cliquebp.inference.best.branching import Branching
from cliquebp.inference.best.improving import LocalSearch
from cliquebp.inference.best.restriction import restrict
from cliquebp.inference.bounds.mini_bucket import in_logs

ENGINES = [cb.JunctionTree, cb.LoopyBP, cb.AnytimeBP]


def values_of(ranked):
    return [best.log_probability for best in ranked]


def colouring(rng, size, links, colours, clash):
    table = np.where(np.eye(colours), clash, 1.0)
    pairs = [cb.Factor(rng.permutation(size)[:2].tolist(), table) for _ in range(links)]
    return cb.MarkovNetwork(dict.fromkeys(range(size), range(colours)), pairs)


@pytest.mark.parametrize("build", ENGINES)
def test_top_lists_the_best_of_any_variables(build):
    for seed in range(120):
        rng = np.random.default_rng(seed)
        zeros = rng.choice([0, 0.2])
        model = random_bayes(rng, zeros=zeros) if seed % 2 else random_markov(rng, zeros=zeros, decades=200)
        query, k = random_query(rng, model), rng.choice([1, 3, 20])
        some = [model.variables[v] for v in rng.permutation(len(model.variables))[: rng.integers(5)]]
        variables, truth = some if seed % 3 else None, BruteForce(model, *query)
        if not truth.possible:
            with pytest.raises(cb.ImpossibleEvidenceError):
                build(model).top(k, *query, variables=variables)
            continue
        names = list(model.variables) if variables is None else variables
        joint = truth.log_joint(names) + truth.log_z
        ranked = build(model).top(k, *query, variables=variables)
        assert values_of(ranked) == pytest.approx(np.sort(joint[joint > -np.inf])[::-1][:k].tolist())
        assert len({tuple(best.values()) for best in ranked}) == len(ranked)
        for best in ranked:
            assert (list(best), best.exact, best.upper_bound) == (names, True, best.log_probability)
            own = joint[tuple(model.states(name).index(state) for name, state in best.items())]
            assert best.log_probability == pytest.approx(own)


def tangled(rng):
    """Leaders with nothing listed, and the value of each assignment, for a model with many short loops."""
    cards, zeros, decades = rng.integers(2, 4, 8), rng.choice([0, 0.08]), rng.choice([0, 1, 100])
    scopes = [rng.permutation(8)[: rng.choice([2, 2, 3])].tolist() for _ in range(rng.integers(5, 20))]
    factors = [cb.Factor(scope, random_table(rng, cards[scope], zeros, decades)) for scope in scopes]
    model = cb.MarkovNetwork({v: range(card) for v, card in enumerate(cards)}, factors)
    whole = restrict(in_logs(model.factors), np.ones(cards.sum(), bool))
    return whole.logs, BruteForce(model).logs - whole.constant


STAGES = {
    "branching": lambda found: Branching(found).steps(),
    "bounding": bounding.bounding,
    "evolving": lambda found: LocalSearch(found, np.zeros(8, np.int64)).evolving(),
    "climbing": lambda found: LocalSearch(found, np.zeros(8, np.int64)).climbing(),
}


@pytest.mark.parametrize("stage", STAGES)
def test_each_stage_alone_keeps_its_claims_true(stage, monkeypatch):
    monkeypatch.setattr(bounding, "_FIRST_SIZE", 2.0)
    monkeypatch.setattr(bounding, "_GROWTH", 2)
    monkeypatch.setattr(bounding, "_EXACT_WORTH", 0)
    proves = stage in ("branching", "bounding")
    for seed in range(80 if proves else 20):
        rng = np.random.default_rng(seed)
        logs, joint = tangled(rng)
        maximized = rng.random(8) < (1 if stage == "branching" else rng.choice([0.6, 1]))
        scores = logsumexp(joint, axis=tuple(np.flatnonzero(~maximized)), keepdims=True)
        # With little memory, only a part of each sum is taken.
        is_short = stage != "branching" and not maximized.all() and seed % 3 == 0
        found = leaders.Leaders(logs, maximized, rng.choice([1, 4]), 2**30)
        found.sum_entries = 8 if is_short else found.sum_entries
        best = np.sort(scores[scores > -np.inf])[::-1][: found.count]
        if seed % 2:  # As if another stage had a close bound.
            found.tighten(scores.max() + 1e-3)
        for _ in itertools.islice(STAGES[stage](found), None if proves else 100):
            for place, (value, states) in enumerate(found.best):
                assert value <= scores[tuple(states * maximized)] + 1e-9
                assert best[place] <= max(value, found.bound) + 1e-9
        for value, states in [] if is_short else found.best:
            assert value == pytest.approx(scores[tuple(states * maximized)])
        if proves:
            assert found.is_proved
            assert [value for value, _ in found.best] == pytest.approx(best.tolist())


def test_more_work_only_improves_and_the_same_work_repeats():
    model = colouring(np.random.default_rng(0), 80, 500, 4, 0.5)
    found = [cb.AnytimeBP(model, work=work).most_probable() for work in [1, 1e7, 1e8]]
    assert values_of(found) == sorted(values_of(found))
    assert found[0].upper_bound >= found[1].upper_bound >= found[2].upper_bound > found[2].log_probability
    assert found[2].work > 0.9e8
    timed = cb.AnytimeBP(model, 0.1).top(3, variables=range(70))
    again = cb.AnytimeBP(model, work=timed[0].work).top(3, variables=range(70))
    assert again == timed
    assert [vars(best) for best in again] == [vars(best) for best in timed]


def test_the_budget_ends_the_search_for_a_first_assignment():
    model = colouring(np.random.default_rng(0), 200, 820, 4, 0.0)
    with pytest.raises(cb.NotFound, match="budget"):
        cb.AnytimeBP(model, work=1).most_probable()
    best = cb.AnytimeBP(model, work=3e9).most_probable()
    assert all(len({best[v] for v in factor.variables}) == 2 for factor in model.tables())
    assert cb.AnytimeBP(model, work=best.work).most_probable() == best


def test_a_bound_that_is_met_ends_the_search():
    rng, side = np.random.default_rng(0), 40
    model = grid(side, rng, 0.3)
    best = cb.AnytimeBP(model, work=5e9).most_probable()
    assert (best.exact, best.upper_bound) == (True, best.log_probability)
    assert best.work < 1e9
    loopy = cb.LoopyBP(model, damping=0.5, tolerance=0.1).most_probable()
    assert loopy.log_probability <= best.log_probability < loopy.upper_bound


def test_search_agrees_with_the_junction_tree():
    model = grid(16, np.random.default_rng(1), 2.0)
    exact, searched = (
        cb.JunctionTree(model).most_probable(),
        cb.AnytimeBP(model, work=2e9, memory=2**24).top(2),
    )
    assert searched[0] == exact
    assert searched[1].exact


def test_search_proves_that_nothing_is_possible():
    table = 1 - np.eye(4)
    pairs = [cb.Factor(pair, table) for pair in itertools.combinations(range(5), 2)]
    with pytest.raises(cb.ImpossibleEvidenceError):
        cb.LoopyBP(cb.MarkovNetwork(dict.fromkeys(range(5), range(4)), pairs)).top(2)


@pytest.mark.parametrize("build", ENGINES)
def test_many_features_of_a_hidden_class(build):
    """The best features are those on one side of a line, in the order of their likelihood ratios."""
    rng = np.random.default_rng(0)
    tables = rng.dirichlet([4, 4], (40, 2))
    features = [cb.Node(i, [0, 1], table, parents=["class"]) for i, table in enumerate(tables)]
    best = build(cb.BayesNet([cb.Node("class", [0, 1], [0.4, 0.6]), *features])).most_probable(
        variables=range(40)
    )
    logs = np.log(tables)
    choices = [(w * logs[:, 0] + (1 - w) * logs[:, 1]).argmax(axis=1) for w in np.linspace(0, 1, 2001)]
    truth = max(logsumexp(logs[range(40), :, x].sum(axis=0), b=[0.4, 0.6]) for x in choices)
    assert best.exact
    assert best.log_probability == pytest.approx(truth)


def test_an_exact_engine_warns_where_it_can_only_search():
    model = colouring(np.random.default_rng(0), 80, 500, 4, 0.5)
    with pytest.warns(cb.ApproximationWarning):
        best = cb.JunctionTree(model, max_work=3e7).most_probable(variables=range(70))
    assert best.log_probability == pytest.approx(cb.JunctionTree(model).infer(best).log_evidence)
    assert best.log_probability < best.upper_bound


def test_a_few_variables_are_read_from_their_joint():
    model, corners = grid(17, np.random.default_rng(0)), [(0, 0), (0, 1)]
    engine = cb.JunctionTree(model, memory=2**24)
    posterior, ranked = engine.infer(), engine.top(5, variables=corners)
    expected = np.log(np.sort(posterior.joint(corners).values, axis=None)[::-1]) + posterior.log_evidence
    assert values_of(ranked) == pytest.approx(expected.tolist())


def test_top_sums_out_the_helpers_of_a_noisy_gate():
    causes = [cb.Node(i, [False, True], [0.6 + i / 50, 0.4 - i / 50]) for i in range(12)]
    net = cb.BayesNet([*causes, cb.NoisyOr("effect", dict.fromkeys(range(12), 0.3), leak=0.01)])
    assert len(net.factors.cards) > 13
    logs = BruteForce(net, {"effect": True}).logs
    ranked = cb.JunctionTree(net).top(4, {"effect": True})
    assert values_of(ranked) == pytest.approx(np.sort(logs, axis=None)[:-5:-1].tolist())


@pytest.mark.parametrize("variables", [None, ["rain", "cloudy"]])
def test_a_batch_has_each_case_s_assignment(variables):
    engine = cb.JunctionTree(sprinkler())
    cases = pd.DataFrame(
        {
            "wet": ["yes", None, "yes", "yes"],
            "sprinkler": [None, "yes", "no", None],
            "rain": [None, None, "no", None],
        },
        index=list("abcd"),
    )
    batch = pickle.loads(pickle.dumps(engine.most_probable_batch(cases, variables=variables)))
    assert batch.impossible.tolist() == (~batch.exact).tolist() == [False, False, True, False]
    assert batch["rain"]["c"] is None
    for case in "abd":
        best, row = engine.most_probable(cases.loc[case], variables=variables), batch.to_frame().loc[case]
        assert row.iloc[5:].to_dict() == best
        assert row.log_probability == row.upper_bound == best.log_probability
    assert len(engine.most_probable_batch(cases[:0]).to_frame()) == 0


def test_bad_requests():
    engine = cb.JunctionTree(sprinkler())
    with pytest.raises(cb.OptionError, match="k must be"):
        engine.top(0)
    for variables in "rain", ["rain", "rain"], ["snow"]:
        with pytest.raises(cb.EvidenceError):
            engine.most_probable(variables=variables)
