"""The routes by which a GEMM runs unseen, and which of them a program may take.

What is known of a program is a set of *signs*, each a line of text:

    library PATH     it loads this          imports NAME    it calls this in another library
    script MODULE    its source imports it  private NAME    it has its own copy of this
    static, setuid   its executable is so   idle            it ran, and no GEMM was seen
    lapack NAME PATH it calls this in this library, which hides its inner calls
"""

import ast
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tracer.record.binaries import binary_signs
from tracer.record.lapack import hidden_routines, imported_routines
from tracer.record.notices import read_notices
from tracer.trace.model import Command, Run


@dataclass(frozen=True)
class BlindSpot:
    route: str
    why: str
    cure: str
    """Empty if there is none."""
    signs: tuple[str, ...]
    """It applies if each of these patterns matches the start of some sign."""

    def __str__(self) -> str:
        cure = f". Cure: {self.cure}" if self.cure else ""
        return f"GEMMs of this kind are not traced, if the program makes any: {self.route}{cure}"


_TORCH = r"library .*\blibtorch_cpu\.|script torch$"
_NUMPY_SCRIPT = r"script (numpy|scipy|sklearn)$"
_WIDE = r"\w+_64_? |.*(ilp|blas|lapack)64[^/\n]*$"
_LEVEL_3 = "gemm|symm|hemm|syrk|herk|syr2k|her2k|trmm|trsm"

