import gc
import os

import pytest

os.environ.setdefault("DATAFLOW_IR", "verify")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each process that a test starts would parse the library anew
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # its idle threads would spin on the other workers' cores


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory, pytestconfig):
    """Tests never touch the user's cache. The workers of one run share theirs, so that each routine is built once."""
    own = tmp_path_factory.getbasetemp()
    os.environ["DATAFLOW_CACHE_DIR"] = str((own.parent if hasattr(pytestconfig, "workerinput") else own) / "cache")


def pytest_collection_finish():
    """The compiler makes many objects and few cycles, so frequent collections would only cost time."""
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_addoption(parser):
    parser.addoption("--seeds", type=int, default=30, help="how many random programs each property test tries")


def pytest_generate_tests(metafunc):
    is_given = any("seed" in marker.args[0] for marker in metafunc.definition.iter_markers("parametrize"))
    if "seed" in metafunc.fixturenames and not is_given:
        metafunc.parametrize("seed", range(metafunc.config.getoption("--seeds")))
