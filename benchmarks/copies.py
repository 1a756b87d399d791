"""Measures `dataflow.copyto`: large permutations beside a plain copy on all cores, and small ones beside NumPy."""

from __future__ import annotations

import itertools
import math
import os
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from harness import duration, print_table, ratio

import dataflow

Axes = tuple[int, ...]

PERMUTATIONS: list[tuple[Axes, Axes]] = [
    ((4096, 4096), (1, 0)),
    ((3501, 3703), (1, 0)),
    ((3, 4_000_001), (1, 0)),
    ((4_000_001, 3), (1, 0)),
    ((256, 256, 256), (2, 1, 0)),
    ((231, 233, 235), (0, 2, 1)),
    ((231, 233, 235), (1, 0, 2)),
    ((2001, 2003, 3), (1, 0, 2)),
    ((2001, 2003, 3), (2, 1, 0)),
    ((64, 64, 64, 64), (3, 1, 0, 2)),
    ((59, 61, 57, 63), (2, 0, 3, 1)),
    ((64, 3, 255, 255), (0, 2, 3, 1)),
    ((32, 32, 16, 32, 32), (1, 4, 0, 3, 2)),
    ((27, 25, 29, 23, 27), (4, 3, 2, 1, 0)),
    ((16, 16, 16, 16, 16, 16), (5, 4, 3, 2, 1, 0)),
    ((15, 17, 13, 15, 17, 15), (3, 1, 4, 0, 2, 5)),
    ((3, 21, 23, 19, 21, 23), (4, 2, 5, 1, 3, 0)),
]
"""A C-ordered array's shape, and the argument of its `transpose`."""
SMALL: dict[Axes, list[Axes]] = {(256, 256): [(0, 1), (1, 0)], (64, 64, 32): [(0, 1, 2), (2, 1, 0), (1, 0, 2)]}
"""Shapes, and their axes from the fastest to the slowest."""
_SETTLING_SECONDS = 0.02


def _best_times(calls: Sequence[Callable[[], object]], rounds: int, repeats: int) -> list[float]:
    """They take turns, with a pause in which the idle threads of the one before stop spinning."""
    best = [math.inf] * len(calls)
    for _, (at, call) in itertools.product(range(rounds), enumerate(calls)):
        time.sleep(_SETTLING_SECONDS)
        for _ in range(repeats):
            started = time.perf_counter()
            call()
            best[at] = min(best[at], time.perf_counter() - started)
    return best


def _checked_copy(dst: np.ndarray, src: np.ndarray) -> Callable[[], None]:
    dataflow.copyto(dst, src)
    if not np.array_equal(dst, src):
        raise AssertionError(f"a wrong copy from strides {src.strides} to {dst.strides}")
    return partial(dataflow.copyto, dst, src)


def _on_all_cores(pool: ThreadPoolExecutor, dst: np.ndarray, src: np.ndarray) -> None:
    list(pool.map(np.copyto, *(np.array_split(array, os.cpu_count() or 1) for array in (dst, src))))


def large() -> None:
    rows, shares = [], []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for shape, axes in PERMUTATIONS:
            flat_src = np.arange(math.prod(shape), dtype=np.float32)
            flat_dst = np.zeros_like(flat_src)
            src = flat_src.reshape(shape).transpose(axes)
            dst = flat_dst.reshape(src.shape)
            calls = [_checked_copy(dst, src), partial(_on_all_cores, pool, flat_dst, flat_src)]
            ours, plain, straight = _best_times([*calls, _checked_copy(flat_dst, flat_src)], rounds=4, repeats=3)
            (numpy,) = _best_times([partial(np.copyto, dst, src)], rounds=1, repeats=2)
            shares.append([plain / ours, straight / ours, plain / numpy])
            speeds = (f"{2e-9 * src.nbytes / seconds:.1f}" for seconds in (ours, plain, straight))
            rows.append([str(shape), str(axes), *speeds, *(f"{share:.2f}" for share in shares[-1])])
    for label, summary in (("geometric mean", statistics.geometric_mean), ("least", min)):
        rows.append([label, "", "", "", "", *(f"{summary(column):.2f}" for column in zip(*shares, strict=True))])
    speeds_of = ["GB/s", "memcpy on all cores", "dataflow, not permuting"]
    header = ["shape", "axes", *speeds_of, "share of memcpy", "share of not permuting", "NumPy's share of memcpy"]
    print_table("Permutations of float32, 48 MB and more", header, rows)


def small() -> None:
    rows, gains = [], []
    for shape, orders in SMALL.items():
        for pair in itertools.permutations(orders, 2):
            src, dst = (
                np.zeros([shape[axis] for axis in order[::-1]], np.float32).transpose(np.argsort(order[::-1]))
                for order in pair
            )
            src[...] = np.arange(src.size).reshape(shape)
            ours, numpy = _best_times([_checked_copy(dst, src), partial(np.copyto, dst, src)], rounds=4, repeats=50)
            gains.append(numpy / ours)
            rows.append([str(shape), *map(str, pair), duration(ours), duration(numpy), ratio(numpy, ours)])
    rows.append(["geometric mean", "", "", "", "", f"{statistics.geometric_mean(gains):.2f}"])
    header = ["shape", "src order", "dst order", "dataflow", "NumPy", "times faster"]
    print_table("Small copies between orders, without a tile", header, rows)


def main() -> None:
    """Permuting copies beside a plain copy on all cores, and beside NumPy."""
    large()
    small()


if __name__ == "__main__":
    main()
