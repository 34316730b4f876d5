"""A program whose LAPACK hides its BLAS calls is told so, and the cure works as it is printed."""

import json
import re
from pathlib import Path

import pytest

from tests.support import require, system_blas
from tracer.record.binaries import dynamic_symbols
from tracer.record.lapack import ROUTINE

# As OpenBLAS does, it has both a BLAS and a LAPACK, which multiplies by itself.
OPENBLAS = """
    void dgemm_() {}
    void dtrsm_() {}
    void dgetrf_() {}
    void DGETRF() {}
"""
SOLVER = """
    void NAME();
    void solve(void) {
        int n = 2, pivots[2], info;
        double one = 1, a[] = {2, 1, 1, 2};
        NAME(ARGUMENTS);
    }
"""
MAIN = "int main(void) { solve(); }"
LU = ("-DNAME=dgetrf_", "-DARGUMENTS=&n, &n, a, &n, pivots, &info")
PRODUCT = ("-DNAME=dgemm_", '-DARGUMENTS="N", "N", &n, &n, &n, &one, a, &n, a, &n, &one, a, &n')


@pytest.fixture
def reference():
    found = list(Path("/usr/lib").glob("*/lapack/liblapack.so.3"))
    require(found, "Debian's liblapack3")
    return found[0]


def program(work, call, blas="libopenblas.so.0"):
    """Its solver is in an installed library, as Octave's is."""
    work.compile(OPENBLAS, "-shared", "-fPIC", name=blas)
    solver = "site-packages/libsolver.so"
    work.compile(SOLVER, "-shared", "-fPIC", *call, work.path / blas, name=solver)
    return work.compile("void solve(void); int main(void) { solve(); }", solver)


def test_the_cure_works_as_printed_and_ends_the_note(work, reference):
    command = program(work, LU)
    hidden = work.trace(command)
    (spot,) = hidden.run.blind_spots
    assert len(hidden) == 0
    cure = re.search("`(export .*)`", spot)[1]
    work.variables["LD_PRELOAD"] = work.run("sh", "-c", f"{cure}; echo $LD_PRELOAD").stdout.strip()
    cured = work.trace(command)
    assert [call.symbol for call in cured] == ["dtrsm_", "dgemm_"]
    assert cured.run.blind_spots == ()


def test_a_name_that_the_reference_lacks_is_still_told(work, reference):
    command = program(work, ("-DNAME=DGETRF", LU[1]))
    work.variables["LD_PRELOAD"] = reference
    (spot,) = work.trace(command).run.blind_spots
    assert "DGETRF" in spot


def test_a_replay_with_no_trace_tells_it_too(work):
    blas = system_blas("libblas.so.3")
    both = f"{program(work, LU)}; {work.compile(SOLVER + MAIN, *PRODUCT, blas, name='product')}"
    assert "liblapack3" in work.replay("refine", "--quick", "--", "sh", "-c", both)["text"]


def test_a_program_that_takes_only_blas_from_that_library_is_not_told(work):
    trace = work.trace(program(work, PRODUCT))
    assert (len(trace), trace.run.blind_spots) == (1, ())


def test_a_program_with_wide_integers_is_not_given_the_narrow_lapack(work):
    (spot,) = work.trace(program(work, LU, "libopenblas64.so.0")).run.blind_spots
    assert "64-bit" in spot and "LD_PRELOAD" not in spot


def test_doctor_tells_a_program_without_running_it(work, reference):
    command = work.compile(SOLVER + MAIN, *LU, reference)
    (spot,) = json.loads(work.run("tracer", "doctor", "--json", "-", command).stdout)["blind_spots"]
    assert "LAPACK" in spot


def test_the_names_of_lapack_are_told_from_those_of_blas_and_libc(reference):
    def routines(library):
        exports, _ = dynamic_symbols(library, re.compile(b"[a-z]"))
        assert len(exports) > 100
        return {name for name in exports if ROUTINE.fullmatch(name.encode())}

    common = "gesv getri potrf geqp3 gelsd ggev gees trsyl trtri gbtrf stedc lauum sytrf_rk"
    assert routines(reference) >= {f"{x}{name}_" for x in "sdcz" for name in common.split()}
    assert routines(reference) >= {"dsyevr_", "zhegvd_", "dspevd_", "dormqr_", "dsgesv_"}
    assert not routines(system_blas("libblas.so.3")) | routines(reference.parents[1] / "libc.so.6")
    assert all(map(ROUTINE.fullmatch, (b"DGETRF", b"zheevd", b"LAPACKE_dgesv", b"dpotrf_64_")))
