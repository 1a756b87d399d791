"""Operators, subscripts and truth values of objects, which their classes' special methods define."""

from typing import Any

from dataflow.compiler.python.typed import CodeError, Nature, Typed
from dataflow.numpy_frontend.boundary.guards import is_users
from dataflow.numpy_frontend.boundary.objects import MISSING, class_attribute, is_plain_class
from dataflow.numpy_frontend.core.builder import Builder
from dataflow.numpy_frontend.core.values import Fork, Instance, is_dynamic

_BINARY = {
    "add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv", "floor_divide": "floordiv",
    "remainder": "mod", "power": "pow", "matmul": "matmul", "left_shift": "lshift", "right_shift": "rshift",
    "bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor",
}  # fmt: skip
_UNARY = {"negative": "neg", "positive": "pos", "invert": "invert", "absolute": "abs"}
_COMPARISONS = {
    "less": ("lt", "gt"), "less_equal": ("le", "ge"), "greater": ("gt", "lt"), "greater_equal": ("ge", "le"),
    "equal": ("eq", "eq"), "not_equal": ("ne", "ne"),
}  # fmt: skip


def class_of(value: Any) -> type:
    return value.cls if isinstance(value, Instance) else type(value)


def is_object(value: Any) -> bool:
    """Whether it is of a class that the user has written, other than a named tuple."""
    return isinstance(value, Instance) or is_plain_class(class_of(value))


def defines(value: Any, name: str) -> bool:
    """Whether the user has written that special method for it."""
    is_named_tuple = isinstance(value, tuple) and type(value) not in (tuple, Typed)
    return (is_named_tuple or is_object(value)) and is_users(class_attribute(class_of(value).__mro__, name)[1])


def special(b: Builder, value: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    if not defines(value, name):
        raise CodeError(f"this needs a method {name} in the class {class_of(value).__name__}, which has none")
    return b.call(b.call(getattr, class_of(value), name), value, *args, **kwargs)


def _tried(b: Builder, value: Any, name: str, other: Any) -> Any:
    result = special(b, value, name, other) if defines(value, name) else NotImplemented
    if isinstance(result, Fork) and any(option is NotImplemented for option in result.options):
        raise CodeError(f"only a run knows whether {name} returns NotImplemented. Decide that by types.")
    return result


def overloaded(b: Builder, name: str, *operands: Any) -> Any:
    """The result of an operator, or `MISSING` if no class of the user's has a say in it."""
    if len(operands) == 1:
        method = f"__{_UNARY.get(name)}__"
        return special(b, operands[0], method) if is_object(operands[0]) or defines(operands[0], method) else MISSING
    left, right = operands
    own, reflected = _COMPARISONS.get(name) or (_BINARY.get(name), f"r{_BINARY.get(name)}")
    attempts = [(left, f"__{own}__", right), (right, f"__{reflected}__", left)]
    if not any(is_object(one) or defines(one, method) for one, method, _ in attempts):
        return MISSING
    first, second = class_of(left), class_of(right)
    if first is second:
        attempts = attempts if name in _COMPARISONS else attempts[:1]
    elif issubclass(second, first) and (
        name in _COMPARISONS or getattr(second, attempts[1][1], None) is not getattr(first, attempts[1][1], None)
    ):
        attempts.reverse()
    elif not is_object(left) and not isinstance(left, tuple) and not _defers(left, second):
        raise CodeError(f"NumPy would apply {name} to each element and a {second.__name__}. Use its fields.")
    for attempt in attempts:
        if (result := _tried(b, *attempt)) is not NotImplemented:
            return result
    if name == "not_equal" and any(defines(one, "__eq__") for one in operands):
        return b.call(_is_false, overloaded(b, "equal", left, right))
    is_by_identity = all(defines(one, "__eq__") or class_of(one).__eq__ is object.__eq__ for one in operands)
    if name in ("equal", "not_equal") and (is_by_identity or not all(map(is_object, operands))):
        return b.call(_is_same, left, right) == (name == "equal")
    raise CodeError(f"{name} is not supported for a {first.__name__} and a {second.__name__}")


def _defers(left: Any, cls: type) -> bool:
    """Whether a number or an array leaves the operator to the object on its right."""
    if getattr(cls, "__array_ufunc__", MISSING) is None:
        return True
    is_array_like = any(hasattr(cls, name) for name in ("__array__", "__array_ufunc__", "__len__", "__getitem__"))
    is_python = not is_dynamic(left) and not hasattr(left, "dtype")
    return is_python or not (getattr(left, "ndim", 0) or (is_array_like and not _is_weak(left)))


def _is_weak(value: Any) -> bool:
    return isinstance(value, Typed) and value.nature is Nature.WEAK


def updated(b: Builder, name: str, old: Any, value: Any) -> Any:
    """The result of `__iadd__` or its kin. `NotImplemented` if the plain operator is to be used."""
    return _tried(b, old, f"__i{_BINARY.get(name)}__", value)


def as_truth_value(b: Builder, value: Any) -> Any:
    """Something that is true if the object is."""
    method = next((name for name in ("__bool__", "__len__") if defines(value, name)), None)
    return True if method is None else special(b, value, method)


def _is_false(value: Any) -> bool:
    return not value


def _is_same(left: Any, right: Any) -> bool:
    return left is right
