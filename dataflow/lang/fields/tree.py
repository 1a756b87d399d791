"""The tree of nodes. Each branch of the root can grow until it is first used, and then gets its layout and memory."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from dataflow.lang import tracing
from dataflow.lang.fields import bulk
from dataflow.lang.fields.axes import OffsetError, integers, sizes_along
from dataflow.lang.fields.host import Host
from dataflow.lang.fields.layout import Layout
from dataflow.lang.fields.memory import allocate
from dataflow.lang.launch import session
from dataflow.lang.unsupported import Unsupported


class SNode:
    """A grid of cells, each of which holds all the node's children. A field's own node is of the kind "place"."""

    def __init__(self, kind: str, above: SNode | None, sizes: dict[int, int], field: Any = None) -> None:
        self.kind, self.above, self.sizes, self.field = kind, above, sizes, field
        self.children: list[SNode] = []
        self.session: session.Session = above.session if above else session.current()
        self.id = next(self.session.node_numbers)
        self.is_destroyed = False
        self._containers: list[str] = []
        """For a child of a root, the names of all containers at or below it."""
        self.chunk_size = 0
        self.grid: dict[int, int] = dict(above.grid) if above else {}
        """How many cells the whole tree has of this node, by axis in order of first use."""
        for axis, size in sizes.items():
            self.grid[axis] = self.grid.get(axis, 1) * size
        self._layout: Layout | None = None
        if above is None:
            self.session.trees.append(self)

    def __repr__(self) -> str:
        return "ti.root" if self.above is None else f"{self.above!r} => {self.kind} {list(self.grid.values())}"

    # Growing

    def dense(self, indices: Any, dimensions: Any) -> SNode:
        """Cells that exist whenever the cell above them does."""
        return self._grown("dense", sizes_along(indices, dimensions))

    def pointer(self, indices: Any, dimensions: Any) -> SNode:
        """Cells that get memory when they are activated."""
        return self._sparse("pointer", indices, dimensions)

    def bitmasked(self, indices: Any, dimensions: Any) -> SNode:
        """Cells that have their memory already, but are activated one by one."""
        return self._sparse("bitmasked", indices, dimensions)

    def dynamic(self, index: Any, dimension: Any, chunk_size: int | None = None) -> SNode:
        """A list of at most `dimension` cells along one axis."""
        if len(sizes := sizes_along(index, dimension)) != 1:
            raise ValueError(f"a dynamic node has one axis, not {len(sizes)}")
        node = self._grown("dynamic", sizes)
        node.chunk_size = chunk_size or max(sizes.values())
        return node

    def place(self, *fields: Any, offset: Any = None) -> SNode:
        """Give each cell an element of these fields, whose first index is then `offset`."""
        offsets = (0,) * len(self.grid) if offset is None else integers(offset, "an offset")
        if len(offsets) != len(self.grid):
            raise OffsetError(f"the offset {offsets} does not have one number for each of the {len(self.grid)} axes")
        for field in _components(fields):
            field.require_unplaced(self.session)
            field.offset, field.node = offsets, self._grown("place", {}, field)
        return self

    def lazy_grad(self) -> None:
        """Place `grad` beside each floating-point field below. Nothing computes it."""
        for node in list(self._walk()):
            field = node.field
            wanted = field is not None and field.dtype.dtype.kind == "f" and not field.is_grad
            if wanted and node.above and node.above._layout is None and field.grad.node is None:
                node.above.place(field.grad, offset=field.offset)

    bit_struct = Unsupported("a node for quantised types", "Use a dense node, and ti.i8, ti.i16 or ti.f32.")
    bit_array = quant_array = _bit_struct = _bit_array = bit_struct
    hash = Unsupported("a hash node", "Use a pointer node, or one inside another.")

    def _sparse(self, kind: str, indices: Any, dimensions: Any) -> SNode:
        if not (sizes := sizes_along(indices, dimensions)):
            raise ValueError(f"a {kind} node needs at least one axis")
        return self._grown(kind, sizes)

    def _grown(self, kind: str, sizes: dict[int, int], field: Any = None) -> SNode:
        self.require_alive()
        if self.kind == "place":
            raise TypeError("a field's own node cannot have children. Add them to its parent().")
        if self._layout is not None:
            raise RuntimeError(f"{self!r} is in use, so it cannot grow any more. Start a new branch at ti.root.")
        self.children.append(child := SNode(kind, self, sizes, field))
        return child

    # Looking

    @property
    def snode(self) -> SNode:
        return self

    @property
    def dtype(self) -> Any:
        return None if self.field is None else self.field.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """The range of its coordinates, which are those of the finest field below it."""
        return self._layout.shape if self._layout else tuple(map(self._extent, self.grid))

    def _extent(self, axis: int) -> int:
        """What does not subdivide an axis shares the coordinates of its siblings that do."""
        finest = max(node.grid[axis] for node in self._walk())
        return self.above._extent(axis) if self.above and self.above.grid.get(axis) == finest else finest

    def parent(self, n: int = 1) -> SNode | None:
        """The node `n` steps above, or None beyond the root."""
        return self if n <= 0 else self.above and self.above.parent(n - 1)

    def get_children(self) -> list[SNode]:
        return list(self.children)

    def _walk(self) -> Iterator[SNode]:
        yield self
        for child in self.children:
            yield from child._walk()

    @property
    def num_dynamically_allocated(self) -> int:
        """The most blocks that a pointer node has had memory for; the chunks that a dynamic node's lists fill."""
        return self.host.allocated(self.chunk_size) if self.kind in ("pointer", "dynamic") else 0

    # Using

    def require_alive(self) -> None:
        if not self.session.alive:
            raise RuntimeError("this field or node was made before the last ti.init() or ti.reset(). Make it again.")
        if self.is_destroyed:
            what = "this node" if self.field is None else f"the field {self.field.name!r}"
            raise RuntimeError(f"{what} belongs to a tree that has been destroyed. Make it again, in a new tree.")

    def drop_views(self) -> None:
        """Drop Python's views of the memory at and below this node, which would keep it alive."""
        for node in self._walk():
            vars(node).pop("host", None)
            if node.field is not None:
                node.field.drop_view()

    @property
    def layout(self) -> Layout:
        """Asking for it lays out and allocates the node's whole branch, which then cannot grow."""
        self.require_alive()
        if self.above is None:
            raise TypeError("ti.root has no cells of its own. Use a node or a field below it.")
        if self._layout is None:
            top = self
            while top.above and top.above.above:
                top = top.above
            layouts = dict(top._laid_out(None))
            top._containers = allocate(layouts[top], self.session)
            for node, layout in layouts.items():
                node._layout = layout
        assert self._layout is not None
        return self._layout

    def _laid_out(self, above: Layout | None) -> Iterator[tuple[SNode, Layout]]:
        name = f"{self.field.name}@field{self.id}" if self.field else f"{self.kind}{self.id}"
        layout = Layout(self.kind, name, above, tuple(self.grid.values()), self.shape)
        if self.field:
            layout.dtype, layout.offset = self.field.dtype.dtype, self.field.offset
        if self.kind == "dynamic":
            layout.axis = list(self.grid).index(min(self.sizes))
        yield self, layout
        for child in self.children:
            yield from child._laid_out(layout)

    @cached_property
    def host(self) -> Host:
        return Host(self.layout, self.session)

    def deactivate_all(self) -> None:
        """Deactivate every cell of this node, and of all nodes below it."""
        self.require_alive()
        for node in self.children if self.above is None else [self]:
            if not any(below.kind in ("pointer", "bitmasked", "dynamic") for below in node._walk()):
                continue
            if (translator := tracing.active()) is not None:
                translator.accesses.deactivate_all(node)
            else:
                bulk.deactivate_all(node)


