"""The walker: sends each of Python's constructs to the component that gives it its meaning."""

import ast
import importlib
from collections.abc import Callable, Iterator, Sequence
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
from dataflow.numpy_frontend.control.joins import JoiningBuilder, arrays_reached
from dataflow.numpy_frontend.control.liveness import Liveness, liveness_of, names_changed, names_mentioned
from dataflow.numpy_frontend.core.arrays import Array, View
from dataflow.numpy_frontend.core.values import Fork, Series, is_dynamic, plain
from dataflow.numpy_frontend.operations.shapes import as_sizes, reshaped
from dataflow.numpy_frontend.walker import cases
from dataflow.numpy_frontend.walker.any_all import is_map, is_search, search
from dataflow.numpy_frontend.walker.blocks import run_block
from dataflow.numpy_frontend.walker.calls import Iterators, call
from dataflow.numpy_frontend.walker.cases import for_each_case, for_each_fork, kept
from dataflow.numpy_frontend.walker.comprehensions import comprehension
from dataflow.numpy_frontend.walker.environment import Environment
from dataflow.numpy_frontend.walker.lists import items_of, new_list, with_lists_as_arrays
from dataflow.numpy_frontend.walker.loops import loop_over
from dataflow.numpy_frontend.walker.operators import extend, in_place, is_among, masked, operate, truth_of
from dataflow.numpy_frontend.walker.subscripts import get_subscript, set_subscript, update_subscript
from dataflow.numpy_frontend.walker.texts import emit_print, emit_raise, message


