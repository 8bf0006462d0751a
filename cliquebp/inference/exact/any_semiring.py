"""Every variable's marginal on a junction tree, in any commutative semiring."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cliquebp._support import memory, progress
from cliquebp._support.arrays import Ints, row_numbers, starts
from cliquebp.errors import TooLargeError
from cliquebp.graph.junction import junction_tree
from cliquebp.graph.ordering.min_fill import min_fill
from cliquebp.graph.scopes import Scopes
from cliquebp.kernel.collect import Collection, separator_start
from cliquebp.kernel.layout import lay_out
from cliquebp.kernel.strides import SMALL
from cliquebp.kernel.two_passes import two_passes

_SLICE = 5e6


def all_but_own(
    scopes: Scopes, tables: np.ndarray, semiring: Any, units: np.ndarray, limit: float
) -> np.ndarray:
    """For each state of each variable, the sum of the products of all factors but the variable's own.

    ``tables`` has those of ``scopes`` and then one more for each variable, its own. If they hold objects, the
    kernel runs uncompiled. ``limit`` is the most entries that the tree may have.
    """
    if not (order := min_fill(scopes, limit=limit)).complete:
        raise TooLargeError(f"the junction tree has over {limit:.2g} entries, the limit in this semiring")
    count = len(scopes.cards)
    joined = _joined(scopes.extend(Scopes(scopes.cards, np.arange(count + 1), np.arange(count))))
    layout = lay_out(junction_tree(joined, np.append(order.variables, count)))
    tree, answered = Collection.of(layout, len(tables)), len(tables) - int(scopes.cards.sum())
    sizes = tree.sizes
    copies = 2 + np.bincount(row_numbers(tree.start), tree.projections[:, SMALL] >= answered).astype(np.int64)
    messages, room = int(separator_start(layout, 0)[-1]), int((sizes * copies).max())
    memory.require((40.0 if tables.dtype == object else 8.0) * (2 * messages + room), "the junction tree")

    def blank(size: int) -> np.ndarray:
        return np.repeat(units[:1], size)

    small = np.concatenate([tables, blank(messages)]), blank(len(tables) - answered + messages)
    scratch = blank(room), blank(layout.longest_row)
    run: Callable[..., None] = two_passes.plain if tables.dtype == object else two_passes  # type: ignore[attr-defined]
    cuts: Ints = np.flatnonzero(np.diff(starts(sizes * copies)[:-1] // _SLICE)) + 1
    for direction in 1, -1:
        for part in np.split(np.arange(len(sizes)), cuts)[::direction]:
            progress.report("propagating", 0.5 + direction * (part[0] / len(sizes) - 1) / 2)
            first, last = part[[0, -1]][::direction].tolist()
            run(semiring, tree, (first, last + direction, direction), units, small, answered, scratch)
    return small[1][: len(tables) - answered]


def _joined(scopes: Scopes) -> Scopes:
    """With one more variable, of one state, in every scope: a model's separate parts then share one tree."""
    members = np.insert(scopes.members, scopes.start[1:], len(scopes.cards))
    return Scopes(np.append(scopes.cards, 1), scopes.start + np.arange(len(scopes.start)), members)
