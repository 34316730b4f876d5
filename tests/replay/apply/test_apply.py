"""`replay apply` on new inputs and changed programs, from a job script, and under emulation."""

import os
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from passes.lower import lower
from passes.pipeline import load_plan
from passes.plan import Plan, Rule
from replay.apply import staleness
from replay.apply.job_script import job_lines
from replay.executor.emulation import images_under
from replay.measure.main import ReplayOptions, load, measure
from replay.report.summary import summarise
from tests.replay.executor.test_emulation import REFINE, multiply
from tests.support import oracle, system_blas
from tracer.errors import GemmtraceError
from tracer.selector import Selector
from tracer.specs.abi import Backend

NATIVE, HALF = "1.0002", "1"

# Each call prints 1.0001², which fp16 rounds to 1.
C_HELPER = """
    #include <stdio.h>
    void cblas_sgemm(int, int, int, int, int, int, float, float *, int, float *, int, float,
                     float *, int);
    static void square(void) {
        float x = 1.0001f, y;
        cblas_sgemm(101, 111, 111, 1, 1, 1, 1, &x, 1, &x, 1, 0, &y, 1);
        printf("%g ", y);
    }
"""


def c_program(work, body):
    blas = system_blas("libblas.so.3")
    source = f"{C_HELPER}int main(int count, char **words) {{\n{body}\n}}"
    return work.compile(source, blas, f"-Wl,-rpath,{blas.parent}")


def tie(work, program, *passes):
    """Writes plan.yaml for the program, and leaves no trace behind."""
    with work.trace(*program, capture="meta") as trace:
        plan = lower(load_plan(str(work.path / work.pipeline(*passes)), trace), trace)
        work.write("plan.yaml", plan.to_yaml(trace))
    shutil.rmtree(work.path / "traces")


def test_a_plan_runs_on_new_inputs_and_says_only_what_it_missed(work):
    program = c_program(
        work,
        """
        for (int i = 0; i < 1 + count; i++) square();
        for (int i = 0; i < 1 + count; i++) square();
        if (count < 3) square();""",
    )
    tie(work, [program], "demote", "keep-native: {where: {call: 2}}")
    for arguments, whole, partial in [([], [HALF] * 2, []), (["more"], [HALF] * 3, [NATIVE])]:
        done = work.apply("plan.yaml", program, *arguments)
        assert done.stdout.split() == [*whole, NATIVE, HALF, *partial, HALF]
        assert "Warning" not in done.stderr
    assert "the plan matched nothing at 1 site" in work.apply("plan.yaml", program, "a", "b").stderr


def test_after_a_rebuild_no_call_inherits_the_recipe_of_another(work):
    program = c_program(work, "square(); square();")
    tie(work, [program], "demote", "keep-native: {where: {call: 0}}")
    assert work.apply("plan.yaml", program).stdout.split() == [NATIVE, HALF]
    c_program(work, "square(); square(); square();")  # the protected call has the other's offset
    done = work.apply("plan.yaml", program)
    assert done.stdout.split() == [NATIVE] * 3
    assert "make the plan again" in done.stderr


def test_with_ids_alone_inserted_lines_leave_only_their_functions_calls_native(work):
    def write(helper_gap="", caller_gap=""):
        body = "print('%g' % (x @ x.copy())[0, 0])"
        work.write("helper.py", f"{helper_gap}def square(x):\n    {body}\n")
        work.write(
            "caller.py",
            f"from helper import square\ndef both(x):\n{caller_gap}    square(x)\n    square(x)\n",
        )
        return work.script(f"""
            import caller
            x = np.diag(np.float32([1.0001, 1]))
            caller.both(x)
            {body}
        """)

    tie(work, write(), "demote", "keep-native: {where: {call: 0}}")
    work.write("plan.yaml", (work.path / "plan.yaml").read_text().partition("\nsites:")[0])
    assert work.apply("plan.yaml", *write()).stdout.split() == [NATIVE, HALF, HALF]
    for edit in ({"helper_gap": "# More.\n"}, {"caller_gap": "    x = x.copy()\n"}):
        done = work.apply("plan.yaml", *write(**edit))
        assert done.stdout.split() == [NATIVE, NATIVE, HALF]
        assert "matched nothing" in done.stderr


