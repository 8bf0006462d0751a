"""Both passes over a junction tree whose clusters are never stored; see ``distribute``.

A subtree of large clusters is built in slices and on threads. To the rest of the tree it is one cluster
without variables, whose σ is ready before its turn.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from cliquebp._support import memory, parallel, progress
from cliquebp._support.arrays import Bools, Floats, Ints, grouped
from cliquebp._support.jit import kernel
from cliquebp.graph.cluster_graph import ClusterGraph
from cliquebp.graph.limbs import limbs, rooted_at_centroid, subtree_sums
from cliquebp.graph.slicing import Subtree, contract
from cliquebp.kernel.arithmetic import wide
from cliquebp.kernel.arithmetic.numbers import plus, watch_range
from cliquebp.kernel.collect import Collection, separator_start, turns_by_place
from cliquebp.kernel.distribute import Distribution, Tables, answer, collect, distribute
from cliquebp.kernel.layout import lay_out
from cliquebp.kernel.passes import stayed_in_range
from cliquebp.kernel.run import SLICE, WIDENED, check, log_z
from cliquebp.kernel.slices import Slices
from cliquebp.kernel.strides import PLACE, SMALL

# Slices are dealt into partial sums, whose number follows from their size and not from the number of threads,
# so that rounding is the same on any machine. More than two sums may have this many entries in all.
_MOST_PARTS, _IN_PARTS = 32, 2**20
_LEAST_PART = 2**22  # Entries of slices that are worth a sum of their own.
# Threads share work of so many entries. Each builds its own clusters, up to the last size.
_WORTH_THREADS, _MOST_THREADS, IN_THREADS = 4e6, 4, 2**20

Step = Callable[[Ints, Tables], None]


class Streaming:
    """Clusters are known by their turns in a ``Collection``. Separator ``k`` joins turn ``k`` to its parent,
    and the largest subtree is a root."""

    def __init__(self, tree: ClusterGraph, subtrees: list[Subtree], factor_tables: Floats) -> None:
        self.graph, inner_ends = (
            contract(tree, subtrees) if subtrees else (rooted_at_centroid(tree), tree.ends)
        )
        self.layout = layout = lay_out(self.graph)
        self._factor_tables, self._tree = factor_tables, Collection.of(layout, len(factor_tables))
        self._turns, self._start = turns_by_place(layout), separator_start(layout, len(factor_tables))
        self._parents = self._turns[layout.to_separators[1::2, PLACE]]
        self._sizes = self._tree.sizes
        self._work = self._sizes * (1.0 + np.diff(self._tree.start))
        self._subtrees: dict[int, tuple[list[int], Slices]] = {}  # With the separators around, its own first.
        ends, first = layout.graph_messages, self.graph.cluster_scopes.size - len(subtrees)
        for number, subtree in enumerate(subtrees, first):
            messages = np.flatnonzero(self.graph.ends[ends] == number)
            messages = messages[np.argsort(messages & 1, kind="stable")]
            border = self.graph.separator_scopes.take(ends[messages] >> 1)
            turn = int(self._turns[layout.to_separators[messages[0], PLACE]])
            slices = Slices(tree, subtree, border, inner_ends[ends[messages]])
            self._subtrees[turn] = (messages >> 1).tolist(), slices

    def solve(self, projections: Ints, entries: int, is_wide: bool) -> tuple[Floats, float]:
        """The marginals of these projections, at their places among so many ``entries``; and ln Z.

        Answers go only to the clusters that lead to one of them.
        """
        tables, marginals, edges = self._tables(is_wide), np.zeros(entries), len(self._parents)
        is_root, readers = np.arange(len(self._turns)) >= edges, self._turns[projections[:, PLACE]]
        waits = subtree_sums(self._parents, np.bincount(readers, minlength=len(is_root)) + is_root) > 0
        children = np.flatnonzero(waits[:edges])
        to_children = self.layout.to_separators[2 * children + 1]
        to_children[:, SMALL] = self._start[children]
        wanted = Distribution(
            *grouped(self._parents[children], to_children, len(waits)),
            *grouped(readers, projections, len(waits)),
        )

        def inward(turns: Ints, own: Tables) -> None:
            if (turn := turns.item(0)) in self._subtrees:
                self._separator(own, turn)[:] = self._rebuild(own, turn, [turn], False)[turn]
            check(collect(self._tree, turns, own))

        def outward(turns: Ints, own: Tables) -> None:
            if (turn := turns.item(0)) not in self._subtrees:
                check(distribute(self._tree, wanted, turns, own, marginals))
                return
            around = self._subtrees[turn][0]
            waiting = [k for k in around if k != turn and waits[k]] or around[:1]  # A root needs its total.
            total = own.totals[turn : turn + 1] if is_root[turn] else own.totals[:1].copy()
            for k, sigma in self._rebuild(own, turn, waiting, True).items():
                check(answer(sigma, self._separator(own, k), total))

        trunk, groups = self._divided(~is_root)
        self._on_threads(inward, groups, tables)
        self._in_turn(inward, trunk, tables)
        trunk, groups = self._divided(waits)
        self._in_turn(outward, trunk[::-1].copy(), tables)
        self._on_threads(outward, [turns[::-1].copy() for turns in groups], tables)
        if is_wide:
            marginals = wide.with_zeros_of(marginals.view(np.int64), marginals)
        return marginals, log_z(self.layout, tables.totals).item()

    def _tables(self, is_wide: bool) -> Tables:
        layout, factors, kind = self.layout, self._factor_tables, np.dtype(complex if is_wide else float)
        sizes = (
            self._start[-1],
            len(self._turns),
            layout.largest_table,
            layout.largest_table,
            layout.longest_row,
        )
        memory.require(kind.itemsize * (sum(sizes) - layout.largest_table), "this junction tree")
        tables = Tables(*(np.empty(size, kind) for size in sizes))
        for first in range(0, len(factors), WIDENED):
            part = factors[first : first + WIDENED]
            tables.small[first : first + len(part)] = wide.from_floats(part) if is_wide else part
        return tables

    def _divided(self, chosen: Bools) -> tuple[Ints, list[Ints]]:
        """The chosen turns of the trunk, and groups of those that lie beyond it."""
        work, threads = self._work * chosen, min(parallel.thread_count(), _MOST_THREADS)
        if threads == 1 or work.sum() < _WORTH_THREADS:
            return np.flatnonzero(chosen), []
        work[[*self._subtrees]] = work[self._sizes > IN_THREADS] = np.inf
        group = limbs(self._parents, work, threads)
        trunk, *groups = (np.flatnonzero(chosen & (group == k)) for k in range(-1, threads))
        return trunk, [turns for turns in groups if len(turns)]

    def _on_threads(self, step: Step, groups: list[Ints], tables: Tables) -> None:
        def alone(turns: Ints) -> None:
            size = self._sizes[turns].max()
            scratch = (np.empty(n, tables.small.dtype) for n in (size, size, len(tables.row)))
            self._in_turn(step, turns, Tables(tables.small, tables.totals, *scratch))

        if groups:
            list(parallel.on_threads(alone, groups, "propagating", len(groups)))

    def _in_turn(self, step: Step, turns: Ints, tables: Tables) -> None:
        """In stretches that are each one subtree, or else short enough to interrupt."""
        cuts = {*(np.flatnonzero(np.diff(self._work[turns].cumsum() // SLICE)) + 1).tolist()}
        for turn in self._subtrees:
            for place in np.flatnonzero(turns == turn).tolist():
                cuts |= {place, place + 1}
        for first, end in pairwise(sorted({0, *cuts, len(turns)})):
            progress.report("propagating", first / len(turns))
            step(turns[first:end], tables)

    def _separator(self, tables: Tables, number: int) -> np.ndarray:
        return tables.small[self._start[number] : self._start[number + 1]]

    def _rebuild(self, tables: Tables, turn: int, outputs: list[int], outward: bool) -> dict[int, np.ndarray]:
        """A subtree's σ on these separators, from its children's messages and, outward, its parent's."""
        around, slices = self._subtrees[turn]
        inputs = {i: self._separator(tables, k) for i, k in enumerate(around) if outward or k != turn}
        sizes = {around.index(k): len(self._separator(tables, k)) for k in outputs}

        def partial_sums(numbers: Ints) -> dict[int, np.ndarray]:
            sums = {i: _zeros(size, tables.small.itemsize == 16) for i, size in sizes.items()}
            check(slices.marginalize(numbers, inputs, sums))
            return sums

        entries = slices.count * slices.layout.entries
        worthwhile = min(slices.count // 2, entries // _LEAST_PART)
        count = max(2, min(_MOST_PARTS, _IN_PARTS // sum(sizes.values()), worthwhile))
        parts = np.array_split(np.arange(slices.count), 1 << count.bit_length() - 1)
        threads = parallel.thread_count() if entries >= _WORTH_THREADS else 1
        totals, *others = parallel.on_threads(partial_sums, parts, "propagating", threads)
        for sums in others:
            for i in sizes:
                check(_add(totals[i], sums[i]))
        return {around[i]: total for i, total in totals.items()}


def _zeros(size: int, is_wide: bool) -> np.ndarray:
    return np.full(size, complex(0, -np.inf)) if is_wide else np.zeros(size)


@kernel
def _add(total: np.ndarray, part: np.ndarray) -> bool:
    watch_range()
    for i in range(len(total)):
        total[i] = plus(total[i], part[i])
    return stayed_in_range(total)
