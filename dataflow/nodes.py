"""The nodes of a state."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

from dataflow import dtypes, lazy
from dataflow.attributes import Converted, Strict, member_of
from dataflow.compiler.algebra.parse import ExpressionError
from dataflow.compiler.algebra.regions import Box
from dataflow.compiler.ir.nodes import RegionKind
from dataflow.compiler.python.typed import CodeError
from dataflow.data import Data
from dataflow.dtypes import InstrumentationType, Language, OMPScheduleType, ScheduleType
from dataflow.errors import Place, caller
from dataflow.extension import Extension
from dataflow.properties import CodeBlock
from dataflow.subsets import Range, wide_axes
from dataflow.symbolic import pystr_to_symbolic

if TYPE_CHECKING:
    from dataflow.libraries.reduce import Reduce
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState
    from dataflow.sdfg.to_ir.site import Site
    from dataflow.sparse.graph.node import SparseOperation
    from dataflow.storage.fields import Fields
else:  # the library nodes that come with the package are built on this module
    __getattr__, __dir__ = lazy.attributes(
        __name__, {"Reduce": "libraries.reduce", "SparseOperation": "sparse.graph.node"}
    )

__all__ = [
    "AccessNode",
    "CodeNode",
    "EntryNode",
    "ExitNode",
    "LibraryNode",
    "Map",
    "MapEntry",
    "MapExit",
    "NestedSDFG",
    "Node",
    "Reduce",
    "SparseOperation",
    "Tasklet",
]

Connectors = Iterable[str] | Mapping[str, Any] | None
_BUILT_IN = (
    *(f"libraries.{name}" for name in ("reduce", "blas", "linalg", "standard", "sparse", "lapack")),
    "sparse.graph.node",
)
_DEPENDS_ON_TYPES = re.compile(r"[/.%\[]|\b(floor|ceil|ceiling|and|or|not)\b")


def _connectors(names: Connectors) -> dict[str, dtypes.typeclass | None]:
    if isinstance(names, str):
        raise TypeError(f"connectors are a set of names. Write {{{names!r}}}, not {names!r}.")
    if isinstance(names, Mapping):
        return {name: None if dtype is None else dtypes.declarable(dtype) for name, dtype in names.items()}
    # A set's order changes from run to run, and the generated code must not.
    return dict.fromkeys(sorted(names) if isinstance(names, set | frozenset) else names or ())


class Node(Strict):
    """Anything in a state. Its connectors map names to a type, or to None for that of the data."""

    label: str
    in_connectors = Converted(_connectors)
    out_connectors = Converted(_connectors)
    noun: ClassVar[str] = "node"
    """What error messages call it."""
    needs_connectors: ClassVar[bool] = True
    """Whether an edge with data must name one of its connectors."""
    instrument: Any = InstrumentationType.No_Instrumentation
    is_collapsed: Any = False

    def __init__(self, inputs: Connectors = None, outputs: Connectors = None, debuginfo: Place | None = None) -> None:
        self.in_connectors = inputs
        self.out_connectors = outputs
        self.debuginfo = debuginfo or caller()

    def add_in_connector(self, connector_name: str, dtype: Any = None, force: bool = False) -> bool:
        """Returns False, and changes nothing, if the name is taken."""
        return self._add_connector(self.in_connectors, connector_name, dtype, force)

    def add_out_connector(self, connector_name: str, dtype: Any = None, force: bool = False) -> bool:
        """Returns False, and changes nothing, if the name is taken."""
        return self._add_connector(self.out_connectors, connector_name, dtype, force)

    def _add_connector(self, side: dict[str, Any], name: str, dtype: Any, force: bool) -> bool:
        if name in side and not force:
            return False
        side.update(_connectors({name: dtype}))
        return True

    def remove_in_connector(self, connector_name: str) -> bool:
        return self.in_connectors.pop(connector_name, self) is not self

    def remove_out_connector(self, connector_name: str) -> bool:
        return self.out_connectors.pop(connector_name, self) is not self

    def last_connector(self) -> str:
        """The highest number among the connectors `IN_1`, `OUT_1`, `IN_2` and so on."""
        suffixes = (name.partition("_")[2] for name in (*self.in_connectors, *self.out_connectors))
        return str(max((int(suffix) for suffix in suffixes if suffix.isdecimal()), default=0))

    def next_connector(self, try_name: str | None = None) -> str:
        """What makes a new pair of `IN_` and `OUT_` connectors: the name given if that does, or else a number."""
        if try_name and f"IN_{try_name}" not in self.in_connectors and f"OUT_{try_name}" not in self.out_connectors:
            return try_name
        return str(int(self.last_connector()) + 1)

    @property
    def free_symbols(self) -> set[str]:
        """The symbols that it names itself, apart from those in its memlets."""
        return set()

    def new_symbols(self, sdfg: SDFG, state: SDFGState, symbols: Mapping[str, Any]) -> dict[str, dtypes.typeclass]:
        """The symbols that it binds for the nodes inside it."""
        return {}

    def describe(self) -> str:
        return f"{self.noun} {self.label!r}"

    def __str__(self) -> str:
        return self.label

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self})"


class AccessNode(Node):
    """A container, at one point of the flow. With `setzero`, a transient of one state is zeroed for each run."""

    noun = "access node"
    needs_connectors = False

    def __init__(self, data: str, debuginfo: Place | None = None) -> None:
        if not isinstance(data, str):
            raise TypeError(f"an access node takes the name of a container, not {type(data).__name__}")
        super().__init__(debuginfo=debuginfo)
        self.data = data
        self.setzero = False

    @property
    def label(self) -> str:  # type: ignore[override]
        return self.data

    def desc(self, sdfg: Any) -> Data:
        """The container's descriptor in a graph, or in the graph of a state."""
        descriptor: Data = getattr(sdfg, "sdfg", sdfg).arrays[self.data]
        return descriptor

    def has_reads(self, state: SDFGState) -> bool:
        return any(not edge.data.is_empty() for edge in state.out_edges(self))

    def has_writes(self, state: SDFGState) -> bool:
        return any(not edge.data.is_empty() for edge in state.in_edges(self))


