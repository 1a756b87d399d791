"""Lists whose numbers differ in type, such as `[0] * n` once NumPy's numbers are assigned to some items."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from codegen.expr import FLOAT64, TRUE, DType, Expr, all_of, folded, integer, negated
from dataflow.compiler.algebra import Poly, multiplied
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import equal
from dataflow.compiler.python.typed import Type, Typed, literal
from dataflow.numpy_frontend.core.arrays import Array, View, cell, computed, empty
from dataflow.numpy_frontend.core.builder import Builder, Index, Shape
from dataflow.numpy_frontend.core.mixed import as_dtype, first_that_holds, is_scalar, options_of, tag_of
from dataflow.numpy_frontend.core.scalars import as_integer
from dataflow.numpy_frontend.core.trees import leaves_of, mapped, parts_of, with_parts
from dataflow.numpy_frontend.core.values import Fork, Mixed, Series, plain, type_code


@dataclass(frozen=True)
class MixedItems:
    """An array of tags, and for each dtype an array of all items cast to it. The optimiser drops the unread ones.

    With several axes, it is a list of lists.
    """

    b: Builder
    types: list[Type]
    tags: View
    columns: dict[DType, View]

    @staticmethod
    def allocated(b: Builder, types: Collection[Type], shape: Shape) -> MixedItems:
        ordered = sorted(types, key=type_code)
        columns = {dtype: empty(b, dtype, shape, name="items") for dtype in dict.fromkeys(t.dtype for t in ordered)}
        return MixedItems(b, ordered, empty(b, np.dtype("int8"), shape, name="types"), columns)

    @property
    def arrays(self) -> tuple[View, ...]:
        return self.tags, *self.columns.values()

    @property
    def inner(self) -> Shape:
        return self.tags.shape[1:]

    def put(self, index: Sequence[Poly], value: Any) -> None:
        self.tags.put(index, Typed(ir.Index(tag_of(value))))
        for dtype, column in self.columns.items():
            column.put(index, Typed(as_dtype(value, dtype)))

    def at(self, index: Sequence[Poly]) -> Mixed:
        options = tuple(Typed(self.columns[kind.dtype].at(index).expr, kind.nature) for kind in self.types)
        return Mixed(as_integer(self.b, self.tags.at(index)), options, options[-1])

    def item(self, at: Poly) -> Mixed | Series:
        if not self.inner:
            return self.at((at,))
        tags, *columns = (array.subarray(at) for array in self.arrays)
        return MixedItems(self.b, self.types, tags, dict(zip(self.columns, columns, strict=True))).series(self.inner[0])

    def series(self, length: Poly) -> Series:
        return Series(length, self.item, self.arrays, mixed=self)

    def copy(self, start: Poly, step: Poly, length: Poly) -> Series:
        new = MixedItems.allocated(self.b, self.types, shape := (length, *self.inner))
        with self.b.each(shape) as (at, *rest):
            new.put((at, *rest), self.at((start + at * step, *rest)))
        return new.series(length)

    def element(self, dtype: DType, index: Index) -> Typed:
        return self.columns[dtype].at(index) if dtype in self.columns else Typed(as_dtype(self.at(index), dtype))

    def cast(self, dtype: DType, length: Poly) -> Array:
        return computed(self.b, dtype, (length, *self.inner), partial(self.element, dtype), cheap=True)

    def dtypes_among(self, length: Poly) -> dict[DType, Expr]:
        """For each dtype, whether one of the first items has it."""
        b, shape = self.b, (length, *self.inner)
        if len(self.columns) == 1:
            size = b.simplified(multiplied(shape))
            return dict.fromkeys(self.columns, TRUE if b.holds(size - 1) else negated(equal(size, 0)))
        found = {dtype: cell(b, literal(np.False_), "found") for dtype in self.columns}
        with b.each(shape) as index:
            for dtype, holds in _dtypes_of(b, self.at(index)).items():
                found[dtype].put((), Typed(holds), "bitwise_or")
        return {dtype: flag.at(()).expr for dtype, flag in found.items()}


def is_mixed_list(value: Any) -> bool:
    return isinstance(value, Series) and value.mixed is not None


def _dtypes_of(b: Builder, *leaves: Any) -> dict[DType, Expr]:
    """For each dtype that some number among them may have, whether one has."""
    tests: dict[DType, list[Expr]] = {}
    for leaf in leaves:
        if is_mixed_list(leaf):
            pairs = list(leaf.mixed.dtypes_among(leaf.length).items())
        else:
            is_sure = len({option.dtype for option in options_of(leaf)}) == 1
            pairs = [(one.dtype, TRUE if is_sure else equal(tag_of(leaf), tag_of(one))) for one in options_of(leaf)]
        for dtype, test in pairs:
            tests.setdefault(dtype, []).append(test)
    return {dtype: TRUE if TRUE in some else folded("logical_or", some) for dtype, some in tests.items()}


def with_one_dtype(b: Builder, value: Any) -> Any:
    """With the numbers of each list cast as `np.array` would. Where that depends on the run, the list is a `Choice`."""
    leaves = list(leaves_of(value))
    if not any(map(is_mixed_list, leaves)) and sum(isinstance(leaf, Mixed) for leaf in leaves) < 2:
        return value
    if not all(is_scalar(leaf) or is_mixed_list(leaf) for leaf in leaves):
        return with_parts(value, [with_one_dtype(b, part) for part in parts_of(value) or ()])

    def cast(dtype: DType, leaf: Any) -> Any:
        if not is_mixed_list(leaf):
            return plain(Typed(as_dtype(leaf, dtype)))
        return leaf.mixed.cast(dtype, leaf.length)

    present = _dtypes_of(b, *leaves)
    sure = [dtype for dtype, test in present.items() if test == TRUE]
    unsure = [dtype for dtype in present if dtype not in sure]
    outcomes: list[tuple[Expr, DType]] = []  # the first that holds counts
    for size in range(len(unsure), -1 if sure or any(map(is_mixed_list, leaves)) else 0, -1):
        for some in combinations(unsure, size):
            outcomes.append((all_of(*(present[one] for one in some)), np.result_type(*[*sure, *some] or [FLOAT64])))
    dtypes = list(dict.fromkeys(dtype for _, dtype in outcomes))
    if b.as_graph or len(dtypes) == 1:
        return mapped(value, partial(cast, dtypes[0]))
    which = first_that_holds([test for test, _ in outcomes], [integer(dtypes.index(dtype)) for _, dtype in outcomes])
    return Fork(as_integer(b, Typed(which)), tuple(mapped(value, partial(cast, dtype)) for dtype in dtypes))
