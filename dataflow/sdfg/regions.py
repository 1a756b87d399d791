"""Blocks that hold blocks: regions, loops and conditionals."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar

from dataflow.attributes import Converted
from dataflow.compiler.algebra.parse import ExpressionError, syntax_tree
from dataflow.errors import InvalidSDFGError
from dataflow.nodes import AccessNode, NestedSDFG
from dataflow.properties import CodeBlock
from dataflow.sdfg import inlining
from dataflow.sdfg.blocks import BreakBlock, Clause, ContinueBlock, ControlFlowBlock, ReturnBlock
from dataflow.sdfg.graph import Edge, OrderedGraph
from dataflow.sdfg.region_symbols import read_unassigned
from dataflow.sdfg.transition import InterstateEdge, python_text

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG
    from dataflow.sdfg.state import SDFGState


class AbstractControlFlowRegion(ControlFlowBlock, OrderedGraph[Any, Edge]):
    """A block that holds blocks. `nodes()` are those directly inside it, and `states()` the states at any depth."""

    def __init__(self, label: str = "", sdfg: SDFG | None = None, parent: Any = None) -> None:
        OrderedGraph.__init__(self)
        ControlFlowBlock.__init__(self, label, sdfg, parent)

    def inner_blocks(self) -> list[Any]:
        return self.nodes()

    def transitions(self) -> list[Edge]:
        return self.edges()

    def states(self) -> list[SDFGState]:
        return list(self.all_states())

    def data_nodes(self) -> list[AccessNode]:
        return [node for state in self.all_states() for node in state.data_nodes()]

    def read_and_write_sets(self) -> tuple[set[str], set[str]]:
        """The containers that its states and conditions read, and those that its states write."""
        reads = {name for edge in self.all_transitions() for name in edge.data.free_symbols} & self.sdfg.arrays.keys()
        pairs = [state.read_and_write_sets() for state in self.all_states()]
        return reads.union(*(read for read, _ in pairs)), set[str]().union(*(written for _, written in pairs))

    @property
    def free_symbols(self) -> set[str]:
        """The symbols that it may read before it has assigned them."""
        return read_unassigned(self) - self.sdfg.arrays.keys() - self.sdfg.constants.keys()

    def used_symbols(self, all_symbols: bool, keep_defined_in_mapping: bool = False) -> set[str]:
        return self.free_symbols

    def all_sdfgs_recursive(self) -> Iterator[SDFG]:
        """Each graph that is nested in it, after itself if it is a graph."""
        pending: list[Any] = [self]
        seen = set(pending)
        while pending:
            if (region := pending.pop()) is region.sdfg:
                yield region
            inner = [node.sdfg for state in region.states() for node in state.nodes() if isinstance(node, NestedSDFG)]
            pending += reversed([one for one in dict.fromkeys(inner) if one not in seen])
            seen.update(inner)

    def all_control_flow_regions(self, recursive: bool = False) -> Iterator[ControlFlowRegion]:
        """Itself and the regions in it, branches included. With `recursive`, those of nested graphs too."""
        for block in self.blocks():
            if isinstance(block, ControlFlowRegion):
                yield block
            elif recursive and block.kind == "state":
                for node in (node for node in block.nodes() if isinstance(node, NestedSDFG)):
                    yield from node.sdfg.all_control_flow_regions(recursive)

    def all_control_flow_blocks(self, recursive: bool = False) -> Iterator[Any]:
        return (block for region in self.all_control_flow_regions(recursive) for block in region.nodes())

    def all_interstate_edges(self, recursive: bool = False) -> Iterator[Edge]:
        return (edge for region in self.all_control_flow_regions(recursive) for edge in region.edges())

    def all_nodes_recursive(self, predicate: Callable[[Any, Any], bool] | None = None) -> Iterator[tuple[Any, Any]]:
        """`(node, parent)` for every block and every node, at any depth. It enters only what passes the predicate."""
        for block in self.nodes():
            yield block, self
            if block.nodes() and (predicate is None or predicate(block, self)):
                yield from block.all_nodes_recursive(predicate)

    def all_edges_recursive(self) -> Iterator[tuple[Any, Any]]:
        """`(edge, parent)` for every transition and every edge of a state, at any depth."""
        for region in dict.fromkeys([self, *self.all_sdfgs_recursive()]):
            yield from ((edge, block) for block in region.blocks() for edge in block.edges())

    @property
    def root_sdfg(self) -> SDFG:
        sdfg = self.sdfg
        while sdfg.parent_sdfg is not None:
            sdfg = sdfg.parent_sdfg
        return sdfg

    @property
    def cfg_list(self) -> list[ControlFlowRegion]:
        """Every region of the outermost graph, and of the graphs nested in it."""
        return list(self.root_sdfg.all_control_flow_regions(recursive=True))

    def reset_cfg_list(self) -> list[ControlFlowRegion]:
        """`cfg_list`, which is always up to date."""
        return self.cfg_list

    @property
    def cfg_id(self) -> int:
        return next(at for at, region in enumerate(self.cfg_list) if region is self)


class ControlFlowRegion(AbstractControlFlowRegion):
    """Blocks joined by transitions. It runs from its start block until a block has no transition to take."""

    kind = "region"
    state_class: ClassVar[type[SDFGState]]
    """Set where states are defined, since they build on this module."""

    def __init__(self, label: str = "", sdfg: SDFG | None = None, parent: Any = None) -> None:
        super().__init__(label, sdfg, parent)
        self.marked_start: Any = None
        self._labels: dict[str, int] = {}

    def add_node(
        self, node: Any, is_start_block: bool = False, ensure_unique_name: bool = False, *, is_start_state: bool = False
    ) -> None:
        if not isinstance(node, ControlFlowBlock) or node.sdfg is node:
            raise TypeError(f"{self.describe()} holds states, regions and other blocks, not {node!r}")
        if node is self or (node.inner_blocks() and node in self.enclosing_blocks()):
            raise ValueError(f"{node.describe()} cannot be inside itself")
        if ensure_unique_name and node not in self:
            node.label = self._unique(node.label)
        super().add_node(node)
        self.adopt(node)
        self._labels.setdefault(node.label, 0)
        if is_start_block or is_start_state:
            self.marked_start = node

    def remove_node(self, node: Any) -> None:
        super().remove_node(node)
        if node is self.marked_start:
            self.marked_start = None

    def _unique(self, label: str | None) -> str:
        base = unique = label or "block"
        while unique in self._labels:
            unique, self._labels[base] = f"{base}_{self._labels[base]}", self._labels[base] + 1
        return unique

    def _new(self, kind: Any, label: str | None, is_start_block: bool = False) -> Any:
        self.add_node(block := kind(self._unique(label), self.sdfg), is_start_block)
        return block

    def add_state(
        self, label: str | None = None, is_start_block: bool = False, *, is_start_state: bool = False
    ) -> SDFGState:
        """A label that is taken gets a number added."""
        return self._new(self.state_class, label, is_start_block or is_start_state)

    def add_return(self, label: str | None = None) -> ReturnBlock:
        return self._new(ReturnBlock, label)

    def add_break(self, label: str | None = None) -> BreakBlock:
        return self._new(BreakBlock, label)

    def add_continue(self, label: str | None = None) -> ContinueBlock:
        return self._new(ContinueBlock, label)

    def add_state_before(
        self,
        state: ControlFlowBlock,
        label: str | None = None,
        is_start_block: bool = False,
        condition: Any = None,
        assignments: Mapping[str, Any] | None = None,
        *,
        is_start_state: bool = False,
    ) -> SDFGState:
        """A new state that takes over the edges into `state`, and its place as the start."""
        new = self.add_state(label, is_start_block or is_start_state or state is self.marked_start)
        for edge in self.in_edges(state):
            inlining.redirect(self, edge, edge.src, new)
        self.add_edge(new, state, InterstateEdge(condition, assignments))
        return new

    def add_state_after(
        self,
        state: ControlFlowBlock,
        label: str | None = None,
        is_start_block: bool = False,
        condition: Any = None,
        assignments: Mapping[str, Any] | None = None,
        *,
        is_start_state: bool = False,
    ) -> SDFGState:
        """A new state that takes over the edges out of `state`."""
        new = self.add_state(label, is_start_block or is_start_state)
        for edge in self.out_edges(state):
            inlining.redirect(self, edge, new, edge.dst)
        self.add_edge(state, new, InterstateEdge(condition, assignments))
        return new

    def add_edge(self, src: ControlFlowBlock, dst: ControlFlowBlock, data: InterstateEdge) -> Edge:
        """Of a block's edges, the first whose condition holds is taken, and an unconditional one last."""
        if not isinstance(data, InterstateEdge):
            raise TypeError(f"an edge between blocks carries an InterstateEdge, not {data!r}")
        return self._link(Edge(src, dst, data))

    def add_loop(
        self,
        before_state: ControlFlowBlock | None,
        loop_state: ControlFlowBlock,
        after_state: ControlFlowBlock | None,
        loop_var: Any,
        initialize_expr: Any,
        condition_expr: Any,
        increment_expr: Any,
        loop_end_state: ControlFlowBlock | None = None,
    ) -> tuple[Any, SDFGState, Any]:
        """A loop from `loop_state` to `loop_end_state`. Returns `(before, guard, after)`, making those not given."""
        if loop_var is None and (initialize_expr is not None or increment_expr is not None):
            raise ValueError("a loop with a first value or an increment needs a loop variable")
        before = before_state or self.add_state(is_start_block=loop_state is self.marked_start)
        after = after_state or self.add_state()
        guard = self.add_state("guard")
        first, following = ({} if value is None else {loop_var: value} for value in (initialize_expr, increment_expr))
        self.add_edge(before, guard, InterstateEdge(assignments=first))
        self.add_edge(guard, loop_state, staying := InterstateEdge(condition_expr))
        self.add_edge(guard, after, InterstateEdge(f"not ({staying.condition})"))
        self.add_edge(loop_end_state or loop_state, guard, InterstateEdge(assignments=following))
        return before, guard, after

    @property
    def start_block(self) -> Any:
        """The block marked so, or else the only one without predecessors."""
        if self.marked_start is not None:
            return self.marked_start
        if len(sources := self.source_nodes()) != 1:
            found = ", ".join(repr(state.label) for state in sources[:5]) or "none"
            raise InvalidSDFGError(
                f"{self.describe()} has no clear start state (without predecessors: {found}). "
                "Join the states with edges, or pass is_start_block=True to add_state.",
                sources[-1] if sources else self,
            )
        return sources[0]

    @start_block.setter
    def start_block(self, block: Any) -> None:
        self.marked_start = self.node(block) if isinstance(block, int) else block

    start_state = start_block

    def state(self, state_id: int) -> SDFGState:
        if (block := self.node(state_id)).kind != "state":
            raise TypeError(f"block {state_id} of {self.describe()} is {block.describe()}, not a state")
        return block

    def inline(self) -> tuple[bool, Any]:
        """Put its blocks in its place. Returns whether it could, and the states that were added at its ends."""
        if not isinstance(self.parent_graph, ControlFlowRegion):
            return False, None
        return True, inlining.inline_loop(self) if isinstance(self, LoopRegion) else inlining.inline_region(self)


