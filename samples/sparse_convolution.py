"""From what sparsity on does a compressed input make a convolution faster than a dense one?

    python samples/sparse_convolution.py --repeats 5 --order rp --plot sweep.png
    python samples/sparse_convolution.py --dimensions 2 --plot square.png    # 999 x 999
    python samples/sparse_convolution.py --dimensions 3 --plot cube.png      # 99 x 99 x 99

It needs the extra `samples`.
"""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from dataflow import sparse

LENGTHS = {1: 999_999, 2: 999, 3: 99}
TAPS = 3


class Point(NamedTuple):
    sparsity: int
    dense_ms: float
    sparse_ms: float


def operations(dimensions: int, order: str) -> tuple[sparse.Operation, sparse.Operation]:
    """The convolution for a dense input, and the same in the given order for a compressed one."""
    outer, taps = list("pqs"[:dimensions]), list("rtu"[:dimensions])
    shifted = ", ".join(f"{p} + {r}" for p, r in zip(outer, taps, strict=True))
    notation = f"out[{', '.join(outer)}] += x[{shifted}] * f[{', '.join(taps)}]"
    loops = {"pr": outer + taps, "rp": taps + outer, "auto": None}[order]
    return sparse.generic(notation), sparse.generic(notation, order=loops)


def milliseconds(operation: sparse.Operation, repeats: int, out: np.ndarray, **operands: object) -> float:
    """The mean of so many runs, after one that compiles. It leaves the result of one run in `out`."""
    seconds = []
    for _ in range(repeats + 1):
        out[...] = 0
        started = time.perf_counter()
        operation(out=out, **operands)
        seconds.append(time.perf_counter() - started)
    return 1e3 * float(np.mean(seconds[1:]))


def sweep(dimensions: int, length: int, repeats: int, order: str, step: int) -> Iterator[Point]:
    on_dense, on_sparse = operations(dimensions, order)
    rng = np.random.default_rng(0)
    f, draws = np.ones((TAPS,) * dimensions), rng.integers(0, 100, (length,) * dimensions)
    expected, out = np.zeros((2, *(length - TAPS + 1,) * dimensions))
    for sparsity in tqdm([*range(0, 100, step), 100], desc="sparsity", leave=False):
        x = (draws >= sparsity).astype(np.float64)
        dense_ms = milliseconds(on_dense, repeats, expected, x=x, f=f)
        sparse_ms = milliseconds(on_sparse, repeats, out, x=sparse.from_dense(x, ["compressed"] * dimensions), f=f)
        np.testing.assert_array_equal(out, expected)
        yield Point(sparsity, dense_ms, sparse_ms)


def break_even(points: list[Point]) -> int | None:
    """The sparsity that best parts the points where dense wins from those where sparse does, despite noise."""
    wins = [point.sparse_ms < point.dense_ms for point in points]
    misplaced = [sum(wins[:at]) + wins[at:].count(False) for at in range(len(points) + 1)]
    at = misplaced.index(min(misplaced))
    return points[at].sparsity if at < len(points) else None


def plot(points: list[Point], title: str, filename: str) -> None:
    from matplotlib.figure import Figure

    axes = (figure := Figure(figsize=(8, 5), layout="constrained")).subplots()
    sparsities, dense_ms, sparse_ms = zip(*points, strict=True)
    axes.plot(sparsities, dense_ms, label="dense")
    axes.plot(sparsities, sparse_ms, label="sparse")
    if (even := break_even(points)) is not None:
        axes.axvline(even, color="black", linestyle="--", linewidth=1, label=f"break-even: {even} %")
    axes.set(title=title, xlabel="sparsity (% zeros)", ylabel="time (ms)", xlim=(0, 100), ylim=(0, None))
    axes.legend()
    figure.savefig(filename)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--dimensions", type=int, choices=LENGTHS, default=1)
    parser.add_argument("--length", type=int, help="of each axis (default: 999999, 999 or 99)")
    parser.add_argument("--repeats", type=int, default=3, help="runs to average at each sparsity (default: 3)")
    parser.add_argument("--order", choices=["pr", "rp", "auto"], default="auto", help="output or filter outermost")
    parser.add_argument("--step", type=int, default=1, help="between sparsities, in percent (default: 1)")
    parser.add_argument("--plot", metavar="FILE", default="sparse_convolution.png", help="(default: %(default)s)")
    options = parser.parse_args()
    length = LENGTHS[options.dimensions] if options.length is None else options.length
    if length < TAPS or options.repeats < 1 or options.step < 1:
        parser.error(f"the length must be at least {TAPS}, and the repeats and the step at least 1")
    if not (folder := Path(options.plot).parent).is_dir():
        parser.error(f"there is no folder {folder} for the plot")

    print(f"{'sparsity':>8}  {'dense ms':>9}  {'sparse ms':>9}")
    points = []
    for point in sweep(options.dimensions, length, options.repeats, options.order, options.step):
        tqdm.write(f"{point.sparsity:>8}  {point.dense_ms:>9.3f}  {point.sparse_ms:>9.3f}", file=sys.stdout)
        points.append(point)
    even = break_even(points)
    print("dense is faster throughout" if even is None else f"break-even: sparse is faster from {even} % zeros on")
    plot(
        points, f"Convolution of {' x '.join([str(length)] * options.dimensions)}, order {options.order}", options.plot
    )
    print(f"plotted in {options.plot}")


if __name__ == "__main__":
    main()
