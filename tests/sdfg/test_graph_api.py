"""The names and habits that scripts written for DaCe's graph API rely on."""

import copy
import importlib

import numpy as np
import pytest
import sympy

import dataflow as dace
from dataflow import InterstateEdge, Memlet
from dataflow.subsets import Range

N, M = dace.symbol("N"), dace.symbol("M")
SUM = "lambda a, b: a + b"


def arrays(**shapes):
    sdfg = dace.SDFG("script")
    for name, shape in shapes.items():
        sdfg.add_array(name, shape, dace.float64)
    return sdfg, sdfg.add_state()


def doubling():
    sdfg, state = arrays(A=[N], B=[N])
    nodes = state.add_mapped_tasklet(
        "double", {"i": "0:N"}, {"a": Memlet("A[i]")}, "b = 2 * a", {"b": Memlet("B[i]")}, external_edges=True
    )
    return sdfg, state, *nodes


def result(sdfg, a, **others):
    sdfg(A=a, B=(b := np.zeros_like(a)), **others)
    return b


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("", "SDFG SDFGState InterstateEdge Memlet symbol ndarray ScheduleType StorageType propagate_memlets_sdfg"),
        ("", "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128"),
        (".sdfg", "SDFG SDFGState InterstateEdge InvalidSDFGError nodes"),
        (".sdfg.sdfg", "SDFG InterstateEdge"),
        (".sdfg.state", "SDFGState"),
        (".sdfg.propagation", "propagate_memlets_sdfg"),
        (
            ".sdfg.validation",
            "InvalidSDFGError InvalidSDFGNodeError InvalidSDFGEdgeError InvalidSDFGInterstateEdgeError",
        ),
        (".sdfg.nodes", "AccessNode Tasklet MapEntry MapExit NestedSDFG"),
        (".nodes", "AccessNode Tasklet Map MapEntry MapExit NestedSDFG"),
        (".memlet", "Memlet"),
        (".subsets", "Range"),
        (".symbolic", "symbol pystr_to_symbolic evaluate"),
        (".data", "Data Array Scalar Stream View"),
        (".dtypes", "typeclass ScheduleType Language float64"),
        (".properties", "CodeBlock"),
    ],
)
def test_module_paths(module, names):
    assert set(names.split()) <= set(importlib.import_module(f"dataflow{module}").__all__)


def test_declaring_containers():
    sdfg = dace.SDFG("script")
    name, descriptor = sdfg.add_array("A", [N, M + 1], np.float32)
    assert (name, descriptor.shape, descriptor.strides) == ("A", (N, M + 1), (M + 1, 1))
    assert descriptor is sdfg.arrays["A"] and descriptor.dtype == dace.float32 and not descriptor.transient
    assert sdfg.add_transient("A", [2], dace.int8, find_new_name=True)[0] == "A_0"
    assert sdfg.add_array("P", [2, 3], dace.bool, strides=[8, 1], offset=[1, 0])[1].total_size == 11
    state = sdfg.add_state()
    nodes = [
        state.add_array("B", [N], dace.int32),
        state.add_transient("T", [N], dace.int32),
        state.add_scalar("s", dace.int32),
        state.add_stream("S", dace.int32, transient=True),
    ]
    assert state.nodes() == nodes and [node.data for node in nodes] == ["B", "T", "s", "S"]
    kinds = [(type(node.desc(sdfg)).__name__, node.desc(sdfg).transient) for node in nodes]
    assert kinds == [("Array", False), ("Array", True), ("Scalar", False), ("Stream", True)]
    assert sdfg.free_symbols == {"M", "N"} and sdfg.symbols["N"] == dace.int64
    descriptor.set_shape([3, 4, 5])
    assert descriptor.strides == (20, 5, 1)


def test_the_start_state_is_not_the_first_one_added():
    sdfg = dace.SDFG("script")
    last, middle = sdfg.add_state("s"), sdfg.add_state("s")
    edge = sdfg.add_edge(middle, last, InterstateEdge(dace.properties.CodeBlock("N > 0"), {"i": N - 1}))
    assert sdfg.start_state is middle and (last.label, middle.label) == ("s", "s_0")
    assert (edge.data.condition.as_string, edge.data.assignments) == ("N > 0", {"i": "N - 1"})
    assert edge.data.free_symbols == {"N"} and edge.data.condition_sympy() == (N > 0)
    first, inserted = sdfg.add_state_before(middle), sdfg.add_state_after(middle)
    assert sdfg.start_state is first and sdfg.nodes() == [last, middle, first, inserted]
    assert [(e.src, e.dst) for e in sdfg.edges()] == [(first, middle), (inserted, last), (middle, inserted)]
    sdfg.add_edge(last, marked := sdfg.add_state(is_start_block=True), InterstateEdge())
    assert sdfg.start_state is marked