class NamedRegion(ControlFlowRegion):
    """A region that only groups blocks under a name."""

    def __init__(self, label: str, sdfg: SDFG | None = None, debuginfo: Any = None) -> None:
        super().__init__(label, sdfg)
        self.debuginfo = debuginfo or self.debuginfo


class FunctionCallRegion(NamedRegion):
    """The body of a function that was inlined. `arguments` is a note of what it was called with."""

    def __init__(
        self, label: str, arguments: Mapping[str, str] | None = None, sdfg: SDFG | None = None, debuginfo: Any = None
    ) -> None:
        super().__init__(label, sdfg, debuginfo)
        self.arguments = dict(arguments or {})


def _code(value: Any) -> CodeBlock | None:
    return None if value is None or not python_text(value) else CodeBlock(python_text(value))


@lru_cache(maxsize=1 << 10)
def _assignments(text: str) -> tuple[tuple[str, str], ...]:
    """The name and the value of each statement."""
    found = []
    for statement in getattr(syntax_tree(text, "exec"), "body", ()):
        match statement:
            case ast.Assign([ast.Name(name)], value):
                found.append((name, ast.unparse(value)))
            case ast.AugAssign(ast.Name(name), operator, value):
                found.append((name, ast.unparse(ast.BinOp(ast.Name(name), operator, value))))
            case _:
                raise ExpressionError(f"{ast.unparse(statement)!r} assigns no symbol. Write it as in 'i = i + 1'.")
    return tuple(found)


