"""Pointers, prefetching and allocation. Uncompiled, a pointer is a view, and so its bounds are checked."""

from typing import Any

import numpy as np

from cliquebp._support.arrays import Floats, Ints
from cliquebp._support.jit.functions import inlined, primitive

Pointer = Any

_intrinsic = primitive("cliquebp._support.jit.intrinsics")


@_intrinsic
def at(array: Any, offset: Any) -> Pointer:
    """``array[offset:]`` as a bare pointer. Its indices are never wrapped, so loops over it vectorise."""
    return (array.reshape(-1) if type(array) is np.ndarray else array)[offset:]


@_intrinsic
def fetch(_pointer: Pointer) -> None:
    """Start to load what a pointer points to into the cache."""


@_intrinsic
def ints(size: Any, value: Any) -> Ints:
    return np.full(size, value, np.int64)


@_intrinsic
def floats(size: Any, value: Any) -> Floats:
    return np.full(size, value, np.float64)


@_intrinsic
def room(size: Any) -> Ints:
    """Integers that are written before they are read. What is never written takes no memory."""
    return np.full(size, -(2**62), np.int64)


@inlined
def prefetch(array: np.ndarray, indices: Ints, k: int) -> None:
    """In a loop over ``k``, start to load the ``array[indices[k]]`` of a later turn.

    In a large random graph nearly every such load misses the cache, and waiting for each in turn takes longer
    than all the rest of the work.
    """
    fetch(at(array, at(indices, 0)[min(k + 24, len(indices) - 1)]))


@inlined
def prefetch_through(array: np.ndarray, via: Ints, indices: Ints, k: int) -> None:
    """The same for ``array[via[indices[k]]]``."""
    prefetch(via, indices, k)
    fetch(at(array, at(via, 0)[at(indices, 0)[min(k + 12, len(indices) - 1)]]))
