"""Decides a formula, counts its solutions, and finds one of them."""

import math
import numbers
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from functools import partial

import numpy as np

from cliquebp._support.arrays import Bools
from cliquebp._support.clock import clock
from cliquebp.errors import EvidenceError, ImpossibleEvidenceError, ModelError, OptionError
from cliquebp.inference.reduce.clauses import Clauses, literals_of
from cliquebp.model.cnf import SatNet, sat_net
from cliquebp.model.evidence import Evidence, Observations, encode
from cliquebp.model.variables import Variables
from cliquebp.sat import encoding
from cliquebp.sat.counting import NOTHING, Count, count
from cliquebp.sat.deciding import Decision, decide
from cliquebp.sat.marginals import posterior
from cliquebp.sat.result import SatResult

# Shares of the time: the most for the verdict and the backbone, and the least that any later job gets.
_DECIDING, _LEAST = 0.7, 0.05


def solve_sat(
    formula: SatNet | Iterable[Iterable[int]], evidence: Observations | None = None, *, seconds: float = 5
) -> SatResult:
    """Whether a formula can be satisfied, in how many ways, one of them, and each variable's marginal.

    ``formula`` is a SAT net or a list of clauses, and ``evidence`` fixes some of its variables. 2-SAT is
    decided, with an assignment and all forced variables, however short the time.
    """
    if not (isinstance(seconds, numbers.Real) and 0 < seconds < math.inf):
        raise OptionError(f"seconds must be a positive number, not {seconds!r}")
    net = _as_sat_net(formula)
    observed = encode(net, evidence)
    if (observed.variables >= net.formula.variables).any():
        raise EvidenceError("evidence can fix the formula's variables, not its clauses")
    return _Job(net, observed, seconds).result()


def _as_sat_net(formula: SatNet | Iterable[Iterable[int]]) -> SatNet:
    if isinstance(formula, SatNet):
        return formula
    if isinstance(getattr(formula, "names", None), Variables):
        raise ModelError("this model is not a formula; load a DIMACS file (.cnf) or give a list of clauses")
    if isinstance(formula, str) or hasattr(formula, "__fspath__"):
        raise ModelError(
            f"expected a formula, not a path; read it first with cliquebp.load({str(formula)!r})"
        )
    return sat_net(formula)


class _Job:
    def __init__(self, net: SatNet, observed: Evidence, seconds: float) -> None:
        self._net, self._observed, self._seconds, self._deadline = net, observed, seconds, clock() + seconds
        self._literals = 2 * net.formula.variables
        self._clauses = encoding.constraints(net, observed.weights[: self._literals])
        self._logs = encoding.log_weights(net, self._clauses.variables)
        self._shown = encoding.shown(net.projection, self._clauses.variables)

    def result(self) -> SatResult:
        net, hard = self._net, None
        try:
            hard = decide(self._clauses, _DECIDING * self._seconds)
            weighed, weighted, plain = self._counts(hard)
        except ImpossibleEvidenceError:
            hard, weighed, weighted, plain = None, None, NOTHING, NOTHING
        satisfiable: bool | None = False
        assignment, forced, has_backbone = None, {}, True
        if hard:
            states = hard.reduced.solution if hard.satisfiable else plain.found.witness
            satisfiable = None if states is None else True
            assignment = (
                None if states is None else self._verified(hard.reduced.expand(literals_of(states)) > 0)
            )
            true, has_backbone = hard.reduced.forced, hard.has_backbone
            if plain.has_marginals and plain.found.exact:
                true, has_backbone = (
                    hard.reduced.expand(plain.found.marginals)[np.arange(len(true)) ^ 1] == 0,
                    True,
                )
            forced = {x // 2 + 1: x % 2 == 1 for x in np.flatnonzero(true[: self._literals]).tolist()}
        found, has_weights = weighted.found, bool(self._logs.any())
        log_solutions = math.log(plain.integer) if plain.integer else plain.found.log_z
        log_weight = found.log_z if has_weights else log_solutions
        return SatResult(
            variables=net.formula.variables,
            clauses=net.formula.size + net.xors.size,
            satisfiable=satisfiable,
            solutions=_exponential(log_solutions) if plain.integer is None else plain.integer,
            log_solutions=log_solutions,
            log_weight=log_weight,
            log_weight_bounds=(not found.exact and found.bounds) or (log_weight, log_weight),
            exact=found.exact,
            converged=found.converged,
            assignment=assignment,
            forced=forced,
            forced_is_complete=has_backbone,
            weighted=has_weights or bool(net.noise.any()),
            has_weights=has_weights,
            projected=net.projection is not None,
            _marginals=partial(posterior, net, self._observed, weighed, weighted, self._left()),
        )

    def _left(self, share: float = 1) -> float:
        return share * max(self._deadline - clock(), _LEAST * self._seconds)

    def _counts(self, hard: Decision) -> tuple[Decision | None, Count, Count]:
        """The formula that the weights leave, if it has a solution; its count; and the plain count."""
        logs, shown = self._logs, self._shown
        if not logs.any():
            return hard, (plain := count(hard, logs, shown, self._left())), plain
        weighed, weighted = None, NOTHING
        ruled_out = np.flatnonzero((logs == -np.inf) & np.repeat(shown, 2))[:, None]
        with suppress(ImpossibleEvidenceError) if len(ruled_out) else nullcontext():
            units = Clauses.of(self._clauses.variables, ruled_out ^ 1)
            decision = decide(self._clauses.extend(units), self._left(0.4)) if units.size else hard
            weighed, weighted = decision, count(decision, logs, shown, self._left(0.85))
        if weighed is hard and hard.satisfiable and weighted.integer:
            return weighed, weighted, weighted
        # The plain count is a side issue here, and must not keep an exact weight waiting for long.
        seconds = min(self._left(), 2 * (clock() - self._deadline + self._seconds) + _LEAST * self._seconds)
        return weighed, weighted, count(hard, np.zeros_like(logs), shown, seconds)

    def _verified(self, holds: Bools) -> dict[int, bool]:
        """The assignment, checked against the clauses as they were given."""
        if not self._clauses.holding(holds).all():
            raise AssertionError("the assignment that was found does not satisfy the formula")
        return dict(enumerate(holds[1 : self._literals : 2].tolist(), 1))


def _exponential(log: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.exp(log))
