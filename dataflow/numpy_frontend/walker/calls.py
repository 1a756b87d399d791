"""Calls: the user's functions are inlined, NumPy's come from the table, and some are worked out when compiling."""

from __future__ import annotations

import math
from collections.abc import Hashable
from functools import partial
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

import numpy as np

from codegen.expr import FLOAT64
from dataflow.compiler.python.functions import mismatch
from dataflow.compiler.python.objects import Closure
from dataflow.compiler.python.typed import CodeError, Nature, Type, Typed, common_type
from dataflow.dtypes import Callback, typeclass
from dataflow.numpy_frontend.boundary.guards import Jitted, is_users, require_constant
from dataflow.numpy_frontend.boundary.objects import MISSING
from dataflow.numpy_frontend.control.builder import JoiningBuilder
from dataflow.numpy_frontend.core.arrays import Array, stored
from dataflow.numpy_frontend.core.mixed import as_dtype, as_index_value, promoted
from dataflow.numpy_frontend.core.mixed_lists import with_one_dtype
from dataflow.numpy_frontend.core.numba_code import is_numbas
from dataflow.numpy_frontend.core.scalars import as_exact_integer, is_number, python_integer
from dataflow.numpy_frontend.core.table import FUNCTIONS, METHODS, TRAITS, Traits
from dataflow.numpy_frontend.core.trees import leaves_of, mapped
from dataflow.numpy_frontend.core.values import (
    Choice,
    EmptyOrFull,
    Generator,
    Method,
    Mixed,
    Series,
    choice_in,
    is_dynamic,
    plain,
)
from dataflow.numpy_frontend.draws.dispatch import random_call
from dataflow.numpy_frontend.families import dispatch
from dataflow.numpy_frontend.library.iterators import enumerated, first_item, summed, zipped
from dataflow.numpy_frontend.operations.elementwise import as_array
from dataflow.numpy_frontend.python import effects
from dataflow.numpy_frontend.walker import python_calls
from dataflow.numpy_frontend.walker.cases import for_each_case, for_each_fork, for_each_type
from dataflow.numpy_frontend.walker.classes import call_with_objects, require_no_objects
from dataflow.numpy_frontend.walker.comprehensions import drained
from dataflow.numpy_frontend.walker.lists import emptiness_tag, with_lists_as_arrays
from dataflow.numpy_frontend.walker.numba_calls import call_numbas, vectorized
from dataflow.numpy_frontend.walker.progress import items_shown_by

if TYPE_CHECKING:
    from dataflow.numpy_frontend.walker.syntax import Walker


_TYPE_QUESTIONS = (np.dtype, np.finfo, np.iinfo, np.result_type, np.promote_types, np.issubdtype, np.can_cast)
_ON_CONSTANTS = (abs, bool, complex, divmod, float, int, max, min, pow, range, round, str, sorted, issubclass)
_DRAINING = (list, tuple, dict, min, max, math.prod, math.fsum, np.fromiter)


