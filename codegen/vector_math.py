"""Lets loops that call `exp`, `log`, `sin` and their kin be vectorised, where the C library has vector forms of them.

Equal arguments must give equal results, in a loop's vectors and in its remainder. So a program uses one form of each
function throughout: a vector form if it has a loop that gains by it, and otherwise the more accurate scalar one.
"""

from collections.abc import Collection

from codegen import loops
from codegen.c_operations import library_calls
from codegen.expr import Expr, Op, Var
from codegen.sources import source_text

LibraryCall = tuple[str, str]
"""A function of the C library, and the suffix for its type: "f" or nothing."""
_BINARY = {"pow", "hypot", "atan2"}
_FIRST_VECTORISED = {"exp", "log", "pow", "sin", "cos"}
"""glibc has had vector forms of these since 2.22, and of the others since 2.35. Clang uses only these."""


def find_vector_calls(block: loops.Block) -> set[LibraryCall]:
    """The functions that are called in a loop that the C compiler may vectorise."""
    values: list[Expr] = []
    for loop in loops.walk(block):
        if isinstance(loop, loops.For) and _may_be_vectorised(loop):
            values += (s.value for s in loops.walk(loop.body) if isinstance(s, loops.Declare | loops.Assign))
            values += (s.condition for s in loops.walk(loop.body) if isinstance(s, loops.If))
    found: set[LibraryCall] = set()
    while values:
        if isinstance(value := values.pop(), Op):
            found.update(library_calls(value))
            values += value.args
    return found


def declarations_for(calls: Collection[LibraryCall], in_vectors: Collection[LibraryCall] = ()) -> list[str]:
    """What must come before a program's helper functions. Most programs need nothing, and compile sooner for it."""
    declarations = [_declaration(*call, call in in_vectors) for call in sorted(calls)]
    return [source_text("library_math.h"), *declarations] if calls else []


def _declaration(function: str, suffix: str, in_vectors: bool) -> str:
    name, (c_type, lanes) = function + suffix, ("float", "4, 8, 16") if suffix else ("double", "2, 4, 8")
    signature = f"{name}, {c_type}, {'vv' if function in _BINARY else 'v'}"
    text = f"DF_SCALAR({signature})"
    if in_vectors:
        exists = "DF_GLIBC >= 22" if function in _FIRST_VECTORISED else "DF_GLIBC >= 35 && !defined __clang__"
        text = f"#if {exists}\nDF_VECTOR({signature}, {lanes})\n#else\n{text}\n#endif"
    return f"{text}\n#define {name} df_{name}"


def _may_be_vectorised(loop: loops.For) -> bool:
    """It has no check and no long inner loop, and does not plainly hand a value from one iteration to the next."""
    reads: set[Expr] = set()
    writes: set[Var | loops.Load] = set()
    for statement in loops.walk(loop.body):
        if not (
            statement.is_short if isinstance(statement, loops.For) else isinstance(statement, loops.SELF_CONTAINED)
        ):
            return False
        if isinstance(statement, loops.Declare):
            reads.add(statement.value)
        elif isinstance(statement, loops.Assign):
            writes.add(statement.target)
    inner = loops.declared_in(loop.body)

    def is_carried(target: Var | loops.Load) -> bool:
        if isinstance(target, Var):
            return target.name not in inner and target in reads
        return any(isinstance(one, loops.Load) and one.buffer == target.buffer and one != target for one in reads)

    return loop.independent or not any(map(is_carried, writes))
