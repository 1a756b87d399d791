"""Lists and dicts that the code has not made itself. They are compiled in, unless it changes them."""

from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass, replace
from operator import is_
from typing import Any

import numpy as np

from codegen.c_operations import C_TYPES
from codegen.expr import FLOAT64
from dataflow.compiler.python.typed import Type
from dataflow.numpy_frontend.core.builder import Builder
from dataflow.numpy_frontend.core.mixed import is_scalar, types_of
from dataflow.numpy_frontend.core.slots import Fetch
from dataflow.numpy_frontend.core.trees import parts_of, with_parts
from dataflow.numpy_frontend.core.values import Held

Path = tuple[Hashable, ...]
"""From a call's arguments and keywords to a container, by positions and keys."""


@dataclass(eq=False)
class Changed:
    """Hides an argument that the code changes, so that nothing is compiled for its contents."""

    container: Any


@dataclass(eq=False)
class ChangesArgument(BaseException):
    """Ends a translation, so that it is made again with this argument `hidden`."""

    path: Path


def held_container(b: Builder, container: Any, fetch: Fetch) -> Held:
    """For one that only Python touches. `fetch` finds it in each run."""
    b.decisions.changed_outside[id(container)] = container
    held = b.python.outer(fetch, type(container), f"the {type(container).__name__} from outside")
    if type(container) is not list:
        return held
    types = b.decisions.outside_items.setdefault(id(container), set())
    types.update(*map(_types, {type(item): item for item in container}.values()))
    return replace(held, item_types=types)


def _types(item: Any) -> set[Any]:
    if (isinstance(item, np.generic) and item.dtype.name not in C_TYPES) or not is_scalar(item):
        return {None}
    return types_of(item)


def note_item(b: Builder, owner: Held, item: Any) -> None:
    """The items of a list have a type, if it only ever gets numbers of that one."""
    if (types := owner.item_types) is not None:
        before = item_type(owner)
        types |= _types(item)
        b.is_draft |= item_type(owner) != before


def item_type(owner: Held) -> Type | None:
    """Until an item is seen, it is a guess."""
    if (types := owner.item_types) is None or len(types) > 1:
        return None
    return next(iter(types), Type(FLOAT64))


def from_outside(b: Builder, value: Any, leaf: Callable[[Any], Any]) -> Any:
    """Like `mapped`, but a container that the code changes stays Python's."""
    if id(value) in b.decisions.changed_outside:
        return held_container(b, value, lambda sources, given: value)
    if (parts := parts_of(value)) is None:
        return noted(b, value, leaf(value))
    return noted(b, value, _rebuilt(value, [from_outside(b, part, leaf) for part in parts]))


def noted(b: Builder, value: Any, seen: Any, path: Path | None = None) -> Any:
    """Records what the code has in place of a value from outside, and returns that."""
    if isinstance(value, list | dict | set):
        b.python.outer_containers[id(seen)] = seen, value, path
    return seen


def note_arguments(b: Builder, given: Any, seen: Any, path: Path = ()) -> None:
    if id(given) in b.decisions.changed_outside:  # it has been changed under another name
        raise ChangesArgument(path)
    if len(path) > 1:  # the dict of keywords is not the caller's
        noted(b, given, seen, path)
    for (key, part), other in zip(_keyed(given), parts_of(seen) or (), strict=False):
        note_arguments(b, part, other, (*path, key))


def leave_to_python(b: Builder, container: Any) -> None:
    """If it has come from outside, starts again with it as an object that only Python touches."""
    if b.python.is_allowed and (found := b.python.outer_containers.get(id(container))):
        _, real, path = found
        if path is not None:
            raise ChangesArgument(path)
        b.decisions.changed_outside[id(real)] = real
        b.revise(since=0)


def hidden(value: Any, paths: Collection[Path], path: Path = ()) -> Any:
    """With the containers at these paths `Changed`."""
    if path in paths and isinstance(value, list | dict | set):
        return Changed(value)
    if not any(one[: len(path)] == path for one in paths):
        return value
    return _rebuilt(value, [hidden(part, paths, (*path, key)) for key, part in _keyed(value)])


def without_contents(changed: dict[int, Any], value: Any) -> Any:
    """For a guard: with the identity in place of each container that the code changes."""
    if id(value) in changed:
        return "the container at", id(value)
    return _rebuilt(value, [without_contents(changed, part) for part in parts_of(value) or ()])


def _keyed(value: Any) -> Iterator[tuple[Hashable, Any]]:
    return iter(value.items()) if type(value) is dict else enumerate(parts_of(value) or ())


def _rebuilt(value: Any, parts: list[Any]) -> Any:
    return value if all(map(is_, parts_of(value) or (), parts)) else with_parts(value, parts)
