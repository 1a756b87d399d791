"""Work that generated code hands over whole: large copies, matrix products, factorisations and random draws.

A program asks for a routine by name when it first has work for one. So compiling never builds a routine or imports
SciPy, and a program whose arrays stay small never pays for either. A routine may decline; loops or NumPy then do
the work.
"""

import warnings
from functools import cache

from codegen import binding
from codegen.machine import host
from codegen.sources import source_text
from codegen.toolchain import CompilerError

_BLAS_TYPES = {"s": "float", "d": "double", "c": "float _Complex", "z": "double _Complex"}


def source(name: str) -> str:
    """The C of `copy_<bytes in an element>`, or of `<routine on numbers>_<BLAS's letter for the type>`."""
    kind, _, variant = name.partition("_")
    if kind == "copy":
        macros: dict[str, object] = {"ITEM": variant}
    else:
        macros = dict(host().routine_thresholds, ROUTINE=kind, LETTER=f'"{variant}"', NUMBER=_BLAS_TYPES[variant])
    file = "lapack.c" if kind in ("solve", "det", "cholesky") else f"{kind}.c"
    return "".join(f"#define {macro} {value}\n" for macro, value in macros.items()) + source_text(file)


@cache
def address(name: str) -> int:
    """Of a routine, or of a function of BLAS or LAPACK; 0 if it cannot be had. The C runtime calls this."""
    try:
        if name.startswith("draw_"):
            from codegen import draws  # most programs do without numpy.random

            return draws.address(name.removeprefix("draw_"))
        return binding.routine_address(source(name)) if "_" in name else _blas_function(name)
    except (CompilerError, ImportError) as error:
        instead = "Python draws" if name.startswith("draw_") else "slower loops stand in"
        warnings.warn(f"{name} is not available, so {instead}: {error}", RuntimeWarning, stacklevel=2)
        return 0


def _blas_function(name: str) -> int:
    from scipy.linalg import cython_blas, cython_lapack

    signature, found = capsule_contents(cython_blas.__pyx_capi__.get(name) or cython_lapack.__pyx_capi__[name])
    if ", int *," not in signature:
        raise ImportError("this SciPy's BLAS does not count in C's int")
    return found


def capsule_contents(capsule: object) -> tuple[str, int]:
    """The C signature and the address of a function that a Cython module exports."""
    import ctypes

    label_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    signature = label_of(capsule)
    return signature.decode(), int(pointer_in(capsule, signature))
