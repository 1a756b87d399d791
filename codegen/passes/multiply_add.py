"""Floating-point contraction: decides which multiplications and additions fuse into one, with a single rounding.

Left to the C compiler, that would depend on the code around, and differ between a loop's vectors and its remainder.
So these passes spell out each fused multiply-add, and the C compiler is told to make none of its own.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from codegen import loops
from codegen.expr import Contraction, Expr, Op, Var, leaves, op


def inline_products(block: loops.Block, contract: Contraction) -> loops.Block:
    """Forward substitution: move a named product into the sum that uses it, where it can be fused.

        p = a * b; s = p + c   ->   s = a * b + c

    Legal if any product may contract, this is its only use, and its factors cannot change in between.
    """
    if contract != "any":
        return block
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

    def convert(statement: loops.Statement) -> loops.Block:
        statement = _map_value(statement, inlined)
        match statement:
            case loops.Assign(_, value, "add") if value.dtype.kind == "f":
                return (replace(statement, value=term(value)),)
            case loops.Declare(var, value, False) if var.dtype.kind == "f":
                products.pop(var, None)  # copies of a block declare the same names
                value = term(value)
                is_fixed = not any(isinstance(leaf, loops.Load) or leaf in changing for leaf in leaves(value))
                if _is_product(value) and is_fixed and uses[var] == 2 * declared[var]:
                    products[var] = value
        return (statement,)

    return loops.rewrite(block, convert)


def round_products(block: loops.Block, contract: Contraction) -> loops.Block:
    """Put a barrier around a product that must not be fused. Always legal.

        a * b - c   ->   rounded(a * b) - c

    Only differences need it: beside an `a * b + c`, GCC 12 fuses them despite its flags.
    """
    named = {s.var for s in loops.walk(block) if isinstance(s, loops.Declare) and _is_product(s.value)}

    def guarded(value: Op) -> Expr:
        match value:
            case Op("subtract", (Var() as first, second)) if first in named:
                return op("subtract", op("rounded", first), second)
            case Op("subtract", (first, second)) if contract == "sums" and _is_product(first):
                return op("subtract", op("rounded", first), second)
        return value

    return loops.rewrite(block, lambda statement: [_map_value(statement, guarded)])


def fuse_multiply_adds(block: loops.Block, contract: Contraction) -> loops.Block:
    """FMA formation. Legal where `contract` allows it. It turns reductions into plain assignments, so it comes last.

    a * b + c   ->   fma(a, b, c)          total += a * b   ->   total = fma(a, b, total)
    """

    def convert(statement: loops.Statement) -> loops.Block:
        if contract != "sums":
            statement = loops.map_expressions(statement, lambda value: loops.map_operations(value, _fused))
        # Not a subclass: an atomic addition cannot fuse.
        if type(statement) is loops.Assign and statement.reduction and isinstance(new := statement.new_value, Op):
            return (statement if (fused := _fused(new)) is new else loops.Assign(statement.target, fused),)
        return (statement,)

    return loops.rewrite(block, convert)


def _fused(value: Op) -> Op:
    """As a fused multiply-add, if it is written as `a * b + c`, up to signs and order."""

    def signed(term: Expr) -> Expr:
        return op("negative", term) if value.name == "subtract" else term

    match value:
        case Op("add" | "subtract", (Op("multiply", (a, b)), other)) if value.dtype.kind == "f":
            return Op("fma", (a, b, signed(other)), value.dtype)
        case Op("add" | "subtract", (other, Op("multiply", (a, b)))) if value.dtype.kind == "f":
            return Op("fma", (signed(a), b, other), value.dtype)
    return value


def _is_product(value: Expr) -> bool:
    return isinstance(value, Op) and value.name == "multiply" and value.dtype.kind == "f"


def _map_value(statement: loops.Statement, change: Callable[[Op], Expr]) -> loops.Statement:
    """Applies `change` to each operation of the value that a statement declares or assigns."""
    if isinstance(statement, loops.Declare | loops.Assign) and isinstance(statement.value, Op):
        return replace(statement, value=loops.map_operations(statement.value, change))
    return statement
