"""Arguments that lie on a GPU. A function is translated for their outlines, and its program uses them in place.

`dataflow.gpu` is imported where it is needed, so that a function for the CPU starts without it.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from codegen.expr import DType
from dataflow.numpy_frontend.core.trees import mapped


def outlined(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[[Callable[..., Any]], Any] | None:
    """What calls a function with outlines in place of the device arrays; None if there are no such arrays."""
    from dataflow.gpu.foreign import device_view

    originals: dict[int, Any] = {}

    def outline(value: Any) -> Any:
        if isinstance(value, np.ndarray) or (view := device_view(type(value).__name__, value)) is None:
            return value
        originals[id(found := view.outline())] = value
        return found

    args, kwargs = mapped((args, kwargs), outline)

    def call(function: Callable[..., Any]) -> Any:
        return mapped(function(*args, **kwargs), lambda value: originals.get(id(value), value))

    return call if originals else None


def is_on_device(value: Any) -> bool:
    if type(value) is np.ndarray:
        return False
    from dataflow.gpu import DeviceArray, views

    return isinstance(value, DeviceArray | views.Outline)


def overlay_on_device(
    base: Any, start: int, shape: Sequence[int], strides: Sequence[int], dtype: DType, writable: bool
) -> Any:
    """A view that starts so many bytes from an array's first element."""
    from codegen.cuda.driver import DEFAULT_STREAM
    from dataflow.gpu import DeviceArray

    view = base._view._replace(shape=tuple(shape), strides=tuple(strides), dtype=dtype)
    if view.stream not in (None, DEFAULT_STREAM):  # the view may outlive its owner's stream
        view.device.order(view.stream, DEFAULT_STREAM)
        view = view._replace(stream=None)
    return DeviceArray(view._replace(address=view.address + start, writable=writable and view.writable))
