"""Results of a library's call that may be views of the caller's arrays or objects.

Compiled code reads a copy of such a result. Whatever leaves the code must be the view itself, which a slot keeps.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from codegen import callbacks
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.typed import CodeError
from dataflow.numpy_frontend.core.arrays import Memory, View
from dataflow.numpy_frontend.core.builder import Builder
from dataflow.numpy_frontend.core.trees import leaves_of, mapped
from dataflow.numpy_frontend.core.values import Held, plain

LOST_VIEW = "a library's result that may be a view would leave the compiled code as a copy here. Add a .copy()."


def keeping(function: Callable[..., Any], slots: dict[int, int]) -> Callable[..., Any]:
    """The function, but it also keeps some leaves of its result. `slots` has a slot for the position of each."""

    def call(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        for position, leaf in enumerate(leaves_of(result)):
            if position in slots:
                callbacks.slots.get()[slots[position]] = leaf
        return result

    return call


def stands_for_view(b: Builder, memory: Memory) -> bool:
    """Also after a branch or a loop has moved the copy, since its `write_error` moves with it."""
    return any(memory.write_error == copy.write_error for copy in b.python.views)


def real_view(b: Builder, view: View) -> tuple[Any, ...] | None:
    """The arguments for `part_of` that give what Python has in place of this view. None if it is no such copy."""
    if not stands_for_view(b, view.memory):
        return None
    axes = [ir.start_and_strides(at, view.ndim) for at in view.index]
    if (slot := b.python.views.get(view.memory)) is None or None in axes:
        raise CodeError(LOST_VIEW)
    return (Held(slot),) if view.is_whole else (Held(slot), *mapped((view.shape, axes), plain), view.part)


def part_of(array: np.ndarray, shape: Any = None, axes: Any = (), part: str = "") -> np.ndarray:
    """For each axis of the array, `axes` has where the view starts, and how far each of its own axes moves."""
    if shape is None:
        return array
    starts: Any = (*(slice(start, None) for start, _ in axes), ...)
    strides = np.array(array.strides, int) @ np.array([steps for _, steps in axes], int).reshape(array.ndim, len(shape))
    view = np.lib.stride_tricks.as_strided(array[starts], shape, strides.tolist())
    return getattr(view, part) if part else view
