"""The commands, in this process and as programs."""

import contextlib
import csv
import io
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from reference import BruteForce, grid, sprinkler

import cliquebp as cb
from cliquebp.cli import batches, main
from cliquebp.formats.case_files import read_cases
from cliquebp.formats.uai import load_marginals

PROGRAM = [sys.executable, "-m", "cliquebp"]
ODD = cb.BayesNet(
    [
        cb.Node("CO2", ["<7.5", ">=7.5", "a,b"], [0.2, 0.3, 0.5]),
        cb.Node("=é\x1b%s", ["None", "NA"], [[0.9, 0.1], [0.4, 0.6], [0.5, 0.5]], parents=["CO2"]),
    ]
)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cb.save(sprinkler(), "wet.json")
    cb.save(ODD, "odd.json")
    (tmp_path / "f.cnf").write_text("p cnf 4 6\n1 2 0\n-1 3 0\n1 4 0\n2 3 0\n-2 4 0\n3 -4 0\n")

    def command(line, status=0):
        assert main(line.split()) == status
        return capsys.readouterr()

    return command


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_the_four_tasks_of_the_competitions(run, tmp_path):
    (tmp_path / "wet.query").write_text("2 2 0\n")
    line = "infer wet.json -e wet=yes --format uai --task"
    task, log10 = run(f"{line} PR").out.split()
    assert (task, float(log10)) == ("PR", pytest.approx(np.log10(0.6471)))
    assert run(f"{line} mar").out.startswith("MAR\n4 2 ")
    assert run(f"{line} MPE").out == "MPE\n4 1 0 1 1\n"
    assert run(f"{line} MMAP --query wet.query").out == "MMAP\n2 2 1 0 1\n"
    for wrong in "MMAP", "MPE --targets rain", "PR --query wet.query", "MPE --top 2", "PR --hidden":
        run(f"{line} {wrong}", 2)
    (tmp_path / "wet.query").write_text("2 2 4\n")
    assert "wet.query" in run(f"{line} MMAP --query wet.query", 1).err


def test_assignments_in_every_format(run, tmp_path):
    line, ranked = "infer wet.json -e wet=yes --top 2", cb.JunctionTree(sprinkler()).top(2, {"wet": "yes"})
    assert [found["assignment"] for found in json.loads(run(f"{line} --format json").out)] == ranked
    assert [row["rain"] for row in rows(run(f"{line} --format csv").out)] == [best["rain"] for best in ranked]
    assert run(line).out.splitlines()[-1].split() == ["wet", "yes", "yes"]
    (tmp_path / "cases.csv").write_text("id,sprinkler,rain\nAnn,no,\nBob,no,no\n")
    line = "infer wet.json -e wet=yes --cases cases.csv --task"
    assert [(row["id"], row["rain"]) for row in rows(run(f"{line} MPE").out)] == [("Ann", "yes"), ("Bob", "")]
    found = json.loads(run(f"{line} MMAP --targets cloudy --format json").out)
    assert [case["assignment"] for case in found] == [{"cloudy": "yes"}, None]
    assert list(rows(run(f"{line} PR").out)[0]) == ["id", "impossible", "exact", "converged", "log_evidence"]


@pytest.mark.parametrize("method", ["auto", "exact"])
def test_every_format_has_the_exact_answer(run, tmp_path, method):
    line, truth = f"infer wet.json -e wet=yes --method {method}", BruteForce(sprinkler(), {"wet": "yes"})
    expected = [truth.joint([name]) for name in sprinkler().variables]
    found = json.loads(run(line + " --format json").out)
    assert (found["exact"], found["converged"]) == (True, True)
    assert found["log_evidence"] == pytest.approx(np.log(0.6471))
    np.testing.assert_allclose([[p["no"], p["yes"]] for p in found["marginals"].values()], expected)
    table = rows(run(line + " --format csv").out)
    np.testing.assert_allclose([float(row["probability"]) for row in table], np.ravel(expected))
    (tmp_path / "wet.MAR").write_text(run(line + " --format uai").out)
    np.testing.assert_allclose(load_marginals("wet.MAR"), expected)
    assert f"rain       no {expected[2][0]:.4f}  yes {expected[2][1]:.4f}\n" in run(line).out


