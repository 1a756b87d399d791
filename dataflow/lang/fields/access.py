"""What a kernel can do with fields and nodes, as IR. Indices here are the user's coordinates."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from codegen.expr import TRUE, Expr, cast
from dataflow.compiler.algebra import ZERO, Poly
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import non_negative
from dataflow.compiler.python.emitter import Emitter
from dataflow.compiler.python.typed import CodeError
from dataflow.dtypes import ScheduleType
from dataflow.lang.dtypes import I32
from dataflow.lang.fields.activations import simplify_activations
from dataflow.lang.fields.cells import Cell, Cells, NestStyle
from dataflow.lang.fields.layout import Layout
from dataflow.lang.scalars import stored


def layout_of(thing: Any) -> Layout:
    """The layout of a node or a field. A matrix field is taken to have the structure of its first component."""
    if not hasattr(type(thing), "snode"):
        raise CodeError(f"this needs a field or a node below ti.root, not {type(thing).__name__}")
    layout: Layout = thing.snode.layout
    return layout


class Accesses:
    """Emits one program's accesses. The program's arguments must include `containers`, as they are after `simplify`."""

    def __init__(self, emitter: Emitter) -> None:
        self.emitter = emitter
        self._cells = Cells(emitter)
        self.containers = self._cells.containers
        self._last_store: tuple[list[ir.Statement], object] | None = None

    # Elements

    def load(self, field: Any, index: Sequence[Poly], spelling: str) -> Expr:
        node = layout_of(field)
        cell = self._cell(node, index, f"reads {spelling}", checked=node.grid != node.shape)
        element = self._cells.element(node, node.values, cell, spelling)
        return self.emitter.load(f"{ir.user_name(node.name)}_value", element).expr

    def store(self, field: Any, index: Sequence[Poly], value: Expr, reduction: str | None, spelling: str) -> None:
        """Activates the element's path."""
        node = layout_of(field)
        # The components of a vector come one after the other, and only the first needs to check and activate.
        here, way = self.emitter.block, (node.above, node.offset, tuple(index))
        is_new = self._last_store is None or self._last_store[0] is not here or self._last_store[1] != way
        checked = is_new and (node.grid != node.shape or bool(node.sparse_path))
        cell = self._cell(node, index, f"writes {spelling}", checked)
        if is_new:
            self._cells.activate(node, cell)
        self._last_store = here, way
        self.emitter.emit(ir.Store(self._cells.element(node, node.values, cell, spelling), value, reduction))

    def _cell(self, node: Layout, index: Sequence[Poly], action: str, checked: bool = True) -> Cell:
        """The cell at the user's coordinates. `checked` adds a bounds check whose message uses those coordinates."""
        if len(index) != len(node.shape):
            raise CodeError(f"this {action} with {len(index)} indices, but the shape is {node.shape}")
        plain = [at - first for at, first in zip(index, node.offset, strict=True)]
        if checked:
            shown = [part for at in index for part in (", ", at)][1:]
            limits = f"the shape {node.shape}" + (f" with the offset {node.offset}" if any(node.offset) else "")
            message = (f"{self.emitter.origin.what} {action}, but [", *shown, f"] is out of bounds for {limits}.")
            fault = ir.Fault(IndexError, message, replace(self.emitter.origin, spelling=action), is_bounds_check=True)
            for at, size in zip(plain, node.shape, strict=True):
                self.emitter.emit(ir.Check(non_negative(at, size - 1 - at), fault))
        return tuple(at // span for at, span in zip(plain, node.span, strict=True))

    # Loops

    def loop(
        self,
        over: Any,
        names: Sequence[str],
        body: Callable[[list[Poly]], None],
        schedule: ScheduleType = ScheduleType.Default,
    ) -> None:
        """A loop over the active cells, by the coordinates of their first corner."""
        node = layout_of(over)
        if len(names) != len(node.shape):
            raise CodeError(
                f"a loop over a field or node of shape {node.shape} takes {len(node.shape)} indices, not {len(names)}"
            )
        style = NestStyle(names, self._cells.loop_origin(node), schedule, first=() if node.sparse_path else node.offset)

        def visit(cell: Cell) -> None:
            body([at * span + first for at, span, first in zip(cell, node.span, node.offset, strict=True)])

        self._cells.loop(style, node, visit)

    # Structure

    def activate(self, node: Any, index: Sequence[Poly]) -> None:
        layout = layout_of(node)
        self._cells.activate(layout, self._cell(layout, index, f"activates a cell of a {layout.kind} node"))

    def deactivate(self, node: Any, index: Sequence[Poly]) -> None:
        """A cell of a pointer or bitmasked node, or a whole list of a dynamic one."""
        given, self._last_store = layout_of(node), None
        sparse = given.sparse_path[-1] if given.kind == "place" and given.sparse_path else given
        if not sparse.is_sparse:
            raise CodeError("only a pointer, bitmasked or dynamic node can be deactivated. Name the one above.")
        if sparse.kind == "dynamic":
            self._cells.deactivate(*self._list(node, index, "deactivates"))
        else:
            cell = self._cell(given, index, f"deactivates a cell of a {sparse.kind} node")
            self._cells.deactivate(sparse, given.cell_of(sparse, cell))

    def deactivate_all(self, node: Any) -> None:
        if self._cells.walking:
            raise CodeError(
                "deactivate_all cannot be called inside a loop over a sparse field. Call it after the loop."
            )
        self._last_store = None
        self._cells.deactivate_all(layout_of(node))

    def is_active(self, node: Any, index: Sequence[Poly]) -> Expr:
        layout = layout_of(node)
        cell = self._cell(layout, index, f"asks about a cell of a {layout.kind} node")
        if not layout.sparse_path:
            return cast(TRUE, I32)
        sparse = layout.sparse_path[-1]
        own = layout.cell_of(sparse, cell)
        if sparse.kind != "dynamic":
            return cast(self._cells.read(sparse, sparse.mask, own), I32)
        length = self._cells.length(sparse, sparse.mask, sparse.mask_index(own))
        return cast(non_negative(length - sparse.position_in_list(own) - 1), I32)

    def length(self, node: Any, index: Sequence[Poly]) -> Expr:
        dynamic, holder = self._list(node, index, "takes the length of")
        return cast(self._cells.read(dynamic, dynamic.mask, holder), I32)

    def append(self, node: Any, index: Sequence[Poly], values: Sequence[Any]) -> Expr:
        """Returns the old length. There is a value for each field that is named, or that is placed in the node."""
        dynamic, holder = self._list(node, index, "appends to")
        named = hasattr(node, "get_field_members")
        fields = [layout_of(member) for member in node.get_field_members()] if named else dynamic.children
        if len(fields) != len(values) or any(field.kind != "place" or field.above is not dynamic for field in fields):
            raise CodeError(f"appending {len(values)} numbers needs as many fields, placed in the dynamic node itself")
        numbers = [stored(value, field.dtype, "the list") for field, value in zip(fields, values, strict=True)]
        length = self._cells.length(dynamic, dynamic.mask, holder)
        full = f"appends to a list that is full, with {dynamic.capacity} elements. Make the dynamic node larger."
        self.emitter.check(non_negative(length, dynamic.capacity - 1 - length), IndexError, full)
        first = [at * cells for at, cells in zip((*holder, ZERO), dynamic.cells_in(dynamic.above), strict=False)]
        cell = tuple(at + length if axis == dynamic.axis else at for axis, at in enumerate(first))
        self._cells.activate(dynamic, cell)
        for field, number in zip(fields, numbers, strict=True):
            self._cells.write(field, field.values, cell, number)
        return cast(ir.Index(length), I32)

    def _list(self, node: Any, index: Sequence[Poly], verb: str) -> tuple[Layout, Cell]:
        """A dynamic node, and the cell that holds one of its lists. An index along the list may be left out."""
        given = layout_of(node)
        dynamic = given.above if given.kind == "place" else given
        if dynamic is None or dynamic.kind != "dynamic":
            raise CodeError(f"this {verb} a list, which needs a dynamic node. For a field x in one, pass x.parent().")
        rank = len(dynamic.above.grid) if dynamic.above else 0
        if not rank <= len(index) <= len(dynamic.grid):
            raise CodeError(f"the lists of this dynamic node are chosen with {rank} indices, not {len(index)}")
        index = [*index[:rank], *(ZERO + first for first in given.offset[rank:])]
        return dynamic, dynamic.mask_index(self._cell(given, index, f"{verb} a list"))

    # Whole programs

    def collect(self) -> None:
        """Between top-level statements: make the blocks that were deactivated free for reuse."""
        self._cells.collect()

    def simplify(self, block: ir.Block) -> ir.Block:
        """Without the activations and lists that can make no difference. Variables must have become symbols."""
        block, unused = simplify_activations(block, self._cells.owners)
        for name in unused:
            del self.containers[name]
        return block
