"""Prints a program for a GPU: C for the host, which allocates, loops and launches, and CUDA C++ for the kernels."""

from dataclasses import replace

import numpy as np

from codegen import loops
from codegen.c_operations import c_type
from codegen.cuda import nodes
from codegen.cuda.kernels import KernelPrinter
from codegen.cuda.library import Units
from codegen.expr import ONE, Op
from codegen.loops import Buffer, Function, Statement
from codegen.printer import TIGHTEST, Printer
from codegen.sources import ENTRY_POINT

_GPU = Buffer("gpu@call", np.dtype("uint8"))
_ENTRY = """\
void {entry}(df_context *context, void **arguments) {{
  const char *at = (const char *)arguments[0] + sizeof(df_call);
  df_gpu gpu = {{*(const df_call *)arguments[0], context}};
  if (df_begin(&gpu, {with_faults})) df_{name}({arguments});
  df_end(&gpu);
}}
"""


def print_cuda(main: Function) -> Units:
    """The host's entry point takes one block: a `df_call`, then each parameter of `main` in 8 bytes, or else in 16."""
    with_faults = any(isinstance(s, nodes.Launch) and loops.contains(s.body, loops.Fail) for s in loops.walk(main.body))
    printer = _HostPrinter(KernelPrinter(with_faults))
    printer.function(replace(main, parameters=(_GPU, *main.parameters)))
    arguments, offset = ["context", "&gpu"], 0
    for parameter in main.parameters:
        is_address = isinstance(parameter, Buffer)
        arguments.append(f"*({'void *' if is_address else c_type(parameter.dtype)} const *)(at + {offset})")
        offset += 8 if is_address else max(8, parameter.dtype.itemsize)
    entry = _ENTRY.format(
        entry=ENTRY_POINT, with_faults=int(with_faults), name=main.name, arguments=", ".join(arguments)
    )
    printer.headers["gpu_host.h"] = None
    return Units(printer.c_unit(entry), printer.kernels.unit(), printer.kernels.kernels)


class _HostPrinter(Printer):
    def __init__(self, kernels: KernelPrinter) -> None:
        super().__init__()
        self.kernels = kernels

    @property
    def gpu(self) -> str:
        return self.text(_GPU)

    def element_type(self, buffer: Buffer) -> str:
        return "df_gpu" if buffer == _GPU else super().element_type(buffer)

    def statement(self, statement: Statement) -> None:
        match statement:
            case nodes.Launch():
                self.launch(statement)
            case nodes.DeviceAllocate():
                self.device_allocate(statement)
            case loops.Result():
                self.device_result(statement)
            case nodes.Fetch(var, element):
                name = self.text(var)
                self.line(f"{c_type(var.dtype)} {name};")
                self.line(f"if (!df_fetch({self.gpu}, &{name}, &{self.text(element)}, sizeof {name})) return;")
            case loops.Print():
                self.line(f"if (!df_no_fault({self.gpu})) return;")
                super().statement(statement)
            case _:
                super().statement(statement)

    def failure(self, fail: loops.Fail | None) -> str:
        """A kernel that has failed, but that nobody has waited for yet, came first."""
        return f"df_no_fault({self.gpu}); {super().failure(fail)}"

    def launch(self, launch: nodes.Launch) -> None:
        parameters = loops.free_in(launch.body)
        number = self.kernels.kernel(launch, parameters)
        addresses = [f"&{self.gpu}->fault", f"&{self.gpu}->launches"] * self.kernels.with_faults
        addresses += [
            f"&({'void *' if isinstance(one, Buffer) else c_type(one.dtype)}){{{self.text(one)}}}" for one in parameters
        ]
        grid, block = (self.integers((*sizes, ONE, ONE)[:3]) for sizes in (launch.grid, launch.block))
        self.line(f"if (!df_launch({self.gpu}, {number}, {grid}, {block},")
        self.line(f"               (void *[]){{{', '.join(addresses) or '0'}}})) return;")

    def device_allocate(self, statement: nodes.DeviceAllocate) -> None:
        name, element = self.text(statement.buffer), c_type(statement.buffer.dtype)
        memory = f"df_allocate({self.gpu}, {self.text(statement.count)}, sizeof({element}), {int(statement.zeroed)})"
        self.line(f"{element} *{name} = {memory};")
        self.line(f"if (!{name}) {{ {self.failure(statement.on_failure)} }}")
        self.line(f"__attribute__((cleanup(df_release))) df_held {name}held = {{{self.gpu}, {name}}};")

    def device_result(self, result: loops.Result) -> None:
        name, dtype = self.text(result.buffer), result.buffer.dtype
        layout = f"'{dtype.char}', {dtype.itemsize}, {len(result.shape)}, {self.integers(result.shape)}"
        self.line(f"{c_type(dtype)} *{name} = df_result({self.gpu}, {result.slot}, {layout}, {int(result.zeroed)});")
        self.line(f"if (!{name}) {{ {self.failure(result.on_failure)} }}")

    def operation(self, value: Op) -> tuple[str, int]:
        if value.name == "power_of_two":
            return f"df_power_of_two({self.text(value.args[0])})", TIGHTEST
        return super().operation(value)
