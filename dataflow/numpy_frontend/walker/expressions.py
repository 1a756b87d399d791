"""Python's expressions, on arrays and on the values around them."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from codegen.expr import BOOL, Expr
from dataflow.compiler.python.arithmetic import PYTHON_OPERATORS, truth
from dataflow.compiler.python.emitter import Scope
from dataflow.compiler.python.evaluation import OPERATIONS
from dataflow.compiler.python.typed import CodeError, Nature, Typed
from dataflow.numpy_frontend import library  # noqa: F401 - it fills the table
from dataflow.numpy_frontend.boundary.guards import Guard, attribute_guard, is_users, require_constant, variable_guard
from dataflow.numpy_frontend.boundary.inputs import Inputs
from dataflow.numpy_frontend.core.arrays import Array, View, stored
from dataflow.numpy_frontend.core.builder import Builder
from dataflow.numpy_frontend.core.mixed import as_dtype, as_element, as_index_value, is_scalar, promoted
from dataflow.numpy_frontend.core.mixed_lists import with_one_dtype
from dataflow.numpy_frontend.core.scalars import as_scalar, is_number, to_python
from dataflow.numpy_frontend.core.table import ATTRIBUTES, FUNCTIONS, METHODS, SUBSCRIPTS
from dataflow.numpy_frontend.core.values import Choice, Method, Mixed, Series, choice_in, is_dynamic, mapped, plain
from dataflow.numpy_frontend.library.python_functions import only_element
from dataflow.numpy_frontend.operations.elementwise import as_array, broadcast_to, require_castable, store_result, ufunc
from dataflow.numpy_frontend.operations.indexing import get_item, raise_if_it_fails, set_flat, set_item
from dataflow.numpy_frontend.operations.python_numbers import LowBits, exactly, is_python_integer, operated
from dataflow.numpy_frontend.walker.lists import Lists

_AMBIGUOUS = "The truth value of an array with other than one element is ambiguous. Use a.any() or a.all()"
_KEEP_LOW_BITS = (ast.Add, ast.Sub, ast.Mult, ast.LShift, ast.BitAnd, ast.BitOr, ast.BitXor)
_CONSTANT_MODULES = ("numpy", "math", "cmath")


def _is_numpys(value: Any) -> bool:
    return isinstance(value, Array | np.generic) or (isinstance(value, Typed) and value.nature is Nature.STRONG)


class ArrayExpressions(Lists):
    def __init__(self, inputs: Inputs) -> None:
        super().__init__(Scope(inputs.b))
        self.inputs = inputs
        self.watches: dict[object, Guard] = {}

    # What comes from outside

    def captured(self, function: FunctionType, name: str, value: Any) -> Any:
        self.watches[id(function), name] = variable_guard(function, name)
        return self.imported(value, name)

    def lookup(self, name: str) -> Any:
        function = self.frame.function
        if name not in function.__globals__ and name not in (*self.frame.locals, *function.__code__.co_freevars):
            # Such a global may yet be defined, and hide a built-in.
            self.watches[id(function), name] = variable_guard(function, name)
        return super().lookup(name)

    def imported(self, value: Any, name: str) -> Any:
        """With NumPy's arrays as inputs of the program."""
        return mapped(value, lambda leaf: self.inputs.captured(leaf, name) if isinstance(leaf, np.ndarray) else leaf)

    def get_attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Choice) and name in METHODS and name not in ATTRIBUTES:
            return Method(partial(self.call_method, name), owner, name)
        if isinstance(owner, Choice):
            return self.for_each_case(self.get_attribute, owner, name)
        if isinstance(owner, Array | Typed | np.generic):
            return self.array_attribute(owner, name)
        if isinstance(owner, np.ufunc) and f"ufunc.{name}" in METHODS:
            return Method(METHODS[f"ufunc.{name}"], owner, f"{owner.__name__}.{name}")
        if (method := self.sequence_method(owner, name)) is not None:
            return method
        if isinstance(owner, tuple) and name in getattr(owner, "_fields", ()):
            return getattr(owner, name)
        if isinstance(getter := inspect.getattr_static(type(owner), name, None), property) and is_users(getter.fget):
            return self.b.call(getter.fget, owner)  # it may read arrays that the code writes
        value = getattr(owner, name)
        home = owner.__name__ if isinstance(owner, ModuleType) else type(owner).__module__
        if home.partition(".")[0] not in (*_CONSTANT_MODULES, "builtins") or isinstance(owner, type | FunctionType):
            self.watches[id(owner), name] = attribute_guard(owner, name)
        return self.imported(value, name)

    def call_method(self, name: str, b: Builder, owner: Choice, /, *args: Any, **kwargs: Any) -> Any:
        return self.for_each_case(lambda one: b.call(self.get_attribute(one, name), *args, **kwargs), owner)

    def array_attribute(self, owner: Any, name: str) -> Any:
        is_python = isinstance(owner, Typed) and owner.nature is Nature.WEAK
        if not hasattr(type(owner.dtype.type(0).item()) if is_python else np.ndarray, name):
            raise AttributeError(f"{'a Python number' if is_python else 'an array'} has no attribute {name!r}")
        if name in ATTRIBUTES:
            return plain(ATTRIBUTES[name](self.b, owner))
        if name not in METHODS:
            raise CodeError(f"the attribute {name!r} of an array or a number is not supported")
        return Method(METHODS[name], owner, name)

    # Operators

    def evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.BinOp(ast.BinOp() as left, ast.BitAnd() | ast.Mod() as kind, right):
                return self.masked(left, OPERATIONS[type(kind)], right)
        return super().evaluate(node)

    def masked(self, left: ast.expr, name: str, right: ast.expr) -> Any:
        """`left & right` or `left % right`. If that keeps only low bits, the Python integers on the left may wrap."""
        is_simple = not any(isinstance(part, ast.Call | ast.Subscript | ast.NamedExpr) for part in ast.walk(right))
        limit = self.evaluate(right) if is_simple else None
        mask = limit - (name == "remainder") if type(limit) is int else -1
        wraps = 0xFFFF <= mask < 2**64 and (name != "remainder" or not mask & (mask + 1))
        value = self.low_bits(left) if wraps else self.evaluate(left)
        return value.masked(mask) if isinstance(value, LowBits) else self.operate(name, value, self.evaluate(right))

    def low_bits(self, node: ast.expr) -> Any:
        if not isinstance(node, ast.BinOp) or not isinstance(node.op, _KEEP_LOW_BITS):
            return self.evaluate(node)
        name, is_shift = OPERATIONS[type(node.op)], isinstance(node.op, ast.LShift)
        sides = self.low_bits(node.left), (self.evaluate if is_shift else self.low_bits)(node.right)
        wraps = all(isinstance(side, LowBits) or is_python_integer(side) for side in sides)
        wraps &= not is_shift or (type(sides[1]) is int and sides[1] >= 0)
        if wraps and any(type(side) is not int for side in sides):
            return LowBits(name, sides)
        return self.operate(name, *(exactly(self.b, side) for side in sides))

    def truth_of(self, value: Any) -> Expr:
        if isinstance(value, Mixed):
            return as_dtype(value, BOOL)
        if isinstance(value, Choice):
            return truth(as_scalar(self.for_each_case(lambda one: self.from_truth(self.truth_of(one)), value)))
        if isinstance(value, Series):
            return truth(self.scalar(plain(value.length)))
        require_constant(value)
        return truth(only_element(self.b, value, _AMBIGUOUS)) if is_dynamic(value) else super().truth_of(value)

    def operate(self, name: str, *operands: Any) -> Any:
        if any(type(operand) is Choice for operand in operands):
            return self.for_each_fork(partial(self.operate, name), *operands)
        if any(isinstance(operand, Mixed) for operand in operands):
            operands = tuple(promoted(operands))
            if all(map(is_scalar, operands)):
                return self.for_each_type(name, partial(self.operate, name), *operands)
            operands = operands if any(map(_is_numpys, operands)) else tuple(map(as_index_value, operands))
        if any(isinstance(operand, Array | Mixed) for operand in operands):
            operands = tuple(map(self.with_lists_as_arrays, operands))
            if choice_in(operands):
                return self.for_each_case(partial(self.operate, name), *operands)
        if isinstance(operands[0], str) and self.holds_dynamic(operands):
            raise CodeError("text can only hold values that are known when compiling")
        require_constant(*operands)
        if name == "multiply" and (repeated := self.repeated(*operands)) is not None:
            return repeated
        are_numbers, has_numpy = all(map(is_number, operands)), any(map(_is_numpys, operands))
        if not any(map(is_dynamic, operands)) and (are_numbers or not has_numpy):
            with np.errstate(all="ignore"):
                return self.made(PYTHON_OPERATORS[name](*operands))
        if name == "matmul":
            return plain(FUNCTIONS[np.matmul](self.b, *operands))
        if are_numbers:
            return plain(operated(self.b, name, *operands))
        if not has_numpy or (name == "multiply" and not any(isinstance(operand, Array) for operand in operands)):
            return self.on_sequences(name, *operands)
        if any(operand is None for operand in operands) and name not in ("equal", "not_equal"):
            raise TypeError(f"unsupported operand type for {name}: 'NoneType'")
        if name == "power" and type(operands[1]) is int and operands[1] == 2 and operands[0].dtype == BOOL:
            return as_array(self.b, operands[0], np.dtype("int8"))
        return plain(ufunc(self.b, name, *operands))

    def in_place(self, name: str, old: Any, value: Any) -> Any:
        if Choice in (type(old), type(value)):
            return self.for_each_fork(partial(self.in_place, name), old, value)
        if isinstance(old, Array):
            if choice_in(value := self.with_lists_as_arrays(promoted([old, value])[1])):
                self.for_each_case(partial(self.update_array, name, old := stored(self.b, old)), value)
                return old
            return store_result(self.b, old, self.operate(name, old, value), name)
        if isinstance(old, list):
            self.changed(old)[:] = old + self.items(value) if name == "add" else self.operate(name, old, value)
            return old
        return self.operate(name, old, value)

    def update_array(self, name: str, array: Array, value: Any) -> None:
        self.in_place(name, array, value)

    def compared(self, kind: ast.cmpop, left: Any, right: Any) -> Any:
        if Choice in (type(left), type(right)):
            return self.for_each_fork(partial(self.compared, kind), left, right)
        sides = (left, right)
        if type(kind) in OPERATIONS and any(isinstance(side, Array) for side in sides):
            return self.operate(OPERATIONS[type(kind)], left, right)
        is_mixed = any(map(is_dynamic, sides)) and any(side is None or isinstance(side, str) for side in sides)
        if is_mixed and isinstance(kind, ast.Eq | ast.NotEq):
            return isinstance(kind, ast.NotEq)
        return super().compared(kind, left, right)

    def contains(self, sequence: Any, item: Any) -> Any:
        if isinstance(sequence, Array | Series):
            return self.for_each_case(self.is_among, *map(self.with_lists_as_arrays, (sequence, item)))
        require_constant(sequence, item)
        return super().contains(sequence, item)

    def is_among(self, array: Any, item: Any) -> Any:
        return to_python(self.b, FUNCTIONS[np.any](self.b, ufunc(self.b, "equal", array, item)))

    # Indexing

    def as_key(self, owner: Any, key: Any) -> Any:
        """Without a `Mixed` where the type makes no difference."""
        key = mapped(key, as_index_value)
        return mapped(key, partial(with_one_dtype, self.b)) if isinstance(owner, Array) else key

    def get_item(self, owner: Any, key: Any, node: ast.Subscript) -> Any:
        if isinstance(owner, Choice):
            return self.for_each_case(lambda one: self.get_item(one, key, node), owner)
        if choice_in(key := self.as_key(owner, key)):
            return self.for_each_case(lambda at: self.get_item(owner, at, node), key)
        if _is_numpys(owner):
            raise_if_it_fails(self.b, array := as_array(self.b, owner))
            return plain(get_item(self.b, array, key))
        if id(owner) in SUBSCRIPTS:
            return SUBSCRIPTS[id(owner)](self.b, key)
        if owner is np.s_:
            return key
        return self.sequence_item(owner, key)

    def set_item(self, owner: Any, key: Any, value: Any, node: ast.Subscript) -> None:
        self.for_each_fork(self.write, owner, key, value)

    def write(self, owner: Any, key: Any, value: Any) -> None:
        key = self.as_key(owner, key)
        if isinstance(owner, Series) and owner.flat is not None:
            self.for_each_case(partial(set_flat, self.b, owner.flat), key, value)
        elif isinstance(owner, Array):
            value = self.with_lists_as_arrays(mapped(value, lambda leaf: as_element(leaf, owner.dtype)))
            self.for_each_case(partial(set_item, self.b, owner), key, value)
        else:
            self.for_each_case(lambda at: self.set_sequence_item(owner, at, value), key)

    def update_item(self, owner: Any, key: Any, name: str, source: Callable[[], Any], node: ast.Subscript) -> None:
        """`owner[key] += source` and its kin."""
        key = self.kept(key)
        old, value = self.get_item(owner, key, node), source()
        if isinstance(owner, Array) and isinstance(old, Array) and not (
            isinstance(old, View) and old.memory is stored(self.b, owner).memory
        ):  # fmt: skip

            def update(operand: Any) -> None:
                new = self.operate(name, old, operand)  # `old` is a copy, which need not be made
                require_castable(new.dtype, old.dtype, name)
                self.set_item(owner, key, broadcast_to(self.b, new, old.shape), node)

            self.for_each_case(update, self.with_lists_as_arrays(promoted([old, value])[1]))
        else:
            self.set_item(owner, key, self.in_place(name, old, value), node)
