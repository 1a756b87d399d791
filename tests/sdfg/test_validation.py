"""Each kind of invalid graph: the error's class, its cause, and the user's line."""

import inspect

import pytest
from support import graph

import dataflow as df
from dataflow import InterstateEdge, Memlet
from dataflow.sdfg.validation import (
    InvalidSDFGEdgeError,
    InvalidSDFGError,
    InvalidSDFGInterstateEdgeError,
    InvalidSDFGNodeError,
)

FAULTS = []


def fault(error, message):
    """The function spoils a valid graph. Its line that ends in `# here` is the one to blame."""

    def register(spoil):
        FAULTS.append(pytest.param(spoil, error, message, id=spoil.__name__))
        return spoil

    return register


def feed(state, node, memlet="A[0]", connector="a"):
    state.add_edge(state.add_read("A"), None, node, connector, Memlet(memlet))


def writer(name="inner"):
    inner = graph(name, y=([1], df.float64))
    state = inner.add_state()
    state.add_edge(state.add_tasklet("one", {}, {"b"}, "b = 1"), "b", state.add_write("y"), None, Memlet("y"))
    return inner


@fault(InvalidSDFGError, "invalid name for a graph")
def graph_name(sdfg, state):
    inner = df.SDFG("two words")  # here
    state.add_nested_sdfg(inner, None, {}, {}, name="inner")


@fault(InvalidSDFGError, "invalid name for a state")
def state_name(sdfg, state):
    sdfg.add_state_after(state, "*/")  # here


@fault(InvalidSDFGError, "invalid name for a container")
def container_name(sdfg, state):
    sdfg.arrays["1st"] = df.data.Array(df.int8, [1])  # here


@fault(InvalidSDFGError, "negative size")
def negative_size(sdfg, state):
    sdfg.add_array("C", [-1], df.int8)  # here


@fault(InvalidSDFGError, "cannot be an argument")
def stream_argument(sdfg, state):
    sdfg.add_stream("S", df.int8)  # here


@fault(InvalidSDFGError, "no clear start state")
def two_starts(sdfg, state):
    sdfg.add_state()  # here


@fault(InvalidSDFGError, "would never run")
def isolated_state(sdfg, state):
    sdfg.start_state = state
    sdfg.add_state()  # here


@fault(InvalidSDFGError, "has a cycle: 'A' -> 'B' -> 'A'")
def cycle(sdfg, state):
    a, b = state.add_access("A"), state.add_access("B")  # here
    state.add_nedge(a, b, Memlet("A"))
    state.add_nedge(b, a, Memlet("A"))


@fault(InvalidSDFGNodeError, "has an invalid name")
def tasklet_name(sdfg, state):
    state.add_tasklet("a-b", {}, {}, "")  # here


@fault(InvalidSDFGNodeError, "invalid connector name 'a b'")
def connector_name(sdfg, state):
    feed(state, state.add_tasklet("step", {"a b"}, {}, ""), connector="a b")  # here


@fault(InvalidSDFGNodeError, "invalid parameter name")
def parameter_name(sdfg, state):
    state.add_mapped_tasklet("step", {"i+1": "0:4"}, {}, "", {})  # here


@fault(InvalidSDFGNodeError, "names no container")
def unknown_container(sdfg, state):
    state.add_read("C")  # here


@fault(InvalidSDFGNodeError, "dangling input connector 'a'")
def dangling_input(sdfg, state):
    state.add_tasklet("step", {"a"}, {}, "")  # here


@fault(InvalidSDFGNodeError, "dangling output connector 'b'")
def dangling_output(sdfg, state):
    state.add_tasklet("step", {}, {"b"}, "b = 1")  # here


@fault(InvalidSDFGNodeError, "dangling")
def map_without_outer_edges(sdfg, state):
    state.add_mapped_tasklet("step", {"i": "0:4"}, {}, "b = 1", {"b": Memlet("B[i]")})  # here


@fault(InvalidSDFGNodeError, "duplicate connector 'a'")
def input_and_output(sdfg, state):
    state.add_tasklet("step", {"a"}, {"a"}, "")  # here


