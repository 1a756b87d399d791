"""Compiled code is that of the function as Python has it, also when its file changes."""

import importlib
import sys

import pytest

import dataflow

MODULE = "def helper(x):\n    return x {} 2\n\n\ndef main(x):\n    return helper(x)\n"


def test_an_edited_file_is_refused_until_it_is_reloaded(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (path := tmp_path / "edited_module.py").write_text(MODULE.format("+"))
    module = importlib.import_module(path.stem)
    assert dataflow.jit(module.main)(5) == 7
    path.write_text(MODULE.format("**"))
    with pytest.raises(Exception, match="Reload"):
        dataflow.jit(module.main)(5.0)
    assert dataflow.jit(importlib.reload(module).main)(5) == 25
