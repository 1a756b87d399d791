"""Whole Python functions to IR: their statements, their names, and the calls between them, which are inlined.

Kernels and jitted NumPy functions are both subclasses of `Objects`.
"""

from __future__ import annotations

import ast
import builtins
import inspect
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from types import FunctionType
from typing import Any

from dataflow.compiler.python.control_flow import Language, control_flow
from dataflow.compiler.python.emitter import Join, Scope
from dataflow.compiler.python.evaluation import OPERATIONS, Evaluation
from dataflow.compiler.python.expressions import unsupported
from dataflow.compiler.python.source import Definition, PlacedError, definition_of, first_line_of, local_names
from dataflow.compiler.python.typed import CodeError
from dataflow.errors import Place

RESULT = "result@"
"""The variable through which several returns meet."""

_DEEPEST_CALLS = 200


@dataclass(frozen=True, eq=False)
class Closure:
    """A `def` or `lambda` inside compiled code."""

    definition: Definition
    signature: inspect.Signature
    frame: Frame
    scope: Scope


@dataclass
class Frame:
    """One call that is being inlined."""

    function: FunctionType
    """Whose globals and closure the names outside refer to."""
    definition: Definition
    locals: frozenset[str]
    return_annotation: Any
    end: Join | None = None
    block: list[Any] = field(default_factory=list)
    """The outermost block of the body: a return that stands there needs no jump."""
    result: Any = None
    has_returned: bool = False
    """Whether any path has reached a return."""


