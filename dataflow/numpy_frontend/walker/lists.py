"""Tuples, lists and dicts. They exist only while compiling, but for lists whose length a run decides."""

import ast
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from operator import is_not
from typing import Any

from codegen.expr import FLOAT64, negated
from dataflow.compiler.algebra import Poly, as_poly
from dataflow.compiler.ir.affine import equal
from dataflow.compiler.python.typed import CodeError, Nature, Typed
from dataflow.numpy_frontend.control.builder import JoiningBuilder
from dataflow.numpy_frontend.control.growing import Growing
from dataflow.numpy_frontend.control.liveness import names_mentioned
from dataflow.numpy_frontend.core.arrays import Array, copied, empty
from dataflow.numpy_frontend.core.builder import MOST_UNROLLED
from dataflow.numpy_frontend.core.lists import copied_items, is_stored_list, listed, with_arrays
from dataflow.numpy_frontend.core.mixed_lists import MixedItems, with_one_dtype
from dataflow.numpy_frontend.core.scalars import as_constant, as_integer, as_scalar, is_number
from dataflow.numpy_frontend.core.trees import containers_in, mapped
from dataflow.numpy_frontend.core.values import (
    EmptyOrFull,
    Fork,
    Generator,
    Method,
    Series,
    holds_dynamic,
    is_dynamic,
    plain,
)
from dataflow.numpy_frontend.library.sequences import SHORT, type_of, unrolled
from dataflow.numpy_frontend.operations.elementwise import as_array, assign, astype
from dataflow.numpy_frontend.operations.indexing import get_item, position, sliced
from dataflow.numpy_frontend.walker.cases import for_each_fork, kept


def items_of(b: JoiningBuilder, value: Any) -> list[Any]:
    if isinstance(value, Fork):
        value = for_each_fork(b, lambda one: tuple(items_of(b, one)), value)
    if isinstance(value, Fork):
        raise CodeError("only a run knows the length of this sequence. Give it a name first.")
    return unrolled(b, b.call(list, value) if isinstance(value, Generator) else value)


def contents(container: Any) -> list[Any]:
    return list(container.values() if isinstance(container, Mapping) else container)


def live_items(b: JoiningBuilder, iterable: Any, source: ast.expr, taken: list[Any]) -> Iterator[Any]:
    """Python reads a list as the loop goes, so what lies ahead must not change.

    That holds for the lists that `source` names, and for those that are `taken`, each with its items.
    """
    is_slice = isinstance(source, ast.Subscript) and isinstance(source.slice, ast.Slice)
    is_range = isinstance(iterable, range) or (isinstance(iterable, Series) and iterable.bounds)
    names = frozenset() if is_slice or is_range else names_mentioned(source)
    values = tuple(binding.value for name in names if (binding := b.scope.find(name)))
    before = [*taken, *((container, contents(container)) for container in containers_in(values))]
    direction = -1 if "reversed" in names else 1
    for done, item in enumerate(items_of(b, iterable), 1):
        yield item
        for container, old in before:
            new = contents(container)
            if len(old) != len(new) or any(map(is_not, old[::direction][done:], new[::direction][done:])):
                raise CodeError("this loop changes a list that it has yet to read. Loop over a range, and index.")


def emptiness_tag(b: JoiningBuilder, value: Any) -> Poly | None:
    """For a list that may be empty, 1 if it is not and 0 if it is. An empty one makes an array of floats."""
    if not is_stored_list(value) or value.mixed is not None or b.as_graph:
        return None
    if (array := value.array) is not None and (array.dtype, array.ndim) == (FLOAT64, 1):
        return None
    length = b.simplified(value.length)
    if b.assumptions.value_of(length) is not None or b.holds(length - 1):
        return None
    return as_integer(b, Typed(negated(equal(length, 0))))


def with_lists_as_arrays(b: JoiningBuilder, value: Any) -> Any:
    """For NumPy. A list whose dtype or rank only a run knows becomes a `Choice`."""

    def as_choice(leaf: Any) -> Any:
        if (is_full := emptiness_tag(b, leaf)) is not None:
            return EmptyOrFull(is_full, (as_array(b, []), as_array(b, leaf)))
        return leaf

    return mapped(with_one_dtype(b, value), as_choice)


