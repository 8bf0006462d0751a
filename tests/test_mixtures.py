"""Mixtures and particles against closed forms, quadrature and the Kalman filter."""

import pickle
import warnings
from contextlib import nullcontext
from itertools import product

import numpy as np
import pandas
import pytest
from gaussian_reference import posterior, prior, rational_posterior
from numpy.testing import assert_allclose
from scipy import integrate
from scipy.stats import norm

import cliquebp as cb
from cliquebp import GaussianNode as Normal
from cliquebp import previous
from cliquebp.inference.loopy.lanes import Lanes

READINGS = [0.3, -0.2, np.nan, 2.5, 2.0]


def switching():
    drift = {s: Normal("x", [s, 0], [0.1 + 2 * s, 0], {previous("x"): [[0.9, 0], [1, 0.5]]}) for s in (0, 1)}
    shared = [cb.Switch("s", {s: Normal("y", 0, 0.2 + s, {"x": [1, 0.3]}) for s in (0, 1)})]
    shared.append(cb.Node("lamp", ["b", "c"], [[0.7, 0.3], [0.2, 0.8]], parents=["s"]))
    move = cb.Node("s", [0, 1], [[0.8, 0.2], [0.4, 0.6]], parents=[previous("s")])
    return cb.DynamicNet(
        [cb.Node("s", [0, 1], [0.6, 0.4]), Normal("x", [0, 0]), *shared],
        [move, cb.Switch("s", drift), *shared],
    )


def by_enumeration(net, readings):
    """The log evidence, P(s = 1) at each step, and the moments of all Gaussian variables."""
    steps, cases = range(len(readings)), []
    for path in product([0, 1], repeat=len(readings)):
        mean, covariance, where = prior(net.given({("s", t): path[t] for t in steps}).nodes())
        values = np.full(len(mean), np.nan)
        values[[where["y", t][0] for t in steps]] = readings
        mean, covariance, log_evidence = posterior(mean, covariance, values)
        chance = np.prod([net.discrete.table(("s", t))[path[max(t - 1, 0) : t + 1]] for t in steps])
        cases.append((chance * np.exp(log_evidence), path, mean, covariance + np.outer(mean, mean)))
    weights, *columns = map(np.array, zip(*cases, strict=True))
    on, mean, square = (np.average(x, 0, weights) for x in columns)
    return np.log(weights.sum()), on, mean, square - np.outer(mean, mean), where


def test_few_components_are_exact():
    chain = switching()
    log_evidence, on, mean, covariance, where = by_enumeration(net := chain.unroll(5), READINGS)
    post = cb.JunctionTree(net).infer({("y", t): y for t, y in enumerate(READINGS)})
    smoothed, filtered, tracker = (
        chain.smooth({"y": READINGS}),
        chain.filter({"y": READINGS}),
        chain.tracker(),
    )
    now = [tracker.update({"y": y}) for y in READINGS][-1]
    for t in range(5):
        own = where["x", t]
        assert_allclose([post["s", t][1], smoothed["s"][1][t]], on[t])
        assert_allclose([post["x", t].mean(), smoothed.mean("x")[t]], [mean[own]] * 2)
        assert_allclose(
            [post["x", t].covariance(), smoothed.covariance("x")[t]], [covariance[np.ix_(own, own)]] * 2
        )
        assert_allclose(smoothed["lamp"].iloc[t], post["lamp", t].values)
    assert_allclose([filtered.mean("x")[-1], now["x"].mean()], [mean[own]] * 2)
    for result in post, smoothed, filtered, now:
        assert result.exact and result.log_evidence == pytest.approx(log_evidence)


@pytest.mark.parametrize("vague", [1e8, 1e16])
def test_a_vague_prior_keeps_the_digits_of_a_switching_model(vague):
    first, step = switching().nodes()
    first[1] = Normal("x", [0, 0], vague)
    chain, path = cb.DynamicNet(first, step), [0, 1, 1, 0, 1]
    nodes = chain.unroll(5).given({("s", t): s for t, s in enumerate(path)}).nodes()
    means, variances = rational_posterior(nodes, np.c_[np.full((5, 2), np.nan), READINGS].ravel())
    for run, steps in (chain.smooth, slice(None)), (chain.filter, -1):
        found = run({"y": READINGS, "s": path})
        assert_allclose(found.mean("x")[steps], means.reshape(5, 3)[steps, :2], rtol=1e-6)
        assert_allclose(found.variance("x")[steps], variances.reshape(5, 3)[steps, :2], rtol=1e-6)


def test_a_far_reading_rules_no_state_out():
    chain = switching()
    post = cb.JunctionTree(chain.unroll(1)).infer({("y", 0): 1000})
    assert post["s", 0][0] > 0 and post["x", 0].weights.all()
    assert chain.smooth({"y": [1000]})["s"][0][0] > 0


