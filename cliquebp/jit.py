"""The compiler options, in one place.

Compile time is a budget: the first run has 15 s. So compiled code keeps to loops over integers, pointers
and the two allocators below, which compile quickly, and leaves sorting and fancy indexing to numpy.
"""

import functools
import inspect
import logging
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba import types
from numba.core import event
from numba.extending import intrinsic

from cliquebp.arrays import Floats, Ints

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Without reference counts a call costs no atomic operations.
_BARE = {"_nrt": False}


@functools.cache
def _fingerprint(folder: Path) -> int:
    sources = [Path(__file__), *sorted(folder.glob("*.py"))]
    return zlib.crc32(b"".join(path.read_bytes() for path in sources))


def _cached(function: Function, **options: Any) -> Function:
    # numba watches only a function's own file, but the code of its callees is cached with it.
    function.__qualname__ += f"_{_fingerprint(Path(inspect.getfile(function)).parent):08x}"
    return numba.njit(cache=True, **_OPTIONS, **options)(function)


def compiled(function: Function) -> Function:
    """Compile a function that Python calls. It is cached on disk and releases the GIL."""
    return _cached(function)


def kernel(function: Function) -> Function:
    """As ``compiled``, for a hot function that allocates and returns no array."""
    return _cached(function, **_BARE)


def helper(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def outlined(function: Function) -> Function:
    """As ``helper``, for a hot function that allocates and returns no array."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS, **_BARE)(function)


def inlined(function: Function) -> Function:
    """As ``outlined``, but the function melts into its caller."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS, **_BARE)(function)


@intrinsic
def at(_context: Any, array: Any, offset: Any) -> Any:
    """``array[offset:]`` as a bare pointer. Its indices are never wrapped, so loops over it vectorise."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        base = arguments[0]
        if isinstance(array, types.Array):
            base = context.make_array(array)(context, builder, base).data
        return builder.gep(base, [context.cast(builder, arguments[1], signature.args[1], types.intp)])

    return types.CPointer(array.dtype)(array, offset), generate


def _plain_integers(function: Function) -> Function:
    """Compile ``function`` on first use, once for all its callers rather than once per literal argument."""
    dispatcher = helper(function)

    def call(context: Any, size: Any, value: Any) -> Any:
        value = types.unliteral(value)
        signature = context.resolve_function_type(numba.typeof(dispatcher), (types.int64, value), {})

        def generate(target: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return target.get_function(numba.typeof(dispatcher), signature)(builder, arguments)

        return signature, generate

    return intrinsic(call)


@_plain_integers
def ints(size: int, value: int) -> Ints:
    """``np.full`` for integers, in compiled code."""
    array = np.empty(size, np.int64)
    for i in range(size):
        array[i] = value
    return array


@_plain_integers
def floats(size: int, value: float) -> Floats:
    """``np.full`` for floats, in compiled code."""
    array = np.empty(size, np.float64)
    for i in range(size):
        array[i] = value
    return array


class _CompileWatch(event.Listener):
    """Says once that the package is compiling, and adds up how long that takes."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.began: list[float] = []

    def on_start(self, compilation: Any) -> None:
        if _is_ours(compilation):
            if not self.seconds and not self.began:
                logging.getLogger("cliquebp").warning("cliquebp: compiling; later runs reuse the result")
            self.began.append(time.perf_counter())

    def on_end(self, compilation: Any) -> None:
        if _is_ours(compilation):
            began = self.began.pop()
            if not self.began:
                self.seconds += time.perf_counter() - began


def _is_ours(compilation: Any) -> bool:
    return str(compilation.data["dispatcher"].py_func.__module__).startswith("cliquebp.")


_watch = _CompileWatch()
event.register("numba:compile", _watch)


def clock() -> float:
    """Seconds on a clock that stands still during compilation, for deadlines and timings."""
    return min(_watch.began, default=time.perf_counter()) - _watch.seconds
