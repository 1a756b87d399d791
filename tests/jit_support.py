"""Holds `jit` against NumPy: values, types, errors, effects on arguments, and what shares memory with what."""

import functools
import inspect
import itertools
import re
import warnings

import numpy as np
import pytest
from numpy_support import assert_same, defined

import dataflow
from dataflow.compiler.ir.interpreter import interpret
from dataflow.numpy_frontend import function as jit_module
from dataflow.numpy_frontend.control import buffers

_ERRORS = (TypeError, ValueError, IndexError, ArithmeticError, MemoryError, AssertionError, NameError, AttributeError)


def standard_arguments(rows=5, columns=7):
    """Each program takes those that it names."""
    random = np.random.default_rng(rows)
    return {
        "a": random.normal(size=columns), "b": random.normal(size=columns), "short": random.normal(size=rows),
        "A": random.normal(size=(rows, columns)), "B": random.normal(size=(rows, columns)),
        "S": random.normal(size=(rows, rows)), "T": random.normal(size=(3, rows, columns)),
        "F": np.asfortranarray(random.normal(size=(rows, columns))),
        "R": random.normal(size=(2 * rows, 2 * columns))[::-2, 1::2],
        "single": random.normal(size=columns).astype(np.float32), "one": random.normal(size=1),
        "z": random.normal(size=columns) + 1j * random.normal(size=columns),
        "ints": random.integers(-9, 9, columns).astype(np.int32), "longs": random.integers(-9, 9, columns),
        "octets": random.integers(0, 256, columns).astype(np.uint8), "mask": np.arange(columns) % 3 != 1,
        "idx": random.integers(-rows, max(1, rows), 6), "n": rows - 1, "k": 2, "x": 0.75, "none": None,
    }  # fmt: skip


def program(text):
    """From a body whose lines are joined by ` ; `, with a level of indentation for each `>` that starts one."""
    lines = text.split(" ; ")
    body = "".join("    " * (1 + len(line) - len(line.lstrip(">"))) + line.lstrip(">") + "\n" for line in lines)
    words = set(re.findall(r"\w+", body))
    return defined(f"import math\ndef program({', '.join(n for n in standard_arguments() if n in words)}):\n{body}")


def arguments_for(function, *sizes):
    arguments = standard_arguments(*sizes)
    return [arguments[name] for name in inspect.signature(function).parameters]


def interpreted(source, positional, **choices):
    """In place of `compiled`. The interpreter needs no compiler, and checks every access."""

    def run(*values):
        given = dict(zip(positional, values, strict=True))
        symbols, arrays = {name: given[name] for name, _ in source.symbols}, {}
        assert all(value.evaluate(symbols) >= 0 for value in source.assumed)
        for container in source.arguments:
            shape = tuple(size.evaluate(symbols) for size in container.shape)
            array = given[container.name] if container.name in given else np.zeros(shape, container.dtype)
            arrays[container.name] = np.atleast_1d(array) if shape else array
            assert arrays[container.name].shape == shape
        slots = {name: array for name, array in arrays.items() if name.startswith("__return")}
        slots |= interpret(source, arrays, symbols).results
        numbers = {container.name for container in source.arguments if container.kind == "scalar"}
        found = {int(name.rpartition("_")[2]): one[()] if name in numbers else one for name, one in slots.items()}
        return [found.get(slot) for slot in range(max(found, default=-1) + 1)]

    return run


@pytest.fixture
def without_compiler(monkeypatch):
    monkeypatch.setattr(jit_module, "compiled", interpreted)
    monkeypatch.setattr(buffers, "_ROOM", 1 << 20)  # the interpreter fills all the memory that it reserves


def arrays_in(value):
    if isinstance(value, tuple | list | dict):
        return [array for item in (value.values() if isinstance(value, dict) else value) for array in arrays_in(item)]
    return [value] if isinstance(value, np.ndarray) else []


def outcome(function, arguments):
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return function(*arguments), None
    except dataflow.numpy_frontend.UnsupportedError:
        raise
    except _ERRORS as error:
        return None, error


