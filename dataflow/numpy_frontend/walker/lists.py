"""Tuples, lists and dicts. They exist only while compiling, but for lists whose length a run decides."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from operator import is_not
from typing import Any

from codegen.expr import FLOAT64, negated
from dataflow.compiler.algebra import Poly, as_poly
from dataflow.compiler.ir.affine import equal
from dataflow.compiler.python.typed import CodeError, Nature, Type, Typed
from dataflow.numpy_frontend.control.growing import Growing, growth_for, note_types
from dataflow.numpy_frontend.control.joins import JoiningBuilder
from dataflow.numpy_frontend.control.liveness import names_mentioned
from dataflow.numpy_frontend.core.arrays import Array, copied, empty
from dataflow.numpy_frontend.core.builder import MOST_UNROLLED
from dataflow.numpy_frontend.core.mixed import as_index_value, is_scalar
from dataflow.numpy_frontend.core.mixed_lists import MixedItems, with_one_dtype
from dataflow.numpy_frontend.core.scalars import as_constant, as_integer, as_scalar, is_number
from dataflow.numpy_frontend.core.trees import containers_in, mapped, parts_of
from dataflow.numpy_frontend.core.values import EmptyOrFull, Fork, Method, Series, holds_dynamic, is_dynamic, plain
from dataflow.numpy_frontend.library.sequences import SHORT, listed, type_of, unrolled
from dataflow.numpy_frontend.operations.elementwise import as_array, assign, astype
from dataflow.numpy_frontend.operations.indexing import get_item, position, set_item, sliced
from dataflow.numpy_frontend.walker.cases import for_each_fork, kept

_CHANGING_METHODS = ("extend", "insert", "pop", "reverse", "clear")
_READING_METHODS = ("keys", "values", "items", "get", "copy")


def _runs_over(iterable: Any, sequence: Series) -> bool:
    if isinstance(iterable, Series):
        return iterable is sequence or any(_runs_over(source, sequence) for source in iterable.holds)
    return False


def items_of(b: JoiningBuilder, value: Any) -> list[Any]:
    if isinstance(value, Fork):
        value = for_each_fork(b, lambda one: tuple(items_of(b, one)), value)
    if isinstance(value, Fork):
        raise CodeError("only a run knows the length of this sequence. Give it a name first.")
    return unrolled(b, value)


def live_items(b: JoiningBuilder, iterable: Any, source: ast.expr) -> Iterator[Any]:
    """Python reads a list as the loop goes, so in those that `source` names, what lies ahead must not change."""
    is_slice = isinstance(source, ast.Subscript) and isinstance(source.slice, ast.Slice)
    is_range = isinstance(iterable, range) or (isinstance(iterable, Series) and iterable.bounds)
    names = frozenset() if is_slice or is_range else names_mentioned(source)
    values = tuple(binding.value for name in names if (binding := b.scope.find(name)))
    before = [(container, parts_of(container) or []) for container in containers_in(values)]
    direction = -1 if "reversed" in names else 1
    for done, item in enumerate(items_of(b, iterable), 1):
        yield item
        for container, old in before:
            new = parts_of(container) or []
            if len(old) != len(new) or any(map(is_not, old[::direction][done:], new[::direction][done:])):
                raise CodeError("this loop changes a list that it has yet to read. Loop over a range, and index.")


def new_list(b: JoiningBuilder, node: ast.List, items: list[Any]) -> list[Any] | Growing:
    """What `[...]` makes."""
    growth = b.decisions.growths.get(node)
    return b.made(items, node) if growth is None else Growing(b, growth, items)


def emptiness_tag(b: JoiningBuilder, value: Any) -> Poly | None:
    """For a list that may be empty, 1 if it is not and 0 if it is. An empty one makes an array of floats."""
    if not isinstance(value, Series) or value.array is None or b.as_graph:
        return None
    if (value.array.dtype, value.array.ndim) == (FLOAT64, 1):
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


def changed(b: JoiningBuilder, sequence: Any) -> Any:
    """A list or a dict, if it may change here."""
    if id(sequence) not in b.changeable:
        raise CodeError(
            "a list or a dict can only be changed by the compiled code that has made it, and not after a branch or "
            "a loop has assigned it to a variable. Change a copy, or use an array."
        )
    if b.is_conditional(since := b.changeable[id(sequence)].born):
        b.unroll([loop for loop in b.for_loops if loop.start > since])
        raise CodeError(
            "this list or dict changes under a condition that only a run knows, or in a long loop. Use an array."
        )
    b.note_change(since)
    return sequence


def append(b: JoiningBuilder, sequence: Any, item: Any) -> None:
    if isinstance(sequence, Growing):
        if any(_runs_over(held, sequence) for held in b.held):
            raise CodeError("a list cannot be appended to while a loop runs over it")
        sequence.append(item)
        return
    _, since, node = b.changeable.get(id(sequence), (None, 0, None))
    if node and b.is_conditional(since):
        loops = [loop for loop in b.for_loops if loop.start > since]
        if all(loop.length.is_constant and loop.length.offset <= SHORT for loop in loops):
            b.unroll(loops)
        if (growth := growth_for(b, node, item)) is not None:
            b.decisions.growths.setdefault(node, growth)
            b.revise(since)
    changed(b, sequence).append(kept(b, item))


def sequence_method(owner: Any, name: str) -> Method:
    if name == "append" and isinstance(owner, Growing | list):
        return Method(append, owner, name)
    if isinstance(owner, Series) or name not in (*_CHANGING_METHODS, *_READING_METHODS):
        raise CodeError(f"the method {name!r} of this sequence is not supported")

    def call(b: JoiningBuilder, owner: Any, *args: Any) -> Any:
        args = tuple(map(as_index_value, args[:1])) + args[1:] if name in ("insert", "pop", "get") else args
        if name != "extend" and holds_dynamic(args[:1]):
            args = (as_constant(b, args[0], f"the argument of {name}"), *args[1:])
        values = [items_of(b, *args)] if name == "extend" else args
        result = getattr(changed(b, owner) if name in _CHANGING_METHODS else owner, name)(*kept(b, values))
        return b.made(result) if name == "copy" else result

    return Method(call, owner, name)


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


def _born(series: Series) -> int:
    return series.holds[0].memory.born


def _keep_as_list(b: JoiningBuilder, series: Series) -> None:
    b.decisions.python_lists.add(series.maker)
    b.revise(_born(series))


def _set_series_item(b: JoiningBuilder, series: Series, key: Any, value: Any) -> None:
    if series.maker is None:
        raise CodeError("an item of this sequence cannot be assigned. Use an array.")
    known = series.mixed.types if series.mixed else [Type(series.holds[0].dtype, Nature.WEAK)]
    if not is_number(key) or not is_scalar(value) or not note_types(b, series.maker, known, value, _born(series)):
        _keep_as_list(b, series)
    if series.mixed is not None:
        series.mixed.put((position(b, as_integer(b, key, "an index"), series.length),), value)
    elif series.array is not None:
        set_item(b, series.array, key, value)


def on_sequences(b: JoiningBuilder, name: str, *operands: Any) -> Any:
    """An operator without an array among its operands."""
    if name == "multiply" and any(map(is_number, operands)):
        sequence, times = sorted(operands, key=is_number)
        if isinstance(sequence, list | tuple):
            if (count := as_constant(b, times, "the length of a list")) > MOST_UNROLLED:
                raise CodeError(f"a list of {count} items is too long to unroll. Use an array.")
            return b.made(sequence * count)
    for operand in operands:
        if isinstance(operand, Series) and operand.maker is not None:
            _keep_as_list(b, operand)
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
        return sequence_item(b, owner, _constant_key(b, key))
    at, items = as_integer(b, key, "an index"), list(owner)
    if items and all(map(is_number, items)) and len(set(map(type_of, items))) == 1:
        table = listed(b, as_array(b, items), as_scalar(items[0]).nature is Nature.WEAK)
        return sequence_item(b, table, key)
    b.unroll([loop for loop in b.for_loops if loop.counter in at.symbols])
    if b.assumptions.value_of(at) is not None or len(items) < 2:
        return owner[_constant_key(b, key)]
    return Fork(position(b, at, as_poly(len(items))), tuple(kept(b, items)))


def _constant_key(b: JoiningBuilder, key: Any) -> Any:
    what = "this index into a list, a tuple or a dict"
    return mapped(key, lambda leaf: as_constant(b, leaf, what) if is_dynamic(leaf) else leaf)


def set_sequence_item(b: JoiningBuilder, owner: Any, key: Any, value: Any) -> None:
    if isinstance(owner, Series):
        _set_series_item(b, owner, key, value)
        return
    if not isinstance(owner, list | dict):
        raise TypeError(f"{type_of(owner).__name__!r} object does not support item assignment")
    key = _constant_key(b, key)
    changed(b, owner)[key] = kept(b, items_of(b, value) if isinstance(key, slice) else value)
