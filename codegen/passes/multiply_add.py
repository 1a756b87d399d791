"""Fused multiply-adds, which the source spells out.

Left to the C compiler, they would depend on the code around, and differ between a loop's vectors and its remainder.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from codegen import loops
from codegen.c_operations import c_type
from codegen.expr import DType, Expr, Op, Var, leaves, op

Contraction = Literal["any", "expressions", "sums"]
"""Which products may skip their rounding before an addition: any that nothing else uses, those written as `a * b + c`
in one expression, or only those that a reduction adds to its total."""

_HELPER = """\
static inline {T} {name}({T} a, {T} b, {T} c) {{
#if defined __FP_FAST_FMA || defined __FMA__ || defined __ARM_FEATURE_FMA
  return __builtin_fma{F}(a, b, c);
#else
  return a * b + c;
#endif
}}"""


def helper(name: str, dtype: DType) -> str:
    return _HELPER.format(name=name, T=c_type(dtype), F="f" * (dtype.itemsize == 4))


def terms_of(value: Op) -> tuple[Expr, Expr, Expr] | None:
    """`(a, b, c)` if the value is written as `a * b + c`, up to signs and order."""
    if value.name not in ("add", "subtract") or value.dtype.kind != "f":
        return None

    def signed(term: Expr) -> Expr:
        return op("negative", term) if value.name == "subtract" else term

    match value.args:
        case Op("multiply", (a, b)), other:
            return a, b, signed(other)
        case other, Op("multiply", (a, b)):
            return signed(a), b, other
    return None


def inline_products(block: loops.Block) -> loops.Block:
    """Moves each named product that is used once into the sum that uses it, where `terms_of` can see it."""
    statements = list(loops.walk(block))
    uses = Counter(item for statement in statements for item in loops.names_in(statement))
    declared = Counter(s.var for s in statements if isinstance(s, loops.Declare))
    changing = {s.var for s in statements if isinstance(s, loops.Declare) and s.mutable}
    products: dict[Expr, Expr] = {}

    def term(value: Expr) -> Expr:
        match value:
            case Op("negative", (inner,)) if isinstance(product := term(inner), Op) and product.name == "multiply":
                return op("multiply", op("negative", product.args[0]), product.args[1])
        return products.get(value, value) if isinstance(value, Var) else value

    def inlined(value: Op) -> Expr:
        is_sum = value.name in ("add", "subtract") and value.dtype.kind == "f"
        return replace(value, args=tuple(map(term, value.args))) if is_sum else value

    def convert(statement: loops.Statement) -> loops.Statement:
        statement = _with_operations(statement, inlined)
        match statement:
            case loops.Assign(_, value, "add") if value.dtype.kind == "f":
                return replace(statement, value=term(value))
            case loops.Declare(var, value, False) if var.dtype.kind == "f":
                products.pop(var, None)  # copies of a block declare the same names
                value = term(value)
                is_fixed = not any(isinstance(leaf, loops.Load) or leaf in changing for leaf in leaves(value))
                if _is_product(value) and is_fixed and uses[var] == 2 * declared[var]:
                    products[var] = value
        return loops.map_blocks(statement, lambda inner: tuple(map(convert, inner)))

    return tuple(map(convert, block))


def round_products(block: loops.Block, contract: Contraction) -> loops.Block:
    """Guards each `a * b - c` that is not to be fused. Beside an `a * b + c`, GCC 12 fuses it despite its flags."""
    named = {s.var for s in loops.walk(block) if isinstance(s, loops.Declare) and _is_product(s.value)}

    def guarded(value: Op) -> Expr:
        match value:
            case Op("subtract", (Var() as first, second)) if first in named:
                return op("subtract", op("rounded", first), second)
            case Op("subtract", (first, second)) if contract == "sums" and _is_product(first):
                return op("subtract", op("rounded", first), second)
        return value

    def convert(statement: loops.Statement) -> loops.Statement:
        return loops.map_blocks(_with_operations(statement, guarded), lambda inner: tuple(map(convert, inner)))

    return tuple(map(convert, block))


def _is_product(value: Expr) -> bool:
    return isinstance(value, Op) and value.name == "multiply" and value.dtype.kind == "f"


def _with_operations(statement: loops.Statement, change: Callable[[Op], Expr]) -> loops.Statement:
    """With `change` applied to each operation of the value that it declares or assigns, from the inside out."""

    def convert(value: Expr) -> Expr:
        return change(Op(value.name, tuple(map(convert, value.args)), value.dtype)) if isinstance(value, Op) else value

    if isinstance(statement, loops.Declare | loops.Assign) and isinstance(statement.value, Op):
        return replace(statement, value=convert(statement.value))
    return statement
