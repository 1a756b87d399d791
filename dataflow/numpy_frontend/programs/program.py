"""The decorators `program` and `method`, and the object that they make."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

import numpy as np

from dataflow import data, dtypes
from dataflow.compiler.python.source import PlacedError
from dataflow.compiler.python.typed import CodeError
from dataflow.config import Config
from dataflow.errors import DaceSyntaxError, MissingArgumentError, calling_frame
from dataflow.numpy_frontend.boundary.guards import Bound, Jitted
from dataflow.numpy_frontend.boundary.inputs import Inputs
from dataflow.numpy_frontend.boundary.results import Results
from dataflow.numpy_frontend.core.assumptions import Assumptions
from dataflow.numpy_frontend.core.decisions import Decisions
from dataflow.numpy_frontend.core.trees import leaves_of, mapped
from dataflow.numpy_frontend.function import JitFunction
from dataflow.numpy_frontend.programs.builders import GraphBuilder, ProgramBuilder
from dataflow.numpy_frontend.programs.calls import Declaring
from dataflow.numpy_frontend.programs.declarations import Interface, type_of_example
from dataflow.numpy_frontend.programs.literal import LiteralWalker
from dataflow.numpy_frontend.programs.symbols import DeclaredInputs
from dataflow.numpy_frontend.programs.walker import ProgramWalker
from dataflow.numpy_frontend.translation import Request, Translation, translated
from dataflow.runtime.conversions import as_view
from dataflow.targets import target_named

if TYPE_CHECKING:
    from dataflow.runtime.compiled import CompiledSDFG
    from dataflow.sdfg import SDFG

_HINTS = ("recreate_sdfg", "regenerate_code", "recompile", "distributed_compilation", "constant_functions")
_TARGETS = {dtypes.DeviceType.CPU: "cpu", dtypes.DeviceType.GPU: "cuda"}


@dataclass(frozen=True, kw_only=True)
class _Request(Request):
    interface: Interface
    assumed: dict[str, frozenset[str]] = field(default_factory=dict)
    """For a graph, the translation adds what is assumed of the symbols that it meets."""
    is_literal: bool = False
    """Whether it is for a graph that is not simplified."""
    squeezes: bool = False
    """Whether a slice such as `0:1` drops its axis, as in DaCe. That is tried if NumPy's shapes do not fit."""

    def translation(self) -> Translation:
        try:
            return translated(self)
        except PlacedError as error:
            if isinstance(error.__cause__, ValueError | IndexError):
                with suppress(CodeError):
                    return translated(replace(self, squeezes=True))
            raise

    @property
    def signature(self) -> inspect.Signature:
        """With a keyword for each symbol that is passed."""
        own = list(self.interface.signature.parameters.values())
        names = sorted(self.interface.symbol_keywords(self.kwargs))
        symbols = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names]
        return inspect.Signature(sorted([*own, *symbols], key=lambda one: one.kind))

    def builder(self, decisions: Decisions) -> ProgramBuilder:
        return (GraphBuilder if self.as_graph else ProgramBuilder)(Assumptions(), decisions)

    def inputs(self, *fields: Any) -> Inputs:
        return replace(DeclaredInputs(*fields), assumed=self.assumed) if self.as_graph else Inputs(*fields)

    def walker(self, b: Any, inputs: Inputs) -> ProgramWalker:
        kind = LiteralWalker if self.is_literal else ProgramWalker
        return kind(b, inputs, Results(b, inputs), self.interface, self.squeezes)


