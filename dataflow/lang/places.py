"""Where a kernel can keep a number: its variables, and the elements of fields and arrays."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from codegen.expr import BOOL, DType, Expr, may_reassociate, op
from dataflow.compiler.algebra import Poly, as_poly
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.renaming import rewritten
from dataflow.compiler.ir.traversal import allocated_in, blocks_of, written_by
from dataflow.compiler.python.emitter import Emitter
from dataflow.compiler.rewrites.dead_values import eliminate_dead_values
from dataflow.compiler.rewrites.forwarding import forward_cells
from dataflow.lang import tracing
from dataflow.lang.dtypes import I32
from dataflow.lang.fields.access import Accesses
from dataflow.lang.fields.scalar_fields import ScalarField
from dataflow.lang.matrix import Matrix
from dataflow.lang.scalars import Reference, Scalar, Value, as_truth, converted, expression, loaded, selected, stored
from dataflow.lang.types import MatrixType


class Place(Scalar, Reference):
    """An lvalue. It is only read when it is used, so it can also be assigned, or passed on by reference."""

    __slots__ = ()

    @property
    @abstractmethod
    def dtype(self) -> DType: ...

    @abstractmethod
    def write(self, value: Expr, reduction: str | None) -> None: ...

    def get(self) -> Value:
        return Value(self.read())

    def set(self, value: Any, what: str = "the target") -> None:
        self.write(stored(value, self.dtype, what), None)

    def update(self, name: str, value: Any, what: str) -> None:
        """`self op= value`, as a reduction where threads may do it in any order."""
        change = stored(value, self.dtype, what)
        if self.dtype.kind == "f" and name.startswith("bitwise"):
            raise TypeError(f"{name} is not defined for {self.dtype}")
        if name == "subtract":
            self.write(op("negative", change), "add")
        elif not may_reassociate(name, self.dtype):
            self.write(op(name, self.read(), change), None)
        else:
            self.write(change, name)


class Items(list[Any]):
    """A list that a kernel made. It only exists while compiling, so it may only grow where it was made."""

    depth = 0


def snapshot(value: Any) -> Any:
    """With every place read, so that what is assigned afterwards cannot change it."""
    if isinstance(value, Matrix):
        return value.value
    return type(value)(map(snapshot, value)) if type(value) in (tuple, list, Items) else loaded(value)


class Element(Place):
    """An element of an ordinary container: an array argument, a result, or the cell of a variable."""

    __slots__ = ("element", "emitter")

    def __init__(self, emitter: Emitter, element: ir.Element) -> None:
        self.emitter, self.element = emitter, element

    @property
    def dtype(self) -> DType:
        return self.emitter.containers[self.element.container].dtype

    def read(self) -> Expr:
        value = self.emitter.load(self.element.container, self.element).expr
        return converted(value, I32) if value.dtype == BOOL else value

    def write(self, value: Expr, reduction: str | None) -> None:
        self.emitter.emit(ir.Store(self.element, value, reduction))


def variable(emitter: Emitter, name: str, first: Any) -> Element:
    """A new variable, which keeps the type of its first value."""
    value = expression(first)
    cell = Element(emitter, ir.Element(emitter.cell(name, value.dtype).name))
    cell.write(value, None)
    return cell


def promote_variables(block: ir.Block, fresh: Callable[[str], str]) -> ir.Block:
    """mem2reg, by the optimiser's store forwarding. A variable that threads share stays in memory, as a scalar."""
    shared = _shared_cells(block)
    cells: dict[str, ir.Container] = {}

    def sorted_out(statement: ir.Statement) -> ir.Statement:
        if isinstance(statement, ir.Allocate) and (container := statement.container).kind == "cell":
            if container.name in shared:
                return replace(statement, container=replace(container, kind="scalar"))
            cells[container.name] = container
        return statement

    return eliminate_dead_values(forward_cells(rewritten(block, sorted_out), cells, fresh))


def _shared_cells(block: ir.Block) -> set[str]:
    """The containers that a parallel loop writes but does not allocate."""
    shared: set[str] = set()
    for statement in block:
        if isinstance(statement, ir.Map):
            shared |= written_by(statement.body) - allocated_in(statement.body)
        else:
            shared.update(*map(_shared_cells, blocks_of(statement)))
    return shared


class FieldElement(Place):
    __slots__ = ("accesses", "field", "index", "spelling")

    def __init__(self, accesses: Accesses, field: ScalarField, index: Sequence[Poly], spelling: str) -> None:
        self.accesses, self.field, self.index, self.spelling = accesses, field, index, spelling

    @property
    def dtype(self) -> DType:
        return self.field.dtype.dtype

    def read(self) -> Expr:
        return self.accesses.load(self.field, self.index, self.spelling)

    def write(self, value: Expr, reduction: str | None) -> None:
        self.accesses.store(self.field, self.index, value, reduction, self.spelling)


class Chosen(Place):
    """The entry of a matrix or list at a position that only the run knows, and that is in range."""

    __slots__ = ("at", "emitter", "entries")

    def __init__(self, emitter: Emitter, entries: Sequence[Any], at: Value) -> None:
        self.emitter, self.entries, self.at = emitter, entries, at

    @property
    def dtype(self) -> DType:
        return self.read().dtype

    def read(self) -> Expr:
        found = loaded(self.entries[0])
        for position, entry in enumerate(self.entries[1:], 1):
            found = selected(self.at == position, loaded(entry), found)
        return expression(found)

    def write(self, value: Expr, reduction: str | None) -> None:
        for position, entry in enumerate(self.entries):
            if not isinstance(entry, Place):
                raise TypeError("this is not a variable of the kernel, so it cannot be assigned")
            with self.emitter.when(as_truth((self.at == position).read())):
                entry.write(converted(value, entry.dtype), reduction)


@dataclass(frozen=True, eq=False)
class Array:
    """A NumPy array that was passed to a kernel."""

    emitter: Emitter
    container: ir.Container
    entries: MatrixType | None
    """What the last axes make up, if the parameter is declared to hold vectors or matrices."""
    description = "an array. Index it"

    @property
    def sizes(self) -> tuple[Poly, ...]:
        return self.container.shape[: len(self.container.shape) - (self.entries.ndim if self.entries else 0)]

    @property
    def shape(self) -> tuple[Value, ...]:
        return tuple(Value(converted(ir.Index(size), I32)) for size in self.sizes)

    def at(self, index: Sequence[Poly], spelling: str) -> Element | Matrix:
        if len(index) != len(self.sizes):
            raise IndexError(f"{spelling} has {len(index)} indices, but the array has {len(self.sizes)} dimensions")
        origin = replace(self.emitter.origin, spelling=spelling)

        def element(*inner: int) -> Element:
            return Element(self.emitter, ir.Element(self.container.name, (*index, *map(as_poly, inner)), origin))

        if (kind := self.entries) is None:
            return element()
        inner = ((i, j)[: kind.ndim] for i in range(kind.n) for j in range(kind.m))
        return Matrix.of(kind.n, kind.m, kind.ndim, (element(*at) for at in inner))

    def __getitem__(self, key: Any) -> Any:
        return tracing.required("an array argument").subscript(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        tracing.required("an array argument").assign_element(self, key, value)
