"""What `tracer run` and `tracer doctor` say was missed, and that the cures work."""

import json
import shlex
import sys

import pytest

from tests.support import QUICK_START, need, system_blas
from tracer.record.blindspots import applying

CALL = """
    void NAME();
    int main(void) {
        int n = 2;
        float one = 1, x[4] = {0}, y[4];
        NAME("N", "N", &n, &n, &n, &one, x, &n, x, &n, &one, y, &n);
    }
"""


def test_numpy_gets_one_short_line(work):
    (spot,) = work.trace(*work.script("normal(9, 9) @ normal(9, 9)")).run.blind_spots
    assert "LAPACK" in spot and "conda-forge" in spot and len(spot) < 200
    assert spot in work.run("tracer", "show").stdout
    assert spot in work.run("tracer", "doctor", sys.executable, "prog.py").stdout


def test_several_routes_get_one_line_and_doctor_gives_the_details(work):
    work.compile("int x;", "-shared", name="libdnnl.so")
    work.compile("int x;", "-shared", name="libtriton.so")
    load = "import ctypes; ctypes.CDLL('./libdnnl.so'); ctypes.CDLL('./libtriton.so')"
    program = work.script(f"{load}; normal(9, 9) @ normal(9, 9)")
    _, lapack, note = work.run("tracer", "run", "-o", "my run", *program).stderr.splitlines()
    assert "LAPACK" in lapack and "Cure" in lapack
    assert "2 kinds of GEMM" in note and "oneDNN" not in note
    pointer = shlex.split(note.split("`")[1])
    assert pointer == ["tracer", "doctor", "my run"]
    details = work.run(*pointer).stdout
    assert all(words in details for words in ("LAPACK", "oneDNN", "They have their own kernels"))
    for command in ("doctor", "show"):
        document = json.loads(work.run("tracer", command, "--json", "-", "my run").stdout)
        assert len(document["blind_spots"]) == 3
    work.run("tracer", "graph", "my run")
    page = (work.path / "graph.html").read_text()
    assert "oneDNN" in page and "my run" not in page
    assert "does not exist" in work.refuse("tracer", "doctor", "gone.h5")

    without_gemms = work.run("tracer", "run", *work.script(load)).stderr
    assert "LAPACK" in without_gemms and "oneDNN" in without_gemms


def test_a_program_with_nothing_hidden_gets_no_line(work):
    program = work.compile(CALL, "-DNAME=sgemm_", system_blas("libblas.so.3"))
    trace = work.trace(program)
    assert (len(trace), trace.run.blind_spots) == (1, ())
    assert "wrapped: sgemm_" in work.run("tracer", "doctor", program).stdout


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["-DNAME=sgemm_", "blas.c"], "BLAS that is linked statically"),
        (["-DNAME=sgemm_", "blas.c", "-static"], "statically linked executable"),
        (["-DNAME=SGEMM", "./libvendor.so"], "without an underscore"),
        (["-DNAME=rocsolver_dpotrf", "./libvendor.so"], "rocSOLVER"),
        (["-DNAME=cublasDsyrkx", "./libvendor.so"], "syrkx"),
    ],
)
def test_symbols_give_a_route_away(work, flags, words):
    work.write("blas.c", "void NAME() {}")
    work.compile("void NAME() {}", flags[0], "-shared", "-fPIC", name="libvendor.so")
    program = work.compile(CALL, *flags)
    (spot,) = work.trace(program).run.blind_spots
    assert words in spot


@pytest.mark.parametrize("end", ["", "normal(9, 9) @ normal(9, 9); os.kill(os.getpid(), 9)"])
def test_a_library_that_a_child_loads_late_is_noticed(work, end):
    work.compile("int x;", "-shared", name="libdnnl.so")
    work.script(f"import ctypes; ctypes.CDLL('./libdnnl.so'); {end}")
    trace = work.trace("sh", "-c", f"'{sys.executable}' prog.py; true")
    assert any("oneDNN" in spot for spot in trace.run.blind_spots)


@pytest.mark.parametrize("library", ["own", "ctypes.CDLL(None)"])
def test_ctypes_is_named_and_its_cure_works(work, library):
    source = f"""
        import ctypes
        own = ctypes.CDLL("{system_blas("libblas.so.3")}", ctypes.RTLD_GLOBAL)
        n, x = ctypes.byref(ctypes.c_int(1)), (ctypes.c_float * 1)()
        {library}.sgemm_(b"N", b"N", n, n, n, x, x, n, x, n, x, x, n)
    """
    trace = work.trace(sys.executable, work.write("prog.py", source))
    named = any("ctypes" in spot for spot in trace.run.blind_spots)
    assert (len(trace), named) == ((0, True) if library == "own" else (1, False))


def test_the_cure_for_pytorch_works(work):
    need("torch")
    (cure,) = [spot.cure.strip("`") for spot in applying(["script torch"]) if spot.cure]
    layers = "torch.nn.Conv2d(16, 16, 3)(torch.ones(32, 16, 32, 32))\n"
    layers += "torch.nn.LSTM(32, 32)(torch.ones(5, 4, 32))\n"
    program = work.write("prog.py", f"{QUICK_START}; import torch\n{layers}{cure}\n{layers}")
    trace = work.trace(sys.executable, program, capture="meta")
    assert {site.source for site in trace.sites} >= {"prog.py:5", "prog.py:6"}
    assert any(cure in spot for spot in trace.run.blind_spots)


def test_doctor_checks_the_machine_and_runs_no_program(work):
    assert "NumPy sample was seen" in work.run("tracer", "doctor").stdout
    assert "not run" in work.run("tracer", "doctor", "--", "touch", "ran").stdout
    assert not (work.path / "ran").exists()
    assert "no such program" in work.refuse("tracer", "doctor", "no-such-program")
    work.variables["XDG_STATE_HOME"] = str(work.write("file", ""))
    assert "failed: state folder" in work.refuse("tracer", "doctor")
