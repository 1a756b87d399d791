"""Python's statements and names, for a function of arrays."""

from __future__ import annotations

import ast
import importlib
from collections.abc import Sequence
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from dataflow.compiler.algebra.poly import Poly
from dataflow.compiler.python.emitter import Binding, Join
from dataflow.compiler.python.evaluation import OPERATIONS
from dataflow.compiler.python.objects import RESULT
from dataflow.compiler.python.source import Definition
from dataflow.compiler.python.typed import CodeError
from dataflow.numpy_frontend.boundary.guards import guards_on
from dataflow.numpy_frontend.boundary.inputs import Inputs
from dataflow.numpy_frontend.boundary.results import Results
from dataflow.numpy_frontend.control.growing import Growing
from dataflow.numpy_frontend.control.joins import arrays_reached
from dataflow.numpy_frontend.control.liveness import Liveness, liveness_of, names_changed, names_mentioned
from dataflow.numpy_frontend.core.arrays import Array, View
from dataflow.numpy_frontend.core.builder import Again
from dataflow.numpy_frontend.core.values import Choice, chosen, fork_in
from dataflow.numpy_frontend.operations.shapes import as_sizes, reshaped
from dataflow.numpy_frontend.walker.cases import Unreachable
from dataflow.numpy_frontend.walker.loops import Loops
from dataflow.numpy_frontend.walker.searches import as_search

_MOST_REBINDINGS = 3


class _Checkpoint(NamedTuple):
    """The state before a statement of a block."""

    time: int
    position: int
    bindings: dict[str, Binding]
    loops: list[tuple[Join, Join]]
    path: tuple[Poly, ...]


def _may_start_again(statement: ast.stmt) -> bool:
    """A loop may have to be unrolled, and a list to be kept in an array."""
    return isinstance(statement, ast.For) or isinstance(getattr(statement, "value", None), ast.List)


