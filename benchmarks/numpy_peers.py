"""Compiles a NumPy program with a peer, given what help that peer needs."""

from __future__ import annotations

import ast
import importlib
import inspect
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

Function = Callable[..., Any]


def with_numba(function: Function, parallel: bool) -> Function:
    """The functions that a program calls are compiled with the same options."""
    import numba
    from numpy_programs import for_numba

    function = getattr(for_numba, function.__name__, function)
    compiled = numba.njit(parallel=parallel, fastmath=True)
    functions = {name: value for name, value in function.__globals__.items() if inspect.isfunction(value)}
    function.__globals__.update({name: compiled(value) for name, value in functions.items()})
    return compiled(function)


def with_dace(function: Function, arguments: tuple[Any, ...]) -> Function:
    """DaCe is told every size and every Python number as a constant, which is the most that it can know."""
    import dace
    from dace.transformation.auto.auto_optimize import auto_optimize

    function = _rewritten_for_dace(function)
    names = list(inspect.signature(function).parameters)
    constants = {name for name, value in zip(names, arguments, strict=True) if type(value) in (int, float)}
    function.__annotations__ = dict.fromkeys(constants, dace.compiletime)
    sdfg = dace.program(function).to_sdfg(*arguments, simplify=True)
    compiled = auto_optimize(sdfg, dace.DeviceType.CPU).compile()
    return lambda *values: compiled(**{name: v for name, v in zip(names, values, strict=True) if name not in constants})


def _rewritten_for_dace(function: Function) -> Function:
    """From a module in the working folder, which has the program's own module and then the stand-ins."""
    own = Path(inspect.getfile(function))
    tree = ast.parse(own.read_text() + own.with_name("for_dace.py").read_text())
    kept = (node for node in tree.body if not isinstance(node, ast.ImportFrom) and getattr(node, "name", "") != "_")
    tree.body = [_SizesInPlace().visit(node) for node in kept]
    Path("rewritten.py").write_text(ast.unparse(tree))
    sys.path.insert(0, ".")
    return getattr(importlib.import_module("rewritten"), function.__name__)


class _SizesInPlace(ast.NodeTransformer):
    """Writes `a.shape[0]` for `n` after `n = a.shape[0]`, since DaCe would take the variable for data."""

    def __init__(self) -> None:
        self.sizes: dict[str, ast.expr] = {}

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self.sizes.get(node.id, node) if isinstance(node.ctx, ast.Load) else node

    def visit_Assign(self, node: ast.Assign) -> ast.AST | None:
        self.generic_visit(node)
        target, text = node.targets[0], ast.unparse(node.value)
        if ".shape" not in text or re.search("[a-z]", re.sub(r"\w+\.shape", "", text)):
            return node
        if isinstance(target, ast.Name):
            self.sizes[target.id] = node.value
        for axis, name in enumerate(getattr(target, "elts", ())):
            item = ast.Subscript(node.value, ast.Constant(axis))
            self.sizes[name.id] = node.value.elts[axis] if isinstance(node.value, ast.Tuple) else item
        return None
