"""Finds the variable or state that a piece of text means: a command-line argument or a cell of a CSV file."""

from collections.abc import Hashable, Sequence

from cliquebp.errors import EvidenceError, choices
from cliquebp.model.nets import Model


def variable_from_text(model: Model, text: str) -> Hashable:
    """The variable that prints as ``text``."""
    positions = model.names.positions
    if text in positions:
        return text
    if text.isdecimal() and len(text) < 20 and int(text) in positions:
        return int(text)
    if len(found := _matches(text, model.names.names)) != 1:
        raise EvidenceError(f"unknown variable {text!r}; {choices(text, found or model.variables)}")
    return found[0]


def state_from_text(model: Model, variable: Hashable, text: str) -> Hashable:
    """The state of ``variable`` that prints as ``text``."""
    states = model.states(variable)
    if len(found := _matches(text, states)) != 1:
        raise EvidenceError(f"{variable!r} has no state {text!r}; {choices(text, found or states)}")
    return found[0]


def observation_from_text(model: Model, text: str) -> tuple[Hashable, Hashable]:
    """The variable and the state in ``NAME=STATE``. Either may hold ``=`` itself, as in ``CO2=>=7.5``."""
    cuts = [i for i, character in enumerate(text[:1000]) if character == "="]
    errors = []
    for cut in cuts:
        try:
            variable = variable_from_text(model, text[:cut].strip())
            return variable, state_from_text(model, variable, text[cut + 1 :].strip())
        except EvidenceError as error:
            errors.append(error)
    raise errors[0] if errors else EvidenceError(f"expected NAME=STATE, found {text[:60]!r}")


def _matches(text: str, labels: Sequence[Hashable]) -> list[Hashable]:
    """The labels that print as ``text`` or, failing that, as a spreadsheet might rewrite it."""
    if text in labels:
        return [text]
    for spelling in (str, _folded, _number):
        if (wanted := spelling(text)) is not None and (found := [x for x in labels if spelling(x) == wanted]):
            return found
    return []


def _folded(label: object) -> str:
    return str(label).strip().casefold()


def _number(label: object) -> float | None:
    """The label as a number, so that 1.0 finds 1 and True."""
    try:
        return float(label if isinstance(label, bool) else str(label))
    except ValueError:
        return None
