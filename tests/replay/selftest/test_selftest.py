"""`replay selftest` passes where all is well, and fails, by name, where something is not."""

import contextlib
import getpass
import json
import os
import socket
from pathlib import Path
from unittest import mock

import pytest

from replay.selftest import checks, privacy, system
from replay.selftest.finding import Status
from replay.selftest.samples import Sample
from tests.support import skip_without_gpu, standin
from tracer.errors import GemmtraceError
from tracer.record import launch
from tracer.specs.abi import Backend
from tracer.support import child


def names(backend, *but):
    return [
        each.name for each in checks.CHECKS if backend in each.backends and each.name not in but
    ]


def _perform(name, backend=Backend.ROCM):
    try:
        return checks.perform(name, backend)
    except GemmtraceError as error:
        return str(error), Status.FAILED, []


@pytest.fixture(scope="module")
def gpu(host):
    with standin.process(host) as call:
        yield call


# The slowest checks run on one of the two back ends only.
@pytest.mark.parametrize("name", names(Backend.CPU, "interception", "capture", "speed"))
def test_the_cpu_passes(name):
    finding = _perform(name, Backend.CPU)
    assert finding[1] == Status.OK, finding


@pytest.mark.parametrize("name", names(Backend.ROCM, "entry-points"))
def test_the_standin_passes(gpu, name):
    # It sums as the model of MI200 does, and so not as that of the MI300 which it claims to be.
    expected = Status.NOTE if name == "arithmetic" else Status.OK
    finding = gpu(_perform, name)
    assert finding[1] == expected, finding


@pytest.mark.parametrize(
    ("name", "variables", "said"),
    [
        ("streams", {"STANDIN_FAULT": "astray:gt_split"}, "9,792 of 9,792 results are wrong"),
        ("device-scalars", {"STANDIN_FAULT": "crash:gt_split"}, "memory access fault in gt_split"),
        ("recipes", {"STANDIN_FAULT": "skip:gt_scan"}, "errs by"),
        ("guard", {"STANDIN_FAULT": "skip:gt_direct"}, "with opposed scales"),
        ("subnormals", {"STANDIN_ARCH": "gfx90a"}, "flushed, and we assume not"),
        ("fused", {"STANDIN_FAULT": "transposed:gt_cdna"}, "differ from fp64's"),
        ("speed", {"STANDIN_FAULT": "skip:gt_finish"}, "results differ"),
        ("kernels", {"ROCBLAS_INTERNAL_FP16_ALT_IMPL": "1"}, "unset it"),
    ],
)
def test_a_faulty_standin_fails(gpu, name, variables, said):
    gpu(_perform, "devices")  # from here on the process takes it for an MI300, whatever it does
    summary, status, _ = gpu(_perform, name, **variables)
    assert status == Status.FAILED
    assert said in summary


def test_a_hipblaslt_without_kernels_for_the_gpu_is_no_failure(gpu):
    gpu(_perform, "devices")
    summary, status, _ = gpu(_perform, "lt", STANDIN_ARCH="gfx908")
    assert status == Status.SKIPPED
    assert "hipBLASLt has no fp32 kernel for this GPU" in summary


def test_an_interposer_that_is_not_loaded_fails(monkeypatch):
    monkeypatch.setattr(launch, "preloading", lambda: contextlib.nullcontext(dict(os.environ)))
    summary, status, _ = _perform("capture", Backend.CPU)
    assert status == Status.FAILED
    assert "and 0 were recorded" in summary


def test_a_sample_notices_one_wrong_entry_and_a_stray_write():
    sample = Sample("cblas_ssyrk", upper=True)
    right = sample.stored(0)["c"]
    (a,), (b,), (c,) = *sample.factors(0), sample.matrix(right)
    c[sample.written()] = (0.5 * a @ b + 3 * c)[sample.written()]
    assert sample.fault(0, right) is None
    for column, row, said in ((5, 2, "1 of 9,316 results"), (2, 5, "beside"), (2, -1, "beside")):
        wrong = right.copy()
        wrong[0, column, row] += 1e-3
        assert said in sample.fault(0, wrong)


