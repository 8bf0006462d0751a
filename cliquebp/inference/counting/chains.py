"""Blocked Gibbs chains on a formula's solutions, whose blocks are compiled rather than cut down to a tree.

A move holds some variables and compiles what is left. The circuit gives the exact conditional marginals, and
a draw. Where constraints tie most variables together, such a block can be most of the formula, and smaller
ones hardly move.
"""

import numpy as np

from cliquebp._support import parallel
from cliquebp._support.arrays import Floats, Ints, row_numbers
from cliquebp.graph.ordering.elimination_tree import postorder
from cliquebp.inference.counting.compiling import Compiler
from cliquebp.inference.counting.counter import depth_weights
from cliquebp.inference.counting.weighted import Weighted
from cliquebp.inference.reduce.clauses import literals_of
from cliquebp.inference.reduce.formulas import Reduced
from cliquebp.kernel.arithmetic import wide

# A block is a random set, the variables nearest to one, or a stretch of the elimination order or of the
# variables' own order, which in plans and circuits tends to follow time.
_SHAPES = _SCATTERED, _NEAR, _SUBTREES, _CONSECUTIVE = range(4)
_FIRST_ODDS = 0.3


class SolutionChains:
    """A chain starts from each of ``solutions``. ``order`` is a postorder of an elimination tree."""

    def __init__(self, weighted: Weighted, order: Ints, solutions: list[Ints]) -> None:
        from scipy.sparse import csr_array

        self._formula, self._order, self._rank = weighted.formula, order, np.argsort(order)
        self._weights = wide.from_logs(weighted.logs).reshape(-1, 2)
        self._states = [solution.copy() for solution in solutions]
        self._rngs = [np.random.default_rng(seed) for seed in range(len(solutions))]
        self._odds, self._rounds = [_FIRST_ODDS for _ in _SHAPES], 0  # That a variable is held.
        count, variables = self._formula.variables, self._formula.literals >> 1
        links = np.ones(len(variables)), (variables, count + row_numbers(self._formula.start))
        self._graph = (half := csr_array(links, shape=(count + self._formula.size,) * 2)) + half.T

    def move(self, effort: float) -> Floats:
        """Move each chain once, compiling with at most this effort. Returns literals' chances by chains."""
        shapes = [(self._rounds + chain) % len(_SHAPES) for chain in range(len(self._states))]
        moves = list(
            parallel.on_threads(
                lambda chain: self._moved(chain, shapes[chain], effort),
                range(len(shapes)),
                "sampling",
                parallel.thread_count(),
            )
        )
        for shape, (_, used) in zip(shapes, moves, strict=True):
            change = 2 if used >= 1 else 0.5 if used < 0.1 else 0.9 if used < 0.5 else 1
            self._odds[shape] = max(self._odds[shape] * change, 0.5 / len(self._order))
        self._rounds += 1
        return np.column_stack([chances for chances, _ in moves])

    def _moved(self, chain: int, shape: int, effort: float) -> tuple[Floats, float]:
        """The chances, and the share of the effort that was used.

        A chain whose block is too hard stays, and counts as it is: leaving it out would favour easy states.
        """
        states, rng = self._states[chain], self._rngs[chain]
        held = literals_of(states)
        held.reshape(-1, 2)[self._block(shape, rng)] = False
        rest = Reduced(self._formula, states, np.arange(len(held))).fixing(held).propagated()
        if not len(free := np.flatnonzero(rest.names[::2] < 2 * rest.formula.variables)):
            return literals_of(states).astype(np.float64), 0
        order, depth = postorder(rest.formula.scopes, np.argsort(self._rank[free]))
        priority = depth.astype(float) * -depth_weights(self._formula)[0]
        compiler = Compiler(rest.formula, rest.solution, np.ones(len(free), bool), order, priority)
        if (circuit := compiler.advance(effort)) is None:
            return literals_of(states).astype(np.float64), 1
        chances = circuit.weighed(self._weights[free].ravel())[1]
        states[free] = circuit.drawn(chances, rng)
        return rest.expand(circuit.marginals(chances)), min(compiler.effort / effort, 0.99)

    def _block(self, shape: int, rng: np.random.Generator) -> Ints:
        from scipy.sparse import csgraph

        count = len(self._order)
        if shape == _SCATTERED:
            ranked = rng.permutation(count)
        elif shape == _NEAR:
            ranked = csgraph.breadth_first_order(self._graph, rng.integers(count), return_predecessors=False)
            ranked = ranked[ranked < count]
        else:
            ranked = np.roll(self._order if shape == _SUBTREES else np.arange(count), rng.integers(count))
        return ranked[: 1 + int(count / (1 + self._odds[shape]))]
