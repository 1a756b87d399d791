"""What an edge between two states carries."""

import ast
import copy
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from dataflow import dtypes
from dataflow.attributes import Converted, Strict
from dataflow.compiler.algebra.parse import syntax_tree
from dataflow.compiler.python.expressions import library_name, names_read
from dataflow.dtypes import typeclass
from dataflow.memlet import Memlet
from dataflow.properties import CodeBlock
from dataflow.symbolic import pystr_to_symbolic
from dataflow.symbolic.printing import source_of


def python_text(value: Any) -> str:
    """A condition or a value, given as text, a number or sympy, as the text of a Python expression."""
    return CodeBlock(value).as_string if isinstance(value, ast.AST | list) else source_of(value)


@lru_cache(maxsize=1 << 12)
def expression(text: str) -> ast.expr:
    tree = syntax_tree(text)
    assert isinstance(tree, ast.Expression)
    return tree.body


def substituted(text: str, values: Mapping[str, str], targets: bool = False) -> str:
    """Python code with expressions in the place of some variables. With `targets`, assigned names are renamed too."""
    if values.keys().isdisjoint(re.findall(r"\w+", text)):
        return text
    return ast.unparse(_Substitution(values, targets).visit(copy.deepcopy(syntax_tree(text, "exec"))))


class _Substitution(ast.NodeTransformer):
    def __init__(self, values: Mapping[str, str], targets: bool) -> None:
        self.values, self.targets = values, targets

    def visit_Name(self, node: ast.Name) -> ast.expr:
        new = self.values.get(node.id, node.id)
        return expression(new) if isinstance(node.ctx, ast.Load) or (self.targets and new.isidentifier()) else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        function = node.func if library_name(node.func) else self.visit(node.func)
        return ast.Call(function, list(map(self.visit, node.args)), list(map(self.visit, node.keywords)))

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        own = {arg.arg for arg in node.args.args}
        values = {name: self.values[name] for name in names_read(node.body) & self.values.keys() - own}
        for taken in own.intersection(name for text in values.values() for name in names_read(expression(text))):
            raise ValueError(f"{ast.unparse(node)!r} has its own {taken!r}. Rename that argument first.")
        return ast.Lambda(node.args, _Substitution(values, False).visit(node.body))


def _type_of(tree: ast.expr, types: Mapping[str, typeclass]) -> typeclass:
    """The type of an assigned value, as far as its names and numbers tell."""
    if isinstance(tree, ast.Compare) or (isinstance(tree, ast.UnaryOp) and isinstance(tree.op, ast.Not)):
        return dtypes.bool_
    parts = list(ast.walk(tree))
    indices = {inner for part in parts if isinstance(part, ast.Subscript) for inner in ast.walk(part.slice)}
    parts = [part for part in parts if part not in indices]
    named = [types[part.id].dtype for part in parts if isinstance(part, ast.Name) and part.id in types]
    numbers: list[Any] = [
        part.value for part in parts if isinstance(part, ast.Constant) and not isinstance(part.value, str)
    ]
    numbers += [1.0 for part in parts if isinstance(part, ast.Div)]
    return typeclass(np.result_type(*named, *numbers, False))


def _condition(value: Any) -> CodeBlock:
    return CodeBlock(("" if value is None else python_text(value)) or "1")


class InterstateEdge(Strict):
    """Taken if its condition holds; its assignments then happen. None of them may read what an earlier one sets."""

    condition = Converted(_condition)

    def __init__(self, condition: Any = None, assignments: Mapping[Any, Any] | None = None) -> None:
        self.condition = condition
        self.assignments = {str(name): python_text(value) for name, value in (assignments or {}).items()}

    def is_unconditional(self) -> bool:
        return self.condition.as_string in ("1", "True")

    def condition_sympy(self) -> Any:
        return pystr_to_symbolic(self.condition.as_string)

    @property
    def free_symbols(self) -> set[str]:
        """The names that the condition and the assigned values read."""
        texts = map(python_text, (self.condition, *self.assignments.values()))
        return set().union(*(names_read(expression(text)) for text in texts))

    def read_symbols(self) -> set[str]:
        return self.free_symbols

    def used_symbols(self, all_symbols: bool = True) -> set[str]:
        return self.free_symbols

    def get_read_memlets(self, arrays: Mapping[str, Any]) -> list[Memlet]:
        """A memlet for each place where it reads one of these containers."""
        texts = map(python_text, (self.condition, *self.assignments.values()))
        parts = [part for text in texts for part in ast.walk(expression(text))]
        indexed = {part.value: part for part in parts if isinstance(part, ast.Subscript)}
        names = [part for part in parts if isinstance(part, ast.Name) and part.id in arrays]
        return [
            Memlet(ast.unparse(indexed[name])) if name in indexed else Memlet.from_array(name.id, arrays[name.id])
            for name in names
        ]

    def new_symbols(self, sdfg: Any, symbols: Mapping[str, typeclass]) -> dict[str, typeclass]:
        """The symbols that it assigns, each with the type of its value."""
        types = {**symbols, **{name: one.dtype for name, one in getattr(sdfg, "arrays", {}).items()}}
        values = {name: expression(python_text(value)) for name, value in self.assignments.items()}
        return {
            name: _type_of(tree, dict.fromkeys(names_read(tree), dtypes.int64) | types) for name, tree in values.items()
        }

    def replace(self, name: Any, new_name: Any, replace_keys: bool = True) -> None:
        self.replace_dict({name: new_name}, replace_keys)

    def replace_dict(self, repl: Mapping[Any, Any], replace_keys: bool = True) -> None:
        """Replace names, all at once. With `replace_keys`, the symbols that it assigns are renamed too."""
        values = {str(name): python_text(value) for name, value in repl.items()}
        keys = {name: new for name, new in values.items() if replace_keys and new.isidentifier()}
        self.condition = substituted(self.condition.as_string, values)
        self.assignments = {
            keys.get(name, name): substituted(python_text(value), values) for name, value in self.assignments.items()
        }

    @property
    def label(self) -> str:
        """As DaCe writes it, for scripts that tell edges apart by it: `(not (i < N)); i=(i + 1),j=0`."""
        condition = "" if self.is_unconditional() else _bracketed(self.condition)
        assignments = ",".join(f"{name}={_bracketed(value)}" for name, value in self.assignments.items())
        return "; ".join(filter(None, [condition, assignments]))

    def __repr__(self) -> str:
        parts = [f"{name} = {value}" for name, value in self.assignments.items()]
        return f"InterstateEdge({'; '.join(parts if self.is_unconditional() else [str(self.condition), *parts])})"


class _Brackets(ast.NodeTransformer):
    def generic_visit(self, node: ast.AST) -> ast.AST:
        node = super().generic_visit(node)
        is_operation = isinstance(node, ast.BinOp | ast.BoolOp | ast.Compare | ast.UnaryOp | ast.IfExp)
        return ast.Name(f"({ast.unparse(node)})") if is_operation else node


def _bracketed(value: Any) -> str:
    """With brackets around each operation. Text that is no expression stays, for validation to report."""
    try:
        return ast.unparse(_Brackets().visit(syntax_tree(python_text(value))))
    except ValueError:
        return python_text(value)
