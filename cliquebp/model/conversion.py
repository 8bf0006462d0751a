"""pgmpy's models, in and out. pgmpy takes seconds to import, so only the way out imports it."""

import os
from collections.abc import Hashable
from itertools import combinations
from typing import Any

import numpy as np

from cliquebp._support.arrays import Floats
from cliquebp.errors import ModelError
from cliquebp.model.factors import Factors
from cliquebp.model.gaussian import GaussianModel, GaussianNet, GaussianNode
from cliquebp.model.hybrid import HybridNet
from cliquebp.model.nets import BayesNet, MarkovNetwork, Model
from cliquebp.model.nodes import Node
from cliquebp.model.slices import Slices, previous
from cliquebp.model.tables import as_table
from cliquebp.model.variables import Variables


def as_model(given: object) -> Model:
    """``given`` itself if it is a model, or its conversion if it is one of pgmpy's."""
    if isinstance(given, Model):
        return given
    if isinstance(given, GaussianModel):
        raise ModelError(
            "this takes a discrete model; a Gaussian one goes to JunctionTree, LoopyBP or compare, in Python"
        )
    if isinstance(given, HybridNet):
        raise ModelError("this takes a discrete model; a HybridNet goes to JunctionTree, in Python")
    if isinstance(given, Slices) or "DynamicBayesianNetwork" in pgmpy_kinds(given):
        raise ModelError(
            "this takes a net without time; a DynamicNet, which from_pgmpy() also makes, has smooth() and "
            "unroll(), and the command cliquebp track"
        )
    if pgmpy_kinds(given):
        return from_pgmpy(given)
    if isinstance(given, str | os.PathLike):
        raise ModelError(f"expected a model, not a path; read it first with cliquebp.load({str(given)!r})")
    raise ModelError(f"expected a BayesNet, a MarkovNetwork or a pgmpy model, not {type(given).__name__}")


def pgmpy_kinds(given: object) -> set[str]:
    """The names of the classes of pgmpy that ``given`` is an instance of."""
    return {kind.__name__ for kind in type(given).__mro__ if kind.__module__.startswith("pgmpy.")}


def as_gaussian(given: Any) -> GaussianModel | None:
    """``given`` as a Gaussian model, if it is one of this package or of pgmpy."""
    if "LinearGaussianBayesianNetwork" not in pgmpy_kinds(given):
        return given if isinstance(given, GaussianModel) else None
    cpds, nodes = {cpd.variable: cpd for cpd in given.cpds}, []
    for name, parents in given.pred.items():
        if (cpd := cpds.get(name)) is None:
            raise ModelError(f"{name!r} has no CPD")
        if set(cpd.evidence) != set(parents) or len(cpd.beta) != len(parents) + 1:
            raise ModelError(f"{name!r} has the parents {list(parents)}, which do not match its CPD")
        nodes.append(
            GaussianNode(name, cpd.beta[0], cpd.std**2, dict(zip(cpd.evidence, cpd.beta[1:], strict=True)))
        )
    return GaussianNet(nodes)


def from_pgmpy(model: Any) -> Model:
    """A copy of a ``DiscreteBayesianNetwork``, ``DiscreteMarkovNetwork`` or ``FactorGraph``."""
    kinds = {kind.__name__ for kind in type(model).__mro__}
    if "DiscreteBayesianNetwork" in kinds and "FunctionalBayesianNetwork" not in kinds:
        return _bayes_net(model)
    if kinds & {"DiscreteMarkovNetwork", "FactorGraph"}:
        return _markov_network(model)
    raise ModelError(
        "expected pgmpy's DiscreteBayesianNetwork, DiscreteMarkovNetwork or FactorGraph, "
        f"not a {type(model).__name__}"
    )


