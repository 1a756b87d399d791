"""Measures how the time and the memory of compiling grow with the length of a program, C compiler included."""

from __future__ import annotations

import argparse
import math
import resource
import runpy
import sys
from pathlib import Path
from typing import Any

from growth_programs import ROWS
from harness import JobError, duration, megabytes, print_table, ratio, serve, worker

_BOUND = 13
"""How many times the cost ten times the program may have."""
_REFUSAL_SECONDS = 1
_MOST_SECONDS = 60
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def _usage() -> tuple[list[float], int]:
    """The CPU seconds so far of this process and of its C compilers, and the peak memory of the two together."""
    both = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    return [one.ru_utime + one.ru_stime for one in both], sum(one.ru_maxrss for one in both) * _RSS_UNIT


class Jobs:
    """What a worker process does."""

    def run(self, name: str, size: int) -> None:
        (script := Path(f"{name}_{size}.py")).write_text(ROWS[name].script(size))
        runpy.run_path(str(script))

    def measure(self, name: str, size: int) -> dict[str, Any]:
        """A tiny program goes first, so that imports and the runtime's own build cannot flatter the ratio."""
        resource.setrlimit(resource.RLIMIT_CPU, (_MOST_SECONDS, _MOST_SECONDS))
        self.run(name, 1)
        (before, _), error = _usage(), ""
        try:
            self.run(name, size)
        except (AssertionError, RecursionError):
            raise
        except Exception as refusal:
            error = f"{type(refusal).__name__}: {refusal}"
        after, memory = _usage()
        python, compiler = (end - start for start, end in zip(before, after, strict=True))
        return {"time": python + compiler, "compiler": compiler, "memory": memory, "error": error}


def _measured(name: str, size: int) -> dict[str, Any]:
    with worker({"dataflow": sys.executable}, "dataflow", "growth.py") as fresh:
        return fresh.ask("measure", name, size)


def _row(name: str, sizes: list[int]) -> list[str]:
    """Its last cell is the verdict."""
    head = [name, " and ".join(map(str, sizes))]
    try:
        small, large = (_measured(name, size) for size in sizes)
    except JobError as error:
        print(error, file=sys.stderr)
        return [*head, *["-"] * 6, "FAILS"]
    bound = _BOUND ** math.log10(sizes[1] / sizes[0])
    if error := small["error"] or large["error"]:
        print(f"{name}: {error[:400]}", file=sys.stderr)
        is_fine = ROWS[name].may_refuse and not small["error"] and large["time"] <= _REFUSAL_SECONDS
        verdict = "refused at once" if is_fine else "FAILS"
    else:
        verdict = "holds" if all(large[cost] <= small[cost] * bound for cost in ("time", "memory")) else "FAILS"
    columns = (("time", duration), ("compiler", duration), ("memory", megabytes))
    costs = (f"{shown(small[cost])}, {shown(large[cost])}" for cost, shown in columns)
    return [*head, *costs, *(ratio(large[cost], small[cost]) for cost in ("time", "memory")), f"{bound:.1f}", verdict]


def main() -> None:
    """Each program at two lengths, in fresh processes with empty caches. Exits with 1 if one grows too fast."""
    listing = "\n".join(f"  {name:20}{row.script.__doc__}" for name, row in ROWS.items())
    parser = argparse.ArgumentParser(
        description=main.__doc__, epilog=f"rows:\n{listing}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help="all, if none is named")
    parser.add_argument("--sizes", nargs=2, type=int, metavar=("SMALL", "LARGE"), help="in place of each row's own")
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]!r}. The rows are {', '.join(ROWS)}.")
    rows = [_row(name, options.sizes or [ROWS[name].small, ROWS[name].large]) for name in options.rows or ROWS]
    costs = ["CPU time", "of which the C compiler", "peak memory"]
    print_table("Growth", ["program", "lengths", *costs, "time ratio", "memory ratio", "bound", "verdict"], rows)
    sys.exit(any(row[-1] == "FAILS" for row in rows))


if __name__ == "__main__":
    serve(Jobs()) if sys.argv[1:] == ["dataflow"] else main()
