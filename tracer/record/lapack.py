"""Finds the LAPACK routines that a process takes from a library that hides their BLAS calls."""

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
    r"lib(R?lapack|(open|flexi|c)?blas|mkl_(rt|intel_i?lp64|gf_)|flame|[st]atlas|armpl|essl"
    r"|sci_|nvpl_lapack)"
)
_TELLING = re.compile(rb"dgetrf_|dgemm_|blas_memory_alloc|ATL_dgemm|bli_dgemm")
_GEMM = re.compile(r"dgemm_(64_)?")
_IN_WHEEL = re.compile(r"\.libs/|-packages/")


def hidden_routines(loaded: Sequence[Path]) -> dict[str, Path]:
    """Some such routines and their libraries, given a process's files in the order of loading.

    The first library that has a routine serves it. A wheel's copy serves only that wheel.
    """
    libraries = [
        path
        for path in loaded
        if _MAY_HOLD_LAPACK.match(path.name) and not _IN_WHEEL.search(str(path.resolve()))
    ]
    if not (hiding := set(filter(_hides_calls, libraries))):
        return {}
    served_by = {
        name: path for path in reversed(libraries) for name in dynamic_symbols(path, ROUTINE)[0]
    }
    for path in (path for path in loaded if path not in hiding):
        if names := [name for name in imported_routines(path) if served_by.get(name) in hiding]:
            return {name: served_by[name].resolve() for name in names}
    return {}


def imported_routines(path: Path) -> list[str]:
    return [x for x in dynamic_symbols(path, ROUTINE)[1] if ROUTINE.fullmatch(x.encode())]


def _hides_calls(library: Path) -> bool:
    """Whether it has a LAPACK that, unlike the reference, does not leave all products to a BLAS."""
    exports, imports = dynamic_symbols(library, _TELLING)
    has_lapack = not exports.isdisjoint(("dgetrf_", "dgetrf_64_"))
    return has_lapack and not (imports and all(map(_GEMM.fullmatch, imports)))
