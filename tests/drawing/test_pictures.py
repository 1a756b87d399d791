import re
import shutil
from xml.etree import ElementTree

import pytest
from saved_graphs import chain, everything, nested, scale, windowed
from support import graph, mapped

import dataflow as df
from dataflow import Memlet
from dataflow.drawing import DrawingError

needs_dot = pytest.mark.skipif(shutil.which("dot") is None, reason="Graphviz is not installed")
SVG = "{http://www.w3.org/2000/svg}"


def texts(sdfg, **sizes):
    root = ElementTree.fromstring(sdfg.view(**sizes).svg)
    return [text.text.replace("\xa0", " ").strip() for text in root.iter(f"{SVG}text")]


def edge_line(dot, label):
    return next(line for line in dot.splitlines() if " -> n" in line and label in line)


def width(dot, label):
    return float(re.search(r"penwidth=([\d.]+)", edge_line(dot, label))[1])


def cluster_depth(dot, label):
    return next(len(line) - len(line.lstrip("\t")) - 1 for line in dot.splitlines() if label in line)


def test_states_maps_and_nested_graphs_are_clusters():
    dot = windowed().to_dot()
    assert [cluster_depth(dot, label) for label in ("A\\nfloat64", "graph inner", "x\\nfloat64", "b = a + 1")] == [
        1, 2, 3, 4,
    ]  # fmt: skip


