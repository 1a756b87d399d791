"""Maps of tasklets in C, which may depend on each other and on their own earlier iterations, against plain Python."""

from dataclasses import dataclass, replace

import numpy as np

import dataflow as df

LENGTH = 24
STEPS = [
    ("{}[i + {}]", "{}[i + {}]", {}, "y = 3 * x + i;", "{y}[i + {q}] = 3 * {x}[i + {p}] + i"),
    ("{0}[i:i + 2 + {1}]", "{}[i + {}]", {}, "y = x[0] - x[1];", "{y}[i + {q}] = {x}[i] - {x}[i + 1]"),
    ("{}[i + {}]", "{0}[i:i + 2 + {1}]", {}, "y[1] += x;", "{y}[i + 1] += {x}[i + {p}]"),
    ("{}[i + {}]", "{}[{}]", {"wcr": "lambda a, b: a + b"}, "y = x & 7;", "{y}[{q}] += {x}[i + {p}] & 7"),
    ("{}[i + {}]", "{}[{}]", {"dynamic": True}, "if (x & 1) y = N + i;", "if {x}[i + {p}] & 1: {y}[{q}] = N + i"),
    (
        "{}[i + {}]",
        "{}[i + {}]",
        {"dynamic": True, "wcr": "lambda a, b: max(a, b)"},
        "if (x & 2) y = x;",
        "if {x}[i + {p}] & 2: {y}[i + {q}] = max({y}[i + {q}], {x}[i + {p}])",
    ),
]  # fmt: skip
"""The memlets of `x` and `y`, the options of the second, the C, and the same in Python."""


@dataclass(frozen=True)
class Case:
    maps: tuple

    def __str__(self):
        lines = (STEPS[step][4].format(x=x, p=p, y=y, q=q) for step, x, p, y, q in self.maps)
        return "\n".join(f"for i in range(N - 3):\n    {line}" for line in lines)

    def smaller(self):
        return (replace(self, maps=self.maps[:at] + self.maps[at + 1 :]) for at in range(len(self.maps)))

    def check(self):
        sdfg = df.SDFG("in_c")
        for name in "ABT":
            sdfg.add_array(name, ["N"], df.int64, transient=name == "T")
        state = sdfg.add_state()
        for step, x, p, y, q in self.maps:
            source, target, options, code, _ = STEPS[step]
            ins, outs = {"x": df.Memlet(source.format(x, p))}, {"y": df.Memlet(target.format(y, q), **options)}
            state = sdfg.add_state_after(state)
            state.add_mapped_tasklet(
                "step", {"i": "0:N - 3"}, ins, code, outs, language=df.Language.CPP, external_edges=True
            )
        a, b = np.random.default_rng(0).integers(-9, 9, (2, LENGTH))
        expected = {"A": a.copy(), "B": b.copy(), "T": np.zeros_like(a), "N": LENGTH}
        with np.errstate(over="ignore"):
            exec(str(self), expected)
        sdfg(A=a, B=b, N=LENGTH)
        np.testing.assert_array_equal([a, b], [expected["A"], expected["B"]])


def random_case(rng):
    def one():
        return rng.randrange(len(STEPS)), rng.choice("ABT"), rng.randint(0, 2), rng.choice("ABT"), rng.randint(0, 2)

    return Case(tuple(one() for _ in range(rng.randint(2, 5))))
