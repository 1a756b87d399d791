"""Lists and dicts that the code has not made itself. They are compiled in, unless it changes them."""

from collections.abc import Callable
from functools import partial
from operator import is_
from typing import Any

from dataflow.numpy_frontend.core.builder import Builder
from dataflow.numpy_frontend.core.slots import Fetch
from dataflow.numpy_frontend.core.trees import parts_of, with_parts


def from_outside(b: Builder, value: Any, leaf: Callable[[Any], Any]) -> Any:
    """Like `mapped`, but a container that the code changes stays Python's."""
    if _is_changed(b, value):
        return b.python.outer(lambda sources, given: value, type(value), f"the {type(value).__name__}")
    if (parts := parts_of(value)) is None:
        return _noted(b, value, leaf(value))
    return _noted(b, value, _rebuilt(value, [from_outside(b, part, leaf) for part in parts]))


def with_outer_arguments(b: Builder, given: Any, seen: Any) -> Any:
    """Likewise for a call's arguments and keywords, which have become `seen`. Each run brings its own containers."""

    def visit(value: Any, seen: Any, fetch: Fetch) -> Any:
        if _is_changed(b, value):
            return b.python.outer(fetch, type(value), f"the {type(value).__name__}")
        pairs = enumerate(zip(parts_of(value) or (), parts_of(seen) or (), strict=False))
        parts = [visit(*pair, partial(_part, fetch, at)) for at, pair in pairs]
        return _noted(b, value, _rebuilt(seen, parts) if parts else seen)

    values = enumerate(zip((*given[0], *given[1].values()), (*seen[0], *seen[1].values()), strict=True))
    new = [visit(*pair, partial(_part, lambda sources, given: given, at)) for at, pair in values]
    return tuple(new[: len(given[0])]), dict(zip(given[1], new[len(given[0]) :], strict=True))


def _is_changed(b: Builder, value: Any) -> bool:
    return id(value) in b.decisions.changed_outside


def _rebuilt(value: Any, parts: list[Any]) -> Any:
    return value if all(map(is_, parts_of(value) or (), parts)) else with_parts(value, parts)


def _noted(b: Builder, value: Any, seen: Any) -> Any:
    if isinstance(value, list | dict | set):
        b.python.outer_containers[id(seen)] = seen, value
    return seen


def _part(fetch: Fetch, position: int, sources: Any, given: Any) -> Any:
    return (parts_of(fetch(sources, given)) or [])[position]


def leave_to_python(b: Builder, container: Any) -> None:
    """If it has come from outside, starts again with it as an object that only Python touches."""
    if b.python.is_allowed and (found := b.python.outer_containers.get(id(container))):
        b.decisions.changed_outside[id(found[1])] = found[1]
        b.revise(since=0)


def without_contents(changed: dict[int, Any], value: Any) -> Any:
    """For a guard: with the identity in place of each container that the code changes."""
    if id(value) in changed:
        return "the container at", id(value)
    parts = parts_of(value)
    return value if parts is None else with_parts(value, [without_contents(changed, part) for part in parts])
