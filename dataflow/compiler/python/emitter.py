"""Builds IR blocks, and puts Python's variables in SSA form while it does.

In straight code, a variable is a name for a value (`Scope`). Where paths meet, cells serve as phi nodes (`Join`).
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from codegen.expr import BOOL, FALSE, INT64, TRUE, UINT64, Const, DType, Expr, Var, cast, op
from dataflow.compiler.algebra import Poly, Span, var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import as_index
from dataflow.compiler.python.typed import INDEX, CodeError, Slot, Typed, converted

Result = TypeVar("Result")


class Emitter:
    """The block being written, and the names and containers of the whole program."""

    def __init__(self) -> None:
        self.block: list[ir.Statement] = []
        self.containers: dict[str, ir.Container] = {}
        self.roots: dict[str, str] = {}
        """The container whose memory each view is."""
        self._views: dict[str, ir.View] = {}
        self.origin = ir.Origin()
        self.loop_slots: dict[Hashable, dict[str, Slot]] = {}
        self._taken: set[str] = set()
        self._counters: set[str] = set()
        self._open_counters: set[str] = set()
        self._suffixes: dict[str, int] = {}

    def fresh(self, wish: str) -> str:
        """A name that nothing else in the program has."""
        name = base = ir.user_name(wish)
        while name in self._taken or name in self._counters:
            self._suffixes[base] = self._suffixes.get(base, 0) + 1
            name = f"{base}@{self._suffixes[base]}"
        self._taken.add(name)
        return name

    def beside(self) -> Emitter:
        """A plain emitter for a part of the same program: the names that either makes are taken for both."""
        other = Emitter()
        other._taken, other._suffixes, other.origin = self._taken, self._suffixes, self.origin
        other._counters, other._open_counters = self._counters, self._open_counters
        return other

    @contextmanager
    def counters(self, wishes: Iterable[str]) -> Iterator[list[str]]:
        """Names for loop counters. Loops side by side share them, so that one proof serves them all."""
        names: list[str] = []
        for wish in wishes:
            name, depth = wish, 0
            while name in self._taken or name in self._open_counters:
                name, depth = f"{wish}@loop{depth}", depth + 1
            names.append(name)
            self._open_counters.add(name)
            self._counters.add(name)
        try:
            yield names
        finally:
            self._open_counters.difference_update(names)

    def emit(self, statement: ir.Statement) -> None:
        if isinstance(statement, ir.Allocate | ir.View):
            self.containers[statement.container.name] = statement.container
        if isinstance(statement, ir.View):
            self._views[statement.container.name] = statement
            self.roots[statement.container.name] = self.root_of(statement.target.container)
        self.block.append(statement)

    def root_of(self, name: str) -> str:
        return self.roots.get(name, name)

    def placement(self, name: str) -> object:
        """Equal for two containers that are known to have the same elements at the same indices."""
        if (view := self._views.get(name)) is None:
            return name
        return view.container.shape, view.target.index, self.placement(view.target.container)

    @contextmanager
    def nested(self, origin: ir.Origin | None = None) -> Iterator[list[ir.Statement]]:
        """Collect statements in a block of their own."""
        outer, outer_origin = self.block, self.origin
        self.block, self.origin = [], origin or self.origin
        try:
            yield self.block
        finally:
            self.block, self.origin = outer, outer_origin

    def apart(self, evaluate: Callable[[], Result]) -> tuple[list[ir.Statement], Result]:
        """A value, and the statements that it needs, which are not emitted yet."""
        with self.nested() as block:
            return block, evaluate()

    def is_harmless(self, block: list[ir.Statement]) -> bool:
        """Whether it only names values and reads variables, so that it does not matter if it runs."""
        loaded = (self.containers.get(s.source.container) for s in block if isinstance(s, ir.Load))
        return all(isinstance(s, ir.Let | ir.Load) for s in block) and all(c and c.kind == "cell" for c in loaded)

    def let(self, wish: str, value: Typed) -> Typed:
        name = self.fresh(wish)
        self.emit(ir.Let(name, converted(value, value.dtype)))
        return value._replace(expr=ir.reference(name, value.dtype))

    def load(self, wish: str, source: ir.Element) -> Typed:
        """An element's value; for a stream, its length."""
        container = self.containers[source.container]
        name, dtype = self.fresh(wish), INT64 if container.kind == "stream" else container.dtype
        self.emit(ir.Load(name, source, dtype))
        return Typed(ir.reference(name, dtype))

    def index(self, value: Typed, what: str) -> Poly:
        if value.dtype.kind not in "iub" and not value.whole:
            raise CodeError(f"{what} must be an integer, not {value.dtype}. Use // or int().")
        as_int64 = converted(value, INT64)
        if (symbolic := as_index(as_int64)) is not None:
            return symbolic
        self.emit(ir.Let(name := self.fresh("index"), as_int64))
        return var(name)

    def check(self, condition: Expr, exception: type[Exception], *message: str | Poly) -> None:
        if condition != TRUE:
            self.emit(ir.Check(condition, ir.Fault(exception, (f"{self.origin.what} ", *message), self.origin)))

    def require_int64(self, value: Expr, exception: type[Exception], message: str) -> None:
        """Checks that a uint64 is below 2**63, from where it would turn negative as an index."""
        if value.dtype == UINT64:
            self.check(op("less", value, Const(2**63, UINT64)), exception, message)

    def cell(self, wish: str, dtype: DType) -> ir.Container:
        """A new variable, for the rest of the block."""
        self.emit(ir.Allocate(container := ir.Container(self.fresh(wish), dtype, kind="cell")))
        return container

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        with self.nested() as body:
            self.assume_that(condition)
            yield
        self.emit(ir.Branch(condition, tuple(body)))

    @contextmanager
    def counted(self, wish: str, span: Span) -> Iterator[Poly]:
        """A loop that runs in order. Yields its counter."""
        with self.counters([wish]) as (name,), self.nested() as body:
            self.enter(name, span)
            yield var(name)
        self.emit(ir.Loop(name, span, tuple(body)))

    # For a subclass that keeps track of what is known, or whose variables hold more than scalars

    def splice(self, block: list[ir.Statement]) -> None:
        """The nested block that has just ended turns out to be part of this one."""
        self.block += block

    def assume_that(self, condition: Expr, holds: bool = True) -> None:
        """The rest of the block only runs if the condition holds, or if it does not."""

    def enter(self, name: str, span: Span) -> None:
        """The rest of the block is the body of a loop."""

    @contextmanager
    def joining(self, scope: Scope, names: Iterable[str], forks: bool) -> Iterator[Join]:
        """Around a branch or a loop, which `forks`, or around a block that may be left."""
        yield ScalarJoin(scope, names)


