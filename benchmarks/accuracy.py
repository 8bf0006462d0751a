"""Accuracy on the bnlearn nets, and on 2-SAT nets whose exact answer takes about a minute.

python benchmarks/accuracy.py [--seed N] [bnlearn] [sat]
"""

import argparse
import statistics
import time
import warnings
from functools import partial

import numpy as np
import peers
from harness import bnlearn_files, hellinger, limited, print_header, print_row

import cliquebp as cb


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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help="bnlearn or sat")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", cb.ConvergenceWarning)
    cb.warm_up()
    for section in options.sections or ["bnlearn", "sat"]:
        {"bnlearn": bnlearn, "sat": sat}[section](options.seed)
