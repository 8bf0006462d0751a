"""Compiles, or loads, ahead of time what queries would otherwise get at their first use.

Each job is a small query. They are independent, but the first few compile only what the others share, so that
processes which take them in order seldom compile the same code. Those that return an answer
reach code that no small query does.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import chain, combinations, islice
from typing import Any

import numpy as np

from cliquebp._support.jit import workers
from cliquebp.engines.anytime import AnytimeBP
from cliquebp.engines.exact import JunctionTree
from cliquebp.engines.loopy import LoopyBP
from cliquebp.graph.cliques import clique_graph
from cliquebp.graph.junction import junction_tree
from cliquebp.graph.limbs import limbs
from cliquebp.graph.ordering.annealing import anneal
from cliquebp.graph.ordering.dissection import dissect
from cliquebp.graph.ordering.min_fill import min_fill
from cliquebp.graph.scopes import Scopes
from cliquebp.graph.side_clusters import with_side_clusters
from cliquebp.inference.anytime.annealing import Annealing
from cliquebp.inference.anytime.gibbs import Sampler
from cliquebp.inference.bounds.bracket import Bracket
from cliquebp.inference.counting.residues import Counting
from cliquebp.inference.counting.sampling import SolutionSampler
from cliquebp.inference.counting.weighted import Weighted
from cliquebp.inference.reduce.clauses import Clauses
from cliquebp.inference.reduce.formulas import Reduced
from cliquebp.inference.reduce.problem import Problem
from cliquebp.kernel.layout import lay_out
from cliquebp.model.gaussian import GaussianField, GaussianNet, GaussianNode
from cliquebp.model.generators import grid, planted_2sat, random_ksat
from cliquebp.model.nets import MarkovNetwork
from cliquebp.model.nodes import Factor, Node
from cliquebp.model.slices import previous
from cliquebp.sat.solving import solve_sat

_WIDE = 1e200  # Tables of this scale take wide numbers.


def warm_up() -> None:
    """Call this before queries whose time matters. The first call compiles, on all cores; later ones load."""
    workers.run(__name__)


def _dense(variables: int, scale: float = 1) -> MarkovNetwork:
    pairs = [Factor(pair, scale * (1 + 0.1 * np.eye(2))) for pair in combinations(range(variables), 2)]
    return MarkovNetwork(dict.fromkeys(range(variables), (0, 1)), 2 * pairs)


def _layout() -> None:
    lay_out(clique_graph(Scopes.of(_dense(4).factors)))


def _simplifying() -> None:
    model = _dense(4)
    Problem(model.factors, model.own_weights).simplified()


def _trees() -> None:
    scopes = Scopes.of(_dense(4).factors)
    with_side_clusters(junction_tree(scopes, anneal(scopes, min_fill(scopes).variables, 1, 0)))
    limbs(np.array([2, 2]), np.ones(3), 2)


def _marginals(scale: float) -> None:
    engine = LoopyBP(_dense(4, scale))
    engine.infer(start=engine.infer())
    JunctionTree(_dense(22, scale)).infer()  # Large enough to be streamed.
    _under_schedules(LoopyBP.infer, scale)


def _most_probable(scale: float) -> None:
    LoopyBP(_dense(8, scale), max_table=16).most_probable()
    _under_schedules(LoopyBP.most_probable, scale)


def _under_schedules(query: Callable[[LoopyBP], object], scale: float) -> None:
    """Beside the sweeps, with which they share most of their code."""
    for schedule in "flooding", "residual":
        query(LoopyBP(_dense(4, scale), schedule=schedule))


def _lanes() -> None:
    import pandas

    LoopyBP(_dense(4)).infer_batch(pandas.DataFrame({1: [0]}))
    JunctionTree(_dense(4)).sample(1)
    Sampler(_dense(4).factors, np.full(8, 0.5)).run(1)


def _formulas() -> None:
    JunctionTree(random_ksat(12, 10, k=3)).infer(targets=[1])
    LoopyBP(random_ksat(12, 200, k=3, noise=0.9)).infer()
    LoopyBP(planted_2sat(30, 40)).infer()
    solve_sat(planted_2sat(30, 40)).to_dict()
    solve_sat(random_ksat(45, 90, k=3), {1: True}, seconds=100)


def _best_assignments() -> None:
    """Too wide for a junction tree, so that the search has to begin."""
    AnytimeBP(grid(40, coupling=3), work=2e8).most_probable()
    JunctionTree(_dense(6)).top(2, variables=[0, 1])


def bounds() -> object:
    model = _dense(6)
    problem = Problem(model.factors, model.own_weights)
    bracket = Bracket(problem, problem.simplified(), math.inf)
    bracket.offer(np.arange(6) % 2)
    return [(bracket.low, bracket.high) for _ in chain(islice(bracket.raising(), 3), bracket.lowering())]


def population_annealing() -> object:
    annealing = Annealing(_dense(3).factors, math.inf)
    return next(annealing.estimate for _ in annealing.script() if annealing.estimate)


def sampled_solutions() -> object:
    reduced = Reduced.of(Clauses.of(3, [[0, 2, 4]]), np.zeros(3, np.int64))
    sampler = SolutionSampler(Weighted.of(reduced, np.zeros(6), np.ones(3, bool)), np.arange(3))
    sampler.advance()
    return sampler.estimate


def residues() -> object:
    problem = Problem(Clauses.of(3, [[0, 2], [3, 4]]).tables(), np.ones(6))
    solver = Counting()
    solver.solve(solver.plan(problem))
    return solver.solutions


def gaussian_messages() -> object:
    nodes = [GaussianNode(v, v, 1, dict.fromkeys(range(max(v - 3, 0), v, 2), 0.3)) for v in range(6)]
    field = GaussianField(np.eye(3) + 0.2, np.arange(3))
    exact = [JunctionTree(model).infer({0: 1}) for model in (GaussianNet(nodes), field)]
    found: list[Any] = [*exact, LoopyBP(field).infer()]
    joint: Any = exact[0].joint([1, 5])
    return (
        [[post.means, post.variances] for post in found],
        joint.covariance(),
        dissect(Scopes.of(_dense(3).factors)),
    )


def chains() -> object:
    from cliquebp.inference.continuous.particles import resampled
    from cliquebp.temporal.dynamic_net import DynamicNet

    coin = Node("x", [0, 1], [0.5, 0.5])
    table = DynamicNet([coin], [Node("x", [0, 1], [[0.9, 0.1], [0.2, 0.8]], parents=[previous("x")])])
    walk = DynamicNet([GaussianNode("x")], [GaussianNode("x", parents={previous("x"): 0.5})])
    present: Any = table.tracker().update()["x"]
    readings = {"x": [None, 1, None]}
    runs = [
        table.smooth(readings),
        table.most_probable(readings),
        walk.smooth(readings),
        walk.filter(readings),
    ]
    return (
        [run["x"].to_numpy() for run in runs],
        present.values,
        resampled(np.array([0.25, 0, 0.75]), np.random.default_rng(0)),
    )


def semirings() -> object:
    return JunctionTree(_dense(3)).marginals("sum-product").total


JOBS: list[Callable[[], object]] = [
    _layout,
    _simplifying,
    _trees,
    partial(_marginals, 1),
    partial(_marginals, _WIDE),
    _formulas,
    partial(_most_probable, _WIDE),
    partial(_most_probable, 1),
    gaussian_messages,
    chains,
    semirings,
    bounds,
    _lanes,
    _best_assignments,
    population_annealing,
    residues,
    sampled_solutions,
]
