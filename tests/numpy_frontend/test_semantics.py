"""Each small program means under `jit` what it means in NumPy, at several sizes."""

import pytest
from jit_cases import ALL
from jit_support import assert_program_agrees, without_compiler  # noqa: F401

CASES = {f"{topic}{number}": text for topic, cases in ALL.items() for number, text in enumerate(cases)}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.usefixtures("without_compiler")
def test_translation(name):
    assert_program_agrees(CASES[name])


@pytest.mark.parametrize("name", CASES)
def test_compiled(name, request):
    """A sample by default, and all with more `--seeds`."""
    if list(CASES).index(name) % max(1, 240 // request.config.getoption("--seeds")) == 0:
        assert_program_agrees(CASES[name], sizes=[(5, 7)])
