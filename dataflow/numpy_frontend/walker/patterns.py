"""`match`, as a chain of branches."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from codegen.expr import FALSE, TRUE, Expr, all_of, op
from dataflow.compiler.python.typed import CodeError
from dataflow.numpy_frontend.core.trees import parts_of
from dataflow.numpy_frontend.core.values import is_dynamic
from dataflow.numpy_frontend.walker.cases import kept

if TYPE_CHECKING:
    from dataflow.numpy_frontend.walker.syntax import Walker


def run_match(walker: Walker, node: ast.Match) -> None:
    b, scope, names = walker.b, walker.scope, walker.changing(node)
    subject = kept(b, walker.evaluate(node.subject))

    def attempt(case: ast.match_case, end: Any) -> None:
        def taken() -> None:
            walker.run(case.body)
            if scope.reachable:
                scope.jump(end)

        def matched() -> None:
            for name, value in captures.items():
                walker.bind(name, value)
            scope.branch(walker.condition(case.guard) if case.guard else TRUE, names, taken, lambda: None)

        captures: dict[str, Any] = {}
        scope.branch(_test(walker, case.pattern, subject, captures), names, matched, lambda: None)

    def cases(end: Any) -> None:
        for case in node.cases:
            if scope.reachable:
                attempt(case, end)

    with b.holding(subject):
        scope.labelled(names, cases)


def _test(walker: Walker, pattern: ast.pattern, subject: Any, captures: dict[str, Any]) -> Expr:
    match pattern:
        case ast.MatchValue(value):
            return walker.truth_of(walker.compared(ast.Eq(), subject, walker.evaluate(value)))
        case ast.MatchSingleton(constant):
            return walker.truth_of(walker.compared(ast.Is(), subject, constant))
        case ast.MatchAs(inner, name):
            captures.update({name: subject} if name else {})
            return _test(walker, inner, subject, captures) if inner else TRUE
        case ast.MatchOr(options):
            before = dict(captures)
            found: Expr = FALSE
            for test in (_test(walker, option, subject, captures) for option in options):
                found = test if found == FALSE or test == TRUE else op("logical_or", found, test)
            if captures.keys() == before.keys():
                return TRUE if found == TRUE else found
        case ast.MatchClass(kind, [], [], []):
            return walker.truth_of(walker.b.call(isinstance, subject, walker.evaluate(kind)))
        case ast.MatchSequence(parts) if not any(isinstance(part, ast.MatchStar) for part in parts):
            if isinstance(subject, Sequence) and (items := parts_of(subject)) is not None:
                pairs = zip(parts, items, strict=True) if len(parts) == len(items) else None
                return all_of(*(_test(walker, part, item, captures) for part, item in pairs)) if pairs else FALSE
            if isinstance(subject, str | int | float | None) or (is_dynamic(subject) and hasattr(subject, "dtype")):
                return FALSE
    raise CodeError(f"the pattern {ast.unparse(pattern)!r} is not supported for this value. Use if and elif.")
