"""The evidence of an experiment: read from a file beside the model, or sampled."""

import os
from collections.abc import Hashable
from typing import NamedTuple

from cliquebp.formats.evidence import evidence_beside, load_evidence_cases
from cliquebp.lab.random_evidence import sample_evidence, samples_forward
from cliquebp.model.nets import Model

SAMPLED, NONE = "sampled", "none"


class Case(NamedTuple):
    """``origin`` is a file's name, ``SAMPLED`` or ``NONE``. The cases of a file are numbered from 1."""

    origin: str
    number: int
    evidence: dict[Hashable, Hashable]


def cases_for(model: Model, source: object, seed: int, observe: float | None) -> list[Case]:
    """A fraction to ``observe`` asks for sampling, even if the model's ``source`` has a file beside it."""
    if observe is None:
        if isinstance(source, str | os.PathLike) and (path := evidence_beside(source)):
            return [Case(path.name, *each) for each in enumerate(load_evidence_cases(path, model), 1)]
        observe = 0.5 if samples_forward(model) else 0
    evidence = sample_evidence(model, seed, observe)
    return [Case(SAMPLED if evidence else NONE, 1, evidence)]
