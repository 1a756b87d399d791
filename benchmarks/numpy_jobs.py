"""What a worker process can be asked to measure of the NumPy programs.

A contestant is `numpy`, `dataflow`, `numba`, `numba_parallel` or `dace`.
"""

from __future__ import annotations

import ctypes
import gc
import importlib
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from harness import serve
from numpy_peers import with_dace, with_numba
from numpy_programs import PROGRAMS

Function = Callable[..., Any]


class Jobs:
    """A process serves one program, so that its first call and its memory owe nothing to another's."""

    def __init__(self, contestant: str) -> None:
        self.contestant = contestant
        importlib.import_module(contestant.removesuffix("_parallel"))

    def _compiled(self, function: Function, arguments: tuple[Any, ...]) -> Function:
        if self.contestant == "dataflow":
            return sys.modules["dataflow"].jit(function)
        if self.contestant == "dace":
            return with_dace(function, arguments)
        return function if self.contestant == "numpy" else with_numba(function, self.contestant == "numba_parallel")

    def first_call(self, name: str) -> float:
        """The seconds from the plain function to its first result. That result is then checked against NumPy."""
        self.program = PROGRAMS[name]
        arguments = self.program.arguments()
        started = time.perf_counter()
        self.function = self._compiled(self.program.function, arguments)
        self.function(*arguments)
        seconds = time.perf_counter() - started
        del arguments
        if self.contestant != "numpy":
            self.program.check(self.function, exact_types=self.contestant == "dataflow")
        self.arguments = self.program.arguments()
        return seconds

    def time_call(self) -> float:
        """Programs change their arguments, so each call is given copies."""
        arguments = [value.copy() if isinstance(value, np.ndarray) else value for value in self.arguments]
        started = time.perf_counter()
        self.function(*arguments)
        return time.perf_counter() - started

    def peak_memory(self, name: str) -> int | None:
        """The bytes of the arguments, and the most that a first large call adds to them. Only Linux can tell."""
        if not sys.platform.startswith("linux"):
            return None
        program = PROGRAMS[name]
        function = self._compiled(program.function, tiny := program.arguments("tiny"))
        function(*tiny)
        arguments = program.arguments()
        gc.collect()
        getattr(ctypes.CDLL(None), "malloc_trim", lambda _: None)(0)
        Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
        before = _peak_resident_bytes()
        function(*arguments)
        return _peak_resident_bytes() - before + sum(getattr(value, "nbytes", 0) for value in arguments)


def _peak_resident_bytes() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


if __name__ == "__main__":
    serve(Jobs(sys.argv[1]))
