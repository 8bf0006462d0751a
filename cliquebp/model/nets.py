"""Bayes nets and Markov networks: immutable, and stored as arrays."""

import graphlib
import html
from array import array
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cliquebp._support import memory
from cliquebp._support.arrays import Floats, Ints, row_numbers, starts
from cliquebp._support.tabular import html_table, printable
from cliquebp.errors import EvidenceError, ModelError, choices
from cliquebp.model import gates as gating
from cliquebp.model.factors import Factors, fixing
from cliquebp.model.gates import Gate, Parity
from cliquebp.model.nodes import AnyNode, Factor, Node, NoisyMax, Xor
from cliquebp.model.pairwise import pairwise_factors
from cliquebp.model.tables import as_table, check_entries, checked_shape, normalize_rows
from cliquebp.model.variables import States, Variables

if TYPE_CHECKING:
    import networkx

_SHOWN_ROWS = 40


class Model:
    """A product of factors over named, discrete variables.

    ``names`` turns names into positions. ``factors`` is the product itself, which may also run over nameless
    helper variables. ``fixed`` has, for each named variable, the state in which it is always observed, or -1.
    """

    names: Variables
    factors: Factors
    fixed: Ints
    # Whether the model stands for another, so that each answer must be checked by ``doubt``.
    is_checked = False

    @property
    def variables(self) -> tuple[Hashable, ...]:
        """The names of the variables, in order."""
        return self.names.shown

    @property
    def hidden(self) -> tuple[Hashable, ...]:
        """The variables that results show only when asked, such as the clause nodes of a formula."""
        return self.names.names[self.names.shown_count :]

    @property
    def observed(self) -> dict[Hashable, Hashable]:
        """The evidence that is part of the model, and so of every query."""
        names, states = self.names.names, self.names.states
        return {names[v]: states[v][self.fixed[v]] for v in np.flatnonzero(self.fixed >= 0).tolist()}

    def states(self, variable: Hashable) -> States:
        """The state labels of a variable, in order."""
        return self.names.states[self.names.position(variable)]

    def tables(self) -> Iterator[Factor]:
        """Every factor as a full table."""
        for f in range(self.factors.size):
            yield Factor(self._named(self.factors.scope(f)), self.factors.table(f))

    def doubt(self, marginals: Floats, given: Ints) -> str:
        """Why these marginals, with evidence on the ``given`` variables, may not be of the model that was
        meant."""
        return ""

    def to_networkx(self) -> "networkx.Graph":
        """The graph with an edge between any two variables that share a factor."""
        import networkx

        graph = networkx.Graph()
        graph.add_nodes_from(self.names.names)
        for factor in self.tables():
            graph.add_edges_from(networkx.complete_graph(factor.variables).edges)
        return graph

    @cached_property
    def state_start(self) -> Ints:
        """Where each variable's states begin, in arrays with one entry per state of every variable."""
        return starts(self.factors.cards)

    @cached_property
    def state_bounds(self) -> Sequence[int]:
        """``state_start`` in a form that Python indexes faster."""
        return array("q", self.state_start.tobytes())

    def all_names(self) -> list[Hashable]:
        """A name for each variable of ``factors``, helper variables included."""
        helpers = range(1, len(self.factors.cards) - len(self.names) + 1)
        return [*self.names.names, *(f"helper {number}" for number in helpers)]

    @cached_property
    def has_own_evidence(self) -> bool:
        return bool((self.fixed >= 0).any())

    def observed_factors(self) -> Factors:
        """``factors`` with zeros where the model's own evidence rules out a state of their last variable."""
        factors = self.factors
        if not self.has_own_evidence:
            return factors
        child = factors.scopes[factors.scope_start[1:] - 1][owner := row_numbers(factors.table_start)]
        state = (np.arange(len(owner)) - factors.table_start[owner]) % factors.cards[child]
        return factors._replace(tables=factors.tables * self.own_weights[self.state_start[child] + state])

    @cached_property
    def own_weights(self) -> Floats:
        """For each state of each variable, 0 if the model's own evidence rules it out, else 1."""
        observed = np.flatnonzero(self.fixed >= 0)
        start = self.state_start
        return fixing(np.ones(start[-1]), start, observed, start[observed] + self.fixed[observed])

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self.variables):,} variables, {self.factors.size:,} factors>"

    def _repr_html_(self) -> str:
        rows = [self._described(name) for name in self.variables[:_SHOWN_ROWS]]
        if (rest := len(self.variables) - len(rows)) > 0:
            rows.append({"variable": f"and {rest:,} more"})
        table = html_table([list(rows[0]), *(list(row.values()) for row in rows)]) if rows else ""
        return f"<p>{html.escape(repr(self)[1:-1])}</p>{table}"

    def _described(self, name: Hashable) -> dict[str, str]:
        return {"variable": printable(name), "states": _listing(self.states(name))}

    def _named(self, positions: Ints) -> tuple[Hashable, ...]:
        return tuple(self.names.names[v] for v in positions.tolist())


