"""Prints the IR so that it reads like Python. The text is for people, and nothing parses it.

def scale(A: float64[N, M], N: int64, M: int64):
    map i in 0:N, j in 0:M:
        a: float64 = A[i, j]
        A[i, j] = a * 2.0
"""

from collections.abc import Iterable, Iterator

from codegen.expr import BOOL, FLOAT64, INT64, Const, Expr, Op, Var
from dataflow.compiler.ir import nodes as ir
from dataflow.compiler.ir.traversal import blocks_of, deep_recursion
from dataflow.dtypes import ScheduleType

_INFIX = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//", "remainder": "%", "power": "**",
    "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^", "left_shift": "<<", "right_shift": ">>",
    "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "==", "not_equal": "!=",
    "logical_and": "and", "logical_or": "or",
}  # fmt: skip
_PREFIX = {"negative": "-", "invert": "~", "logical_not": "not "}


def format_program(program: ir.Program) -> str:
    parameters = [*map(_declaration, program.arguments), *(f"{name}: {dtype}" for name, dtype in program.symbols)]
    assumptions = [f"    assume {value} >= 0" for value in program.assumed]
    with deep_recursion():
        return "\n".join([f"def {program.name}({', '.join(parameters)}):", *assumptions, *_lines(program.body, "    ")])


def _lines(block: ir.Block, indent: str) -> Iterator[str]:
    if not block:
        yield f"{indent}pass"
    for statement in block:
        yield indent + format_statement(statement)
        for inner in blocks_of(statement)[:1]:
            yield from _lines(inner, indent + "    ")
        if isinstance(statement, ir.Branch) and statement.otherwise:
            yield f"{indent}else:"
            yield from _lines(statement.otherwise, indent + "    ")


def format_statement(statement: ir.Statement) -> str:
    """Its first line, without the blocks inside it."""
    match statement:
        case ir.Let(name, value):
            return f"{name}: {value.dtype} = {format_value(value)}"
        case ir.Load(name, source, dtype):
            return f"{name}: {dtype} = {_element(source)}"
        case ir.Pop(name, source, dtype):
            return f"{name}: {dtype} = {_element(source)}.pop()"
        case ir.Store(target, value, reduction):
            return f"{_element(target)} {_INFIX.get(reduction or '', reduction or '')}= {format_value(value)}"
        case ir.Check(condition, fault):
            return f"check {format_value(condition)} else {fault.exception.__name__}"
        case ir.Print(text, values):
            return f"printf({_joined([repr(text), *map(format_value, values)])})"
        case ir.Allocate(container, _, zeroed):
            contents = "constants" if container.values is not None else "zeros" if zeroed else "empty"
            return f"{_declaration(container)} = {contents}()"
        case ir.View(container, target, window):
            return (
                f"{_declaration(container)} = view({_element(target)}{f', within=[{_joined(window)}]' * bool(window)})"
            )
        case ir.Touch(container, box, writes):
            return f"# {'writes' if writes else 'reads'} {container}[{_joined(box)}]"
        case ir.Map(axes, _, schedule):
            notes = ["disjoint"] * statement.disjoint + [schedule.name] * (schedule is not ScheduleType.Default)
            return f"map {_joined(f'{name} in {span}' for name, span in axes)}:{f'  # {_joined(notes)}' * bool(notes)}"
        case ir.Loop(name, span):
            return f"for {name} in {span}:"
        case ir.Repeat():
            return "while True:"
        case ir.Branch(condition):
            return f"if {format_value(condition)}:"
        case ir.Labelled(label):
            return f"block {label}:"
        case ir.Leave(label):
            return f"leave {label}"
        case ir.Call(callee, operands, body, worthwhile, fault, has_outside_effects):
            arguments = (
                *map(format_value, statement.values),
                *map(_box, operands),
                *(f"{name}={value!r}" for name, value in callee.keywords),
            )
            notes = [f"else {fault.exception.__name__}"] if fault else []
            notes += ["with outside effects"] * has_outside_effects
            notes += [f"if {format_value(worthwhile)}, or expand to:"] * bool(body)
            return " ".join([f"call {callee.routine or callee.function}({_joined(arguments)})", *notes])
        case ir.Region(kind, _, origin):
            return f"region {kind}:  # {origin.what}"
    raise TypeError(f"cannot print {statement!r}")


def format_value(value: Expr) -> str:
    match value:
        case Const(number, dtype):
            return str(dtype.type(number)) if dtype in (BOOL, INT64, FLOAT64) else f"{dtype}({number})"
        case Var(name):
            return name
        case ir.Index(index):
            return str(index)
        case ir.ThreadCount():
            return "thread_count()"
        case Op("where", (condition, chosen, other)):
            return f"{_operand(chosen)} if {_operand(condition)} else {_operand(other)}"
        case Op(name, (left, right)) if name in _INFIX:
            return f"{_operand(left)} {_INFIX[name]} {_operand(right)}"
        case Op(name, (operand,)) if name in _PREFIX:
            return _PREFIX[name] + _operand(operand)
        case Op(name, args, dtype):
            return f"{dtype if name == 'cast' else name}({_joined(map(format_value, args))})"
    raise TypeError(f"cannot print {value!r}")


def _operand(value: Expr) -> str:
    text = format_value(value)
    is_call = isinstance(value, Op) and value.name not in (*_INFIX, *_PREFIX, "where")
    return text if is_call or " " not in text else f"({text})"


def _declaration(container: ir.Container) -> str:
    shape = f"[{_joined(container.shape)}]" * bool(container.shape)
    is_strided = container.strides and not container.is_contiguous
    layout = "paged" if container.pages else f"strides({_joined(container.strides)})" if is_strided else ""
    notes = (container.kind if container.kind != "array" else "", container.role, layout)
    return " ".join(filter(None, (f"{container.name}: {container.dtype}{shape}", *notes)))


def _element(element: ir.Element) -> str:
    return f"{element.container}[{_joined(element.index)}]"


def _box(access: ir.Access) -> str:
    mode = "in" * access.reads + "out" * access.writes
    return " for ".join([f"{mode} {_element(access.element)}", *(f"{name} in {span}" for name, span in access.axes)])


def _joined(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))