BLIND_SPOTS = (
    BlindSpot(
        "any GEMM of a statically linked executable",
        "It has no dynamic linker to load the tracer.",
        "link it dynamically",
        ("static$",),
    ),
    BlindSpot(
        "any GEMM of a setuid or setgid executable",
        "The dynamic linker ignores `LD_PRELOAD` for it.",
        "trace a copy made with `cp`",
        ("setuid$",),
    ),
    BlindSpot(
        "a BLAS that is linked statically",
        "Its calls never pass the dynamic linker. A stripped file hides the sign of it.",
        "link the shared BLAS",
        (r"private ((cblas_|rocblas_)?[sdcz]gemm(_|_?64_?)?|cublas[SDCZ]gemm_v2)$",),
    ),
    BlindSpot(
        "LAPACK inside OpenBLAS, MKL or the like",
        "It calls its own library's kernels directly.",
        "run the reference LAPACK over the same BLAS. On Debian or Ubuntu, install liblapack3 and "
        "`export LD_PRELOAD=/usr/lib/$(uname -m)-linux-gnu/lapack/liblapack.so.3`",
        (rf"lapack (?!{_WIDE})\w+_ ",),
    ),
    BlindSpot(
        "LAPACK called by other names than Fortran's (`LAPACKE_dgetrf`, `DGETRF`)",
        "OpenBLAS or MKL serves those, even under the reference LAPACK.",
        "call `dgetrf_` and the like. For LAPACKE on Debian or Ubuntu, install liblapacke and "
        '`export LD_PRELOAD="liblapacke.so.3 '
        '/usr/lib/$(uname -m)-linux-gnu/lapack/liblapack.so.3"`',
        (rf"lapack (?!{_WIDE})\w+[^\W_] ",),
    ),
    BlindSpot(
        "LAPACK inside a BLAS with 64-bit integers",
        "It calls its own library's kernels directly, and the usual reference LAPACK has 32 bits.",
        "link a reference LAPACK with 64-bit integers ahead of that BLAS",
        (f"lapack ({_WIDE})",),
    ),
    BlindSpot(
        "LAPACK (as in `numpy.linalg`) inside a wheel",
        "It calls its own library's kernels directly, and no other LAPACK has its names.",
        "use conda-forge's or Debian's NumPy and SciPy, with the reference LAPACK",
        (
            rf"library .*(\.libs|-packages/[^.\n]*)/lib(scipy_)?openblas|{_NUMPY_SCRIPT}",
            rf"library .*/(_umath_linalg|_flapack)\.|{_NUMPY_SCRIPT}",
        ),
    ),
    BlindSpot(
        "part of the LAPACK routines of rocSOLVER and cuSOLVER",
        "They have kernels of their own, and rocSOLVER's trsm and syrk bypass rocBLAS's symbols.",
        "",
        (r"imports (rocsolver_|hipsolver|cusolver)|library .*\blibtorch_cuda_linalg\.",),
    ),
    BlindSpot(
        "the vendors' extensions `syrkx`, `herkx`, `trsm_ex`, `gemmtr` and cuBLASXt",
        "They are not wrapped.",
        "",
        (
            r"imports ((rocblas_|cublas).(syrk|herk)(x|Ex|3mEx)|rocblas_trsm\w*_ex|cublasXt[SDCZ])"
            r"|imports (cblas_)?[sdcz]gemmtr",
        ),
    ),
    BlindSpot(
        "PyTorch's CPU convolutions and LSTMs",
        "oneDNN and NNPACK call no BLAS.",
        "`torch.backends.mkldnn.enabled = False; torch.backends.nnpack.set_flags(False)`",
        (_TORCH,),
    ),
    BlindSpot(
        "PyTorch's CPU `linalg`, bf16 products and tiny batches",
        "They run in oneDNN, in PyTorch's own loops or inside its MKL.",
        "",
        (_TORCH,),
    ),
    BlindSpot(
        "PyTorch's fused attention and convolutions on a GPU",
        "They are kernels of their own, or cuDNN's or MIOpen's.",
        'for attention, `sdpa_kernel(SDPBackend.MATH)` or `attn_implementation="eager"`',
        (r"library .*\blibtorch_(cuda|hip)\.",),
    ),
    BlindSpot(
        "Triton kernels",
        "They call no BLAS.",
        "for those of `torch.compile`, `TORCH_COMPILE_DISABLE=1`",
        (r"library .*\blibtriton\.|script triton$",),
    ),
    BlindSpot(
        "XLA (JAX, TensorFlow)",
        "It has its own kernels, and finds GPU libraries with `dlsym`.",
        "",
        (r"library .*(/jaxlib/|\blibtensorflow)|script (jax|tensorflow)$",),
    ),
    BlindSpot(
        "oneDNN and ONNX Runtime",
        "They have their own kernels.",
        "",
        (r"library .*(\blib(dnnl|mkldnn)\.|onnxruntime)|script onnxruntime$",),
    ),
    BlindSpot(
        "Eigen's own products",
        "They are compiled into the program.",
        "compile with `-DEIGEN_USE_BLAS`",
        (r"(private|imports) _ZNK?5Eigen8internal\d+gebp_kernel",),
    ),
    BlindSpot(
        "gfortran's `MATMUL`",
        "It is in the Fortran runtime.",
        "compile with `-fexternal-blas`",
        (r"imports _gfortran_matmul_[rc]",),
    ),
    BlindSpot(
        "MKL's names without an underscore (`sgemm`, `SGEMM`)",
        "They are not wrapped.",
        "call `cblas_sgemm` or `sgemm_`",
        (rf"imports (?i:[sdcz]({_LEVEL_3}))(_64)?$",),
    ),
    BlindSpot(
        "hipBLASLt's C++ extension API",
        "`hipblaslt_ext::Gemm` does not pass through `hipblasLtMatmul`.",
        "call `hipblasLtMatmul`",
        (r"imports _ZN13hipblaslt_ext",),
    ),
    BlindSpot(
        "hipBLASLt through hip-python, and cuBLAS through nvmath",
        "They use `dlsym` on the library's own handle, which bypasses `LD_PRELOAD`.",
        "",
        (r"library .*/(cy|_)?(hipblaslt|cublas|cublasLt)\.(cpython|abi3)",),
    ),
    BlindSpot(
        "a BLAS called through ctypes or `dlsym`",
        "A look-up on the library's own handle bypasses `LD_PRELOAD`.",
        "load it with `RTLD_GLOBAL`, and look the function up in `ctypes.CDLL(None)`",
        (
            "idle$",
            r"library .*/_ctypes\.|imports dlsym$",
            r"library .*\blib(blas|cblas|openblas|mkl_rt|rocblas|cublas)\.",
        ),
    ),
)

SYMBOLS = re.compile(
    f"{_LEVEL_3}|{_LEVEL_3.upper()}|Gemm|LtMatmul|gebp_kernel|_gfortran_matmul|hipblaslt_ext|dlsym"
    "|rocsolver_|hipsolver|cusolver".encode()
)
"""Part of the name of every symbol that is a sign, or that is wrapped."""

