"""Finds out whether a process takes LAPACK routines from a library that hides their BLAS calls."""

import re
from collections.abc import Sequence
from pathlib import Path

from tracer.record.binaries import dynamic_symbols

_MATRICES = "g[egb]|p[obfst]|s[ybfpt]|h[ebfpsg]|or|un|t[rpfzg]|b[db]"
_IN_BLAS = r"(?<!f)(m[mv]|rk?|r2k?|r[cu])(_|3m|t)|(?<=t[rp])s[mv]_"
ROUTINE = re.compile(
    (
        r"(scipy_)?(LAPACKE_\w+"
        rf"|(ds|zc|[sdcz])(({_MATRICES})(?!{_IN_BLAS})|la(?=uum|rfb|syf|hef|[lq]))\w+_(64)?"
        r"|(?i:[sdcz](ge|po|sy|he|tr)(trf|tri|trs|qrf|ev|gv|sdd|svd|ls)\w?|[sdcz](ge|po|sy|he)sv))"
    ).encode()
)
"""The names of LAPACK's routines, but for most of its auxiliary ones, which multiply no matrices.

MKL also has them in capitals and with no underscore, where only the common ones can be told from
other names.
"""

_MAY_HOLD_LAPACK = re.compile(
    r"lib(R?lapack(?!e)|(open|flexi|c)?blas|mkl_(rt|intel_i?lp64|gf_)|flame|[st]atlas|armpl|essl"
    r"|sci_|nvpl_lapack)"
)
_TELLING = re.compile(rb"dgetrf_|dgemm_|blas_memory_alloc|ATL_dgemm|bli_dgemm")
_GEMM = re.compile(r"dgemm_(64_)?")
_IN_WHEEL = re.compile(r"\.libs/|-packages/")


def hiding_lapack(loaded: Sequence[Path]) -> Path | None:
    """That library, given a process's files in the order in which it loaded them.

    The first that has LAPACK serves the process. It hides nothing if it multiplies only by calling
    another library's BLAS, as the reference LAPACK does. A wheel's copy serves only that wheel.
    """
    candidates = [path for path in loaded if _MAY_HOLD_LAPACK.match(path.name)]
    for library in (path for path in candidates if not _IN_WHEEL.search(str(path.resolve()))):
        exports, imports = dynamic_symbols(library, _TELLING)
        if exports & {"dgetrf_", "dgetrf_64_"}:
            if imports and all(map(_GEMM.fullmatch, imports)):
                return None
            is_used = any(imports_lapack(path) for path in loaded if path not in candidates)
            return library.resolve() if is_used else None
    return None


def imports_lapack(path: Path) -> bool:
    return any(ROUTINE.fullmatch(name.encode()) for name in dynamic_symbols(path, ROUTINE)[1])
