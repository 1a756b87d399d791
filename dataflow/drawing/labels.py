"""The words in a picture."""

import textwrap
from collections.abc import Iterable
from typing import Any

from dataflow import data, nodes
from dataflow.compiler.algebra import Poly
from dataflow.drawing.amounts import volume_text
from dataflow.dtypes import ScheduleType
from dataflow.sdfg.graph import MultiConnectorEdge
from dataflow.sdfg.regions import LoopRegion
from dataflow.sdfg.transition import InterstateEdge, python_text

_LONGEST_LINE = 72
MOST_LINES = 12


def printable(text: object) -> str:
    """Control characters are spelt out, since XML cannot hold them."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def dot_text(lines: Iterable[object], align: str = "n") -> str:
    """A label in which nothing means anything to Graphviz. `align` is `n` to centre the lines, or `l` for the left."""
    kept = [printable(line) for line in lines]
    if len(kept) > MOST_LINES:
        kept[MOST_LINES - 1 :] = [f"… {len(kept) - MOST_LINES + 1} more lines"]
    rows = (row for line in kept for row in _wrapped(line))
    # Graphviz reads backslashes and entities. The escape that ends each line also stops `<...>` from being HTML.
    return "".join(row.replace("\\", "\\\\").replace("&", "&amp;") + "\\" + align for row in rows)


def _wrapped(line: str) -> list[str]:
    if len(line) <= _LONGEST_LINE:
        return [line]
    return textwrap.wrap(line[: 4 * _LONGEST_LINE], _LONGEST_LINE, max_lines=3, placeholder=" …")


def of_container(node: nodes.AccessNode, descriptor: data.Data | None) -> list[str]:
    if descriptor is None:
        return [node.data, "not declared"]
    shape = "" if isinstance(descriptor, data.Scalar) else f"[{', '.join(map(str, descriptor.shape))}]"
    kind = "view " if isinstance(descriptor, data.View) else "stream " if isinstance(descriptor, data.Stream) else ""
    if isinstance(descriptor, data.LibraryData):
        return [node.data, f"{descriptor.dtype}{shape}", *descriptor.caption()]
    return [node.data, f"{kind}{descriptor.dtype}{shape}" + (", zeroed" if node.setzero else "")]


def of_map(shared: nodes.Map) -> list[str]:
    ranges = [f"{param} = {span}" for param, span in zip(shared.params, shared.range.spans, strict=False)]
    if len(together := ", ".join(ranges)) <= _LONGEST_LINE:
        ranges = [together]
    schedule = ScheduleType.Unrolled if shared.unroll else shared.schedule
    usual = schedule in (ScheduleType.Default, None)
    return [shared.label if usual else f"{shared.label} ({getattr(schedule, 'name', schedule)})", *ranges]


def of_tasklet(node: nodes.Tasklet) -> list[str]:
    return [f"# {node.label}", *node.code.as_string.expandtabs(4).splitlines()]


def of_nested(node: nodes.NestedSDFG) -> list[str]:
    mapping = {name: python_text(value) for name, value in node.symbol_mapping.items()}
    changed = ", ".join(f"{name} = {value}" for name, value in mapping.items() if name != value)
    return [f"graph {node.label}", *filter(None, [changed])]


def of_transition(transition: InterstateEdge) -> list[str]:
    condition = [] if transition.is_unconditional() else [f"if {transition.condition}"]
    return condition + [f"{name} = {value}" for name, value in transition.assignments.items()]


def of_region(region: Any) -> list[str]:
    """Its label, and a loop's statements in the order in which they first run."""
    if not isinstance(region, LoopRegion):
        return [region.label]
    test, update = f"while {region.loop_condition}", region.update_statement
    order = (update, test) if region.inverted and region.update_before_condition else (test, update)
    parts = (region.init_statement, "do …" if region.inverted else None, *order)
    return [region.label, "; ".join(str(part) for part in parts if part is not None)]


def of_edge(edge: MultiConnectorEdge, count: Poly | None) -> list[str]:
    """A volume of 1 goes without saying."""
    memlet = edge.data
    steps = [_own_connector(edge.src, edge.src_conn), str(memlet), _own_connector(edge.dst, edge.dst_conn)]
    lines = [" → ".join(filter(None, steps))]
    if not memlet.is_empty() and (count != 1 or memlet.dynamic):
        lines.append(volume_text(count, memlet.dynamic))
    if memlet.window is not None and memlet.window != memlet.subset:
        lines.append(f"window [{memlet.window}]")
    return [line for line in (*lines, memlet.wcr) if line]


def _own_connector(node: nodes.Node, connector: str | None) -> str | None:
    """The connectors that only lead data through a map say nothing new."""
    passes = isinstance(node, nodes.MapEntry | nodes.MapExit) and str(connector).startswith(("IN_", "OUT_"))
    return None if passes or connector is None else str(connector)
