"""What control passes through: the base of states and regions, and the blocks that only jump."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from dataflow.compiler.algebra import ZERO, Poly
from dataflow.compiler.ir.traversal import deep_recursion
from dataflow.errors import InvalidSDFGError, caller
from dataflow.sdfg import replace
from dataflow.sdfg.graph import Edge
from dataflow.sdfg.transition import InterstateEdge
from dataflow.subsets import Range
from dataflow.symbolic import Symbolic, readable, to_index, with_assumptions

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState


class ControlFlowBlock:
    """A node of a graph or of a region. It is a state, a region, a conditional block, or a jump."""

    kind = "block"
    """What messages call it."""
    error: type[InvalidSDFGError] = InvalidSDFGError

    def __init__(self, label: str = "", sdfg: SDFG | None = None, parent: Any = None) -> None:
        self.label = label
        self.sdfg: SDFG = sdfg  # type: ignore[assignment]  # None only until the block is added
        self.parent_graph: Any = parent
        """The region that holds it. For a branch, that is its conditional block."""
        self.debuginfo = caller()
        self.execution_count: Poly = ZERO
        self.dynamic_executions = True
        self.ranges: dict[str, Range] = {}
        """After propagation, the range of each counted loop around it, by its counter."""
        self.is_collapsed = False

    @property
    def name(self) -> str:
        return self.label

    @name.setter
    def name(self, name: str) -> None:
        self.label = name

    @property
    def block_id(self) -> int:
        return int(self.parent_graph.nodes().index(self))

    @property
    def executions(self) -> Any:
        """After propagation, how often it is entered in one run of its graph. If dynamic, a bound, or 0 for none."""
        return with_assumptions(readable(self.execution_count), getattr(self.sdfg, "assumptions", {}))

    @executions.setter
    def executions(self, count: Symbolic) -> None:
        self.execution_count = to_index(count)

    def describe(self) -> str:
        return f"{self.kind} {self.label!r}"

    def __str__(self) -> str:
        return self.label

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.label})"

    def replace(self, name: Any, new_name: Any) -> None:
        """Put a name, a number or an expression in the place of a name."""
        self.replace_dict({name: new_name})

    def replace_dict(
        self, repl: Mapping[Any, Any], symrepl: Any = None, replace_in_graph: bool = True, replace_keys: bool = True
    ) -> None:
        """Replace names in all that is in it, all at once. With `replace_keys`, assigned symbols are renamed too."""
        replace.replace_dict(self, repl if replace_in_graph else {}, replace_keys=replace_keys)

    def inner_blocks(self) -> list[Any]:
        """The blocks directly inside it."""
        return []

    def blocks(self) -> Iterator[Any]:
        """This block and all that are in it, outer ones first. Nested graphs are not entered."""
        pending = [self]
        while pending:
            yield (block := pending.pop())
            pending += reversed(block.inner_blocks())

    def all_states(self) -> Iterator[SDFGState]:
        """The states in it, also those in regions. Nested graphs are not entered."""
        return (block for block in self.blocks() if block.kind == "state")

    def transitions(self) -> list[Edge]:
        """The edges directly inside it, and its own conditions and statements as `Clause`s."""
        return []

    def all_transitions(self) -> Iterator[Edge]:
        """Everything in it that tests or assigns symbols. Nested graphs are not entered."""
        return (edge for block in self.blocks() for edge in block.transitions())

    def enclosing_blocks(self) -> Iterator[Any]:
        """The blocks around it, from the innermost to its graph."""
        block = self
        while (block := block.parent_graph) is not None:
            yield block

    def transitions_before(self) -> Iterator[Edge]:
        """Those that control may have passed when it enters the block, the earliest first."""
        for inner, around in reversed(list(pairwise((self, *self.enclosing_blocks())))):
            if around.kind == "loop":
                yield from around.all_transitions()
            elif around.kind != "conditional block":
                for edge in reversed(list(around.edge_bfs(inner, reverse=True))):
                    yield from (*edge.src.all_transitions(), edge)

    def adopt(self, block: ControlFlowBlock) -> None:
        """Make this the block's parent, and this one's graph the graph of all that is in the block."""
        block.parent_graph = self
        for inner in block.blocks():
            inner.sdfg = self.sdfg

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        """The copy is in no region until it is added to one."""
        twin = memo[id(self)] = object.__new__(type(self))
        with deep_recursion():
            twin.__dict__.update(copy.deepcopy(vars(self) | {"sdfg": None, "parent_graph": None}, memo))
        twin.sdfg = memo.get(id(self.sdfg), self.sdfg)
        for block in twin.inner_blocks():
            twin.adopt(block)
        return twin


class Clause(Edge):
    """A condition or a statement of a loop or of a conditional block, as a transition. Changing it changes nothing."""

    error = InvalidSDFGError

    def __init__(self, block: ControlFlowBlock, role: str, data: InterstateEdge) -> None:
        self.src = self.dst = block
        self.role, self.data, self.debuginfo = role, data, block.debuginfo

    def describe(self) -> str:
        return f"the {self.role} of {self.src.describe()}"


class JumpBlock(ControlFlowBlock):
    """A block that holds nothing. Control never takes the edges out of it."""

    def nodes(self) -> list[Any]:
        return []

    def edges(self) -> list[Any]:
        return []


class BreakBlock(JumpBlock):
    """Leaves the innermost loop region."""

    kind = "break"


class ContinueBlock(JumpBlock):
    """Ends this iteration of the innermost loop region."""

    kind = "continue"


class ReturnBlock(JumpBlock):
    """Ends the graph. If that is nested, the graph around it goes on."""

    kind = "return"