class DaceProgram(JitFunction, Declaring):
    """A function with declared types and symbolic shapes. Call it, or take its graph. See docs/programs.md."""

    _by_class = False

    def __init__(
        self,
        f: Any,
        *types: Any,
        auto_optimize: bool = False,
        device: dtypes.DeviceType = dtypes.DeviceType.CPU,
        use_experimental_cfg_blocks: bool = False,
        method: bool = False,
        **hints: Any,
    ) -> None:
        if unknown := sorted(hints.keys() - _HINTS):
            raise TypeError(f"a program has no option {unknown[0]!r}")
        super().__init__(f)
        has_text = any(isinstance(one, str) for one in self.py_func.__annotations__.values())
        around = dict(frame.f_locals) if has_text and (frame := calling_frame()) is not None else {}
        self.interface = Interface(self.py_func, types, True, around)
        self.f, self.device, self.autoopt = self.py_func, device, auto_optimize
        self.use_experimental_cfg_blocks, self.signature = use_experimental_cfg_blocks, self.interface.signature
        self._is_method = method or next(iter(self.signature.parameters), "") == "self"
        self.argnames = list(self.signature.parameters)[self._is_method :]
        module = "" if self.f.__module__ in ("__main__", None) else f"{self.f.__module__}_"
        self.name = re.sub(r"\W", "_", module + self.f.__name__.strip("<>"))
        self._captured: dict[str, np.ndarray] = {}

    def __repr__(self) -> str:
        return f"<program {self.f.__qualname__}{self.signature}>"

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return BoundProgram(self, instance) if self._is_method and instance is not None else self

    def __reduce__(self) -> str:
        return self.f.__qualname__

    # Calls

    def _request(self, args: Sequence[Any], kwargs: dict[str, Any]) -> _Request:
        request = _Request(self.f, super()._request(args, kwargs).source, args, kwargs, interface=self.interface)
        try:
            request.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise MissingArgumentError(f"{self.f.__name__}: {error}") from None
        return request

    def _first_call(self, key: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.device not in _TARGETS:
            raise NotImplementedError(f"a program runs on the CPU or on a GPU, not on {self.device}")
        self._target = target_named(_TARGETS[self.device])
        if any(map(_is_foreign, (*args, *kwargs.values()))):
            return self(*map(_native, args), **{name: _native(one) for name, one in kwargs.items()})
        return super()._first_call(key, args, kwargs)

    def _for_user(self, error: CodeError) -> Exception:
        if isinstance(error, PlacedError) and isinstance(error.__cause__, MissingArgumentError):
            return MissingArgumentError(str(error))
        found = super()._for_user(error)
        kind: Any = type(found)
        return _syntax_error(kind)(str(found)).with_traceback(found.__traceback__)

    # Graphs

    def to_sdfg(
        self,
        /,
        *args: Any,
        simplify: bool | None = None,
        save: bool = False,
        validate: bool = False,
        use_cache: bool = False,
        **kwargs: Any,
    ) -> SDFG:
        """The graph. Parameters without a type need an argument: an example, a type, or a compile-time constant."""
        from dataflow.sdfg.from_ir.graph import from_ir

        simplify = Config.get_bool("optimizer.automatic_simplification") if simplify is None else simplify
        try:
            request = replace(self._graph_request(args, kwargs), is_literal=not simplify)
            translation = request.translation()
        except CodeError as error:
            raise self._for_user(error) from None
        sdfg = from_ir(
            replace(translation.program, name=self.name), translation.parameters,
            simplify=simplify, regions=self.use_experimental_cfg_blocks, scalars=True,
        )  # fmt: skip
        self._restore_descriptors(sdfg, request, translation)
        sdfg.assume({name: kinds for name, kinds in request.assumed.items() if name in sdfg.symbols})
        if save:
            sdfg.save("_dacegraphs/program.sdfg")
        if validate:
            sdfg.validate()
        return sdfg

    def _graph_request(self, args: Sequence[Any], kwargs: dict[str, Any]) -> _Request:
        interface = self.interface
        symbols = interface.symbol_keywords(kwargs)
        bound = self.signature.bind_partial(*args, **{key: one for key, one in kwargs.items() if key not in symbols})
        for name, parameter in self.signature.parameters.items():
            given = bound.arguments.get(name, parameter.empty)
            if name in interface.types and given is not None:
                bound.arguments[name] = interface.types[name]
            elif given is not parameter.empty:
                if name not in interface.constants:
                    is_list = type(given) is list and given and all(map(np.isscalar, leaves_of(given)))
                    example = np.array(given) if is_list and np.array(given).dtype.kind in "biufc" else given
                    bound.arguments[name] = mapped(example, lambda leaf: type_of_example(_native(leaf)))
            elif parameter.default is not parameter.empty:
                bound.arguments[name] = parameter.default
            elif parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise CodeError(f"the parameter {name!r} has no type. Annotate it, or pass an argument for it.")
        return replace(self._request(bound.args, bound.kwargs), as_graph=True)

    def _restore_descriptors(self, sdfg: SDFG, request: Request, translation: Translation) -> None:
        """Arguments keep what the IR does not hold, such as their storage and their symbols' types."""
        sources = [*leaves_of((tuple(request.args), dict(request.kwargs))), *translation.captured]
        self._captured = {}
        for name, source in zip(translation.positional, (sources[at] for at in translation.passed), strict=False):
            if isinstance(source, np.ndarray):
                self._captured[name.partition("@")[0]] = source
            elif source.descriptor and getattr(sdfg.arrays.get(name), "sizes", None) == source.shape:
                sdfg.arrays[name] = source.descriptor.clone()
                sdfg.arrays[name].transient = False

    def compile(self, /, *args: Any, simplify: bool | None = None, save: bool = False, **kwargs: Any) -> CompiledSDFG:
        """The compiled graph, which serves all sizes."""
        return self.to_sdfg(*args, simplify=simplify, save=save, **kwargs).compile(target=_TARGETS[self.device])

    def __sdfg__(self, /, *args: Any, **kwargs: Any) -> SDFG:
        return self.to_sdfg(*args, **kwargs)

    def __sdfg_signature__(self) -> tuple[list[str], list[str]]:
        """The names of the parameters, and of those among them that are compile-time constants."""
        return self.argnames, [name for name in self.argnames if name in self.interface.constants]

    def __sdfg_closure__(self, reevaluate: Any = None) -> dict[str, np.ndarray]:
        """The arrays from globals, closures and objects that the latest graph takes as further arguments."""
        return dict(self._captured)


class BoundProgram(Bound):
    """A method of an object. Its calls and its graph leave `self` out."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__func__(self.__self__, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        found = getattr(object.__getattribute__(self, "__func__"), name)
        return (
            functools.partial(found, self.__self__) if name in ("to_sdfg", "compile", "explain", "__sdfg__") else found
        )


@functools.cache
def _syntax_error(kind: type[Exception]) -> type[Exception]:
    """A `DaceSyntaxError` that is also what Python or NumPy would raise, where Python lets one class be both."""
    try:
        return type("DaceSyntaxError", (DaceSyntaxError, kind), {"__module__": DaceSyntaxError.__module__})
    except TypeError:
        return DaceSyntaxError


def _is_foreign(value: Any) -> bool:
    """Whether it is an array in main memory, but not a plain one of NumPy's."""
    is_array = not isinstance(value, type) and (hasattr(value, "__array_interface__") or hasattr(value, "__dlpack__"))
    is_array &= not hasattr(value, "__cuda_array_interface__")
    return is_array and type(value) is not np.ndarray and not isinstance(value, np.generic)


def _native(value: Any) -> Any:
    if not _is_foreign(value):
        return value
    return as_view(
        "an array", value if isinstance(value, np.ndarray) or hasattr(value, "__dlpack__") else np.asarray(value)
    )


def program(*args: Any, **options: Any) -> Any:
    """Makes a function a program. Use it as `@program`, `@program(device=...)` or `@program(float64[N], ...)`."""
    f = args[0] if args else options.pop("f", None)
    if isinstance(f, MethodType | Bound):
        return BoundProgram(program(f.__func__, *args[1:], **options | {"method": True}), f.__self__)
    if isinstance(f, FunctionType | Jitted):
        return DaceProgram(f, *args[1:], **options)
    if not isinstance(f, type | dtypes.typeclass | data.Data) and callable(f):
        return program(f.__call__, *args[1:], **options)
    return lambda function: program(function, *args, **options)


def method(*args: Any, **options: Any) -> Any:
    """Makes a method a program. Its object's arrays are used in place, and the other attributes are constants."""
    return program(*args, **options, method=True)
