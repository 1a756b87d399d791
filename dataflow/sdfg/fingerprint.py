"""Everything about a graph that its compiled program depends on, in a form that is quick to compare."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from codegen.toolchain import VARIABLES
from dataflow.data import Data
from dataflow.nodes import AccessNode, MapEntry, MapExit, NestedSDFG, Node, Tasklet
from dataflow.properties import CodeBlock
from dataflow.subsets import Range

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState


def fingerprint(root: SDFG) -> list[Any]:
    """Nodes and states stand in it as themselves, so it only compares a graph with its own earlier self."""
    parts: list[Any] = [os.environ.get(name) for name in VARIABLES]
    for sdfg in root.all_sdfgs_recursive():
        parts += sdfg, tuple(sdfg.arg_names), tuple(sdfg.preconditions), dict(sdfg.symbols), _exact(sdfg.constants)
        parts += dict(sdfg.assumptions), dict(sdfg.c_code)
        parts += [(name, _descriptor(descriptor)) for name, descriptor in sdfg.arrays.items()]
        parts += [
            (e.src, e.dst, e.data.condition.as_string, _exact(e.data.assignments)) for e in sdfg.all_transitions()
        ]
        parts += map(_block, sdfg.blocks())
    return parts


def _descriptor(descriptor: Data) -> list[Any]:
    return [type(descriptor), *[tuple(value) if type(value) is list else value for value in vars(descriptor).values()]]


def _block(block: Any) -> tuple[Any, ...]:
    if block.kind == "state":
        return _state(block)
    settings = [getattr(block, name, None) for name in ("marked_start", "inverted", "update_before_condition")]
    roles = [getattr(edge, "role", None) for edge in block.transitions()]
    return block, block.label, block.nodes(), settings, roles


def _state(state: SDFGState) -> tuple[Any, ...]:
    nodes = [(n, [*n.in_connectors.items()], [*n.out_connectors.items()], _content(n)) for n in state.nodes()]
    return state, state.label, nodes, [(e.src, e.src_conn, e.dst, e.dst_conn, e.data.snapshot()) for e in state.edges()]


def _content(node: Node) -> Any:
    if isinstance(node, AccessNode):
        return node.data, node.setzero
    if isinstance(node, Tasklet):
        around = node.code_global.as_string, node.code_init.as_string, node.code_exit.as_string, *node.state_fields
        facts = node.side_effects, frozenset(node.ignored_symbols), frozenset(node.environments)
        return node.label, node.code.as_string, node.language, around, facts
    if isinstance(node, MapEntry):
        loop = node.map
        return loop, loop.label, tuple(loop.params), loop.range.spans, loop.schedule, loop.unroll
    if isinstance(node, MapExit):
        return node.map
    if isinstance(node, NestedSDFG):
        return node.label, node.sdfg, _exact(node.symbol_mapping)
    return getattr(node, "chosen_implementation", None), _exact(vars(node))


def _exact(values: Mapping[Any, Any]) -> list[Any]:
    return [(name, _exact_value(value)) for name, value in values.items()]


def _exact_value(value: Any) -> Any:
    """`==` would take 1 for 1.0 and 0.0 for -0.0, and would find a NaN changed each time."""
    if isinstance(value, float | complex | np.generic | np.ndarray):
        array = np.asarray(value)
        return type(value), array.dtype, array.shape, array.tobytes()
    if isinstance(value, CodeBlock | Range):  # they can be changed in place
        return type(value), dict(vars(value))
    if isinstance(value, list | tuple | set):
        return type(value), [_exact_value(item) for item in value]
    return type(value), _exact(value) if isinstance(value, dict) else value
