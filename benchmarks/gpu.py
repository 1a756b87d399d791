"""Runs the tests that need a GPU, then measures it: python benchmarks/gpu.py

PyTorch, CuPy and Triton are measured beside it if this interpreter has them, on the very same device arrays. Every
result is checked against NumPy before it is timed. All work goes to the default stream.
"""

from __future__ import annotations

import argparse
import importlib.util
import itertools
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import duration, print_table, ratio

import dataflow as df
from codegen.cuda import driver
from codegen.cuda.driver import DEFAULT_STREAM
from dataflow.gpu import DeviceArray, to_device

ORDERS_2D, ORDERS_3D = [(0, 1), (1, 0)], [(0, 1, 2), (2, 1, 0), (1, 0, 2)]
CONFIGURATIONS = [
    *itertools.product([(65536,)], [(128,), (512,), (1024,)], [(0,)], [(0,)]),
    *itertools.product([(256, 256)], itertools.product([16, 64], repeat=2), ORDERS_2D, ORDERS_2D),
    *itertools.product([(64, 64, 32)], [(16, 4, 8), (8, 16, 2), (32, 2, 2), (16, 64, 4)], ORDERS_3D, ORDERS_3D),
]
"""The shape, the tile, and the orders of the source and the target, from the fastest axis."""
PERMUTATIONS = [
    ((-1, 128), (1, 0)), ((-1, 8192), (1, 0)), ((-1, 8191), (1, 0)), ((-1, 512, 256), (2, 1, 0)),
    ((-1, 512, 256), (1, 0, 2)), ((-1, 512, 256), (0, 2, 1)), ((-1, 64, 56, 56), (0, 2, 3, 1)),
    ((-1, 3, 224, 224), (0, 2, 3, 1)), ((-1, 32, 16, 48, 24), (4, 2, 0, 3, 1)),
]  # fmt: skip
"""The first axis takes whatever length gives the size that is asked for."""

Run = Callable[[], object]
rng = np.random.default_rng(0)


class Stopwatch:
    def __init__(self, repeats: int, cleared_bytes: int) -> None:
        self.repeats, self.device, self.cleared_bytes = repeats, driver.current_device(), cleared_bytes
        self.cleared = self.device.allocate(cleared_bytes, DEFAULT_STREAM)
        self.events = [self.device.call("cuEventCreate", 0) for _ in range(2)]

    def on_device(self, run: Run) -> float:
        """The median time between two events. Clearing memory first empties the cache, and hides the host's share."""
        times = []
        for _ in range(self.repeats):
            for _ in range(4):
                self.device.call("cuMemsetD8Async", self.cleared, 0, self.cleared_bytes, DEFAULT_STREAM)
            self.device.call("cuEventRecord", self.events[0], DEFAULT_STREAM)
            run()
            self.device.call("cuEventRecord", self.events[1], DEFAULT_STREAM)
            df.gpu.synchronize()
            times.append(self.device.call("cuEventElapsedTime", *self.events) / 1000)
        return statistics.median(times)

    def back_to_back(self, run: Run) -> float:
        """The time for each of many calls in a row, which is the host's where the work is small."""
        start = time.perf_counter()
        for _ in range(10 * self.repeats):
            run()
        df.gpu.synchronize()
        return (time.perf_counter() - start) / (10 * self.repeats)


def checked(run: Run, output: DeviceArray, expected: np.ndarray, start: float, tolerance: float) -> Run:
    """Also compiles, and warms up."""
    output.copy_from_host(np.full(output.shape, start, output.dtype))
    run()
    if not np.array_equal(found := output.to_numpy(), expected):
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
    return run


def as_users_have_them(*arrays: DeviceArray) -> Sequence[Any]:
    """PyTorch's tensors if there is a PyTorch for GPUs, so that a whole call includes finding out what they are."""
    if not importlib.util.find_spec("torch") or not (torch := importlib.import_module("torch")).cuda.is_available():
        return arrays
    return [torch.from_dlpack(array) for array in arrays]


def contestants(ours: Run, job: str, arguments: Sequence[Any], *check: Any) -> dict[str, Run]:
    """A peer that is missing or fails is left out. A failure of ours ends the run."""
    found = {"dataflow": checked(ours, *check)}
    for peer in ("triton", "torch", "cupy"):
        try:
            if importlib.util.find_spec(peer) and (
                prepare := getattr(importlib.import_module(f"gpu_peers.with_{peer}"), job, None)
            ):
                found[peer] = checked(prepare(*arguments), *check)
        except Exception as error:
            print(f"{peer} failed at {job}: {error!r}", file=sys.stderr)
    return found


