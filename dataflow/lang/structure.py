"""The functions that ask and change which cells of a sparse field are active."""

from dataclasses import dataclass
from typing import Any

from dataflow.lang import tracing
from dataflow.lang.matrix import numbers_in
from dataflow.lang.scalars import Value


def activate(node: Any, index: Any) -> None:
    """`index` is in the coordinates of the fields below the node."""
    translator = tracing.required("ti.activate")
    translator.accesses.activate(node, translator.indices(index, node))


def deactivate(node: Any, index: Any) -> None:
    translator = tracing.required("ti.deactivate")
    translator.accesses.deactivate(node, translator.indices(index, node))


def is_active(node: Any, index: Any) -> Value:
    translator = tracing.required("ti.is_active")
    return Value(translator.accesses.is_active(node, translator.indices(index, node)))


def append(node: Any, index: Any, value: Any) -> Value:
    """Add a value to the list under a dynamic node, and return its position."""
    translator = tracing.required("ti.append")
    values = numbers_in(value)
    return Value(translator.accesses.append(node, translator.indices(index, node), values))


def length(node: Any, index: Any) -> Value:
    translator = tracing.required("ti.length")
    return Value(translator.accesses.length(node, translator.indices(index, node)))


@dataclass(frozen=True)
class Row:
    """`x[i]` of a field whose last axis is dynamic: Taichi 1.x's spelling of the functions above."""

    node: Any
    index: Any
    description = "a list under a dynamic node. Give one more index"

    def append(self, value: Any) -> Value:
        return append(self.node, self.index, value)

    def length(self) -> Value:
        return length(self.node, self.index)

    def deactivate(self) -> None:
        deactivate(self.node, self.index)
