"""The timing of a loop with and without threads, run against a clock that the test sets."""

import ctypes

import pytest

from codegen.sources import source_text
from codegen.toolchain import find_toolchain

DRIVER = """
static double now;
static double fake_clock(void) { return now; }

/* Takes the seconds that each iteration needs either way, and notes which way each ran. */
void run(int count, const double *on_threads, const double *alone, char *ways) {
  df_trial_state trial = {0};
  for (int n = 0; n < count; n++) {
    df_trial_advance(&trial, fake_clock, 0.003);
    ways[n] = trial.alone ? 'a' : 'T';
    now += trial.alone ? alone[n] : on_threads[n];
  }
}
"""


@pytest.fixture(scope="module")
def ways(tmp_path_factory):
    built = find_toolchain().compile(
        source_text("trial.h") + DRIVER, ("-shared", "-fPIC"), tmp_path_factory.mktemp("c")
    )
    library = ctypes.CDLL(str(built))

    def run(on_threads, alone):
        times, found = ctypes.c_double * len(alone), ctypes.create_string_buffer(len(alone) + 1)
        library.run(len(alone), times(*on_threads), times(*alone), found)
        return found.value.decode()

    return run


@pytest.mark.parametrize(
    ("on_threads", "alone", "expected"),
    [
        pytest.param(2e-4, 1e-4, "TTTaaaaaaa", id="alone is faster"),
        pytest.param(1e-4, 2e-4, "TTTaaaTTTT", id="threads are faster"),
        pytest.param(1e-3, 2e-3, "TTTaTTTTTT", id="one slow iteration settles it"),
        pytest.param(1e-2, 1e-3, "TTTTTTTTTT", id="long iterations are never tried alone"),
    ],
)
def test_the_faster_way_is_kept(ways, on_threads, alone, expected):
    assert ways([on_threads] * 10, [alone] * 10) == expected


def test_one_disturbed_iteration_does_not_decide(ways):
    assert ways([1.0] + [1e-4] * 9, [2e-4] * 10) == "TTTaaaTTTT"


def test_a_later_round_can_choose_otherwise(ways):
    found = ways([2e-4] * 60 + [5e-5] * 140, [1e-4] * 200)
    assert found == "TTT" + "a" * 62 + "TTTTaaa" + "T" * 128
