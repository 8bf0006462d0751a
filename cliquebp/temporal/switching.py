"""The switching Kalman filter and smoother: a mixture of Gaussians for each joint discrete state."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cliquebp._support import memory, progress
from cliquebp._support.arrays import Floats, Ints, row_numbers, take_rows
from cliquebp.errors import ModelError, OptionError, TooLargeError, require_whole
from cliquebp.inference.chains.tables import impossible_at
from cliquebp.inference.continuous.mixtures import Components, collapsed, groups_within
from cliquebp.inference.continuous.moments import finite
from cliquebp.kernel.arithmetic import wide
from cliquebp.model.gaussian import GaussianNet
from cliquebp.model.hybrid import HybridNet
from cliquebp.model.slices import Slices, previous
from cliquebp.temporal.joint_states import JointChain
from cliquebp.temporal.readings import Readings
from cliquebp.temporal.results import Found

# The log weight of a component with no future. It is finite, so that the component can still be merged.
_DEAD = -1e300


class _Belief(NamedTuple):
    """Components over all of a step's scalars, each with a joint discrete state.

    Before merging there was one for each of ``parents``, of the step before, with ``log_shares`` of its
    group.
    """

    components: Components
    states: Ints
    parents: Ints
    groups: Ints
    log_shares: Floats
    log_z: float
    exact: bool


class SwitchingChain:
    def __init__(self, slices: Slices, components: int = 16) -> None:
        require_whole(1, components=components)
        first, step = slices.first, slices.step
        assert isinstance(first, HybridNet) and isinstance(step, HybridNet)
        self._slices, self._limit, self._layout = slices, components, first.continuous
        discrete = (
            [node for node in nodes if node.name in first.discrete.names.positions]
            for nodes in slices.nodes()
        )
        for name in step.switches:
            if isinstance(name, previous):
                raise ModelError(f"a switch must be of its own step; give {name!r} a child that copies it")
        self._chain = chain = JointChain(Slices(*discrete), first.switches + step.switches)
        size = chain.size**2 * components * 256.0 * self._layout.start[-1] ** 2
        if not chain.fits:
            raise TooLargeError(f"a step of this switching model has {chain.size:,} joint discrete states")
        memory.require(size, "a step of this mixture", "use fewer components")
        carried = [
            self._layout.names.position(slices.variables[v]) for v in slices.interface if slices.sizes[v]
        ]
        self._carried = take_rows(self._layout.start, np.array(carried, np.int64))[1]
        # For each slice: the weights, means and roots that each joint state chooses.
        self._moves = [
            [*map(np.array, zip(*(self._move(net.given(case)) for case in chain.assignments()), strict=True))]
            for net in (first, step)
        ]

    def filter(self, readings: Readings) -> Found:
        return self._found(readings, self._forward(readings, None), True, "filter")

    def advance(self, readings: Readings, message: Any) -> tuple[Found, Any]:
        (belief,) = self._forward(readings, message)
        return self._found(readings, iter([belief]), message is None, "filter"), belief

    def smooth(self, readings: Readings) -> Found:
        size = self._chain.size * self._limit * 8.0 * (self._layout.start[-1] ** 2 + 4 * self._chain.size)
        memory.require(readings.steps * (size + 2000), f"a chain of {readings.steps:,} steps")
        beliefs = list(self._forward(readings, None))
        for t in range(readings.steps - 2, -1, -1):
            progress.report("smoothing", 1 - t / readings.steps)
            beliefs[t] = self._backward(beliefs[t], beliefs[t + 1])
        return self._found(readings, iter(beliefs), True, "smoother")

    def most_probable(self, readings: Readings, summed: list[int]) -> Found:
        raise OptionError("a switching model has filter() and smooth(), but no most probable path")

    def _move(self, net: GaussianNet) -> tuple[Floats, Floats, Floats]:
        """This step's scalars as weights @ the carried ones + a mean + a root @ standard noise."""
        start, scalars, weights, constants, variances = net.equations
        matrix, roots = np.zeros((len(constants), len(constants))), len(constants) - self._layout.start[-1]
        matrix[row_numbers(start), scalars] = weights
        spread = np.linalg.inv(matrix[roots:, roots:])
        return (
            -spread @ matrix[roots:, :roots],
            spread @ constants[roots:],
            spread * np.sqrt(variances[roots:]),
        )

    def _predicted(self, earlier: Components, states: Ints) -> tuple[Components, Floats]:
        """The roots have the earlier ones' columns first. Also returns the sizes of their terms."""
        weights, means, noise = (x[states] for x in self._moves[1])
        means = means + (weights @ earlier.means[:, self._carried, None])[..., 0]
        roots = np.concatenate([weights @ earlier.roots[:, self._carried], noise], axis=2)
        terms = (np.abs(weights) @ earlier.deviations[:, self._carried, None])[..., 0] + np.abs(noise).sum(
            axis=2
        )
        return Components(earlier.log_weights, means, roots), terms

    def _forward(self, readings: Readings, belief: _Belief | None) -> Iterator[_Belief]:
        chain = self._chain
        for t, seen in enumerate(chain.seen(self._discrete(readings), belief is None)):
            progress.report("filtering", t / readings.steps)
            moves = chain.log_start[None] if belief is None else chain.log_move[belief.states]
            logs = moves + chain.log_emissions[seen].sum(axis=0)
            parents, states = np.nonzero(logs > -np.inf)
            if not len(states):
                raise impossible_at(t)
            if belief is None:
                new = Components(np.zeros(len(states)), *(x[states] for x in self._moves[0][1:]))
                terms = new.deviations
            else:
                new, terms = self._predicted(belief.components.take(parents), states)
            new = new._replace(log_weights=new.log_weights + logs[parents, states]).conditioned(
                self._values(readings, t), terms
            )
            log_z = float(np.logaddexp.reduce(finite(new.log_weights)))
            new.log_weights[:] -= log_z
            merged = new.merged(groups := groups_within(self._limit, new.log_weights, states))
            own = np.empty(len(merged.means), np.int64)
            own[groups] = states
            shares = new.log_weights - merged.log_weights[groups]
            yield (belief := _Belief(merged, own, parents, groups, shares, log_z, len(own) == len(states)))

    def _backward(self, belief: _Belief, later: _Belief) -> _Belief:
        """The step of Rauch, Tung and Striebel, from each smoothed component to the filtered ones that it
        merged."""
        own, smoothed = belief.components.take(later.parents), later.components.take(later.groups)
        predicted, terms = self._predicted(own, later.states[later.groups])
        roots = np.concatenate([own.roots, np.zeros_like(own.roots)], axis=2)
        both = Components(
            own.log_weights, np.hstack([predicted.means, own.means]), np.hstack([predicted.roots, roots])
        )
        parts = both.following(smoothed._replace(log_weights=smoothed.log_weights + later.log_shares), terms)
        alive, groups = np.unique(later.parents, return_inverse=True)
        whole = Components(np.full(len(belief.states), -np.inf), *(x.copy() for x in belief.components[1:]))
        for target, values in zip(whole, parts.merged(groups), strict=True):
            target[alive] = values
        return belief._replace(components=whole._replace(log_weights=np.maximum(whole.log_weights, _DEAD)))

    def _discrete(self, readings: Readings) -> Readings:
        position, names = self._slices.discrete.names.positions, self._slices.variables
        return readings._replace(
            columns={position[names[v]]: x for v, x in readings.columns.items() if x.ndim == 1}
        )

    def _values(self, readings: Readings, t: int) -> Floats:
        values = np.full(self._layout.start[-1], np.nan)
        for v, column in readings.columns.items():
            if column.ndim == 2:
                values[self._layout.scalars(self._slices.variables[v])] = column[t]
        return values

    def _found(self, readings: Readings, beliefs: Iterator[_Belief], is_first: bool, task: str) -> Found:
        count = self._layout.start[-1]
        memory.require(
            8.0 * readings.steps * (count**2 + self._chain.size), f"a chain of {readings.steps:,} steps"
        )
        joint, means, covariances = (
            np.empty((readings.steps, *x)) for x in ([self._chain.size], [count], [count] * 2)
        )
        log_z, exact = 0.0, True
        for t, belief in enumerate(beliefs):
            own = belief.components
            weights = wide.exponentials(own.log_weights) * (own.log_weights > _DEAD)
            joint[t] = np.bincount(belief.states, weights, self._chain.size)
            means[t], covariances[t] = collapsed(weights, own.means, own.covariances)
            log_z, exact = log_z + belief.log_z, exact and belief.exact
        method = f"switching Kalman {task}" + f", reduced to {self._limit} components for each state" * (
            not exact
        )
        values = partial(
            self._marginal,
            partial(self._chain.marginal, self._discrete(readings), joint, is_first),
            finite(means),
        )
        return Found(values, log_z, method, partial(self._covariances, finite(covariances)), exact)

    def _marginal(self, discrete: Any, means: Floats, v: int) -> Floats:
        name = self._slices.variables[v]
        if self._slices.sizes[v]:
            return means[:, self._layout.scalars(name)]
        return discrete(self._slices.discrete.names.position(name))

    def _covariances(self, covariances: Floats, v: int) -> Floats:
        own = self._layout.scalars(self._slices.variables[v])
        return covariances[:, own, own]
