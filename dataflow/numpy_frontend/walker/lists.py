"""Tuples, lists and dicts. They exist only while compiling, but for lists whose length a run decides."""

import ast
import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from operator import is_not
from typing import Any

from codegen.expr import FLOAT64, negated
from dataflow.compiler.algebra import ZERO, Poly, as_poly
from dataflow.compiler.ir.affine import equal
from dataflow.compiler.python.typed import CodeError, Nature, Type, Typed
from dataflow.numpy_frontend.control.growing import Growing, growth_for, note_types
from dataflow.numpy_frontend.control.joins import Changeable, JoiningBuilder
from dataflow.numpy_frontend.control.liveness import names_mentioned
from dataflow.numpy_frontend.core.arrays import Array, View, copied, empty
from dataflow.numpy_frontend.core.builder import MOST_UNROLLED
from dataflow.numpy_frontend.core.lists import copied_items, is_stored_list, listed, with_arrays
from dataflow.numpy_frontend.core.mixed import as_index_value, is_scalar
from dataflow.numpy_frontend.core.mixed_lists import MixedItems, with_one_dtype
from dataflow.numpy_frontend.core.scalars import as_constant, as_integer, as_scalar, is_number
from dataflow.numpy_frontend.core.table import Implementation
from dataflow.numpy_frontend.core.trees import containers_in, mapped, parts_of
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
from dataflow.numpy_frontend.library.sequences import SHORT, as_series, is_long, type_of, unrolled
from dataflow.numpy_frontend.operations.elementwise import as_array, assign, astype
from dataflow.numpy_frontend.operations.indexing import get_item, position, set_item, sliced
from dataflow.numpy_frontend.python.outside import leave_to_python
from dataflow.numpy_frontend.walker.cases import for_each_fork, kept

_CHANGING_METHODS = ("insert", "pop", "reverse", "clear", "update", "setdefault")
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
    return unrolled(b, b.call(list, value) if isinstance(value, Generator) else value)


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


def claimed(b: JoiningBuilder, node: ast.expr, value: Any, since: int) -> Any:
    """The value of an expression that began at that moment. Decisions about a new list go by the node."""
    if type(value) is list:
        is_new = (made := b.changeable.get(id(value))) is not None and made.node is None and made.born > since
    else:
        is_new = type(value) is Series and id(value) not in b.changeable and is_stored_list(value)
        is_new = is_new and all(_is_own(array, since) for array in value.holds)
    if not is_new:
        return value
    if node in b.decisions.growths:
        return Growing(b, node, value)
    b.changeable[id(value)] = Changeable(value, since, node)
    return value


def _is_own(array: Array, since: int) -> bool:
    return isinstance(array, View) and array.memory.born > since and not array.memory.write_error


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


def changed(b: JoiningBuilder, sequence: Any, *new: Any) -> Any:
    """A list or a dict, if it may change here. A list moves to arrays if need be, which the `new` item must fit."""
    if isinstance(sequence, Growing):
        _require_no_loop(b, sequence)
        if not sequence.is_rewritten:
            b.decisions.rewritten.add(sequence.node)
            b.revise(sequence.born)
        return sequence
    if (made := b.changeable.get(id(sequence))) is None or (isinstance(sequence, Series) and made.node is None):
        leave_to_python(b, sequence)
        raise CodeError(
            "a list or a dict can only be changed by the compiled code that has made it, and not after a branch or "
            "a loop has assigned it to a variable. Change a copy, or use an array."
        )
    if isinstance(sequence, Series) or b.is_conditional(made.born):
        b.unroll([loop for loop in b.for_loops if loop.start > made.born and not isinstance(sequence, Series)])
        _move_to_arrays(b, sequence, *new)
        raise CodeError(
            "this list or dict changes under a condition that only a run knows, or in a long loop. Use an array."
        )
    b.note_change(made.born)
    return sequence


def _move_to_arrays(b: JoiningBuilder, sequence: Any, *new: Any) -> None:
    """Goes back to where the list was made, if arrays can hold its items."""
    _, since, node = b.changeable.get(id(sequence), (None, 0, None))
    samples = node and (new or ([sequence.item(ZERO)] if isinstance(sequence, Series) else sequence))
    if node and samples and (growth := growth_for(b, node, samples[0])) is not None:
        b.decisions.growths.setdefault(node, growth)
        b.revise(since)


