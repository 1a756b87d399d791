"""Runs random programs on fresh seeds, shrinks those that fail, and counts what the optimiser did with them.

    python tests/long_fuzz.py --minutes 30
    python tests/long_fuzz.py --replay jit_loops:clang:1234

It fails if a program does, if many are skipped, if a rewrite never fired, or if a legality check never refused.
"""

import argparse
import faulthandler
import gc
import math
import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from unittest import mock

from fuzz import coverage
from fuzz.cases import SkippedError, shrunk
from fuzz.generators import ONLY_IN_C, SHARES, check, generate

CPU_SECONDS_FOR_A_PROGRAM = 15
SECONDS_FOR_A_PROGRAM = 180
"""For one that hangs in C, which only the end of its process stops."""
SECONDS_FOR_SHRINKING = 90
PROGRAMS_FOR_A_PROCESS = 3000
"""Compiled libraries are never unloaded."""
MOST_FAILURES = 20
MOST_SKIPPED = 0.02
"""As a share of those that pass: a library that refused everything would never be wrong."""


def available_setups():
    """For each way to run a program, its share of the programs and its environment."""
    setups = {"interpreter": (100, {}), "cc": (5.5, {}), "threads": (2, {"OMP_NUM_THREADS": "64"})}
    if shutil.which("clang"):
        setups["clang"] = (1.7, {"CC": "clang"})
    asan = shutil.which("gcc") and subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    if asan and os.path.isabs(asan):
        flags = "-fsanitize=address,undefined -fno-sanitize-recover=all"
        sanitized = {"CC": "gcc", "DATAFLOW_CFLAGS": flags, "LD_PRELOAD": f"{asan} libstdc++.so.6"}
        setups["sanitizers"] = (0.8, sanitized | {"ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1"})
    return setups


_counts = None


def _give_up(*_):
    raise TimeoutError(f"it took more than {CPU_SECONDS_FOR_A_PROGRAM} s")


def run_here(generator, seed, in_c, case):
    """In a worker. Gives "passed", "skipped" or the kind of failure; some details; and what the optimiser did."""
    global _counts
    if _counts is None:
        _counts = coverage.start_counting()
        gc.freeze()
        gc.set_threshold(50_000)  # the compiler makes many objects and few cycles
    _counts.clear()
    faulthandler.dump_traceback_later(SECONDS_FOR_A_PROGRAM, exit=True)
    signal.signal(signal.SIGVTALRM, _give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS_FOR_A_PROGRAM)
    try:
        check(case or generate(generator, seed), seed, in_c)
    except SkippedError as reason:
        return "skipped", str(reason), Counter()
    except Exception as error:
        return type(error).__name__, traceback.format_exc(limit=-4)[-3000:], _counts
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        faulthandler.cancel_dump_traceback_later()
    return "passed", "", _counts


class Worker:
    """A process with a setup's environment. It is replaced when a program crashes it or hangs."""

    starting = threading.Lock()

    def __init__(self, setup, environment):
        self.setup, self.environment, self.pool, self.programs = setup, environment, None, 0

    def run(self, generator, seed, case=None):
        self.programs += 1
        if self.pool is None or self.programs % PROGRAMS_FOR_A_PROCESS == 0:
            self.stop()
            with self.starting, mock.patch.dict(os.environ, self.environment):
                self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
                self.pool.submit(int).result()
        try:
            return self.pool.submit(run_here, generator, seed, self.setup != "interpreter", case).result()
        except BrokenProcessPool:
            self.stop()
            return "crash", "the process died, or ran out of time", Counter()

    def stop(self):
        if self.pool is not None:
            self.pool.shutdown()
        self.pool = None

    def report(self, generator, seed, kind):
        print(f"FAILED {generator}:{self.setup}:{seed} with {kind}", flush=True)
        deadline = time.monotonic() + SECONDS_FOR_SHRINKING

        def fails(smaller):
            return time.monotonic() < deadline and self.run(generator, seed, smaller)[0] == kind

        case = shrunk(generate(generator, seed), fails)
        print(f"{seed} shrinks to\n{case}\n{self.run(generator, seed, case)[1]}\n", flush=True)


