"""Random integer kernels: the compiled code against the interpreter on what the translator first wrote."""

import importlib.util
import random

import numpy as np

import dataflow.lang as ti
from dataflow.compiler.ir.interpreter import interpret
from dataflow.lang import specialise

SIZE = 11


def expression(rng, names, depth=3):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice([*names, *names, "1", "2", "-3", "1073741824", "2147483647"])
    a, b = (expression(rng, names, depth - 1) for _ in range(2))
    a = f"({a} + 0 * n)" if a.lstrip("-").isdigit() else a
    return rng.choice([
        f"({a} + {b})", f"({a} - {b})", f"({a} * {b})", f"({a} // 3)", f"({a} % 5)", f"min({a}, {b})", f"abs({a})",
        f"({a} < {b})", f"({a} >= {b} and {b} != 2)", f"({a} if {b} > 0 else n)", f"x[{a} % {SIZE}]", f"x[{a} & 7]",
        f"x[ti.cast(ti.cast({a}, ti.u8) // 32, ti.i64) + 1]", f"ti.cast({a}, ti.{rng.choice(['i8', 'i64', 'i32'])})",
    ])  # fmt: skip


def block(rng, names, variables, depth):
    lines, names, variables = [], list(names), list(variables)
    for _ in range(rng.randint(2, 4)):
        value, kind = expression(rng, names), rng.randrange(7 if depth else 4)
        if kind == 0 or not variables:
            lines.append(f"{(new := f'v{len(names)}')} = {value}")
            names.append(new), variables.append(new)
        elif kind == 1:
            lines.append(f"{rng.choice(variables)} {rng.choice(['=', '+=', '-=', '*=', '^='])} {value}")
        elif kind < 4:
            lines.append(f"x[({expression(rng, names, 2)} + 0 * n) % {SIZE}] += {value}")
        elif kind == 4:
            bounds = f"{expression(rng, names, 1)} % 3, {rng.choice(names)} % 4 + 1"
            lines.append(f"for {(counter := f'i{len(names)}')} in range({bounds}):")
            lines += ["    " + line for line in block(rng, [*names, counter], variables, depth - 1)]
        else:
            for head in (f"if {value} < {expression(rng, names, 1)}:", "else:"):
                lines += [head, *("    " + line for line in block(rng, names, variables, depth - 1))]
    return [*lines, f"x[{rng.randrange(SIZE)}] ^= {' + '.join(variables)}"]


def test_random_kernels(seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    body = "\n    ".join(block(rng, ["n", "m"], [], 2))
    source = f"import dataflow.lang as ti\n@ti.kernel\ndef run(x: ti.ext_arr(), n: ti.i32, m: ti.i32):\n    {body}\n"
    (path := tmp_path / f"kernel{seed}.py").write_text(source)
    ti.init()
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    start = np.arange(SIZE, dtype=np.int32) * 7 - 20
    with monkeypatch.context() as patched:
        patched.setattr(specialise, "promote_variables", lambda body, *_: body)
        plain = module.run._specialised((start, 0, 0))[0].program

    for n, m in ((5, -2), (2**31 - 1, 3), (-(2**31), 2**30 + 1)):
        module.run(actual := start.copy(), n, m)
        interpret(plain, {"x": (expected := start.copy())}, {"n": n, "m": m, "x_size0": SIZE})
        assert np.array_equal(actual, expected), source
