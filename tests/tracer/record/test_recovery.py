"""A killed recorder, a full disk or a fault of ours loses no finished call."""

import json
import resource
import shutil
import subprocess
import sys
from subprocess import PIPE

import pytest

from tests.support import require, tool
from tests.tracer.record.test_recording import c_program
from tracer.tools.show import to_json
from tracer.trace.reader import Trace

TEN_THEN_FIVE = """
    int main(void) {
        for (int i = 0; i < 15; i++) {
            if (i == 10) puts("ten"), fflush(stdout), getchar();
            x[0] = i, square();
        }
        puts("done");
    }"""
MEGABYTES = """
    static float a[1 << 16], c[1 << 16];
    int main(void) {
        for (int i = 0; i < 40; i++) {
            a[0] = i;
            cblas_sgemm(101, 111, 111, 256, 256, 1, 1, a, 1, a, 256, 0, c, 256);
            for (int j = 0; j < 500; j++) square();
        }
        FILE *mine = fopen("mine", "w");
        return fputs("intact", mine) < 0 || fclose(mine) ? 1 : 5;
    }"""


def orphaned_spool(work, meanwhile=lambda: None):
    with work.start("tracer", "run", c_program(work, TEN_THEN_FIVE), stdin=PIPE) as recorder:
        assert recorder.stdout.readline() == "ten\n"
        recorder.kill()
        meanwhile()
        assert recorder.communicate("\n")[0] == "done\n"
    return next(work.path.glob("traces/.*.spool"))


def test_the_program_outlives_its_recorder_and_the_spool_is_recovered(work):
    def meanwhile():
        assert "still in use" in work.refuse("tracer", "recover")
        work.run("tracer", "recover", "--force", "-o", "early.h5")

    spool = orphaned_spool(work, meanwhile)
    assert len(Trace(work.path / "early.h5")) == 10
    assert "tracer recover" in work.refuse("tracer", "show")
    assert "not known how the program ended" in work.run("tracer", "recover").stderr
    (path,) = spool.parent.iterdir()
    trace = Trace(path)
    assert trace.matrix(trace.call(14).d).tolist() == [[[202, 36], [54, 22]]]
    assert "How long the run took is not known" in work.run("tracer", "show").stdout
    assert to_json(trace, trace.calls["id"] >= 0)["gemm_share"] is None
    for writing in (("show", "--json"), ("export", "-o")):
        assert "it is an input" in work.refuse("tracer", *writing, "prog")
    assert work.replay("refine.yaml", "--quick")["mode"] == "live"
    assert "no spool" in work.refuse("tracer", "recover")


def test_a_damaged_spool_gives_what_is_whole_or_a_reason(work):
    original = orphaned_spool(work)

    def damaged(pattern, change):
        copy = work.path / "copy"
        shutil.rmtree(copy, ignore_errors=True)
        file = next(shutil.copytree(original, copy).glob(pattern))
        file.write_bytes(change(file.read_bytes()))
        return "tracer", "recover", copy, "-o", "t.h5"

    for stream, size in (("calls", 2000), ("heap", 100), ("values", 100), ("sites", 30)):
        command = damaged(f"*.{stream}", lambda data, size=size: data[:size])
        assert "cut short" in work.run(*command).stderr
        trace = Trace(work.path / "t.h5")
        assert (len(trace) == 15) == (stream in ("heap", "values"))
        assert all(trace.matrix(c.a)[0, 0, 0] == c.id for c in trace if c.a.value >= 0)
    before = (work.path / "t.h5").read_bytes()
    assert "damaged" in work.refuse(*damaged("run.json", lambda data: data[:50]))
    assert "damaged" in work.refuse(*damaged("*.calls", lambda data: b"\xff" * len(data)))
    newer = damaged("run.json", lambda data: json.dumps({"layout": "9"}).encode())
    assert "another record layout" in work.refuse(*newer)
    assert "not a spool" in work.refuse("tracer", "recover", "traces")
    assert (work.path / "t.h5").read_bytes() == before


@pytest.fixture
def small_disk(work):
    (folder := work.path / "small").mkdir()
    mount = [tool("mount"), "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder]
    if subprocess.run(mount, check=False, capture_output=True).returncode:
        require(False, "the right to mount")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_on_a_full_disk_the_program_runs_on_and_the_old_trace_stays(work, small_disk):
    program = work.path / c_program(work, MEGABYTES)
    work.run("tracer", "run", "-o", small_disk / "t.h5", "true")
    older = (small_disk / "t.h5").read_bytes()
    command = ("tracer", "run", "--max-size", "1G", "-o", "t.h5", program)
    stderr = work.run(*command, cwd=small_disk, status=5).stderr
    assert "No space left" in stderr
    assert "tracer recover" in stderr
    assert "Traceback" not in stderr
    assert [(small_disk / name).read_bytes() for name in ("t.h5", "mine")] == [older, b"intact"]
    work.run("tracer", "recover", *small_disk.glob(".*"), "-o", "t.h5")
    trace = Trace(work.path / "t.h5")
    assert (len(trace) + trace.run.lost_calls, trace.run.exit_status) == (40 * 501, 5)
    assert len(trace) > 5000


@pytest.mark.parametrize("limit", [25_000, 150_000])  # a manifest has 20 kB, an empty trace 30
def test_a_trace_too_large_to_write_leaves_its_spool(work, limit):
    def limited():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    program = c_program(work, MEGABYTES)
    script = f"{program}; {program}"
    stderr = work.run("tracer", "run", "sh", "-c", script, status=5, preexec_fn=limited).stderr
    assert "Traceback" not in stderr
    assert "tracer recover" in stderr or limit > 25_000
    if "tracer recover" in stderr:
        work.run("tracer", "recover")
    (path,) = (work.path / "traces").iterdir()
    trace = Trace(path)
    assert len(trace) + trace.run.lost_calls == 80 * 501


def test_a_fault_in_edge_inference_does_not_cost_the_trace(work):
    faulty = (
        "import tracer.cli, tracer.record.assembly as r; r.infer_edges = None; tracer.cli.main()"
    )
    program = c_program(work, TEN_THEN_FIVE)
    work.run(sys.executable, "-c", faulty, "run", "-o", "t.h5", program)
    assert len(Trace(work.path / "t.h5")) == 15
    assert "has no edges" in work.run("tracer", "show", "t.h5").stdout


def test_a_long_search_for_edges_is_announced(work):
    lowered = "import tracer.cli, tracer.record.assembly as r; r._MANY_CALLS = 9; tracer.cli.main()"
    said = work.run(sys.executable, "-c", lowered, "run", c_program(work, TEN_THEN_FIVE)).stderr
    assert "which of the 15 calls feeds which" in said


def test_a_program_that_cannot_start_leaves_no_spool(work):
    work.write("text", "#!/no/such/interpreter\n").chmod(0o755)
    work.refuse("tracer", "run", "./text", status=126)
    assert not list(work.path.glob("traces/.*"))