class MarkovNetwork(Model):
    """A general factor model. ``states`` maps each variable to its state labels."""

    def __init__(self, states: Mapping[Hashable, Sequence[Hashable]], factors: Iterable[Factor]) -> None:
        names = Variables.checked(states, states.values())
        scopes, tables = [], []
        for factor in factors:
            owner = f"the factor over {factor.variables!r}"
            scopes.append(scope_of(names, factor.variables, owner))
            tables.append(as_table(factor.table, tuple(len(names.states[v]) for v in scopes[-1]), owner))
        self._fill(names, Factors.of(names.cards(), scopes, tables))

    @classmethod
    def from_arrays(cls, names: Variables, factors: Factors) -> Self:
        """A network that takes over these arrays. The caller answers for scopes and table sizes."""
        network = cls.__new__(cls)
        network._fill(names, factors)
        return network

    @classmethod
    def pairwise(cls, unary: ArrayLike, edges: ArrayLike, pairwise: ArrayLike, log: bool = False) -> Self:
        """The variables 0 to n − 1, each with the states 0 to k − 1.

        ``unary`` is (n, k) and ``edges`` (m, 2). ``pairwise`` is (k, k) for all edges or else (m, k, k), with
        an edge's first variable on the rows. With ``log`` both hold logarithms of weights.
        """
        factors = pairwise_factors(unary, edges, pairwise, bool(log))
        count = len(factors.cards)
        return cls.from_arrays(Variables(range(count), [tuple(range(factors.cards[0]))] * count), factors)

    def _fill(self, names: Variables, factors: Factors) -> None:
        self.names, self.factors, self.fixed = names, factors, np.full(len(names), -1)
        check_entries(
            factors.table_start, factors.tables, lambda f: f"the factor over {self._named(factors.scope(f))}"
        )


