"""Evidence by name becomes weights on states."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cliquebp._support.arrays import Floats, Ints
from cliquebp.errors import EvidenceError
from cliquebp.model.cases import UNOBSERVED, cell_state, column_variable
from cliquebp.model.factors import fixing
from cliquebp.model.nets import Model
from cliquebp.model.variables import Named, find_label, is_missing, no_such_state

# For each variable a state, a set or list of allowed states, or a missing value if it is unobserved.
Observations = Mapping[Any, Any]
# For each variable a weight per state: in state order, or as a mapping from every state.
Likelihoods = Mapping[Any, Any]


class Evidence(NamedTuple):
    """``weights`` has an entry for each state of each variable, and includes the model's own evidence.

    ``variables`` are those whose weights the query changed.
    """

    variables: Ints
    weights: Floats

    def fixing(self, state_start: Ints, variable: int, state: int) -> "Evidence":
        """This evidence with one more observation."""
        weights = fixing(self.weights, state_start, np.array([variable]), state_start[[variable]] + state)
        return Evidence(np.union1d(self.variables, [variable]), weights)


def encode(model: Model, evidence: Observations | None, likelihoods: Likelihoods | None = None) -> Evidence:
    if evidence is None and likelihoods is None:
        return Evidence(np.empty(0, np.int64), model.own_weights)
    names, start = model.names, model.state_bounds
    weights, changed, ruled_out = model.own_weights.copy(), [], list[int]()
    for v, chosen in _observations(model, evidence):
        changed.append(v)
        first, end = start[v], start[v + 1]
        if isinstance(chosen, int):
            ruled_out += range(first, end)
            del ruled_out[first + chosen - end]
        else:
            ruled_out += (state for state in range(first, end) if state - first not in chosen)
    weights.put(ruled_out, 0)
    if likelihoods is not None:
        for name, values in entries(likelihoods, "likelihoods"):
            v = names.position(name)
            changed.append(v)
            weights[start[v] : start[v + 1]] *= _likelihood(model, v, values)
        changed = list(dict.fromkeys(changed))
    return Evidence(np.array(changed, np.int64), weights)


def positions(model: Named, variables: Sequence[Hashable]) -> list[int]:
    """The positions of a list of distinct variables."""
    if isinstance(variables, str) or not hasattr(variables, "__iter__"):
        raise EvidenceError(f"give the variables as a list, such as [{variables!r}]")
    found = [model.names.position(name) for name in variables]
    if len(set(found)) < len(found):
        raise EvidenceError(f"{model.names.names[max(found, key=found.count)]!r} is asked for twice")
    return found


def entries(mapping: Any, what: str) -> Any:
    if mapping is None:
        return ()
    if not hasattr(mapping, "items"):
        raise EvidenceError(f"give {what} as a mapping from variables, not as {type(mapping).__name__}")
    return mapping.items()


def _observations(model: Model, evidence: Observations | None) -> Iterator[tuple[int, int | set[int]]]:
    """Each observed variable with its state, or its allowed states. A frame's row is read as in a batch."""
    names, is_row = model.names, hasattr(evidence, "iloc")
    for name, value in entries(evidence, "evidence"):
        v = names.position(name := column_variable(model, name) if is_row else name)
        if (state := find_label(names.states[v], value)) is not None:
            yield v, state
        elif isinstance(value, set | list | frozenset | tuple | np.ndarray):
            yield v, {names.state_position(v, label) for label in value}
        elif not (is_row or is_missing(value)):
            raise EvidenceError(no_such_state(name, names.states[v], value))
        elif (state := cell_state(model, name, value)) != UNOBSERVED:
            yield v, int(state)


def _likelihood(model: Model, variable: int, values: Any) -> Floats:
    name, states = model.names.names[variable], model.names.states[variable]
    if hasattr(values, "items"):
        by_position = {
            model.names.state_position(variable, state): weight for state, weight in values.items()
        }
        values = [by_position[i] for i in sorted(by_position)]
    try:
        weights = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        weights = np.empty(0)
    if weights.shape != (len(states),):
        raise EvidenceError(f"the likelihood of {name!r} needs one number for each of its states, {states}")
    if not ((weights >= 0) & (weights < np.inf)).all():
        raise EvidenceError(f"the likelihood of {name!r} must be finite and not negative, not {weights}")
    return weights