def _components(fields: Any) -> Iterator[Any]:
    for field in fields:
        if isinstance(field, list | tuple):
            yield from _components(field)
        elif hasattr(field, "get_field_members"):
            yield from field.get_field_members()
        else:
            raise TypeError(f"only fields can be placed, not {type(field).__name__}. Make one with ti.field(dtype).")


def current_root() -> SNode:
    now = session.current()
    if now.root is None:
        now.root = SNode("root", None, {})
    return now.root


class _Root:
    """Stands for the root of whichever session is current."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(current_root(), name)

    def __eq__(self, other: object) -> bool:
        return other is self or other is current_root()

    def __hash__(self) -> int:
        return hash(_Root)

    def __repr__(self) -> str:
        return "ti.root"


root: Any = _Root()


class FieldsBuilder(SNode):
    """A root of its own, for fields that are to be destroyed before the next `ti.init`."""

    def __init__(self) -> None:
        super().__init__("root", None, {})

    def finalize(self) -> FieldsBuilder:
        return self

    def destroy(self) -> None:
        """Give back all its memory, once the launches that are queued have run. Any later use is an error."""
        if self.is_destroyed or not self.session.alive:
            return
        self.session.release({name for top in self.children for name in top._containers})
        self.session.trees.remove(self)
        self.drop_views()
        for node in self._walk():
            node.is_destroyed = True


def deactivate_all_snodes() -> None:
    for node in list(session.current().trees):
        node.deactivate_all()
