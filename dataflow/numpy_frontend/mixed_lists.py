"""Long lists whose numbers differ in type, such as `[0] * n` once NumPy's numbers are assigned to some items."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from codegen.expr import FLOAT64, DType, Expr, integer, op
from dataflow.algebra.poly import Poly
from dataflow.frontend.typed import Type, Typed, literal
from dataflow.ir import nodes as ir
from dataflow.numpy_frontend.arrays import Array, View, cell, computed, empty
from dataflow.numpy_frontend.builder import Builder, Index
from dataflow.numpy_frontend.mixed import as_dtype, tag_of, widest
from dataflow.numpy_frontend.scalars import as_integer
from dataflow.numpy_frontend.values import Choice, Mixed, Series, type_code


class MixedItems:
    """An array of tags, and for each dtype an array of all items cast to it. The optimiser drops the unread ones."""

    def __init__(self, b: Builder, types: Collection[Type], room: Poly) -> None:
        self.b, self.types = b, sorted(types, key=type_code)
        self.tags = empty(b, np.dtype("int8"), (room,), name="types")
        dtypes = dict.fromkeys(kind.dtype for kind in self.types)
        self.columns = {dtype: empty(b, dtype, (room,), name="items") for dtype in dtypes}

    @property
    def arrays(self) -> tuple[View, ...]:
        return self.tags, *self.columns.values()

    def put(self, at: Poly, value: Any) -> None:
        self.tags.put((at,), Typed(ir.Index(tag_of(value))))
        for dtype, column in self.columns.items():
            column.put((at,), Typed(as_dtype(value, dtype)))

    def item(self, at: Poly) -> Mixed:
        options = tuple(Typed(self.columns[kind.dtype].at((at,)).expr, kind.nature) for kind in self.types)
        assert options[-1].type == widest(self.types)
        return Mixed(as_integer(self.b, self.tags.at((at,))), options, options[-1])

    def series(self, length: Poly) -> Series:
        return Series(length, self.item, self.arrays, mixed=self)

    def copy(self, start: Poly, step: Poly, length: Poly) -> Series:
        new = MixedItems(self.b, self.types, length)
        with self.b.each((length,)) as (at,):
            new.put(at, self.item(start + at * step))
        return new.series(length)

    def as_array(self, length: Poly) -> Array | Choice:
        """What `np.array` makes of the first items. Its dtype depends on which types there are among them."""
        b, kinds = self.b, [kind.dtype for kind in self.types]
        subsets = [some for size in range(len(kinds)) for some in combinations(range(len(kinds)), size + 1)]
        outcomes = {sum(1 << n for n in some): np.result_type(*[kinds[n] for n in some]) for some in subsets}
        outcomes[0] = FLOAT64
        if b.proves(length - 1) or b.assumptions.is_non_negative(b.simplified(length - 1)):
            del outcomes[0]
        dtypes = list(dict.fromkeys(outcomes.values()))
        arrays = [computed(b, dtype, (length,), partial(self._element, dtype), cheap=True) for dtype in dtypes]
        if len(arrays) == 1:
            return arrays[0]
        present = cell(b, literal(np.int64(0)), "types")
        with b.each((length,)) as index:
            tag = ir.Index(self.item(*index).tag)
            for n, kind in enumerate(self.types):
                bit = op("where", op("equal", tag, integer(type_code(kind))), integer(1 << n), integer(0))
                present.put((), Typed(bit), "bitwise_or")
        found = present.at(()).expr
        which: Expr = integer(0)
        for bits, dtype in outcomes.items():
            which = op("where", op("equal", found, integer(bits)), integer(dtypes.index(dtype)), which)
        return Choice(as_integer(b, Typed(which)), tuple(arrays))

    def _element(self, dtype: DType, index: Index) -> Typed:
        return self.columns[dtype].at(index) if dtype in self.columns else Typed(as_dtype(self.item(*index), dtype))
