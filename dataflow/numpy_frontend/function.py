"""The decorator: finds or makes the code for each call."""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np

from codegen.streams import FAMILIES
from dataflow.compiler.python.source import PlacedError, source_of
from dataflow.compiler.python.typed import CodeError
from dataflow.errors import Place
from dataflow.numpy_frontend.boundary.device import outlined
from dataflow.numpy_frontend.boundary.guards import Guard, Itself, Jitted, are_unchanged, fingerprint
from dataflow.numpy_frontend.boundary.inputs import groups_among, is_variable, kind_of, short_axes, with_spans
from dataflow.numpy_frontend.boundary.objects import MISSING, is_plain_class
from dataflow.numpy_frontend.boundary.results import Maker
from dataflow.numpy_frontend.core.numba_code import is_numbas, require_hints
from dataflow.numpy_frontend.core.trees import leaves_of, parts_of
from dataflow.numpy_frontend.families.members import is_sparse
from dataflow.numpy_frontend.python.outside import ChangesArgument, Path, hidden
from dataflow.numpy_frontend.recompilations import Recompilations
from dataflow.numpy_frontend.translation import Request, Translation, translated
from dataflow.numpy_frontend.versions import Version
from dataflow.runtime.build import compiled
from dataflow.runtime.layouts import share_memory
from dataflow.runtime.references import release_unused, when_gone
from dataflow.runtime.target import Target
from dataflow.targets import target_named

if TYPE_CHECKING:
    from dataflow.compiler.explanation import Explanation
    from dataflow.sdfg import SDFG

_Key = tuple[object, ...]
"""An entry for each argument, then the keywords."""

_MOST_CALLS = 256
_MOST_VERSIONS = 64


class UnsupportedError(NotImplementedError):
    """The function uses something that cannot be compiled to mean what it means in NumPy. Nothing has run."""


class _Shortcut(NamedTuple):
    """The fast path for a call with the very shapes and integers of an earlier one."""

    run: Callable[..., Any]
    passed: tuple[int, ...]
    integers: list[int]
    guards: list[Guard]
    captured: list[Any]
    pairs: list[tuple[int, int]]
    """The sources that must not share memory."""
    is_nested: bool
    make_result: Maker
    version: Version


def _key(value: Any, by_class: bool) -> object:
    if isinstance(value, np.ndarray):
        return type(value), value.dtype, value.shape, value.strides
    if by_class and is_plain_class(type(value)):
        return type(value)
    if is_sparse(value):
        return kind_of(value)
    if (parts := parts_of(value)) is not None:
        return type(value), tuple(value) if isinstance(value, dict) else (), *(_key(one, by_class) for one in parts)
    if type(value) in FAMILIES:
        return type(value)
    return type(value) if is_variable(value) and not isinstance(value, int | np.signedinteger) else fingerprint(value)


def _without_integers(key: _Key) -> _Key:
    return tuple([int if type(part) is int and is_variable(part) else part for part in key])


