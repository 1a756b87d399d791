"""Small builders, and the check that the generated C agrees with the reference interpreter."""

import numpy as np

import dataflow as df
from dataflow.compiler.ir.interpreter import interpret
from dataflow.sdfg.to_ir.graph import to_ir


def graph(name="test", symbols=(), **arrays):
    """`A=(["N"], df.float64)` declares an array; a third item holds more keywords for `add_array`."""
    sdfg = df.SDFG(name)
    for symbol in symbols:
        sdfg.add_symbol(symbol, df.int64)
    for array, (shape, dtype, *options) in arrays.items():
        sdfg.add_array(array, shape, dtype, **(options[0] if options else {}))
    return sdfg


def mapped(state, ranges, inputs, code, outputs, name="step", **options):
    """A mapped tasklet with its access nodes. Memlets may be given as text."""
    inputs, outputs = (
        {connector: df.Memlet(memlet) if isinstance(memlet, str) else memlet for connector, memlet in side.items()}
        for side in (inputs, outputs)
    )
    return state.add_mapped_tasklet(name, ranges, inputs, code, outputs, external_edges=True, **options)


def interpreted(sdfg, **arguments):
    """Run the reference interpreter in place. Every symbol must be given. Returns its trace."""
    program = to_ir(sdfg)
    arrays = {c.name: np.atleast_1d(np.asarray(arguments[c.name], c.dtype)) for c in program.arguments}
    return interpret(program, arrays, arguments)


def run_both(sdfg, **arguments):
    """Run the compiled graph in place, after checking it against the interpreter on copies."""
    run_against_interpreter(sdfg, sdfg, arguments)


def copied(arguments):
    return {name: value.copy() if isinstance(value, np.ndarray) else value for name, value in arguments.items()}


def run_against_interpreter(sdfg, function, arguments):
    """The same, for a function that was compiled from the graph."""
    copies = copied(arguments)
    interpreted(sdfg, **copies)
    function(**arguments)
    for name, value in arguments.items():
        if isinstance(value, np.ndarray) and value.dtype.kind in "fc":
            tolerance = 200 * np.finfo(value.dtype).eps
            np.testing.assert_allclose(value, copies[name], rtol=tolerance, atol=tolerance, err_msg=name)
        elif isinstance(value, np.ndarray):
            np.testing.assert_array_equal(value, copies[name], err_msg=name)
