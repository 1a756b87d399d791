"""Adds the blocks of one region in program order, and states only where control flow needs one."""

from __future__ import annotations

import ast
import re
from typing import TYPE_CHECKING, Any, NamedTuple

from dataflow.sdfg.transition import InterstateEdge
from dataflow.sdfg.wiring import Scope

if TYPE_CHECKING:
    from dataflow.sdfg.regions import ControlFlowRegion
    from dataflow.sdfg.state import SDFGState


class Layout(NamedTuple):
    simplified: bool
    """If not, each statement has a state, and empty ones mark where each loop and each branch begins and ends."""
    regions: bool
    """Whether loops and branches are `LoopRegion`s and `ConditionalBlock`s, and not states and transitions."""


class End(NamedTuple):
    """A transition whose destination is still to come."""

    source: Any
    condition: str | None = None
    assignments: tuple[tuple[str, str], ...] = ()


class States:
    def __init__(self, region: ControlFlowRegion, layout: Layout) -> None:
        self.region, self.layout = region, layout
        self.open: Scope | None = None
        """The state that more nodes can join."""
        self.ends: list[End] = []
        self.label = "start"
        """For the next state."""

    @property
    def is_empty(self) -> bool:
        return self.region.marked_start is None

    @property
    def reachable(self) -> bool:
        return self.is_empty or self.open is not None or bool(self.ends)

    def scope(self) -> Scope:
        if self.open is None:
            self.add(state := self.region.add_state(self.label))
            self.open, self.ends = Scope(state), []
        return self.open

    def add(self, block: Any) -> None:
        """The block, which is in the region or is still to be put there, comes next."""
        self.region.add_node(block, is_start_block=self.is_empty, ensure_unique_name=True)
        self.lead_to(block)
        self.resume([End(block)], "then")

    def spacer(self, label: str) -> None:
        """A new state, in a graph that is not simplified."""
        if not self.layout.simplified and self.reachable:
            self.resume([] if self.is_empty else self.take_ends(), label)
            self.scope()

    def finish(self) -> None:
        """The region ends in a block of its own, unless nothing is left for a transition to do."""
        if self.is_empty or any(end != End(end.source) for end in self.ends) or len(self.ends) > 1:
            self.label = "start" if self.is_empty else "end"
            self.scope()

    def take_ends(self) -> list[End]:
        """The ways that lead to this point. What follows cannot be reached, until `resume`."""
        if self.is_empty:
            self.scope()
        ends = self.ends if self.open is None else [End(self.open.state)]
        self.open, self.ends = None, []
        return ends

    def resume(self, ends: list[End], label: str) -> None:
        self.open, self.ends, self.label = None, ends, label

    def lead_to(self, block: Any) -> None:
        for source, condition, assignments in self.take_ends():
            self.region.add_edge(source, block, InterstateEdge(condition, dict(assignments)))

    def assign(self, name: str, value: str, reads: set[str]) -> None:
        """On the transitions that are at hand, unless they have conditions or their assignments would interfere."""
        assigned = [pair for end in self.ends for pair in end.assignments]
        interferes = any(earlier in (name, *reads) or name in re.findall(r"\w+", text) for earlier, text in assigned)
        if len(self.ends) > 1 or interferes or any(end.condition for end in self.ends):
            self.scope()
        self.ends = [end._replace(assignments=(*end.assignments, (name, value))) for end in self.take_ends()]

    def fork(self, test: ast.expr) -> tuple[End, End]:
        source = self.scope().state
        self.take_ends()
        return End(source, ast.unparse(test)), End(source, ast.unparse(ast.UnaryOp(ast.Not(), test)))

    def start_cycle(self, label: str) -> SDFGState:
        self.resume(self.take_ends(), label)
        return self.scope().state
