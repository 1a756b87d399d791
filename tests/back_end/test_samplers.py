"""Each sampler in C draws what the library draws, and leaves the generator as the library does."""

import ctypes

import numpy as np
import pytest

from codegen import binding, draws, routines, streams

EDGES = (0.0, -0.0, -1.0, 1e-3, 0.5, 1.0, 40.0, np.nan, np.inf), (-3, 0, 1, 22, 86, 2**32, 2**40 + 1), (0, 1, 6, 23)


@pytest.fixture(scope="module")
def addresses():
    """A file's samplers are compiled together, with one more that lists them."""
    found = {}
    for prefix, is_python in (("legacy", False), ("python", True)):
        names = [name for name in draws.samplers() if name.startswith("python") == is_python]
        listing = "".join(f"INDICES[{at}] = (int64_t)each_{name};" for at, name in enumerate(names))
        source = draws.source(f"{prefix}_listing") + "".join(
            f"static int each_{name}(void *context, int64_t threads, const int64_t *layout, void *const *operands) "
            f"{{ return {name}(operands[0], layout, operands); }}\n"
            for name in names
        )
        routine = binding.routine_address(f"{source}SAMPLER({prefix}_listing) {{ {listing} return 1; }}", draws.FLAGS)
        table = (ctypes.c_int64 * len(names))()
        operands = (ctypes.c_void_p * 2)(*[ctypes.addressof(table)] * 2)
        ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 4)(routine)(None, None, None, operands)
        found.update(zip(names, table, strict=True))
    return found


def test_long_streams_and_edge_parameters(addresses):
    for name, address in addresses.items():
        count = 300 if name.startswith("python") else 2000
        assert draws.disagreement(name, address, counts=(1, 64, count, 1)) is None, name
        assert draws.disagreement(name, address, *EDGES) is None, name


def test_a_sampler_that_differs_is_not_used(addresses, monkeypatch):
    monkeypatch.setattr(binding, "routine_address", lambda *_: addresses["generator_normal"])
    with pytest.warns(RuntimeWarning, match="draw_legacy_normal"):
        assert routines.address.__wrapped__("draw_legacy_normal") == 0


def test_python_draws_for_a_subclass():
    class Loaded(np.random.Generator):
        pass

    assert streams.describe(Loaded(np.random.PCG64(0))) is None
