"""Measures `dataflow.sparse` beside MLIR's sparsifier, C by hand, NumPy and SciPy: on one thread, then on all."""

from __future__ import annotations

import argparse
import ctypes
import math
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
import scipy.sparse
from harness import duration, print_table, ratio

from dataflow import sparse

CONVOLUTION = "out[p] += x[p + r] * f[r]"
LENGTH, TAPS = 999_999, 3
SPARSITIES = (0, 50, 90, 99)
ORDERS = (("p", "r"), ("r", "p"))
ENTRIES = 2_000_000
_ROUNDS, _SECONDS_A_TURN, _MLIR_REPEATS = 3, 0.03, 10


def best_times(*calls: Callable[[], object]) -> list[float]:
    """They take short turns, so that noise falls on all alike."""
    best = [math.inf] * len(calls)
    for at, call in [*enumerate(calls)] * _ROUNDS:
        time.sleep(0.01)  # idle threads spin for a while
        turn = time.perf_counter()
        while (started := time.perf_counter()) - turn < _SECONDS_A_TURN:
            call()
            best[at] = min(best[at], time.perf_counter() - started)
    return best


def thinned(length: int, sparsity: int) -> np.ndarray:
    """From a hash of the index, so that sparse.mlir can make the same input."""
    multiplier = np.uint64(6364136223846793005)
    mixed = np.arange(length, dtype=np.uint64) * multiplier
    return (((mixed ^ mixed >> 32) * multiplier >> 32) % 100 >= sparsity).astype(np.float64)


def convolution(sparsity: int, order: tuple[str, str] | None, levels: str | None = "compressed") -> Callable[[], None]:
    x, f, out = thinned(LENGTH, sparsity), np.ones(TAPS), np.zeros(LENGTH - TAPS + 1)
    call = partial(sparse.generic(CONVOLUTION, order), out=out, x=sparse.from_dense(x, levels) if levels else x, f=f)
    call()
    np.testing.assert_array_equal(out, np.correlate(x, f))
    return call


def mlir_times(order: tuple[str, str], tools: argparse.Namespace) -> list[float]:
    calls = (
        f"  %s{n} = arith.constant {n} : i64\n  func.call @measure(%s{n}) : (i64) -> ()" for n in SPARSITIES
    )  # fmt: skip
    source = Template(Path(__file__).with_suffix(".mlir").read_text()).substitute(
        loops=", ".join(order),
        kinds=", ".join('"parallel"' if name == "p" else '"reduction"' for name in order),
        length=LENGTH,
        count=LENGTH - TAPS + 1,
        repeats=_MLIR_REPEATS,
        calls="\n".join(calls),
    )
    lowered = subprocess.check_output([tools.mlir_opt, "--sparsifier"], input=source, text=True)
    library = min(Path(tools.mlir_runner).resolve().parents[1].glob("lib/libmlir_c_runner_utils.so*"))
    command = [tools.mlir_runner, "-O3", "-e", "main", "-entry-point-result=void", f"-shared-libs={library}"]
    printed = [float(word) for word in subprocess.check_output(command, input=lowered, text=True).split()]
    np.testing.assert_equal(printed[1::2], [np.correlate(thinned(LENGTH, n), np.ones(TAPS)).sum() for n in SPARSITIES])
    return printed[::2]


def mlir(tools: argparse.Namespace, threads: str) -> None:
    if not tools.one_thread:
        return
    rows, has_mlir = [], tools.mlir_opt and tools.mlir_runner
    for order in ORDERS:
        calls = [convolution(sparsity, order) for sparsity in SPARSITIES]
        theirs, ours = mlir_times(order, tools) if has_mlir else [0.0] * len(calls), best_times(*calls)
        for sparsity, our, their in zip(SPARSITIES, ours, theirs, strict=True):
            rows.append([", ".join(order), f"{sparsity} %", duration(our), duration(their or None), ratio(their, our)])
        if has_mlir:
            mean = statistics.geometric_mean(their / our for our, their in zip(ours, theirs, strict=True))
            rows.append([", ".join(order), "geometric mean", "", "", f"{mean:.2f}"])
    header = ["order", "sparsity", "dataflow", "MLIR", "times faster"]
    print_table(f"Convolution of a compressed vector in a given order, {threads}", header, rows)


def dense(tools: argparse.Namespace, threads: str) -> None:
    ours = convolution(0, None, levels=None)
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-O3", "-march=native", "-fopenmp", "-shared", "-fPIC", "-o", library := f"{folder}/convolve.so"]
        subprocess.check_call([*shlex.split(os.environ.get("CC") or "cc"), *flags, Path(__file__).with_suffix(".c")])
        convolve = ctypes.CDLL(library).convolve
    arrays = ours.keywords  # type: ignore[attr-defined]
    pointers = [ctypes.c_void_p(arrays[name].ctypes.data) for name in ("out", "x", "f")]
    our, their = best_times(ours, partial(convolve, *pointers, ctypes.c_long(len(arrays["out"]))))
    row = [str(LENGTH), duration(our), duration(their), ratio(our, their)]
    print_table(f"Dense convolution, {threads}", ["length", "dataflow", "C by hand", "times its time"], [row])


def numpy(tools: argparse.Namespace, threads: str) -> None:
    rows = []
    for sparsity in SPARSITIES:
        correlate = partial(np.correlate, thinned(LENGTH, sparsity), np.ones(TAPS))
        our, their = best_times(convolution(sparsity, None), correlate)
        rows.append([f"{sparsity} %", duration(our), duration(their), ratio(their, our)])
    header = ["sparsity", "dataflow", "numpy.correlate", "times its speed"]
    print_table(f"Convolution of a compressed vector in the compiler's order, {threads}", header, rows)


