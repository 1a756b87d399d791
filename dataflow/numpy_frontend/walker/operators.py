"""Python's operators, on arrays, on numbers, and on the values around them."""

from __future__ import annotations

import ast
from functools import partial
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import numpy as np

from codegen.expr import BOOL, FALSE, TRUE, Expr
from dataflow.compiler.python.arithmetic import PYTHON_OPERATORS, truth
from dataflow.compiler.python.evaluation import OPERATIONS
from dataflow.compiler.python.typed import CodeError, Nature, Typed
from dataflow.numpy_frontend.boundary.guards import is_constant, require_constant
from dataflow.numpy_frontend.boundary.objects import MISSING
from dataflow.numpy_frontend.control.builder import JoiningBuilder
from dataflow.numpy_frontend.core.arrays import Array, stored
from dataflow.numpy_frontend.core.lists import is_stored_list
from dataflow.numpy_frontend.core.mixed import as_dtype, as_index_value, is_scalar, promoted
from dataflow.numpy_frontend.core.scalars import as_scalar, is_number, to_python
from dataflow.numpy_frontend.core.table import FUNCTIONS
from dataflow.numpy_frontend.core.values import (
    Choice,
    Fork,
    Generator,
    Held,
    Mixed,
    Series,
    choice_in,
    is_dynamic,
    plain,
)
from dataflow.numpy_frontend.families import dispatch
from dataflow.numpy_frontend.library.ufuncs import power_operator
from dataflow.numpy_frontend.operations.elementwise import aligned, store_result, ufunc
from dataflow.numpy_frontend.operations.python_numbers import LowBits, exactly, is_python_integer, operated
from dataflow.numpy_frontend.operations.shapes import only_element
from dataflow.numpy_frontend.walker import python_calls
from dataflow.numpy_frontend.walker.cases import for_each_case, for_each_fork, for_each_type
from dataflow.numpy_frontend.walker.list_changes import changed, extend
from dataflow.numpy_frontend.walker.lists import items_of, on_sequences, repeated, with_lists_as_arrays
from dataflow.numpy_frontend.walker.special_methods import as_truth_value, is_object, overloaded, updated

if TYPE_CHECKING:
    from dataflow.numpy_frontend.walker.syntax import Walker


_AMBIGUOUS = "The truth value of an array with other than one element is ambiguous. Use a.any() or a.all()"
_KEEP_LOW_BITS = (ast.Add, ast.Sub, ast.Mult, ast.LShift, ast.BitAnd, ast.BitOr, ast.BitXor)


def is_numpys(value: Any) -> bool:
    if isinstance(value, Typed):
        return value.nature is Nature.STRONG
    return isinstance(value, Array | np.generic) and not isinstance(value, str)


def truth_of(b: JoiningBuilder, value: Any) -> Expr:
    if isinstance(value, Mixed):
        return as_dtype(value, BOOL)
    if isinstance(value, Choice):
        return truth(as_scalar(for_each_case(b, lambda one: plain(Typed(truth_of(b, one), Nature.WEAK)), value)))
    if isinstance(value, Held):
        return truth(python_calls.truth(b, value))
    if isinstance(value, Series):
        return truth(as_scalar(plain(value.length)))
    if is_object(value):
        return truth_of(b, as_truth_value(b, value))
    require_constant(value)
    return truth(only_element(b, value, _AMBIGUOUS)) if is_dynamic(value) else TRUE if value else FALSE


def operate(b: JoiningBuilder, name: str, *operands: Any) -> Any:
    if any(isinstance(operand, Fork) for operand in operands):
        return for_each_fork(b, partial(operate, b, name), *operands)
    if (result := overloaded(b, name, *operands)) is not MISSING:
        return result
    if (result := dispatch.operated(b, name, *operands)) is not NotImplemented:
        return result
    if isinstance(operands[0], PurePath):
        return python_calls.operated(b, name, *operands)
    is_text = any(isinstance(operand, str) for operand in operands) and not is_constant(operands)
    if (is_text and name in ("remainder", "multiply")) or any(isinstance(operand, Held) for operand in operands):
        return python_calls.operated(b, name, *operands)
    if any(isinstance(operand, Mixed) for operand in operands):
        operands = tuple(promoted(operands))
        if all(map(is_scalar, operands)):
            return for_each_type(b, name, partial(operate, b, name), *operands)
        operands = operands if any(map(is_numpys, operands)) else tuple(map(as_index_value, operands))
    if any(isinstance(operand, Array | Mixed) for operand in operands):
        operands = tuple(with_lists_as_arrays(b, operand) for operand in operands)
        if choice_in(operands):
            return for_each_case(b, partial(operate, b, name), *operands)
    require_constant(*operands)
    if name == "multiply" and (series := repeated(b, *operands)) is not None:
        return series
    are_numbers, has_numpy = all(map(is_number, operands)), any(map(is_numpys, operands))
    if not any(map(is_dynamic, operands)) and (are_numbers or not has_numpy):
        with np.errstate(all="ignore"):
            return b.made(PYTHON_OPERATORS[name](*operands))
    if name == "matmul":
        return plain(FUNCTIONS[np.matmul](b, *operands))
    if are_numbers:
        return plain(operated(b, name, *operands))
    if not has_numpy or (name == "multiply" and not any(isinstance(operand, Array) for operand in operands)):
        return on_sequences(b, name, *operands)
    if any(operand is None for operand in operands) and name not in ("equal", "not_equal"):
        raise TypeError(f"unsupported operand type for {name}: 'NoneType'")
    if name == "power":
        return plain(power_operator(b, *operands))
    return plain(ufunc(b, name, *operands))


