"""Labels: where they come from, how they are selected, and `tracer run --select`."""

import ctypes
import itertools
import json
import re
import sys
from pathlib import Path

import pytest

from tests.support import QUICK_START, ROOT, need, require, skip_without_gpu, system_blas, tool
from tests.tracer.selector.test_selector import naive_glob, naive_module
from tracer.selector.globs import Glob, ModuleGlob
from tracer.trace.reader import Trace

GEMM = """
#include <stdio.h>
void sgemm_();
static void gemm(void) {
    int n = 1;
    float a = 1, c = 0;
    sgemm_("N", "N", &n, &n, &n, &a, &a, &n, &a, &n, &c, &c, &n);
}
"""
LAYERS = """
import tracer
x, w = normal(8, 8), normal(8, 8)
for i in range(12):
    with tracer.region(f"layer{i}"):
        for part in ("attention", "mlp"):
            with tracer.region(part):
                print(hash((x @ w).sum().item()))
"""
MODEL = f"""
{QUICK_START}; import sys, torch
model = torch.nn.Sequential(*(torch.nn.Linear(64, 64) for _ in range(2))).to(sys.argv[1])
x = torch.ones(64, 64, device=sys.argv[1])
"""


def labels(trace):
    return [call.label for call in trace]


def build(work, source, *flags):
    return work.compile(GEMM + source, system_blas("libblas.so.3"), *flags)


@pytest.fixture
def nvtx():
    """The compiler's flags for NVIDIA's own NVTX headers."""
    wheels = (f"{each}/nvidia/cu13/include" for each in sys.path)
    for folder in (*wheels, "/usr/local/cuda/include", "/usr/include"):
        if Path(folder, "nvtx3").is_dir():
            return f"-I{folder}", "-ldl"
    require(False, "the NVTX 3 headers")


def test_regions_nest_decorate_and_belong_to_their_thread(work):
    program = work.script("""
        import threading, tracer
        gemm = lambda: normal(4, 4) @ normal(4, 4)
        @tracer.region("f")
        def f(depth):
            gemm()
            return f(depth - 1) if depth else 1 / 0
        with tracer.region("é"), tracer.region(""):
            try:
                f(1)
            except ZeroDivisionError:
                gemm()
            thread = threading.Thread(target=gemm)
            thread.start(), thread.join()
            if not os.fork():
                gemm(), os._exit(0)
            os.wait()
        gemm()
    """)
    work.run(*program)
    trace = work.trace(*program)
    assert labels(trace) == ["é/f", "é/f/f", "é", "", "é", ""]
    assert len(set(trace.calls["thread"])) == 3


def test_region_imports_nothing_heavy(work):
    code = "import sys, tracer\nwith tracer.region('a'): print(*sys.modules)"
    modules = work.run(sys.executable, "-c", code).stdout.split()
    assert not {"numpy", "h5py", "click", "yaml"} & set(modules)


def test_labels_past_the_limits_are_cut_and_recover(work):
    program = work.script("""
        import contextlib, tracer
        for names in (["a"] * 40, ["b", "x" * 600, "c"], ["y" * 511], ["d"]):
            with contextlib.ExitStack() as stack:
                for name in names:
                    stack.enter_context(tracer.region(name))
                normal(4, 4) @ normal(4, 4)
    """)
    assert labels(work.trace(*program)) == ["a/" * 32 + "…", "b/…", "y" * 511, "d"]
    assert "cut short" in work.run("tracer", "show").stdout


def test_many_distinct_labels_take_no_memory(work):
    program = build(
        work,
        r"""
        #include <malloc.h>
        __attribute__((weak)) void gemmtrace_push(const char *), gemmtrace_pop(void);
        int main(void) {
            for (int i = 0; i < 50000; i++) {
                char name[32];
                sprintf(name, "step%d", i % 40000);
                gemmtrace_push(name), gemm(), gemmtrace_pop();
                if (i % 49000 == 999) printf("%zu\n", mallinfo2().uordblks);
            }
        }""",
        "-fPIC",
    )
    done = work.run("tracer", "run", "--capture", "meta", "-o", "t.h5", program)
    trace = Trace(work.path / "t.h5")
    early, late = map(int, done.stdout.split())
    assert late - early < 16384  # stdio's buffer
    assert [trace.labels[row] for row in trace.calls["label"]] == [
        f"step{i % 40000}" for i in range(50000)
    ]
    assert len(trace.labels) == 40001


