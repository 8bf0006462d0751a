"""Nets in which discrete variables choose among Gaussian nodes."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

from cliquebp.errors import ModelError
from cliquebp.model.gaussian import GaussianNet, GaussianNode
from cliquebp.model.nets import BayesNet, node_list, scope_of
from cliquebp.model.nodes import AnyNode
from cliquebp.model.variables import Variables


@dataclass(frozen=True, eq=False)
class Switch:
    """A Gaussian node with discrete parents: ``cases`` has a ``GaussianNode`` for each state of the variable
    ``by``, all of one name. If ``by`` is a list of variables, its keys are tuples of their states."""

    by: Hashable | list[Hashable]
    cases: Mapping[Any, GaussianNode]

    def __post_init__(self) -> None:
        nodes = list(self.cases.values()) if isinstance(self.cases, Mapping) else []
        if not nodes or not all(
            isinstance(node, GaussianNode) and node.name == nodes[0].name for node in nodes
        ):
            raise ModelError(
                f"the switch by {self.by!r} needs a mapping from states to GaussianNodes of one name"
            )

    @property
    def name(self) -> Hashable:
        return next(iter(self.cases.values())).name

    @property
    def switches(self) -> list[Hashable]:
        return self.by if isinstance(self.by, list) else [self.by]

    def key(self, states: Iterable[Hashable]) -> Hashable:
        return tuple(states) if isinstance(self.by, list) else next(iter(states))


class HybridNet:
    """Discrete nodes, ``GaussianNode``s and ``Switch``es, in any order. No discrete node has a Gaussian
    parent.

    Given the states of the ``switches``, the rest is a ``GaussianNet``, laid out as ``continuous`` is.
    """

    def __init__(self, nodes: Iterable[Any]) -> None:
        self._nodes = node_list(nodes)
        self._gaussian = [node for node in self._nodes if isinstance(node, GaussianNode | Switch)]
        discrete = [node for node in self._nodes if isinstance(node, AnyNode)]
        if not (discrete and self._gaussian) or len(discrete) + len(self._gaussian) < len(self._nodes):
            raise ModelError(
                "a hybrid net is built from both discrete and Gaussian nodes, and from nothing else"
            )
        names = Variables.continuous(node.name for node in self._nodes)
        try:
            self.discrete = BayesNet(discrete)
        except ModelError as error:
            hint = " (a discrete node has only discrete parents)" * ("unknown variable" in str(error))
            raise ModelError(f"{error}{hint}") from None
        labels = dict(zip(self.discrete.variables, self.discrete.names.states, strict=True))
        self.names = Variables(names.names, [labels.get(name, ()) for name in names.names])
        switching = [node for node in self._gaussian if isinstance(node, Switch)]
        for node in switching:
            scope_of(self.discrete.names, node.switches, f"{node.name!r}, among the discrete nodes,")
            needed = [node.key(states) for states in product(*map(labels.__getitem__, node.switches))]
            if set(needed) != set(node.cases):
                raise ModelError(f"{node.name!r} needs the cases {needed}, and has {list(node.cases)}")
        self.switches = list(dict.fromkeys(name for node in switching for name in node.switches))
        self.continuous = self._with_case(0)
        for k in range(1, max((len(node.cases) for node in switching), default=0)):
            for name, a, b in zip(
                self.continuous.variables, self.continuous.shapes, self._with_case(k).shapes, strict=True
            ):
                if a != b:
                    raise ModelError(f"{name!r} has the shape {a} in one case and {b} in another")

    @property
    def variables(self) -> tuple[Hashable, ...]:
        return self.names.names

    def nodes(self) -> list[Any]:
        """Nodes from which this net can be built again."""
        discrete = {node.name: node for node in self.discrete.nodes()}
        return [discrete.get(node.name, node) for node in self._nodes]

    def given(self, states: Mapping[Hashable, Hashable]) -> GaussianNet:
        """The Gaussian net that these states of the switches choose."""
        return GaussianNet(
            node.cases[node.key(map(states.__getitem__, node.switches))] if isinstance(node, Switch) else node
            for node in self._gaussian
        )

    def _with_case(self, k: int) -> GaussianNet:
        cases = [[*node.cases.values()] if isinstance(node, Switch) else [node] for node in self._gaussian]
        return GaussianNet(own[min(k, len(own) - 1)] for own in cases)

    def __repr__(self) -> str:
        return f"<HybridNet: {len(self.variables):,} variables, {len(self.switches):,} of them switches>"
