"""Evidence files: UAI's ``.evid``, a JSON object, or ``NAME=STATE`` lines."""

import os
from collections.abc import Hashable, Iterable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

from cliquebp.errors import EvidenceError
from cliquebp.formats import json_values, uai
from cliquebp.formats.files import PACKERS, AnyPath, extension, naming, read_text, without_packing
from cliquebp.formats.scanning import at_line, require_utf8
from cliquebp.model.conversion import as_model
from cliquebp.model.nets import Model
from cliquebp.model.text import observation_from_text, state_from_text, variable_from_text
from cliquebp.model.variables import find_label


def load_evidence(path: AnyPath, model: Model) -> dict[Hashable, Any]:
    """The evidence in a file, in the model's own labels: a state, or a list of allowed ones, by variable."""
    first, *others = load_evidence_cases(path, as_model(model))
    if others:
        raise EvidenceError(f"{path}: the file has {1 + len(others)} samples of evidence; give one at a time")
    return first


def load_evidence_cases(path: AnyPath, model: Model) -> list[dict[Hashable, Any]]:
    """The evidence of each case in a file. Only an ``.evid`` file can have more than one."""
    kind = extension(path)
    with naming(path, EvidenceError):
        if kind == ".evid":
            return [_merged(pairs) for pairs in uai.read_evidence(read_text(path), model)]
        if kind == ".json":
            return [_merged(_from_json(read_text(path, "strict"), model))]
        return [_merged(_from_lines(read_text(path), model))]


def evidence_beside(model_path: AnyPath) -> Path | None:
    """For ``a.uai.gz``, the first of ``a.uai.gz.evid``, ``a.uai.evid`` and ``a.evid``, packed or not."""
    plain = without_packing(model_path)
    for stem, packing in product([model_path, plain, plain.with_suffix("")], ["", *PACKERS]):
        # A broken link counts, so that it is reported and not taken for a model without evidence.
        if os.path.lexists(found := f"{os.fspath(stem)}.evid{packing}"):
            return Path(found)
    return None


def _merged(pairs: Iterable[tuple[Hashable, Any]]) -> dict[Hashable, Any]:
    evidence: dict[Hashable, Any] = {}
    for variable, state in pairs:
        if (earlier := evidence.setdefault(variable, state)) != state:
            raise EvidenceError(f"{variable!r} is given twice, as {earlier!r} and as {state!r}")
    return evidence


def _from_lines(text: str, model: Model) -> Iterator[tuple[Hashable, Hashable]]:
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line and not line.startswith("#"):
            require_utf8(number, line)
            with at_line(number):
                yield observation_from_text(model, line)


def _from_json(text: str, model: Model) -> Iterator[tuple[Hashable, Any]]:
    if not isinstance(given := json_values.parse(text), dict):
        raise EvidenceError('expected an object, as in {"Rain": "yes", "Wind": ["low", "medium"]}')
    for name, value in given.items():
        variable = variable_from_text(model, name)
        label, states = json_values.label(value), model.states(variable)
        if isinstance(label, tuple) and find_label(states, label) is None:
            yield variable, [state_from_text(model, variable, item) for item in label]
        elif label is not None or None in states:
            yield variable, state_from_text(model, variable, label)
