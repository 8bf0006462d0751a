"""Stand-ins for pgmpy's inference classes: the same calls, the same models and the same result types."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import combinations
from typing import Any

import networkx
import numpy as np
import pandas
from networkx import NetworkXError
from pgmpy import config, models
from pgmpy.factors.discrete import DiscreteFactor
from pgmpy.inference import Inference

from cliquebp._support import progress
from cliquebp._support.arrays import Floats
from cliquebp.engines.base import Engine
from cliquebp.engines.calibration import Calibration
from cliquebp.engines.exact import JunctionTree
from cliquebp.engines.frames import impossible_rows
from cliquebp.engines.loopy import LoopyBP
from cliquebp.engines.results import Posterior
from cliquebp.errors import EvidenceError, ModelError, OptionError, TooLargeError
from cliquebp.model.cases import column_variable
from cliquebp.model.conversion import as_model
from cliquebp.model.evidence import Observations, encode, positions
from cliquebp.model.nets import BayesNet, MarkovNetwork, Model
from cliquebp.model.nodes import Factor

__all__ = [
    "BeliefPropagation",
    "LoopyBeliefPropagation",
    "VariableElimination",
    "predict",
    "predict_probability",
]

# Up to this many entries, ``map_query`` reads its answer off the joint that ``query`` would return.
SMALL_JOINT = 64

Clique = tuple[Hashable, ...]


class InvalidModelError(ModelError, ValueError):
    """A ``ModelError`` that code written for pgmpy catches too."""


class InvalidQueryError(EvidenceError, ValueError, KeyError, NetworkXError):
    """An ``EvidenceError`` that code written for pgmpy catches too, whichever of these it expects."""

    __str__ = Exception.__str__  # KeyError would put the message in quotes.


@contextmanager
def _errors_as_in_pgmpy() -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise InvalidModelError(*error.args) from None
    except EvidenceError as error:
        raise InvalidQueryError(*error.args) from None


class ApproximateFactor(DiscreteFactor):
    """A result that says, when it is printed, that it is not exact. So do its copies."""

    exact, converged = False, True

    def __str__(self) -> str:
        return f"{super().__str__()}\nApproximate (loopy BP){'' if self.converged else ', NOT CONVERGED'}"

    def copy(self) -> "ApproximateFactor":
        copied = super().copy()
        copied.__class__, copied.converged = ApproximateFactor, self.converged
        return copied


class BeliefPropagation(Inference):
    """Exact inference by ``JunctionTree``, in place of pgmpy's class of this name."""

    def __init__(self, model: Any) -> None:
        # pgmpy's own constructor only checks the model, which the conversion does in less time.
        self.model = model
        self._built: tuple[Any, Engine] | None = None
        self._maximizes: bool | None = None
        self.variables = self.engine.model.variables

    @property
    def engine(self) -> Engine:
        """The engine behind the queries. As in pgmpy, they see later changes to the model's tables."""
        tables = getattr(self.model, "cpds", None) or getattr(self.model, "factors", ())  # Ours never change.
        fingerprint = [
            (id(table), *table.variables, np.asarray(table.values).tobytes())
            for table in tables
            if isinstance(table, DiscreteFactor)
        ]
        if self._built is None or self._built[0] != fingerprint:
            with _errors_as_in_pgmpy():
                self._built = fingerprint, self._engine_for(_converted(self.model))
        return self._built[1]

    def query(
        self,
        variables: Iterable[Hashable],
        evidence: Observations | None = None,
        virtual_evidence: Iterable[Any] | None = None,
        joint: bool = True,
        show_progress: bool = True,
        *,
        elimination_order: Any = None,
    ) -> Any:
        """A ``DiscreteFactor`` over ``variables`` or, without ``joint``, a dictionary with one for each.

        Each factor also has the attributes ``exact`` and ``converged``. ``elimination_order`` is ignored.
        """
        if joint not in (True, False):
            raise OptionError(f"joint must be True or False, not {joint!r}; give elimination_order by name")
        engine = self.engine
        with _errors_as_in_pgmpy(), progress.bar(show_progress and config.SHOW_PROGRESS):
            names, observed, likelihoods = _checked(engine.model, variables, evidence, virtual_evidence)
            if not names:
                raise EvidenceError("The `variables` argument to query() must contain at least one variable.")
            posterior = engine.infer(observed, likelihoods, targets=names)
            if joint:
                return self._factor(posterior, names)
            return {name: self._factor(posterior, [name]) for name in names}

    def map_query(
        self,
        variables: Iterable[Hashable] | None = None,
        evidence: Observations | None = None,
        virtual_evidence: Iterable[Any] | None = None,
        show_progress: bool = True,
        *,
        elimination_order: Any = None,
    ) -> dict[Hashable, Hashable]:
        """The most probable states of ``variables`` together, the others summed out; by default, of all."""
        engine = self.engine
        model, asked = engine.model, () if variables is None else variables
        with _errors_as_in_pgmpy(), progress.bar(show_progress and config.SHOW_PROGRESS):
            names, observed, likelihoods = _checked(model, asked, evidence, virtual_evidence)
            if names and math.prod(len(model.states(name)) for name in names) <= SMALL_JOINT:
                table = engine.infer(observed, likelihoods, targets=names).joint(names)
                best = np.unravel_index(table.values.argmax(), table.values.shape)
                return {name: model.states(name)[i] for name, i in zip(names, best, strict=True)}
            if names and len(names) + len(observed) < len(model.variables):
                return dict(engine.most_probable(observed, likelihoods, variables=names))
            assignment = engine.most_probable(observed, likelihoods)
            return {name: assignment[name] for name in names or assignment}

    def calibrate(self) -> None:
        """Make the getters of beliefs give sums. No query needs this."""
        self._maximizes = False

    def max_calibrate(self) -> None:
        """Make the getters of beliefs give maxima."""
        self._maximizes = True

    def get_cliques(self) -> list[Clique]:
        """Those of the model if it is a ``JunctionTree``, and else those of a junction tree for it."""
        return self._tree(self._calibration())[0]

    def get_clique_beliefs(self) -> dict[Clique, Any]:
        """Exact and not normalised. There are none before ``calibrate`` or ``max_calibrate``."""
        if self._maximizes is None:
            return {}
        cliques, _ = self._tree(beliefs := self._calibration())
        return {clique: self._belief(beliefs, list(clique)) for clique in cliques}

    def get_sepset_beliefs(self) -> dict[frozenset[Clique], Any]:
        """As ``get_clique_beliefs``, for what each two neighbouring cliques share."""
        if self._maximizes is None:
            return {}
        _, edges = self._tree(beliefs := self._calibration())
        return {frozenset((a, b)): self._belief(beliefs, [name for name in a if name in b]) for a, b in edges}

    def _calibration(self) -> Calibration:
        model = self.engine.model
        return Calibration(_network(model, model.names.names, {}, []), bool(self._maximizes))

    def _tree(self, beliefs: Calibration) -> tuple[list[Clique], list[tuple[Clique, Clique]]]:
        if isinstance(self.model, models.JunctionTree):
            return list(self.model.nodes()), list(self.model.edges())
        return beliefs.clusters, beliefs.edges

    def _belief(self, beliefs: Calibration, names: list[Hashable]) -> Any:
        logs, labels = beliefs.logs(names), {name: list(beliefs.model.states(name)) for name in names}
        return DiscreteFactor(names, logs.shape, np.exp(logs - logs.max()) * _weight(logs.max()), labels)

    def _engine_for(self, model: Model) -> Engine:
        return JunctionTree(model)

    def _scale(self, posterior: Posterior) -> float:
        """What the entries of a result sum to."""
        return 1.0

    def _factor(self, posterior: Posterior, names: list[Hashable]) -> Any:
        table = posterior.joint(names)
        labels = {name: list(states) for name, states in zip(names, table.states, strict=True)}
        factor = (DiscreteFactor if table.exact else ApproximateFactor)(
            names, table.values.shape, table.values * self._scale(posterior), labels
        )
        factor.exact, factor.converged = table.exact, posterior.converged
        return factor


