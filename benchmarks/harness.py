"""Runs contestants in processes of their own, takes turns between them, and prints tables."""

from __future__ import annotations

import argparse
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

Pythons = Mapping[str, str]
"""The interpreter of each contestant that is installed."""
Times = dict[str, float]

TITLES = {"dataflow": "dataflow", "c": "C by hand", "dace": "DaCe", "numba": "Numba"}
TITLES |= {"numpy": "NumPy", "numba_parallel": "Numba, parallel"}
_ROUNDS, _SECONDS_A_TURN = 7, 0.1
_SETTLING_SECONDS = 0.05
"""Idle threads spin for a while, and would slow whoever comes next."""


class JobError(Exception):
    pass


class Worker:
    """A process that runs a script of jobs for one contestant."""

    def __init__(self, contestant: str, process: subprocess.Popen[str], log: Path) -> None:
        self.contestant, self._process, self._log = contestant, process, log

    def ask(self, job: str, *arguments: object) -> Any:
        assert self._process.stdin and self._process.stdout
        print(json.dumps([job, *arguments]), file=self._process.stdin, flush=True)
        line = self._process.stdout.readline()
        answer = json.loads(line) if line else {"error": f"its process ended\n{self._log.read_text()[-2000:]}"}
        if "error" in answer:
            raise JobError(f"{TITLES[self.contestant]} failed at {job}{arguments}: {answer['error']}")
        return answer["result"]


@contextmanager
def worker(pythons: Pythons, contestant: str, script: str = "jobs.py", **variables: str) -> Iterator[Worker]:
    """A fresh process, in an empty folder, with an empty cache and these environment variables."""
    python = pythons[contestant]
    with tempfile.TemporaryDirectory(prefix="benchmark-") as folder, open(log := Path(folder, "log"), "w") as errors:
        path = os.pathsep.join([os.path.dirname(python), os.environ.get("PATH", "")])
        environment = {**os.environ, "PATH": path, "DATAFLOW_CACHE_DIR": str(Path(folder, "cache")), **variables}
        command = [python, str(Path(__file__).absolute().with_name(script)), contestant]
        with subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
        ) as process:
            yield Worker(contestant, process, log)


def serve(jobs: object) -> None:
    """The worker's side: answers each line of JSON, which names a method and its arguments, with another."""
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a library prints must not pass for an answer
    for line in sys.stdin:
        job, *arguments = json.loads(line)
        try:
            answer = {"result": getattr(jobs, job)(*arguments)}
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(answer), file=answers, flush=True)


def _interpreter(name: str) -> str:
    if (found := shutil.which(name)) is None:
        raise argparse.ArgumentTypeError(f"there is no interpreter {name!r}")
    return os.path.abspath(found)


def add_peers(parser: argparse.ArgumentParser, *peers: str) -> None:
    """An option for each peer's interpreter."""
    for peer in peers:
        here = sys.executable if importlib.util.find_spec(peer) else None
        parser.add_argument(f"--{peer}", metavar="PYTHON", type=_interpreter, default=here, help=f"has {TITLES[peer]}")


def ask_once(pythons: Pythons, contestant: str, job: str, *arguments: object) -> Any:
    with worker(pythons, contestant) as fresh:
        return fresh.ask(job, *arguments)


def installed(pythons: Pythons, *contestants: str) -> list[str]:
    return [contestant for contestant in contestants if contestant in pythons]


def race(pythons: Pythons, contestants: Sequence[str], names: Sequence[str], optimise: bool) -> dict[str, Times]:
    """Each program's best time for each contestant. They take short turns, so that noise falls on all alike."""
    results = {}
    with ExitStack() as stack:
        workers = [stack.enter_context(worker(pythons, contestant)) for contestant in installed(pythons, *contestants)]
        for name in names:
            ready = [one for one in workers if _prepared(one, name, optimise)]
            best = results[name] = {one.contestant: float("inf") for one in ready}
            for one in ready * _ROUNDS:
                time.sleep(_SETTLING_SECONDS)
                best[one.contestant] = min(best[one.contestant], one.ask("time_calls", _SECONDS_A_TURN))
    return results


def _prepared(one: Worker, name: str, optimise: bool) -> bool:
    """A peer that fails is left out of that row. A failure of ours ends the run."""
    try:
        one.ask("prepare", name, optimise)
    except JobError as error:
        if one.contestant == "dataflow":
            raise
        print(error, file=sys.stderr)
        return False
    return True


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.9995e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def megabytes(count: float) -> str:
    return f"{count / 1e6:.1f} MB"


def ratio(top: float | None, bottom: float | None) -> str:
    return f"{top / bottom:.2f}" if top and bottom else "-"


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """As Markdown. A column with nothing in it, such as that of a missing peer, is left out."""
    columns = [column for column in zip(header, *rows, strict=True) if set(column[1:]) - {"-", ""}]
    widths = [max(map(len, column)) for column in columns]
    lines = [[cell.ljust(w) for cell, w in zip(row, widths, strict=True)] for row in zip(*columns, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n## {title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)