@pytest.mark.parametrize(
    ("passes", "warned"),
    [
        (["demote", "keep-native: {where: {source: a.py:4}}"], True),
        (["demote: {where: {k: 9..}}", "refine: {where: {site: 0123456789ab}}"], True),
        (["demote", "keep-native: {where: {source: a.py, k: 4}}"], False),
        (["keep-native: {where: {source: a.py:4}}", "demote: {where: {source: a.py:5}}"], False),
        (["demote: {where: {site: 0123456789ab}}", "refine: {where: {site: 0123456789ab}}"], False),
    ],
)
def test_protection_that_an_edit_would_end_is_named_beforehand(work, passes, warned):
    lines = list(staleness.hazards(load_plan(str(work.path / work.pipeline(*passes)))))
    assert ["pipeline.yaml:3" in line and "--trace" in line for line in lines] == [True] * warned


def test_a_plan_of_many_sites_keeps_its_order_in_few_rules(work):
    sites = [f"{number:012x}" for number in range(1, 3000)]
    plan = load_plan(
        str(work.path / work.pipeline(f"demote: {{where: {{site: {sites}}}}}", "refine"))
    )
    *parts, last = staleness.in_parts(plan).rules
    assert [site for part in parts for site in part.where.site] == sites
    assert (len(parts) <= 256, last) == (True, plan.rules[1])


def test_a_job_script_applies_the_plan_and_keeps_its_own_preloads(work):
    program = c_program(work, "square();")
    mine = '#include <stdio.h>\n__attribute__((destructor)) void f(void) { printf("mine"); }'
    work.compile(mine, "-shared", "-fPIC", name="mine.so")
    folder = work.path / "it's;`id`*é"
    work.variables["LD_PRELOAD"] = "libm.so.6"  # of the login shell, and not of the job
    done = work.run(
        *("replay", "apply", "--pass", work.pipeline("demote", "refine: {where: {k: 7}}")),
        *("--arithmetic", "mi300", "--print-env", "--env-folder", folder),
    )
    assert "Emulation" in done.stderr
    del work.variables["LD_PRELOAD"]
    assert "libm" not in done.stdout
    work.write("job.sh", done.stdout)
    (work.path / "pipeline.yaml").unlink()

    job = work.run("sh", "-euc", f"LD_PRELOAD=./mine.so; . ./job.sh; . ./job.sh; exec {program}")
    assert job.stdout == f"{HALF} mine"
    assert job.stderr == (
        "gemmtrace: 1 of 1 GEMM calls rewritten, by emulation of mi300; 1 of 2 rules matched "
        "nothing.\n"
    )
    assert work.run("sh", "-euc", f"eval $(cat job.sh); {program}").stdout == f"{HALF} "

    scripts = shlex.quote(str(Path(sys.executable).parent))
    job = work.run("sh", "-c", f". ./job.sh; {scripts}/tracer run {program}")
    assert (job.stdout, "1 GEMM call at" in job.stderr) == (f"{NATIVE} ", True)
    refused = work.refuse("sh", "-c", f". ./job.sh; {scripts}/replay --pass fp16.yaml")
    assert "GEMMTRACE_PLAN is set" in refused


def test_a_job_scripts_files_last_and_are_mended(tmp_path, capsys):
    first = job_lines(load_plan("fp16.yaml"), tmp_path)
    if not Path("/dev/nvidiactl").exists():
        assert "calls to a GPU will run natively" in capsys.readouterr().err
    before = {path: (path.stat().st_ino, path.read_bytes()) for path in tmp_path.glob("*/*")}
    assert job_lines(load_plan("refine.yaml"), tmp_path) != first
    assert all(path.stat().st_ino == inode for path, (inode, _) in before.items())
    damaged = next(iter(before))
    damaged.write_bytes(b"")
    assert job_lines(load_plan("fp16.yaml"), tmp_path) == first
    assert damaged.read_bytes() == before[damaged][1]
    with pytest.raises(GemmtraceError, match="--env-folder"):
        job_lines(load_plan("fp16.yaml"), tmp_path / "a b")
    with pytest.raises(GemmtraceError, match="cannot write"):
        job_lines(load_plan("fp16.yaml"), damaged)


