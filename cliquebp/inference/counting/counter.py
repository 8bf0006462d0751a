"""Two compilers side by side: one branches where most clauses meet, the other along a tree decomposition."""

import math
from functools import cached_property

import numpy as np

from cliquebp._support import parallel
from cliquebp._support.arrays import Ints
from cliquebp.graph.ordering.elimination_tree import postorder
from cliquebp.graph.ordering.min_fill import min_fill
from cliquebp.inference import costs
from cliquebp.inference.counting.circuit import Circuit
from cliquebp.inference.counting.compiling import Compiler
from cliquebp.inference.counting.weighted import Weighted
from cliquebp.inference.reduce.clauses import Clauses
from cliquebp.inference.solution import Solution
from cliquebp.kernel.arithmetic import wide

# How many neighbours a level of the elimination tree is worth, to each compiler. In 2-SAT the neighbours are
# just what a branch fixes, so there depth only breaks ties, and the junction tree does the other's job.
_DEPTH_WEIGHTS, _DEPTH_WEIGHTS_IN_2SAT = (0.1, 100.0), (0.001,)
# Beyond these the variables that are left form one cluster, in any order.
_WIDEST, _PATIENCE = 2.0**180, 8e6
_BALANCE, _WORK_PER_EFFORT = 0.3, 1.5
_FIRST_SLICE, _SLICE = 4e6, 2e7
_TRIAL, _SHORTFALL = 4e7, 0.25
_LEAST_GAIN = 0.015  # In coverage, each time that the work doubles.


def depth_weights(formula: Clauses) -> tuple[float, ...]:
    return _DEPTH_WEIGHTS if (formula.widths > 2).any() else _DEPTH_WEIGHTS_IN_2SAT


class Counter:
    """Call ``advance`` until there is a ``circuit``. When ``memory`` is full, the larger compiler stops."""

    def __init__(self, weighted: Weighted, memory: float) -> None:
        self.weighted, self._memory = weighted, memory
        self.circuit: Circuit | None = None
        self.spent, self._started = 0.0, 0
        self._compilers: list[Compiler] = []
        self._weights = depth_weights(weighted.formula)
        self._history = [(1.0, 0.0)]  # The work spent, and the best coverage by then.

    @property
    def next_work(self) -> float:
        if self.circuit or (self._started == len(self._weights) and not self._compilers):
            return math.inf
        if self._started < len(self._weights):
            return _FIRST_SLICE + costs.compiler(self.weighted.formula.scopes) / (1 + self._started)
        return min(self.spent, _SLICE)

    @property
    def is_promising(self) -> bool:
        """Whether a compiler has come as far as those that end tend to have by now."""
        return self.spent < _TRIAL or self._history[-1][1] > 1 - _SHORTFALL * (_TRIAL / self.spent) ** 0.25

    @property
    def expected_work(self) -> float:
        """What is left to do, if coverage goes on growing as it has so far."""
        (then, before), coverage = self._history[min(2, len(self._history) - 1)], self._history[-1][1]
        gain = max((coverage - before) / math.log2(2 + self.spent / then), _LEAST_GAIN)
        return self.spent * (2 ** ((1 - coverage) / gain) - 1)

    def advance(self) -> None:
        work, effort = self.next_work, _FIRST_SLICE / _WORK_PER_EFFORT
        if self._started < len(self._weights):
            order, depth = self.tree
            formula, solution, _, shown, _ = self.weighted
            weight = self._weights[self._started]
            running = [Compiler(formula, solution, shown, order, depth.astype(float) * -weight)]
            self._compilers, self._started = self._compilers + running, self._started + 1
        else:
            running, effort = self._compilers, work / _WORK_PER_EFFORT
        circuits = parallel.on_threads(
            lambda c: c.advance(effort), running, "counting", parallel.thread_count()
        )
        self.circuit, self.spent = next(filter(None, list(circuits)), None), self.spent + work
        self._history.append((self.spent, max(compiler.coverage for compiler in self._compilers)))
        if self.circuit:
            self._compilers = []
        elif (
            sum(compiler.bytes for compiler in self._compilers) > self._memory / 2
        ):  # Growing takes as much again.
            self._compilers.remove(max(self._compilers, key=lambda compiler: compiler.bytes))

    def solution(self) -> Solution:
        """From the circuit, without ``log_constant``. A variable that is not shown has no marginal."""
        assert self.circuit
        log_weight, chances = self.circuit.weighed(wide.from_logs(self.weighted.logs))
        pairs = self.circuit.marginals(chances).reshape(-1, 2)
        marginals = wide.with_zeros_of(pairs, pairs / np.maximum(pairs.sum(axis=1, keepdims=True), 0.5))
        method = f"a circuit of {self.circuit.sums:,} sums"
        return Solution(marginals.ravel(), log_weight, True, method)

    @cached_property
    def tree(self) -> tuple[Ints, Ints]:
        """A postorder of an elimination tree, and each variable's depth in it."""
        scopes = self.weighted.formula.scopes
        ones = np.ones_like(scopes.cards)
        order = min_fill(scopes, ones, limit=_WIDEST, height_cost=_BALANCE, patience=_PATIENCE).variables
        return postorder(scopes, np.append(order[order >= 0], np.setdiff1d(np.arange(len(ones)), order)))
