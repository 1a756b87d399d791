"""What all nodes have, and the node of a container."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from dataflow import dtypes
from dataflow.attributes import Converted, Strict
from dataflow.data import Data
from dataflow.dtypes import InstrumentationType
from dataflow.errors import Place, caller

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState

Connectors = Iterable[str] | Mapping[str, Any] | None


def _connectors(names: Connectors) -> dict[str, dtypes.typeclass | None]:
    if names is None:
        return {}
    if isinstance(names, str):
        raise TypeError(f"connectors are a set of names. Write {{{names!r}}}, not {names!r}.")
    if isinstance(names, Mapping):
        return {name: None if dtype is None else dtypes.declarable(dtype) for name, dtype in names.items()}
    # A set's order changes from run to run, and the generated code must not.
    return dict.fromkeys(sorted(names) if isinstance(names, set | frozenset) else names)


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
        side[name] = None if dtype is None else dtypes.declarable(dtype)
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
