"""Calls of helpers that Numba has compiled, and of `np.vectorize`. The Python function behind each is inlined."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dataflow.compiler.python.typed import CodeError, Nature
from dataflow.numpy_frontend.control.builder import JoiningBuilder
from dataflow.numpy_frontend.core.arrays import Array, element_type, empty, stored
from dataflow.numpy_frontend.core.mixed import as_dtype, common_of, is_scalar, types_of
from dataflow.numpy_frontend.core.numba_code import scalar_type
from dataflow.numpy_frontend.core.scalars import to_python
from dataflow.numpy_frontend.core.table import implements
from dataflow.numpy_frontend.core.values import Method, plain
from dataflow.numpy_frontend.operations.elementwise import as_array, broadcast_to, elementwise, unwrapped

_PYTHONS = {np.int64: int, np.float64: float, np.complex128: complex, np.bool_: bool}


def call_numbas(b: JoiningBuilder, helper: Any, args: list[Any], kwargs: dict[str, Any], name: str) -> Any:
    if hasattr(helper, "py_func"):
        is_declared = not getattr(helper, "_can_compile", True)
        if is_declared and kwargs:
            raise CodeError(f"{name} has a signature, so pass its arguments by position")
        return _declared(b, helper, args, name) if is_declared else b.call(helper.py_func, *args, **kwargs)
    function = getattr(getattr(helper, "_dispatcher", None), "py_func", None)
    if function is None or type(helper).__name__ != "DUFunc" or kwargs:
        raise CodeError(f"of Numba's objects, {name} is not supported, unlike helpers under @njit and @vectorize")
    arrays = [as_array(b, arg) for arg in args]
    if not getattr(helper, "_frozen", False):
        return unwrapped(_element_by_element(b, function, arrays, None, False))
    for given, _, result in (types.partition("->") for types in helper.types):
        if len(given) == len(args) and all(
            np.can_cast(one.dtype, kind) for one, kind in zip(arrays, given, strict=True)
        ):
            arrays = [as_array(b, one, np.dtype(kind)) for one, kind in zip(arrays, given, strict=True)]
            return unwrapped(_element_by_element(b, function, arrays, np.dtype(result), False))
    raise CodeError(f"no signature of {name} takes these arguments without loss. Cast them.")


def _declared(b: JoiningBuilder, helper: Any, args: list[Any], name: str) -> Any:
    """A signature converts the numbers that go in and come out."""

    def takes(kind: Any, value: Any, casting: Any) -> bool:
        if (wanted := scalar_type(kind)) is not None:
            return is_scalar(value) and np.can_cast(common_of(value).dtype, wanted, casting)
        return not isinstance(value, Array) or scalar_type(getattr(kind, "dtype", None)) is value.dtype.type

    def converted(kind: Any, value: Any) -> Any:
        return value if (wanted := scalar_type(kind)) is None else b.call(_PYTHONS.get(wanted, wanted), value)

    for casting in ("no", "safe", "unsafe"):
        for signature in helper.nopython_signatures:
            pairs = list(zip(signature.args, args, strict=False))
            if len(signature.args) == len(args) and all(takes(kind, value, casting) for kind, value in pairs):
                return converted(signature.return_type, b.call(helper.py_func, *(converted(*pair) for pair in pairs)))
    raise CodeError(f"no signature of {name} takes these arguments")


@implements(np.vectorize)
def vectorized(b: JoiningBuilder, pyfunc: Any, otypes: Any = None) -> Method:
    if otypes is not None and len(otypes) != 1:
        raise CodeError("np.vectorize is supported for functions with one result")
    return Method(_call_vectorized, (pyfunc, otypes and element_type(otypes[0])), "a vectorised function")


def _call_vectorized(b: JoiningBuilder, helper: tuple[Any, Any], *args: Any) -> Any:
    """NumPy calls the function once more on the first elements, unless it is told the type."""
    arrays, (function, dtype) = [as_array(b, arg) for arg in args], helper
    if dtype is None:
        for array in arrays:
            b.require_positive(array.size, "cannot call `vectorize` on size 0 inputs unless `otypes` is set")
        first = b.call(function, *(plain(array.at([array.size * 0] * array.ndim)) for array in arrays))
        if not is_scalar(first) or len({kind.dtype for kind in types_of(first)}) > 1:
            raise CodeError("only a run knows the type of this function's first result. Give np.vectorize its otypes.")
        dtype = common_of(first).dtype
    return _element_by_element(b, function, arrays, dtype, True)


def _element_by_element(
    b: JoiningBuilder, function: Any, arrays: Sequence[Array], dtype: Any, as_python: bool
) -> Array:
    arrays = [stored(b, array) for array in arrays]
    shape = as_array(b, elementwise(b, lambda first, *_: first, *arrays)).shape
    operands, start = [broadcast_to(b, array, shape) for array in arrays], next(b.clock)

    def element(index: Any) -> Any:
        b.looping_since = start
        numbers = [operand.at(index) for operand in operands]
        found = b.call(function, *(plain(to_python(b, one) if as_python else one) for one in numbers))
        if not is_scalar(found):
            raise CodeError("a vectorised function must return one number")
        return found

    if dtype is None:
        with b.joining(b.scope, (), forks=True), b.nested(), b.in_order(shape) as index:
            dtype = np.result_type(*(kind.dtype for kind in types_of(element(index))))
    result = empty(b, dtype, shape)
    with b.joining(b.scope, (), forks=True), b.in_order(shape) as index:
        found = element(index)
        result.put(index, common_of(found)._replace(expr=as_dtype(found, dtype), nature=Nature.STRONG))
    return result
