"""The state-flow graph: a node for each queued task, and an edge wherever a state orders two of them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dataflow.lang.launch.task import Task
from dataflow.lang.launch.task_optimiser import TaskOptimiser

PRINT_ORDER, ERROR_ORDER, ALLOCATORS = "@print order", "@error order", "@allocators"
"""The states that no container stands for."""


class Node(NamedTuple):
    task: Task
    slots: tuple[int, ...]
    """Where the task's arguments are, among those of all queued launches."""
    launches: tuple[int, ...]
    """The places in the queue of the launches that it does work for."""
    settled: frozenset[str] = frozenset()
    """The masks in which an earlier node has set every flag that this one would."""

    @property
    def writes(self) -> frozenset[str]:
        return self.task.writes - self.settled if self.settled else self.task.writes

    @property
    def reads(self) -> frozenset[str]:
        return self.task.reads | self.settled if self.settled else self.task.reads


def states_between(first: Node, second: Node, optimiser: TaskOptimiser) -> frozenset[str]:
    """The states that keep the two in this order. A field's values only do if the two may touch one element."""
    a, b = first.task, second.task
    shared = first.writes & (second.reads | second.writes) | first.reads & second.writes
    states = set(shared & (a.structure | b.structure))
    if states != shared and optimiser.conflict(a, b):
        states.update(shared)
    if a.has_outside_effects and b.has_outside_effects:
        states.add(PRINT_ORDER)
    if a.may_fail or b.may_fail:  # what comes before a failure is complete, and what comes after it has not begun
        states.add(ERROR_ORDER)
    if ("gc" in a.kinds and b.structure) or ("gc" in b.kinds and a.structure):
        states.add(ALLOCATORS)
    return frozenset(states)


def edges(nodes: Sequence[Node], optimiser: TaskOptimiser) -> Iterator[tuple[int, int, frozenset[str]]]:
    """Each edge's source, target and states, without those that follow from a longer path along the same state."""
    reach: list[dict[str, set[int]]] = []
    for target, node in enumerate(nodes):
        known: dict[str, set[int]] = {}
        reach.append(known)
        for source in reversed(range(target)):
            states = states_between(nodes[source], node, optimiser)
            new = frozenset(state for state in states if source not in known.get(state, ()))
            for state in new:
                known.setdefault(state, set()).update([source], reach[source].get(state, ()))
            if new:
                yield source, target, new
