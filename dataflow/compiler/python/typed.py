"""Scalars with NumPy 2's typing rules, which NumPy itself is asked for."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from codegen.c_operations import is_supported
from codegen.expr import BOOL, COMPLEX128, FLOAT64, INT64, UINT64, Const, DType, Expr, cast, convert
from dataflow.compiler.algebra import Poly
from dataflow.compiler.ir.nodes import Index


class CodeError(Exception):
    """Python code that cannot be compiled. Whoever passed the code in adds where it came from."""

    line: int | None = None


class Nature(Enum):
    STRONG = "strong"
    """A NumPy scalar."""
    WEAK = "weak"
    """A Python number: it takes the type of what it meets."""
    INDEX = "index"
    """A symbol or a loop counter: 64 bits among integers, but it does not widen a float."""


class Type(NamedTuple):
    dtype: DType
    nature: Nature = Nature.STRONG


_ANY_INTEGER = (-(2**63), 2**63 - 1)


class Typed(NamedTuple):
    expr: Expr
    nature: Nature = Nature.STRONG
    whole: bool = False
    """A float that Python would have as an integer, such as `math.floor(x)`. As a float it keeps NaN and infinity."""
    limits: tuple[int, int] = _ANY_INTEGER
    """For a Python integer that is one of several literals, the least and the greatest of them."""

    @property
    def dtype(self) -> DType:
        return self.expr.dtype

    @property
    def type(self) -> Type:
        return Type(self.expr.dtype, self.nature)

    @property
    def literal(self) -> Any:
        """The Python number that this is, or None."""
        return self.expr.value if isinstance(self.expr, Const) and self.nature is Nature.WEAK else None


INDEX = Type(INT64, Nature.INDEX)
_PYTHON_TYPES: dict[str, Any] = {"i": int, "u": int, "f": float, "c": complex}


def literal(value: Any) -> Typed:
    if isinstance(value, np.generic):
        return Typed(Const(value.item(), value.dtype))
    if isinstance(value, int) and value >= 2**63:
        return Typed(Const(value, UINT64), Nature.WEAK)
    for kind, dtype in ((bool, BOOL), (int, INT64), (float, FLOAT64), (complex, COMPLEX128)):
        if isinstance(value, kind):
            return Typed(Const(value, dtype), Nature.WEAK)
    raise CodeError(f"{value!r} is not a number")


def index(value: Poly) -> Typed:
    return Typed(Index(value), Nature.INDEX)


def converted(value: Typed, dtype: DType) -> Expr:
    """The value in another type. A Python integer that does not fit is an error, as it is in NumPy."""
    if not isinstance(value.expr, Const):
        return cast(value.expr, dtype)
    number = value.expr.value
    if value.nature is Nature.WEAK and type(number) is int:
        if dtype.kind in "iu" and not np.iinfo(dtype).min <= number <= np.iinfo(dtype).max:
            raise CodeError(f"the integer {number} does not fit in {dtype}. Cast the other operand to a wider type.")
        if number.bit_length() > 1023:
            raise CodeError(f"an integer of {number.bit_length()} bits is too large")
        if dtype.kind in "iu":
            return Const(number, dtype)
        value = literal(float(number))
        number = float(number)
    with np.errstate(all="ignore"):
        return Const(convert(value.dtype.type(number), dtype).item(), dtype)


def _as_numpy_sees(types: Sequence[Type]) -> list[Any]:
    """Each type as a dtype, or as the Python type that NumPy treats as weak."""
    strong = [kind.dtype for kind in types if kind.nature is Nature.STRONG and kind.dtype != BOOL]
    index_yields = any(dtype.kind in "fc" or dtype == UINT64 for dtype in strong)
    return [
        _PYTHON_TYPES[dtype.kind]
        if strong and dtype != BOOL and (nature is Nature.WEAK or (nature is Nature.INDEX and index_yields))
        else UINT64 if dtype == INT64 and nature is not Nature.STRONG and any(t.dtype == UINT64 for t in types)
        else dtype
        for dtype, nature in types
    ]  # fmt: skip


def nature_of(result: DType, types: Sequence[Type]) -> Nature:
    natures = {kind.nature for kind in types}
    if Nature.STRONG in natures:
        return Nature.STRONG
    return Nature.INDEX if Nature.INDEX in natures and result == INT64 else Nature.WEAK


@cache
def common_type(*types: Type) -> Type:
    dtype = np.result_type(*(kind() if isinstance(kind, type) else kind for kind in _as_numpy_sees(types)))
    return Type(dtype, nature_of(dtype, types))


class Slot(NamedTuple):
    """What a variable needs in order to hold each of the values that may reach it."""

    type: Type
    whole: bool = True
    limits: tuple[int, int] = (0, 0)
    """Of the Python integers among the values, which must not be cut down to another value's narrower type."""

    @staticmethod
    def of(value: Typed) -> Slot:
        limits = value.limits if value.type == (INT64, Nature.WEAK) else (0, 0)
        if type(value.literal) is int:
            limits = (value.literal, value.literal)
        return Slot(value.type, value.whole or value.dtype.kind in "iub", limits)

    def merged(self, other: Slot | None) -> Slot:
        if other is None:
            return self
        kind = common_type(self.type, other.type)
        low, high = min(self.limits[0], other.limits[0]), max(self.limits[1], other.limits[1])
        if kind.dtype == UINT64 and _ANY_INTEGER[0] < low < 0:
            raise CodeError(f"no integer type holds both {low} and a uint64. Cast one of them.")
        if kind.dtype.kind in "iu" and kind.dtype.itemsize < 8:
            fits = np.iinfo(kind.dtype).min <= low and high <= np.iinfo(kind.dtype).max
            kind = kind if fits else Type(INT64)
        return Slot(kind, self.whole and other.whole, (low, high))

    def holding(self, value: Expr) -> Typed:
        return Typed(value, self.type.nature, self.whole and self.type.dtype.kind == "f", self.limits)


@cache
def numpy_signature(name: str, *types: Type) -> tuple[DType, ...]:
    """The types that a ufunc computes in, and last the type of its result. Empty if NumPy refuses these operands."""
    try:
        return tuple(getattr(np, name).resolve_dtypes((*_as_numpy_sees(types), None)))
    except TypeError:
        return ()


@cache
def signature(name: str, *types: Type) -> tuple[DType, ...]:
    """NumPy's, with float32 for float16, among those that there is code for."""
    found = [np.dtype("float32") if dtype == np.float16 else dtype for dtype in numpy_signature(name, *types)]
    if not found or not is_supported(name, found[0]):
        raise CodeError(f"{name} is not defined for {' and '.join(str(kind.dtype) for kind in types)}. Cast first.")
    return tuple(found)
