"""Times the steps that ``cliquebp/inference/costs.py`` puts a price on, in nanoseconds for each unit of work.

python benchmarks/calibrate.py

A formula is right for this machine where its row is near 1. A row that is off by one factor throughout calls
for scaling that formula; one that varies among the models lacks a term.
"""

import os
import statistics
from collections.abc import Callable, Iterator

from harness import bnlearn_files, print_header, print_row, timed

import cliquebp as cb
from cliquebp.graph.cliques import clique_graph
from cliquebp.graph.junction import junction_tree
from cliquebp.graph.ordering.annealing import anneal
from cliquebp.graph.ordering.min_fill import min_fill
from cliquebp.graph.scopes import Scopes
from cliquebp.inference import costs
from cliquebp.inference.bounds.mean_field import SWEEPS, mean_field
from cliquebp.inference.bounds.mini_bucket import MiniBucket, in_logs
from cliquebp.inference.exact.planning import Planner
from cliquebp.inference.joining import JoinGraphs
from cliquebp.inference.loopy.propagator import Propagator
from cliquebp.inference.reduce.problem import Problem
from cliquebp.inference.reduce.search import find_assignment


def steps(model: cb.Model) -> Iterator[tuple[str, float, Callable[[], object]]]:
    """The name of each formula, its work on this model, and the step that it stands for."""
    problem = Problem(model.factors, model.own_weights)
    simplified = problem.simplified()
    factors, scopes = simplified.factors, Scopes.of(simplified.factors)
    yield "simplifying", costs.simplifying(model.factors), problem.simplified

    plain = Propagator.built(simplified, clique_graph)
    run = plain.solve().run
    yield "sweep", costs.sweep(plain.layout), lambda: run.send(plain.layout.sweep)

    order = min_fill(scopes).variables
    yield "greedy_order", costs.greedy_order(scopes.size), lambda: min_fill(scopes)
    families = plain.graph.cluster_scopes
    yield "annealing", costs.annealing(scopes.size, 100), lambda: anneal(families, order, 100, 0)

    planner = Planner(problem).satisfied()
    plan = planner.as_plan()
    yield "tree", costs.tree(plan.tree), lambda: plan.reordered(plan.order).laid_out().solve()
    if planner.is_small:
        work = costs.small_tree(planner.entries)
        yield "small_tree", work, lambda: Propagator(simplified, junction_tree(scopes, order)).solve()
    yield "join_graph", costs.join_graph(scopes), lambda: JoinGraphs(plain, run).within(512, plan.order)

    logs, states = in_logs(factors), find_assignment(factors, run.marginals() + 1e-9)
    yield "mini_buckets", costs.mini_buckets(scopes), lambda: MiniBucket(logs, 256, order=order)
    yield "mean_field", SWEEPS * costs.mean_field(logs), lambda: mean_field(logs, states)


def main() -> None:
    cb.warm_up()
    if hasattr(os, "sched_setaffinity"):  # Work is defined on one core.
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    models = {
        name: cb.load(path) for name, path in bnlearn_files(["alarm", "pigs", "munin", "barley"]).items()
    }
    models |= {"grid": cb.generators.grid(16), "2-SAT": cb.generators.planted_2sat(120, 200, noise=0.1)}
    rates: dict[str, dict[str, float]] = {}
    for name, model in models.items():
        for formula, work, step in steps(model):
            rates.setdefault(formula, {})[name] = costs.PER_SECOND * timed(step, 0.1)[0] / work
    print_header("formula", *models, "geometric mean")
    for formula, row in rates.items():
        print_row(formula, *(row.get(name, "") for name in models), statistics.geometric_mean(row.values()))


if __name__ == "__main__":
    main()
