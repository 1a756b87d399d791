"""C that a user wrote, as functions that the C compiler inlines where a program calls them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from codegen.c_operations import c_type, string_literal
from codegen.expr import DType
from codegen.sources import source_text

MARK = "/* The users' own C. */"
"""A program has this line if it has any."""
_ERROR = re.compile(r"^\[(.+)\]:(\d+):(?:\d+:)? (?:fatal )?error: (.*)$", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Passage:
    """Some C, and what error messages call it."""

    title: str
    text: str

    def __str__(self) -> str:
        return f"#line 1 {string_literal(f'[{self.title}]')}\n{self.text}\n"


@dataclass(frozen=True, slots=True)
class CFunction:
    """Its parameters are values, then pointers, each with a name and a type."""

    values: tuple[tuple[str, DType], ...]
    pointers: tuple[tuple[str, DType, bool], ...]
    """The flag says whether it may write there."""
    body: Passage
    before: str = ""
    after: str = ""
    """Generated C around the body."""
    declarations: tuple[Passage, ...] = ()
    """What stands outside any function. Functions that have the same text share it, here and in the next three."""
    state: tuple[Passage, ...] = ()
    """The members of `*__state`."""
    on_load: tuple[Passage, ...] = ()
    on_unload: tuple[Passage, ...] = ()

    def signature(self, name: str, with_names: bool = True) -> str:
        types = [(own, f"{c_type(dtype)} ") for own, dtype in self.values]
        types += [(own, f"{'const ' * (not writes)}{c_type(dtype)} *") for own, dtype, writes in self.pointers]
        parameters = ", ".join((kind + own * with_names).strip() for own, kind in types)
        return f"static inline void {name}({parameters or 'void'})"


def name_of(position: int) -> str:
    return f"df_tasklet_{position}"


def _once(groups: Iterable[Sequence[Passage]]) -> list[str]:
    first: dict[str, Passage] = {}
    for passage in (passage for group in groups for passage in group):
        first.setdefault(passage.text, passage)
    return list(map(str, first.values()))


def definitions(functions: Sequence[CFunction]) -> str:
    """The end of a program that calls these."""
    parts = [f"{MARK}\n", source_text("tasklet.h"), *_once(one.declarations for one in functions)]
    if fields := _once(one.state for one in functions):
        parts += "static struct {\n", *fields, "} df_state, *const __state = &df_state;\n"
    for event, passages in (
        ("constructor", _once(one.on_load for one in functions)),
        ("destructor", _once(one.on_unload for one in functions)[::-1]),
    ):
        if passages:
            blocks = "".join(f"{{\n{passage}}}\n" for passage in passages)
            parts.append(f"__attribute__(({event})) static void df_{event}(void) {{\n{blocks}}}\n")
    for position, one in enumerate(functions):
        head = Passage(f"the connectors of {one.body.title}", f"{one.signature(name_of(position))} {{ {one.before}")
        parts.append(f"{head}{{\n{one.body};}}\n{one.after}\n}}\n")
    return "".join(parts)


def complaint(source: str, messages: str) -> str | None:
    """The compiler's first error, if that is in the users' C: where it is, what it says, and that line."""
    if (found := _ERROR.search(messages)) is None:
        return None
    title, number, problem = found.groups()
    passages = source.split(str(Passage(title, "")).removesuffix("\n"))[1:]
    lines = {
        "".join(text.split("#line 1 ")[0].splitlines()[int(number) - 1 : int(number)]).strip() for text in passages
    }
    quoted = f"    {lines.pop()}\n" if len(lines) == 1 else ""  # tasklets may share a name
    return f"{title}, line {number}: {problem}\n{quoted}It is compiled as C11, not as C++."