@fault(InvalidSDFGNodeError, "duplicate edges into the connector 'a'")
def two_edges_in(sdfg, state):
    tasklet = state.add_tasklet("step", {"a"}, {}, "")  # here
    feed(state, tasklet)
    feed(state, tasklet)


@fault(InvalidSDFGNodeError, "duplicate edges out of the connector 'y'")
def two_edges_out_of_a_nested_graph(sdfg, state):
    node = state.add_nested_sdfg(writer(), None, {}, {"y"})  # here
    for name in "AB":
        state.add_edge(node, "y", state.add_write(name), None, Memlet(f"{name}[0]"))


@fault(InvalidSDFGNodeError, "'y', which has no connector")
def nested_array_without_connector(sdfg, state):
    state.add_nested_sdfg(writer(), None, {}, {})  # here


@fault(InvalidSDFGNodeError, "fed across scopes")
def edge_into_a_map(sdfg, state):
    tasklet, _, _ = state.add_mapped_tasklet("step", {"i": "0:4"}, {}, "", {})  # here
    tasklet.add_in_connector("a")
    feed(state, tasklet)


@fault(InvalidSDFGNodeError, "the scopes cross")
def crossed_maps(sdfg, state):
    outer = state.add_map("outer", {"i": "0:4"})  # here
    inner = state.add_map("inner", {"j": "0:4"})
    for source, target in ((outer[0], inner[0]), (inner[0], outer[1]), (outer[1], inner[1])):
        state.add_nedge(source, target, Memlet())


@fault(InvalidSDFGNodeError, "fed across scopes|leaves")
def edge_out_of_a_map(sdfg, state):
    tasklet, _, exit = state.add_mapped_tasklet("step", {"i": "0:4"}, {}, "", {})
    outside = state.add_write("B")  # here
    state.add_nedge(tasklet, outside, Memlet())
    state.add_nedge(exit, outside, Memlet())


@fault(InvalidSDFGNodeError, "not valid Python")
def syntax(sdfg, state):
    state.add_tasklet("step", {}, {}, "x = = 1")  # here


@fault(InvalidSDFGNodeError, "only C is compiled")
def other_language(sdfg, state):
    state.add_tasklet("step", {}, {}, "std::cout << 1;", df.Language.CPP)  # here


@fault(InvalidSDFGNodeError, "symbol 'K', which is not defined")
def symbol_in_code(sdfg, state):
    state.add_tasklet("step", {}, {}, "x = K")  # here


@fault(InvalidSDFGNodeError, "symbol 'K', which is not defined")
def symbol_in_range(sdfg, state):
    state.add_mapped_tasklet("step", {"i": "0:K"}, {}, "", {})  # here


@fault(InvalidSDFGNodeError, "views nothing")
def lone_view(sdfg, state):
    sdfg.add_view("v", [1], df.float64)
    view = state.add_read("v")  # here
    state.add_edge(view, None, state.add_tasklet("step", {"a"}, {}, ""), "a", Memlet("v"))


def copying(memlet, error, message, **options):
    def copy(sdfg, state):
        state.add_nedge(state.add_read("A"), state.add_write("B"), Memlet(memlet, **options))  # here

    FAULTS.append(pytest.param(copy, error, message, id=memlet))


copying("A[0, 0]", InvalidSDFGEdgeError, "2-d memlet")
copying("A[0:2] -> [0, 0:2]", InvalidSDFGEdgeError, "has 2 dimensions, but 'B' has 1")
copying("A[0:2] -> [0:3]", InvalidSDFGEdgeError, r"2 elements, but B\[0:3\] has 3")
copying("A[0:N] -> [0:N - 1]", InvalidSDFGEdgeError, "same size")
copying("A[1:N + 1]", IndexError, "out of bounds")
copying("A[-1]", IndexError, "out of bounds")
copying("A[K]", InvalidSDFGEdgeError, "symbol 'K', which is not defined")
copying("C[0]", InvalidSDFGEdgeError, "no container")
copying("A[0]", InvalidSDFGEdgeError, "not a lambda of two arguments", wcr="lambda a: a")