class LoopRegion(ControlFlowRegion):
    """`init; while condition: body; update`. An inverted loop runs its body once before the first test.

    An inverted loop updates before it tests, or after if `update_before_condition` is false.
    `unroll` and `unroll_factor` are hints that change nothing.
    """

    kind = "loop"
    init_statement = Converted(_code)
    update_statement = Converted(_code)
    loop_condition = Converted(lambda value: _code(value) or CodeBlock("True"))

    def __init__(
        self,
        label: str,
        condition_expr: Any = None,
        loop_var: Any = None,
        initialize_expr: Any = None,
        update_expr: Any = None,
        inverted: bool = False,
        sdfg: SDFG | None = None,
        update_before_condition: bool = True,
        unroll: bool = False,
        unroll_factor: int = 0,
    ) -> None:
        super().__init__(label, sdfg)
        self.loop_variable = "" if loop_var is None else str(loop_var)
        self.init_statement, self.loop_condition, self.update_statement = initialize_expr, condition_expr, update_expr
        self.inverted, self.update_before_condition = inverted, update_before_condition
        self.unroll, self.unroll_factor = unroll, unroll_factor

    def _statements(self, role: str, code: CodeBlock | None) -> list[Edge]:
        try:
            pairs = () if code is None else _assignments(code.as_string)
        except ExpressionError as error:
            raise InvalidSDFGError(f"the {role} of {self.describe()}: {error}", self) from None
        return [Clause(self, role, InterstateEdge(None, {name: value})) for name, value in pairs]

    def clauses(self) -> tuple[list[Edge], Edge, list[Edge]]:
        """Its first statements, its condition and its updates, each as a transition."""
        test = Clause(self, "condition", InterstateEdge(self.loop_condition))
        return (
            self._statements("initialisation", self.init_statement),
            test,
            self._statements("update", self.update_statement),
        )

    def transitions(self) -> list[Edge]:
        first, test, updates = self.clauses()
        return [*first, test, *updates, *self.edges()]

    def jumps(self, kind: Any = BreakBlock | ContinueBlock) -> list[Any]:
        """The breaks and continues that belong to this loop and not to one inside it."""
        return [block for block in self.blocks() if isinstance(block, kind) and loop_around(block) is self]

    @property
    def has_break(self) -> bool:
        return bool(self.jumps(BreakBlock))

    @property
    def has_continue(self) -> bool:
        return bool(self.jumps(ContinueBlock))

    @property
    def has_return(self) -> bool:
        return any(isinstance(block, ReturnBlock) for block in self.blocks())


