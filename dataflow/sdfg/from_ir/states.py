"""Adds states in program order, and only where control flow needs one."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, NamedTuple

from dataflow.sdfg.transition import InterstateEdge
from dataflow.sdfg.wiring import Scope

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState


class End(NamedTuple):
    """A transition whose destination is still to come."""

    source: SDFGState
    condition: str | None = None
    assignments: tuple[tuple[str, str], ...] = ()


class States:
    def __init__(self, sdfg: SDFG) -> None:
        self.sdfg = sdfg
        self.open: Scope | None = Scope(sdfg.add_state("start", is_start_block=True))
        """The state that more nodes can join."""
        self.ends: list[End] = []
        self.label = "then"
        """For the next state."""

    @property
    def reachable(self) -> bool:
        return self.open is not None or bool(self.ends)

    def scope(self) -> Scope:
        if self.open is None:
            state = self.sdfg.add_state(self.label)
            self.lead_to(state)
            self.open, self.label = Scope(state), "then"
        return self.open

    def take_ends(self) -> list[End]:
        """The ways that lead to this point. What follows cannot be reached, until `resume`."""
        ends = self.ends if self.open is None else [End(self.open.state)]
        self.open, self.ends = None, []
        return ends

    def resume(self, ends: list[End], label: str) -> None:
        self.open, self.ends, self.label = None, ends, label

    def lead_to(self, state: SDFGState) -> None:
        for source, condition, assignments in self.take_ends():
            self.sdfg.add_edge(source, state, InterstateEdge(condition, dict(assignments)))

    def assign(self, name: str, value: str, reads: set[str]) -> None:
        """On the transitions that are at hand, unless one of them already assigns what this involves."""
        if len(self.ends) > 1 or any(earlier in (name, *reads) for end in self.ends for earlier, _ in end.assignments):
            self.scope()
        self.ends = [end._replace(assignments=(*end.assignments, (name, value))) for end in self.take_ends()]

    def fork(self, test: ast.expr) -> tuple[End, End]:
        source = self.scope().state
        self.take_ends()
        return End(source, ast.unparse(test)), End(source, ast.unparse(ast.UnaryOp(ast.Not(), test)))

    def start_cycle(self, label: str) -> SDFGState:
        self.resume(self.take_ends(), label)
        return self.scope().state