@pytest.mark.filterwarnings("default")
def test_every_format_admits_an_unconverged_answer(run):
    line = "infer f.cnf --max-iterations 1 --format "
    assert "NOT CONVERGED" in run(line + "table").out
    assert json.loads(run(line + "json").out)["converged"] is False
    assert {(row["exact"], row["converged"]) for row in rows(run(line + "csv").out)} == {("False", "False")}
    assert "NOT CONVERGED" in run(line + "uai").err
    assert "cliquebp: warning: belief propagation did not converge" in run(line + "json").err
    assert "no effect" in run("infer f.cnf --method exact --damping 0.5").err


def test_evidence_targets_and_hidden_nodes(run, tmp_path):
    def marginals(line):
        return json.loads(run(f"infer {line} --format json").out)["marginals"]

    assert marginals("odd.json -e CO2=>=7.5")["CO2"][">=7.5"] == 1
    assert marginals("odd.json -e CO2=a,b")["CO2"]["a,b"] == 1
    assert marginals("odd.json -e CO2=<7.5,>=7.5")["CO2"] == pytest.approx(
        {"<7.5": 0.4, ">=7.5": 0.6, "a,b": 0}
    )
    (tmp_path / "seen.txt").write_text("rain=no\n")
    found = marginals("wet.json --evidence-file seen.txt -e sprinkler=yes --targets wet,rain cloudy")
    assert list(found) == ["wet", "rain", "cloudy"]
    assert found["wet"]["yes"] == pytest.approx(0.9)
    assert list(marginals("f.cnf")) == ["1", "2", "3", "4"]
    assert marginals("f.cnf --hidden")["clause 6"] == {"false": 0, "true": 1}


def test_names_stay_text(run):
    assert "=é\\x1b%s" in run("infer odd.json").out
    assert "\x1b" not in run("compare odd.json").out + run("info odd.json").out + run("trace odd.json").out
    assert rows(run("infer odd.json --format csv").out)[-1]["variable"] == "'=é\\x1b%s"
    cb.save(cb.BayesNet([cb.Node(name, [1, "1"], [0.25, 0.75]) for name in (2, "2")]), "alike.json")
    found = json.loads(run("infer alike.json --format json").out)["marginals"]
    assert found == {name: {"1": 0.25, "'1'": 0.75} for name in ("2", "'2'")}


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("infer none.bif", 1, "none.bif: No such file"),
        ("infer wet.json -e wett=yes", 1, "'wet'"),
        ("infer wet.json -e wet", 1, "NAME=STATE"),
        ("infer wet.json -e wet=yes,maybe", 1, "no state 'maybe'"),
        ("infer wet.json -e wet=yes -e wet=no", 1, "given twice"),
        ("infer wet.json -e wet=yes -e rain=no -e sprinkler=no", 1, "probability zero"),
        ("infer wet.json --targets snow", 1, "unknown variable"),
        ("infer wet.json --damping 2", 2, "below 1"),
        ("infer wet.json --seconds -1", 2, "positive"),
        ("infer wet.json --seconds 1 --work 1e9", 2, "not allowed with"),
        ("infer wet.json --max-table 8 --graph bethe", 2, "another graph"),
        ("infer wet.json -e wet=yes rain=no", 2, "repeat -e"),
        ("infer wet.json c.csv", 2, "--cases"),
        ("infer --targets wet wet.json", 2, "right after the command"),
        ("infer f.cnf -e 3=false", 1, "no solution with this evidence"),
        ("infer wet.json --seconds 5s", 2, "positive"),
        ("infer wet.json --seed -1 --schedule random", 2, "from 0"),
        ("infer wet.json --format uai --targets wet", 2, "--targets"),
        ("infer wet.json --cases c.csv --format table", 2, "csv or json"),
        ("infer", 2, "cliquebp infer --help"),
        ("compare wet.json --html wet.json", 2, "overwrite"),
        ("infer wet.json --html wet.json", 2, "overwrite"),
        ("fit wet.json none.csv fitted.cnf", 2, "must end in"),
        ("sat wet.json", 1, "not a formula"),
        ("convert wet.json wet.doc", 1, "must end in"),
        ("experiment", 2, "--generate"),
        ("experiment none.bif -o t.csv", 1, "every run failed"),
        ("experiment --generate grid side=3", 2, "rows="),
        ("guess", 2, "invalid choice"),
    ],
)
def test_a_mistake_gets_one_line(run, line, status, message):
    out, err = run(line, status)
    assert (out, err.count("\n")) == ("", 1)
    assert message in err


