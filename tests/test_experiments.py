"""Experiments: the table, failures, resuming and executors."""

import multiprocessing
import runpy
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas
import pytest
from reference import BruteForce, sprinkler

import cliquebp as cb

GRID = partial(cb.generators.grid, 3)
TIMES = ["seconds", "exact_seconds"]


def test_rows_have_the_errors_that_brute_force_gives():
    table = cb.experiment({"grid": GRID}, seeds=[3, 5], graphs=["clique", "bethe"], dampings=[None, 0.5])
    assert len(table) == 8
    assert table.converged.all()
    for row in table.itertuples():
        net = GRID(seed=row.seed)
        post, truth = cb.LoopyBP(net, row.graph).infer(), BruteForce(net)
        overlaps = [np.sqrt(post[v].values * truth.joint([v])).sum() for v in net.variables]
        assert row.mean_hellinger == pytest.approx(np.sqrt(1 - np.array(overlaps)).mean(), abs=1e-5)
        assert row.exact_log_evidence == pytest.approx(truth.log_z)
        assert (row.version, row.largest_table, row.observed) == (cb.__version__, 4, 0)


def test_one_model_of_either_package_with_sampled_evidence():
    for model in sprinkler(), cb.to_pgmpy(sprinkler()):
        table = cb.experiment(model, seeds=6)
        assert set(np.exp(table.exact_log_evidence).round(4)) == {0.6471, 0.3529}


def test_failures_and_trees_over_the_limit_are_rows():
    models = {
        "missing": "none.bif",
        "broken": lambda seed: 1 / 0,
        "unsat": cb.sat_net([[1], [-1]]),
        "grid": cb.generators.grid(12, coupling=0.3),
    }
    table = cb.experiment(models, exact_limit=1e4).set_index("model")
    assert [text.split(":")[0] for text in table.failure] == [
        "ModelError",
        "ZeroDivisionError",
        "ImpossibleEvidenceError",
        "",
    ]
    assert table.converged["grid"]
    assert table.mean_hellinger.isna().all()


@pytest.mark.parametrize(
    "options",
    [{"graphs": ["tree"]}, {"dampings": [1]}, {"observe": 2}, {"seeds": [-1]}, {"seeds": 0}, {"tol": 1}],
)
def test_bad_options_are_raised_at_once(options):
    with pytest.raises(cb.OptionError):
        cb.experiment(GRID, **options)


@pytest.mark.parametrize("threads", [1, 2])
def test_an_interrupted_experiment_resumes(tmp_path, threads):
    def interrupted(seed):
        if seed == 2:
            raise KeyboardInterrupt
        return GRID(seed=seed)

    path, label = tmp_path / "runs.csv", '=grid, "3"\n'
    run = partial(cb.experiment, seeds=3, graphs=["clique", "bethe"], threads=threads)
    with pytest.raises(KeyboardInterrupt):
        run({label: interrupted}, output=path)
    kept = pandas.read_csv(path).sort_values("seed", kind="stable")
    assert len(kept) == 4
    path.write_text(path.read_text() + "half a,li")
    table = run({label: GRID}, output=path)
    assert table.seconds[:4].tolist() == pytest.approx(kept.seconds.tolist(), rel=1e-9)
    assert table.drop(columns=TIMES).equals(run({label: GRID}).drop(columns=TIMES))
    assert (len(pandas.read_csv(path)), set(table.model)) == (6, {label})


def test_failed_and_outdated_rows_run_again(tmp_path):
    path, model = tmp_path / "runs.csv", tmp_path / "model.json"
    assert cb.experiment(model, output=path).failure[0]
    for rows, net in enumerate([sprinkler(), GRID()], 1):
        cb.save(net, model)
        assert cb.experiment(model, output=path).variables.tolist() == [len(net.variables)]
        assert len(pandas.read_csv(path)) == rows


def test_another_file_is_never_overwritten(tmp_path):
    (path := tmp_path / "mine.csv").write_text("a,b\n1,2\n")
    with pytest.raises(cb.CliqueBPError, match="not an experiment's table"):
        cb.experiment(GRID, output=path)
    assert path.read_text() == "a,b\n1,2\n"


def test_processes_give_the_same_table(tmp_path):
    run = partial(cb.experiment, [GRID, sprinkler()], seeds=2, schedules=["sweeps", "random"])
    expected = run(threads=1).drop(columns=TIMES)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for _ in range(2):
            assert run(executor=pool, output=tmp_path / "runs.csv").drop(columns=TIMES).equals(expected)
    assert len(pandas.read_csv(tmp_path / "runs.csv")) == 8


def test_the_density_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = runpy.run_path(str(Path(__file__).parents[1] / "examples/density_experiment.py"))["table"]
    assert len(table) == 6 * 8 * 2 * 3
    assert not table.failure.any()
    errors = table[table.schedule == "sweeps"].groupby(["graph", "model"]).mean_hellinger.mean()
    assert errors["bethe", 0.5] < errors["bethe", 1.5]
    assert errors["clique"].mean() < errors["bethe"].mean()
    assert (tmp_path / "density.png").read_bytes().startswith(b"\x89PNG")