def repeated(b: JoiningBuilder, sequence: Any, times: Any) -> Series | None:
    """A long `[0] * n` is kept in an array, unless it has turned out to be used in a way that only a list can."""
    place = b.origin.place
    if type(sequence) is not list or list(map(type, sequence)) not in ([int], [float]) or not is_number(times):
        return None
    if place in b.decisions.python_lists or (not is_dynamic(times) and times <= SHORT):
        return None
    length, item = as_integer(b, times, "the length of a list"), as_scalar(sequence[0])
    length = b.at_least_zero(length)
    if len(types := {item.type} | b.decisions.item_types.get(place, set())) > 1:
        items = MixedItems.allocated(b, types, (length,))
        with b.each((length,)) as index:
            items.put(index, item)
        return replace(items.series(length), maker=place)
    assign(b, array := empty(b, item.dtype, (length,), name="items"), item)
    return replace(listed(b, array, True), maker=place)


def birth_of(series: Series) -> int:
    return series.holds[0].memory.born


def keep_as_list(b: JoiningBuilder, series: Series) -> None:
    b.decisions.python_lists.add(series.maker)
    b.revise(birth_of(series))


def on_sequences(b: JoiningBuilder, name: str, *operands: Any) -> Any:
    """An operator without an array among its operands."""
    if name == "multiply" and any(map(is_number, operands)):
        sequence, times = sorted(operands, key=is_number)
        if isinstance(sequence, list | tuple):
            if (count := as_constant(b, times, "the length of a list")) > MOST_UNROLLED:
                raise CodeError(f"a list of {count} items is too long to unroll. Use an array.")
            return b.made(sequence * count)
    are_lists = all(isinstance(one, list) or (is_stored_list(one) and one.maker is None) for one in operands)
    if name == "add" and are_lists:
        return b.call(list, b.call(itertools.chain, *operands))
    for operand in operands:
        if isinstance(operand, Series) and operand.maker is not None:
            keep_as_list(b, operand)
    if any(isinstance(operand, Series | Method | str) for operand in operands):
        raise CodeError(f"{name} is not supported for these operands")
    raise TypeError(f"unsupported operand types for {name}: {', '.join(type_of(o).__name__ for o in operands)}")


def sequence_item(b: JoiningBuilder, owner: Any, key: Any) -> Any:
    if isinstance(owner, Series):
        if owner.flat is not None:
            found = get_item(b, owner.flat, key)
            return astype(b, found, found.dtype) if isinstance(found, Array) else found
        if isinstance(key, slice):
            if owner.mixed is not None:
                return owner.mixed.copy(*sliced(b, key, owner.length))
            if owner.fields is not None or isinstance(owner, Growing):
                start, step, length = sliced(b, key, owner.length)
                return with_arrays(b, owner, partial(_part, b, start, step, length))
            if owner.array is None or (owner.array.ndim > 1 and not owner.is_weak):
                raise CodeError("a slice of this sequence is not supported")
            part = copied(b, as_array(b, get_item(b, owner.array, key)))
            return listed(b, part, owner.is_weak, owner.depth)
        return plain(owner.item(position(b, as_integer(b, key, "an index"), owner.length)))
    if is_number(owner) or owner is None:
        raise TypeError(f"{type_of(owner).__name__!r} object is not subscriptable")
    if not isinstance(owner, list | tuple | dict | str | bytes | range):
        raise CodeError(f"an object of type {type(owner).__name__} cannot be indexed in compiled code")
    if not holds_dynamic(key):
        return b.made(owner[key]) if isinstance(key, slice) else owner[key]
    if isinstance(key, slice) or isinstance(owner, dict):
        return sequence_item(b, owner, constant_key(b, key))
    at, items = as_integer(b, key, "an index"), list(owner)
    if items and all(map(is_number, items)) and len(set(map(type_of, items))) == 1:
        table = listed(b, as_array(b, items), as_scalar(items[0]).nature is Nature.WEAK)
        return sequence_item(b, table, key)
    b.unroll([loop for loop in b.for_loops if loop.counter in at.symbols])
    if b.assumptions.value_of(at) is not None:
        return owner[constant_key(b, key)]
    at = position(b, at, as_poly(len(items)))
    return Fork(at, tuple(kept(b, items))) if len(items) > 1 else items[0]


def _part(b: JoiningBuilder, start: Poly, step: Poly, length: Poly, array: Array) -> Array:
    return copied_items(b, array.remapped((length, *array.shape[1:]), lambda at: (start + at[0] * step, *at[1:])))


def constant_key(b: JoiningBuilder, key: Any) -> Any:
    what = "this index into a list, a tuple or a dict"
    if isinstance(key, Typed) and key.dtype.kind == "f":
        b.compile_in(key.expr)
    return mapped(key, lambda leaf: as_constant(b, leaf, what) if is_dynamic(leaf) else leaf)
