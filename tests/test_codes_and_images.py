"""Likelihoods in batches, parity gates and pairwise models, against brute force and closed forms."""

import re
import runpy
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas
import pytest
from reference import BruteForce, assert_exact, check_exact_engine, random_bayes, random_markov, sprinkler

import cliquebp as cb
from cliquebp.inference.loopy.lanes import Lanes


@pytest.mark.parametrize("seed", range(12))
def test_each_row_has_its_own_likelihoods(seed, monkeypatch):
    if seed % 3 == 2:
        monkeypatch.setattr(Lanes, "suit", staticmethod(lambda entries: False))
    rng = np.random.default_rng(seed)
    model = (random_markov if seed % 2 else random_bayes)(rng, zeros=0.2, size=5)
    first = model.variables[0]
    frame = pandas.DataFrame({first: rng.choice([*model.states(first), None], 18)})
    shapes = {name: (18, len(model.states(name))) for name in model.variables[::2]}
    weights = {name: rng.random(shape) * (rng.random(shape) > 0.15) for name, shape in shapes.items()}
    weights[first][17] *= 1e-310
    batch = cb.JunctionTree(model).infer_batch(frame, weights, targets=model.variables[-1:])
    for row, cells in frame.iterrows():
        truth = BruteForce(model, cells.dropna().to_dict(), {name: w[row] for name, w in weights.items()})
        assert batch.log_evidence[row] == pytest.approx(truth.log_z)
        if truth.possible:
            np.testing.assert_allclose(
                batch[model.variables[-1]].iloc[row], truth.joint(model.variables[-1:])
            )


def test_likelihoods_need_no_frame_and_are_read_by_label():
    weights = pandas.DataFrame({"yes": [3, 1], "no": [1, 1]})
    batch = cb.JunctionTree(sprinkler()).infer_batch(pandas.DataFrame(), likelihoods={"cloudy": weights})
    np.testing.assert_allclose(batch["cloudy"]["yes"], [0.75, 0.5])


@pytest.mark.parametrize("labels", [[0, 1, 2], list("abc"), [("a", 1), ("a", 2), ("b", 1)]])
def test_rows_of_likelihoods_are_matched_by_label(labels):
    engine, index = cb.JunctionTree(sprinkler()), pandas.Index(labels)
    weights = pandas.DataFrame({"yes": [3, 1, 1], "no": [1, 1, 4]}, index)
    for rows in [0, 1, 2], [2, 0, 2]:
        batch = engine.infer_batch(pandas.DataFrame(index=index[rows]), {"cloudy": weights.iloc[[1, 2, 0]]})
        np.testing.assert_allclose(batch["cloudy"]["yes"], np.array([0.75, 0.5, 0.2])[rows])
    batch = engine.infer_batch(pandas.DataFrame(), {"rain": np.ones((3, 2)), "cloudy": weights.iloc[::-1]})
    assert batch["cloudy"]["yes"].to_dict() == pytest.approx(dict(zip(labels, [0.75, 0.5, 0.2], strict=True)))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"rain": pandas.DataFrame(1, [0, 1], ["no", "yes"])}, "no row a: .*to_numpy"),
        ({"rain": pandas.DataFrame(1, ["b", "b"], ["no", "yes"])}, "two rows b"),
        ({"rain": pandas.DataFrame(1, ["a", "b"], ["no", "no"])}, "two columns"),
        ({"rain": pandas.DataFrame(1, ["a", "b"], ["no", "hail"])}, "no state 'hail'"),
        ({"rain": [[1, 1]]}, r"shape \(2, 2\), not \(1, 2\)"),
        ({"rain": [[1, 1], [np.nan, 1]]}, "row b: the likelihood of 'rain'"),
        ({"rain": "high"}, "numbers"),
        ({"fog": [[1], [1]]}, "unknown variable"),
        (np.ones((2, 2)), "mapping"),
    ],
)
def test_bad_likelihoods(weights, message):
    with pytest.raises(cb.EvidenceError, match=message):
        cb.LoopyBP(sprinkler()).infer_batch(pandas.DataFrame(index=["a", "b"]), weights)


def parity_net(count):
    rng = np.random.default_rng(count)
    roots = [
        cb.Node(v, ["x", "y", "z"][: 2 + v % 2], rng.dirichlet(np.ones(2 + v % 2))) for v in range(count)
    ]
    on = {v: "xy"[v % 3 > 0] for v in range(count)}
    return cb.BayesNet([cb.Xor("odd", range(count), states=["no", "yes"], on=on), *roots]), on


