"""What a translation collects about its calls of Python. See `python/calls.py`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from dataflow.numpy_frontend.core.arrays import Memory
    from dataflow.numpy_frontend.core.values import Held

Fetch = Callable[[Sequence[Any], Sequence[Any]], Any]
"""Finds an object from a call's sources, or from its arguments as they were given."""


class Loan(NamedTuple):
    """A view of the program's own memory that Python may keep."""

    memory: Memory
    time: int
    since: int
    """Writes after this moment may follow the call."""
    site: Any
    position: int


@dataclass
class Slots:
    """A run keeps its Python objects in a list. Each constant, callee and result has a position of its own there."""

    is_allowed: bool = False
    """A graph and a GPU cannot call Python."""
    initial: list[Any] = field(default_factory=list)
    fetched: dict[int, Fetch] = field(default_factory=dict)
    """The slots that each run fills before it starts."""
    arguments: dict[int, int] = field(default_factory=dict)
    """By `id`, the source of each object among the arguments. The code must not keep those alive."""
    sites: dict[int, Any] = field(default_factory=dict)
    """The `Site` of each call, by the slot of its function."""
    reachable: dict[Memory, bool] = field(default_factory=dict)
    """The memory that Python may reach without being given it, and whether it can write that."""
    loans: list[Loan] = field(default_factory=list)
    moves: list[tuple[Memory, Memory, int]] = field(default_factory=list)
    """The copies that branches and loops make of arrays: from where, to where, and when the construct began."""
    views: dict[Memory, int | None] = field(default_factory=dict)
    """The copies of views that the caller can see, each with any slot that has the view. See `python/views.py`."""
    exits: list[tuple[int, Callable[[], object]]] = field(default_factory=list)
    """The open `with` blocks: when each began, and what emits its end."""
    files: list[Held] = field(default_factory=list)
    """What the calls of any `open` have given."""
    outer_containers: dict[int, tuple[Any, Any, Any]] = field(default_factory=dict)
    """By `id`, each list or dict from outside as the code sees it, as Python has it, and any path to it."""
    namespaces: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The globals of the user's functions, by file."""
    reads_outside: list[str] = field(default_factory=list)
    """The names of the calls that may read more than their arguments."""
    writes_outside: list[str] = field(default_factory=list)
    share: Callable[[Any, bool, bool], None] | None = None
    """The walker's `Heap.share`."""

    def add(self, value: Any = None) -> int:
        self.initial.append(value)
        return len(self.initial) - 1

    def outer(self, fetch: Fetch, kind: Any = None, source: str = "an argument") -> Held:
        """An object that each run looks up when it starts."""
        from dataflow.numpy_frontend.core.values import Held

        self.fetched[slot := self.add()] = fetch
        return Held(slot, kind=kind, source=source)
