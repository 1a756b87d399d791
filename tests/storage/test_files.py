import copy
import difflib
import gzip
import json
import os
import pickle
import random
from pathlib import Path

import numpy as np
import pytest
from saved_graphs import (
    chain,
    check_everything,
    check_structured,
    everything,
    nested,
    scale,
    slots,
    structured,
    windowed,
)
from support import graph, mapped

import dataflow as df
from dataflow import Memlet
from dataflow.storage import FileFormatError, files, reader

SAMPLE = Path(__file__).parents[1] / "samples" / "format-1.sdfg.json"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "graph.sdfg.json"


def reloaded(sdfg, path):
    sdfg.save(path)
    return df.SDFG.from_file(path)


def saved(sdfg, path):
    sdfg.save(path)
    return path.read_text(encoding="utf-8")


def code(sdfg):
    return sdfg.generate_code()[0].code


def memlets(sdfg):
    found = [edge.data for edge, _ in sdfg.all_edges_recursive() if isinstance(edge.data, Memlet)]
    return [(str(m), str(m.window), m.volume, m.dynamic, m.wcr, m.movement is None) for m in found]


def refusal(path, content):
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    with pytest.raises(FileFormatError) as caught:
        df.SDFG.from_file(path)
    assert str(caught.value).startswith(f"{path}: ")
    return str(caught.value)


# Round trips


def test_the_sample_of_format_1_opens_and_computes():
    """Never regenerate the sample: it stands for the files that users hold."""
    check_everything(df.SDFG.from_file(SAMPLE))


def test_the_sample_of_format_2_opens_and_computes():
    check_structured(df.SDFG.from_file(SAMPLE.with_name("format-2.sdfg.json"), allow_c=True))


@pytest.mark.parametrize("propagate", [False, True])
@pytest.mark.parametrize("build", [scale, windowed, everything, structured])
def test_round_trip_keeps_the_c_and_the_file(build, propagate, path):
    sdfg = build()
    if propagate:
        df.propagate_memlets_sdfg(sdfg)
    text = saved(sdfg, path)
    loaded = df.SDFG.from_file(path, allow_c=True)
    assert saved(loaded, path) == text
    assert memlets(loaded) == memlets(sdfg)
    assert code(loaded) == code(sdfg) == code(build())


def test_round_trip_keeps_what_the_user_set(path):
    sdfg = everything()
    df.propagate_memlets_sdfg(sdfg)
    loaded = reloaded(sdfg, path)
    assert loaded.arg_names == sdfg.arg_names
    assert list(loaded.symbols.items()) == list(sdfg.symbols.items())
    assert loaded.start_state.label == "start"
    assert [(n, repr(d), vars(d) | {"debuginfo": 0}) for n, d in loaded.arrays.items()] == [
        (n, repr(d), vars(d) | {"debuginfo": 0}) for n, d in sdfg.arrays.items()
    ]
    for (new, _), (old, _) in zip(loaded.all_nodes_recursive(), sdfg.all_nodes_recursive(), strict=True):
        assert repr(new) == repr(old)
        assert new.debuginfo == (os.path.basename(old.debuginfo.file), old.debuginfo.line)
        for name in ("in_connectors", "out_connectors", "symbol_mapping"):
            assert list(getattr(new, name, {}).items()) == list(getattr(old, name, {}).items())
        for name in ("setzero", "code", "schedule", "unroll", "axes", "identity", "executions", "dynamic_executions"):
            assert getattr(new, name, None) == getattr(old, name, None)
    assert os.path.dirname(__file__) not in path.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "value",
    [
        True, 2**70, 1.0, -0.0, 5e-324, -float("nan"), complex(float("inf"), -0.0), np.bool_(False), np.float64(1),
        np.uint64(2**64 - 1), np.float32(7.038531e-26), np.complex64(0.1 + 2j), np.zeros((0, 3)),
        np.array([True, False]), np.arange(6, dtype=np.int8).reshape(2, 3).T, np.array([[np.nan, 1j]]),
    ],
    ids=repr,
)  # fmt: skip
def test_constants_keep_their_type_and_bits(value, path):
    back = reloaded(df.SDFG("constants", {"c": value}), path).constants["c"]
    assert type(back) is type(value)
    assert repr(back) == repr(value)
    assert np.asarray(back).dtype == object or np.asarray(back).tobytes() == np.asarray(value).tobytes()


