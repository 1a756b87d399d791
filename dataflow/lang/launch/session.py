"""All that lives from one `init` to the next: the memory of fields, and the launches that wait."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from dataflow.lang.config import cfg
from dataflow.lang.launch.task import RANDOM, Launchable
from dataflow.runtime.build import compiled


class Session:
    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {RANDOM: np.array([cfg.random_seed % 2**64, 0], np.uint64)}
        """The memory behind each container's name."""
        self.state: dict[Any, Any] = {}
        """For others to keep what must not outlive the session."""
        self.alive = True

    def bind(self, name: str, array: np.ndarray) -> None:
        """Give a container its memory, for as long as the session lives."""
        self.arrays[name] = array

    def host_access(self, names: Iterable[str], writes: bool) -> None:
        """To be called before Python touches the memory of these containers."""

    def sync(self) -> None:
        """Run what is queued."""

    def launcher(self, task: Launchable) -> Callable[..., Any]:
        """A function of the run-time arguments, by position."""
        names = (container.name for container in task.program.arguments if container.name not in task.positional)
        fixed = {name: self.arrays[name] for name in names if name in self.arrays}
        return partial(compiled(task.program, task.positional), **fixed)


_current: Session | None = None


def current() -> Session:
    global _current
    if _current is None:
        _current = Session()
    return _current


def sync() -> None:
    if _current is not None:
        _current.sync()


def reset() -> None:
    """End the session, after running what it has queued."""
    global _current
    ending, _current = _current, None
    if ending is not None:
        try:
            ending.sync()
        finally:
            ending.alive = False
