"""The IR that loops over a tree's cells, and that activates and deactivates them. Indices here are those of cells."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import zip_longest

from codegen.expr import FALSE, TRUE, Const, Expr
from dataflow.compiler.algebra import ZERO, Poly, Span, as_poly, minimum, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import non_negative
from dataflow.compiler.python.emitter import Emitter
from dataflow.dtypes import ScheduleType
from dataflow.lang.fields.layout import Layout

Cell = tuple[Poly, ...]


@dataclass
class NestStyle:
    """How the maps of one loop over a tree are named and scheduled."""

    names: Sequence[str]
    origin: ir.Origin
    schedule: ScheduleType = ScheduleType.Default
    suffix: str = ""
    first: Sequence[int] = ()
    """Where the counters start, if not at 0."""


def _counter_names(node: Layout) -> list[str]:
    return [f"cell{axis}" for axis in range(len(node.grid))]


class Cells:
    def __init__(self, emitter: Emitter) -> None:
        self.emitter = emitter
        self.containers: dict[str, ir.Container] = {}
        """Those that the program needs as arguments."""
        self.owners: dict[str, Layout] = {}
        self.garbage: dict[Layout, None] = {}
        """The pointers that have had cells deactivated since the last collection."""
        self.walking: list[Layout] = []
        """The nodes whose lists are being looped over."""

    def element(self, node: Layout, container: ir.Container, index: Sequence[Poly], spelling: str = "") -> ir.Element:
        if container.name not in self.containers:
            below = node.walk() if container.role == "allocator" else ()
            pointers = [p for p in (*node.path, *below) if p.kind == "pointer"]
            needed = {part.name: (p, part) for p in pointers for part in (p.mask, p.pool)}
            for name, (owner, part) in (needed | {container.name: (node, container)}).items():
                self.containers[name] = self.emitter.containers[name] = part
                self.owners[name] = owner
        return ir.Element(container.name, tuple(index), replace(self.emitter.origin, spelling=spelling))

    def read(self, node: Layout, container: ir.Container, index: Sequence[Poly]) -> Expr:
        wish = "length" if node.kind == "dynamic" else "active"
        return self.emitter.load(wish, self.element(node, container, index)).expr

    def length(self, node: Layout, container: ir.Container, index: Sequence[Poly]) -> Poly:
        length = self.read(node, container, index)
        assert isinstance(length, ir.Index)
        return length.value

    def write(
        self, node: Layout, container: ir.Container, index: Sequence[Poly], value: Expr, how: str | None = None
    ) -> None:
        self.emitter.emit(ir.Store(self.element(node, container, index), value, how))

    # Loops

    def loop_origin(self, node: Layout) -> ir.Origin:
        return ir.Origin(f"the loop over field {ir.user_name(node.name)}", self.emitter.origin.place, over_field=True)

    @contextmanager
    def each(self, style: NestStyle, sizes: Sequence[Poly | int], whole: bool = False) -> Iterator[Cell]:
        """A map over a box. Unless it is wanted `whole`, it has no axes of length 1."""
        moving = [axis for axis, size in enumerate(sizes) if whole or size != 1]
        with self.emitter.counters(style.names[axis] + style.suffix for axis in moving) as names:
            firsts = [style.first[axis] if style.first else 0 for axis in moving]
            steps = {axis: var(name) - first for axis, name, first in zip(moving, names, firsts, strict=True)}
            with self.emitter.nested() as block:
                yield tuple(steps.get(axis, ZERO) for axis in range(len(sizes)))
        spans = (Span.of_size(sizes[axis]).shifted(as_poly(first)) for axis, first in zip(moving, firsts, strict=True))
        if moving:
            self.emitter.emit(ir.Map(tuple(zip(names, spans, strict=True)), tuple(block), style.schedule, style.origin))
        else:
            self.emitter.block += block

    @contextmanager
    def within(self, style: NestStyle, node: Layout | None, outer: Layout | None, cell: Cell) -> Iterator[Cell]:
        """Every cell of a node that lies in one cell of a node above it."""
        sizes = node.cells_in(outer) if node else ()
        with self.each(style, sizes, whole=outer is None) as steps:
            yield _inner(cell, sizes, steps)

    @contextmanager
    def active(
        self, style: NestStyle, node: Layout, mask: ir.Container, outer: Layout | None, cell: Cell
    ) -> Iterator[Cell]:
        """Like `within`, but only the cells of a sparse node that are active in its mask or its list."""
        if node.kind != "dynamic":
            with self.within(style, node, outer, cell) as own, self.emitter.when(self.read(node, mask, own)):
                yield own
            return
        with self.within(style, node.above, outer, cell) as holder:
            sizes = node.cells_in(node.above)
            length = minimum(self.length(node, mask, holder), node.capacity)
            with self.each(style, [length if axis == node.axis else 1 for axis in range(len(sizes))]) as steps:
                yield _inner(holder, sizes, steps)

    def loop(self, style: NestStyle, node: Layout, body: Callable[[Cell], None], live: bool = False) -> None:
        """A loop over the cells that are active when it starts. A `live` one reads the masks without copying them."""
        guards = _guards(node)
        listed = [g for g in guards if g.kind == "pointer" or (not live and g.mask.shape)]
        for guard in listed:
            if guard not in self.walking:
                self._generate_list(guard, guards[0])
        self.walking += listed
        with ExitStack() as stack:
            outer, cell = None, Cell()
            for guard in guards:
                style.suffix = "_block" if guard.grid != node.grid else ""
                mask = guard.listed if guard in listed else guard.mask
                outer, cell = guard, stack.enter_context(self.active(style, guard, mask, outer, cell))
            style.suffix = "_cell" if guards else ""
            body(stack.enter_context(self.within(style, node, outer, cell)))
        del self.walking[len(self.walking) - len(listed) :]

    def _generate_list(self, node: Layout, outermost: Layout) -> None:
        origin = ir.Origin(f"the generation of {node.listed.name}", self.emitter.origin.place)
        style = NestStyle(_counter_names(node), origin, ScheduleType.Sequential)
        with ExitStack() as stack:
            outer, cell = None, Cell()
            if outermost.kind == "pointer" and outermost is not node:
                outer, cell = outermost, stack.enter_context(self.active(style, outermost, outermost.listed, None, ()))
                # A recycled block holds another's old list, so this one must be seen to depend on the pointer's mask.
                stack.enter_context(self.emitter.when(self.read(outermost, outermost.mask, cell)))
            own = stack.enter_context(self.within(style, node.above if node.kind == "dynamic" else node, outer, cell))
            self.write(node, node.listed, own, self.read(node, node.mask, own))

    # Activity

    def activate(self, node: Layout, cell: Cell) -> None:
        for above in node.sparse_path:
            own = node.cell_of(above, cell)
            if above.kind == "dynamic":
                length = ir.Index(above.position_in_list(own) + 1)
                self.write(above, above.mask, above.mask_index(own), length, "maximum")
            else:
                self.write(above, above.mask, own, TRUE, "bitwise_or")

    def deactivate(self, node: Layout, index: Cell) -> None:
        """One element of a sparse node's mask: a cell, or a whole list."""
        if node.kind == "dynamic":
            self._empty(node, node.above, index, deep=True)
            return
        with self.emitter.when(self.read(node, node.mask, index)):
            self._switch_off(node, index, deep=True)

    def deactivate_all(self, node: Layout) -> None:
        """From the inside out, so that each sparse node costs only what it has active."""
        for child in node.children:
            self.deactivate_all(child)
        style = NestStyle(_counter_names(node), self.loop_origin(node))
        if node.kind == "dynamic" and node.above:
            self.loop(style, node.above, lambda cell: self._empty(node, node.above, cell, deep=False), live=True)
        elif node.kind == "dynamic":
            self._empty(node, None, (), deep=False)
        elif node.is_sparse:
            self.loop(style, node, lambda cell: self._switch_off(node, cell, deep=False), live=True)

    def _switch_off(self, node: Layout, cell: Cell, deep: bool) -> None:
        self._clear(node, cell, deep)
        self.write(node, node.mask, cell, FALSE)
        if node.kind == "pointer":
            self.garbage[node] = None

    def _clear(self, node: Layout, cell: Cell, deep: bool) -> None:
        """Zero what a cell holds. Unless it goes `deep`, the sparse nodes below are inactive already."""
        for child in node.children:
            if child.kind == "place":
                self.write(child, child.values, cell, Const(0, child.dtype))
            elif deep or not child.is_sparse:
                self._empty(child, node, cell, deep)

    def _empty(self, node: Layout, outer: Layout | None, cell: Cell, deep: bool) -> None:
        """Zero all of a node that lies in one cell of the node above."""
        style = NestStyle(_counter_names(node), ir.Origin(f"the clearing of {node.name}", self.emitter.origin.place))
        if node.kind == "dynamic":
            with self.active(style, node, node.mask, outer, cell) as own:
                self._clear(node, own, deep)
            # The cell that holds the list may be inactive, and must then not be written.
            with self.emitter.when(non_negative(self.length(node, node.mask, cell) - 1)):
                self.write(node, node.mask, cell, ir.Index(ZERO))
        elif node.is_sparse:
            with self.active(style, node, node.mask, outer, cell) as own:
                self._switch_off(node, own, deep)
        else:
            with self.within(style, node, outer, cell) as own:
                self._clear(node, own, deep)

    def collect(self) -> None:
        garbage, self.garbage = self.garbage, {}
        for node in garbage:
            if not any(above in garbage for above in node.path[:-1]):
                self.write(node, node.pool, (), TRUE)


def _guards(node: Layout) -> tuple[Layout, ...]:
    """The sparse nodes that a loop must ask: the innermost pointer speaks for all above it."""
    pointers = [at for at, above in enumerate(node.sparse_path) if above.kind == "pointer"]
    return node.sparse_path[max(pointers, default=0) :]


def _inner(cell: Cell, sizes: Sequence[int], steps: Cell) -> Cell:
    """The cell that lies `steps` into an outer `cell`, which holds `sizes` of them."""
    return tuple(at * size + step for at, size, step in zip_longest(cell, sizes, steps, fillvalue=ZERO))