class Objects(Evaluation, Language):
    """Start with `inlined`. Variables are kept in `self.scope`, which each call has its own of."""

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self.frames: list[Frame] = []

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    # What a subclass decides, beside what `Evaluation` and `Language` ask

    def captured(self, function: FunctionType, name: str, value: Any) -> Any:
        """What a global, or a variable of the function's closure, stands for."""
        return value

    @abstractmethod
    def bind(self, name: str, value: Any) -> None:
        """Assign a variable."""

    @abstractmethod
    def bind_parameter(self, name: str, value: Any, annotation: Any) -> None: ...

    @abstractmethod
    def set_attribute(self, owner: Any, name: str, value: Any) -> None: ...

    @abstractmethod
    def set_item(self, owner: Any, key: Any, value: Any, node: ast.Subscript) -> None: ...

    @abstractmethod
    def augment(self, target: ast.expr, name: str, source: ast.expr) -> None:
        """`target += source` and its kin."""

    @abstractmethod
    def returning(self) -> set[str]:
        """The variables that the returns of a function pass on."""

    def is_users_code(self) -> bool:
        """Whether the user has written the function that is being inlined. Errors name only such lines."""
        return True

    def keep_result(self, value: Any) -> None:
        """Before a return that has to jump."""
        self.scope.bind(RESULT, value)

    def kept_result(self) -> Any:
        return self.scope.read(RESULT)

    # Names

    def lookup(self, name: str) -> Any:
        if self.scope.find(name) is not None:
            return self.scope.read(name)
        if name in self.frame.locals:
            raise UnboundLocalError(f"the variable {name!r} is not defined here: it is assigned later, or elsewhere")
        function = self.frame.function
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        if name in cells:
            return self.captured(function, name, cells[name].cell_contents)
        if name in function.__globals__:
            return self.captured(function, name, function.__globals__[name])
        if hasattr(builtins, name):
            return getattr(builtins, name)
        raise NameError(f"the name {name!r} is not defined")

    def bind_item(self, target: ast.expr, item: Any) -> None:
        self.assign_to(target, item)

    def assign_to(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self.bind(name, value)
            case ast.Subscript(owner, key):
                self.set_item(self.evaluate(owner), self.evaluate(key), value, target)
            case ast.Attribute(owner, name):
                self.set_attribute(self.evaluate(owner), name, value)
            case ast.Tuple(targets) | ast.List(targets):
                for one, item in self.paired(targets, value):
                    self.assign_to(one, item)
            case _:
                raise unsupported(target)

    def paired(self, targets: Sequence[ast.expr], value: Any) -> list[tuple[ast.expr, Any]]:
        items = self.items(value)
        for at, target in enumerate(targets):
            if isinstance(target, ast.Starred) and (count := len(items) - len(targets) + 1) >= 0:
                items[at : at + count] = [items[at : at + count]]
        if len(items) != len(targets):
            raise ValueError(f"cannot unpack {len(items)} values into {len(targets)} targets")
        return [(t.value if isinstance(t, ast.Starred) else t, item) for t, item in zip(targets, items, strict=True)]

    # Statements

    def run(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            if self.scope.reachable:
                self.placed(statement)

    def placed(self, statement: ast.stmt) -> None:
        """Translates a statement, with its line on the IR and on any error."""
        outer, place = self.emitter.origin, Place(self.frame.function.__code__.co_filename, statement.lineno)
        is_users, depth = self.is_users_code(), len(self.frames)
        self.emitter.origin = replace(outer, place=place) if is_users else outer
        try:
            self.statement(statement)
        except PlacedError as error:
            error.passed(place, first_line_of(statement) if is_users else "", depth)
            raise
        except Exception as error:
            text = first_line_of(statement) if is_users else ""
            raise PlacedError(str(error) or type(error).__name__, place, text, depth) from error
        self.emitter.origin = outer

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets, source):
                self.assignment(targets, self.evaluate(source))
            case ast.AnnAssign(target, _, initial):
                if initial is not None:
                    self.assignment([target], self.evaluate(initial))
            case ast.AugAssign(target, kind, source):
                self.augment(target, OPERATIONS[type(kind)], source)
            case ast.Expr(source):
                self.evaluate(source)
            case ast.Return(result):
                self.leave(result and self.evaluate(result))
            case ast.FunctionDef(name) if not node.decorator_list:
                self.scope.bind(name, self.closure(node))
            case ast.If() | ast.While() | ast.For() | ast.Break() | ast.Continue():
                control_flow(self, node)
            case ast.Pass():
                pass
            case _:
                raise unsupported(node)

    def assignment(self, targets: Sequence[ast.expr], value: Any) -> None:
        for target in targets:
            self.assign_to(target, value)

    # Calls

    def closure(self, node: Definition) -> Closure:
        given, kinds = node.args, inspect.Parameter
        plain = [*given.posonlyargs, *given.args]
        defaults = [*[None] * (len(plain) - len(given.defaults)), *given.defaults, *given.kw_defaults]
        parameters = [
            kinds(
                one.arg,
                kinds.POSITIONAL_OR_KEYWORD if one in plain else kinds.KEYWORD_ONLY,
                default=kinds.empty if default is None else self.evaluate(default),
            )
            for one, default in zip([*plain, *given.kwonlyargs], defaults, strict=True)
        ]
        parameters[len(plain) : len(plain)] = [kinds(given.vararg.arg, kinds.VAR_POSITIONAL)] if given.vararg else []
        parameters += [kinds(given.kwarg.arg, kinds.VAR_KEYWORD)] if given.kwarg else []
        return Closure(node, inspect.Signature(parameters), self.frame, self.scope)

    def inlined(
        self, function: FunctionType | Closure, args: Sequence[Any], kwargs: Mapping[str, Any], source: str = ""
    ) -> Any:
        """Translate a call, and return its result. For `source`, see `definition_of`."""
        if isinstance(function, Closure):
            definition, signature, home = function.definition, function.signature, function.frame.function
            names, outer = function.frame.locals, function.scope
        else:
            definition, signature = definition_of(function, source), inspect.signature(function, follow_wrapped=False)
            home, names, outer = function, frozenset(), None
        if len(self.frames) > _DEEPEST_CALLS:
            is_recursion = any(frame.definition is definition for frame in self.frames)
            raise CodeError(
                f"calls are inlined, so they cannot be nested more than {_DEEPEST_CALLS} deep. "
                + ("A recursion must end within that, on a condition that is known when compiling. Use a loop."
                   if is_recursion else "Call some of these functions one after another instead.")
            )  # fmt: skip
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()

        caller, self.scope = self.scope, Scope(self.emitter, outer)
        frame = Frame(home, definition, names | local_names(definition), signature.return_annotation)
        self.frames.append(frame)
        try:
            for name, value in bound.arguments.items():
                self.bind_parameter(name, value, signature.parameters[name].annotation)
            self.scope.labelled(self.returning(), partial(self.body, definition))
            return self.result_of(frame)
        finally:
            self.frames.pop()
            self.scope = caller

    def result_of(self, frame: Frame) -> Any:
        return self.kept_result() if frame.end and frame.end.label else frame.result

    def body(self, definition: Definition, end: Join) -> None:
        self.frame.end, self.frame.block = end, self.emitter.block
        if isinstance(definition, ast.Lambda):
            self.run([ast.copy_location(ast.Return(definition.body), definition.body)])
        else:
            self.run(definition.body)
        if self.scope.reachable:
            self.leave(None)

    def leave(self, value: Any) -> None:
        frame = self.frame
        assert frame.end is not None
        frame.has_returned = True
        if self.emitter.block is frame.block and not frame.end.label:
            frame.result, self.scope.reachable = value, False
        else:
            self.keep_result(value)
            self.scope.jump(frame.end)
