"""Tasklets and nested graphs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from dataflow.attributes import Converted
from dataflow.compiler.algebra.parse import ExpressionError
from dataflow.dtypes import Language, ScheduleType
from dataflow.errors import Place
from dataflow.nodes.base import CodeNode, Connectors
from dataflow.properties import CodeBlock
from dataflow.symbolic import pystr_to_symbolic

if TYPE_CHECKING:
    from dataflow.sdfg.sdfg import SDFG

_DEPENDS_ON_TYPES = re.compile(r"[/.%\[]|\b(floor|ceil|ceiling|and|or|not)\b")


def _in_c(code: Any) -> CodeBlock:
    return CodeBlock(code or "", Language.CPP)


class Tasklet(CodeNode):
    """Code in Python or C that sees only its connectors and the graph's symbols.

    Only C has the rest: `code_global` stands outside any function, `code_init` runs when the program is loaded and
    `code_exit` when it is unloaded, and `state_fields` declare the members of `__state`.
    """

    noun = "tasklet"
    code = Converted(CodeBlock)
    code_global, code_init, code_exit = Converted(_in_c), Converted(_in_c), Converted(_in_c)

    def __init__(
        self,
        label: str,
        inputs: Connectors = None,
        outputs: Connectors = None,
        code: Any = "",
        language: Language = Language.Python,
        state_fields: Iterable[str] | None = None,
        code_global: Any = "",
        code_init: Any = "",
        code_exit: Any = "",
        location: Mapping[str, Any] | None = None,
        side_effects: bool | None = None,
        ignored_symbols: Iterable[str] | None = None,
        debuginfo: Place | None = None,
    ) -> None:
        super().__init__(label, inputs, outputs, debuginfo, location)
        self.code = CodeBlock(code, language)
        self.state_fields = list(state_fields or ())
        self.code_global, self.code_init, self.code_exit = code_global, code_init, code_exit
        self.side_effects = side_effects
        """Whether its C does something that is seen outside its outputs. With None, its text decides."""
        self.ignored_symbols = set(ignored_symbols or ())
        """Names in its C that do not mean the graph's symbols."""

    @property
    def language(self) -> Language:
        return self.code.language

    @property
    def free_symbols(self) -> set[str]:
        return self.code.get_free_symbols({*self.in_connectors, *self.out_connectors, *self.ignored_symbols})


class NestedSDFG(CodeNode):
    """A graph inside a state. Each connector is one of its containers, laid over the window on that edge."""

    noun = "nested graph"
    symbol_mapping = Converted(lambda given: {str(name): _mapped(value) for name, value in (given or {}).items()})
    schedule, no_inline, unique_name = ScheduleType.Default, False, ""

    def __init__(
        self,
        label: str,
        sdfg: SDFG,
        inputs: Connectors,
        outputs: Connectors,
        symbol_mapping: Mapping[Any, Any] | None = None,
        debuginfo: Place | None = None,
    ) -> None:
        super().__init__(label, inputs, outputs, debuginfo)
        self.sdfg = sdfg
        self.symbol_mapping = symbol_mapping

    @property
    def free_symbols(self) -> set[str]:
        mapping = {name: name for name in self.sdfg.free_symbols} | self.symbol_mapping
        return set().union(*(CodeBlock(value).get_free_symbols() for value in mapping.values()))

    def used_symbols(self, all_symbols: bool) -> set[str]:
        return self.free_symbols


def _mapped(value: Any) -> Any:
    """A symbol's value as sympy, unless that would change what the text means."""
    if isinstance(value, complex) or (isinstance(value, str) and _DEPENDS_ON_TYPES.search(value)):
        return value
    try:
        return pystr_to_symbolic(value)
    except ExpressionError:  # it may still be Python, such as a conditional expression
        return value