class JitFunction(Jitted):
    """A function that is compiled when it is called, once for each kind of arguments. See docs/jit.md."""

    _by_class = True
    """Whether one version serves all the objects of a class."""

    def __init__(self, function: Callable[..., Any], target: str = "cpu") -> None:
        if isinstance(function, Jitted) or is_numbas(function):
            function = getattr(function, "py_func", function)
        if isinstance(function, str | list | tuple) or is_numbas(function):
            raise TypeError("jit takes no signature: it compiles for the arguments of each call. Leave it out.")
        if not isinstance(function, FunctionType):
            raise TypeError(f"jit takes a function that is defined by def or lambda, not {type(function).__name__}")
        functools.update_wrapper(self, function)
        self.py_func, self._target = function, target_named(target)
        self._code, self._source = function.__code__, source_of(function)
        self._versions: dict[object, list[Version]] = {}
        self._shortcuts: dict[object, _Shortcut] = {}
        self._changed: frozenset[Path] = frozenset()
        """Where the arguments have lists and dicts that the function changes."""
        self._recompilations = Recompilations(function.__name__)

    def __repr__(self) -> str:
        return f"<jit {self.py_func.__qualname__}{inspect.signature(self.py_func)}>"

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By name, as functions are: its own if it has replaced the plain function, or else that function's."""
        is_named = self.py_func.__globals__.get(self.py_func.__qualname__) is self
        return self.py_func.__qualname__ if is_named else (JitFunction, (self.py_func, self._target.name))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        whole = None
        if self._changed:
            args, kwargs = hidden(whole := (args, kwargs), self._changed)
        given = (*args, *kwargs.values()) if kwargs else args
        key = (
            *[
                (one.dtype, one.shape, one.strides) if (kind := type(one)) is np.ndarray
                else one if kind is int else kind if kind is float else _key(one, self._by_class)
                for one in given
            ],
            *kwargs,
        )  # fmt: skip
        shortcut = self._shortcuts.get(key) or self._with_other_integers(key, given)
        if shortcut is None or not are_unchanged(shortcut.guards):
            return self._slow_call(key, args, kwargs, whole)
        run, passed, integers, _, captured, pairs, is_nested, make_result, version = shortcut
        sources = [*leaves_of(given), *captured] if is_nested else [*given, *captured]
        if (reach := version.translation.reach) is not None:
            if (found := version.integers_in_objects(sources, given, reach)) is None:
                return self._slow_call(key, args, kwargs, whole)
            integers = found
        for a, b in pairs:
            left, right = sources[a], sources[b]
            if (left is right or left.base is not None or right.base is not None) and share_memory(left, right):
                return self._slow_call(None, args, kwargs, whole)
        if reach is not None or version.translation.calls:
            return version.call(sources, integers, given)
        return make_result(run(*[sources[at] for at in passed], *integers), sources)

    def _with_other_integers(self, key: _Key, given: tuple[Any, ...]) -> _Shortcut | None:
        """The shortcut of the last call that differed only in its integers, such as the number of a time step."""
        if (like := self._shortcuts.get(_without_integers(key))) is None or not are_unchanged(like.guards):
            return None
        sources = like.version.sources_for(leaves_of(given) if like.is_nested else given, given)
        if (integers := like.version.integers_for(sources)) is None:
            return None
        return self._remembered(key, like._replace(integers=integers))

    def _remembered(self, key: _Key, shortcut: _Shortcut) -> _Shortcut:
        if len(self._shortcuts) >= _MOST_CALLS:
            self._shortcuts.clear()
        self._shortcuts[key] = self._shortcuts[_without_integers(key)] = shortcut
        return shortcut

    def _slow_call(self, key: _Key | None, args: tuple[Any, ...], kwargs: dict[str, Any], whole: Any) -> Any:
        """`whole` has the arguments and keywords as they were given, if some are hidden."""
        try:
            return self._first_call(key, args, kwargs)
        except ChangesArgument as change:
            self._changed |= {change.path}
        args, kwargs = whole or (args, kwargs)
        return self(*args, **kwargs)

    def _first_call(self, key: _Key | None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._target.has_own_memory and (call := outlined(args, kwargs)):
            return call(self)
        version, sources, integers, pairs = self._version_for(self._request(args, kwargs))
        translation = version.translation
        if key is not None and pairs is not None:
            is_nested = any(parts_of(one) is not None for one in (*args, *kwargs.values()))
            shortcut = _Shortcut(
                version.run, translation.passed, integers, translation.guards, translation.captured, pairs, is_nested,
                translation.make_result, version,
            )  # fmt: skip
            self._remembered(key, shortcut)
        return version.call(sources, integers, (*args, *kwargs.values()))

    def _request(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Request:
        """The source is as it was when the function was decorated, since its file may have been edited."""
        source = self._source if self.py_func.__code__ is self._code else ""
        return Request(self.py_func, source, args, kwargs)

    def _version_for(self, request: Request) -> tuple[Version, list[Any], list[int], list[tuple[int, int]] | None]:
        """The version, its sources and integers, and the pairs of sources that must stay apart (None if some meet)."""
        try:
            version, sources, integers = self._found(request := replace(request, by_class=self._by_class))
            arrays = [at for at, one in enumerate(sources) if isinstance(one, np.ndarray)]
            written = version.translation.written
            pairs = [(a, b) for a in arrays for b in arrays if a < b and not written.isdisjoint((a, b))]
            if not any(share_memory(sources[a], sources[b]) for a, b in pairs):
                return version, sources, integers, pairs
            captured = sources[len(sources) - len(version.translation.captured) :]
            steps = reach.steps if (reach := version.translation.reach) else {}
            sharing = replace(request, groups=groups_among(sources), captured=captured, steps=steps)
            sharing = replace(sharing, changing=version.translation.changing)  # so that it has the same sources
            return *self._found(sharing), None
        except CodeError as error:
            raise self._for_user(error) from None

    def _found(self, request: Request) -> tuple[Version, list[Any], list[int]]:
        given = tuple(request.args), dict(request.kwargs)
        leaves = list(leaves_of(given))
        kind = kind_of(given, self._by_class), short_axes(leaves), request.groups, tuple(request.steps.items())
        for version in (versions := self._versions.get(kind, [])):
            if are_unchanged(version.translation.guards):
                sources = with_spans(version.sources_for(leaves, request.given), request.groups)
                if (integers := version.integers_for(sources)) is not None:
                    return version, sources, integers
        if versions:
            last = versions[0]
            self._recompilations.note(last.translation, last.sources_for(leaves, request.given), self._by_class)
        elif not request.groups:
            self._recompilations.note_arguments(request, leaves)
        if self._by_class and not request.groups:
            request = replace(request, changing=frozenset(self._recompilations.changing))
        request = replace(request, on_device=self._target.has_own_memory)
        translation = request.translation()
        build = functools.partial(_compiled, translation, self._target)
        version = Version(translation, build, self._by_class)
        self._forget_with(leaves, kind)
        self._versions[kind] = [version, *versions[: _MOST_VERSIONS - 1]]
        if len(self._versions) > _MOST_VERSIONS:
            self._versions.pop(next(iter(self._versions)), None)
        sources = with_spans(version.sources_for(leaves, request.given), request.groups)
        self._forget_with_objects(version, sources, kind)
        example = version.translation.assumptions.example
        return version, sources, [example[name] for name in version.translation.integers]

    def _forget_with(self, leaves: Sequence[Any], kind: object) -> None:
        """The code for an object, such as `self`, holds that object's arrays. So it goes when the object does."""
        release_unused()
        for leaf in leaves if kind not in self._versions else ():
            one = leaf.__self__ if isinstance(leaf, MethodType) else leaf
            if not isinstance(one, np.ndarray | type | ModuleType) and isinstance(
                kind_of(one, self._by_class and one is leaf), Itself
            ):
                when_gone(one, _forget, weakref.ref(self), kind)

    def _forget_with_objects(self, version: Version, sources: Sequence[Any], kind: object) -> None:
        """Likewise for a version that serves only one object of a class, or one function in an attribute."""
        if (reach := version.translation.reach) is not None:
            pinned = [at for at in reach.objects if id(sources[at]) in reach.fixed]
            for at in (*pinned, *(at for at, one in reach.kinds.items() if isinstance(one, Itself))):
                if sources[at] is not MISSING:
                    when_gone(sources[at], _forget, weakref.ref(self), kind, weakref.ref(version))

    def _for_user(self, error: CodeError) -> Exception:
        """What NumPy or Python would raise keeps its type."""
        if not isinstance(error, PlacedError):
            code = self.py_func.__code__
            return UnsupportedError(f"{Place(code.co_filename, code.co_firstlineno)}: {error}")
        if isinstance(cause := error.__cause__, CodeError):
            return UnsupportedError(str(error))
        if isinstance(cause, np.exceptions.AxisError):
            return np.exceptions.AxisError(str(error))
        kind = next(kind for kind in type(cause).__mro__ if kind.__module__ in ("builtins", "numpy.linalg"))
        found: Exception = kind(str(error))
        return found.with_traceback(getattr(cause, "__traceback__", None))

    def to_sdfg(self, /, *args: Any, **kwargs: Any) -> SDFG:
        """The graph for arguments like these. Nothing runs. What it returns are copies, never views."""
        from dataflow.sdfg.from_ir.graph import from_ir

        try:
            translation = translated(replace(self._request(args, kwargs), as_graph=True))
        except CodeError as error:
            raise self._for_user(error) from None
        return from_ir(translation.program, translation.parameters)

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """What the optimiser does with the function for arguments like these, and what it does not. Nothing runs."""
        from dataflow.compiler import pipeline

        try:
            version, *_ = self._version_for(self._request(*hidden((args, kwargs), self._changed)))
        except ChangesArgument as change:
            self._changed |= {change.path}
            return self.explain(*args, **kwargs)
        return pipeline.explain(pipeline.make_safe(version.translation.program))


def _compiled(translation: Translation, target: Target) -> Callable[..., Any]:
    return compiled(translation.program, translation.positional, target=target, contract="sums")


def _forget(owner: weakref.ref[JitFunction], kind: object, only: weakref.ref[Version] | None = None) -> None:
    if (function := owner()) is not None:
        gone = function._versions.pop(kind, [])
        if only is not None:
            gone, function._versions[kind] = (
                [one for one in gone if one is only()],
                [one for one in gone if one is not only()],
            )
        for key, shortcut in function._shortcuts.copy().items():
            if any(shortcut.version is version for version in gone):
                function._shortcuts.pop(key, None)


@overload
def jit(function: Callable[..., Any], /, *, target: str = "cpu", **hints: Any) -> JitFunction: ...
@overload
def jit(*, target: str = "cpu", **hints: Any) -> Callable[[Callable[..., Any]], JitFunction]: ...
def jit(function: Callable[..., Any] | None = None, /, *, target: str = "cpu", **hints: Any) -> Any:
    """Compile a function that is written with NumPy, as it is. Use it as `@jit`, `@jit(target="cuda")` or `jit(f)`."""
    require_hints(hints)
    return functools.partial(JitFunction, target=target) if function is None else JitFunction(function, target)
