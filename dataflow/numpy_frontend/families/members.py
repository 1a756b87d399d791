"""Which of NumPy's and SciPy's functions may be tried on examples: those that do nothing but compute."""

import gc
import sys
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

_PACKAGES = ("numpy", "scipy")
_IMPURE_MODULES = (
    "numpy.random", "numpy.testing", "numpy.ctypeslib", "numpy.f2py", "numpy.ma.", "numpy.matlib", "numpy.lib.npyio",
    "numpy.lib.format", "scipy.io", "scipy.datasets", "scipy.stats._qmc", "scipy.stats._sampling",
)  # fmt: skip
_FILES = "load loadtxt genfromtxt fromfile fromregex memmap save savetxt savez savez_compressed tofile dump"
_SETTINGS = "seterr seterrcall setbufsize errstate printoptions info show_config show_runtime test use_solver"
_PLOTS = "dendrogram convex_hull_plot_2d delaunay_plot_2d voronoi_plot_2d"
_ADDRESSES = "as_strided shares_memory may_share_memory frombuffer from_dlpack byte_bounds setflags setfield"
_ITERATORS = "nditer nested_iters ndenumerate ndindex broadcast flatiter vectorize frompyfunc"
_EXCLUDED = frozenset(f"{_FILES} load_npz save_npz {_SETTINGS} {_PLOTS} {_ADDRESSES} {_ITERATORS}".split())
_SETTERS = ("set_", "register_", "skip_")


def module_of(function: Any) -> str:
    """Where a function or a class is defined. Also for a callable object, such as one of SciPy's distributions."""
    if type(function).__name__ in ("fortran", "SuperLU"):  # types of extension modules, which do not say
        return "scipy.linalg"
    if isinstance(function, np.ufunc):
        return getattr(function, "__module__", None) or "numpy"
    if (owner := getattr(function, "__self__", None)) is not None and not isinstance(owner, type(np)):
        return module_of(owner)
    return str(getattr(function, "__module__", None) or type(function).__module__)


def belongs(value: Any) -> bool:
    """Whether it is one of the libraries' functions, classes or objects, and only computes."""
    module = module_of(value)
    if isinstance(value, np.ufunc):
        return "O" not in value.types[0] if value.ntypes == 1 else True  # `frompyfunc` runs the user's code
    if module.partition(".")[0] not in _PACKAGES or f"{module}.".startswith(_IMPURE_MODULES):
        return False
    name = getattr(value, "__name__", None) or type(value).__name__
    return is_pure_method(name) and not name.startswith(_SETTERS)


def holds_foreign_code(value: Any) -> bool:
    """Whether it reaches a function or an object of neither Python nor the libraries, as a `LinearOperator` may."""
    seen, pending = {id(value)}, [value]
    for one in pending:
        if isinstance(one, FunctionType):  # its `__module__` may be that of a function which it wraps
            home, parts = one.__globals__.get("__name__"), [one.__closure__, one.__defaults__, one.__kwdefaults__]
            if home is None and one.__name__.startswith("_parse_args"):  # which scipy.stats makes with `exec`
                continue
        elif isinstance(one, type | ModuleType):
            home, parts = one.__module__ if isinstance(one, type) else one.__name__, []
        else:
            home, parts = module_of(type(one)), gc.get_referents(one)
        package = str(home).partition(".")[0]
        if package not in _PACKAGES and package not in sys.stdlib_module_names:
            return True
        new = {id(part): part for part in parts if id(part) not in seen}
        seen.update(new)
        pending += new.values()
    return False


def is_sparse(value: Any) -> bool:
    return str(type(value).__module__).startswith("scipy.sparse") and sys.modules["scipy.sparse"].issparse(value)


def is_pure_method(name: str) -> bool:
    return name not in _EXCLUDED


def is_library_object(value: Any) -> bool:
    """An instance of one of their classes, such as a sparse matrix or a spline. Not an array or a function."""
    kind = type(value)
    if not str(kind.__module__).startswith(("scipy.", "numpy.poly")) and kind not in (np.poly1d, np.matrix):
        return kind.__name__ == "SuperLU"
    return not isinstance(value, type | tuple) and belongs(kind)
