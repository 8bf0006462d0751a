"""A decision-DNNF circuit, and what one pass over it gives: the weight, the marginals, the exact count."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cliquebp._support import progress
from cliquebp._support.arrays import Floats, Ints, balanced_product
from cliquebp._support.jit import at, inlined, kernel
from cliquebp.kernel.arithmetic import wide
from cliquebp.kernel.arithmetic.wide import constant, nearest_float, over, plus, times

_SLICE = 500_000
_DIGIT = 2**32 - 1


class Circuit(NamedTuple):
    """The first nodes are the literals. Each other is the sum of two branches, and the last is the root.

    A branch is the product of its children, which share no variable. An empty second branch is impossible.
    """

    variables: int
    branch_start: Ints
    children: np.ndarray

    @property
    def sums(self) -> int:
        return len(self.branch_start) // 2

    def weighed(self, weights: wide.Wide) -> tuple[float, Floats]:
        """The log of the total weight, and each sum's chances of its two branches. No weight may be zero."""
        values, chances = np.empty(len(weights) + self.sums, np.complex128), np.empty(2 * self.sums)
        values[: len(weights)] = weights
        for first, last in self._slices():
            _weigh(self, first, last, values, chances)
        return float(wide.logs(values[-1:])[0]), chances

    def marginals(self, chances: Floats) -> Floats:
        """For each literal, the chance that a walk down from the root meets it."""
        flow = np.zeros(2 * self.variables + self.sums)
        flow[-1] = 1
        for first, last in reversed(list(self._slices())):
            _distribute(self, first, last, chances, wide.tiny(), flow)
        return flow[: 2 * self.variables].copy()

    def drawn(self, chances: Floats, rng: np.random.Generator) -> Ints:
        """A solution, drawn by its weight: a walk down that takes one branch of each sum."""
        first = (rng.random(self.sums) < chances[::2]).astype(np.float64)
        return (self.marginals(np.column_stack([first, 1 - first]).ravel())[1::2] > 0.5).astype(np.int64)

    def solutions(self) -> int:
        """Their number."""
        digits, start = np.empty(4 * self.sums + self.variables, np.uint32), np.zeros(self.sums, np.int64)
        scratch, done = np.empty((3, self.variables // 32 + 4), np.int64), 0
        while done < self.sums - 1:
            progress.report("counting", done / self.sums)
            if len(digits) < start[done] + scratch.size:
                digits = np.concatenate([digits, np.empty(len(digits) + scratch.size, np.uint32)])
            done = _count(self, done, start, digits, scratch)
        # The root may have a million children, which Python multiplies faster in a balanced tree.
        parts = self.children[self.branch_start[-3] :].astype(np.int64) - 2 * self.variables
        parts = parts[parts >= 0]
        is_short = start[parts + 1] - start[parts] == 1
        values, repeats = np.unique(digits[start[parts[is_short]]], return_counts=True)
        numbers: list[int] = [*map(pow, values.tolist(), repeats.tolist())]
        numbers += [
            int.from_bytes(digits[start[p] : start[p + 1]].astype("<u4"), "little") for p in parts[~is_short]
        ]
        return balanced_product(numbers)

    def _slices(self) -> Iterator[tuple[int, int]]:
        for first in range(0, self.sums, _SLICE):
            progress.report("counting", first / self.sums)
            yield first, min(first + _SLICE, self.sums)


@kernel
def _weigh(circuit: Circuit, first: int, last: int, values: wide.Wide, chances: Floats) -> None:
    start, children, known = at(circuit.branch_start, 0), at(circuit.children, 0), at(values, 0)
    for node in range(first, last):
        a = b = constant(1.0)
        for k in range(start[2 * node], start[2 * node + 1]):
            a = times(a, known[children[k]])
        for k in range(start[2 * node + 1], start[2 * node + 2]):
            b = times(b, known[children[k]])
        if start[2 * node + 1] == start[2 * node + 2]:
            known[2 * circuit.variables + node], chances[2 * node], chances[2 * node + 1] = a, 1.0, 0.0
        else:
            total = known[2 * circuit.variables + node] = plus(a, b)
            chances[2 * node] = nearest_float(over(a, total))
            chances[2 * node + 1] = nearest_float(over(b, total))


@kernel
def _distribute(circuit: Circuit, first: int, last: int, chances: Floats, tiny: float, flow: Floats) -> None:
    start, children, flows = at(circuit.branch_start, 0), at(circuit.children, 0), at(flow, 0)
    for branch in range(2 * last - 1, 2 * first - 1, -1):
        whole = flows[2 * circuit.variables + (branch >> 1)]
        if whole and chances[branch]:
            share = max(whole * chances[branch], tiny)
            for k in range(start[branch], start[branch + 1]):
                flows[children[k]] += share


@kernel
def _count(circuit: Circuit, first: int, start: Ints, digits: np.ndarray, scratch: Ints) -> int:
    """Append the counts of sums from ``first`` on, in base 2^32, for one slice. Returns the next sum."""
    branch_start, children, effort = at(circuit.branch_start, 0), at(circuit.children, 0), 0
    room, known = scratch.shape[1], at(start, 0)
    for node in range(first, len(start) - 1):
        if effort > 20 * _SLICE or len(digits) < known[node] + room:
            return node
        total, size = at(digits, known[node]), 0
        for branch in range(
            2 * node, 2 * node + 1 + (branch_start[2 * node + 1] < branch_start[2 * node + 2])
        ):
            product, spare, length, small = at(scratch, 0), at(scratch, room), 1, np.int64(1)
            product[0] = 1
            for k in range(branch_start[branch], branch_start[branch + 1]):
                child = children[k] - 2 * circuit.variables
                if child < 0:
                    continue
                factor, width = at(digits, known[child]), known[child + 1] - known[child]
                if width == 1 and 0 < small * np.int64(factor[0]) <= _DIGIT:
                    small *= np.int64(factor[0])
                    continue
                for i in range(length):
                    spare[i] = 0
                for j in range(width):
                    spare[j + length] = _add_multiple(at(spare, j), product, length, np.int64(factor[j]))
                effort += length * width
                product, spare, length = spare, product, length + width - (spare[length + width - 1] == 0)
            for i in range(size, max(size, length) + 2):
                total[i] = 0
            carry, i = _add_multiple(total, product, length, small), length
            while carry:
                carry += np.int64(total[i])
                total[i], carry, i = carry & _DIGIT, carry >> 32, i + 1
            size, effort = max(size, i), effort + 10 + length
        known[node + 1] = known[node] + size
    return len(start) - 1


@inlined
def _add_multiple(total: np.ndarray, number: Ints, length: int, factor: Any) -> Any:
    """total += number · factor over ``length`` digits. Returns the carry. Products wrap as if unsigned."""
    carry = np.int64(0)
    for i in range(length):
        carry += number[i] * factor + np.int64(total[i])
        total[i], carry = carry & _DIGIT, carry >> 32 & _DIGIT
    return carry
