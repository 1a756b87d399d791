"""Questions about expressions, and changes to them, under the names that DaCe's users call."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import sympy

from dataflow import dtypes
from dataflow.compiler.algebra import Facts, branches, var
from dataflow.compiler.algebra.assumptions import margins
from dataflow.compiler.algebra.parse import FUNCTIONS, syntax_tree
from dataflow.symbolic.conversion import as_fraction, as_integer, to_sympy
from dataflow.symbolic.parsing import evaluate, pystr_to_symbolic
from dataflow.symbolic.printing import symstr
from dataflow.symbolic.symbols import DEFAULT_SYMBOL_TYPE, Symbolic, assumptions_in, symbol, symbols_in


def _on_both(operation: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[[SymExpr, Any], Any]:
    def method(self: SymExpr, other: Any) -> Any:
        others = (other.expr, other.approx) if isinstance(other, SymExpr) else (other, other)
        pairs = zip((self.expr, self.approx), others, strict=True)
        return SymExpr(*(operation(b, a) if reflected else operation(a, b) for a, b in pairs))

    return method


class SymExpr:
    """An expression, with a simpler one that approximates it. Ranges and memlets keep only the exact one."""

    expr: Any
    approx: Any

    def __new__(cls, main_expr: Symbolic, approx_expr: Symbolic = None) -> Any:
        if approx_expr is None:
            return main_expr if isinstance(main_expr, SymExpr) else pystr_to_symbolic(main_expr)
        made = super().__new__(cls)
        made.expr, made.approx = pystr_to_symbolic(main_expr), pystr_to_symbolic(approx_expr)
        return made

    def __getnewargs__(self) -> tuple[Any, Any]:
        return self.expr, self.approx

    def _sympy_(self) -> Any:
        return self.expr

    def subs(self, repldict: Any) -> SymExpr:
        # Given text, sympy would run it.
        pairs = [(pystr_to_symbolic(old), pystr_to_symbolic(new)) for old, new in dict(repldict).items()]
        return SymExpr(self.expr.subs(pairs), self.approx.subs(pairs))

    __add__, __radd__ = _on_both(operator.add), _on_both(operator.add, reflected=True)
    __sub__, __rsub__ = _on_both(operator.sub), _on_both(operator.sub, reflected=True)
    __mul__, __rmul__ = _on_both(operator.mul), _on_both(operator.mul, reflected=True)
    __truediv__, __floordiv__ = _on_both(operator.truediv), _on_both(operator.floordiv)
    __mod__, __pow__ = _on_both(operator.mod), _on_both(operator.pow)

    def __eq__(self, other: object) -> bool:
        return bool(self.expr == (other.expr if isinstance(other, SymExpr) else other))

    def __hash__(self) -> int:
        return hash(self.expr)

    def __repr__(self) -> str:
        return f"{self.expr} (~{self.approx})"


def issymbolic(value: Any, constants: Collection[str] | None = None) -> bool:
    """Whether the value is an expression with a symbol in it, other than those that `constants` names."""
    value = value.expr if isinstance(value, SymExpr) else value
    return isinstance(value, sympy.Basic) and any(str(one) not in (constants or ()) for one in value.free_symbols)


def symlist(values: Any) -> dict[str, Any]:
    """The symbols in an expression, or in a list of them, by name."""
    return {one.name: one for one in symbols_in(values)}


def symtype(expr: Any) -> dtypes.typeclass:
    """The type that all the symbols in an expression have."""
    types = {one.name: one.dtype for one in symbols_in(expr) if isinstance(one, symbol)}
    if len(set(types.values())) > 1:
        raise TypeError(f"{expr} has no one type: {', '.join(f'{name} is {dtype}' for name, dtype in types.items())}")
    return next(iter(types.values()), DEFAULT_SYMBOL_TYPE)


def symbol_name_or_value(val: Any) -> str:
    return str(val)


def simplify(expr: Symbolic) -> Any:
    return sympy.simplify(pystr_to_symbolic(expr))


simplify_ext = simplify


def equalize_symbols(a: Any, b: Any) -> tuple[Any, Any]:
    """The two expressions with one symbol for each name: that of `a`, if it has one."""
    chosen = symlist([b, a])
    a, b = (value.xreplace({one: chosen[one.name] for one in symbols_in(value)}) for value in (a, b))
    return a, b


def equalize_symbol(sym: Any) -> Any:
    return equalize_symbols(sym, sym)[0]


def inequal_symbols(a: Any, b: Any) -> bool:
    """Whether two expressions are not the same, taking symbols of one name as one."""
    if not all(isinstance(value, sympy.Expr | SymExpr) for value in (a, b)):
        return bool(a != b)
    return equal(a, b, is_length=False) is not True


def equal(a: Symbolic, b: Symbolic, is_length: bool = True) -> bool | None:
    """True or False if that is proved, otherwise None. With `is_length`, both are taken to be positive."""
    a, b = equalize_symbols(pystr_to_symbolic(a), pystr_to_symbolic(b))
    try:
        (left, over_left), (right, over_right) = as_fraction(a), as_fraction(b)
    except ValueError:
        over_left = over_right = var("unknown")
    if over_left != 1 or over_right != 1 or not all(one.is_integer for one in symbols_in([a, b])):
        return sympy.simplify(a - b).is_zero
    lengths = [value - 1 for value in (left, right) if is_length and not value.is_constant]
    facts, gap = Facts().given(*margins(assumptions_in([a, b])), *lengths), left - right
    gap *= gap.denominator
    return True if facts.equal(gap, gap * 0) else False if facts.implies(gap - 1) or facts.implies(-gap - 1) else None


def overapproximate(expr: Any) -> Any:
    """A number that the expression never exceeds, if a `Min` in it gives one. Otherwise the expression."""
    if isinstance(expr, list):
        return [overapproximate(item) for item in expr]
    if isinstance(expr, SymExpr):
        return expr.approx
    if not isinstance(expr, sympy.Expr) or not expr.has(sympy.Min, sympy.Max) or (index := as_integer(expr)) is None:
        return expr
    return next((to_sympy(limit) for limit in branches(index, "min") if limit.is_constant), expr)


def resolve_symbol_to_constant(symb: Symbolic, start_sdfg: Any) -> Any:
    """The value of an expression under a graph's constants and those of the graphs around it, or None."""
    if not issymbolic(symb) and not isinstance(symb, str):
        return symb
    values, node = {}, start_sdfg.parent_nsdfg_node
    assigned = {name for edge in start_sdfg.all_transitions() for name in edge.data.assignments}
    for name in symlist(pystr_to_symbolic(symb)):
        value = start_sdfg.constants.get(name)
        if value is None and node is not None and name not in assigned:
            value = resolve_symbol_to_constant(node.symbol_mapping.get(name, name), start_sdfg.parent_sdfg)
        if value is None:
            return None
        values[name] = value
    return values[str(symb)] if str(symb) in values else evaluate(symb, values)


