import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
from reference import BruteForce, grid, random_bayes, random_markov, sprinkler

import cliquebp as cb

ENGINES = [cb.LoopyBP, cb.JunctionTree, cb.AnytimeBP]


def random_cases(rng, model, count, observed=0.4):
    columns = {
        name: [states[rng.integers(len(states))] if rng.random() < observed else None for _ in range(count)]
        for name in model.variables
        for states in [model.states(name)]
    }
    return pd.DataFrame(
        list(zip(*columns.values(), strict=True)), columns=pd.Index(list(columns), tupleize_cols=False)
    )


def assert_as_single_queries(engine, cases, targets=None):
    batch = engine.infer_batch(cases, targets=targets)
    frames = {name: frame.to_numpy() for name, frame in batch.items()}
    for row, (_, case) in enumerate(cases.iterrows()):
        try:
            single = engine.infer(case.dropna().to_dict())
        except cb.ImpossibleEvidenceError:
            assert batch.impossible.iloc[row]
            assert all(np.isnan(frame[row]).all() for frame in frames.values())
            continue
        assert batch.log_evidence.iloc[row] == pytest.approx(single.log_evidence, abs=1e-4)
        assert (batch.exact.iloc[row], batch.converged.iloc[row]) == (single.exact, single.converged)
        for name, frame in frames.items():
            np.testing.assert_allclose(frame[row], single[name].values, atol=1e-4)


@pytest.mark.filterwarnings("ignore::cliquebp.ConvergenceWarning")
@pytest.mark.parametrize("kind", ENGINES)
def test_rows_equal_single_queries(kind):
    for seed in range(24):
        rng = np.random.default_rng(seed)
        model = [
            random_bayes(rng, zeros=0.3),
            random_markov(rng, decades=0.5, states=5),
            random_markov(rng, tree=True, zeros=0.1, decades=200),
        ][seed % 3]
        assert_as_single_queries(
            kind(model), random_cases(rng, model, 21), model.variables[:2] if seed % 2 else None
        )


@pytest.mark.parametrize("kind", ENGINES)
def test_a_formula_keeps_its_own_evidence(kind):
    net = cb.sat_net([[1, 2], [-1, 3], [1, 4], [2, 3], [-2, 4], [3, -4], [5], [-5, -6]])
    assert_as_single_queries(kind(net), random_cases(np.random.default_rng(0), net, 60, 0.2))


def test_a_contradiction_that_propagation_misses_is_marked():
    triangle = [[1, 2], [-1, -2], [2, 3], [-2, -3], [1, 3], [-1, -3, 4]]
    batch = cb.LoopyBP(cb.sat_net(triangle)).infer_batch(pd.DataFrame({4: [False, True]}))
    assert batch.impossible.tolist() == [True, False]


def test_index_order_and_empty_cells_are_kept():
    cases = pd.DataFrame({"wet": ["yes", None, "", "yes"], "rain": [np.nan] * 4}, index=["d", "c", "c", "a"])
    batch = cb.JunctionTree(sprinkler()).infer_batch(cases)
    assert batch["rain"].index.tolist() == ["d", "c", "c", "a"]
    assert batch["rain"]["yes"].tolist() == pytest.approx([0.4581 / 0.6471, 0.5, 0.5, 0.4581 / 0.6471])
    assert batch.to_frame()["rain=yes"].tolist() == batch["rain"]["yes"].tolist()
    assert "4 exact" in repr(batch)


def test_cells_as_pandas_reads_them():
    net = cb.BayesNet([cb.Node("a", ["TRUE", "FALSE"], [0.5, 0.5]), cb.Node(7, [2, 1], [0.5, 0.5])])
    batch = cb.LoopyBP(net).infer_batch(pd.DataFrame({"a": [False, True], "7": [1.0, np.nan]}))
    assert batch["a"]["FALSE"].tolist() == [1, 0]
    assert batch[7][1].tolist() == [1, 0.5]


def assert_second_state_then_unobserved(states, column):
    """In a batch, and in a query with one row."""
    engine, cases = (
        cb.JunctionTree(cb.BayesNet([cb.Node(7, states, [0.75, 0.25])])),
        pd.DataFrame({"7": column}),
    )
    assert engine.infer_batch(cases)[7].iloc[:, 1].tolist() == [1, 0.25]
    assert [engine.infer(cases.iloc[row])[7].values[1] for row in (0, 1)] == [1, 0.25]


