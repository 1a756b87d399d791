"""The CUDA driver, through cuda-bindings. Handles, streams and addresses are plain integers everywhere else.

All work happens in a device's primary context, which is the one that CuPy and PyTorch use. It is pushed for each
operation and popped afterwards, so the calling thread keeps whatever context it had.
"""

from __future__ import annotations

import ctypes
import os
import threading
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from codegen.cuda.errors import DriverError, UnavailableError

DEFAULT_STREAM = 1
"""`CU_STREAM_LEGACY`, which is also how DLPack and `__cuda_array_interface__` spell it."""
HOST_CALLS = (
    "cuCtxPushCurrent", "cuCtxPopCurrent", "cuLaunchKernel", "cuMemAllocFromPoolAsync", "cuMemFreeAsync",
    "cuMemsetD8Async", "cuMemcpyDtoHAsync", "cuStreamSynchronize",
)  # fmt: skip
"""What generated host code calls, in the order of `df_driver` in gpu_host.h."""

_HOST_CALLS_VERSION = 12000
"""The version of CUDA whose prototypes gpu_host.h declares."""
_OUT_OF_MEMORY, _NO_DEVICE = 2, 100
_KEPT_SHARE = 16
"""The pool keeps this fraction of the device's memory between calls, since mapping it anew takes milliseconds."""
_OLDEST_ARCHITECTURE = 75
_INSTALL = "Install it with: pip install 'dataflow-sdfg[cuda]', or 'dataflow-sdfg[cuda12]' for a driver before 580"

_devices: dict[int, Device] = {}
_devices_lock = threading.Lock()
_started_in: int | None = None


@cache
def bindings() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError:
        raise UnavailableError(f"the extra for GPUs is missing: cuda-bindings cannot be imported. {_INSTALL}") from None
    return driver


@cache
def nvrtc() -> Any:
    try:
        from cuda.bindings import nvrtc

        if bindings().CUDA_VERSION < 13000:
            _load_nvrtc_12()
        _load_builtins(*nvrtc.nvrtcVersion()[1:])
    except (ImportError, RuntimeError, OSError):
        raise UnavailableError(f"the extra for GPUs is missing: NVRTC cannot be loaded. {_INSTALL}") from None
    return nvrtc


def _load_nvrtc_12() -> None:
    """The bindings for CUDA 12 would take the newest NVRTC that is installed, whose code the driver may refuse."""
    with suppress(ImportError, OSError):
        for folder in import_module("nvidia.cuda_nvrtc").__path__:
            ctypes.CDLL(os.path.join(folder, "lib", "libnvrtc.so.12"))


def _load_builtins(major: int, minor: int) -> None:
    """NVRTC 13.0 does not look beside itself for them, and so fails if another library, such as PyTorch, loaded it."""
    with suppress(ImportError, RuntimeError, OSError):
        from cuda.pathfinder import load_nvidia_dynamic_lib

        folder = os.path.dirname(load_nvidia_dynamic_lib("nvrtc").abs_path or "")
        ctypes.CDLL(os.path.join(folder, f"libnvrtc-builtins.so.{major}.{minor}"))


def failure(function: str, status: int) -> Exception:
    if status == _OUT_OF_MEMORY:
        return MemoryError(f"the GPU is out of memory (in {function})")
    try:
        name = bindings().CUresult(status).name
    except ValueError:
        name = f"error {status}"
    return DriverError(f"the CUDA driver failed in {function} with {name}")


def call(function: str, *args: Any) -> Any:
    """A function of the driver, and its result if it has one."""
    status, *results = getattr(bindings(), function)(*args)
    if int(status):
        raise failure(function, int(status))
    return results[0] if results else None


