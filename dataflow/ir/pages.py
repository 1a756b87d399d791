"""The physical form of a container of which only some blocks have memory."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Pages:
    """How to find an element's block."""
