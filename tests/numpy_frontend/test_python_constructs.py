"""Lists, generators, `itertools`, imports and `match`, held against Python."""

import pytest
from jit_support import arguments_for, assert_program_agrees, program, without_compiler  # noqa: F401

import dataflow

pytestmark = pytest.mark.usefixtures("without_compiler")

LISTS = [
    "r = [] ; for i in range(len(a)): ; >if a[i] > 0: r.append((i, a[i])) ; return r, np.array(r), r[::-1], len(r)",
    "r = [] ; for v in a: r.append({'v': v, 'row': b * v, 'tag': 'x'}) ; "
    "return r[-1]['row'].copy(), [q['v'] for q in r]",
    "r = [] ; t = 0 ; for v in a: ; >r.append([t, v]) ; >t += 0.5 ; return r, np.array(r)",
    "r = [] ; for v in a: ; >if v > 0: r.append((v, (v, 2 * v))) ; s = 0.0 ; for p, (q, w) in r: s += p * w ; "
    "return s, r",
    "s = [0] ; t = 0 ; while s: ; >i = s.pop() ; >t += i ; "
    ">if 2 * i + 2 < len(a): s.extend([2 * i + 1, 2 * i + 2]) ; return t",
    "q = list(range(n)) ; r = [] ; while len(q) > 1: ; >r.append(q.pop(0)) ; >q.append(q.pop(0)) ; return r, q",
    "r = [] ; for v in a: ; >r.append(b * v) ; >if len(r) > 2: old = r.pop(0) ; return np.array(r)",
    "r = [a * 1] ; for v in b: ; >last = r[-1] ; >r.pop() ; >r.append(a * v) ; >a += last ; return a",
    "r = [] ; for v in a: ; >r.insert(int(v * 3), v) ; >if v > 1: del r[0] ; return r",
    "r = [1.0, 2.0] ; if a[0] > 0: r[1] = 5.0 ; r[int(a[0] > b[0])] += 1 ; return r",
    "r = [] ; for v in a: ; >if v < -1: r.clear() ; >r.extend(b[b > v]) ; r.reverse() ; return r",
    "r = [] ; if a[0] > 0: r.append(1) ; return r.pop()",
    "r = a.tolist() ; r.append(3.0) ; r[0] = x ; r += [x] ; return r, r + r, r.index(x), r.count(x)",
    "f = [0] ; c = 0 ; while f: ; >g = [] ; >for i in f: ; >>if i < n: g.extend([i + 1, i + 2]) ; >f = g ; "
    ">c += len(f) ; return c",
    "p = [[] for _ in range(3)] ; for i in longs: p[i % 3].append(a * i) ; return p",
    "return [v for v in a if v > 0], sum(v * v for v in a if v < 0), [(i, j) for i in idx for j in range(i)]",
    "return np.array([i for i in range(n) if a[i] > 9]), [[v * w for w in b] for v in a if v > 0]",
    "d = {key: a * i for i, key in enumerate('uv')} ; for i in range(300): d['u'] += 1 ; "
    "return d['u'], d['v'], 'u' in {'u', 'w'}",
    "return sorted(a), sorted(longs.tolist(), reverse=True), sorted(zip(longs, a)), sorted([x, 0.5, 1.0])",
    "r = [(v, i) for i, v in enumerate(longs) if v] ; r.sort(key=lambda p: abs(p[0]), reverse=True) ; return r",
    "w = np.tile(np.round(a), 11) ; "
    "return [sorted(range(len(w)), key=lambda i: w[i], reverse=r) for r in (False, True)]",
    "a[1::3] = np.nan ; return sorted(a.tolist()), sorted(['bb', 'a'], key=lambda s: len(s))",
    "return max(range(len(a)), key=lambda i: a[i]), min((v for v in a if v > 1), default=None)",
    "r = [] ; for v in a: ; >r.append(v) ; >if len(r) > 3: r = r[-3:] ; return r, list(map(float, r))",
    "r = [] ; s = [] ; for v in a: ; >r.append(v) ; >if v > 0: ; >>s.append(len(r)) ; >>r = [] ; return s, r",
    "r = longs.tolist() ; if a[0] < 0: r = [0] + r ; if a[1] < 0: r.append(n) ; return r",
    "p = {'w': a * 1, 'c': 0} ; q = p ; for i in range(300): ; >p['w'] = p['w'] / 2 + b ; "
    ">if b[i % 2] > 0: q['c'] += 1 ; return p['w'], p['c']",
    "w = [a * 1, A * 1] ; old = w[0] ; for v in b: ; >for i in range(2): w[i] = w[i] * v ; >t = w[0] ; "
    "return w, old, t",
    "def step(p, g): ; >for key in p: p[key] = p[key] - g ; >return p ; p = {'u': a, 'v': b * 2} ; "
    "for v in idx: p = step(p, v) ; return p['u'], p['v']",
    "w = [a, b] ; i = 0 ; while i < n: ; >w[0], w[1] = w[1], w[0] + 1 ; >i += 1 ; return w",
    "p = [] ; q = [] ; for v in a: ; >side = p if v > 0 else q ; >side.append(v) ; return p, q",
    "r = [] ; for v in a: r.append(b[b > v]) ; s = [] ; for v in a: s.append('up' if v > 0 else 3) ; "
    "return r, s, len(s)",
    "d = {} ; for i in idx: d[int(i)] = x ; return len(d)",
]
GENERATORS = [
    "return next(i for i, v in enumerate(a) if v < 0), next((v for v in a if v > 9), None)",
    "def rows(m): ; >for i in range(len(m)): ; >>if m[i, 0] > 1: return ; >>yield i, m[i] ; t = 0.0 ; "
    "for i, r in rows(A): ; >if i == 1: continue ; >A += 0.1 ; >t += r.sum() ; else: t = -t ; return t, i",
    "def fib(): ; >a, b = 0, 1 ; >while True: ; >>yield a ; >>a, b = b, a + b ; "
    "for i, v in enumerate(fib(), 1): ; >if v > 5 * n: return i, v, a[0]",
    "def g(m): ; >yield -1 ; >yield from range(m) ; p, q = g(1) ; return list(g(n)), sum(g(n)), p, list(zip(a, g(n)))",
    "r = [1] ; r.extend(int(v) % 3 for v in longs if int(v) % 3 not in r) ; r += (r[-1] * 2 for _ in 'ab') ; return r",
    "def f(): ; >b[0] += 1 ; >return b ; return sum(f() for _ in range(3)), min((f() for _ in 'ab'), key=np.sum)",
    "import itertools ; r = [1, 2, 3] ; t = 0 ; for i, v in zip(itertools.count(), r): ; >r[-1] = 9 ; >t += v ; "
    "return t",
    "for i, (v, w) in enumerate(zip(a, [1, 2, 3])): a[i + 1] = v * w ; return a",
    "s = 1 ; t = 0.0 ; for v in (w * s for w in a): ; >s += 1 ; >t += v ; return t",
    "t = 0.0 ; for v in map(lambda p, q: p * q, a, b): ; >b[-1] += 1 ; >t += v ; return t, list(filter(None, longs))",
    "from itertools import combinations as c ; t = 0.0 ; for i, j in c(range(len(a)), 2): t = t / 2 + a[i] * b[j] ; "
    "for p, q in c(A, 2): p += q ; return t, list(c(a, 3)), list(c('abc', 2)), list(c([a, b, a], 2))",
    "import itertools as it ; "
    "return list(it.permutations(range(n), 2)), list(it.combinations_with_replacement(idx, 2))",
    "import itertools ; for i, (p, q) in enumerate(itertools.pairwise(a)): a[i + 1] = p + q ; return a",
    "from itertools import count, islice, chain, accumulate ; for i in count(1): ; >if i * i > n: break ; "
    "return i, list(islice(count(x), 1, n, 2)), list(chain(a, b)), list(accumulate(a)), list(chain.from_iterable(A))",
    "import functools, operator ; return functools.reduce(operator.mul, a), functools.reduce(lambda p, q: p - q, A, 0)",
]
TRY = [
    "t = 0 ; for i in range(9): ; >try: ; >>b[0] += 1 ; >>t += a[i] ; >>b[1] += 1 ; >except IndexError: t -= i ; "
    ">else: t *= 2 ; >finally: b[2] += t ; return t",
    "r = [] ; for v in a: ; >try: r.append(math.sqrt(v) / int(v)) ; >except ValueError: continue ; "
    ">except ArithmeticError: r.append(0.0) ; return r",
    "try: ; >y = a * 2 ; >y += 1 ; >y = y[idx * 2] ; except (KeyError, IndexError): y = -y ; return y",
    "def f(v): ; >if v > 0: raise KeyError(k) ; >return v ; t = 0.0 ; try: ; >for v in a: t += f(v) ; "
    "except LookupError: return -t ; return t",
    "def f(): ; >try: ; >>for v in a: ; >>>try: ; >>>>if v > 1: return v ; >>>>if v > 0: break ; "
    ">>>>if v < -1: continue ; >>>finally: b[0] += 1 ; >finally: b[1] += b[0] ; return f()",
    "try: ; >try: a[n + 3] = 1 ; >except IndexError as e: ; >>b[0] = 5 ; >>raise ; >finally: b[1] = 6 ; "
    "except Exception: return 1 ; return a[n + 9]",
    "try: ; >try: assert a[0] > 9 ; >except AssertionError as e: raise TypeError('no') from e ; "
    "except ValueError: return 1",
    "try: import no_such_module as m ; except ImportError: m = None ; try: w = len(x) ; except TypeError: w = 1 ; "
    "return m is None, w",
    "try: L = np.linalg.cholesky(S) ; "
    "except np.linalg.LinAlgError: L = np.linalg.cholesky(S @ S.T + np.eye(len(S))) ; return L",
    "try: return np.linalg.solve(np.eye(40) * (n - 3), np.ones(40)) ; except np.linalg.LinAlgError: return None",
    "try: np.random.default_rng(0).normal(0, -x, 3) ; except ValueError: a[0] = 1 ; "
    "try: return np.fft.rfft(a, n - 4) ; except ValueError: return a",
    "def f(): ; >b[0] = 7 ; >return 1 ; try: y = a[idx * 9] + f() ; except IndexError: a[0] = 1 ; "
    "try: np.sqrt(a[idx * 9]) ; except IndexError: a[1] = 1 ; try: int(x * np.inf) ; except OverflowError: a[2] = 1",
    "try: raise KeyError(x, n) ; except KeyError as e: r = e.args ; "
    "try: assert x > 1, f'{x:.1f}' ; except AssertionError as e: return r, str(e)",
    "try: raise ValueError(f'bad {n}') ; except ValueError as e: return f'{e}!'",
    "import os ; try: ; >with open(os.devnull) as f: ; >>a[0] = 1 ; >>os.stat(f'/no/such/{n}') ; "
    "except KeyError: return 0 ; except OSError as e: return e.errno, f.closed",
]
OTHERS = [
    "return hasattr(a, 'shape'), hasattr(x, '__len__'), getattr(n, 'ndim', 0), callable(a), hasattr(np, 'sum')",
    "from numpy.linalg import norm as size ; from math import pi ; import numpy.linalg ; return size(a) * pi, numpy.e",
    "r = 0 ; for v in longs: ; >match v: ; >>case 0 | 1: r += 1 ; >>case w if w > 4: r += w ; >>case _: r -= 1 ; "
    "return r",
    "match A.shape: ; >case (m,): return m ; >case (m, 4): return -m ; >case (m, w): return m * w",
    "def twice(f): ; >def both(*args, **kw): return f(f(*args, **kw)) ; >return both ; @twice ; "
    "def g(v): return v + 1 ; "
    "return g(a)",
    "return np.vectorize(lambda v, w: v if v > w else w / 2)(A, b), np.vectorize(lambda v: v > 0, [float])(a)",
]