def test_add_loop_and_how_often_its_states_run():
    sdfg, body = arrays(A=[N])
    end = sdfg.add_state_after(body)
    before, guard, after = sdfg.add_loop(None, body, None, "k", "0", "k < N", "k + 1", loop_end_state=end)
    assert sdfg.start_state is before and sdfg.successors(guard) == [body, after] and sdfg.successors(end) == [guard]
    _, waiting, _ = sdfg.add_loop(after, sdfg.add_state(), None, None, None, "A[0] > 0", None)
    dace.propagate_memlets_sdfg(sdfg)
    assert (guard.executions, end.executions, end.dynamic_executions) == (N + 1, N, False)
    assert (waiting.executions, waiting.dynamic_executions) == (0, True)


def test_queries():
    sdfg, state, tasklet, entry, exit = doubling()
    (a,), (b,), (edge,) = state.source_nodes(), state.sink_nodes(), state.in_edges(tasklet)
    assert state.nodes() == [entry, tasklet, exit, a, b]
    assert (edge.src, edge.src_conn, edge.dst, edge.dst_conn, edge.data) == (
        entry,
        "OUT_A",
        tasklet,
        "a",
        Memlet("A[i]"),
    )
    assert state.memlet_path(edge) == [*state.out_edges(a), edge] == list(state.memlet_tree(edge))
    assert state.memlet_tree(state.in_edges(b)[0]).leaves() == state.out_edges(tasklet)
    assert state.scope_dict() == {a: None, entry: None, tasklet: entry, exit: entry, b: None}
    assert state.entry_node(tasklet) is entry and state.exit_node(entry) is exit
    assert state.scope_subgraph(entry, include_entry=False).nodes() == [tasklet, exit]
    assert (entry.map.params, entry.map.range, entry.map.schedule) == (["i"], Range("0:N"), dace.ScheduleType.Default)
    assert (state.out_edges(a)[0].data.subset, state.out_edges(a)[0].data.volume) == (Range([(0, N - 1, 1)]), N)
    assert state.read_and_write_sets() == ({"A"}, {"B"})
    assert list(sdfg.all_nodes_recursive()) == [(state, sdfg), *((node, state) for node in state.nodes())]
    assert entry.add_in_connector("IN_1") and not entry.add_in_connector("IN_1") and entry.next_connector() == "2"


def test_removing_a_path_keeps_the_map_whole():
    sdfg, state, tasklet, entry, _ = doubling()
    state.remove_memlet_path(state.in_edges(tasklet)[0])
    tasklet.code = "b = i"
    assert state.source_nodes() == [entry] and not entry.in_connectors
    assert result(sdfg, np.ones(3)).tolist() == [0, 1, 2]


def test_memlets_ranges_and_symbols():
    _, state = arrays(A=[N, 4])
    assert Range.from_string("0:N, 2:10:4").ndrange() == [(0, N - 1, 1), (2, 9, 4)]
    assert Range("0:10:8:2").num_elements() == 4 and Range("0:N, 1").size() == [N, 1]
    assert Range("0:N + 1").covers(Range("1:N"))
    whole = state.add_nedge(a := state.add_read("A"), state.add_write("A"), Memlet("A")).data
    assert whole == Memlet.from_array("A", a.desc(state)) and whole.volume == 4 * N
    assert Memlet("a[0] -> [j]") == Memlet(data="a", subset="0", other_subset="j")
    simple = Memlet.simple(a, "i, 0:4", wcr_str=SUM, num_accesses=-1, other_subset_str="0:4")
    assert (simple.data, simple.wcr, simple.dynamic, simple.other_subset) == ("A", SUM, True, Range("0:4"))
    assert dace.symbol("N", dace.int32) == N and isinstance(whole.volume, sympy.Expr)
    assert dace.symbolic.evaluate(dace.symbolic.pystr_to_symbolic("2 * N + 1"), {N: 3}) == 7
    assert (dace.ndarray([2, 3], dace.int16).shape, dace.ndarray([1], dace.int16).dtype) == ((2, 3), np.int16)


def test_bare_edges_through_two_maps():
    sdfg, state = arrays(A=[N, M], B=[N, M])
    (rows, rows_exit), (columns, columns_exit) = (
        state.add_map("r", {"i": "0:N"}),
        state.add_map("c", {"j": (0, M - 1, 1)}),
    )
    tasklet = state.add_tasklet("add", {"a", "first"}, {"b"}, "b = a + first")
    state.add_edge(state.add_read("A"), None, rows, None, Memlet.simple("A", "0:N, 0:M"))
    state.add_edge(rows, None, columns, None, Memlet.simple("A", "i, 0:M"))
    state.add_edge(columns, None, tasklet, "a", Memlet.simple("A", "i, j"))
    state.add_edge(columns, None, tasklet, "first", Memlet.simple("A", "i, 0"))
    state.add_edge(tasklet, "b", columns_exit, None, Memlet.simple("B", "i, j"))
    state.add_nedge(columns_exit, rows_exit, Memlet.simple("B", "i, 0:M"))
    state.add_nedge(rows_exit, state.add_write("B"), Memlet("B"))
    a = np.arange(12.0).reshape(3, 4)
    np.testing.assert_array_equal(result(sdfg, a), a + a[:, :1])
    assert list(rows.in_connectors) == ["IN_1"]


