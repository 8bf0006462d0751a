"""Results by name: the posterior of a query, its marginals and joints, and assignments."""

import decimal
import html
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, product
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from cliquebp._support.arrays import Floats, read_only
from cliquebp._support.tabular import Row, counted, html_table, printable, text_lines
from cliquebp.errors import EvidenceError
from cliquebp.inference.solution import Solution
from cliquebp.model.evidence import Evidence, positions
from cliquebp.model.nets import Model
from cliquebp.model.variables import States, state_position

if TYPE_CHECKING:
    import pandas


PRINTED_ROWS = 40


class Answerer(Protocol):
    """What a result needs of its engine, to answer further questions."""

    model: Model

    def solve(self, evidence: Evidence, targets: Sequence[int] | None) -> Solution: ...

    def bounded(self, evidence: Evidence, solution: Solution) -> Solution: ...

    def joint_table(
        self, evidence: Evidence, solution: Solution, variables: list[int]
    ) -> tuple[Floats, bool]: ...


def label_positions(variables: Sequence[Hashable], states: Sequence[States], labels: Any) -> tuple[int, ...]:
    """The index of one entry of a table, from a state label for each of its variables."""
    if len(variables) == 1 and labels in states[0]:
        labels = (labels,)
    if not isinstance(labels, tuple) or len(labels) != len(variables):
        raise EvidenceError(f"{labels!r} is not one state for each of {variables}")
    return tuple(map(state_position, variables, states, labels))


def format_probability(p: float) -> str:
    """Four decimals, except that only a true 0 or 1 prints as one."""
    if p in (0, 1):
        return f"{p:.0f}"
    return f"{p:.1e}" if p < 1e-4 else f"{min(p, 0.9999):.4f}"


def format_bounds(low: float, high: float) -> str:
    """Rounded outward."""
    ends = [
        float(decimal.Context(6, rounding).create_decimal(round(x, 10) + 0.0))
        for x, rounding in [(low, decimal.ROUND_FLOOR), (high, decimal.ROUND_CEILING)]
    ]
    return f"certainly from {ends[0]:.6g} to {ends[1]:.6g}"


class Marginal:
    """The distribution of one variable. Index it by state label; ``values`` is in state order."""

    __slots__ = ("states", "values", "variable")

    def __init__(self, variable: Hashable, states: States, values: Floats) -> None:
        self.variable, self.states, self.values = variable, states, values

    def __getitem__(self, state: Hashable) -> float:
        return self.values.item(state_position(self.variable, self.states, state))

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.states)

    def __len__(self) -> int:
        return len(self.states)

    def keys(self) -> States:
        return self.states

    def items(self) -> Iterator[tuple[Hashable, float]]:
        return zip(self.states, self.values.tolist(), strict=True)

    def mean(self) -> float:
        """The expected value, for a variable whose states are numbers."""
        return float(self.values @ self._numbers())

    def variance(self) -> float:
        mean = self.mean()
        return float(self.values @ [(x - mean) ** 2 for x in self._numbers()])

    def _numbers(self) -> list[float]:
        try:
            return [float(state) for state in self.states]  # type: ignore[arg-type]
        except (TypeError, ValueError):
            raise EvidenceError(f"the states of {self.variable!r} are not numbers") from None

    def __str__(self) -> str:
        shown = "  ".join(
            f"{printable(state)} {format_probability(p)}" for state, p in islice(self.items(), 12)
        )
        return shown + ("  ..." if len(self) > 12 else "")

    def __repr__(self) -> str:
        return f"<Marginal of {self.variable}: {self}>"