def test_roctx_ranges_label_and_are_passed_on(work):
    work.compile(
        """
        #include <stdio.h>
        static int level;
        int roctxRangePushA(const char *name) { return puts(name), level++; }
        int roctxRangePop(void) { return level ? --level : -1; }
    """,
        "-shared",
        "-fPIC",
        name="libroctx64.so",
    )
    program = build(
        work,
        r"""
        int roctxRangePushA(const char *), roctxRangePop(void);
        int main(void) {
            printf("%d\n", roctxRangePop()), gemm();
            roctxRangePushA("a"), printf("%d\n", roctxRangePushA("b")), gemm();
            roctxRangePop(), gemm();
        }""",
        "./libroctx64.so",
    )
    assert labels(work.trace(program)) == ["", "a/b", "a"]
    assert work.run("tracer", "run", program).stdout == work.run(program).stdout == "-1\na\nb\n1\n"


NVTX = r"""
#include <nvtx3/nvToolsExt.h>
__attribute__((weak)) void gemmtrace_push(const char *);
int main(void) {
    printf("%d\n", nvtxRangePushA("aten::mm, seq = 3, op_id = 9")), nvtxRangePushW(L"é€😀"), gemm();
    nvtxRangePop();
    nvtxEventAttributes_t event = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
    event.messageType = NVTX_MESSAGE_TYPE_ASCII, event.message.ascii = "event";
    nvtxDomainHandle_t library = nvtxDomainCreateA("library");
    nvtxRangePushEx(&event), nvtxDomainRangePushEx(library, &event), gemm();
    nvtxDomainRangePop(library), gemm();
    nvtxRangePop();
    event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    event.message.registered = nvtxDomainRegisterStringA(NULL, "kept");
    nvtxDomainRangePushEx(NULL, &event), gemm();
    if (gemmtrace_push) gemmtrace_push("region");
    nvtxDomainRangePop(NULL), nvtxRangePop(), nvtxRangePop(), gemm();
}"""


def test_nvtx_ranges_label_except_in_private_domains(work, nvtx):
    program = build(work, NVTX, *nvtx, "-fPIC")
    inner = ("é€😀", "event", "event", "kept")
    assert labels(work.trace(program)) == [*(f"aten::mm/{name}" for name in inner), "region"]
    assert work.run("tracer", "run", program).stdout == work.run(program).stdout


@pytest.mark.parametrize(
    ("variable", "suffix"), [("NVTX_INJECTION64_PATH", ""), ("LD_PRELOAD", "Preinject")]
)
def test_a_profiler_keeps_nvtx(work, nvtx, variable, suffix):
    source = f'int puts(); int InitializeInjectionNvtx2{suffix}() {{ return puts("profiler"); }}'
    profiler = work.path / work.compile(source, "-shared", "-fPIC", name="profiler.so")
    program = build(work, NVTX, *nvtx)
    work.variables[variable] = str(profiler)
    assert "profiler" in work.run("tracer", "run", program).stdout


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_pytorch_backward_calls_are_named(work, device):
    need("torch")
    if device == "cuda":
        skip_without_gpu()
    work.write(
        "model.py",
        MODEL
        + """
class Twice(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.clone())
    backward = staticmethod(lambda context, gradient: gradient @ x)
y = model(x)
print(y.grad_fn.name())
Twice.apply(y).sum().backward()
""",
    )
    trace = work.trace(sys.executable, "model.py", device, capture="meta")
    assert labels(trace) == ["", "", "backward", *["backward/AddmmBackward0"] * 3]
    sites = work.run("tracer", "show").stdout.split("\n\n")[1]
    assert "_ZN" not in sites
    assert "model.py:10 " * (device == "cpu") + "backward/AddmmBackward0" in sites


@pytest.mark.gpu
def test_pytorch_nvtx_ranges(work):
    need("torch")
    skip_without_gpu()
    work.write(
        "model.py",
        MODEL
        + """
torch.cuda.nvtx.range_push("mine")
x @ x
torch.cuda.nvtx.range_pop()
with torch.autograd.profiler.emit_nvtx():
    x @ x
""",
    )
    trace = work.trace(sys.executable, "model.py", "cuda", capture="meta")
    assert labels(trace) == ["mine", "aten::matmul/aten::mm"]