def swalk(expr: Any, enter_functions: bool = False) -> Iterator[Any]:
    """An expression and its parts, outer ones first."""
    yield expr
    if enter_functions or not isinstance(expr, sympy.Indexed | sympy.core.function.AppliedUndef):
        for arg in expr.args:
            yield from swalk(arg, enter_functions)


def contains_sympy_functions(expr: Any) -> bool:
    """Whether the expression reads an array, or calls a function that sympy does not know."""
    return isinstance(expr, sympy.Basic) and bool(expr.has(sympy.Indexed, sympy.core.function.AppliedUndef))


def symbols_in_ast(tree: ast.AST) -> list[str]:
    """The names in a syntax tree, but for those of the functions that it calls."""
    called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    return [node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in called]


def free_symbols_and_functions(expr: Symbolic) -> set[str]:
    """The names of the symbols, the arrays and the user's functions in an expression."""
    tree = syntax_tree(expr if isinstance(expr, str) else symstr(expr))
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    built_in = {name for name in names if name.lower() in (*FUNCTIONS, "floor", "ceiling", "ceil", "sqrt")}
    return (names - built_in) | set(symbols_in_ast(tree))


def symbols_in_code(
    code: str, potential_symbols: Collection[str] | None = None, symbols_to_ignore: Collection[str] | None = None
) -> set[str]:
    """The words in code of any language that could be names."""
    words = set(re.findall(r"\b[^\W\d]\w*", code)).difference(symbols_to_ignore or ())
    return words if potential_symbols is None else words.intersection(potential_symbols)


def safe_replace(
    mapping: Mapping[Any, Any], replace_callback: Callable[[dict[str, str]], None], value_as_string: bool = False
) -> None:
    """Replace names all at once, as in `{M: N, N: M}`, through a callback that replaces them one after another."""
    changed = {str(old): str(new) for old, new in mapping.items() if str(old) != str(new)}
    if changed:
        replace_callback({old: f"__replacing_{old}" for old in changed})
        replace_callback({f"__replacing_{old}": new for old, new in changed.items()})
