"""What programs may write that NumPy refuses, where it has one clear meaning."""

import ast
import math
from functools import lru_cache, partial
from typing import Any

import numpy as np

from dataflow import data, dtypes
from dataflow.compiler.algebra import ONE
from dataflow.compiler.ir.affine import as_index
from dataflow.compiler.python import functions
from dataflow.compiler.python.arithmetic import compare
from dataflow.compiler.python.source import Definition
from dataflow.compiler.python.typed import Nature, Typed
from dataflow.numpy_frontend.control.liveness import names_mentioned, names_sent_to
from dataflow.numpy_frontend.core.arrays import Array, View
from dataflow.numpy_frontend.core.builder import Builder
from dataflow.numpy_frontend.core.scalars import as_scalar, is_number, python_integer
from dataflow.numpy_frontend.core.values import plain
from dataflow.numpy_frontend.explicit.functions import require_fresh
from dataflow.numpy_frontend.operations.elementwise import elementwise, ufunc

_FROM_NUMPY = "arange array conj cos dot exp imag linalg log log10 real sin sqrt tensordot transpose"
NAMES: dict[str, Any] = {
    **{name: getattr(np, name) for name in _FROM_NUMPY.split()},
    **{name: getattr(dtypes, name) for name in dtypes.NAMES.split()},
    "int": int, "float": float, "complex": complex, "math": math, "parrange": range,
}  # fmt: skip
"""What a program may name without a module, or as part of this library or NumPy, though Python would not find it."""

_HINTS = {"storage", "lifetime"}
_MAKERS = (data.ndarray, np.ndarray, np.empty, np.zeros, np.ones, np.full, np.empty_like, np.zeros_like, np.array)
_ROUNDING = {math.floor: np.floor, math.ceil: np.ceil, math.trunc: np.trunc, round: np.rint}
_CASTS = {int: np.int64, float: np.float64, complex: np.complex128, bool: np.bool_}


def is_many(b: Builder, value: Any) -> bool:
    """Whether it is an array that cannot serve as a number."""
    return isinstance(value, Array) and any(b.simplified(size) != ONE for size in value.shape)


def each_deciding(b: Builder, both: bool, first: Array, second: Any) -> Any:
    """`and` or `or`, element by element. For one element NumPy picks an operand, so that must come to the same."""
    result = ufunc(b, "logical_and" if both else "logical_or", first, second)
    are_alike = (
        isinstance(second, Array) and first.dtype == second.dtype == result.dtype and first.shape == second.shape
    )
    if not are_alike and all(size.value in (None, 1) for size in first.shape):
        word = "and" if both else "or"
        problem = f"`{word}` of an array of one element picks an operand, which a graph for all sizes cannot do"
        is_longer = compare("not_equal", as_scalar(python_integer(first.size)), as_scalar(1))
        b.require(is_longer, ValueError, f"{problem}. Use np.logical_{word}.")
    return result


def is_variable(value: Any) -> bool:
    """Whether it is a number that lives in memory, so that assigning to its name stores into it."""
    return isinstance(value, View) and not value.ndim


def is_whole_number_key(key: Any) -> bool:
    """`s[0]` and `s[:]` are the number `s`."""
    if isinstance(key, slice):
        return all(part is None or type(part) is int for part in (key.start, key.stop, key.step)) and [0][key] == [0]
    return isinstance(key, int | np.integer) and key in (0, -1)


def without_unit_slices(key: Any) -> tuple[Any, ...] | None:
    """The key with `i` for each `i:i + 1`. None if it has no such slice."""

    def is_unit(part: Any) -> bool:
        if not isinstance(part, slice) or part.step is not None or not (is_number(part.start) and is_number(part.stop)):
            return False
        start, stop = (as_index(as_scalar(end).expr) for end in (part.start, part.stop))
        return start is not None and stop is not None and stop - start == 1 and stop != 0

    parts = key if type(key) is tuple else (key,)
    return tuple(part.start if is_unit(part) else part for part in parts) if any(map(is_unit, parts)) else None


