"""The manual's examples run, and its reference names the whole public surface."""

import importlib
import linecache
import re
from pathlib import Path

import pytest

from codegen import binding

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OWN_PAGES = {
    "dataflow.lang": ["kernels", "fields", "deferred"],
    "dataflow.lang.math": ["kernels"],
    "dataflow.lang.types": ["kernels"],
    "dataflow.numpy_frontend": ["jit", "objects"],
    "dataflow.sparse": ["sparse"],
}
PUBLIC = [
    *OWN_PAGES,
    "dataflow",
    *(f"dataflow.{name}" for name in ("data", "dtypes", "memlet", "nodes", "properties", "subsets", "symbolic")),
    *(f"dataflow.sdfg{name}" for name in ("", ".propagation", ".report", ".sdfg", ".state", ".validation")),
    *(f"dataflow.transformation{name}" for name in ("", ".dataflow", ".interstate")),
    *(f"dataflow.sdfg.{name}" for name in ("infer_types", "replace", "scope", "utils")),
    "dataflow.drawing",
    "dataflow.errors",
    "dataflow.gpu",
    "dataflow.storage",
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch, capsys):
    """A `text` block right after an example is what it prints, apart from line numbers."""
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    blocks = re.findall(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", page.read_text(), re.DOTALL)
    for code, shown in blocks:
        # Kernels and jitted functions are compiled from their source, which a notebook provides in the same way.
        monkeypatch.setitem(linecache.cache, "example.py", (len(code), None, code.splitlines(True), "example.py"))
        exec(compile(code, "example.py", "exec"), namespace)
        printed = capsys.readouterr().out
        assert not shown or re.sub(r"py:\d+", "", printed).split() == re.sub(r"py:\d+", "", shown).split(), printed


def test_the_stages_of_the_architecture_page(monkeypatch, capsys):
    """The lines of each `ir` and `c` block stand, in their order, in what the compiler makes of the first example."""
    page, library, code = (ROOT / "docs" / "architecture.md").read_text(), binding.Library, []
    example = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    monkeypatch.setenv("DATAFLOW_IR", "dump")
    monkeypatch.setattr(binding, "Library", lambda source, *rest: code.append(source) or library(source, *rest))
    monkeypatch.setitem(linecache.cache, "example.py", (len(example), None, example.splitlines(True), "example.py"))
    exec(compile(example, "example.py", "exec"), {})
    made = {"ir": capsys.readouterr().err, "c": code[0]}
    for language, shown in re.findall(r"```(ir|c)\n(.*?)```", page, re.DOTALL):
        lines = map(str.strip, made[language].splitlines())
        assert all(line.strip() in lines for line in shown.splitlines()), shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\(([^)#:]+)[^):]*\)", re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("module", PUBLIC)
def test_the_reference_is_complete(module):
    pages = OWN_PAGES.get(module, ["api"])
    words = {word for page in pages for word in re.findall(r"\w+", (ROOT / "docs" / f"{page}.md").read_text())}
    assert set(importlib.import_module(module).__all__) <= words
