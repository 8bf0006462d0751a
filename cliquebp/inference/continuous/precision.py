"""Floats, or decimals of any number of digits, on which the same kernels run uncompiled."""

import decimal
import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from cliquebp.inference.continuous.equations import IN_FLOATS, Limits


def _mixing(operation: Callable[[Decimal, Decimal], Decimal]) -> Any:
    return lambda a, b: _Long(operation(a, b if type(b) is _Long else Decimal(b)))


class _Long(Decimal):
    """A decimal that takes the kernels' float constants as operands, and whose log ``np.log`` finds."""

    __slots__ = ()
    __add__ = __radd__ = _mixing(Decimal.__add__)
    __mul__ = __rmul__ = _mixing(Decimal.__mul__)
    __sub__, __rsub__ = _mixing(Decimal.__sub__), _mixing(Decimal.__rsub__)
    __truediv__, __rtruediv__ = _mixing(Decimal.__truediv__), _mixing(Decimal.__rtruediv__)

    def __neg__(self) -> "_Long":
        return _Long(self.copy_negate())

    def __abs__(self) -> "_Long":
        return _Long(self.copy_abs())

    def log(self) -> float:
        return math.log(self.scaleb(-self.adjusted())) + self.adjusted() * math.log(10)


class Precision(NamedTuple):
    """Floats, unless there are ``digits``."""

    digits: int = 0

    def more(self) -> "Precision":
        return Precision(2 * self.digits or 76)

    @property
    def slowness(self) -> float:
        """The time of an operation, against one on floats."""
        return 1500 * (1 + (self.digits / 300) ** 2) if self.digits else 1

    @property
    def bytes(self) -> float:
        return 120 + self.digits / 2 if self.digits else 8

    @property
    def limits(self) -> Limits:
        return Limits(_Long(f"1e{2 - self.digits}"), math.inf) if self.digits else IN_FLOATS  # type: ignore[arg-type]

    def numbers(self, values: np.ndarray) -> np.ndarray:
        return np.frompyfunc(_Long, 1, 1)(values) if self.digits else values

    def zeros(self, shape: int | tuple[int, int]) -> np.ndarray:
        return np.full(shape, _Long(0), object) if self.digits else np.zeros(shape)

    def run(self, kernel: Any, *arguments: Any) -> Any:
        with self.in_force():
            return (kernel.plain if self.digits else kernel)(*arguments)

    def in_force(self) -> AbstractContextManager[Any]:
        """For all work on these numbers, which else takes the caller's own settings for decimals."""
        return decimal.localcontext(decimal.Context(self.digits, traps=[])) if self.digits else nullcontext()
