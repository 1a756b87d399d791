"""`sorted`, and `min` and `max` with a key."""

import itertools
from typing import Any

import numpy as np

from codegen.expr import INT64, all_of, cast, negated, op
from dataflow.compiler.algebra import Poly
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import non_negative
from dataflow.compiler.python.typed import CodeError, Nature, Typed, literal
from dataflow.numpy_frontend.core.arrays import Array, View, cell, computed, copied, empty
from dataflow.numpy_frontend.core.builder import Builder, Index
from dataflow.numpy_frontend.core.lists import columns_of, copied_items, is_stored_list, listed, recorded, with_arrays
from dataflow.numpy_frontend.core.mixed import is_scalar, types_of
from dataflow.numpy_frontend.core.scalars import as_integer
from dataflow.numpy_frontend.core.table import implements
from dataflow.numpy_frontend.core.trees import parts_of, with_parts
from dataflow.numpy_frontend.core.values import Series, holds_dynamic
from dataflow.numpy_frontend.library.callees import operand
from dataflow.numpy_frontend.operations.elementwise import as_array

_MOST_RANKED = 64
_UNSORTABLE = "sorted takes numbers of one type, or tuples of such, here. Sort the positions with np.argsort."


def _stored(b: Builder, items: Any) -> Series:
    if is_stored_list(items):
        found: Series = items
        return found
    if all(map(is_scalar, items)) and len(types := types_of(*items)) == 1:
        return listed(b, as_array(b, list(items)), types.pop().nature is Nature.WEAK)
    if not isinstance(first := items[0], tuple) or not parts_of(first):
        raise CodeError(_UNSORTABLE)
    if any(type(item) is not type(first) or len(item) != len(first) for item in items):
        raise CodeError(_UNSORTABLE)
    return recorded(with_parts(first, [_stored(b, column) for column in zip(*items, strict=True)]))


@implements(sorted, takes_mixed=True)
def _sorted(b: Builder, iterable: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    if holds_dynamic(reverse):
        raise CodeError("reverse must be known when compiling")
    items = keys = b.call(list, iterable)
    if key is not None:
        keys = b.call(list, b.call(itertools.starmap, key, b.call(zip, items)))
    if isinstance(items, list) and (len(items) < 2 or not holds_dynamic(keys)):
        return [items[at] for at in sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)]
    items, keys = _stored(b, items), _stored(b, keys)
    columns = [column.array for column in columns_of(keys.fields or keys)]
    if isinstance(keys.fields, dict) or any(one is None or one.ndim > 1 or one.dtype.kind == "c" for one in columns):
        raise CodeError(_UNSORTABLE)
    order = _order(b, [copied(b, one) for one in columns if one is not None], bool(reverse))

    def source(index: Index) -> Poly:
        return as_integer(b, order.at(index[:1]))

    def gathered(array: Array) -> View:
        return copied_items(
            b, computed(b, array.dtype, array.shape, lambda index: array.at((source(index), *index[1:])))
        )

    return with_arrays(b, items, gathered)


def _order(b: Builder, keys: list[View], reverse: bool) -> View:
    """The positions in sorted order. A few keys are ranked by counting; many, or any NaN, go to Python."""
    length = keys[0].shape[0]
    order, has_nan = empty(b, INT64, (length,), name="order"), cell(b, literal(np.False_), "has_nan")
    for key in (key for key in keys if key.dtype.kind == "f"):
        with b.each((length,)) as index:
            has_nan.put((), Typed(op("not_equal", key.at(index).expr, key.at(index).expr)), "bitwise_or")
    with b.nested() as ranking, b.loop(length) as at:
        rank = cell(b, literal(np.int64(0)), "rank")
        with b.loop(length) as other:
            rank.put((), _comes_first(keys, other, at, reverse), "add")
        order.put((as_integer(b, rank.at(())),), Typed(ir.Index(at)))
    callee = ir.Callee(f"{__name__}:sort_positions", (("reverse", int(reverse)),))
    call = ir.Call(callee, (operand(order, reads=False, writes=True), *map(operand, keys)))
    is_simple = all_of(non_negative(_MOST_RANKED - length), negated(has_nan.at(()).expr))
    b.emit(ir.Branch(is_simple, tuple(ranking), (call,)))
    return order


def _comes_first(keys: list[View], one: Poly, other: Poly, reverse: bool) -> Typed:
    found = non_negative(other - one - 1)
    for key in reversed(keys):
        left, right = key.at((one,)).expr, key.at((other,)).expr
        found = op("where", op("equal", left, right), found, op("greater" if reverse else "less", left, right))
    return Typed(cast(found, INT64))


def sort_positions(order: np.ndarray, *keys: np.ndarray, reverse: int) -> None:
    """Where a NaN ends up depends on the algorithm, so Python's own sorts those."""
    if any(key.dtype.kind == "f" and np.isnan(key).any() for key in keys):
        rows = keys[0].tolist() if len(keys) == 1 else list(zip(*(key.tolist() for key in keys), strict=True))
        order[:] = sorted(range(len(order)), key=rows.__getitem__, reverse=bool(reverse))
    elif reverse:
        order[::-1] = len(order) - 1 - np.lexsort([key[::-1] for key in reversed(keys)])
    else:
        order[:] = np.lexsort(keys[::-1])
