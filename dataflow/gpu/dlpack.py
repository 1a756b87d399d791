"""DLPack capsules of device memory, read and made."""

import ctypes
from typing import Any

import numpy as np

from codegen.cuda import driver
from codegen.cuda.driver import DEFAULT_STREAM
from dataflow.gpu.views import View, in_bytes

CUDA, CUDA_MANAGED = 2, 13
"""Of `DLDeviceType`."""
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_READ_ONLY, _IS_COPIED = 1, 2


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64), ("device_type", ctypes.c_int32), ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32), ("code", ctypes.c_uint8), ("bits", ctypes.c_uint8), ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)), ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )  # fmt: skip


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32), ("minor", ctypes.c_uint32), ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p), ("flags", ctypes.c_uint64), ("tensor", _Tensor),
    )  # fmt: skip


_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _opened(capsule: Any) -> tuple[_Tensor, int]:
    """The tensor, and its flags."""
    if (name := _name_of(capsule)) == b"dltensor":
        return _Tensor.from_address(_pointer_in(capsule, name)), 0
    versioned = _Versioned.from_address(_pointer_in(capsule, b"dltensor_versioned"))
    if versioned.major != 1:
        raise BufferError(f"it speaks version {versioned.major} of DLPack")
    return versioned.tensor, versioned.flags


def imported(value: Any) -> View:
    """The capsule is kept, not consumed: so it is the capsule that lets the producer's memory go."""
    try:
        capsule = value.__dlpack__(stream=DEFAULT_STREAM, max_version=(1, 0))
    except TypeError:
        capsule = value.__dlpack__(stream=DEFAULT_STREAM)
    tensor, flags = _opened(capsule)
    if tensor.code not in _KINDS or tensor.lanes != 1 or tensor.bits % 8:
        raise BufferError("NumPy has no type for its elements")
    dtype, shape = np.dtype(f"{_KINDS[tensor.code]}{tensor.bits // 8}"), tuple(tensor.shape[: tensor.ndim])
    steps = tuple(tensor.strides[: tensor.ndim]) if tensor.strides else None
    strides, address = in_bytes(shape, steps, dtype.itemsize), tensor.data + tensor.byte_offset
    return View(driver.device(tensor.device_id), address, shape, strides, dtype, capsule, not flags & _READ_ONLY, None)


def exported(view: View, max_version: tuple[int, int] | None, is_copy: bool) -> Any:
    """NumPy makes the capsule, with a deleter in C that is safe on any thread and at exit. Only the device differs."""
    # PyTorch aborts on a negative stride. And a copy that nobody asked for would lose what the consumer writes.
    if 0 not in view.shape and any(stride < 0 and size > 1 for size, stride in zip(*view.layout[:2], strict=True)):
        raise BufferError(
            f"the strides {view.strides} go backwards, which not every reader of DLPack can take. "
            "Pass the array's copy(), or give from_dlpack copy=True."
        )
    outline: Any = view._replace(strides=tuple(map(abs, view.strides))).outline()
    capsule = outline.__dlpack__() if np.__version__.startswith("2.0.") else outline.__dlpack__(max_version=max_version)
    tensor, _ = _opened(capsule)
    tensor.device_type, tensor.device_id, tensor.data = CUDA, view.device.ordinal, view.address * (0 not in view.shape)
    if is_copy and _name_of(capsule) == b"dltensor_versioned":
        _Versioned.from_address(_pointer_in(capsule, b"dltensor_versioned")).flags |= _IS_COPIED
    return capsule
