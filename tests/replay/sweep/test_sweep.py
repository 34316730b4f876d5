"""`replay sweep`: its errors against NumPy's casts, and its times against their source."""

import csv
import io
import itertools
import json
from dataclasses import fields

import numpy as np
import pytest

from passes.names import parse_recipe
from replay.commands.sweep import command
from replay.costs import Shapes, load_costs
from replay.costs.measured import time_shapes
from replay.executor.timing import warm_seconds
from replay.sweep import output
from replay.sweep.bench import name_of
from replay.sweep.cases import choose_cases
from replay.sweep.main import SweepOptions, parse_candidates, sweep_trace
from replay.sweep.results import Row, mark_front
from tests.replay.scheduler.test_scheduler import address  # noqa: F401 (a fixture)
from tests.support import skip_without_gpu, standin
from tests.support.synthetic import Recording
from tracer.errors import GemmtraceError
from tracer.logs.importer import import_logs
from tracer.specs.abi import Backend
from tracer.trace.metrics import FAILED, Metrics
from tracer.trace.reader import Trace

REFINE = "refine(1,1,0)"
HOSTILE = "=cmd|'x'!A1.py:9"


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def sweep(trace, **options):
    defaults = command.make_context("sweep", []).params
    names = (each.name for each in fields(SweepOptions))
    return sweep_trace(trace, SweepOptions(**{name: defaults[name] for name in names} | options))


def swept(trace, **options):
    return json.loads(json.dumps(output.to_json(sweep(trace, **options))))


def by_name(part):
    return {row["recipe"]: row for row in part["recipes"]}


def site(report, source):
    return next(each for each in report["sites"] if each["source"] == source)


def errors(result, exact):
    error = np.abs(result - exact)
    rel_fro = np.linalg.norm(error) / np.linalg.norm(exact)
    return {"rel_fro": rel_fro, "max_abs": error.max(), "mean_rel": np.mean(error / np.abs(exact))}


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    program = Recording()
    program.gemm(normal(24, 40), normal(16, 40).T, normal(24, 16), 0.5, 2, source="plain.py:1")
    for rows in (8, 8, 8, 20):
        program.gemm(normal(rows, 32, seed=len(program.rows)), normal(32, 12), source="loop.py:2")
    program.gemm(np.float32(np.round(8 * normal(3, 9, 20))), normal(3, 20, 7), source=HOSTILE)
    program.gemm(np.float64(normal(5, 6)), np.float64(normal(6, 5)) / 3, source="double.py:4")
    program.gemm(np.float16(normal(5, 6)), np.float16(normal(6, 5)), source="half.py:5")
    with program.save(tmp_path_factory.mktemp("sweep") / "trace.h5") as saved:
        yield saved


@pytest.fixture(scope="module")
def found(trace):
    return sweep(trace, backend="cpu")


@pytest.fixture(scope="module")
def report(found):
    return output.to_json(found)


def test_each_site_has_native_tf32_and_the_eight_refinements(report):
    eight = {"refine({},{},{})".format(*p) for p in itertools.product((0, 1), repeat=3)}
    assert {each["source"] for each in report["sites"]} == {"plain.py:1", "loop.py:2", HOSTILE}
    for each in report["sites"]:
        assert set(by_name(each)) == {"native", "vendor-tf32", *eight}
        assert each["data"] == "recorded"
    assert [note for note in report["notes"] if note.startswith("left out")] == [
        "left out 1 call: fp64, which --select 'dtype: fp64' asks for",
        "left out 1 call: of a type that no recipe rewrites",
    ]


def test_the_errors_are_those_of_the_recorded_operands(report):
    a, b, c = map(np.float64, (normal(24, 40), normal(16, 40).T, normal(24, 16)))
    a0, b0 = np.float64(np.float16(a)), np.float64(np.float16(b))
    rows = by_name(site(report, "plain.py:1"))
    for name, product in (("(0,0,0)", a0 @ b0), ("(1,0,0)", a0 @ b), ("(0,1,0)", a @ b0)):
        for metric, value in errors(0.5 * product + 2 * c, 0.5 * a @ b + 2 * c).items():
            assert rows[f"refine{name}"][metric] == pytest.approx(value, rel=0.02)
    assert rows["vendor-tf32"]["rel_fro"] == pytest.approx(rows["refine(0,0,0)"]["rel_fro"], 0.05)
    assert max(rows[name]["rel_fro"] for name in ("native", REFINE)) < 3e-7
    # Small whole numbers need no second slice.
    rows = by_name(site(report, HOSTILE))
    assert rows["refine(1,0,0)"]["rel_fro"] < 3e-7 < 1e-4 < rows["refine(0,1,0)"]["rel_fro"]