def loop_around(block: ControlFlowBlock) -> LoopRegion | None:
    return next((outer for outer in block.enclosing_blocks() if isinstance(outer, LoopRegion)), None)


class ConditionalBlock(AbstractControlFlowRegion):
    """`if`, `elif` and `else`. It runs the first branch whose condition holds, if there is one."""

    kind = "conditional block"

    def __init__(self, label: str = "", sdfg: SDFG | None = None, parent: Any = None) -> None:
        super().__init__(label, sdfg, parent)
        self.branches: list[tuple[CodeBlock | None, ControlFlowRegion]] = []

    def add_branch(self, condition: Any, branch: ControlFlowRegion) -> None:
        """A condition of None makes it the `else` branch, which must come last."""
        if not isinstance(branch, ControlFlowRegion) or branch.sdfg is branch:
            raise TypeError(f"a branch of {self.describe()} is a ControlFlowRegion, not {branch!r}")
        if branch in self.enclosing_blocks():
            raise ValueError(f"{branch.describe()} cannot be inside itself")
        self.branches.append((_code(condition), branch))
        super().add_node(branch)
        self.adopt(branch)

    def remove_branch(self, branch: ControlFlowRegion) -> None:
        self.branches[:] = [pair for pair in self.branches if pair[1] is not branch]
        super().remove_node(branch)

    remove_node = remove_branch  # type: ignore[assignment]

    def add_node(self, node: Any) -> None:
        raise TypeError(f"{self.describe()} holds only branches. Put {node!r} in a region, and call add_branch.")

    def nodes(self) -> list[Any]:
        return [branch for _, branch in self.branches]

    def transitions(self) -> list[Edge]:
        """The condition of each branch."""
        return [Clause(self, "condition", InterstateEdge(condition)) for condition, _ in self.branches]

    def inline(self) -> tuple[bool, Any]:
        """Put its branches in its place. Returns whether it could, and the states that were added at its ends."""
        return (False, None) if self.parent_graph is None else (True, inlining.inline_conditional(self))