class Walker(Objects):
    """Start with `translate`. What the outermost call returns goes to `results`."""

    def __init__(self, b: JoiningBuilder, inputs: Inputs, results: Results) -> None:
        self.b, self.results, self.environment = b, results, Environment(b, inputs)
        self.iterators = Iterators(b)
        super().__init__(b.scope)

    @property
    def scope(self) -> Scope:
        return self.b.scope

    @scope.setter
    def scope(self, scope: Scope) -> None:
        self.b.scope = scope

    @property
    def liveness(self) -> Liveness:
        return liveness_of(self.frame.definition)

    def translate(self, function: FunctionType, args: Sequence[Any], kwargs: dict[str, Any], source: str) -> None:
        self.b.call = lambda callee, *args, **kwargs: call(self, callee, list(args), kwargs, "the given function")
        try:
            self.inlined(function, args, kwargs, source)
        finally:
            del self.b.call  # the builder is part of cycles, which must not hold the arguments until they are collected

    # Names

    def lookup(self, name: str) -> Any:
        function = self.frame.function
        if name not in function.__globals__ and name not in (*self.frame.locals, *function.__code__.co_freevars):
            self.environment.guard_variable(function, name)  # such a global may yet be defined, and hide a built-in
        return self.iterators.read(name, plain(super().lookup(name)))

    def captured(self, function: FunctionType, name: str, value: Any) -> Any:
        self.environment.guard_variable(function, name)
        return self.environment.imported(value, name)

    def bind(self, name: str, value: Any) -> None:
        self.scope.bind(name, kept(self.b, value, name))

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
                for_each_fork(b, partial(extend, b), self.lookup(variable), value())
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
        if (is_map(self, node) or isinstance(node, ast.GeneratorExp)) and node not in self.liveness.consumed_at_once:
            raise CodeError("a generator or a map can only be unpacked, or go to sum and the like. Use a list.")
        match node:
            case ast.NamedExpr(target, source) if node in self.liveness.always_evaluated:
                self.bind(target.id, self.evaluate(source))
                return self.lookup(target.id)
            case ast.BinOp(ast.BinOp() as left, ast.BitAnd() | ast.Mod() as kind, right):
                return masked(self, left, OPERATIONS[type(kind)], right)
        return super().evaluate(node)

    def collection(self, node: ast.expr) -> Any:
        match node:
            case ast.ListComp(item, [clause]) | ast.GeneratorExp(item, [clause]) if not clause.ifs:
                with self.inner_scope(), self.b.holding(iterable := kept(self.b, self.evaluate(clause.iter))):
                    return comprehension(self, item, clause, iterable, node)
            case ast.List(parts):
                return new_list(self.b, node, self.spread(parts))
        return self.b.made(super().collection(node))

    def items(self, value: Any) -> list[Any]:
        return items_of(self.b, value)

    def operate(self, name: str, *operands: Any) -> Any:
        return operate(self.b, name, *operands)

    def truth_of(self, value: Any) -> Expr:
        return truth_of(self.b, value)

    def compared(self, kind: ast.cmpop, left: Any, right: Any) -> Any:
        sides = (left, right)
        if any(isinstance(side, Fork) for side in sides):
            return for_each_fork(self.b, partial(self.compared, kind), left, right)
        if type(kind) in OPERATIONS and any(isinstance(side, Array) for side in sides):
            return self.operate(OPERATIONS[type(kind)], left, right)
        are_unlike = any(map(is_dynamic, sides)) and any(side is None or isinstance(side, str) for side in sides)
        if are_unlike and isinstance(kind, ast.Eq | ast.NotEq):
            return isinstance(kind, ast.NotEq)
        return super().compared(kind, left, right)

    def contains(self, sequence: Any, item: Any) -> Any:
        if isinstance(sequence, Array | Series):
            sides = (with_lists_as_arrays(self.b, side) for side in (sequence, item))
            return for_each_case(self.b, partial(is_among, self.b), *sides)
        require_constant(sequence, item)
        return super().contains(sequence, item)

    def either(self, condition: Expr, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        return cases.one_of(self.b, [condition], [then, otherwise])

    def choose(self, condition: Expr, then: Callable[[], Typed], otherwise: Callable[[], Typed]) -> Typed:
        if not isinstance(condition, Const):
            side = partial(cases.assuming, self.b, condition)
            then, otherwise = partial(side, True, then), partial(side, False, otherwise)
        return super().choose(condition, then, otherwise)

    def get_attribute(self, owner: Any, name: str) -> Any:
        return self.environment.get_attribute(owner, name)

    def set_attribute(self, owner: Any, name: str, value: Any) -> None:
        self.environment.set_attribute(owner, name, value)

    def get_item(self, owner: Any, key: Any, node: ast.Subscript) -> Any:
        return get_subscript(self.b, owner, key)

    def set_item(self, owner: Any, key: Any, value: Any, node: ast.Subscript) -> None:
        set_subscript(self.b, owner, key, value)

    # Statements

    def run(self, statements: Sequence[ast.stmt]) -> None:
        run_block(self, statements)

    def changing(self, node: ast.AST) -> set[str]:
        return self.liveness.carried(node)

    def for_loop(self, node: ast.For, names: set[str], iteration: Iteration) -> None:
        loop_over(self, self.evaluate(node.iter), node, names, iteration)

    def statement(self, node: ast.stmt) -> None:
        with cases.deferring_errors(self.b):
            match node:
                case ast.Delete(targets) if all(isinstance(target, ast.Name) for target in targets):
                    for name in names_changed(node):
                        self.scope.bindings.pop(name, None)
                case ast.With([ast.withitem(ast.Call(manager), None)], body) if self.evaluate(manager) is np.errstate:
                    if "raise" in ast.unparse(node.items[0]):
                        raise CodeError("compiled code never raises on floating-point errors, as this np.errstate asks")
                    self.run(body)
                case ast.Import(modules) if all(module.name in ("numpy", "math", "cmath") for module in modules):
                    for module in modules:
                        self.scope.bind(module.asname or module.name, importlib.import_module(module.name))
                case ast.Expr(ast.Call(ast.Name("print") as function) as shown) if self.evaluate(function) is print:
                    emit_print(self, shown)
                case ast.Assert(test, note):
                    condition = self.condition(test)
                    self.b.require(condition, AssertionError, *(message(self, note) if note else [ast.unparse(test)]))
                case ast.Raise(error) if error is not None:
                    emit_raise(self, error)
                case _:
                    super().statement(node)

    # Calls

    def called(self, node: ast.Call) -> Any:
        return search(self, node) if is_search(self, node) else super().called(node)

    def invoke(self, function: Any, args: list[Any], kwargs: dict[str, Any], node: ast.Call) -> Any:
        return call(self, function, args, kwargs, ast.unparse(node.func))

    def closure(self, node: Definition) -> Closure:
        """Its defaults are worked out once, for all calls."""
        made = super().closure(node)
        parameters = [one.replace(default=kept(self.b, one.default)) for one in made.signature.parameters.values()]
        return replace(made, signature=made.signature.replace(parameters=parameters))

    def body(self, definition: Definition, end: Join) -> None:
        self.environment.guards.update(guards_on(self.frame.function))
        with self.b.holding(self.scope):
            super().body(definition, end)

    def returning(self) -> set[str]:
        return {RESULT} if len(self.frames) > 1 else set()

    def leave(self, value: Any) -> None:
        if len(self.frames) == 1:
            self.b.open_joins[0].note_passing(value)
            for_each_fork(self.b, self.results.add, value)
        super().leave(value if len(self.frames) > 1 else None)

    def result_of(self, frame: Frame) -> Any:
        if not frame.has_returned and len(self.frames) > 1:
            raise cases.Unreachable
        return super().result_of(frame)