class BayesNet(Model):
    """A Bayes net, from its nodes in any order.

    ``observed`` is evidence that belongs to the model. ``hidden`` nodes are left out of results unless a
    query asks for them. Factor ``i`` of ``cpts`` belongs to variable ``i``, and has no table if ``i`` is in
    ``gates``.
    """

    cpts: Factors
    gates: Mapping[int, Gate]

    def __init__(
        self,
        nodes: Iterable[AnyNode],
        *,
        observed: Mapping[Hashable, Hashable] | None = None,
        hidden: Iterable[Hashable] = (),
    ) -> None:
        nodes = node_list(nodes)
        for node in nodes:
            if not isinstance(node, AnyNode):
                raise ModelError(f"a Bayes net is built from nodes, not from {type(node).__name__}")
        if isinstance(hidden, str):
            raise ModelError(f"give the hidden nodes as a list, not the text {hidden!r}")
        if concealed := dict.fromkeys(hidden):
            nodes.sort(key=lambda node: node.name in concealed)
        labels = [node.states for node in nodes]
        names = Variables.checked([node.name for node in nodes], labels, len(nodes) - len(concealed))
        scope_of(names, concealed, "the list of hidden nodes")
        scopes, tables, gates = [], [], {}
        for child, node in enumerate(nodes):
            parents, table = node.resolve(partial(_states_of, names, node.name))
            scopes.append([*scope_of(names, parents, repr(node.name)), child])
            if isinstance(table, Gate):
                gates[child], table = table, np.empty(0)
            tables.append(table)
        cpts = Factors.of(names.cards(), scopes, tables)
        self._fill(names, cpts, gates, _fixed_states(names, observed or {}))

    @classmethod
    def from_arrays(
        cls,
        names: Variables,
        cpts: Factors,
        gates: Mapping[int, Gate] | None = None,
        fixed: Ints | None = None,
    ) -> Self:
        """A net that takes over these arrays. The caller answers for scopes, table sizes and gates."""
        net = cls.__new__(cls)
        net._fill(names, cpts, gates or {}, np.full(len(names), -1) if fixed is None else fixed)
        return net

    def _fill(self, names: Variables, cpts: Factors, gates: Mapping[int, Gate], fixed: Ints) -> None:
        self.names, self.cpts, self.gates, self.fixed = names, cpts, gates, fixed
        self._check()
        largest = dict.fromkeys(gates, gating.LARGEST_TABLE)
        self.factors = gating.unroll(self.cpts, gates, largest) if gates else self.cpts

    def parents(self, variable: Hashable) -> tuple[Hashable, ...]:
        """The parents of a node, in the order of its table's axes."""
        return self._named(self.cpts.scope(self.names.position(variable))[:-1])

    def table(self, variable: Hashable) -> Floats:
        """The full table of a node: an axis per parent, then one for the node."""
        child = self.names.position(variable)
        if (gate := self.gates.get(child)) is None:
            return self.cpts.table(child)
        memory.require(32 * gate.entries, f"the full table of {variable!r}")
        checked_shape((*map(len, gate.effects), len(gate.leak)), repr(variable))
        return gate.table()

    def tables(self) -> Iterator[Factor]:
        for name in self.names.names:
            yield Factor((*self.parents(name), name), self.table(name))

    def nodes(self) -> Iterator[Node | NoisyMax | Xor]:
        """Nodes from which this net can be built again. A gate is a ``NoisyMax``, or else an ``Xor``."""
        for child, (name, states) in enumerate(zip(self.names.names, self.names.states, strict=True)):
            parents = self._named(self.cpts.scope(child)[:-1])
            if (gate := self.gates.get(child)) is None:
                yield Node(name, states, self.cpts.table(child), parents=parents)
            elif isinstance(gate, Parity):
                on = [self.states(p)[e[:, 1].argmax()] for p, e in zip(parents, gate.effects, strict=True)]
                yield Xor(name, parents, states=states, on=dict(zip(parents, on, strict=True)))
            else:
                effects = dict(zip(parents, gate.effects, strict=True))
                yield NoisyMax(name, states, effects, leak=gate.leak, descending=gate.descending)

    def with_tables(self, tables: Mapping[Hashable, ArrayLike]) -> "BayesNet":
        """A new net in which these nodes have other tables of the same shape. A gate becomes a plain node."""
        families = {}
        for name, table in _by_node(tables, "the tables"):
            scope = self.cpts.scope(child := _position(self.names, name, "with_tables"))
            families[child] = scope, as_table(table, tuple(self.cpts.cards[scope].tolist()), repr(name))
        return self._with_families(families, self.fixed)

    def do(self, states: Mapping[Hashable, Hashable]) -> "BayesNet":
        """A new net after an intervention: these nodes lose their parents and take these states."""
        families, fixed = {}, self.fixed.copy()
        for name, state in _by_node(states, "the intervention"):
            child = self.names.position(name)
            certain = np.eye(1, self.cpts.cards[child], self.names.state_position(child, state))[0]
            families[child], fixed[child] = (np.array([child]), certain), -1
        return self._with_families(families, fixed)

    def _with_families(self, families: Mapping[int, tuple[Ints, Floats]], fixed: Ints) -> "BayesNet":
        scopes, tables = [s.tolist() for s, _ in families.values()], [t for _, t in families.values()]
        chosen = np.arange(self.cpts.size)
        chosen[list(families)] = self.cpts.size + np.arange(len(families))
        cpts = self.cpts.extend(Factors.of(self.cpts.cards, scopes, tables)).take(chosen)
        gates = {child: gate for child, gate in self.gates.items() if child not in families}
        return BayesNet.from_arrays(self.names, cpts, gates, fixed)

    def to_networkx(self) -> "networkx.DiGraph":
        """The directed graph, with an edge from each parent to its child."""
        import networkx

        graph = networkx.DiGraph()
        graph.add_nodes_from(self.names.names)
        graph.add_edges_from((parent, name) for name in self.names.names for parent in self.parents(name))
        return graph

    def _described(self, name: Hashable) -> dict[str, str]:
        return super()._described(name) | {"parents": _listing(self.parents(name))}

    def _check(self) -> None:
        """Make each row sum to 1, and refuse cycles."""
        cpts, names = self.cpts, self.names
        tables = normalize_rows(cpts.table_start, cpts.tables, cpts.cards, lambda v: repr(names.names[v]))
        self.cpts = cpts._replace(tables=tables)
        children = row_numbers(self.cpts.scope_start)
        if np.count_nonzero(self.cpts.scopes >= children) == len(self.names):
            return  # Every parent comes before its child.
        start, scopes = self.cpts.scope_start.tolist(), self.cpts.scopes.tolist()
        parents = {v: scopes[start[v] : start[v + 1] - 1] for v in range(len(self.names))}
        parents_first(self.names, parents)