class LoopyBeliefPropagation(BeliefPropagation):
    """Approximate inference by ``LoopyBP``, which takes the ``options``. An unconverged run warns."""

    def __init__(self, model: Any, **options: Any) -> None:
        self._options = options
        super().__init__(model)

    def _engine_for(self, model: Model) -> Engine:
        return LoopyBP(model, **self._options)


class VariableElimination(BeliefPropagation):
    """Exact inference by ``JunctionTree``, with the order of arguments of pgmpy's class of this name.

    As there, results on a Markov network or a factor graph are not normalised.
    """

    def query(  # type: ignore[override]
        self,
        variables: Iterable[Hashable],
        evidence: Observations | None = None,
        virtual_evidence: Iterable[Any] | None = None,
        elimination_order: Any = "greedy",
        joint: bool = True,
        show_progress: bool = True,
    ) -> Any:
        return super().query(variables, evidence, virtual_evidence, joint, show_progress)

    def map_query(  # type: ignore[override]
        self,
        variables: Iterable[Hashable] | None = None,
        evidence: Observations | None = None,
        virtual_evidence: Iterable[Any] | None = None,
        elimination_order: Any = "MinFill",
        show_progress: bool = True,
    ) -> dict[Hashable, Hashable]:
        return super().map_query(variables, evidence, virtual_evidence, show_progress)

    def max_marginal(
        self,
        variables: Iterable[Hashable] | None = None,
        evidence: Observations | None = None,
        elimination_order: Any = "MinFill",
        show_progress: bool = True,
    ) -> float:
        """The weight of the most probable assignment.

        Given ``variables`` of a Bayes net it is, as in pgmpy, the largest entry of their normalised
        max-marginal, among the ancestors of these variables and of the evidence.
        """
        engine = self.engine
        model, asked = engine.model, () if variables is None else variables
        with _errors_as_in_pgmpy(), progress.bar(show_progress and config.SHOW_PROGRESS):
            names, observed, _ = _checked(model, asked, evidence, None)
            if not (names and isinstance(model, BayesNet)):
                return _weight(engine.most_probable(observed).log_probability)
            engine.require_joint_fits(positions(model, names))
            graph, wanted = model.to_networkx().reverse(copy=False), [*names, *observed, *model.observed]
            kept = [name for layer in networkx.bfs_layers(graph, set(wanted)) for name in layer]
            network = _network(model, sorted(kept, key=model.names.position), observed, names)
            logs = Calibration(network, maximize=True).logs(names)
            return float(1 / np.exp(logs - logs.max()).sum())

    def induced_graph(self, elimination_order: Iterable[Hashable]) -> networkx.Graph:
        """The moral graph, with the edges that eliminating in this order adds."""
        model, order = self.engine.model, list(elimination_order)
        if len(order) != len(model.names) or set(order) != set(model.names.names):
            raise InvalidQueryError("Set of variables in elimination order different from variables in model")
        graph = model.to_networkx()
        graph, gone = networkx.moral_graph(graph) if graph.is_directed() else graph, set()
        for name in order:
            gone.add(name)
            graph.add_edges_from(list(combinations([other for other in graph[name] if other not in gone], 2)))
        return graph

    def induced_width(self, elimination_order: Iterable[Hashable]) -> int:
        """The most neighbours that any variable has left when it is eliminated."""
        place = {name: step for step, name in enumerate(elimination_order)}
        graph = self.induced_graph(place)
        return max(sum(place[other] > step for other in graph[name]) for name, step in place.items())

    def _scale(self, posterior: Posterior) -> float:
        if isinstance(self.model, models.DiscreteBayesianNetwork | models.JunctionTree | BayesNet):
            return 1.0
        return _weight(posterior.log_evidence)


