"""Holds a jitted function against the same function run by NumPy."""

import itertools
import linecache

import numpy as np

_numbers = itertools.count()


def defined(source):
    """The function `program` of some source, which `jit` can find again."""
    name = f"<program {next(_numbers)}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    scope = {"np": np}
    exec(compile(source, name, "exec"), scope)
    return scope["program"]


def assert_same(found, wanted, what):
    """In type, dtype, shape and value. Floats may differ by rounding."""
    assert type(found) is type(wanted), f"{what}: {type(found)} for {type(wanted)}"
    if isinstance(wanted, tuple | list):
        assert len(found) == len(wanted), what
        for ours, theirs in zip(found, wanted, strict=True):
            assert_same(ours, theirs, what)
    elif (kind := np.asarray(wanted).dtype).kind in "fc":
        tolerance = 300 * np.finfo(kind).eps
        np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance / 4, err_msg=what, strict=True)
    else:
        np.testing.assert_array_equal(found, wanted, err_msg=what, strict=True)
