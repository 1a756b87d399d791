"""The stateful dataflow graph: containers, symbols, and states joined by transitions."""

from __future__ import annotations

import copy
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from dataflow import data, dtypes
from dataflow.compiler.explanation import Explanation
from dataflow.compiler.generated import CodeObject
from dataflow.compiler.ir.nodes import Program
from dataflow.compiler.ir.results import is_result
from dataflow.compiler.ir.traversal import deep_recursion
from dataflow.compiler.options import Options
from dataflow.compiler.pipeline import explain
from dataflow.config import Config
from dataflow.drawing.picture import Picture
from dataflow.errors import InvalidSDFGError
from dataflow.nodes import NestedSDFG
from dataflow.runtime import build
from dataflow.runtime.compiled import CompiledSDFG
from dataflow.runtime.persistence import is_kept
from dataflow.runtime.target import CPU, Target
from dataflow.sdfg import expansion, replace, validation
from dataflow.sdfg.declarations import Declarations
from dataflow.sdfg.fingerprint import fingerprint
from dataflow.sdfg.races import unordered_writes
from dataflow.sdfg.references import references_in
from dataflow.sdfg.regions import ControlFlowRegion
from dataflow.sdfg.report import Report, report
from dataflow.sdfg.state import SDFGState
from dataflow.sdfg.to_ir.free_symbols import Outlines
from dataflow.sdfg.to_ir.graph import to_ir
from dataflow.sdfg.transition import InterstateEdge
from dataflow.storage import files
from dataflow.targets import target_named
from dataflow.transformation import SIMPLIFICATIONS
from dataflow.transformation.auto.auto_optimize import auto_optimize
from dataflow.transformation.base import apply_all

__all__ = ["SDFG", "InterstateEdge"]


