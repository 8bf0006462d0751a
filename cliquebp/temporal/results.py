"""Results over time, by name."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from cliquebp._support.arrays import Floats, read_only
from cliquebp._support.tabular import counted, printable
from cliquebp.engines.gaussian.results import Gaussian
from cliquebp.engines.results import Marginal, titled
from cliquebp.errors import EvidenceError
from cliquebp.model.slices import Slices

if TYPE_CHECKING:
    import pandas

Value = TypeVar("Value")


@dataclass
class Found:
    """What a method finds. For a variable's position, ``values`` gives a row for each step: probabilities or
    means, or on a path a state's position. ``covariances`` gives a matrix for each step."""

    values: Callable[[int], np.ndarray]
    log_z: float
    method: str
    covariances: Callable[[int], Floats] | None = None
    exact: bool = True
    converged: bool = True
    effective: Floats | None = None  # The effective number of particles at each step.

    def add(self, step: "Found") -> None:
        """Count one more step of a filter into the log evidence and the status."""
        self.method = step.method if self.exact or not step.exact else self.method
        self.log_z += step.log_z
        self.exact, self.converged = self.exact and step.exact, self.converged and step.converged


class _Result(Mapping[Hashable, Value]):
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, slices: Slices, found: Found, shown: tuple[Hashable, ...] | None = None) -> None:
        self._slices, self._found, self._shown = slices, found, slices.variables if shown is None else shown
        self.exact, self.converged, self.method = found.exact, found.converged, found.method
        self.effective_sample_size: Any = found.effective

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._shown)

    def __len__(self) -> int:
        return len(self._shown)

    def __contains__(self, variable: object) -> bool:
        return variable in self._shown

    def get(self, variable: Hashable, default: Any = None) -> Any:
        return self[variable] if variable in self else default

    def _position(self, variable: Hashable) -> int:
        v = self._slices.names.position(variable)
        if variable not in self._shown:
            raise EvidenceError(f"{variable!r} was not among the variables of this query")
        return v

    def _summary(self, score: str) -> str:
        verdict = f"{'Exact' if self.exact else 'Approximate'} ({self.method})"
        if self._found.effective is not None:
            verdict += f", least effective sample size {self._found.effective.min():.0f}"
        verdict += "" if self.converged else ", NOT CONVERGED"
        return f"{verdict}; {score} {round(self._found.log_z, 10) + 0:.6g}"


class DynamicPosterior(_Result["pandas.DataFrame"]):
    """For each variable a frame with a row for each step: its states' probabilities, or its components'
    means."""

    def __init__(self, slices: Slices, found: Found, index: "pandas.Index") -> None:
        super().__init__(slices, found)
        self.index, self.log_evidence = index, float(found.log_z)

    def __getitem__(self, variable: Hashable) -> "pandas.DataFrame":
        import pandas

        v = self._position(variable)
        labels = range(size) if (size := self._slices.sizes[v]) else self._slices.discrete.states(variable)
        columns = pandas.Index(labels, dtype=object, tupleize_cols=False)
        return pandas.DataFrame(self._found.values(v), self.index, columns, copy=bool(size))

    def mean(self, variable: Hashable) -> Floats:
        """Steps × components."""
        return read_only(self._found.values(self._continuous(variable)))

    def covariance(self, variable: Hashable) -> Floats:
        """Steps × components × components."""
        v = self._continuous(variable)
        assert self._found.covariances
        return read_only(self._found.covariances(v))

    def variance(self, variable: Hashable) -> Floats:
        """Steps × components."""
        return self.covariance(variable).diagonal(axis1=1, axis2=2)

    def to_frame(self, variables: list[Hashable] | None = None) -> "pandas.DataFrame":
        """A column ``variable=state`` for each probability, and ``mean(x)`` and ``variance(x)`` for each
        number."""
        import pandas

        parts = []
        for name in self if variables is None else variables:
            if size := self._slices.sizes[self._position(name)]:
                labels = [
                    f"{what}({label})" for what in ("mean", "variance") for label in _components(name, size)
                ]
                parts.append(
                    pandas.DataFrame(np.hstack([self.mean(name), self.variance(name)]), self.index, labels)
                )
            else:
                parts.append(self[name].add_prefix(f"{name}="))
        return pandas.concat(parts, axis=1)

    @property
    def summary(self) -> str:
        """One line that says how far the result can be trusted."""
        return self._summary("log evidence")

    def __repr__(self) -> str:
        return f"<{counted(len(self.index), 'step')} of {counted(len(self), 'variable')}. {self.summary}>"

    def _continuous(self, variable: Hashable) -> int:
        if not self._slices.sizes[v := self._position(variable)]:
            raise EvidenceError(f"{variable!r} is discrete; index the result by it for its probabilities")
        return v


class Path(_Result[Any]):
    """For each variable a series of states or numbers, or a frame of a vector's components.

    ``log_probability`` is that of the path and the readings together, or the log of their density.
    """

    def __init__(
        self, slices: Slices, found: Found, index: "pandas.Index", shown: tuple[Hashable, ...]
    ) -> None:
        super().__init__(slices, found, shown)
        self.index, self.log_probability = index, float(found.log_z)

    def __getitem__(self, variable: Hashable) -> Any:
        import pandas

        values = self._found.values(v := self._position(variable))
        if (size := self._slices.sizes[v]) > 1:
            return pandas.DataFrame(values, self.index, _components(variable, size))
        if size:
            return pandas.Series(values[:, 0], self.index, name=variable)
        states = self._slices.discrete.states(variable)
        labels = pandas.Series(states, dtype=None if len(set(map(type, states))) == 1 else object)
        return pandas.Series(labels.array.take(values), self.index, labels.dtype, variable, copy=False)

    def to_frame(self, variables: list[Hashable] | None = None) -> "pandas.DataFrame":
        import pandas

        parts = [self[name] for name in variables or self]
        return pandas.concat(parts, axis=1) if parts else pandas.DataFrame(index=self.index)

    @property
    def summary(self) -> str:
        return self._summary("log probability")

    def __repr__(self) -> str:
        return f"<A path of {counted(len(self.index), 'step')}. {self.summary}>"


class Present(_Result[Marginal | Gaussian]):
    """Each variable's ``Marginal`` or ``Gaussian`` at one step. ``log_evidence`` is of all readings so far.

    For a mixture or for particles, the ``Gaussian`` is the one with their mean and covariance.
    """

    def __init__(self, slices: Slices, found: Found) -> None:
        super().__init__(slices, found)
        self.log_evidence = float(found.log_z)
        self.effective_sample_size = None if found.effective is None else found.effective.item()

    def __getitem__(self, variable: Hashable) -> Marginal | Gaussian:
        values = read_only(self._found.values(v := self._position(variable))[0])
        if not self._slices.sizes[v]:
            return Marginal(variable, self._slices.discrete.states(variable), values)
        assert self._found.covariances
        return Gaussian(variable, values, self._found.covariances(v)[0].copy, self._slices.shapes[v])

    def __repr__(self) -> str:
        rows = [(printable(name), str(marginal)) for name, marginal in self.items()]
        return titled(self._summary("log evidence"), list(rows), len(rows))


def _components(name: Hashable, size: int) -> list[str]:
    return [f"{name}[{i}]" for i in range(size)] if size > 1 else [str(name)]
