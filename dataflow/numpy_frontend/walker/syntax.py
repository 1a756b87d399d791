"""The walker: sends each of Python's constructs to the component that gives it its meaning."""

import ast
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from codegen.expr import Const, Expr
from dataflow.compiler.python.control_flow import Iteration
from dataflow.compiler.python.emitter import Join, Scope
from dataflow.compiler.python.evaluation import OPERATIONS
from dataflow.compiler.python.objects import RESULT, Closure, Frame, Objects
from dataflow.compiler.python.source import Definition
from dataflow.compiler.python.typed import CodeError, Typed
from dataflow.numpy_frontend import library  # noqa: F401 - it fills the table
from dataflow.numpy_frontend.boundary.guards import guards_on, require_constant
from dataflow.numpy_frontend.boundary.inputs import Inputs
from dataflow.numpy_frontend.boundary.results import Results
from dataflow.numpy_frontend.control.attributes import hand_over, is_attribute
from dataflow.numpy_frontend.control.builder import JoiningBuilder
from dataflow.numpy_frontend.control.joins import arrays_reached
from dataflow.numpy_frontend.control.liveness import Liveness, liveness_of, names_mentioned
from dataflow.numpy_frontend.core.arrays import Array, View
from dataflow.numpy_frontend.core.numba_code import HINTS, is_numbas_decorator, without_numba
from dataflow.numpy_frontend.core.trees import leaves_of
from dataflow.numpy_frontend.core.values import Fork, Held, Instance, Series, is_dynamic, plain
from dataflow.numpy_frontend.families import dispatch
from dataflow.numpy_frontend.library.sequences import type_of
from dataflow.numpy_frontend.operations.shapes import as_sizes, reshaped
from dataflow.numpy_frontend.walker import cases, python_calls
from dataflow.numpy_frontend.walker.any_all import is_map, is_search, search
from dataflow.numpy_frontend.walker.blocks import run_block
from dataflow.numpy_frontend.walker.calls import call
from dataflow.numpy_frontend.walker.cases import for_each_case, for_each_fork, kept
from dataflow.numpy_frontend.walker.classes import inherited
from dataflow.numpy_frontend.walker.comprehensions import comprehension, dict_comprehension
from dataflow.numpy_frontend.walker.environment import Environment
from dataflow.numpy_frontend.walker.failures import Failures
from dataflow.numpy_frontend.walker.generators import (
    GeneratorFrame,
    generator_statement,
    is_generator,
    owner_of,
    read_outside,
    started,
)
from dataflow.numpy_frontend.walker.handlers import Handlers, cleanups_left_by, handled_by, jump_out, run_try
from dataflow.numpy_frontend.walker.imports import run_import
from dataflow.numpy_frontend.walker.iterators import Iterators
from dataflow.numpy_frontend.walker.list_changes import claimed, delete_item, refills
from dataflow.numpy_frontend.walker.lists import items_of, with_lists_as_arrays
from dataflow.numpy_frontend.walker.loops import loop_over
from dataflow.numpy_frontend.walker.operators import add_items, in_place, is_among, masked, operate, truth_of
from dataflow.numpy_frontend.walker.patterns import run_match
from dataflow.numpy_frontend.walker.progress import items_shown_by
from dataflow.numpy_frontend.walker.python_blocks import with_block
from dataflow.numpy_frontend.walker.python_calls import HeldMethod, is_opaque
from dataflow.numpy_frontend.walker.special_methods import is_object, special
from dataflow.numpy_frontend.walker.subscripts import get_subscript, set_subscript, update_subscript
from dataflow.numpy_frontend.walker.survey import Survey
from dataflow.numpy_frontend.walker.texts import emit_assert, emit_print, emit_raise, f_string
from dataflow.numpy_frontend.walker.variables import Shared, share_variables, value_of