def test_more_components_are_reduced_and_come_closer():
    chain, readings, errors = switching(), {"y": READINGS * 2, "lamp": ["c", None] * 5}, []
    truth = chain.smooth(readings, components=512)
    for components in 1, 16:
        run = pickle.loads(pickle.dumps(chain.smooth(readings, components=components)))
        assert truth.exact and not run.exact and f"{components} components" in run.summary
        errors.append(np.abs(run.mean("x") - truth.mean("x")).max())
    assert errors[1] < min(errors[0], 0.1)


def test_a_mixture_has_its_components_and_density():
    coin = cb.Node("c", ["a", "b"], [0.3, 0.7])
    net = cb.HybridNet([coin, cb.Switch("c", {"a": Normal("x", -2, 1), "b": Normal("x", 3, 4)})])
    x = cb.JunctionTree(net).infer()["x"]
    assert_allclose([x.weights, x.means[:, 0]], [[0.3, 0.7], [-2, 3]])
    assert x.density(1.0) == pytest.approx(0.3 * norm.pdf(1, -2) + 0.7 * norm.pdf(1, 3, 2))
    assert cb.JunctionTree(net).infer({"c": "b"})["x"].variance() == 4
    spike = cb.HybridNet([coin, cb.Switch("c", {"a": Normal("x", 0, 0), "b": Normal("x")})])
    assert cb.JunctionTree(spike).infer({"x": 1})["c"]["b"] == 1
    with pytest.raises(cb.EvidenceError, match="variance zero"):
        cb.JunctionTree(spike).infer({"x": 0})
    for message, cases in {
        "needs the cases": {"a": Normal("x")},
        "shape": {"a": Normal("x"), "b": Normal("x", [0, 0])},
    }.items():
        with pytest.raises(cb.ModelError, match=message):
            cb.HybridNet([coin, cb.Switch("c", cases)])


def normal_node(name, parent=None, weight=0.0, deviation=1.0):
    return cb.FunctionNode(
        name,
        parents=[parent] if parent else [],
        sample=lambda rng, n, x=0: rng.normal(weight * x, deviation, n),
        log_density=lambda value, x=0: norm.logpdf(value, weight * x, deviation),
    )


def test_the_particle_filter_and_smoother_approach_kalman():
    reading, exact_reading = normal_node("y", "x", 1, 0.7), Normal("y", 0, 0.49, {"x": 1})
    chain = cb.DynamicNet([normal_node("x"), reading], [normal_node("x", previous("x"), 0.9), reading])
    exact = cb.DynamicNet(
        [Normal("x"), exact_reading], [Normal("x", parents={previous("x"): 0.9}), exact_reading]
    )
    readings = {"y": READINGS * 4}
    for task in "filter", "smooth":
        run, truth = getattr(chain, task)(readings, particles=20_000), getattr(exact, task)(readings)
        assert not run.exact and run.effective_sample_size.min() > 500 and "sample size" in run.summary
        for name in "xy":
            assert_allclose(run.mean(name), truth.mean(name), atol=0.08)
            assert_allclose(run.covariance(name), truth.covariance(name), rtol=0.15)
        assert run.log_evidence == pytest.approx(truth.log_evidence, abs=0.2)
    tracker = chain.tracker(seed=1)
    now = [tracker.update({"y": y}) for y in READINGS][-1]
    last = [chain.filter({"y": READINGS}, seed=seed).mean("x")[-1, 0] for seed in (1, 2)]
    assert now["x"].mean() == last[0] != last[1]
    with pytest.warns(cb.ApproximationWarning, match="effective sample size"):
        chain.filter({"y": [50]})
    with pytest.raises(cb.OptionError, match="'particles'"):
        exact.filter(readings, particles=10)


@pytest.mark.parametrize(
    ("functions", "readings", "error", "message"),
    [
        ({"sample": lambda rng, n: rng.normal()}, [None], cb.ModelError, "'x': sample returned shape"),
        ({"sample": lambda rng: 0}, [None], cb.ModelError, "'x': sample failed"),
        ({}, [1], cb.ModelError, "'x' to have a log_density"),
        ({"log_density": lambda x: x * np.nan}, [1], cb.ModelError, "returned nan"),
        ({"log_density": lambda x: x - np.inf}, [1], cb.NotFound, "no particle"),
    ],
)
def test_bad_functions(functions, readings, error, message):
    with pytest.raises(error, match=message):
        cb.DynamicNet(*[[cb.FunctionNode("x", **functions)]] * 2).filter({"x": readings})