def call(walker: Walker, function: Any, args: list[Any], kwargs: dict[str, Any], name: str) -> Any:
    b = walker.b
    if isinstance(function, Choice):
        return for_each_case(b, lambda one: call(walker, one, args, kwargs, name), function)
    function, args, kwargs = _unwrapped(function, args, kwargs)
    if is_numbas(function):
        return for_each_fork(b, partial(call_numbas, b, function, name=name), args, kwargs)
    if type(function) is np.vectorize and not (function.signature or function.excluded or function.cache):
        function = vectorized(b, function.pyfunc, function.otypes)
    if any(isinstance(arg, Generator) for arg in args):
        if function is enumerate or (function is zip and not kwargs):
            return zipped(b, tuple(args)) if function is zip else b.call(enumerated, *args, **kwargs)
        if function is next:
            return b.call(first_item, *args, **kwargs)
        if function is sum:
            return b.call(summed, *args, **kwargs)
        if effects.is_among(function, (bool, len, isinstance, hasattr, callable, print, str, repr, format)):
            raise CodeError(f"{name} of a generator is not supported. Make it a list first.")
        is_in_turn = effects.is_among(function, (min, max)) and "key" in kwargs
        if not is_in_turn and (effects.is_among(function, _DRAINING) or effects.only_reads(function)):
            args = [drained(walker, arg) if isinstance(arg, Generator) else arg for arg in args]
            if function is list:
                return args[0]
    if (result := call_with_objects(walker.environment, function, args, kwargs)) is not MISSING:
        return result
    if (translate := random_call(b, function, name)) is not None:
        return translate(args, kwargs)
    if isinstance(function, Closure) or is_users(function):
        return walker.inlined(function, args, kwargs)
    if python_calls.needs_python(function, args, kwargs):
        return python_calls.python_call(b, function, args, kwargs, name)
    args = args if isinstance(function, Method) else [items_shown_by(b, arg) for arg in args]
    if dispatch.covers(b, function, args, kwargs) and not _may_run_now(function, [*args, *kwargs.values()]):
        captured, otherwise = walker.environment.inputs.captured, partial(_library_call, b, function, name)
        return dispatch.call_function(b, function, args, kwargs, name, captured, otherwise)
    if (traits := _traits(function)).reads is int:
        args = mapped(args, as_index_value)
    if function is range:  # whatever their types, the bounds make the same loop
        args = [for_each_case(b, lambda bound: python_integer(as_exact_integer(b, bound)), arg) for arg in args]
    is_our_own = isinstance(function, Method) and isinstance(function.owner, list | dict | Series | Choice)
    if is_our_own or traits.takes_mixed:
        result = for_each_fork(b, partial(_library_call, b, function, name), args, kwargs)
    elif isinstance(function, Method) or _is_numpys(function):
        result = for_each_fork(b, partial(_numpy_call, b, function, name), args, kwargs)
    elif function is abs and len(args) == 1 and isinstance(args[0], Mixed):
        result = for_each_type(b, "absolute", lambda one: _library_call(b, abs, name, [one], kwargs), *args)
    else:
        args = [_as_float(arg) for arg in args] if traits.reads is float else args
        result = for_each_case(b, partial(_library_call, b, function, name), args, kwargs)
    return walker.iterators.add(function, args, result) if traits.gives_iterator and result else result


