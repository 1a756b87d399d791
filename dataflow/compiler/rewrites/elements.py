"""A table from the elements of one container to what is known about them, with a simple alias analysis."""

from __future__ import annotations

from typing import Generic, TypeVar

from dataflow.compiler.algebra import Poly

Index = tuple[Poly, ...]
T = TypeVar("T")


class ElementTable(Generic[T]):
    """Indices that differ only in their constant terms, as `i` and `i + 1` do, form a group and never alias."""

    def __init__(self) -> None:
        self._groups: dict[object, dict[Index, T]] = {}

    def get(self, index: Index) -> T | None:
        return self._groups.get(_group_of(index), {}).get(index)

    def put(self, index: Index, value: T) -> None:
        self._groups.setdefault(_group_of(index), {})[index] = value

    def forget_aliases(self, index: Index) -> None:
        """Drops each entry that may be about this element."""
        own = _group_of(index)
        self._groups.get(own, {}).pop(index, None)
        for key in [key for key in self._groups if key != own]:
            if kept := {at: value for at, value in self._groups[key].items() if _differ(at, index)}:
                self._groups[key] = kept
            else:
                del self._groups[key]

    def copy(self) -> ElementTable[T]:
        new = ElementTable[T]()
        new._groups = {key: dict(group) for key, group in self._groups.items()}
        return new


def _group_of(index: Index) -> object:
    return tuple([at.non_constant_part for at in index])


def _differ(left: Index, right: Index) -> bool:
    return any(
        a.non_constant_part == b.non_constant_part and a.offset != b.offset for a, b in zip(left, right, strict=True)
    )
