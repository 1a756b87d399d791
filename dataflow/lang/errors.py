"""The exceptions of the kernel language, under Taichi's names."""

from functools import cache
from typing import Any

from dataflow.compiler.python.source import PlacedError
from dataflow.compiler.python.typed import CodeError


class TaichiCompilationError(Exception):
    """A mistake in a kernel. The message starts with the line."""


class TaichiSyntaxError(TaichiCompilationError, SyntaxError):
    """A kernel does something that the language does not have."""


class KernelDefError(TaichiSyntaxError):
    """A kernel's parameters are not declared as they must be."""


class TaichiAssertionError(AssertionError, RuntimeError):
    """An `assert` in a kernel failed."""


@cache
def _also(kind: type[Exception]) -> type[Exception]:
    return type(kind.__name__, (TaichiCompilationError, kind), {"__str__": Exception.__str__})


def for_user(error: CodeError) -> Exception:
    """What Python raised while compiling, such as a NameError, can still be caught as that."""
    cause = error.__cause__ if isinstance(error, PlacedError) else None
    builtin: Any = next(kind for kind in type(cause).__mro__ if kind.__module__ == "builtins")
    if not issubclass(builtin, Exception) or builtin in (Exception, SyntaxError) or issubclass(builtin, UnicodeError):
        return TaichiSyntaxError(str(error))
    return _also(builtin)(str(error))
