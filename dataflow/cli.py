"""The `dataflow` command: looks at saved graphs, the C compiler and the cache."""

import argparse
import json
import os
import shlex
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from codegen import binding, cache
from codegen.toolchain import CompilerError, find_toolchain
from dataflow import SDFG, InvalidSDFGError, __version__
from dataflow.drawing.labels import printable
from dataflow.drawing.picture import FORMATS, DrawingError
from dataflow.storage.atomic import write_atomically

INVALID_GRAPH, BAD_INPUT, MISSING_TOOL, INTERRUPTED, PIPE_CLOSED = 1, 2, 3, 130, 141

Arguments = argparse.Namespace


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    arguments = _parse(argv)
    try:
        arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`; Python would complain again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except KeyboardInterrupt:
        return INTERRUPTED
    except InvalidSDFGError as error:
        return _fail(f"{arguments.file}: {error}", INVALID_GRAPH)
    except (CompilerError, DrawingError) as error:
        return _fail(error, MISSING_TOOL)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else error, BAD_INPUT)
    except (ValueError, TypeError) as error:
        return _fail(error, BAD_INPUT)
    return 0


def _fail(message: object, status: int) -> int:
    print(f"dataflow: {printable(' '.join(str(message).splitlines()))}", file=sys.stderr)
    return status


# The subcommands


def _graph(arguments: Arguments) -> SDFG:
    return SDFG.from_file(arguments.file, allow_c=arguments.allow_c)


def _validate(arguments: Arguments) -> None:
    sdfg = _graph(arguments)
    sdfg.validate()
    _emit(f"{printable(arguments.file)}: graph {sdfg.name!r} is valid")


def _draw(arguments: Arguments) -> None:
    picture = _graph(arguments).view(**_sizes(arguments))
    if arguments.output is not None and arguments.format is None:
        _require_other_file(arguments)
        picture.save(arguments.output)
    else:
        _deliver(getattr(picture, arguments.format or "dot"), arguments)


def _report(arguments: Arguments) -> None:
    report = _graph(arguments).report(**_sizes(arguments))
    _emit(json.dumps(report.to_dict(), indent=2) if arguments.json else str(report))


def _code(arguments: Arguments) -> None:
    sdfg = _graph(arguments)
    units = sdfg.generate_code(optimize=not arguments.no_optimize, check_bounds=not arguments.no_bounds_checks)
    _deliver("\n".join(unit.code for unit in units), arguments)


def _explain(arguments: Arguments) -> None:
    _emit(str(_graph(arguments).explain()))


def _toolchain(arguments: Arguments) -> None:
    toolchain = find_toolchain()
    runtime = binding.runtime(toolchain)
    _table(
        compiler=shlex.join(toolchain.command),
        flags=shlex.join(runtime.flags),
        OpenMP="yes" if runtime.has_openmp else "no",
        threads=runtime.threads,
        cache=cache.folder(),
    )


def _cache(arguments: Arguments) -> None:
    entries = cache.entries()
    if arguments.action == "show":
        size = f"{sum(entry.size for entry in entries) / 2**20:.1f} MiB of {cache.size_limit() / 2**20:g} MiB"
        _table(folder=cache.folder(), entries=len(entries), size=size)
        return
    cache.shrink(0)
    if left := {entry.path for entry in entries} & {entry.path for entry in cache.entries()}:
        raise OSError(f"{len(left)} entries of {cache.folder()} could not be removed. Check its permissions.")
    _emit(f"removed {len(entries)} {'entry' if len(entries) == 1 else 'entries'} from {cache.folder()}")


# Output


def _emit(text: str) -> None:
    """In UTF-8 whatever the locale, because that is what compilers, Graphviz and browsers read."""
    text = text.removesuffix("\n") + "\n"
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    sys.stdout.write(text)


def _table(**rows: object) -> None:
    _emit("\n".join(f"{name:<9} {value}" for name, value in rows.items()))


def _deliver(text: str, arguments: Arguments) -> None:
    if arguments.output is None:
        _emit(text)
    else:
        _require_other_file(arguments)
        write_atomically(arguments.output, text.encode())


def _require_other_file(arguments: Arguments) -> None:
    if os.path.exists(arguments.output) and os.path.samefile(arguments.file, arguments.output):
        raise ValueError(f"{arguments.output} is the graph itself. Give -o another name.")


# The command line


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"{self.prog}: {printable(message)}. See '{self.prog} --help'.\n")


def _sizes(arguments: Arguments) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for text in arguments.sizes:
        name, _, value = text.partition("=")
        if name in sizes:
            raise ValueError(f"{name} is given twice")
        try:
            sizes[name] = int(value)
        except ValueError:
            raise ValueError(f"{text!r} is not a size. Write a symbol and an integer, as in N=100.") from None
    return sizes


def _parse(argv: Sequence[str] | None) -> Arguments:
    parser = _parser()
    # argparse takes a list of positional arguments in one run, but sizes may also follow an option.
    arguments, rest = parser.parse_known_args(argv)
    if "sizes" in arguments and not any(word.startswith("-") for word in rest):
        arguments.sizes = [*arguments.sizes, *rest]
    elif rest:
        parser.error(f"unrecognized arguments: {shlex.join(rest)}")
    return arguments


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="dataflow", description="Look at saved graphs, the C compiler and the cache.")
    parser.add_argument("--version", action="version", version=f"dataflow {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    def command(run: Callable[[Arguments], None], summary: str, *takes: str) -> argparse.ArgumentParser:
        added = commands.add_parser(run.__name__.lstrip("_"), help=summary, description=summary)
        added.set_defaults(run=run)
        if "file" in takes:
            added.add_argument("file", metavar="FILE", help="a graph saved by dataflow or by DaCe")
            added.add_argument("--allow-c", action="store_true", help="open a file that holds C, which can do anything")
        if "sizes" in takes:
            added.add_argument("sizes", nargs="*", default=[], metavar="NAME=VALUE", help="symbols' values, as N=100")
        if "output" in takes:
            added.add_argument("-o", "--output", metavar="PATH", help="write to this file instead of printing")
        return added

    command(_validate, "check that a graph can be compiled", "file")
    draw = command(_draw, "draw a graph as SVG, a web page or DOT", "file", "sizes", "output")
    draw.add_argument("--format", choices=FORMATS, help="default: as PATH ends, or dot when printing")
    report = command(_report, "count what each map reads, writes and computes", "file", "sizes")
    report.add_argument("--json", action="store_true", help="print JSON instead of a table")
    code = command(_code, "print the C that a graph compiles to", "file", "output")
    code.add_argument("--no-optimize", action="store_true", help="keep the loops as the graph has them")
    code.add_argument("--no-bounds-checks", action="store_true", help="leave out the index checks inside loops")
    command(_explain, "say what the optimiser does to a graph, what it does not, and why", "file")
    command(_toolchain, "show the C compiler, its flags and the number of threads")
    stored = command(_cache, "show or empty the cache of compiled programs")
    stored.add_argument("action", nargs="?", choices=("show", "clear"), default="show", help="default: show")
    return parser
