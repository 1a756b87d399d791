"""The ufuncs of `scipy.special`, element by element through their C entry points, so that they fuse into loops."""

import ctypes
import re
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from codegen.expr import FLOAT64, INT64, Const, Op
from codegen.routines import capsule_contents
from dataflow.compiler.python.typed import Nature, Typed, converted
from dataflow.numpy_frontend.core.arrays import Array, View
from dataflow.numpy_frontend.core.builder import Builder
from dataflow.numpy_frontend.core.scalars import as_scalar, is_number
from dataflow.numpy_frontend.operations.elementwise import elementwise

_C_TYPES = {"f": ("double",), "i": ("long", "Py_ssize_t")}
_WEAK_TYPES = {"i": int, "u": int, "f": float, "c": complex}
_DISPATCH = Const(0, np.dtype(ctypes.c_int))
"""Cython's last parameter, which means nothing for a plain function."""


@cache
def _entry_point(ufunc: np.ufunc, kinds: str) -> np.ndarray | None:
    """The address of the C function with these kinds of parameter. It is in an array, so that it is passed at each
    call, and the C is the same in every process."""
    if getattr(sys.modules.get("scipy.special"), ufunc.__name__, None) is not ufunc:
        return None
    from scipy.special import cython_special

    parameters = "".join(f"({'|'.join(_C_TYPES[kind])}), " for kind in kinds)
    for name, capsule in cython_special.__pyx_capi__.items():
        if re.sub(r"^__pyx_fuse_[\d_]+", "", name) == ufunc.__name__:
            signature, address = capsule_contents(capsule)
            if re.fullmatch(rf"double \({parameters}int __pyx_skip_dispatch\)", signature):
                return np.frombuffer(np.int64(address).tobytes(), INT64)
    return None


def fused(b: Builder, captured: Callable[[np.ndarray, str], View], ufunc: Any, args: Sequence[Any]) -> Any:
    """None unless it is a ufunc with one real result, for which SciPy has an entry point."""
    if not isinstance(ufunc, np.ufunc) or (ufunc.nin, ufunc.nout) != (len(args), 1):
        return None
    if not all(is_number(one) or isinstance(one, Array) for one in args):
        return None
    operands = [as_scalar(one) if is_number(one) else one for one in args]
    weak = [isinstance(one, Typed) and one.nature is Nature.WEAK for one in operands]
    types = [_WEAK_TYPES.get(x.dtype.kind, x.dtype) if w else x.dtype for x, w in zip(operands, weak, strict=True)]
    *loop, dtype = ufunc.resolve_dtypes((*types, None))
    kinds = "".join(one.kind for one in loop)
    if dtype.char not in "fd" or not set(kinds) <= _C_TYPES.keys() or (table := _entry_point(ufunc, kinds)) is None:
        return None
    address = captured(table, ufunc.__name__).at((b.simplified(0),)).expr

    def element(*values: Typed) -> Typed:
        narrow = (Typed(converted(value, wanted)) for value, wanted in zip(values, loop, strict=True))
        wide = (converted(value, FLOAT64 if value.dtype.kind == "f" else INT64) for value in narrow)
        return Typed(converted(Typed(Op("apply", (address, *wide, _DISPATCH), FLOAT64)), dtype))

    return elementwise(b, element, *operands)
