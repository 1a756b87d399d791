import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from saved_graphs import everything, scale

import dataflow as df
from dataflow.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder that holds scale.json. Returns its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DATAFLOW_CACHE_DIR", str(tmp_path / "cache"))
    scale().save("scale.json")

    def run(line):
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def test_validate(run):
    assert run("validate scale.json") == (0, "scale.json: graph 'scale' is valid\n", "")


@pytest.mark.parametrize("command", ["validate", "code", "report"])
def test_an_invalid_graph_gives_status_1_and_the_source_line(command, run):
    sdfg = scale()
    node = sdfg.node(0).add_read("nowhere")
    sdfg.save("bad.json")
    status, output, errors = run(f"{command} bad.json")
    assert (status, output, errors.count("\n")) == (1, "", 1)
    assert errors.startswith(f"dataflow: bad.json: test_command.py:{node.debuginfo.line}: ") and "nowhere" in errors


def test_code(run, tmp_path):
    expected = scale().generate_code()[0].code
    assert run("code scale.json") == (0, expected, "")
    assert run("code scale.json -o out/scale.c") == (0, "", "")
    assert (tmp_path / "out" / "scale.c").read_text() == expected


def test_code_options(run):
    everything().save("all.json")
    plain = everything().generate_code(optimize=False, check_bounds=False)[0].code
    assert run("code all.json --no-optimize --no-bounds-checks")[1] == plain != run("code all.json")[1]


def test_report(run):
    assert run("report scale.json")[1] == f"{scale().report()}\n"
    for line in ("report scale.json N=10 --json", "report scale.json --json N=10"):
        program = json.loads(run(line)[1])["program"]
        assert (program["elements_read"], program["bytes_written"]) == (10, 80)


def test_explain(run):
    assert run("explain scale.json") == (0, f"{df.SDFG.from_file('scale.json').explain()}\n", "")


def test_draw_prints_dot(run):
    assert run("draw scale.json N=10") == (0, df.SDFG.from_file("scale.json").to_dot(N=10), "")


@pytest.mark.skipif(shutil.which("dot") is None, reason="Graphviz is not installed")
def test_draw_writes_pictures(run, tmp_path):
    assert run("draw scale.json -o scale.html N=77")[0] == 0
    assert "volume 77" in (tmp_path / "scale.html").read_text(encoding="utf-8")
    assert run("draw scale.json --format svg")[1].startswith("<svg")


def test_toolchain(run):
    rows = dict(line.split(None, 1) for line in run("toolchain")[1].splitlines())
    assert shutil.which(rows["compiler"].split()[0]) and "-shared" in rows["flags"] and int(rows["threads"]) >= 1


def test_cache_is_shown_and_cleared_but_other_files_stay(run, tmp_path):
    assert "entries   0\n" in run("cache")[1]
    sdfg = scale()
    sdfg.node(0).node(1).code = "b = 1234.5 * a"
    sdfg(A=np.ones(2), B=np.ones(2))
    (tmp_path / "cache" / "notes.txt").write_text("mine")
    assert "entries   0\n" not in run("cache show")[1]
    assert run("cache clear")[1].startswith("removed ")
    assert "entries   0\n" in run("cache")[1] and (tmp_path / "cache" / "notes.txt").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "COMMAND"),
        ("compile scale.json", "invalid choice"),
        ("validate", "FILE"),
        ("validate scale.json extra", "unrecognized arguments: extra"),
        ("validate absent.json", "absent.json: No such file"),
        ("validate .", "Is a directory"),
        ("validate cut.json", "cut.json: the file is truncated"),
        ("report scale.json N=ten", "as in N=100"),
        ("report scale.json N=1 N=2", "twice"),
        ("report scale.json K=1", "no symbol 'K'"),
        ("report scale.json --jsno", "--jsno"),
        ("draw scale.json -o scale.bmp", ".svg, .html or .dot"),
        ("code scale.json -o scale.json", "the graph itself"),
        ("code scale.json -o scale.json/x.c", "Not a directory"),
    ],
)
def test_bad_input_gives_status_2_and_one_line(line, message, run, tmp_path):
    (tmp_path / "cut.json").write_bytes((tmp_path / "scale.json").read_bytes()[:200])
    status, output, errors = run(line)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert message in errors


@pytest.mark.parametrize(("line", "remedy"), [("toolchain", "install gcc"), ("draw scale.json -o a.svg", "graphviz")])
def test_a_missing_program_gives_status_3(line, remedy, run, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    status, _, errors = run(line)
    assert status == 3 and remedy in errors


def test_as_a_module_in_an_ascii_locale_and_into_a_closed_pipe(tmp_path):
    everything().save(tmp_path / "all.json")
    command = [sys.executable, "-m", "dataflow", "draw", tmp_path / "all.json"]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}, check=True)
    assert "größe" in done.stdout.decode()
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, check=False)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")
