"""The walker of programs: declared types, symbols, and the habits of `habits.py`."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from codegen.expr import negated
from dataflow import dtypes
from dataflow.compiler.python.control_flow import Iteration
from dataflow.compiler.python.typed import CodeError
from dataflow.numpy_frontend.core.arrays import Array, View, cell, copied, empty
from dataflow.numpy_frontend.core.mixed import common_of, in_one_type, is_scalar
from dataflow.numpy_frontend.core.scalars import as_scalar
from dataflow.numpy_frontend.core.trees import leaves_of, mapped
from dataflow.numpy_frontend.core.values import Fork
from dataflow.numpy_frontend.operations.elementwise import assign, ufunc
from dataflow.numpy_frontend.operations.shapes import as_shape
from dataflow.numpy_frontend.programs import habits
from dataflow.numpy_frontend.programs.calls import as_value
from dataflow.numpy_frontend.programs.declarations import Declared, declared_as
from dataflow.numpy_frontend.programs.functions import unroll
from dataflow.numpy_frontend.programs.parameters import cast_to
from dataflow.numpy_frontend.programs.python_code import PythonWalker


class ProgramWalker(PythonWalker):
    # Names

    def lookup(self, name: str) -> Any:
        try:
            return self.environment.evaluated(super().lookup(name))
        except NameError as error:
            if isinstance(error, UnboundLocalError):
                raise
            for call in self._calls[-1:]:
                if call.interface and name in call.interface.symbols:  # as in float64["N"]
                    return self.environment.evaluated(call.interface.symbols[name])
            if name in habits.NAMES:
                return habits.NAMES[name]
            raise

    def get_attribute(self, owner: Any, name: str) -> Any:
        is_library = isinstance(owner, ModuleType) and owner.__name__ in ("dataflow", "numpy")
        if is_library and name in habits.NAMES and name not in vars(owner):
            return habits.NAMES[name]
        if isinstance(owner, np.dtype) and not hasattr(owner, name):
            owner = dtypes.typeclass(owner)
        return super().get_attribute(owner, name)

    def _fills(self, value: Any) -> bool:
        """Whether assigning it overwrites an attribute's array: a graph cannot give the object another."""
        options = value.options if isinstance(value, Fork) else (value,)
        return self.b.as_graph or not all(one is None or (isinstance(one, Array) and one.ndim) for one in options)

    def set_attribute(self, owner: Any, name: str, value: Any) -> None:
        if not self._fills(value) or not isinstance(getattr(owner, name, None), np.ndarray):
            super().set_attribute(owner, name, value)
            return
        old = self.get_attribute(owner, name)
        for variable, binding in self.scope.visible().items():
            views = (one for one in leaves_of(binding.value) if isinstance(one, View) and one is not value)
            if any(view.memory is old.memory for view in views):
                raise CodeError(f"assigning the attribute {name!r} would change {variable!r} too. Make that a .copy().")
        self._store(old, value)

    def paired(self, targets: Sequence[ast.expr], value: Any) -> list[tuple[ast.expr, Any]]:
        pairs = super().paired(targets, value)
        if any(isinstance(target, ast.Attribute) and self._fills(item) for target, item in pairs):
            return [(target, self._snapshot(target, item)) for target, item in pairs]  # as in a swap
        return pairs

    def _snapshot(self, target: ast.expr, item: Any) -> Any:
        is_rebound = isinstance(target, ast.Attribute) and not self._fills(item)
        if not isinstance(item, View) or not item.memory.is_argument or is_rebound:
            return item
        if not isinstance(target, ast.Attribute | ast.Subscript):
            raise CodeError(f"assign {ast.unparse(target)} in a statement of its own, since attributes are overwritten")
        return copied(self.b, item)

    def _store(self, target: View, value: Any) -> None:
        self.set_item(target, ..., value, None)

    def bind(self, name: str, value: Any) -> None:
        value = as_value(value) if name in self._calls[-1].types else value
        if is_scalar(value) and (declared := self._calls[-1].type_for(name, common_of(value))) is not None:
            value = cast_to(self.b, value, declared)
        if is_scalar(value) and name in habits.indexed_targets(self.frame.definition):
            value = cell(self.b, in_one_type(value), name)
        super().bind(name, value)

    def assign_to(self, target: ast.expr, value: Any) -> None:
        binding = self.scope.find(target.id) if isinstance(target, ast.Name) else None
        if binding and isinstance(target, ast.Name) and self._is_stored_into(target.id, binding.value, value):
            self._store(binding.value, value)
        else:
            super().assign_to(target, value)

    def _is_stored_into(self, name: str, old: Any, value: Any) -> bool:
        is_number = is_scalar(value) or (isinstance(value, Array) and not habits.is_many(self.b, value))
        if habits.is_variable(old):
            is_new, kind = habits.is_variable(value) and value.memory is not old.memory, old.memory.container.kind
            is_new = is_new and (kind != "scalar" or value.memory.container.kind == "scalar")
            is_same = is_scalar(value) and common_of(value).dtype == old.dtype  # a cell's type was never declared
            is_own = name in habits.indexed_targets(self.frame.definition)  # and not a number that a caller has passed
            return is_number and not is_new and (kind == "scalar" or (kind == "cell" and is_same and is_own))
        argument = self._calls[-1].outputs.get(name)
        if (
            argument is None
            or not isinstance(old, View)
            or (old.memory, old.index) != (argument.memory, argument.index)
        ):
            return False
        if isinstance(value, View) and value.memory is old.memory:
            return False
        if is_number and self.b.same(old.size, 1):
            return True
        is_alike = isinstance(value, Array) and value.ndim == old.ndim and all(map(self.b.same, value.shape, old.shape))
        is_view = isinstance(value, View) and value.memory.is_argument and not value.is_whole
        if is_alike and is_view and name in habits.updated_names(self.frame.definition):
            raise CodeError(f"this could fill {name!r} or make it a view. Write {name}[:] = ..., or use another name.")
        return is_alike

    # Expressions

    def evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.UnaryOp(ast.Not(), ast.Name() | ast.Subscript() | ast.Compare() | ast.Call() as operand):
                if habits.is_many(self.b, value := self.evaluate(operand)):
                    return ufunc(self.b, "logical_not", value)
                return self.from_truth(negated(self.truth_of(value)))
        return super().evaluate(node)

    def first_deciding(self, both: bool, operands: Sequence[ast.expr]) -> Any:
        first = self.evaluate(operands[0])
        if len(operands) == 1:
            return first
        rest = partial(self.first_deciding, both, operands[1:])
        if habits.is_many(self.b, first) and not self.b.same(first.size, 1):
            return habits.each_deciding(self.b, both, first, rest())
        then, otherwise = (rest, lambda: first) if both else (lambda: first, rest)
        return self.picked(self.truth_of(first), then, otherwise)

    def operate(self, name: str, *operands: Any) -> Any:
        is_placed = name == "matmul" and isinstance(operands[0], Declared | dtypes.typeclass)  # float64[N] @ storage
        return operands[0] if is_placed else super().operate(name, *operands)

    def get_item(self, owner: Any, key: Any, node: Any) -> Any:
        if isinstance(owner, dtypes.typeclass | np.dtype):
            return Declared(np.dtype(owner), as_shape(self.b, key))
        if (is_scalar(owner) or habits.is_variable(owner)) and habits.is_whole_number_key(key):
            return as_value(owner)
        if isinstance(owner, Array) and (squeezed := habits.without_unit_slices(key)) is not None:
            self.b.could_squeeze = not self.squeezes
            key = squeezed if self.squeezes else key
        return super().get_item(owner, key, node)

    def set_item(self, owner: Any, key: Any, value: Any, node: Any) -> None:
        super().set_item(
            owner, ... if habits.is_variable(owner) and habits.is_whole_number_key(key) else key, value, node
        )

    # Statements

    def augment(self, target: ast.expr, name: str, source: ast.expr) -> None:
        match target:
            case ast.Name(variable) if (old := self._variable(variable)) and old.memory.container.kind == "cell":
                self.assign_to(target, self.operate(name, as_value(old), self.evaluate(source)))  # its type may change
            case ast.Subscript(ast.Name(variable) as owner, key) if self._variable(
                variable
            ) and habits.is_whole_number_key(self.evaluate(key)):
                whole = ast.copy_location(ast.Subscript(owner, ast.Constant(...), ast.Store()), target)
                super().augment(whole, name, source)
            case _:
                super().augment(target, name, source)

    def _variable(self, name: str) -> View | None:
        """The memory of a number that has some."""
        binding = self.scope.find(name)
        return binding.value if binding and habits.is_variable(binding.value) else None

    def for_loop(self, node: ast.For, names: set[str], iteration: Iteration) -> None:
        match node.iter:
            case ast.Call(ast.Name() | ast.Attribute(ast.Name()) as function) if self.evaluate(function) is unroll:
                self.b.decisions.unrolled.add(node)
        super().for_loop(node, names, iteration)

    def statement(self, node: ast.stmt) -> None:
        with self.b.leaving_to_the_run() if isinstance(node, ast.Raise | ast.Assert) else nullcontext():
            match node:
                case ast.AnnAssign(ast.Name(name), annotation, source):
                    self._declare(name, self.evaluate(annotation), source and self.evaluate(source))
                case ast.Assign(targets, ast.Name() | ast.Tuple() as source):
                    self.assignment(targets, mapped(self.evaluate(source), self.handed_on))
                case _:
                    super().statement(node)

    def _is_only_a_hint(self, declared: Declared, value: Any) -> bool:
        """As in Python, `x: float = ...` converts nothing, and an array that has the declared type is not copied."""
        if declared.is_weak:
            return value is not None
        if not isinstance(value, View) or not value.ndim or value.dtype != declared.dtype:
            return False
        if declared.shape is None:
            return habits.is_many(self.b, value)
        shape = self._shape_of(declared)
        return len(shape) == value.ndim and all(map(self.b.same, shape, value.shape))

    def _declare(self, name: str, annotation: Any, value: Any) -> None:
        """`name: annotation = value`. A number keeps its type through later assignments."""
        b, declared = self.b, annotation if isinstance(annotation, Declared) else declared_as(annotation)
        value = self._typed(value, declared) if declared else value
        if declared is None or isinstance(value, Fork) or self._is_only_a_hint(declared, value):
            if value is not None:
                self.bind(name, value)
        elif declared.shape is None and not habits.is_many(b, value):
            self._calls[-1].types[name] = declared
            self.bind(name, 0 if value is None else value if is_scalar(value) else as_scalar(value))
        else:
            shape = value.shape if declared.shape is None else self._shape_of(declared)
            self.bind(name, array := empty(b, declared.dtype, shape, name=name, zeroed=True))
            if value is not None:
                assign(b, array, value)
