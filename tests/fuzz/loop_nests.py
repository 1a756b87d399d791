"""Writes loops over the elements of a few arrays, as Python source. The front ends' generators build on it.

Arrays have symbolic lengths `n`, `m` and `p`, and an index always suits its axis. All values are whole numbers.
"""

import re
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

SHAPES = {"a": "n", "b": "n", "c": "m", "d": "m", "A": "nm", "B": "nm", "C": "mn", "S": "nn", "T": "pnm", "U": "pnm"}
ALIASES = ["b = a", "B = A", "U = T", "b = a[::-1]", "a = A[:, 0]", "c = B[-1]", "C = A.T", "A = T[0]", "b = S[0]"]
USUAL_COUNTERS = ("i", "j", "k", "t", "r", "s", "q", "w")


class Counter(NamedTuple):
    name: str
    length: str
    below: int = 0
    above: int = 0
    """How far it stays from the ends of an axis of that length."""


class Call(NamedTuple):
    """The arguments of one call."""

    n: int
    m: int
    p: int
    layouts: str = "C" * len(SHAPES)
    """For each array: C, Fortran or stepped."""
    alias: str = ""

    def arguments(self, dtype):
        rng, found = np.random.default_rng(self[:3]), {"n": self.n, "m": self.m, "p": self.p}
        for (name, axes), layout in zip(SHAPES.items(), self.layouts, strict=True):
            step = 2 if layout == "S" else 1
            values = rng.integers(-3, 4, [found[axis] * step for axis in axes])
            found[name] = values.astype(dtype, order="F" if layout == "F" else "C")[(np.s_[::step],) * len(axes)]
        found["at"] = rng.integers(0, self.n, self.n)
        exec(self.alias, {}, found)
        return found

    def smaller(self):
        plain = Call(*self[:3])
        changes = [{"layouts": plain.layouts}, {"alias": ""}, *({size: 3} for size in "nmp")]
        return [new for change in changes if (new := self._replace(**change)) != self]


def random_call(rng, smallest=3):
    n, m = (rng.randint(smallest, 5) for _ in range(2))
    return Call(n, n if rng.random() < 0.3 else m, rng.randint(min(smallest, 2), 3))


def with_simpler_calls(calls):
    for at, call in enumerate(calls):
        yield from [calls[:at] + calls[at + 1 :]] * (len(calls) > 1)
        yield from ((*calls[:at], simpler, *calls[at + 1 :]) for simpler in call.smaller())


def words_in(lines):
    return set(re.findall(r"[^\W\d]\w*", "\n".join(lines)))


