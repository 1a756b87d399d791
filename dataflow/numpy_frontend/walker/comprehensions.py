"""List comprehensions and generators. A long one becomes a loop that fills an array; others are unrolled."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, Any

from dataflow.compiler.python.typed import Nature, Typed
from dataflow.numpy_frontend.core.arrays import VIEW_OR_COPY, Array, View, empty
from dataflow.numpy_frontend.core.mixed import types_of
from dataflow.numpy_frontend.core.mixed_lists import MixedItems
from dataflow.numpy_frontend.core.scalars import as_scalar, is_number
from dataflow.numpy_frontend.core.values import EmptyOrFull, Mixed, Series, plain
from dataflow.numpy_frontend.library.sequences import SHORT, as_series, listed
from dataflow.numpy_frontend.operations.elementwise import as_array
from dataflow.numpy_frontend.walker.lists import live_items

if TYPE_CHECKING:
    from dataflow.numpy_frontend.walker.syntax import Walker


def comprehension(walker: Walker, item: ast.expr, clause: ast.comprehension, iterable: Any, node: ast.expr) -> Any:
    b = walker.b

    def element(value: Any) -> Any:
        walker.bind_item(clause.target, plain(value))
        return walker.evaluate(item)

    if isinstance(iterable, EmptyOrFull):
        iterable = iterable.options[1]
    series = None if node in b.decisions.unrolled else as_series(b, iterable)
    if series is None or (series.length.is_constant and series.length.offset <= SHORT):
        return b.made([element(value) for value in live_items(b, iterable, clause.iter)])
    with b.joining(b.scope, (), forks=True) as join, b.nested(), b.loop(series.length) as at:
        found = element(series.item(at))
        sample = found.array if isinstance(found, Series) else found
        items = found.mixed if isinstance(found, Series) else None
        shape = (found.length, *items.inner) if items else sample.shape if isinstance(sample, Array) else ()
        inner = tuple(map(b.simplified, shape))
    if (items or isinstance(found, Mixed)) and not any(map(join.buffers.is_inner, inner)):
        result = MixedItems.allocated(b, items.types if items else types_of(found), (series.length, *inner))
        with b.joining(b.scope, (), forks=True), b.loop(series.length) as at:
            found = element(series.item(at))
            with b.each(inner) as index:
                result.put((at, *index), found.mixed.at(index) if items else found)
        return result.series(series.length)
    if not (is_number(sample) or isinstance(sample, Array)) or any(map(join.buffers.is_inner, inner)):
        b.decisions.unrolled.add(node)
        b.revise(join.start)
    first = sample if isinstance(sample, Array) else as_scalar(sample)
    array = empty(b, first.dtype, (series.length, *inner), name="items")
    with b.joining(b.scope, (), forks=True), b.loop(series.length) as at:
        array.subarray(at).fill(as_array(b, element(series.item(at))).at)
    if isinstance(sample, View) and sample.memory.born < join.start:  # Python's list would hold views
        array.memory.twin, array.memory.write_error = sample.memory, VIEW_OR_COPY
    if isinstance(found, Series):
        return listed(b, array, found.is_weak, found.depth + 1)
    return listed(b, array, isinstance(first, Typed) and first.nature is Nature.WEAK)
