"""Decides which axis of a map, if any, runs on threads."""

from collections.abc import Mapping, Set
from dataclasses import replace
from typing import NamedTuple

from codegen.machine import Machine
from codegen.passes.accumulators import BY_ELEMENT
from dataflow.compiler.algebra import ZERO, Facts, Poly, total
from dataflow.compiler.analysis.dependences import AccessSummary, Axes
from dataflow.compiler.analysis.work import is_uneven, work
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import containers_of, holds_loops, walk
from dataflow.compiler.schedule.loop_order import is_short
from dataflow.dtypes import ScheduleType

_FEW_ITERATIONS = 4


class Threading(NamedTuple):
    depth: int
    """The axes before this one run in order, outside the threads."""
    axis: int
    """The axis that is cut into parts. Each thread runs the others in full."""
    surplus: Poly
    """Threads are used if this is not negative."""
    shared: dict[str, str]
    """The containers that each thread reduces into a copy of, with the operation."""
    uneven: bool


def with_cells_in_memory(program: ir.Program) -> dict[str, ir.Container]:
    """The program's containers, with an address for each cell that threads may come to share."""
    containers = containers_of(program)
    for nest in (s for s in walk(program.body) if isinstance(s, ir.Map) and not s.is_sequential):
        for name in AccessSummary(nest.body, containers).shared:
            if containers[name].kind == "cell":
                containers[name] = replace(containers[name], kind="scalar")
    return containers


def threading(
    nest: ir.Map, body: AccessSummary, facts: Facts, machine: Machine, in_use: Mapping[str, Poly] | None = None
) -> Threading | None:
    """The outermost way to use threads that is safe, unless the map is sure to be too small for them.

    `in_use` has the paged containers that may be copied, with how many elements of each have memory.
    """
    if nest.is_sequential or body.has_ordered_effects:
        return None
    if nest.disjoint:
        return Threading(0, 0, surplus_of(nest, 0, machine), {}, uneven=True)
    for depth in range(len(nest.axes)):
        surplus = surplus_of(nest, depth, machine)
        if surplus.is_constant and surplus.offset < 0:
            return None
        if depth + 1 < len(nest.axes) and is_short(nest.axes[depth][1], _FEW_ITERATIONS):
            continue
        if plan := _threading_at(nest, depth, body, facts.within_all(nest.axes[:depth]), machine, in_use or {}):
            return plan
    return None


def in_loops(plan: Threading, nest: ir.Map, counters: Set[str], machine: Machine) -> Threading | None:
    """The plan for a map that sequential loops run again and again, which keeps the threads awake."""
    if not counters or nest.schedule is not ScheduleType.Default:
        return plan
    steps = nest.axes[0][1].steps
    if len(nest.axes) == 1 and steps.is_plain and not counters.isdisjoint(steps.symbols) and not holds_loops(nest.body):
        return None  # one row of a triangle: were it long enough, the triangle would not fit in memory
    return plan._replace(surplus=plan.surplus + machine.wake_cost - machine.fork_cost)


def surplus_of(nest: ir.Map, depth: int, machine: Machine, copied: Poly = ZERO) -> Poly:
    """By how much the work of the axes from `depth` on exceeds what threads cost."""
    if nest.schedule is ScheduleType.CPU_Multicore:
        return ZERO
    return work(nest.axes[depth:], nest.body) - machine.wake_cost - copied * machine.memory_cost


def _threading_at(
    nest: ir.Map, depth: int, body: AccessSummary, facts: Facts, machine: Machine, in_use: Mapping[str, Poly]
) -> Threading | None:
    """Reductions into one element go to a copy for each thread, unless cutting another axis avoids large copies."""
    axes = nest.axes[depth:]
    reduced = set()
    for dependence in body.dependences(axes, 0, facts):
        if dependence.kind == "reduction":
            reduced.add(dependence.first.element.container)
        elif dependence.first.element.container not in body.marked:
            return None
    names = sorted(reduced - body.activated)
    shared = {name: reduction for name in names if (reduction := how_reduced(body, name))}
    moving = body.locals | {name for name, _ in axes}
    copied = [
        body.containers[name]
        for name in names
        if name in in_use
        or any(not moving.isdisjoint(at.symbols) for use in body.uses[name] for at in use.element.index)
    ]
    copyable = len(shared) == len(names) and all(one.is_contiguous or one.name in in_use for one in copied)
    copyable = copyable and all(body.containers[name].pages is None or name in in_use for name in names)
    avoids_copies = not copyable or any(len(container.shape) > 1 for container in copied)
    if avoids_copies and (axis := _independent_axis(axes, body, facts)):
        uneven = is_uneven(axes[axis][0], axes, nest.body)
        return Threading(depth, depth + axis, surplus_of(nest, depth, machine), {}, uneven)
    if not copyable:
        return None
    surplus = surplus_of(nest, depth, machine, total(in_use.get(one.name, one.extent) for one in copied))
    return Threading(depth, depth, surplus, shared, is_uneven(axes[0][0], axes, nest.body))


def how_reduced(body: AccessSummary, name: str) -> str | None:
    """How the threads' copies of a container combine, if they can: as a whole, or as `bounds[0]` and `bounds[1]` do."""
    if reduction := body.reduction_of(name):
        return reduction
    updates = {(body.containers[name].address(use.element.index), use.reduction) for use in body.uses[name]}
    apart = len({address for address, _ in updates}) == len(updates)
    return BY_ELEMENT if apart and all(address.is_constant and kind for address, kind in updates) else None


def _independent_axis(axes: Axes, body: AccessSummary, facts: Facts) -> int | None:
    """An inner axis that can be cut up while the outer ones still run in order, as the columns of column sums can."""
    for axis, (_, span) in enumerate(axes[1:], 1):
        fixed = span.symbols.isdisjoint(name for name, _ in axes)
        if fixed and not is_short(span, _FEW_ITERATIONS) and not any(body.dependences(axes, axis, facts)):
            return axis
    return None