def random_index(rng, depth):
    if depth == 0:
        return rng.choice(["N", "M", "i", "2", "3", "7"])
    forms = ["({} + {})", "({} - {})", "({} * {})", "({} // {})", "({} % {})", "min({}, {})", "max({}, -{})"]
    return rng.choice(forms).format(random_index(rng, depth - 1), random_index(rng, rng.randrange(depth)))


def test_random_subsets_come_back_the_same(path):
    rng, sdfg = random.Random(0), graph(A=(["N"], df.float64))
    state = sdfg.add_state()
    node = state.add_read("A")
    for _ in range(400):
        first, last, step = random_index(rng, 3), random_index(rng, 3), rng.choice([1, 1, -1, 3, "M", "-M"])
        state.add_nedge(node, node, Memlet(data="A", subset=[(first, rng.choice([first, last]), step)], volume=last))
    for new, old in zip(reloaded(sdfg, path).node(0).edges(), state.edges(), strict=True):
        assert (new.data.subset.spans, new.data.count) == (old.data.subset.spans, old.data.count)


def test_saving_between_propagations_changes_nothing(path):
    sdfg = windowed()
    df.propagate_memlets_sdfg(sdfg)
    text = saved(sdfg, path)
    loaded = df.SDFG.from_file(path)
    df.propagate_memlets_sdfg(loaded)
    assert saved(loaded, path) == text
    memlet = loaded.node(0).edges()[0].data
    assert (str(memlet.window), str(memlet.subset)) == ("1:N", "2:N - 1")
    a, b = np.arange(6.0), np.zeros(6)
    loaded(A=a, B=b)
    np.testing.assert_array_equal(b, [0, 0, 3, 4, 5, 0])


def test_a_propagated_volume_does_not_come_back_as_given(path):
    sdfg = graph(A=(["N"], df.float64), B=(["N"], df.float64))
    state = sdfg.add_state()
    _, entry, _ = mapped(state, {"i": "0:N", "j": "0:5"}, {"a": "A[i]"}, "b = a", {"b": "B[i]"})
    outer = copy.deepcopy(state.in_edges(entry)[0].data)
    mapped(sdfg.add_state_after(state), {"k": "0:2"}, {"a": outer}, "b = a[k]", {"b": "B[k]"})
    for one in (reloaded(sdfg, path), sdfg):
        df.propagate_memlets_sdfg(one)
        (edge,) = [e for e in one.node(1).edges() if isinstance(e.dst, df.nodes.MapEntry)]
        assert edge.data.volume == 2 * df.symbol("N")


def test_loaded_memlets_answer_as_they_did_even_after_edits(path):
    sdfg = graph(A=(["N"], df.float64), B=(["N", "N"], df.float64))
    mapped(sdfg.add_state(), {"i": "1:N - 1", "j": "1:i"}, {"a": "A[j]"}, "b = a", {"b": "B[i, j]"})
    df.propagate_memlets_sdfg(sdfg)
    loaded = pickle.loads(pickle.dumps(reloaded(sdfg, path)))
    loaded.node(0).node(0).range = "0:1, 0:1"
    path.unlink()

    def answers(one):
        outer = [edge.data for edge in one.node(0).edges() if edge.data.movement is not None]
        return [(m.exact, m.footprint, m.volume_at(N=0), m.volume_at(N=6), m.footprint_at(N=6)) for m in outer]

    assert answers(loaded) == answers(sdfg)
    assert [answer[2:] for answer in answers(loaded)] == [(0, 6, 3), (0, 6, 6)]