def permutations(watch: Stopwatch, elements: int) -> None:
    rows = []
    for template, axes in PERMUTATIONS:
        shape = (-(-elements // math.prod(template[1:])), *template[1:])
        host = rng.random(shape, np.float32)
        whole, target = to_device(host), to_device(np.empty(host.transpose(axes).shape, np.float32))
        source, addresses = whole.transpose(axes), [a.__cuda_array_interface__["data"][0] for a in (target, whole)]
        plain = watch.on_device(
            partial(watch.device.call, "cuMemcpyDtoDAsync", *addresses, host.nbytes, DEFAULT_STREAM)
        )
        copy, expected = partial(df.copyto, target, source), np.ascontiguousarray(host.transpose(axes))
        runs = contestants(copy, "permute", (target, source), target, expected, np.nan, 0)
        times = {name: watch.on_device(run) for name, run in runs.items()}
        speeds = [
            f"{2e-9 * host.nbytes / times[name]:.0f}" if name in times else "-"
            for name in ("dataflow", "torch", "cupy")
        ]
        rows.append(
            [str(shape), str(axes), f"{2e-9 * host.nbytes / plain:.0f}", *speeds, ratio(plain, times["dataflow"])]
        )
    header = ["shape", "axes", "plain copy", "dataflow", "PyTorch", "CuPy", "dataflow / plain copy"]
    print_table("Permutations of float32, in GB/s read and written", header, rows)


def laid_out(shape: tuple[int, ...], order: tuple[int, ...]) -> np.ndarray:
    return rng.random([shape[axis] for axis in order[::-1]], np.float32).transpose(np.argsort(order[::-1]))


def tiles(watch: Stopwatch, elements: int) -> None:
    rows = []
    for shape, tile, *orders in CONFIGURATIONS:
        host, other = (laid_out(shape, order) for order in orders)
        source, target = to_device(host), to_device(other)
        copy = partial(df.copyto, *as_users_have_them(target, source), tile)
        runs = contestants(copy, "tiled", (target, source, tile), target, host, np.nan, 0)
        row = list(map(str, (shape, tile, *orders)))
        for measure in (watch.on_device, watch.back_to_back):
            ours, theirs = (measure(runs[name]) if name in runs else None for name in ("dataflow", "triton"))
            row += [duration(ours), duration(theirs), ratio(ours, theirs)]
        rows.append(row)
    header = [
        "shape",
        "tile",
        "src order",
        "dst order",
        "device",
        "Triton's",
        "ratio",
        "whole call",
        "Triton's",
        "ratio",
    ]
    print_table("Tiled copies", header, rows)


def mapped(ranges: dict[str, str], inputs: dict[str, str], code: str, output: df.Memlet, **shapes: list[Any]) -> Any:
    """One map, from `inputs` to `result`, that takes the arrays in the order of `shapes`."""
    graph = df.SDFG("benchmark")
    for name, shape in shapes.items():
        graph.add_array(name, shape, df.float32)
    graph.arg_names, memlets = list(shapes), {name: df.Memlet(text) for name, text in inputs.items()}
    graph.add_state().add_mapped_tasklet("work", ranges, memlets, code, {"result": output}, external_edges=True)
    return graph.compile(target="cuda")


def programs(watch: Stopwatch, elements: int) -> None:
    side = math.isqrt(elements)
    grid, x, y = rng.random((side, side), np.float32), *rng.random((2, elements), np.float32)
    relaxed = np.zeros_like(grid)
    relaxed[1:-1, 1:-1] = 0.2 * (grid[1:-1, 1:-1] + grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:])
    around = {"c": "A[i, j]", "n": "A[i - 1, j]", "s": "A[i + 1, j]", "w": "A[i, j - 1]", "e": "A[i, j + 1]"}
    inner, line, square = {"i": "1:N - 1", "j": "1:N - 1"}, {"i": "0:N"}, ["N", "N"]
    jacobi = mapped(inner, around, "result = 0.2 * (c + n + s + w + e)", df.Memlet("B[i, j]"), B=square, A=square)
    total = mapped(line, {"a": "A[i]"}, "result = a", df.Memlet("S[0]", wcr="lambda a, b: a + b"), S=[1], A=["N"])
    code = "result = max(2 * x + y, 1) * math.exp(-x) + y * y"
    chain = mapped(line, {"x": "X[i]", "y": "Y[i]"}, code, df.Memlet("Z[i]"), Z=["N"], X=["N"], Y=["N"])
    rows = []
    for title, job, program, inputs, expected in [
        ("Jacobi 2-d, one sweep", "jacobi", jacobi, [grid], relaxed),
        ("a sum", "total", total, [x], x.sum(dtype=np.float64, keepdims=True).astype(np.float32)),
        ("an element-wise chain", "chain", chain, [x, y], np.maximum(2 * x + y, 1) * np.exp(-x) + y * y),
    ]:
        arrays = [to_device(array) for array in (expected, *inputs)]
        runs = contestants(partial(program, *arrays), job, arrays, arrays[0], expected, 0, 1e-3)
        ours, *theirs = (
            watch.on_device(runs[name]) if name in runs else None for name in ("dataflow", "triton", "torch")
        )
        rows.append([title, *map(duration, (ours, *theirs)), ratio(ours, min(filter(None, theirs), default=None))])
    print_table(
        f"Programs on {elements} float32 elements",
        ["program", "dataflow", "Triton", "torch.compile", "dataflow / best"],
        rows,
    )


def main(arguments: Sequence[str] | None = None) -> None:
    tables = {table.__name__: table for table in (permutations, tiles, programs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(tables)}; by default, all")
    parser.add_argument("--no-tests", action="store_true", help="only measure")
    parser.add_argument("--megabytes", type=float, default=256, help="of each large array (default: 256)")
    parser.add_argument("--repeats", type=int, default=21, help="of each timing (default: 21)")
    options = parser.parse_args(arguments)
    if unknown := set(options.tables) - tables.keys():
        parser.error(f"there is no table {min(unknown)!r}")
    if reason := df.gpu.unavailable():
        sys.exit(reason)
    root = Path(__file__).absolute().parent.parent
    tests = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", root / "tests" / "gpu"]
    if not options.no_tests and subprocess.run(tests, cwd=root, check=False).returncode:
        sys.exit("the tests have failed, so nothing is measured")
    size = int(options.megabytes * 2**20)
    watch = Stopwatch(options.repeats, size)
    print(f"Measured on an sm_{watch.device.architecture}.")
    for name in options.tables or tables:
        tables[name](watch, size // 4)
    watch.device.free(watch.cleared, DEFAULT_STREAM)


if __name__ == "__main__":
    main()
