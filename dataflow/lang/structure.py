"""The functions that ask and change which cells of a sparse field are active."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from codegen.expr import Expr
from dataflow.lang import tracing
from dataflow.lang.fields.access import Accesses
from dataflow.lang.matrix import numbers_in
from dataflow.lang.scalars import Value


def _at_cell(method: Callable[..., Expr | None]) -> Callable[..., Any]:
    def function(node: Any, index: Any) -> Value | None:
        """`index` is in the coordinates of the fields below the node."""
        translator = tracing.required(f"ti.{method.__name__}")
        answer = method(translator.accesses, node, translator.indices(index, node))
        return None if answer is None else Value(answer)

    return function


activate, deactivate = _at_cell(Accesses.activate), _at_cell(Accesses.deactivate)
is_active, length = _at_cell(Accesses.is_active), _at_cell(Accesses.length)


def append(node: Any, index: Any, value: Any) -> Value:
    """Add a value to the list under a dynamic node, and return its position."""
    translator = tracing.required("ti.append")
    values = numbers_in(value)
    return Value(translator.accesses.append(node, translator.indices(index, node), values))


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
