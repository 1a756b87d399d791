"""Decides which axis of a map, if any, runs on threads."""

from __future__ import annotations

from typing import NamedTuple

from dataflow.algebra.facts import Facts
from dataflow.algebra.poly import ZERO, Poly, total
from dataflow.analysis.collisions import Body
from dataflow.analysis.work import is_uneven, work
from dataflow.dtypes import ScheduleType
from dataflow.ir import nodes as ir

_WORTH_THREADS = 60_000
"""Operations that take about as long as waking a team of threads twice over."""
_FEW_ITERATIONS = 4
_WORK_PER_COPIED_ELEMENT = 16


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


def facts_at(nest: ir.Map, depth: int, facts: Facts) -> Facts:
    for name, span in nest.axes[:depth]:
        facts = facts.within(name, span)
    return facts


def threading(nest: ir.Map, body: Body, facts: Facts) -> Threading | None:
    if nest.schedule in (ScheduleType.Sequential, ScheduleType.Unrolled) or body.has_ordered_effects:
        return None
    for depth in range(len(nest.axes)):
        axes, known = nest.axes[depth:], facts_at(nest, depth, facts)
        surplus = ZERO if nest.schedule is ScheduleType.CPU_Multicore else work(axes, nest.body) - _WORTH_THREADS
        if surplus.is_constant and surplus.offset < 0:
            return None
        if _is_short(nest, depth) and len(axes) > 1:
            continue
        found = [collision for collision in body.collisions(axes, 0, known) if collision.kind != "trusted"]
        if any(collision.kind == "order" for collision in found):
            continue
        names = sorted({collision.first.element.container for collision in found})
        moving = body.locals | {name for name, _ in axes}
        spread = [
            body.containers[name]
            for name in names
            if any(not moving.isdisjoint(at.symbols) for use in body.uses[name] for at in use.element.index)
        ]
        copyable = all(body.reduction_of(name) for name in names) and all(c.is_contiguous for c in spread)
        if not copyable or any(len(container.shape) > 1 for container in spread):
            axis = _axis_free_of_collisions(nest, depth, body, known)
            if axis is not None:
                return Threading(depth, axis, surplus, {}, is_uneven(nest.axes[axis][0], axes, nest.body))
        if copyable:
            if spread:
                surplus = (
                    work(axes, nest.body) - _WORTH_THREADS - total(c.extent for c in spread) * _WORK_PER_COPIED_ELEMENT
                )
            shared = {name: body.reduction_of(name) or "" for name in names}
            return Threading(depth, depth, surplus, shared, is_uneven(axes[0][0], axes, nest.body))
    return None


def _is_short(nest: ir.Map, axis: int) -> bool:
    steps = nest.axes[axis][1].steps
    return steps.is_constant and steps.offset < _FEW_ITERATIONS


def _axis_free_of_collisions(nest: ir.Map, depth: int, body: Body, facts: Facts) -> int | None:
    """An inner axis that can be cut up while the outer ones still run in order, as the columns of column sums can."""
    axes = nest.axes[depth:]
    for axis in range(1, len(axes)):
        fixed = axes[axis][1].symbols.isdisjoint(name for name, _ in axes)
        if fixed and not _is_short(nest, depth + axis) and not any(body.collisions(axes, axis, facts)):
            return depth + axis
    return None
