"""The passes over a state-flow graph. Each takes its nodes in an order that they may run in, and returns them so.

They choose which tasks to drop, move and join. The proofs and the rewrites are the compiler's, through `TaskOptimiser`.
The compiler's own drivers walk one program's block and prove each pair anew. These walk a queue that differs at each
flush, so they look proofs up by task, and they follow what no statement shows: settled activations and launch order.
"""

from collections.abc import Sequence

from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import read_by
from dataflow.lang.launch.graph import Node, states_between
from dataflow.lang.launch.task import contains
from dataflow.lang.launch.task_optimiser import Effect, TaskOptimiser

_LOOK_AHEAD = 4
"""How many later users of a field are asked whether they overwrite it."""
_LOOK_BACK = 24
"""How many nodes a node is moved up past, to meet one that it can fuse with."""


def eliminate_redundant_tasks(
    nodes: Sequence[Node], optimiser: TaskOptimiser, lists: bool, activations: bool
) -> list[Node]:
    """Redundancy elimination for list generations, checks and activations. Legal while their inputs are unchanged.

        list(x); loop; list(x); loop        ->        list(x); loop; loop

    A redundant activation is only marked as settled. It then changes no mask, so that mask's list stays valid too.
    """
    done: dict[Effect, frozenset[str]] = {}
    """The effects that still hold, each with the containers that it wrote."""
    kept = []
    for node in nodes:
        task, own = node.task, {}
        if not task.kinds or (lists and task.kinds == ("list_gen",)):
            if (effect := optimiser.effect(task, None)) in done:
                continue
            own[effect] = task.written("list")
        for mask in sorted(task.activates) if activations else ():
            if (effect := optimiser.effect(task, mask)) in done:
                node = node._replace(settled=node.settled | {mask})
            own[effect] = frozenset([mask])
        changed, undone = node.writes, node.writes - task.activates
        done = {e: wrote for e, wrote in done.items() if e.inputs.isdisjoint(changed) and wrote.isdisjoint(undone)}
        done |= {effect: wrote for effect, wrote in own.items() if effect is not None}
        kept.append(node)
    return kept


def eliminate_dead_stores(nodes: Sequence[Node], optimiser: TaskOptimiser) -> list[Node]:
    """Dead-store elimination. Legal if every element is overwritten before anything reads it, or can fail.

    x.fill(0); x.fill(1)        ->        x.fill(1)
    """
    later: list[Node] = []  # the last first
    for node in reversed(nodes):
        outputs = () if node.task.may_fail else node.task.written("")
        if dead := frozenset(name for name in outputs if _is_dead(node, name, later, optimiser)):
            stripped = node._replace(task=optimiser.stripped(node.task, dead))
            if not (stripped.writes or stripped.task.has_outside_effects or contains(stripped.task.body, ir.Repeat)):
                continue
            if read_by(stripped.task.body).isdisjoint(dead):  # what is left of it must not have needed them
                node = stripped
        later.append(node)
    return later[::-1]


def _is_dead(node: Node, name: str, later: list[Node], optimiser: TaskOptimiser) -> bool:
    users: list[Node] = []
    changed: set[str] = set()
    for other in reversed(later):
        if other.task.may_fail or len(users) == _LOOK_AHEAD:
            break
        if name in other.reads or name in other.writes:
            users.append(other)
        elif not users:
            changed |= other.writes
    if not any(name in user.writes for user in users):
        return False
    sees_the_same = changed.isdisjoint(read_by(node.task.body) & users[0].reads)
    if sees_the_same and name in optimiser.overwritten_in_step(node.task, users[0].task):
        return True
    return optimiser.overwritten(node.task, name, tuple(user.task for user in users))


def eliminate_unread_lists(nodes: Sequence[Node]) -> list[Node]:
    """Drops the list generations that no later node reads. A later flush makes the list again if it needs it."""
    read: set[str] = set()
    kept = []
    for node in reversed(nodes):
        if node.task.kinds == ("list_gen",):
            if read.isdisjoint(lists := node.task.written("list")):
                continue
            read -= lists
        read |= node.reads
        kept.append(node)
    return kept[::-1]


def fuse_tasks(nodes: Sequence[Node], optimiser: TaskOptimiser) -> list[Node]:
    """Task fusion. Legal if the loops may fuse, and the nodes between them can move before or after both.

    for i: A;  C;  for i: B        ->        for i: A; B;  C
    """
    result: list[Node] = []
    for node in nodes:
        _place(node, result, optimiser)
    return result


def _place(node: Node, result: list[Node], optimiser: TaskOptimiser) -> None:
    """Fuse a node with the nearest earlier one that allows it. What it depends on between them goes before both."""
    before: list[Node] = []
    after: list[Node] = []
    for at in reversed(range(max(0, len(result) - _LOOK_BACK), len(result))):
        other = result[at]
        if any(states_between(other, waiting, optimiser) for waiting in before):
            before.insert(0, other)
        elif (both := _joined(other, node, optimiser)) is not None:
            result[at:] = (*before, both, *after)
            return
        else:
            (before if states_between(other, node, optimiser) else after).insert(0, other)
    result.append(node)


def _joined(first: Node, second: Node, optimiser: TaskOptimiser) -> Node | None:
    if (task := optimiser.fused(first.task, second.task)) is None:
        return None
    settled = (first.settled | second.settled) - first.writes - second.writes
    return Node(task, first.slots + second.slots, first.launches + second.launches, settled)


def demote_activations(nodes: Sequence[Node], optimiser: TaskOptimiser) -> list[Node]:
    """Activation demotion: drops the settled activations. It comes last, since they order a fused loop's stores."""
    return [node._replace(task=optimiser.stripped(node.task, node.settled)) if node.settled else node for node in nodes]
