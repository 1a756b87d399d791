"""Copies of a loop's body, for some of its iterations or for all."""

from __future__ import annotations

import copy

from dataflow.compiler.algebra import Facts, Poly, as_poly
from dataflow.compiler.rewrites.legality import require
from dataflow.sdfg import inlining, replace
from dataflow.sdfg.regions import LoopRegion
from dataflow.sdfg.state import SDFGState
from dataflow.sdfg.transition import InterstateEdge
from dataflow.transformation.interstate import uses
from dataflow.transformation.interstate.loop_detection import Counter, DetectLoop, counter_of, keep_final_value
from dataflow.transformation.interstate.state_fusion import bypass
from dataflow.transformation.nodes import require_copyable, text_of

_MOST_COPIES = 1024


class _Copies:
    """A row of iterations of a loop, which is built next to it."""

    def __init__(self, loop: LoopRegion, counter: Counter) -> None:
        self.loop, self.counter, self.graph, self.sdfg = loop, counter, loop.parent_graph, loop.sdfg
        self.is_read_later = uses.is_live(counter.name, loop, after=True)
        self.renewed, self.taken = sorted(uses.renewed_transients(loop)), uses.names_taken(loop.sdfg)
        self.joints: list[SDFGState] = []
        for node in (node for state in loop.all_states() for node in state.nodes()):
            require_copyable(node)
        inlining.expose_jumps(loop)
        self.head = self.tail = self.joint()
        self.end = self.joint()

    def joint(self) -> SDFGState:
        self.joints.append(state := self.graph.add_state(self.loop.label))
        return state

    def add(self, position: Poly, label: object, margin: Poly | None = None) -> None:
        """The iteration at this position. With a margin, it runs only if that is not negative."""
        name, value = self.counter.name, self.counter.span.first + self.counter.span.step * position
        body = copy.deepcopy(self.loop)
        body.label, body.parent_graph = f"{self.loop.label}_{label}", self.graph
        body.init_statement = body.update_statement = body.loop_condition = None
        # A transient that several states or maps use would keep its values from one to the next.
        renamed = {old: uses.fresh_name(old, self.taken) for old in self.renewed}
        for old, new in renamed.items():
            self.sdfg.arrays[new] = copy.copy(self.sdfg.arrays[old])
        replace.replace_dict(body, renamed)
        is_needed = not uses.substitute(body, name, value) or (self.is_read_later and body.has_break)
        before, self.tail = self.tail, self.joint()
        first = inlining.move_out(body, self.tail, {"break": self.end, "continue": self.tail})
        condition = None if margin is None or Facts().implies(margin) else f"{text_of(margin)} >= 0"
        self.graph.add_edge(before, first, InterstateEdge(condition, {name: text_of(value)} if is_needed else {}))
        if condition is not None:
            self.graph.add_edge(before, self.tail, InterstateEdge(f"not ({condition})"))

    def replace_loop(self) -> None:
        final = self.counter.assignment if self.is_read_later else None
        self.graph.add_edge(self.tail, self.end, InterstateEdge(None, final))
        inlining.replace_block(self.loop, self.head, self.end)
        for name in self.renewed:
            del self.sdfg.arrays[name]

    def keep_loop(self, is_last: bool) -> None:
        """Put the row before the loop, or after it. The loop must have no break."""
        place = self.joint()
        inlining.replace_block(self.loop, place, place)
        self.graph.add_node(self.loop)
        self.graph.add_edge(*((self.tail, self.loop) if is_last else (self.loop, self.head)), InterstateEdge())
        self.graph.add_edge(self.loop if is_last else self.tail, self.end, InterstateEdge())
        inlining.replace_block(place, self.head if is_last else self.loop, self.end)

    def tidy(self) -> None:
        for state in self.joints:
            if state in self.graph:
                bypass(state)


class LoopUnroll(DetectLoop):
    """A copy of the body for each iteration of a loop, if their number is a constant."""

    count = 0
    """Only 0, which stands for all."""

    def transform(self, loop: LoopRegion) -> None:
        if self.count:
            raise ValueError("LoopUnroll unrolls a whole loop, so `count` must be 0. Use LoopPeeling for a part.")
        counter = counter_of(loop)
        known = {
            name: as_poly(int(value)) for name, value in loop.sdfg.constants.items() if name in counter.span.symbols
        }
        row = _Copies(loop, counter)
        for position in range(self._iterations(counter.span.steps.subs(known).value)):
            row.add(as_poly(position), position)
        row.replace_loop()
        row.tidy()

    def _iterations(self, steps: int | None) -> int:
        require(steps is not None, "the number of its iterations is not a constant")
        require((steps or 0) <= _MOST_COPIES, f"it has more than {_MOST_COPIES} iterations")
        return steps or 0


class TrivialLoopElimination(LoopUnroll):
    """The body in the place of a loop that has one iteration."""

    def _iterations(self, steps: int | None) -> int:
        require(steps == 1, "it is not proved to have exactly one iteration")
        return 1


class LoopPeeling(DetectLoop):
    """Copies of the body for a loop's first `count` iterations, or its last. One that may not run is tested."""

    repeats = False
    count = 0
    begin = True

    def transform(self, loop: LoopRegion) -> None:
        require(0 < self.count <= _MOST_COPIES, f"`count` must be between 1 and {_MOST_COPIES}")
        counter = counter_of(loop)
        require(not loop.inverted and not loop.has_break, "it has a break, or tests after its body")
        keep_final_value(loop, counter)
        row, (first, last, step, _), steps = _Copies(loop, counter), counter.span, counter.span.steps
        for number in range(self.count):
            if self.begin:
                row.add(as_poly(number), f"first_{number}", steps - 1 - number)
            else:
                row.add(position := steps - self.count + number, f"last_{number}", position)
        if self.begin:
            loop.init_statement = f"{counter.name} = {text_of(first + step * self.count)}"
        else:
            loop.loop_condition = uses.within(counter.name, counter.span._replace(last=last - step * self.count))
        row.keep_loop(is_last=self.begin)
        row.tidy()
        if self.loop is None:
            graph = loop.parent_graph
            init, _, end = inlining.inline_loop(loop)
            for state in (init, end):
                if state in graph:
                    bypass(state)
