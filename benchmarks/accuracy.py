"""Accuracy on the bnlearn nets, on 2-SAT nets whose exact answer takes a minute, and beyond exact reach.

python benchmarks/accuracy.py [--seed N] [--formulas FOLDER] [--plot FILE] [bnlearn] [sat] [beyond]
"""

import argparse
import statistics
import time
import warnings
from functools import partial
from itertools import chain, cycle
from pathlib import Path

import known
import numpy as np
import pandas as pd
import peers
from harness import bnlearn_files, hellinger, limited, print_header, print_row

import cliquebp as cb

BUDGETS = 0.03, 0.1, 0.3, 1, 3


def bnlearn(seed: int) -> None:
    print_header(
        "net", "error, Bethe", "error, clique", "Bethe against pyAgrum's loopy BP", "AnytimeBP(10), s"
    )
    ratios = []
    for name, path in bnlearn_files().items():
        net = cb.load(path)
        evidence, began = cb.sample_evidence(net, seed), time.perf_counter()
        exact = cb.AnytimeBP(net, 10).infer(evidence)
        seconds = time.perf_counter() - began if exact.exact else "not exact"
        bethe, clique = (
            cb.LoopyBP(net, graph, tolerance=1e-9).infer(evidence).values_by_state
            for graph in ("bethe", "clique")
        )
        errors = [hellinger(net, evidence, exact.values_by_state, found) for found in (bethe, clique)]
        converged, theirs = limited(peers.agrum_converged, net, evidence) or (False, None)
        print_row(
            name,
            *errors,
            float(np.abs(bethe - theirs).max()) if converged else "it did not converge",
            seconds,
        )
        if min(errors) > 1e-8:
            ratios.append(errors[0] / errors[1])
    mean = statistics.geometric_mean(ratios)
    print(f"\nBethe over clique, geometric mean of the {len(ratios)} where neither is exact: {mean:.3g}")


def sat(seed: int) -> None:
    print_header("2-SAT net", "exact, s", "error, Bethe", "error at 1 s", "its estimate", "ratio")
    nets = {
        "planted, 260 variables, 450 clauses": cb.generators.planted_2sat(260, 450, seed=seed),
        "planted, 78 variables, 330 clauses, noise 0.1": cb.generators.planted_2sat(
            78, 330, noise=0.1, seed=seed
        ),
        "random, 140 variables, 330 clauses, noise 0.1": cb.generators.random_ksat(
            140, 330, noise=0.1, seed=seed
        ),
        "random, 70 variables, 340 clauses, noise 0.3": cb.generators.random_ksat(
            70, 340, noise=0.3, seed=seed
        ),
    }
    for name, net in nets.items():
        began = time.perf_counter()
        error = partial(hellinger, net, {}, cb.JunctionTree(net).infer().values_by_state)
        seconds, found = time.perf_counter() - began, cb.AnytimeBP(net, 1).infer()
        bethe, ours = error(cb.LoopyBP(net, "bethe").infer().values_by_state), error(found.values_by_state)
        print_row(name, seconds, bethe, ours, found.error_estimate, "exact" if found.exact else bethe / ours)


def beyond(seed: int, folder: Path | None, picture: Path | None) -> None:
    """Error against time. In brackets is how many of the answers were exact."""
    rng, rows = np.random.default_rng(seed), []
    for case in chain(
        known.closed_forms(rng),
        known.generated(rng),
        known.circuits(rng),
        known.formulas(folder) if folder else [],
    ):
        for seconds in 0, *BUDGETS:
            engine = cb.AnytimeBP(case.model, seconds) if seconds else cb.LoopyBP(case.model)
            began, found = time.perf_counter(), engine.infer(case.evidence)
            rows.append(
                {
                    "family": case.family,
                    "budget": seconds,
                    "taken": time.perf_counter() - began,
                    "error": hellinger(case.model, case.evidence, case.marginals, found.values_by_state),
                    "exact": found.exact,
                }
            )
    table = pd.DataFrame(rows)
    print_header("models", "count", "LoopyBP", *(f"{seconds:g} s" for seconds in BUDGETS))
    for family, own in [*table.groupby("family", sort=False), ("all", table)]:
        runs = [same for _, same in own.groupby("budget")]
        print_row(family, len(runs[0]), *(f"{x.error.mean():.2g} ({x.exact.sum()})" for x in runs))
    print_row("longest run, s", "", *table.groupby("budget").taken.max())
    if picture:
        plot(table[table.budget > 0].pivot_table("error", "budget", "family", sort=False), picture)


def plot(errors: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for (family, own), marker in zip(errors.items(), cycle("os^"), strict=False):
        axes.loglog(own.clip(lower=1e-6), marker=marker, label=family)
    axes.set(xlabel="budget of AnytimeBP, seconds", ylabel="mean Hellinger error (floor: 1e-6)")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help="bnlearn, sat or beyond")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--formulas", type=Path, help="a folder of DIMACS files, for beyond")
    parser.add_argument("--plot", type=Path, help="draw error against time, for beyond")
    options = parser.parse_args()
    warnings.simplefilter("ignore", cb.ConvergenceWarning)
    cb.warm_up()
    sections = {
        "bnlearn": bnlearn,
        "sat": sat,
        "beyond": partial(beyond, folder=options.formulas, picture=options.plot),
    }
    for section in options.sections or sections:
        sections[section](options.seed)
