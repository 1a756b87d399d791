"""`any` and `all` of a generator or a `map`, rewritten as loops that stop at the first item that decides."""

from __future__ import annotations

import ast
from functools import lru_cache

_ITERABLE, _FUNCTION = "__iterable__", "__function__"


@lru_cache(maxsize=256)
def as_search(node: ast.Call, wanted: bool) -> ast.FunctionDef:
    """The function for `any(...)`, or for `all(...)` unless `wanted`. It takes `[first iterable]` and map's function.

    any(f(x) for x in xs if c)   ->   for x in xs: if c: if f(x): return True
                                      return False
    """
    if isinstance(source := node.args[0], ast.GeneratorExp):
        item, clauses = source.elt, source.generators
    else:
        item = ast.Call(ast.Name(_FUNCTION, ast.Load()), [ast.Starred(ast.Name("items@", ast.Load()), ast.Load())], [])
        clauses = [ast.comprehension(ast.Name("items@", ast.Store()), source, [], 0)]
    step: ast.stmt = ast.If(item if wanted else ast.UnaryOp(ast.Not(), item), [ast.Return(ast.Constant(wanted))], [])
    for clause in reversed(clauses):
        for test in reversed(clause.ifs):
            step = ast.If(test, [step], [])
        items = ast.Subscript(ast.Name(_ITERABLE, ast.Load()), ast.Constant(0), ast.Load())
        step = ast.For(clause.target, items if clause is clauses[0] else clause.iter, [step], [])
    parameters = ast.arguments([], [ast.arg(_ITERABLE), ast.arg(_FUNCTION)], None, [], [], None, [])
    search = ast.FunctionDef("search", parameters, [step, ast.Return(ast.Constant(not wanted))], [])
    return ast.fix_missing_locations(ast.copy_location(search, node))
