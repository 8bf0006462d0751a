"""The Bayes net of a formula in conjunctive normal form, which may have XORs, weights and a projection."""

import operator
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from cliquebp._support import memory
from cliquebp._support.arrays import Floats, Ints
from cliquebp.errors import ModelError
from cliquebp.model.formula_tables import clause_tables, xor_tables
from cliquebp.model.formulas import Formula, check_literals, highest, integers, normal_clauses, normal_xors
from cliquebp.model.nets import BayesNet
from cliquebp.model.variables import Variables

Chances = ArrayLike | Mapping[int, float]

_BYTES_PER_NODE = 400


class SatNet(BayesNet):
    """The net of a formula: a root for each variable, and a hidden node, observed true, for each constraint.

    ``formula`` is in normal form: it has no tautology, and a clause has each of its variables once, in rising
    order. ``noise`` has an entry for each of its clauses, and ``priors`` for each variable.

    A row of ``xors`` says that an odd number of its literals is true. It too has each variable once, in
    rising order, and only its first literal can be negative. An empty row is a contradiction.

    ``weights`` has the weights of (false, true) for each variable, and the roots' tables are these rows
    normalised: ln(weighted count) = log_evidence + Σ ln(row sum). ``projection`` has, in rising order, the
    variables that a count is projected on. It does not change the net.
    """

    formula: Formula
    xors: Formula
    weights: Floats | None
    projection: Ints | None
    priors: Floats
    noise: Floats

    @classmethod
    def from_formula(
        cls,
        formula: Formula,
        priors: Chances | None = None,
        noise: Chances = 0.0,
        weights: Floats | None = None,
        xors: Formula | None = None,
        projection: Ints | None = None,
    ) -> Self:
        """The net of any formula, in normal form or not. The options are those of ``sat_net``, as arrays."""
        roots, clauses = formula.variables, formula.size
        xors = (Formula.of([]) if xors is None else xors)._replace(variables=roots)
        _check(formula, xors, projection)
        if priors is not None:
            if weights is not None:
                raise ModelError("give priors or weights, not both")
            true = _chances(priors, roots, 0.5, "priors", "variable")
            chances = weights = np.column_stack([1 - true, true])
        else:
            chances = np.broadcast_to(0.5, (roots, 2)) if weights is None else _normalized(weights)
        noise = _chances(noise, clauses, 0.0, "noise", "clause")
        (formula, tautologies), xors = normal_clauses(formula), normal_xors(xors)
        # A tautology stays, as a node without parents that is true for certain.
        cpts, gates = clause_tables(formula, chances, np.where(tautologies, 1.0, noise))
        chains, chain_start = xor_tables(xors, roots + clauses)
        fixed = np.repeat([-1, 1, -1], [roots, clauses, chains.size])
        fixed[roots + clauses + chain_start[1:] - 1] = 1
        variables = _FormulaNames(roots, clauses, chain_start)
        net = cls.from_arrays(variables, cpts.extend(chains) if xors.size else cpts, gates, fixed)
        net.formula, net.xors, net.weights = formula.without(tautologies), xors, weights
        net.projection = None if projection is None else np.unique(projection)
        net.priors, net.noise = chances[:, 1].copy(), noise[~tautologies]
        return net

    def _check(self) -> None:
        """Its tables and its order are right by construction."""


def sat_net(
    clauses: Iterable[Iterable[int]],
    variables: int | None = None,
    *,
    priors: Chances | None = None,
    noise: Chances = 0.0,
    weights: Mapping[int, float] | None = None,
    xors: Iterable[Iterable[int]] = (),
    projection: Iterable[int] | None = None,
) -> SatNet:
    """The Bayes net of a formula, given as lists of literals or as a 2-D array with a row per clause.

    The variables are the integers from 1 to ``variables`` (by default the highest one used), with states
    ``(False, True)``. ``priors`` is P(true) for a variable, 0.5 by default. ``noise`` is the probability that
    a clause's node is true although the clause is violated. Each is one number for all, a list with one for
    each, or a mapping from the numbers of some variables or clauses, counted from 1.

    ``weights`` stands in place of ``priors``: it maps literals to their weights, and the others weigh 1. Each
    of ``xors`` says that an odd number of its literals is true. ``projection`` lists the variables that a
    count is projected on.
    """
    if not (weights is None or isinstance(weights, Mapping)):
        raise ModelError("weights must be a mapping from literals, as in {1: 0.3, -1: 0.7}")
    try:
        formula, parities = Formula.of(clauses), Formula.of(xors)
        weighed, shown = integers(weights or ()), None if projection is None else integers(projection)
        used = [
            formula.variables,
            parities.variables,
            highest(weighed),
            0 if shown is None else highest(shown),
        ]
        count = max(used) if variables is None else operator.index(variables)
    except (TypeError, OverflowError):
        raise ModelError(
            "clauses and xors must be lists of integers, as in [[1, -2], [2, 3]]; the number of variables, "
            "the keys of weights and the items of the projection must be integers too"
        ) from None
    table = None if weights is None else _weight_table(weights, weighed, count)
    return SatNet.from_formula(formula._replace(variables=count), priors, noise, table, parities, shown)


