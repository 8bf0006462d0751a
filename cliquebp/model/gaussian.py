"""Gaussian nets and fields. A vector's components are *scalars*, numbered variable after variable."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cliquebp._support.arrays import Floats, Ints, ragged, starts
from cliquebp.errors import EvidenceError, ModelError
from cliquebp.model.evidence import Observations, entries
from cliquebp.model.nets import node_list, parents_first, scope_of
from cliquebp.model.variables import Variables, is_missing

Shape = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class GaussianNode:
    """x = ``mean`` + Σ weight @ parent + noise of this ``covariance``, which may be singular or zero.

    ``parents`` maps each parent to its weight. A number stands for itself in every component of a mean, and
    for a multiple of the identity as a covariance or a weight. A vector as a covariance is its diagonal.
    """

    name: Hashable
    mean: ArrayLike = 0.0
    covariance: ArrayLike = 1.0
    parents: Mapping[Any, ArrayLike] = field(default_factory=dict)


class Equations(NamedTuple):
    """Sparse rows, each of which says that Σ weight · scalar = ``constant`` + noise of this ``variance``."""

    start: Ints
    scalars: Ints
    weights: Floats
    constants: Floats
    variances: Floats


class GaussianModel:
    """Named variables, each a number, with the shape ``()``, or a vector."""

    names: Variables
    shapes: list[Shape]
    start: Ints  # Each variable's first scalar.

    @property
    def variables(self) -> tuple[Hashable, ...]:
        return self.names.names

    def scalars(self, variable: Hashable) -> slice:
        v = self.names.position(variable)
        return slice(self.start.item(v), self.start.item(v + 1))

    def scopes(self) -> tuple[Ints, Ints]:
        """The variables of each factor, as a ragged array."""
        raise NotImplementedError

    def readings(self, evidence: Observations | None) -> Floats:
        """The value of each scalar, or NaN where it is unobserved."""
        values = np.full(self.start[-1], np.nan)
        for name, given in entries(evidence, "evidence"):
            own = self.scalars(name)
            if not is_missing(given):
                values[own] = as_readings(name, [given], own.stop - own.start)[0]
        return values

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self.names):,} variables>"


class GaussianNet(GaussianModel):
    """A linear Gaussian Bayes net, from its nodes in any order.

    The density is that of the noise of ``equations``, one for each scalar, times exp(``log_scale``).
    """

    def __init__(self, nodes: Iterable[GaussianNode]) -> None:
        given = node_list(nodes)
        for node in given:
            if not isinstance(node, GaussianNode):
                raise ModelError(f"a Gaussian net is built from GaussianNodes, not {type(node).__name__}")
            if not isinstance(node.parents, Mapping):
                raise ModelError(f"{node.name!r}: give its parents as a mapping from each to its weight")
        self.names = Variables.continuous(node.name for node in given)
        parents = [scope_of(self.names, node.parents, repr(node.name)) for node in given]
        self._families = ragged([[*own, v] for v, own in enumerate(parents)])
        self.order = parents_first(self.names, dict(enumerate(parents)))
        self._nodes, self.shapes = given, [()] * len(given)
        for v in self.order:
            given[v], self.shapes[v] = _resolved(given[v], [self.shapes[u] for u in parents[v]])
        self.start = starts([math.prod(shape) for shape in self.shapes])
        self.equations, self.log_scale = self._equations(parents)

    def nodes(self) -> list[GaussianNode]:
        """Nodes from which this net can be built again."""
        return [
            GaussianNode(node.name, np.reshape(node.mean, shape), node.covariance, dict(node.parents))
            for node, shape in zip(self._nodes, self.shapes, strict=True)
        ]

    def scopes(self) -> tuple[Ints, Ints]:
        return self._families

    def _equations(self, parents: list[list[int]]) -> tuple[Equations, float]:
        bounds, scalars, lengths, parts, log_scale = self.start.tolist(), [], [], [], 0.0
        for v, node in enumerate(self._nodes):
            basis, variances, log_determinant = _decorrelated(node.name, np.asarray(node.covariance))
            family = [s for u in (*parents[v], v) for s in range(bounds[u], bounds[u + 1])]
            scalars += family * len(basis)
            lengths += [len(family)] * len(basis)
            weights = np.concatenate(
                [*(-basis @ np.asarray(weight) for weight in node.parents.values()), basis], axis=1
            )
            parts.append((weights.ravel(), basis @ np.asarray(node.mean), variances))
            log_scale += log_determinant
        columns = map(np.concatenate, zip(*parts, strict=True))
        return Equations(starts(lengths), np.array(scalars, np.int64), *columns), log_scale


class GaussianField(GaussianModel):
    """The weight exp(h·x − ½ x·Jx) over the variables 0, 1, ..., for a sparse or dense ``precision`` J and a
    ``potential`` h. The mean is the solution of Jx = h."""

    def __init__(self, precision: Any, potential: ArrayLike) -> None:
        from scipy import sparse

        if not sparse.issparse(precision):
            precision = _numbers(precision, "the precision")
        if len(shape := precision.shape) != 2 or shape[0] != shape[1] or not shape[0]:
            raise ModelError(f"the precision must be a square matrix, not of shape {shape}")
        matrix = sparse.csr_array(precision)
        matrix.data = _numbers(matrix.data, "the precision")
        self.potential = _numbers(potential, "the potential")
        if self.potential.shape != shape[:1]:
            raise ModelError(f"the potential has shape {self.potential.shape}, not {shape[:1]}")
        if (diagonal := matrix.diagonal()).min() <= 0:
            v = diagonal.argmin()
            raise ModelError(f"the precision is not positive definite: variable {v} has {diagonal[v]:g}")
        gap = (matrix - (transpose := matrix.T.tocsr())).tocoo()
        if (lopsided := np.abs(gap.data) > 1e-8 * np.sqrt(diagonal[gap.row] * diagonal[gap.col])).any():
            k = lopsided.argmax()
            raise ModelError(f"the precision is not symmetric at variables {gap.row[k]} and {gap.col[k]}")
        self.precision = (matrix + transpose) / 2
        self.names, self.shapes = Variables(range(shape[0]), [()] * shape[0]), [()] * shape[0]
        self.start = np.arange(shape[0] + 1)

    def scopes(self) -> tuple[Ints, Ints]:
        return self._pairs

    @cached_property
    def _pairs(self) -> tuple[Ints, Ints]:
        matrix = self.precision.tocoo()
        upper = matrix.row < matrix.col
        members = np.column_stack([matrix.row[upper], matrix.col[upper]]).astype(np.int64).ravel()
        return np.arange(0, len(members) + 1, 2), members


def as_readings(name: Hashable, given: Any, size: int) -> Floats:
    """A row of ``size`` numbers for each of several readings of a variable. NaN is unobserved."""
    try:
        values = np.asarray(given)
        if values.dtype.kind in "cmM":
            raise TypeError(f"they are of type {values.dtype}")
        values = values.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise EvidenceError(f"the readings of {name!r} must be real numbers ({error})") from None
    if values.shape[1:] != (size,) and (values.ndim, size) != (1, 1):
        wanted = "one number" if size == 1 else f"{size} numbers"
        raise EvidenceError(f"a reading of {name!r} is {wanted}, not of shape {values.shape[1:]}")
    if np.isinf(values).any():
        raise EvidenceError(f"a reading of {name!r} is infinite; NaN stands for a missing one")
    return values.reshape(len(values), size)


def _numbers(given: Any, owner: str) -> Floats:
    """A copy that cannot be changed."""
    try:
        values = np.asarray(given).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise ModelError(f"{owner} must be a real number or an array of them") from None
    if not np.isfinite(values).all():
        raise ModelError(f"{owner} must be finite")
    values.flags.writeable = False
    return values


def _resolved(node: GaussianNode, parents: list[Shape]) -> tuple[GaussianNode, Shape]:
    """The node with a vector for its mean and matrices for the rest, and its shape."""
    owner = repr(node.name)
    mean = _numbers(node.mean, f"{owner}: the mean")
    covariance = _numbers(node.covariance, f"{owner}: the covariance")
    weights = {name: _numbers(x, f"{owner}: the weight of {name!r}") for name, x in node.parents.items()}
    pairs = list(zip(weights.values(), parents, strict=True))
    # A vector as a weight is a row for a parent that is a vector, and a column for one that is a number.
    clues = [mean.shape[:1], covariance.shape[:1]]
    clues += [own if x.ndim == 0 else x.shape[:1] if x.ndim > len(own) else () for x, own in pairs]
    shape = next(filter(None, clues), ())
    if not (size := math.prod(shape)):
        raise ModelError(f"{owner} has no components")

    def matrix(values: Floats, columns: int, what: str) -> Floats:
        if values.ndim == 0 and columns == size:
            values = values * np.eye(size)
        elif values.shape == (size * columns,) and 1 in (size, columns):
            values = values.reshape(size, columns)
        if values.shape != (size, columns):
            raise ModelError(f"{owner}: {what} has shape {values.shape}, not {(size, columns)}")
        values.flags.writeable = False
        return values

    if mean.ndim > 1:
        raise ModelError(f"{owner}: the mean has shape {mean.shape}, and must be a number or a vector")
    covariance = matrix(
        np.diag(covariance) if covariance.shape == (size,) else covariance, size, "the covariance"
    )
    for name, (values, own) in zip(weights, pairs, strict=True):
        weights[name] = matrix(values, math.prod(own), f"the weight of {name!r}")
    return GaussianNode(node.name, np.broadcast_to(mean, size), covariance, weights), shape


def _decorrelated(name: Hashable, covariance: Floats) -> tuple[Floats, Floats, float]:
    """B such that B @ noise has independent components, their variances, and ln |det B|."""
    diagonal, size = covariance.diagonal(), len(covariance)
    fault = f"{name!r}: the covariance is not positive semi-definite"
    if diagonal.min() < 0:
        raise ModelError(f"{fault}; it has the variance {diagonal.min():g}")
    if size == 1 or np.count_nonzero(covariance) == np.count_nonzero(diagonal):
        return np.eye(size), diagonal, 0.0
    # In units of each component's deviation, so that a small variance beside a large one is no rounding
    # error.
    scale = np.sqrt(np.where(diagonal > 0, diagonal, 1))
    correlation = covariance / np.outer(scale, scale)
    if np.abs(correlation - correlation.T).max() > 1e-8:
        raise ModelError(f"{name!r}: the covariance is not symmetric")
    variances, directions = np.linalg.eigh((correlation + correlation.T) / 2)
    if variances[0] < -1e-10 or covariance[diagonal == 0].any():
        raise ModelError(fault)
    variances[variances < 1e-15 * size * variances[-1]] = 0
    return directions.T / scale, variances, -float(np.log(scale).sum())
