"""The base class of library nodes."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

from dataflow.compiler.algebra.regions import Box
from dataflow.compiler.ir.nodes import RegionKind
from dataflow.compiler.python.typed import CodeError
from dataflow.dtypes import ScheduleType
from dataflow.errors import Place
from dataflow.extension import Extension
from dataflow.nodes.base import CodeNode, Connectors
from dataflow.subsets import wide_axes

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState
    from dataflow.sdfg.to_ir.site import Site
    from dataflow.storage.fields import Fields

_BUILT_IN = (
    *(f"libraries.{name}" for name in ("reduce", "blas", "linalg", "standard", "sparse", "lapack")),
    "sparse.graph.node",
)


class LibraryNode(CodeNode, Extension):
    """An operation that a graph holds as one node. The rest of the library knows it by its memlets and these members.

    A subclass says what it does in one of two ways. It lists `implementations`, each of which makes a graph or a
    tasklet to stand in its place, or it defines `emit`, which writes the compiler's IR.
    Its attributes hold plain values, or lists and dicts of them, so that a call can tell if they changed.
    """

    kinds: ClassVar[dict[str, type[LibraryNode]]] = {}
    region: ClassVar[RegionKind] = "library"
    """The kind of IR region that it emits into."""
    implementations: ClassVar[dict[str, Any]] = {}
    """Subclasses of `ExpandTransformation`, by name."""
    default_implementation: ClassVar[str | None] = None
    library: ClassVar[Any] = None
    """The module whose `default_implementation` counts if the class has none."""
    implementation: str | None = None
    has_side_effects = False
    wcr: str | None = None
    """The lambda that it reduces with, if it is a reduction."""

    def __init__(
        self,
        name: str,
        inputs: Connectors = None,
        outputs: Connectors = None,
        *,
        schedule: ScheduleType | None = None,
        location: Mapping[str, Any] | None = None,
        debuginfo: Place | None = None,
    ) -> None:
        super().__init__(name, inputs, outputs, debuginfo, location)
        self.schedule = schedule or ScheduleType.Default

    @staticmethod
    def of_kind(kind: str) -> type[LibraryNode] | None:
        """The class that files call so. Those that come with the package are imported when first asked for."""
        for module in _BUILT_IN:
            if kind not in LibraryNode.kinds:
                import_module(f"dataflow.{module}")
        return LibraryNode.kinds.get(kind)

    @classmethod
    def register_implementation(cls, name: str, transformation_type: Any) -> None:
        if "implementations" not in vars(cls):
            cls.implementations = dict(cls.implementations)
        cls.implementations[name], transformation_type.node_class = transformation_type, cls

    @property
    def chosen_implementation(self) -> str | None:
        return (
            self.implementation or self.default_implementation or getattr(self.library, "default_implementation", None)
        )

    @property
    def needs_expansion(self) -> bool:
        """Whether it can only be compiled as what one of its `implementations` makes."""
        return type(self).emit is LibraryNode.emit

    @property
    def can_expand(self) -> bool:
        """Whether `SDFG.expand_library_nodes` replaces it."""
        return self.needs_expansion or bool(self.implementations)

    def expand(self, sdfg: SDFG, state: SDFGState, *args: Any, **kwargs: Any) -> str:
        """Put what its implementation makes in its place, and return that implementation's name."""
        name, known = self.chosen_implementation, ", ".join(map(repr, self.implementations))
        if not known:
            raise ValueError(f"{self.describe()} cannot be expanded. Give {type(self).__name__} an implementation.")
        if name is None:
            raise ValueError(
                f"{self.describe()} has no implementation chosen. Set its implementation to one of {known}."
            )
        if name not in self.implementations:
            raise KeyError(f"{self.describe()} has the unknown implementation {name!r}. Choose one of {known}.")
        self.implementations[name].replace(self, state, sdfg, *args, **kwargs)
        return name

    @property
    def accumulates(self) -> bool:
        """Whether `wcr` combines its result with what the output holds."""
        return False

    def validate(self, sdfg: SDFG, state: SDFGState) -> None:
        """Raise `CodeError` if it is wrongly set up or wired."""
        if self.needs_expansion:  # what it becomes is validated in turn
            return
        for connectors, edges in zip((self.in_connectors, self.out_connectors), state.data_edges(self), strict=True):
            if len(edges) != len(connectors):
                raise CodeError(f"it needs one edge with a memlet for each of {', '.join(connectors)}")

    def emit(self, site: Site) -> None:
        """Emit the IR that does its work. It may touch only what its memlets cover."""
        raise NotImplementedError

    def emit_for_analysis(self, site: Site) -> None:
        """Emit IR for reports to count and search. It is never run."""
        self.emit(site)

    def adapt(self, before: Box, after: Box, is_input: bool) -> bool:
        """A transformation adds or drops axes of size 1 in a memlet. Follow it, or return False to refuse."""
        return not wide_axes(before) and not wide_axes(after)

    @classmethod
    def from_properties(cls, label: str, fields: Fields) -> LibraryNode:
        raise fields.error(f"{cls.__name__} names a kind, so it must define from_properties()")
