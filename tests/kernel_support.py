"""What the tests of kernels, fields and deferred launches share."""

import pytest

import dataflow.lang as ti


@pytest.fixture(autouse=True)
def fresh_session():
    """Each test starts with the default options, and leaves no fields, options or queued launches behind."""
    ti.init()
    yield
    ti.reset()