def dynamic_nodes(model: Any) -> tuple[list[Node], list[Node]]:
    """The two slices of a ``DynamicBayesianNetwork``. As in pgmpy, one may borrow a CPD from the other."""
    cpds = {(cpd.variable[0], cpd.variable[1]): cpd for cpd in model.cpds}
    slices: tuple[list[Node], list[Node]] = [], []
    for name in dict.fromkeys(node[0] for node in model):
        for t, nodes in enumerate(slices):
            if (cpd := cpds.get((name, t), cpds.get((name, 1 - t)))) is None:
                raise ModelError(f"{name!r} has no CPD")

            def named(node: Any, now: int) -> Hashable:
                return node[0] if node[1] == now else previous(node[0])

            parents = [named(node, cpd.variable[1]) for node in cpd.variables[1:]]
            linked = [named(parent, t) for parent, child in model.edges if (child[0], child[1]) == (name, t)]
            if set(parents) != set(linked):
                raise ModelError(f"{(name, t)!r} has the parents {linked}, and no CPD that is given these")
            labels = [tuple(cpd.state_names[node]) for node in cpd.variables]
            table = cpd.values
            for axis, node in enumerate(cpd.variables):
                source = cpds.get((node[0], 0), cpds.get((node[0], 1), cpd))
                states = tuple(source.state_names[source.variable])
                if len(states) == len(labels[axis]) and set(states) == set(labels[axis]):
                    table, labels[axis] = table.take([*map(labels[axis].index, states)], axis), states
            nodes.append(Node(name, labels[0], np.moveaxis(table, 0, -1), parents=parents))
    return slices


def _bayes_net(model: Any) -> BayesNet:
    cpds = {cpd.variable: cpd for cpd in model.cpds}
    for name, parents in model.pred.items():
        if name not in cpds:
            raise ModelError(f"{name!r} has no CPD")
        if set(given := cpds[name].variables[1:]) != set(parents):
            raise ModelError(f"{name!r} has the parents {list(parents)}, but its CPD is given {given}")
    names = Variables.checked(model, [cpds[name].state_names[name] for name in model])
    scopes, tables = [], []
    for name in names.names:
        (child, *parents), table = _aligned(names, cpds[name], f"the CPD of {name!r}")
        scopes.append([*parents, child])
        tables.append(table.reshape(len(table), -1).T)
    return BayesNet.from_arrays(names, Factors.of(names.cards(), scopes, tables))


def _markov_network(model: Any) -> MarkovNetwork:
    states: dict[Hashable, Any] = {}
    added = set(map(id, model.factors))
    # A factor graph has its factors among its nodes too; to_factor_graph() puts these names in their place.
    stand_ins = {"phi_" + "_".join(map(str, factor.variables)) for factor in model.factors}
    stand_ins -= {name for factor in model.factors for name in factor.variables}
    for node in model:
        if isinstance(node, str) and node in stand_ins:
            continue
        if not hasattr(node, "state_names"):
            states[node] = None
        elif id(node) not in added and node not in model.factors:
            raise ModelError(f"the factor over {node.variables} is a node, but was not given to add_factors")
    for factor in model.factors:
        for name in factor.variables:
            if states.get(name) is None:
                states[name] = factor.state_names[name]
    for name, labels in states.items():
        if labels is None:
            raise ModelError(f"{name!r} is in no factor, so its states are not known")
    names = Variables.checked(states, states.values())
    aligned = [_aligned(names, factor, f"the factor over {factor.variables}") for factor in model.factors]
    return MarkovNetwork.from_arrays(names, Factors.of(names.cards(), *zip(*aligned, strict=True)))


def _aligned(names: Variables, factor: Any, owner: str) -> tuple[list[int], Floats]:
    """The factor's scope, and its table with the states on every axis in the order of ``names``."""
    scope = [names.positions[name] for name in factor.variables]
    labels = [tuple(factor.state_names[name]) for name in factor.variables]
    table = as_table(factor.values, tuple(map(len, labels)), owner)
    for axis, (v, own) in enumerate(zip(scope, labels, strict=True)):
        if own != (states := names.states[v]):
            if len(own) != len(states) or set(own) != set(states):
                raise ModelError(f"{owner} gives {names.names[v]!r} the states {own}, but it has {states}")
            table = table.take([own.index(state) for state in states], axis)
    return scope, table


