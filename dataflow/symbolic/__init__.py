"""Symbols and expressions as users see them, in sympy."""

# ruff: noqa: F401
from dataflow.symbolic.conversion import symbol_types, to_index, to_sympy
from dataflow.symbolic.counts import readable
from dataflow.symbolic.parsing import evaluate, int_ceil, int_floor, pystr_to_symbolic
from dataflow.symbolic.printing import symstr
from dataflow.symbolic.rounding import ceil_log
from dataflow.symbolic.symbols import DEFAULT_SYMBOL_TYPE, Symbolic, assumptions_in, symbol, with_assumptions
from dataflow.symbolic.tools import (
    SymExpr,
    contains_sympy_functions,
    equal,
    equalize_symbol,
    equalize_symbols,
    free_symbols_and_functions,
    inequal_symbols,
    issymbolic,
    overapproximate,
    resolve_symbol_to_constant,
    safe_replace,
    simplify,
    simplify_ext,
    swalk,
    symbol_name_or_value,
    symbols_in_ast,
    symbols_in_code,
    symlist,
    symtype,
)

SymbolicType = Symbolic

__all__ = [
    "SymExpr", "ceil_log", "contains_sympy_functions", "equal", "equalize_symbol", "equalize_symbols", "evaluate",
    "free_symbols_and_functions", "inequal_symbols", "int_ceil", "int_floor", "issymbolic", "overapproximate",
    "pystr_to_symbolic", "resolve_symbol_to_constant", "safe_replace", "simplify", "simplify_ext", "swalk", "symbol",
    "symbol_name_or_value", "symbols_in_ast", "symbols_in_code", "symlist", "symstr", "symtype",
]  # fmt: skip
