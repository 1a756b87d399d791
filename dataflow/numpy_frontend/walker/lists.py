"""Tuples, lists and dicts. They exist only while compiling, but for lists whose length a run decides."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from operator import is_not
from typing import Any

from codegen.expr import FLOAT64, negated
from dataflow.compiler.algebra.poly import Poly, as_poly, maximum
from dataflow.compiler.ir.affine import equal
from dataflow.compiler.python.emitter import Scope
from dataflow.compiler.python.typed import CodeError, Nature, Type, Typed
from dataflow.numpy_frontend.control.growing import Growing, Growth, growth_for, item_types, note_types
from dataflow.numpy_frontend.control.liveness import names_mentioned
from dataflow.numpy_frontend.core.arrays import VIEW_OR_COPY, Array, View, copied, empty
from dataflow.numpy_frontend.core.builder import MOST_UNROLLED, Again
from dataflow.numpy_frontend.core.mixed import as_index_value, is_scalar, types_of
from dataflow.numpy_frontend.core.mixed_lists import MixedItems, with_one_dtype
from dataflow.numpy_frontend.core.scalars import as_constant, as_integer, as_scalar, is_number
from dataflow.numpy_frontend.core.values import (
    Choice,
    Method,
    Mixed,
    Series,
    containers_in,
    is_dynamic,
    mapped,
    parts_of,
    plain,
)
from dataflow.numpy_frontend.library.sequences import SHORT, as_series, listed, type_of, unrolled
from dataflow.numpy_frontend.operations.elementwise import as_array, assign, astype
from dataflow.numpy_frontend.operations.indexing import get_item, position, set_item, sliced
from dataflow.numpy_frontend.walker.cases import Cases

_CHANGING_METHODS = ("extend", "insert", "pop", "reverse", "clear")
_READING_METHODS = ("keys", "values", "items", "get", "copy")


def _runs_over(iterable: Any, sequence: Series) -> bool:
    if isinstance(iterable, Series):
        return iterable is sequence or any(_runs_over(source, sequence) for source in iterable.holds)
    return False


class Lists(Cases):
    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self.makers: dict[int, ast.List] = {}
        self.last_changes: dict[int, int] = {}
        """When each list or dict was last changed, by when it was made."""
        self.emptiness_tags: set[Poly] = set()
        """Of the choices between an empty array and that of a list's items. The second serves to iterate over both."""
        self._alive: list[Any] = []
        """So that no `id` is used again."""

    def made(self, value: Any) -> Any:
        if type(value) in (list, dict):
            self.b.changeable.setdefault(id(value), (value, next(self.b.clock)))
        return value

    def items(self, value: Any) -> list[Any]:
        if type(value) is Choice:
            value = self.for_each_fork(lambda one: tuple(self.items(one)), value)
        if type(value) is Choice:
            raise CodeError("only a run knows the length of this sequence. Give it a name first.")
        return unrolled(self.b, value)

    @contextmanager
    def inner_scope(self) -> Iterator[None]:
        with super().inner_scope(), self.b.holding(self.scope):
            yield

    def items_as_they_are(self, iterable: Any, source: ast.expr) -> Iterator[Any]:
        """Python reads a list as the loop goes, so in those that `source` names, what lies ahead must not change."""
        is_slice = isinstance(source, ast.Subscript) and isinstance(source.slice, ast.Slice)
        is_range = isinstance(iterable, range) or (isinstance(iterable, Series) and iterable.bounds)
        names = frozenset() if is_slice or is_range else names_mentioned(source)
        values = tuple(binding.value for name in names if (binding := self.scope.find(name)))
        before = [(container, parts_of(container) or []) for container in containers_in(values)]
        direction = -1 if "reversed" in names else 1
        for done, item in enumerate(self.items(iterable), 1):
            yield item
            for container, old in before:
                new = parts_of(container) or []
                if len(old) != len(new) or any(map(is_not, old[::direction][done:], new[::direction][done:])):
                    raise CodeError("this loop changes a list that it has yet to read. Loop over a range, and index.")

    def collection(self, node: ast.expr) -> Any:
        match node:
            case ast.ListComp(item, [clause]) | ast.GeneratorExp(item, [clause]) if not clause.ifs:
                with self.inner_scope(), self.b.holding(iterable := self.kept(self.evaluate(clause.iter))):
                    return self.comprehension(item, clause, iterable, node)
        value = self.made(super().collection(node))
        if isinstance(node, ast.List):
            self.makers[id(value)] = node
            self._alive.append(value)
            if growths := [one for one in self.b.eager if isinstance(one, Growth) and one.node is node]:
                return Growing(self.b, growths[0], value)
        return value

    def comprehension(self, item: ast.expr, clause: ast.comprehension, iterable: Any, node: ast.expr) -> Any:
        def element(value: Any) -> Any:
            self.bind_item(clause.target, plain(value))
            return self.evaluate(item)

        if isinstance(iterable, Choice) and iterable.tag in self.emptiness_tags:
            iterable = iterable.options[1]
        series = None if node in self.b.eager else as_series(self.b, iterable)
        if series is None or (series.length.is_constant and series.length.offset <= SHORT):
            return self.made([element(value) for value in self.items_as_they_are(iterable, clause.iter)])
        with self.b.joining(self.scope, (), forks=True) as join, self.b.nested(), self.b.loop(series.length) as at:
            found = element(series.item(at))
            sample = found.array if isinstance(found, Series) else found
            items = found.mixed if isinstance(found, Series) else None
            shape = (found.length, *items.inner) if items else sample.shape if isinstance(sample, Array) else ()
            inner = tuple(map(self.b.simplified, shape))
        if (items or isinstance(found, Mixed)) and not any(map(join.homes.is_inner, inner)):
            result = MixedItems.allocated(self.b, items.types if items else types_of(found), (series.length, *inner))
            with self.b.joining(self.scope, (), forks=True), self.b.loop(series.length) as at:
                found = element(series.item(at))
                with self.b.each(inner) as index:
                    result.put((at, *index), found.mixed.at(index) if items else found)
            return result.series(series.length)
        if not (is_number(sample) or isinstance(sample, Array)) or any(map(join.homes.is_inner, inner)):
            self.b.eager.add(node)
            raise Again
        first = sample if isinstance(sample, Array) else as_scalar(sample)
        array = empty(self.b, first.dtype, (series.length, *inner), name="items")
        with self.b.joining(self.scope, (), forks=True), self.b.loop(series.length) as at:
            value = as_array(self.b, element(series.item(at)))
            with self.b.each(inner) as index:
                array.put((at, *index), value.at(index))
        if isinstance(sample, View) and sample.memory.born < join.start:  # Python's list would hold views
            array.memory.twin, array.memory.frozen = sample.memory, VIEW_OR_COPY
        if isinstance(found, Series):
            return listed(self.b, array, found.is_weak, found.depth + 1)
        return listed(self.b, array, isinstance(first, Typed) and first.nature is Nature.WEAK)

    def has_items(self, value: Any) -> Poly | None:
        """For a list that may be empty, 1 if it is not and 0 if it is. An empty one makes an array of floats."""
        if not isinstance(value, Series) or value.array is None or self.b.as_graph:
            return None
        if (value.array.dtype, value.array.ndim) == (FLOAT64, 1):
            return None
        length = self.b.simplified(value.length)
        if self.b.assumptions.value_of(length) is not None or self.b.holds(length - 1):
            return None
        self.emptiness_tags.add(tag := as_integer(self.b, Typed(negated(equal(length, 0)))))
        return tag

    def with_lists_as_arrays(self, value: Any) -> Any:
        """For NumPy. A list whose dtype or rank only a run knows becomes a `Choice`."""

        def as_choice(leaf: Any) -> Any:
            if (is_full := self.has_items(leaf)) is not None:
                return Choice(is_full, (as_array(self.b, []), as_array(self.b, leaf)))
            return leaf

        return mapped(with_one_dtype(self.b, value), as_choice)

    def changed(self, sequence: Any) -> Any:
        """A list or a dict, if it may change here."""
        if id(sequence) not in self.b.changeable:
            raise CodeError(
                "a list or a dict can only be changed by the compiled code that has made it, and not after a branch or "
                "a loop has assigned it to a variable. Change a copy, or use an array."
            )
        if self.b.is_conditional(since := self.b.changeable[id(sequence)][1]):
            self.b.unroll([loop for loop in self.b.for_loops if loop.start > since])
            raise CodeError(
                "this list or dict changes under a condition that only a run knows, or in a long loop. Use an array."
            )
        self.last_changes[since] = next(self.b.clock)
        return sequence

    def append(self, sequence: Any, item: Any) -> None:
        if isinstance(sequence, Growing):
            if any(_runs_over(held, sequence) for held in self.b.held):
                raise CodeError("a list cannot be appended to while a loop runs over it")
            sequence.append(item)
            return
        node = self.makers.get(id(sequence)) if id(sequence) in self.b.changeable else None
        if node and self.b.is_conditional(since := self.b.changeable[id(sequence)][1]):
            loops = [loop for loop in self.b.for_loops if loop.start > since]
            if all(loop.length.is_constant and loop.length.offset <= SHORT for loop in loops):
                self.b.unroll(loops)
            if (growth := growth_for(self.b, node, item)) is not None:
                self.b.eager.add(growth)
                raise Again(since)
        self.changed(sequence).append(self.kept(item))

    def sequence_method(self, owner: Any, name: str) -> Method | None:
        if not isinstance(owner, list | dict | Series):
            return None
        if name == "append" and isinstance(owner, Growing | list):
            return Method(lambda b, owner, item: self.append(owner, item), owner, name)
        if isinstance(owner, Series) or name not in (*_CHANGING_METHODS, *_READING_METHODS):
            raise CodeError(f"the method {name!r} of this sequence is not supported")

        def call(b: Any, owner: Any, *args: Any) -> Any:
            args = tuple(map(as_index_value, args[:1])) + args[1:] if name in ("insert", "pop", "get") else args
            if name != "extend" and self.holds_dynamic(args[:1]):
                args = (as_constant(b, args[0], f"the argument of {name}"), *args[1:])
            values = [self.items(*args)] if name == "extend" else args
            result = getattr(self.changed(owner) if name in _CHANGING_METHODS else owner, name)(*self.kept(values))
            return self.made(result) if name == "copy" else result

        return Method(call, owner, name)

    def repeated(self, sequence: Any, times: Any) -> Series | None:
        """A long `[0] * n` is kept in an array, unless an earlier attempt has found items of other types in it."""
        place = self.b.origin.place
        if type(sequence) is not list or list(map(type, sequence)) not in ([int], [float]) or not is_number(times):
            return None
        if ("mixed", place) in self.b.eager or (not is_dynamic(times) and times <= SHORT):
            return None
        length, item = as_integer(self.b, times, "the length of a list"), as_scalar(sequence[0])
        length = length if self.b.holds(length) else maximum(0, length)
        if len(types := {item.type} | item_types(self.b, place)) > 1:
            items = MixedItems.allocated(self.b, types, (length,))
            with self.b.each((length,)) as index:
                items.put(index, item)
            return replace(items.series(length), maker=place)
        assign(self.b, array := empty(self.b, item.dtype, (length,), name="items"), item)
        return replace(listed(self.b, array, True), maker=place)

    def set_series_item(self, series: Series, key: Any, value: Any) -> None:
        if series.maker is None:
            raise CodeError("an item of this sequence cannot be assigned. Use an array.")
        known = series.mixed.types if series.mixed else [Type(series.holds[0].dtype, Nature.WEAK)]
        if not is_number(key) or not is_scalar(value) or not note_types(self.b, series.maker, known, value):
            self.b.eager.add(("mixed", series.maker))
            raise Again
        if series.mixed is not None:
            series.mixed.put((position(self.b, as_integer(self.b, key, "an index"), series.length),), value)
        elif series.array is not None:
            set_item(self.b, series.array, key, value)

    def on_sequences(self, name: str, *operands: Any) -> Any:
        """An operator without an array among its operands."""
        if name == "multiply" and any(map(is_number, operands)):
            sequence, times = sorted(operands, key=is_number)
            if isinstance(sequence, list | tuple):
                if (count := as_constant(self.b, times, "the length of a list")) > MOST_UNROLLED:
                    raise CodeError(f"a list of {count} items is too long to unroll. Use an array.")
                return self.made(sequence * count)
        if makers := [one.maker for one in operands if isinstance(one, Series) and one.maker is not None]:
            self.b.eager.update(("mixed", maker) for maker in makers)
            raise Again
        if any(isinstance(operand, Series | Method | str) for operand in operands):
            raise CodeError(f"{name} is not supported for these operands")
        raise TypeError(f"unsupported operand types for {name}: {', '.join(type_of(o).__name__ for o in operands)}")

    def sequence_item(self, owner: Any, key: Any) -> Any:
        if isinstance(owner, Series):
            if owner.flat is not None:
                found = get_item(self.b, owner.flat, key)
                return astype(self.b, found, found.dtype) if isinstance(found, Array) else found
            if isinstance(key, slice):
                if owner.mixed is not None:
                    return owner.mixed.copy(*sliced(self.b, key, owner.length))
                if owner.array is None or (owner.array.ndim > 1 and not owner.is_weak):
                    raise CodeError("a slice of this sequence is not supported")
                return listed(
                    self.b,
                    copied(self.b, as_array(self.b, get_item(self.b, owner.array, key))),
                    owner.is_weak,
                    owner.depth,
                )
            return plain(owner.item(position(self.b, as_integer(self.b, key, "an index"), owner.length)))
        if is_number(owner) or owner is None:
            raise TypeError(f"{type_of(owner).__name__!r} object is not subscriptable")
        if not isinstance(owner, list | tuple | dict | str | bytes | range):
            raise CodeError(f"an object of type {type(owner).__name__} cannot be indexed in compiled code")
        if not self.holds_dynamic(key):
            return self.made(owner[key]) if isinstance(key, slice) else owner[key]
        if isinstance(key, slice) or isinstance(owner, dict):
            return self.sequence_item(owner, self.constant_key(key))
        at, items = as_integer(self.b, key, "an index"), list(owner)
        if items and all(map(is_number, items)) and len(set(map(type_of, items))) == 1:
            table = listed(self.b, as_array(self.b, items), as_scalar(items[0]).nature is Nature.WEAK)
            return self.sequence_item(table, key)
        self.b.unroll([loop for loop in self.b.for_loops if loop.counter in at.symbols])
        if self.b.assumptions.value_of(at) is not None or len(items) < 2:
            return owner[self.constant_key(key)]
        return Choice(position(self.b, at, as_poly(len(items))), tuple(self.kept(items)))

    def constant_key(self, key: Any) -> Any:
        what = "this index into a list, a tuple or a dict"
        return mapped(key, lambda leaf: as_constant(self.b, leaf, what) if is_dynamic(leaf) else leaf)

    def set_sequence_item(self, owner: Any, key: Any, value: Any) -> None:
        if isinstance(owner, Series):
            self.set_series_item(owner, key, value)
            return
        if not isinstance(owner, list | dict):
            raise TypeError(f"{type_of(owner).__name__!r} object does not support item assignment")
        key = self.constant_key(key)
        self.changed(owner)[key] = self.kept(self.items(value) if isinstance(key, slice) else value)
