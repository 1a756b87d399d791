"""Finds what is wrong with a graph, and says which line of the user's made it."""

from __future__ import annotations

import keyword
import numbers
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dataflow import data, dtypes
from dataflow.compiler.algebra import Facts
from dataflow.compiler.algebra.parse import ExpressionError
from dataflow.compiler.analysis.liveness import Flow
from dataflow.compiler.ir.affine import argument_facts
from dataflow.compiler.ir.nodes import Allocate, Program
from dataflow.compiler.ir.results import is_result
from dataflow.compiler.ir.traversal import deep_recursion
from dataflow.compiler.options import Options
from dataflow.compiler.pipeline import make_safe
from dataflow.compiler.python.expressions import names_read
from dataflow.compiler.python.typed import CodeError
from dataflow.errors import (
    InvalidSDFGEdgeError,
    InvalidSDFGError,
    InvalidSDFGInterstateEdgeError,
    InvalidSDFGNodeError,
    OutOfBoundsError,
)
from dataflow.nodes import AccessNode, CodeNode, LibraryNode, MapEntry, MapExit, NestedSDFG, Node, Tasklet
from dataflow.sdfg.blocks import BreakBlock, ContinueBlock
from dataflow.sdfg.conditions import parsed
from dataflow.sdfg.graph import Edge, MultiConnectorEdge
from dataflow.sdfg.node_order import enclosing_maps
from dataflow.sdfg.paths import edges_before
from dataflow.sdfg.references import without_references
from dataflow.sdfg.regions import ConditionalBlock, ControlFlowRegion, loop_around
from dataflow.sdfg.to_ir.free_symbols import parsed_code, range_inputs
from dataflow.sdfg.to_ir.graph import to_ir
from dataflow.sdfg.to_ir.graph_scope import blaming, error_for, origin_of
from dataflow.sdfg.to_ir.ports import reduction_parts, same_reduction

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState

__all__ = [
    "InvalidSDFGEdgeError",
    "InvalidSDFGError",
    "InvalidSDFGInterstateEdgeError",
    "InvalidSDFGNodeError",
    "validate",
    "validate_sdfg",
]

Require = Callable[[object, str], None]
_USE_IDENTIFIER = "Use letters, digits and underscores, not starting with a digit."


def validate_sdfg(sdfg: SDFG) -> None:
    """Raise `InvalidSDFGError` unless the graph can be compiled. Scope connectors that are missing are filled in."""
    checked_program(sdfg)


validate = validate_sdfg


def checked_program(sdfg: SDFG, options: Options | None = None) -> Program:
    require_well_formed(sdfg)
    _require_c_tasklets(sdfg)
    program, logical = make_safe(to_ir(without_references(sdfg)), options or Options()), data.library_data(sdfg)
    # Only memlets named the library containers, and the program has none left.
    return _without_needless_persistence(
        replace(program, arguments=tuple(one for one in program.arguments if one.name not in logical))
    )


def _require_c_tasklets(root: SDFG) -> None:
    """The C of a graph is compiled with that of its tasklets, so without any it would never run."""
    for sdfg in root.all_sdfgs_recursive():
        if sdfg.c_code.get("code_init") or sdfg.c_code.get("code_exit"):
            nodes = (node for node, _ in sdfg.all_nodes_recursive())
            if not any(
                node.needs_expansion
                if isinstance(node, LibraryNode)
                else isinstance(node, Tasklet) and node.language is dtypes.Language.CPP
                for node in nodes
            ):
                raise InvalidSDFGError(
                    f"graph {sdfg.name!r} has init or exit code, but no tasklet in C. Remove it.", sdfg
                )


def _without_needless_persistence(program: Program) -> Program:
    """A persistent transient that no call reads before writing is an ordinary one, which the optimiser may remove."""
    for kept in [one for one in program.arguments if one.role == "persistent"]:
        with deep_recursion():
            if not Flow(program.body, kept, argument_facts(program)).reads_old_values:
                others = tuple(one for one in program.arguments if one is not kept)
                program = replace(program, arguments=others, body=(Allocate(replace(kept, role="")), *program.body))
    return program


def require_well_formed(sdfg: SDFG) -> None:
    """Everything that can be seen without reading the code."""
    with deep_recursion():
        _graph(sdfg, ())


def checked_sizes(sdfg: SDFG, sizes: Mapping[str, Any], symbols: Iterable[str]) -> dict[str, int]:
    """The values that a user gives to some of these symbols, for a report or a picture."""
    known = sorted(set(symbols))
    for name, value in sizes.items():
        if name not in known:
            raise TypeError(f"graph {sdfg.name!r} has no symbol {name!r}. It has: {', '.join(known) or 'none'}.")
        if not isinstance(value, numbers.Integral):
            raise TypeError(f"{name} must be an integer, not {value!r}")
    return {name: int(value) for name, value in sizes.items()}