def test_particles_on_a_tree_against_quadrature():
    def link(x, y):
        return norm.pdf(y, x**2, 0.5)

    factors = [cb.Density(["x"], norm(0.5).pdf), *(cb.Density(["x", name], link) for name in "yz")]
    engine = cb.ParticleBP({"x": norm(0, 3), "y": norm(), "z": norm(2, 4)}, factors, particles=300)
    post = engine.infer({"y": 2.0})
    total, first, second = (
        integrate.quad(lambda x, k=k: x**k * norm.pdf(x, 0.5) * link(x, 2), -4, 4)[0] for k in range(3)
    )
    assert (post["x"].mean(), post["z"].mean()) == pytest.approx((first / total, second / total), abs=0.03)
    assert post.log_evidence == pytest.approx(np.log(total), abs=0.03)
    assert not post.exact and post.effective_sample_size["x"] > 30 and "tree" in repr(post)
    assert engine.infer({"y": 2.0}).log_evidence == post.log_evidence


@pytest.mark.parametrize(
    ("points", "link", "fault"),
    [
        ((-8, 8, 81), 1, None),
        ((-2, 2, 81), 1, "narrow"),
        ((-8, 8, 7), 1, "coarse"),
        ((-8, 8, 81), 0.05, "coarse"),
    ],
)
def test_a_poor_grid_is_not_exact(points, link, fault):
    factors = [cb.Density(["x"], norm.pdf), cb.Density(["x", "y"], lambda x, y: norm.pdf(y, x, link))]
    grids = dict.fromkeys("xy", np.linspace(*points))
    post = cb.LoopyBP(model := cb.GridModel(grids, factors)).infer()
    assert (
        post.exact == (fault is None) and cb.LoopyBP(cb.GridModel(grids, factors, check=False)).infer().exact
    )
    if fault:
        assert f"too {fault}" in post.summary
        with pytest.warns(cb.ApproximationWarning, match=fault):
            cb.JunctionTree(model).infer()


@pytest.mark.parametrize("in_lanes", [True, False])
@pytest.mark.parametrize("kind", [cb.JunctionTree, cb.LoopyBP, cb.AnytimeBP])
def test_every_result_on_a_grid_has_the_same_verdict(kind, in_lanes, monkeypatch):
    """Given x, y is N(x, 1). At x = 3 its grid ends two deviations away, and at x = 0 five."""
    if not in_lanes:
        monkeypatch.setattr(Lanes, "suit", staticmethod(lambda entries: False))
    grid = np.arange(-20, 21) / 4
    link = cb.Density(["x", "y"], lambda x, y: norm.pdf(y, x))
    engine = kind(cb.GridModel({"x": grid, "y": grid}, [link], states={"coin": [0, 1]}))
    frame = pandas.DataFrame({"x": [0.0, 3.0], "y": None})

    def row(x):
        return frame[frame["x"] == x]

    questions = [
        lambda x: engine.infer({"x": x}, targets=["coin"]).exact,
        lambda x: engine.infer({"x": x}).joint(["y"]).exact,
        lambda x: engine.infer({"x": x}, targets=["x"]).joint(["y", "coin"]).exact,
        lambda x: engine.infer_batch(row(x), targets=["coin"]).exact.item(),
        lambda x: engine.infer_batch(pandas.DataFrame(), {"x": [grid == x]}).exact.item(),
        lambda x: engine.most_probable({"x": x}).exact,
        lambda x: engine.top(2, {"x": x}, variables=["y"])[1].exact,
        lambda x: engine.most_probable_batch(row(x)).exact.item(),
        lambda x: engine.fill(row(x)).attrs["exact"],
        lambda x: engine.sample(2, {"x": x}).attrs["exact"],
        lambda x: engine.information("coin", {"x": x}).attrs["exact"],
    ]
    for is_exact in questions:
        assert is_exact(0.0)
        with (
            pytest.warns(cb.ApproximationWarning, match="narrow") if engine.promises_exact else nullcontext()
        ):
            assert not is_exact(3.0)
    with warnings.catch_warnings(action="ignore"):
        assert engine.infer_batch(frame).exact.tolist() == [True, False]


def test_saving_and_loading(tmp_path):
    def again(model):
        cb.save(model, tmp_path / "model.json")
        return cb.load(tmp_path / "model.json")

    chain, readings = switching(), {"y": READINGS}
    assert again(chain).smooth(readings).to_frame().equals(chain.smooth(readings).to_frame())
    hybrid = chain.unroll(2)
    for model in hybrid, hybrid.continuous, cb.GaussianField([[2, -1], [-1, 3]], [1, 2]):
        assert repr(cb.JunctionTree(again(model)).infer()) == repr(cb.JunctionTree(model).infer())
    with pytest.raises(cb.ModelError, match=r"only as \.json"):
        cb.save(chain, tmp_path / "model.bif")
    with pytest.raises(cb.ModelError, match="functions"):
        again(cb.DynamicNet(*[[normal_node("x")]] * 2))
