"""Arrays in device memory that this library owns."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from codegen.cuda import driver
from codegen.cuda.driver import DEFAULT_STREAM
from codegen.expr import DType
from dataflow import dtypes
from dataflow.gpu import dlpack, transfers
from dataflow.gpu.views import Memory, View, Work, packed_like
from dataflow.runtime.layouts import Ints

_NO_STREAM = -1
"""How a consumer of DLPack asks for no ordering."""


class DeviceArray:
    """What `to_device` and programs return. It holds elements and does no arithmetic: CuPy and PyTorch can take it."""

    def __init__(self, view: View) -> None:
        self._view = view

    @property
    def shape(self) -> Ints:
        return self._view.shape

    @property
    def strides(self) -> Ints:
        """In bytes."""
        return self._view.strides

    @property
    def dtype(self) -> DType:
        return self._view.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __repr__(self) -> str:
        return f"<{self.dtype} array of shape {self.shape} on GPU {self._view.device.ordinal}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return to_device, (self.to_numpy(),)

    def __getitem__(self, key: Any) -> DeviceArray:
        """A view, by integers and slices."""
        items = key if isinstance(key, tuple) else (key,)
        if not all(type(item) in (int, slice, type(None), type(...)) or isinstance(item, np.integer) for item in items):
            raise TypeError(f"a DeviceArray takes integers and slices as indices, not {key!r}. Index its to_numpy().")
        return DeviceArray(self._view.like(self._view.outline()[items if ... in items else (*items, ...)]))

    def transpose(self, *axes: Any) -> DeviceArray:
        return DeviceArray(self._view.like(self._view.outline().transpose(*axes)))

    @property
    def T(self) -> DeviceArray:
        return self.transpose()

    def copy(self) -> DeviceArray:
        """A copy on the same GPU, without gaps or negative strides, and with the axes in the same order."""
        with Work([self._view]) as work:
            transfers.copy(work, view := work.new(*self._view.packed_as(self.dtype)), self._view)
        return DeviceArray(view)

    def to_numpy(self) -> np.ndarray:
        """A copy in main memory, with the axes in the same order."""
        strides = packed_like(self.shape, self.strides, self.dtype.itemsize)
        self.copy_to_host(array := np.ndarray(self.shape, self.dtype, strides=strides))
        return array

    def copy_to_host(self, target: np.ndarray) -> None:
        self._require_alike(target)
        if not target.flags.writeable:
            raise ValueError("the array to copy into is read-only. Pass a writable one.")
        with Work([self._view]) as work:
            transfers.download(work, target, self._view)

    def copy_from_host(self, source: np.ndarray) -> None:
        self._require_alike(source)
        if not self._view.writable:
            raise ValueError(f"{self!r} is read-only. Copy into a writable one.")
        with Work([self._view]) as work:
            transfers.upload(work, self._view, source)

    def _require_alike(self, array: np.ndarray) -> None:
        if not isinstance(array, np.ndarray):
            raise TypeError(f"a NumPy array is needed, not {type(array).__name__}")
        if (array.shape, array.dtype.newbyteorder("=")) != (self.shape, self.dtype):
            raise ValueError(
                f"a {array.dtype} array of shape {array.shape} does not match {self!r}. Use dataflow.copyto."
            )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("an array on a GPU cannot be seen from the host without a copy")
        return np.asarray(self.to_numpy(), dtype)

    def _note_export(self) -> None:
        if isinstance(self._view.owner, Memory):
            self._view.owner.exports[:] = [None]

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        self._note_export()
        data = (self._view.address if self.size else 0, not self._view.writable)
        layout = {"shape": self.shape, "strides": self.strides, "typestr": self.dtype.str}
        return {"version": 3, "data": data, "stream": DEFAULT_STREAM, **layout}

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA, self._view.device.ordinal

    def __dlpack__(
        self, *, stream: int | None = None, max_version: Any = None, dl_device: Any = None, copy: Any = None
    ) -> Any:
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            raise BufferError("a DeviceArray is only exported on the GPU where it is. Use to_numpy().")
        array = self.copy() if copy else self
        capsule = dlpack.exported(array._view, max_version, is_copy=bool(copy))
        if stream and stream != _NO_STREAM:
            self._view.device.order(DEFAULT_STREAM, stream)
        array._note_export()
        return capsule


def to_device(array: Any) -> DeviceArray:
    """A copy of an array on the current GPU, with the axes in the same order in memory."""
    source = np.asarray(array)
    dtype = dtypes.typeclass(source.dtype.newbyteorder("=")).dtype
    with Work(()) as work:
        view = work.new(source.shape, packed_like(source.shape, source.strides, dtype.itemsize), dtype)
        transfers.upload(work, view, source)
    return DeviceArray(view)


def synchronize() -> None:
    """Wait until the GPUs that programs have run on are idle."""
    for device in driver.started():
        device.wait_for_all()
