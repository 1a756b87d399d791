"""The IR: blocks of statements over single-assignment symbols and containers in logical coordinates.

A symbol is bound once, by a loop or by the statement that names it, and is visible to the end of that block. What
changes over time lives in a container. So an index expression means the same wherever it can be written, and an
analysis never has to ask which value of a symbol is meant.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from codegen.expr import INT64, TRUE, DType, Expr, Var
from codegen.inline_c import CFunction
from dataflow.compiler.algebra import ONE, ZERO, Poly, Span, multiplied, total, var
from dataflow.compiler.algebra.regions import Box
from dataflow.compiler.ir.pages import Pages
from dataflow.dtypes import ScheduleType
from dataflow.errors import Place

_DEEPEST_RESHAPE = 32
"""A remainder with more atoms inside it does not come from a reshape."""


def user_name(name: str) -> str:
    """Names are made unique with a suffix after `@`; this is what the user wrote."""
    return name.partition("@")[0]


def in_user_names(value: Poly) -> Poly:
    renamed = {name: var(user_name(name)) for name in value.symbols if "@" in name[1:]}
    return value.subs(renamed) if renamed else value


def view_axis(axis: int) -> str:
    """The symbol that stands for a view's index along an axis."""
    return f"@view{axis}"


def start_and_strides(address: Poly, rank: int) -> tuple[Poly, list[Poly]] | None:
    """Takes apart an address that is in terms of the `view_axis` symbols. None if it is not linear in them."""
    strides = []
    for axis in range(rank):
        if (line := address.linear_in(view_axis(axis))) is None:
            return None
        strides.append(line[0])
        address = line[1]
    return address, strides


