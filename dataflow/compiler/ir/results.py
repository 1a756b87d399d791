"""The names of what a program returns."""

import re

from dataflow.compiler.ir.nodes import Allocate, Program
from dataflow.compiler.ir.traversal import walk

_RESULT = re.compile(r"__return(_\d+)?(?![^\W_])")


def is_result(container: str) -> bool:
    """True of `__return` and `__return_0`, but not of `__returned`."""
    return _RESULT.match(container) is not None


def result_name(container: str) -> str:
    """`__return`, or `__return_0` and so on. Containers that take turns at being one result add to its name."""
    found = _RESULT.match(container)
    assert found is not None, f"{container!r} is not named as a result"
    return found.group()


def slot_of(container: str) -> int:
    """Its position among the results."""
    return int(result_name(container).removeprefix("__return").lstrip("_") or 0)


def result_names(program: Program) -> tuple[str, ...]:
    """`__return`, or `__return_0` and so on. Those that the run allocates stand at the position of their number."""
    names = {c.name for c in program.arguments if is_result(c.name)}
    late = {s.container.name for s in walk(program.body) if isinstance(s, Allocate) and s.container.role == "result"}
    names |= set(map(result_name, late))
    if late and names != {"__return"}:
        names = {f"__return_{n}" for n in range(1 + max(map(slot_of, names)))}
    return tuple(sorted(names, key=lambda name: (len(name), name)))
