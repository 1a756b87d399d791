"""Statements on scalars, as tasklets have them."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial

from codegen.c_operations import C_TYPES
from dataflow.compiler.algebra.poly import Poly
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.python import typed
from dataflow.compiler.python.arithmetic import apply
from dataflow.compiler.python.control_flow import Iteration, control_flow, range_of
from dataflow.compiler.python.emitter import Scope
from dataflow.compiler.python.expressions import OPERATORS, Expressions, library_name, unsupported
from dataflow.compiler.python.functions import FUNCTIONS, MODULES
from dataflow.compiler.python.printing import printf
from dataflow.compiler.python.typed import CodeError, Typed

_TYPES = (*C_TYPES, "bool_", "int", "float", "complex")


def names_assigned(*trees: ast.AST) -> set[str]:
    return {n.id for tree in trees for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}


class Statements(Expressions):
    """A subclass says what storing to a name or an element does."""

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self.annotations: dict[str, Callable[..., Typed]] = {}
        """The cast for each variable that was declared with a type."""

    def assign(self, name: str, value: Typed) -> None:
        self.scope.assign(name, value)

    def store(self, target: ir.Element, value: Typed) -> None:
        raise CodeError("elements cannot be assigned here")

    def changing(self, node: ast.AST) -> set[str]:
        return names_assigned(node)

    def run(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            if not self.scope.reachable:
                return
            try:
                self.statement(statement)
            except CodeError as error:
                error.line = error.line or statement.lineno
                raise

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets, source):
                value = self.unpacked(source)
                for target in targets:
                    self.assign_to(target, value)
            case ast.AnnAssign(ast.Name(name) as target, annotation, initial):
                if (kind := library_name(annotation)) not in _TYPES:
                    raise CodeError(f"{ast.unparse(annotation)!r} is not a type of number, such as dataflow.float32")
                self.annotations[name] = FUNCTIONS[kind]
                if initial is not None:
                    self.assign_to(target, self.value(initial))
            case ast.AugAssign(ast.Name(name) as target, operator, source) if type(operator) in OPERATORS:
                result = apply(self.emitter, OPERATORS[type(operator)], self.name(name), self.value(source))
                self.assign_to(target, result)
            case ast.AugAssign(ast.Subscript() as target, operator, source) if type(operator) in OPERATORS:
                self.update(self.addressed(target), OPERATORS[type(operator)], source)
            case ast.If() | ast.While() | ast.For() | ast.Break() | ast.Continue():
                control_flow(self, node)
            case ast.Assert(test, note):
                text = str(note.value) if isinstance(note, ast.Constant) else ast.unparse(test)
                self.emitter.check(self.condition(test), AssertionError, f"fails its assertion: {text}")
            case ast.Expr(ast.Call(ast.Name("printf"), [ast.Constant(str(text)), *args], [])):
                values = [
                    a.value if isinstance(a, ast.Constant) and isinstance(a.value, str) else self.value(a) for a in args
                ]
                self.emitter.emit(printf(text, values))
            case ast.Pass() | ast.Expr(ast.Constant()):
                pass
            case ast.Import(modules) if all(
                MODULES.get(m.asname or m.name, "") == MODULES.get(m.name) for m in modules
            ):
                pass
            case ast.Expr(source):
                self.value(source)
            case _:
                raise unsupported(node)

    def update(self, target: ir.Element, operation: str, source: ast.expr) -> None:
        self.store(target, apply(self.emitter, operation, self.emitter.load("old", target), self.value(source)))

    def unpacked(self, node: ast.expr) -> Typed | list[object]:
        return [self.unpacked(item) for item in node.elts] if isinstance(node, ast.Tuple) else self.value(node)

    def assign_to(self, target: ast.expr, value: object) -> None:
        match target, value:
            case ast.Name(name), Typed() as number:
                self.assign(name, self.annotations[name](self.emitter, number) if name in self.annotations else number)
            case ast.Subscript() as subscript, Typed() as number:
                self.store(self.addressed(subscript), number)
            case ast.Tuple(targets), list(values) if len(targets) == len(values):
                for one, item in zip(targets, values, strict=True):
                    self.assign_to(one, item)
            case _:
                raise CodeError(f"cannot assign to {ast.unparse(target)!r}: each target takes one number")

    def for_loop(self, node: ast.For, names: set[str], iteration: Iteration) -> None:
        assign = partial(self.assign_to, node.target)
        match node.iter:
            case ast.Tuple(items) | ast.List(items):
                for value in [self.unpacked(item) for item in items]:
                    if self.scope.reachable:
                        iteration(partial(assign, value))
            case ast.Call(ast.Name("range"), args, []) if isinstance(node.target, ast.Name):
                bounds = [self.range_argument(self.value(arg)) for arg in args]
                with self.emitter.counters([node.target.id]) as (counter,):
                    span, position = range_of(self.emitter, bounds, counter)
                    body = partial(iteration, partial(assign, typed.index(position)))
                    self.scope.loop((self.scope, node), names, (counter, span), body)
            case _:
                raise CodeError(f"cannot loop over {ast.unparse(node.iter)!r}. Loop over range(...), and index.")

    def range_argument(self, value: Typed) -> Poly:
        if value.literal is None:
            self.emitter.require_int64(value.expr, OverflowError, "gives range an argument of 2**63 or more")
        return self.emitter.index(value, "an argument of range")
