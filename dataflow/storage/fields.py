"""Strict reading of JSON objects, with errors that say where in the file they are."""

from __future__ import annotations

import difflib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")

REQUIRED: Any = object()
_KINDS = {str: "text", bool: "true or false", int: "an integer", list: "a list", dict: "an object"}


class FileFormatError(ValueError):
    """A file is not a graph or a tensor that this version can read, or a graph cannot be written as one."""


def shown(value: Any) -> str:
    if isinstance(value, list | dict):
        return _KINDS[type(value)]
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 60 else text[:57] + "..."


def _hint(wrong: str, known: Iterable[str]) -> str:
    names = list(known)
    if len(names) <= 20:
        close = difflib.get_close_matches(wrong[:100], names, 1)
        return f" Did you mean {shown(close[0])}?" if close else f" Use one of: {', '.join(names)}." if names else ""
    return ""


def _as(kind: type, value: Any) -> Any:
    """To JSON, 1.0 and 1 are the same number, and some tools write the first."""
    return int(value) if kind is int and type(value) is float and value.is_integer() else value


class Fields:
    """One object of the file. Used with `with`, it refuses the keys that were not asked for.

    A key that is not understood may be a misspelt one that changes the result, so none is passed over.
    """

    def __init__(self, value: Any, where: str) -> None:
        self.where = where
        if type(value) is not dict:
            raise self.error(f"expected an object, but found {shown(value)}")
        self._values: dict[str, Any] = value
        self._asked: dict[str, None] = {}

    def __enter__(self) -> Fields:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is None and (unknown := self._values.keys() - self._asked.keys()):
            raise self.error(f"the key {shown(min(unknown))} is not known here.{_hint(min(unknown), self._asked)}")

    def error(self, message: str) -> FileFormatError:
        return FileFormatError(f"{self.where}: {message}" if self.where else message)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turns a constructor's complaint about its arguments into an error at this place in the file."""
        try:
            yield
        except FileFormatError:
            raise
        except (ValueError, TypeError, ArithmeticError) as error:
            raise self.error(str(error)) from None

    def get(self, key: str, kind: type, default: Any = REQUIRED) -> Any:
        """A key that is null counts as left out."""
        self._asked[key] = None
        value = _as(kind, self._values.get(key))
        if value is None:
            if default is REQUIRED:
                raise self.error(f'the key "{key}" is missing')
            return default
        if type(value) is not kind:
            raise self.error(f'"{key}" must be {_KINDS[kind]}, not {shown(value)}')
        return value

    def raw(self, key: str, default: Any = None) -> Any:
        """A value that may be of any kind."""
        self._asked[key] = None
        return default if self._values.get(key) is None else self._values[key]

    def names(self) -> list[str]:
        return list(self._values)

    def flag(self, key: str) -> bool:
        return bool(self.get(key, bool, False))

    def items(self, key: str, kind: type, default: Any = REQUIRED) -> Any:
        values = self.get(key, list, default)
        values = [_as(kind, value) for value in values] if isinstance(values, list) else values
        for value in values or ():
            if type(value) is not kind:
                raise self.error(f'each item of "{key}" must be {_KINDS[kind]}, not {shown(value)}')
        return values

    def choice(self, key: str, options: Mapping[str, T], default: Any = REQUIRED, what: str = "known") -> T:
        name = self.get(key, str, REQUIRED if default is REQUIRED else None)
        if name is not None and name not in options:
            raise self.error(f'"{key}" is {shown(name)}, which is not {what}.{_hint(name, options)}')
        chosen: T = default if name is None else options[name]
        return chosen

    def parsed(self, key: str, parse: Callable[[Any], T], default: Any = REQUIRED, many: bool = False) -> T:
        """Text, or with `many` a list of texts, as `parse` reads it."""
        absent = REQUIRED if default is REQUIRED else None
        text = self.items(key, str, absent) if many else self.get(key, str, absent)
        try:
            value: T = default if text is None else parse(text)
        except (ValueError, ArithmeticError) as error:
            raise self.error(f'"{key}": {error}') from None
        return value

    def child(self, key: str, inline: bool = False) -> Fields:
        """An object that may be left out, and is then empty. Errors name an `inline` one as they do its parent."""
        return Fields(self.get(key, dict, {}), self.where if inline else self._inside(key))

    def records(self, key: str) -> Iterator[Fields]:
        """The objects of a list that may be left out."""
        return (Fields(value, self._inside(f"{key}[{at}]")) for at, value in enumerate(self.get(key, list, ())))

    def children(self, key: str, named_by: str | None = None) -> Iterator[Fields]:
        """The objects of a list that may be left out. Each is checked for unknown keys when the next is asked for."""
        names: set[str] = set()
        for item in self.records(key):
            with item:
                if named_by is not None:
                    if (name := item.get(named_by, str)) in names:
                        raise item.error(f'an earlier item of "{key}" also has the {named_by} {shown(name)}')
                    names.add(name)
                    item.where = self._inside(f"{key}[{shown(name)}]")
                yield item

    def _inside(self, step: str) -> str:
        return f"{self.where}.{step}" if self.where else step
