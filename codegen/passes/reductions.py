"""Finds what a loop only reduces into, for the passes that reorder or relocate such updates."""

from __future__ import annotations

from collections import Counter

from codegen.expr import Var
from codegen.loops import Assign, For, Parallel, declared_in, names_in, walk


def reductions_in(loop: For | Parallel) -> dict[str, list[Assign]]:
    """By name, the updates of each variable or buffer from outside that the loop reduces into and never reads."""
    statements = list(walk((loop,)))
    updates: dict[str, list[Assign]] = {}
    for s in statements:
        if isinstance(s, Assign) and s.reduction:
            updates.setdefault(s.target.name if isinstance(s.target, Var) else s.target.buffer.name, []).append(s)
    if not updates:
        return {}
    inner, uses = declared_in((loop,)), Counter(item.name for s in statements for item in names_in(s))
    uses.subtract(shared.buffer.name for s in statements if isinstance(s, Parallel) for shared in s.shared)
    return {name: found for name, found in updates.items() if uses[name] == len(found) and name not in inner}
