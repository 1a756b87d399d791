"""The graph of a jitted function, compiled, gives what NumPy gives."""

import inspect

import numpy as np
import pytest
from fuzz.jit_arrays import Writer
from jit_cases import ALL
from jit_support import assert_graph_agrees, program, standard_arguments
from numpy_support import defined

import dataflow as df
from dataflow.transformation.dataflow import MapFusion

CASES = {f"{topic}{number}": text for topic, cases in ALL.items() for number, text in enumerate(cases)}


def test_statements_are_maps_that_fuse_and_whose_memlets_see_through_views():
    @df.jit
    def smooth(scale, a, out):
        middle = a[1:-1]
        doubled = 2 * middle
        out[:] = scale * doubled

    a, out = np.arange(6.0), np.zeros(4)
    sdfg = smooth.to_sdfg(0.5, a, out)
    state = next(state for state in sdfg.states() if any(node.data == "a" for node in state.data_nodes()))
    (read,) = (edge.data for edge in state.edges() if edge.data.data == "a" and edge.src in state.data_nodes())
    sizes = dict.fromkeys(sdfg.arrays["a"].symbol_types, 6)
    assert (read.subset[0][0], read.volume.subs(sizes), read.dynamic) == (1, 4, False)
    assert sdfg.apply_transformations_repeated(MapFusion) == 1
    sdfg(0.5, a, out)
    assert out.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("name", list(CASES)[::16])
def test_small_programs(name):
    function = program(CASES[name])
    assert_graph_agrees(function, lambda: [standard_arguments()[n] for n in inspect.signature(function).parameters])


@pytest.mark.parametrize("seed", range(3))
def test_random_programs(seed):
    writer = Writer(seed)
    assert_graph_agrees(defined(writer.grow(7)), lambda: writer.recipe.arguments(*writer.sizes))