def _checker(element: object, subject: str) -> Require:
    """A `require(condition, message)` that blames the element, in a sentence that starts with the subject."""

    def require(condition: object, message: str) -> None:
        if not condition:
            raise error_for(element, f"{subject} {message}")

    return require


def _is_name(name: object) -> bool:
    return isinstance(name, str) and name.isidentifier()


def _is_label(label: object) -> bool:
    return isinstance(label, str) and all(map(_is_name, label.split(".")))


def _graph(sdfg: SDFG, outer: tuple[SDFG, ...]) -> None:
    if sdfg in outer:
        raise InvalidSDFGError(f"graph {sdfg.name!r} is nested in itself. Use a loop of states to repeat.", sdfg)
    if not _is_name(sdfg.name):
        raise InvalidSDFGError(f"{sdfg.name!r} is an invalid name for a graph. {_USE_IDENTIFIER}", sdfg)
    for name, descriptor in sdfg.arrays.items():
        _container(sdfg, name, descriptor, is_outermost=not outer)
    for edge in sdfg.all_transitions():
        _transition(sdfg, edge)
    _blocks(sdfg)
    for state in sdfg.states():
        state.fill_scope_connectors()
        _state(state)
        for node in state.nodes():
            if isinstance(node, NestedSDFG):
                _graph(node.sdfg, (*outer, sdfg))
    for name, stored in data.library_data(sdfg).items():
        stored.validate(sdfg, name, is_outermost=not outer)


def _container(sdfg: SDFG, name: str, descriptor: data.Data, is_outermost: bool) -> None:
    require = _checker(descriptor, repr(name))
    require(_is_name(name), f"is an invalid name for a container. {_USE_IDENTIFIER}")
    require(
        not isinstance(descriptor.dtype, dtypes.Uncompiled),
        f"has the type {descriptor.dtype}, which cannot be compiled. Use one of: {dtypes.NAMES.replace(' ', ', ')}.",
    )
    require(descriptor.transient or not isinstance(descriptor, data.Reference), "is a reference, so it is transient")
    require(
        not (descriptor.outlives_graph and isinstance(descriptor, data.Stream)),
        f"is a stream, which cannot have the lifetime {descriptor.lifetime.name}. Drain it into an array that has.",
    )
    require(name not in sdfg.symbols, "names both a container and a symbol. Rename one.")
    require(
        len(descriptor.shape) == len(descriptor.strides) == len(descriptor.offset),
        "has a shape, strides and an offset of different lengths. Change all three with set_shape.",
    )
    require(all((size.value or 0) >= 0 for size in descriptor.sizes), f"has the negative size {descriptor.shape}")
    if is_outermost and isinstance(descriptor, data.Stream) and sdfg.parent is None:
        require(descriptor.transient, "is a stream, which cannot be an argument. Make it transient, and drain it.")
    if is_outermost and is_result(name):
        is_late = any(
            not descriptor.symbol_types.keys().isdisjoint(edge.data.assignments) for edge in sdfg.all_transitions()
        )
        require(is_late or not descriptor.transient, "is returned, so it cannot be transient")


def _transition(sdfg: SDFG, edge: Edge) -> None:
    require = _checker(edge, edge.describe())
    parsed(edge.data.condition, edge)
    assigned: set[str] = set()
    for name, value in edge.data.assignments.items():
        require(_is_name(name), f"assigns {name!r}, which is an invalid name. {_USE_IDENTIFIER}")
        require(name not in sdfg.arrays, f"assigns the container {name!r}. Write it in a state, or assign a symbol.")
        require(name not in sdfg.constants, f"assigns the constant {name!r}. Assign a symbol of another name.")
        for earlier in sorted(assigned & names_read(parsed(value, edge))):
            require(
                False,
                f"assigns {earlier!r} and also reads it to assign {name!r}, which could mean the old value or the new. "
                "Put the assignments on two transitions.",
            )
        assigned.add(name)


def _blocks(sdfg: SDFG) -> None:
    seen = set()
    for block in sdfg.blocks():
        require = _checker(block, block.describe())
        require(block not in seen, "is in two regions. Join only blocks of one region with an edge, or add a copy.")
        seen.add(block)
    for block in sdfg.blocks():
        require = _checker(block, block.describe())
        if isinstance(block, BreakBlock | ContinueBlock):
            require(loop_around(block), "is in no loop. Put it in a LoopRegion, or use a ReturnBlock.")
        elif isinstance(block, ConditionalBlock):
            conditions = [condition for condition, _ in block.branches]
            require(None not in conditions[:-1], "has a branch after the one without a condition. Add that one last.")
        elif isinstance(block, ControlFlowRegion) and block.number_of_nodes():
            start = block.start_block
            require(start in block, f"starts at {start.describe()}, which is not in it. Set its start_block.")
            for inner in block.nodes():
                _checker(inner, inner.describe())(
                    inner is start or block.all_edges(inner),
                    "is joined to no other, so it would never run. Add an edge, or remove it.",
                )


