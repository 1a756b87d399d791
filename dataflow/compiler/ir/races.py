"""Finds the data races that running a map's iterations on threads would have, from the accesses of a run in order."""

from collections.abc import Hashable, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from dataflow.compiler.ir import nodes as ir


class Division(NamedTuple):
    """The claim that a map can be divided among threads."""

    depth: int
    """The axes before this one run in order, outside the threads."""
    axes: tuple[int, ...]
    """Iterations that differ in one of these may be on different threads."""
    combined: Set[str] = frozenset()
    """The containers in which threads may meet, if they all make the same reduction or all store the same constant."""


@dataclass
class RaceDetector:
    """Checks one run of one map."""

    nest: ir.Map
    division: Division
    private: set[str] = field(default_factory=set)
    """The containers that an iteration allocates for itself."""
    _round: tuple[int, ...] = ()
    _thread: tuple[int, ...] = ()
    _seen: dict[tuple[str, tuple[int, ...]], dict[Hashable, set[tuple[int, ...]]]] = field(default_factory=dict)
    """For each element and each kind of access, the threads that made one."""

    def start_iteration(self, counters: tuple[int, ...]) -> None:
        if counters[: self.division.depth] != self._round:
            self._round, self._seen = counters[: self.division.depth], {}
        self._thread = tuple(counters[axis] for axis in self.division.axes)

    def race_on(self, container: str, index: tuple[int, ...], kind: Hashable) -> str | None:
        """Takes note of an access, and describes the race that it makes, if any. The kind of a load is None."""
        if container in self.private:
            return None
        accesses = self._seen.setdefault((container, index), {})
        for earlier, threads in accesses.items():
            may_meet = earlier == kind and (kind is None or (kind != "store" and container in self.division.combined))
            if not may_meet and (other := next((t for t in threads if t != self._thread), None)) is not None:
                names = ", ".join(self.nest.axes[axis][0] for axis in self.division.axes)
                return (
                    f"the iterations {other} and {self._thread} of the map over {names} race on {container}{[*index]}"
                )
        accesses.setdefault(kind, set()).add(self._thread)
        return None