def test_a_graph_that_is_not_valid_is_kept_as_it_is(path):
    sdfg = df.SDFG("not a name")
    state = sdfg.add_state('"\n\udc80')
    sdfg.add_node(df.SDFGState(state.label, sdfg))
    entry, exit = state.add_map("m", {"i": "0:N"})
    state.remove_node(entry)
    state.add_nedge(exit, state.add_tasklet("t", {"x"}, {}, "int x;", df.Language.CPP), Memlet("late"))
    state.add_reduce("lambda a, b: a", [])
    sdfg.add_array("late", [3], df.int8)
    text = saved(sdfg, path)
    loaded = df.SDFG.from_file(path, allow_c=True)
    assert saved(loaded, path) == text
    assert [one.label for one in loaded.states()] == [state.label] * 2
    assert (loaded.node(0).edges()[0].data.subset, loaded.node(0).node(2).axes) == (None, [])


def test_errors_in_a_loaded_graph_point_at_the_script(path):
    sdfg = scale()
    node = sdfg.node(0).add_read("nowhere")
    with pytest.raises(df.InvalidSDFGError, match=f"test_files.py:{node.debuginfo.line}"):
        reloaded(sdfg, path).validate()


def test_a_graph_nested_twice_stays_one_graph(path):
    sdfg = nested(1)
    state, inner = sdfg.add_state_after(sdfg.node(0)), sdfg.node(0).node(0).sdfg
    state.add_edge(state.add_nested_sdfg(inner, None, {}, {"A"}), "A", state.add_write("A"), None, Memlet("A"))
    loaded = reloaded(sdfg, path)
    assert loaded.node(0).node(0).sdfg is loaded.node(1).node(0).sdfg
    assert code(loaded) == code(sdfg)


@pytest.mark.parametrize(("build", "size"), [(nested, 50), (chain, 2000)])
def test_deep_and_large_graphs_save_load_pickle_and_copy(build, size, path):
    text = saved(build(size), path)
    twin = copy.deepcopy(pickle.loads(pickle.dumps(df.SDFG.from_file(path))))
    assert saved(twin, path) == text


def test_regions_assumptions_and_hints_come_back():
    sdfg = structured()
    loaded = df.SDFG.from_json(json.loads(json.dumps(sdfg.to_json())), allow_c=True)
    assert [repr(block) for block in loaded.blocks()] == [repr(block) for block in sdfg.blocks()]
    assert (loaded.assumptions, loaded.preconditions) == ({"N": {"positive"}}, [df.symbol("N") - 2])
    assert loaded.arrays["A"].alignment == 64 and loaded.c_code == sdfg.c_code


@pytest.mark.parametrize(("name", "compress"), [("a.sdfgz", None), ("a.sdfg", True)])
def test_compressed_files(name, compress, tmp_path, path):
    sdfg = everything()
    sdfg.save(tmp_path / name, compress=compress)
    text = gzip.decompress((tmp_path / name).read_bytes()).decode()
    assert saved(sdfg, path) == text == saved(df.SDFG.from_file(tmp_path / name), path)


def test_the_digest_follows_the_graph_but_not_its_name():
    first, second = scale(), scale()
    second.name = "other"
    assert first.hash_sdfg() == second.hash_sdfg() != windowed().hash_sdfg()


def test_pickles_are_not_written(path):
    with pytest.raises(ValueError, match="pickle"):
        scale().save(path, use_pickle=True)


# Diffs, editors and the disk


def test_a_new_node_changes_few_lines_even_if_the_script_moves(path):
    sdfg = chain(20)
    before = saved(sdfg, path)
    state = sdfg.node(3)
    old = state.nodes()
    state.add_nedge(state.add_tasklet("first", {}, {}, "pass"), old[0], Memlet())
    for node, _ in sdfg.all_nodes_recursive():
        node.debuginfo = node.debuginfo._replace(line=node.debuginfo.line + 1)
    after = saved(sdfg, path).splitlines()
    kept = difflib.SequenceMatcher(None, before.splitlines(), after, autojunk=False).get_matching_blocks()
    assert len(after) - sum(block.size for block in kept) == 5  # node, edge, two commas and the source lines


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: json.dumps(json.loads(text, parse_int=float)).encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: json.dumps(json.loads(text), sort_keys=True).encode(),
        lambda text: json.dumps(json.loads(text, object_pairs_hook=lambda p: dict(p[::-1])), indent="\t").encode(),
    ],
)
def test_a_file_resaved_by_an_editor_loads_the_same(resave, path):
    text = saved(df.SDFG.from_file(SAMPLE), path)
    path.write_bytes(resave(text))
    assert saved(df.SDFG.from_file(path), path) == text