def test_live_offline_and_apply_emulate_alike_and_say_so(work):
    a, b = oracle.operands("positive", 8, 8, 8192)
    np.savez(work.path / "in.npz", a, b)
    program = work.script("np.save('out', np.matmul(*np.load('in.npz').values()))")
    textbook = "refine(1,1,0, scaling=none, accumulate=plain)"
    expected = multiply("hopper", textbook, a, b)
    error = oracle.errors(expected, a, b)[0]
    assert error > 5 * oracle.errors(multiply("ieee", textbook, a, b), a, b)[0]

    pipeline = str(work.path / work.pipeline("refine: {scaling: none, accumulate: plain}"))
    assert "Emulation: " in work.apply(pipeline, "--arithmetic", "hopper", *program).stderr
    np.testing.assert_array_equal(np.load(work.path / "out.npy"), expected)

    trace = work.trace(*program)
    for offline in (False, True):
        options = ReplayOptions(pipeline=pipeline, offline=offline, quick=True, arithmetic="hopper")
        report = measure(options, load(options, trace), trace)
        assert report.calls[0].local.rel_fro == pytest.approx(error, rel=1e-6)
        document, text = report.to_json(), summarise(report, pipeline)
        assert (document["arithmetic"], document["emulated"]) == ("hopper", True)
        assert "hopper emulated" in text[0]
        assert "emulating NVIDIA Hopper" in document["hardware"]
    options = ReplayOptions(pipeline=pipeline, offline=True, backend="cuda", arithmetic="hopper")
    with pytest.raises(GemmtraceError, match="leave out one or the other"):
        measure(options, load(options, trace), trace)


def test_an_emulation_never_rewrites_on_a_gpu():
    with pytest.raises(GemmtraceError, match="--offline"):
        images_under("mi200", [Backend.CUDA], True)
    images, problems = images_under("mi200", [Backend.CPU, Backend.CUDA], True)
    assert [image.device.backend for image in images] == [Backend.CPU]
    assert "a model of AMD MI200" in images[0].device.name
    assert "calls to a GPU stay native" in problems[Backend.CUDA]


_WATCHED = """
    import re, signal, threading, threadpoolctl
    from pathlib import Path
    a, b = np.load("in.npz").values()

    def helpers(work):
        '''The signal masks of the threads that appear while `work` runs in a thread.'''
        known, masks = set(os.listdir("/proc/self/task")), {}
        thread = threading.Thread(target=work)
        thread.start()
        while thread.is_alive():
            for task in set(os.listdir("/proc/self/task")) - known - {str(thread.native_id)}:
                try:
                    status = Path(f"/proc/self/task/{task}/status").read_text()
                except OSError:
                    continue
                if mask := int(re.search(r"SigBlk:\\s(\\w+)", status)[1], 16): masks[task] = mask
            thread.join(0.001)
        return masks.values()

    with threadpoolctl.threadpool_limits(1):
        assert not helpers(lambda: a @ b)
    with threadpoolctl.threadpool_limits(2):
        masks = next(filter(None, (helpers(lambda: a @ b) for _ in range(50))))
        assert all(mask >> signal.SIGINT - 1 & 1 for mask in masks)
        assert not signal.pthread_sigmask(signal.SIG_BLOCK, [])
        busy = threading.Thread(target=lambda: a @ b)
        busy.start()
        if not os.fork():
            np.save("child", a @ b)
            os._exit(0)
        assert os.wait()[1] == 0
"""


def test_the_emulations_threads_keep_to_the_programs_limits_and_survive_a_fork(work):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    a, b = oracle.operands("normal", 256, 256, 256)
    np.savez(work.path / "in.npz", a, b)
    work.apply("refine.yaml", "--arithmetic", "hopper", *work.script(_WATCHED))
    np.testing.assert_array_equal(
        np.load(work.path / "child.npy"), multiply("hopper", REFINE, a, b)
    )


def test_a_long_list_of_unmatched_rules_ends_with_a_count():
    rules = tuple(Rule(Selector(), None, origin=f"plan.yaml:{line}") for line in range(8))
    *named, rest = staleness.unmatched(Plan(rules), [0] * 8)
    assert (len(named), rest) == (5, "3 more rules also matched no call")
