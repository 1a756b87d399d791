"""Running on NVIDIA GPUs. Importing this needs neither the extra nor a GPU."""

from codegen.cuda.driver import unavailable
from codegen.cuda.errors import DriverError, UnavailableError, UnsupportedError
from dataflow.gpu.arrays import DeviceArray, synchronize, to_device

__all__ = [
    "DeviceArray",
    "DriverError",
    "UnavailableError",
    "UnsupportedError",
    "synchronize",
    "to_device",
    "unavailable",
]
