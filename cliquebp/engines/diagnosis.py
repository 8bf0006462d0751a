"""What to observe next, and which parameters an answer hangs on."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Protocol

import numpy as np

from cliquebp._support import progress
from cliquebp._support.arrays import Floats, row_numbers, starts, take_rows
from cliquebp.engines.doubts import Checker, warn_of_doubt
from cliquebp.engines.positions import problem_of, with_helpers_of
from cliquebp.engines.tables import Tables, for_every_node, is_family, require_net
from cliquebp.errors import ImpossibleEvidenceError
from cliquebp.inference.loopy.iteration import Iteration
from cliquebp.inference.loopy.propagator import Propagator
from cliquebp.inference.questions.families import family_marginals
from cliquebp.inference.reduce.problem import Problem
from cliquebp.inference.reduce.simplify import Simplified
from cliquebp.kernel.arithmetic import wide
from cliquebp.model.evidence import Evidence, positions
from cliquebp.model.nets import BayesNet
from cliquebp.model.tables import row_sums

if TYPE_CHECKING:
    import pandas


class Asker(Checker, Protocol):
    """What these questions need of an engine."""

    keeps_factors: bool

    def graph_for(self, problem: Problem, simplified: Simplified) -> tuple[Propagator, Iteration]: ...


def information(
    engine: Asker, target: Hashable, evidence: Evidence, candidates: Sequence[Hashable] | None
) -> "pandas.Series":
    """I(T; C) = Σ P(t) KL(P(C | t) ‖ P(C)): a run for each state of the target serves all candidates."""
    import pandas

    model, start = engine.model, engine.model.state_start
    own = model.names.position(target)
    if candidates is None:
        is_open = np.add.reduceat(evidence.weights > 0, start[:-1]) > 1
        asked = [v for v in range(len(model.variables)) if is_open[v] and v != own]
    else:
        asked = positions(model, candidates)
    asked_start, states = take_rows(start, np.array(asked, np.int64))
    found = engine.solve(evidence, [own])
    chances, exact, converged = found.marginals[start[own] : start[own + 1]], found.exact, found.converged
    warn_of_doubt(engine, doubt := model.doubt(found.marginals, evidence.variables))
    weights, conditionals = [], []
    for state in np.flatnonzero(chances).tolist():
        progress.report("propagating", state / len(chances))
        with suppress(ImpossibleEvidenceError):  # Loopy BP may find that out only now.
            found = engine.solve(evidence.fixing(start, own, state), None if candidates is None else asked)
            exact, converged = exact and found.exact, converged and found.converged
            weights.append(chances[state])
            conditionals.append(found.marginals[states])
    if not weights:
        raise ImpossibleEvidenceError
    given = np.array(conditionals)
    joint = given * (np.array(weights) / sum(weights))[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        terms = np.where(joint > 0, joint * (np.log2(given) - np.log2(joint.sum(axis=0))), 0).sum(axis=0)
    bits = np.maximum(np.bincount(row_numbers(asked_start), terms, len(asked)), 0.0)
    index = pandas.Index([model.names.names[v] for v in asked], dtype=object, tupleize_cols=False)
    # Rounding must not decide between candidates that tell the same, or make one of nothing.
    bits[bits < 1e-15] = 0
    series = pandas.Series(bits, index, name="bits").iloc[np.argsort(-bits.round(13), kind="stable")]
    series.attrs.update(exact=bool(exact) and not doubt, converged=bool(converged))
    return series


def sensitivity(engine: Asker, target: Hashable, state: Hashable, evidence: Evidence) -> Tables:
    net = require_net(engine.model, "sensitivity")
    own = net.names.position(target)
    position = net.names.state_position(own, state)
    return for_every_node(engine, net, 2, partial(_slopes, engine, own, position, evidence))


def _slopes(engine: Asker, own: int, position: int, evidence: Evidence, net: BayesNet) -> Tables:
    """∂p/∂θ = p (1 − p) (P(entry | t, e) − P(entry | not t, e)) / θ, where p = P(t | e): two runs in all.

    An entry of zero has a derivative too. It is read at a value so small that nothing else moves.
    """
    start, tables = net.state_start, net.factors.tables
    is_zero = (tables == 0) & is_family(net)[row_numbers(net.factors.table_start)]
    if is_zero.any():
        engine.solve(evidence, [own])  # Without its zeros the net could not refuse impossible evidence.
    evidence = with_helpers_of(net.factors, engine.model, evidence)
    lifted = np.where(is_zero, max(1e-60 * tables.min(initial=1, where=tables > 0), 1e-290), tables)
    problem = problem_of(net, evidence, [own])._replace(factors=net.factors._replace(tables=lifted))
    others = evidence.weights.copy()
    others[start[own] + position] = 0

    marginals, log_z, exact, converged = np.zeros((2, len(tables))), np.full(2, -np.inf), True, True
    for k, weights in enumerate([evidence.fixing(start, own, position).weights, others]):
        with suppress(ImpossibleEvidenceError):
            marginals[k], found = family_marginals(engine.graph_for, problem._replace(weights=weights))
            log_z[k], exact, converged = found.log_z, exact and found.exact, converged and found.converged
            del found  # Its tables may be large.
    if log_z.max() == -np.inf:
        raise ImpossibleEvidenceError
    chances = wide.normalized(log_z)
    exact &= (chances @ marginals[:, is_zero]).sum() < 1e-12
    slopes = chances.prod() * (marginals[0] - marginals[1]) / np.where(lifted > 0, lifted, 1)
    return Tables.of(net, _with_rows_in_proportion(net, slopes), exact, converged)


def _with_rows_in_proportion(net: BayesNet, slopes: Floats) -> Floats:
    """Each partial derivative, less the mean of the others in its row weighted by their entries. Beside an
    entry of 1 the others weigh the same."""
    factors = net.factors
    children = factors.scopes[factors.scope_start[1:] - 1]
    widths = row_sums(factors.table_start, factors.tables, factors.cards[children])[0]
    first, result = starts(widths)[:-1], np.zeros(len(slopes))
    for width in np.unique(widths[widths > 1]).tolist():
        rows = first[widths == width, None] + np.arange(width)
        entries, own = factors.tables[rows], slopes[rows]
        rest = _of_others(entries)
        mean = np.divide(_of_others(entries * own), rest, out=_of_others(own) / (width - 1), where=rest > 0)
        result[rows] = own - mean
    return result


def _of_others(rows: Floats) -> Floats:
    """The sum of the rest of each entry's row. Subtracting from the whole would lose a small rest."""
    padded = np.pad(rows, [(0, 0), (1, 1)])
    return padded.cumsum(axis=1)[:, :-2] + padded[:, ::-1].cumsum(axis=1)[:, -3::-1]
