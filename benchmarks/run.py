"""Measures dataflow beside whichever peers are installed, and prints tables.

    python benchmarks/run.py [SECTION ...] [--dace PYTHON] [--numba PYTHON]

Each peer runs in the interpreter named for it; DaCe 1.0.2 needs its own, with numpy<2 and networkx==3.4.2, and finds
OpenBLAS only beside LAPACKE. Every program's result is checked against NumPy before it is timed.
"""

from __future__ import annotations

import argparse
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from harness import (
    TITLES,
    JobError,
    Pythons,
    Times,
    add_peers,
    ask_once,
    duration,
    installed,
    megabytes,
    print_table,
    race,
    ratio,
    worker,
)

_TRIES = 3
_AGAINST_DACE = ["", "dataflow", "DaCe", "times faster"]


def _against_dace(title: str, times: Times) -> list[str]:
    return [
        title,
        duration(times["dataflow"]),
        duration(times.get("dace")),
        ratio(times.get("dace"), times["dataflow"]),
    ]


def _best_costs(pythons: Pythons, cases: list[tuple[str, str, int]]) -> tuple[list[float], list[int]]:
    """The least time of each (contestant, task, size), taking turns in fresh processes, and the memory it took."""
    tries = [[ask_once(pythons, who, "cost", task, size) for who, task, size in cases] for _ in range(_TRIES)]
    best = list(map(min, zip(*tries, strict=True)))
    return [seconds for seconds, _ in best], [memory for _, memory in best]


def latency(pythons: Pythons) -> None:
    """The time to a first result, the cost of a call, and memory over many calls."""
    first: Times = defaultdict(lambda: float("inf"))
    for contestant in installed(pythons, "dataflow", "dace") * _TRIES:
        started = time.perf_counter()
        with worker(pythons, contestant) as fresh:
            fresh.ask("prepare", "axpy")
            first[contestant] = min(first[contestant], time.perf_counter() - started)
    call = race(pythons, ["dataflow", "dace"], ["axpy"], optimise=False)["axpy"]
    rows = [
        _against_dace("fresh process and empty cache, to the first result of axpy", first),
        _against_dace("one checked call on 16 elements", call),
    ]
    print_table("Latency", _AGAINST_DACE, rows)

    with worker(pythons, "dataflow") as ours:
        ours.ask("prepare", "axpy")
        growth, copied = ours.ask("growth_over_calls", 100_000), ours.ask("bytes_allocated", "axpy", 10**7)
    rows = [["100,000 calls", megabytes(growth)], ["a first call on two arrays of 80 MB", megabytes(copied)]]
    print_table("Memory of calls", ["", "rise in peak memory"], rows)


def kernels(pythons: Pythons) -> None:
    """Plain maps beside hand-written OpenMP C."""
    contestants = ["dataflow", "c", "dace"]
    results = race(pythons, contestants, ["stencil", "matrix_vector", "column_sums", "maximum"], optimise=False)
    rows = [
        [
            name,
            *(duration(times.get(contestant)) for contestant in contestants),
            ratio(times["dataflow"], times.get("c")),
            ratio(times.get("dace"), times["dataflow"]),
        ]
        for name, times in results.items()
    ]
    header = ["", *(TITLES[contestant] for contestant in contestants), "time over C's", "times faster than DaCe"]
    print_table("Plain maps over 2000 x 2000", header, rows)


def chain(pythons: Pythons) -> None:
    """Generating code for a long chain of states."""
    contestants = installed(pythons, "dataflow", "dace")
    cases = [(contestant, "generate_chain", 300) for contestant in contestants]
    (*times, compiling), _ = _best_costs(pythons, [*cases, ("dataflow", "compile_chain", 300)])
    rows = [
        _against_dace("build, validate, propagate and generate", dict(zip(contestants, times, strict=True))),
        _against_dace("to machine code, with maps that cannot be fused", {"dataflow": compiling}),
    ]
    print_table("A chain of 300 mapped states", _AGAINST_DACE, rows)
    _print_growth(
        pythons, "From 300 states to 3,000", {"build, validate, propagate and generate": "generate_chain"}, 300
    )


def _print_growth(pythons: Pythons, title: str, tasks: dict[str, str], size: int) -> None:
    rows, sizes = [], (size, 10 * size)
    for label, task in tasks.items():
        times, peaks = _best_costs(pythons, [("dataflow", task, n) for n in sizes])
        rows.append([label, *map(duration, times), ratio(*times[::-1]), *map(megabytes, peaks), ratio(*peaks[::-1])])
    print_table(title, ["", "time, small", "large", "growth", "memory, small", "large", "growth"], rows)


