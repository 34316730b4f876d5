"""Plain data read from a trace: its run, sites, calls and operands."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path, PurePosixPath
from typing import Any

from tracer.specs.abi import Backend, DType, Epilogue, Fill, Op, Operation, Side, State
from tracer.trace.demangling import function_name

CALLABLE_PREFIX = "callable:"
FINGERPRINT = re.compile("-".join(["[0-9a-f]{12}"] * 3))
RECORDER_STOPPED = "the recorder was stopped, so it is not known how the program ended"
"""A caveat that traces hold in these words. Their `wall_ns` may span only their calls."""

UNKNOWN_MODULE = "?"
"""Stands for the name of a call's PyTorch module, where it may have one that could not be found."""


@dataclass(frozen=True)
class Command:
    """All that is needed to run a program again."""

    argv: tuple[str, ...]
    cwd: str
    stdin: str = ""
    """The regular file on standard input, if there was one."""
    stdin_offset: int = 0
    stdin_piped: bool = False
    environment: dict[str, str] = field(default_factory=dict)
    """BLAS settings alone."""

    def files(self, *others: str) -> list[Path]:
        """The files that exist among its words, its stdin and `others`, as seen from its folder."""
        paths = (Path(self.cwd, name) for name in (*self.argv, self.stdin, *others))
        return [path for path in paths if os.path.isfile(path)]  # noqa: PTH113 (Path raises for a long word)


@dataclass(frozen=True)
class Run:
    """How a trace was recorded."""

    command: Command
    signature: str
    capture: str
    started: str
    wall_ns: int
    exit_status: int
    """Negative for a signal."""
    lost_calls: int = 0
    lost_values: int = 0
    imported_from: str = ""
    """The kind of log that the trace was made from, if it was not recorded."""
    blind_spots: tuple[str, ...] = ()
    """Routes that this program may have taken, by which GEMMs run unseen."""
    select: str = ""
    """The selector of the calls whose values were captured, if not all were."""
    launcher: str = ""
    """What started `tracer run` once for each of several ranks. `command` is then one rank's."""
    ranks: int = 1
    caveats: tuple[str, ...] = ()
    """What went wrong in making the trace."""
    sees_opt_in: bool = False
    """Whether opt-in calls, such as trsm's, were recorded. gemmtrace 0.1 did not see them."""
    process_started: str = ""
    """For a callable, whose code may have been loaded at any time since then."""


@dataclass(frozen=True)
class Process:
    """A process that made calls. After an exec it is another."""

    host: str
    pid: int
    rank: int
    """-1 outside a parallel job."""


@dataclass(frozen=True)
class Frame:
    """One frame of a calling stack. Python frames have no module; native ones may have no file."""

    function: str
    """As recorded, so for C++ it is mangled. `function_name` is for people."""
    file: str = ""
    line: int = 0
    module: str = ""
    offset: int = 0
    own: bool = False
    """Whether this is the user's code, and not the system's or an installed package's."""

    @property
    def is_backward(self) -> bool:
        """Whether it is a node of PyTorch's backward pass, named as in `backward/MmBackward0`."""
        return self.function.startswith("backward/")

    @property
    def function_name(self) -> str:
        return function_name(self.function)

    def location(self, demangle: bool = True) -> str:
        """`file:line`, or without debug information `module+offset (function)`."""
        if self.is_backward:
            return self.function
        if self.file:
            return f"{PurePosixPath(self.file).name}:{self.line}"
        address = f"{PurePosixPath(self.module).name}+{self.offset:#x}"
        function = self.function_name if demangle else self.function
        return f"{address} ({function})" if function else address

    def __str__(self) -> str:
        return self.location()


@dataclass(frozen=True)
class Site:
    """A calling stack, innermost frame first."""

    id: str
    """12 hexadecimal digits."""
    frames: tuple[Frame, ...]
    fingerprint: str = field(default="", compare=False)
    """Three hashes of what its code says, each stricter than the last, or "" if it has none."""
    inner: tuple[str, ...] = field(default=(), compare=False)
    """Fingerprints of the stack's inner parts that a callable could have had, shortest first."""

    @property
    def source_frame(self) -> Frame:
        """The innermost frame of the user's own; else Python's; else a backward node; else any.

        Code that `exec` made, which has a name such as `<string>`, comes last among its kind.
        """
        return min(
            self.frames,
            key=lambda frame: (
                not frame.own,
                not frame.own and bool(frame.module),
                frame.file.startswith("<"),
                not frame.is_backward,
            ),
            default=Frame("", file="unknown"),
        )

    @property
    def source(self) -> str:
        """The location of the source frame, which a selector's `source` accepts."""
        return str(self.source_frame)


@dataclass(frozen=True, slots=True)
class Operand:
    """One matrix of a call, or a batch of them.

    In memory each of its `members` is `lines` runs of `run` adjacent elements. Runs start `ld`
    elements apart and members `stride` elements apart. A stored value is those runs, packed.
    """

    dtype: DType
    used: bool
    """Whether the call reads it (A, B, C) or writes it (D)."""
    address: int
    """0 where it is not known, or the members of a batch lie at uneven distances."""
    ld: int
    stride: int
    value: int
    """Its row in the trace's value index, or -1. Equal rows mean equal bytes, and conversely."""
    members: int
    """The batch size, or 1 where a stride of 0 repeats one matrix."""
    rows: int
    cols: int
    """`rows` and `cols` are those of op(X), as the product sees it."""
    by_rows: bool
    """Whether a run is a row of op(X), and not a column."""
    conjugate: bool

    @property
    def lines(self) -> int:
        return self.rows if self.by_rows else self.cols

    @property
    def run(self) -> int:
        return self.cols if self.by_rows else self.rows