def test_save_makes_folders_and_keeps_links_and_permissions(tmp_path):
    real, link = tmp_path / "a" / "b" / "graph.json", tmp_path / "link.json"
    scale().save(str(real))
    real.chmod(0o640)
    link.symlink_to(real)
    windowed().save(link)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    assert df.SDFG.from_file(real).name == "windowed"


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    text = saved(scale(), path)

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=f"No space.*{path.name}"):
        windowed().save(path)
    assert path.read_text() == text
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("name", ["lambda", "\N{MICRO SIGN}"])
def test_what_could_not_be_read_back_is_not_saved(name, path):
    with pytest.raises(FileFormatError, match=f"cannot save graph 'test'.*{name}"):
        graph(A=([df.symbol(name)], df.float64)).save(path)
    assert not path.exists()


# Bad files


def test_a_file_cut_anywhere_is_called_truncated(path):
    content = SAMPLE.read_bytes().rstrip()
    for length in [*range(1, len(content), 7), content.index("ö".encode()) + 1, len(content) - 1]:
        assert "truncated" in refusal(path, content[:length]), length


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"import dataflow", "not a saved graph"),
        (pickle.dumps({"graphs": []}), "not JSON"),
        (gzip.compress(b"{}", mtime=0)[:-9], "truncated"),
        (gzip.compress(b"{}", mtime=0)[:-8] + bytes(8), "damaged"),
        (gzip.compress(bytes(2**24 + 1), mtime=0), "unpacks to more than 16 MiB"),
        (b'{"a": 1,\n "b" 2}', "line 2, column 6"),
        (b'{"format": "dataflow-sdfg", "version": 1, "version": 2}', '"version" stands twice'),
        (b"[" * 200_000, "nested"),
        ([1, 2], "not a saved graph"),
        ({"name": "package"}, "not a saved graph"),
        ({"type": "SDFG", "attributes": {"name": "g"}, "dace_version": "3.0"}, "DaCe 3.0"),
        ({"format": "dataflow-sdfg", "version": 3, "other": 1}, "version 3, which is newer"),
        ({"format": "dataflow-sdfg", "version": "1"}, '"version" must be an integer'),
        ({"format": "dataflow-sdfg", "version": 1, "graphs": []}, "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_refused_with_the_cause(content, cause, path):
    assert cause in refusal(path, content)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"setzero"', '"setzeros"', 'states["start"].nodes["spare"]: the key "setzeros" is not known here. Did you'),
        ('"dst": "Z"', '"dst": "Y"', 'states["start"].edges[5]: "dst" is "Y", which is not a node of this state'),
        ('"id": "A#2"', '"id": "A"', 'also has the id "A"'),
        ('"transient": true', '"transient": "false"', '"transient" must be true or false, not "false"'),
        ('"type": "int32"', '"type": "object"', 'symbols["N"]: "type" is "object"'),
        ('"1 2 3 4"', '"1 2 3"', "has 3 numbers, but its type and shape need 4"),
        ('"1 2 3 4"', '"1 2 3 40000"', "40000"),
        ('"1 2 3 4"', '"1 2 3 4.5"', "'4.5' is not an integer"),
        ('"strides": ["1", "N"]', '"strides": ["1"]', "needs 2 strides"),
        ('"graph": "bump"', '"graph": "everything"', "nested in itself"),
        ('"0:10:8:2"', '"0:10:0"', "step of zero"),
        ('["N", "4"]', '["N", "(a + b + c + d)**14"]', 'containers["A"]: "shape": multiplied out, it has more than'),
        ('"0:10:8:2"', '"0:9**9**9"', "too large"),
        ('"0:10:8:2"', '"0:(a + b + c + d + e + f)**60"', "terms"),
        ('"0:10:8:2"', '"' + "-" * 900 + '1"', "deep"),
        ('"0:10:8:2"', '"' + "N" * 100_001 + '"', "longer than the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_malformed_files_are_refused_with_the_place(old, new, message, path):
    assert message in refusal(path, SAMPLE.read_bytes().replace(old.encode(), new.encode(), 1))


def test_any_wrong_value_gives_a_graph_or_a_format_error(path):
    rng, document, refused = random.Random(1), json.loads(SAMPLE.read_bytes()), 0
    for holder, key in rng.sample(list(slots(document)), 400):
        old, holder[key] = holder[key], rng.choice([None, True, -1, 1.5, "", "x y", "1//0", [], [[]], {}, {"a": 1}])
        path.write_text(json.dumps(document))
        try:
            df.SDFG.from_file(path)
        except FileFormatError:
            refused += 1
        holder[key] = old
    assert refused > 200


def test_no_text_in_a_file_is_run(path, tmp_path):
    marker, document = tmp_path / "ran", json.loads(SAMPLE.read_bytes())
    del document["sources"]
    for holder, key in [(holder, key) for holder, key in slots(document) if isinstance(holder[key], str)]:
        old, holder[key] = holder[key], f"open({str(marker)!r}, 'w')"
        path.write_text(json.dumps(document))
        try:
            loaded = df.SDFG.from_file(path)
        except FileFormatError:
            pass
        else:
            assert key not in ("code", "condition", "value") or not loaded.is_valid()
        holder[key] = old
    assert not marker.exists()


def test_limits_on_size_and_nesting(path):
    with open(path, "wb") as file:
        file.truncate(files.MAX_FILE_BYTES + 1)
    with pytest.raises(FileFormatError, match="larger than the limit of 256 MiB"):
        df.SDFG.from_file(path)

    def levels(depth, uses):
        inner = [[{"id": str(n), "kind": "nested", "graph": f"g{at + 1}"} for n in range(uses)] for at in range(depth)]
        graphs = [{"id": f"g{at}", "states": [{"id": "s", "nodes": nodes}]} for at, nodes in enumerate([*inner, []])]
        return {"format": "dataflow-sdfg", "version": 1, "graphs": graphs}

    assert "deeper than the limit of 200" in refusal(path, levels(reader.MAX_NESTING + 1, 1))
    assert "limit of 5,000,000 nodes" in refusal(path, levels(40, 2))
    path.write_text(json.dumps(levels(reader.MAX_NESTING, 1)))
    assert len(list(df.SDFG.from_file(path).all_sdfgs_recursive())) == 201


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64])
def test_the_payload_of_a_nan_is_kept(tmp_path, dtype):
    values = np.array([1, np.nan, -np.nan, np.nan], np.finfo(dtype).dtype)
    values.view(f"u{values.itemsize}")[1:3] += 1954
    sdfg = df.SDFG("marked")
    sdfg.add_constant("table", values.view(dtype))
    sdfg.save(tmp_path / "marked.json")
    assert df.SDFG.from_file(tmp_path / "marked.json").constants["table"].tobytes() == values.tobytes()


def test_a_library_node_keeps_its_side_effects():
    sdfg = df.SDFG("effects")
    sdfg.add_state().add_node(node := df.libraries.blas.Dot("dot"))
    node.has_side_effects = True
    assert df.SDFG.from_json(sdfg.to_json()).start_state.nodes()[0].has_side_effects


def test_serialize_reads_graphs_and_plain_data():
    sdfg = df.SDFG.from_file(SAMPLE.with_name("format-2.sdfg.json"), allow_c=True)
    for text in (df.serialize.dumps(sdfg), df.serialize.dumps(sdfg.to_json(), indent=1)):
        assert df.serialize.loads(text, allow_c=True).to_json() == sdfg.to_json()
    with pytest.raises(FileFormatError, match="holds C"):
        df.serialize.loads(text)
    assert df.serialize.loads('{"a": [1]}') == {"a": [1]}
