"""`global` and `nonlocal`. A variable that several functions can assign is an attribute of whatever holds it."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from functools import lru_cache
from types import CellType, FunctionType
from typing import Any

from dataflow.compiler.python.objects import Frame
from dataflow.compiler.python.source import Definition, local_names
from dataflow.compiler.python.typed import CodeError
from dataflow.numpy_frontend.boundary.objects import MISSING
from dataflow.numpy_frontend.core.values import Instance
from dataflow.numpy_frontend.walker.heap import Heap


@dataclass(frozen=True, eq=False)
class Shared:
    """What a scope has for such a variable."""

    owner: Instance


def holder_of(function: FunctionType, name: str) -> Any:
    """The cell or the globals in which a function finds a name that is not its own."""
    names = function.__code__.co_freevars
    return (function.__closure__ or ())[names.index(name)] if name in names else function.__globals__


@lru_cache(maxsize=256)
def _declarations(definition: Definition) -> dict[str, type[ast.AST]]:
    """What declares each shared name, or `FunctionDef` if it is a local that an inner function assigns."""
    own: list[ast.AST] = [*definition.body] if isinstance(definition.body, list) else []
    for node in own:
        own += () if isinstance(node, Definition) else ast.iter_child_nodes(node)
    inner = {name for node in ast.walk(definition) if isinstance(node, ast.Nonlocal) for name in node.names}
    found: dict[str, type[ast.AST]] = dict.fromkeys(sorted(inner & local_names(definition)), ast.FunctionDef)
    found |= {name: type(node) for node in own if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    for node in own:
        match node:
            case ast.Name(name, ast.Del()) | ast.FunctionDef(name) | ast.alias(name, None) | ast.alias(_, str(name)):
                if name in found:
                    raise CodeError(f"{name!r} is global or nonlocal, so only an assignment can change it")
    return found


def share_variables(heap: Heap, frame: Frame) -> None:
    """At the start of a function's body."""
    scope, function = heap.b.scope, frame.function
    for name, kind in _declarations(frame.definition).items():
        binding = scope.find(name)
        if kind is ast.FunctionDef:
            owner = heap.b.attributes.new(CellType)
            if name in scope.bindings:
                heap.write(owner, name, scope.bindings[name].value)
        elif binding is None and name not in frame.locals:  # it is only read
            continue
        elif kind is ast.Global:
            owner = heap.instance(function.__globals__)
        elif binding is None:
            owner = heap.instance(holder_of(function, name))
        elif isinstance(binding.value, Shared):
            owner = binding.value.owner
        else:
            raise CodeError(f"nonlocal {name!r} is not supported here. Keep it in an attribute.")
        scope.bind(name, Shared(owner))


def value_of(heap: Heap, owner: Any, name: str) -> Any:
    if (value := heap.read(owner, name)) is MISSING:
        raise NameError(f"the name {name!r} is not defined")
    return value
