"""The IR's loops and branches as states and transitions, or as regions."""

import ast
from collections.abc import Callable, Mapping
from typing import Any

from dataflow.compiler.algebra import Poly, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import Exits
from dataflow.sdfg.blocks import BreakBlock, ContinueBlock, JumpBlock, ReturnBlock
from dataflow.sdfg.from_ir.naming import Names, identifier
from dataflow.sdfg.from_ir.spelling import Speller
from dataflow.sdfg.from_ir.states import End, Layout, States
from dataflow.sdfg.regions import ConditionalBlock, ControlFlowRegion, LoopRegion


def exit_test(loop: ir.Repeat) -> int | None:
    """Where the test of a `while` stands in its body: a branch that does nothing, or else leaves."""
    for at, statement in enumerate(loop.body):
        match statement:
            case ir.Branch(_, (), (*_, ir.Leave())):
                return at
            case ir.Branch() | ir.Loop() | ir.Repeat() | ir.Labelled() | ir.Map():
                break
    return None


class ControlFlow:
    """Fills one region. `step` adds any statement that is no control flow."""

    def __init__(
        self,
        region: ControlFlowRegion,
        names: Names,
        layout: Layout,
        step: Callable[[ir.Statement, States], None],
        jumps: Mapping[str, type[JumpBlock]] | None = None,
    ) -> None:
        self.names, self.layout, self.step = names, layout, step
        self.states, self.spell, self.exits = States(region, layout), Speller(names.__getitem__), Exits()
        self.jumps = dict(jumps or {})
        """The labels that a break, a continue or a return block leads to."""
        self.leaving: dict[str, list[End]] = {}
        """For the other labels, the transitions that do."""

    def whole(self, body: ir.Block) -> None:
        """A graph's body."""
        self.states.spacer("init")
        while self.layout.regions and body and isinstance(last := body[-1], ir.Labelled) and not self.breaks(last):
            self.jumps[last.label], body = ReturnBlock, (*body[:-1], *last.body)
        self.block(body)
        self.states.finish()

    def block(self, block: ir.Block) -> None:
        states = self.states
        for statement in block:
            if not states.reachable:
                return
            match statement:
                case ir.Load(name, source):
                    states.assign(self.names[name], self.names[source.container], set())
                case ir.Let(name, ir.Index(value)):
                    self.assign(name, value)
                case ir.Loop() | ir.Repeat() if self.is_loop_region(statement, ""):
                    self.loop_region(statement, "")
                case ir.Loop():
                    self.loop(statement)
                case ir.Repeat():
                    self.repeat(statement)
                case ir.Branch() if self.layout.regions and self.exits.of(statement) <= self.jumps.keys():
                    self.conditional_block(statement)
                case ir.Branch():
                    self.branch(statement)
                case ir.Labelled(label, body) if (loop := self.breaks(statement)) and self.is_loop_region(loop, label):
                    self.block(body[:-1])
                    self.loop_region(loop, label)
                case ir.Labelled(label, body):
                    self.block(body)
                    states.resume([*states.take_ends(), *self.leaving.pop(label, [])], identifier(label))
                case ir.Leave(label) if label in self.jumps:
                    states.add(self.jumps[label](self.jumps[label].kind))
                    states.take_ends()
                case ir.Leave(label):
                    self.leaving.setdefault(label, []).extend(states.take_ends())
                case _:
                    self.step(statement, states)

    def text(self, value: Poly) -> str:
        return ast.unparse(self.spell.index(value))

    def assign(self, name: str, value: Poly) -> None:
        self.states.assign(self.names[name], self.text(value), {self.names[symbol] for symbol in value.symbols})

    def goes_on(self, loop: ir.Loop) -> ast.expr:
        before = ast.Lt() if loop.span.direction > 0 else ast.Gt()
        return ast.Compare(ast.Name(self.names[loop.name]), [before], [self.spell.index(loop.span.stop)])

    # As states

    def branch(self, branch: ir.Branch) -> None:
        states, ends = self.states, []
        states.spacer("if_guard")
        holds, fails = states.fork(self.spell.typed(branch.condition))
        for end, arm, label in ((holds, branch.body, "if_true"), (fails, branch.otherwise, "if_false")):
            states.resume([end], label)
            if arm or end is holds:
                states.spacer(label)
                self.block(arm)
                states.spacer(f"{label}_end")
            ends += states.take_ends()
        states.resume(ends, "after_if")
        states.spacer("after_if")

    def loop(self, loop: ir.Loop) -> None:
        states, name = self.states, self.names[loop.name]
        states.spacer(f"before_{name}")
        self.assign(loop.name, loop.span.first)
        guard = states.start_cycle(f"for_{name}")
        stay, leave = states.fork(self.goes_on(loop))
        self.iteration(stay, loop.body, name)
        self.assign(loop.name, var(loop.name) + loop.span.step)
        states.lead_to(guard)
        states.resume([leave], f"after_{name}")
        states.spacer(f"after_{name}")

    def repeat(self, loop: ir.Repeat) -> None:
        states = self.states
        states.spacer("before_while")
        guard = states.start_cycle("while")
        if (at := exit_test(loop)) is None:
            self.block(loop.body)
            states.lead_to(guard)
            return
        test: Any = loop.body[at]
        self.block(loop.body[:at])
        stay, leave = states.fork(self.spell.typed(test.condition))
        self.iteration(stay, loop.body[at + 1 :], "while")
        states.lead_to(guard)
        states.resume([leave], "after_while")
        states.spacer("after_while")
        self.block(test.otherwise)

    def iteration(self, start: End, body: ir.Block, name: str) -> None:
        """The assignments that end it go on the edge back to the guard."""
        work = len(body)
        while work and isinstance(body[work - 1], ir.Let):
            work -= 1
        self.states.resume([start], f"each_{name}")
        self.states.spacer(f"each_{name}")
        self.block(body[:work])
        self.states.spacer(f"next_{name}")
        self.block(body[work:])

    # As regions

    def breaks(self, section: ir.Labelled) -> ir.Loop | ir.Repeat | None:
        """The loop that ends the section, if nothing else leaves it."""
        leavers = [one for one in section.body if section.label in self.exits.of(one)]
        is_last = len(leavers) == 1 and leavers[0] is section.body[-1]
        return leavers[0] if is_last and isinstance(leavers[0], ir.Loop | ir.Repeat) else None

    def returns(self) -> dict[str, type[JumpBlock]]:
        return {label: kind for label, kind in self.jumps.items() if kind is ReturnBlock}

    def is_loop_region(self, loop: ir.Statement, label: str) -> bool:
        return self.layout.regions and self.exits.of(loop) <= {label, *self.returns()}

    def fill(self, region: ControlFlowRegion, body: ir.Block, jumps: Mapping[str, type[JumpBlock]]) -> None:
        inner = ControlFlow(region, self.names, self.layout, self.step, jumps)
        inner.block(body)
        inner.states.finish()

    def loop_region(self, loop: ir.Loop | ir.Repeat, label: str) -> None:
        """`label` is where a break leads."""
        body, jumps = loop.body, self.returns() | {label: BreakBlock}
        if isinstance(loop, ir.Loop):
            name, first, following = self.names[loop.name], loop.span.first, var(loop.name) + loop.span.step
            start, update = (f"{name} = {self.text(value)}" for value in (first, following))
            region = LoopRegion(f"for_{name}", ast.unparse(self.goes_on(loop)), name, start, update)
        elif (
            body and isinstance(test := body[0], ir.Branch) and (test.body, test.otherwise) == ((), (ir.Leave(label),))
        ):
            region, body = LoopRegion("while", ast.unparse(self.spell.typed(test.condition))), body[1:]
        else:
            region = LoopRegion("while", "True")
        if body and isinstance(last := body[-1], ir.Labelled) and not self.breaks(last):
            jumps[last.label], body = ContinueBlock, (*body[:-1], *last.body)
        if self.states.reachable:
            self.states.add(region)
            self.fill(region, body, jumps)

    def conditional_block(self, branch: ir.Branch) -> None:
        self.states.add(block := ConditionalBlock("if"))
        rest: ir.Block = (branch,)
        text: str | None
        while rest:
            match rest:
                case (ir.Branch(condition, body, rest),):
                    text = ast.unparse(self.spell.typed(condition))
                case _:
                    text, body, rest = None, rest, ()
            block.add_branch(text, arm := ControlFlowRegion(f"{block.label}_{len(block.branches)}"))
            self.fill(arm, body, self.jumps)
