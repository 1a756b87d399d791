"""`blas.environments`: the BLAS libraries that DaCe links with, for scripts that ask which one to choose."""

import sys

from dataflow.environments import environment


class _Linked:
    """None can be linked here, so a tasklet in C that names one is refused. The built-in nodes need none."""

    cmake_libraries = ("blas",)

    @staticmethod
    def is_installed() -> bool:
        return False


@environment
class OpenBLAS(_Linked):
    pass


@environment
class IntelMKL(_Linked):
    pass


@environment
class cuBLAS(_Linked):
    pass


_PATH = "dataflow.libraries.blas.environments"
openblas = intel_mkl = cublas = sys.modules[_PATH] = sys.modules[__name__]
sys.modules.update({f"{_PATH}.{name}": openblas for name in ("openblas", "intel_mkl", "cublas")})
