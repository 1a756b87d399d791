"""The queue of deferred launches, and its flush."""

import threading
from collections.abc import Set
from functools import cache, partial
from typing import Any

from dataflow.lang.config import Config
from dataflow.lang.launch.entry import Arguments, Entry, Guard, scalars_of
from dataflow.lang.launch.executor import Executor
from dataflow.lang.launch.memory import Function
from dataflow.lang.launch.plans import Plans
from dataflow.lang.launch.splitting import blame, split
from dataflow.lang.launch.task import Launchable

_LONGEST = 1024
"""Launches that may wait where the user has set no limit."""


class Queue:
    def __init__(self, executor: Executor, options: Config) -> None:
        self._executor, self._plans = executor, Plans(executor, options)
        self._capacity = options.async_flush_every if options.async_flush_every > 0 else _LONGEST
        self._waiting: list[tuple[Entry, Arguments]] = []
        self._lock = threading.RLock()
        self._failure: Exception | None = None
        """An error that came where it could not be raised. The next flush raises it."""

    def launcher(self, kernel: Launchable) -> Function:
        if kernel.takes_arrays or kernel.returns:
            return partial(self._run_now, self._executor.launcher(kernel))
        self._plans.add_credit()
        tasks, checks, whole = split(kernel)
        usual = Entry(kernel, tasks, cache(partial(self._executor.launcher, kernel)))
        failing = Entry(kernel, (whole,), usual.alone)
        guard = None if checks is None else Guard(kernel, checks, self._executor)
        scalars = scalars_of(kernel)
        waiting, capacity = self._waiting, self._capacity

        def launch(*args: Any) -> None:
            for at, kind, least, most, converted in scalars:
                if type(arg := args[at]) is not kind or not least <= arg <= most:
                    args = (*args[:at], converted(arg), *args[at + 1 :])
            waiting.append((usual if guard is None or guard.passes(args) else failing, args))
            if len(waiting) >= capacity:
                self.flush()

        return launch

    def forget(self, names: Set[str]) -> None:
        with self._lock:
            self._plans.forget(names)

    def _run_now(self, run: Function, *args: Any) -> Any:
        with self._lock:
            self.flush()
            return run(*args)

    def flush(self) -> None:
        """Launches stay in the queue until they are done, so that another thread's flush waits for them."""
        if not (waiting := self._waiting) and self._failure is None:
            return
        with self._lock:
            if (failure := self._failure) is not None:
                self._failure = None
                waiting.clear()
                raise failure
            if not (count := len(waiting)):
                return
            step = None
            try:
                entries, values = ((waiting[0][0],), waiting[0][1]) if count == 1 else _gathered(waiting[:count])
                for step in self._plans.steps_for(entries):
                    step.run(*step.pick(values))
            except Exception as error:
                blame(error, step.kernels if step else [entry.kernel.name for entry, _ in waiting[:count]])
                raise
            finally:
                del waiting[:count]

    def flush_before_fork(self) -> None:
        """Otherwise both processes would run the waiting launches, and print twice."""
        try:
            self.flush()
        except Exception as error:
            self._failure = error


def _gathered(launches: list[tuple[Entry, Arguments]]) -> tuple[tuple[Entry, ...], Arguments]:
    """The sequence, and all its arguments in a row."""
    entries: list[Entry] = []
    values: list[Any] = []
    for entry, args in launches:
        entries.append(entry)
        values += args
    return tuple(entries), tuple(values)
