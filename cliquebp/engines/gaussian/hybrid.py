"""Exact inference in a hybrid net: a Gaussian junction tree for each state of its switches."""

import math
from collections.abc import Hashable, Iterator, Mapping
from itertools import islice, product
from typing import Any

import numpy as np

from cliquebp._support import progress
from cliquebp._support.arrays import Floats, read_only
from cliquebp._support.tabular import counted, printable
from cliquebp.engines.base import Engine
from cliquebp.engines.gaussian.engines import InferOnly
from cliquebp.engines.gaussian.results import Gaussian, GaussianPosterior
from cliquebp.engines.results import PRINTED_ROWS, Marginal, Posterior, titled
from cliquebp.errors import EvidenceError, ImpossibleEvidenceError, TooLargeError
from cliquebp.inference.continuous.exact import GaussianTree
from cliquebp.inference.continuous.mixtures import DETERMINED, collapsed
from cliquebp.kernel.arithmetic import wide
from cliquebp.model.evidence import Observations, entries
from cliquebp.model.gaussian import Shape
from cliquebp.model.hybrid import HybridNet

MOST_COMPONENTS = 4096


class Mixture(Gaussian):
    """``weights``, ``means`` and ``covariances`` have an entry for each component. The methods give the
    moments of the whole."""

    def __init__(
        self, variable: Hashable, weights: Floats, means: Floats, covariances: Floats, shape: Shape
    ) -> None:
        mean, covariance = collapsed(weights, means, covariances)
        super().__init__(variable, mean, covariance.copy, shape)
        self.weights, self.means, self.covariances = map(read_only, (weights, means, covariances))

    def components(self) -> list[tuple[float, Gaussian]]:
        parts = zip(self.weights.tolist(), self.means, self.covariances, strict=True)
        return [(weight, Gaussian(self.variable, m, c.copy, self._shape)) for weight, m, c in parts]

    def density(self, points: Any) -> Floats:
        return np.sum([weight * part.density(points) for weight, part in self.components()], axis=0)

    def __repr__(self) -> str:
        return f"<Mixture of {self.variable}, {counted(len(self.weights), 'component')}: {self}>"


class HybridPosterior(Mapping[Hashable, Marginal | Mixture]):
    """A ``Marginal`` for each discrete variable, and a ``Mixture`` for each Gaussian one."""

    __eq__, __hash__ = object.__eq__, object.__hash__
    exact = converged = True

    def __init__(self, model: HybridNet, parts: list[tuple[Posterior, GaussianPosterior]]) -> None:
        logs = np.array([discrete.log_evidence + gaussian.log_evidence for discrete, gaussian in parts])
        self.model, self._parts, self.log_evidence = model, parts, float(np.logaddexp.reduce(logs))
        self._weights = wide.normalized(logs)
        self.method = f"junction tree, {counted(len(parts), 'component')}"

    def __getitem__(self, variable: Hashable) -> Marginal | Mixture:
        if states := self.model.names.states[self.model.names.position(variable)]:
            rows = np.array([discrete[variable].values for discrete, _ in self._parts])
            values = self._weights @ rows
            return Marginal(
                variable, states, read_only(wide.with_zeros_of(rows.max(axis=0), values / values.sum()))
            )
        own = [gaussian[variable] for _, gaussian in self._parts]
        means, covariances = (
            np.array([np.ravel(x.mean()) for x in own]),
            np.array([x.covariance() for x in own]),
        )
        return Mixture(variable, self._weights, means, covariances, np.shape(own[0].mean()))

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.model.variables)

    def __len__(self) -> int:
        return len(self.model.variables)

    def __contains__(self, variable: object) -> bool:
        return variable in self.model.names.positions

    def get(self, variable: Hashable, default: Any = None) -> Any:
        return self[variable] if variable in self else default

    @property
    def summary(self) -> str:
        return f"Exact ({self.method}); log evidence {round(self.log_evidence, 10) + 0:.6g}"

    def __repr__(self) -> str:
        return titled(
            self.summary, [(printable(x), str(self[x])) for x in islice(self, PRINTED_ROWS)], len(self)
        )


class HybridJunctionTree(InferOnly):
    """``discrete`` is an exact engine on the net's discrete part."""

    def __init__(self, model: HybridNet, discrete: Engine) -> None:
        self.model, self._discrete = model, discrete

    def infer(self, evidence: Observations | None = None) -> HybridPosterior:
        model, given = self.model, dict(entries(evidence, "evidence"))
        states = {
            name: given.pop(name) for name in list(given) if model.names.states[model.names.position(name)]
        }
        readings, before = (
            model.continuous.readings(given),
            self._discrete.infer(states, targets=model.switches),
        )
        possible = [[state for state, p in before[name].items() if p > 0] for name in model.switches]
        if (count := math.prod(map(len, possible))) > MOST_COMPONENTS:
            reason = f"the mixture has {count:,} components, and the limit is {MOST_COMPONENTS:,}"
            raise TooLargeError(reason, "over time, a DynamicNet reduces their number")
        parts = []
        for number, chosen in enumerate(product(*possible)):
            progress.report("propagating", number / count)
            case = dict(zip(model.switches, chosen, strict=True))
            try:
                discrete = self._discrete.infer(states | case)
                moments = GaussianTree(net := model.given(case)).solve(readings)
            except ImpossibleEvidenceError:
                continue
            parts.append((discrete, GaussianPosterior(net, moments), moments.determined))
        if not parts:
            raise ImpossibleEvidenceError
        if len(parts) > 1 and any(part[2] for part in parts):
            raise EvidenceError(DETERMINED)
        return HybridPosterior(model, [part[:2] for part in parts])

    def __repr__(self) -> str:
        return f"<HybridJunctionTree on {self.model!r}>"
