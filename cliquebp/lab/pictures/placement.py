"""Where the boxes of a diagram go. Positions are their centres, and all lengths are in inches."""

from collections.abc import Sequence

import numpy as np

from cliquebp.arrays import Floats

Edges = Sequence[tuple[int, int]]

_GAP = 0.14
_LAYER_HEIGHT = 0.62


def spread(sizes: Floats, edges: Edges) -> Floats:
    """Kamada and Kawai's layout of each connected part, with no box on another, and the parts in rows."""
    import networkx

    if not len(sizes):
        return sizes
    graph, radius = networkx.empty_graph(len(sizes)), np.hypot(*sizes.T) / 2
    graph.add_weighted_edges_from((a, b, 0.8 * (radius[a] + radius[b]) + 0.22) for a, b in edges)
    places, parts = np.zeros_like(sizes), sorted(map(sorted, networkx.connected_components(graph)), key=len)
    for part in parts:
        if len(part) > 1:
            places[part] = _separated(
                _least_stress(networkx.floyd_warshall_numpy(graph.subgraph(part), part)), sizes[part]
            )
        places[part] -= (places[part] - sizes[part] / 2).min(axis=0)
    extents = [(places[part] + sizes[part] / 2).max(axis=0) + 2 * _GAP for part in parts]
    width = max(max(extent[0] for extent in extents), 1.3 * np.prod(extents, axis=1).sum() ** 0.5)
    x = top = bottom = 0.0
    for part, (across, down) in zip(parts[::-1], extents[::-1], strict=True):
        if x + across > width:
            x, top = 0.0, bottom
        places[part] += x, top - down
        x, bottom = x + across, min(bottom, top - down)
    return places


def _least_stress(distances: Floats) -> Floats:
    """Points about these distances apart, lying widthways. Classical scaling gives the start."""
    import networkx

    count = len(distances)
    centring = np.eye(count) - 1 / count
    scales, axes = np.linalg.eigh(-0.5 * centring @ distances**2 @ centring)
    # The noise parts points that the projection puts on one spot.
    start = axes[:, :-3:-1] * np.abs(scales[:-3:-1]) ** 0.5 + np.random.default_rng(0).normal(
        0, 0.05, (count, 2)
    )
    wanted = {i: dict(enumerate(row)) for i, row in enumerate(distances.tolist())}
    found = networkx.kamada_kawai_layout(networkx.empty_graph(count), wanted, dict(enumerate(start)))
    places = np.array(list(found.values()))
    apart = ~np.eye(count, dtype=bool)
    ratios = np.linalg.norm(places[:, None] - places, axis=-1)[apart] / distances[apart]
    return places * ratios.sum() / (ratios @ ratios)  # networkx scales its result to a unit square.


def _separated(places: Floats, sizes: Floats) -> Floats:
    """Push overlapping boxes apart by the shorter way, and widen the whole until none is left."""
    needed = (sizes[:, None] + sizes) / 2 + _GAP / 2
    for step in range(1, 1000):
        offsets = places[:, None] - places
        overlap = needed - np.abs(offsets)
        clash = (overlap > 0).all(axis=-1) & ~np.eye(len(places), dtype=bool)
        if not clash.any():
            break
        shorter = overlap <= overlap.min(axis=-1, keepdims=True)
        places = places + (np.sign(offsets) * (overlap / 2 + 0.01) * shorter * clash[..., None]).sum(axis=1)
        places *= 1.03 if step % 10 == 0 else 1
    return places


def layered(sizes: Floats, arcs: Edges) -> tuple[Floats, list[list[int]]]:
    """Parents above their children, and the route of each arc.

    An arc that spans layers passes through a point in each; those points follow the boxes in the result.
    """
    import networkx
    from scipy.optimize import isotonic_regression

    graph = networkx.empty_graph(len(sizes), networkx.DiGraph)
    graph.add_edges_from(arcs)
    layer = {v: k for k, nodes in enumerate(networkx.topological_generations(graph)) for v in nodes}
    for v in reversed(list(layer)):  # A node sinks towards its children, which shortens its arcs.
        if graph.out_degree[v] > graph.in_degree[v]:
            layer[v] = min(layer[child] for child in graph[v]) - 1
    routes, links = [], networkx.empty_graph(len(sizes))
    for parent, child in arcs:
        between = dict(enumerate(range(layer[parent] + 1, layer[child]), len(layer)))
        layer |= between
        routes.append([parent, *between, child])
        networkx.add_path(links, routes[-1])
    widths = np.pad(sizes[:, 0], (0, len(layer) - len(sizes))) + _GAP
    rows = [np.array(sorted(row)) for _, row in sorted(networkx.utils.groups(layer).items())]
    x = (
        spread(np.full((len(layer), 2), 0.5), list(links.edges))[:, 0]
        if len(layer) < 300
        else np.zeros(len(layer))
    )
    for row in (rows + rows[::-1]) * 12:
        # Each node moves towards the mean of its neighbours, as far as the others in its layer let it.
        wish = np.array([x[list(links[v]) or [v]].mean() for v in row])
        order = row[np.argsort(wish, kind="stable")]
        packed = widths[order].cumsum() - widths[order] / 2
        x[order] = isotonic_regression(np.sort(wish) - packed).x + packed
    return np.column_stack([x, [-_LAYER_HEIGHT * layer[v] for v in range(len(layer))]]), routes
