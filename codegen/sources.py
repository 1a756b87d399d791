"""Reads the hand-written C in `c/`, and the CUDA headers in `cuda/`.

Each file compiles alone. But the cache's key is the text that the compiler gets, so a file's own `#include "..."` lines
are expanded here, and the compiler is never told where the package lies.
"""

import re
from functools import cache
from pathlib import Path

ENTRY_POINT = "dataflow_run"
"""The function that every program exports."""
_DIRECTIVE = re.compile(r'^#(?:include "(.+)"|pragma once)\n+', re.MULTILINE)


@cache
def source_text(*names: str) -> str:
    """Some files as one text, with what they include put in place. No file appears twice."""
    seen: set[str] = set()

    def expanded(name: str | None) -> str:
        if name is None or name in seen:
            return ""
        seen.add(name)
        path = Path(__file__).parent / ("cuda" if name.endswith(".cuh") else "c") / name
        return _DIRECTIVE.sub(lambda found: expanded(found[1]), path.read_text(encoding="utf-8"))

    return "".join(map(expanded, names))


@cache
def enum_values(file: str) -> dict[str, int]:
    """The members of a file's enums, so that Python need not repeat them. They must be plain numbers."""
    values = {}
    for members in re.findall(r"^enum \{(.*?)\}", source_text(file), re.MULTILINE | re.DOTALL):
        value = -1
        for name, given in re.findall(r"(\w+)(?: = ([^,\s]+))?", members):
            values[name] = value = int(given, 0) if given else value + 1
    return values


@cache
def struct_fields(file: str) -> dict[str, list[str]]:
    """The fields, in order, of those of a file's structs that hold nothing but 64-bit integers."""
    found = re.findall(r"^typedef struct \{ int64_t ([\w, ]+); \} (\w+);", source_text(file), re.MULTILINE)
    return {name: fields.split(", ") for fields, name in found}
