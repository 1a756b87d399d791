"""What catches the errors inside a `try`. A check there becomes a branch, so nothing can move it or prove it early.

check c else E   ->   if not c: (say which error it is; leave to the handlers)
"""

import importlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from codegen import callbacks
from codegen.expr import FALSE, INT64, TRUE, negated
from dataflow.compiler.algebra import Poly, Span, as_poly
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.affine import equal
from dataflow.compiler.ir.traversal import map_blocks, walk
from dataflow.compiler.python.emitter import Join
from dataflow.compiler.python.typed import CodeError, Nature, Type, Typed, literal
from dataflow.numpy_frontend.control.attributes import hand_over
from dataflow.numpy_frontend.control.buffers import NO_ROOM
from dataflow.numpy_frontend.control.builder import JoiningBuilder
from dataflow.numpy_frontend.core.arrays import cell, empty
from dataflow.numpy_frontend.core.scalars import TOO_LARGE, as_integer
from dataflow.numpy_frontend.core.values import Held, plain
from dataflow.numpy_frontend.library.callees import operand
from dataflow.numpy_frontend.python.calls import call_python, catching, gathered
from dataflow.numpy_frontend.python.expected import AnObject, ANumber
from dataflow.numpy_frontend.python.running import unwind
from dataflow.numpy_frontend.python.sites import MANAGERS

_MOST_NUMBERS = 8
_FROM_PYTHON = -1


def is_own_limit(fault: ir.Fault) -> bool:
    return NO_ROOM in fault.message or TOO_LARGE in fault.message


class Catcher:
    """One `try`. It has the classes that each handler takes; with none, it is a `finally`."""

    def __init__(self, b: JoiningBuilder, handlers: Sequence[Any], read: tuple[Any, ...] = ()) -> None:
        self.b, self.handlers, self.read = b, tuple(handlers), read
        """`read` has the classes of the handlers that look at their error."""
        zero = literal(np.int64(0))
        self._handler, self._fault = cell(b, zero, "handler"), cell(b, zero, "fault")
        self._numbers = [cell(b, zero, "number") for _ in range(_MOST_NUMBERS)]
        """Those in the fault's message."""
        self._faults: list[ir.Fault] = []
        self._exits: dict[int, tuple[ir.Check, ir.Block]] = {}
        self._slots: dict[object, Held] = {}
        self._raised: Held | None = None
        """What a call of Python has raised, if one can."""
        self._managers, self._leaves_with = len(b.python.exits), False
        self.join: Join
        """Where the errors go."""

    @property
    def may_pass_on(self) -> bool:
        """Whether an error can arrive that no handler takes."""
        return self._raised is not None or not self.handlers

    def takes(self, fault: ir.Fault) -> bool:
        """Python would not have raised where compiled code meets its own limits, so no handler may hide that."""
        return not self.handlers or (not is_own_limit(fault) and issubclass(fault.exception, self.handlers))

    def intercept(self, statement: ir.Statement) -> None:
        """Emits a statement that may fail."""
        b = self.b
        if isinstance(statement, ir.Call):
            self._call(statement)
            return
        assert isinstance(statement, ir.Check)
        b.block.append(statement)
        next(one for one in reversed(b.catchers) if one.takes(statement.fault)).note(statement)

    def note(self, check: ir.Check) -> None:
        """The check stays until the `try` is over, since the code around may still look for checks."""
        fault = check.fault
        with self._leaving() as block:
            self._store(_first_to_take(fault.exception, self.handlers), len(self._faults), *fault.numbers)
        self._faults.append(fault)
        self._exits[id(check)] = check, tuple(block)

    def _store(self, *values: Poly | int) -> None:
        for place, value in zip((self._handler, self._fault, *self._numbers), values, strict=False):
            place.put((), Typed(ir.Index(as_poly(value))))

    @contextmanager
    def _leaving(self) -> Iterator[list[ir.Statement]]:
        b, scope = self.b, self.join.scope
        before, inner = (b.catchers, b.computing, b.python.exits, scope.reachable), b.scope
        self._leaves_with |= len(b.python.exits) > self._managers
        b.catchers, b.computing, b.python.exits, b.scope = [], [], [], scope
        hand_over(inner, scope)
        try:
            with b.nested() as block:
                yield block
                scope.reachable = True
                scope.jump(self.join)
        finally:
            hand_over(scope, inner)
            b.catchers, b.computing, b.python.exits, scope.reachable = before
            b.scope = inner

    def _call(self, call: ir.Call) -> None:
        b = self.b
        if (found := catching(b, call)) is not None:
            call, has_failed, error = found
            b.block.append(call)
            with self._leaving() as block:
                self._store(0, _FROM_PYTHON)
                self._raised = gathered(b, {"error": error}, self._slots)["error"]
            b.emit(ir.Branch(has_failed(), tuple(block)))
        elif call.fault is not None and b.catches(call.fault):
            pays = TRUE if not call.body else call.worthwhile if b.python.is_allowed else FALSE
            b.emit(ir.Branch(pays, attempted(b, call), call.body))
        elif call.has_outside_effects and not (call.callee.python or call.callee.routine or call.callee.source):
            raise CodeError("what this call raises cannot be caught. Move it out of the try.")
        else:
            b.block.append(call)

    def with_exits(self, block: ir.Block) -> ir.Block:
        """With a branch for each check that is caught. A map that holds one runs in order, so that it can be left."""
        result: list[ir.Statement] = []
        for statement in block:
            if id(statement) in self._exits:
                check, leaving = self._exits[id(statement)]
                result.append(ir.Branch(negated(check.condition), leaving))
            elif not any(id(inner) in self._exits for inner in walk((statement,))):
                result.append(statement)
            elif isinstance(statement, ir.Map):
                result += in_order(statement.axes, self.with_exits(statement.body))
            else:
                result.append(map_blocks(statement, self.with_exits))
        return tuple(result)

    # After the errors have arrived

    def end_with_blocks(self) -> None:
        """Those that the error has left."""
        if self._leaves_with:
            call_python(self.b, _unwind, [self.error(""), self._managers], name="`with`")

    def handler(self) -> Poly:
        """The position of the one that takes the error. If none does, their number."""
        b = self.b
        if self._raised is not None:
            with b.when(self._is(_FROM_PYTHON)), self._uncaught():
                number = ANumber(Type(INT64, Nature.WEAK))
                found = call_python(b, _handler_of, [self._raised, self.handlers], None, number, **_QUIET)
                self._handler.put((), found)
        return as_integer(b, self._handler.at(()))

    def raise_again(self) -> None:
        b = self.b
        if self._raised is not None:
            with b.when(self._is(_FROM_PYTHON)):
                call_python(b, raise_error, [self._raised], **_QUIET)
        for position, fault in enumerate(self._faults):
            numbers = (as_integer(b, place.at(())) for place in self._numbers)
            message = tuple(part if isinstance(part, str) else next(numbers, "...") for part in fault.message)
            b.emit(ir.Check(negated(self._is(position)), replace(fault, message=message)))
        b.scope.reachable = False

    def error(self, name: str) -> Any:
        """As an object, for `except ... as name`."""
        numbers = [plain(as_integer(self.b, place.at(()))) for place in (self._fault, *self._numbers)]
        faults = [(one.exception, one.message) for one in self._faults]
        with self._uncaught():
            make = partial(_error, faults)
            return call_python(self.b, make, [self._raised, *numbers], None, AnObject(), name=name, pure=True)

    def _is(self, fault: int) -> Any:
        return equal(as_integer(self.b, self._fault.at(())), fault)

    @contextmanager
    def _uncaught(self) -> Iterator[None]:
        before, self.b.catchers = self.b.catchers, []
        try:
            yield
        finally:
            self.b.catchers = before