def propagation(pythons: Pythons) -> None:
    """Generated loop nests, judged by enumeration."""
    results = {who: ask_once(pythons, who, "nests") for who in installed(pythons, "dataflow", "dace")}
    kinds = [kind for kind, _, _ in results["dataflow"]]

    def score(contestant: str, wanted: str | None) -> str:
        verdicts = [verdict for kind, _, verdict in results.get(contestant, []) if wanted in (kind, None)]
        return " / ".join(str(sum(column)) for column in zip(*verdicts, strict=True)) or "-"

    rows = [
        [kind, str(kinds.count(kind)), score("dataflow", kind), score("dace", kind)] for kind in dict.fromkeys(kinds)
    ]
    rows.append(["all", str(len(kinds)), score("dataflow", None), score("dace", None)])
    print_table("Loop nests: sound / least bounds / right volume", ["", "nests", "dataflow", "DaCe"], rows)

    tries = {who: [found] for who, found in results.items()}
    for contestant in [*results] * (_TRIES - 1):
        tries[contestant].append(ask_once(pythons, contestant, "nests"))
    means = {
        contestant: min(statistics.mean(seconds for _, seconds, _ in found if seconds) for found in runs)
        for contestant, runs in tries.items()
    }
    print_table("Time of propagation", _AGAINST_DACE, [_against_dace("mean for a nest, building included", means)])


def scaling(pythons: Pythons) -> None:
    """Building and propagating large graphs and deep ones."""
    tasks = {"a map in each state": "propagate_states", "all maps in one state": "propagate_one_state"}
    _print_growth(pythons, "Building and propagating, from 1,000 nodes to 10,000", tasks, 1000)
    kinds = ["maps", "graphs"]
    times, _ = _best_costs(pythons, [("dataflow", f"propagate_nested_{kind}", 50) for kind in kinds])
    rows = [[f"nested {kind}", duration(seconds)] for kind, seconds in zip(kinds, times, strict=True)]
    print_table("Building and propagating, 50 deep", ["", "dataflow"], rows)


def fusion(pythons: Pythons) -> None:
    """Five element-wise maps beside the loop fused by hand."""
    times = race(pythons, ["dataflow", "c"], ["five_maps"], optimise=True)["five_maps"]
    ours, theirs = times["dataflow"], times.get("c")
    allocated = ask_once(pythons, "dataflow", "bytes_allocated", "five_maps", 4_000_000)
    row = ["five maps through transients", duration(ours), duration(theirs), ratio(ours, theirs), megabytes(allocated)]
    print_table("Fusion, on arrays of 32 MB", ["", "dataflow", "C by hand", "time over C's", "allocated"], [row])


def optimiser(pythons: Pythons) -> None:
    """Plain graphs beside DaCe's auto-optimiser and parallel Numba."""
    contestants = ["dataflow", "dace", "numba"]
    results = race(pythons, contestants, ["jacobi_2d", "heat_3d", "blur", "softmax", "matrix_product"], optimise=True)
    rows, gains = [], []
    for name, times in results.items():
        better = min((seconds for who, seconds in times.items() if who != "dataflow"), default=None)
        rows.append([name, *(duration(times.get(who)) for who in contestants), ratio(better, times["dataflow"])])
        gains += [better / times["dataflow"]] if better else []
    if gains:
        rows.append(["geometric mean", "", "", "", f"{statistics.geometric_mean(gains):.2f}"])
    header = ["", "dataflow", "DaCe, auto-optimised", "Numba", "times faster than the better"]
    print_table("Plain graphs, optimised", header, rows)


def copies(pythons: Pythons) -> None:
    """Copies that change the layout, beside a plain copy and NumPy."""
    with tempfile.TemporaryDirectory(prefix="benchmark-") as folder:
        command = [pythons["dataflow"], Path(__file__).absolute().with_name("copies.py")]
        if subprocess.run(command, cwd=folder, env={**os.environ, "DATAFLOW_CACHE_DIR": folder}).returncode:
            raise JobError("the benchmark of copies failed")


SECTIONS = {
    section.__name__: section for section in (latency, kernels, chain, propagation, scaling, fusion, optimiser, copies)
}


def main() -> None:
    listing = "\n".join(f"  {name:<12} {section.__doc__}" for name, section in SECTIONS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"sections:\n{listing}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="all of them, unless some are named")
    add_peers(parser, "dace", "numba")
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.sections if name not in SECTIONS]:
        parser.error(f"there is no section {unknown[0]!r}. Choose from {', '.join(SECTIONS)}.")
    named = {"dataflow": sys.executable, "c": sys.executable, "dace": options.dace, "numba": options.numba}
    pythons = {contestant: python for contestant, python in named.items() if python}
    try:
        libraries = installed(pythons, "dataflow", "dace", "numba")
        versions = ", ".join(f"{TITLES[who]} {ask_once(pythons, who, 'version')}" for who in libraries)
        print(f"{versions}; {os.cpu_count()} {platform.machine()} cores; CC={os.environ.get('CC') or 'cc'}")
        if (load := os.getloadavg()[0]) > 0.5:
            print(f"The machine is busy (load {load:.1f}). Threads that share a core distort the ratios, either way.")
        for name in options.sections or SECTIONS:
            SECTIONS[name](pythons)
    except JobError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
