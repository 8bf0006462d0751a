"""The accuracy dial and AnytimeBP. Budgets are in work, so nothing here depends on the clock."""

import numpy as np
import pytest
from reference import (
    BruteForce,
    assert_exact,
    grid,
    never_exact,
    random_bayes,
    random_markov,
    random_query,
    sprinkler,
)

import cliquebp as cb
from cliquebp._support import progress
from cliquebp.inference.anytime.budget import Budget
from cliquebp.inference.anytime.gibbs import Sampler
from cliquebp.lab.metrics import errors

pytestmark = pytest.mark.filterwarnings("ignore::cliquebp.ConvergenceWarning")


def error(exact, found):
    model = exact.engine.model
    return errors(
        exact.values_by_state, found, model.state_start[: len(model.variables) + 1]
    ).hellinger.mean()


@pytest.fixture(scope="module")
def hard():
    """Exact in about a second, and so out of reach of the budgets below."""
    net = cb.generators.random_ksat(62, 300, noise=0.2, seed=5)
    return net, cb.JunctionTree(net).infer()


def test_the_dial_runs_from_the_clique_graph_to_the_junction_tree():
    model = grid(10, np.random.default_rng(0))
    exact = cb.JunctionTree(model).infer()
    results = [cb.LoopyBP(model, max_table=size).infer() for size in (4, 2**6, 2**9, 2**16)]
    found = [error(exact, result.values_by_state) for result in results]
    assert [result.exact for result in results] == [False, False, False, True]
    assert found == sorted(found, reverse=True)
    assert found[0] == pytest.approx(error(exact, cb.LoopyBP(model).infer().values_by_state), rel=1e-3)
    assert found[2] < found[0] / 4
    assert all(
        result.largest_table <= size for result, size in zip(results, (4, 2**6, 2**9, 2**16), strict=True)
    )


def test_join_graphs_are_valid():
    for seed in range(40):
        model = random_markov(np.random.default_rng(seed), size=25)
        graph = cb.LoopyBP(model, max_table=24).graph
        graph.check()
        assert graph.largest_table <= max([24, *(factor.table.size for factor in model.tables())])
    wide = cb.LoopyBP(grid(60, np.random.default_rng(0), 0.3), max_table=64).graph
    wide.check()
    assert wide.largest_table == 64


def test_the_room_goes_to_the_strong_loops():
    """Six variables are tightly coupled, and each is also weakly tied to each of six others."""
    rng = np.random.default_rng(0)
    couplings = {(a, b): rng.normal(0, 0.7 if a < 6 else 0.003) for a in range(12) for b in range(a)}
    factors = [cb.Factor(pair, np.exp(j * np.array([[1, -1], [-1, 1]]))) for pair, j in couplings.items()]
    model = cb.MarkovNetwork(
        dict.fromkeys(range(12), (0, 1)), factors + [cb.Factor([v], [1, 1.5]) for v in range(12)]
    )
    exact = cb.JunctionTree(model).infer()
    plain, joined = (
        error(exact, cb.LoopyBP(model, max_table=size).infer().values_by_state) for size in (None, 64)
    )
    assert joined < plain / 100


@pytest.mark.parametrize("seed", range(8))
def test_chains_converge_to_the_truth(seed):
    rng = np.random.default_rng(seed)
    cards = rng.integers(2, 4, 9)
    scopes = [
        [v, *rng.choice(v, min(v, rng.integers(1, 3)), replace=False)] for v in [*range(9), *range(3, 9)]
    ]
    factors = [cb.Factor(scope, 10 ** rng.uniform(-0.4, 0.4, cards[scope])) for scope in scopes]
    model = cb.MarkovNetwork(dict(enumerate(map(range, cards))), factors)
    sampler = Sampler(model.factors, np.repeat(1 / cards, cards))
    estimate, truth = [sampler.run(20) for _ in range(5)][-1], BruteForce(model)
    assert estimate.marginals == pytest.approx(np.concatenate([truth.joint([v]) for v in range(9)]), abs=0.01)


