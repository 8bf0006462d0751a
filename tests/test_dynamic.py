"""Models over time against brute force and dense linear algebra on their unrolled nets."""

import copy
import math
import pickle
from dataclasses import replace

import numpy as np
import pandas
import pytest
from gaussian_reference import draw, posterior, prior, random_covariance, rational_posterior
from numpy.testing import assert_allclose

import cliquebp as cb
from cliquebp import GaussianNode as Normal
from cliquebp import previous
from cliquebp.cli import main
from cliquebp.temporal import factored, joint_states


def hmm(start, move, emit):
    reading, states = cb.Node("o", range(len(emit[0])), emit, parents=["s"]), range(len(start))
    step = cb.Node("s", states, move, parents=[previous("s")])
    return cb.DynamicNet([cb.Node("s", states, start), reading], [reading, step])


def random_links(rng, count):
    """For each slice and variable its parents, in its own step and in the one before."""
    own = [[[u for u in range(v) if rng.random() < 0.4] for v in range(count)] for _ in range(2)]
    earlier = [[previous(u) for u in range(count) if rng.random() < 0.3] for _ in range(count)]
    return own[0], [a + b for a, b in zip(own[1], earlier, strict=True)]


def random_discrete(rng):
    cards = rng.integers(2, 4, 3)

    def node(v, parents):
        shape = [cards[getattr(p, "name", p)] for p in parents]
        return cb.Node(v, range(cards[v]), rng.dirichlet(np.ones(cards[v]), shape), parents=parents)

    return cb.DynamicNet(*([node(*pair) for pair in enumerate(links)] for links in random_links(rng, 3)))


def joint_of(chain, readings):
    """An axis for each variable of each step."""
    net = chain.unroll(len(readings))
    axes = {name: i for i, name in enumerate(net.variables)}
    operands = [x for f in net.tables() for x in (f.table, [axes[name] for name in f.variables])]
    for (t, v), value in np.ndenumerate(readings):
        if not np.isnan(value):
            operands += [np.eye(len(net.states((v, t))))[int(value)], [axes[v, t]]]
    return np.einsum(*operands, list(axes.values()))


def marginal(joint, axis):
    return np.einsum(joint, range(joint.ndim), [axis]) / joint.sum()


@pytest.mark.parametrize("method", ["joint states", "logarithms", "factored"])
def test_discrete_nets(method, monkeypatch):
    if method == "factored":
        monkeypatch.setattr(joint_states, "_MOST_STATES", 0)
    if method == "logarithms":
        monkeypatch.setattr("cliquebp.inference.chains.tables._is_plain", lambda _: False)
    for rng in map(np.random.default_rng, range(3 if method == "factored" else 20)):
        chain, readings = (
            random_discrete(rng),
            np.where(rng.random((3, 3)) < 0.4, rng.integers(0, 2, (3, 3)), np.nan),
        )
        frame, joint, tracker = pandas.DataFrame(readings), joint_of(chain, readings), chain.tracker()
        smoothed, filtered, path = chain.smooth(frame), chain.filter(frame), chain.most_probable(frame)
        for t in range(3):
            so_far, now = joint_of(chain, readings[: t + 1]), tracker.update(frame.iloc[t])
            for v in range(3):
                assert_allclose(smoothed[v].iloc[t], marginal(joint, 3 * t + v), atol=1e-12)
                assert_allclose(
                    [filtered[v].iloc[t], now[v].values], [marginal(so_far, 3 * t + v)] * 2, atol=1e-12
                )
        for result in smoothed, filtered, now:
            assert result.exact and result.log_evidence == pytest.approx(np.log(joint.sum()))
        assert joint[tuple(path.to_frame().to_numpy().ravel())] == pytest.approx(joint.max())
        assert path.exact and path.log_probability == pytest.approx(np.log(joint.max()))