class Binding(NamedTuple):
    value: Any
    assigned: Expr = TRUE
    """False on paths that have not assigned the variable."""


class Join(ABC):
    """A point where paths meet. Each path stores its variables in cells, from which they are loaded afterwards.

    This class tracks which paths have assigned each variable. A subclass says how the values pass.
    """

    def __init__(self, scope: Scope, names: Iterable[str]) -> None:
        self.scope, self.emitter, self.names = scope, scope.emitter, sorted(names)
        self.flags = {name: self.emitter.fresh(f"{name}_is_set") for name in self.names}
        self.unsure: set[str] = set()
        """The variables that some path has not assigned."""
        self.label = ""
        self.arrivals = 0

    @abstractmethod
    def store_values(self, values: dict[str, Any]) -> None:
        """Stores the variables of a path that arrives."""

    @abstractmethod
    def load_values(self) -> dict[str, Any]:
        """Loads the variables of whichever path the run has taken."""

    @abstractmethod
    def settled(self, key: Hashable, before: dict[str, Binding], body: Callable[[], None]) -> ir.Block:
        """A loop's body, between resuming and arriving. It is translated until the variables reach a fixed point."""

    def declarations(self) -> list[ir.Statement]:
        return [ir.Allocate(ir.Container(flag, BOOL, kind="cell")) for flag in self.flags.values()]

    def arrive(self) -> None:
        if not self.scope.reachable:
            return
        self.arrivals += 1
        bindings = self.scope.bindings
        for name, flag in self.flags.items():
            if (assigned := bindings[name].assigned if name in bindings else FALSE) != TRUE:
                self.unsure.add(name)
            self._store(flag, assigned)
        self.store_values({name: bindings[name].value for name in self.names if name in bindings})

    def resume(self, before: dict[str, Binding]) -> None:
        self.scope.reachable = self.arrivals > 0
        self._rebind(before, self.load_values())

    def _rebind(self, before: dict[str, Binding], values: dict[str, Any]) -> None:
        self.scope.bindings = {name: one for name, one in before.items() if name not in self.flags}
        for name, value in values.items():
            flag = self.flags[name]
            self.scope.bindings[name] = Binding(value, self._load(flag, flag, BOOL) if name in self.unsure else TRUE)

    def _store(self, cell: str, value: Expr) -> None:
        self.emitter.emit(ir.Store(ir.Element(cell), value))

    def _load(self, wish: str, cell: str, dtype: DType) -> Expr:
        self.emitter.emit(ir.Load(name := self.emitter.fresh(wish), ir.Element(cell), dtype))
        return ir.reference(name, dtype)