@pytest.mark.parametrize("count", [0, 1, 3, 6])
def test_xor_is_parity(count, tmp_path):
    net, on = parity_net(count)
    for states in product(*(net.states(v) for v in range(count))):
        odd = sum(state == on[v] for v, state in enumerate(states)) % 2
        assert net.table("odd")[tuple("xyz".index(state) for state in states)].tolist() == [1 - odd, odd]
    check_exact_engine(cb.JunctionTree(net), np.random.default_rng(count))
    cb.save(net, tmp_path / "net.json")
    assert_exact(cb.JunctionTree(cb.load(tmp_path / "net.json")).infer(), BruteForce(net))


def test_a_wide_xor_is_linear(tmp_path):
    bits = [cb.Node(v, [False, True], [0.999, 0.001]) for v in range(500)]
    cb.save(cb.BayesNet([*bits, cb.Xor("odd", range(500))]), tmp_path / "net.json")
    posterior = cb.LoopyBP(cb.load(tmp_path / "net.json")).infer()
    assert posterior["odd"][True] == pytest.approx((1 - 0.998**500) / 2)
    with pytest.raises(cb.ModelError, match="0 twice"):
        cb.BayesNet([bits[0], cb.Xor("odd", [0, 0])])


def test_decoding_in_lanes_agrees_with_one_word_at_a_time():
    rng = np.random.default_rng(0)
    checks = np.concatenate([rng.permutation(96).reshape(-1, 6) for _ in range(3)]).tolist()
    nodes = [cb.Node(v, [0, 1], [0.5, 0.5]) for v in range(96)]
    nodes += [cb.Xor(f"c{c}", row, on=1) for c, row in enumerate(checks)]
    engine = cb.LoopyBP(cb.BayesNet(nodes, observed={f"c{c}": False for c in range(48)}))
    weights = np.exp(-((rng.normal(1, 0.6, (96, 16, 1)) - [1, -1]) ** 2) / 0.72)
    batch = engine.infer_batch(pandas.DataFrame(), dict(enumerate(weights)))
    for word in range(16):
        alone = engine.infer(likelihoods=dict(enumerate(weights[:, word])))
        np.testing.assert_allclose(
            batch.to_frame().iloc[word, 4:].astype(float), alone.values_by_state, atol=1e-5
        )
        assert batch.log_evidence[word] == pytest.approx(alone.log_evidence, abs=1e-4)


@pytest.mark.parametrize(("shape", "scale"), [((3, 3), 1), ((4, 3, 3), 1), ((3, 3), 2000)])
def test_a_pairwise_model_is_the_product_of_its_arrays(shape, scale):
    rng, edges = np.random.default_rng(0), [(0, 1), (2, 1), (0, 2), (0, 1)]
    unary, double = scale * rng.normal(size=(4, 3)), scale * rng.normal(size=shape)
    unary[1, 2] = -np.inf
    tables = np.broadcast_to(double, (4, 3, 3))
    logs = [
        unary[range(4), x].sum() + sum(table[x[a], x[b]] for table, (a, b) in zip(tables, edges, strict=True))
        for x in product(range(3), repeat=4)
    ]
    models = [cb.MarkovNetwork.pairwise(unary, edges, double, log=True)]
    if scale == 1:
        models.append(cb.MarkovNetwork.pairwise(np.exp(unary), edges, np.exp(double)))
    for model in models:
        np.testing.assert_allclose(BruteForce(model).logs.ravel(), logs)
        assert_exact(cb.JunctionTree(model).infer(), BruteForce(model))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"unary": [1, 1]}, "a row per variable"),
        ({"unary": [[1, -1], [1, 1]]}, r"unary\[0, 1\] is -1.0; pass log=True"),
        ({"edges": [[0, 2]]}, "edge 0"),
        ({"edges": [[1, 1]]}, "edge 0"),
        ({"edges": [[0.5, 1]]}, "whole numbers"),
        ({"pairwise": np.ones((2, 2, 2))}, r"\(1, 2, 2\)"),
        ({"pairwise": np.full((2, 2), np.nan), "log": True}, "nan"),
        ({"pairwise": np.full((2, 2), -1e9), "log": True}, "-inf for impossible"),
    ],
)
def test_bad_arrays(change, message):
    with pytest.raises(cb.ModelError, match=message):
        cb.MarkovNetwork.pairwise(
            **{"unary": np.ones((2, 2)), "edges": [[0, 1]], "pairwise": np.eye(2)} | change
        )


@pytest.mark.parametrize("name", ["ldpc_decoding", "image_denoising"])
def test_the_examples_remove_most_errors(name, capsys):
    with warnings.catch_warnings():
        runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))
    before, after = map(float, re.findall(r"([\d.]+)%", capsys.readouterr().out)[:2])
    assert after < before / 4
