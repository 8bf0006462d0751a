"""A model over time is two slices: the nodes of the first step, and those of every later one."""

import dataclasses
import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cliquebp.errors import ModelError, choices, require_whole
from cliquebp.model.functions import FunctionNet, FunctionNode
from cliquebp.model.gaussian import GaussianNet, GaussianNode, Shape
from cliquebp.model.hybrid import HybridNet, Switch
from cliquebp.model.nets import BayesNet, node_list
from cliquebp.model.nodes import AnyNode, Node
from cliquebp.model.variables import Variables

Net = BayesNet | GaussianNet | HybridNet | FunctionNet


@dataclass(frozen=True, repr=False)
class previous:
    """As a parent in a ``DynamicNet``: this variable, one step earlier."""

    name: Hashable

    def __repr__(self) -> str:
        return f"previous({self.name!r})"


class Slices:
    """``first`` is a net over the variables. So is ``step``, after a root for each variable of the
    ``interface``: those whose previous value matters. The roots' own distributions mean nothing."""

    def __init__(self, first: Iterable[Any], step: Iterable[Any]) -> None:
        first, step = node_list(first), node_list(step)
        for node in first + step:
            if not isinstance(node, AnyNode | GaussianNode | Switch | FunctionNode):
                raise ModelError(f"a dynamic net is built from nodes, not from {type(node).__name__}")
        for node in first:
            if any(isinstance(name, previous) for name in [node.name, *_parents(node)]):
                raise ModelError(f"{node.name!r}: the first step has no previous one")
        self.first = _net(first, "first")
        self.names, later = self.first.names, Variables.continuous(node.name for node in step).positions
        for name in self.names.positions.keys() ^ later.keys():
            raise ModelError(
                f"{name!r} is only in {'step' if name in later else 'first'}; it must be in both"
            )
        earlier = {p.name: node.name for node in step for p in _parents(node) if isinstance(p, previous)}
        for name, child in earlier.items():
            if name not in later:
                raise ModelError(
                    f"{child!r} names the unknown variable {name!r}; {choices(name, self.variables)}"
                )
        self.interface = np.array(sorted(map(self.names.position, earlier)), np.int64)
        roots = [self._root(self.variables[v]) for v in self.interface]
        self.step = _net(roots + [step[later[name]] for name in self.variables], "step")
        for name in self.variables:
            if (before := _kind(self.first, name)) != (after := _kind(self.step, name)):
                raise ModelError(f"{name!r} has {before} in first, but {after} in step")

    @property
    def variables(self) -> tuple[Hashable, ...]:
        return self.names.names

    @property
    def discrete(self) -> BayesNet:
        """The discrete variables, in their first step."""
        net = self.first.discrete if isinstance(self.first, HybridNet) else self.first
        assert isinstance(net, BayesNet)
        return net

    @cached_property
    def shapes(self) -> list[Shape]:
        return [_shape(self.first, name) for name in self.variables]

    @cached_property
    def sizes(self) -> list[int]:
        """The components of each variable, which are none if it is discrete."""
        return [
            0 if states else math.prod(shape)
            for states, shape in zip(self.names.states, self.shapes, strict=True)
        ]

    @cached_property
    def with_children(self) -> set[int]:
        parents = {parent for nodes in self.nodes() for node in nodes for parent in _parents(node)}
        return {v for v, name in enumerate(self.variables) if name in parents or previous(name) in parents}

    def nodes(self) -> tuple[list[Any], list[Any]]:
        """``first`` and ``step``, from which this can be built again."""
        return list(self.first.nodes()), list(self.step.nodes())[len(self.interface) :]

    def unroll(self, steps: int) -> Any:
        """An ordinary net of so many steps, whose variables are ``(name, 0)``, ``(name, 1)``, ..."""
        require_whole(1, steps=steps)
        if isinstance(self.first, FunctionNet):
            raise ModelError("a net of FunctionNodes cannot be unrolled")
        first, step = self.nodes()

        def at(t: int) -> Callable[[Hashable], Hashable]:
            return lambda name: (name.name, t - 1) if isinstance(name, previous) else (name, t)

        return type(self.first)(
            [_renamed(node, at(t)) for t in range(steps) for node in (step if t else first)]
        )

    def _root(self, name: Hashable) -> Node | GaussianNode | FunctionNode:
        if states := self.names.states[v := self.names.position(name)]:
            return Node(previous(name), states, np.full(len(states), 1 / len(states)))
        if isinstance(self.first, FunctionNet):
            return FunctionNode(previous(name), size=self.sizes[v] if self.shapes[v] else None)
        return GaussianNode(previous(name), np.zeros(self.shapes[v]))

    def __repr__(self) -> str:
        sizes = f"{len(self.variables):,} variables, {len(self.interface):,} in the interface"
        return f"<{type(self).__name__}: {sizes}>"


def net_of(nodes: list[Any]) -> BayesNet | GaussianNet | HybridNet:
    """Of the kind that the nodes call for."""
    if not any(isinstance(node, GaussianNode | Switch) for node in nodes):
        return BayesNet(nodes)
    return GaussianNet(nodes) if all(isinstance(node, GaussianNode) for node in nodes) else HybridNet(nodes)


def _net(nodes: list[Any], which: str) -> Net:
    try:
        if any(isinstance(node, FunctionNode) for node in nodes):
            return FunctionNet(nodes)
        return net_of(nodes)
    except ModelError as error:
        raise ModelError(f"in {which}, {error}") from None


def _shape(net: Net, name: Hashable) -> Shape:
    part = net.continuous if isinstance(net, HybridNet) else net
    return (
        ()
        if isinstance(part, BayesNet) or name not in part.names.positions
        else part.shapes[part.names.position(name)]
    )


def _kind(net: Net, name: Hashable) -> str:
    if states := net.names.states[net.names.position(name)]:
        return f"the states {states}"
    if isinstance(net, FunctionNet):
        return f"functions of shape {_shape(net, name)}"
    return f"{math.prod(_shape(net, name))} Gaussian components"


def _link_field(node: Any) -> str:
    return next(name for name in ("parents", "effects", "causes") if hasattr(node, name))


def _parents(node: Any) -> list[Hashable]:
    """As far as a node that has not been checked tells them."""
    if isinstance(node, Switch):
        return [*node.switches, *(parent for case in node.cases.values() for parent in _parents(case))]
    try:
        return list(getattr(node, _link_field(node))) or list(node.rows[0][0])
    except (TypeError, AttributeError, LookupError):
        return []


def _renamed(node: Any, rename: Callable[[Hashable], Hashable]) -> Any:
    if isinstance(node, Switch):
        by = [*map(rename, node.by)] if isinstance(node.by, list) else rename(node.by)
        return Switch(by, {key: _renamed(case, rename) for key, case in node.cases.items()})
    links = getattr(node, field := _link_field(node))
    links = {rename(p): x for p, x in links.items()} if isinstance(links, Mapping) else [*map(rename, links)]
    return dataclasses.replace(node, name=rename(node.name), **{field: links})