@pytest.mark.parametrize("method", ["auto", "exact"])
def test_each_case_gets_a_row(run, tmp_path, method):
    (tmp_path / "c.csv").write_text("Name;wet;rain\nAnn;yes;\n=1+1;yes;no\nCy;;\n")
    line = f"infer wet.json --cases c.csv -e sprinkler=no --method {method}"
    out, err = run(line)
    table, objects = rows(out), json.loads(run(line + " --format json").out)
    assert [row["Name"] for row in table] == ["Ann", "'=1+1", "Cy"]
    assert [row["impossible"] for row in table] == ["False", "True", "False"]
    assert (table[1]["rain=no"], objects[1]["marginals"], objects[1]["case"]) == ("", None, {"Name": "=1+1"})
    for k, evidence in (0, {"wet": "yes"}), (2, {}):
        truth = BruteForce(sprinkler(), evidence | {"sprinkler": "no"})
        both = [float(table[k]["cloudy=yes"]), objects[k]["marginals"]["cloudy"]["yes"]]
        assert both == pytest.approx([truth.joint(["cloudy"])[1]] * 2)
        assert float(table[k]["log_evidence"]) == pytest.approx(truth.log_z)
    assert "3 cases: 2 exact, 1 impossible" in err


@pytest.mark.parametrize("form", batches.FORMATS)
def test_cases_keep_their_order_across_blocks(tmp_path, capsys, form):
    (path := tmp_path / "c.csv").write_text("id,wet,rain\nAnn,yes,\nBob,yes,no\nCy,,\n")
    engine = cb.JunctionTree(sprinkler())
    batches.answer(engine, read_cases(path, engine.model), None, form)
    whole = capsys.readouterr()
    batches.answer(engine, read_cases(path, engine.model), None, form, block_entries=16)
    assert capsys.readouterr() == whole
    assert "3 cases: 3 exact" in whole.err


def test_cases_with_odd_names_and_unconverged_rows(run, tmp_path):
    (tmp_path / "c.csv").write_text("CO2\n<7.5\n")
    (case,) = json.loads(run("infer odd.json --cases c.csv --format json").out)
    assert case["marginals"]["=é\x1b%s"] == {"None": 0.9, "NA": 0.1}
    (tmp_path / "c.csv").write_text("id,1\na,\n")
    out, err = run("infer f.cnf --cases c.csv --max-iterations 1")
    assert rows(out)[0]["converged"] == "False"
    assert "1 NOT CONVERGED" in err


def test_compare_sat_and_trace(run):
    assert "wet 0.0486" in " ".join(run("compare wet.json").out.split())
    assert "pgmpy" in run("compare wet.json --against pgmpy --graph bethe").out
    assert json.loads(run("sat f.cnf -e 1=true --format json").out)["solutions"] == 3
    assert "4 (exact)" in run("sat f.cnf").out
    assert "Sweep 2" in run("trace f.cnf --sweeps 2").out


