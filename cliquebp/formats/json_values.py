"""Strict JSON, for models and evidence: no key twice, and errors that give their line."""

import json
from collections import Counter
from collections.abc import Hashable
from typing import Any

from cliquebp.errors import ModelError
from cliquebp.formats.scanning import fault

# Tuples nest no deeper in a name, so that hashing and printing one cannot exhaust the stack.
DEEPEST_NAME = 20


def parse(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=distinct_keys)
    except json.JSONDecodeError as error:
        raise fault(error.lineno, f"not valid JSON at column {error.colno}: {error.msg}") from None
    except (RecursionError, ValueError):
        raise ModelError("the JSON is nested too deeply, or has a number with too many digits") from None


def distinct_keys(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ModelError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is given twice")
    return mapping


def label(value: Any, depth: int = 0) -> Hashable:
    """The name or state that a JSON value stands for. A list stands for a tuple."""
    if isinstance(value, dict) or depth > DEEPEST_NAME:
        raise ModelError("a name or a state must be text, a number, true, false, null or a list of these")
    return tuple(label(item, depth + 1) for item in value) if isinstance(value, list) else value
