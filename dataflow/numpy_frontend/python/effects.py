"""What is known of the functions that compiled code leaves to Python: what they touch, and what they return."""

import inspect
import sys
import time
from typing import Any

import numpy as np

from codegen.expr import BOOL, COMPLEX128, FLOAT64, INT64
from dataflow.compiler.python.typed import Nature, Type
from dataflow.numpy_frontend.python.expected import AnObject, ANumber

REPORTING = frozenset((
    "matplotlib", "mpl_toolkits", "pylab", "seaborn", "plotly", "tqdm", "rich", "loguru", "tabulate", "imageio",
    "IPython", "logging", "warnings", "pprint", "time", "datetime",
))  # fmt: skip
"""Packages that only show or record what they are given."""
UNCOMPILED = REPORTING | {"pandas", "h5py", "PIL", "yaml", "click", "wandb", "sklearn", "networkx", "cv2"}
"""Packages whose functions are never taken for the user's own."""
REPORT = "an object of a reporting package"
"""The kind of a figure, a logger and the like."""

_QUIET = (print, str, repr, format, len, bool, int, float, complex, np.save, np.savez, np.savez_compressed, np.savetxt)
_GIVE_NONE = (
    "print save savez savez_compressed savetxt sleep warn debug info warning error critical exception log pprint"
)
_GIVE_TEXT = (
    "str repr format join ljust rjust center zfill upper lower title capitalize strip lstrip rstrip replace "
    "array2string array_str strftime"
)
_SEE_THE_FRAME = (locals, globals, vars, dir, eval, exec, super, breakpoint, sys._getframe, inspect.currentframe)
_CHANGE_MEANING = (id, setattr, delattr, np.seterrcall)

A_FLOAT, AN_INT, A_BOOL = (ANumber(Type(dtype, Nature.WEAK)) for dtype in (FLOAT64, INT64, BOOL))
TEXT = AnObject(kind=str)
NUMBERS: dict[Any, ANumber] = {
    float: A_FLOAT, int: AN_INT, bool: A_BOOL, complex: ANumber(Type(COMPLEX128, Nature.WEAK)),
}  # fmt: skip
_CLOCKS = ("time", "perf_counter", "monotonic", "process_time", "thread_time")
_TYPED = NUMBERS | {len: AN_INT, isinstance: A_BOOL, hasattr: A_BOOL, callable: A_BOOL}
_TYPED |= {getattr(time, name): A_FLOAT for name in _CLOCKS} | {getattr(time, f"{name}_ns"): AN_INT for name in _CLOCKS}


def is_among(function: Any, functions: Any) -> bool:
    return any(function is one for one in functions)


def package_of(function: Any) -> str:
    """For a method, that of its object's class."""
    owner = getattr(function, "__self__", None)
    home = function if owner is None or inspect.ismodule(owner) else owner
    home = home if inspect.isroutine(home) or isinstance(home, type) else type(home)
    return str(getattr(home, "__module__", "")).partition(".")[0]


def makes_text(function: Any) -> bool:
    return is_among(function, (str, repr, format)) or isinstance(getattr(function, "__self__", None), str)


def only_reads(function: Any) -> bool:
    return is_among(function, (*_QUIET, *_TYPED)) or makes_text(function) or package_of(function) in REPORTING


def result_of(function: Any) -> ANumber | AnObject | None:
    if is_among(function, _TYPED):
        return _TYPED[function]
    name, package = getattr(function, "__name__", ""), package_of(function)
    if name in _GIVE_NONE.split() and (is_among(function, _QUIET) or package in ("logging", "warnings", "time")):
        return None
    if name in _GIVE_TEXT.split() and (makes_text(function) or package in ("numpy", "time")):
        return TEXT
    return AnObject(kind=REPORT if package in REPORTING else None)


def may_be_left(function: Any, arguments: Any) -> bool:
    """False for what would mean something else if compiled code called it."""
    if function is np.seterr:  # compiled code never raises on floating-point errors
        return all(one in ("ignore", "warn", None) for one in arguments)
    if package_of(function) == "dataflow":
        return False
    return callable(function) and not is_among(function, (*_SEE_THE_FRAME, *_CHANGE_MEANING))
