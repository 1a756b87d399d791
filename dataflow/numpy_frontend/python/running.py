"""Finishes a translation's calls of Python, and makes the runs that have such calls."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from codegen import callbacks
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import map_blocks
from dataflow.compiler.python.source import PlacedError
from dataflow.compiler.python.typed import CodeError
from dataflow.numpy_frontend.core.arrays import Memory
from dataflow.numpy_frontend.core.slots import Fetch, Slots
from dataflow.numpy_frontend.python.calls import whole
from dataflow.numpy_frontend.python.sites import FROZEN, KEPT_AND_WRITTEN, MANAGERS, Watch


@dataclass(frozen=True)
class Calls:
    initial: list[Any]
    fetched: dict[int, Fetch]
    is_unchanged: Callable[[], bool] | None
    """Whether all that is compiled in still holds. None if no callee can assign anything."""

    def check(self) -> None:
        """Made when a `with` block begins, which may patch something for a while, and when the run ends."""
        if self.is_unchanged and not self.is_unchanged():
            raise RuntimeError(
                "Python code that the compiled function has called has replaced a function or a module that is "
                "compiled into it, so the old one was used. Replace it between calls."
            )

    def run(
        self,
        run: Callable[..., Any],
        values: Sequence[Any],
        make_result: Callable[[Any, Sequence[Any]], Any],
        sources: Sequence[Any],
        given: Sequence[Any],
    ) -> Any:
        """`make_result(run(*values), sources)`, with slots of its own."""
        slots: list[Any] = [*self.initial, self.check, None, []]
        for slot, fetch in self.fetched.items():
            slots[slot] = fetch(sources, given)
        token = callbacks.slots.set(slots)
        try:
            results = run(*values)
            self.check()
            return make_result(results, sources)
        except BaseException:
            unwind(slots[MANAGERS])
            raise
        finally:
            callbacks.slots.reset(token)
            for copy in slots[FROZEN].values() if slots[FROZEN] else ():
                copy.flags.writeable = True
            slots.clear()  # a traceback may keep this frame


def unwind(exits: list[Callable[..., Any]], depth: int = 0) -> None:
    """Ends the `with` blocks that the exception being handled has left, innermost first."""
    if len(exits) > depth:
        try:
            if exits.pop()(*sys.exc_info()):
                raise RuntimeError("a context manager has suppressed an error, which compiled code cannot. Use try.")
        finally:
            unwind(exits, depth)


def finished(
    slots: Slots, body: ir.Block, watch: Callable[[], Watch], watched: Callable[..., Any] | None
) -> tuple[ir.Block, Calls | None]:
    """The body in which each call declares all that it can reach, and what runs it, if it calls Python at all.

    `watched` wraps a callee that must not change the objects that the code works on.
    """
    if not slots.initial:
        return body, None
    _choose_snapshots(slots)
    initial, on_guards = list(slots.initial), watch()
    for slot, site in slots.sites.items():
        initial[slot] = site.function(on_guards)
        if watched and site.writes_outside:
            initial[slot] = watched(initial[slot], site.name)
    arguments = [memory for memory in slots.reachable if memory.is_argument]
    for memory in arguments if slots.writes_outside else ():
        memory.written = memory.written or slots.reachable[memory]
    is_unchanged = on_guards.is_all_unchanged if slots.writes_outside else None
    return _with_reach(body, slots, arguments), Calls(initial, slots.fetched, is_unchanged)


def _choose_snapshots(slots: Slots) -> None:
    """A branch or a loop may copy an array to other memory, and use its memory again, which a kept view would show.

    So a callee gets a copy of such an array. It may keep that if the code does not change the array afterwards.
    """
    moved = {memory for source, target, _ in slots.moves for memory in (source, target)}
    for memory, _, since, site, position in slots.loans:
        if memory in moved:
            later = _lifetime(slots, memory, since)
            may_keep = site.is_report or all(one.updated <= start for one, start in later.items())
            site.snapshots[position] = may_keep
            for loan in () if site.is_report else slots.loans:
                if loan.time > later.get(loan.memory, loan.time):
                    loan.site.follows.add((loan.position, site, position))
            slots.reachable.pop(memory, None)
            if site.is_sure_to_keep and not may_keep:
                error = CodeError(f"{site.name} {KEPT_AND_WRITTEN}")
                raise PlacedError(str(error), site.place, site.name, 1) from error


def _lifetime(slots: Slots, memory: Memory, since: int) -> dict[Memory, int]:
    """Where the array in this memory may be after that moment, and from when."""
    found, pending = {memory: since}, [memory]
    for one in pending:
        for source, target, start in slots.moves:
            if source is one and start < found.get(target, start + 1):
                found[target] = start
                pending.append(target)
    return found


def _with_reach(block: ir.Block, slots: Slots, in_scope: list[Memory]) -> ir.Block:
    lent = {memory.container.name: memory for memory in slots.reachable}
    result: list[ir.Statement] = []
    for statement in block:
        if isinstance(statement, ir.Allocate) and statement.container.name in lent:
            in_scope = [*in_scope, lent[statement.container.name]]
        python = statement.callee.python if isinstance(statement, ir.Call) else None
        if python and (site := slots.sites.get(python.arguments[0].at)) and site.reads_outside:
            assert isinstance(statement, ir.Call)
            more = (whole(memory, True, site.writes_outside and slots.reachable[memory]) for memory in in_scope)
            statement = replace(statement, operands=(*statement.operands, *more))
        result.append(map_blocks(statement, partial(_with_reach, slots=slots, in_scope=in_scope)))
    return tuple(result)
