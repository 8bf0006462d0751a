"""Scores AnytimeBP, or plain loopy BP, on a folder of UAI models against their reference answers.

    python benchmarks/uai.py FOLDER [--seconds 1 10] [--dampings 0 0.3]

For NAME.uai or NAME.uai.gz the folder needs NAME.uai.MAR, and may have NAME.uai.evid and NAME.uai.PR. A
family is the part of the name before the last underscore. The score is 100 max(0, 1 - error / error of a
uniform guess). With a peers.tsv in the folder, its best_peer and libdai_bp columns are shown too.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import hellinger, print_header, print_row

import cliquebp as cb
from cliquebp.formats.uai import load_log_evidence, load_marginals


def measure(path: Path, engines: dict[str, Callable[[cb.Model], cb.Engine]]) -> list[dict]:
    name, model = path.name.partition(".uai")[0], cb.load(path)
    evid, mar, pr = (path.with_name(f"{name}.uai.{suffix}") for suffix in ("evid", "MAR", "PR"))
    evidence = cb.load_evidence(evid, model) if evid.exists() else {}
    error = partial(hellinger, model, evidence, np.concatenate(load_marginals(mar)))
    uniform, rows = error(np.repeat(1 / model.factors.cards, model.factors.cards)), []
    for label, build in engines.items():
        began = time.perf_counter()
        found = build(model).infer(evidence)
        row = {"model": name, "family": name.rpartition("_")[0] or name, "engine": label}
        row |= {"seconds": time.perf_counter() - began, "error": error(found.values_by_state)}
        row |= {"exact": found.exact, "converged": found.converged, "estimate": found.error_estimate}
        row["log gap"] = abs(found.log_evidence - load_log_evidence(pr)) if pr.exists() else np.nan
        rows.append(row | {"score": 100 * max(0, 1 - row["error"] / uniform)})
    return rows


def report(table: pd.DataFrame, peers: pd.DataFrame | None) -> None:
    print_header(
        "engine",
        "mean error",
        "score",
        "exact",
        "converged",
        "slowest, s",
        "median ln Z gap",
        "estimate covers",
    )
    for label, rows in table.groupby("engine", sort=False):
        rough = rows[~rows.exact].dropna(subset="estimate")
        covered = f"{(rough.estimate >= rough.error).sum()} of {len(rough)} approximate" if len(rough) else ""
        figures = (
            rows.error.mean(),
            rows.score.mean(),
            rows.exact.sum(),
            rows.converged.sum(),
            rows.seconds.max(),
        )
        print_row(label, *figures, rows["log gap"].median(), covered)
    families = table.pivot_table("error", "family", "engine", sort=False)
    if peers is not None:
        families = families.join(
            table.join(peers, "model").groupby("family")[["libdai_bp", "best_peer"]].mean()
        )
    print_header("mean error", *families.columns)
    for family, errors in families.iterrows():
        print_row(family, *errors)
    print_header("approximate or off the reference", "engine", "exact", "error", "estimate", "ln Z gap")
    for _, row in table[table.estimate.notna() & (~table.exact | (table.error > 1e-4))].iterrows():
        print_row(row.model, row.engine, row.exact, row.error, row.estimate, row["log gap"])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=float, nargs="*", default=[1, 10])
    parser.add_argument(
        "--dampings", type=float, nargs="*", default=[], help="also loopy BP at these dampings"
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore", cb.ConvergenceWarning)
    budgets = {f"AnytimeBP, {seconds:g} s": seconds for seconds in options.seconds}
    engines = {"LoopyBP": cb.LoopyBP} | {
        f"damping {d:g}": partial(cb.LoopyBP, damping=d) for d in options.dampings
    }
    engines |= {label: partial(cb.AnytimeBP, seconds=seconds) for label, seconds in budgets.items()}
    cb.warm_up()
    paths = sorted([*options.folder.glob("*.uai"), *options.folder.glob("*.uai.gz")])
    table = pd.DataFrame([row for path in paths for row in measure(path, engines)])
    peers = options.folder / "peers.tsv"
    report(table, pd.read_csv(peers, sep="\t", index_col=0) if peers.exists() else None)


if __name__ == "__main__":
    main()
