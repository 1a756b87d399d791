"""Parses a statement such as `out[p] += x[p + r] * f[r]`. The text is never evaluated."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from numbers import Integral

from dataflow.compiler.algebra import Poly, TooLargeError, symbols_among, var
from dataflow.compiler.algebra.parse import ExpressionError, excerpt, from_syntax, syntax_tree
from dataflow.compiler.ir.traversal import deep_recursion
from dataflow.compiler.python.expressions import library_name, names_read
from dataflow.compiler.python.functions import FUNCTIONS

_EXTREME_ASSIGNMENT = re.compile(r"(?<=[\]\s])(max|min)\s*=(?!=)")
_EXTREMES = {"max": "maximum", "maximum": "maximum", "min": "minimum", "minimum": "minimum"}
_EXAMPLE = "'out[i] += a[i, j] * x[j]'"
_ENTRY = "entry@"
_LARGEST_COEFFICIENT = 2**61


class NotationError(ExpressionError):
    """A slip in an operation's notation, or in the order or the ranges that go with it."""


@dataclass(frozen=True)
class Access:
    """An operand at affine indices. A scalar has none."""

    operand: str
    index: tuple[Poly, ...]
    spelling: str = field(compare=False)

    def __str__(self) -> str:
        return self.spelling


@dataclass(frozen=True, eq=False)
class Notation:
    text: str
    target: Access
    reduction: str | None
    """ "add", "maximum" or "minimum"; None for an assignment."""
    body: ast.expr
    """Each access in it has become a name, which is a key of `reads`."""
    reads: Mapping[str, Access]
    variables: tuple[str, ...]
    """The indices as they first appear, so those of the output come first."""

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(read.operand for read in self.reads.values()))

    @cached_property
    def kept(self) -> tuple[str, ...]:
        return tuple(name for name in self.variables if name in symbols_among(*self.target.index))

    @cached_property
    def reduced(self) -> tuple[str, ...]:
        return self.variables[len(self.kept) :]

    @property
    def scatters(self) -> bool:
        """Whether several values of the output's own indices may name one element, as in `out[p + r]`."""
        return not {name for at in self.target.index if len(at.symbols) == 1 for name in at.symbols} >= set(self.kept)

    def is_linear_in(self, operand: str) -> bool:
        """Whether it adds up multiples of the operand's entries, so that duplicates need not be summed first."""
        keys = [key for key, read in self.reads.items() if read.operand == operand]
        uses = [node for node in ast.walk(self.body) if isinstance(node, ast.Name) and node.id in keys]
        return self.reduction == "add" and len(uses) == 1 and uses[0] in _factors(self.body)

    def over_entries_of(self, operand: str) -> Notation:
        """With one more index to sum over, along one more axis of the operand."""
        reads = {
            key: replace(read, index=(*read.index, var(_ENTRY))) if read.operand == operand else read
            for key, read in self.reads.items()
        }
        return replace(self, reads=reads, variables=(*self.variables, _ENTRY))

    def error(self, message: str) -> NotationError:
        return NotationError(f"in {excerpt(self.text)}: {message}")

    def checked_order(self, order: Iterable[str]) -> tuple[str, ...]:
        names = tuple(re.findall(r"\w+", order) if isinstance(order, str) else order)
        if isinstance(order, str) and len(names) == 1 < len(self.variables):
            names = tuple(names[0])
        if sorted(map(str, names)) != sorted(self.variables):
            raise self.error(
                f"the order {names} must name each of the indices {', '.join(self.variables)} once, outermost first"
            )
        return tuple(map(str, names))

    def checked_ranges(self, ranges: Mapping[str, int] | None) -> dict[str, int]:
        for name, length in (given := dict(ranges or {})).items():
            if name not in self.variables:
                raise self.error(f"ranges names {name!r}, which is not among the indices {', '.join(self.variables)}")
            if not isinstance(length, Integral) or not 0 <= int(length) <= _LARGEST_COEFFICIENT:
                raise self.error(f"the range of {name} must be the number of its values, up to 2**61, not {length!r}")
        return {name: int(length) for name, length in given.items()}


def _factors(node: ast.expr) -> list[ast.expr]:
    found, pending = [], [node]
    while pending:
        match pending.pop():
            case ast.BinOp(left, ast.Mult(), right):
                pending += left, right
            case ast.BinOp(left, ast.Div(), _) | ast.UnaryOp(ast.USub(), left):
                pending.append(left)
            case factor:
                found.append(factor)
    return found


def coefficient(index: Poly, name: str) -> int:
    return int(index.terms.get((name,), 0))


@lru_cache(maxsize=1 << 10)
def parse(text: str) -> Notation:
    try:
        with deep_recursion():
            notation = _parsed(text)
    except (ExpressionError, TooLargeError) as error:
        raise NotationError(f"in {excerpt(text)}: {error}") from None
    _check(notation)
    return notation


