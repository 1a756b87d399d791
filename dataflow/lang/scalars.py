"""Numbers in kernels, and the operators that they share with matrices.

An operation on Python numbers is done at once. One on a `Scalar` adds to the kernel that is being translated.
"""

import numbers
from abc import ABC, abstractmethod
from typing import Any, NoReturn

import numpy as np

from codegen.expr import BOOL, COMPARISONS, INT64, UINT64, Const, DType, Expr, Op, cast, op
from dataflow.compiler.ir.affine import opaque
from dataflow.compiler.python.arithmetic import PYTHON_OPERATORS, apply, to_type
from dataflow.compiler.python.typed import CodeError, Typed, literal
from dataflow.lang import tracing
from dataflow.lang.config import cfg
from dataflow.lang.dtypes import I32, holds, promoted

REAL_FUNCTIONS = ("divide", "sqrt", "exp", "log", "sin", "cos", "tan", "tanh", "arcsin", "arccos", "arctan2")
"""They take integers as the default float."""
_LOGIC = {"bitwise_and": "logical_and", "bitwise_or": "logical_or"}
_SHIFTS = ("left_shift", "right_shift")


class Reference(ABC):
    """A number that can be read and assigned: a variable, or an element of a field or an array."""

    __slots__ = ()

    @abstractmethod
    def get(self) -> Any: ...

    @abstractmethod
    def set(self, value: Any) -> None: ...


def loaded(value: Any) -> Any:
    return value.get() if isinstance(value, Reference) else value


def _operator(name: str, reflected: bool = False) -> Any:
    if reflected:
        return lambda self, other: self.operated(name, other, self)
    return lambda self, *other: self.operated(name, self, *other)


def atomic(name: str) -> Any:
    def atomic_update(target: Any, value: Any) -> Any:
        """Update a variable or an element, and return what it held."""
        return tracing.required("an atomic update").update_through(target, name, value)

    return atomic_update


class Operators:
    __slots__ = ()
    __array_priority__ = 100  # so that NumPy's scalars and arrays leave an operation to us

    def operated(self, name: str, *operands: Any) -> Any:
        raise NotImplementedError

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __pow__, __rpow__ = _operator("power"), _operator("power", True)
    __and__, __rand__ = _operator("bitwise_and"), _operator("bitwise_and", True)
    __or__, __ror__ = _operator("bitwise_or"), _operator("bitwise_or", True)
    __xor__, __rxor__ = _operator("bitwise_xor"), _operator("bitwise_xor", True)
    __lshift__, __rlshift__ = _operator("left_shift"), _operator("left_shift", True)
    __rshift__, __rrshift__ = _operator("right_shift"), _operator("right_shift", True)
    __neg__, __pos__, __invert__, __abs__ = map(_operator, ("negative", "positive", "invert", "absolute"))
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(_operator, COMPARISONS)
    atomic_add, atomic_sub, atomic_min, atomic_max = map(atomic, ("add", "subtract", "minimum", "maximum"))
    atomic_and, atomic_or, atomic_xor = map(atomic, ("bitwise_and", "bitwise_or", "bitwise_xor"))


class Scalar(Operators, ABC):
    """A number that only a run of the kernel knows."""

    __slots__ = ()

    @abstractmethod
    def read(self) -> Expr: ...

    def operated(self, name: str, *operands: Any) -> Any:
        return compute(name, *operands) if all(map(is_number, operands)) else NotImplemented

    def __bool__(self) -> NoReturn:
        raise CodeError(
            "this value is only known when the kernel runs, but plain Python needs it now. Use ti's functions, such "
            "as ti.sqrt and ti.max, and mark a function of your own that branches or loops with @ti.func."
        )

    __index__ = __float__ = __int__ = __bool__


class Value(Scalar):
    """A kernel's number that cannot be assigned: an expression of the IR."""

    __slots__ = ("expr",)

    def __init__(self, expr: Expr) -> None:
        self.expr = expr

    def read(self) -> Expr:
        return self.expr


def is_number(value: Any) -> bool:
    return isinstance(value, Scalar | int | float | numbers.Real | np.bool_)


def expression(value: Any, beside: DType | None = None) -> Expr:
    """Python's numbers get the default types. An integer too large for that takes its neighbour's, or 64 bits."""
    if isinstance(value, Scalar):
        return value.read()
    if isinstance(value, bool | np.bool_):
        return Const(int(value), I32)
    if isinstance(value, numbers.Integral):
        for dtype in (cfg.default_ip.dtype, beside, INT64, UINT64):
            if dtype is not None and holds(dtype, int(value)):
                return converted(value, dtype)
        raise CodeError(f"the integer {value} does not fit in 64 bits")
    if not isinstance(value, numbers.Real):
        raise TypeError(f"a number is needed here, not {described(value)}")
    return converted(value, cfg.default_fp.dtype)


def described(value: Any) -> str:
    return "None" if value is None else getattr(value, "description", None) or f"a {type(value).__name__}"


def converted(value: Any, dtype: DType) -> Expr:
    """Floats are truncated, and integers wrap."""
    if isinstance(value, Scalar | Expr) or not is_number(value):
        return to_type(Typed(value if isinstance(value, Expr) else expression(value)), dtype).expr
    return to_type(literal(float(value) if not isinstance(value, numbers.Integral) else int(value)), dtype).expr