def test_python_and_c_match_labels_as_a_naive_matcher_does(work):
    source = ROOT / "tracer/native/core/globs.c"
    work.run(tool("cc"), "-shared", "-fPIC", "-o", "globs.so", source)
    native = ctypes.CDLL(work.path / "globs.so").gt_glob_matches
    native.restype = ctypes.c_bool

    def paths(*names):
        return ["/".join(p) for n in (1, 2, 3) for p in itertools.product(names, repeat=n)]

    found = [*filter(None, paths("a", "aba", "é.", "")), "a/a/aba/a/aba"]
    for pattern in [*paths("a", "*", "**", "*a", "a*b*", "é."), "a/**/a/**/aba"]:
        for glob in (Glob(pattern), Glob(f"/{pattern}")):
            for label in found:
                in_c = native(glob.anchored.encode(), label.encode())
                assert glob.matches(label) == in_c == naive_glob(glob.text, label), (glob, label)


def test_python_and_c_match_modules_as_a_naive_matcher_does(work):
    source = ROOT / "tracer/native/core/globs.c"
    work.run(tool("cc"), "-shared", "-fPIC", "-o", "globs.so", source)
    native = ctypes.CDLL(work.path / "globs.so").gt_module_matches
    native.restype = ctypes.c_bool

    def paths(*names):
        return [".".join(p) for n in (1, 2, 3) for p in itertools.product(names, repeat=n)]

    patterns = paths("a", "*", "*a", "a*b*")
    for glob in map(ModuleGlob, [*patterns, *(f"{each}$" for each in patterns), "$"]):
        for name in ["", *paths("a", "aba", "é")]:
            in_c = native(glob.expanded.encode(), name.encode())
            assert glob.matches(name) == in_c == naive_module(glob.text, name), (glob, name)


def test_many_wildcards_match_quickly():
    assert not Glob("*a" * 40 + "b").matches("a" * 500)
    assert not Glob("**/a/" * 40 + "b").matches("a/" * 250)


def test_show_and_apply_select_the_same_calls(work):
    program = work.script(LAYERS)
    work.trace(*program, capture="meta")
    where = "label: [layer1/mlp, 'layer*0']"
    shown = json.loads(work.run("tracer", "show", "--select", where, "--json", "-").stdout)
    assert [call["id"] for call in shown["calls"]] == [0, 1, 3, 20, 21]
    assert shown["calls"][2]["label"] == "layer1/mlp"
    native = work.run(*program).stdout.split()
    applied = work.apply(work.pipeline(f"demote: {{where: {{{where}}}}}"), *program).stdout.split()
    assert [i for i in range(24) if native[i] != applied[i]] == [0, 1, 3, 20, 21]


def test_show_gives_the_time_by_label(work):
    trace = work.trace(*work.script(LAYERS), capture="meta")
    assert "4 calls with other labels" in work.run("tracer", "show").stdout
    assert re.search(r"^ +2 .*% +layer7$", work.run("tracer", "show", "--depth", 1).stdout, re.M)
    shown = json.loads(work.run("tracer", "show", "--depth", 1, "--json", "-").stdout)
    times = {row["label"]: row["duration_ns"] for row in shown["labels"]}
    assert times["layer1"] == trace.calls["duration_ns"][2:4].sum()


def test_select_stores_values_only_for_its_calls_and_readers_say_so(work):
    where = "label: mlp, occurrence: ..4, source: prog.py"
    done = work.run("tracer", "run", "-o", "t.h5", "--select", where, *work.script(LAYERS))
    assert "values were captured for 2 of 24 calls" in done.stderr
    with Trace(work.path / "t.h5") as trace:
        assert [call.id for call in trace if call.a.value >= 0 or call.d.value >= 0] == [1, 3]
    drawn = work.run("tracer", "graph", "t.h5")
    assert "not captured" in drawn.stdout + drawn.stderr
    report = work.replay("refine.yaml", "t.h5", "--offline")
    assert report["rewritten"] == 2
    assert "does not hold their operands" in report["text"]


@pytest.mark.parametrize("where", ["call: 3", "source: solve.c", "upstream_of: {k: 4}"])
def test_select_refuses_what_needs_a_trace(work, where):
    message = work.refuse("tracer", "run", "--select", where, "touch", "ran")
    assert f"which calls {where.split(':')[0]} would select" in message
    assert not (work.path / "ran").exists()