def to_pgmpy(model: Model | GaussianNet, *, drop_observed: bool = False) -> Any:
    """A ``DiscreteBayesianNetwork``, a ``DiscreteMarkovNetwork`` or a ``LinearGaussianBayesianNetwork``.

    Gates become full tables and hidden nodes ordinary ones. pgmpy's models hold no evidence, so a model that
    has some is refused unless ``drop_observed`` is set: pass ``model.observed`` with each query then.
    """
    if not isinstance(model, Model | GaussianNet):
        advice = "; unroll() makes an ordinary net of it" * isinstance(model, Slices)
        raise ModelError(
            f"to_pgmpy takes a BayesNet, MarkovNetwork or GaussianNet, not a {type(model).__name__}{advice}"
        )
    if isinstance(model, Model) and not drop_observed and model.observed:
        raise ModelError(
            "a pgmpy model cannot hold built-in evidence; "
            "use drop_observed=True, and pass the model's .observed as evidence with each query"
        )
    if None in model.names.positions:
        raise ModelError("pgmpy cannot have a variable named None")
    if isinstance(model, GaussianNet):
        return _to_linear_gaussian(model)
    return _to_bayesian_network(model) if isinstance(model, BayesNet) else _to_markov_network(model)


def _state_names(model: Model, variables: Any) -> dict[Hashable, list[Hashable]]:
    return {name: list(model.states(name)) for name in variables}


def _to_bayesian_network(net: BayesNet) -> Any:
    import networkx
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork

    result = DiscreteBayesianNetwork()
    result.add_nodes_from(net.names.names)
    for name in net.names.names:
        parents, table = list(net.parents(name)), net.table(name)
        *cards, width = table.shape
        labels = _state_names(net, [name, *parents])
        # pgmpy's add_edge searches for a cycle and add_cpds for a duplicate: quadratic, and not needed here.
        networkx.DiGraph.add_edges_from(result, [(parent, name) for parent in parents], weight=None)
        result.cpds.append(TabularCPD(name, width, table.reshape(-1, width).T.copy(), parents, cards, labels))
    return result


def _to_linear_gaussian(net: GaussianNet) -> Any:
    import networkx
    from pgmpy.factors.continuous import LinearGaussianCPD
    from pgmpy.models import LinearGaussianBayesianNetwork

    result = LinearGaussianBayesianNetwork()
    result.add_nodes_from(net.variables)
    for node in net.nodes():
        if np.size(node.mean) > 1:
            raise ModelError(f"{node.name!r} is a vector, and pgmpy's Gaussian nodes are single numbers")
        variance, *beta = (np.asarray(x).item() for x in [node.covariance, node.mean, *node.parents.values()])
        networkx.DiGraph.add_edges_from(result, [(parent, node.name) for parent in node.parents], weight=None)
        result.cpds.append(LinearGaussianCPD(node.name, beta, variance**0.5, list(node.parents)))
    return result


def _to_markov_network(model: Model) -> Any:
    from pgmpy.factors.discrete import DiscreteFactor
    from pgmpy.models import DiscreteMarkovNetwork

    names = model.names.names
    factors = [(list(factor.variables), factor.table) for factor in model.tables()]
    # pgmpy wants a variable in every factor, and every variable in a factor.
    factors = [(scope or [names[0]], table) for scope, table in factors]
    factors += [([names[v]], 1.0) for v in np.setdiff1d(np.arange(len(names)), model.factors.scopes)]
    result = DiscreteMarkovNetwork()
    result.add_nodes_from(names)
    for scope, table in factors:
        cards = [len(model.states(name)) for name in scope]
        result.add_edges_from(list(combinations(scope, 2)))
        values = np.broadcast_to(table, cards).copy()
        result.factors.append(DiscreteFactor(scope, cards, values, _state_names(model, scope)))
    return result