def _require_no_loop(b: JoiningBuilder, sequence: Growing) -> None:
    if any(_runs_over(held, sequence) for held in b.held):
        raise CodeError("a list cannot be appended to, or otherwise changed, while a loop runs over it")


def append(b: JoiningBuilder, sequence: Any, item: Any) -> None:
    if isinstance(sequence, Growing):
        _require_no_loop(b, sequence)
        sequence.append(item)
        return
    _, since, node = b.changeable.get(id(sequence), (None, 0, None))
    if node and b.is_conditional(since):
        loops = [loop for loop in b.for_loops if loop.start > since]
        if all(loop.length.is_constant and loop.length.offset <= SHORT for loop in loops):
            b.unroll(loops)
        _move_to_arrays(b, sequence, item)
    changed(b, sequence, item).append(kept(b, item))


def extend(b: JoiningBuilder, sequence: Any, iterable: Any) -> None:
    items = b.call(list, iterable) if isinstance(iterable, Generator) else iterable
    _, since, _ = b.changeable.get(id(sequence), (None, 0, None))
    is_stored = isinstance(sequence, Series) or b.is_conditional(since)
    if (series := as_series(b, items)) is not None and (is_stored or is_long(b, series.length)):
        if isinstance(sequence, Growing):
            _require_no_loop(b, sequence)
            sequence.extend(series)
            return
        _move_to_arrays(b, sequence, series.item(ZERO))
    for item in items_of(b, items):
        append(b, sequence, item)


def _position(b: JoiningBuilder, sequence: Series, key: Any) -> Poly:
    return position(b, as_integer(b, as_index_value(key), "an index"), sequence.length)


def _pop(b: JoiningBuilder, sequence: Growing, index: Any = -1) -> Any:
    item = kept(b, sequence.item(at := _position(b, sequence, index)))
    sequence.remove(at)
    return item


def _insert(b: JoiningBuilder, sequence: Growing, index: Any, item: Any) -> None:
    before = sliced(b, slice(as_index_value(index)), sequence.length)[2]
    sequence.insert(before, kept(b, item))


def _replace_items(b: JoiningBuilder, sequence: Any, items: Any) -> None:
    """`sequence[:] = items`, for items that are a list of their own."""
    changed(b, sequence)
    sequence.resize(ZERO) if isinstance(sequence, Growing) else sequence.clear()
    extend(b, sequence, items)


def _index(items: Any, value: Any) -> int:
    """Translated like the user's code, as the next two are."""
    for at, item in enumerate(items):
        if item == value:
            return at
    raise ValueError("the value is not in the list")


def _count(items: Any, value: Any) -> int:
    found = 0
    for item in items:
        if item == value:
            found += 1
    return found


def _remove(items: Any, value: Any) -> None:
    items.pop(items.index(value))


_OF_LISTS: dict[str, Implementation] = {
    "append": append,
    "extend": extend,
    "sort": lambda b, owner, **options: _replace_items(b, owner, b.call(sorted, owner, **options)),
    "index": lambda b, owner, value: b.call(_index, owner, value),
    "count": lambda b, owner, value: b.call(_count, owner, value),
    "remove": lambda b, owner, value: b.call(_remove, owner, value),
}
_OF_STORED_LISTS: dict[str, Implementation] = {
    "pop": lambda b, owner, index=-1: _pop(b, changed(b, owner), index),
    "insert": lambda b, owner, index, item: _insert(b, changed(b, owner, item), index, item),
    "clear": lambda b, owner: changed(b, owner).resize(ZERO),
    "reverse": lambda b, owner: _replace_items(b, owner, sequence_item(b, owner, slice(None, None, -1))),
    "copy": lambda b, owner: b.call(list, owner),
}