def require_room(variables: int, others: int = 0) -> None:
    """Refuse a formula that has no variables, or with ``others`` too many nodes for the memory."""
    if variables < 1:
        raise ModelError("the formula has no variables")
    memory.require(_BYTES_PER_NODE * (variables + others), f"a formula with {variables:,} variables")


def _check(formula: Formula, xors: Formula, projection: Ints | None) -> None:
    check_literals(formula, "clause")
    check_literals(xors, "XOR")
    require_room(formula.variables, formula.size + len(xors.literals))
    if projection is not None and len(bad := projection[(projection < 1) | (projection > formula.variables)]):
        raise ModelError(f"projection: there is no variable {bad[0]}")


class _FormulaNames(Variables):
    """The names are spelled out only if they are asked for: they would be half of a large net's memory."""

    def __init__(self, roots: int, clauses: int, chain_start: Ints) -> None:
        self.states = [(False, True)] * (roots + clauses + chain_start.item(-1))
        self.shown_count, self._clauses, self._chain_start = roots, clauses, chain_start

    @cached_property
    def shown(self) -> tuple[Hashable, ...]:
        return tuple(range(1, self.shown_count + 1))

    @cached_property
    def names(self) -> tuple[Hashable, ...]:  # type: ignore[override]
        clauses = (f"clause {c}" for c in range(1, self._clauses + 1))
        return tuple(chain(self.shown, clauses, _xor_names(self._chain_start)))

    def position(self, name: Hashable) -> int:
        return name - 1 if type(name) is int and 0 < name <= self.shown_count else super().position(name)


def _xor_names(chain_start: Ints) -> Iterator[str]:
    for xor, length in enumerate(np.diff(chain_start).tolist(), 1):
        yield from (f"xor {xor}, part {part}" for part in range(1, length))
        yield f"xor {xor}"


def _weight_table(weights: Mapping[int, float], literals: Ints, count: int) -> Floats:
    if len(bad := literals[(literals == 0) | (abs(literals) > count)]):
        raise ModelError(f"weights: there is no variable {abs(bad[0])}")
    require_room(count)
    table = np.ones((count, 2))
    try:
        table[abs(literals) - 1, (literals > 0).astype(int)] = [*map(float, weights.values())]
    except (TypeError, ValueError, OverflowError):
        raise ModelError("weights: each must be a real number in the range of floats") from None
    return table


def _normalized(weights: Floats) -> Floats:
    with np.errstate(all="ignore"):
        chances = weights / weights.sum(axis=1, keepdims=True)
    # A weight that vanished in the division would be taken for a constraint.
    if len(bad := np.flatnonzero(~((weights >= 0) & (np.sign(chances) == np.sign(weights))).all(axis=1))):
        false, true = weights[bad[0]]
        raise ModelError(
            f"the literals {bad[0] + 1} and {-bad[0] - 1} weigh {true} and {false}; weights must not be "
            "negative or both 0, and their sum and ratio must be in the range of floats"
        )
    return chances


def _chances(given: Chances, count: int, default: float, option: str, item: str) -> Floats:
    """A probability for each of ``count`` items."""
    chances = np.full(count, default)
    try:
        if isinstance(given, Mapping):
            for number, chance in given.items():
                if not 1 <= number <= count:
                    raise ModelError(f"{option}: there is no {item} {number}")
                chances[number - 1] = chance
        else:
            chances[:] = np.reshape(given, count) if np.ndim(given) else given
    except (TypeError, ValueError, IndexError):
        raise ModelError(f"{option} must be one number, or one for each of the {count:,} {item}s") from None
    if len(bad := np.flatnonzero(~((chances >= 0) & (chances <= 1)))):
        raise ModelError(f"{option}: {item} {bad[0] + 1} has {chances[bad[0]]}, which is not a probability")
    return chances
