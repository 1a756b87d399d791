"""Calls in a program: of programs, which are inlined, and of functions that only Python can run."""

from __future__ import annotations

import ast
import inspect
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from dataflow import symbolic
from dataflow.compiler.algebra import ONE, Poly
from dataflow.compiler.python.objects import Closure, Frame
from dataflow.compiler.python.source import definition_of
from dataflow.compiler.python.typed import CodeError, Nature, Type, Typed, common_type
from dataflow.errors import MissingArgumentError
from dataflow.numpy_frontend.boundary.guards import Bound, Jitted, is_symbolic, is_users
from dataflow.numpy_frontend.boundary.inputs import Inputs
from dataflow.numpy_frontend.boundary.results import Results
from dataflow.numpy_frontend.core.arrays import View, copied, empty
from dataflow.numpy_frontend.core.mixed import in_one_type, is_scalar
from dataflow.numpy_frontend.core.scalars import as_integer
from dataflow.numpy_frontend.core.trees import mapped
from dataflow.numpy_frontend.core.values import Held, Series
from dataflow.numpy_frontend.explicit.walker import ExplicitWalker
from dataflow.numpy_frontend.operations.elementwise import as_array
from dataflow.numpy_frontend.programs import habits
from dataflow.numpy_frontend.programs.builders import ProgramBuilder
from dataflow.numpy_frontend.programs.declarations import Declared, Interface, declared_as
from dataflow.numpy_frontend.programs.parameters import Parameters, cast_to
from dataflow.numpy_frontend.programs.symbols import SymbolEnvironment, symbolic_function
from dataflow.numpy_frontend.python.calls import call_python
from dataflow.numpy_frontend.walker.cases import for_each_fork
from dataflow.numpy_frontend.walker.python_calls import unchecked_call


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


