"""Interval arithmetic: the least and the greatest value that an integer operation can give."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from codegen.expr import DType

_UNBOUNDED = 1 << 256
"""Stands for any larger number, so that powers stay cheap to bound."""


class Range(NamedTuple):
    """From `least` up to and including `most`."""

    least: int
    most: int

    @property
    def magnitude(self) -> int:
        return max(-self.least, self.most)

    def is_within(self, other: Range) -> bool:
        return other.least <= self.least and self.most <= other.most

    def clamped(self, limits: Range) -> Range:
        return Range(*(min(max(end, limits.least), limits.most) for end in self))


@cache
def range_of(dtype: DType) -> Range:
    """Of a bool or an integer type. Other types have no bound."""
    if dtype.kind in "iu":
        return Range(int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    return Range(0, 1) if dtype.kind == "b" else Range(-_UNBOUNDED, _UNBOUNDED)


def result_range(name: str, operands: list[Range]) -> Range:
    """Of the exact result, before any wrapping. As in the generated code, a division by zero gives 0."""
    a, b = operands[0], operands[-1]
    match name:
        case "cast" | "positive":
            return a
        case "negative":
            return Range(-a.most, -a.least)
        case "absolute":
            return Range(0, a.magnitude)
        case "add":
            return Range(a.least + b.least, a.most + b.most)
        case "subtract":
            return Range(a.least - b.most, a.most - b.least)
        case "multiply":
            return _hull(*(x * y for x in a for y in b))
        case "minimum":
            return Range(min(a.least, b.least), min(a.most, b.most))
        case "maximum":
            return Range(max(a.least, b.least), max(a.most, b.most))
        case "where":
            return _hull(*operands[1], *b)
        case "floor_divide" if b.least > 0:
            return _hull(*(x // y for x in a for y in b))
        case "floor_divide":
            return _hull(0, *a) if b.least == 0 else _hull(*a, -a.least, -a.most)
        case "remainder":
            return Range(min(0, b.least + 1), max(0, b.most - 1))
        case "bitwise_and" if a.least >= 0 or b.least >= 0:
            return Range(0, min(one.most for one in operands if one.least >= 0))
        case "right_shift" if 0 <= b.least <= b.most < 64:
            return _hull(*(x >> y for x in a for y in b))
        case "power":
            most = min(_UNBOUNDED, max(1, a.magnitude) ** min(max(0, b.most), 256))
            return Range(1 if a.least > 0 else 0 if a.least == 0 else -most, most)
    return Range(-_UNBOUNDED, _UNBOUNDED)


def _hull(*values: int) -> Range:
    return Range(min(values), max(values))
