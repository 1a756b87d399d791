"""A block of code with memlets, as a tasklet node. It is translated as the tasklets of graphs are."""

from __future__ import annotations

import ast
import copy
import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from codegen.expr import INT64
from dataflow import nodes
from dataflow.compiler.algebra import ONE, Poly, var
from dataflow.compiler.ir.affine import as_index
from dataflow.compiler.python.statements import names_assigned
from dataflow.compiler.python.typed import CodeError, Typed
from dataflow.dtypes import Language
from dataflow.numpy_frontend.core.mixed import is_scalar
from dataflow.numpy_frontend.explicit.code import Closing, value_named
from dataflow.numpy_frontend.explicit.memlets import in_scalar, window_of
from dataflow.numpy_frontend.explicit.nodes import Window, wire_up
from dataflow.numpy_frontend.operations.elementwise import as_array

if TYPE_CHECKING:
    from dataflow.numpy_frontend.walker.syntax import Walker

End = tuple[str, Window, bool]
"""A connector, its memlet, and whether it is an output."""


class _Memlets(ast.NodeTransformer):
    """Takes the memlets out of a tasklet's body, at any depth."""

    def __init__(self, walker: Walker) -> None:
        self.walker, self.ends = walker, list[End]()

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        match node.value:
            case ast.BinOp(ast.Name(name), ast.LShift() | ast.RShift() as direction, memlet):
                writes = isinstance(direction, ast.RShift)
                if any(name == other and not (writes and is_output) for other, _, is_output in self.ends):
                    raise CodeError(f"the connector {name!r} is used twice. Give each memlet a name of its own.")
                self.ends.append((name, window_of(self.walker, memlet, writes), writes))
                return ast.Pass()
            case ast.BinOp(_, ast.LShift() | ast.RShift()):
                raise CodeError(f"{ast.unparse(node)!r} is no memlet. Write name << A[i], or name >> A[i].")
        return node


def _is_text(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(getattr(statement.value, "value", None), str)


def tasklet(
    walker: Walker, label: str, body: Sequence[ast.stmt], language: Any = None, side_effects: bool | None = None
) -> None:
    """A string in the body is the code if the language is C, or if there is nothing else."""
    memlets = _Memlets(walker)
    rest = [one for one in map(memlets.visit, copy.deepcopy(body)) if not isinstance(one, ast.Pass)]
    texts, python = (
        [ast.literal_eval(one.value) for one in rest if _is_text(one)],
        [one for one in rest if not _is_text(one)],
    )
    if isinstance(language, str):
        if language not in Language.__members__:
            raise CodeError(f"{language!r} is no language of tasklets. Use 'Python' or 'CPP'.")
        language = Language[language]
    language = language or (Language.CPP if texts and not python else Language.Python)
    if language is Language.Python:
        python = python or [line for text in texts for line in ast.parse(textwrap.dedent(text)).body]
        python_tasklet(walker, label, python, memlets.ends)
    elif len(texts) == 1:
        code = textwrap.dedent(texts[0]).strip("\n")
        _placed(walker, label, code, memlets.ends, _named_in(walker, code, memlets.ends), language, side_effects)
    else:
        raise CodeError(f"a tasklet in {language.name} takes its code as one string, but this one has {len(texts)}")


def python_tasklet(walker: Walker, label: str, body: list[ast.stmt], ends: list[End]) -> None:
    code = ast.Module(body or [ast.Pass()], [])
    closing = Closing(walker, names_assigned(code).union(name for name, _, _ in ends), code)
    text = ast.unparse(ast.fix_missing_locations(closing.visit(code)))
    always = {getattr(target, "id", "") for one in body if isinstance(one, ast.Assign) for target in one.targets}
    ends = [(name, replace(window, overwrites=name in always), writes) for name, window, writes in ends]
    _placed(walker, label, text, ends, closing.values, Language.Python)


def _named_in(walker: Walker, code: str, ends: list[End]) -> dict[str, Any]:
    """The program's run-time numbers whose names occur in C code."""
    words = set(re.findall(r"\b[A-Za-z_]\w*", re.sub(r'"(\\.|[^"\\])*"|//.*|/\*(?s:.*?)\*/', " ", code)))
    found = {word: value_named(walker, ast.Name(word)) for word in sorted(words - {name for name, _, _ in ends})}
    return {name: value for name, value in found.items() if isinstance(value, Typed)}


def _placed(
    walker: Walker, label: str, code: str, ends: list[End], values: dict[str, Any], language: Language,
    side_effects: bool | None = None,
) -> None:  # fmt: skip
    """Integers among the values become symbols, and the others get connectors."""
    b, symbols, ends = walker.b, dict[str, Poly](), list(ends)
    for name, value in values.items():
        index = as_index(value.expr) if isinstance(value, Typed) and value.dtype == INT64 else None
        if index is not None and (language is Language.Python or index == var(name)):  # C cannot be rewritten
            symbols[name] = index
        elif is_scalar(value):
            ends.append((name, Window.of(b, in_scalar(walker, value, name)), False))
        else:
            ends.append((name, replace(Window.of(b, as_array(b, value)), volume=-ONE), False))
    inputs, outputs = ([name for name, _, writes in ends if writes == side] for side in (False, True))
    node = nodes.Tasklet(label, inputs, outputs, code, language, side_effects=side_effects, debuginfo=b.origin.place)
    wire_up(b, node, ends, symbols)
