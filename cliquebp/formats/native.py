"""cliquebp's own format: JSON whose keys are the arguments of the classes that build a model in Python.

JSON's keys can only be text, so wherever an object maps names to values, a list of pairs may stand for it.
"""

import dataclasses
import json
import math
import reprlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from cliquebp.errors import ModelError, choices
from cliquebp.formats.json_values import DEEPEST_NAME, distinct_keys, label, parse
from cliquebp.model.nets import BayesNet, MarkovNetwork, Model
from cliquebp.model.nodes import And, AnyNode, Factor, Node, NoisyMax, NoisyOr, Or

VERSION = 1

_NODE_TYPES = {"table": Node, "noisy_max": NoisyMax, "noisy_or": NoisyOr, "or": Or, "and": And}


def read(text: str) -> Model:
    document = parse(text)
    if not isinstance(document, dict) or "version" not in document:
        raise ModelError(f'not a cliquebp model, which is a JSON object with "version": {VERSION}')
    if type(version := document["version"]) is not int or version < 1:
        raise ModelError(f'"version" must be a whole number from 1, not {reprlib.repr(version)}')
    if version > VERSION:
        raise ModelError(
            f"the file has version {version}, and this cliquebp reads up to {VERSION}; upgrade it"
        )
    if "factors" in document or ("variables" in document and "nodes" not in document):
        fields = _fields(document, "the Markov network", ["version", "variables", "factors"])
        states = {name: _labels(labels) for name, labels in _mapping(fields["variables"]).items()}
        return MarkovNetwork(states, fields["factors"])
    fields = _fields(document, "the Bayes net", ["version", "nodes"], ["observed", "hidden"])
    return BayesNet(fields["nodes"], observed=fields.get("observed"), hidden=fields.get("hidden", ()))


def _fields(given: Any, owner: str, required: list[str], optional: Iterable[str] = ()) -> dict[str, Any]:
    """The decoded values of an object, which must have the ``required`` keys and no unknown one."""
    if not isinstance(given, dict):
        raise ModelError(f"{owner} must be an object, not {reprlib.repr(given)}")
    known, fields = [*required, *optional], {}
    for key, value in given.items():
        if key not in known:
            raise ModelError(f"{owner} has the unknown key {key!r}; {choices(key, known)}")
        try:
            fields[key] = _DECODERS[key](value) if key in _DECODERS else value
        except ModelError as error:
            raise ModelError(f'{owner}, "{key}": {error}' if key not in _NAME_THEMSELVES else error) from None
    if missing := [key for key in required if key not in given]:
        raise ModelError(f'{owner} has no "{missing[0]}"')
    return fields


def _node(given: Any) -> AnyNode:
    owner = f"the node {reprlib.repr(given)}"
    if not isinstance(given, dict):
        raise ModelError(f"{owner} must be an object")
    if "name" in given:
        owner = f"the node {label(given['name'])!r}"
    if (kind := label(given.pop("type", "table"))) not in _NODE_TYPES:
        raise ModelError(f"{owner} has the unknown type {kind!r}; {choices(kind, [*_NODE_TYPES])}")
    node_class = _NODE_TYPES[str(kind)]
    arguments = {field.name: field.default for field in dataclasses.fields(node_class)}
    required = [key for key, default in arguments.items() if default is dataclasses.MISSING]
    return node_class(**_fields(given, owner, required, [key for key in arguments if key not in required]))


def _factors(given: Any) -> list[Factor]:
    fields = (_fields(item, f"factor {f}", ["variables", "table"]) for f, item in enumerate(_list(given), 1))
    return [Factor(_labels(own["variables"]), own["table"]) for own in fields]


def _rows(given: Any) -> list[tuple[Any, Any]]:
    rows = (_fields(item, f"row {r}", ["given", "p"]) for r, item in enumerate(_list(given), 1))
    return [(row["given"], row["p"]) for row in rows]


def _list(given: Any) -> list[Any]:
    return _typed(given, list, "a list")


def _typed(given: Any, kind: type, description: str) -> Any:
    if not isinstance(given, kind):
        raise ModelError(f"expected {description}, not {reprlib.repr(given)}")
    return given


def _labels(given: Any) -> list[Hashable]:
    return [label(item) for item in _list(given)]


def _mapping(given: Any) -> dict[Hashable, Any]:
    if isinstance(given, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in given):
        return distinct_keys([(label(key), value) for key, value in given])
    return _typed(given, dict, "an object, or a list of [name, value] pairs")


def _assignment(given: Any) -> dict[Hashable, Hashable]:
    return {name: label(state) for name, state in _mapping(given).items()}


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "nodes": lambda given: [_node(item) for item in _list(given)],
    "factors": _factors,
    "observed": _assignment,
    "hidden": _labels,
    "name": label,
    "states": _labels,
    "parents": _labels,
    "rows": _rows,
    "given": _assignment,
    "effects": _mapping,
    "causes": _mapping,
    "descending": lambda given: _typed(given, bool, "true or false"),
    # A list here is a state that is a tuple, so this mapping alone cannot be given as pairs.
    "on": lambda given: _assignment(given) if isinstance(given, dict) else label(given),
}
_NAME_THEMSELVES = ("nodes", "factors")


def write(model: Model) -> Iterator[str]:
    """One line for each node or factor."""
    variables = dict(zip(model.names.names, model.names.states, strict=True))
    for name, states in variables.items():
        if not (_is_writable(name) and all(map(_is_writable, states))):
            raise ModelError(
                f"{name!r} with states {reprlib.repr(states)} cannot be saved: names and states must be "
                "text, finite numbers, booleans, None or tuples of these"
            )
    yield f'{{\n  "version": {VERSION},\n'
    if not isinstance(model, BayesNet):
        yield f'  "variables": {_dumps(_object(variables))},\n'
        yield from _items("factors", map(vars, model.tables()))
        return
    if model.hidden:
        yield f'  "hidden": {_dumps(model.hidden)},\n'
    if observed := model.observed:
        yield f'  "observed": {_dumps(_object(observed))},\n'
    yield from _items("nodes", map(_node_fields, model.nodes()))


def _items(key: str, items: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    yield f'  "{key}": ['
    for i, item in enumerate(items):
        yield f"{',' if i else ''}\n    {_dumps(item)}"
    yield "\n  ]\n}\n"


def _node_fields(node: Node | NoisyMax) -> dict[str, Any]:
    fields = {"name": node.name, "states": node.states}
    if isinstance(node, Node):
        return fields | ({"parents": node.parents} if node.parents else {}) | {"table": node.table}
    gate = {"effects": _object(node.effects), "leak": node.leak, "descending": node.descending}
    return fields | {"type": "noisy_max"} | gate


def _object(mapping: Mapping[Hashable, Any]) -> Any:
    return mapping if all(isinstance(key, str) for key in mapping) else list(mapping.items())


def _is_writable(name: Hashable, depth: int = 0) -> bool:
    if isinstance(name, tuple):
        return depth < DEEPEST_NAME and all(_is_writable(item, depth + 1) for item in name)
    if isinstance(name, float | np.float32):
        return math.isfinite(name)
    return name is None or isinstance(name, str | int | np.integer | np.bool_)


def _dumps(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=lambda array: array.tolist())