@pytest.mark.parametrize("kind", [{}, {"zeros": 0.08}, {"zeros": 0.05, "decades": 200}, None])
def test_the_approximate_stages_are_sound(kind):
    """With exact inference kept out, results are finite and normalised, and each zero is a true one."""
    for seed in range(12):
        rng = np.random.default_rng(seed)
        model = random_bayes(rng, size=11, zeros=0.2) if kind is None else random_markov(rng, size=11, **kind)
        query = random_query(rng, model)
        truth = BruteForce(model, *query)
        try:
            posterior = never_exact(model, 1e8).infer(*query)
        except cb.ImpossibleEvidenceError:
            assert not truth.possible
            continue
        assert np.isfinite([posterior.log_evidence, posterior.error_estimate]).all()
        for name, marginal in posterior.items():
            assert marginal.values.sum() == pytest.approx(1)
            assert (truth.log_joint([name])[marginal.values == 0] == -np.inf).all()


def test_small_models_are_exact_at_once():
    posterior = cb.AnytimeBP(sprinkler(), seconds=1e-9).infer({"wet": "yes"})
    assert (posterior.exact, posterior.error_estimate, posterior.method) == (True, 0, "junction tree")
    assert_exact(posterior, BruteForce(sprinkler(), {"wet": "yes"}))


def test_more_work_gives_less_error_and_then_the_exact_answer(hard):
    net, exact = hard
    first, better, last = (cb.AnytimeBP(net, work=work).infer() for work in (1, 4e8, 1e11))
    assert (first.exact, better.exact, last.exact) == (False, False, True)
    assert error(exact, better.values_by_state) < error(exact, first.values_by_state) / 3
    for result in first, better:
        assert error(exact, result.values_by_state) < result.error_estimate < 0.3
    assert better.error_estimate < 5 * error(exact, better.values_by_state)
    assert last.values_by_state == pytest.approx(exact.values_by_state)
    assert last.work < 1e10


@pytest.mark.parametrize("seconds", [0.01, 0.3])
def test_work_replays_a_timed_run(hard, seconds):
    timed = cb.AnytimeBP(hard[0], seconds).infer()
    replayed = cb.AnytimeBP(hard[0], work=timed.work).infer()
    assert (replayed.method, replayed.error_estimate) == (timed.method, timed.error_estimate)
    assert (replayed.values_by_state == timed.values_by_state).all()


def test_an_interrupt_gives_the_best_answer_so_far(hard):
    def interrupt(task, _fraction):
        if task == "improving":
            raise KeyboardInterrupt

    with progress.watching(interrupt):
        posterior = cb.AnytimeBP(hard[0], seconds=1000).infer()
    assert not posterior.exact
    assert error(hard[1], posterior.values_by_state) < 0.1


def test_joints_and_modes_when_exact_is_out_of_reach(hard):
    net, exact = hard
    engine = cb.AnytimeBP(net, work=3e8)
    joint = engine.infer().joint([2, 1])
    assert not joint.exact
    assert joint.values == pytest.approx(exact.joint([2, 1]).values, abs=0.1)
    best = engine.most_probable()
    assert not best.exact
    assert best.log_probability >= cb.LoopyBP(net, max_iterations=60).most_probable().log_probability


def test_the_ancestors_of_the_evidence_are_exact_when_they_are_easy():
    net = cb.generators.noisy_or_net(60, 300, parents=4, seed=0)
    evidence = dict.fromkeys(net.variables[-12:], True)
    posterior = cb.AnytimeBP(net, work=1).infer(evidence)
    causes = list(net.parents(net.variables[-1]))
    exact = cb.JunctionTree(net).infer(evidence, targets=causes)
    assert not posterior.exact
    assert posterior.log_evidence == pytest.approx(exact.log_evidence)
    assert [posterior[v][True] for v in causes] == pytest.approx([exact[v][True] for v in causes])


def test_zeros_of_an_approximate_answer_are_proofs():
    net = cb.generators.random_ksat(150, 400, k=3, seed=0)
    posterior = cb.AnytimeBP(net, work=6e8).infer()
    assert "% from" in posterior.method
    assert (posterior.values_by_state > 0).all()


@pytest.mark.parametrize("left", np.geomspace(4e8, 8e8, 8))
def test_a_near_deadline_does_not_start_a_tree_that_counts_on_zeros(monkeypatch, left):
    """The tree seems just affordable and takes many times as long, while the circuit is soon done."""
    monkeypatch.setattr(Budget, "left", left)
    post = cb.AnytimeBP(cb.generators.random_ksat(90, 330, 3, seed=1368419479), seconds=30).infer()
    assert post.exact
    assert "circuit" in post.method
