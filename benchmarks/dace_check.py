"""Runs programs in DaCe's style on DaCe and here, from their source and from the files that DaCe saves of them.

    python benchmarks/dace_check.py --dace PYTHON [PROGRAM_OR_GROUP ...]

Results are checked against DaCe's. Then each file is timed here beside its graph in DaCe, after `auto_optimize`.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
import time
from contextlib import suppress
from typing import NamedTuple

from harness import JobError, Pythons, Times, Worker, add_peers, duration, print_table, ratio, worker

_JOBS = "dace_jobs.py"
_SETTLING_SECONDS = 0.12
"""The idle threads of OpenBLAS spin for a tenth of a second, and would slow whoever comes next."""


class Row(NamedTuple):
    source_agrees: bool
    file_agrees: bool
    times: Times


def succeeds(one: Worker, job: str, name: str) -> bool:
    with suppress(BrokenPipeError):  # an earlier job ended its process, and that has been reported
        try:
            one.ask(job)
            return True
        except JobError as error:
            print(f"{name}: {error}"[:600], file=sys.stderr)
    return False


def measure(pythons: Pythons, name: str, folder: str, rounds: int) -> Row:
    with worker(pythons, "dace", _JOBS) as theirs, worker(pythons, "dataflow", _JOBS) as ours:
        for one in (theirs, ours):
            one.ask("choose", name, folder)
        if not succeeds(theirs, "save", name):
            return Row(False, False, {})
        ready = [theirs] * succeeds(theirs, "optimise", name)
        row = Row(succeeds(ours, "from_source", name), succeeds(ours, "from_file", name), {})
        for one in (ready + [ours] * row.file_agrees) * rounds:
            time.sleep(_SETTLING_SECONDS)
            seconds = min(one.ask("time_call") for _ in range(2))
            row.times[one.contestant] = min(seconds, row.times.get(one.contestant, seconds))
    return row


def print_rows(rows: dict[str, Row]) -> None:
    cells = []
    for name, row in rows.items():
        verdicts = ["agrees" if agrees else "FAILS" for agrees in (row.source_agrees, row.file_agrees)]
        ours, theirs = row.times.get("dataflow"), row.times.get("dace")
        cells.append([name, *verdicts, duration(ours), duration(theirs), ratio(theirs, ours)])
    print_table("DaCe's programs", ["", "from source", "from DaCe's file", "dataflow", "DaCe", "times faster"], cells)


def print_summary(rows: dict[str, Row]) -> None:
    lines = [
        ["programs that agree with DaCe", f"{sum(row.source_agrees for row in rows.values())} of {len(rows)}"],
        ["files that open and agree", f"{sum(row.file_agrees for row in rows.values())} of {len(rows)}"],
    ]
    if gains := {name: row.times["dace"] / row.times["dataflow"] for name, row in rows.items() if len(row.times) == 2}:
        mean, worst = statistics.geometric_mean(gains.values()), min(gains, key=gains.__getitem__)
        found = f"geometric mean {mean:.2f} over {len(gains)}; least {gains[worst]:.2f} ({worst})"
        lines.append(["times faster than DaCe with auto_optimize", found])
    print_table("DaCe's programs: summary", ["", "measured"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="PROGRAM_OR_GROUP", help="all of them, unless some are named")
    parser.add_argument("--rounds", type=int, default=2, help="how many turns each contestant takes")
    add_peers(parser, "dace")
    options = parser.parse_intermixed_args()
    if not options.dace:
        parser.error("DaCe is not installed here. Name an interpreter that has it, with --dace.")
    pythons = {"dataflow": sys.executable, "dace": options.dace}
    with worker(pythons, "dataflow", _JOBS) as one:
        groups = one.ask("groups")
    if unknown := set(options.names) - {*groups, *groups.values()}:
        parser.error(f"there is no program {min(unknown)!r}. There are: {' '.join(groups)}")
    names = [name for name, group in groups.items() if not options.names or {name, group} & {*options.names}]
    with tempfile.TemporaryDirectory(prefix="dace-files-") as folder:
        rows = {name: measure(pythons, name, folder, options.rounds) for name in names}
    print_rows(rows)
    print_summary(rows)
    if not all(row.source_agrees and row.file_agrees for row in rows.values()):
        sys.exit("some programs failed")


if __name__ == "__main__":
    main()