class SDFG(Declarations):
    """A program. Build it, then call it with arrays, or `compile` it once and call the result."""

    kind = "graph"

    def __init__(
        self, name: str, constants: Mapping[str, Any] | None = None, propagate: bool = True, parent: Any = None
    ) -> None:
        """`propagate` is a hint. `parent` is set anew when the graph is nested."""
        super().__init__(name)
        self.propagate = propagate
        self.arg_names: list[str] = []
        """The order of positional arguments. If empty, that of `arglist`."""
        self.preconditions: list[Any] = []
        """Integer expressions in the free symbols. A call that makes one negative is refused."""
        self.parent: SDFGState | None = parent if isinstance(parent, SDFGState) else None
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

    @parent_sdfg.setter
    def parent_sdfg(self, sdfg: SDFG | None) -> None:
        """It follows from `parent`. Scripts that move a nested graph by hand set both."""

    def __str__(self) -> str:
        return repr(self)

    @property
    def sdfg_id(self) -> int:
        return self.cfg_id

    @property
    def sdfg_list(self) -> list[ControlFlowRegion]:
        return self.cfg_list

    reset_sdfg_list = ControlFlowRegion.reset_cfg_list

    def find_state(self, state_id_or_label: int | str) -> SDFGState:
        if isinstance(state_id_or_label, int):
            return self.state(state_id_or_label)
        for state in self.states():
            if state.label == state_id_or_label:
                return state
        raise LookupError(f"graph {self.name!r} has no state {state_id_or_label!r}")

    @property
    def free_symbols(self) -> set[str]:
        """The symbols that a call, or the graph around this one, gives values to."""
        with deep_recursion():
            try:
                return set(Outlines().free_symbols(self))
            except InvalidSDFGError:  # still being built
                in_shapes = {name for descriptor in self.arrays.values() for name in descriptor.symbol_types}
                return in_shapes - self.constants.keys()

    def used_symbols(self, all_symbols: bool, keep_defined_in_mapping: bool = False) -> set[str]:
        """`free_symbols`. With `all_symbols`, also those that are declared and that nothing assigns."""
        assigned = {name for edge in self.all_transitions() for name in edge.data.assignments}
        return self.free_symbols | (self.symbols.keys() - assigned - self.constants.keys() if all_symbols else set())

    def arglist(self, scalars_only: bool = False) -> dict[str, data.Data]:
        """The arguments: arrays by name, then scalars and symbols by name."""
        given = {name: d for name, d in self.arrays.items() if d.is_argument and name not in self.constants}
        given |= {name: data.Scalar(self.symbols.get(name, dtypes.int64)) for name in self.free_symbols}
        ordered = sorted(given.items(), key=lambda item: (isinstance(item[1], data.Scalar), item[0]))
        return {name: one for name, one in ordered if isinstance(one, data.Scalar) or not scalars_only}

    def signature_arglist(self, with_types: bool = True, for_call: bool = False, with_arrays: bool = True) -> list[str]:
        """The arguments as C would declare them."""
        return [one.as_arg(with_types, for_call, name) for name, one in self.arglist(not with_arrays).items()]

    def signature(self, with_types: bool = True, for_call: bool = False, with_arrays: bool = True) -> str:
        return ", ".join(self.signature_arglist(with_types, for_call, with_arrays))

    def replace_dict(
        self, repldict: Mapping[Any, Any], symrepl: Any = None, replace_in_graph: bool = True, replace_keys: bool = True
    ) -> None:
        """Replace symbols and rename containers, all at once. With `replace_keys`, their declarations follow."""
        replace.replace_in_sdfg(self, repldict, replace_in_graph, replace_keys)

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

    def _repr_html_(self) -> str:
        """How a notebook shows it."""
        return self.view()._repr_html_()

    def save(
        self,
        filename: str | os.PathLike[str],
        use_pickle: bool = False,
        hash: bool | None = None,
        exception: object = None,
        compress: bool | None = None,
    ) -> None:
        """Write the graph as JSON, all or nothing, making any folders that are missing.

        It is compressed on request, or if the name ends in `.sdfgz`. `hash` and `exception` are notes for DaCe's
        editor, and change nothing.
        """
        if use_pickle:
            raise ValueError("a graph is not saved as a pickle, since opening one runs code. Leave out use_pickle.")
        files.save(self, filename, compress)

    @classmethod
    def from_file(cls, filename: str | os.PathLike[str], *, allow_c: bool = False) -> SDFG:
        """Read a graph that was saved here or by DaCe. Nothing in the file is run.

        A file that holds C is refused without `allow_c=True`, since C can do anything once the graph is compiled.
        """
        return files.load(filename, cls, allow_c)

    def hash_sdfg(self, jsondict: dict[str, Any] | None = None) -> str:
        """A digest that two graphs share if they differ only in their names and in the lines that built them."""
        return files.digest(jsondict or self.to_json())

    def to_json(self, hash: bool = False) -> dict[str, Any]:
        """What `save` writes, as dicts and lists."""
        return files.to_json(self)

    @classmethod
    def from_json(cls, json_obj: Any, context: object = None, *, allow_c: bool = False) -> SDFG:
        """As `from_file`, for what `to_json` returns, here or in DaCe."""
        return files.from_json(json_obj, cls, allow_c)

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
        if references_in(self):  # no transformation can tell what they stand for
            return {}
        counts = map(len, apply_all(self, SIMPLIFICATIONS, how="repeated", validate=validate))
        return {kind.__name__: count for kind, count in zip(SIMPLIFICATIONS, counts, strict=True) if count}

    apply_strict_transformations = simplify
    auto_optimize = auto_optimize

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
        if Config.get_bool("experimental.check_race_conditions"):
            for hazard in unordered_writes(to_ir(self, with_code=False)):
                warnings.warn(f"Memlet range overlap: {hazard.message}", stacklevel=2)

    def _checked_program(self, target: Target = CPU) -> Program:
        """Validating does half the work of compiling, so its result is kept for as long as the graph is unchanged."""
        if target is not CPU:  # it makes other choices, such as loops in place of LAPACK
            return validation.checked_program(expansion.with_expansions(self), Options(target.machine))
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
            self._checked_program(chosen), chosen, stage="checked", optimize=optimize, check_bounds=check_bounds
        )
        return chosen.source_files(self.name, generated)

    def compile(
        self, *, target: str = "cpu", validate: bool = True, optimize: bool = True, check_bounds: bool = True
    ) -> CompiledSDFG:
        """The graph as a function, for the "cpu" or for "cuda". It is always validated, and is left as it was.

        `check_bounds=False` drops the index checks inside loops, which are those that depend on data. A bad index then
        corrupts memory instead of raising `IndexError`.
        """
        program = self._checked_program(target_named(target))
        symbols = dict(program.symbols)
        passed = [container for container in program.arguments if not is_kept(container)]
        scalars = [container.name for container in passed if container.kind == "scalar"]
        arrays = [c.name for c in passed if c.kind != "scalar" and not is_result(c.name)]
        positional = tuple(self.arg_names or (*sorted(arrays), *sorted([*scalars, *symbols])))
        unused = frozenset(self.symbols.keys() - symbols.keys() - self.constants.keys())
        function = build.compiled(
            program, positional, target=target_named(target), stage="checked", optimize=optimize,
            check_bounds=check_bounds, constants=self.constants, unused=unused,
        )  # fmt: skip
        for wrap in dict.fromkeys(one.wrap for one in data.library_data(self).values()):
            function = wrap(function, self)
        function.sdfg = self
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
        left_behind = (name for name in ("parent", "parent_nsdfg_node") if id(getattr(self, name)) not in memo)
        state = self.__getstate__() | dict.fromkeys(left_behind)
        with deep_recursion():
            twin.__dict__.update(copy.deepcopy(state, memo))
        for block in twin.nodes():
            twin.adopt(block)
        return twin