class Campaign:
    def __init__(self, options, setups):
        self.setups, self.generators = setups, options.generators
        self.deadline, self.most = time.monotonic() + 60 * options.minutes, options.programs
        self.passed, self.skipped, self.counts, self.failures = Counter(), Counter(), Counter(), 0
        self.lock = threading.Lock()

    def work(self):
        rng = random.SystemRandom()
        workers = {name: Worker(name, environment) for name, (_, environment) in self.setups.items()}
        while time.monotonic() < self.deadline and self.passed.total() < self.most and self.failures < MOST_FAILURES:
            (setup,) = rng.choices(list(self.setups), [share for share, _ in self.setups.values()])
            (generator,) = rng.choices(self.generators, [SHARES[name] for name in self.generators])
            if setup == "interpreter" and generator in ONLY_IN_C:
                continue
            outcome, details, counts = workers[setup].run(generator, seed := rng.getrandbits(40))
            with self.lock:
                self.counts += counts
                self.passed[generator, setup] += outcome == "passed"
                self.skipped.update([f"{generator}: {details}"] * (outcome == "skipped"))
                if outcome == "passed" and self.passed.total() % 1000 == 0:
                    print(f"{time.strftime('%X')} {self.passed.total()} have passed", flush=True)
                self.failures += (failed := outcome not in ("passed", "skipped"))
            if failed:
                workers[setup].report(generator, seed, outcome)
        for worker in workers.values():
            worker.stop()

    def summary(self):
        rows = [["passed", *self.setups]]
        rows += [[name, *(self.passed[name, setup] for setup in self.setups)] for name in self.generators]
        rows += [["all", *(sum(column) for column in list(zip(*rows[1:], strict=True))[1:])]]
        lines = [f"{name:18}" + "".join(f"{cell:>12}" for cell in cells) for name, *cells in rows]
        lines += ["", *(f"skipped {count} of {reason}" for reason, count in self.skipped.most_common())]
        unseen = coverage.never_seen(self.counts)
        return "\n".join([coverage.table(self.counts), "", *lines, "", f"{self.failures} failed. Never seen: {unseen}"])


def main():
    setups = available_setups()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=10, help="how long to run")
    parser.add_argument("--programs", type=int, default=math.inf, help="stop sooner, once so many have passed")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many programs to run at once")
    parser.add_argument("--generators", nargs="+", choices=SHARES, default=list(SHARES))
    parser.add_argument("--setups", nargs="+", choices=setups, default=list(setups))
    parser.add_argument("--replay", metavar="GENERATOR:SETUP:SEED", help="run one program, as a failure names it")
    options = parser.parse_args()
    os.environ.setdefault("DATAFLOW_IR", "verify")
    if options.replay:
        generator, setup, seed = options.replay.split(":")
        worker = Worker(setup, setups[setup][1])
        outcome, details, _ = worker.run(generator, int(seed))
        if failed := outcome not in ("passed", "skipped"):
            worker.report(generator, int(seed), outcome)
        else:
            print(generate(generator, int(seed)), outcome, details, sep="\n")
        return failed
    campaign = Campaign(options, {name: setups[name] for name in options.setups})
    with ThreadPoolExecutor(options.jobs) as threads:
        for job in [threads.submit(campaign.work) for _ in range(options.jobs)]:
            job.result()
    print(campaign.summary())
    skips_too_many = campaign.skipped.total() > MOST_SKIPPED * campaign.passed.total()
    return bool(campaign.failures or skips_too_many or coverage.never_seen(campaign.counts))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["DATAFLOW_CACHE_DIR"]:
        sys.exit(main())
