"""`zip` and its kin give sequences here. Python's read their sources as they go, and are empty after one use."""

import itertools
from collections.abc import ItemsView, ValuesView
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dataflow.compiler.python.typed import CodeError
from dataflow.numpy_frontend.control.builder import JoiningBuilder
from dataflow.numpy_frontend.core.arrays import Memory, View
from dataflow.numpy_frontend.library.iterators import in_turn
from dataflow.numpy_frontend.walker.lists import contents


class Taken(NamedTuple):
    """What a sequence has read earlier than Python would."""

    lists: list[tuple[Any, list[Any]]]
    """Lists and dicts, each with the items that it had."""
    vectors: list[tuple[Memory, int, Any]]
    """The memory of each, with when and where a `zip` has read its elements."""

    def require_current(self, b: JoiningBuilder) -> None:
        """If a vector has been written since, goes back to make that `zip` a generator."""
        for memory, since, place in self.vectors:
            if memory.written > since:
                b.decisions.lazy.add(place)
                b.revise(since)


@dataclass
class Iterators:
    b: JoiningBuilder
    made: dict[int, tuple[Any, int, Taken]] = field(default_factory=dict)
    """Each with when it was made, by `id`."""

    def add(self, function: Any, sources: list[Any], value: Any) -> Any:
        """What the call gives, whose entry in the table has given `value`."""
        b, place = self.b, self.b.origin.place
        is_unrolled = function is zip and isinstance(value, tuple)
        if is_unrolled and place in b.decisions.lazy:
            return in_turn(b, sources, len(value))
        now, taken = next(b.clock), Taken([], [])
        for source in sources if function is not itertools.product else ():
            inner = self.taken_by(source)
            taken.lists.extend(inner.lists)
            taken.vectors.extend(inner.vectors)
            if is_unrolled and isinstance(source, View) and source.ndim == 1:
                taken.vectors.append((source.memory, now, place))
        self.made[id(value)] = value, now, taken
        return value

    def taken_by(self, iterable: Any) -> Taken:
        if id(iterable) in self.made:
            return self.made[id(iterable)][2]
        if isinstance(iterable, ValuesView | ItemsView) and (entries := getattr(iterable, "mapping", None)):
            return Taken([(entries, contents(entries))], [])
        return Taken([(iterable, contents(iterable))] if type(iterable) is list else [], [])

    def read(self, name: str, value: Any) -> Any:
        if id(value) in self.made:
            _, born, taken = self.made[id(value)]
            if born in self.b.last_changes or born < self.b.looping_since:
                raise CodeError(f"{name!r} is an iterator, which is empty after its first use. Make it a list.")
            if any(list(map(id, contents(one))) != list(map(id, old)) for one, old in taken.lists):
                raise CodeError("a list has changed since an iterator over it was made. Make that where it is used.")
            taken.require_current(self.b)
            self.b.note_change(born)
        return value
