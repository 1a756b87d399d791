"""`serialize` and `frontend.operations`."""

import io

import pytest

import dataflow as df
from dataflow import serialize
from dataflow.frontend.operations import detect_reduction_type


def test_graphs_memlets_and_subsets_come_back_from_any_depth():
    sdfg, memlet = df.SDFG("saved"), df.Memlet("A[0:N:2]")
    sdfg.add_array("A", ["N"], df.float64)
    sdfg.add_state()
    serialize.dump({"graph": sdfg, "parts": [memlet, memlet.subset, 3]}, file := io.StringIO(), indent=1)
    found = serialize.load(io.StringIO(file.getvalue()))
    assert found["graph"].to_json() == sdfg.to_json()
    assert found["parts"] == [memlet, memlet.subset, 3]


def test_a_graph_with_c_is_loaded_only_on_request():
    sdfg = df.SDFG("with_c")
    sdfg.add_state().add_tasklet("t", {}, {}, "int x = 1;", df.Language.CPP)
    text = serialize.dumps([sdfg])
    with pytest.raises(ValueError, match="allow_c"):
        serialize.loads(text)
    assert serialize.loads(text, allow_c=True)[0].name == "with_c"


@pytest.mark.parametrize(
    ("body", "name"),
    [("y + x", "Sum"), ("max(x, y)", "Max"), ("x and y", "Logical_And"), ("x & y", "Bitwise_And"), ("x - y", "Sub"),
     ("y", "Exchange"), ("y - x", "Custom"), ("y / x", "Custom"), ("x + 2 * y", "Custom"), ("x", "Custom")],
)  # fmt: skip
def test_reductions_are_named(body, name):
    assert detect_reduction_type(f"lambda x, y: {body}") is df.ReductionType[name]
