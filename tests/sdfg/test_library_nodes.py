"""A library node that is defined outside the package works wherever the built-in ones do."""

import numpy as np
import pytest
from support import graph

import dataflow as df
from dataflow import Memlet
from dataflow.nodes import LibraryNode
from dataflow.sdfg.fingerprint import fingerprint
from dataflow.sdfg.to_ir import copies
from dataflow.storage import FileFormatError
from dataflow.transformation.dataflow import MapTiling


class Power(LibraryNode, kind="example.power"):
    def __init__(self, label, exponent):
        super().__init__(label, inputs={"x"}, outputs={"y"})
        self.exponent = exponent

    def emit(self, site):
        emitter, y = site.emitter, site.outputs["y"]
        x = copies.detached(emitter, site.inputs["x"], y)  # a copy, if the two overlap
        place = copies.pairing(emitter, x.wide_sizes, "x", y)  # checks that the sizes agree
        with copies.each(emitter, x.wide_sizes) as at:
            y.write(emitter, place(at), site.value(f"x ** {self.exponent}", x=emitter.load("x", x.at(at))))

    def caption(self):
        return [f"x ** {self.exponent}"]

    def properties(self):
        return {"exponent": self.exponent}

    @classmethod
    def from_properties(cls, label, fields):
        return cls(label, fields.get("exponent", int))


A = np.arange(12.0).reshape(3, 4)


def on_each_row(node):
    sdfg = graph(A=(["N", "M"], df.float64), B=(["N", "M"], df.float64))
    state = sdfg.add_state()
    entry, exit = state.add_map("rows", {"i": "0:N"})
    state.add_node(node)
    state.add_memlet_path(state.add_read("A"), entry, node, dst_conn="x", memlet=Memlet("A[i, 0:M]"))
    state.add_memlet_path(node, exit, state.add_write("B"), src_conn="y", memlet=Memlet("B[i, 0:M]"))
    return sdfg


def result_of(sdfg):
    sdfg(A=A, B=(result := np.zeros_like(A)))
    return result


def test_it_compiles_and_again_when_it_changes():
    sdfg = on_each_row(node := Power("power", 2))
    assert np.array_equal(result_of(sdfg), A**2)
    node.exponent = 3
    assert np.array_equal(result_of(sdfg), A**3)


def test_a_call_notices_code_and_ranges_that_are_changed_in_place():
    sdfg = on_each_row(node := Power("power", 2))
    node.formula, node.part = df.properties.CodeBlock("x"), df.subsets.Range("0:2")
    seen = [fingerprint(sdfg), fingerprint(sdfg)]
    node.formula.code = "x + 1"
    seen.append(fingerprint(sdfg))
    node.part.offset(1)
    assert seen[0] == seen[1] != seen[2] != fingerprint(sdfg)


def test_it_is_propagated_reported_and_drawn():
    df.propagate_memlets_sdfg(sdfg := on_each_row(Power("power", 2)))
    (edge,) = sdfg.start_state.in_edges(sdfg.start_state.sink_nodes()[0])
    assert (str(edge.data.subset), edge.data.volume) == ("0:N, 0:M", df.symbol("N") * df.symbol("M"))
    cost = sdfg.report(N=3, M=4).program
    assert (cost.elements_read, cost.elements_written, cost.operations) == (12, 12, 12)
    assert "x ** 2" in sdfg.to_dot()


def test_it_is_transformed():
    sdfg = on_each_row(Power("power", 2))
    assert sdfg.apply_transformations(MapTiling) == 1
    assert np.array_equal(result_of(sdfg), A**2)


def test_it_is_validated():
    state = (sdfg := on_each_row(node := Power("power", 2))).start_state
    sdfg.add_array("C", ["N", "M"], df.float64)
    exit = state.out_edges(node)[0].dst
    state.add_memlet_path(node, exit, state.add_write("C"), src_conn="y", memlet=Memlet("C[i, 0:M]"))
    with pytest.raises(df.InvalidSDFGError, match=r"'power'.*one edge with a memlet for each of y"):
        sdfg.validate()


def test_a_file_names_its_kind_and_never_its_code(tmp_path):
    (sdfg := on_each_row(Power("power", 3))).save(path := tmp_path / "a.json")
    assert df.SDFG.from_file(path).generate_code() == sdfg.generate_code()
    path.write_text(path.read_text().replace("example.power", "example.root"))
    with pytest.raises(FileFormatError, match=r"example\.root.*this program has imported"):
        df.SDFG.from_file(path)


def test_a_kind_belongs_to_one_class(tmp_path):
    with pytest.raises(FileFormatError, match="no place"):
        on_each_row(type("Other", (Power,), {})("power", 2)).save(tmp_path / "a.json")
    for kind, message in (("example.power", "is taken"), ("tasklet", "format's own")):
        with pytest.raises(ValueError, match=message):
            type("Other", (Power,), {}, kind=kind)


def test_a_symbol_that_only_the_node_names_is_an_argument():
    sdfg = graph(symbols=["K"], A=([3, 4], df.float64), B=([1], df.float64))
    node = (state := sdfg.add_state()).add_reduce("lambda a, b: a + b", None, "K")
    state.add_edge(state.add_read("A"), None, node, None, Memlet("A"))
    state.add_edge(node, None, state.add_write("B"), None, Memlet("B"))
    sdfg(A=A, B=(total := np.zeros(1)), K=100)
    assert total[0] == 166


def test_an_expansion_reads_only_the_symbols_that_its_node_lists():
    with pytest.raises(df.InvalidSDFGError, match=r"reads 'i'.*free_symbols"):
        on_each_row(Power("power", "i")).validate()