# Libraries that someone else built are known by name. Reading them all would take seconds.
_INSTALLED = re.compile(
    r"^/(usr/)?lib(64)?/|^/opt/(rocm|intel)|/(site|dist)-packages/|/lib-dynload/"
    r"|/lib(gemmtrace|python|mkl|openblas|blas|lapack|roc|hip|cublas|cudnn|cusolver|torch)[^/]*$"
)
_INTERPRETER = re.compile(r"python[\d.]*|(ba|da|z)?sh|env")
_MOST_SCRIPT_BYTES = 1 << 20


def applying(signs: Iterable[str]) -> list[BlindSpot]:
    text = "\n".join(signs)
    return [
        spot
        for spot in BLIND_SPOTS
        if all(re.search(f"^(?:{sign})", text, re.MULTILINE) for sign in spot.signs)
    ]


def with_findings(run: Run, spool: Path) -> Run:
    """The run with its blind spots, and with what its processes noticed."""
    caveats = (*run.caveats, *read_notices(spool))
    return replace(run, blind_spots=after_run(run.command, spool), caveats=caveats)


def loaded_files(spool: Path) -> set[str]:
    """The programs and libraries that a run's processes loaded (native/process/modules.h)."""
    return {path for paths in _loaded_by_process(spool) for path in paths}


def _loaded_by_process(spool: Path) -> set[tuple[str, ...]]:
    """In the order of loading. Processes that loaded the same files count as one."""
    found = set()
    for file in spool.glob("*.modules"):
        with suppress(OSError):
            found.add(tuple(dict.fromkeys(map(os.fsdecode, file.read_bytes().split(b"\0")[:-1]))))
    return found


def after_run(command: Command, spool: Path) -> tuple[str, ...]:
    """What may have been missed, given what the processes loaded."""
    paths = loaded_files(spool)
    signs = [f"library {path}" for path in paths]
    program = executable(command)
    for path in paths:
        if not _INSTALLED.search(path) and not _INTERPRETER.fullmatch(Path(path).name):
            signs += binary_signs(Path(command.cwd, path), SYMBOLS, is_program=False)
    signs += _lapack_signs(command, spool)
    if program and not paths:  # the interposer was never loaded
        signs += binary_signs(program, SYMBOLS, is_program=True)
    if not any(spool.glob("*.calls")):
        signs.append("idle")
    return tuple(map(str, applying(signs)))


def hidden_lapack(command: Command, spool: Path) -> tuple[str, ...]:
    """Those of `after_run` that rest on a LAPACK routine which a process imports."""
    return tuple(map(str, applying(_lapack_signs(command, spool))))


def _lapack_signs(command: Command, spool: Path) -> Iterator[str]:
    for loaded in _loaded_by_process(spool):
        hidden = hidden_routines([Path(command.cwd, path) for path in loaded])
        yield from (f"lapack {name} {library}" for name, library in hidden.items())


def before_run(command: Command) -> list[str]:
    """The signs in the command's executable, and in a Python script that it names."""
    program = executable(command)
    signs = binary_signs(program, SYMBOLS, is_program=True) if program else []
    if program:  # only a run shows which of its libraries serves LAPACK
        needed = " ".join(x.removeprefix("library ") for x in signs if x.startswith("library "))
        signs += (f"lapack {name} {needed}" for name in imported_routines(program))
    scripts = (Path(command.cwd, word) for word in command.argv if word.endswith(".py"))
    return signs + [f"script {name}" for script in scripts for name in _script_imports(script)]


def executable(command: Command) -> Path | None:
    program = command.argv[0]
    found = shutil.which(Path(command.cwd, program) if "/" in program else program)
    return Path(found) if found else None


def _script_imports(path: Path) -> set[str]:
    """The top-level packages that a script imports. None of a file that cannot be parsed."""
    names: list[str] = []
    with suppress(OSError, SyntaxError, ValueError, RecursionError):
        if path.is_file() and path.stat().st_size <= _MOST_SCRIPT_BYTES:
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Import):
                    names += [alias.name for alias in node.names]
                elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                    names.append(node.module)
    return {name.partition(".")[0] for name in names}
