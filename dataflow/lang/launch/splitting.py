"""Splits a kernel into tasks that can each run by itself: about one for each outermost loop."""

from collections.abc import Iterable, Iterator, Set
from dataclasses import replace
from typing import NamedTuple

from dataflow.compiler.analysis.dependences import AccessSummary
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.renaming import containers_in, rewritten
from dataflow.compiler.ir.traversal import blocks_of, containers_of, deep_recursion, read_by, without, written_by
from dataflow.compiler.pipeline import make_safe
from dataflow.compiler.rewrites.dead_code import remove_stores_to
from dataflow.compiler.rewrites.dead_values import eliminate_dead_values
from dataflow.compiler.rewrites.legality import names_declared, names_used
from dataflow.lang.launch.boundaries import kinds_in, task_blocks
from dataflow.lang.launch.task import Kind, Launchable, Task, contains

_NOTE_START, _NOTE_END = " [In a deferred launch of ", ". Launches queued after it were dropped.]"


class Split(NamedTuple):
    tasks: tuple[Task, ...]
    guard: Task | None
    """Checks that depend only on the arguments. The tasks are for launches that pass them."""
    whole: Task
    """The kernel as one task, for launches that fail the guard."""


class _Part(NamedTuple):
    kinds: tuple[Kind, ...]
    body: ir.Block


def split(kernel: Launchable) -> Split:
    with deep_recursion():
        return _Splitter(kernel).split()


def without_stores(block: ir.Block, names: Set[str]) -> ir.Block:
    """Without the stores to these containers, and without all that only served them."""
    while (smaller := eliminate_dead_values(remove_stores_to(block, set(names)), loads_too=True)) != block:
        block = smaller
    return block


def _note_on(kernels: Iterable[str]) -> str:
    return _NOTE_START + " or ".join(f"kernel {name!r}" for name in dict.fromkeys(kernels)) + _NOTE_END


def blame(error: Exception, kernels: Iterable[str]) -> None:
    """Name the kernels in the error of a deferred launch, which is raised far from its call. Checks name their own."""
    if len(error.args) == 1 and isinstance(text := error.args[0], str) and not text.endswith(_NOTE_END):
        error.args = (text + _note_on(kernels),)


def _naming(kernel: str, statement: ir.Statement) -> ir.Statement:
    if not isinstance(statement, ir.Check):
        return statement
    return replace(statement, fault=replace(statement.fault, message=(*statement.fault.message, _note_on([kernel]))))


def _with_reliance(tasks: Iterable[Task]) -> Iterator[Task]:
    """Each task also reads what its lists and checks read: its kernel's own program would repeat them."""
    inputs: frozenset[str] = frozenset()
    for task in tasks:
        if task.prepares:
            inputs |= task.reads
            yield task
        else:
            yield replace(task, relies_on=inputs)


class _Splitter:
    def __init__(self, kernel: Launchable) -> None:
        self.kernel, program = kernel, make_safe(kernel.program)
        self.body = rewritten(eliminate_dead_values(program.body, loads_too=True), lambda s: _naming(kernel.name, s))
        self.fields = {container.name: container for container in program.arguments}
        self.containers = containers_of(program)
        self.arguments = {name for name, _ in program.symbols}
        self.definitions = self.find_definitions()

    def needs(self, block: ir.Block) -> set[str]:
        return names_used(AccessSummary(block, self.containers))

    def find_definitions(self) -> dict[str, ir.Statement]:
        """Top-level statements that mean the same anywhere in the kernel, so that each task can have its own copy."""
        steady = self.arguments | (self.fields.keys() - written_by(self.body))
        found: dict[str, ir.Statement] = {}
        for statement in self.body:
            if isinstance(statement, ir.Let | ir.Load | ir.Allocate) and self.needs((statement,)) <= steady:
                (name,) = names_declared((statement,))
                found[name] = statement
                if not isinstance(statement, ir.Allocate):
                    steady.add(name)
        return found

    def closed(self, block: ir.Block) -> ir.Block:
        """The block with the definitions that it needs, in the kernel's order, so that each follows its checks."""
        needed, chosen = self.needs(block), set(map(id, block))
        for name, statement in reversed(self.definitions.items()):
            if name in needed:
                needed |= self.needs((statement,))
                chosen.add(id(statement))
        return tuple(statement for statement in self.body if id(statement) in chosen)

    def task(self, kinds: tuple[Kind, ...], body: ir.Block) -> Task:
        needed = self.needs(body)
        symbols = tuple(symbol for symbol in self.kernel.program.symbols if symbol[0] in needed)
        return Task(kinds, (self.kernel.name,), body, symbols, self.fields)

    def split(self) -> Split:
        defining = set(map(id, self.definitions.values()))
        rest = tuple(statement for statement in self.body if id(statement) not in defining)
        has_loops = any(isinstance(statement, ir.Map) for statement in rest)
        guards = tuple(statement for statement in rest if has_loops and self.is_guard(statement))
        rest = tuple(statement for statement in rest if all(statement is not guard for guard in guards))
        parts = [_Part((kind,), block) for kind, block in task_blocks(rest, self.fields)] or [_Part(("serial",), ())]
        tasks = (self.task(part.kinds, self.closed(part.body)) for part in self.merged(parts))
        return Split(
            tuple(_with_reliance(piece for task in tasks for piece in self.with_checks_first(task))),
            self.task((), self.closed(guards)) if guards else None,
            self.task(kinds_in(self.kernel.program), self.body),
        )

    def is_guard(self, statement: ir.Statement) -> bool:
        if not contains((statement,), ir.Check) or contains((statement,), ir.Load, ir.Store, ir.Print, ir.Repeat):
            return False
        block = self.closed((statement,))
        variables = names_declared(self.body) - names_declared(block)
        return not containers_in(block) and variables.isdisjoint(self.needs(block))

    def merged(self, parts: list[_Part]) -> list[_Part]:
        """Merges the parts from the first that mentions a local variable to the last that does."""
        copied = {name for name, statement in self.definitions.items() if not isinstance(statement, ir.Allocate)}
        variables = names_declared(self.body) - copied
        mentioned = [(names_declared(part.body) | self.needs(part.body)) & variables for part in parts]
        last = {name: at for at, names in enumerate(mentioned) for name in names}
        result: list[_Part] = []
        reach = -1
        for at, part in enumerate(parts):
            before = result.pop() if at <= reach else _Part((), ())
            result.append(_Part(before.kinds + part.kinds, before.body + part.body))
            reach = max([reach, *(last[name] for name in mentioned[at])])
        return result

    def with_checks_first(self, task: Task) -> Iterator[Task]:
        """Moves a loop's checks into a task before it, where that is cheap. The loop can then move and fuse."""
        if task.is_loop and task.may_fail and not task.has_outside_effects:  # output before a failure must be seen
            checks = without_stores(task.body, task.writes)
            if read_by(checks).isdisjoint(task.writes) and self.is_cheap(checks):
                yield self.task((), checks)
                task = self.task(task.kinds, without_stores(without(task.body, ir.Check), set()))
        yield task

    def is_cheap(self, checks: ir.Block) -> bool:
        """Whether its loops, if it has any, only look at indices and at which blocks are active."""
        loops = tuple(statement for statement in checks if blocks_of(statement))
        return not contains(loops, ir.Let, ir.Repeat) and all(self.containers[n].role == "list" for n in read_by(loops))