class ArrayFunction(Loops):
    """Start with `inlined`. What the outermost call returns goes to `results`."""

    def __init__(self, inputs: Inputs, results: Results) -> None:
        super().__init__(inputs)
        self.results = results
        self.liveness: list[Liveness] = []
        self.returns: list[bool] = []
        """For each call under way, whether some path has returned."""

    # Names

    def bind(self, name: str, value: Any) -> None:
        self.scope.bind(name, self.kept(value, name))

    def bind_parameter(self, name: str, value: Any, annotation: Any) -> None:
        self.bind(name, self.imported(value, name))

    def assignment(self, targets: Sequence[ast.expr], value: Any) -> None:
        if len(targets) > 1 or isinstance(targets[0], ast.Tuple | ast.List):
            value = self.kept(value, next(iter(sorted(names_mentioned(targets[0]))), "temp"))
        super().assignment(targets, value)

    def set_attribute(self, owner: Any, name: str, value: Any) -> None:
        if not isinstance(owner, Array) or name not in ("real", "imag"):
            raise CodeError(f"the attribute {name!r} cannot be assigned. Change an array in place, or return it.")
        self.for_each_fork(self.write, self.get_attribute(owner, name), ..., value)

    def update_attribute(self, owner: Any, name: str, operation: str, source: ast.expr) -> None:
        """`self.u += ...` changes an array, and leaves the attribute as it is."""
        old = self.get_attribute(owner, name)
        new = self.in_place(operation, old, self.evaluate(source))
        is_stored = name in getattr(owner, "__dict__", ()) or name in getattr(owner, "__slots__", ())
        if new is not old or not isinstance(new, View) or not is_stored:
            self.set_attribute(owner, name, new)

    def assign_to(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Attribute(ast.Name(name), "shape") if isinstance(array := self.lookup(name), View):
                if sum(view is array for view in arrays_reached(self.b.held)) > 1 or self.is_input(array):
                    raise CodeError(
                        f"others would see the shape of {name!r} change. Write {name} = {name}.reshape(...)."
                    )
                self.bind(name, reshaped(self.b, array, as_sizes(self.b, value), in_place=True))
            case _:
                super().assign_to(target, value)

    def is_input(self, array: View) -> bool:
        return any(array is view for view in self.inputs.views.values())

    def evaluate(self, node: ast.expr) -> Any:
        if isinstance(node, ast.NamedExpr) and node in self.liveness[-1].always_evaluated:
            self.bind(node.target.id, self.evaluate(node.value))
            return self.lookup(node.target.id)
        is_map = isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and self.evaluate(node.func) is map
        if (is_map or isinstance(node, ast.GeneratorExp)) and node not in self.liveness[-1].consumed_at_once:
            raise CodeError("a generator or a map can only be unpacked, or go to sum and the like. Use a list.")
        return super().evaluate(node)

    def called(self, node: ast.Call) -> Any:
        match node:
            case ast.Call(ast.Name() as name, [ast.GeneratorExp(_, [first, *_])], []) if self.is_quantifier(name):
                iterable, function = self.evaluate(first.iter), None
            case ast.Call(ast.Name() as name, [ast.Call(ast.Name() as inner, [_, _, *_] as args, [])], []) if (
                self.is_quantifier(name) and self.evaluate(inner) is map
            ):
                function, *iterables = self.spread(args)
                iterable = self.b.call(zip, *iterables)
            case _:
                return super().called(node)
        search = self.closure(as_search(node, self.evaluate(name) is any))
        return self.for_each_fork(lambda one: self.inlined(search, [[one], function], {}), iterable)

    def is_quantifier(self, name: ast.Name) -> bool:
        return self.scope.find(name.id) is None and any(self.evaluate(name) is one for one in (any, all))

    # Statements

    def changing(self, node: ast.AST) -> set[str]:
        return self.liveness[-1].carried(node)

    def run(self, statements: Sequence[ast.stmt]) -> None:
        """The statements that use a variable with several cases are translated for each."""
        start, checkpoints = 0, list[_Checkpoint]()
        while start < len(statements) and self.scope.reachable:
            if _may_start_again(statements[start]):
                now = next(self.b.clock)
                checkpoints.append(_Checkpoint(now, start, dict(self.scope.bindings), list(self.loops), self.b.path))
            decisions = len(self.b.eager)
            try:
                if (choice := self.choice_used_by(statements[start])) is None:
                    super().run([statements[end := start]])
                else:
                    end = self.end_of_split(choice, statements, start)
                    self.split(choice, statements[start : end + 1])
                start = end + 1
            except Again as again:
                if len(self.b.eager) == decisions or (resumed := self.rolled_back(checkpoints, again.since)) is None:
                    raise
                start = resumed

    def rolled_back(self, checkpoints: list[_Checkpoint], since: int) -> int | None:
        """Goes back to a statement before that moment, so that a long program need not restart for each decision."""
        while checkpoints and checkpoints[-1].time > since:
            checkpoints.pop()
        if not checkpoints or any(made < checkpoints[-1].time < last for made, last in self.last_changes.items()):
            return None
        _, position, self.scope.bindings, self.loops[:], self.b.path = checkpoints.pop()
        self.scope.reachable = self.b.is_draft = True
        return position

    def end_of_split(self, choice: Choice, statements: Sequence[ast.stmt], start: int) -> int:
        """The position of the last statement that uses the choice, or of the first that rebinds it if many do.

        Each of those may split the rest again, as in `if c: a = a + b`. Joining after each keeps the code linear.
        """
        bindings, last, rebinding = self.scope.bindings, start, []
        for position in range(start, len(statements)):
            if self.choice_used_by(statements[position], choice.tag):
                last = position
                if fork_in([bindings[name].value for name in names_changed(statements[position]) & bindings.keys()]):
                    rebinding.append(position)
                if len(rebinding) > _MOST_REBINDINGS:
                    return rebinding[0]
        return last

    def choice_used_by(self, statement: ast.stmt, tag: Poly | None = None) -> Choice | None:
        for name in sorted(names_mentioned(statement) & self.scope.bindings.keys()):
            if (choice := fork_in(self.scope.bindings[name].value)) is not None and tag in (None, choice.tag):
                return choice
        return None

    def split(self, choice: Choice, statements: Sequence[ast.stmt]) -> None:
        def arm(position: int) -> None:
            for name, binding in self.scope.bindings.items():
                self.scope.bindings[name] = binding._replace(value=chosen(binding.value, choice.tag, position))
            self.run(statements)

        arms = [partial(arm, position) for position in range(len(choice.options))]
        self.scope.switch(choice.conditions, self.liveness[-1].carried(*statements), arms)

    def statement(self, node: ast.stmt) -> None:
        with self.deferring_errors():
            self.translate(node)

    def translate(self, node: ast.stmt) -> None:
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
            case ast.Expr(ast.Call(ast.Name("print") as function) as call) if self.evaluate(function) is print:
                self.print(call)
            case ast.AugAssign(ast.Attribute(owner, name), kind, source):
                self.update_attribute(self.evaluate(owner), name, OPERATIONS[type(kind)], source)
            case ast.Assert(test, note):
                condition = self.condition(test)
                self.b.require(condition, AssertionError, *(self.message(note) if note else [ast.unparse(test)]))
            case ast.AugAssign(ast.Subscript(owner, key) as target, kind, source):
                owner, key = self.kept(self.evaluate(owner)), self.evaluate(key)
                self.update_item(owner, key, OPERATIONS[type(kind)], partial(self.evaluate, source), target)
            case ast.AugAssign(ast.Name(name), ast.Add(), ast.List() as source):
                self.for_each_fork(self.extend, self.lookup(name), self.evaluate(source))
            case ast.AugAssign(ast.Name(name), kind, source):
                self.bind(name, self.in_place(OPERATIONS[type(kind)], self.lookup(name), self.evaluate(source)))
            case _:
                super().statement(node)

    def extend(self, owner: Any, items: list[Any]) -> None:
        if isinstance(owner, Array):
            self.in_place("add", owner, items)
        elif isinstance(owner, list | Growing):
            for item in items:
                self.append(owner, item)
        else:
            raise CodeError("a list can only be added in place to an array, or to a list that was written out")

    # Calls

    def body(self, definition: Definition, end: Join) -> None:
        self.liveness.append(liveness_of(definition))
        try:
            with self.b.holding(self.scope):
                super().body(definition, end)
        finally:
            self.liveness.pop()

    def inlined(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(function, FunctionType):
            self.watches.update(guards_on(function))
        self.returns.append(False)
        try:
            result = super().inlined(function, *args, **kwargs)
        finally:
            has_returned = self.returns.pop()
        if not has_returned and self.frames:
            raise Unreachable
        return result

    def returning(self) -> set[str]:
        return {RESULT} if len(self.frames) > 1 else set()

    def leave(self, value: Any) -> None:
        self.returns[-1] = True
        if len(self.frames) > 1:
            super().leave(value)
        else:
            self.b.open_joins[0].note_passing(value)
            self.for_each_fork(self.results.add, value)
            super().leave(None)
