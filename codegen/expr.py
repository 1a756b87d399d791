"""Typed scalar expressions. They have no effects and never fail, so they may be moved and repeated freely."""

from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Literal

import numpy as np

DType = np.dtype[Any]
BOOL, INT64, UINT64, FLOAT64, COMPLEX128 = map(np.dtype, ("bool", "int64", "uint64", "float64", "complex128"))
INT128 = np.dtype("V16")
"""For exact index arithmetic: see `passes/narrowing.py`. NumPy has no such integer, so 16 bytes stand for it."""
Contraction = Literal["any", "expressions", "sums"]
"""Which products may skip their rounding before an addition: any that nothing else uses, those written as `a * b + c`
in one expression, or only those that a reduction adds to its total."""


class Expr:
    __slots__ = ()
    dtype: DType


@dataclass(frozen=True, slots=True)
class Const(Expr):
    value: Any
    dtype: DType

    def __eq__(self, other: object) -> bool:
        """0.0 and -0.0 are different constants."""
        if not isinstance(other, Const) or (self.value, self.dtype) != (other.value, other.dtype):
            return False
        return self.dtype.kind not in "fc" or repr(complex(self.value)) == repr(complex(other.value))

    def __hash__(self) -> int:
        return hash(self.value)


@dataclass(frozen=True, slots=True)
class Var(Expr):
    name: str
    dtype: DType


@dataclass(frozen=True, slots=True)
class Op(Expr):
    """An operation with the name and meaning of a NumPy ufunc, on operands that already have the types it takes.

    Beside the ufuncs there are `cast`, `where`, `real`, `imag`, `complex`, `erf`, `erfc`, `gamma` and `lgamma`;
    `rounded`, which is its operand but keeps a product out of a fused multiply-add;
    `bits` and `from_bits`, between a float and the unsigned integer that is stored in the same way;
    and `apply`, which calls the pure C function whose address is its first operand, with the others.
    """

    name: str
    args: tuple[Expr, ...]
    dtype: DType


TRUE, FALSE = Const(True, BOOL), Const(False, BOOL)
ZERO, ONE = Const(0, INT64), Const(1, INT64)
COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
REDUCTIONS = ("add", "multiply", "minimum", "maximum", "bitwise_and", "bitwise_or", "bitwise_xor")
"""The operations that a store may reduce with."""


def rounds(reduction: str | None, dtype: DType) -> bool:
    """Whether updates of this kind round, so that their order shows in the result."""
    return reduction in ("add", "multiply") and dtype.kind in "fc"


def may_reassociate(operation: str, dtype: DType) -> bool:
    """Whether repeated updates may run as a reduction, in any order.

    A floating-point product may not: in another order, its partial products can overflow or vanish.
    """
    return operation in REDUCTIONS and not (operation == "multiply" and dtype.kind in "fc")


def integer(value: int) -> Const:
    return Const(value, INT64)


def op(name: str, *args: Expr) -> Expr:
    """An operation whose result has the type of its last operand, or is a truth value."""
    return Op(name, args, BOOL if name in COMPARISONS else args[-1].dtype)


def cast(value: Expr, dtype: DType) -> Expr:
    return value if value.dtype == dtype else Op("cast", (value,), dtype)


def convert(value: Any, dtype: DType) -> Any:
    """NumPy's cast, with the result that the generated code defines for floats that do not fit an integer."""
    if type(value) is dtype.type:
        return value
    if isinstance(value, np.complexfloating) and dtype.kind in "iuf":
        value = value.real
    if isinstance(value, np.floating) and dtype.kind in "iu":
        bits = 31 if np.can_cast(dtype, np.int32) else 63
        fits = -(2.0**bits) < value < 2.0 ** (64 if dtype == np.uint64 else bits)
        value = np.uint64((int(value) if fits else -(2**bits)) % 2**64)
    return np.asarray(value).astype(dtype)[()]


def folded(name: str, values: Iterable[Expr]) -> Expr:
    """One or more values, combined by an operation from left to right."""
    return reduce(partial(op, name), values)


def all_of(*conditions: Expr) -> Expr:
    result: Expr = TRUE
    for condition in conditions:
        result = condition if result is TRUE else op("logical_and", result, condition)
    return result


def negated(condition: Expr) -> Expr:
    if isinstance(condition, Const):
        return FALSE if condition.value else TRUE
    if isinstance(condition, Op) and condition.name == "logical_not":
        return condition.args[0]
    return op("logical_not", condition)


def identity(reduction: str, dtype: DType) -> Const:
    """The value that a reduction leaves any other unchanged by."""
    if dtype.kind == "b":
        return Const(reduction in ("multiply", "minimum", "bitwise_and"), dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        ones = -1 if dtype.kind == "i" else limits.max
        return Const(
            {"multiply": 1, "minimum": limits.max, "maximum": limits.min, "bitwise_and": ones}.get(reduction, 0), dtype
        )
    if dtype.kind == "c" and reduction == "add":
        return Const(complex(-0.0, -0.0), dtype)
    return Const({"add": -0.0, "multiply": 1.0, "minimum": np.inf, "maximum": -np.inf}[reduction], dtype)


def leaves(value: Expr) -> Iterator[Expr]:
    pending = [value]
    while pending:
        if isinstance(node := pending.pop(), Op):
            pending.extend(reversed(node.args))
        else:
            yield node


def is_invariant(value: Expr, changing: Container[str]) -> bool:
    """Whether it is made only of constants, and of variables whose names are not among those that are changing."""
    return all(
        isinstance(leaf, Const) or (isinstance(leaf, Var) and leaf.name not in changing) for leaf in leaves(value)
    )


def map_leaves(value: Expr, change: Callable[[Expr], Expr]) -> Expr:
    if isinstance(value, Op):
        return Op(value.name, tuple(map_leaves(arg, change) for arg in value.args), value.dtype)
    return change(value)
