"""What stands behind a propagated memlet that was read from a file."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from dataflow.compiler.algebra import Poly, Span
from dataflow.memlet import Memlet
from dataflow.sdfg.propagation import propagate_memlets_sdfg
from dataflow.subsets import Range

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG


class Replay:
    """The graph as it was saved, read again and propagated when first needed. Later edits do not reach it."""

    def __init__(self, read: Callable[[], tuple[SDFG, list[Any]]]) -> None:
        self._read = read

    def __reduce__(self) -> tuple[Any, ...]:
        return Replay, (self._read,)

    @cached_property
    def memlets(self) -> list[Memlet]:
        sdfg, edges = self._read()
        propagate_memlets_sdfg(sdfg)
        return [edge.data for edge in edges]


@dataclass(frozen=True)
class Recorded:
    """A file holds a subset and a volume. The other answers need the accesses themselves, so they are found again."""

    spans: tuple[Span, ...]
    count: Poly
    dynamic: bool
    replay: Replay
    position: int

    def __deepcopy__(self, memo: object) -> Recorded:
        return self

    def _replayed(self) -> Memlet:
        memlet = self.replay.memlets[self.position]
        if isinstance(memlet.movement, Recorded):  # it borders no map or nested graph, so it stands for itself
            return Memlet(data=memlet.data, subset=self.spans, dynamic=self.dynamic, volume=self.count)
        return memlet

    def subset(self) -> tuple[Span, ...]:
        return self.spans

    def volume(self) -> tuple[Poly, bool]:
        return self.count, self.dynamic

    def exact(self) -> bool:
        memlet = self._replayed()
        return memlet.movement is not None and memlet.subset == Range(self.spans) and memlet.exact

    def footprint(self) -> Poly | None:
        movement = self._replayed().movement
        return None if movement is None else movement.footprint()

    def volume_at(self, sizes: Mapping[str, Any]) -> int | None:
        return self._replayed().volume_at(**sizes)

    def footprint_at(self, sizes: Mapping[str, Any]) -> int | None:
        movement = self._replayed().movement
        return None if movement is None else movement.footprint_at(sizes)