class ScalarJoin(Join):
    """For variables that hold single numbers. Each takes the common type of the values that reach it."""

    def __init__(self, scope: Scope, names: Iterable[str]) -> None:
        super().__init__(scope, names)
        self.cells = {name: self.emitter.fresh(name) for name in self.names}
        self.slots: dict[str, Slot] = {}

    def store_values(self, values: dict[str, Any]) -> None:
        for name, value in values.items():
            self.slots[name] = Slot.of(value).merged(self.slots.get(name))
            self._store(self.cells[name], converted(value, value.dtype))

    def load_values(self) -> dict[str, Any]:
        slots = sorted(self.slots.items())
        return {name: slot.holding(self._load(name, self.cells[name], slot.type.dtype)) for name, slot in slots}

    def declarations(self) -> list[ir.Statement]:
        cells = (
            ir.Container(self.cells[name], one.type.dtype, kind="cell") for name, one in sorted(self.slots.items())
        )
        return [*map(ir.Allocate, cells), *super().declarations()]

    def settled(self, key: Hashable, before: dict[str, Binding], body: Callable[[], None]) -> ir.Block:
        # What was learnt when an outer loop was last tried keeps nested loops from being tried exponentially often.
        known = self.emitter.loop_slots.setdefault(key, {})
        for name, slot in self.slots.items():
            known[name] = slot.merged(known.get(name))
        unknown = dict.fromkeys(self.cells, Slot(INDEX))
        while True:
            assumed = unknown | known
            with self.emitter.nested() as block:
                self.slots = assumed
                self.resume(before)
                self.slots = known
                body()
                self.arrive()
            if assumed == unknown | known:
                self.slots = assumed
                return tuple(block)


