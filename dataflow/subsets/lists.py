"""The lists that a range hands out. Changing one changes the range."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any


class _OwnedList(list[Any]):
    def __init__(self, owner: Any, items: Iterable[Any]) -> None:
        super().__init__(items)
        self.owner = owner

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def _writing_back(change: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: DimensionList, *args: Any, **options: Any) -> Any:
        before = list(zip(self, self.owner.spans, strict=True))  # only the spans have the tiles
        result = change(self, *args, **options)
        self.owner.ranges = [next((span for old, span in before if old is item), item) for item in self]
        return result

    return method


class DimensionList(_OwnedList):
    """`Range.ranges` and `Indices.indices`."""

    __setitem__, __delitem__ = _writing_back(list.__setitem__), _writing_back(list.__delitem__)
    append, extend, insert = _writing_back(list.append), _writing_back(list.extend), _writing_back(list.insert)
    pop, remove, clear = _writing_back(list.pop), _writing_back(list.remove), _writing_back(list.clear)
    reverse, sort = _writing_back(list.reverse), _writing_back(list.sort)


class TileList(_OwnedList):
    """`Range.tile_sizes`. Its length follows that of `ranges`, so only setting an item changes the range."""

    def __setitem__(self, key: Any, size: Any) -> None:
        super().__setitem__(key, size)
        self.owner.tile_sizes = self
