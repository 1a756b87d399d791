"""Attributes of a graph's parts, and the Python text that tasklets and transitions hold."""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from dataflow.dtypes import Language

__all__ = ["CodeBlock", "CodeProperty"]

T = TypeVar("T")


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


class CodeBlock:
    """Source text. It is parsed when the graph is compiled, and never run by Python."""

    def __init__(self, code: Any, language: Language = Language.Python) -> None:
        if isinstance(code, CodeBlock):
            code, language = code.as_string, code.language
        self.as_string: str = textwrap.dedent(str(code)).strip()
        self.language: Language = language

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str | CodeBlock) and self.as_string == str(other)

    def __hash__(self) -> int:
        return hash(self.as_string)

    def __str__(self) -> str:
        return self.as_string

    def __repr__(self) -> str:
        return f"CodeBlock({self.as_string!r})"


class CodeProperty:
    """The older way to make a `CodeBlock`."""

    @staticmethod
    def from_string(string: Any, language: Language = Language.Python) -> CodeBlock:
        return CodeBlock(string, language)
