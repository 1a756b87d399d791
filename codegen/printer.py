"""Prints the loop IR as C, as it stands: pipeline.py has run the passes. The same functions give the same text."""

import re
from collections.abc import Collection, Iterable, Sequence

from codegen import c_operations, inline_c, loops
from codegen.c_operations import INFIX, PREFIX, c_type, library_calls, literal, string_literal
from codegen.expr import BOOL, COMPARISONS, COMPLEX128, FLOAT64, INT64, ONE, ZERO, Const, Expr, Op, Var, cast
from codegen.loops import Block, Buffer, Function, Load, Statement, ThreadCount
from codegen.sources import ENTRY_POINT, source_text
from codegen.vector_math import LibraryCall, declarations_for

_STACK_BYTES = 16 << 10
"""The largest buffer that goes on the stack."""
_STACK_BUDGET = 128 << 10
"""How much one function may put there; threads can have small stacks."""
_WORK_BETWEEN_POLLS = 1 << 20
_HEADERS = {"pool_activate": "pools.h", "pool_collect": "pools.h", "pool_list": "pools.h", "trial": "trial.h"}
"""The hand-written functions that programs may call, and where each is."""
_PRECEDENCE = {"*": 2, "/": 2, "+": 1, "-": 1}
TIGHTEST = 3
"""The precedence of a name or a call, which never needs brackets."""


def print_c(functions: Sequence[Function], vector_calls: Collection[LibraryCall]) -> str:
    """A translation unit. Its entry point takes a context, and a pointer for each parameter of the last function."""
    printer, main = _VectorPrinter(), functions[-1]
    for function in functions:
        printer.function(function)
    arguments = [
        f"arguments[{at}]" if isinstance(parameter, Buffer) else f"*(const {c_type(parameter.dtype)} *)arguments[{at}]"
        for at, parameter in enumerate(main.parameters)
    ]
    entry = (
        f"void {ENTRY_POINT}(df_context *context, void **arguments) {{\n"
        f"  df_{main.name}({', '.join(['context', *arguments])});\n}}\n"
    )
    return printer.c_unit(entry, vector_calls)


