"""What must outlive a block that is left early, and effects that are easy to lose."""

# ruff: noqa: RUF005, SIM105, SIM115

import os

import numpy as np
import pytest
from jit_support import assert_program_agrees, assert_same_state, without_compiler  # noqa: F401

import dataflow

pytestmark = pytest.mark.usefixtures("without_compiler")


@pytest.mark.parametrize(
    "text",
    [
        "s = [a[0]] ; try: ; >s.append(a[1]) ; >x = a[n + k] ; except IndexError: ; >x = a[0] ; return s, x",
        "s = [] ; def f(): ; >s.append(a[0] * 2) ; >if a[1] > 0: ; >>return 1 ; >return 2 ; return f(), s",
        "d = {'u': a} ; try: ; >d['u'] = a + 1 ; >x = a[n + k] ; except IndexError: ; >x = a[0] ; return d['u'], x",
        "d = {} ; try: ; >d['u'] = a[0] ; >x = a[n + k] ; except IndexError: ; >x = a[0] ; return float(d['u']), x",
        "d = {'u': a} ; for i in range(len(a) * 9): ; >d['u'] = d['u'] + 1 ; try: ; >d['v'] = a[0] ; >a[n + k] = 1 ; "
        "except IndexError: ; >pass ; return d['u'], d['v']",
        "s = [a[0]] ; for i in (0,): ; >s[0] = a[1] * 2 ; >if a[0] > 0: ; >>break ; >a[0] = 1 ; return s",
        "def f(): ; >s = [] ; >if a[1] > 0: ; >>return s ; >s.append(a[0]) ; >return s ; return f()",
        "s = [] ; try: ; >s = [a[0]] ; >x = a[n + k] ; >s.append(x) ; except IndexError: ; >pass ; return s",
        "try: ; >if a[0] < 9: ; >>raise MemoryError('mine') ; except MemoryError: ; >a[0] = 7",
        "s = [a[0], a[1]] ; assert a[0] < 9, f'{s.pop()}' ; return s",
        "def f(): ; >a[0] = 5 ; >return 1 ; try: ; >assert a[0] > 9, f() ; except AssertionError: ; >pass",
    ],
)
def test_a_block_that_may_be_left(text):
    """The first line proves `a[0]` and `a[1]`, so that they cannot leave a `try`."""
    assert_program_agrees(f"first = a[0], a[1] ; {text}", sizes=((5, 7), (4, 4)))


SETTINGS = [1, 2]


def test_the_callers_lists_and_dicts_come_back_as_themselves():
    def pick(a, items, table):
        chosen = items if a[0] > 0 else table["inner"]
        return items, table, chosen, SETTINGS, list(items), items[:], items + [], dict(table), [*items]

    jitted = dataflow.jit(pick)
    for sign in (1.0, -1.0):
        assert_same_state(jitted, lambda sign=sign: [np.array([sign]), [1.0, 2.0], {"inner": [3.0, 4.0]}])
    assert jitted(np.ones(1), [1.0, 2.0], {"inner": [3.0, 4.0]})[3] is SETTINGS


def test_a_file_that_is_left_open_is_flushed(tmp_path):
    def save(path):
        file = open(path, "a")
        file.write("c")

    def sizes(path):
        open(path, "w").write("a")
        first = int(os.path.getsize(path))
        print("b", file=open(path, "a"))
        second = int(os.path.getsize(path))
        save(path)
        third = int(os.path.getsize(path))
        file = open(path, "a")
        file.write("d")
        del file
        return first, second, third, int(os.path.getsize(path))

    with pytest.warns(ResourceWarning):
        assert dataflow.jit(sizes)(str(tmp_path / "text")) == (1, 3, 4, 5)


def test_a_message_that_nobody_reads_still_draws():
    def draws(rng, a):
        try:
            if a[0] > 0:
                raise ValueError(f"bad luck: {rng.random()}")
        except ValueError:
            pass
        try:
            assert a[0] < 0, rng.random()
        except AssertionError:
            pass
        return rng.random()

    jitted = dataflow.jit(draws)
    for a in (np.ones(1), -np.ones(1)):
        assert jitted(np.random.default_rng(0), a) == draws(np.random.default_rng(0), a)