def in_place(b: JoiningBuilder, name: str, old: Any, value: Any) -> Any:
    if isinstance(old, Fork) or isinstance(value, Fork):
        return for_each_fork(b, partial(in_place, b, name), old, value)
    if (result := updated(b, name, old, value)) is not NotImplemented:
        return result
    if isinstance(old, str) and b.looping_since and b.python.is_allowed:  # it may be other text in each iteration
        return python_calls.operated(b, name, old, value)
    if (result := dispatch.updated(b, name, old, value)) is not NotImplemented:
        return result
    if isinstance(old, Held) or (isinstance(value, Held) and not isinstance(old, list)):
        return python_calls.updated(b, name, old, value)
    if isinstance(old, Array):
        if choice_in(value := with_lists_as_arrays(b, promoted([old, value])[1])):
            for_each_case(b, partial(_update_array, b, name, old := stored(b, old)), value)
            return old
        return store_result(b, old, operate(b, name, old, aligned(b, value, old.shape)), name)
    if name == "add" and (is_stored_list(old) or (isinstance(old, list) and isinstance(value, Series | Generator))):
        extend(b, old, value)
        return old
    if isinstance(old, list):
        changed(b, old)[:] = old + items_of(b, value) if name == "add" else operate(b, name, old, value)
        return old
    return operate(b, name, old, value)


def _update_array(b: JoiningBuilder, name: str, array: Array, value: Any) -> None:
    in_place(b, name, array, value)


def add_items(b: JoiningBuilder, owner: Any, items: list[Any]) -> None:
    if isinstance(owner, Array):
        in_place(b, "add", owner, items)
    elif isinstance(owner, list) or is_stored_list(owner):
        extend(b, owner, items)
    else:
        raise CodeError("a list can only be added in place to an array, or to a list that was written out")


def is_among(b: JoiningBuilder, array: Any, item: Any) -> Any:
    return to_python(b, FUNCTIONS[np.any](b, ufunc(b, "equal", array, item)))


def masked(walker: Walker, left: ast.expr, name: str, right: ast.expr) -> Any:
    """`left & right` or `left % right`. If that keeps only low bits, the Python integers on the left may wrap."""
    is_simple = not any(isinstance(part, ast.Call | ast.Subscript | ast.NamedExpr) for part in ast.walk(right))
    limit = walker.evaluate(right) if is_simple else None
    mask = limit - (name == "remainder") if type(limit) is int else -1
    wraps = 0xFFFF <= mask < 2**64 and (name != "remainder" or not mask & (mask + 1))
    value = _low_bits(walker, left) if wraps else walker.evaluate(left)
    return value.masked(mask) if isinstance(value, LowBits) else operate(walker.b, name, value, walker.evaluate(right))


def _low_bits(walker: Walker, node: ast.expr) -> Any:
    if not isinstance(node, ast.BinOp) or not isinstance(node.op, _KEEP_LOW_BITS):
        return walker.evaluate(node)
    name, is_shift = OPERATIONS[type(node.op)], isinstance(node.op, ast.LShift)
    sides = _low_bits(walker, node.left), (walker.evaluate if is_shift else partial(_low_bits, walker))(node.right)
    wraps = all(isinstance(side, LowBits) or is_python_integer(side) for side in sides)
    wraps &= not is_shift or (type(sides[1]) is int and sides[1] >= 0)
    if wraps and any(type(side) is not int for side in sides):
        return LowBits(name, sides)
    return operate(walker.b, name, *(exactly(walker.b, side) for side in sides))