def test_convert_keeps_the_numbers(run, tmp_path):
    run("convert wet.json wet.bif.gz")
    assert BruteForce(cb.load("wet.bif.gz")).joint(["wet"])[1] == pytest.approx(0.6471)
    run("convert wet.json wet.dot")
    assert (tmp_path / "wet.dot").read_text().count("->") == 4


def test_info_costs_a_tree_that_it_could_never_build(run):
    lines = [line.split() for line in run("info f.cnf").out.splitlines()]
    assert ["loopy,", "clique", "graph", "6", "8", "3", "4", "40", "320", "bytes"] in lines
    assert ["exact,", "junction", "tree", "1", "0", "0", "16", "16", "128", "bytes"] in lines
    for size, verdict in (30, "s on two idle cores"), (39, "would be refused"), (90, "out of reach"):
        cb.save(cb.generators.all_pairs_2sat(size, noise=0.5), "dense.json")
        assert verdict in run("info dense.json").out
    assert "--method auto" in run("infer dense.json --method exact", 1).err
    assert "probability zero" in cb.describe(cb.sat_net([[1], [-1]]))


@pytest.mark.parametrize("side", [3, 14])
def test_info_shows_the_tree_that_the_engine_runs(run, side):
    cb.save(cb.generators.grid(side), "grid.json")
    row = next(line for line in run("info grid.json -e 4=1").out.splitlines() if line.startswith("exact"))
    assert row.split()[6] == f"{cb.JunctionTree(cb.load('grid.json')).infer({4: 1}).largest_table:,}"


def test_max_table_reaches_the_exact_answer(run):
    small, large = (json.loads(run(f"infer f.cnf --max-table {n} --format json").out) for n in (4, 16))
    assert (small["exact"], large["exact"]) == (False, True)
    assert [p["true"] for p in large["marginals"].values()] == pytest.approx([0.75, 0.5, 1, 0.75])
    assert "exact here" in run("compare f.cnf --max-table 1e3").out
    assert rows(run("experiment f.cnf --max-table 16").out)[0]["exact"] == "True"


def test_the_work_of_an_answer_gives_it_again(run):
    cb.save(cb.generators.grid(30), "grid.json")
    first = json.loads(run("infer grid.json --work 3e8 --format json").out)
    assert first["method"] and not first["exact"]
    assert 0 < first["error_estimate"] < 1
    assert json.loads(run(f"infer grid.json --work {first['work']} --format json").out) == first
    cb.save(cb.generators.grid(12), "grid.json")
    assert "raise --work" in run("infer grid.json --method exact --work 1000", 1).err
    assert "No exact answer" in run("compare grid.json --exact-limit 1000").out


def test_sat_and_infer_spell_states_alike(run):
    sat, infer = (
        json.loads(run(f"{name} f.cnf --format json").out)["marginals"] for name in ("sat", "infer")
    )
    assert [sat["1"], infer["1"]] == [pytest.approx({"false": 0.25, "true": 0.75})] * 2


def test_convert_packs_a_gaussian_net(run):
    cb.save(cb.GaussianNet([cb.GaussianNode("x", mean=3)]), "x.json")
    run("convert x.json x.json.gz")
    assert cb.JunctionTree(cb.load("x.json.gz")).infer()["x"].mean() == pytest.approx(3)
    assert "only as .json" in run("convert x.json x.bif", 1).err


def test_experiment_writes_a_row_for_each_run(run):
    out, err = run("experiment wet.json none.bif --generate grid rows=2,3 --seeds 2 --dampings auto 0.5")
    table = rows(out)
    assert [row["model"] for row in table[::4]] == ["wet.json", "none.bif", "grid rows=2", "grid rows=3"]
    assert [row["damping"] for row in table[:2]] == ["", "0.5"]
    assert "16 runs, 0 not converged, 4 failed" in err