class Walker(Objects):
    """Start with `translate`. What the outermost call returns goes to `results`."""

    def __init__(self, b: JoiningBuilder, inputs: Inputs, results: Results) -> None:
        self.b, self.results, self.environment = b, results, Environment(b, inputs)
        self.iterators = Iterators(b)
        self.generators: list[GeneratorFrame] = []
        self.handlers = Handlers()
        self.last_call: ast.Call | None = None
        self.survey: Survey | None = None
        self._callee: ast.expr | None = None
        super().__init__(b.scope)

    @property
    def scope(self) -> Scope:
        return self.b.scope

    @scope.setter
    def scope(self, scope: Scope) -> None:
        hand_over(self.b.scope, scope)
        self.b.scope = scope

    @property
    def liveness(self) -> Liveness:
        return liveness_of(self.frame.definition)

    def translate(self, function: FunctionType, args: Sequence[Any], kwargs: dict[str, Any], source: str) -> None:
        self.b.call = lambda callee, *args, **kwargs: call(self, callee, list(args), kwargs, "the given function")
        self.b.attributes.load = self.environment.heap.load
        self.b.before_failure = Failures(self.environment.heap).intercept
        self.b.python.share = self.environment.heap.share
        try:
            self.inlined(function, args, kwargs, source)
        finally:
            self.b.before_failure = self.b.python.share = None
            del self.b.attributes.load
            del self.b.call  # the builder is part of cycles, which must not hold the arguments until they are collected

    # Names

    def lookup(self, name: str) -> Any:
        function = self.frame.function
        if self.survey:
            self.survey.require_known(function, name)
        if generator := owner_of(self, name):
            return read_outside(self, generator, name)
        if name not in function.__globals__ and name not in (*self.frame.locals, *function.__code__.co_freevars):
            if self.environment.heap.is_variable(function.__globals__, name):
                return self.captured(function, name, None)
            self.environment.guard_variable(function, name)  # such a global may yet be defined, and hide a built-in
        if isinstance(value := super().lookup(name), Shared):
            value = self.environment.imported(value_of(self.environment.heap, value.owner, name), name)
        return self.iterators.read(name, plain(value))

    def captured(self, function: FunctionType, name: str, value: Any) -> Any:
        return self.environment.variable(function, name, value)

    def bind(self, name: str, value: Any) -> None:
        if name in self.scope.bindings and isinstance(old := self.scope.bindings[name].value, Shared):
            self.environment.heap.write(old.owner, name, value)
        else:
            self._let_go(name)
            self.scope.bind(name, kept(self.b, value, name))

    def _let_go(self, name: str) -> None:
        """The variable may have the last reference to a file."""
        old = self.scope.bindings.get(name) if self.b.python.files else None
        if old and any(isinstance(one, Held) and one.kind is None for one in leaves_of(old.value)):
            python_calls.flush_files(self.b)

    def bind_parameter(self, name: str, value: Any, annotation: Any) -> None:
        self.bind(name, self.environment.imported(value, name))

    def assignment(self, targets: Sequence[ast.expr], value: Any) -> None:
        if len(targets) > 1 or isinstance(targets[0], ast.Tuple | ast.List):
            value = kept(self.b, value, next(iter(sorted(names_mentioned(targets[0]))), "temp"))
        super().assignment(targets, value)

    def assign_to(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Attribute(ast.Name(name), "shape") if isinstance(array := self.lookup(name), View):
                is_input = any(view is array for view in self.environment.inputs.views.values())
                if is_input or sum(view is array for view in arrays_reached(self.b.held)) > 1:
                    raise CodeError(
                        f"others would see the shape of {name!r} change. Write {name} = {name}.reshape(...)."
                    )
                self.bind(name, reshaped(self.b, array, as_sizes(self.b, value), in_place=True))
            case _:
                super().assign_to(target, value)

    def augment(self, target: ast.expr, name: str, source: ast.expr) -> None:
        b, value = self.b, partial(self.evaluate, source)
        match target:
            case ast.Attribute(owner, attribute):
                self.environment.update_attribute(self.evaluate(owner), attribute, name, value)
            case ast.Subscript(owner, key):
                update_subscript(b, kept(b, self.evaluate(owner)), self.evaluate(key), name, value)
            case ast.Name(variable) if name == "add" and isinstance(source, ast.List):
                for_each_fork(b, partial(add_items, b), self.lookup(variable), value())
            case ast.Name(variable):
                self.bind(variable, in_place(b, name, self.lookup(variable), value()))

    @contextmanager
    def inner_scope(self) -> Iterator[None]:
        with super().inner_scope(), self.b.holding(self.scope):
            yield

    # Expressions

    is_dynamic = staticmethod(is_dynamic)
    from_scalar = staticmethod(plain)

    def evaluate(self, node: ast.expr) -> Any:
        start = next(self.b.clock)
        self.b.mirrors.refresh()
        match node:
            case ast.NamedExpr(target, source) if node in self.liveness.always_evaluated:
                self.bind(target.id, self.evaluate(source))
                return self.lookup(target.id)
            case ast.BinOp(ast.BinOp() as left, ast.BitAnd() | ast.Mod() as kind, right):
                return masked(self, left, OPERATIONS[type(kind)], right)
            case ast.Attribute(ast.Call(ast.Name("super"), args, []), name) if self.lookup("super") is super:
                first = [*self.frame.definition.args.posonlyargs, *self.frame.definition.args.args][:1]
                after, owner = self.spread(args) or (self.lookup("__class__"), self.lookup(first[0].arg))
                return for_each_fork(self.b, partial(inherited, self.environment), after, owner, name)
            case ast.Call(_, [_, _, *_] as args, []) if (
                is_map(self, node) and node not in self.liveness.consumed_at_once
            ):
                function, *iterables = self.spread(args)
                return self.b.call(itertools.starmap, function, self.b.call(zip, *iterables))
            case ast.Compare(left, [ast.In() | ast.NotIn() as test], [ast.Set(members)]):
                return self.compared(test, self.evaluate(left), tuple(self.spread(members)))
            case ast.Attribute(source, name) if node is self._callee:
                owner = self.evaluate(source)
                return HeldMethod(owner, name) if is_opaque(owner) else without_numba(self.get_attribute(owner, name))
            case ast.JoinedStr():
                return f_string(self, node)
        return claimed(self.b, node, without_numba(super().evaluate(node)), start)

    def collection(self, node: ast.expr) -> Any:
        match node:
            case ast.ListComp() | ast.GeneratorExp():
                return comprehension(self, node)
            case ast.DictComp():
                return dict_comprehension(self, node)
        return self.b.made(super().collection(node))

    def items(self, value: Any) -> list[Any]:
        return items_of(self.b, items_shown_by(self.b, value))

    def paired(self, targets: Sequence[ast.expr], value: Any) -> list[tuple[ast.expr, Any]]:
        if (items := dispatch.items(self.b, value)) is not NotImplemented:
            value = items
        if isinstance(value, Held) and value.items is None and not any(isinstance(t, ast.Starred) for t in targets):
            value = python_calls.unpacked(self.b, value, len(targets))
        return super().paired(targets, value)

    def operate(self, name: str, *operands: Any) -> Any:
        return operate(self.b, name, *operands)

    def truth_of(self, value: Any) -> Expr:
        return truth_of(self.b, value)

    def compared(self, kind: ast.cmpop, left: Any, right: Any) -> Any:
        sides = (left, right)
        if any(isinstance(side, Fork) for side in sides):
            return for_each_fork(self.b, partial(self.compared, kind), left, right)
        is_open = any(isinstance(side, Held) for side in sides) and not any(side is None for side in sides)
        if isinstance(kind, ast.Is | ast.IsNot) and (is_open or any(map(is_opaque, sides))):
            return python_calls.asks(self.b, operator.is_ if isinstance(kind, ast.Is) else operator.is_not, *sides)
        are_containers = type(left) in (list, dict) and type(right) is type(left)
        if isinstance(kind, ast.Is | ast.IsNot) and (are_containers or any(isinstance(s, Instance) for s in sides)):
            return self.environment.heap.are_same(left, right) == isinstance(kind, ast.Is)
        if type(kind) in OPERATIONS and any(isinstance(side, Array | Held) or is_object(side) for side in sides):
            return self.operate(OPERATIONS[type(kind)], left, right)
        if isinstance(kind, ast.Is | ast.IsNot) and type(right) is bool and isinstance(left, Typed | Array):
            is_bool = isinstance(left, Typed) and type_of(left) is bool
            equality = ast.Eq() if isinstance(kind, ast.Is) else ast.NotEq()
            return super().compared(equality, left, right) if is_bool else isinstance(kind, ast.IsNot)
        are_unlike = any(map(is_dynamic, sides)) and any(side is None or isinstance(side, str) for side in sides)
        if are_unlike and isinstance(kind, ast.Eq | ast.NotEq):
            return isinstance(kind, ast.NotEq)
        return super().compared(kind, left, right)

    def contains(self, sequence: Any, item: Any) -> Any:
        if is_object(sequence):
            return self.from_truth(self.truth_of(special(self.b, sequence, "__contains__", item)))
        if isinstance(sequence, Held) or isinstance(item, Held):
            return python_calls.asks(self.b, operator.contains, sequence, item)
        if isinstance(sequence, Array | Series):
            sides = (with_lists_as_arrays(self.b, side) for side in (sequence, item))
            return for_each_case(self.b, partial(is_among, self.b), *sides)
        require_constant(sequence, item)
        return super().contains(sequence, item)

    def either(self, condition: Expr, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        return cases.one_of(self.b, [condition], [then, otherwise])

    def choose(self, condition: Expr, then: Callable[[], Typed], otherwise: Callable[[], Typed]) -> Typed:
        if isinstance(condition, Const):
            return super().choose(condition, then, otherwise)
        return cases.chosen_side(self.b, super().choose, condition, then, otherwise)

    def get_attribute(self, owner: Any, name: str) -> Any:
        return self.environment.get_attribute(owner, name)

    def set_attribute(self, owner: Any, name: str, value: Any) -> None:
        self.environment.set_attribute(owner, name, value)
        if value is None and self.b.python.files:  # as in `self.log = None`
            python_calls.flush_files(self.b)

    def get_item(self, owner: Any, key: Any, node: ast.Subscript) -> Any:
        return get_subscript(self.b, owner, key)

    def set_item(self, owner: Any, key: Any, value: Any, node: ast.Subscript) -> None:
        set_subscript(self.b, owner, key, value)

    # Statements

    def run(self, statements: Sequence[ast.stmt]) -> None:
        run_block(self, statements)

    def placed(self, statement: ast.stmt) -> None:
        self.survey.attempt(self, statement, super().placed) if self.survey else super().placed(statement)

    def is_users_code(self) -> bool:
        is_ours = str(self.frame.function.__globals__.get("__name__")).startswith("dataflow.numpy_frontend.")
        return not is_ours and not getattr(self.frame.definition, "name", "").startswith("<")

    def changing(self, *nodes: ast.AST) -> set[str]:
        return self.liveness.carried(*nodes) | (self.frame.carried if isinstance(self.frame, GeneratorFrame) else set())

    def for_loop(self, node: ast.For, names: set[str], iteration: Iteration) -> None:
        loop_over(self, self.evaluate(node.iter), node, names, iteration)

    def statement(self, node: ast.stmt) -> None:
        self.b.attributes.pending = []
        with cases.deferring_errors(self.b):
            match node:
                case ast.Global() | ast.Nonlocal():
                    pass
                case ast.Delete(targets):
                    for target in targets:
                        self._delete(target)
                case ast.Expr(ast.Yield()) | ast.Return() if isinstance(self.frame, GeneratorFrame):
                    generator_statement(self, self.frame, node)
                case ast.Return() | ast.Break() | ast.Continue() if cleanups_left_by(self, node):
                    jump_out(self, node)
                case ast.Try():
                    opened = len(self.b.python.files)
                    run_try(self, node)
                    if self.b.python.files[opened:] and self.scope.reachable:  # an error may have ended a call early
                        python_calls.flush_files(self.b)
                case ast.Raise() if catcher := handled_by(self, node):
                    catcher.raise_again()
                case ast.Assign([ast.Name(name)] as targets, source) if self.b.decisions.refilled:
                    if not refills(self.b, name, source, value := self.evaluate(source)):
                        self.assignment(targets, value)
                case ast.Match():
                    run_match(self, node)
                case ast.FunctionDef(_, _, _, [_, *_] as decorators):
                    self._define(node, decorators)
                case ast.With([ast.withitem(ast.Call(manager), None)], body) if self._is(manager, np.errstate):
                    if "raise" in ast.unparse(node.items[0]):
                        raise CodeError("compiled code never raises on floating-point errors, as this np.errstate asks")
                    self.run(body)
                case ast.With():
                    with_block(self, node)
                case ast.Import() | ast.ImportFrom():
                    run_import(self, node)
                case ast.Expr(ast.Call(ast.Name("print") as function) as shown) if (
                    not self.b.python.is_allowed and self._is(function, print)
                ):
                    emit_print(self, shown)
                case ast.Assert():
                    emit_assert(self, node)
                case ast.Raise(error) if error is not None:
                    emit_raise(self, error)
                case ast.Expr(tried) if self.b.catchers:  # it may be there to raise
                    kept(self.b, self.evaluate(tried))
                case _:
                    super().statement(node)

    def _delete(self, target: ast.expr) -> None:
        match target:
            case ast.Name(name):
                self._let_go(name)
                self.scope.bindings.pop(name, None)
            case ast.Subscript(owner, key):
                for_each_fork(self.b, partial(delete_item, self.b), self.evaluate(owner), self.evaluate(key))
            case _:
                raise CodeError("del takes variables, and items of lists and dicts")

    def _define(self, node: ast.FunctionDef, decorators: list[ast.expr]) -> None:
        """A `def` with decorators. Numba's change nothing, as long as they only take hints."""
        found = []
        for decorator in decorators:
            has_hints = isinstance(decorator, ast.Call) and all(one.arg in HINTS for one in decorator.keywords)
            bare = decorator.func if isinstance(decorator, ast.Call) and has_hints and not decorator.args else decorator
            found += [] if is_numbas_decorator(self.evaluate(bare)) else [self.evaluate(decorator)]
        function = self.closure(node)
        for one in reversed(found):
            function = self.b.call(one, function)
        self.bind(node.name, function)

    def _is(self, node: ast.expr, function: Any) -> bool:
        """Whether the code names this function. It emits nothing."""
        with self.b.nested():
            return self.evaluate(node) is function

    # Calls

    def inlined(
        self, function: FunctionType | Closure, args: Sequence[Any], kwargs: Mapping[str, Any], source: str = ""
    ) -> Any:
        if self.frames and is_generator(function):
            return started(self, function, args, kwargs)
        with self.b.holding(pending := tuple(self.b.attributes.pending)):
            result = super().inlined(function, args, kwargs, source)
        self.b.attributes.pending = [*pending, result] if any(map(is_attribute, self.scope.bindings)) else []
        return result

    def called(self, node: ast.Call) -> Any:
        if is_search(self, node):
            return search(self, node)
        self._callee = node.func
        opened = len(files := self.b.python.files)
        result = super().called(node)
        if any(file is not result for file in files[opened:]):  # as in `open(path, "w").write(text)`
            python_calls.flush_files(self.b)
        return result

    def invoke(self, function: Any, args: list[Any], kwargs: dict[str, Any], node: ast.Call) -> Any:
        self.last_call = node if self.is_users_code() else self.last_call
        return call(self, function, args, kwargs, ast.unparse(node.func))

    def closure(self, node: Definition) -> Closure:
        """Its defaults are worked out once, for all calls."""
        made = super().closure(node)
        parameters = [one.replace(default=kept(self.b, one.default)) for one in made.signature.parameters.values()]
        return replace(made, signature=made.signature.replace(parameters=parameters))

    def body(self, definition: Definition, end: Join) -> None:
        self.b.python.namespaces[self.frame.function.__code__.co_filename] = self.frame.function.__globals__
        self.environment.guards.update(guards_on(self.frame.function))
        share_variables(self.environment.heap, self.frame)
        with self.b.holding(self.scope):
            super().body(definition, end)

    def returning(self) -> set[str]:
        return {RESULT} if len(self.frames) > 1 else set()

    def leave(self, value: Any) -> None:
        if len(self.frames) == 1:
            state = self.environment.heap.state(value)
            self.b.mirrors.keep_identity(None if self.b.as_graph else value, only_callers=True)
            self.b.open_joins[0].note_passing((value, state))
            for_each_fork(self.b, self.results.add, value, state)
        super().leave(value if len(self.frames) > 1 else None)

    def result_of(self, frame: Frame) -> Any:
        if self.survey:
            self.survey.require_known(frame.definition)
        if not frame.has_returned and len(self.frames) > 1:
            raise cases.Unreachable
        return super().result_of(frame)
