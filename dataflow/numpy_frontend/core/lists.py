"""Lists whose items are kept in arrays: one for numbers or like arrays, and one for each field of tuples."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from dataflow.compiler.algebra import Poly
from dataflow.compiler.python.typed import Type
from dataflow.numpy_frontend.core.arrays import Array, View, copied
from dataflow.numpy_frontend.core.builder import Builder
from dataflow.numpy_frontend.core.mixed_lists import MixedItems
from dataflow.numpy_frontend.core.scalars import to_python
from dataflow.numpy_frontend.core.trees import leaves_of, mapped, parts_of, with_parts
from dataflow.numpy_frontend.core.values import Series, plain


def listed(b: Builder, array: Array, is_weak: bool, depth: int = 1) -> Series:
    """A list whose items are kept in an array. With a greater depth, they are lists again."""

    def item(at: Poly) -> Any:
        if (found := array.subarray(at)).ndim:
            return listed(b, found, is_weak, depth - 1) if depth > 1 else found
        return to_python(b, found.at(())) if is_weak else found.at(())

    return Series(array.shape[0], item, (array,), array=array, is_weak=is_weak, depth=depth)


def recorded(fields: Any) -> Series:
    """A list of like tuples, lists or dicts. `fields` is one of them, with a list in place of each number or array."""
    columns = columns_of(fields)

    def item(at: Poly) -> Any:
        return mapped(fields, lambda leaf: plain(leaf.item(at)) if isinstance(leaf, Series) else leaf)

    return Series(columns[0].length, item, tuple(one for column in columns for one in column.holds), fields=fields)


def columns_of(fields: Any) -> list[Series]:
    return [leaf for leaf in leaves_of(fields) if isinstance(leaf, Series)]


def is_stored_list(value: Any) -> bool:
    return isinstance(value, Series) and any(one is not None for one in (value.mixed, value.fields, value.array))


def with_arrays(b: Builder, series: Series, change: Callable[[Array], Array]) -> Series:
    """A stored list with each of its arrays changed alike, such as copied, sliced or reordered."""
    found: Series = unpacked(b, mapped(packed(series), lambda leaf: change(leaf) if isinstance(leaf, Array) else leaf))
    return found


def copied_items(b: Builder, array: Array) -> View:
    """For another list with the same items. Python would share those that are arrays, so they may not be written."""
    if (copy := copied(b, array, tuple(range(array.ndim)), "items")).ndim > 1:
        copy.memory.write_error = "this array is an item of a list that was copied or sorted. Write to a .copy() of it."
    return copy


@dataclass(frozen=True)
class _Form:
    """What a stored list is, apart from its arrays."""

    is_weak: bool = False
    depth: int = 0
    types: tuple[Type, ...] = ()


_form = cache(_Form)  # joins tell leaves apart by identity


class _Packed(NamedTuple):
    form: _Form
    parts: Any


def packed(series: Series) -> _Packed:
    """A stored list as a tree of arrays, which can pass a join."""
    if series.mixed is not None:
        shape = series.length, *series.mixed.inner
        arrays = tuple(array.remapped(shape, lambda index: index) for array in series.mixed.arrays)
        return _Packed(_form(types=tuple(series.mixed.types)), arrays)
    if (fields := series.fields) is not None:
        return _Packed(_form(), mapped(fields, lambda leaf: packed(leaf) if isinstance(leaf, Series) else leaf))
    return _Packed(_form(series.is_weak, series.depth), series.array)


def unpacked(b: Builder, value: Any) -> Any:
    """With a list again for each that is `packed`."""
    if not isinstance(value, _Packed):
        parts = parts_of(value) or []
        new = [unpacked(b, part) for part in parts]
        return value if all(old is one for old, one in zip(parts, new, strict=True)) else with_parts(value, new)
    if value.form.types:
        tags, *columns = value.parts
        return MixedItems(b, list(value.form.types), tags, {one.dtype: one for one in columns}).series(tags.shape[0])
    if value.form.depth:
        return listed(b, value.parts, value.form.is_weak, value.form.depth)
    return recorded(unpacked(b, value.parts))
