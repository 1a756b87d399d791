"""The decorators, and the call of a kernel."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable
from functools import update_wrapper
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

import numpy as np

from dataflow.errors import ArgumentError, Place, located
from dataflow.lang import tracing
from dataflow.lang.aliasing import aliasing_launcher
from dataflow.lang.config import cfg
from dataflow.lang.dtypes import is_type
from dataflow.lang.errors import KernelDefError
from dataflow.lang.launch import session
from dataflow.lang.launch.launchers import Launchers
from dataflow.lang.matrix import Matrix
from dataflow.lang.specialise import Specialisation, specialised
from dataflow.lang.translator import Func
from dataflow.lang.types import MatrixType, is_template, ndarray, read_annotation, template
from dataflow.lang.unsupported import DIFFERENTIATION

if TYPE_CHECKING:
    from dataflow.sdfg import SDFG

_BY_VALUE = frozenset((int, bool, str, bytes, type(None), range))


def _parameters(function: FunctionType) -> dict[str, Any]:
    """The annotation of each of a kernel's parameters, checked."""
    found: dict[str, Any] = {}
    place = Place(function.__code__.co_filename, function.__code__.co_firstlineno)
    is_method = "." in function.__qualname__ and not function.__qualname__.rpartition(".")[0].endswith("<locals>")
    for name, parameter in inspect.signature(function).parameters.items():
        given = function.__annotations__.get(name, template() if is_method and not found else None)
        annotation, problem = read_annotation(given, function), ""
        if parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            problem = "is not a plain one. Kernels have no *, ** or keyword-only parameters."
        elif not (is_type(annotation) or is_template(annotation) or isinstance(annotation, ndarray | MatrixType)):
            problem = "needs a type: a number's such as ti.f32, or ti.template(), or ti.ext_arr()."
        if problem:
            raise KernelDefError(located(place, f"the parameter {name!r} of kernel {function.__name__!r} {problem}"))
        found[name] = annotation
    return found


def _identity(value: Any, objects: list[Any]) -> Hashable:
    """Equal for two template arguments that give the same kernel. Objects that count by their `id` join the list."""
    kind: Any = type(value)
    if kind in _BY_VALUE:
        return kind, value
    if isinstance(value, float | np.generic):
        return kind, repr(value)  # 0.0 is not -0.0, and NaN is itself
    if isinstance(value, tuple | list | Matrix):
        return kind, *[_identity(item, objects) for item in value]
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, dict):
        return kind, *[_identity(item, objects) for item in value.items()]
    if kind is MethodType:
        objects += value.__self__, value.__func__
        return id(value.__self__), id(value.__func__)
    objects.append(value)
    return id(value)


class Kernel:
    """A function that is compiled at its first call, and again for other templates or array types, or after `init`."""

    def __init__(self, function: Any) -> None:
        update_wrapper(self, function)
        self._func, self._parameters = Func(function), _parameters(function)
        self._signature = inspect.signature(function)
        parameters = list(enumerate(self._parameters.items()))
        self._templates = [at for at, (_, kind) in parameters if is_template(kind)]
        self._arrays = [(at, name) for at, (name, kind) in parameters if isinstance(kind, ndarray)]
        self._count, self._varies = len(parameters), bool(self._templates or self._arrays)
        self._launchers = Launchers()

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else _BoundKernel(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if kwargs or len(args) != self._count:
            args = self._by_position(args, kwargs)
        launcher = self._launchers.get(self._key(args, []) if self._varies else ())
        if launcher is None or tracing.state.translator is not None:
            launcher = self._compile(args)
        return launcher(*args)

    def _by_position(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise ArgumentError(f"kernel {self._func.function.__name__!r} takes {self._signature}: {error}") from None
        bound.apply_defaults()
        return bound.args

    def _key(self, args: tuple[Any, ...], objects: list[Any]) -> Hashable:
        key: list[Hashable] = [_identity(args[at], objects) for at in self._templates]
        for at, name in self._arrays:
            array = args[at] if type(args[at]) is np.ndarray else cfg.target.outline(name, args[at])
            key += array.dtype, array.ndim
        return tuple(key)

    def _specialised(self, args: tuple[Any, ...]) -> Specialisation:
        if tracing.active() is not None:
            raise SyntaxError(f"a kernel cannot call the kernel {self._func.function.__name__!r}. Make that a ti.func.")
        return specialised(self._func, self._parameters, args)

    def _compile(self, args: tuple[Any, ...]) -> Callable[..., Any]:
        launchable, adapted = self._specialised(args)
        launcher = adapted(aliasing_launcher(launchable, session.current().launcher))
        objects: list[Any] = []
        key, containers = self._key(args, objects), (container.name for container in launchable.program.arguments)
        self._launchers.add(key, launcher, containers, objects)
        session.current().caches.add(self._launchers)
        return launcher

    def to_sdfg(self, *args: Any, **kwargs: Any) -> SDFG:
        """The graph of the kernel for these arguments. Its arrays are the fields and arrays that it uses."""
        from dataflow.sdfg.from_ir.graph import from_ir

        launchable, _ = self._specialised(self._by_position(args, kwargs))
        return from_ir(launchable.program, launchable.positional)

    grad = DIFFERENTIATION


class _BoundKernel:
    __slots__ = ("instance", "kernel")

    def __init__(self, kernel: Kernel, instance: object) -> None:
        self.kernel, self.instance = kernel, instance

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.kernel(self.instance, *args, **kwargs)

    def to_sdfg(self, *args: Any, **kwargs: Any) -> SDFG:
        return self.kernel.to_sdfg(self.instance, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.kernel, name)


def kernel(function: Callable[..., Any]) -> Kernel:
    """Compile a function. Its outermost loops are parallel."""
    return Kernel(function)


def func(function: Callable[..., Any]) -> Func:
    """A function for kernels to call."""
    return Func(function)


def pyfunc(function: Callable[..., Any]) -> Func:
    """A function for both kernels and Python to call."""
    return Func(function, in_python_too=True)


def data_oriented(cls: type) -> type:
    """Mark a class whose methods are kernels. They are compiled for each instance, whose attributes are constants."""
    return cls