def require_gpu() -> None:
    """Raises `UnavailableError` unless programs can be compiled for a GPU, and run there."""
    global _started_in
    driver = bindings()
    if _started_in not in (None, os.getpid()):
        raise UnavailableError("CUDA cannot be used after a fork. Start processes with the method 'spawn'.")
    try:
        status = int(driver.cuInit(0)[0])
    except (RuntimeError, OSError):
        raise UnavailableError(
            "the NVIDIA driver is missing: libcuda.so.1 cannot be loaded, or is older than CUDA 12. "
            "Install it; in a container, pass the GPU in."
        ) from None
    if status == _NO_DEVICE or (status == 0 and call("cuDeviceGetCount") == 0):
        raise UnavailableError("no GPU was found by the NVIDIA driver. Check nvidia-smi and CUDA_VISIBLE_DEVICES.")
    if status:
        raise UnavailableError(f"the NVIDIA driver does not work: {failure('cuInit', status)}. Check nvidia-smi.")
    _started_in = os.getpid()
    if (has := call("cuDriverGetVersion") // 1000) < (needs := nvrtc().nvrtcVersion()[1]):
        raise UnavailableError(
            f"the NVIDIA driver is for CUDA {has}, but NVRTC is for CUDA {needs}. "
            "Update the driver, or run: pip install 'dataflow-sdfg[cuda12]'"
        )


def _attribute(ordinal: int, name: str) -> int:
    attribute = getattr(bindings().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(call("cuDeviceGetAttribute", attribute, call("cuDeviceGet", ordinal)))


def _usable_architecture(ordinal: int) -> int:
    """A GPU's compute capability, such as 90. Raises `UnavailableError` if programs cannot run on that GPU."""
    major, minor = (_attribute(ordinal, f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
    remedy = "Choose another GPU with CUDA_VISIBLE_DEVICES, or run on the CPU."
    if 10 * major + minor < _OLDEST_ARCHITECTURE:
        raise UnavailableError(
            f"GPU {ordinal} has compute capability {major}.{minor}, and programs need {_OLDEST_ARCHITECTURE / 10}. "
            + remedy
        )
    if not _attribute(ordinal, "MEMORY_POOLS_SUPPORTED"):
        raise UnavailableError(f"GPU {ordinal} has no memory pools, which programs allocate from. {remedy}")
    return 10 * major + minor


def unavailable() -> str | None:
    """Why programs cannot run on the current GPU; None if they can. It makes no context, which would take memory."""
    try:
        require_gpu()
        _usable_architecture(_current_ordinal())
    except (UnavailableError, DriverError) as error:
        return str(error)
    return None


def device(ordinal: int) -> Device:
    if ordinal not in _devices:
        require_gpu()
        with _devices_lock:
            if ordinal not in _devices:
                _devices[ordinal] = Device(ordinal)
    return _devices[ordinal]


def started() -> list[Device]:
    return list(_devices.values())


@cache
def _count() -> int:
    require_gpu()
    return int(call("cuDeviceGetCount"))


def _current_ordinal() -> int:
    return 0 if _count() == 1 or not int(call("cuCtxGetCurrent") or 0) else int(call("cuCtxGetDevice"))


def current_device() -> Device:
    """That of the thread's context, as `torch.cuda.set_device` and `cupy.cuda.Device.use` choose it; else the first."""
    return device(_current_ordinal())


def device_of(address: int) -> Device:
    if _count() == 1:
        return device(0)
    ordinal = bindings().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return device(int(call("cuPointerGetAttribute", ordinal, address)))


class Device:
    """One GPU. Its memory comes from a pool of plain device allocations, in the order of a stream."""

    def __init__(self, ordinal: int) -> None:
        self.ordinal, self._handle = ordinal, call("cuDeviceGet", ordinal)
        self.architecture = _usable_architecture(ordinal)
        self._context = call("cuDevicePrimaryCtxRetain", self._handle)
        self._capacity = int(call("cuDeviceTotalMem", self._handle))
        self._pool = self._new_pool()
        legacy = bindings().CUdriverProcAddress_flags.CU_GET_PROC_ADDRESS_LEGACY_STREAM
        functions = [
            int(call("cuGetProcAddress", name.encode(), _HOST_CALLS_VERSION, int(legacy))) for name in HOST_CALLS
        ]
        if not all(functions):
            raise UnavailableError(f"the NVIDIA driver has no {HOST_CALLS[functions.index(0)]}. Update the driver.")
        self._table = np.array([*functions, int(self._context), int(self._pool), self._capacity], np.uint64)
        self.table: int = self._table.ctypes.data
        """The address of its `df_driver`."""

    def _new_pool(self) -> Any:
        driver = bindings()
        properties = driver.CUmemPoolProps()
        properties.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED  # which is: not managed
        properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = self.ordinal
        pool = self.call("cuMemPoolCreate", properties)
        kept = driver.cuuint64_t(self._capacity // _KEPT_SHARE)
        self.call("cuMemPoolSetAttribute", pool, driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, kept)
        return pool

    def call(self, function: str, *args: Any) -> Any:
        """A function of the driver, in this device's context."""
        call("cuCtxPushCurrent", self._context)
        try:
            return call(function, *args)
        finally:
            bindings().cuCtxPopCurrent()

    def allocate(self, size: int, stream: int, zeroed: bool = False) -> int:
        address = 0
        with suppress(MemoryError):
            if size <= self._capacity:
                address = int(self.call("cuMemAllocFromPoolAsync", max(1, size), self._pool, stream))
        if not address:
            raise MemoryError(f"the GPU has no room for {size} more bytes")
        if zeroed and size:
            self.call("cuMemsetD8Async", address, 0, size, stream)
        return address

    def free(self, address: int, stream: int) -> None:
        self.call("cuMemFreeAsync", address, stream)

    def upload(self, target: int, source: int, size: int, stream: int) -> None:
        """Waits, since the driver reads pinned host memory only when the stream gets there."""
        self.call("cuMemcpyHtoDAsync", target, source, size, stream)
        self.wait(stream)

    def download(self, target: int, source: int, size: int, stream: int) -> None:
        self.call("cuMemcpyDtoHAsync", target, source, size, stream)
        self.wait(stream)

    def wait(self, stream: int) -> None:
        self.call("cuStreamSynchronize", stream)

    def wait_for_all(self) -> None:
        self.call("cuCtxSynchronize")

    def order(self, first: int, then: int) -> None:
        """What the stream `then` is given from now on waits for what `first` has been given. The host does not."""
        if first != then:
            event = self.call("cuEventCreate", int(bindings().CUevent_flags.CU_EVENT_DISABLE_TIMING))
            try:
                self.call("cuEventRecord", event, first)
                self.call("cuStreamWaitEvent", then, event, 0)
            finally:
                self.call("cuEventDestroy", event)
