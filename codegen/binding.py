"""Loads generated C through cffi, and the runtime that calls it.

Python checks a call's arguments in full once, and records what it saw as a plan (see plans.py). The C runtime then
makes any call that matches a plan, in about a microsecond, and declines the rest.
"""

import os
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from codegen import cache, forks, inline_c, plans
from codegen.exports import ffi
from codegen.sources import ENTRY_POINT, enum_values, source_text
from codegen.toolchain import CompilerError, Flags, RejectedError, Toolchain, find_toolchain

NO_MEMORY = enum_values("context.h")["DF_NO_MEMORY"]
"""The code of the fault that has no place in the program."""
_ANY = 2**31 - 1


class Fault(Exception):
    """The program gave up. The arguments are the fault's code, then the integers that go into its message."""


class Runtime:
    """runtime.c, loaded. Building it also finds the flags that the compiler accepts."""

    def __init__(self, toolchain: Toolchain) -> None:
        self.flags, self._library = _build_runtime(toolchain)
        callers: list[Callable[..., Any]] = []
        self._library.dataflow_append_caller(id(callers), id(Fault))
        (self.call,) = callers
        self.has_openmp = self._library.dataflow_threads() > 0
        self._compiler, self._warned = toolchain.command[0], False
        # A fork's child has lost OpenMP's threads. See forks.py for the threads of other packages.
        os.register_at_fork(after_in_child=self.keep_to_one_thread)
        if forks.threads_lost:
            self.keep_to_one_thread()

    @property
    def threads(self) -> int:
        """How many threads a call may use."""
        return max(1, int(self._library.dataflow_threads()))

    def release_memory(self) -> int:
        """Free the blocks that are kept for the transients of later calls. Returns how many bytes that was."""
        return int(self._library.dataflow_release_memory())

    def keep_to_one_thread(self) -> None:
        self._library.dataflow_one_thread = 1

    def warn_once_without_openmp(self) -> None:
        if not self.has_openmp and not self._warned:
            self._warned = True
            warnings.warn(
                f"the C compiler {self._compiler} has no OpenMP, so programs run on one thread. "
                "Install its OpenMP library (libomp for Clang), or set CC to GCC.",
                RuntimeWarning,
                stacklevel=2,
            )


_runtimes: dict[Toolchain, Runtime] = {}
"""Never unloaded: they keep OpenMP's library alive under its idle threads."""
_routines: list[Any] = []
"""Never unloaded: programs keep their addresses."""


def runtime(toolchain: Toolchain) -> Runtime:
    """A toolchain's runtime. There is no lock, which a fork could leave held: racing threads agree on the first."""
    return _runtimes.get(toolchain) or _runtimes.setdefault(toolchain, Runtime(toolchain))


def _build_runtime(toolchain: Toolchain) -> tuple[Flags, Any]:
    source = source_text("runtime.c")
    *better, plainest = toolchain.flag_choices()
    for flags in better:
        with suppress(RejectedError):
            return flags, cache.load(source, toolchain, (*flags, "-O0"), _open_runtime)
    return plainest, cache.load(source, toolchain, (*plainest, "-O0"), _open_runtime)


def _open_runtime(path: str) -> Any:
    """Loads OpenMP with a short spin: by default GCC's idle threads spin for milliseconds, ruinous on shared cores."""
    for_ever = os.RTLD_NOW | os.RTLD_NODELETE
    if "GOMP_SPINCOUNT" in os.environ or "OMP_WAIT_POLICY" in os.environ:
        return ffi.dlopen(path, for_ever)
    os.putenv("GOMP_SPINCOUNT", "1000")
    try:
        return ffi.dlopen(path, for_ever)
    finally:
        os.unsetenv("GOMP_SPINCOUNT")


def _load(source: str, toolchain: Toolchain, extra: Flags = ()) -> Any:
    """Some C as a library, newly built or from the cache. It is unloaded with its last reference."""
    if toolchain not in _runtimes:
        # The runtime is built meanwhile, on the guess that it will find that the best flags work.
        helper = threading.Thread(target=_try_runtime, args=[toolchain])
        with suppress(RuntimeError):  # no thread to be had
            helper.start()
        with suppress(CompilerError):
            best = toolchain.flag_choices()[0]
            guess = cache.load(source, toolchain, (*best, *extra), partial(_open_after, helper))
            if runtime(toolchain).flags == best:
                return guess
        if helper.is_alive():
            helper.join()
    return cache.load(source, toolchain, (*runtime(toolchain).flags, *extra), ffi.dlopen)


def _try_runtime(toolchain: Toolchain) -> None:
    with suppress(Exception):  # it fails again in the caller's thread, where the error is seen
        runtime(toolchain)


def _open_after(helper: threading.Thread, path: str) -> Any:
    """Opens a library once the runtime is open: that must load OpenMP first, to set how long idle threads spin."""
    if helper.is_alive():
        helper.join()
    return ffi.dlopen(path)


def routine_address(source: str, flags: Flags = ()) -> int:
    """Where the function `dataflow_routine` of some C is, from now until the process ends."""
    _routines.append(library := _load(source, find_toolchain(), flags))
    return int(ffi.cast("uintptr_t", library.dataflow_routine))


class Library:
    """A compiled program. Its plans are valid for as long as it lives."""

    call: Callable[[tuple[plans.Plan, ...], tuple[str, ...], int, tuple[Any, ...], dict[str, Any]], Any]
    """`call(plans, names, most_positional, args, kwargs)` runs the first plan that the arguments fit, and returns a
    sequence of its results; or returns None, having done nothing. Each plan has a record for each name."""

    def __init__(self, source: str) -> None:
        toolchain = find_toolchain()
        # A program spells out its fused multiply-adds. Routines leave theirs to the compiler, and lack this flag.
        self._library = _load(source, toolchain, ("-ffp-contract=off",))
        if "#pragma omp parallel" in source:
            runtime(toolchain).warn_once_without_openmp()
        self._entry = int(ffi.cast("uintptr_t", getattr(self._library, ENTRY_POINT)))
        self._prints = "__builtin_printf" in source or inline_c.MARK in source
        self.call = _after_flush(runtime(toolchain).call) if self._prints else runtime(toolchain).call

    def plan(
        self,
        records: Sequence[plans.Record],
        sources: Sequence[int | np.ndarray],
        results: plans.Results | None = None,
        threads: int | None = None,
        may_overlap: bool = False,
    ) -> plans.Plan:
        """Each parameter of the program has a source: a position among the arguments followed by the results, or an
        array that the caller keeps alive.

        `may_overlap` waives the check that no other buffer reaches between the ends of one that is written.
        """
        header = {"entry": self._entry, "prints": self._prints, "may_overlap": may_overlap}
        return plans.packed(sources, records, results, **header, most_threads=min(threads or _ANY, _ANY))


def _after_flush(call: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a call flush Python's output first, so that it comes before what the program prints."""

    def flush_and_call(*items: Any) -> Any:
        with suppress(AttributeError, OSError, ValueError):
            sys.stdout.flush()
        return call(*items)

    return flush_and_call
