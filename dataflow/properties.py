"""Python text that a graph holds: a tasklet's code, a transition's condition."""

from __future__ import annotations

import textwrap
from typing import Any

from dataflow.dtypes import Language

__all__ = ["CodeBlock", "CodeProperty"]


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