class CallingWalker(ExplicitWalker):
    """Fits arguments to declared types, and leaves to Python the calls that cannot be compiled."""

    b: ProgramBuilder
    environment: SymbolEnvironment

    def __init__(
        self, b: ProgramBuilder, inputs: Inputs, results: Results, interface: Interface, squeezes: bool
    ) -> None:
        super().__init__(b, inputs, results)
        self.squeezes = squeezes
        self.environment, self._outermost = SymbolEnvironment(b, inputs), interface
        self._calls: list[_Call] = []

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

    def _program(
        self, interface: Interface, args: Sequence[Any], kwargs: Mapping[str, Any], source: str = "", callee: Any = None
    ) -> Any:
        environment, function = self.environment, interface.function
        keywords, definition = interface.symbol_keywords(kwargs), definition_of(function, source)
        try:
            bound = interface.signature.bind(*args, **{key: one for key, one in kwargs.items() if key not in keywords})
        except TypeError as error:
            raise MissingArgumentError(f"{function.__name__}: {error}") from None
        bound.apply_defaults()
        arguments = {name: environment.imported(value, name) for name, value in bound.arguments.items()}
        symbols = {name: as_value(environment.evaluated(kwargs[name])) for name in keywords}
        environment.calls.append((symbols, self.scope))
        try:
            fitted = Parameters(environment, interface, habits.updated_names(definition)).fitted(arguments)
            if callee and (result := self.nested(callee, fitted)) is not NotImplemented:
                return result
            bound.arguments.update(fitted)
            environment.elements += (fitted.get(name) for name, one in interface.types.items() if one.shape is None)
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

    def nested(self, callee: Any, arguments: dict[str, Any]) -> Any:
        """The result of a call of a program, as a graph of its own. `NotImplemented` if it is to be inlined."""
        return NotImplemented

    def invoke(self, function: Any, args: list[Any], kwargs: dict[str, Any], node: ast.Call) -> Any:
        method, written = inspect.getattr_static(type(function), "__call__", None), len(args)
        is_own = isinstance(method, Declaring) or (is_users(method) and not method.__module__.startswith("dataflow."))
        if is_own and not hasattr(function, "__sdfg__") and not isinstance(function, type):
            function, args = method, [function, *args]
        if isinstance(function, Bound | MethodType) and isinstance(function.__func__, Declaring):
            function, args = function.__func__, [function.__self__, *args]
        if isinstance(function, Declaring):
            interface = function.interface
            args, kwargs = self._with_references(interface, args, kwargs, node, len(args) - written)
            return for_each_fork(self.b, partial(self._program, interface, callee=function), args, kwargs)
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
            if (
                not self.b.python.is_allowed
                or not _python_can_call(function)
                or not isinstance(error.__cause__, CodeError | None)
            ):
                raise
            self.b.decisions.callbacks[node] = str(error).partition("\n")[0]
        self.b.revise(start)

    def _with_references(
        self, interface: Interface, args: list[Any], kwargs: dict[str, Any], node: ast.Call, bound: int
    ) -> tuple[list[Any], dict[str, Any]]:
        """Where the callee takes an array, `A[i]` is the element itself. `bound` is 1 if `self` leads `args`."""
        arrays = {name for name, one in interface.types.items() if one.shape is not None}
        arrays |= habits.stored_into(definition_of(interface.function))
        names = list(interface.signature.parameters)[bound:]
        places = {*arrays, *(at for at, name in enumerate(names) if name in arrays)}
        rest, named = self.by_reference(args[bound:], kwargs, node, places)
        pairs = zip([*rest, *named.values()], [*args[bound:], *kwargs.values()], strict=True)
        self.environment.elements += (new for new, old in pairs if new is not old)
        return [*args[:bound], *rest], named

    def _called_back(self, function: Any, args: list[Any], kwargs: dict[str, Any], reason: str) -> Any:
        name = getattr(function, "__name__", "a function")
        if not self.b.is_draft and (place := self.b.origin.place):
            text = f"this call is left to Python, which is slow, because of: {reason}"
            warnings.warn_explicit(text, UserWarning, place.file, place.line)
        result = for_each_fork(
            self.b, partial(unchecked_call, self.b, function, name), *mapped((args, kwargs), as_value)
        )
        declared = declared_as(getattr(function, "__annotations__", {}).get("return"))
        return self._typed(result, declared) if declared else result

    def _shape_of(self, declared: Declared) -> list[Poly]:
        sizes = {name: as_integer(self.b, self.environment.evaluated(one)) for name, one in declared.symbols.items()}
        return [size.subs(sizes) for size in declared.shape or ()]

    def _typed(self, value: Any, declared: Declared) -> Any:
        """What Python has returned, in that type. Any other value stays as it is."""
        if not isinstance(value, Held):
            return value
        result = empty(self.b, declared.dtype, self._shape_of(declared), name="result", zeroed=True)
        call_python(self.b, _store, [result, value], name=value.source, only_reads=True, writes=[result])
        return cast_to(self.b, result, declared) if declared.shape is None else result

    def leave(self, value: Any) -> None:
        interface = self._calls[-1].interface
        declared = interface and interface.types.get("return")
        value = self._typed(value, declared) if declared else value
        if declared and declared.shape is None and is_scalar(value := as_value(value)):
            value = cast_to(self.b, value, declared)
        super().leave(for_each_fork(self.b, self._as_results, value) if len(self.frames) == 1 else value)

    def _as_results(self, value: Any) -> Any:
        """Arrays of their own, with a number as one of one element."""
        if isinstance(value, Held):
            return value
        if type(value) in (list, tuple):
            return tuple(map(self._as_results, value))
        if isinstance(value, Series):
            value = as_array(self.b, value)
        if is_scalar(value := as_value(value)):
            number = in_one_type(value)
            return empty(self.b, number.dtype, (ONE,), name="result").fill(lambda _: number)
        is_callers = isinstance(value, View) and value.memory.is_argument and not self.b.as_graph
        return copied(self.b, value, tuple(range(value.ndim)), "result") if is_callers else value

    def result_of(self, frame: Frame) -> Any:
        return mapped(super().result_of(frame), self.handed_on)

    def handed_on(self, value: Any) -> Any:
        """What another name gets: the value of a number, but the very array, even one without axes."""
        is_array = habits.is_variable(value) and value.memory.container.kind == "array"
        return value if is_array and not any(value is one for one in self.environment.elements) else as_value(value)


def as_value(value: Any) -> Any:
    """A number is a value, wherever it is kept."""
    return value.at(()) if habits.is_variable(value) else value


def _store(target: np.ndarray, value: Any) -> None:
    if value is None:
        raise TypeError("a function that the program calls has returned None, where a value is needed")
    target[...] = value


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
