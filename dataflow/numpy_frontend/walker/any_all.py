"""`any` and `all` of a generator or a `map`, rewritten as loops that stop at the first item that decides."""

from __future__ import annotations

import ast
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from dataflow.numpy_frontend.walker.cases import for_each_fork

if TYPE_CHECKING:
    from dataflow.numpy_frontend.walker.syntax import Walker

ITERABLE, _FUNCTION = "__iterable__", "__function__"


def is_map(walker: Walker, node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and walker.evaluate(node.func) is map


def is_search(walker: Walker, node: ast.Call) -> bool:
    match node:
        case ast.Call(ast.Name(name), [ast.GeneratorExp() | ast.Call(_, [_, _, *_], []) as source], []):
            is_builtin = walker.scope.find(name) is None and any(walker.lookup(name) is one for one in (any, all))
            return is_builtin and (isinstance(source, ast.GeneratorExp) or is_map(walker, source))
    return False


def search(walker: Walker, node: ast.Call) -> Any:
    if isinstance(source := node.args[0], ast.GeneratorExp):
        function, iterable = None, walker.evaluate(source.generators[0].iter)
    else:
        assert isinstance(source, ast.Call)
        function, *iterables = walker.spread(source.args)
        iterable = walker.b.call(zip, *iterables)
    loops = walker.closure(_as_function(node, walker.evaluate(node.func) is any))
    return for_each_fork(walker.b, lambda one: walker.inlined(loops, [[one], function], {}), iterable)


def nested_loops(clauses: list[ast.comprehension], step: ast.stmt) -> ast.stmt:
    """The loops and conditions of a comprehension around a statement. The first runs over `ITERABLE[0]`."""
    for clause in reversed(clauses):
        for test in reversed(clause.ifs):
            step = ast.If(test, [step], [])
        items = ast.Subscript(ast.Name(ITERABLE, ast.Load()), ast.Constant(0), ast.Load())
        step = ast.For(clause.target, items if clause is clauses[0] else clause.iter, [step], [])
    return step


@lru_cache(maxsize=256)
def _as_function(node: ast.Call, wanted: bool) -> ast.FunctionDef:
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
    step = nested_loops(clauses, step)
    parameters = ast.arguments([], [ast.arg(ITERABLE), ast.arg(_FUNCTION)], None, [], [], None, [])
    function = ast.FunctionDef("<search>", parameters, [step, ast.Return(ast.Constant(not wanted))], [])
    return ast.fix_missing_locations(ast.copy_location(function, node))
