"""What a graph declares: its containers, symbols and constants."""

from __future__ import annotations

import itertools
from collections import ChainMap, Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partialmethod
from types import MappingProxyType
from typing import Any

import numpy as np

from dataflow import data, dtypes
from dataflow.compiler.algebra.assumptions import Assumptions, joined
from dataflow.dtypes import AllocationLifetime, StorageType
from dataflow.errors import Place
from dataflow.memlet import Memlet
from dataflow.nodes import AccessNode, MapEntry
from dataflow.sdfg.regions import ControlFlowRegion
from dataflow.symbolic import Symbolic, assumptions_in, issymbolic


class Declarations(ControlFlowRegion):
    """The part of `SDFG` that names things. Containers and symbols share one set of names."""

    def __init__(self, name: str) -> None:
        super().__init__(name, self)  # type: ignore[arg-type]
        self.arrays: dict[str, data.Data] = {}
        self.symbols: dict[str, dtypes.typeclass] = {}
        self.assumptions: dict[str, frozenset[str]] = {}
        """What symbols were declared to be, such as "positive". It is checked whenever the graph is entered."""
        self.constants: dict[str, Any] = {}
        self.c_code: dict[str, str] = {}
        """For all the tasklets in C within it: any of "code_global", "code_init" and "code_exit", as a tasklet has."""

    def _add_c(self, part: str, appends: bool, cpp_code: str, location: str = "frame") -> None:
        if location != "frame":
            raise ValueError(f"there is no place for code but 'frame', since {location!r} would hold C++")
        self.c_code[part] = f"{self.c_code.get(part, '') * appends}\n{cpp_code}".strip()

    set_global_code = partialmethod(_add_c, "code_global", False)
    set_init_code = partialmethod(_add_c, "code_init", False)
    set_exit_code = partialmethod(_add_c, "code_exit", False)
    append_global_code = partialmethod(_add_c, "code_global", True)
    append_init_code = partialmethod(_add_c, "code_init", True)
    append_exit_code = partialmethod(_add_c, "code_exit", True)

    # Names

    def is_name_used(self, name: str) -> bool:
        return self._is_taken(name) or name in self.constants

    def is_name_free(self, name: str) -> bool:
        return not self.is_name_used(name)

    def find_new_symbol(self, name: str) -> str:
        """The name if it is free, or else one with a number added."""
        return data.find_new_name(name, ChainMap[str, Any](self.arrays, self.symbols, self.constants))

    find_new_constant = find_new_symbol

    def temp_data_name(self) -> str:
        return next(name for n in itertools.count() if self.is_name_free(name := f"__tmp{n}"))

    def _is_taken(self, name: str) -> bool:
        return name in self.arrays or name in self.symbols

    # Containers

    def add_datadesc(self, name: str, datadesc: data.Data, find_new_name: bool = False) -> str:
        """Declare a container, and the symbols in its shape. Returns its name."""
        if not isinstance(name, str) or not name.isidentifier():
            raise NameError(f"{name!r} is an invalid name for a container. Use a Python identifier.")
        if find_new_name:
            name = self.find_new_symbol(name)
        elif self._is_taken(name):
            kind = "container" if name in self.arrays else "symbol"
            raise FileExistsError(f"graph {self.name!r} already has a {kind} named {name!r}")
        self.arrays[name] = datadesc
        for symbol, dtype in datadesc.symbol_types.items():
            if not self._is_taken(symbol):
                self.symbols[symbol] = dtype
        self.assume(assumptions_in([datadesc.shape, datadesc.strides, datadesc.offset]))
        return name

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
        find_new_name: bool = False,
        **hints: Any,
    ) -> tuple[str, data.Array]:
        """Returns its name and its descriptor. The hints are those of `Array`."""
        descriptor = data.Array(dtype, shape, transient, storage, strides, offset, lifetime, debuginfo, **hints)
        return self.add_datadesc(name, descriptor, find_new_name), descriptor

    def add_transient(
        self,
        name: str,
        shape: Sequence[Symbolic],
        dtype: Any,
        storage: StorageType = StorageType.Default,
        *layout: Any,
        **options: Any,
    ) -> tuple[str, data.Array]:
        """An array that lives inside the program and starts as zeros. Takes the other arguments of `add_array`."""
        options.pop("transient", None)
        return self.add_array(name, shape, dtype, storage, True, *layout, **options)

    def add_temp_transient(self, shape: Sequence[Symbolic], *args: Any, **options: Any) -> tuple[str, data.Array]:
        return self.add_transient(self.temp_data_name(), shape, *args, **options)

    def add_temp_transient_like(
        self, desc: data.Data, dtype: Any = None, debuginfo: Place | None = None
    ) -> tuple[str, data.Data]:
        twin = desc.as_array() if isinstance(desc, data.View | data.Reference) else desc.clone()
        twin.transient, twin.dtype, twin.debuginfo = True, dtype or desc.dtype, debuginfo or desc.debuginfo
        return self.add_datadesc(self.temp_data_name(), twin), twin

    def _add_borrowed(
        self,
        kind: type[data.Array],
        name: str,
        shape: Sequence[Symbolic],
        dtype: Any,
        storage: StorageType = StorageType.Default,
        strides: Sequence[Symbolic] | None = None,
        offset: Sequence[Symbolic] | None = None,
        find_new_name: bool = False,
        **hints: Any,
    ) -> tuple[str, Any]:
        descriptor = kind(dtype, shape, True, storage=storage, strides=strides, offset=offset, **hints)
        return self.add_datadesc(name, descriptor, find_new_name), descriptor

    add_view = partialmethod(_add_borrowed, data.View)
    add_reference = partialmethod(_add_borrowed, data.Reference)

    def add_datadesc_view(self, name: str, datadesc: data.Data, find_new_name: bool = False) -> str:
        return self.add_datadesc(name, data.View.view(datadesc), find_new_name)

    def add_datadesc_reference(self, name: str, datadesc: data.Data, find_new_name: bool = False) -> str:
        return self.add_datadesc(name, data.Reference.view(datadesc), find_new_name)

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
        descriptor = data.Scalar(dtype, transient, storage, lifetime=lifetime, debuginfo=debuginfo)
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

    def remove_data(self, name: str, validate: bool = True) -> None:
        """Forget a container. With `validate`, no state may use it."""
        for state in self.states() if validate else ():
            if any(node.data == name for node in state.data_nodes()):
                raise ValueError(f"{name!r} is still used in state {state.label!r}. Remove its access nodes first.")
        self.arrays.pop(name, None)

    def make_array_memlet(self, array: str) -> Memlet:
        return Memlet.from_array(array, self.arrays[array])

    def arrays_recursive(self) -> Iterator[tuple[Any, str, data.Data]]:
        """`(graph, name, descriptor)` for its containers, and for those of nested graphs."""
        return ((sdfg, name, one) for sdfg in self.all_sdfgs_recursive() for name, one in sdfg.arrays.items())

    def all_transients(self) -> list[str]:
        """Those that have an access node."""
        return list(dict.fromkeys(name for state in self.states() for name in state.all_transients()))

    def transients(self) -> dict[str, MapEntry | None]:
        """For each that has an access node, the one map that holds them all, or None."""
        found: dict[str, MapEntry | None] = {}
        for state in self.states():
            for node, entry in state.scope_dict().items():
                if isinstance(node, AccessNode) and node.desc(self).transient:
                    found[node.data] = entry if found.get(node.data, entry) is entry else None
        return found

    def shared_transients(self, check_toplevel: bool = True) -> list[str]:
        """Those that several states use, or a transition. With `check_toplevel`, also those of a longer lifetime."""
        uses = Counter(name for state in self.states() for name in state.all_transients())
        tested = set().union(*(edge.data.free_symbols for edge in self.all_transitions()))
        transients = ((name, one) for name, one in self.arrays.items() if one.transient)
        return [
            name for name, one in transients if uses[name] > 1 or name in tested or (check_toplevel and one.toplevel)
        ]

    # Symbols and constants

    def assume(self, assumptions: Assumptions) -> None:
        """Add to `assumptions`. Shapes, map ranges and `add_symbol` do so for the symbols that they are given."""
        if assumptions:
            self.assumptions = joined(self.assumptions, assumptions)

    def remove_symbol(self, name: str) -> None:
        del self.symbols[name]
        self.assumptions.pop(name, None)
        if (node := self.sdfg.parent_nsdfg_node) is not None:
            node.symbol_mapping.pop(name, None)

    def add_symbol(self, name: Any, stype: Any = dtypes.int64, find_new_name: bool = False) -> str:
        """Declare a symbol, or give one that a shape has introduced its type."""
        assumed = assumptions_in(name).get(str(name))
        name = self.find_new_symbol(str(name)) if find_new_name else str(name)
        if not name.isidentifier():
            raise NameError(f"{name!r} is an invalid name for a symbol. Use a Python identifier.")
        if name in self.arrays:
            raise FileExistsError(f"graph {self.name!r} already has a container named {name!r}")
        self.symbols[name] = dtypes.typeclass(stype)
        self.assume({name: assumed} if assumed else {})
        return name

    def add_constant(self, name: Any, value: Any, dtype: Any = None) -> None:
        """A number or an array that is fixed when compiling. Tasklets use it by name."""
        if isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], data.Data):
            dtype, value = value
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
    def constants_prop(self) -> Mapping[str, tuple[data.Data, Any]]:
        """Each constant with its descriptor. To change one, use `add_constant`."""
        return MappingProxyType({name: (data.create_datadescriptor(one), one) for name, one in self.constants.items()})

    def data(self, dataname: str) -> Any:
        """A container's descriptor, a constant's, or a symbol's type."""
        for table in (self.arrays, self.symbols, {name: one for name, (one, _) in self.constants_prop.items()}):
            if str(dataname) in table:
                return table[str(dataname)]
        raise KeyError(f"graph {self.name!r} declares nothing named {dataname!r}")