def predict(model: Any, data: pandas.DataFrame) -> pandas.DataFrame:
    """``model.predict(data)`` as one batch: all that is missing in its most probable states."""
    with _errors_as_in_pgmpy():
        engine = JunctionTree(_converted(model))
        missing = pandas.Index(_without_column(engine.model, data), dtype=object, tupleize_cols=False)
        return engine.fill(pandas.concat([data, pandas.DataFrame(None, data.index, missing)], axis=1))


def predict_probability(model: Any, data: pandas.DataFrame) -> pandas.DataFrame:
    """``model.predict_probability(data)`` as one batch: the marginals of the missing columns."""
    with _errors_as_in_pgmpy():
        engine = JunctionTree(_converted(model))
        if not (missing := _without_column(engine.model, data)):
            raise EvidenceError("No variable missing in data. Nothing to predict")
        batch = engine.infer_batch(data, targets=missing)
    if batch.impossible.any():
        raise impossible_rows(data.index[batch.impossible.to_numpy()])
    columns = [f"{name}_{state}" for name in missing for state in engine.model.states(name)]
    return pandas.DataFrame(np.hstack(list(batch.values())), data.index, columns)


def _without_column(model: Model, data: pandas.DataFrame) -> list[Hashable]:
    if not isinstance(data, pandas.DataFrame):
        raise EvidenceError(f"give the data as a pandas DataFrame, not as {type(data).__name__}")
    present = {column_variable(model, name) for name in data}
    return [name for name in model.variables if name not in present]