@pytest.mark.parametrize("most_states", [0, 10])
def test_a_path_can_sum_missing_readings_out(most_states, monkeypatch):
    monkeypatch.setattr(joint_states, "_MOST_STATES", most_states)
    chain = hmm([0.6, 0.4], np.eye(2), [[0.5, 0.5], [1, 0]])
    assert list(chain.most_probable({"o": [None]})["s"]) == [1]
    assert list(chain.most_probable({"o": [None]}, variables=["s"])["s"]) == [0]
    coin = [cb.Node("c", [0, 1], [0.5, 0.5])]
    assert cb.DynamicNet(coin, coin).most_probable({"c": [0]}, variables=[]).to_frame().shape == (1, 0)
    with pytest.raises(cb.OptionError, match="'s' has children"):
        chain.most_probable({"o": [None]}, variables=["o"])


def test_a_path_sums_out_a_reading_of_the_previous_step():
    late = cb.Node("o", [0, 1], [[0.5, 0.5], [1, 0]], parents=[previous("s")])
    first = [cb.Node("s", [0, 1], [0.6, 0.4]), cb.Node("o", [0, 1], [0.5, 0.5])]
    chain = cb.DynamicNet(first, [cb.Node("s", [0, 1], np.eye(2), parents=[previous("s")]), late])
    path = chain.most_probable({"o": [None, None]}, variables=["s"])
    assert list(path["s"]) == [0, 0] and path.log_probability == pytest.approx(np.log(0.6))


def test_nothing_underflows_for_good():
    chain = hmm([0.5, 0.5], np.eye(2), [[0.9, 0.1], [0.1, 0.9]])
    readings = {"o": [0] * 2000 + [1] * 2001}
    assert_allclose(chain.smooth(readings)["s"], [[0.1, 0.9]] * 4001)
    assert_allclose(chain.filter(readings)["s"].iloc[-1], [0.1, 0.9])


@pytest.mark.parametrize("others", [0, 11, 17])
def test_odds_beyond_floats_come_back(others):
    """With others the slice is too large for joint states, and then for a joint between steps."""
    start, move, emit = [0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], [[1, 1e-30], [1e-30, 1]]
    first, step = hmm(start, np.eye(2), emit).nodes()
    alarm = cb.Node("alarm", [0, 1], [[1, 0], [0.9, 0.1]], parents=["s"])
    chain = cb.DynamicNet(
        [*first, alarm, *(cb.Node(v, [0, 1], start) for v in range(others))],
        [*step, alarm, *(cb.Node(v, [0, 1], move, parents=[previous(v)]) for v in range(others))],
    )
    readings, tracker = [0] * 30 + [1] * 29, chain.tracker()
    present, run = [tracker.update({"o": o}) for o in readings], chain.filter({"o": readings})
    assert_allclose([run["s"].iloc[-1], present[-1]["s"].values], [[1, 1e-30]] * 2)
    assert (run.log_evidence, present[-1].log_evidence) == pytest.approx(
        [np.log(0.5) + 29 * np.log(1e-30)] * 2
    )
    assert (run["s"] > 0).all(axis=None) and (run["alarm"] > 0).all(axis=None) and present[29]["s"][1] > 0
    rung = chain.filter({"o": [0] * 30, "alarm": [None] * 29 + [1]})
    assert rung["s"].iloc[-1].tolist() == [0, 1]
    assert rung.log_evidence == pytest.approx(np.log(0.05) + 30 * np.log(1e-30))


def test_impossible_readings_name_their_step_and_spare_the_tracker():
    chain = hmm([0.5, 0.5], np.eye(2), np.eye(2))
    for ask in chain.smooth, chain.filter, chain.most_probable:
        with pytest.raises(cb.ImpossibleEvidenceError, match="step 2"):
            ask({"o": [0, None, 1]})
    tracker = chain.tracker()
    tracker.update({"o": 0})
    with pytest.raises(cb.ImpossibleEvidenceError, match="step 1"):
        tracker.update({"o": 1})
    assert copy.copy(tracker).update()["s"][0] == 1 and tracker.steps == 1


