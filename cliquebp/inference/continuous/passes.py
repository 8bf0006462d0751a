"""The two passes over a Gaussian junction tree.

On the way in, a cluster multiplies its factors and its children's messages, and marginalizes. It keeps its
belief divided by that message: its conditionals. On the way out it multiplies them by its separator's
marginal.
"""

import math
from typing import NamedTuple

from cliquebp._support.arrays import Floats, Ints
from cliquebp._support.jit import Pointer, at, inlined, kernel
from cliquebp.inference.continuous.dense import copy, eliminate, extend_covariance, extend_mean, fill
from cliquebp.inference.continuous.equations import EMPTY, Limits, absorb, clear, log_density
from cliquebp.inference.continuous.tree import Tree
from cliquebp.model.gaussian import Equations

# A precision that elimination has brought down to this share of itself is rounding error.
SINGULAR = 1e-13


class Scratch(NamedTuple):
    """``place`` has an entry for each scalar. The rest have room for the stack, or for the widest cluster."""

    place: Ints
    stack: Floats
    front: Floats
    row: Floats
    spare: Floats


class Information(NamedTuple):
    """exp(h·x − ½ x·Jx), with the rows of J as a ragged array."""

    start: Ints
    scalars: Ints
    precisions: Floats
    potential: Floats


@inlined
def _enter(tree: Tree, c: int, place: Ints) -> tuple[Pointer, int]:
    """A cluster's scalars and their number. Overwrites ``place`` with their positions."""
    scalars, size = at(tree.scalars, tree.start[c]), tree.start[c + 1] - tree.start[c]
    for i in range(size):
        place[scalars[i]] = i
    return scalars, size


@inlined
def _separator(tree: Tree, c: int, stack: Floats) -> tuple[Pointer, int, Pointer]:
    first = tree.start[c] + tree.pivots[c]
    return at(tree.scalars, first), tree.start[c + 1] - first, at(stack, tree.stacked[c])


@inlined
def _push(tree: Tree, c: int, size: int, scratch: Scratch) -> None:
    _, shared, message = _separator(tree, c, scratch.stack)
    for i in range(shared):
        corner = (size - shared + i) * (size + 2)
        copy(at(message, i * (shared + 2)), at(scratch.front, corner), shared + 1 - i)


@kernel
def collect_information(
    tree: Tree, clusters: Ints, field: Information, scratch: Scratch, kept: Floats
) -> int:
    """Overwrites these clusters' conditionals in ``kept``. Returns a scalar with no precision left, or -1."""
    front, place, least = at(scratch.front, 0), at(scratch.place, 0), at(scratch.spare, 0)
    for c in clusters:
        scalars, size = _enter(tree, c, scratch.place)
        fill(front, size * (size + 1), 0.0)
        for p in range(tree.pivots[c]):
            row = at(front, p * (size + 1))
            for k in range(field.start[scalars[p]], field.start[scalars[p] + 1]):
                q = place[field.scalars[k]]
                if q < size and scalars[q] == field.scalars[k]:  # Otherwise a cluster below has taken it.
                    row[q] = field.precisions[k]
            row[size], least[p] = field.potential[scalars[p]], SINGULAR * row[p]
        child = tree.child[c]
        while child >= 0:
            theirs, shared, message = _separator(tree, child, scratch.stack)
            for i in range(shared):
                row, source = at(front, place[theirs[i]] * (size + 1)), at(message, i * (shared + 1))
                for j in range(i, shared):
                    row[place[theirs[j]]] += source[j]
                row[size] += source[shared]
            child = tree.sibling[child]
        flat = eliminate(front, size, tree.pivots[c], at(kept, tree.stored[c]), least, at(scratch.row, 0))
        if flat >= 0:
            return scalars[flat]
        _push(tree, c, size, scratch)
    return -1


