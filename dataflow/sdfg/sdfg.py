"""The stateful dataflow graph: containers, symbols, and states joined by transitions."""

from __future__ import annotations

import copy
import itertools
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dataflow import data, dtypes
from dataflow.compiler.algebra.assumptions import Assumptions, joined
from dataflow.compiler.explanation import Explanation
from dataflow.compiler.generated import CodeObject
from dataflow.compiler.ir.nodes import Program
from dataflow.compiler.ir.results import is_result
from dataflow.compiler.ir.traversal import deep_recursion
from dataflow.compiler.pipeline import explain
from dataflow.drawing.picture import Picture
from dataflow.dtypes import AllocationLifetime, StorageType
from dataflow.errors import InvalidSDFGError, Place
from dataflow.memlet import Memlet
from dataflow.nodes import NestedSDFG
from dataflow.runtime import build
from dataflow.runtime.compiled import CompiledSDFG
from dataflow.sdfg import expansion, validation
from dataflow.sdfg.fingerprint import fingerprint
from dataflow.sdfg.regions import ControlFlowRegion
from dataflow.sdfg.report import Report, report
from dataflow.sdfg.state import SDFGState
from dataflow.sdfg.to_ir.free_symbols import Outlines
from dataflow.sdfg.transition import InterstateEdge
from dataflow.storage import files
from dataflow.symbolic import Symbolic, assumptions_in, issymbolic
from dataflow.targets import target_named
from dataflow.transformation import SIMPLIFICATIONS
from dataflow.transformation.base import apply_all

__all__ = ["SDFG", "InterstateEdge"]


