"""The compiled forms of the primitives in ``pointers`` and ``bits``."""

import mmap
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from cliquebp._support.jit.functions import helper


@intrinsic
def at(_context: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        base = arguments[0]
        if isinstance(array, types.Array):
            base = context.make_array(array)(context, builder, base).data
        return builder.gep(base, [context.cast(builder, arguments[1], signature.args[1], types.intp)])

    return types.CPointer(array.dtype)(array, offset), generate


@intrinsic
def fetch(_context: Any, pointer: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        flag, address = ir.IntType(32), builder.bitcast(arguments[0], cgutils.voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [address, flag(0), flag(3), flag(1)])

    return types.void(pointer), generate


def _on_word(operation: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return operation(builder, arguments[0])

    return intrinsic(lambda _context, _word: (types.int64(types.int64), generate))


# The word of the first two is not zero.
highest_bit = _on_word(lambda builder, x: builder.xor(builder.ctlz(x, cgutils.true_bit), x.type(63)))
lowest_bit = _on_word(lambda builder, x: builder.cttz(x, cgutils.true_bit))
bit_count = _on_word(lambda builder, x: builder.ctpop(x))


def call(context: Any, function: Any, *kinds: Any) -> tuple[Any, Any]:
    """The signature and the code of a call to a compiled function, with arguments of just these kinds."""
    callee = numba.typeof(function.native)
    signature = context.resolve_function_type(callee, kinds, {})
    return signature, lambda target, builder, _, values: target.get_function(callee, signature)(
        builder, values[-len(kinds) :]
    )


@intrinsic
def _advise_huge_pages(_context: Any, array: Any) -> Any:
    """As numpy does for its large arrays. With small pages, random access to them waits for the TLB."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        if (advice := getattr(mmap, "MADV_HUGEPAGE", None)) is None:
            return
        word, flag, made = (
            ir.IntType(64),
            ir.IntType(32),
            context.make_array(array)(context, builder, arguments[0]),
        )
        size = builder.mul(made.nitems, made.itemsize)
        with builder.if_then(builder.icmp_signed(">", size, word(2**22)), likely=False):
            page = builder.and_(builder.ptrtoint(made.data, word), word(-mmap.PAGESIZE))
            madvise = cgutils.get_or_insert_function(
                builder.module, ir.FunctionType(flag, [word, word, flag]), "madvise"
            )
            builder.call(madvise, [page, size, flag(advice)])

    return types.void(array), generate


@helper
def _empty(size: int, like: Any) -> Any:
    array = np.empty(size, type(like))
    _advise_huge_pages(array)
    return array


@helper
def _filled(size: int, value: Any) -> Any:
    array = _empty(size, value)
    for i in range(size):
        array[i] = value
    return array


@helper
def _room(size: int) -> Any:
    return _empty(size, size)


# Each is compiled once, rather than once for each literal argument.
ints = intrinsic(lambda context, _size, _value: call(context, _filled, types.int64, types.int64))
floats = intrinsic(lambda context, _size, _value: call(context, _filled, types.int64, types.float64))
room = intrinsic(lambda context, _size: call(context, _room, types.int64))