def random_matrix(size: int, entries: int, seed: int) -> Any:
    rng = np.random.default_rng(seed)
    places = rng.integers(0, size, (2, entries), np.int32)
    return scipy.sparse.coo_array((rng.random(entries), tuple(places)), (size, size)).tocsr()


def _beside_scipy(name: str, notation: str, theirs: Callable[[], Any], **operands: Any) -> list[str]:
    """Each call makes a new result, as SciPy's does."""
    operation = sparse.generic(notation)
    tensors = {key: sparse.from_scipy(one) if scipy.sparse.issparse(one) else one for key, one in operands.items()}
    result = operation(**tensors)
    assert abs((result.to_scipy() if isinstance(result, sparse.Tensor) else result) - theirs()).max() < 1e-9
    our, borrowing, their = best_times(partial(operation, **tensors), partial(operation, **operands), theirs)
    return [name, duration(our), duration(borrowing), duration(their), ratio(their, our), ratio(their, borrowing)]


_BESIDE_SCIPY = ["operation", "on tensors", "on SciPy's arrays", "SciPy", "times faster", "on SciPy's arrays"]


def products(tools: argparse.Namespace, threads: str) -> None:
    rows = []
    for size in (20_000, 200_000):
        a, rng = random_matrix(size, ENTRIES, 0), np.random.default_rng(1)
        v, b = rng.random(size), rng.random((size, 16))
        rows.append(_beside_scipy(f"{size} rows, a vector", "y[i] += a[i, j] * v[j]", partial(a.dot, v), a=a, v=v))
        rows.append(
            _beside_scipy(f"{size} rows, 16 columns", "y[i, c] += a[i, j] * b[j, c]", partial(a.dot, b), a=a, b=b)
        )
    print_table(f"CSR with {ENTRIES} entries times a dense operand, {threads}", _BESIDE_SCIPY, rows)


def results(tools: argparse.Namespace, threads: str) -> None:
    rows = []
    for size in (20_000, 200_000):
        a, b = (random_matrix(size, ENTRIES, seed) for seed in range(2))
        name = f"sum, {size} rows of {ENTRIES // size}"
        rows.append(_beside_scipy(name, "c[i, j] = a[i, j] + b[i, j]", partial(a.__add__, b), a=a, b=b))
    for size, each in ((100_000, 5), (30_000, 10), (5_000, 30)):
        a, b = (random_matrix(size, size * each, seed) for seed in range(2))
        name = f"product, {size} rows of {each}"
        rows.append(_beside_scipy(name, "c[i, j] += a[i, k] * b[k, j]", partial(a.dot, b), a=a, b=b))
    print_table(f"Sparse results, {threads}", _BESIDE_SCIPY, rows)


def images(tools: argparse.Namespace, threads: str) -> None:
    rows = []
    for size, outer, taps in ((999, "ij", "rs"), (99, "ijk", "rst")):
        window, rank = ", ".join(map("+".join, zip(outer, taps, strict=True))), len(outer)
        notation = f"out[{', '.join(outer)}] += x[{window}] * f[{', '.join(taps)}]"
        operations = [sparse.generic(notation, order) for order in (outer + taps, taps + outer, None)]
        f, out = np.ones((TAPS,) * rank), np.zeros((size - TAPS + 1,) * rank)
        for sparsity in SPARSITIES:
            x = sparse.from_dense(thinned(size**rank, sparsity).reshape((size,) * rank), "csf")
            calls = [partial(operation, out=out, x=x, f=f) for operation in operations]
            rows.append([" x ".join([str(size)] * rank), f"{sparsity} %", *map(duration, best_times(*calls))])
    header = ["shape", "sparsity", "output first", "filter first", "the compiler's order"]
    print_table(f"Convolution of a compressed image or volume, {threads}", header, rows)


def transposing(tools: argparse.Namespace, threads: str) -> None:
    if not tools.one_thread:
        return
    rows = []
    for size in (20_000, 200_000):
        convert = partial(sparse.from_scipy(a := random_matrix(size, ENTRIES, 0)).convert, "csc")
        assert (convert().to_scipy() != a).nnz == 0
        our, their = best_times(convert, a.tocsc)
        rows.append([str(size), duration(our), duration(their), ratio(their, our)])
    print_table(f"CSR with {ENTRIES} entries to CSC, {threads}", ["rows", "dataflow", "SciPy", "times faster"], rows)


TABLES = {table.__name__: table for table in (mlir, dense, numpy, images, products, results, transposing)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"some of: {', '.join(TABLES)}")
    parser.add_argument("--mlir-opt", default=shutil.which("mlir-opt-19"))
    parser.add_argument("--mlir-runner", default=shutil.which("mlir-cpu-runner-19"))
    tools = parser.parse_args()
    if unknown := set(tools.tables) - TABLES.keys():
        parser.error(f"there is no table {min(unknown)!r}")
    tools.one_thread = os.environ.get("OMP_NUM_THREADS") == "1"
    if not tools.one_thread:
        subprocess.check_call([sys.executable, *sys.argv], env=os.environ | {"OMP_NUM_THREADS": "1"})
    for name in tools.tables or TABLES:
        TABLES[name](tools, "one thread" if tools.one_thread else "all threads")


if __name__ == "__main__":
    main()