def _parsed(text: str) -> Notation:
    left, reduction, right = _sides(text)
    finder = _Accesses()
    target = finder.access(left)
    finder.visit(tree := ast.Expression(right))
    for name in sorted(names_read(tree.body) - finder.reads.keys() - finder.variables.keys()):
        finder.reads[name] = Access(name, (), name)
    return Notation(" ".join(text.split()), target, reduction, tree.body, finder.reads, tuple(finder.variables))


def _sides(text: str) -> tuple[ast.expr, str | None, ast.expr]:
    if re.match(r"\s*\w+\s*\(", text):
        raise ExpressionError(f"an operand takes its indices in square brackets, as in {_EXAMPLE}")
    extreme = _EXTREME_ASSIGNMENT.search(text)
    python = text if extreme is None else f"{text[: extreme.start()]}={text[extreme.end() :]}"
    module = syntax_tree(" ".join(python.split()), "exec")
    assert isinstance(module, ast.Module)
    match module.body:
        case [ast.Assign([left], right)]:
            return (left, _EXTREMES[extreme[1]], right) if extreme else (left, *_as_update(ast.unparse(left), right))
        case [ast.AugAssign(left, ast.Add(), right)]:
            return left, "add", right
        case [ast.AugAssign(left, ast.Sub(), right)]:
            return left, "add", ast.UnaryOp(ast.USub(), right)
    raise ExpressionError(f"write one statement with =, +=, -=, max= or min=, such as {_EXAMPLE}")


def _as_update(target: str, right: ast.expr) -> tuple[str | None, ast.expr]:
    """`out[i] = max(out[i], e)` and `out[i] = out[i] + e` are reductions too."""
    match right:
        case ast.Call(function, [a, b], []) if (name := library_name(function)) in _EXTREMES:
            reduction = _EXTREMES[name]
        case ast.BinOp(a, ast.Add(), b):
            reduction = "add"
        case _:
            return None, right
    for old, term in ((a, b), (b, a)):
        if ast.unparse(old) == target:
            return reduction, term
    return None, right


class _Accesses(ast.NodeTransformer):
    def __init__(self) -> None:
        self.reads: dict[str, Access] = {}
        self.keys: dict[Access, str] = {}
        self.variables: dict[str, None] = {}

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        read = self.access(node)
        key = self.keys.setdefault(read, read.spelling)
        self.reads.setdefault(key, read)
        return ast.Name(key, ast.Load())

    def visit_Call(self, node: ast.Call) -> ast.AST:
        is_method = isinstance(node.func, ast.Attribute) and node.func.attr in ("conj", "conjugate")
        if library_name(node.func) not in FUNCTIONS and not is_method:
            raise ExpressionError(
                f"{ast.unparse(node.func)!r} is not a function that a body may use. An operand takes square brackets; "
                "docs/tasklets.md lists the functions."
            )
        return self.generic_visit(node)

    def access(self, node: ast.expr) -> Access:
        parts: list[ast.expr] = []
        base, spelling = node, ast.unparse(node)
        while isinstance(base, ast.Subscript):
            parts[:0] = base.slice.elts if isinstance(base.slice, ast.Tuple) else [base.slice]
            base = base.value
        if not isinstance(base, ast.Name):
            raise ExpressionError(f"{excerpt(spelling)} is not an operand with indices, such as 'a[i, j]'")
        return Access(base.id, tuple(self.index(part, spelling) for part in parts), spelling)

    def index(self, node: ast.expr, spelling: str) -> Poly:
        try:
            index = None if any(isinstance(part, ast.Div) for part in ast.walk(node)) else from_syntax(node)
        except ExpressionError:
            index = None
        if index is None or not index.is_plain or index.degree > 1:
            raise ExpressionError(
                f"the index {ast.unparse(node)!r} of {spelling} is not affine. "
                "Write a sum of indices times whole numbers, such as 2*p + r + 1."
            )
        if any(abs(number) > _LARGEST_COEFFICIENT for number in map(int, index.terms.values())):
            raise ExpressionError(f"the index {ast.unparse(node)!r} of {spelling} does not fit in 64 bits")
        names = sorted((part.col_offset, part.id) for part in ast.walk(node) if isinstance(part, ast.Name))
        self.variables.update(dict.fromkeys(name for _, name in names if name in index.symbols))
        return index


def _check(notation: Notation) -> None:
    first_uses: dict[str, Access] = {}
    for access in (notation.target, *notation.reads.values()):
        if access.operand in notation.variables:
            raise notation.error(f"{access.operand!r} is both an operand and an index. Rename one of them.")
        if len((first := first_uses.setdefault(access.operand, access)).index) != len(access.index):
            raise notation.error(f"{first} and {access} give {access.operand!r} different numbers of indices")
    if notation.reduction is None and (notation.reduced or notation.scatters):
        over = ", ".join(notation.reduced or notation.kept)
        raise notation.error(
            f"{notation.target} would be assigned more than once as {over} runs. Reduce with +=, max= or min=."
        )
