"""Start-up, cold and warm, and each command and query at its usual size and at ten times that.

python benchmarks/commands.py [startup] [tenfold]
"""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from harness import bnlearn_files, print_header, print_row, timed

import cliquebp as cb
from cliquebp import cli


def startup(folder: Path) -> None:
    def seconds(*arguments: object, span: float = 3, **environment: str) -> float:
        command = [sys.executable, *map(str, arguments)]
        return timed(
            lambda: subprocess.run(command, env=os.environ | environment, capture_output=True, check=True),
            span,
        )[0]

    files, example = bnlearn_files(), Path(__file__).parent.parent / "examples" / "two_sat.cnf"
    commands = {
        "infer alarm": ["infer", files["alarm"], "-e", "BP=LOW"],
        "compare alarm": ["compare", files["alarm"], "-e", "BP=LOW"],
        "compare two_sat.cnf": ["compare", example],
        "compare munin": ["compare", files["munin"]],
    }
    runs = {name: ("-m", "cliquebp", *arguments) for name, arguments in commands.items()}
    anytime = "cb.AnytimeBP(cb.generators.grid(30), work=1e9).infer()"
    calls = {"warm_up()": "cb.warm_up()", "AnytimeBP, work 1e9": anytime}
    runs |= {name: ("-c", f"import cliquebp as cb; {call}") for name, call in calls.items()}
    print_header("command", "first run, s", "warm, s")
    for name, run in runs.items():
        cache = {"NUMBA_CACHE_DIR": str(folder / name)}
        print_row(name, seconds(*run, span=0.1, **cache), seconds(*run, **cache))
    print_row("import pgmpy.inference", "", seconds("-c", "import pgmpy.inference", span=6))


def jobs(folder: Path, scale: int) -> dict[str, Callable[[], object]]:
    """The usual size is alarm ten times over, side by side: 370 nodes, about the mean of the bnlearn nets."""
    from cliquebp.pgmpy import LoopyBeliefPropagation

    alarm = cb.load(bnlearn_files()["alarm"])
    net = cb.BayesNet(
        cb.Node(
            f"{node.name}_{k}", node.states, node.table, parents=[f"{parent}_{k}" for parent in node.parents]
        )
        for k in range(10 * scale)
        for node in alarm.nodes()
    )
    evidence = cb.sample_evidence(net, 0)
    model = cb.to_pgmpy(net)
    far = ["LVFAILURE_0", "KINKEDTUBE_0", "ANAPHYLAXIS_1"]
    bif, cnf, csv = (folder / f"{scale}.{suffix}" for suffix in ("bif", "cnf", "csv"))
    cb.save(net, bif)
    literals = cb.generators.random_ksat(2000 * scale, 1200 * scale).formula.literals.reshape(-1, 2)
    np.savetxt(cnf, literals, "%d %d 0", header=f"p cnf {2000 * scale} {len(literals)}", comments="")
    rng = np.random.default_rng(0)
    pd.DataFrame({v: rng.choice(alarm.states(v), 5000 * scale) for v in alarm.variables[-12:]}).to_csv(
        csv, index=False
    )

    def command(*arguments: object) -> Callable[[], None]:
        def run() -> None:
            with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
                status = cli.main(list(map(str, arguments)))
            if status:
                raise SystemExit(f"{arguments} failed")

        return run

    return {
        "joint of 3, exact": lambda: cb.JunctionTree(net).infer(evidence).joint(far),
        "joint of 3, loopy": lambda: cb.LoopyBP(net).infer(evidence).joint(far),
        "most_probable, exact": lambda: cb.JunctionTree(net).most_probable(evidence),
        "most_probable, loopy": lambda: cb.LoopyBP(net).most_probable(evidence),
        "compare": lambda: cb.compare(net, evidence),
        "from_pgmpy": lambda: cb.from_pgmpy(model),
        "to_pgmpy": lambda: cb.to_pgmpy(net),
        "pgmpy front, built for one query": lambda: LoopyBeliefPropagation(model).query(far[:1], evidence),
        "cliquebp infer": command("infer", bif),
        "cliquebp compare": command("compare", bif),
        "cliquebp info": command("info", bif),
        "cliquebp convert": command("convert", bif, folder / "converted.json"),
        "cliquebp sat, 2,000 variables": command("sat", cnf),
        "cliquebp infer --cases, 5,000 rows": command("infer", bnlearn_files()["alarm"], "--cases", csv),
    }


def tenfold(folder: Path) -> None:
    print_header("work, in a warm process", "usual size, ms", "ten times, ms")
    cb.warm_up()
    usual, large = jobs(folder, 1), jobs(folder, 10)
    for name in usual:
        print_row(name, *(1e3 * timed(sizes[name])[0] for sizes in (usual, large)))


if __name__ == "__main__":
    for section in sys.argv[1:] or ["startup", "tenfold"]:
        with tempfile.TemporaryDirectory() as scratch:
            {"startup": startup, "tenfold": tenfold}[section](Path(scratch))