def _numpy_call(b: JoiningBuilder, function: Any, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """For each type that the numbers and the lists among the arguments may have, where that matters."""
    call = partial(_library_call, b, function, name)
    traits, args = _traits(function), list(args)
    has_one_type = isinstance(function, np.ufunc) and function is not np.ldexp
    if (operands := slice(function.nin) if has_one_type else traits.promotes) is not None:
        args[operands] = promoted(args[operands])
    args = _without_weakness(function, [with_one_dtype(b, arg) for arg in args], kwargs)
    is_conversion = traits.converts and args and not choice_in((args, kwargs))
    if is_conversion and (is_full := emptiness_tag(b, args[0])) is not None:
        full = stored(b, call(args, kwargs))  # which cannot fail, so it needs no branch and no further copy
        nothing = stored(b, call([[], *args[1:]], kwargs))
        return full if (full.dtype, full.ndim) == (nothing.dtype, 1) else EmptyOrFull(is_full, (nothing, full))
    if not traits.needs_an_item:
        args = [with_lists_as_arrays(b, arg) for arg in args]
    return for_each_case(b, call, args, {key: with_lists_as_arrays(b, one) for key, one in kwargs.items()})


def _library_call(b: JoiningBuilder, function: Any, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if isinstance(function, Method):
        result = _implemented(b, function, name, args, kwargs)
        return result if isinstance(function.owner, list | dict) else b.made(result)
    if isinstance(function, Hashable) and function in FUNCTIONS:
        require_no_objects(function, name, args, kwargs, _is_numpys(function))
    given = args
    if _is_numpys(function):
        args = mapped(args, lambda leaf: as_array(b, leaf) if isinstance(leaf, Series) else leaf)
    if _may_run_now(function, [*args, *kwargs.values()]):
        require_constant(args, kwargs)
        with np.errstate(all="ignore"):
            return b.made(function(*map(_example, args), **kwargs))
    if not isinstance(function, Hashable) or function not in FUNCTIONS:
        if b.dialect.warns_of_python:
            raise CodeError(f"the function {name!r} is not supported. See docs/numpy-functions.md for those that are.")
        return python_calls.python_call(b, function, given, kwargs, name)
    return b.made(_implemented(b, function, name, args, kwargs))


def _implemented(b: JoiningBuilder, function: Any, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """By its entry in the table. What that refuses, NumPy itself may do."""
    is_method = isinstance(function, Method)
    implementation, given = (function.function, [function.owner, *args]) if is_method else (FUNCTIONS[function], args)
    try:
        if reason := mismatch(implementation, b, *given, **kwargs):
            raise CodeError(f"this call of {name!r} is not supported: {reason}")
        return mapped(implementation(b, *given, **kwargs), plain)
    except CodeError:
        is_entry = not is_method or implementation in METHODS.values()
        if not is_entry or (result := dispatch.instead_of_entry(b, function, args, kwargs, name)) is NotImplemented:
            raise
        return result


def _unwrapped(function: Any, args: list[Any], kwargs: dict[str, Any]) -> tuple[Any, list[Any], dict[str, Any]]:
    if isinstance(function, partial):
        return _unwrapped(function.func, [*function.args, *args], function.keywords | kwargs)
    if isinstance(function, MethodType) and (
        is_users(function.__func__) or isinstance(function.__func__, Jitted | Callback)
    ):
        return _unwrapped(function.__func__, [function.__self__, *args], kwargs)
    if isinstance(function, typeclass):
        return function.type, args, kwargs
    return function.py_func if isinstance(function, Jitted) else function, args, kwargs


def _is_numpys(function: Any) -> bool:
    return isinstance(function, np.ufunc) or str(getattr(function, "__module__", "")).startswith("numpy")


def _traits(function: Any) -> Traits:
    return TRAITS.get(function, Traits()) if isinstance(function, Hashable) else Traits()


def _as_float(value: Any) -> Any:
    is_real = isinstance(value, Mixed) and value.common.dtype.kind != "c"
    return Typed(as_dtype(value, FLOAT64), Nature.WEAK) if is_real else value


def _without_weakness(function: Any, args: list[Any], kwargs: dict[str, Any]) -> list[Any]:
    """NumPy tells Python's float from its own, and likewise an integer, only if it meets a narrower type."""
    leaves = list(leaves_of((function.owner if isinstance(function, Method) else function, args, kwargs)))
    dtypes = [leaf.dtype for leaf in leaves if isinstance(leaf, Array | Typed | np.generic)]
    dtypes += [leaf.common.dtype for leaf in leaves if isinstance(leaf, Mixed)]
    is_cast = any(isinstance(leaf, type | np.dtype | str | Series) for leaf in leaves) or _traits(function).casts

    def strong(value: Any) -> Any:
        if not isinstance(value, Mixed) or is_cast or len({option.dtype for option in value.options}) > 1:
            return value
        outcomes = ({common_type(one.type, Type(dtype)).dtype for one in value.options} for dtype in dtypes)
        return value.common if all(len(outcome) == 1 for outcome in outcomes) else value

    return list(mapped(args, strong))


def _may_run_now(function: Any, args: list[Any]) -> bool:
    """Whether Python can work the call out when compiling: it has no effects, and gives no array."""
    if any(function is one for one in _TYPE_QUESTIONS):
        return True
    if any(is_dynamic(leaf) or isinstance(leaf, Closure | FunctionType) for leaf in leaves_of(args)):
        return False
    if any(function is one for one in _ON_CONSTANTS) or getattr(function, "__module__", "") in ("math", "cmath"):
        return True
    if isinstance(owner := getattr(function, "__self__", None), str | int | float | complex | tuple):
        return not any(map(is_dynamic, leaves_of(owner)))
    is_scalar_type = isinstance(function, type) and issubclass(function, np.generic)
    return (is_scalar_type or isinstance(function, np.ufunc)) and all(map(is_number, args))


def _example(value: Any) -> Any:
    """A constant as it is, and otherwise something of the same type."""
    if isinstance(value, Typed) and value.nature is Nature.WEAK:
        return value.dtype.type(0).item()
    return np.zeros((), value.dtype) if isinstance(value, Array | Typed) else value