class SDFG(ControlFlowRegion):
    """A program. Build it, then call it with arrays, or `compile` it once and call the result."""

    kind = "graph"

    def __init__(self, name: str, constants: Mapping[str, Any] | None = None) -> None:
        super().__init__(name, self)
        self.arrays: dict[str, data.Data] = {}
        self.symbols: dict[str, dtypes.typeclass] = {}
        self.assumptions: dict[str, frozenset[str]] = {}
        """What symbols were declared to be, such as "positive". It is checked whenever the graph is entered."""
        self.constants: dict[str, Any] = {}
        self.arg_names: list[str] = []
        """The order of positional arguments. If empty, that of `arglist`."""
        self.preconditions: list[Any] = []
        """Integer expressions in the free symbols. A call that makes one negative is refused."""
        self.parent: SDFGState | None = None
        self.parent_nsdfg_node: NestedSDFG | None = None
        self._checked: tuple[object, Program] | None = None
        self._compiled: tuple[object, CompiledSDFG] | None = None
        self.specialize(constants or {})

    @property
    def using_explicit_control_flow(self) -> bool:
        """Whether the graph holds any block that is not a state. Regions need no switch, so setting it does nothing."""
        return any(block.kind != "state" for sdfg in self.all_sdfgs_recursive() for block in sdfg.nodes())

    @using_explicit_control_flow.setter
    def using_explicit_control_flow(self, value: bool) -> None:
        pass

    using_experimental_blocks = using_explicit_control_flow

    @property
    def parent_sdfg(self) -> SDFG | None:
        return None if self.parent is None else self.parent.sdfg

    def __str__(self) -> str:
        return repr(self)

    # Containers and symbols

    def _is_taken(self, name: str) -> bool:
        return name in self.arrays or name in self.symbols

    def add_datadesc(self, name: str, datadesc: data.Data, find_new_name: bool = False) -> str:
        """Declare a container, and the symbols in its shape. Returns its name."""
        if not isinstance(name, str) or not name.isidentifier():
            raise NameError(f"{name!r} is an invalid name for a container. Use a Python identifier.")
        if self._is_taken(name):
            if not find_new_name:
                kind = "container" if name in self.arrays else "symbol"
                raise FileExistsError(f"graph {self.name!r} already has a {kind} named {name!r}")
            name = next(new for n in itertools.count() if not self._is_taken(new := f"{name}_{n}"))
        self.arrays[name] = datadesc
        for symbol, dtype in datadesc.symbol_types.items():
            if not self._is_taken(symbol):
                self.symbols[symbol] = dtype
        self.assume(assumptions_in([datadesc.shape, datadesc.strides, datadesc.offset]))
        return name

    def assume(self, assumptions: Assumptions) -> None:
        """Add to `assumptions`. Shapes, map ranges and `add_symbol` do so for the symbols that they are given."""
        if assumptions:
            self.assumptions = joined(self.assumptions, assumptions)

    def add_array(
        self,
        name: str,
        shape: Sequence[Symbolic],
        dtype: Any,
        storage: StorageType = StorageType.Default,
        transient: bool = False,
        strides: Sequence[Symbolic] | None = None,
        offset: Sequence[Symbolic] | None = None,
        lifetime: AllocationLifetime = AllocationLifetime.Scope,
        debuginfo: Place | None = None,
        *,
        total_size: Symbolic = None,
        find_new_name: bool = False,
        alignment: int = 0,
        may_alias: bool = False,
    ) -> tuple[str, data.Array]:
        """`total_size`, `alignment` and `may_alias` change nothing: the first follows from the strides, and each call
        checks the others."""
        descriptor = data.Array(dtype, shape, transient, storage, strides, offset, lifetime, debuginfo)
        return self.add_datadesc(name, descriptor, find_new_name), descriptor

    def add_transient(
        self,
        name: str,
        shape: Sequence[Symbolic],
        dtype: Any,
        storage: StorageType = StorageType.Default,
        strides: Sequence[Symbolic] | None = None,
        offset: Sequence[Symbolic] | None = None,
        **options: Any,
    ) -> tuple[str, data.Array]:
        """An array that lives inside the program and starts as zeros. Takes the keywords of `add_array`."""
        options.pop("transient", None)
        return self.add_array(name, shape, dtype, storage, True, strides, offset, **options)

    def add_temp_transient(self, shape: Sequence[Symbolic], dtype: Any, **options: Any) -> tuple[str, data.Array]:
        return self.add_transient("__tmp", shape, dtype, find_new_name=True, **options)

    def add_view(
        self,
        name: str,
        shape: Sequence[Symbolic],
        dtype: Any,
        storage: StorageType = StorageType.Default,
        strides: Sequence[Symbolic] | None = None,
        offset: Sequence[Symbolic] | None = None,
        *,
        debuginfo: Place | None = None,
        total_size: Symbolic = None,
        find_new_name: bool = False,
    ) -> tuple[str, data.View]:
        descriptor = data.View(dtype, shape, True, storage, strides, offset, debuginfo=debuginfo)
        return self.add_datadesc(name, descriptor, find_new_name), descriptor

    def add_scalar(
        self,
        name: str,
        dtype: Any,
        storage: StorageType = StorageType.Default,
        transient: bool = False,
        lifetime: AllocationLifetime = AllocationLifetime.Scope,
        debuginfo: Place | None = None,
        find_new_name: bool = False,
    ) -> tuple[str, data.Scalar]:
        descriptor = data.Scalar(dtype, transient, storage, lifetime, debuginfo)
        return self.add_datadesc(name, descriptor, find_new_name), descriptor

    def add_stream(
        self,
        name: str,
        dtype: Any,
        buffer_size: Symbolic = 1,
        shape: Sequence[Symbolic] = (1,),
        storage: StorageType = StorageType.Default,
        transient: bool = False,
        offset: Sequence[Symbolic] | None = None,
        lifetime: AllocationLifetime = AllocationLifetime.Scope,
        debuginfo: Place | None = None,
        find_new_name: bool = False,
    ) -> tuple[str, data.Stream]:
        descriptor = data.Stream(dtype, buffer_size, shape, transient, storage, offset, lifetime, debuginfo)
        return self.add_datadesc(name, descriptor, find_new_name), descriptor

    def remove_data(self, name: str) -> None:
        """Forget a container that no state uses."""
        for state in self.states():
            if any(node.data == name for node in state.data_nodes()):
                raise ValueError(f"{name!r} is still used in state {state.label!r}. Remove its access nodes first.")
        self.arrays.pop(name, None)

    def make_array_memlet(self, array: str) -> Memlet:
        return Memlet.from_array(array, self.arrays[array])

    def add_symbol(self, name: Any, stype: Any = dtypes.int64) -> str:
        """Declare a symbol, or give one that a shape has introduced its type."""
        self.assume(assumptions_in(name))
        name = str(name)
        if not name.isidentifier():
            raise NameError(f"{name!r} is an invalid name for a symbol. Use a Python identifier.")
        if name in self.arrays:
            raise FileExistsError(f"graph {self.name!r} already has a container named {name!r}")
        self.symbols[name] = dtypes.typeclass(stype)
        return name

    def add_constant(self, name: Any, value: Any, dtype: Any = None) -> None:
        """A number or an array that is fixed when compiling. Tasklets use it by name."""
        dtype = getattr(dtype, "dtype", None) if isinstance(dtype, data.Data) else dtype
        if hasattr(value, "is_number") and not issymbolic(value):
            value = int(value) if value.is_Integer else float(value)
        if dtype is not None or not isinstance(value, int | float | complex):
            array = np.array(value, None if dtype is None else dtypes.typeclass(dtype).dtype)
            dtypes.typeclass(array.dtype)
            value = array if array.ndim else array[()]
        if not str(name).isidentifier():
            raise NameError(f"{str(name)!r} is an invalid name for a constant. Use a Python identifier.")
        declared = self.symbols.get(str(name))
        if declared is not None and declared.dtype.kind in "iu" and not (np.ndim(value) == 0 and value % 1 == 0):
            raise TypeError(f"the symbol {str(name)!r} is an integer, so it cannot be fixed at {value!r}")
        self.constants[str(name)] = value

    def specialize(self, symbols: Mapping[Any, Any]) -> None:
        """Fix symbols, given as such or by name, to constants."""
        for name, value in symbols.items():
            self.add_constant(name, value)

    @property
    def free_symbols(self) -> set[str]:
        """The symbols that a call, or the graph around this one, gives values to."""
        with deep_recursion():
            try:
                return set(Outlines().free_symbols(self))
            except InvalidSDFGError:  # still being built
                in_shapes = {name for descriptor in self.arrays.values() for name in descriptor.symbol_types}
                return in_shapes - self.constants.keys()

    def arglist(self) -> dict[str, data.Data]:
        """The arguments: arrays by name, then scalars and symbols by name."""
        given = {name: d for name, d in self.arrays.items() if d.is_argument and name not in self.constants}
        given |= {name: data.Scalar(self.symbols.get(name, dtypes.int64)) for name in self.free_symbols}
        return dict(sorted(given.items(), key=lambda item: (isinstance(item[1], data.Scalar), item[0])))

    def fill_scope_connectors(self) -> None:
        """Give connectors to the edges that reach a map's entry or exit without any."""
        for sdfg in self.all_sdfgs_recursive():
            for state in sdfg.states():
                state.fill_scope_connectors()

    # Looking at it, and keeping it

    def report(self, /, **sizes: int) -> Report:
        """What each map and the whole program read, write and compute, and what looks like a mistake."""
        return report(self, sizes)

    def to_dot(self, /, **sizes: int) -> str:
        """The graph in Graphviz's DOT language, with propagated memlets. With sizes, volumes are numbers."""
        return Picture(self, sizes).dot

    def view(self, filename: str | os.PathLike[str] | None = None, /, **sizes: int) -> Picture:
        """A picture that notebooks show inline. With a file name ending in .svg, .html or .dot, it is also saved."""
        picture = Picture(self, sizes)
        if filename is not None:
            picture.save(filename)
        return picture

    def save(self, filename: str | os.PathLike[str]) -> None:
        """Write the graph as JSON, all or nothing, making any folders that are missing."""
        files.save(self, filename)

    @classmethod
    def from_file(cls, filename: str | os.PathLike[str]) -> SDFG:
        """Read a saved graph. Nothing in the file is run."""
        return files.load(filename, cls)

    # Transforming by hand. The built-in transformations always ask for proof, whatever `permissive` says.

    def apply_transformations(
        self,
        xforms: Any,
        options: Any = None,
        validate: bool = True,
        validate_all: bool = False,
        permissive: bool = False,
        states: Sequence[SDFGState] | None = None,
        print_report: bool | None = None,
    ) -> int:
        """Apply each transformation once, where it first can. Returns how many applied."""
        return sum(map(len, apply_all(self, xforms, options, states, "once", validate, permissive)))

    def apply_transformations_repeated(
        self,
        xforms: Any,
        options: Any = None,
        validate: bool = True,
        validate_all: bool = False,
        permissive: bool = False,
        states: Sequence[SDFGState] | None = None,
        print_report: bool | None = None,
        order_by_transformation: bool = True,
        progress: bool | None = None,
    ) -> int:
        """Apply the transformations until none can. Returns how many times they applied."""
        return sum(map(len, apply_all(self, xforms, options, states, "repeated", validate, permissive)))

    def apply_transformations_once_everywhere(
        self,
        xforms: Any,
        options: Any = None,
        validate: bool = True,
        validate_all: bool = False,
        permissive: bool = False,
        states: Sequence[SDFGState] | None = None,
        print_report: bool | None = None,
        order_by_transformation: bool = True,
        progress: bool | None = None,
    ) -> int:
        """Apply each transformation once at each of its present matches. Returns how many times they applied."""
        return sum(map(len, apply_all(self, xforms, options, states, "everywhere", validate, permissive)))

    def simplify(self, validate: bool = True, validate_all: bool = False, verbose: bool = False) -> dict[str, int]:
        """Inline, fuse states, and remove what is dead or redundant. Returns how often each step applied, if it did."""
        counts = map(len, apply_all(self, SIMPLIFICATIONS, how="repeated", validate=validate))
        return {kind.__name__: count for kind, count in zip(SIMPLIFICATIONS, counts, strict=True) if count}

    # Compiling

    def expand_library_nodes(self, recursive: bool = True) -> None:
        """Replace each library node by what its implementation makes. Those that call LAPACK stay."""
        expansion.expand_library_nodes(self, recursive)

    def validate(self) -> None:
        """Raise `InvalidSDFGError` unless the graph can be compiled."""
        if expansion.needs_expansion(self):  # which is for compiling to do
            validation.validate_sdfg(self)
        else:
            self._checked_program()

    def _checked_program(self) -> Program:
        """Validating does half the work of compiling, so its result is kept for as long as the graph is unchanged."""
        checked = self._checked
        if checked is None or checked[0] != fingerprint(self):
            program = validation.checked_program(expansion.with_expansions(self))
            checked = self._checked = (fingerprint(self), program)
        return checked[1]

    def is_valid(self) -> bool:
        try:
            self.validate()
        except InvalidSDFGError:
            return False
        return True

    def explain(self) -> Explanation:
        """What compiling does to make the graph fast, what it does not do, and why."""
        return explain(self._checked_program())

    def generate_code(
        self, *, target: str = "cpu", optimize: bool = True, check_bounds: bool = True
    ) -> list[CodeObject]:
        chosen = target_named(target)
        generated = build.generated(
            self._checked_program(), chosen, stage="checked", optimize=optimize, check_bounds=check_bounds
        )
        return chosen.source_files(self.name, generated)

    def compile(
        self, *, target: str = "cpu", validate: bool = True, optimize: bool = True, check_bounds: bool = True
    ) -> CompiledSDFG:
        """The graph as a function, for the "cpu" or for "cuda". It is always validated, and is left as it was.

        `check_bounds=False` drops the index checks inside loops, which are those that depend on data. A bad index then
        corrupts memory instead of raising `IndexError`.
        """
        program = self._checked_program()
        symbols = dict(program.symbols)
        scalars = [container.name for container in program.arguments if container.kind == "scalar"]
        arrays = [c.name for c in program.arguments if c.kind != "scalar" and not is_result(c.name)]
        positional = tuple(self.arg_names or (*sorted(arrays), *sorted([*scalars, *symbols])))
        unused = frozenset(self.symbols.keys() - symbols.keys() - self.constants.keys())
        function = build.compiled(
            program, positional, target=target_named(target), stage="checked", optimize=optimize,
            check_bounds=check_bounds, constants=self.constants, unused=unused,
        )  # fmt: skip
        for wrap in dict.fromkeys(one.wrap for one in data.library_data(self).values()):
            function = wrap(function, self)
        return function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run the graph. It is compiled again only if it has changed, which takes a look at all of it to tell."""
        compiled = self._compiled
        if compiled is None or compiled[0] != fingerprint(self):
            program = self.compile()
            compiled = self._compiled = (fingerprint(self), program)
        return compiled[1](*args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_checked": None, "_compiled": None}

    def __deepcopy__(self, memo: dict[int, Any]) -> SDFG:
        twin = memo[id(self)] = object.__new__(type(self))
        detached = self.parent is not None and id(self.parent) not in memo
        state = self.__getstate__() | ({"parent": None, "parent_nsdfg_node": None} if detached else {})
        with deep_recursion():
            twin.__dict__.update(copy.deepcopy(state, memo))
        for block in twin.nodes():
            twin.adopt(block)
        return twin
