"""Decorators that declare library nodes, their expansions, and what the C in those needs."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from dataflow.environments import environment, get_environment, get_environments_and_dependencies
from dataflow.nodes import LibraryNode
from dataflow.properties import make_properties
from dataflow.storage import declared
from dataflow.transformation.expansion import ExpandTransformation

__all__ = [
    "ExpandTransformation", "LibraryNode", "change_default", "environment", "expansion", "get_environment",
    "get_environments_and_dependencies", "get_library", "node", "register_expansion", "register_implementation",
    "register_library", "register_node",
]  # fmt: skip

Class = TypeVar("Class", bound=type)
_libraries: dict[str, Any] = {}


def node(n: Class) -> Class:
    """Declares a subclass of `LibraryNode`: ties its `implementations` to it, and lets files hold it."""
    cls: Any = make_properties(n)
    if not issubclass(cls, LibraryNode):
        raise TypeError(f"the library node {cls.__name__} must derive from LibraryNode")
    if cls.implementations is LibraryNode.implementations and cls.emit is LibraryNode.emit:
        raise ValueError(f"the library node {cls.__name__} must define implementations, if only as {{}}")
    for name, one in vars(cls).get("implementations", {}).items():
        register_implementation(name, one, cls)
    if cls.kind is None:
        cls.kind = f"{cls.__module__}.{cls.__qualname__}"
        cls.kinds[cls.kind] = cls
    if cls.properties is LibraryNode.properties:
        cls.properties, cls.from_properties = declared.record_of, classmethod(declared.node_from)
    return n


def expansion(exp: Class) -> Class:
    """Declares a subclass of `ExpandTransformation`."""
    if not issubclass(exp, ExpandTransformation):
        raise TypeError(f"the expansion {exp.__name__} must derive from ExpandTransformation")
    return make_properties(exp)


def register_implementation(implementation_name: str, expansion_cls: type, node_cls: type[LibraryNode]) -> None:
    node_cls.register_implementation(implementation_name, expansion(expansion_cls))


def register_expansion(library_node: type[LibraryNode], expansion_name: str) -> Callable[[Class], Class]:
    """Declares an expansion, and adds it to a node's implementations."""

    def register(exp: Class) -> Class:
        register_implementation(expansion_name, exp, library_node)
        return exp

    return register


def register_node(node_cls: type[LibraryNode], library: Any) -> None:
    node_cls.library = library


def register_library(module_name: str, name: str) -> None:
    """Makes a module the library of the nodes that it holds, so that its `default_implementation` counts for them."""
    module = _libraries[name] = sys.modules[module_name]
    vars(module).setdefault("default_implementation", None)
    for member in vars(module).values():
        if isinstance(member, type) and issubclass(member, LibraryNode) and member is not LibraryNode:
            register_node(member, member.library or module)


def get_library(lib_name: str) -> Any:
    return _libraries[lib_name]


@contextmanager
def change_default(library: Any, implementation: str | None) -> Iterator[None]:
    """Within the block, a library or a class of nodes has another `default_implementation`."""
    before, library.default_implementation = library.default_implementation, implementation
    try:
        yield
    finally:
        library.default_implementation = before
