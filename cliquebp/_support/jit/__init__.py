"""Code that numba compiles, and that also runs as the plain Python that it is.

Compile time is a budget. So compiled code keeps to loops over integers, pointers and the two allocators of
``pointers``, which compile quickly, and leaves sorting and fancy indexing to numpy.
"""

from cliquebp._support.jit.bits import bit_count, highest_bit, lowest_bit, next_random
from cliquebp._support.jit.functions import compiled, helper, inlined, kernel, outlined, primitive
from cliquebp._support.jit.pointers import Pointer, at, fetch, floats, ints, prefetch, prefetch_through, room

__all__ = [
    "Pointer",
    "at",
    "bit_count",
    "compiled",
    "fetch",
    "floats",
    "helper",
    "highest_bit",
    "inlined",
    "ints",
    "kernel",
    "lowest_bit",
    "next_random",
    "outlined",
    "prefetch",
    "prefetch_through",
    "primitive",
    "room",
]
