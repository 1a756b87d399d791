"""All that lives from one `init` to the next: the memory of fields, and the launches that wait."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Set
from itertools import count
from typing import TYPE_CHECKING, get_args
from weakref import WeakSet

import numpy as np

from dataflow.lang.config import cfg
from dataflow.lang.launch.executor import Executor
from dataflow.lang.launch.exiting import run_at_exit
from dataflow.lang.launch.launchers import Launchers
from dataflow.lang.launch.memory import Function, Memory
from dataflow.lang.launch.task import RANDOM, Kind, Launchable

if TYPE_CHECKING:
    from dataflow.lang.fields.tree import SNode
    from dataflow.lang.launch.queue import Queue


def _memory_type() -> type[Memory]:
    if not cfg.target.has_own_memory:
        return Memory
    from dataflow.lang.launch.device import DeviceMemory  # brings in the GPU's driver

    return DeviceMemory


class Session:
    """The state of the kernel language. It takes its options from `cfg` when it is made."""

    def __init__(self) -> None:
        self.alive = True
        self.root: SNode | None = None
        """`ti.root`, once it has been used."""
        self.trees: list[SNode] = []
        """All roots: that one, and each `FieldsBuilder` that has not been destroyed."""
        self.node_numbers = count()
        self.bulk_launchers = Launchers()
        self.caches = WeakSet([self.bulk_launchers])
        """The caches of compiled kernels, whose functions hold on to the session's memory."""
        self._memory = _memory_type()(cfg.cpu_max_num_threads)
        self.arrays = self._memory.arrays
        """The memory behind each container's name."""
        self.arrays[RANDOM] = np.array([cfg.random_seed % 2**64, 0], np.uint64)
        self.executor = Executor(self._memory, keeps_lists=cfg.async_mode and cfg.async_opt_listgen)
        self._numpy_loops = self.executor.tally(Counter(["struct_for"]))
        self._queue: Queue | None = None
        if cfg.async_mode:
            from dataflow.lang.launch import queue  # brings in the optimiser, which a warm eager start does without

            self._queue = queue.Queue(self.executor, cfg)

    def release(self, names: Set[str]) -> None:
        """Run what is queued, and then let go of these containers and of all code that is bound to them."""
        self.sync()
        for launchers in list(self.caches):
            launchers.forget(names)
        if self._queue is not None:
            self._queue.forget(names)
        self._memory.release(names)

    def end(self) -> None:
        """Run what is queued. Then the memory goes, even if the user still has fields and kernels of this session."""
        try:
            self.sync()
        finally:
            self.alive, self._queue = False, None
            for launchers in list(self.caches):
                launchers.forget()
            for tree in self.trees:
                tree.drop_views()
            self._memory.release(set(self.arrays))

    def host_access(self, names: Collection[str], writes: bool) -> None:
        """To be called before Python touches the memory of these containers."""
        if self._queue is not None:
            self._queue.flush()
            if writes:
                self.executor.changed(names)
        self._memory.to_host(names, writes)

    def count_loop(self) -> None:
        """Count a loop over a field that NumPy has done in place of a launch."""
        self._numpy_loops.runs += 1

    def sync(self) -> None:
        """Run what is queued, and wait for it."""
        if self._queue is not None:
            self._queue.flush()
        self._memory.wait()

    def launcher(self, kernel: Launchable) -> Function:
        """A function that runs or queues the kernel. It takes the run-time arguments by position."""
        return (self._queue or self.executor).launcher(kernel)


_current: Session | None = None


def current() -> Session:
    global _current
    if _current is None:
        _current = Session()
    return _current


def sync() -> None:
    """Run the launches that are queued, and wait for them."""
    if _current is not None:
        _current.sync()


class KernelStats:
    """How many tasks have run since `init`, or since `clear`. Looking does not run what is queued."""

    def clear(self) -> None:
        for tally in current().executor.tallies.values():
            tally.runs = 0

    def get_counters(self) -> dict[str, int]:
        tallies = current().executor.tallies.values()
        counts = {
            f"launched_tasks_{kind}": sum(tally.runs * tally.kinds[kind] for tally in tallies)
            for kind in get_args(Kind)
        }
        return {"launched_tasks": sum(counts.values()), **counts}


def get_kernel_stats() -> KernelStats:
    return KernelStats()


def _flush_before_fork() -> None:
    if _current is not None and _current._queue is not None:
        _current._queue.flush_before_fork()


run_at_exit(sync)
os.register_at_fork(before=_flush_before_fork)


def reset() -> None:
    """End the session, after running what it has queued."""
    global _current
    ending, _current = _current, None
    if ending is not None:
        ending.end()
