"""What a transformation does is the same, whatever things are called."""

import numpy as np
import pytest
from support import graph, mapped

import dataflow as df
from dataflow.transformation import Refusal
from dataflow.transformation.interstate import InlineSDFG, StateFusion

VECTOR = (["N"], df.float64)


def calling(mapping, **arrays):
    """A nested graph that sets `A` to `x`, and then `B` to `x - y`."""
    inner = graph(A=VECTOR, B=VECTOR)
    sdfg = graph(A=VECTOR, B=VECTOR, **arrays)
    for name in "xy":
        inner.add_symbol(name, df.float64)
        if name not in arrays:
            sdfg.add_symbol(name, df.float64)
    mapped(state := inner.add_state(), {"i": "0:N"}, {}, "a = x", {"a": "A[i]"})
    mapped(state, {"i": "0:N"}, {}, "b = x - y", {"b": "B[i]"})
    state = sdfg.add_state()
    node = state.add_nested_sdfg(inner, None, set(), {"A", "B"}, mapping)
    for name in "AB":
        state.add_edge(node, name, state.add_write(name), None, df.Memlet(name))
    return sdfg


@pytest.mark.parametrize(
    ("mapping", "expected"), [({"x": "x", "y": "y"}, (0.5, -1.5)), ({"x": "y", "y": "x"}, (2, 1.5))]
)
def test_inlining_renames_float_symbols(mapping, expected):
    sdfg, a, b = calling(mapping), np.zeros(1), np.zeros(1)
    InlineSDFG.apply_to(sdfg)
    sdfg(A=a, B=b, x=0.5, y=2.0)
    assert (*a, *b) == expected


@pytest.mark.parametrize("name", ["x", "other"])
def test_a_symbol_from_data_that_two_maps_need_is_not_inlined(name):
    sdfg = calling({"x": f"{name}[0]"}, **{name: ([1], df.float64)})
    with pytest.raises(Refusal, match="parted from its map"):
        InlineSDFG.apply_to(sdfg)
    sdfg.validate()


def test_a_variable_is_not_taken_for_the_value_that_its_connector_passes_on():
    sdfg = graph(A=VECTOR, B=VECTOR)
    state = sdfg.add_state()
    first = state.add_tasklet("first", {"a"}, {"t", "b"}, "t = 1.0\nif a > 0:\n    t = 2.0\nb = t")
    second = state.add_tasklet("second", {"unused"}, {"b"}, "b = 3")
    state.add_edge(state.add_read("A"), None, first, "a", df.Memlet("A[0]"))
    state.add_edge(first, "t", second, "unused", df.Memlet())
    for position, node in enumerate((first, second)):
        state.add_edge(node, "b", state.add_write("B"), None, df.Memlet(f"B[{position}]"))
    mapped(sdfg.add_state_after(state), {"i": "0:N"}, {}, "a = 1", {"a": "A[i]"})
    with pytest.raises(Refusal, match="passes on a value that nothing uses"):
        StateFusion.apply_to(sdfg)