def test_edge_pairs_and_values_between_tasklets():
    sdfg, state = arrays(A=[N], B=[N])
    sdfg.add_scalar("tmp", dace.float64, transient=True)
    entry, exit = state.add_map("each", [("i", "0:N")])
    first, second, third = (state.add_tasklet("step", {"a"}, {"b"}, f"b = 10 * a + {digit}") for digit in (1, 2, 3))
    inner, outer = state.add_edge_pair(entry, first, state.add_read("A"), Memlet("A[i]"), internal_connector="a")
    state.add_edge(first, "b", second, "a", Memlet("tmp"))
    state.add_edge(second, "b", third, "a", Memlet())
    state.add_edge_pair(exit, third, state.add_write("B"), Memlet("B[i]"), internal_connector="b")
    assert (str(inner.data), str(outer.data)) == ("A[i]", "A[0:N]")
    assert result(sdfg, np.arange(2.0)).tolist() == [123, 1123]


def test_one_memlet_on_several_edges_survives_propagation():
    sdfg, state = arrays(A=[N])
    (entry, exit), memlet = state.add_map("each", {"i": "0:N"}), Memlet("A[i]")
    tasklet = state.add_tasklet("step", {"a"}, {"b"}, "b = a + 1")
    state.add_memlet_path(state.add_read("A"), entry, tasklet, dst_conn="a", memlet=memlet, propagate=False)
    state.add_memlet_path(tasklet, exit, state.add_write("A"), src_conn="b", memlet=memlet)
    dace.propagate_memlets_sdfg(sdfg)
    sdfg(A=(a := np.zeros(3)))
    assert a.tolist() == [1, 1, 1] and str(memlet) == "A[i]"


def test_a_range_fed_through_connectors():
    sdfg, state = arrays(A=[M], B=[N])
    starts = state.add_array("starts", [N + 1], dace.uint32)
    (rows, rows_exit), (entry, exit) = state.add_map("r", {"i": "0:N"}), state.add_map("c", {"j": "low:high"})
    for connector, index in (("low", "i"), ("high", "i + 1")):
        entry.add_in_connector(connector)
        state.add_memlet_path(starts, rows, entry, dst_conn=connector, memlet=Memlet.simple(starts, index))
    tasklet = state.add_tasklet("step", {"a"}, {"b"}, "b = a")
    state.add_memlet_path(state.add_read("A"), rows, entry, tasklet, dst_conn="a", memlet=Memlet("A[j]"))
    total = Memlet("B[i]", wcr=lambda a, b: a + b)
    state.add_memlet_path(tasklet, exit, rows_exit, state.add_write("B"), src_conn="b", memlet=total)
    dace.propagate_memlets_sdfg(sdfg)
    assert result(sdfg, np.array([1.0, 10, 100]), starts=np.array([0, 0, 2, 3], np.uint32)).tolist() == [0, 11, 100]


def test_an_empty_memlet_orders():
    sdfg, state = arrays(A=[1], B=[1])
    second, first = state.add_tasklet("b", {}, {"b"}, "b = 2"), state.add_tasklet("a", {}, {"b"}, "b = 1")
    for tasklet in (second, first):
        state.add_edge(tasklet, "b", state.add_write("B"), None, Memlet("B[0]"))
    state.add_nedge(first, second, Memlet())
    assert result(sdfg, np.zeros(1))[0] == 2


def test_a_nested_graph_takes_its_symbols_from_outside():
    inner, *_ = doubling()
    sdfg, state = arrays(A=[N], __return=[N])
    node = state.add_nested_sdfg(inner, sdfg, {"A"}, {"B"})
    state.add_edge(state.add_read("A"), None, node, "A", Memlet("A"))
    state.add_edge(node, "B", state.add_write("__return"), None, Memlet("__return"))
    assert node.symbol_mapping == {"N": N} and inner.parent_sdfg is sdfg
    assert (inner.start_state, inner) in list(sdfg.all_nodes_recursive())
    assert sdfg(np.arange(3.0)).tolist() == [0, 2, 4]


def test_a_deep_copy_is_specialised_by_itself():
    sdfg, *_ = doubling()
    twin = copy.deepcopy(sdfg)
    twin.specialize({N: 2})
    twin.add_constant("factor", 3)
    next(node for node, _ in twin.all_nodes_recursive() if isinstance(node, dace.nodes.Tasklet)).code = "b = factor * a"
    assert (sdfg.free_symbols, twin.free_symbols) == ({"N"}, set())
    assert result(twin.compile(), np.ones(2)).tolist() == [3, 3]
    assert result(sdfg, np.ones(3)).tolist() == [2, 2, 2]


def test_generated_code_is_the_same_each_time():
    (one,), (other,) = (doubling()[0].generate_code() for _ in range(2))
    assert one.code == other.clean_code and "for (" in one.code


def test_a_name_that_only_starts_like_a_result_is_an_argument():
    sdfg = dace.SDFG("fill")
    sdfg.add_array("__returned", [1], dace.float64)
    sdfg.add_state().add_mapped_tasklet(
        "one", {"i": "0:1"}, {}, "b = 1", {"b": dace.Memlet("__returned[i]")}, external_edges=True
    )
    assert sdfg(given := np.zeros(1)) is None and given[0] == 1
