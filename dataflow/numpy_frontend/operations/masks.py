"""Selecting elements by an array of booleans, and assigning to them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from codegen.expr import INT64
from dataflow.compiler.algebra import Poly
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.typed import Typed, literal
from dataflow.numpy_frontend.core.arrays import Array, Selection, View, cell, computed, copied, empty, stored
from dataflow.numpy_frontend.core.builder import Builder, Index
from dataflow.numpy_frontend.core.scalars import as_integer, is_number
from dataflow.numpy_frontend.operations.elementwise import assign, astype, fitting, where


def _kept(b: Builder, mask: Array) -> View:
    """The mask in memory. Masks with one formula are stored once, so that they are seen to select the same places."""
    if isinstance(mask, View) or mask.formula is None:
        return stored(b, mask)
    if (key := ("mask", mask.formula)) not in b.remembered:
        b.remembered[key] = copied(b, mask, name="mask")
    return b.remembered[key]


def _count(b: Builder, mask: View) -> Poly:
    """How many elements are true. One mask always gets the same symbol, so its selections have one length."""
    if (key := ("count", mask.formula)) not in b.remembered:
        counter = cell(b, literal(np.int64(0)), "count")
        with b.each(mask.shape, mask.order) as index:
            counter.put((), mask.at(index), "add")
        b.remembered[key] = count = as_integer(b, counter.at(()))
        b.assume(count, mask.size - count)
        b.ceilings[str(count)], b.reach[str(count)] = mask.size, (mask.size,)
    return b.remembered[key]


def _compacted(b: Builder, mask: View, dtype: Any, element: Callable[[Index], Typed]) -> View:
    """The elements at which the mask holds. Each is stored, and kept only then, so no branch is mispredicted."""
    count = _count(b, mask)
    result, filled = empty(b, dtype, (count + 1,)), cell(b, literal(np.int64(0)), "filled")
    with b.in_order(mask.shape) as index:
        result.put((as_integer(b, filled.at(())),), element(index))
        filled.put((), mask.at(index), "add")
    return result.remapped((count,), lambda index: index)


def nonzero(b: Builder, mask: Array) -> list[View]:
    """For each axis of an array of booleans, the indices at which it is true."""
    kept = _kept(b, mask)
    return [
        _compacted(b, kept, INT64, lambda index, axis=axis: Typed(ir.Index(index[axis])))  # type: ignore[misc]
        for axis in range(mask.ndim)
    ]


def selected(b: Builder, array: Array, mask: Array) -> Array:
    """`array[mask]`. If only its `selection` is used in the end, the optimiser drops the compaction."""
    kept = _kept(b, mask)
    compact = _compacted(b, kept, array.dtype, array.at)
    as_now = (astype(b, one, one.dtype) for one in (kept, array))  # these notice if their inputs change
    compact.selection = Selection(kept.formula, *as_now)
    return compact


def assigned_under(b: Builder, target: View, mask: Array, value: Any) -> bool:
    """Assigns a number, or what the same mask selected, without moving elements together. False for other values."""
    if is_number(value):
        dense = fitting(b, value, target.dtype, target.shape)
    elif isinstance(value, Array) and value.selection and value.selection.key == _kept(b, mask).formula:
        dense = value.selection.dense
    else:
        return False

    def element(index: Index) -> Typed:
        chosen, old = mask.at(index), target.at(index)
        with b.nested() as steps:
            new = dense.at(index)
        if all(isinstance(step, ir.Let | ir.Load) for step in steps):
            b.block += steps
            return where(chosen, new, old, target.dtype)
        result = cell(b, old)
        with b.when(chosen.expr):  # it may fail where the mask does not hold
            result.put((), dense.at(index))
        return result.at(())

    assign(b, target, computed(b, target.dtype, target.shape, element))
    return True
