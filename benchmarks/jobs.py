"""What a worker process can be asked to measure. `python jobs.py CONTESTANT` answers one line of JSON with another.

A contestant is `dataflow`, `dace`, `numba` or `c`. Only the first two build graphs.
"""

from __future__ import annotations

import ctypes
import functools
import gc
import importlib
import os
import resource
import shlex
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import nests
import numpy as np
import programs
from harness import serve
from programs import PROGRAMS


class Jobs:
    def __init__(self, contestant: str) -> None:
        self.contestant = contestant
        self.call: Callable[[], object] = lambda: None

    @functools.cached_property
    def library(self) -> Any:
        importlib.import_module(f"{self.contestant}.sdfg.propagation")
        return sys.modules[self.contestant]

    def version(self) -> str:
        return self.library.__version__ if self.contestant != "numba" else importlib.import_module("numba").__version__

    # Running programs

    def prepare(self, name: str, optimise: bool = False) -> None:
        """Compile a program for `time_calls`, and check its result against NumPy."""
        arguments = PROGRAMS[name].arguments()
        self.call = self._bound(name, arguments, optimise)
        self.call()
        for array, expected in PROGRAMS[name].expected().items():
            if not np.allclose(arguments[array], expected, rtol=1e-9, atol=0):
                raise ArithmeticError(f"{name} computed a wrong {array}")

    def _bound(self, name: str, arguments: dict[str, Any], optimise: bool) -> Callable[[], object]:
        if self.contestant == "numba":
            return functools.partial(getattr(importlib.import_module("numba_programs"), name), *arguments.values())
        if self.contestant == "c":
            passed = [v.ctypes if isinstance(v, np.ndarray) else ctypes.c_long(v) for v in arguments.values()]
            return functools.partial(getattr(_handwritten(), name), *passed)
        sdfg = PROGRAMS[name].build(self.library)
        if optimise and self.contestant == "dace":
            _auto_optimise(self.library, sdfg)
        return functools.partial(sdfg.compile(), **arguments)

    def time_calls(self, seconds: float) -> float:
        """The least time of one call, over batches that together take about `seconds`."""
        self.call()
        once = timeit.timeit(self.call, number=1)
        batch = max(1, int(1e-3 / once))
        return min(timeit.repeat(self.call, number=batch, repeat=max(2, int(seconds / (once * batch))))) / batch

    def growth_over_calls(self, calls: int) -> int:
        """The bytes by which the peak resident memory rises."""
        timeit.timeit(self.call, number=1000)
        before = _peak_resident_bytes()
        timeit.timeit(self.call, number=calls)
        return _peak_resident_bytes() - before

    def bytes_allocated(self, name: str, size: int) -> int:
        """The rise in peak resident memory over a first call. A copied argument or a transient array would show."""
        arguments = PROGRAMS[name].arguments(size)
        call = self._bound(name, arguments, optimise=False)
        before = _peak_resident_bytes()
        call()
        return _peak_resident_bytes() - before

    # Building and analysing graphs

    def nests(self) -> list[tuple[str, float | None, nests.Verdict]]:
        """Each nest's kind, time and verdict. One that the library refuses has no time, and fails on all counts."""
        results: list[tuple[str, float | None, nests.Verdict]] = []
        warm_up = nests.Nest(["k % 7 + k % 5"], loops=(nests.Loop("k", "0", "N"),))
        _ = nests.propagated(self.library, warm_up).volume  # finishes the imports
        for kind, nest in nests.generate():
            started = time.perf_counter()
            try:
                memlet = nests.propagated(self.library, nest)
                _ = memlet.subset.ndrange(), memlet.volume  # a lazy answer is paid for too
            except Exception as error:
                print(f"{nest}: {error!r}", file=sys.stderr)
                results.append((kind, None, nests.Verdict()))
            else:
                results.append((kind, time.perf_counter() - started, nests.judge(self.library, nest, memlet)))
        return results

    def cost(self, task: str, size: int) -> tuple[float, int]:
        """The seconds, and the rise in peak memory, of a task below. Caches would flatter a second try."""
        run = getattr(self, task)
        run(2)
        gc.collect()
        before, started = _peak_resident_bytes(), time.perf_counter()
        run(size)
        return time.perf_counter() - started, _peak_resident_bytes() - before

    def generate_chain(self, states: int) -> None:
        sdfg = programs.state_chain(self.library, states)
        sdfg.validate()
        self.library.sdfg.propagation.propagate_memlets_sdfg(sdfg)
        sdfg.generate_code()

    def compile_chain(self, states: int) -> None:
        """Each map reverses its input, so that the optimiser cannot make one loop of them all."""
        programs.state_chain(self.library, states, read_at="N - 1 - i").compile()

    def propagate_states(self, nodes: int) -> None:
        self._propagate(programs.state_chain(self.library, max(1, nodes // 5)))

    def propagate_one_state(self, nodes: int) -> None:
        self._propagate(programs.map_chain(self.library, max(1, nodes // 4)))

    def propagate_nested_maps(self, depth: int) -> None:
        self._propagate(programs.nested_maps(self.library, depth))

    def propagate_nested_graphs(self, depth: int) -> None:
        self._propagate(programs.nested_graphs(self.library, depth))

    def _propagate(self, sdfg: Any) -> None:
        self.library.sdfg.propagation.propagate_memlets_sdfg(sdfg)
        for edge, _ in sdfg.all_edges_recursive():
            if isinstance(edge.data, self.library.Memlet):
                _ = edge.data.subset, edge.data.volume  # a lazy answer is paid for too


@functools.cache
def _handwritten() -> ctypes.CDLL:
    compiler, source = shlex.split(os.environ.get("CC") or "cc"), Path(__file__).with_name("handwritten.c")
    flags = ["-O3", "-march=native", "-fopenmp", "-shared", "-fPIC", *shlex.split(os.environ.get("CFLAGS", ""))]
    subprocess.run([*compiler, *flags, source, "-o", "handwritten.so"], check=True)
    return ctypes.CDLL("./handwritten.so")


def _auto_optimise(dace: Any, sdfg: Any) -> None:
    """DaCe's auto-optimiser does not look for matrix products in maps, so they are lifted for it first."""
    from dace.transformation.auto.auto_optimize import auto_optimize
    from dace.transformation.dataflow import LiftEinsum

    sdfg.apply_transformations_repeated(LiftEinsum)
    auto_optimize(sdfg, dace.DeviceType.CPU)


def _peak_resident_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


if __name__ == "__main__":
    serve(Jobs(sys.argv[1]))