def _state(state: SDFGState) -> None:
    if not _is_label(state.label):
        raise InvalidSDFGError(f"{state.label!r} is an invalid name for a state. {_USE_IDENTIFIER}", state)
    scopes = enclosing_maps(state)
    closed = Counter(node.map for node in scopes if isinstance(node, MapExit))
    for node in scopes:
        require = _checker(node, node.describe())
        if isinstance(node, MapEntry):
            require(closed[node.map] == 1, f"has {closed[node.map]} exits in its state, and needs one")
        _node(state, node, require)
        _connectors(state, node, require)
    for edge in state.edges():
        _edge(state, edge)
    for node in scopes:
        if isinstance(node, LibraryNode):
            with blaming(origin_of(node.describe(), node)):
                node.validate(state.sdfg, state)


def _node(state: SDFGState, node: Node, require: Require) -> None:
    arrays = state.sdfg.arrays
    require(isinstance(node, AccessNode) or _is_label(node.label), f"has an invalid name. {_USE_IDENTIFIER}")
    if isinstance(node, AccessNode):
        require(node.data in arrays, f"names no container of graph {state.sdfg.name!r}. Declare it with add_array.")
    elif isinstance(node, MapEntry):
        params, ranges = len(node.params), len(node.range)
        require(params == ranges > 0, f"has {params} parameters and {ranges} ranges")
        require(node.schedule is not dtypes.ScheduleType.MPI, "has the schedule MPI, which is not supported")
        names = [*node.params, *range_inputs(node)]
        for name in names:
            require(_is_name(name), f"has the invalid parameter name {name!r}. {_USE_IDENTIFIER}")
            require(names.count(name) == 1, f"uses the name {name!r} twice")
    elif isinstance(node, Tasklet):
        for name in (*node.in_connectors, *node.out_connectors):
            require(not keyword.iskeyword(name), f"has the connector {name!r}, which is a Python keyword. Rename it.")
        for name in node.in_connectors.keys() & node.out_connectors.keys():
            require(False, f"has the duplicate connector {name!r}, as an input and as an output. Rename one.")
        try:
            parsed_code(node.code.as_string if node.language is dtypes.Language.Python else "")
        except ExpressionError as error:
            require(False, f"cannot be read: {error}")
    elif isinstance(node, NestedSDFG):
        for name in node.symbol_mapping:
            require(_is_name(name), f"maps {name!r}, which is an invalid name for a symbol. {_USE_IDENTIFIER}")
        for name in node.out_connectors:
            require(
                len(state.out_edges_by_connector(node, name)) < 2,
                f"has duplicate edges out of the connector {name!r}. Write one container, and copy it.",
            )
        connectors = node.in_connectors.keys() | node.out_connectors.keys()
        inner = {name for name, descriptor in node.sdfg.arrays.items() if descriptor.is_argument}
        inner -= node.sdfg.constants.keys()
        for name in sorted(connectors - inner):
            require(False, f"has the connector {name!r}, but no array of that name that is not transient")
        used = {access.data for inner_state in node.sdfg.states() for access in inner_state.data_nodes()}
        for name in sorted((inner - connectors) & used):
            require(False, f"uses its array {name!r}, which has no connector. Add one, or make the array transient.")


def _reduction(wcr: str, edge: MultiConnectorEdge) -> None:
    try:
        reduction_parts(wcr)
    except (CodeError, ExpressionError) as error:
        raise error_for(edge, str(error)) from None


