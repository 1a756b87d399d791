"""The hand-written C is ordinary C: an editor or a linter can read each file by itself."""

import shutil
import subprocess
from pathlib import Path

import pytest

import codegen
from codegen.sources import source_text

FOLDER = Path(codegen.__file__).parent / "c"


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_each_file_compiles_alone_without_warnings(compiler, tmp_path):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    users = [tmp_path / f"{header.stem}.c" for header in FOLDER.glob("*.h")]
    for user in users:
        user.write_text(f'#pragma GCC diagnostic ignored "-Wunused-function"\n#include "{user.stem}.h"\n')
    flags = ["-std=gnu11", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-fopenmp", f"-iquote{FOLDER}"]
    done = subprocess.run([compiler, *flags, *FOLDER.glob("*.c"), *users], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_header_that_two_files_include_appears_once():
    text = source_text("pools.h", "gpu_host.h")
    assert text.count("struct df_context {") == 1 and "#include" not in text
