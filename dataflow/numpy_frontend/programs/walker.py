"""The walker of programs: declared types, symbols, and the habits of `habits.py`."""

from __future__ import annotations

import ast
import inspect
import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from operator import getitem
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from codegen.expr import negated
from dataflow import dtypes, symbolic
from dataflow.compiler.algebra import ONE, Poly
from dataflow.compiler.python.control_flow import Iteration, logic_arms
from dataflow.compiler.python.objects import Closure, Frame
from dataflow.compiler.python.source import definition_of
from dataflow.compiler.python.typed import CodeError, Nature, Type, Typed, common_type
from dataflow.errors import MissingArgumentError
from dataflow.numpy_frontend.boundary.guards import Bound, Jitted, is_users
from dataflow.numpy_frontend.boundary.inputs import Inputs
from dataflow.numpy_frontend.boundary.results import Results
from dataflow.numpy_frontend.core.arrays import Array, View, cell, copied, empty
from dataflow.numpy_frontend.core.mixed import common_of, is_scalar
from dataflow.numpy_frontend.core.scalars import as_integer, as_scalar
from dataflow.numpy_frontend.core.trees import mapped
from dataflow.numpy_frontend.core.values import Fork, Series
from dataflow.numpy_frontend.explicit.walker import ExplicitWalker
from dataflow.numpy_frontend.operations.elementwise import as_array, assign, ufunc
from dataflow.numpy_frontend.operations.shapes import as_shape
from dataflow.numpy_frontend.programs import habits
from dataflow.numpy_frontend.programs.builders import ProgramBuilder
from dataflow.numpy_frontend.programs.callbacks import Callback, call_back, typed_result
from dataflow.numpy_frontend.programs.declarations import Declared, Interface, declared_as
from dataflow.numpy_frontend.programs.functions import unroll
from dataflow.numpy_frontend.programs.parameters import Parameters, cast_to
from dataflow.numpy_frontend.programs.symbols import SymbolEnvironment, is_symbolic, symbolic_function
from dataflow.numpy_frontend.walker.cases import for_each_fork


class Declaring(Jitted):
    """A compiled function with declared types."""

    interface: Interface


@dataclass
class _Call:
    """What is known of the variables of a function that is being inlined."""

    interface: Interface | None = None
    outputs: dict[str, View] = field(default_factory=dict)
    """The array arguments that an assignment to their name writes."""
    types: dict[str, Declared] = field(default_factory=dict)
    """Of the numbers that are declared in the body."""

    def type_for(self, name: str, value: Typed) -> Declared | None:
        """What an assignment converts a number to. A parameter's type only takes in those of Python's that it can."""
        declared = self.interface.types.get(name) if self.interface else None
        if name in self.types or declared is None or declared.shape is not None or value.nature is not Nature.WEAK:
            return self.types.get(name)
        return declared if common_type(Type(declared.dtype), value.type).dtype == declared.dtype else None


