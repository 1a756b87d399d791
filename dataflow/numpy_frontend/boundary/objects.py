"""The caller's objects: which are compiled for by class, and how each call finds the values in their attributes.

Such values are further sources of the call, like its arguments. Each is one `Step` away from an earlier source.
"""

import abc
import argparse
import sys
import typing
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from types import CellType, MemberDescriptorType, SimpleNamespace
from typing import Any, NamedTuple

from dataflow.numpy_frontend.boundary.guards import Itself
from dataflow.numpy_frontend.core.trees import parts_of
from dataflow.numpy_frontend.python.effects import UNCOMPILED
from dataflow.numpy_frontend.python.outside import Changed


class _Missing:
    __slots__ = ()


MISSING: Any = _Missing()
"""The value of an attribute or a global that does not exist."""

_PLAIN_BASES = (
    object, SimpleNamespace, *argparse.Namespace.__mro__, abc.ABC, typing.Generic, typing.Protocol,
)  # fmt: skip
_LIBRARIES = ("numpy", "scipy", "sympy", "dataflow", "numba", *UNCOMPILED)
_HEAP_TYPE = 1 << 9


def _is_users_class(cls: type) -> bool:
    package = str(cls.__module__).partition(".")[0]
    if package in _LIBRARIES or not cls.__flags__ & _HEAP_TYPE or "__getattribute__" in vars(cls):
        return False
    # A class that was made by `exec` or `make_dataclass` claims a module of Python's that does not have it.
    return package not in sys.stdlib_module_names or (
        package in ("builtins", "types", "abc") and not hasattr(sys.modules[package], cls.__name__)
    )


def _is_plain_class(cls: type) -> bool:
    """Whether an object of the class is no more than its attributes, with methods that the user has written."""
    is_foreign = any(hasattr(cls, name) for name in ("__sdfg__", "__cuda_array_interface__", "__dlpack__"))
    bases = cls.__mro__
    return cls is not object and not is_foreign and all(one in _PLAIN_BASES or _is_users_class(one) for one in bases)


is_plain_class: Callable[[type], bool] = lru_cache(maxsize=256)(_is_plain_class)


def class_attribute(classes: Sequence[type], name: str) -> tuple[type | None, Any]:
    """The first of the classes that defines it, and what it holds."""
    return next(((cls, vars(cls)[name]) for cls in classes if name in vars(cls)), (None, MISSING))


def read(owner: Any, key: Any) -> Any:
    """What is stored in an object, a class, a cell or a container. None of the user's code runs."""
    if (kind := type(owner)) is dict:
        return owner.get(key, MISSING)
    if type(key) is int:
        return owner[key]
    if (found := getattr(owner, "__dict__", {}).get(key, MISSING) if kind.__dictoffset__ else MISSING) is not MISSING:
        return found
    try:
        if kind is CellType:
            return owner.cell_contents
        return slot.__get__(owner) if (slot := _slot(kind, key)) else MISSING
    except (AttributeError, ValueError):
        return MISSING


def _is_in_dict(owner: Any, key: Any) -> bool:
    return bool(type(owner).__dictoffset__) and isinstance(key, str) and not _slot(type(owner), key)


def _slot(cls: type, name: str) -> Any:
    return found if type(found := getattr(cls, name, None)) is MemberDescriptorType else None


def writer_for(cls: type, name: Any) -> Callable[[Any, Any], None]:
    """The opposite of `read`. It takes an owner of that class, and the value."""
    if cls in (dict, list):
        return lambda owner, value: owner.__setitem__(name, value)
    if cls is CellType:
        return lambda owner, value: setattr(owner, "cell_contents", value)
    if issubclass(cls, type):
        return lambda owner, value: type.__setattr__(owner, name, value)
    if slot := _slot(cls, name):
        return lambda owner, value: slot.__set__(owner, value)
    return lambda owner, value: owner.__dict__.__setitem__(name, value)


ARGUMENTS = -1
"""The owner of a `Step` whose key is a position in `containers_among`."""


def containers_among(given: Any) -> Iterator[Any]:
    """The lists and dicts in a call's arguments."""
    if type(given) in (list, dict, Changed):
        yield given.container if type(given) is Changed else given
    for part in parts_of(given) or ():
        yield from containers_among(part)


class Step(NamedTuple):
    owner: int
    """Its position among the sources, or `ARGUMENTS`."""
    key: Hashable
    name: str
    is_constant: bool
    """Whether the code is compiled for the very value, and not just for its kind."""
    is_changed: bool = False
    """Whether it is a list or a dict that the code has Python change, so that only its type counts."""


@dataclass
class Reach:
    """What the code reads beyond its arguments, and what it has counted on there."""

    steps: dict[int, Step] = field(default_factory=dict)
    """By the position of the source that each gives."""
    kinds: dict[int, object] = field(default_factory=dict)
    objects: list[int] = field(default_factory=list)
    """The sources of which it matters whether they are one and the same."""
    fixed: dict[int, Itself] = field(default_factory=dict)
    """The objects that the code knows by identity, by `id`."""
    aliasing: list[object] = field(default_factory=list)
    assigns: bool = False
    _containers: list[tuple[int, Any]] = field(default_factory=list)
    _reads: list[tuple[int, int, Hashable, bool]] = field(default_factory=list)

    def finish(self, sources: Sequence[Any]) -> None:
        """Once all steps are known."""
        self.aliasing = self.aliasing_in(sources)
        for at, (owner, key, *_) in self.steps.items():
            if owner == ARGUMENTS:
                self._containers.append((at, key))
            else:
                self._reads.append((at, owner, key, _is_in_dict(sources[owner], key)))

    def aliasing_in(self, sources: Sequence[Any]) -> list[object]:
        """Equal for calls in which the same ones among the objects are one and the same."""
        first: dict[int, int] = {}
        return [
            Itself(sources[at]) if (address := id(sources[at])) in self.fixed else first.setdefault(address, at)
            for at in self.objects
        ]

    def fill(self, sources: list[Any], given: Sequence[Any]) -> None:
        """Reads the values for one call. One whose owner is not of the kind compiled for may come out `MISSING`."""
        if self._containers:
            containers = list(containers_among(given))
            for at, position in self._containers:
                sources[at] = containers[position]
        for at, owner, key, is_in_dict in self._reads:
            try:
                sources[at] = sources[owner].__dict__.get(key, MISSING) if is_in_dict else read(sources[owner], key)
            except (LookupError, TypeError, AttributeError):
                sources[at] = MISSING


class Made(list[Any]):
    """The program's results, and what has been built from them, so that what is named twice is built once."""

    def __init__(self, results: Iterable[Any] = ()) -> None:
        super().__init__(results)
        self.built: dict[object, Any] = {}
        self.objects: dict[int, Any] = {}
        """The new ones, by the number of their `Instance`."""
        self.assigned: list[tuple[Any, str, Any]] = []
        """Each owner, attribute and value."""


@dataclass
class Run:
    """One call of compiled code that works on objects. See `snapshots.py`."""

    sources: Sequence[Any]
    reach: Reach
    writers: Sequence[Callable[..., Made]]
    latest: Made = field(default_factory=Made)
    """What the last snapshot has made."""
    lent: dict[int, Any] = field(default_factory=dict)
    """The objects of the code's own that Python has been given, and that stay the same from then on."""
    is_current: bool = False
    """Whether the objects are as the code sees them."""


running: ContextVar[Run] = ContextVar("running")
