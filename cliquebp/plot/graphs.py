"""Nets and cluster graphs. One that is too large to read is shown as histograms of its sizes."""

from typing import TYPE_CHECKING, Any

import numpy as np

from cliquebp._support.arrays import Floats
from cliquebp._support.tabular import count, counted
from cliquebp.engines.exact import JunctionTree
from cliquebp.engines.loopy import LoopyBP
from cliquebp.errors import OptionError
from cliquebp.graph.cluster_graph import ClusterGraph
from cliquebp.lab.description import planned_tree
from cliquebp.model.conversion import as_model
from cliquebp.model.evidence import Observations, encode
from cliquebp.model.nets import BayesNet, Model
from cliquebp.plot import canvas, placement
from cliquebp.plot.diagram import Box, Diagram, draw, sizes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_NODES = 100
MOST_ARCS = 200
# Clusters and separators together.
MOST_BOXES = 90

PLAIN = "#e3f0f8", canvas.BLUE
MARKED = "#fdeadb", canvas.ORANGE
_SEPARATOR = "white", "#bbbbbb"


def network(model: Model | Any, evidence: Observations | None = None) -> "Figure":
    """The variables and their links. Observed variables are orange."""
    model = as_model(model)
    observed = {*encode(model, evidence).variables.tolist(), *np.flatnonzero(model.fixed >= 0).tolist()}
    names, number = model.names.names, model.names.positions
    title = counted(len(names), "variable") + f", {len(observed):,} observed (orange)" * bool(observed)
    if len(names) > MOST_NODES or (graph := model.to_networkx()).number_of_edges() > MOST_ARCS:
        return _network_summary(model)
    boxes = [Box.of([name], *(MARKED if v in observed else PLAIN)) for v, name in enumerate(names)]
    edges = [(number[a], number[b]) for a, b in graph.edges]
    if graph.is_directed():
        return draw([Diagram(title, boxes, *placement.layered(sizes(boxes), edges), arrows=True)])
    places = placement.spread(sizes(boxes), edges)
    return draw([Diagram(title, boxes, places, [places[list(edge)] for edge in edges])])


def cluster_graph(graph: ClusterGraph) -> "Figure":
    """One graph, such as ``engine.graph``, with the separators on its edges."""
    if not isinstance(graph, ClusterGraph):
        raise OptionError(f"expected a cluster graph, such as an engine's .graph, not {type(graph).__name__}")
    if not _is_small(graph):
        return _summary({"Cluster graph": graph})
    return draw([_diagram("Cluster graph", graph, PLAIN)])


def graphs(model: Model | Any, graph: str | ClusterGraph = "clique", **options: Any) -> "Figure":
    """The graph of ``LoopyBP(model, graph, **options)`` beside the junction tree, before any evidence."""
    model = as_model(model)
    name = f"{graph.capitalize()} graph" if isinstance(graph, str) else "Loopy graph"
    loopy = graph if isinstance(graph, ClusterGraph) else LoopyBP(model, graph, **options).graph
    tree = planned_tree(JunctionTree(model), encode(model, None)).graph
    if tree is None or not (_is_small(loopy) and _is_small(tree)):
        return _summary({name: loopy, "Junction tree": tree})
    return draw([_diagram(name, loopy, PLAIN), _diagram("Junction tree", tree, MARKED)])


def _is_small(graph: ClusterGraph) -> bool:
    return graph.cluster_scopes.size + graph.separator_scopes.size <= MOST_BOXES and graph.loops <= 15


def _title(name: str, graph: ClusterGraph) -> str:
    sizes = counted(graph.cluster_scopes.size, "cluster"), counted(graph.loops, "loop")
    return f"{name}\n{', '.join(sizes)}, largest table {count(graph.largest_table)}"


def _diagram(name: str, graph: ClusterGraph, colours: tuple[str, str]) -> Diagram:
    """A separator is a box of its own in the middle of its edge, so the layout keeps it clear too."""
    boxes = [Box.of(graph.named(sorted(row)), *colours) for row in graph.cluster_scopes.rows()]
    routes = [(a, middle, b) for middle, (a, b) in enumerate(graph.edges, len(boxes))]
    boxes += [Box.of(graph.named(sorted(row)), *_SEPARATOR) for row in graph.separator_scopes.rows()]
    halves = [(end, middle) for a, middle, b in routes for end in (a, b)]
    places = placement.spread(sizes(boxes), halves)
    return Diagram(_title(name, graph), boxes, places, [places[list(route)] for route in routes])


def _summary(named: dict[str, ClusterGraph | None]) -> "Figure":
    figure, panels = canvas.charts(len(named))
    for axes, (name, graph), colour in zip(panels, named.items(), canvas.COLOURS, strict=False):
        if graph is None:
            axes.set_axis_off()
            axes.set_title(f"{name}\nout of reach", size=11)
            axes.text(0.5, 0.5, "too large to plan", ha="center", color=canvas.GREY)
        else:
            _histogram(axes, np.log2(graph.cluster_scopes.entries()).round(), colour)
            axes.xaxis.set_major_formatter(lambda bits, _: f"$2^{{{bits:.0f}}}$")
            axes.set(xlabel="table entries", ylabel="clusters")
            axes.set_title(_title(name, graph), size=11)
    return figure


def _network_summary(model: Model) -> "Figure":
    figure, panels = canvas.charts(3, 3.5, 3)
    declared = model.cpts if isinstance(model, BayesNet) else model.factors
    widths, uses = np.diff(declared.scope_start), np.bincount(declared.scopes, minlength=len(model.names))
    if isinstance(model, BayesNet):
        counts = [("parents", "variables", widths - 1), ("children", "variables", uses - 1)]
    else:
        counts = [("variables in a factor", "factors", widths), ("factors on a variable", "variables", uses)]
    counts.insert(0, ("states", "variables", declared.cards))
    for axes, (what, unit, values) in zip(panels, counts, strict=True):
        _histogram(axes, values.astype(float), canvas.BLUE)
        axes.set(xlabel=what, ylabel=unit)
    figure.suptitle(f"{counted(len(model.names), 'variable')}: too large to draw", size=11)
    return figure


def _histogram(axes: "Axes", values: Floats, colour: str) -> None:
    """A bar for each whole number, or for each range if there are many. The log scale shows the rare."""
    low, high = (values.min(), values.max()) if len(values) else (0, 0)
    step = (high - low) // 40 + 1
    heights, edges = np.histogram(values, np.arange(low, high + step + 1, step) - 0.5)
    axes.bar(edges[:-1] + step / 2, heights, 0.85 * step, color=colour)
    axes.set(xlim=(edges[0] - 0.4, edges[-1] + 0.4), ylim=(0.6, 2 * heights.max() + 1), yscale="log")
    axes.locator_params(axis="x", integer=True, nbins=7, min_n_ticks=1)
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.minorticks_off()