class CodeNode(Node):
    """A node that computes."""

    def __init__(
        self,
        label: str,
        inputs: Connectors = None,
        outputs: Connectors = None,
        debuginfo: Place | None = None,
        location: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(inputs, outputs, debuginfo)
        self.label = label
        self.location = dict(location or {})
        self.environments: set[Any] = set()
        """The `library.environment` classes that its C needs, or their names."""

    @property
    def name(self) -> str:
        return self.label

    @name.setter
    def name(self, value: str) -> None:
        self.label = value


def _in_c(code: Any) -> CodeBlock:
    return CodeBlock(code or "", Language.CPP)


class Tasklet(CodeNode):
    """Code in Python or C that sees only its connectors and the graph's symbols.

    Only C has the rest: `code_global` stands outside any function, `code_init` runs when the program is loaded and
    `code_exit` when it is unloaded, and `state_fields` declare the members of `__state`.
    """

    noun = "tasklet"
    code = Converted(CodeBlock)
    code_global, code_init, code_exit = Converted(_in_c), Converted(_in_c), Converted(_in_c)

    def __init__(
        self,
        label: str,
        inputs: Connectors = None,
        outputs: Connectors = None,
        code: Any = "",
        language: Language = Language.Python,
        state_fields: Iterable[str] | None = None,
        code_global: Any = "",
        code_init: Any = "",
        code_exit: Any = "",
        location: Mapping[str, Any] | None = None,
        side_effects: bool | None = None,
        ignored_symbols: Iterable[str] | None = None,
        debuginfo: Place | None = None,
    ) -> None:
        super().__init__(label, inputs, outputs, debuginfo, location)
        self.code = CodeBlock(code, language)
        self.state_fields = list(state_fields or ())
        self.code_global, self.code_init, self.code_exit = code_global, code_init, code_exit
        self.side_effects = side_effects
        """Whether its C does something that is seen outside its outputs. With None, its text decides."""
        self.ignored_symbols = set(ignored_symbols or ())
        """Names in its C that do not mean the graph's symbols."""

    @property
    def language(self) -> Language:
        return self.code.language

    @property
    def free_symbols(self) -> set[str]:
        return self.code.get_free_symbols({*self.in_connectors, *self.out_connectors, *self.ignored_symbols})


class NestedSDFG(CodeNode):
    """A graph inside a state. Each connector is one of its containers, laid over the window on that edge."""

    noun = "nested graph"
    symbol_mapping = Converted(lambda given: {str(name): _mapped(value) for name, value in (given or {}).items()})
    schedule, no_inline, unique_name = ScheduleType.Default, False, ""

    def __init__(
        self,
        label: str,
        sdfg: SDFG,
        inputs: Connectors,
        outputs: Connectors,
        symbol_mapping: Mapping[Any, Any] | None = None,
        debuginfo: Place | None = None,
    ) -> None:
        super().__init__(label, inputs, outputs, debuginfo)
        self.sdfg = sdfg
        self.symbol_mapping = symbol_mapping

    @property
    def free_symbols(self) -> set[str]:
        mapping = {name: name for name in self.sdfg.free_symbols} | self.symbol_mapping
        return set().union(*(CodeBlock(value).get_free_symbols() for value in mapping.values()))

    def used_symbols(self, all_symbols: bool) -> set[str]:
        return self.free_symbols


def _mapped(value: Any) -> Any:
    """A symbol's value as sympy, unless that would change what the text means."""
    if isinstance(value, complex) or (isinstance(value, str) and _DEPENDS_ON_TYPES.search(value)):
        return value
    try:
        return pystr_to_symbolic(value)
    except ExpressionError:  # it may still be Python, such as a conditional expression
        return value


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


class Map(Strict):
    """A parallel loop: what an entry node and its exit node share."""

    params = Converted(lambda params: [str(param) for param in params])
    range = Converted(Range)
    schedule = Converted(member_of(ScheduleType))

    # Hints
    unroll_factor = omp_num_threads = omp_chunk_size = 0
    omp_schedule, instrument = OMPScheduleType.Default, InstrumentationType.No_Instrumentation
    gpu_block_size: Any = None
    gpu_launch_bounds, is_collapsed = "0", False

    def __init__(
        self,
        label: str,
        params: Iterable[Any],
        ndrange: Any,
        schedule: ScheduleType = ScheduleType.Default,
        unroll: bool = False,
        collapse: int = 1,
        fence_instrumentation: bool = False,
        debuginfo: Place | None = None,
    ) -> None:
        self.label, self.collapse, self.debuginfo = label, collapse, debuginfo
        self.params = params
        self.range = ndrange
        self.schedule = schedule
        self.unroll = unroll

    def get_param_num(self) -> int:
        return len(self.params)

    def __str__(self) -> str:
        return f"{self.label}[{', '.join(f'{p}={s}' for p, s in zip(self.params, self.range.spans, strict=False))}]"


def _of_map(name: str) -> Any:
    return property(lambda node: getattr(node.map, name), lambda node, value: setattr(node.map, name, value))


class _MapEnd(Node):
    label, params, range, schedule, unroll = map(_of_map, ("label", "params", "range", "schedule", "unroll"))
    collapse, unroll_factor, instrument = map(_of_map, ("collapse", "unroll_factor", "instrument"))
    omp_schedule, omp_num_threads, omp_chunk_size = map(_of_map, ("omp_schedule", "omp_num_threads", "omp_chunk_size"))
    gpu_block_size, gpu_launch_bounds = map(_of_map, ("gpu_block_size", "gpu_launch_bounds"))

    def __init__(self, map: Map, debuginfo: Place | None = None, *, dynamic_inputs: Connectors = None) -> None:
        super().__init__(dynamic_inputs, debuginfo=debuginfo or map.debuginfo)
        self.map = map

    def __str__(self) -> str:
        return str(self.map)


class MapEntry(_MapEnd):
    """Opens a map. Data passes from `IN_x` to `OUT_x`; any other input connector names a value for the range."""

    noun = "map"

    @property
    def free_symbols(self) -> set[str]:
        return self.range.free_symbols - self.in_connectors.keys() - set(self.params)

    def new_symbols(self, sdfg: SDFG, state: SDFGState, symbols: Mapping[str, Any]) -> dict[str, dtypes.typeclass]:
        fed = [edge for edge in state.data_edges(self)[0] if edge.dst_conn and not edge.dst_conn.startswith("IN_")]
        inputs = {str(edge.dst_conn): sdfg.arrays[edge.data.data].dtype for edge in fed}
        return dict.fromkeys(self.params, dtypes.int64) | inputs


class MapExit(_MapEnd):
    """Closes a map."""

    noun = "the exit of map"


EntryNode, ExitNode = MapEntry, MapExit