def test_a_wide_interface_is_approximate_and_says_so(monkeypatch):
    for module, name in (
        (joint_states, "_MOST_STATES"),
        (factored, "_MOST_STATES"),
        (factored, "_WORK_PER_STEP"),
    ):
        monkeypatch.setattr(module, name, 0)
    monkeypatch.setattr(factored, "_WORK", 1)
    causes = [{previous(v): 0.6, previous((v + 1) % 8): 0.1, previous((v + 3) % 8): 0.1} for v in range(8)]
    first = [cb.Node(v, [False, True], [0.7, 0.3]) for v in range(8)]
    chain = cb.DynamicNet(first, [cb.NoisyOr(v, own, leak=0.1) for v, own in enumerate(causes)])
    truth = cb.JunctionTree(chain.unroll(4)).infer({(0, t): True for t in range(4)})[1, 3].values
    for result in chain.smooth({0: [True] * 4}), chain.filter({0: [True] * 4}):
        assert not result.exact and "Approximate" in result.summary
        assert_allclose(result[1].iloc[3], truth, atol=0.02)


def test_unconverged_smoothing_keeps_its_log_evidence_within_bounds(monkeypatch):
    """On a chain this short the bounds meet, and one sweep's own estimate is off."""
    monkeypatch.setattr(joint_states, "_MOST_STATES", 0)
    monkeypatch.setattr(factored, "JunctionTree", lambda model, max_work: cb.LoopyBP(model, max_iterations=1))
    causes = [{previous(v): 0.9, previous((v + 1) % 3): 0.7} for v in range(3)]
    first = [cb.Node(v, [0, 1], [0.7, 0.3]) for v in range(3)]
    step = [cb.NoisyOr(v, own, leak=0.1, states=[0, 1], on=1) for v, own in enumerate(causes)]
    chain, readings = cb.DynamicNet(first, step), np.full((3, 3), np.nan)
    readings[-1] = 1
    with pytest.warns(cb.ConvergenceWarning):
        run = chain.smooth(pandas.DataFrame(readings))
    assert not run.converged
    assert run.log_evidence == pytest.approx(math.log(joint_of(chain, readings).sum()))


def random_gaussian(rng, singular):
    sizes = rng.integers(1, 3, 3)

    def node(v, parents):
        weights = {p: 0.25 * rng.normal(size=(sizes[v], sizes[getattr(p, "name", p)])) for p in parents}
        return Normal(v, rng.normal(size=sizes[v]), random_covariance(rng, sizes[v], singular), weights)

    return cb.DynamicNet(*([node(*pair) for pair in enumerate(links)] for links in random_links(rng, 3)))


