"""Small documents in DaCe's format, for what its own samples do not show."""


def code(text, language="Python"):
    return {"string_data": text, "language": language}


def array(dtype, size="N", **more):
    return {"type": "Array", "attributes": {"dtype": dtype, "shape": [size], "strides": ["1"], **more}}


def ranges(first, last):
    return {"type": "Range", "ranges": [{"start": first, "end": last, "step": "1", "tile": "1"}]}


def node(kind, **attributes):
    return {"type": kind, "label": attributes.get("label", "node"), "attributes": attributes}


def edge(src, src_connector, dst, dst_connector, data, first, last=None, **more):
    memlet = {"data": data, "subset": ranges(first, last or first), **more}
    ends = {"src": str(src), "src_connector": src_connector, "dst": str(dst), "dst_connector": dst_connector}
    return {**ends, "attributes": {"data": {"type": "Memlet", "attributes": memlet}}}


def document(arrays, nodes, edges, **more):
    state = {"type": "SDFGState", "label": "main", "nodes": nodes, "edges": edges}
    attributes = {"name": "sample", "_arrays": arrays, "symbols": {"N": "int32"}, **more}
    return {"type": "SDFG", "attributes": attributes, "nodes": [state], "edges": [], "dace_version": "1.0.2"}


def elementwise(text, given="int32", result="float64", output="b", last="N - 1", language="Python"):
    """A map that runs the code with `a = A[i]`, and writes its output to `B[i]`."""
    passage = {"in_connectors": {"IN_1": None}, "out_connectors": {"OUT_1": None}}
    connectors = {"in_connectors": {"a": None}, "out_connectors": {output: None}}
    nodes = [
        node("AccessNode", data="A"),
        node("MapEntry", label="each", params=["i"], range=ranges("0", last), **passage),
        node("Tasklet", label="work", code=code(text, language), **connectors),
        node("MapExit", **passage) | {"scope_entry": "1"},
        node("AccessNode", data="B"),
    ]
    edges = [
        edge(0, None, 1, "IN_1", "A", "0", "N - 1"),
        edge(1, "OUT_1", 2, "a", "A", "i"),
        edge(2, output, 3, "IN_1", "B", "i"),
        edge(3, "OUT_1", 4, None, "B", "0", "N - 1"),
    ]
    return document({"A": array(given), "B": array(result)}, nodes, edges)