def test_a_cpu_gives_the_targets_estimate_and_never_its_own_time(found, report):
    loop, shapes = site(report, "loop.py:2"), Shapes([8, 8, 8, 20], 12, 32)
    seconds = load_costs().seconds(shapes, parse_recipe(REFINE)).sum()
    row = by_name(loop)[REFINE]
    assert row["seconds"] == pytest.approx(seconds)
    assert row["tflops"] == pytest.approx(2 * 44 * 12 * 32 / seconds / 1e12)
    assert row["gbps"] == pytest.approx(4 * (44 * 32 + 4 * 32 * 12 + 44 * 12) / seconds / 1e9)
    assert row["rel_fro"] == max(by_name(each)[REFINE]["rel_fro"] for each in loop["shapes"])
    assert [(each["m"], each["calls"]) for each in loop["shapes"]] == [(8, 3), (20, 1)]
    assert by_name(loop["shapes"][0])[REFINE]["cpu_seconds"] > 0
    assert not report["measured"] and report["timing"].startswith("estimated for NVIDIA")
    text = "\n".join(output.summarise(found, False))
    assert "NO GPU WAS TIMED" in text
    assert all(f"\n{x}: " in text for x in ("rel_fro", "max_abs", "mean_rel", "vendor-tf32"))
    assert text.count("est. time") == 4


def test_the_csv_is_a_table_of_costs_and_holds_no_formula(found, trace, tmp_path):
    (path := tmp_path / "sweep.csv").write_text(output.to_csv(found))
    lines = list(csv.DictReader(io.StringIO(path.read_text())))
    assert len(lines) == 4 * 10
    assert f"'{HOSTILE}" in {line["source"] for line in lines}
    shapes, table = Shapes.of(trace.calls, trace.sites)[:6], load_costs("mi100", path)
    for recipe in (None, parse_recipe("refine(1,0,1)")):
        assert table.seconds(shapes, recipe) == pytest.approx(load_costs().seconds(shapes, recipe))
    assert table.label.startswith("estimated from sweep.csv (estimated for NVIDIA")
    again = swept(trace, costs_path=path, recipes=("refine, bf16x3",))["total"]
    assert [row["seconds"] is None for row in again] == [False, False, True]
    assert again[2]["rel_fro"] > 0 and not again[2]["pareto"]


def test_the_front_is_what_a_scan_by_time_finds():
    rng = np.random.default_rng(0)
    for points in rng.integers(1, 6, (200, 7, 2)).tolist():
        rows = [Row("", time, Metrics(error, 0, 0)) for time, error in points]
        rows += [Row("", 0.5, FAILED), Row("", None, Metrics(0, 0, 0))]
        front, least = [], np.inf
        for time, error in sorted(points):
            if error < least:
                front.append([time, least := error])
        marked = [row.pareto for row in mark_front(rows)]
        assert marked == [point in front for point in points] + [False, False]


def test_a_time_is_the_warm_median_of_one_call():
    durations = iter([10**9, 3 * 10**6, 10**8, 4 * 10**6])
    assert warm_seconds(lambda calls: calls * next(durations)) == pytest.approx([4e-3])
    for call in (2_000, 60_000, 900_000):  # after 20 µs between the event and the launch
        assert warm_seconds(lambda n, ns=call: 20_000 + n * ns) == pytest.approx([call / 1e9])


def test_a_few_shapes_stand_for_a_site_of_many(tmp_path):
    program = Recording(values=False)
    for rows in range(1, 201):
        program.gemm(np.ones((rows, 4), np.float32), np.ones((4, rows), np.float32))
    with program.save(tmp_path / "trace.h5") as trace:
        cases = choose_cases(trace, np.arange(200), 8, 3)
        report = swept(trace, shapes=2, recipes=("fp16",), target="mi300x")
    assert len(cases) == 8
    assert sorted(np.concatenate([case.stands_for for case in cases])) == list(range(200))
    assert all(case.samples[0] in case.stands_for for case in cases)
    assert cases[0].samples[0] < 30 and cases[-1].samples[0] > 185
    sizes = np.arange(1, 201)
    seconds = load_costs("mi300x").seconds(Shapes(sizes, sizes, 4), None).sum()
    assert report["total"][0]["seconds"] == pytest.approx(seconds)
    assert "198 calls had shapes that were not run" in "".join(report["notes"])
    assert "holds no operands for 200 calls, so their shapes ran on random" in report["notes"][0]


