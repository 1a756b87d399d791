"""How the parts of a graph guard their attributes: values are converted, and misspelt names are refused."""

import difflib
import sys
from collections.abc import Callable
from enum import Enum
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

T = TypeVar("T")
E = TypeVar("E", bound=Enum)


class Converted(Generic[T]):
    """An attribute that converts whatever is assigned to it. Reading it is a plain look-up."""

    def __init__(self, convert: Callable[[Any], T]) -> None:
        self.convert = convert

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, instance: object, value: Any) -> None:
        instance.__dict__[self.name] = self.convert(value)

    if TYPE_CHECKING:

        def __get__(self, instance: object, owner: type) -> T: ...


def member_of(kind: type[E]) -> Callable[[Any], E]:
    """A conversion that takes only members of an enumeration, and None for the first."""

    def checked(value: Any) -> E:
        if value is not None and not isinstance(value, kind):
            raise TypeError(f"{value!r} is no {kind.__name__}. Write one such as {next(iter(kind))}.")
        return value or next(iter(kind))

    return checked


def _is_ours(module: str | None) -> bool:
    return str(module).startswith("dataflow.")


class Strict:
    """Refuses to be given an attribute that it does not have, since a misspelt one would be ignored.

    The library's own code may add attributes. Private names are free, and so are the subclasses that users define.
    Scripts for DaCe also assign `_x` when they mean `x`, and get that.
    """

    _settable: ClassVar[set[str]] = set()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._settable = set()

    if not TYPE_CHECKING:  # a type checker would allow any name

        def __setattr__(self, name, value):
            if name not in self._settable:
                by_user = _is_ours(type(self).__module__) and not _is_ours(sys._getframe(1).f_globals.get("__name__"))
                if not by_user or name in dir(self):
                    self._settable.add(name)
                elif not name.startswith("_"):
                    raise AttributeError(_unknown(self, name))
                elif name[1:] in dir(self):
                    name = name[1:]
            object.__setattr__(self, name, value)


def _unknown(owner: object, name: str) -> str:
    names = [one for one in dir(owner) if not one.startswith("_") and not callable(getattr(type(owner), one, None))]
    nearest = difflib.get_close_matches(name, names, 1)
    remedy = f"Did you mean {nearest[0]!r}?" if nearest else f"It has: {', '.join(names)}."
    return f"{type(owner).__name__} has no attribute {name!r} to set. {remedy}"
