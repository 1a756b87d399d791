"""Lets generated code call a Python function, with NumPy arrays over the program's own memory.

Cached code must find its callee again in another process. So the C either names a function of a module, or gives the
position of any object among the `slots` of the run (see c/python.h).
"""

import ctypes
import json
import sys
import traceback
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import cache, partial
from pkgutil import resolve_name
from types import SimpleNamespace
from typing import Any

import numpy as np

slots: ContextVar[list[Any]] = ContextVar("slots")
"""The Python objects of the run that is under way. Whoever starts a run that needs some sets this."""


def slots_and_numpy() -> tuple[list[Any], object, int]:
    """For the C runtime: the run's slots, the capsule with NumPy's C functions, and the size of an object's header."""
    return slots.get(), sys.modules["numpy._core._multiarray_umath"]._ARRAY_API, object.__basicsize__


def describe_function(
    name: str, keywords: Iterable[tuple[str, Any]], operands: Iterable[tuple[np.dtype, int, bool]]
) -> str:
    """What `call` takes. The name is `module:name`, and each operand has a type, a rank and whether it is written."""
    return json.dumps([name, dict(keywords), [(dtype.name, rank, writes) for dtype, rank, writes in operands]])


@cache
def _parse(description: str) -> tuple[Callable[..., Any], list[tuple[np.dtype, int, bool]]]:
    name, keywords, operands = json.loads(description)
    types = [(np.dtype(dtype), rank, writes) for dtype, rank, writes in operands]
    return partial(resolve_name(name), **keywords), types


def call(description: str, layout_address: int, operands_address: int) -> bool:
    """For the C runtime. The layout has each operand's shape, then its strides. False if the function says so."""
    function, types = _parse(description)
    layout = (ctypes.c_int64 * sum(2 * rank for _, rank, _ in types)).from_address(layout_address)[:]
    addresses = (ctypes.c_size_t * len(types)).from_address(operands_address)[:]
    arrays = []
    for address, (dtype, rank, writes) in zip(addresses, types, strict=True):
        shape, strides, layout = layout[:rank], layout[rank : 2 * rank], layout[2 * rank :]
        interface = {
            "data": (address, not writes),
            "typestr": dtype.str,
            "shape": tuple(shape),
            "strides": tuple([stride * dtype.itemsize for stride in strides]),
            "version": 3,
        }
        arrays.append(np.asarray(SimpleNamespace(__array_interface__=interface)))
    try:
        return function(*arrays) is not False
    except BaseException as error:
        # The memory is about to be freed, so a debugger must not find the arrays in the traceback.
        arrays.clear()
        traceback.clear_frames(error.__traceback__)
        raise