def _weight(log_weight: float) -> float:
    if abs(log_weight) > 700:
        raise TooLargeError(
            "these weights are beyond the range of floats; BeliefPropagation normalises those of a query"
        )
    return math.exp(log_weight)


def _network(
    model: Model, kept: Sequence[Hashable], evidence: Observations, together: list[Hashable]
) -> MarkovNetwork:
    """The tables of the ``kept`` nodes, or all of a Markov network; the evidence; and a factor of ones."""
    if isinstance(model, BayesNet):
        factors = [Factor([*model.parents(name), name], model.table(name)) for name in kept]
    else:
        factors = list(model.tables())
    weights, start = encode(model, evidence).weights, model.state_start
    for v in positions(model, list({**model.observed, **evidence})):
        factors.append(Factor([model.names.names[v]], weights[start[v] : start[v + 1]]))
    factors.append(Factor(together, np.ones([len(model.states(name)) for name in together])))
    return MarkovNetwork({name: model.states(name) for name in kept}, factors)


def _converted(model: Any) -> Model:
    if isinstance(model, models.JunctionTree):
        tree, model = model, models.DiscreteMarkovNetwork()
        model.factors = tree.factors
    return as_model(model)


def _checked(
    model: Model, variables: Any, evidence: Observations | None, virtual_evidence: Iterable[Any] | None
) -> tuple[list[Hashable], dict[Hashable, Hashable], dict[Hashable, Floats]]:
    """The variables, the evidence and the likelihoods of a query."""
    names = [model.variables[v] for v in positions(model, variables)]
    if not (evidence is None or hasattr(evidence, "items")):
        raise EvidenceError(f"give evidence as a dictionary, not as {type(evidence).__name__}")
    observed = {} if evidence is None else dict(evidence.items())
    for name, state in observed.items():
        model.names.state_position(model.names.position(name), state)
    if both := {name for name in names if name in observed}:
        raise EvidenceError(
            f"Can't have the same variables in both `variables` and `evidence`. Found in both: {both}"
        )
    if not isinstance(virtual_evidence, Iterable | None):
        raise EvidenceError("give virtual evidence as a list of TabularCPD or DiscreteFactor")
    return names, observed, dict(_likelihood(model, factor) for factor in virtual_evidence or ())


def _likelihood(model: Model, factor: Any) -> tuple[Hashable, Floats]:
    if not isinstance(factor, DiscreteFactor) or len(factor.variables) != 1:
        raise EvidenceError("each virtual evidence must be a TabularCPD or DiscreteFactor on one variable")
    (name,) = factor.variables
    states, labels = model.states(name), list(factor.state_names[name])
    if set(labels) == set(states):
        return name, factor.values[[labels.index(state) for state in states]]
    if labels == list(range(len(states))):  # pgmpy numbers the states of a factor that was given no names.
        return name, factor.values
    raise EvidenceError(f"the virtual evidence gives {name!r} the states {labels}, but it has {states}")
