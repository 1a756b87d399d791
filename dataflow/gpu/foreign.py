"""Recognises arrays in device memory, from any library, and finds the stream that their owner works on."""

import math
import sys
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from codegen.cuda import driver
from codegen.cuda.driver import DEFAULT_STREAM
from codegen.expr import DType
from dataflow.errors import ArgumentError
from dataflow.gpu import dlpack
from dataflow.gpu.arrays import DeviceArray
from dataflow.gpu.views import Outline, View, in_bytes

_ON_THE_HOST = frozenset((np.ndarray, int, float, complex, bool))


def device_view(name: str, value: Any) -> View | None:
    """None for anything that is not on a GPU."""
    if type(value) in _ON_THE_HOST:
        return None
    if isinstance(value, (DeviceArray, Outline)):
        return value._view
    try:
        torch = sys.modules.get("torch")
        view = _tensor_view(torch, value) if isinstance(value, getattr(torch, "Tensor", ())) else _foreign_view(value)
    except (driver.UnavailableError, driver.DriverError):
        raise
    except (TypeError, ValueError, KeyError, BufferError, RuntimeError) as error:
        raise ArgumentError(f"the argument {name!r} cannot be used on the GPU: {error}") from None
    if view is None or 0 in view.shape:
        return view
    if not view.address:  # a kernel that touched it would end the context, for every library in the process
        raise ArgumentError(f"the argument {name!r} has no memory on the GPU. Pass an array that holds its elements.")
    if math.gcd(view.address, *view.strides) % view.dtype.itemsize:
        raise ArgumentError(f"the elements of the argument {name!r} are not aligned in device memory. Pass a copy.")
    return view


def _foreign_view(value: Any) -> View | None:
    interface = getattr(value, "__cuda_array_interface__", None)
    stream = None if interface is None else interface.get("stream")
    place = value.__dlpack_device__()[0] if stream is None and hasattr(value, "__dlpack_device__") else None
    if place in (dlpack.CUDA, dlpack.CUDA_MANAGED):
        view = dlpack.imported(value)
        return view._replace(writable=False) if interface and interface["data"][1] else view
    if interface is None:
        return None
    if interface.get("mask") is not None:
        raise ValueError("it has a mask, which would be ignored")
    dtype, shape, (address, read_only) = _element(interface["typestr"]), tuple(interface["shape"]), interface["data"]
    strides = tuple(interface.get("strides") or in_bytes(shape, None, dtype.itemsize))
    device = driver.device_of(address) if address and 0 not in shape else driver.current_device()
    if stream is None:  # before version 3 the interface cannot name one, so the owner may be at work on any
        device.wait_for_all()
    stream = None if stream is None else int(stream) or DEFAULT_STREAM
    return View(device, address or 0, shape, strides, dtype, value, not read_only, stream)


def _tensor_view(torch: Any, tensor: Any) -> View | None:
    """PyTorch's interface leaves out its stream and the signs that it has put off, and outlasts a small kernel."""
    if not tensor.is_cuda:
        return None
    if tensor.requires_grad:
        raise ValueError("it requires a gradient, which would be lost. Pass its detach().")
    if tensor.is_conj() or tensor.is_neg():
        raise ValueError("it is a lazy conjugate or negation. Call resolve_conj() and resolve_neg().")
    address, ordinal, shape, dtype = tensor.data_ptr(), tensor.get_device(), tuple(tensor.shape), _element(tensor.dtype)
    quick = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    stream = quick(ordinal) if quick else torch.cuda.current_stream(ordinal).cuda_stream
    strides = in_bytes(shape, tensor.stride(), dtype.itemsize)
    return View(driver.device(ordinal), address, shape, strides, dtype, tensor, True, stream or DEFAULT_STREAM)


@cache
def _element(given: Any) -> DType:
    with suppress(TypeError):
        if (dtype := np.dtype(str(given).removeprefix("torch."))).kind in "biufc" and dtype.isnative:
            return dtype
    raise TypeError(f"its elements are of the type {given}. Convert it first.")