@kernel
def collect_equations(
    tree: Tree,
    clusters: Ints,
    net: Equations,
    homes: tuple[Ints, Ints],
    readings: tuple[Floats, Floats],
    scratch: Scratch,
    kept: Floats,
    limits: Limits,
) -> tuple[float, bool]:
    """Overwrites these clusters' conditionals in ``kept``. Returns their share of the log evidence, and
    whether an exact equation told nothing new.

    ``homes`` lists each cluster's equations. ``readings`` are values, and the variances of their noise.
    """
    front, row, tape, place = at(scratch.front, 0), at(scratch.row, 0), at(scratch.spare, 0), scratch.place
    total, determined = 0.0, False
    for c in clusters:
        scalars, size = _enter(tree, c, place)
        clear(front, size)
        for p in range(tree.pivots[c]):
            if not math.isnan(readings[0][scalars[p]]):
                fill(at(front, p * (size + 1)), size, 0.0)
                front[p * (size + 1) + size] = readings[0][scalars[p]]
                front[p * (size + 2)] = readings[1][scalars[p]]
        for k in range(homes[0][c], homes[0][c + 1]):
            e = homes[1][k]
            fill(row, size, 0.0)
            row[size] = net.constants[e]
            for slot in range(net.start[e], net.start[e + 1]):
                row[place[net.scalars[slot]]] = net.weights[slot]
            log_scale, variance, _ = absorb(front, size, row, net.variances[e], tape, limits)
            total += log_density(log_scale, variance, row[size])
            determined |= variance == 0
        child = tree.child[c]
        while child >= 0:
            theirs, shared, message = _separator(tree, child, scratch.stack)
            for i in range(shared):
                source = at(message, i * (shared + 1))
                if source[i] != EMPTY:
                    fill(row, size, 0.0)
                    row[place[theirs[i]]], row[size] = 1.0, source[shared]
                    for j in range(i + 1, shared):
                        row[place[theirs[j]]] = source[j]
                    log_scale, variance, _ = absorb(front, size, row, source[i], tape, limits)
                    total += log_density(log_scale, variance, row[size])
                    determined |= variance == 0
            child = tree.sibling[child]
        copy(at(kept, tree.stored[c]), front, tree.pivots[c] * (size + 1))
        _push(tree, c, size, scratch)
    return total, determined


@kernel
def distribute_means(tree: Tree, clusters: Ints, kept: Floats, local: Floats, means: Floats) -> None:
    """Overwrites ``local``, and the means of the scalars that these clusters eliminate."""
    for c in clusters:
        scalars, size = at(tree.scalars, tree.start[c]), tree.start[c + 1] - tree.start[c]
        for i in range(tree.pivots[c], size):
            local[i] = means[scalars[i]]
        extend_mean(at(local, 0), size, tree.pivots[c], at(kept, tree.stored[c]))
        for p in range(tree.pivots[c]):
            means[scalars[p]] = local[p]


@kernel
def distribute_covariances(
    tree: Tree, clusters: Ints, kept: Floats, scratch: Scratch, band_start: Ints, bands: Floats
) -> None:
    """Overwrites the ``bands`` of the scalars that these clusters eliminate."""
    front, place = at(scratch.front, 0), at(scratch.place, 0)
    for c in clusters:
        scalars, size = _enter(tree, c, scratch.place)
        _, shared, message = _separator(tree, c, scratch.stack)
        pivots = size - shared
        for i in range(shared):
            copy(at(front, (pivots + i) * size + pivots), at(message, i * shared), shared)
        extend_covariance(front, size, pivots, at(kept, tree.stored[c]), at(scratch.row, 0))
        for p in range(pivots):
            first = band_start[scalars[p]]
            copy(at(bands, first), at(front, p * (size + 1)), band_start[scalars[p] + 1] - first)
        child = tree.child[c]
        while child >= 0:
            theirs, shared, message = _separator(tree, child, scratch.stack)
            for i in range(shared):
                source = at(front, place[theirs[i]] * size)
                for j in range(shared):
                    message[i * shared + j] = source[place[theirs[j]]]
            child = tree.sibling[child]


@kernel
def term_sizes(tree: Tree, kept: Floats, sizes: Floats, sums: Floats) -> None:
    """Overwrites ``sums`` with Σ |R_pq| size_q for each scalar p."""
    for c in range(len(tree.order)):
        scalars, size = at(tree.scalars, tree.start[c]), tree.start[c + 1] - tree.start[c]
        for p in range(tree.pivots[c]):
            total, row = 0.0, at(kept, tree.stored[c] + p * (size + 1))
            for q in range(p + 1, size):
                total += abs(row[q]) * sizes[scalars[q]]
            sums[scalars[p]] = total


@kernel
def as_noise(tree: Tree, kept: Floats, weights: Floats) -> None:
    """Overwrites the ``weights`` of a sum of scalars with its weights on each conditional's own noise."""
    for k in range(len(tree.order)):
        c = tree.order[k]
        scalars, size = at(tree.scalars, tree.start[c]), tree.start[c + 1] - tree.start[c]
        for p in range(tree.pivots[c]):
            weight, row = weights[scalars[p]], at(kept, tree.stored[c] + p * (size + 1))
            for q in range(p + 1, size if weight != 0 else 0):
                weights[scalars[q]] -= weight * row[q]