def test_memlets_are_shown_propagated_and_the_graph_is_left_alone(tmp_path):
    sdfg = windowed()
    sdfg.save(tmp_path / "before")
    line = edge_line(sdfg.to_dot(), "A[2:N - 1]")
    assert "volume N - 3" in line and "window [1:N]" in line
    sdfg.save(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()
    assert sdfg.to_dot() == sdfg.to_dot()


def test_sizes_give_exact_volumes_and_follow_the_symbol_mapping():
    dot = windowed().to_dot(N=2000)
    assert "volume 1,997" in edge_line(dot, "A[2:N - 1]") and "volume 1,997" in edge_line(dot, "x[1:M - 1]")
    assert "volume 0" in edge_line(windowed().to_dot(N=1), "A[2:N - 1]")
    sdfg = nested(1)
    mapped(sdfg.node(0).node(0).sdfg.node(0), {"i": "0:N"}, {}, "a = 1", {"a": "A[i]"})
    sdfg.node(0).node(0).symbol_mapping["N"] = "N // 2"
    assert "volume 50 " in sdfg.to_dot(N=100) and "volume 100 " not in sdfg.to_dot(N=100)


def test_a_map_parameter_hides_a_size_of_the_same_name():
    sdfg = graph(A=(["N"], df.float64), B=([4], df.float64))
    mapped(sdfg.add_state(), {"N": "1:4"}, {"a": "A[0:N]"}, "b = a[0]", {"b": "B[N]"})
    assert "volume N " in edge_line(sdfg.to_dot(N=9), "A[0:N] → a")


@pytest.mark.parametrize(("sizes", "message"), [({"K": 3}, "no symbol 'K'.*N"), ({"N": 2.5}, "must be an integer")])
def test_wrong_sizes_are_refused(sizes, message):
    with pytest.raises(TypeError, match=message):
        scale().to_dot(**sizes)


def test_edges_are_as_wide_as_the_bytes_they_move():
    sdfg = graph(A=(["N", "N"], df.float64), x=(["M"], df.int8), y=(["M"], df.float64))
    state = sdfg.add_state()
    mapped(state, {"i": "0:M"}, {"a": "x[i]"}, "b = a", {"b": "y[i]"})
    mapped(state, {"i": "0:N", "j": "0:N"}, {}, "b = 0", {"b": "A[i, j]"})
    dot = sdfg.to_dot()
    assert width(dot, "x[i]") < width(dot, "x[0:M]") < width(dot, "y[0:M]") < width(dot, "A[0:N, 0:N]")
    dot = sdfg.to_dot(N=2, M=1000)
    assert width(dot, "A[0:N, 0:N]") < width(dot, "x[0:M]")


def test_deep_and_large_graphs_give_dot():
    assert nested(50).to_dot().count("graph level") == 50
    assert chain(300).to_dot().count("b = a + 1") == 300


@needs_dot
def test_the_svg_shows_every_kind_of_part():
    expected = {
        "if t < STEPS", "t = t + 1", "body: runs 3 times", "M = N - 1, by = t + 1", "k = M - 1:0:-1", "volume ≤ N",
        "stream float64[1]", "view float64[N]", "lambda a, b: a + b", "Reduce over axes [1], from 0.5", "# größe",
    }  # fmt: skip
    assert expected <= set(texts(everything()))


def cycle(sdfg, state):
    state.add_nedge(state.sink_nodes()[0], state.source_nodes()[0], Memlet())


def undeclared(sdfg, state):
    state.add_nedge(state.add_read("lost"), state.add_write("B"), Memlet("lost"))


def unclosed(sdfg, state):
    state.add_map("open", {"k": "0:N"})


def inside_itself(sdfg, state):
    state.add_nested_sdfg(sdfg, None, {}, {}, {})


def tangled(sdfg, state):
    other = sdfg.add_state()
    for src, dst in ((state, state), (other, other), (state, other), (other, state)):
        sdfg.add_edge(src, dst, df.InterstateEdge("?!"))


@needs_dot
@pytest.mark.parametrize("spoil", [cycle, undeclared, unclosed, inside_itself, tangled])
def test_a_graph_that_is_not_valid_is_drawn_and_says_why(spoil):
    sdfg = scale()
    spoil(sdfg, sdfg.node(0))
    shown = texts(sdfg)
    assert "b = 2 * a" in shown and "A[i] → a" in shown
    assert any(text.startswith("Memlets are not propagated") for text in shown)


@needs_dot
@pytest.mark.parametrize(
    "text", ['"]; n0 -> n1 [x="', "<b>bold</b>", "</svg><script>f()</script>", "\\N \\G \\", "&amp; $svg --> <!--"]
)
def test_users_text_stays_text(text):
    sdfg = df.SDFG(text)
    state = sdfg.add_state(text, is_start_block=True)
    entry, _ = state.add_map(text, {"i": "0:2"})
    tasklet = state.add_tasklet(text, {}, {}, text, debuginfo=df.errors.Place(text, 1))
    state.add_nedge(entry, tasklet, Memlet(data=text))
    sdfg.add_state_after(state, "next", condition=text)
    shown = texts(sdfg)
    assert shown.count(text) == 5  # the graph, the state, the map, the code and the memlet
    assert f"if {text}" in shown and f"# {text}" in shown
    assert sdfg.view().html.count("<script") == 1


@needs_dot
def test_control_characters_and_long_code_are_tamed():
    sdfg = df.SDFG("g")
    sdfg.add_state("a\0b\udc80").add_tasklet("t", {}, {}, "x = " + "1 + " * 9000 + "1\n" + "pass\n" * 100)
    shown = texts(sdfg)
    assert any(text.startswith("a\\x00b\\udc80") for text in shown) and "… 91 more lines" in shown


@needs_dot
def test_view_saves_by_the_ending_and_shows_in_notebooks(tmp_path):
    for ending in ("svg", "html", "dot"):
        picture = scale().view(tmp_path / "new" / f"graph.{ending}", N=8)
        assert (tmp_path / "new" / f"graph.{ending}").read_text(encoding="utf-8") == getattr(picture, ending)
    assert picture._repr_svg_().startswith("<svg") and picture.svg in picture.html
    assert not re.search(r"\b(src|href)=|url\(|@import", picture.html)


def test_an_unknown_ending_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"\.svg, \.html or \.dot"):
        scale().view(tmp_path / "graph.bmp")


def test_without_graphviz_dot_text_works_and_svg_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    scale().view(tmp_path / "graph.dot")
    with pytest.raises(DrawingError, match="apt install graphviz"):
        scale().view(tmp_path / "graph.svg")
    assert [file.name for file in tmp_path.iterdir()] == ["graph.dot"]
