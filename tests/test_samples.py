"""The samples run, and their C is clean under the address and undefined-behaviour sanitizers."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SAMPLES = sorted((Path(__file__).parent.parent / "samples").glob("*.py"))


def run(sample, folder, **environment):
    done = subprocess.run(
        [sys.executable, sample], cwd=folder, env=os.environ | environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0 and done.stdout, done.stderr
    assert "runtime error" not in done.stderr and "AddressSanitizer" not in done.stderr


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_a_sample_runs_and_leaves_only_its_pictures(sample, tmp_path):
    run(sample, tmp_path)
    assert {path.suffix for path in tmp_path.iterdir()} <= {".png", ".dot", ".svg"}


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_a_sample_under_the_sanitizers(sample, tmp_path):
    try:
        runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    except OSError:
        pytest.skip("needs GCC")
    if not os.path.isabs(runtime):
        pytest.skip("needs GCC's libasan")
    flags = "-O1 -fsanitize=address,undefined -fno-sanitize-recover=all"
    # The sanitizer must find C++'s exceptions when it starts, and Matplotlib throws one.
    run(sample, tmp_path, CC="gcc", CFLAGS=flags, LD_PRELOAD=f"{runtime} libstdc++.so.6", ASAN_OPTIONS="detect_leaks=0")