@fault(InvalidSDFGEdgeError, "connector 'x', which tasklet 'step' does not have")
def unknown_connector(sdfg, state):
    tasklet = state.add_tasklet("step", {}, {}, "")
    state.add_edge(state.add_read("A"), None, tasklet, "x", Memlet("A[0]"))  # here


@fault(InvalidSDFGEdgeError, "names 'B', but its path joins 'A'")
def memlet_of_another_container(sdfg, state):
    tasklet = state.add_tasklet("step", {"a"}, {}, "")
    state.add_edge(state.add_read("A"), None, tasklet, "a", Memlet("B[0]"))  # here


@fault(IndexError, r"reads A\[i \+ 1\]")
def past_the_end(sdfg, state):
    state.add_mapped_tasklet("step", {"i": "0:N"}, {"a": Memlet("A[i + 1]")}, "", {}, external_edges=True)  # here


def moving(message, *transition):
    def move(sdfg, state):
        sdfg.add_edge(state, sdfg.add_state(), InterstateEdge(*transition))  # here

    FAULTS.append(pytest.param(move, InvalidSDFGInterstateEdgeError, message, id=message))


moving("not valid Python", "N >")
moving("symbol 'K', which is not defined", "K > 0")
moving("symbol 'j', which is not defined", None, {"j": "j + 1"})
moving("assigns the container 'A'", None, {"A": 1})
moving("invalid name", None, {"a b": 1})
moving("the old value or the new", None, {"N": 1, "j": "N"})
moving("'A' is an array", "A > 0")
moving("has 2 indices", "A[0, 0] > 0")
moving("'__import__' is not supported", "__import__(N)")


@pytest.mark.parametrize(("spoil", "error", "message"), FAULTS)
def test_an_error_has_its_class_its_cause_and_the_line(spoil, error, message):
    sdfg = graph(A=(["N"], df.float64), B=(["N"], df.float64))
    state = sdfg.add_state()
    assert sdfg.is_valid()
    spoil(sdfg, state)
    lines, first = inspect.getsourcelines(spoil)
    (line,) = (at for at, text in enumerate(lines, first) if text.rstrip().endswith("# here"))
    for check in (sdfg.validate, sdfg.compile):
        with pytest.raises(error, match=message) as caught:
            check()
        assert isinstance(caught.value, InvalidSDFGError) and isinstance(caught.value, ValueError)
        assert str(caught.value).startswith(f"test_validation.py:{line}: ")


def test_a_graph_nested_in_itself():
    sdfg = graph()
    sdfg.add_state().add_nested_sdfg(sdfg, None, {}, {})
    with pytest.raises(InvalidSDFGError, match="nested in itself"):
        sdfg.validate()


def test_mistakes_that_are_refused_at_once():
    sdfg = graph(A=([4], df.float64))
    state = sdfg.add_state()
    a, tasklet = state.add_read("A"), state.add_tasklet("step", {"a"}, {}, "")
    for error, message, mistake in [
        (FileExistsError, "already has", lambda: sdfg.add_array("A", [1], df.int8)),
        (TypeError, "not a supported element type", lambda: state.add_array("A", [1], "float16")),
        (TypeError, "one item for each dimension", lambda: sdfg.add_array("B", 4, df.int8)),
        (ValueError, "needs 2 strides", lambda: sdfg.add_array("B", [2, 2], df.int8, strides=[1])),
        (TypeError, "carries a Memlet", lambda: state.add_nedge(a, tasklet, "A[0]")),
        (TypeError, "set of names", lambda: state.add_tasklet("step", "abc", {}, "")),
        (ValueError, "as dst_conn", lambda: state.add_memlet_path(a, tasklet, memlet=Memlet("A[0]"))),
    ]:
        with pytest.raises(error, match=message):
            mistake()
    assert sdfg.arrays["A"].dtype == df.float64
