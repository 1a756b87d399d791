"""A map, and the two nodes that open and close it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from dataflow import dtypes
from dataflow.attributes import Converted, Strict, member_of
from dataflow.dtypes import InstrumentationType, OMPScheduleType, ScheduleType
from dataflow.errors import Place
from dataflow.nodes.base import Connectors, Node
from dataflow.subsets import Range

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState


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
