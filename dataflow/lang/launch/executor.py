"""Turns programs into functions over a session's memory, which count their tasks and skip lists that are valid."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from codegen.expr import INT64, integer, op
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import read_by, written_by
from dataflow.compiler.options import Stage
from dataflow.lang.launch.boundaries import kinds_in, lists_made_by
from dataflow.lang.launch.memory import Function, Memory
from dataflow.lang.launch.task import Kind, Launchable

_NONE: frozenset[str] = frozenset()


@dataclass(slots=True)
class Tally:
    """How often some tasks have run together. A launch only adds to one number."""

    kinds: Counter[Kind]
    runs: int = 0


class _Step(NamedTuple):
    """The lists that a top-level statement generates, and all containers that it writes."""

    makes: frozenset[str]
    writes: frozenset[str]


class Executor:
    def __init__(self, memory: Memory, keeps_lists: bool) -> None:
        self.memory, self._keeps_lists = memory, keeps_lists
        self.tallies: dict[frozenset[tuple[Kind, int]], Tally] = {}
        self._sources: dict[str, frozenset[str]] = {}
        """What each list is made from."""
        self._valid = _NONE
        """The lists whose sources have not changed since they were made."""

    def changed(self, names: Iterable[str]) -> None:
        """Note that Python has written these containers."""
        if self._valid:
            self._valid = self._still_valid(self._valid, frozenset(names))

    def launcher(self, kernel: Launchable) -> Function:
        return self.function(kernel.program, kernel.positional, "raw", kinds_in(kernel.program))

    def function(self, program: ir.Program, positional: Sequence[str], stage: Stage, kinds: Iterable[Kind]) -> Function:
        if self._keeps_lists and any(container.role for container in program.arguments):
            return self._skipping_lists(program, positional, stage, Counter(kinds))
        run, tally = self.memory.compiled(program, positional, stage), self.tally(Counter(kinds))

        def launch(*args: Any) -> Any:
            result = run(*args)
            tally.runs += 1
            return result

        return launch

    def tally(self, kinds: Counter[Kind]) -> Tally:
        return self.tallies.setdefault(frozenset(kinds.items()), Tally(kinds))

    def _still_valid(self, lists: frozenset[str], written: frozenset[str]) -> frozenset[str]:
        return frozenset(name for name in lists if self._sources[name].isdisjoint(written))

    def _skipping_lists(
        self, program: ir.Program, positional: Sequence[str], stage: Stage, kinds: Counter[Kind]
    ) -> Function:
        """Each list generation gets a switch, so that one compiled program serves whichever lists are valid."""
        steps = [self._step(statement, program) for statement in program.body]
        switches = {at: f"stale@list{at}" for at, step in enumerate(steps) if step.makes}
        body = tuple(
            ir.Branch(op("not_equal", ir.reference(switches[at], INT64), integer(0)), (s,)) if at in switches else s
            for at, s in enumerate(program.body)
        )
        symbols = (*program.symbols, *((name, INT64) for name in switches.values()))
        run = self.memory.compiled(
            replace(program, symbols=symbols, body=body), (*positional, *switches.values()), stage
        )
        outcomes: dict[frozenset[str], tuple[tuple[bool, ...], frozenset[str], Tally]] = {}

        def launch(*args: Any) -> Any:
            if (outcome := outcomes.get(self._valid)) is None:
                stale, valid = self._followed(steps)
                tally = self.tally(kinds - Counter[Kind]({"list_gen": stale.count(False)}))
                outcome = outcomes[self._valid] = stale, valid, tally
            stale, valid, tally = outcome
            self._valid = _NONE  # should it fail
            result = run(*args, *stale)
            self._valid = valid
            tally.runs += 1
            return result

        return launch

    def _step(self, statement: ir.Statement, program: ir.Program) -> _Step:
        containers = {container.name: container for container in program.arguments}
        step = _Step(lists_made_by(statement, containers), written_by((statement,)))
        for name in step.makes:
            self._sources[name] = self._sources.get(name, _NONE) | read_by((statement,)) - step.writes
        return step

    def _followed(self, steps: Sequence[_Step]) -> tuple[tuple[bool, ...], frozenset[str]]:
        """Which of a program's list generations must run now, and the lists that are valid after it."""
        stale, valid = [], self._valid
        for step in steps:
            if step.makes:
                stale.append(not step.makes <= valid)
            if not step.makes or stale[-1]:
                valid = self._still_valid(valid, step.writes) | step.makes
        return tuple(stale), valid