def _connectors(state: SDFGState, node: Node, require: Require) -> None:
    arriving = Counter(edge.dst_conn for edge in state.in_edges(node))
    leaving = Counter(edge.src_conn for edge in state.out_edges(node))
    for side, declared, used in (("input", node.in_connectors, arriving), ("output", node.out_connectors, leaving)):
        for name in declared:
            require(_is_name(name), f"has the invalid connector name {name!r}. {_USE_IDENTIFIER}")
            kind = given.base_type if isinstance(given := declared[name], dtypes.pointer) else given
            require(not isinstance(kind, dtypes.Uncompiled), f"has a connector of {kind}, which cannot be compiled")
            require(used[name], f"has the dangling {side} connector {name!r}. Join an edge to it, or remove it.")
    for name in node.in_connectors:
        if arriving[name] > 1 and isinstance(node, CodeNode | MapEntry):
            sources = {edge.data.data for edge in state.in_edges_by_connector(node, name)}
            may_share = isinstance(node, MapEntry) and name.startswith("IN_") and len(sources) == 1
            require(may_share, f"has duplicate edges into the connector {name!r}. Give each its own.")
    if isinstance(node, MapEntry | MapExit):
        ins = {name[3:] for name in node.in_connectors if name.startswith("IN_")}
        outs = {name[4:] if name.startswith("OUT_") else name for name in node.out_connectors}
        # Data may reach a map's entry, or leave its exit, only to order things; the other way it would be lost.
        for name in sorted(outs - ins if isinstance(node, MapEntry) else ins - outs):
            require(
                False,
                f"has a dangling connector: IN_{name} and OUT_{name} must both have an edge. "
                "Join the outside of the map to an access node, as add_memlet_path does.",
            )


def _edge(state: SDFGState, edge: MultiConnectorEdge) -> None:
    memlet, arrays = edge.data, state.sdfg.arrays
    require = _checker(edge, f"the edge from {edge.src.describe()} to {edge.dst.describe()}")
    for node, name, declared in (
        (edge.src, edge.src_conn, edge.src.out_connectors),
        (edge.dst, edge.dst_conn, edge.dst.in_connectors),
    ):
        if not node.needs_connectors:
            continue
        require(name is None or name in declared, f"uses the connector {name!r}, which {node.describe()} does not have")
        require(name is not None or memlet.is_empty(), f"carries data but names no connector of {node.describe()}")
        require(
            name is None or not memlet.is_empty() or not isinstance(node, NestedSDFG),
            f"needs a memlet for the connector {name!r}",
        )
    path = state.memlet_path(edge)
    source, target = path[0].src, path[-1].dst
    if memlet.is_empty():
        carries = isinstance(source, Tasklet) and path[0].src_conn and path[-1].dst_conn
        require(
            carries or not (isinstance(edge.src, Tasklet) and edge.src_conn),
            f"has an empty memlet, so {edge.src_conn!r} would be lost",
        )
        return
    require(memlet.data in arrays, f"names {memlet.data!r}, which is no container of graph {state.sdfg.name!r}")
    ends = [node.data for node in (source, target) if isinstance(node, AccessNode)]
    forks = isinstance(edge.dst, MapEntry) or isinstance(edge.src, MapExit)
    require(
        not ends or forks or memlet.data in ends,
        f"names {memlet.data!r}, but its path joins {' and '.join(map(repr, ends))}",
    )
    if isinstance(edge.src, MapExit) and isinstance(edge.dst, AccessNode):
        first = state.out_edges_by_connector(edge.src, edge.src_conn)[0].dst
        require(
            getattr(first, "data", edge.dst.data) == edge.dst.data,
            "leaves a connector that already leads to another container",
        )
    if memlet.wcr is not None:
        _reduction(memlet.wcr, edge)
        inner = edges_before(state, edge)
        if isinstance(edge.src, MapExit) and memlet.movement is None and len(inner) == 1 and inner[0].data.wcr:
            _reduction(inner[0].data.wcr, inner[0])
            same = same_reduction(inner[0].data.wcr, memlet.wcr)
            require(same, "has another wcr than the edge inside the map. A path combines its values in one way.")
    if memlet.movement is not None or memlet.window is None:
        return
    descriptor = arrays[memlet.data]
    require(
        len(memlet.window) == len(descriptor.shape),
        f"has the {len(memlet.window)}-d memlet {memlet}, but {memlet.data!r} has {len(descriptor.shape)} dimensions. "
        "Give an index or a range for each.",
    )
    if not memlet.dynamic and not forks and any(span.size != 1 for span in memlet.window.spans):
        _require_inside(edge, descriptor)


def _require_inside(edge: MultiConnectorEdge, descriptor: data.Data) -> None:
    """A range that is out of bounds by itself. What depends on the loops around it is found in the IR."""
    spans = edge.data.window.spans
    facts = Facts().given(*(span.size - 1 for span in spans))
    for span, limit in zip(spans, descriptor.box, strict=True):
        low, high = (span.first, span.final)[:: span.direction]
        margins = low - limit.first, limit.last - (high + span.tile - 1)
        if not facts.impossible() and any(facts.implies(-margin - 1) for margin in margins):
            raise OutOfBoundsError(
                f"the memlet {edge.data} is out of bounds: {edge.data.data} has shape {descriptor.shape}. "
                f"Shorten the range {span}, or enlarge the array.",
                edge,
            )
