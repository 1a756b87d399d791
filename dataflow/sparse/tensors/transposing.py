"""Puts the entries of a large tensor in another order of axes, with compiled counting sorts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from codegen.expr import INT64, Const, DType, Expr
from dataflow.compiler.algebra.poly import ONE, Poly, var
from dataflow.compiler.algebra.span import Span
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.emitter import Emitter
from dataflow.compiler.python.typed import Typed
from dataflow.runtime.build import compiled
from dataflow.sparse.tensors import packing
from dataflow.sparse.tensors.formats import Format
from dataflow.sparse.tensors.packing import Arrays, Columns

_WORTH_COMPILING = 1 << 17
_KEYS_PER_ENTRY = 4


def transposed(
    columns: Columns, values: np.ndarray, shape: Sequence[int], axes: Sequence[int], format: Format
) -> Arrays | None:
    """Takes a column for each axis, sorted by `axes` and without duplicates. None where a plain sort is the better."""
    new = format.axes
    moved = next(count for count in range(len(new) + 1) if [a for a in axes if a in new[count:]] == list(new[count:]))
    if (
        len(values) < _WORTH_COMPILING
        or not moved
        or max(shape[a] for a in new[:moved]) > _KEYS_PER_ENTRY * len(values)
    ):
        return None
    levels = [columns[axis].astype(format.index_dtype, copy=False) for axis in new]
    for level in reversed(range(moved)):
        starts, (*levels, values) = _by_key(levels.pop(level), shape[new[level]], [*levels, values])
        if format.levels == ("dense", "compressed"):
            return {"positions1": starts, "coordinates1": levels[0], "values": values}
        levels.insert(level, np.repeat(np.arange(len(starts) - 1, dtype=starts.dtype), np.diff(starts)))
    return packing.packed(levels, values, [shape[axis] for axis in new], format)


def _by_key(keys: np.ndarray, size: int, arrays: Sequence[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Where each key's entries start, and the arrays in that order. It is stable."""
    starts, results = np.zeros(size + 2, keys.dtype), [np.empty(len(keys), array.dtype) for array in arrays]
    _sorter(keys.dtype, *(array.dtype for array in arrays))(keys, starts, *arrays, *results)
    return starts[:-1], results


@cache
def _sorter(index_dtype: DType, *dtypes: DType) -> Callable[..., None]:
    emitter, entries, size = Emitter(), var("entries"), var("size")
    kinds = {"keys": (index_dtype, entries), "starts": (index_dtype, size + 2)}
    kinds |= {f"{role}{at}": (dtype, entries) for role in ("source", "result") for at, dtype in enumerate(dtypes)}
    arguments = tuple(ir.Container(emitter.fresh(name), dtype, (n,), (ONE,)) for name, (dtype, n) in kinds.items())
    emitter.containers.update((container.name, container) for container in arguments)

    def read(name: str, index: Poly) -> Expr:
        return emitter.load("item", ir.Element(name, (index,))).expr

    def index(name: str, at: Poly) -> Poly:
        return emitter.index(Typed(read(name, at)), "a position")

    def add(at: Poly, amount: Expr) -> None:
        emitter.emit(ir.Store(ir.Element("starts", (at,)), amount, "add"))

    # Counted two places on, a key's start comes to lie one place on, and handing out positions moves it into its own.
    with emitter.nested() as block:
        with emitter.counted("counted", Span.of_size(entries)) as entry:
            add(index("keys", entry) + 2, Const(1, index_dtype))
        with emitter.counted("key", Span.of_size(size)) as key:
            add(key + 2, read("starts", key + 1))
        with emitter.counted("entry", Span.of_size(entries)) as entry:
            position = index("starts", slot := index("keys", entry) + 1)
            add(slot, Const(1, index_dtype))
            for at in range(len(dtypes)):
                emitter.emit(ir.Store(ir.Element(f"result{at}", (position,)), read(f"source{at}", entry)))
    body = (ir.Region("sparse", tuple(block), ir.Origin("the transposition of a sparse operand")),)
    return compiled(ir.Program("transpose", arguments, (("entries", INT64), ("size", INT64)), body), list(kinds))