def habitual_call(b: Builder, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Functions of Python and NumPy, where a program gives them more than they take. None for any other call."""
    if kwargs.keys() & _HINTS and any(function is one for one in _MAKERS):
        require_fresh(kwargs.get("lifetime"))
        return b.call(function, *args, **_without(kwargs, _HINTS))
    if "result_type" in kwargs and (function is np.argmin or function is np.argmax):
        found = b.call(function, *args, **_without(kwargs, {"result_type"}))
        return b.call(np.dtype(kwargs["result_type"]).type, found)
    if function is np.tensordot and "out_axes" in kwargs:
        return b.call(np.transpose, b.call(function, *args, **_without(kwargs, {"out_axes"})), kwargs["out_axes"])
    if function is np.reshape and kwargs.keys() & {"shape", "newshape"} == {"newshape"}:
        return b.call(function, *args, kwargs["newshape"], **_without(kwargs, {"newshape"}))
    if function is getattr(np, "row_stack", np.vstack):
        return b.call(np.vstack, *args, **kwargs)
    if kwargs:
        return None
    if len(args) == 1 and any(function is one for one in (int, *_ROUNDING)):
        if is_many(b, args[0]):
            return b.call(np.int64, b.call(_ROUNDING[function], args[0]) if function in _ROUNDING else args[0])
        return _rounded_fraction(b, function, args[0])
    if len(args) == 1 and is_many(b, args[0]) and any(function is one for one in _CASTS):
        return b.call(_CASTS[function], args[0])
    is_math = getattr(function, "__module__", "") == "math" and function.__name__ in functions.FUNCTIONS
    if is_math and any(is_many(b, arg) for arg in args):
        return elementwise(b, partial(functions.FUNCTIONS[function.__name__], b), *args)
    return None


def _without(kwargs: dict[str, Any], names: set[str]) -> dict[str, Any]:
    return {key: one for key, one in kwargs.items() if key not in names}


def _rounded_fraction(b: Builder, function: Any, value: Any) -> Any:
    """`math.ceil(N / 2)` and its kin stay symbolic, so that they can be sizes in a graph."""
    if not is_number(value) or not isinstance(value, Typed) or value.nature is not Nature.WEAK or function is round:
        return None
    if (parts := b.fraction(as_scalar(value).expr, as_python=True)) is None or not b.expects(parts[1] - 1):
        return None
    if function is math.ceil:
        return plain(python_integer(b.simplified(-(-parts[0] // parts[1]))))
    is_floor = function is math.floor or b.holds(parts[0])
    return plain(python_integer(b.simplified(parts[0] // parts[1]))) if is_floor else None


@lru_cache(maxsize=256)
def indexed_targets(definition: Definition) -> frozenset[str]:
    """The variables that are assigned through a subscript. If one holds a number, that needs memory."""
    stores = (
        node for node in ast.walk(definition) if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
    )
    return frozenset(node.value.id for node in stores if isinstance(node.value, ast.Name))


@lru_cache(maxsize=256)
def stored_into(definition: Definition) -> frozenset[str]:
    """The variables that are written through a subscript or by a memlet, which Python's numbers cannot be."""
    statements = (node for node in ast.walk(definition) if isinstance(node, ast.Expr))
    return indexed_targets(definition).union(*map(names_sent_to, statements))


@lru_cache(maxsize=256)
def updated_names(definition: Definition) -> frozenset[str]:
    """The variables that are updated in place: through a subscript, by `+=` and its kin, or as a tasklet's output."""
    names = set(indexed_targets(definition))
    for node in ast.walk(definition):
        match node:
            case ast.AugAssign(ast.Name(name)):
                names.add(name)
            case ast.Expr(ast.BinOp(_, ast.RShift(), target)):
                names |= names_mentioned(target)
    return frozenset(names)


@lru_cache(maxsize=256)
def outputs_by_assignment(definition: Definition) -> frozenset[str]:
    """The parameters for which `A = ...` can only mean `A[:] = ...`, since nothing else would come of the value."""
    outputs = {node.arg for node in ast.walk(definition.args) if isinstance(node, ast.arg)}
    uses: list[tuple[str | None, frozenset[str]]] = []  # which variable a statement is for, and what it reads

    def visit(node: ast.AST) -> None:
        match node:
            case ast.Assign([ast.Name(name)]) | ast.AugAssign(ast.Name(name)):
                uses.append((name, names_mentioned(node)))
            case ast.Assign([ast.Subscript(ast.Name(name))]) | ast.AugAssign(ast.Subscript(ast.Name(name))):
                uses.append((None, names_mentioned(node) - {name}))
            case ast.Name(name):
                uses.append((None, frozenset([name])))
            case _:
                for child in ast.iter_child_nodes(node):
                    visit(child)

    for statement in definition.body if isinstance(definition.body, list) else []:
        visit(statement)
    outputs &= {name for name, _ in uses}
    while read := outputs & {name for target, names in uses if target not in outputs for name in names}:
        outputs -= read
    return frozenset(outputs)
