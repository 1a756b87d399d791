"""A program for a GPU, loaded: the host's C as a library, and the kernels as a module on each device that runs it."""

import struct
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from codegen import binding, plans
from codegen.cuda import compiler, driver
from codegen.cuda.driver import Device
from codegen.cuda.errors import DriverError
from codegen.expr import UINT64, DType
from codegen.sources import enum_values

RESULT_WORDS, _DRIVER_FAILED = (enum_values("gpu_host.h")[name] for name in ("DF_RESULT_WORDS", "DF_DRIVER_FAILED"))


class Units(NamedTuple):
    host: str
    device: str
    kernels: list[str]


class _Module:
    def __init__(self, device: Device, units: Units) -> None:
        functions = []
        if units.kernels:
            module = device.call("cuModuleLoadData", compiler.image(units.device, device.architecture))
            weakref.finalize(self, _unload, device, module).atexit = False
            functions = [int(device.call("cuModuleGetFunction", module, name.encode())) for name in units.kernels]
        self._functions = np.array(functions, np.uint64)
        self.address: int = self._functions.ctypes.data


def _unload(device: Device, module: Any) -> None:
    with suppress(DriverError):
        device.wait_for_all()  # its kernels may still be queued
        device.call("cuModuleUnload", module)


class DeviceLibrary:
    def __init__(self, units: Units, parameters: Sequence[DType | None]) -> None:
        """A parameter that is None is an address or an integer symbol, and is passed as an int. Others are bytes."""
        driver.require_gpu()
        self._units = units
        self._modules: dict[Device, _Module] = {}
        self._module(driver.current_device())
        slots = ("q" if dtype is None else f"{max(8, dtype.itemsize)}s" for dtype in parameters)
        self._block = struct.Struct("=4Q" + "".join(slots))
        self._library = binding.Library(units.host)
        self._plans = (self._library.plan([plans.buffer(bytes(self._block.size), UINT64, written=False)], [0]),)

    def _module(self, device: Device) -> _Module:
        if device not in self._modules:
            self._modules.setdefault(device, _Module(device, self._units))
        return self._modules[device]

    def run(self, device: Device, stream: int, parameters: Sequence[int | bytes], results: int = 0) -> None:
        """Returns once all work is queued, unless kernels can fail. Raises `binding.Fault` for the program's faults.

        `results` is the address of `RESULT_WORDS` zeros for each result that the run may allocate.
        """
        block = self._block.pack(device.table, self._module(device).address, stream, results, *parameters)
        try:
            if self._library.call(self._plans, ("block",), 1, (block,), {}) is None:
                raise AssertionError("the runtime declined a block of parameters")
        except binding.Fault as fault:
            if fault.args[0] == _DRIVER_FAILED:
                raise driver.failure(driver.HOST_CALLS[fault.args[1]], fault.args[2]) from None
            raise