def reinterpreted(value: Expr, dtype: DType) -> Expr:
    """The same bits, as another type of the same size."""
    unsigned = np.dtype(f"u{dtype.itemsize}")
    bits = Op("bits", (value,), unsigned) if value.dtype.kind == "f" else converted(value, unsigned)
    return Op("from_bits", (bits,), dtype) if dtype.kind == "f" else converted(bits, dtype)


def stored(value: Any, dtype: DType, what: str) -> Expr:
    """Converted for a variable or an element of this type, with a warning if that drops a fraction."""
    found = expression(value, dtype)
    if found.dtype.kind == "f" and dtype.kind in "iu":
        tracing.required("a kernel's value").warn(
            f"{what} holds {dtype}, so a float that is stored in it may lose precision: it is truncated. "
            "Make it a float from the start, as in `x = 0.0`, or convert the value with int()."
        )
    return converted(found, dtype)


def as_truth(value: Expr) -> Expr:
    match value:
        case Const(number):
            return Const(bool(number), BOOL)
        case Op("cast", (inner,)) if inner.dtype == BOOL:
            return inner
    return op("not_equal", value, Const(0, value.dtype))


def result(value: Expr) -> Value:
    """Comparisons give 1 or 0. A deep expression gets a name, so that using it twice does not double it."""
    if _is_deep(value):
        value = tracing.required("a kernel's value").emitter.let("t", Typed(value)).expr
    return Value(converted(value, I32) if value.dtype == BOOL else value)


def _is_deep(value: Expr, allowed: int = 2) -> bool:
    return isinstance(value, Op) and (not allowed or any(_is_deep(arg, allowed - 1) for arg in value.args))


def unified(*operands: Any) -> list[Expr]:
    """In the one type that they promote to."""
    known = [one.read() if isinstance(one, Scalar) else None for one in operands]
    beside = next((one.dtype for one in known if one is not None), None)
    values = [expression(given, beside) if one is None else one for given, one in zip(operands, known, strict=True)]
    dtype = promoted(*(value.dtype for value in values))
    return [converted(value, dtype) for value in values]


def promote(values: list[Any]) -> list[Any]:
    """Like `unified`, but Python's numbers stay Python's unless a kernel's value is among them."""
    if any(isinstance(value, Scalar) for value in values):
        return list(map(Value, unified(*values)))
    return list(map(float, values)) if any(isinstance(value, float) for value in values) else values


def _for_shift(number: Any, count: Any) -> list[Expr]:
    """The wider type wins, but a count of the same width does not change how the sign is shifted."""
    values = [expression(number), expression(count)]
    dtype = max((value.dtype for value in values), key=lambda one: (one.kind == "f", one.itemsize))
    return [converted(value, dtype) for value in values]


def compute(name: str, *operands: Any) -> Any:
    """The NumPy ufunc of that name, with the language's types."""
    if not any(isinstance(operand, Scalar) for operand in operands):
        return _now(name, operands)
    emitter = tracing.required("a kernel's value").emitter
    values = _for_shift(*operands) if name in _SHIFTS else unified(*operands)
    exponent = operands[1] if name == "power" and not isinstance(operands[1], Scalar) else None
    if values[0].dtype.kind != "f" and (name in REAL_FUNCTIONS or (exponent is not None and exponent < 0)):
        values = [converted(value, cfg.default_fp.dtype) for value in values]
    if name in _LOGIC and all(isinstance(v, Op) and v.name == "cast" and v.args[0].dtype == BOOL for v in values):
        return result(op(_LOGIC[name], *map(as_truth, values)))
    typed = list(map(Typed, values))
    if exponent == 0.5:  # as a Python number, it makes a square root
        typed[1] = literal(0.5)
    found = apply(emitter, name, *typed).expr
    if name == "floor_divide" and found.dtype == INT64 and not isinstance(values[1], Const):
        found = opaque(found)  # the least integer over -1 wraps, which the algebra's integers do not
    return result(found if found.dtype == BOOL else cast(found, values[0].dtype))


def _now(name: str, operands: tuple[Any, ...]) -> Any:
    for operand in operands:
        if not is_number(operand):
            raise TypeError(f"a number is needed here, not {described(operand)}")
    if name in COMPARISONS:
        return int(PYTHON_OPERATORS[name](*operands))
    if name in PYTHON_OPERATORS:
        return PYTHON_OPERATORS[name](*operands)
    with np.errstate(all="ignore"):
        return getattr(np, name)(*operands).item()


def selected(condition: Any, then: Any, otherwise: Any) -> Any:
    if not any(isinstance(operand, Scalar) for operand in (condition, then, otherwise)):
        chosen = then if condition else otherwise
        return chosen if all(isinstance(arm, numbers.Integral) for arm in (then, otherwise)) else float(chosen)
    return result(op("where", as_truth(expression(condition)), *unified(then, otherwise)))


def as_type(value: Any, dtype: DType) -> Any:
    new = converted(value, dtype)
    if tracing.active() is None:
        assert isinstance(new, Const)
        return new.value
    return result(new)