@pytest.mark.parametrize(
    ("states", "cells", "dtype"),
    [
        (["a", "b"], ["b", None], object),
        (["a", "b"], ["b", None], "string"),
        (["a", "b"], ["b", None], "category"),
        (["a", "b"], ["b", "N/A"], object),
        (["a", "NA"], ["NA", ""], object),
        (["a", None], [None, np.nan], object),
        (["a", float("nan")], [np.nan, None], object),
        ([2, 1], [1, None], "Int8"),
        ([2, 1], [1, None], "float16"),
        (["FALSE", "TRUE"], [True, None], "boolean"),
        ([0.1, 0.123456789], [0.123456789, None], "float32"),
        (["0.1", "0.7"], [0.7, None], "Float32"),
        (pd.interval_range(0, 2), pd.cut([1.5, np.nan], [0, 1, 2]), "category"),
    ],
)
def test_columns_of_every_type(states, cells, dtype):
    assert_second_state_then_unobserved(states, pd.Series(cells, dtype=dtype))


def test_arrow_columns():
    arrow = pytest.importorskip("pyarrow")
    plain = arrow.array(["b", None])
    for column in plain, plain.dictionary_encode(null_encoding="encode"), plain.cast(arrow.string_view()):
        assert_second_state_then_unobserved(["a", "b"], pd.arrays.ArrowExtensionArray(column))


@pytest.mark.parametrize("missing", [None, float("nan"), np.float32("nan"), pd.NA, pd.NaT])
def test_a_missing_value_in_evidence_is_no_observation(missing):
    posterior = cb.JunctionTree(sprinkler()).infer({"wet": "yes", "rain": missing})
    assert posterior["rain"]["yes"] == pytest.approx(0.4581 / 0.6471)


def test_no_rows_and_no_columns():
    engine = cb.JunctionTree(sprinkler())
    assert engine.infer_batch(pd.DataFrame({"wet": []}))["rain"].shape == (0, 2)
    assert engine.infer_batch(pd.DataFrame(index=[1, 2]))["wet"]["yes"].tolist() == pytest.approx(
        [0.6471] * 2
    )


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        (pd.DataFrame({"wet": ["yes", "damp"]}, index=[5, 6]), "row 6: 'wet' has no state 'damp'"),
        (pd.DataFrame({"wet": [["yes", "no"]]}), "row 0: 'wet' has no state"),
        (pd.DataFrame({"id": [1]}), "unknown variable 'id'"),
        (pd.DataFrame([["no", "no"]], columns=["wet", "wet"]), "twice"),
        ([{"wet": "yes"}], "DataFrame"),
    ],
)
def test_mistakes(cases, message):
    with pytest.raises(cb.EvidenceError, match=message):
        cb.LoopyBP(sprinkler()).infer_batch(cases)


def test_unconverged_rows_say_so():
    engine = cb.LoopyBP(sprinkler(), max_iterations=1)
    with pytest.warns(cb.ConvergenceWarning, match="1 of 1 cases"):
        assert not engine.infer_batch(pd.DataFrame({"wet": ["yes"]})).converged.any()


@pytest.mark.filterwarnings("ignore::cliquebp.ConvergenceWarning")
def test_unconverged_rows_with_likelihoods_are_within_bounds():
    """On a model this small the bounds meet."""
    model, rng = grid(3, np.random.default_rng(0), 2.0), np.random.default_rng(1)
    name, weights = model.variables[0], rng.random((12, 2))
    batch = cb.LoopyBP(model, max_iterations=1).infer_batch(pd.DataFrame(), {name: weights})
    truth = [BruteForce(model, None, {name: row}).log_z for row in weights]
    assert not batch.converged.any() and f"{truth[0]:.4f}"[:-1] in batch._repr_html_()
    assert pickle.loads(pickle.dumps(batch)).to_frame()["log_evidence"].tolist() == pytest.approx(truth)
    assert batch.log_evidence.tolist() == pytest.approx(truth)


@pytest.fixture(scope="module")
def large_batch():
    rng = np.random.default_rng(1)
    model = grid(6, rng)
    engine, cases = cb.LoopyBP(model), random_cases(rng, model, 3000, 0.2)
    return engine, cases, engine.infer_batch(cases, threads=1).to_frame()


def test_results_do_not_depend_on_threads(large_batch):
    engine, cases, expected = large_batch
    assert engine.infer_batch(cases, threads=3).to_frame().equals(expected)


def test_process_pool(large_batch):
    engine, cases, expected = large_batch
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        assert engine.infer_batch(cases, executor=pool).to_frame().equals(expected)


def test_dask_cluster(large_batch):
    distributed = pytest.importorskip("distributed")
    engine, cases, expected = large_batch
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        assert engine.infer_batch(cases, executor=client.get_executor()).to_frame().equals(expected)


@pytest.mark.parametrize("kind", ENGINES)
def test_engines_and_results_pickle(kind):
    engine = kind(sprinkler())
    before = engine.infer({"wet": "yes"})
    assert pickle.loads(pickle.dumps(engine)).infer({"wet": "yes"}).to_dict() == before.to_dict()
    assert pickle.loads(pickle.dumps(before)).to_dict() == before.to_dict()