def test_the_report_outlives_a_crash_and_names_no_folder(work, host):
    work.variables |= standin.environment(host) | {"STANDIN_FAULT": "crash:gt_direct"}
    work.variables["MKL_CBWR"] = f"{Path.home()}/private/x"
    chosen = ["--backend", "ROCm", "--check", "guard", "--check", "subnormals"]
    text = work.run("replay", "selftest", *chosen, "--json", "report.json", status=1).stdout
    stored = (work.path / "report.json").read_text()
    report = json.loads(stored)
    assert not report["passed"]
    found = [(each["backend"], each["check"], each["status"]) for each in report["checks"]]
    assert found == [("rocm", "guard", "failed"), ("rocm", "subnormals", "ok")]
    assert "killed by signal 6 (Aborted): stand-in: memory access fault in gt_direct" in text
    assert "FAILED: rocm guard" in text
    assert "MKL_CBWR=…/x" in text
    assert "private" not in text + stored


def test_a_missing_gpu_is_a_failure_only_if_it_was_asked_for(monkeypatch, tmp_path):
    def absent(*_, **__):
        raise GemmtraceError("there is no ROCM device")

    def statuses(required):
        results = checks.run(Backend.ROCM, checks.SelftestOptions((), 1), required)
        return [(each.check, each.finding.status) for each in results]

    monkeypatch.setattr(child, "call", absent)
    monkeypatch.setitem(checks.DRIVERS, Backend.ROCM, tmp_path / "kfd")
    assert statuses(required=False) == [("devices", "skipped")]
    assert statuses(required=True) == [("devices", "failed")]
    (tmp_path / "kfd").touch()
    assert statuses(required=False) == [("devices", "failed")]


def test_a_missing_device_comes_with_clues(monkeypatch, tmp_path):
    monkeypatch.setattr(system.vendors, "devices", mock.Mock(side_effect=GemmtraceError("none")))
    monkeypatch.setattr(system.vendors, "runtime_version", lambda _: 60342134)
    monkeypatch.setitem(system.DRIVERS, Backend.ROCM, tmp_path / "kfd")
    _, status, (driver, runtime) = system.devices(Backend.ROCM)
    assert (status, runtime) == (Status.FAILED, "Found HIP 6.3.42134.")
    assert "kfd, is missing" in driver


def test_json_alone_on_stdout_and_bad_input(work):
    done = work.run("replay", "selftest", "--backend", "cpu", "--check", "devices", "--json", "-")
    assert json.loads(done.stdout)["passed"]
    assert "Did you mean 'guard'" in work.refuse("replay", "selftest", "--check", "gaurd")


def test_names_and_paths_are_taken_out(monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "ada")
    monkeypatch.setattr(socket, "gethostname", lambda: "node7.lab.example")
    monkeypatch.setenv("HOME", "/users/Ada Lovelace")
    monkeypatch.setattr(privacy, "_own_folders", privacy._own_folders.__wrapped__)
    for text, expected in {
        "/users/Ada Lovelace/rocm/lib/libx.so: no file": "…/libx.so: no file",
        "in '/users/Ada Lovelace'": "in '/…'",
        "-I/secret/project/a.h:3 and /scratch/b/c/": "-I…/a.h:3 and …/c/",
        "ada@node7.lab.example node7:12 job_ada": "USER@HOST HOST:12 job_USER",
        "Canada has 3 TFLOP/s on node70": "Canada has 3 TFLOP/s on node70",
    }.items():
        assert privacy.anonymous(text) == expected


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["cuda", "rocm"])
def test_a_real_gpu_passes(work, request, backend):
    skip_without_gpu()
    if backend == "rocm":
        work.variables |= standin.environment(request.getfixturevalue("forwarder"))
    print(work.run("replay", "selftest", "--backend", backend, "--json", "report.json").stdout)
    found = json.loads((work.path / "report.json").read_text())["checks"]
    assert [each["check"] for each in found] == names(Backend[backend.upper()])
    skipped = {each["check"] for each in found if each["status"] == "skipped"}
    assert skipped <= {"fused", "choice", "arithmetic", *["lt"] * (backend == "rocm")}