class Scope:
    """The variables of one piece of code. Each construct is told which of them it may assign."""

    def __init__(self, emitter: Emitter, outer: Scope | None = None) -> None:
        self.emitter, self.outer = emitter, outer
        self.bindings: dict[str, Binding] = {}
        self.reachable = True
        self.loops: list[tuple[Join, Join]] = []
        """Where `break` and `continue` go."""

    def find(self, name: str) -> Binding | None:
        scope: Scope | None = self
        while scope is not None and name not in scope.bindings:
            scope = scope.outer
        return None if scope is None else scope.bindings[name]

    def visible(self) -> dict[str, Binding]:
        return (self.outer.visible() if self.outer else {}) | self.bindings

    def read(self, name: str) -> Any:
        if (binding := self.find(name)) is None:
            return None
        self.emitter.check(binding.assigned, UnboundLocalError, f"reads {name!r} before it is assigned on this path")
        return binding.value

    def bind(self, name: str, value: Any) -> None:
        self.bindings[name] = Binding(value)

    def assign(self, name: str, value: Typed) -> None:
        self.bind(name, value if isinstance(value.expr, Const | Var) else self.emitter.let(name, value))

    def _close(self, join: Join, statement: ir.Statement, before: dict[str, Binding]) -> None:
        self.emitter.block += [*join.declarations(), statement]
        join.resume(before)

    def branch(
        self, condition: Expr, names: Iterable[str], then: Callable[[], None], otherwise: Callable[[], None]
    ) -> None:
        if isinstance(condition, Const):
            (then if condition.value else otherwise)()
            return
        self.switch([cast(condition, BOOL)], names, [then, otherwise])

    def switch(self, conditions: Sequence[Expr], names: Iterable[str], arms: Sequence[Callable[[], None]]) -> None:
        """The arm of the first condition that holds, or else the last arm."""
        before, blocks, ended = self.bindings, [], []
        with self.emitter.joining(self, names, forks=True) as join:
            for position, arm in enumerate(arms):
                self.bindings, self.reachable = dict(before), True
                with self.emitter.nested() as block:
                    for earlier, condition in enumerate(conditions[: position + 1]):
                        self.emitter.assume_that(condition, earlier == position)
                    arm()
                    ended.append(self.reachable)
                    join.arrive()
                blocks.append(tuple(block))
        self._close(join, chained(conditions, blocks), before)
        if len(arms) == 2 and sum(ended) == 1:
            self.emitter.assume_that(conditions[0], ended[0])

    def labelled(self, names: Iterable[str], body: Callable[[Join], None]) -> None:
        """A block that `jump` can leave."""
        before = dict(self.bindings)
        with self.emitter.joining(self, names, forks=False) as join, self.emitter.nested() as block:
            body(join)
            if join.label:
                join.arrive()
        if join.label:
            self._close(join, ir.Labelled(join.label, tuple(block)), before)
        else:
            self.emitter.splice(block)

    def jump(self, join: Join) -> None:
        join.label = join.label or self.emitter.fresh("done")
        join.arrive()
        self.emitter.emit(ir.Leave(join.label))
        self.reachable = False

    def loop(
        self, key: Hashable, names: Iterable[str], counter: tuple[str, Span] | None, body: Callable[[], None]
    ) -> None:
        """A counted or an endless loop."""
        if counter is None:
            self.iterate(key, names, (), body, ir.Repeat)
        else:
            self.iterate(key, names, [counter], body, lambda block: ir.Loop(*counter, block))

    def iterate(
        self,
        key: Hashable,
        names: Iterable[str],
        axes: Sequence[tuple[str, Span]],
        body: Callable[[], None],
        statement: Callable[[ir.Block], ir.Statement],
    ) -> None:
        """Any statement that runs a body again and again, such as a map. Without axes, it never ends by itself."""
        before = self.bindings
        with self.emitter.joining(self, names, forks=True) as join:
            with self.emitter.nested() as entering:
                join.arrive()
            with self.emitter.nested():
                for axis in axes:
                    self.emitter.enter(*axis)
                block = join.settled(key, before, body)
        self.emitter.block += [*join.declarations(), *entering]
        self.emitter.emit(statement(block))
        join.resume(before)
        self.reachable = bool(axes)


def chained(conditions: Sequence[Expr], blocks: Sequence[ir.Block]) -> ir.Statement:
    """`if`, `elif` and `else`."""
    rest = (chained(conditions[1:], blocks[1:]),) if len(conditions) > 1 else blocks[1]
    return ir.Branch(conditions[0], blocks[0], rest)
