"""Index expressions and slices from text. The text is parsed, never evaluated."""

import ast
import operator
import warnings
from collections.abc import Callable
from functools import lru_cache

from dataflow.compiler.algebra import poly
from dataflow.compiler.algebra.poly import ONE, Poly
from dataflow.compiler.algebra.span import Span

MAX_EXPRESSION_LENGTH = 100_000
MAX_EXPRESSION_DEPTH = 500
MAX_EXPRESSION_TERMS = 2000


class ExpressionError(ValueError, SyntaxError):
    """Text that is not an expression of the kind needed."""

    __str__ = ValueError.__str__


_BINARY: dict[type, Callable[[Poly, Poly], Poly]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: poly.floordiv,
    ast.FloorDiv: poly.floordiv,
    ast.Mod: poly.mod,
    ast.Pow: poly.power,
    ast.LShift: lambda value, bits: value * poly.power(poly.as_poly(2), bits),
    ast.RShift: lambda value, bits: value // poly.power(poly.as_poly(2), bits),
}
FUNCTIONS: dict[str, tuple[int | None, Callable[..., Poly]]] = {
    "min": (None, poly.minimum),
    "max": (None, poly.maximum),
    "abs": (1, poly.absolute),
    "mod": (2, poly.mod),
    "int_floor": (2, poly.floordiv),
    "int_ceil": (2, poly.ceildiv),
    "ceil_log": (2, poly.ceil_log),
}
"""By lower-case name: the number of arguments, if it is fixed, and the meaning."""


def excerpt(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:77] + "...")


def syntax_tree(text: str, mode: str = "eval") -> ast.AST:
    """Python's syntax tree for `text`, within limits that keep every later walk over it safe."""
    if len(text) > MAX_EXPRESSION_LENGTH:
        raise ExpressionError(f"{excerpt(text)} is longer than the limit of {MAX_EXPRESSION_LENGTH} characters")
    too_deep = ExpressionError(f"{excerpt(text)} is nested more than {MAX_EXPRESSION_DEPTH} deep; split it up")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text.strip(), mode=mode)
    except (SyntaxError, ValueError) as error:
        line = f" in line {error.lineno}" if isinstance(error, SyntaxError) and "\n" in text.strip() else ""
        raise ExpressionError(f"{excerpt(text)} is not valid Python: {error.args[0]}{line}") from None
    except (RecursionError, MemoryError):
        raise too_deep from None
    level: list[ast.AST] = [tree] if len(text) > MAX_EXPRESSION_DEPTH else []
    for _ in range(MAX_EXPRESSION_DEPTH):
        if not (level := [child for node in level for child in ast.iter_child_nodes(node)]):
            return tree
    raise too_deep


def from_syntax(node: ast.AST) -> Poly:
    match node:
        case ast.Expression(body):
            return from_syntax(body)
        case ast.Constant(int(value)) if value.bit_length() <= poly.MAX_INTEGER_BITS:
            return poly.as_poly(int(value))
        case ast.Constant(float(value)) if value.is_integer():
            return poly.as_poly(int(value))
        case ast.Call(ast.Name("int"), [argument], []) if ast.unparse(argument).lstrip("-").isdecimal():
            return from_syntax(argument)
        case ast.Name(name):
            return poly.var(name)
        case ast.UnaryOp(ast.USub(), operand):
            return -from_syntax(operand)
        case ast.UnaryOp(ast.UAdd(), operand):
            return from_syntax(operand)
        case ast.BinOp(left, op, right) if type(op) in _BINARY:
            result = _BINARY[type(op)](from_syntax(left), from_syntax(right))
            if len(result.terms) > MAX_EXPRESSION_TERMS:
                raise poly.TooLargeError(f"the expression expands to more than {MAX_EXPRESSION_TERMS} terms")
            return result
        case ast.Subscript(ast.Name(name), index):
            return poly.element(name, *map(from_syntax, index.elts if isinstance(index, ast.Tuple) else [index]))
        case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("math"), name), args, []) if args:
            if name in ("floor", "ceil", "ceiling") and len(args) == 1:
                return (poly.floordiv if name == "floor" else poly.ceildiv)(*_fraction(args[0]))
            count, function = FUNCTIONS.get(name.lower(), (0, poly.minimum))
            if count in (None, len(args)):
                return function(*map(from_syntax, args))
    raise ExpressionError(
        f"{excerpt(ast.unparse(node))} is not an integer expression. "
        "Use integers, symbols, + - * / // % ** << >>, min, max, abs, floor and ceiling, "
        "or compute the index in a tasklet."
    )


def _fraction(node: ast.expr) -> tuple[Poly, Poly]:
    """Numerator and denominator of the argument of `floor` or `ceiling`, inside which `/` does not round."""
    match node:
        case ast.UnaryOp(ast.USub(), operand):
            a, b = _fraction(operand)
            return -a, b
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() as op, right):
            (a, b), (c, d) = _fraction(left), _fraction(right)
            if isinstance(op, ast.Mult):
                return a * c, b * d
            if isinstance(op, ast.Div):
                return a * d, b * c
            return _BINARY[type(op)](a * d, c * b), b * d
    return from_syntax(node), ONE


@lru_cache(maxsize=1 << 14)
def parse_index(text: str) -> Poly:
    text = text.strip()
    if text.isascii() and text.isdigit() and len(text) < 100:
        return poly.as_poly(int(text))
    return from_syntax(syntax_tree(text))


def split_outside_brackets(text: str, separator: str) -> list[str]:
    parts, depth, start = [], 0, 0
    for position, character in enumerate(text):
        depth += (character in "([") - (character in ")]")
        if character == separator and depth == 0:
            parts.append(text[start:position])
            start = position + 1
    return [*parts, text[start:]]


@lru_cache(maxsize=1 << 14)
def parse_spans(text: str) -> tuple[Span, ...]:
    """`"0:N, i, 0:M:2"` as one span for each dimension."""
    return tuple(_parse_span(part, text) for part in split_outside_brackets(text, ","))


def _parse_span(text: str, whole: str) -> Span:
    parts = split_outside_brackets(text, ":")
    if len(parts) > 4 or not all(part.strip() for part in parts):
        raise ExpressionError(
            f"{excerpt(whole)} is not a subset. Write each dimension as an index, start:stop or start:stop:step, "
            "with both ends given, as in '0:N, i'."
        )
    bounds = [parse_index(part) for part in parts]
    if len(bounds) > 2 and bounds[2] == 0:
        raise ExpressionError(f"{excerpt(whole)} has a step of zero")
    return Span.point(bounds[0]) if len(bounds) == 1 else Span.of_slice(*bounds)
