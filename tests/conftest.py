import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests never touch the user's cache."""
    os.environ["DATAFLOW_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