class ProgramWalker(ExplicitWalker):
    b: ProgramBuilder
    environment: SymbolEnvironment

    def __init__(
        self, b: ProgramBuilder, inputs: Inputs, results: Results, interface: Interface, squeezes: bool
    ) -> None:
        super().__init__(b, inputs, results)
        self._squeezes = squeezes
        self.environment, self._outermost = SymbolEnvironment(b, inputs), interface
        self._calls: list[_Call] = []

    # Calls

    def inlined(
        self, function: FunctionType | Closure, args: Sequence[Any], kwargs: Mapping[str, Any], source: str = ""
    ) -> Any:
        if not self.frames:
            return self._program(self._outermost, args, kwargs, source)
        if isinstance(function, FunctionType) and (interface := Interface(function)).types:
            return self._program(interface, args, kwargs)
        return self._inlined(_Call(), function, args, kwargs)

    def _inlined(self, call: _Call, function: FunctionType | Closure, *rest: Any) -> Any:
        self._calls.append(call)
        try:
            return super().inlined(function, *rest)
        finally:
            self._calls.pop()

    def _program(self, interface: Interface, args: Sequence[Any], kwargs: Mapping[str, Any], source: str = "") -> Any:
        environment, function = self.environment, interface.function
        keywords, definition = interface.symbol_keywords(kwargs), definition_of(function, source)
        try:
            bound = interface.signature.bind(*args, **{key: one for key, one in kwargs.items() if key not in keywords})
        except TypeError as error:
            raise MissingArgumentError(f"{function.__name__}: {error}") from None
        bound.apply_defaults()
        arguments = {name: environment.imported(value, name) for name, value in bound.arguments.items()}
        symbols = {name: _read(environment.evaluated(kwargs[name])) for name in keywords}
        environment.calls.append((symbols, self.scope))
        try:
            fitted = Parameters(environment, interface, habits.updated_names(definition)).fitted(arguments)
            bound.arguments.update(fitted)
            assigned = habits.outputs_by_assignment(definition)
            assigned |= {name for name, one in interface.types.items() if one.shape == (ONE,)}
            outputs = {
                name: one for name, one in fitted.items()
                if isinstance(one, View) and name in assigned
            }  # fmt: skip
            result = self._inlined(_Call(interface, outputs), function, bound.args, bound.kwargs, source)
        finally:
            environment.calls.pop()
        for name in set(keywords) - interface.symbols.keys() - environment.used:
            if not _names_symbol(function, name):
                raise MissingArgumentError(f"{function.__name__} has no parameter or symbol {name!r}")
        return result

    def invoke(self, function: Any, args: list[Any], kwargs: dict[str, Any], node: ast.Call) -> Any:
        method = inspect.getattr_static(type(function), "__call__", None)
        is_own = isinstance(method, Declaring) or (is_users(method) and not method.__module__.startswith("dataflow."))
        if is_own and not hasattr(function, "__sdfg__") and not isinstance(function, type):
            function, args = method, [function, *args]
        if isinstance(function, Bound | MethodType) and isinstance(function.__func__, Declaring):
            function, args = function.__func__, [function.__self__, *args]
        if isinstance(function, Declaring):
            interface = function.interface
            return for_each_fork(self.b, lambda *call: self._program(interface, *call), args, kwargs)
        if isinstance(function, np.dtype):
            function = function.type
        if str(getattr(function, "__module__", "")).startswith("sympy") or _is_division(function):
            return symbolic_function(self.b, function.__name__)(*args)
        if (result := habits.habitual_call(self.b, function, args, kwargs)) is not None:
            return result
        if node in self.b.decisions.callbacks:
            return self._called_back(function, args, kwargs, self.b.decisions.callbacks[node])
        start = next(self.b.clock)
        try:
            return super().invoke(function, args, kwargs, node)
        except CodeError as error:
            if self.b.as_graph or not _python_can_call(function) or not isinstance(error.__cause__, CodeError | None):
                raise
            self.b.decisions.callbacks[node] = str(error).partition("\n")[0]
        self.b.revise(start)

    def _called_back(self, function: Any, args: list[Any], kwargs: dict[str, Any], reason: str) -> Any:
        if function is not print and not self.b.is_draft and (place := self.b.origin.place):
            text = f"this call is left to Python, which is slow, because of: {reason}"
            warnings.warn_explicit(text, UserWarning, place.file, place.line)
        result = call_back(self.environment, function, mapped(args, _read), mapped(kwargs, _read), reason)
        declared = declared_as(getattr(function, "__annotations__", {}).get("return"))
        return self._typed(result, declared) if declared else result

    def _shape_of(self, declared: Declared) -> list[Poly]:
        sizes = {name: as_integer(self.b, self.environment.evaluated(one)) for name, one in declared.symbols.items()}
        return [size.subs(sizes) for size in declared.shape or ()]

    def _typed(self, value: Any, declared: Declared) -> Any:
        """What Python has returned, in that type. Any other value stays as it is."""
        if not isinstance(value, Callback):
            return value
        result = typed_result(self.environment, value, declared.dtype, self._shape_of(declared))
        return cast_to(self.b, result, declared) if declared.shape is None else result

    def paired(self, targets: Sequence[ast.expr], value: Any) -> list[tuple[ast.expr, Any]]:
        if isinstance(value, Callback):
            value = [call_back(self.environment, getitem, [value, at], {}, value.reason) for at in range(len(targets))]
        return super().paired(targets, value)

    def operate(self, name: str, *operands: Any) -> Any:
        _require_types(operands)
        return super().operate(name, *operands)

    def compared(self, kind: ast.cmpop, left: Any, right: Any) -> Any:
        _require_types((left, right))
        return super().compared(kind, left, right)

    def leave(self, value: Any) -> None:
        interface = self._calls[-1].interface
        declared = interface and interface.types.get("return")
        value = self._typed(value, declared) if declared else value
        if declared and declared.shape is None and is_scalar(value := _read(value)):
            value = cast_to(self.b, value, declared)
        super().leave(for_each_fork(self.b, self._as_results, value) if len(self.frames) == 1 else value)

    def _as_results(self, value: Any) -> Any:
        """Arrays of their own, with a number as one of one element."""
        _require_types([value])
        if type(value) in (list, tuple):
            return tuple(map(self._as_results, value))
        if isinstance(value, Series):
            value = as_array(self.b, value)
        if is_scalar(value := _read(value)):
            number = common_of(value)
            return empty(self.b, number.dtype, (ONE,), name="result").fill(lambda _: number)
        is_callers = isinstance(value, View) and value.memory.is_argument and not self.b.as_graph
        return copied(self.b, value, tuple(range(value.ndim)), "result") if is_callers else value

    def result_of(self, frame: Frame) -> Any:
        return mapped(super().result_of(frame), _read)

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
        _require_types([owner])
        is_library = isinstance(owner, ModuleType) and owner.__name__ in ("dataflow", "numpy")
        if is_library and name in habits.NAMES and name not in vars(owner):
            return habits.NAMES[name]
        if isinstance(owner, np.dtype) and not hasattr(owner, name):
            owner = dtypes.typeclass(owner)
        return super().get_attribute(owner, name)

    def set_attribute(self, owner: Any, name: str, value: Any) -> None:
        if isinstance(getattr(owner, name, None), np.ndarray):
            self._store(self.get_attribute(owner, name), value)
        else:
            super().set_attribute(owner, name, value)

    def _store(self, target: View, value: Any) -> None:
        self.set_item(target, ..., value, None)

    def bind(self, name: str, value: Any) -> None:
        if is_scalar(value) and (declared := self._calls[-1].type_for(name, common_of(value))) is not None:
            value = cast_to(self.b, value, declared)
        if is_scalar(value) and name in habits.indexed_targets(self.frame.definition):
            value = cell(self.b, common_of(value), name)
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
            is_new = habits.is_variable(value) and value.memory is not old.memory
            return is_number and not is_new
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
        return isinstance(value, Array) and value.ndim == old.ndim and all(map(self.b.same, value.shape, old.shape))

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
        if habits.is_many(self.b, first):
            return ufunc(self.b, "logical_and" if both else "logical_or", first, rest())
        return self.picked(self.truth_of(first), *logic_arms(both, rest, lambda: first))

    def get_item(self, owner: Any, key: Any, node: Any) -> Any:
        _require_types([owner])
        if isinstance(owner, dtypes.typeclass | np.dtype):
            return Declared(np.dtype(owner), as_shape(self.b, key))
        if (is_scalar(owner) or habits.is_variable(owner)) and habits.is_whole_number_key(key):
            return _read(owner)
        if isinstance(owner, Array) and (squeezed := habits.without_unit_slices(key)) is not None:
            self.b.could_squeeze = not self._squeezes
            key = squeezed if self._squeezes else key
        return super().get_item(owner, key, node)

    def set_item(self, owner: Any, key: Any, value: Any, node: Any) -> None:
        if isinstance(value, Callback) and isinstance(owner, Array):
            shape = getattr(self.get_item(owner, key, node), "shape", ())
            value = typed_result(self.environment, value, owner.dtype, shape)
        super().set_item(
            owner, ... if habits.is_variable(owner) and habits.is_whole_number_key(key) else key, value, node
        )

    # Statements

    def augment(self, target: ast.expr, name: str, source: ast.expr) -> None:
        if isinstance(target, ast.Subscript) and isinstance(target.value, ast.Name):
            binding = self.scope.find(target.value.id)
            if (
                binding
                and habits.is_variable(binding.value)
                and habits.is_whole_number_key(self.evaluate(target.slice))
            ):
                target = ast.copy_location(ast.Subscript(target.value, ast.Constant(...), ast.Store()), target)
        super().augment(target, name, source)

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
                case ast.Expr(ast.Call(ast.Name("print")) as call) if (
                    not self.b.as_graph and self.lookup("print") is print
                ):
                    self._print(node, call)
                case ast.Assign(targets, ast.Name() | ast.Tuple() as source):
                    self.assignment(targets, mapped(self.evaluate(source), _read))
                case _:
                    super().statement(node)

    def _print(self, node: ast.stmt, call: ast.Call) -> None:
        """By Python, unless C can show the very same text."""
        if call in self.b.decisions.callbacks:
            self.evaluate(call)
            return
        start = next(self.b.clock)
        try:
            super().statement(node)
        except CodeError as error:
            self.b.decisions.callbacks[call] = str(error)
            self.b.revise(start)

    def _declare(self, name: str, annotation: Any, value: Any) -> None:
        """`name: annotation = value`. A number keeps its type through later assignments."""
        b, declared = self.b, annotation if isinstance(annotation, Declared) else declared_as(annotation)
        value = self._typed(value, declared) if declared else value
        if declared is None or isinstance(value, Fork):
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


def _read(value: Any) -> Any:
    """A number is a value, wherever it is kept."""
    return value.at(()) if habits.is_variable(value) else value


def _require_types(values: Sequence[Any]) -> None:
    for value in values:
        if isinstance(value, Callback):
            raise value.untyped()


def _python_can_call(function: Any) -> bool:
    """Not what exists only while compiling, nor this library's own functions."""
    is_ours = str(getattr(function, "__module__", "")).partition(".")[0] == "dataflow"
    return callable(function) and not is_ours and not isinstance(function, Jitted)


def _is_division(function: Any) -> bool:
    return function is symbolic.int_floor or function is symbolic.int_ceil


def _names_symbol(function: FunctionType, name: str) -> bool:
    """Whether a global or a variable of the closure is a symbol of that name. Passing an unused one is no error."""
    values = [*function.__globals__.values(), *inspect.getclosurevars(function).nonlocals.values()]
    return any(is_symbolic(one) and getattr(one, "name", None) == name for one in values)
