"""Holds a program, called and as a graph, against the same function run by NumPy."""

import inspect
import re

import numpy as np
from numpy_support import defined

import dataflow as df
from dataflow.compiler.ir.interpreter import interpret
from dataflow.sdfg.to_ir.graph import to_ir

N, M, K = df.symbol("N"), df.symbol("M"), df.symbol("K")
TYPES = {
    "a": df.float64[N], "b": df.float64[N], "c": df.float64[M], "longer": df.float64[N + 1], "twice": df.float64[2 * N],
    "A": df.float64[N, M], "B": df.float64[N, M], "S": df.float64[N, N], "R": df.float64[N, N], "C": df.float64[M, N],
    "T": df.float64[K, N, M], "column": df.float64[N, 1], "one": df.float64[1], "single": df.float32[N],
    "z": df.complex128[N], "ints": df.int32[N], "idx": df.int64[N], "mask": df.bool[N],
    "x": df.float64, "k": df.int32, "steps": df.int64, "flag": df.bool,
}  # fmt: skip


def function_of(text):
    """From lines joined by ` ; `, with a level of indentation for each `>` that starts one. Names choose parameters."""
    lines = text.split(" ; ")
    body = "".join("    " * (1 + len(line) - len(line.lstrip(">"))) + line.lstrip(">") + "\n" for line in lines)
    names = [name for name in TYPES if name in re.findall(r"(?<![.\w])\w+", body)]
    function = defined(f"import math\nimport dataflow as df\ndef program({', '.join(names)}):\n{body}")
    function.__annotations__.update((name, TYPES[name]) for name in names)
    function.__globals__.update(N=N, M=M, K=K)
    return function


def arguments_of(function, sizes):
    random, found = np.random.default_rng(1), {}
    for name, kind in function.__annotations__.items():
        if isinstance(kind, df.dtypes.typeclass):
            found[name] = kind.type({"x": 0.75, "flag": True}.get(name, 2))
            continue
        shape, dtype = df.symbolic.evaluate(kind.shape, sizes), kind.dtype.dtype
        values = (
            random.integers(0, 2 if dtype.kind == "b" else sizes["N"], shape)
            if dtype.kind in "bi"
            else random.random(shape)
        )
        found[name] = (values + 1j * values[::-1] if dtype.kind == "c" else values).astype(dtype)
    for name in found.keys() & {"S", "R"}:
        found[name] = found[name] @ found[name].T + np.eye(sizes["N"])
    return found


def run_graph(sdfg, **arguments):
    """By the interpreter. Every symbol must be given."""
    program = to_ir(sdfg)
    arrays = {
        one.name: np.atleast_1d(np.asarray(arguments[one.name], one.dtype)) if one.name in arguments
        else np.zeros([size.evaluate(arguments) for size in one.shape], one.dtype)
        for one in program.arguments
    }  # fmt: skip
    found = arrays | interpret(program, arrays, arguments).results
    return [found[name] for name in sorted(found, key=lambda name: (len(name), name)) if name.startswith("__return")]


def _as_arrays(result):
    return [] if result is None else [np.atleast_1d(one) for one in (result if type(result) is tuple else [result])]


def assert_program_agrees(text, meaning=None, sizes=({"N": 6, "M": 4, "K": 3}, {"N": 5, "M": 7, "K": 2})):
    """`meaning` is the same for NumPy, where that would refuse the program's own text."""
    function, reference = function_of(text), function_of(meaning or text)
    program = df.program(function)
    sdfg = program.to_sdfg()
    sdfg.validate()
    for values in sizes:
        reference.__globals__.update(values)
        function.__globals__.update(N=N, M=M, K=K)
        theirs = arguments_of(function, values)
        with np.errstate(all="ignore"):
            wanted = _as_arrays(reference(**{name: theirs[name] for name in inspect.signature(reference).parameters}))
        symbols = {name: values[name] for name in re.findall(r"\b[NMK]\b", text)}
        for as_graph in (False, True):
            ours = arguments_of(function, values)
            found = run_graph(sdfg, **ours, **values) if as_graph else _as_arrays(program(**ours, **symbols))
            for got, expected in zip([*found, *ours.values()], [*wanted, *theirs.values()], strict=True):
                np.testing.assert_allclose(got, expected, 1e-5, 1e-7, err_msg=f"{as_graph=}", strict=True)
    return sdfg