class NestWriter:
    """`counter_names` are reused from loop to loop, as people do. Other names give the same program but for them."""

    def __init__(self, rng, counter_names=USUAL_COUNTERS):
        self.rng, self.counter_names = rng, counter_names
        chosen = {*rng.sample(list(SHAPES)[: rng.choice([8, 8, 10])], rng.randint(2, 4)), rng.choice("AB")}
        self.arrays = {name: tuple(axes) for name, axes in SHAPES.items() if name in chosen}
        self.counters, self.variables, self.lines = [], [], []
        self.depth, self.latest, self.count = 0, None, 0

    def chance(self, probability):
        return self.rng.random() < probability

    def emit(self, line):
        self.lines.append("    " * self.depth + line)

    def fresh(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    @contextmanager
    def block(self, header, *counters):
        outer = dict(self.arrays), self.counters, list(self.variables)
        self.emit(header)
        self.depth, self.counters = self.depth + 1, [*self.counters, *counters]
        yield
        self.depth -= 1
        self.arrays, self.counters, self.variables = outer

    def counter_name(self, *taken):
        free = [name for name in self.counter_names if name not in (*taken, *(c.name for c in self.counters))]
        return free[self.rng.choice([0, 0, 0, 1])]

    def counted(self, length, *taken):
        """A counter for an axis, and the arguments of its `range`."""
        ranges = [(length, 0, 0)] * 8 + [(f"1, {length}", 1, 0), (f"1, {length} - 1", 1, 1)] * 2
        ranges += [(f"{length} - 1", 0, 1), (f"{length} - 2, -1, -1", 0, 1), (f"0, {length}, 2", 0, 0), ("2", 0, 0)]
        for outer in (counter.name for counter in self.counters if counter.length == length):
            ranges += [(outer, 0, 1), (f"{outer} + 1, {length}", 1, 0), (f"{outer} + 1", 0, 0)]
        bounds, below, above = self.rng.choice(ranges)
        return Counter(self.counter_name(*taken), length, below, above), bounds

    def position(self, length, used=()):
        """An index into an axis; mostly a counter that the element's other axes have not `used`."""
        counters = [counter for counter in self.counters if counter.length == length]
        if not counters or self.chance(0.06):
            return self.rng.choice(["0", "0", "1", f"{length} - 1"])
        name, _, below, above = self.rng.choice([c for c in counters if c.name not in used] or counters)
        plain = [name] * 24 + [f"{name} - 1"] * 12 * below + [f"{name} + 1"] * 8 * above
        others = [f"{length} - 1 - {name}", f"({name} + 1) % {length}", f"{name} // 2"]
        return self.rng.choice(plain + others + [f"at[{name}]"] * 2 * (length == "n"))

    def array(self, candidates):
        """Often the one that was just written, so that statements depend on each other."""
        return self.latest if self.latest in candidates and self.chance(0.4) else self.rng.choice(candidates)

    def element(self, name=None):
        looping = {counter.length for counter in self.counters}
        full = [name for name, axes in self.arrays.items() if set(axes) <= set("nmp")]
        name, index = name or self.array([one for one in full if looping >= set(self.arrays[one])] or full), []
        for length in self.arrays[name]:
            index.append(self.position(length, index))
        return f"{name}[{', '.join(index)}]"

    def operand(self):
        return self.rng.choice(self.variables) if self.variables and self.chance(0.4) else self.element()

    def number(self, depth=2):
        if depth == 0 or self.chance(0.2):
            return self.operand()
        a, b = self.number(depth - 1), self.number(self.rng.randrange(depth))
        counter = self.rng.choice([counter.name for counter in self.counters] or ["n"])
        forms = [f"({a} + {b})", f"({a} - {b})", f"{a} * {b}"] * 3 + [f"{a} * 2", f"({a} + 1)", f"({a} + {counter})"]
        return self.rng.choice([*forms, f"max({a}, {b})", f"abs({a})", f"({a} if {self.condition()} else {b})"])

    def condition(self):
        on_counters = [f"{c.name} {test}" for c in self.counters for test in ("> 0", "% 2 == 0", f"< {c.length} - 1")]
        if self.chance(0.4):
            return self.rng.choice([*on_counters, "n > 3", "n == m"])
        return f"{self.operand()} {self.rng.choice(['> 0', '< 2', '!= 1'])}"

    def store(self, name=None):
        target, value = self.element(name), self.number()
        self.latest = target.partition("[")[0]
        forms = ["= {1}"] * 5 + ["+= {1}"] * 3 + ["-= {1}", "= {0} + {1}", "= max({0}, {1})"]
        self.emit(f"{target} {self.rng.choice(forms).format(target, value)}")

    def branch(self, body):
        with self.block(f"if {self.condition()}:"):
            body()
        if self.chance(0.3):
            with self.block("else:"):
                body()

    def loop_header(self, counter, bounds):
        return f"for {counter.name} in range({bounds}):"

    def nest(self, lengths, target):
        """A loop for each length around stores to the target, at times with more between the loops."""
        if not lengths:
            for _ in range(self.rng.choice([1, 1, 1, 2, 3])):
                self.innermost(target)
                target = None
            return
        counter, bounds = self.counted(lengths[0])
        with self.block(self.loop_header(counter, bounds), counter):
            if self.chance(0.15):
                self.innermost(None)
            self.nest(lengths[1:], target)
            if len(lengths) > 1 and self.chance(0.25):
                self.nest(lengths[1 : self.rng.randint(1, len(lengths))], None)

    def innermost(self, target):
        if self.chance(0.15):
            self.branch(lambda: self.store(target))
        else:
            self.store(target)

    def sweep(self):
        """A nest over all of one array, in any order of its axes, and at times over a further axis that is summed."""
        target = self.rng.choice([name for name, axes in self.arrays.items() if set(axes) <= set("nmp")])
        lengths = [*self.arrays[target], *self.rng.choice(["", "", "", "n", "m"])][: 3 - len(self.counters)]
        if self.chance(0.3):
            self.rng.shuffle(lengths)
        self.nest(lengths, target)
