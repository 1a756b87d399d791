"""What a worker process measures for kernels.py. A contestant is `dataflow`, `deferred` or `taichi`."""

from __future__ import annotations

import functools
import importlib
import sys
import time
import types
from typing import Any

import numpy as np
from harness import serve


class Jobs:
    def __init__(self, contestant: str) -> None:
        self.contestant = contestant
        self.options = {"deferred": {"async_mode": True}}.get(contestant, {})
        self.program: Any = None

    @functools.cached_property
    def ti(self) -> Any:
        """Taichi's module answers to our name, so that the programs' text is the same."""
        if self.contestant == "taichi":
            package = sys.modules["dataflow"] = types.ModuleType("dataflow")
            package.lang = sys.modules["dataflow.lang"] = importlib.import_module("taichi")
        return importlib.import_module("dataflow.lang")

    def prepare(self, name: str, **options: Any) -> list[float]:
        """Sets a program up and runs it once. Returns a few sums over its result, to compare with the others'."""
        self.ti.init(arch=self.ti.cpu, **self.options, **options)
        self.program, result = getattr(importlib.import_module("kernel_programs"), name)()
        self.run()
        return [float(np.abs(part).sum(dtype=np.float64)) for part in np.array_split(result().ravel(), 7)]

    def run(self) -> None:
        self.program()
        self.ti.sync()

    def time_runs(self, seconds: float) -> float:
        """The least time of a run, among those that fit in about `seconds`, and at least two."""
        times = []
        while len(times) < 2 or sum(times) < seconds:
            started = time.perf_counter()
            self.run()
            times.append(time.perf_counter() - started)
        return min(times)

    def tasks(self, name: str) -> int:
        """How many one run launches, after the first. Taichi's profiler has a record for each."""
        if self.contestant == "taichi":
            self.prepare(name, kernel_profiler=True)
            self.ti.profiler.clear_kernel_profiler_info()
            self.run()
            return len(self.ti.lang.impl.get_runtime().prog.get_kernel_profiler_records())
        self.prepare(name)
        self.ti.get_kernel_stats().clear()
        self.run()
        return self.ti.get_kernel_stats().get_counters()["launched_tasks"]


if __name__ == "__main__":
    serve(Jobs(sys.argv[1]))