@pytest.mark.parametrize(("singular", "steps"), [(0, 1), (0, 4), (0.5, 3), (0, 50)])
def test_gaussian_nets(singular, steps):
    for rng in map(np.random.default_rng, range(30 if steps < 50 else 3)):
        chain = random_gaussian(rng, singular)
        mean, covariance, where = prior(chain.unroll(steps).nodes())
        values = draw(rng, mean, covariance).reshape(steps, -1)
        # In long runs the gaps are mostly the same at each step, so that variances settle.
        values[(rng.random(values.shape[1]) < 0.5) ^ (rng.random(values.shape) < 1 / (4 * steps))] = np.nan
        readings = {v: values[:, where[v, 0]] for v in range(3)}
        smoothed, filtered, tracker = chain.smooth(readings), chain.filter(readings), chain.tracker()
        present = [tracker.update({v: x[t] for v, x in readings.items()}) for t in range(steps)]
        *given_all, log_evidence = posterior(mean, covariance, values.ravel())
        for t in {0, steps // 2, steps - 1}:
            so_far = posterior(
                mean, covariance, np.where(np.arange(steps)[:, None] > t, np.nan, values).ravel()
            )
            for v in range(3):
                own = where[v, t]
                for run, (means, covariances, *_) in (smoothed, given_all), (filtered, so_far):
                    assert_allclose(run.mean(v)[t], means[own], atol=1e-7)
                    assert_allclose(run.covariance(v)[t], covariances[np.ix_(own, own)], atol=1e-7)
                assert_allclose(present[t][v].mean(), filtered.mean(v)[t], atol=1e-9)
        for result in smoothed, filtered, present[-1]:
            assert log_evidence is None or result.log_evidence == pytest.approx(log_evidence, abs=1e-7)
        if not singular:
            hidden = np.isnan(values.ravel())
            peak = -np.linalg.slogdet(2 * np.pi * given_all[1][np.ix_(hidden, hidden)])[1] / 2
            assert chain.most_probable(readings).log_probability == pytest.approx(log_evidence + peak)


def line():
    reading = Normal("y", 0, 1, {"x": [1, 0]})
    move = Normal("x", 0, 0, {previous("x"): [[1, 1], [0, 1]]})
    return cb.DynamicNet([Normal("x", [0, 0], 1e16), reading], [move, reading])


def test_a_vague_start_and_exact_links_give_least_squares(monkeypatch):
    monkeypatch.setattr("cliquebp.inference.chains.gaussian._SLICE", 1e5)
    y = np.random.default_rng(0).normal(np.arange(300))
    (slope, offset), covariance = np.polyfit(np.arange(300), y, 1, cov="unscaled")
    run = pickle.loads(pickle.dumps(line().smooth({"y": y})))
    assert_allclose(run.mean("x")[[0, -1]], [[offset, slope], [offset + 299 * slope, slope]], rtol=1e-9)
    assert_allclose(run.covariance("x")[0], covariance[::-1, ::-1], rtol=1e-9)
    assert_allclose(line().filter({"y": y}).covariance("x")[-1], run.covariance("x")[-1], rtol=1e-9)


def test_growth_with_no_noise():
    reading = Normal("y", 0, 1, {"x": 1})
    chain = cb.DynamicNet([Normal("x"), reading], [Normal("x", 0, 0, {previous("x"): 2}), reading])
    for steps in 100, 600:
        run, precision = chain.smooth({"y": [1] * steps}), 1 + (4**steps - 1) // 3
        assert (run.mean("x")[-1], run.variance("x")[-1]) == pytest.approx((1.5, 0.75))
        peak = chain.most_probable({"y": [1] * steps}).log_probability - run.log_evidence
        assert peak == pytest.approx((math.log(precision) - math.log(2 * math.pi)) / 2)
    with pytest.raises(cb.TooLargeError, match="no noise"):
        chain.smooth({"y": np.ones(60_000)})


@pytest.mark.parametrize("noise", [0, 2.0**-100, 2.0**-50])
def test_growth_of_a_vector_with_next_to_no_noise(noise):
    move = Normal("x", [0.5, 1], noise, {previous("x"): [[1.25, 0.5], [0.25, 1.5]]})
    reading, y = Normal("y", 0, 1, {"x": [1, 0.25]}), np.full(60, np.nan)
    chain, y[[0, 1, -2, -1]] = cb.DynamicNet([Normal("x", [1, 2]), reading], [move, reading]), [1, 2, 3, 4]
    means, variances = rational_posterior(
        chain.unroll(60).nodes(), np.c_[np.full((60, 2), np.nan), y].ravel()
    )
    run = chain.smooth({"y": y})
    assert_allclose(np.c_[run.mean("x"), run.mean("y")].ravel(), means, rtol=1e-8)
    assert_allclose(np.c_[run.variance("x"), run.variance("y")].ravel(), variances, rtol=1e-8)


def test_vectors_in_a_frame():
    apart = pandas.DataFrame({"x[1]": [1, None], "x[0]": pandas.array([2, None], "Int64")}, index=["a", "b"])
    for frame in apart, pandas.DataFrame({"x": [[2, 1], None]}, index=["a", "b"]):
        assert line().smooth(frame)["x"].loc["b"].tolist() == [3, 1]


def test_bad_models_and_readings():
    first, step = hmm([0.5, 0.5], np.eye(2), np.eye(2)).nodes()
    for message, slices in {
        "'o' is only in first": (first, step[:1]),
        "'o' is only in step": (first[:1], step),
        "no previous": (step, step),
        "unknown variable 'z'": (first, [replace(step[0], parents=[previous("z")]), step[1]]),
        "'o' has the states": (first, [step[0], replace(step[1], states=["a", "b"])]),
        "in step, 's'": (first, [replace(step[0], table=[1, 0]), step[1]]),
    }.items():
        with pytest.raises(cb.ModelError, match=message):
            cb.DynamicNet(*slices)
    for message, readings in {
        "no state": {"o": [7]},
        "unknown variable": {"time": [1]},
        "2 steps": {"s": [0], "o": [0, 1]},
        "no steps": {"o": []},
        "each step": {"o": 1},
        "a frame": [0, 1],
    }.items():
        with pytest.raises(cb.EvidenceError, match=message):
            cb.DynamicNet(first, step).smooth(readings)
    with pytest.raises(cb.ModelError, match="unroll"):
        cb.JunctionTree(line())


def test_pgmpy():
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DynamicBayesianNetwork

    model = DynamicBayesianNetwork([(("s", 0), ("o", 0)), (("s", 0), ("s", 1))])
    move, emit = np.array([[0.7, 0.3], [0.1, 0.9]]), np.array([[0.8, 0.2], [0.4, 0.6]])
    model.add_cpds(TabularCPD(("s", 0), 2, [[0.2], [0.8]]), TabularCPD(("o", 0), 2, emit.T, [("s", 0)], [2]))
    with pytest.raises(cb.ModelError, match="no CPD"):
        cb.from_pgmpy(model)
    model.add_cpds(TabularCPD(("s", 1), 2, move.T, [("s", 0)], [2]))
    found, expected = (
        x.smooth({"o": [0, 1, 1]}) for x in (cb.from_pgmpy(model), hmm([0.2, 0.8], move, emit))
    )
    assert_allclose(found["s"], expected["s"])


def test_the_command_line(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cb.save(hmm([0.5, 0.5], np.eye(2), [[0.75, 0.25], [0.25, 0.75]]), "hmm.json")
    cb.save(line(), "line.json")
    (tmp_path / "o.csv").write_text("day,o\nMon,\nTue,1\n")
    (tmp_path / "y.csv").write_text("y\n1\n\n5\n")
    for command, expected in {
        "hmm.json o.csv --index day --targets s": "day,s=0,s=1\nMon,0.25,0.75\nTue,0.25,0.75\n",
        "hmm.json o.csv --index day --targets s --task filter": "day,s=0,s=1\nMon,0.5,0.5\nTue,0.25,0.75\n",
        "hmm.json o.csv --index day --task path": "day,s,o\nMon,1,1\nTue,1,1\n",
        "line.json y.csv --targets y": "step,mean(y),variance(y)\n0,1,0\n1,3,1.5\n2,5,0\n",
    }.items():
        assert main(["track", *command.split()]) == 0
        out, err = capsys.readouterr()
        assert out == expected and "Exact" in err
    assert main(["track", "hmm.json", "o.csv"]) == 1 and "'day'" in (error := capsys.readouterr().err)
    assert "--index" in error
    assert main(["infer", "hmm.json"]) == 1 and "cliquebp track" in capsys.readouterr().err


def test_series_of_readings_are_matched_by_label():
    nodes = [cb.GaussianNode("x"), cb.GaussianNode("y"), cb.GaussianNode("z", parents={"x": 1, "y": 10})]
    net, x = cb.DynamicNet(nodes, nodes), pandas.Series([1.0, 2.0, 3.0], list("abc"))
    run = net.smooth({"x": x, "y": x.iloc[::-1]})
    assert run["z"].iloc[:, 0].to_dict() == pytest.approx({"a": 11, "b": 22, "c": 33})
    with pytest.raises(cb.EvidenceError, match="'y' have no row a"):
        net.smooth({"x": x, "y": x.reset_index(drop=True)})
