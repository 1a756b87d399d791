"""The builder for code with variables: it opens the joins, and knows which lists may still change."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python.emitter import Scope
from dataflow.compiler.python.typed import CodeError
from dataflow.numpy_frontend.control.attributes import Attributes, UncarriedError
from dataflow.numpy_frontend.control.joins import CaseJoin, Changeable, arrays_reached
from dataflow.numpy_frontend.control.mirrors import Mirrors
from dataflow.numpy_frontend.core.arrays import Memory
from dataflow.numpy_frontend.core.assumptions import Assumptions
from dataflow.numpy_frontend.core.builder import Builder
from dataflow.numpy_frontend.core.decisions import Decisions
from dataflow.numpy_frontend.core.dialect import NUMPY
from dataflow.numpy_frontend.core.trees import containers_in, leaves_of
from dataflow.numpy_frontend.core.values import Series


class JoiningBuilder(Builder):
    """Also knows the variables, and the branches and loops that are open."""

    def __init__(self, assumptions: Assumptions, decisions: Decisions) -> None:
        super().__init__(assumptions, decisions)
        self.scope = Scope(self)
        self.open_joins: list[CaseJoin] = []
        self.held: list[Any] = []
        """The scopes of the calls under way, and what their loops run over."""
        self.changeable: dict[int, Changeable] = {}
        """By `id`. One that passes a join is copied, so it drops out."""
        self.attributes = Attributes(self)
        self.mirrors = Mirrors(self)
        self.originals: dict[int, tuple[Any, list[Changeable]]] = {}
        """For each list or dict that has passed a join, by `id`, the older ones that it may stand for."""
        self.catchers: list[Any] = []
        """A `Catcher` for each `try` around this place."""
        self.before_failure: Callable[[ir.Statement], bool] | None = None
        """See `walker/failures.py`."""

    def catches(self, fault: ir.Fault) -> bool:
        return any(one.takes(fault) for one in self.catchers)

    def has_varying_items(self, container: Any) -> bool:
        return id(container) in self.mirrors.found

    def emit(self, statement: ir.Statement) -> None:
        is_caught = isinstance(statement, ir.Check) and self.catches(statement.fault)
        if self.before_failure and self.before_failure(statement):
            return
        if is_caught or (self.catchers and isinstance(statement, ir.Call) and statement.may_fail):
            self.catchers[-1].intercept(statement)
        else:
            super().emit(statement)

    def made(self, value: Any, node: ast.expr | None = None) -> Any:
        """Says that the code has made the value, so that it may change it."""
        if type(value) in (list, dict):
            self.changeable.setdefault(id(value), Changeable(value, next(self.clock), node))
        return value

    def give_up(self, containers: Iterable[Any]) -> None:
        """They have been copied, so they must not change from now on."""
        for container in containers:
            if made := self.changeable.pop(id(container), None):
                self.note_change(made.born)

    def freeze(self, value: Any) -> None:
        """Something keeps a copy of the value's lists and dicts, so they must not change from now on."""
        for inner in (*containers_in(value), *leaves_of(value)):
            if (mirror := self.mirrors.found.get(id(inner))) and mirror.owner.born < self.looping_since:
                raise CodeError("this list or dict changes in the loop, and is also kept in another. Keep a .copy().")
            if isinstance(inner, Series) and (inner.maker or type(inner) is not Series):
                raise CodeError("this list can still change, and is also kept in another. Keep a list(...) of it.")
            self.give_up([inner])

    @contextmanager
    def holding(self, value: Any) -> Iterator[None]:
        self.held.append(value)
        try:
            yield
        finally:
            self.held.pop()

    @contextmanager
    def joining(self, scope: Scope, names: Iterable[str], forks: bool) -> Iterator[CaseJoin]:
        self.mirrors.refresh()
        self.open_joins.append(join := CaseJoin(self, scope, {*names, *self.attributes.carried()}, forks))
        try:
            yield join
        finally:
            self.attributes.close(self.open_joins.pop())
            self.give_up(join.copied)
        if join.label and not join.is_conditional_throughout and join.strands_items():
            self.decisions.left_later.add(join.place)
            self.is_draft = True
        if forks and join.assigned and scope.reachable and not join.arrivals:
            name = next(iter(join.assigned.values()))[1]
            raise UncarriedError(f"{name!r} cannot be assigned inside this expression. Use for and if.")

    @contextmanager
    def outside_loops(self) -> Iterator[None]:
        """For allocations that iterations can share. Reserving room costs more than filling a short list."""
        loop = next((join for join in self.open_joins if join.is_loop and self.dialect is NUMPY), None)
        with self.nested() as block:
            yield
        (loop.buffers.declarations if loop else self.block).extend(block)

    def is_conditional(self, since: int = 0) -> bool:
        """Whether a run that got to that moment may miss this place, or pass it more than once."""
        return any(join.start > since and (join.is_conditional_throughout or join.label) for join in self.open_joins)

    def has_left(self, memory: Memory, since: int) -> bool:
        """Whether a `break` or a `return` has taken it out of the construct that began at that moment."""
        return any(join.start < since < join.passed.get(memory, 0) for join in self.open_joins)

    def spare_memory(self, scope: Scope, changing: Collection[str]) -> list[tuple[str, Memory]]:
        """What only the changing variables name. Once they stop naming it, it can take their new values."""
        bindings = scope.bindings
        mine = [(n, view.memory) for n in changing if n in bindings for view in arrays_reached([bindings[n].value])]
        if not mine:
            return []
        others = [*self.held, scope.outer, *(one.value for name, one in bindings.items() if name not in changing)]
        with self.mirrors.emptied():
            seen = {view.memory for view in arrays_reached(others, scope)} | {one.memory for one in self.python.loans}
        return [(name, one) for name, one in mine if one.born and not one.write_error and one not in seen]
