"""Expected counts and EM, against brute force and pgmpy."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas
import pytest
from reference import BruteForce, random_bayes, sprinkler, wide_gates

import cliquebp as cb
from cliquebp.cli import main
from cliquebp.inference.loopy.lanes import Lanes

pytestmark = pytest.mark.filterwarnings("ignore:EM did not converge")


def gappy(net, rows, seed=0, missing=0.4):
    frame = cb.JunctionTree(net).sample(rows, seed=seed).astype(object)
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < missing)


def brute_counts(net, frame):
    counts, total = dict.fromkeys((*net.variables, *net.hidden), 0), 0
    for _, row in frame.iterrows():
        truth = BruteForce(net, row.dropna().to_dict())
        total += truth.log_z
        for name in counts:
            counts[name] = counts[name] + truth.joint([*net.parents(name), name])
    return counts, total


def assert_counts(engine, frame):
    found, (counts, total) = engine.expected_counts(frame), brute_counts(engine.model, frame)
    assert found.exact
    assert found.log_likelihood == pytest.approx(total, abs=1e-9)
    assert list(found) == list(counts)
    for name in counts:
        np.testing.assert_allclose(found[name], counts[name], atol=1e-10)


@pytest.mark.parametrize("in_lanes", [True, False])
@pytest.mark.parametrize("seed", range(8))
def test_counts_are_those_of_brute_force(seed, in_lanes, monkeypatch):
    if not in_lanes:
        monkeypatch.setattr(Lanes, "suit", staticmethod(lambda entries: False))
    net = random_bayes(np.random.default_rng(seed), zeros=0.3 * (seed % 2), size=6)
    if seed % 4 == 3:
        net = cb.BayesNet(net.nodes(), observed=dict(gappy(net, 1, missing=0).iloc[0, :1]))
    frame = gappy(net, 19, seed).iloc[:, seed % 3 :]
    for kind in [cb.JunctionTree, cb.AnytimeBP, partial(cb.LoopyBP, max_table=1e4)][seed % 3 :][:2]:
        assert_counts(kind(net), frame)


def test_flat_tables_gates_and_one_state_nodes_are_counted():
    nodes = [
        cb.Node("a", [False, True], [0.5, 0.5]),
        cb.Node("one", ["only"], [[1], [1]], parents=["a"]),
        cb.Node("b", [False, True], np.full((2, 1, 2), 0.5), parents=["a", "one"]),
        cb.NoisyOr("c", {"a": 0.8, "b": 0.3}),
    ]
    net = cb.BayesNet(nodes, hidden=["b"])
    frame = gappy(net, 12)
    assert_counts(cb.JunctionTree(net), frame)
    assert_counts(cb.LoopyBP(net, cb.cluster_graph(net, [["a", "one", "b", "c"]])), frame)
    fitted = cb.fit(net, frame).net
    assert fitted.hidden == ("b",)
    np.testing.assert_array_equal(fitted.table("c"), net.table("c"))


@pytest.mark.parametrize("kind", [cb.JunctionTree, cb.AnytimeBP, partial(cb.LoopyBP, max_table=1e4)])
def test_wide_gates_are_counted(kind):
    assert_counts(kind(wide_gates()), gappy(wide_gates(), 6))


def test_wide_gates_are_counted_without_convergence():
    engine, frame = cb.LoopyBP(wide_gates(), max_iterations=1), pandas.DataFrame({"seen": [True]})
    with pytest.warns(cb.ConvergenceWarning):
        counts = engine.expected_counts(frame)
    assert counts["or"].sum() == pytest.approx(1)
    assert counts.log_likelihood == pytest.approx(BruteForce(wide_gates(), {"seen": True}).log_z, abs=0.05)


def test_a_fit_keeps_wide_gates_and_says_so():
    net, frame = wide_gates(), gappy(wide_gates(), 6)
    result, counts = cb.fit(net, frame, max_iterations=1), brute_counts(net, frame)[0]
    assert result.summary.endswith("2 gates not fitted")
    for name, own in counts.items():
        expected = net.table(name) if name in ("or", "xor") else (own + 1) / (own + 1).sum(-1)[..., None]
        np.testing.assert_allclose(result.net.table(name), expected)


def test_counts_survive_underflow():
    tiny = [[1e-200, 1], [3e-200, 1]]
    children = [cb.Node(i, [0, 1], tiny, parents=["r"]) for i in range(3)]
    net = cb.BayesNet([cb.Node("r", [0, 1], [0.5, 0.5]), *children])
    assert_counts(cb.JunctionTree(net), pandas.DataFrame({0: [0, 1], 1: [0, 1], 2: [0, None]}))


def test_loopy_counts_agree_with_loopy_marginals_and_say_that_they_are_approximate():
    engine, frame = cb.LoopyBP(sprinkler(), tolerance=1e-11), gappy(sprinkler(), 40, missing=0.7)
    counts = engine.expected_counts(frame)
    assert not counts.exact
    np.testing.assert_allclose(counts["wet"].sum(axis=(0, 1)), engine.infer_batch(frame)["wet"].sum())
    with pytest.warns(cb.ConvergenceWarning):
        assert not cb.LoopyBP(sprinkler(), max_iterations=1).expected_counts(frame).converged


@pytest.mark.parametrize("kind", [cb.JunctionTree, cb.LoopyBP])
def test_impossible_rows_are_all_named(kind):
    frame = pandas.DataFrame({"sprinkler": "no", "rain": ["no", "yes", "no"], "wet": "yes"}, list("abc"))
    with pytest.raises(cb.ImpossibleEvidenceError, match="2 rows: a, c;"):
        cb.fit(sprinkler(), frame, engine=kind)


@pytest.mark.parametrize("prior", [0, 0.5])
def test_steps_are_those_of_textbook_em(prior):
    net = expected = random_bayes(np.random.default_rng(4), size=5)
    frame, heights = gappy(net, 15).iloc[:, 1:], []
    for _ in range(3):
        counts, total = brute_counts(expected, frame)
        heights.append(total)
        expected = net.with_tables(
            {v: (c + prior) / (c + prior).sum(-1)[..., None] for v, c in counts.items()}
        )
    with pytest.warns(cb.ConvergenceWarning, match="3 steps"):
        result = cb.fit(net, frame, prior, max_iterations=3)
    assert (result.exact, result.converged, result.iterations) == (True, False, 3)
    np.testing.assert_allclose(result.log_likelihoods, [*heights, brute_counts(expected, frame)[1]])
    for name in net.variables:
        np.testing.assert_allclose(result.net.table(name), expected.table(name), atol=1e-12)


def test_complete_rows_give_frequencies_and_unseen_rows_stay():
    frame = pandas.DataFrame({"cloudy": "no", "sprinkler": ["no", "yes", "yes"], "rain": "yes", "wet": "yes"})
    result = cb.fit(sprinkler(), frame, prior=0)
    assert result.converged
    np.testing.assert_allclose(result.net.table("sprinkler"), [[1 / 3, 2 / 3], [0.9, 0.1]])
    assert "converged after 2 steps" in repr(pickle.loads(pickle.dumps(result)))


def test_threads_and_executors_change_nothing():
    net = cb.generators.random_dag(30, seed=1)
    frame = gappy(net, 9000)
    alone = cb.fit(net, frame, max_iterations=2, threads=1)
    assert cb.fit(net, frame, max_iterations=2, threads=2).log_likelihoods == alone.log_likelihoods
    with ThreadPoolExecutor(2) as executor:
        shared = cb.fit(net, frame, max_iterations=2, executor=executor)
    np.testing.assert_allclose(shared.log_likelihoods, alone.log_likelihoods)


def test_a_net_too_large_for_exact_counts_goes_loopy_unless_the_rows_make_it_small(monkeypatch):
    net = cb.generators.random_dag(300, seed=1)
    assert cb.fit(net, gappy(net, 3, missing=0.1), max_iterations=1).exact
    monkeypatch.setattr("cliquebp.inference.exact.planning._PATIENCE", 0)
    with pytest.warns(cb.ApproximationWarning, match="loopy"):
        assert not cb.fit(net, gappy(net, 3, missing=0.99), max_iterations=1).exact


def test_memory_follows_the_frame():
    engine, peaks = cb.JunctionTree(cb.generators.random_dag(20, seed=1)), []
    for rows in 60_000, 240_000:
        frame = engine.sample(rows)
        tracemalloc.start()
        engine.expected_counts(frame, threads=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 2 * peaks[0]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"prior": -1}, cb.OptionError, "prior"),
        ({"tolerance": np.nan}, cb.OptionError, "tolerance"),
        ({"max_iterations": 0}, cb.OptionError, "max_iterations"),
        ({"engine": "loopy"}, cb.OptionError, "engine"),
        ({"cases": [1]}, cb.EvidenceError, "DataFrame"),
        ({"cases": pandas.DataFrame({"wet": []})}, cb.EvidenceError, "no rows"),
        ({"cases": pandas.DataFrame({"wet": ["damp"]})}, cb.EvidenceError, "row 0: 'wet' has no state"),
        ({"net": cb.generators.grid(2)}, cb.ModelError, "Bayes net"),
    ],
)
def test_bad_input(change, error, message):
    with pytest.raises(error, match=message):
        cb.fit(**{"net": sprinkler(), "cases": pandas.DataFrame({"wet": ["yes"]})} | change)


def test_commands_sample_and_fit(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cb.save(sprinkler(), "true.bif")
    cb.save(sprinkler().with_tables({"cloudy": [0.9, 0.1]}), "guess.bif")
    assert main(["sample", "true.bif", "-n", "4000"]) == 0
    (tmp_path / "cases.csv").write_text(capsys.readouterr().out + "no,,,\n")
    assert main(["fit", "guess.bif", "cases.csv", "fitted.bif"]) == 0
    assert "EM with exact counts, converged" in capsys.readouterr().err
    np.testing.assert_allclose(cb.load("fitted.bif").table("rain"), sprinkler().table("rain"), atol=0.04)
    (tmp_path / "cases.csv").write_text("sprinkler,rain,wet\nno,no,no\nno,no,yes\n")
    assert main(["fit", "guess.bif", "cases.csv", "fitted.bif"]) == 1
    assert "1 row: 3;" in capsys.readouterr().err


def test_the_log_likelihood_of_an_unconverged_row_is_within_bounds():
    """On a net this small the bounds meet."""
    with pytest.warns(cb.ConvergenceWarning):
        counts = cb.LoopyBP(sprinkler(), max_iterations=1).expected_counts(pandas.DataFrame({"wet": ["yes"]}))
    assert counts.log_likelihood == pytest.approx(np.log(0.6471))
