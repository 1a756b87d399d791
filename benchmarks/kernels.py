"""Measures `dataflow.lang`, eager and deferred, beside Taichi on the CPU. Both run the text of kernel_programs.py.

    python benchmarks/kernels.py [SECTION_OR_PROGRAM ...] [--taichi PYTHON]

The contestants' results are compared before anything is timed. A time includes the `sync` at its end.
"""

from __future__ import annotations

import argparse
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from harness import (
    TITLES,
    JobError,
    Pythons,
    Times,
    add_peers,
    duration,
    installed,
    print_table,
    ratio,
    worker,
)

TITLES |= {"taichi": "Taichi", "deferred": "dataflow, deferred"}
_JOBS = "kernel_jobs.py"
_ROUNDS, _SECONDS_A_TURN, _SETTLING_SECONDS = 5, 0.08, 0.03
_LAUNCHES_OF_TINY = 100
_FIRST_RESULT = """\
import {module} as ti

ti.init(arch=ti.cpu)
x = ti.field(ti.f32, shape=1024)

@ti.kernel
def ramp(slope: ti.f32):
    for i in x:
        x[i] = slope * i

ramp(0.5)
assert x[10] == 5
"""


def race(pythons: Pythons, contestants: Sequence[str], names: Sequence[str]) -> dict[str, Times]:
    """Each program's best time for each contestant. They take short turns, so that noise falls on all alike."""
    results: dict[str, Times] = {}
    with ExitStack() as stack:
        workers = [stack.enter_context(worker(pythons, who, _JOBS)) for who in installed(pythons, *contestants)]
        for name in names:
            ours, *others = (one.ask("prepare", name) for one in workers)
            if not all(math.isclose(a, b, rel_tol=5e-3) for sums in others for a, b in zip(ours, sums, strict=True)):
                raise JobError(f"the results of {name} differ: {ours} and {others}")
            best = results[name] = {one.contestant: math.inf for one in workers}
            for one in workers * _ROUNDS:
                time.sleep(_SETTLING_SECONDS)
                best[one.contestant] = min(best[one.contestant], one.ask("time_runs", _SECONDS_A_TURN))
    return results


def _mean_gain(rows: Sequence[Times] | Sequence[dict[str, int]], ours: str) -> str:
    gains = [row["taichi"] / row[ours] for row in rows if "taichi" in row]
    return f"{statistics.geometric_mean(gains):.2f}" if gains else "-"


def _beside_taichi(title: str, times: Times) -> list[str]:
    ours, theirs = times["dataflow"], times.get("taichi")
    return [title, duration(ours), duration(theirs), ratio(theirs, ours)]


def eager(pythons: Pythons, names: Sequence[str]) -> None:
    results = race(pythons, ["dataflow", "taichi"], names)
    rows = [_beside_taichi(name, times) for name, times in results.items()]
    rows.append(["geometric mean", "", "", _mean_gain(list(results.values()), "dataflow")])
    print_table("Eager kernels", ["", "dataflow", "Taichi", "times faster"], rows)


def launch(pythons: Pythons, names: Sequence[str]) -> None:
    times = race(pythons, ["dataflow", "deferred", "taichi"], names)["tiny"]
    times = {who: seconds / _LAUNCHES_OF_TINY for who, seconds in times.items()}
    rows = [_beside_taichi("eager", times), _beside_taichi("deferred", times | {"dataflow": times["deferred"]})]
    print_table("A launch of a tiny kernel", ["", "dataflow", "Taichi", "times faster"], rows)


def deferred(pythons: Pythons, names: Sequence[str]) -> None:
    contestants = installed(pythons, "deferred", "dataflow", "taichi")
    results = race(pythons, contestants, names)
    rows = [
        [
            name,
            *(duration(times.get(who)) for who in ("deferred", "dataflow", "taichi")),
            ratio(times.get("taichi"), times["deferred"]),
            ratio(times["deferred"], times["dataflow"]),
        ]
        for name, times in results.items()
    ]
    rows.append(["geometric mean", "", "", "", _mean_gain(list(results.values()), "deferred"), ""])
    header = ["", "deferred", "eager", "Taichi", "times faster than Taichi", "time over eager's"]
    print_table("Deferred kernels", header, rows)

    tasks: dict[str, dict[str, int]] = {name: {} for name in names}
    for contestant in installed(pythons, "deferred", "taichi"):
        with worker(pythons, contestant, _JOBS) as one:
            for name in names:
                tasks[name][contestant] = one.ask("tasks", name)
    rows = [
        [name, str(counts["deferred"]), str(counts.get("taichi", "-")), ratio(counts.get("taichi"), counts["deferred"])]
        for name, counts in tasks.items()
    ]
    rows.append(["geometric mean", "", "", _mean_gain(list(tasks.values()), "deferred")])
    print_table("Tasks launched", ["", "deferred", "Taichi", "times fewer"], rows)


def _first_results(python: str, module: str) -> list[float]:
    """With an empty cache, and then with the one that that run leaves."""
    with tempfile.TemporaryDirectory(prefix="benchmark-") as folder:
        Path(folder, "first.py").write_text(_FIRST_RESULT.format(module=module))
        caches = dict.fromkeys(["DATAFLOW_CACHE_DIR", "TI_OFFLINE_CACHE_FILE_PATH"], str(Path(folder, "cache")))
        times = []
        for _ in range(2):
            started = time.perf_counter()
            done = subprocess.run(
                [python, "first.py"], cwd=folder, env=os.environ | caches, capture_output=True, text=True
            )
            times.append(time.perf_counter() - started)
            if done.returncode:
                raise JobError(f"{module} gave no first result:\n{done.stderr[-2000:]}")
        return times


def start(pythons: Pythons, names: Sequence[str]) -> None:
    modules = {"dataflow": "dataflow.lang", "taichi": "taichi"}
    best: dict[str, Times] = {"empty cache": {}, "warm cache": {}}
    for who in installed(pythons, *modules) * 3:
        for times, seconds in zip(best.values(), _first_results(pythons[who], modules[who]), strict=True):
            times[who] = min(seconds, times.get(who, math.inf))
    rows = [_beside_taichi(title, times) for title, times in best.items()]
    print_table("From a fresh process to the first result", ["", "dataflow", "Taichi", "times faster"], rows)


SECTIONS: dict[Callable[[Pythons, Sequence[str]], None], list[str]] = {
    eager: ["element_wise", "sparse_stencil", "particle_scatter", "fluid"],
    launch: ["tiny"],
    deferred: ["chain", "fills", "sparse_saxpy", "stencil_then_reduce"],
    start: ["first_result"],
}


def main() -> None:
    listing = "\n".join(f"  {section.__name__:<9} {', '.join(names)}" for section, names in SECTIONS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"sections:\n{listing}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("chosen", nargs="*", metavar="SECTION_OR_PROGRAM", help="all of them, unless some are named")
    add_peers(parser, "taichi")
    options = parser.parse_intermixed_args()
    known = [name for section, names in SECTIONS.items() for name in (section.__name__, *names)]
    if unknown := [name for name in options.chosen if name not in known]:
        parser.error(f"there is no section or program {unknown[0]!r}. Choose from {', '.join(known)}.")
    named = {"dataflow": sys.executable, "deferred": sys.executable, "taichi": options.taichi}
    pythons = {contestant: python for contestant, python in named.items() if python}
    try:
        for section, names in SECTIONS.items():
            whole = not options.chosen or section.__name__ in options.chosen
            if wanted := [name for name in names if whole or name in options.chosen]:
                section(pythons, wanted)
    except JobError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
