"""A state-flow graph as DOT."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import graphviz

from dataflow.compiler.ir.nodes import Container, user_name
from dataflow.drawing.labels import dot_text
from dataflow.lang.launch.graph import Node, edges
from dataflow.lang.launch.task import RANDOM
from dataflow.lang.launch.task_optimiser import TaskOptimiser

_TITLES = {
    "serial": "serial",
    "range_for": "range loop",
    "struct_for": "field loop",
    "list_gen": "list generation",
    "gc": "collection",
}
_COLOURS = {"range_for": "#dbeafe", "struct_for": "#dcfce7", "list_gen": "#fef9c3", "gc": "#fee2e2"}


def draw(path: str, nodes: Sequence[Node], optimiser: TaskOptimiser) -> None:
    """A drawing that cannot be written is no reason to lose the launches."""
    containers = {name: container for node in nodes for name, container in node.task.containers.items()}
    graph = graphviz.Digraph("state_flow", node_attr={"shape": "box", "style": "filled,rounded"})
    for at, node in enumerate(nodes):
        colour = _COLOURS.get("".join(node.task.kinds), "#f3f4f6")
        graph.node(f"task{at}", dot_text(_lines(node, containers)), fillcolor=colour)
    for source, target, states in edges(nodes, optimiser):
        graph.edge(f"task{source}", f"task{target}", dot_text(sorted(_state(name, containers) for name in states)))
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(graph.source, encoding="utf-8")
    except OSError as error:
        warnings.warn(f"cannot draw the launches: {error}. Change async_opt_intermediate_file.", stacklevel=2)


def _lines(node: Node, containers: Mapping[str, Container]) -> list[str]:
    kernels = (name if times == 1 else f"{name} ({times} tasks)" for name, times in Counter(node.task.kernels).items())
    lines = [" + ".join(kernels), ", ".join(_TITLES[kind] for kind in node.task.kinds) or "checks"]
    for verb, names in (("reads", node.reads), ("writes", node.writes), ("need not activate", node.settled)):
        if names:
            lines.append(f"{verb} {', '.join(sorted(_state(name, containers) for name in names))}")
    return lines


def _state(name: str, containers: Mapping[str, Container]) -> str:
    if name.startswith("@"):
        return name[1:]
    if name == RANDOM:
        return "random stream"
    role = containers[name].role if name in containers else "mask"
    return user_name(name) if role in name else f"{user_name(name)} ({role})"
