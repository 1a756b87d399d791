"""What code that was written for Numba names. Numba is never imported: its objects are known by their modules."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from codegen.c_operations import C_TYPES

HINTS = ("nopython", "cache", "fastmath", "parallel", "nogil", "boundscheck", "inline", "forceobj", "looplift", "debug")
"""The options of Numba's decorator that cannot change what the plain function gives."""

_FUNCTIONS: dict[str, Any] = {"prange": range, "pndindex": np.ndindex, "literal_unroll": itertools.chain}


def require_hints(options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        if name not in HINTS and (name, value) != ("error_model", "python"):
            raise TypeError(f"jit has no option {name}={value!r}. It takes target, and as hints {', '.join(HINTS)}.")


def _is_in_numba(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).partition(".")[0] == "numba"


def is_numbas(value: Any) -> bool:
    """An instance of one of Numba's classes, such as a compiled function."""
    return _is_in_numba(type(value))


def is_numbas_decorator(value: Any) -> bool:
    return _is_in_numba(value) and getattr(value, "__name__", "") in ("jit", "njit")


def scalar_type(kind: Any) -> Any:
    """NumPy's for one of Numba's. None for any other type, such as that of an array."""
    return np.dtype(name).type if isinstance(name := getattr(kind, "name", None), str) and name in C_TYPES else None


def without_numba(value: Any) -> Any:
    """`range` for `prange`, NumPy's type for Numba's, and so on. Any other value stays."""
    if is_numbas(value):
        return scalar_type(value) or value
    is_named = callable(value) and _is_in_numba(value)
    return _FUNCTIONS.get(getattr(value, "__name__", ""), value) if is_named else value
