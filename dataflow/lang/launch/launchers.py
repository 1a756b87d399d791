"""A cache of compiled kernels that keeps neither their fields nor their template arguments alive."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Iterable, Set
from typing import Any, NamedTuple

from dataflow.lang.launch.memory import Function


class _Needs(NamedTuple):
    containers: frozenset[str]
    references: list[Any]


class Launchers:
    """An entry goes when memory that it is bound to is released, or when an object whose `id` is in its key dies."""

    def __init__(self) -> None:
        self._functions: dict[Hashable, Function] = {}
        self._needs: dict[Hashable, _Needs] = {}
        self.get = self._functions.get

    def add(self, key: Hashable, function: Function, containers: Iterable[str], objects: Iterable[Any] = ()) -> None:
        references = [_reference(one, lambda _: self._drop(key)) for one in objects]
        self._functions[key], self._needs[key] = function, _Needs(frozenset(containers), references)

    def forget(self, containers: Set[str]) -> None:
        for key, needs in self._needs.copy().items():
            if not needs.containers.isdisjoint(containers):
                self._drop(key)

    def clear(self) -> None:
        self._functions.clear()
        self._needs.clear()

    def _drop(self, key: Hashable) -> None:
        self._functions.pop(key, None)
        self._needs.pop(key, None)


def _reference(target: Any, on_death: Callable[[Any], None]) -> Any:
    """What cannot be referred to weakly is kept, so that no other object takes its `id`."""
    try:
        return weakref.ref(target, on_death)
    except TypeError:
        return target
