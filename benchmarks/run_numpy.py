"""Measures `dataflow.jit` on unchanged NumPy programs, beside NumPy and whichever peers are named.

    python benchmarks/run_numpy.py [PROGRAM_OR_GROUP ...] [--dace PYTHON] [--numba PYTHON]

Peers get the rewritten program where they do not take the original, and one that fails is left out of that row.
Numba is tried both with and without `parallel=True`. Every result is checked against NumPy before it is timed.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import time
from contextlib import ExitStack
from typing import NamedTuple

from harness import JobError, Pythons, Times, add_peers, duration, megabytes, print_table, ratio, worker
from numpy_programs import PROGRAMS

_JOBS = "numpy_jobs.py"
_SETTLING_SECONDS = 0.12
"""The idle threads of OpenBLAS spin for a tenth of a second, and would slow whoever comes next."""


class Row(NamedTuple):
    times: Times
    first_calls: Times
    memory: Times

    def gain_over(self, *contestants: str) -> float | None:
        best = min((self.times[who] for who in contestants if who in self.times), default=None)
        return best / self.times["dataflow"] if best and "dataflow" in self.times else None


def measure(pythons: Pythons, name: str, rounds: int, with_memory: bool) -> Row:
    row, ready = Row({}, {}, {}), []
    with ExitStack() as stack:
        for contestant in pythons:
            one = stack.enter_context(worker(pythons, contestant, _JOBS))
            try:
                row.first_calls[contestant] = one.ask("first_call", name)
                ready.append(one)
            except JobError as error:
                print(str(error)[:600], file=sys.stderr)
        for one in ready * rounds:
            time.sleep(_SETTLING_SECONDS)
            seconds = min(one.ask("time_call") for _ in range(2))
            row.times[one.contestant] = min(seconds, row.times.get(one.contestant, seconds))
    if "numba_parallel" in row.times:
        row.times["numba"] = min(row.times["numba_parallel"], row.times.get("numba", float("inf")))
    for contestant in ("numpy", "dataflow") if with_memory and "dataflow" in row.times else ():
        with worker(pythons, contestant, _JOBS) as fresh:
            if peak := fresh.ask("peak_memory", name):
                row.memory[contestant] = peak
    return row


def print_rows(rows: dict[str, Row]) -> None:
    contestants = ["dataflow", "numpy", "numba", "dace"]
    header = ["", "dataflow", "NumPy", "Numba", "DaCe", "times faster than NumPy", "than the faster peer"]
    cells = [
        [
            name,
            *(duration(row.times.get(who)) for who in contestants),
            *(ratio(row.gain_over(*others), 1) for others in (["numpy"], ["numba", "dace"])),
        ]
        for name, row in rows.items()
    ]
    print_table("NumPy programs: one call", header, cells)
    cells = [
        [
            name,
            *(duration(row.first_calls.get(who)) for who in ("dataflow", "numba", "dace")),
            *(megabytes(row.memory[who]) if row.memory else "-" for who in ("dataflow", "numpy")),
        ]
        for name, row in rows.items()
    ]
    header = ["", "first call", "Numba's", "DaCe's", "peak memory", "NumPy's"]
    print_table("NumPy programs: first call with an empty cache, and memory", header, cells)


def print_summary(rows: dict[str, Row]) -> None:
    agreeing = sum("dataflow" in row.times for row in rows.values())
    lines = [["programs that compile unchanged and agree with NumPy", f"{agreeing} of {len(rows)}"]]
    for title, others in (("NumPy", ["numpy"]), ("the faster of Numba and DaCe", ["numba", "dace"])):
        if gains := {name: gain for name, row in rows.items() if (gain := row.gain_over(*others))}:
            mean, worst = statistics.geometric_mean(gains.values()), min(gains, key=gains.__getitem__)
            found = f"geometric mean {mean:.2f} over {len(gains)}; least {gains[worst]:.2f} ({worst})"
            lines.append([f"times faster than {title}", found])
    for who, title in (("dataflow", "dataflow"), ("numba", "Numba"), ("dace", "DaCe")):
        if seconds := [row.first_calls[who] for row in rows.values() if who in row.first_calls]:
            lines.append([f"median first call, {title}", duration(statistics.median(seconds))])
    if shares := {name: row.memory["dataflow"] / row.memory["numpy"] for name, row in rows.items() if row.memory}:
        mean, worst = statistics.geometric_mean(shares.values()), max(shares, key=shares.__getitem__)
        lines.append(["peak memory over NumPy's", f"geometric mean {mean:.2f}; greatest {shares[worst]:.2f} ({worst})"])
    print_table("NumPy programs: summary", ["", "measured"], lines)


def main() -> None:
    groups: dict[str, list[str]] = {}
    for name, program in PROGRAMS.items():
        groups.setdefault(program.function.__module__.rpartition(".")[2], []).append(name)
    listing = "\n".join(f"  {group}: {' '.join(names)}" for group, names in groups.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"programs:\n{listing}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="PROGRAM_OR_GROUP", help="all of them, unless some are named")
    parser.add_argument("--rounds", type=int, default=2, help="how many turns each contestant takes")
    parser.add_argument("--no-memory", action="store_true", help="leave out peak memory, which takes a second compile")
    add_peers(parser, "dace", "numba")
    options = parser.parse_intermixed_args()
    names = [name for wish in options.names or PROGRAMS for name in groups.get(wish, [wish])]
    if unknown := [name for name in names if name not in PROGRAMS]:
        parser.error(f"there is no program {unknown[0]!r}. --help lists them.")
    named = {"numpy": sys.executable, "dataflow": sys.executable, "dace": options.dace}
    named |= {"numba": options.numba, "numba_parallel": options.numba}
    pythons = {contestant: python for contestant, python in named.items() if python}
    rows = {name: measure(pythons, name, options.rounds, not options.no_memory) for name in names}
    print_rows(rows)
    print_summary(rows)
    if any("dataflow" not in row.times for row in rows.values()):
        sys.exit("dataflow failed on some programs")


if __name__ == "__main__":
    main()
