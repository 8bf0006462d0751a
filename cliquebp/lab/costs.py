"""A model's size, and what each engine would cost. No cluster's table is allocated."""

from dataclasses import replace
from typing import Any

import numpy as np

from cliquebp import memory
from cliquebp.engines.loopy import BUILDERS
from cliquebp.engines.simplify import simplify
from cliquebp.errors import ImpossibleEvidenceError
from cliquebp.graph.cluster_graph import ClusterGraph
from cliquebp.graph.elimination import min_fill
from cliquebp.graph.junction import junction_tree
from cliquebp.graph.scopes import Scopes
from cliquebp.lab.tabular import Row, count, printable, text_lines
from cliquebp.model.cnf import SatNet
from cliquebp.model.evidence import Evidence, Observations, encode
from cliquebp.model.nets import BayesNet, Model, as_model

# Planning stops at a tree of this many entries, which no machine holds.
LARGEST_PLAN = 2.0**50


def planned_tree(model: Model, evidence: Evidence, limit: float = LARGEST_PLAN) -> ClusterGraph | None:
    """The junction tree for a query, or ``None`` if it would have more than ``limit`` entries."""
    simplified, limit = simplify(model.factors, evidence.weights), min(limit, LARGEST_PLAN)
    scopes = Scopes.of(simplified.factors)
    if (order := min_fill(scopes, limit=limit)).entries > limit:
        return None
    kept = np.flatnonzero(simplified.place >= 0).tolist()
    names = [
        model.names.names[v] if v < len(model.names) else f"helper {v - len(model.names) + 1}" for v in kept
    ]
    return replace(junction_tree(scopes, order.variables), names=names)


def describe(model: Model | Any, evidence: Observations | None = None) -> str:
    """The model's size, and the graph that each engine would run on. Evidence shrinks the junction tree."""
    model = as_model(model)
    encoded = encode(model, evidence)
    try:
        costs = _costs(model, encoded)
    except ImpossibleEvidenceError as error:
        costs = [f"Every engine stops at once: {error}."]
    return "\n".join([*text_lines(size_rows(model)), "", *costs])


def size_rows(model: Model) -> list[Row]:
    cards, is_directed = model.factors.cards[: len(model.names)], isinstance(model, BayesNet)
    widths = np.diff((model.cpts if isinstance(model, BayesNet) else model.factors).scope_start)
    kind = "Bayes net of a formula" if isinstance(model, SatNet) else "Bayes net"
    states = f"{cards.min():,}"
    if cards.max() > cards.min():
        states += (
            f" to {cards.max():,} ({printable(model.names.names[cards.argmax()])}), mean {cards.mean():.1f}"
        )
    rows: list[Row] = [
        ["kind", kind if is_directed else "Markov network"],
        [
            "variables",
            f"{len(model.variables):,}" + f", and {len(model.hidden):,} hidden" * bool(model.hidden),
        ],
        ["states", states],
    ]
    if model.has_own_evidence:
        rows.append(["always observed", f"{np.count_nonzero(model.fixed >= 0):,}"])
    if is_directed:
        rows.append(["arcs", f"{widths.sum() - len(widths):,}, at most {widths.max() - 1:,} into a node"])
    else:
        rows.append(["factors", f"{len(widths):,}, over at most {widths.max(initial=0):,} variables"])
    tables = model.factors.tables
    return [*rows, ["table entries", f"{len(tables):,}, of which {np.count_nonzero(tables == 0):,} are 0"]]


def _costs(model: Model, evidence: Evidence) -> list[str]:
    factors = simplify(model.factors, model.own_weights).factors if model.has_own_evidence else model.factors
    graphs = {f"loopy, {name} graph": BUILDERS[name](Scopes.of(factors)) for name in ("clique", "bethe")}
    if tree := planned_tree(model, evidence):
        graphs["exact, junction tree"] = tree
    rows: list[Row] = [["engine", "clusters", "edges", "loops", "largest table", "entries", "tables take"]]
    for name, graph in graphs.items():
        loops = 0 if graph is tree else graph.loops
        sizes = (
            graph.cluster_scopes.size,
            graph.separator_scopes.size,
            loops,
            graph.largest_table,
            graph.entries,
        )
        rows.append([name, *map(count, sizes), memory.describe(8 * graph.entries)])
    if tree is None:
        verdict = (
            f"The junction tree would have over {count(LARGEST_PLAN)} entries, so exact is out of reach."
        )
    elif 8 * tree.entries > (room := memory.available()):
        verdict = f"This junction tree does not fit in the {memory.describe(room)} of memory available."
    else:
        verdict = "Time goes with the entries: once for the junction tree, and once per sweep for loopy BP."
    return [*text_lines(rows), "", verdict]
