"""An operation's operands, as containers of the IR."""

from collections.abc import Mapping
from dataclasses import dataclass

from codegen.expr import DType
from dataflow.compiler.algebra import ONE, Poly, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.typed import Nature
from dataflow.sparse.notation.ranges import Shape
from dataflow.sparse.tensors.formats import Format


@dataclass(frozen=True)
class Dense:
    container: ir.Container
    shape: Shape
    corner: tuple[Poly, ...]
    """The index of its first element in the container. A scalar has one without having axes."""
    nature: Nature = Nature.STRONG

    @property
    def dtype(self) -> DType:
        return self.container.dtype

    def at(self, index: tuple[Poly, ...]) -> tuple[Poly, ...]:
        return tuple(at + start for at, start in zip(index, self.corner, strict=True)) if index else self.corner


@dataclass(frozen=True)
class Stored:
    """A tensor, level by level. No array of it is empty, so a load that is clamped needs no branch."""

    format: Format
    shape: Shape
    arrays: Mapping[str, ir.Container]
    """By the names of `Format.array_names`."""
    nature: Nature = Nature.STRONG

    @property
    def dtype(self) -> DType:
        return self.arrays["values"].dtype

    @property
    def entries(self) -> Poly:
        return self.arrays["values"].shape[0]

    def size(self, level: int) -> Poly:
        return self.shape[self.format.axes[level]]

    def count(self, level: int) -> Poly:
        """How many positions a level has. The root, at -1, has one."""
        if level < 0:
            return ONE
        if self.format.levels[level] == "dense":
            return self.count(level - 1) * self.size(level)
        return self.arrays[f"coordinates{level}"].shape[0]


@dataclass(frozen=True)
class Result:
    """A tensor without its arrays: an output that the program allocates and returns, or what a graph declares."""

    format: Format
    shape: Shape
    dtype: DType


Operand = Dense | Stored


def stored(name: str, format: Format, shape: Shape, dtype: DType, entries: Poly) -> Stored:
    """A tensor that is an argument. Each index array has a symbol for its length, which a call works out."""
    arrays = {}
    for part in format.array_names:
        length, kind = (entries, dtype) if part == "values" else (var(f"{name}.{part}.length"), format.index_dtype)
        arrays[part] = ir.Container(f"{name}.{part}", kind, (length,), (ONE,))
    return Stored(format, shape, arrays)