def assert_agrees(jitted, make_arguments, reference=None):
    ours, theirs = make_arguments(), make_arguments()
    (found, error), (wanted, expected) = outcome(jitted, ours), outcome(reference or jitted.py_func, theirs)
    if expected is not None:
        assert isinstance(error, next(kind for kind in type(expected).__mro__ if kind.__module__ == "builtins")), (
            expected
        )
        return
    if error is not None:
        raise error
    assert_same(*[list(one.items()) if isinstance(one, dict) else one for one in (found, wanted)], "the result")
    assert_same(arrays_in(ours), arrays_in(theirs), "the arguments")
    pairs = [itertools.combinations(arrays_in([*both]), 2) for both in ((found, ours), (wanted, theirs))]
    for (a, b), (c, d) in zip(*pairs, strict=True):
        assert np.shares_memory(a, b) == np.shares_memory(c, d), "what shares memory"


def assert_program_agrees(text, sizes=((5, 7), (4, 4), (2, 3), (1, 1))):
    jitted = dataflow.jit(program(text))
    for size in sizes:
        assert_agrees(jitted, functools.partial(arguments_for, jitted, *size))


def numbers_in(value):
    """In order. A graph gives an array for a number, and for a list of any length."""
    if isinstance(value, tuple | list | dict):
        return [one for item in (value.values() if isinstance(value, dict) else value) for one in numbers_in(item)]
    return [] if value is None or isinstance(value, str) else np.ravel(value).tolist()


def assert_graph_agrees(function, make_arguments, jitted=None):
    names, ours, theirs = list(inspect.signature(function).parameters), make_arguments(), make_arguments()
    wanted, error = outcome(function, theirs)
    if error is not None:
        return
    try:
        sdfg = (jitted or dataflow.jit(function)).to_sdfg(*ours)
    except NotImplementedError as refusal:
        assert "the returns of this function differ in type" in str(refusal)
        return
    found = sdfg(**{name: value for name, value in zip(names, ours, strict=True) if name in sdfg.arg_names})
    np.testing.assert_allclose(numbers_in([found, ours]), numbers_in([wanted, theirs]), rtol=1e-4, atol=1e-6)


def _places(value, path, found):
    """Everything that can be reached from a value, by the way there."""
    is_new = all(value is not other for other in found.values())
    found[path] = value
    if isinstance(value, tuple | list | dict):
        parts = value.items() if isinstance(value, dict) else enumerate(value)
    else:
        slots = [(name, getattr(value, name)) for name in getattr(value, "__slots__", ()) if hasattr(value, name)]
        parts = [*slots, *getattr(value, "__dict__", {}).items()]
    for key, part in parts if is_new else ():
        _places(part, f"{path}.{key}", found)
    return found


def assert_same_state(jitted, make_arguments, calls=1):
    """Also for objects: their attributes, which of them are one and the same, and how an error leaves them."""
    ours, theirs = make_arguments(), make_arguments()
    kept = [list(_places(arguments, "", {}).values()) for arguments in (ours, theirs)]
    for _ in range(calls):
        (result, error), (wanted, expected) = outcome(jitted, ours), outcome(jitted.py_func, theirs)
        if error is not None and not isinstance(error, type(expected)):
            raise error
        assert (error is None) == (expected is None)
        found, right = _places([result, ours, kept[0]], "", {}), _places([wanted, theirs, kept[1]], "", {})
        assert found.keys() == right.keys()
        for path, value in right.items():
            assert type(found[path]) is type(value), path
            if isinstance(value, np.ndarray) or np.isscalar(value):
                assert_same(found[path], value, path)
        mutable = [path for path, one in right.items() if not np.isscalar(one) and not isinstance(one, tuple)]
        for a, b in itertools.combinations(mutable, 2):
            are_arrays = isinstance(right[a], np.ndarray) and isinstance(right[b], np.ndarray)
            are_alike = are_arrays and right[a].__array_interface__ == right[b].__array_interface__
            assert found[a] is found[b] if right[a] is right[b] else are_alike or found[a] is not found[b], (a, b)
            if are_arrays:
                assert np.shares_memory(found[a], found[b]) == np.shares_memory(right[a], right[b]), (a, b)
