"""`import` inside a function. The module is imported when compiling."""

from __future__ import annotations

import ast
import builtins
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dataflow.numpy_frontend.walker.syntax import Walker


def run_import(walker: Walker, node: ast.Import | ast.ImportFrom) -> None:
    home = walker.frame.function.__globals__
    for alias in node.names:
        if isinstance(node, ast.Import):
            found = builtins.__import__(alias.name, home, None, ["__name__"] if alias.asname else [])
        else:
            module = builtins.__import__(node.module or "", home, None, [alias.name], node.level)
            if not hasattr(module, alias.name):
                raise ImportError(f"cannot import name {alias.name!r} from {module.__name__!r}")
            found = walker.get_attribute(module, alias.name)
        walker.bind(alias.asname or alias.name.partition(".")[0], found)