def sequence_method(owner: Any, name: str) -> Method:
    if not hasattr(dict if isinstance(owner, dict) else list, name) and not getattr(owner, "flat", None):
        raise AttributeError(f"a list or a dict has no attribute {name!r}")
    methods = _OF_LISTS | _OF_STORED_LISTS if is_stored_list(owner) else _OF_LISTS if isinstance(owner, list) else {}
    if name in methods:
        return Method(methods[name], owner, name)
    if isinstance(owner, Series) or name not in (*_CHANGING_METHODS, *_READING_METHODS):
        raise CodeError(f"the method {name!r} of this sequence is not supported")

    def call(b: JoiningBuilder, owner: Any, *args: Any, **kwargs: Any) -> Any:
        new = args[1:] if name == "insert" else ()
        if name in _CHANGING_METHODS and (owner or name not in ("pop", "clear", "reverse")):
            changed(b, owner, *new)
        if name in ("insert", "pop", "get", "setdefault") and holds_dynamic(args[:1]):
            args = (_key_for(b, owner, as_index_value(args[0]), name in _CHANGING_METHODS, *new), *args[1:])
        result = getattr(owner, name)(*kept(b, args), **kept(b, kwargs))
        return b.made(result) if name == "copy" else result

    return Method(call, owner, name)


def _key_for(b: JoiningBuilder, owner: Any, key: Any, changes: bool, *new: Any) -> Any:
    """A list that is changed at a position which data decide moves to arrays."""
    try:
        return _constant_key(b, key)
    except CodeError:
        if changes:
            _move_to_arrays(b, owner, *new)
        raise


def delete_item(b: JoiningBuilder, owner: Any, key: Any) -> None:
    if not isinstance(owner, list | dict | Series):
        raise CodeError("del takes variables, and items of lists and dicts")
    if isinstance(key, slice) and isinstance(changed(b, owner), list):
        del owner[_constant_key(b, key)]
    elif isinstance(key, slice):
        raise CodeError("a slice cannot be deleted from a list that changes in a loop. Use pop.")
    else:
        b.call(sequence_method(owner, "pop"), key)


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
    if series.maker is None and is_stored_list(series) and not isinstance(key, slice):
        changed(b, series, value).put(_position(b, series, key), kept(b, value))
        return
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
    are_lists = all(isinstance(one, list) or (is_stored_list(one) and one.maker is None) for one in operands)
    if name == "add" and are_lists:
        return b.call(list, b.call(itertools.chain, *operands))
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
        return sequence_item(b, owner, _constant_key(b, key))
    at, items = as_integer(b, key, "an index"), list(owner)
    if items and all(map(is_number, items)) and len(set(map(type_of, items))) == 1:
        table = listed(b, as_array(b, items), as_scalar(items[0]).nature is Nature.WEAK)
        return sequence_item(b, table, key)
    b.unroll([loop for loop in b.for_loops if loop.counter in at.symbols])
    if b.assumptions.value_of(at) is not None or len(items) < 2:
        return owner[_constant_key(b, key)]
    return Fork(position(b, at, as_poly(len(items))), tuple(kept(b, items)))


def _part(b: JoiningBuilder, start: Poly, step: Poly, length: Poly, array: Array) -> Array:
    return copied_items(b, array.remapped((length, *array.shape[1:]), lambda at: (start + at[0] * step, *at[1:])))


def _constant_key(b: JoiningBuilder, key: Any) -> Any:
    what = "this index into a list, a tuple or a dict"
    return mapped(key, lambda leaf: as_constant(b, leaf, what) if is_dynamic(leaf) else leaf)


def set_sequence_item(b: JoiningBuilder, owner: Any, key: Any, value: Any) -> None:
    if isinstance(owner, Series):
        _set_series_item(b, owner, key, value)
        return
    if not isinstance(owner, list | dict):
        raise TypeError(f"{type_of(owner).__name__!r} object does not support item assignment")
    if holds_dynamic(key) and not isinstance(value, View):
        leave_to_python(b, owner)
    key = _key_for(b, owner, key, True)
    if isinstance(value, View) and value is (owner.get(key) if isinstance(owner, dict) else owner[key]):
        return  # as after `weights[key] -= step`
    new = () if isinstance(key, slice) else (value,)
    changed(b, owner, *new)[key] = kept(b, value if new else items_of(b, value))
