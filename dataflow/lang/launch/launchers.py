"""A cache of compiled kernels that keeps neither their fields nor their template arguments alive."""

from collections.abc import Hashable, Iterable, Set
from typing import Any

from dataflow.lang.launch.memory import Function
from dataflow.runtime.references import release_unused, when_gone


class Launchers:
    """An entry goes when memory that it is bound to is released, or when an object whose `id` is in its key dies."""

    def __init__(self) -> None:
        self._functions: dict[Hashable, Function] = {}
        self._needs: dict[Hashable, tuple[frozenset[str], list[Any]]] = {}
        """For each entry, its containers, and the finalizers that watch its objects."""
        self.get = self._functions.get

    def add(self, key: Hashable, function: Function, containers: Iterable[str], objects: Iterable[Any] = ()) -> None:
        release_unused()
        finalizers = [when_gone(one, self._drop, key) for one in objects]
        self._functions[key], self._needs[key] = function, (frozenset(containers), finalizers)

    def forget(self, names: Set[str] | None = None) -> None:
        """Drop the entries that use these containers, or else all."""
        for key, (containers, _) in self._needs.copy().items():
            if names is None or not containers.isdisjoint(names):
                self._drop(key)

    def _drop(self, key: Hashable) -> None:
        self._functions.pop(key, None)
        for finalizer in self._needs.pop(key, ((), ()))[1]:
            finalizer.detach()
