"""Gaussian results by name."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from cliquebp._support.arrays import Floats, read_only, row_numbers, take_rows
from cliquebp._support.tabular import counted, printable
from cliquebp.engines.results import PRINTED_ROWS, titled
from cliquebp.errors import DivergenceError, EvidenceError
from cliquebp.inference.continuous.moments import Moments, band_starts, unpacked
from cliquebp.model.evidence import positions
from cliquebp.model.gaussian import GaussianModel, Shape

if TYPE_CHECKING:
    import pandas


class Gaussian:
    """A normal distribution. That of a number gives floats, and that of a vector or a joint arrays."""

    def __init__(
        self, variable: Hashable, mean: Floats, covariance: Callable[[], Floats], shape: Shape
    ) -> None:
        self.variable, self._mean, self._covariance, self._shape = variable, mean, covariance, shape

    def mean(self) -> Any:
        return read_only(self._mean) if self._shape else self._mean.item()

    def variance(self) -> Any:
        """Of each component."""
        return self.covariance().diagonal() if self._shape else self.covariance().item()

    def covariance(self) -> Floats:
        """Always a matrix."""
        return read_only(self._covariance())

    def density(self, points: Any) -> Floats:
        """At each of some numbers, or of vectors along the last axis."""
        from scipy.stats import multivariate_normal

        if not np.all(self.variance()):
            raise EvidenceError(f"{self.variable!r} has a variance of zero, and so no density")
        return multivariate_normal(self._mean, self.covariance(), allow_singular=True).pdf(points)

    def __str__(self) -> str:
        def text(values: Any) -> str:
            numbers = [f"{x + 0:.6g}" for x in np.ravel(values)[:7].tolist()]
            return ", ".join(numbers[:6] + ["..."] * len(numbers[6:]))

        return f"mean {text(self.mean())}  variance {text(self.variance())}"

    def __repr__(self) -> str:
        return f"<Gaussian of {self.variable}: {self}>"


class GaussianPosterior(Mapping[Hashable, Gaussian]):
    """A mapping from each variable to its ``Gaussian``, with the status fields of a ``Posterior``.

    If the run has ``diverged`` there are no numbers, and asking for one raises ``DivergenceError``.
    """

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(
        self, model: GaussianModel, moments: Moments, targets: Sequence[Hashable] | None = None
    ) -> None:
        self.model, self._found = model, moments
        self._targets = None if targets is None else dict.fromkeys(targets)
        self.exact, self.converged, self.diverged = moments.exact, moments.converged, moments.diverged
        self.method, self.residuals, self.iterations = (
            moments.method,
            tuple(moments.residuals),
            len(moments.residuals),
        )

    def __getitem__(self, variable: Hashable) -> Gaussian:
        own, shape = self.model.scalars(variable), self.model.shapes[self.model.names.position(variable)]
        if variable not in self:
            raise EvidenceError(f"{variable!r} was not among the targets of this query")
        return Gaussian(variable, self._moments.means[own], partial(self._covariance, own), shape)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.model.variables if self._targets is None else self._targets)

    def __len__(self) -> int:
        return len(self.model.variables if self._targets is None else self._targets)

    def __contains__(self, variable: object) -> bool:
        return variable in (self.model.names.positions if self._targets is None else self._targets)

    def get(self, variable: Hashable, default: Any = None) -> Any:
        return self[variable] if variable in self else default

    @property
    def log_evidence(self) -> float:
        """The log density of the evidence, or ln Z for a field. An estimate unless ``exact``."""
        return float(self._moments.log_z)

    @property
    def log_evidence_bounds(self) -> tuple[float, float]:
        return (self.log_evidence, self.log_evidence) if self.exact else (-math.inf, math.inf)

    @property
    def means(self) -> Floats:
        """All of this result's means in one array, variable after variable."""
        return read_only(self._moments.means[self._shown])

    @property
    def variances(self) -> Floats:
        """In the order of ``means``."""
        return read_only(self._moments.bands()[self._band_start[:-1][self._shown]])

    def joint(self, variables: Sequence[Hashable]) -> Gaussian:
        """The components of these variables as one vector, in the order given."""
        chosen = np.array(positions(self.model, variables), np.int64)
        if (joint := self._moments.joint) is None:
            raise EvidenceError("loopy BP has no covariances between Gaussian variables; use JunctionTree")
        scalars = take_rows(self.model.start, chosen)[1]
        names = tuple(self.model.variables[v] for v in chosen)
        return Gaussian(
            names, self._moments.means[scalars], partial(np.asarray, joint(scalars)), scalars.shape
        )

    def to_frame(self) -> "pandas.DataFrame":
        """The columns ``variable``, ``component``, ``mean`` and ``variance``."""
        import pandas

        owner = row_numbers(self.model.start)[self._shown]
        names = pandas.Series([self.model.variables[v] for v in owner.tolist()], dtype=object)
        component = np.arange(self.model.start[-1])[self._shown] - self.model.start[owner]
        return pandas.DataFrame(
            {"variable": names, "component": component, "mean": self.means, "variance": self.variances}
        )

    @property
    def summary(self) -> str:
        """One line that says how far the result can be trusted."""
        sweeps = counted(self.iterations, "sweep")
        if self.diverged:
            return f"DIVERGED ({self.method}) after {sweeps}; there are no means or variances"
        if self.exact:
            verdict = f"Exact ({self.method})"
        elif self.converged:
            verdict = f"Converged means, approximate variances ({self.method}), after {sweeps}"
        else:
            verdict = f"Approximate ({self.method}), NOT CONVERGED after {sweeps}"
        return f"{verdict}; log evidence {round(self.log_evidence, 10) + 0:.6g}"

    def to_text(self, limit: int | None = None) -> str:
        """The summary and a line for each variable, or for the first ``limit``."""
        if self.diverged:
            return self.summary
        return titled(
            self.summary, [(printable(name), str(self[name])) for name in islice(self, limit)], len(self)
        )

    def __repr__(self) -> str:
        return self.to_text(PRINTED_ROWS)

    @property
    def _moments(self) -> Moments:
        if self.diverged:
            raise DivergenceError
        return self._found

    @cached_property
    def _band_start(self) -> Any:
        return band_starts(self.model.start)

    @cached_property
    def _shown(self) -> Any:
        if self._targets is None:
            return slice(None)
        return take_rows(self.model.start, np.array(positions(self.model, list(self._targets)), np.int64))[1]

    def _covariance(self, own: slice) -> Floats:
        bands = self._moments.bands()[self._band_start[own.start] : self._band_start[own.stop]]
        return unpacked(bands, own.stop - own.start)
