"""`einsum`, as a chain of products, mostly of two arrays each."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from codegen.expr import DType
from dataflow.compiler.python.typed import CodeError
from dataflow.numpy_frontend.core.arrays import Array
from dataflow.numpy_frontend.core.builder import Builder
from dataflow.numpy_frontend.library.entries import delivered, entry
from dataflow.numpy_frontend.library.products import Factor, contracted
from dataflow.numpy_frontend.operations.elementwise import as_array, broadcast_shapes, broadcast_to
from dataflow.numpy_frontend.operations.layouts import numpy_order

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


def _labels(term: str, rank: int) -> list[Hashable]:
    """The label of each axis: its letter, or under `...` a negative number that counts from the end."""
    if (parts := _TERM.fullmatch(term)) is None:
        raise ValueError(f"invalid subscripts {term!r} in einstein sum subscripts string")
    before, dots, after = parts.groups()
    if (hidden := rank - len(before + after)) < 0 or (hidden and not dots):
        raise ValueError(f"the subscripts {term!r} do not fit an array of {rank} dimensions")
    return [*before, *range(-hidden, 0), *after]


def _output(term: str | None, inputs: Sequence[Sequence[Hashable]]) -> list[Hashable]:
    counts = Counter(label for labels in inputs for label in labels)
    if term is None:
        term = "..." + "".join(sorted(label for label, n in counts.items() if isinstance(label, str) and n == 1))
    labels = _labels(term, len(term.replace("...", "")) + sum(isinstance(label, int) for label in counts))
    if len(set(labels)) < len(labels) or not counts.keys() >= set(labels):
        raise ValueError(f"each output subscript of {term!r} must appear once, and also in an input")
    return labels


def _relabelled(factor: Factor, labels: Sequence[Hashable]) -> Factor:
    """A view with each label once, in that order. One that was repeated walks the diagonal."""
    shape = [factor.array.shape[factor.labels.index(label)] for label in labels]
    return Factor(factor.array.remapped(shape, lambda at: [at[labels.index(own)] for own in factor.labels]), labels)


def _aligned(b: Builder, factors: list[Factor]) -> list[Factor]:
    """The factors without repeated labels, and with their axes of length 1 broadcast."""
    lengths: dict[Hashable, list[Any]] = {}
    for array, labels in factors:
        for label, size in zip(labels, array.shape, strict=True):
            b.require_same(
                size, array.shape[labels.index(label)], f"the axes {label!r} of one operand differ in length"
            )
            lengths.setdefault(label, []).append((size,))
    sizes = {label: broadcast_shapes(b, *shapes)[0] for label, shapes in lengths.items()}
    plain = [_relabelled(one, list(dict.fromkeys(one.labels))) for one in factors]
    return [Factor(broadcast_to(b, array, [sizes[one] for one in own], checked=True), own) for array, own in plain]


def _needed(factors: list[Factor], group: Sequence[int], output: Sequence[Hashable]) -> list[Hashable]:
    """The labels of some of the factors that the others or the result still need."""
    later = {*output, *(label for at, one in enumerate(factors) if at not in group for label in one.labels)}
    return [label for label in dict.fromkeys(label for at in group for label in factors[at].labels) if label in later]


def _next_group(factors: list[Factor], output: Sequence[Hashable], may_reorder: bool) -> Sequence[int]:
    """The factors to multiply next. In another order than the user's, a product may overflow that would not have."""
    if may_reorder:
        return min(combinations(range(len(factors)), 2), key=lambda pair: len(_needed(factors, pair, output)))
    most = max(len(output), *(len(one.labels) for one in factors))  # no temporary gets more axes than that
    groups = (range(count) for count in range(2, len(factors) + 1))
    return next(group for group in groups if len(_needed(factors, group, output)) <= most)


@entry(np.einsum)
def einsum(
    b: Builder, subscripts: Any, /, *operands: Any, out: Any = None, dtype: DType | None = None, optimize: Any = False
) -> Any:
    """From left to right, or with `optimize` the pair with the fewest axes left first."""
    if not isinstance(subscripts, str):
        raise CodeError("einsum is only supported with its subscripts in a string")
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    arrays: list[Array] = [as_array(b, one) for one in operands]
    if len(terms := given.split(",")) != len(arrays):
        raise ValueError(f"the subscripts {subscripts!r} are for {len(terms)} operands, not for {len(arrays)}")
    factors = [Factor(array, _labels(term, array.ndim)) for term, array in zip(terms, arrays, strict=True)]
    output, factors = _output(wanted if arrow else None, [one.labels for one in factors]), _aligned(b, factors)
    if len(factors) == 1 and len(output) == len(factors[0].labels) and dtype is None:
        return delivered(b, _relabelled(factors[0], output).array, out, "einsum")
    dtype = dtype or np.result_type(*(array.dtype for array in (*arrays, out) if isinstance(array, Array)))
    if not all(np.can_cast(array.dtype, dtype) for array in arrays):
        raise TypeError(f"einsum cannot cast its operands to {dtype} according to the rule 'safe'")
    while len(factors) > 2 and len(group := _next_group(factors, output, bool(optimize))) < len(factors):
        kept = _needed(factors, group, output)
        product = Factor(contracted(b, [factors[at] for at in group], kept, dtype), kept)
        factors = [product, *(one for at, one in enumerate(factors) if at not in group)]
    numpys = partial(np.einsum, subscripts, optimize=optimize)
    order = numpy_order(b, numpys, *arrays) if len(output) > 1 else None
    return delivered(b, contracted(b, factors, output, dtype, order), out, "einsum")
