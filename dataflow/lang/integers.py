"""What translating a kernel finds out about its integers, for `symbols.py` to make indices of them."""

from __future__ import annotations

from dataclasses import dataclass, field

from codegen.expr import DType
from dataflow.compiler.ir import nodes as ir
from dataflow.lang.dtypes import I32


@dataclass
class Integers:
    """Symbols, by name."""

    narrow: dict[str, DType] = field(default_factory=dict)
    """Those that fit a type narrower than their 64 bits."""
    subscripts: set[str] = field(default_factory=set)
    """Those that only name an index or a loop's bound. One that overflows is not wrapped, and so raises an error."""
    bounds: dict[str, ir.Origin] = field(default_factory=dict)
    """Of those, the bounds of loops with a 32-bit counter, and where each stands."""


def overflow_message(dtype: DType) -> str:
    remedy = "Compute it as a ti.i64." if dtype == I32 else "Count from 0, and add the start in the loop."
    return f"has a loop with a bound that does not fit in {dtype}. {remedy}"
