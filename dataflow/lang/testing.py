"""The helpers that tests of Taichi programs are written with."""

import inspect
from collections.abc import Callable
from enum import Enum
from functools import wraps
from typing import Any

import numpy as np

from dataflow.lang.config import HOST, Arch
from dataflow.lang.startup import init, reset, why_missing

__all__ = ["all_archs", "all_archs_with", "archs_excluding", "archs_support_sparse", "archs_with", "host_arch_only"]
__all__ += ["extension", "is_arch_supported", "is_extension_supported", "require", "supported_archs"]
__all__ += ["allclose", "approx", "must_throw", "test"]

Test = Callable[..., Any]
extension = Enum("extension", "sparse data64 assertion async_mode adstack bls extfunc quant quant_basic")
"""What a back end may be able to do."""
_EVERYWHERE = (extension.data64, extension.assertion, extension.async_mode)


def is_extension_supported(arch: Arch, wanted: extension) -> bool:
    return wanted in _EVERYWHERE or (wanted is extension.sparse and arch is HOST)


def is_arch_supported(arch: Arch) -> bool:
    return why_missing(arch) is None


def supported_archs() -> list[Arch]:
    return [arch for arch in (HOST, Arch.cuda) if is_arch_supported(arch)]


def _listed(given: Any) -> list[Any]:
    return [item for one in given for item in _listed(one)] if isinstance(given, list | tuple) else [given]


def test(arch: Any = (), exclude: Any = (), require: Any = (), **options: Any) -> Callable[[Test], Test]:
    """Run a test after a fresh `init` with the options, on each arch that there is among those named."""
    if inspect.isfunction(arch):
        return test()(arch)

    def decorate(function: Test) -> Test:
        @wraps(function)
        def run(*args: Any, **kwargs: Any) -> None:
            needs = [*_listed(require), *vars(run)["needs"]]
            for one in supported_archs():
                named = one in (_listed(arch or ()) or [one]) and one not in _listed(exclude or ())
                if named and all(is_extension_supported(one, need) for need in needs if need):
                    init(arch=one, **options)
                    function(*args, **kwargs)
                    reset()

        vars(run).setdefault("needs", [])
        return run

    return decorate


vars(test)["__test__"] = False  # pytest would collect it wherever it is imported
all_archs, all_archs_with = test(), test
host_arch_only = test(HOST)
archs_support_sparse = test(require=extension.sparse)


def archs_with(archs: Any, **options: Any) -> Callable[[Test], Test]:
    return test(archs, **options)


def archs_excluding(*archs: Any, **options: Any) -> Callable[[Test], Test]:
    return test(exclude=archs, **options)


def require(*extensions: extension) -> Callable[[Test], Test]:
    """Keep a test to the archs that have these. It may stand above or below the decorator that runs the test."""

    def decorate(function: Test) -> Test:
        vars(function).setdefault("needs", []).extend(extensions)
        return function

    return decorate


def must_throw(kind: type[BaseException]) -> Callable[[Test], Test]:
    def decorate(function: Test) -> Test:
        @wraps(function)
        def run(*args: Any, **kwargs: Any) -> None:
            try:
                function(*args, **kwargs)
            except kind:
                return
            raise AssertionError(f"{function.__name__} should have raised {kind.__name__}")

        return run

    return decorate


class approx:
    """Equal to whatever is near the expected number, sequence or matrix. `rel` is at least a millionth."""

    __array_priority__ = 1000
    __array_ufunc__ = None

    def __init__(self, expected: Any, rel: float = 0, abs: float = 1e-12, nan_ok: bool = False) -> None:
        self.expected, self.rel, self.abs, self.nan_ok = np.asarray(expected), max(rel, 1e-6), abs, nan_ok

    def __eq__(self, other: object) -> bool:
        actual = np.asarray(other)
        if self.expected.ndim and actual.shape != self.expected.shape:
            return False
        tolerance = np.maximum(self.abs, self.rel * np.abs(np.where(np.isfinite(self.expected), self.expected, 0)))
        return bool(np.isclose(actual, self.expected, rtol=0, atol=tolerance, equal_nan=self.nan_ok).all())

    def __repr__(self) -> str:
        return f"approx({self.expected}, rel={self.rel}, abs={self.abs})"


def allclose(actual: Any, expected: Any, **tolerances: Any) -> bool:
    return approx(expected, **tolerances) == actual
