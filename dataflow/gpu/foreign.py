"""Recognises arrays in device memory, from any library, and finds the stream that their owner works on."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from codegen.cuda import driver
from codegen.cuda.driver import DEFAULT_STREAM
from dataflow.errors import ArgumentError
from dataflow.gpu import dlpack
from dataflow.gpu.arrays import DeviceArray
from dataflow.gpu.views import View
from dataflow.runtime.conversions import as_view
from dataflow.runtime.layouts import packed_strides

_ON_THE_HOST = frozenset((np.ndarray, int, float, complex, bool))


def device_view(name: str, value: Any) -> View | None:
    """None for anything that is not on a GPU."""
    if type(value) in _ON_THE_HOST:
        return None
    if isinstance(value, DeviceArray):
        return value._view
    try:
        view = _foreign_view(value)
    except (driver.UnavailableError, driver.DriverError):
        raise
    except (TypeError, ValueError, KeyError, BufferError, RuntimeError) as error:
        raise ArgumentError(f"the argument {name!r} cannot be used on the GPU: {error}") from None
    if view is not None and 0 not in view.shape and any(n % view.dtype.itemsize for n in (view.address, *view.strides)):
        raise ArgumentError(f"the elements of the argument {name!r} are not aligned in device memory. Pass a copy.")
    return view


def outline_of(name: str, value: Any) -> np.ndarray:
    """An array with the value's type and layout, wherever that lies. Its elements must not be read."""
    return as_view(name, value) if (view := device_view(name, value)) is None else view.outline()


def _foreign_view(value: Any) -> View | None:
    interface = getattr(value, "__cuda_array_interface__", None)
    stream = None if interface is None else _stream_of(value, interface)
    if (
        stream is None
        and hasattr(value, "__dlpack_device__")
        and value.__dlpack_device__()[0] in (dlpack.CUDA, dlpack.CUDA_MANAGED)
    ):
        view = dlpack.imported(value)
        return view._replace(writable=False) if interface and interface["data"][1] else view
    if interface is None:
        return None
    dtype, shape, (address, read_only) = np.dtype(interface["typestr"]), tuple(interface["shape"]), interface["data"]
    if interface.get("mask") is not None:
        raise ValueError("it has a mask, which would be ignored")
    if dtype.kind not in "biufc" or not dtype.isnative:
        raise TypeError(f"its elements are of the type {dtype}")
    strides = tuple(interface.get("strides") or (step * dtype.itemsize for step in packed_strides(shape)))
    device = driver.current_device() if 0 in shape else driver.device_of(address)
    return View(device, address, shape, strides, dtype, value, not read_only, stream)


def _stream_of(value: Any, interface: dict[str, Any]) -> int | None:
    """PyTorch leaves its stream out of the interface, and also the sign changes that it has put off."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor):
        return None if (stream := interface.get("stream")) is None else int(stream) or DEFAULT_STREAM
    if value.is_conj() or value.is_neg():
        raise ValueError("it is a lazy conjugate or negation. Call resolve_conj() and resolve_neg().")
    quick = getattr(torch._C, "_cuda_getCurrentRawStream", None)  # the public way takes longer than a small kernel
    return (
        int(quick(value.get_device()) if quick else torch.cuda.current_stream(value.device).cuda_stream)
        or DEFAULT_STREAM
    )