_QUIET: dict[str, Any] = {"name": "", "pure": True}


def in_order(axes: Sequence[tuple[str, Span]], body: ir.Block) -> ir.Block:
    """Loops in place of a map."""
    for name, span in reversed(axes):
        body = (ir.Loop(name, span, body),)
    return body


def attempted(b: JoiningBuilder, call: ir.Call) -> ir.Block:
    """The call, with its fault as a check of its own."""
    assert call.fault is not None
    with b.nested() as block:
        has_failed_now = empty(b, INT64, (as_poly(1),), name="failed")
        callee = ir.Callee(f"{__name__}:attempt", (("function", call.callee.function), *call.callee.keywords))
        b.block.append(ir.Call(callee, (operand(has_failed_now, False, True), *call.operands)))
        b.emit(ir.Check(equal(as_integer(b, has_failed_now.at((as_poly(0),))), 0), call.fault))
    return tuple(block)


def _first_to_take(kind: type[BaseException], handlers: Sequence[Any]) -> int:
    return next((at for at, kinds in enumerate(handlers) if issubclass(kind, kinds)), len(handlers))


def _handler_of(error: BaseException, handlers: Sequence[Any]) -> int:
    return _first_to_take(type(error), handlers)


def raise_error(error: BaseException) -> None:
    raise error


def _unwind(error: BaseException, depth: int) -> None:
    try:
        raise error
    except type(error):
        unwind(callbacks.slots.get()[MANAGERS], depth)


def _error(faults: Sequence[Any], raised: Any, fault: int, *numbers: int) -> Any:
    if fault == _FROM_PYTHON:
        return raised
    (kind, message), pending = faults[fault], iter(numbers)
    return kind("".join(part if isinstance(part, str) else str(next(pending, "...")) for part in message))


def attempt(has_failed: np.ndarray, *arrays: np.ndarray, function: str, **keywords: Any) -> None:
    """Calls what a `Callee` names, and tells whether it has failed instead of ending the run."""
    module, _, name = function.partition(":")
    has_failed[0] = getattr(importlib.import_module(module), name)(*arrays, **keywords) is False