@pytest.mark.parametrize("text", LISTS + GENERATORS + TRY + OTHERS)
def test_it_means_what_it_does_in_python(text):
    assert_program_agrees(text, sizes=((5, 7), (4, 4)))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("try: return len(x) ; except Exception: return 1", "catch it by name"),
        ("try: return a[n] ; except KeyboardInterrupt: pass", "Ctrl-C"),
        ("p = {'k': 0} ; r = [] ; for v in a: ; >p['k'] += 1 ; >r.append(p) ; return r", "kept in another"),
        ("q = r = [] ; for v in a: ; >r.append(v) ; >if v > 0: r = [] ; return q", "can only be changed"),
        ("r = [1, 2] ; z = enumerate(r) ; r.append(3) ; return list(z)", "since an iterator over it was made"),
        ("r = list(tuple(range(20))) ; for v in r: r[15] = v + 1", "has yet to read"),
        ("g = (v for v in a) ; return sum(g) + sum(g)", "used twice"),
        ("r = [] ; p = [x] ; for v in a: r.append(p) ; p[0] = 2.0 ; return r", "can only be changed"),
        ("r = [v for v in a if v] ; for v in r: r.pop()", "while a loop runs over it"),
    ],
)
def test_what_would_differ_is_refused(text, reason):
    with pytest.raises(NotImplementedError, match=reason):
        dataflow.jit(function := program(text))(*arguments_for(function))


def test_a_refusal_lists_all_that_blocks_the_function():
    text = "h = a.astype('float16') ; for v in h + 1: ; >class C: pass ; return sum(v for v in a.view('S8') if v)"
    with pytest.raises(NotImplementedError) as refusal:
        dataflow.jit(function := program(text))(*arguments_for(function))
    lines = [line.strip() for line in str(refusal.value).splitlines() if line.startswith("    ")]
    assert lines == ["h = a.astype('float16')", "class C:", "return sum((v for v in a.view('S8') if v))"]