class Joint:
    """The distribution of several variables, an axis of ``values`` each. Index it by their labels."""

    def __init__(
        self, variables: Sequence[Hashable], states: Sequence[States], values: Floats, exact: bool
    ) -> None:
        self.variables, self.states = tuple(variables), tuple(states)
        self.values, self.exact = read_only(values), exact

    def __getitem__(self, labels: Any) -> float:
        return float(self.values[label_positions(self.variables, self.states, labels)])

    def to_frame(self) -> "pandas.DataFrame":
        """A row for each combination of states, with the column ``probability``."""
        import pandas

        rows = [(*labels, p) for labels, p in zip(product(*self.states), self.values.flat, strict=True)]
        return pandas.DataFrame(
            rows, columns=pandas.Index([*self.variables, "probability"], tupleize_cols=False)
        )

    def __repr__(self) -> str:
        cases = islice(zip(product(*self.states), self.values.flat, strict=True), PRINTED_ROWS)
        rows: list[Row] = [(", ".join(map(printable, labels)), format_probability(p)) for labels, p in cases]
        title = f"Joint of {', '.join(map(str, self.variables))} ({'exact' if self.exact else 'approximate'})"
        return titled(title, rows, self.values.size)


class Assignment(dict[Hashable, Hashable]):
    """A state for each variable.

    ``log_probability`` is ln P(assignment, evidence), or the log of the assignment's weight in a Markov
    network. The best assignment, or in a list the best for this place, has ``upper_bound`` at most. ``exact``
    says that the two meet. Given as ``work`` to ``AnytimeBP``, ``work`` repeats its answer.
    """

    exact: bool
    converged: bool
    log_probability: float
    upper_bound: float
    work: float

    def __repr__(self) -> str:
        return super().__repr__() + ("" if self.exact else "  # approximate")