def without_remainders(address: Poly) -> Poly:
    """With each `a % b` that may come from a reshape written as `a - a // b * b`."""
    for atom in reversed(list(address.atoms())):
        if atom.kind == "mod" and len(atom.inner) < _DEEPEST_RESHAPE:
            dividend, divisor = atom.args
            address = address.map_factors({str(atom): dividend - dividend // divisor * divisor}.get)
    return address


def row_major(shape: tuple[Poly, ...]) -> tuple[Poly, ...]:
    return tuple(multiplied(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True, slots=True)
class Index(Expr):
    """A symbolic integer, as a value."""

    value: Poly
    dtype: DType = INT64


@dataclass(frozen=True, slots=True)
class ThreadCount(Expr):
    """How many threads the call may use. No result may depend on it."""

    dtype: DType = INT64


def reference(name: str, dtype: DType) -> Expr:
    """A symbol's value. Only 64-bit integers take part in index expressions."""
    return Index(var(name)) if dtype == INT64 else Var(name, dtype)


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a piece of the IR came from, for messages and for writing answers back."""

    what: str = ""
    """Such as "tasklet 'step'"."""
    place: Place | None = None
    element: Any = None
    """The node, edge or state of the user's graph."""
    spelling: str = ""
    """An access as the user wrote it."""
    over_field: bool = False
    """Whether it is a kernel's loop over a field or a node, which is counted apart from one over a range."""
    label: str = ""
    """What the user calls a map or an array, for the graph that is made of it."""


@dataclass(frozen=True, slots=True)
class Container:
    """Named memory: an array, a scalar, a stream or a variable."""

    name: str
    dtype: DType
    shape: tuple[Poly, ...] = ()
    strides: tuple[Poly, ...] = ()
    kind: Literal["array", "scalar", "stream", "cell"] = "array"
    """A cell holds a variable across a branch or a loop. It has rank 0, and is private to the code that made it."""
    offset: tuple[Poly, ...] = ()
    """What was added to the user's indices to make them start at 0."""
    values: tuple[Any, ...] | None = None
    """The elements of a constant."""
    role: Literal["", "mask", "list", "allocator", "result", "persistent", "external"] = ""
    """For a part of a sparse structure, which part. A result is allocated by the body, and outlives it.

    A persistent argument is passed by the compiled function itself, which keeps it from call to call. An external one
    is the same, in memory that the user lends."""
    pages: Pages | None = None
    """Where the elements are, if only some blocks of them have memory. Only lowering looks at it."""

    @property
    def is_structure(self) -> bool:
        return self.role in ("mask", "list", "allocator")

    @property
    def box(self) -> Box:
        return tuple(map(Span.of_size, self.shape))

    @property
    def fixed_shape(self) -> tuple[int, ...]:
        """For a container whose sizes are numbers, as a field's are."""
        return tuple(int(size.offset) for size in self.shape)

    @property
    def is_contiguous(self) -> bool:
        return self.pages is None and self.strides == row_major(self.shape)

    @property
    def extent(self) -> Poly:
        """How many elements lie between the first and the last, if no dimension is empty."""
        return multiplied(self.shape) if self.is_contiguous else self.address(tuple(n - 1 for n in self.shape)) + ONE

    def address(self, index: tuple[Poly, ...]) -> Poly:
        """The distance from the first element. What a reshape took apart with `//` and `%` comes together again."""
        plain = total(at * stride for at, stride in zip(index, self.strides, strict=True)) if index else ZERO
        return min(plain, without_remainders(plain), key=lambda value: len(list(value.atoms())))


@dataclass(frozen=True, slots=True)
class Element:
    container: str
    index: tuple[Poly, ...] = ()
    origin: Origin = field(default=Origin(), compare=False)


@dataclass(frozen=True, slots=True)
class Fault:
    """An error to raise. Its message is text, with the values of some integers filled in."""

    exception: type[Exception]
    message: tuple[str | Poly, ...]
    origin: Origin = field(default=Origin(), compare=False)
    is_bounds_check: bool = False
    """Whether it guards a load or a store against an index outside the container."""

    @property
    def numbers(self) -> list[Poly]:
        return [part for part in self.message if isinstance(part, Poly)]


class Access(NamedTuple):
    """What a statement does to one element, or to a box of them."""

    element: Element
    reads: bool
    writes: bool
    """If it does not also read or reduce, it is sure to overwrite every element."""
    reduction: str | None = None
    shape: tuple[Poly, ...] = ()
    """Of a box. The element's index is then linear in the `view_axis` symbols."""

    @property
    def axes(self) -> tuple[tuple[str, Span], ...]:
        return tuple([(view_axis(axis), Span.of_size(size)) for axis, size in enumerate(self.shape)])


class Statement:
    """Each kind declares its effects here, leaving out those of its blocks. Analyses ask, and match no kinds."""

    __slots__ = ()

    @property
    def accesses(self) -> tuple[Access, ...]:
        return ()

    @property
    def may_fail(self) -> bool:
        return False

    @property
    def has_outside_effects(self) -> bool:
        """Whether it does something that is seen outside the program, such as printing, and so keeps its order."""
        return False

    @property
    def must_run(self) -> bool:
        """Whether it matters even if nothing reads what it writes."""
        return self.may_fail or self.has_outside_effects

    @property
    def is_opaque(self) -> bool:
        """Whether its accesses cannot be rewritten element by element."""
        return False


Block = tuple[Statement, ...]


@dataclass(frozen=True, slots=True)
class Let(Statement):
    """Name a value. As in SSA form, the name is assigned once."""

    name: str
    value: Expr


@dataclass(frozen=True, slots=True)
class Load(Statement):
    """Name an element's value; for a stream, its length."""

    name: str
    source: Element
    dtype: DType

    @property
    def accesses(self) -> tuple[Access, ...]:
        return (Access(self.source, True, False),)


@dataclass(frozen=True, slots=True)
class Pop(Statement):
    """Take a stream's oldest item, and name it."""

    name: str
    source: Element
    dtype: DType

    must_run = is_opaque = True

    @property
    def accesses(self) -> tuple[Access, ...]:
        return (Access(self.source, True, True),)


@dataclass(frozen=True, slots=True)
class Store(Statement):
    """Write a value, converted to the container's type; to a stream, push it."""

    target: Element
    value: Expr
    reduction: str | None = None
    """One of `codegen.expr.REDUCTIONS`, to combine the value with the old one."""

    @property
    def accesses(self) -> tuple[Access, ...]:
        return (Access(self.target, False, True, self.reduction),)


@dataclass(frozen=True, slots=True)
class Check(Statement):
    """Raise the fault unless the condition holds."""

    condition: Expr
    fault: Fault

    may_fail = True


@dataclass(frozen=True, slots=True)
class Print(Statement):
    format: str
    values: tuple[Expr, ...]

    has_outside_effects = True


@dataclass(frozen=True, slots=True)
class Allocate(Statement):
    """A new container, of zeros unless it is a constant."""

    container: Container
    origin: Origin = field(default=Origin(), compare=False)
    zeroed: bool = True
    """False once it is proved that no element is read before it is written."""

    @property
    def must_run(self) -> bool:
        return self.container.role == "result"


@dataclass(frozen=True, slots=True)
class View(Statement):
    """A container whose elements are another's: `target.index` is in terms of the `view_axis` symbols."""

    container: Container
    target: Element
    window: Box
    """The part of the target that the view may touch; empty if its shape already sees to that."""
    routes: tuple[tuple[Any, ...], tuple[Any, ...]] = field(default=((), ()), compare=False)
    """The edges that reads and writes travel along to the target."""


@dataclass(frozen=True, slots=True)
class Touch(Statement):
    """A memlet: what the user declares that the statements beside it access. Propagation reads it; nothing runs it."""

    container: str
    box: Box
    writes: bool
    volume: Poly | None
    """None for one access to each element."""
    dynamic: bool
    reduces: bool
    route: tuple[Any, ...] = field(compare=False)
    origin: Origin = field(compare=False)


@dataclass(frozen=True, slots=True)
class Map(Statement):
    """A nest of loops that is declared parallel. Its meaning is that of running in order."""

    axes: tuple[tuple[str, Span], ...]
    body: Block
    schedule: ScheduleType = ScheduleType.Default
    origin: Origin = field(default=Origin(), compare=False)
    was_loop: bool = False
    """A loop that was proved parallel may run for long, so it still listens for Ctrl-C."""
    disjoint: bool = False
    """Whether it is already proved that no two iterations touch one element that either writes."""

    @property
    def is_sequential(self) -> bool:
        """Whether its schedule asks for one thread."""
        return self.schedule in (ScheduleType.Sequential, ScheduleType.Unrolled)


@dataclass(frozen=True, slots=True)
class Loop(Statement):
    """A counted loop that runs in order."""

    name: str
    span: Span
    body: Block


@dataclass(frozen=True, slots=True)
class Repeat(Statement):
    """Runs its body until something leaves it."""

    body: Block

    must_run = True  # it may never end


@dataclass(frozen=True, slots=True)
class Branch(Statement):
    condition: Expr
    body: Block
    otherwise: Block = ()


@dataclass(frozen=True, slots=True)
class Labelled(Statement):
    """A block that `Leave` can jump to the end of."""

    label: str
    body: Block


@dataclass(frozen=True, slots=True)
class Leave(Statement):
    """Go to the end of the enclosing `Labelled`: break, continue and return are all this."""

    label: str


class Passed(NamedTuple):
    """An argument or a result of a `PythonCall`."""

    kind: Literal["object", "number", "scalar", "array"]
    """A number is Python's, and a scalar NumPy's. As an argument, each takes the next of the call's values.

    An array is a view of an operand. It takes values for its start, its shape and its strides, in bytes."""
    at: int = 0
    """The slot of an object. The position among the operands of an array, or of a number that is returned."""
    dtype: DType | None = None
    rank: int = 0
    writable: bool = False


class PythonCall(NamedTuple):
    """A call of any Python object. A run keeps its objects in a list, and the IR knows their positions, or slots.

    The call's operands are whole containers. Python may keep views of those that it is given, so each execution of
    their `Allocate` gives other memory.
    """

    arguments: tuple[Passed, ...]
    """The first is what is called."""
    results: tuple[Passed, ...]
    place: Place | None
    adopts: bool = False
    """It only copies the array in its last argument to its operand, which lies alike. The array may serve instead."""


class Callee(NamedTuple):
    """A function that takes an array for each operand of a call, and keeps none of them."""

    function: str
    """A Python function, as `module:name`. It returns False to raise the call's fault."""
    keywords: tuple[tuple[str, str | int | float | None], ...] = ()
    routine: str = ""
    """One of `codegen.routines` that does the same without Python, and is tried first."""
    source: CFunction | None = None
    """A user's C, which takes the call's values and a pointer to each box. `function` is then only for messages."""
    python: PythonCall | None = None
    """In place of all these. Again, `function` is only for messages."""


@dataclass(frozen=True, slots=True)
class Call(Statement):
    """Work that the compiler does not look into. All that it knows of the callee is declared here."""

    callee: Callee
    operands: tuple[Access, ...]
    """Boxes that are in bounds by construction. One that is written overlaps no other, except in a user's code."""
    body: Block = ()
    """The expansion, if there is one: loops that do the same, for a GPU, a graph and small sizes."""
    worthwhile: Expr = TRUE
    """When the callee is faster than the expansion."""
    fault: Fault | None = None
    has_outside_effects: bool = False
    """Raising an exception of its own counts as one."""
    values: tuple[Expr, ...] = ()
    """For a callee in C, or a `PythonCall`."""

    is_opaque = True

    @property
    def accesses(self) -> tuple[Access, ...]:
        return self.operands

    @property
    def may_fail(self) -> bool:
        return self.fault is not None or self.has_outside_effects

    @property
    def shared(self) -> list[str]:
        """The containers that Python gets views of, and may keep."""
        arguments = self.callee.python.arguments if self.callee.python else ()
        return [self.operands[one.at].element.container for one in arguments if one.kind == "array"]


class Wire(NamedTuple):
    """A memlet of a `GraphNode`."""

    connector: str | None
    touch: Touch
    wcr: str | None = None
    overwrites: bool = False
    """Whether every element is sure to be written."""

    @property
    def access(self) -> Access:
        box, writes = self.touch.box, self.touch.writes
        element = Element(self.touch.container, tuple(span.at(var(view_axis(axis))) for axis, span in enumerate(box)))
        return Access(element, not self.overwrites, writes, shape=tuple(span.size for span in box))


@dataclass(frozen=True, slots=True)
class GraphNode(Statement):
    """A node that a front end has made for a graph. Only `from_ir` takes it: to be compiled, it is expanded first."""

    node: Any
    """A tasklet, a library node or a nested graph; None for a copy from the first wire to the second.

    With neither node nor wires, it marks a statement that needs no code, but has a state in an unsimplified graph.
    """
    wires: tuple[Wire, ...]
    symbols: tuple[tuple[str, Poly], ...] = ()
    """The value of each symbol that the node names."""

    must_run = is_opaque = True

    @property
    def accesses(self) -> tuple[Access, ...]:
        return tuple(wire.access for wire in self.wires)


RegionKind = Literal["graph", "state", "map", "nested", "tasklet", "copy", "library", "sparse", "safe"]
"""The accesses of a "sparse" or a "safe" region are in bounds by construction: its front end checks what it must."""


@dataclass(frozen=True, slots=True)
class Region(Statement):
    """A block that was one thing in the user's graph."""

    kind: RegionKind
    body: Block
    origin: Origin = field(compare=False)


@dataclass(frozen=True, slots=True)
class Program:
    name: str
    arguments: tuple[Container, ...]
    symbols: tuple[tuple[str, DType], ...]
    """The free symbols with their declared types. Integers of any type are computed with as 64-bit."""
    body: Block
    assumed: tuple[Poly, ...] = ()
    """Values that the front end has made sure are not negative in any call."""
    positions: frozenset[str] = frozenset()
    """The symbols of "sparse" regions, once those are dissolved. Their front end keeps their sums within 64 bits."""
