import os

import pytest

os.environ.setdefault("DATAFLOW_IR", "verify")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests never touch the user's cache."""
    os.environ["DATAFLOW_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


def pytest_addoption(parser):
    parser.addoption("--seeds", type=int, default=30, help="how many random programs each property test tries")


def pytest_generate_tests(metafunc):
    is_given = any("seed" in marker.args[0] for marker in metafunc.definition.iter_markers("parametrize"))
    if "seed" in metafunc.fixturenames and not is_given:
        metafunc.parametrize("seed", range(metafunc.config.getoption("--seeds")))