def node_list(nodes: Iterable[Any]) -> list[Any]:
    try:
        each = iter(nodes)
    except TypeError:
        raise ModelError(f"a net is built from a list of nodes, not from a {type(nodes).__name__}") from None
    return list(each)


def parents_first(names: Variables, parents: Mapping[int, Sequence[int]]) -> list[int]:
    """The nodes in an order that has each after its parents."""
    try:
        return list(graphlib.TopologicalSorter(parents).static_order())
    except graphlib.CycleError as error:
        cycle = [repr(names.names[v]) for v in error.args[1]]
        shown = cycle if len(cycle) <= 12 else [*cycle[:10], "...", cycle[-1]]
        raise ModelError(f"the net has a cycle: {' -> '.join(shown)}") from None


def _listing(labels: Sequence[Hashable]) -> str:
    return ", ".join(map(printable, labels[:12])) + ", ..." * (len(labels) > 12)


def _by_node(given: Any, what: str) -> Any:
    if not hasattr(given, "items"):
        raise ModelError(f"give {what} as a mapping from nodes, not as {type(given).__name__}")
    return given.items()


def _position(names: Variables, name: Hashable, owner: str) -> int:
    try:
        return names.positions[name]
    except (KeyError, TypeError):
        raise ModelError(
            f"{owner} names the unknown variable {name!r}; {choices(name, names.names)}"
        ) from None


def _states_of(names: Variables, asker: Hashable, name: Hashable) -> States:
    return names.states[_position(names, name, repr(asker))]


def scope_of(names: Variables, variables: Iterable[Hashable], owner: str) -> list[int]:
    if isinstance(variables, str | set | frozenset) or not isinstance(variables, Iterable):
        raise ModelError(f"{owner}: give a list of variables, not {variables!r}")
    scope = [_position(names, name, owner) for name in variables]
    if len(set(scope)) < len(scope):
        raise ModelError(f"{owner} names {names.names[max(scope, key=scope.count)]!r} twice")
    return scope


def _fixed_states(names: Variables, observed: Mapping[Hashable, Hashable]) -> Ints:
    fixed = np.full(len(names), -1)
    try:
        for name, state in observed.items():
            variable = names.position(name)
            fixed[variable] = names.state_position(variable, state)
    except EvidenceError as error:
        raise ModelError(f"the model's own evidence: {error}") from None
    return fixed
