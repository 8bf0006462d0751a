"""Experiments: the table, failures, resuming and executors."""

import gzip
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


def test_a_numpy_integer_is_a_count_of_seeds():
    assert cb.experiment(GRID, seeds=np.int64(2)).seed.tolist() == [0, 1]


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


@pytest.fixture
def lawn(tmp_path):
    """The sprinkler net as a packed UAI file. Its variables are cloudy, sprinkler, rain and wet."""
    cb.save(sprinkler(), path := tmp_path / "lawn.uai.gz")
    return path


def log_z(path, *cases):
    return pytest.approx([BruteForce(cb.load(path), case).log_z for case in cases])


@pytest.mark.parametrize("name", ["lawn.uai.evid", "lawn.evid", "lawn.uai.gz.evid", "lawn.uai.evid.gz"])
def test_evidence_beside_a_model_replaces_sampling(lawn, name):
    text = b"2 0 1 3 0"
    lawn.with_name(name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
    table = cb.experiment({"lawn": lawn}, seeds=2)
    assert table[["evidence", "case", "observed"]].to_numpy().tolist() == [[name, 1, 2]] * 2
    assert table.exact_log_evidence.tolist() == log_z(lawn, {0: 1, 3: 0}, {0: 1, 3: 0})


def test_observe_samples_in_spite_of_a_file(lawn):
    assert cb.experiment(lawn).evidence.tolist() == ["sampled"]
    lawn.with_name("lawn.evid").write_text("1 0 1")
    lawn.with_name("lawn.uai.evid").write_text("0")
    tables = [cb.experiment(lawn, observe=observe) for observe in (None, 0, 1)]
    assert [(t.evidence[0], t.observed[0]) for t in tables] == [
        ("lawn.uai.evid", 0),
        ("none", 0),
        ("sampled", 1),
    ]


def test_each_case_of_a_file_has_its_rows_and_fails_alone(lawn):
    lawn.with_name("lawn.uai.evid").write_text("4\n1 3 1\n3 1 0 2 0 3 1\n0\n1 3 1\n")
    table = cb.experiment(lawn, graphs=["clique", "bethe"])
    assert table["case"].tolist() == [1, 1, 2, 2, 3, 3, 4, 4]
    assert table["case"][table.failure.str.startswith("ImpossibleEvidence")].tolist() == [2, 2]
    assert table.exact_log_evidence.dropna()[::2].tolist() == log_z(lawn, {3: 1}, {}, {3: 1})


def test_a_bad_evidence_file_is_a_failure(lawn):
    (path := lawn.with_name("lawn.uai.evid")).symlink_to("gone")
    assert "lawn.uai.evid: No such file" in cb.experiment(lawn).failure[0]
    path.write_text("2\n1 3 1\n1 9 0\n")
    assert "lawn.uai.evid: line 3" in cb.experiment(lawn).failure[0]


def test_only_the_cases_that_changed_run_again(lawn, tmp_path):
    run, evid = partial(cb.experiment, lawn, output=tmp_path / "runs.csv"), lawn.with_name("lawn.uai.evid")
    evid.write_text("3\n1 3 1\n1 3 1\n1 0 0\n")
    first = run()
    assert run().equals(first)
    evid.write_text("3\n1 3 1\n1 3 0\n1 0 0\n")
    second = run()
    assert second.iloc[::2].equals(first.iloc[::2])
    assert second.exact_log_evidence.tolist() == log_z(lawn, {3: 1}, {3: 0}, {0: 0})
    assert pandas.read_csv(tmp_path / "runs.csv")["case"].tolist() == [1, 2, 3, 2]
    evid.unlink()
    assert run().evidence.tolist() == ["sampled"]


def test_a_table_without_the_evidence_columns_resumes(tmp_path):
    run = partial(cb.experiment, [GRID, sprinkler()], output=(path := tmp_path / "runs.csv"))
    first, text = run(), path.read_text()
    path.write_text("".join(line.rsplit(",", 2)[0] + "\n" for line in text.splitlines()))
    assert run().equals(first)
    assert path.read_text() == text


def test_another_file_is_never_overwritten(tmp_path):
    (path := tmp_path / "mine.csv").write_text("a,b\n1,2\n")
    with pytest.raises(cb.CliqueBPError, match="not an experiment's table"):
        cb.experiment(GRID, output=path)
    assert path.read_text() == "a,b\n1,2\n"


def test_processes_give_the_same_table(tmp_path, lawn):
    lawn.with_name("lawn.uai.evid").write_text("2\n1 3 1\n0\n")
    run = partial(cb.experiment, [GRID, sprinkler(), lawn], seeds=2, schedules=["sweeps", "random"])
    expected = run(threads=1).drop(columns=TIMES)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for _ in range(2):
            assert run(executor=pool, output=tmp_path / "runs.csv").drop(columns=TIMES).equals(expected)
    assert len(pandas.read_csv(tmp_path / "runs.csv")) == 16


def test_the_density_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = runpy.run_path(str(Path(__file__).parents[1] / "examples/density_experiment.py"))["table"]
    assert len(table) == 6 * 8 * 2 * 3
    assert not table.failure.any()
    errors = table[table.schedule == "sweeps"].groupby(["graph", "model"]).mean_hellinger.mean()
    assert errors["bethe", 0.5] < errors["bethe", 1.5]
    assert errors["clique"].mean() < errors["bethe"].mean()
    assert (tmp_path / "density.png").read_bytes().startswith(b"\x89PNG")
