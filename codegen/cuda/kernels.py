"""Prints the bodies of launches as CUDA C++."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from codegen import loops
from codegen.c_operations import c_type, string_literal
from codegen.cuda import nodes
from codegen.cuda.errors import UnsupportedError
from codegen.cuda.operations import has_native_atomic, respelled, without_signed_negation, wrapping_body
from codegen.expr import DType, Expr, Op, Var, cast, op
from codegen.loops import Block, Buffer, Load, Statement
from codegen.printer import TIGHTEST, Printer
from codegen.sources import source_text


def _written(block: Block) -> Iterator[str]:
    for statement in loops.walk(block):
        if isinstance(statement, loops.Assign | nodes.Routine) and isinstance(statement.target, Load):
            yield statement.target.buffer.name
        elif isinstance(statement, nodes.Arrive) and isinstance(statement.value, Load):
            yield statement.value.buffer.name
        elif isinstance(statement, nodes.Alias):
            yield from (one.buffer.name for one in (statement.start, statement.fallback) if one is not None)


class KernelPrinter(Printer):
    def __init__(self, with_faults: bool) -> None:
        """`with_faults` gives each kernel the call's fault record, and its own number among the call's launches."""
        super().__init__()
        self.with_faults = with_faults
        self.kernels: list[str] = []
        self.headers = {"device.cuh": None}
        self.in_attempt = self.in_index = False

    def unit(self) -> str:
        """The translation unit of all the kernels that have been printed."""
        helpers = [
            respelled(without_signed_negation(helper) if "_int" in name else helper)
            for name, helper in self.helpers.items()
        ]
        is_complex = any("df_complex" in line for line in (*helpers, *self.lines))
        return "\n".join([source_text(*["complex.cuh"] * is_complex, *self.headers), *helpers, "", *self.lines])

    def kernel(self, launch: nodes.Launch, parameters: list[Var | Buffer]) -> int:
        """Prints it, and returns its number."""
        self.names, self.stems = {}, {}
        written = set(_written(launch.body))
        # A compiler may move an access through a restricted pointer across a barrier.
        waits = loops.contains(launch.body, nodes.Wait, nodes.Arrive)
        texts = ["df_fault *fault", "const int64_t launch"] * self.with_faults
        for one in parameters:
            if isinstance(one, Buffer) and one.name not in written:
                texts.append(f"const {self.parameter(one)}")
            else:
                texts.append(self.parameter(one).replace("*restrict ", "*" if waits else "*restrict "))
        self.line(f"/* {string_literal(launch.label)} */")
        start = len(self.lines)
        self.kernels.append(f"df_kernel{len(self.kernels)}")
        bounds = f"{nodes.BLOCK}, {launch.resident}" if launch.resident else nodes.BLOCK
        head = f'extern "C" __global__ void __launch_bounds__({bounds}) {self.kernels[-1]}'
        self.braced(f"{head}({', '.join(texts)})", launch.body)
        if self.with_faults:
            self.lines.insert(start + 1, "  if (df_failed_earlier(fault, launch)) return;")
        self.line("")
        return len(self.kernels) - 1

    def line(self, text: str) -> None:
        super().line(text if text.startswith("/*") else respelled(text))

    # Statements

    def statement(self, statement: Statement) -> None:
        match statement:
            case nodes.SharedAllocate(buffer, count):
                self.line(f"alignas(16) __shared__ {c_type(buffer.dtype)} {self.text(buffer)}[{self.text(count)}];")
            case nodes.Alias(buffer, count, start=Load() as start, fallback=fallback):
                choice = f"{self.text(count, 1)} == 0 ? &{self.text(fallback)} : " if fallback else ""
                self.line(f"{c_type(buffer.dtype)} *const {self.text(buffer)} = {choice}&{self.text(start)};")
            case loops.Allocate(buffer, count, zeroed):
                self.line(f"{c_type(buffer.dtype)} {self.text(buffer)}[{self.text(count)}]{' = {}' * zeroed};")
            case loops.Table():
                self.table(statement)
            case nodes.Atomic(target, value, str(reduction)):
                self.atomic(target, cast(value, target.dtype), reduction)
            case nodes.Wait(lanes):
                self.headers["teams.cuh"] = None
                self.line(f"df_wait({self.text(lanes)});")
            case nodes.Combine(var, reduction, lanes):
                self.headers["teams.cuh"] = None
                combined = f"df_combined({self.text(var)}, {self.text(lanes)}, {self.combiner(reduction, var.dtype)})"
                self.line(f"{self.text(var)} = {combined};")
            case nodes.Arrive(var, counter, teams=teams, lanes=lanes):
                self.headers["teams.cuh"] = None
                operands = ", ".join(map(self.text, (counter, teams, lanes)))
                self.line(f"const bool {self.text(var)} = df_is_last(&{operands});")
            case nodes.Attempt():
                self.attempt(statement)
            case nodes.Routine():
                self.routine(statement)
            case _:
                super().statement(statement)

    def table(self, table: loops.Table) -> None:
        """As bits, since infinity and NaN have no constant spelling here."""
        with np.errstate(over="ignore"):
            data = np.array(table.constants, table.buffer.dtype).tobytes()
        words = np.frombuffer(data + bytes(4 - len(data) % 4), np.uint32)
        name, element = self.text(table.buffer), c_type(table.buffer.dtype)
        self.line(f"alignas(16) static const uint32_t {name}bits[] = {{{', '.join(map(hex, words))}}};")
        self.line(f"const {element} *const {name} = (const {element} *){name}bits;")

    def combiner(self, reduction: str, dtype: DType) -> str:
        a, b, element = Var("a@combined", dtype), Var("b@combined", dtype), c_type(dtype)
        parameters = f"{element} {self.text(a)}, {element} {self.text(b)}"
        return f"[]({parameters}) -> {element} {{ return {self.text(op(reduction, a, b))}; }}"

    def atomic(self, target: Var | Load, value: Expr, reduction: str) -> None:
        self.headers["atomics.cuh"] = None
        operands = f"&{self.text(target)}, ({c_type(value.dtype)}){self.text(value, TIGHTEST)}"
        if has_native_atomic(reduction, value.dtype):
            self.line(f"df_atomic_{reduction}({operands});")
        else:
            self.line(f"df_atomic({operands}, {self.combiner(reduction, value.dtype)});")

    def attempt(self, attempt: nodes.Attempt) -> None:
        if not loops.contains(attempt.body, loops.Fail):
            self.braced("", attempt.body)
            return
        opening, closing = "[&]() -> bool", "return false; }();"
        if attempt.lanes is not None:
            self.headers["teams.cuh"] = None
            opening, closing = f"if (df_any({self.text(attempt.lanes)}, {opening}", f"{closing[:-1]})) {self.leaving}"
        outer, self.in_attempt = self.in_attempt, True
        self.braced(opening, attempt.body, closing)
        self.in_attempt = outer

    @property
    def leaving(self) -> str:
        return "return true;" if self.in_attempt else "return;"

    def failure(self, fail: loops.Fail | None) -> str:
        assert fail is not None
        arguments = ", ".join(["fault", "launch", str(fail.code), *map(self.text, fail.values)])
        return f"df_fail({arguments}); {self.leaving}"

    def routine(self, routine: nodes.Routine) -> None:
        self.headers[f"{routine.name}.cuh"] = None
        constants = [
            f"df_list<{', '.join(map(str, one))}>" if isinstance(one, tuple)
            else str(one) if isinstance(one, int) else c_type(one)
            for one in routine.constants
        ]  # fmt: skip
        with self.indexing():
            operands = [
                f"{{{', '.join(map(self.text, one))}}}" if isinstance(one, tuple)
                else "&" * isinstance(one, Load) + self.text(one)
                for one in (routine.target, *routine.operands)
            ]  # fmt: skip
        self.line(f"df_{routine.name}<{', '.join(constants)}>({', '.join(operands)});")

    def loop(self, loop: loops.For) -> None:
        """An independent loop is unrolled a little, so that several loads are in flight at once."""
        if loop.independent or isinstance(loop, nodes.Rolled):
            self.line(f"#pragma unroll {4 if loop.independent else 1}")
        name = self.text(loop.var)
        with self.indexing():
            test = f"{name} {'>' if loop.descending else '<'} {self.text(loop.stop, 1)}"
            head = f"for (int64_t {name} = {self.text(loop.start)}; {test}; {name} += {self.text(loop.step)})"
        self.braced(head, loop.body)

    # Expressions

    @contextmanager
    def indexing(self, is_plain: bool = True) -> Iterator[None]:
        """Addresses and ranges do not overflow, so they are printed with plain operators."""
        outer, self.in_index = self.in_index, is_plain
        yield
        self.in_index = outer

    def element(self, load: Load) -> str:
        with self.indexing():
            return super().element(load)

    def text(self, value: Expr, binding: int = 0) -> str:
        return f"(int64_t){value.name}" if isinstance(value, nodes.Coordinate) else super().text(value, binding)

    def operation(self, value: Op) -> tuple[str, int]:
        if value.name == "apply":
            raise UnsupportedError("SciPy's special functions cannot run on a GPU. Compile for the CPU.")
        if self.in_index and value.name == "remainder":  # by a power of two, it is given only its dividend's low bits
            with self.indexing(is_plain=False):
                return super().operation(value)
        return super().operation(value)

    def helper_body(self, value: Op) -> str | None:
        return (None if self.in_index else wrapping_body(value.name, value.dtype)) or super().helper_body(value)
