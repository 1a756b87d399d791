"""A program means the same after it has been turned into a graph, whatever is then done to the graph."""

import random

import numpy as np
import pytest
from fuzz.ir_statements import ARGUMENTS, random_arrays, random_program
from fuzz.transformations import transformed

import dataflow as df
from dataflow.compiler.ir.interpreter import interpret
from dataflow.sdfg.from_ir.graph import from_ir
from dataflow.sdfg.to_ir.graph import to_ir

SYMBOLS = {"N": 4, "scale": 1.5}
NAMES = [container.name for container in ARGUMENTS]


def outcome(program, seed):
    """The arguments' bytes and the printed text, or the error."""
    given = random_arrays(seed, SYMBOLS["N"]).values()
    arrays = {c.name: a.reshape(a.shape or (1,) * len(c.shape)) for c, a in zip(program.arguments, given, strict=True)}
    try:
        printed = interpret(program, arrays, SYMBOLS).printed
    except ArithmeticError as error:
        return type(error), str(error).partition("{it's}")[2]
    return [array.ravel().tolist() for array in arrays.values()], printed


def test_the_graph_means_the_same(seed):
    program = random_program(seed)
    sdfg = from_ir(program, simplify=seed % 4 != 3, regions=seed % 3 == 1)
    sdfg.validate()
    assert outcome(to_ir(sdfg), seed) == outcome(program, seed)


@pytest.mark.parametrize("seed", range(101, 106))
def test_the_graph_can_be_looked_at_saved_and_simplified(seed, tmp_path):
    program = random_program(seed)
    sdfg = from_ir(program)
    assert "digraph" in sdfg.to_dot() and "random_program" in str(sdfg.report(N=4))
    sdfg.save(tmp_path / "saved.json")
    loaded = df.SDFG.from_file(tmp_path / "saved.json")
    assert outcome(to_ir(loaded), seed) == outcome(program, seed)
    loaded.simplify()
    assert outcome(to_ir(loaded), seed) == outcome(program, seed)


def test_the_graph_can_be_transformed(seed):
    if seed % 8 == 0:
        sdfg = from_ir(program := random_program(seed))
        applied = transformed(sdfg, random.Random(seed))
        assert outcome(to_ir(sdfg), seed) == outcome(program, seed), applied


@pytest.mark.parametrize("seed", range(200, 206))
def test_the_graph_compiles_to_the_same(seed, capfd):
    program = random_program(seed)
    expected, arrays = outcome(program, seed), random_arrays(seed, SYMBOLS["N"])
    function = from_ir(program, NAMES).compile()
    if expected[0] is ArithmeticError:
        with pytest.raises(ArithmeticError):
            function(*arrays.values(), **SYMBOLS)
        return
    function(*arrays.values(), **SYMBOLS)
    for array, values in zip(arrays.values(), expected[0], strict=True):
        np.testing.assert_allclose(array.ravel(), values, rtol=1e-5)
    assert capfd.readouterr().out == expected[1]
