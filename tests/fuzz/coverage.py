"""Counts how often each rewrite fires and each legality check refuses. Both lists are read from the source."""

import ast
import functools
import importlib
import inspect
import pkgutil
import sys
from collections import Counter

from dataflow.compiler import pipeline, rewrites
from dataflow.compiler.rewrites import legality

_MODULES = [
    importlib.import_module(f"{rewrites.__name__}.{one.name}") for one in pkgutil.iter_modules(rewrites.__path__)
]


def _rewrites():
    """The public functions that give back IR, but for the one that makes programs unsafe."""
    for module in _MODULES:
        for name, function in vars(module).items():
            is_public = inspect.isfunction(function) and function.__module__ == module.__name__ and name[0] != "_"
            if is_public and name != "drop_bounds_checks":
                returned = function.__annotations__.get("return", "")
                if any(kind in returned for kind in ("ir.Map", "ir.Block", "ir.Statement", "AnyLoop")):
                    yield function


def _checks():
    """By line: each `require` and `raise` in the module of legality checks."""
    for function in ast.parse(inspect.getsource(legality)).body:
        if isinstance(function, ast.FunctionDef) and function.name.startswith("require_"):
            for call in ast.walk(function):
                if isinstance(call, ast.Call) and ast.unparse(call.func) in ("require", "Refusal"):
                    reason = call.args[-1]
                    parts = reason.values if isinstance(reason, ast.JoinedStr) else [reason]
                    text = "".join(part.value if isinstance(part, ast.Constant) else "X" for part in parts)
                    yield call.lineno, f"{function.name}: {text}"


REWRITES, CHECKS = {function.__name__: function for function in _rewrites()}, dict(_checks())


def start_counting():
    """For the rest of the process. The counts are under ("fired", rewrite) and ("refused", rewrite or check)."""
    counts = Counter()

    def counted(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            try:
                result = function(*args, **kwargs)
            except legality.Refusal:
                counts["refused", function.__name__] += 1
                raise
            counts["fired", function.__name__] += result not in (args[0], args[:1], ((), args[0]), ((), ()))
            return result

        return wrapper

    def note_refusal(self, reason):
        frame = sys._getframe(1)
        frame = frame.f_back if frame.f_code is legality.require.__code__ else frame
        if frame.f_globals is vars(legality):
            counts["refused", CHECKS[frame.f_lineno]] += 1

    legality.Refusal.__init__ = note_refusal

    def counting(value):
        return counted(value) if inspect.isfunction(value) and REWRITES.get(value.__name__) is value else value

    for name in ("CHECKING", "OPTIMISING"):
        setattr(pipeline, name, tuple(map(counting, getattr(pipeline, name))))
    for module in [module for name, module in sys.modules.items() if name.startswith("dataflow.")]:
        for name, value in list(vars(module).items()):
            setattr(module, name, counting(value))
    return counts


def never_seen(counts):
    unfired = [name for name in REWRITES if not counts["fired", name]]
    return unfired + [check for check in CHECKS.values() if not counts["refused", check]]


def table(counts):
    lines = [f"{'fired':>9} {'refused':>9}  rewrite"]
    lines += [f"{counts['fired', name]:9} {counts['refused', name]:9}  {name}" for name in REWRITES]
    lines += ["", f"{'refused':>19}  legality check"]
    return "\n".join(lines + [f"{counts['refused', check]:19}  {check}" for check in CHECKS.values()])