def test_an_imported_log_runs_on_random_data_and_says_so(tmp_path):
    bench = (
        "./rocblas-bench -f gemm -r f32_r --transposeA T --transposeB N -m {0} -n {0} -k {1} "
        "--alpha 1 --lda {1} --ldb {1} --beta 1 --ldc {0}\n"
    )
    batched = bench.format(20, 30).replace("gemm", "gemm_batched --batch_count 3")
    (tmp_path / "log").write_text(batched + bench.format(30000, 128) + bench.format(300, 2**31 - 1))
    import_logs([tmp_path / "log"], tmp_path / "trace.h5")
    with Trace(tmp_path / "trace.h5") as trace:
        found = sweep(trace, recipes=("fp16", "refine"), backend="cpu")
    text = "\n".join(output.summarise(found, True))
    assert "has no values, so their shapes ran on random data" in text
    assert "1 call of 30000×30000×128, 1 run on random data" in text
    assert "1 call of 3 of 20×20×30" in text
    assert "like 300×300×2147483647: it needs" in text
    for each in found.sites:
        native, fp16, refined = (row.error.rel_fro for row in each.total.rows)
        assert max(native, refined) < 1e-6 and fp16 == pytest.approx(2.9e-4, rel=0.25)


def test_fp64_on_random_data_is_judged_more_precisely_than_native_computes(tmp_path):
    (tmp_path / "log").write_text(
        "./rocblas-bench -f gemm -r f64_r --transposeA N --transposeB N -m 16 -n 16 -k 256 "
        "--alpha 1 --lda 16 --ldb 256 --beta 0 --ldc 16\n"
    )
    import_logs([tmp_path / "log"], tmp_path / "trace.h5")
    with Trace(tmp_path / "trace.h5") as trace:
        found = sweep(trace, select="dtype: fp64", recipes=("quantize(slices=8)",), backend="cpu")
    native, sliced = (row.error.rel_fro for row in found.total.rows)
    assert sliced < native / 2 < 1e-15


def test_overflow_is_a_failure_and_the_guard_is_named(tmp_path):
    program = Recording()
    program.gemm(np.float32([[1e5, 1, 1e-9]]), np.float32([[1e-9], [1e-9], [1e9]]))
    with program.save(tmp_path / "trace.h5") as trace:
        found = sweep(trace, recipes=("fp16; refine",), backend="cpu")
    _, fp16, refined = found.total.rows
    assert fp16.error.failed and not fp16.pareto
    assert refined.guarded == 1 and refined.error.rel_fro < 1e-6
    text = "\n".join(output.summarise(found, False))
    assert "FAILED" in text and "guard: 100.0%" in text and "include the guard" in text


def test_fp64_is_swept_when_it_is_selected(trace):
    report = swept(
        trace, select="dtype: fp64", recipes=("vendor-tf32", "refine(2,2,1)"), backend="cpu"
    )
    assert [each["source"] for each in report["sites"]] == ["double.py:4"]
    native, vendor, refined = report["total"]
    assert native["rel_fro"] < 1e-15 < refined["rel_fro"] < 1e-6
    assert (vendor["seconds"], vendor["problem"]) == (None, "not for fp64")


def test_a_trace_of_double_precision_is_swept_from_refine_to_full_accuracy(tmp_path):
    program = Recording()
    a, b = (np.float64(normal(*shape)) / 3 for shape in ((12, 40), (40, 9)))
    program.gemm(a, b, source="real.py:1")
    program.gemm(a + 1j * a[::-1], b - 1j * b[::-1], source="complex.py:2")
    with program.save(tmp_path / "trace.h5") as trace:
        report = swept(trace, backend="cpu")
    assert len(report["sites"]) == 2
    for site in report["sites"]:
        errors = {name: row["rel_fro"] for name, row in by_name(site).items()}
        ladder = [errors[f"residues({moduli})"] for moduli in range(6, 14)]
        assert all(5 < coarse / fine < 50 for coarse, fine in itertools.pairwise(ladder))
        assert errors["residues"] < 2 * errors["native"] < 1e-15 < 1e-8 < errors[REFINE] < 1e-6