def test_experiment_reads_the_evidence_beside_a_model(run, tmp_path):
    (evid := tmp_path / "wet.json.evid").write_text("2 0 1 3 1")
    assert "earlier runs" not in run("experiment wet.json -o t.csv").err
    evid.write_text("1 0 1")
    assert "t.csv also keeps 1 row from earlier runs" in run("experiment wet.json -o t.csv").err
    table = rows((tmp_path / "t.csv").read_text())
    assert [(row["evidence"], row["observed"]) for row in table] == [(evid.name, "2"), (evid.name, "1")]
    assert rows(run("experiment wet.json --observe 0.5").out)[0]["evidence"] == "sampled"


@pytest.mark.parametrize("command", ["", "infer", "compare", "sat", "info", "convert", "trace", "experiment"])
def test_help_has_examples(capsys, command):
    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), "--help"])
    assert f"examples:\n  cliquebp {command}" in capsys.readouterr().out


def test_a_query_imports_nothing_heavy(run):
    check = "import sys, cliquebp.cli as c; c.main(['infer', 'wet.json']); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", check], capture_output=True, text=True, check=True).stdout
    assert "Exact" in modules
    assert not {"pgmpy", "pandas", "networkx", "matplotlib", "tqdm"} & set(modules.split())


@pytest.mark.parametrize("option", ["--help", "--version"])
def test_help_and_version_do_not_load_the_engines(option):
    traced = [sys.executable, "-X", "importtime", "-m", "cliquebp", option]
    done = subprocess.run(traced, capture_output=True, text=True, check=True)
    assert "cliquebp" in done.stdout
    assert "cliquebp.cli" in done.stderr
    assert "numpy" not in done.stderr


@pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")
class TestAsAProgram:
    @pytest.fixture(autouse=True)
    def interruptible(self):
        """A shell's background job ignores Ctrl-C, and its programs would inherit that."""
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        yield
        signal.signal(signal.SIGINT, before)

    def test_a_closed_pipe_is_no_error(self, run):
        reader, writer = os.pipe()
        os.close(reader)
        done = subprocess.run([*PROGRAM, "infer", "wet.json"], stdout=writer, stderr=subprocess.PIPE)
        os.close(writer)
        assert done.returncode == 141
        assert b"Error" not in done.stderr

    def test_an_ascii_terminal_gets_escapes(self, run):
        screen, terminal = os.openpty()
        ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
        subprocess.run([*PROGRAM, "infer", "odd.json"], stdout=terminal, env=ascii_only, check=True)
        assert rb"=\xe9\x1b%s" in read_until(screen, b"NA")

    def test_ctrl_c_while_the_engines_load(self, run):
        traced = [sys.executable, "-X", "importtime", "-m", "cliquebp", "infer", "wet.json"]
        with subprocess.Popen(traced, stderr=subprocess.PIPE) as program:
            read_until(program.stderr.fileno(), b"numpy")
            program.send_signal(signal.SIGINT)
            assert b"Traceback" not in program.stderr.read()
        assert program.returncode == 130

    def test_long_work_shows_a_bar_and_stops_on_ctrl_c(self, run):
        cb.save(grid(20, np.random.default_rng(0), coupling=9), "glass.json")
        screen, terminal = os.openpty()
        pytest.importorskip("termios").tcsetwinsize(terminal, (24, 80))
        endless = ["infer", "glass.json", "--damping", "0", "--tolerance", "0", "--max-iterations", "3000000"]
        with subprocess.Popen([*PROGRAM, *endless], stderr=terminal) as program:
            os.close(terminal)
            assert b"%|" in read_until(screen, b"%|")
            program.send_signal(signal.SIGINT)
            assert b"Traceback" not in read_until(screen, b"cliquebp: interrupted")
        assert program.returncode == 130


def read_until(screen, wanted):
    seen = b""
    with contextlib.suppress(OSError):  # The program has closed its end.
        while wanted not in seen and (more := os.read(screen, 4096)):
            seen += more
    return seen