class Printer:
    """Plain GNU C. Its subclasses print for vectorising compilers, for a GPU's host, and CUDA C++."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.headers = {"context.h": None}
        """The hand-written files that the program needs, in order."""
        self.helpers: dict[str, str] = {}
        self.depth = 0
        self.names: dict[str, str] = {}
        self.stems: dict[str, int] = {}
        self.stack_bytes = 0
        self.on_heap: set[str] = set()
        self.library_calls: set[LibraryCall] = set()
        self.inline: dict[inline_c.CFunction, int] = {}

    def c_unit(self, entry: str, vector_calls: Collection[LibraryCall] = ()) -> str:
        """What has been printed, after all that it needs and before the entry point."""
        helpers = [*declarations_for(self.library_calls, vector_calls), *self.helpers.values()]
        parts = [source_text(*self.headers), *helpers, "", *self.lines, entry]
        if self.inline:
            parts += (
                *(f"#undef {''.join(call)}" for call in sorted(self.library_calls)),
                inline_c.definitions(list(self.inline)),
            )
        return "\n".join(parts)

    def name(self, given: str) -> str:
        """A C name that no keyword, macro or name of ours can equal: it starts with a letter and ends in `_`."""
        if given not in self.names:
            stem = re.sub(r"[^A-Za-z0-9]+", "_", re.split("[@#]", given)[0]).strip("_")
            stem = stem if stem[:1].isalpha() else f"v{stem}"
            while (times := self.stems.get(stem, 0)) > 0:
                self.stems[stem] += 1
                stem = f"{stem}_{times}"
            self.stems[stem] = 1
            self.names[given] = stem + "_"
        return self.names[given]

    def line(self, text: str) -> None:
        self.lines.append("  " * min(self.depth, 40) + text)

    def braced(self, opening: str, block: Block, closing: str = "}") -> None:
        self.line(f"{opening} {{".lstrip())
        self.depth += 1
        for statement in block:
            self.statement(statement)
        self.depth -= 1
        self.line(closing)

    def function(self, function: Function) -> None:
        self.names, self.stems, self.stack_bytes = {}, {}, 0
        parameters = ", ".join(["df_context *context", *map(self.parameter, function.parameters)])
        if function.label:
            self.line(f"/* {string_literal(function.label)} */")
        start = len(self.lines)
        self.braced(f"static __attribute__((noinline)) void df_{function.name}({parameters})", function.body)
        if loops.contains(function.body, loops.Poll):
            self.lines.insert(start + 1, "  double work = 0;")
        self.line("")

    def parameter(self, parameter: Var | Buffer) -> str:
        if isinstance(parameter, Buffer):
            return f"{self.element_type(parameter)} *restrict {self.name(parameter.name)}"
        return f"const {c_type(parameter.dtype)} {self.name(parameter.name)}"

    def element_type(self, buffer: Buffer) -> str:
        return "df_queue" if buffer.is_queues else c_type(buffer.dtype)

    # Statements

    def statement(self, statement: Statement) -> None:
        match statement:
            case loops.Declare(var, value, mutable):
                self.line(f"{'const ' * (not mutable)}{c_type(var.dtype)} {self.name(var.name)} = {self.text(value)};")
            case loops.Assign(target):
                self.line(f"{self.text(target)} = {self.text(statement.new_value)};")
            case loops.Share():
                self.share(statement)
            case loops.Allocate():
                self.allocate(statement)
            case loops.Result(buffer, slot, shape, zeroed, on_failure):
                name = self.name(buffer.name)
                what = f'{slot}, "{buffer.dtype.name}", {int(zeroed)}, {len(shape)}, {self.integers(shape)}'
                self.line(f"{c_type(buffer.dtype)} *restrict {name} = context->result(context, {what});")
                self.line(f"if (!{name}) {{ {self.failure(on_failure)} }}")
            case loops.Release(buffer):
                if buffer.name in self.on_heap:
                    self.line(f"df_free(&{self.name(buffer.name)}memory), {self.name(buffer.name)}memory = 0;")
            case loops.Table(buffer, values):
                items = ", ".join(literal(value, buffer.dtype) for value in values) or "0"
                self.line(f"static {c_type(buffer.dtype)} {self.name(buffer.name)}[] = {{{items}}};")
            case loops.For():
                self.loop(statement)
            case loops.Threads(var, count, body):
                self.line(f"#pragma omp parallel for num_threads({self.text(count)}) schedule(static, 1)")
                self.loop(loops.For(var, ZERO, count, ONE, body))
                self.line("if (!context->begin_part(context, DF_AFTER_ALL_PARTS)) return;")
            case loops.Call(function, args, part):
                if function in _HEADERS:
                    self.headers[_HEADERS[function]] = None
                texts = [f"&{self.element(arg)}" if isinstance(arg, Load) else self.text(arg) for arg in args]
                call = f"df_{function}({', '.join(['context', *texts])});"
                if part is None:
                    self.line(call)
                    self.line("if (DF_MUST_STOP(context)) return;")
                else:
                    self.line(f"if (context->begin_part(context, {self.text(part)})) {call}")
            case loops.RoutineCall():
                self.routine_call(statement)
            case loops.InlineCall(source, values, addresses):
                name = inline_c.name_of(self.inline.setdefault(source, len(self.inline)))
                self.helpers[name] = f"{source.signature(name, with_names=False)};"
                texts = [*map(self.text, values), *(f"&{self.element(address)}" for address in addresses)]
                self.line(f"{name}({', '.join(texts)});")
            case loops.Forever(body):
                self.braced("for (;;)", body)
            case loops.If(condition, body, otherwise):
                self.braced(f"if ({self.text(condition)})", body)
                if otherwise:
                    self.lines.pop()
                    self.braced("} else", otherwise)
            case loops.Labelled(label, body):
                self.names.pop(label, None)  # a block may be printed twice, but its label only once
                self.braced("", body, f"}} {self.name(label)}:;")
            case loops.Leave(label):
                self.line(f"goto {self.name(label)};")
            case loops.Fail():
                self.line(self.failure(statement))
            case loops.Poll(work):
                is_time = f"(work += {self.text(work)}) > {_WORK_BETWEEN_POLLS}"
                self.line(f"if ({is_time} && (work = 0, context->poll(context))) return;")
            case loops.Push(queue, value):
                at, element = self.element(queue), c_type(queue.buffer.dtype)
                full = f"{at}.head + {at}.length == {at}.capacity"
                self.line(f"if ({full} && !context->grow(&{at}, sizeof({element}))) {{ {self.failure(None)} }}")
                pushed = self.text(cast(value, queue.buffer.dtype))
                self.line(f"(({element} *){at}.items)[{at}.head + {at}.length++] = {pushed};")
            case loops.Pop(var, queue):
                at, element = self.element(queue), c_type(var.dtype)
                self.line(f"const {element} {self.name(var.name)} = (({element} *){at}.items)[{at}.head++];")
                self.line(f"{at}.length--;")
            case loops.Print():
                self.print(statement)
            case _:
                raise TypeError(f"cannot print {statement!r}")

    def print(self, statement: loops.Print) -> None:
        texts = [
            f"({'double' if value.dtype.kind == 'f' else 'long long'}){self.text(value, TIGHTEST)}"
            for value in statement.values
        ]
        for at, piece in enumerate(statement.format.split("\0")):  # a NUL would end C's format
            count = piece.replace("%%", "").count("%")
            own, texts = ["0"] * bool(at) + texts[:count], texts[count:]
            self.line(f"__builtin_printf({', '.join([string_literal('%c' * bool(at) + piece), *own])});")

    def routine_call(self, call: loops.RoutineCall) -> None:
        self.helpers[call.routine] = f'DF_ROUTINE(df_call_{call.routine}, "{call.routine}")'
        layout = self.integers(call.layout)
        operands = ", ".join(
            f"&{self.element(one)}" if isinstance(one, Load) else f"&({c_type(one.dtype)}){{{self.text(one)}}}"
            for one in call.operands
        )
        operands = f"{string_literal(call.text)}, {operands}" if call.text else operands
        arguments = f"context, {self.text(call.threads)}, {layout}, (void *[]){{{operands or 0}}}"
        self.line(f"if ({self.text(call.worthwhile, 1)} &&")
        self.line(f"    df_call_{call.routine}({arguments})) {{")
        self.line("  if (DF_MUST_STOP(context)) return;")
        self.braced("} else", call.otherwise)

    def failure(self, fail: loops.Fail | None) -> str:
        passed = f"{len(fail.values)}, {self.integers(fail.values)}" if fail and fail.values else "0, 0"
        return f"context->fail(context, {fail.code if fail else 'DF_NO_MEMORY'}, {passed}); return;"

    def allocate(self, statement: loops.Allocate) -> None:
        buffer, count = statement.buffer, statement.count
        name, element = self.name(buffer.name), self.element_type(buffer)
        if isinstance(count, Const) and not buffer.is_queues:
            size = max(count.value, 1) * buffer.dtype.itemsize
            if size <= 128 or (size <= _STACK_BYTES and self.stack_bytes + size <= _STACK_BUDGET):
                self.stack_bytes += size
                self.on_heap.discard(buffer.name)
                self.line(f"{element} {name}[{max(count.value, 1)}]{' = {0}' * statement.zeroed};")
                return
        memory = f"context->allocate({self.text(count)}, sizeof({element}), {int(statement.zeroed)})"
        failed = f"!{name}"
        if statement.may_be_empty:
            memory, failed = f"{self.text(count, 1)} ? {memory} : 0", f"{self.text(count, 1)} && {failed}"
        if buffer.is_queues:
            self.line(
                f"__attribute__((cleanup(df_free_queues))) df_queues {name}all = {{{memory}, {self.text(count)}}};"
            )
            self.line(f"df_queue *{name} = {name}all.at;")
        else:
            self.on_heap.add(buffer.name)
            self.line(f"__attribute__((cleanup(df_free))) void *{name}memory = {memory};")
            self.line(f"{element} *restrict {name} = {name}memory;")
        self.line(f"if ({failed}) {{ {self.failure(statement.on_failure)} }}")

    def share(self, statement: loops.Share) -> None:
        name, dtype = self.name(statement.buffer.name), statement.buffer.dtype
        self.helpers["share"] = 'DF_ROUTINE(df_call_share, "share")'
        self.on_heap.add(statement.buffer.name)
        numbers = (dtype.num, int(statement.zeroed), statement.adopted, statement.result)
        layout = self.integers((statement.count, *(Const(number, INT64) for number in numbers)))
        self.line(f"__attribute__((cleanup(df_free))) void *{name}memory = 0;")
        self.line(f"void *{name}start = 0;")
        self.line(f"df_call_share(context, 1, {layout}, (void *[]){{&{name}memory, &{name}start}});")
        self.line(f"{c_type(dtype)} *restrict {name} = {name}start;")
        self.line(f"if (!{name}) {{ {self.failure(statement.on_failure)} }}")

    def loop(self, loop: loops.For) -> None:
        name = self.name(loop.var.name)
        if loop.unroll:
            self.line("#pragma GCC unroll 64")
        elif loop.independent and loops.consists_of(loop.body, loops.STRAIGHT):
            # Not with an `Allocate`: that is the same memory in each iteration, which the pragma would deny.
            self.line("DF_INDEPENDENT")
        if loop.whole_vectors:
            self.line("#pragma GCC unroll 2")
        step = f"{name}++" if loop.step == ONE else f"{name} += {self.text(loop.step)}"
        test = f"{name} {'>' if loop.descending else '<'} {self.text(loop.stop, 1)}"
        self.braced(f"for (int64_t {name} = {self.text(loop.start)}; {test}; {step})", loop.body)

    # Expressions

    def integers(self, values: Iterable[Expr]) -> str:
        """An array of them. C has no empty one."""
        return f"(const int64_t[]){{{', '.join(map(self.text, values)) or '0'}}}"

    def element(self, load: Load) -> str:
        return f"{self.name(load.buffer.name)}[{self.text(load.offset)}]"

    def text(self, value: Expr, binding: int = 0) -> str:
        """In brackets if the expression binds less tightly than its place needs."""
        match value:
            case Const(number, dtype):
                text = literal(number, dtype)
                return f"({text})" if binding and text.startswith("-") else text
            case Var(name) | Buffer(name):
                return self.name(name)
            case Load(buffer):
                return self.element(value) + ".length" * buffer.is_queues
            case ThreadCount():
                return "context->threads"
            case Op():
                text, precedence = self.operation(value)
                return f"({text})" if precedence < binding else text
        raise TypeError(f"cannot print {value!r}")

    def helper_body(self, value: Op) -> str | None:
        """Of the function of `a`, `b` and `c` that does the operation. None if an operator does."""
        return c_operations.function_body(value.name, value.args[-1].dtype, value.dtype, len(value.args))

    def operation(self, value: Op) -> tuple[str, int]:
        """Its text, and how tightly that binds."""
        name, args, dtype = value.name, value.args, value.dtype
        if name == "apply":
            pointer = f"{c_type(dtype)} (*)({', '.join(c_type(arg.dtype) for arg in args[1:])})"
            return f"(({pointer}){self.text(args[0], TIGHTEST)})({', '.join(map(self.text, args[1:]))})", TIGHTEST
        if (body := self.helper_body(value)) is not None:
            helper = f"df_{name}_{args[-1].dtype.name}" + (f"_{dtype.name}" if name == "cast" else "")
            parameters = ", ".join(f"{c_type(arg.dtype)} {letter}" for arg, letter in zip(args, "abc", strict=False))
            self.helpers[helper] = f"static inline {c_type(dtype)} {helper}({parameters}) {{ {body} }}"
            self.library_calls.update(library_calls(value))
            return f"{helper}({', '.join(map(self.text, args))})", TIGHTEST
        if name == "cast":
            return f"({c_type(dtype)}){self.text(args[0], TIGHTEST)}", TIGHTEST
        if name == "where":
            return "{} ? {} : {}".format(*(self.typed(arg, 1) for arg in args)), 0
        if name in PREFIX:
            text, precedence = f"{PREFIX[name]}{self.typed(args[0], TIGHTEST)}", 1
        else:
            precedence = _PRECEDENCE.get(INFIX[name], 0)
            left, right = (
                (precedence, precedence + 1) if precedence else (1, 1) if name in COMPARISONS else (TIGHTEST, TIGHTEST)
            )
            first = self.typed(args[0], left) if isinstance(args[1], Const) else self.text(args[0], left)
            text = f"{first} {INFIX[name]} {self.text(args[1], right)}"
        if dtype.itemsize < 4 and dtype != BOOL:  # C computes in `int`, where NumPy wraps
            return f"({c_type(dtype)})({text})", TIGHTEST
        return text, precedence

    def typed(self, value: Expr, binding: int) -> str:
        """A literal alone would be a 32-bit `int`."""
        wide = isinstance(value, Const) and value.dtype.name == "int64"
        return "(int64_t)" * wide + self.text(value, binding)


class _VectorPrinter(Printer):
    """C compilers do not vectorise a loop that moves a whole `_Bool` or `_Complex`, so those go by their parts."""

    def byte(self, load: Load) -> str:
        return f"((uint8_t *){self.name(load.buffer.name)})[{self.text(load.offset)}]"

    def statement(self, statement: Statement) -> None:
        match statement:
            case loops.Assign(Load() as target) if target.dtype.kind in "bc":
                new = self.text(statement.new_value, TIGHTEST)
                if target.dtype == BOOL:
                    self.line(f"{self.byte(target)} = (_Bool){new};")
                else:
                    parts = (f"__{part}__ {self.element(target)} = __{part}__ z;" for part in ("real", "imag"))
                    self.line(f"{{ const {c_type(target.dtype)} z = {new}; {' '.join(parts)} }}")
            case _:
                super().statement(statement)

    def text(self, value: Expr, binding: int = 0) -> str:
        if isinstance(value, Load) and value.dtype == BOOL:
            return f"({self.byte(value)} != 0)"
        return super().text(value, binding)

    def operation(self, value: Op) -> tuple[str, int]:
        if value.name == "cast" and value.dtype == COMPLEX128 and value.args[0].dtype == INT64:
            value = Op("cast", (cast(value.args[0], FLOAT64),), value.dtype)
        return super().operation(value)

    def helper_body(self, value: Op) -> str | None:
        return c_operations.vectorisable_body(value) or super().helper_body(value)
