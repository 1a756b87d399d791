"""Measures this checkout beside another, on the programs of the other scripts, to tell what a change costs.

git worktree add ../before HEAD~1
python benchmarks/compare.py ../before [SUITE_OR_PROGRAM ...]
"""

from __future__ import annotations

import argparse
import statistics
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import kernels
import numpy_programs
import programs
from harness import duration, print_table, ratio, worker

_ROUNDS, _SECONDS_A_TURN = 4, 0.05
_SETTLING_SECONDS = 0.12
"""The idle threads of OpenBLAS spin for a tenth of a second, and would slow whoever comes next."""


class Suite(NamedTuple):
    script: str
    contestant: str
    preparing: str
    timing: tuple[object, ...]
    """The jobs that compile a program and that time it."""
    names: Sequence[str]


_RUNS = ("time_runs", _SECONDS_A_TURN)
SUITES = {
    "numpy": Suite("numpy_jobs.py", "dataflow", "first_call", ("time_call",), list(numpy_programs.PROGRAMS)),
    "eager": Suite("kernel_jobs.py", "dataflow", "prepare", _RUNS, [*kernels.SECTIONS[kernels.eager], "tiny"]),
    "deferred": Suite("kernel_jobs.py", "deferred", "prepare", _RUNS, kernels.SECTIONS[kernels.deferred]),
    "graphs": Suite("jobs.py", "dataflow", "prepare", ("time_calls", _SECONDS_A_TURN), list(programs.PROGRAMS)),
}


def compare(title: str, suite: Suite, names: Sequence[str], checkouts: Sequence[Path]) -> None:
    rows, shares = [], []
    with ExitStack() as stack:
        pythons = {suite.contestant: sys.executable}
        workers = [
            stack.enter_context(worker(pythons, suite.contestant, suite.script, PYTHONPATH=str(checkout)))
            for checkout in checkouts
        ]
        for name in names:
            preparing, times = [], [float("inf")] * len(workers)
            for one in workers:
                started = time.perf_counter()
                one.ask(suite.preparing, name)
                preparing.append(time.perf_counter() - started)
            for at, one in [*enumerate(workers)] * _ROUNDS:
                time.sleep(_SETTLING_SECONDS)
                times[at] = min(times[at], one.ask(*suite.timing))
            rows.append([name, *map(duration, times), ratio(*times), ratio(*preparing)])
            shares.append((times[0] / times[1], preparing[0] / preparing[1]))
    rows.append(
        ["geometric mean", "", "", *(f"{statistics.geometric_mean(one):.2f}" for one in zip(*shares, strict=True))]
    )
    print_table(title, ["", "here", "there", "time here over there", "the same for setting up and compiling"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path, help="the folder that holds the other `dataflow` and `codegen`")
    parser.add_argument("names", nargs="*", metavar="SUITE_OR_PROGRAM", help=f"the suites are {', '.join(SUITES)}")
    options = parser.parse_args()
    if not (options.checkout / "dataflow").is_dir():
        parser.error(f"{options.checkout} has no folder 'dataflow'")
    if unknown := set(options.names) - {*SUITES, *(name for suite in SUITES.values() for name in suite.names)}:
        parser.error(f"there is no suite or program {min(unknown)!r}")
    for title, suite in SUITES.items():
        if names := [name for name in suite.names if not options.names or {name, title} & {*options.names}]:
            compare(title, suite, names, [Path(__file__).absolute().parents[1], options.checkout.absolute()])


if __name__ == "__main__":
    main()
