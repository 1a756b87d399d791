"""Time loops that mix calls into NumPy and SciPy with compiled statements, views and writes in place."""

from dataclasses import dataclass, replace

import numpy as np
from numpy_support import defined

import dataflow
from fuzz.cases import SkippedError, skipped_if_refused

_IMPORTS = "from scipy import fft, linalg, ndimage, signal, sparse, special\n"
_SAME_SHAPE = [
    "np.fft.ifft2(np.fft.fft2({0}) * 0.5).real", "np.fft.irfft(np.fft.rfft({0}), {0}.shape[1])",
    "np.fft.fftshift({0}, axes=1)", "fft.dct({0}, axis=0, norm='ortho')", "special.j0({0})",
    "special.expit({0}) - special.jv(1, {1})", "ndimage.uniform_filter({0}, 3, mode='wrap')",
    "signal.lfilter([0.5, 0.2], [1, 0.1], {0}, axis=0)", "np.nancumsum({0}, 1) / 9", "np.rollaxis({0}.T, 1).copy()",
    "sparse.eye_array({0}.shape[0]).tocsr() @ {0}", "{0} * np.linalg.svd({1})[1][0] / 9",
    "linalg.solve_triangular(np.eye(len({0})) * 3 + 0.1, {0})", "{0} + np.union1d({1} > 0, {0} > 9).size",
    "{0} * abs(np.linalg.eigvals({1}[:2, :2])).max() / 9", "np.pad({0}, 1, mode='mean')[:-2, 2:]", "{0} * 0.5 + {1}",
]  # fmt: skip
_STATEMENTS = [
    "{target} = {value}", "{target}[...] = {value}", "{target} += {value}", "{target}[1:] = ({value})[:-1]",
    "ndimage.minimum_filter({value}, 2, output={target})", "special.erf({value}, out={target})",
]  # fmt: skip


@dataclass(frozen=True)
class LibraryCase:
    lines: tuple[str, ...]
    shapes: tuple[tuple[int, int], ...]
    order: str

    def __str__(self):
        body = "".join(f"        {line}\n" for line in self.lines or ("pass",))
        return f"{_IMPORTS}def program(u, v, steps):\n    for step in range(steps):\n{body}    return u, v\n"

    @skipped_if_refused()
    def check(self):
        function = defined(str(self))
        compiled = dataflow.jit(function)
        for shape in self.shapes:
            outcomes = []
            for one in (function, compiled):
                arrays = [
                    np.array(part, order=self.order) for part in np.random.default_rng(0).normal(size=(2, *shape))
                ]
                outcomes.append([*one(*arrays, 2), *arrays])
            if not np.isfinite(outcomes[0]).all():
                raise SkippedError("it overflows")
            for wanted, found in zip(*outcomes, strict=True):
                np.testing.assert_allclose(found, wanted, rtol=1e-7, atol=1e-9, strict=True)

    def smaller(self):
        yield from (replace(self, lines=self.lines[:at] + self.lines[at + 1 :]) for at in range(len(self.lines)))


def random_case(rng):
    def statement():
        value = rng.choice(_SAME_SHAPE).format(*rng.choices(["u", "v", "u[::-1]", "v[:, ::-1]"], k=2))
        line = rng.choice(_STATEMENTS).format(target=rng.choice("uv"), value=value)
        return f"if step: {line}" if rng.random() < 0.2 else line

    shapes = tuple((rng.randint(2, 10), rng.randint(2, 10)) for _ in range(2))
    return LibraryCase(tuple(statement() for _ in range(rng.randint(1, 3))), shapes, rng.choice("CF"))