class Posterior(Mapping[Hashable, Marginal]):
    """The answer to a query: a mapping from each variable to its marginal."""

    __slots__ = ("_bounds", "_evidence", "_names", "_solution", "_targets", "engine")
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(
        self, engine: Answerer, evidence: Evidence, solution: Solution, targets: Sequence[int] | None
    ) -> None:
        if doubt := engine.model.doubt(solution.marginals, evidence.variables):
            solution = replace(solution, exact=False, error=None, method=f"{solution.method}; {doubt}")
        self.engine, self._evidence, self._solution = engine, evidence, solution
        self._names, self._bounds = engine.model.names, engine.model.state_bounds
        self._targets = None if targets is None else dict.fromkeys(self._names.names[v] for v in targets)
        solution.marginals.setflags(write=False)

    def __getitem__(self, variable: Hashable) -> Marginal:
        v, bounds = self._names.position(variable), self._bounds
        if self._targets is not None and variable not in self._targets:
            raise EvidenceError(f"{variable!r} was not among the targets of this query")
        return Marginal(variable, self._names.states[v], self._solution.marginals[bounds[v] : bounds[v + 1]])

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._names.shown if self._targets is None else self._targets)

    def __len__(self) -> int:
        return self._names.shown_count if self._targets is None else len(self._targets)

    def __contains__(self, variable: object) -> bool:
        if self._targets is not None:
            return variable in self._targets
        return self._names.positions.get(variable, len(self)) < len(self)

    def get(self, variable: Hashable, default: Any = None) -> Any:
        return self[variable] if variable in self else default

    @property
    def exact(self) -> bool:
        """Whether the marginals and ``log_evidence`` are exact, up to rounding."""
        return self._solution.exact

    @property
    def converged(self) -> bool:
        return self._solution.converged

    @property
    def residuals(self) -> tuple[float, ...]:
        """The largest change of a separator in each sweep. A tree needs one sweep, which leaves 0."""
        return tuple(self._solution.residuals)

    @property
    def iterations(self) -> int:
        return len(self._solution.residuals)

    @property
    def log_evidence(self) -> float:
        """ln P(evidence), or ln Z for a Markov network. An estimate unless ``exact``."""
        return float(self._solution.log_z if self.converged else self._bounded().log_z)

    @property
    def log_evidence_bounds(self) -> tuple[float, float]:
        """Certain bounds on ``log_evidence``. The lower is -inf until a possible assignment is known."""
        value = self.log_evidence
        low, high = self._bounded().bounds or (value, value)
        return min(low, value), max(high, value)

    def _bounded(self) -> Solution:
        if not (self.exact or self._solution.bounds):
            self._solution = self.engine.bounded(self._evidence, self._solution)
        return self._solution

    @property
    def method(self) -> str:
        return self._solution.method

    @property
    def evidence_variables(self) -> tuple[Hashable, ...]:
        """Those with evidence or a likelihood: the query's, and then the model's own."""
        given = (self._names.names[v] for v in self._evidence.variables.tolist())
        return tuple(dict.fromkeys([*given, *self.engine.model.observed]))

    @property
    def largest_table(self) -> int:
        return self._solution.largest_table

    @property
    def error_estimate(self) -> float | None:
        """An estimate of the mean Hellinger error: 0 if exact, and ``None`` if the engine cannot tell."""
        return 0.0 if self.exact else self._solution.error

    @property
    def work(self) -> float:
        """What this result cost, in the units of ``AnytimeBP(work=...)``."""
        return self._solution.work

    @property
    def values_by_state(self) -> Floats:
        """All of this result's marginals in one array, variable after variable."""
        if self._targets is None:
            return self._solution.marginals[: self._bounds[len(self)]]
        return read_only(np.concatenate([np.zeros(0), *(marginal.values for marginal in self.values())]))

    def joint(self, variables: Sequence[Hashable]) -> Joint:
        """The joint of any variables, with axes in the order given."""
        chosen = positions(self.engine.model, variables)
        solution = self._solution
        if self._targets is not None and any(self._names.names[v] not in self._targets for v in chosen):
            solution = self.engine.solve(self._evidence, chosen)  # This query may have left them out.
        values, exact = self.engine.joint_table(self._evidence, solution, chosen)
        exact = exact and not self.engine.model.doubt(solution.marginals, self._evidence.variables)
        return Joint(
            [self._names.names[v] for v in chosen], [self._names.states[v] for v in chosen], values, exact
        )

    def to_dict(self) -> dict[Hashable, dict[Hashable, float]]:
        return {variable: dict(marginal.items()) for variable, marginal in self.items()}

    def to_frame(self) -> "pandas.DataFrame":
        """The columns ``variable``, ``state`` and ``probability``."""
        import pandas

        states = [self.engine.model.states(variable) for variable in self]
        variables = [variable for variable, own in zip(self, states, strict=True) for _ in own]
        labels = [state for own in states for state in own]
        columns = {
            "variable": pandas.Series(variables, dtype=object),
            "state": pandas.Series(labels, dtype=object),
        }
        return pandas.DataFrame({**columns, "probability": self.values_by_state})

    @property
    def summary(self) -> str:
        """One line that says how far the result can be trusted."""
        parts = [f"{'Exact' if self.exact else 'Approximate'} ({self.method})"]
        verdict = "converged" if self.converged else "NOT CONVERGED"
        if self.error_estimate is None:
            parts.append(f"{verdict} after {counted(self.iterations, 'sweep')}")
        elif not self.exact:
            parts += [verdict, f"estimated mean error {self.error_estimate:.2g}"]
        text = ", ".join(parts) + f"; log evidence {round(self.log_evidence, 10) + 0:.6g}"
        return text + (f", {format_bounds(*self.log_evidence_bounds)}" if self.has_bounds else "")

    @property
    def has_bounds(self) -> bool:
        """Whether bounds on an estimate are at hand, without further work."""
        return not self.exact and (self._solution.bounds or (0, math.inf))[1] < math.inf

    @property
    def is_refuted(self) -> bool:
        """Whether the search for bounds has proved the evidence impossible, which propagation had missed."""
        return (self._bounded().bounds or (0, 0))[1] == -math.inf

    def to_text(self, limit: int | None = None) -> str:
        """The summary and a line for each variable, or for the first ``limit``."""
        return titled(self.summary, self._rows(limit), len(self))

    def __repr__(self) -> str:
        return self.to_text(PRINTED_ROWS)

    def _repr_html_(self) -> str:
        rows = _with_rest(self._rows(PRINTED_ROWS), len(self))
        return f"<p>{html.escape(self.summary)}</p>{html_table([['variable', 'marginal'], *rows])}"

    def _rows(self, limit: int | None) -> list[Row]:
        return [(printable(variable), str(self[variable])) for variable in islice(self, limit)]


def _with_rest(rows: list[Row], total: int) -> list[Row]:
    return rows if len(rows) == total else [*rows, ("...", f"and {total - len(rows):,} more")]


def titled(title: str, rows: list[Row], total: int) -> str:
    return "\n".join([printable(title), *text_lines(_with_rest(rows, total))])