@dataclass(frozen=True, slots=True)
class Call:
    """D = alpha·op(A)·op(B) + beta·C, or another `operation`. D is m×n, as the caller gave it."""

    id: int
    process: int
    site: Site
    occurrence: int
    label: str
    symbol: str
    backend: Backend
    state: State
    m: int
    n: int
    k: int
    batch: int
    alpha: complex
    beta: complex
    a: Operand
    b: Operand
    c: Operand
    d: Operand
    bias: Operand
    """A column that is added to every column of the result."""
    fill: Fill
    symmetric: bool
    """Whether the other triangle of C and D is stored as the mirror image, and not as zeros."""
    epilogue: Epilogue
    module: str = ""
    """The name of its PyTorch module, or UNKNOWN_MODULE. Empty outside every named module."""
    operation: Operation = Operation.GEMM
    opt_in: bool = False
    """Whether only a rule that names its `operation` rewrites it."""
    side: Side = Side.NONE
    """With a side, A is k×k and B is m×n."""
    a_fill: Fill = Fill.FULL
    """The part of A that is read, before any transpose. Its stored value is the whole matrix."""
    unit_diagonal: bool = False

    @classmethod
    def from_row(
        cls, row: dict[str, Any], site: Site, label: str, symbol: str, module: str
    ) -> Call:
        """The call in one row of the table of calls."""

        def operand(name: str, rows: int, cols: int, op: int = Op.N) -> Operand:
            stride = row[f"{name}_stride"]
            return Operand(
                dtype=DType(row[f"{name}_type"]),
                used=bool(row[f"{name}_used"]),
                address=row[f"{name}_address"],
                ld=row[f"{name}_ld"],
                stride=stride,
                value=row[f"{name}_value"],
                members=row["batch"] if stride else 1,
                rows=rows,
                cols=cols,
                by_rows=bool(row["row_major"]) != (op != Op.N),
                conjugate=op == Op.C,
            )

        m, n, k = row["m"], row["n"], row["k"]
        on_right = row["side"] == Side.RIGHT
        return cls(
            id=row["id"],
            process=row["process"],
            site=site,
            occurrence=row["occurrence"],
            label=label,
            symbol=symbol,
            backend=Backend(row["backend"]),
            state=State(row["state"]),
            m=m,
            n=n,
            k=k,
            batch=row["batch"],
            alpha=row["alpha"],
            beta=row["beta"],
            a=operand("a", k if on_right else m, k, row["trans_a"]),
            b=operand("b", m if on_right else k, n, row["trans_b"]),
            c=operand("c", m, n),
            d=operand("d", m, n),
            bias=operand("bias", m, 1),
            fill=Fill(row["fill"]),
            symmetric=bool(row["symmetric"]),
            epilogue=Epilogue(row["epilogue"]),
            module=module,
            operation=Operation(row["operation"]),
            opt_in=bool(row["opt_in"]),
            side=Side(row["side"]),
            a_fill=Fill(row["a_fill"]),
            unit_diagonal=bool(row["unit_diagonal"]),
        )

    @property
    def product_fill(self) -> Fill:
        """Its one triangle: of op(A) if it has a side, and else of D."""
        if not self.side:
            return self.fill
        return self.a_fill if self.a.by_rows == self.d.by_rows else self.a_fill.transposed

    @property
    def inputs(self) -> dict[str, Operand]:
        """The operands that the call reads, by name: "A", "B", "C" and "bias"."""
        named = {"A": self.a, "B": self.b, "C": self.c, "bias": self.bias}
        return {name: operand for name, operand in named.items() if operand.used}

    @property
    def shape(self) -> str:
        return format_shape(self.m, self.n, self.k, self.batch, self.operation)


def format_shape(m: int, n: int, k: int, batch: int, operation: int = Operation.GEMM) -> str:
    """`m×n×k`, after the batch size if it is not 1, and the operation if it is not gemm."""
    shape = f"{Operation(operation).name.lower()} {m}×{n}×{k}" if operation else f"{m}×{n}×{k}"
    return shape if batch == 1 else f"{batch} of {shape}"


def run_from_json(members: dict[str, Any]) -> Run:
    """The inverse of `asdict`. Raises KeyError or TypeError if the members are not a run's."""
    command = typed(Command, members["command"] | {"argv": tuple(members["command"]["argv"])})
    texts = {name: tuple(map(str, members.get(name, ()))) for name in ("blind_spots", "caveats")}
    run: Run = typed(Run, members | {"command": command} | texts)
    return run


def typed(cls: Any, members: dict[str, Any]) -> Any:
    """Builds a dataclass from JSON members, and checks those of simple types."""
    value, types = cls(**members), {"str": str, "int": int, "bool": bool}
    for each in fields(cls):
        if not isinstance(getattr(value, each.name), types.get(str(each.type), object)):
            raise TypeError(f"its {each.name!r} is not of type {each.type}")
    return value


def names_callable(argv: Sequence[str]) -> bool:
    """Whether a command stands for a Python callable. A trace holds only its name."""
    return len(argv) == 1 and argv[0].startswith(CALLABLE_PREFIX)
