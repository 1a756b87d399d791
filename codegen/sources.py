"""The C that ships with the package."""

from __future__ import annotations

from functools import cache
from pathlib import Path

ENTRY_POINT = "dataflow_run"
"""The function that every program exports."""


@cache
def source_file(name: str) -> str:
    return (Path(__file__).parent / name).read_text(encoding="utf-8")