def test_an_emulation_is_named_and_has_that_gpus_formats(trace):
    report = swept(trace, select="source: plain.py", arithmetic="mi200")
    assert "emulating a model of AMD MI200" in report["hardware"]
    assert "MI250X" in report["timing"]
    rows = by_name(report["sites"][0]["shapes"][0])
    assert rows["vendor-tf32"]["seconds"] is None
    assert rows[REFINE]["cpu_seconds"] is None and rows[REFINE]["rel_fro"] < 1e-6


def test_recipes_are_listed_as_reports_write_them():
    listed = ["refine(2,2,0), TF32;native", "refine: {p1: 2, p2: 2}, Vendor-TF32,"]
    names = [*map(name_of, parse_candidates(listed))]
    assert names == ["native", "refine(2,2,0)", "demote(tf32)", "vendor-tf32"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"recipes": ("refin(1,1,0)",)}, "refine"),
        ({"recipes": (" ,",)}, "names no recipe"),
        ({"select": "k: 999"}, "none is selected"),
        ({"select": "source: half.py"}, "no recipe rewrites"),
        ({"backend": "cuda", "target": "mi100"}, "--target asks for estimates"),
        ({"backend": "cuda", "arithmetic": "hopper"}, "is an emulation"),
    ],
)
def test_a_sweep_that_makes_no_sense_is_refused(trace, options, cause):
    with pytest.raises(GemmtraceError, match=cause):
        sweep(trace, **options)


def test_a_cluster_gives_the_serial_results(trace, report, address):  # noqa: F811
    assert swept(trace, scheduler=address, backend="cpu")["total"] == report["total"]


def test_the_command_writes_each_form_and_spares_its_inputs(work, trace):
    command = ("replay", "sweep", trace.path, "--select", "source: plain.py", "--target", "Hopper")
    table = work.run(*command, "-o", "out.csv", "--json", "out.json").stdout
    assert "plain.py:1: 1 call of 24×16×40, 1 run on recorded data" in table
    rows = json.loads((work.path / "out.json").read_text())["total"]
    starred = [line.split()[1] for line in table.splitlines() if line.startswith("*")]
    assert starred == [row["recipe"] for row in rows if row["pareto"]]
    assert len(list(csv.DictReader(io.StringIO(work.run(*command, "--csv", "-").stdout)))) == 10
    assert "an input" in work.refuse(*command, "--costs", "out.csv", "-o", "out.csv")
    assert "cannot both" in work.refuse(*command, "--json", "-", "-o", "-")


def test_a_gpu_is_found_and_timed_by_its_events(work, trace, report, host):
    work.variables = standin.environment(host) | {"CUDA_VISIBLE_DEVICES": ""}
    command = ("replay", "sweep", trace.path, "--select", "source: plain.py", "--json", "-")
    there = json.loads(work.run(*command, "--recipes", "vendor-tf32, refine(1,0,0)").stdout)
    assert there["measured"] and there["timing"] == f"measured on {there['hardware']}"
    assert all(row["seconds"] > 0 and row["cpu_seconds"] is None for row in there["total"])
    assert "expect no recipe to gain" in "".join(there["notes"])
    native, vendor, refined = (row["rel_fro"] for row in there["total"])
    here = by_name(site(report, "plain.py:1"))
    assert native < 3e-7
    assert refined == pytest.approx(here["refine(1,0,0)"]["rel_fro"], rel=0.01)
    # The stand-in's own xf32 cuts its operands short, where our split would round them.
    assert 2 < vendor / here["vendor-tf32"]["rel_fro"] < 4


@pytest.mark.gpu
def test_on_a_gpu_tf32_is_the_vendors_and_both_timers_agree(tmp_path):
    skip_without_gpu()
    program = Recording()
    program.gemm(normal(2048, 2048), normal(2048, 2048, seed=1))
    with program.save(tmp_path / "trace.h5") as trace:
        found = sweep(trace, recipes=("vendor-tf32, refine, tf32, bf16x3, int8",))
    print(*output.summarise(found, True), sep="\n")
    native, vendor, refined, *_ = found.total.rows
    assert found.measured and not any(row.problem for row in found.total.rows)
    assert max(native.error.rel_fro, refined.error.rel_fro) < 2e-6
    assert vendor.error.rel_fro == pytest.approx(2.9e-4, rel=0.2)
    timed, empty = time_shapes(
        Backend.CUDA, "auto", [parse_recipe(REFINE)], Shapes([2048, 0], 2048, 2048)
    )
    assert timed == pytest.approx([native.seconds, refined.seconds], rel=0.5)
    assert not empty.any()
