"""`replay blame` and `replay tune` on real programs, and the parts that read their traces."""

import itertools
import json
import os
import re
from dataclasses import replace

import numpy as np
import pytest

from passes.names import parse_recipe
from passes.pipeline import load_plan
from passes.plan import Plan, Rule
from replay.costs.warm import in_program, warm_durations
from replay.executor.executor import Executor
from replay.observe.results import Result
from replay.rerun.cache import Cache, program_key
from replay.rerun.run import Rerun, Rerunner
from replay.rerun.tasks import Setup
from replay.tuning import priors
from replay.tuning.groups import divide, stretches
from replay.tuning.timeline import outside_gemms
from tests.replay.scheduler.test_scheduler import address  # noqa: F401 (a fixture)
from tests.support import Workspace, need, skip_without_gpu, standin
from tests.support.synthetic import Recording
from tracer.compare.matching import match
from tracer.specs.abi import Backend, Capture
from tracer.trace import schema
from tracer.trace.model import Command

FAST, SAFE = "demote(fp16)", "refine(1,1,0)"
AIM = 0.8  # of a budget, that a plan may use
FACTORS = f'recipe,factor\n{FAST},0.15\n"{SAFE}",0.35\n'


def report(work, command, *arguments, **options):
    """The JSON, with what was printed under the key "text"."""
    done = work.run("replay", command, "--json", "report.json", *arguments, **options)
    return json.loads((work.path / "report.json").read_text()) | {"text": done.stdout + done.stderr}


def tune(work, budget, *arguments, **options):
    if not (work.path / "costs.csv").exists():
        work.write("costs.csv", FACTORS)
    common = ("--budget", budget, "--costs", "costs.csv", "-o", "plan.yaml")
    return report(work, "tune", *common, *arguments, **options)


def recipes(tuned):
    return [choice["recipe"] for choice in tuned["choices"]]


def error_under(work, plan, program, name="out.npy"):
    work.run(*program)
    native = np.load(work.path / name).astype(float)
    work.apply(plan, *program)
    return np.linalg.norm(np.load(work.path / name) - native) / np.linalg.norm(native)


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    """50 rotations, on lines 7 to 56. At two, a large offset is added first and removed after."""
    work = Workspace(tmp_path_factory.mktemp("chain"))
    steps = (
        f"x = (x + offset) @ w[{i}] - turned({i})" if i in (13, 37) else f"x = x @ w[{i}]"
        for i in range(50)
    )
    head = (
        "w = np.linalg.qr(normal(50, 32, 32))[0]",
        "x, offset = normal(32, 32), 300 * normal(32, 32)",
        "turned = lambda i: np.float32((np.float64(offset)[..., None] * w[i]).sum(1))",
    )
    program = work.script("\n".join([*head, *steps, "np.save('out.npy', x)"]))
    work.trace(*program, capture="meta").close()
    return work, program


def test_blame_ranks_first_the_two_sites_of_fifty_that_cancel(chain):
    work, _ = chain
    blamed = report(work, "blame", "--pass", "fp16.yaml", "--observe", "out.npy")
    first = blamed["sites"][:2]
    assert {site["source"] for site in first} == {"prog.py:20", "prog.py:44"}
    assert all(site["evidence"] == "measured" and "offset" in site["code"] for site in first)
    whole = blamed["end_to_end"]["rel_fro"]
    assert np.hypot(*(site["error"] for site in first)) == pytest.approx(whole, rel=0.1)
    assert len(blamed["sites"]) == 50
    # A site that was only run among others has no figure of its own.
    assert all((site["error"] is None) == (site["group"]["size"] > 1) for site in blamed["sites"])
    assert "prog.py:20  x = (x + offset) @ w[13]" in blamed["text"]


def test_tune_protects_just_those_two(chain):
    work, program = chain
    tuned = tune(work, 4e-3, "--observe", "out.npy")
    assert recipes(tuned) == [SAFE if site in (13, 37) else FAST for site in range(50)]
    assert tuned["runs"] == 2 + len(re.findall(r"gemmtrace: run \d+", tuned["text"])) <= 25
    assert tuned["text"].startswith("Verdict: met\n  budget 0.004: met. Found: ")
    assert re.search("At best, whatever the error, a plan could .*\n.*runs 1 and 2", tuned["text"])
    assert "estimated from costs.csv" in tuned["plan"].replace("\n#", "")
    assert tuned["plan"].replace("\n  #", "").count("on these calls alone it err") == 2
    assert load_plan(str(work.path / "plan.yaml")).budget == 4e-3
    error = tuned["end_to_end"]["rel_fro"]
    assert error_under(work, "plan.yaml", program) == pytest.approx(error, rel=1e-6)
    assert error <= 4e-3


def test_five_sites_and_three_recipes_against_exhaustive_search(work):
    names = [FAST, "refine(1,0,0)", SAFE]
    weights, sizes = np.float32([1, 0.03, 0.35, 0.2, 0.25]), np.array([5, 1, 3, 2, 8])
    costs = sizes[:, None] * np.array([1, 0.2, 0.35, 0.6])
    rows = (
        f'prog.py:{6 + site},"{name}",{costs[site, option]}\n'
        for site in range(5)
        for option, name in enumerate(["native", *names])
    )
    work.write("costs.csv", "site,recipe,seconds\n" + "".join(rows))
    steps = "".join(f"y += {weight} * (a[{i}] @ b[{i}])\n" for i, weight in enumerate(weights))
    program = work.script(
        f"a, b = normal(2, 5, 48, 48)\ny = np.zeros_like(a[0])\n{steps}np.save('out.npy', y)"
    )
    a, b = np.random.default_rng(0).standard_normal((2, 5, 48, 48), np.float32)
    options = [None, *map(parse_recipe, names)]
    with Executor(options[1:]) as executor:
        terms = np.array([executor.multiply(each, a, b, 0 * a).output for each in options], float)
    terms *= weights[:, None, None]
    native, budget = terms[0].sum(axis=0), 7.5e-5
    errors = {
        choice: np.linalg.norm(terms[choice, range(5)].sum(axis=0) - native)
        / np.linalg.norm(native)
        for choice in itertools.product(range(4), repeat=5)
    }
    best = min((c for c in errors if errors[c] <= budget), key=lambda c: costs[range(5), c].sum())
    assert len(set(best)) == 3

    tuned = tune(work, budget / AIM, "--observe", "out.npy", "--", *program)
    choice = tuple(["native", *names].index(name) for name in recipes(tuned))
    assert tuned["time"]["plan_seconds"] == pytest.approx(costs[range(5), choice].sum())
    assert tuned["time"]["plan_seconds"] <= 1.05 * costs[range(5), best].sum()
    assert tuned["end_to_end"]["rel_fro"] == pytest.approx(errors[choice], rel=0.01)
    assert tuned["time"]["best_seconds"] == pytest.approx(costs.min(axis=1).sum())
    assert not tuned["time"]["measured"]


def test_crashes_hangs_and_nan_are_results(work):
    program = work.script("""
        a, b = normal(2, 16, 16)
        wrong = lambda c: np.abs(c - (a[..., None] * b).sum(1)).max() > 1e-4
        if wrong(a @ b): os.abort()
        if wrong(c := a @ b): c[0, 0] = np.nan
        if wrong(a @ b): import time; time.sleep(1000)
        np.save("out.npy", c)
    """)
    arguments = ("--pass", "fp16.yaml", "--observe", "out.npy", "--timeout", 8, "--quick")
    blamed = report(work, "blame", *arguments, "--", *program)
    failures = {site["source"]: site["failure"] for site in blamed["sites"]}
    assert "killed by signal 6" in failures["prog.py:6"]
    assert "NaN" in failures["prog.py:7"]
    assert "had not ended after 8 s" in failures["prog.py:8"]
    assert not (work.path / "out.npy").exists()


def test_a_search_resumes_but_never_from_a_stale_trial(work):
    """The file `strict` shows in no native run, so only the confirming run can find it."""
    program = work.script("""
        a, b = normal(2, 16, 16) * np.float32(open("scale").read())
        c = a @ b
        is_wrong = np.abs(c - (a[..., None] * b).sum(1)).max() > 1e-4 * c.max()
        if is_wrong and os.path.exists("strict"):
            sys.exit(3)
        np.save("out.npy", c / c.max())
    """)
    arguments = (1e-2, "--observe", "out.npy", "--", *program)
    work.write("scale", "1")
    first, again = tune(work, *arguments), tune(work, *arguments)
    assert recipes(first) == recipes(again) == [FAST]
    assert [(each["runs"], each["cached"]) for each in (first, again)] == [(6, 0), (3, 4)]
    work.write("strict", "")
    tuned = tune(work, *arguments)
    assert recipes(tuned) == [SAFE]
    assert "the cache was dropped" in tuned["text"]
    assert "1 of 2 trials failed. In the first, the program exited with status 3" in tuned["text"]

    work.write("scale", str(2**20))  # the same result bit for bit, by way of operands past fp16
    tuned = tune(work, *arguments)
    assert (recipes(tuned), tuned["cached"], tuned["runs"]) == ([SAFE], 0, 5)
    assert tuned["choices"][0]["reason"] == "demote(fp16) overflows or underflows on its operands."


def test_a_budget_under_the_floor_is_refused_and_native_may_be_best(work):
    program = work.script("np.save('out.npy', normal(24, 24) @ normal(24, 24))")
    work.write("plan.yaml", "mine")
    refused = tune(work, 1e-9, "--sinks", "--", *program, status=2)
    floor = refused["floor"]["rel_fro"]
    assert 1e-8 < floor < 1e-6
    assert f"is refused: it is under the floor, {floor:.1e}" in refused["text"]
    assert (refused["basis"], (work.path / "plan.yaml").read_text()) == ("sinks", "mine")

    done = work.run("replay", "tune", "--budget", 1, "--sinks", "-o", "-", "--", *program)
    assert done.stdout.startswith("# Nothing beats native: no recipe is faster at these sizes")
    assert load_plan(str(work.write("plan.yaml", done.stdout))).rules == ()
    lacking = ("--budget", 1, "--sinks", "--recipes", "tf32", "--target", "mi200", "--", *program)
    assert "there is no time for demote(tf32)" in work.refuse("replay", "tune", *lacking)


def test_the_calls_of_one_site_are_ranked_on_a_dask_cluster(work, address):  # noqa: F811
    program = work.script("""
        for weight in (0.1, 1):
            y = globals().get("y", 0) + weight * (normal(24, 24) @ normal(24, 24))
        np.save("out.npy", y)
    """)
    arguments = ("--pass", "fp16.yaml", "--observe", "out.npy", "--site", "prog.py:5", "--quick")
    calls = report(work, "blame", *arguments, "--scheduler", address, "--", *program)["calls"]
    assert [call["occurrence"] for call in calls] == ["1", "0"]
    assert [call["error"] for call in calls] == pytest.approx([3e-4, 3e-5], rel=0.3)


def test_an_unseeded_program_is_confirmed_twice_and_said_to_vary(work):
    program = work.script("""
        noise = np.random.default_rng().standard_normal((24, 24))
        np.save("out.npy", normal(24, 24) @ normal(24, 24) + 1e-4 * noise)
    """)
    tuned = tune(work, 1e-2, "--observe", "out.npy", "--arithmetic", "hopper", "--", *program)
    assert (recipes(tuned), tuned["runs"], tuned["repeatable"]) == ([FAST], 7, False)
    assert "differs from run to run" in tuned["plan"]
    assert tuned["emulated"]
    assert "# Emulation:" in tuned["plan"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("tune --budget 1", "--observe, or else give --sinks"),
        ("tune --budget 1 --sinks --observe a", "Not both"),
        ("tune --observe a", "give --budget, such as 1e-5, or --require or --check"),
        ("tune --strict --also true", "say what a plan must keep"),
        ("tune --sinks --check true", "--sinks needs --budget"),
        ("tune --require out.npz eqal", "Did you mean 'equal'"),
        ("tune --require out.npz:x equal -o out.npz", "it is an input"),
        ("blame --pass fp16 --require stdout:( equal", "bad regular expression"),
        ("tune --budget 0 --sinks", "positive number"),
        ("tune --budget 1 --sinks --recipes refin", "Did you mean 'refine'"),
        ("tune --budget 1 --sinks --recipe refine(1,1,0),refin", "the recipe 'refin'"),
        ("--pass fp16 --json prog.py", "it is an input"),
        ("--pass fp16 --observe out.npz:x --json out.npz", "it is an input"),
        ("tune --budget 1 --sinks --recipes native", "was given 0"),
        ("tune --budget 1 --sinks --max-runs 2", "--max-runs"),
        ("tune --budget 1 --sinks --timeout nan", "positive number of seconds"),
        ("tune --budget 1 --sinks --costs none.csv", "none.csv"),
        ("tune --budget 1 --sinks --price-on none.h5", "none.h5"),
        ("tune --budget 1 --sinks --price-on prog.py", "prog.py"),
        ("tune --budget 1 --sinks -o a --json a", "cannot both write"),
        ("tune --budget 1 --sinks -o prog.py", "it is an input"),
        ("tune --budget 1 --observe stdout:(", "bad regular expression"),
        ("blame --pass fp16 --site prog.py:x", "not a whole number"),
    ],
)
def test_bad_input_is_refused_before_any_run(work, arguments, message):
    program = work.script("")
    work.write("out.npz", "mine")
    said = work.refuse("replay", *arguments.split(), "--", *program)
    assert message in said
    assert "running" not in said


def test_a_strangers_command_is_not_run(work):
    recording = Recording()
    recording.gemm(*np.ones((2, 4, 4), np.float32))
    recording.save(work.path / "theirs.h5").close()
    assert "not recorded by you" in work.refuse("replay", "blame", "theirs.h5", "--pass", "fp16")


def loop(tmp_path, sizes, **columns):
    recording = Recording(values=False)
    for index, size in enumerate(sizes):
        a = np.ones((size, 4), np.float32)
        own = {name: values[index] for name, values in columns.items()}
        recording.gemm(a, a.T.copy()[:, :4], **own)
    return recording.save(tmp_path / f"{len(list(tmp_path.iterdir()))}.h5")


def test_rules_give_each_call_its_groups_choice_and_leave_the_unseen_native(tmp_path):
    rng, options = np.random.default_rng(0), [None, *map(parse_recipe, (FAST, SAFE))]
    trace = loop(tmp_path, rng.choice([4, 5, 8, 20, 50, 51, 120, 300, 700], 60))
    groups = divide(trace, np.arange(60), 4, by_shape=True)
    assert sorted(np.concatenate([group.calls for group in groups])) == list(range(60))
    other = loop(tmp_path, [2000] * 60)
    for _ in range(20):
        choice = tuple(rng.integers(3, size=len(groups)).tolist())
        rules = [Rule(each.where, options[each.option]) for each in stretches(groups, choice)]
        assert (sum(rule.where.mask(trace) for rule in rules) == 1).all()
        deciding = Plan(tuple(rules)).rule_indices(trace)
        for group, option in zip(groups, choice, strict=True):
            assert {rules[index].recipe for index in deciding[group.calls]} == {options[option]}
        assert (Plan(tuple(rules)).rule_indices(other) < 0).all()
    (whole,) = stretches(groups, (1,) * len(groups))
    assert whole.where.mask(other).all()


def test_a_site_that_threads_share_is_not_split_by_occurrence(tmp_path):
    alone, shared = (loop(tmp_path, [4] * 6, thread=[1, other] * 3) for other in (1, 2))
    assert [len(divide(each, np.arange(6), 3, True)) for each in (alone, shared)] == [3, 1]


def test_times_leave_out_first_calls_and_need_two_warm_ones(tmp_path):
    durations = [9_000_000, 10, 30, 20, 9_000_000, 40, 9_000_000, 5, 7]
    trace = loop(
        tmp_path, [8] * 4 + [16] * 2 + [8] * 3, duration_ns=durations, backend=[Backend.CUDA] * 9
    )
    seconds = warm_durations(trace, np.array([0] * 6 + [1] * 3))
    np.testing.assert_allclose(seconds * 1e9, [20] * 4 + [np.nan] * 2 + [5] * 3)


def test_what_slows_a_native_call_in_the_program_slows_its_recipes():
    """A wait of 4 µs; one of 10 µs and a clock at 80%; a faster call; and one never warm."""
    alone = np.array([[20, 8], [1000, 200], [1000, 200], [50, np.inf], [0, 0]])
    found = in_program(alone / 1e6, np.array([24, 1260, 900, np.nan, 0]) / 1e6)
    expected = [[24, 12], [1260, 260], [900, 200], [50, np.inf], [0, 0]]
    np.testing.assert_allclose(found * 1e6, expected)


def test_time_between_gemms_allows_for_a_queue_for_threads_and_for_ranks(tmp_path):
    """Two passes of three calls of 100, launched 10 apart, with a pause of 700 between them."""
    times = {"start_ns": [5000, 5010, 5020, 6000, 6010, 6020], "duration_ns": [100] * 6}
    for threads in ([1] * 6, [1, 2, 2] * 2):
        outside = outside_gemms(loop(tmp_path, [4] * 6, thread=threads, **times))
        assert (outside.span, outside.share) == pytest.approx((700e-9, 1))
    trace = loop(tmp_path, [4] * 6, **times)
    trace.calls["process"][:] = [0, 0, 1] * 2
    outside = outside_gemms(trace)
    assert (outside.span, outside.share) == pytest.approx((800e-9, 2 / 3))


def test_sensitivity_is_summed_over_probed_paths(tmp_path):
    trace = loop(tmp_path, [4] * 4)
    edges = np.zeros(4, schema.EDGE)
    edges["source"], edges["target"] = [0, 0, 1, 2], [1, 3, 3, 3]
    edges["evidence"] = [schema.Evidence.PROBED] * 3 + [schema.Evidence.ADDRESS]
    trace.edges = schema.with_gains(edges, np.array([2, 3, 10, np.nan]))
    found = priors.sensitivities(trace, match(trace, trace), 4)
    np.testing.assert_allclose(found, [2**2 * 10**2 + 3**2, 10**2, 1, 1], rtol=1e-4)


def test_first_guesses_see_cancellation_overflow_and_underflow(work, tmp_path):
    program = work.script("""
        a, b = normal(200, 200), normal(200, 200)
        huge = a.copy()
        huge[77, 5] = 1e6
        for left, right in ((a, b), (a + 100, b - b.mean(axis=0)), (huge, b), (a / 2**20, b)):
            left @ right
    """)
    recipes = [parse_recipe("refine(0,0,0)"), parse_recipe(FAST)]
    (tmp_path / "runs").mkdir()
    rerunner = Rerunner(
        Command(tuple(map(str, program)), str(work.path)), [], tmp_path / "runs", None
    )
    with rerunner.run("native", None, Capture.FULL, sketch=True) as run:
        variances, underflows = priors.local_variances(run.trace.calls, run.notes, recipes)
        operands = [(run.trace.matrix(x.a)[0], run.trace.matrix(x.b)[0]) for x in run.trace]
    guesses = np.sqrt(variances)
    for (a, b), guess in zip(operands, guesses[:, 1], strict=True):
        with np.errstate(all="ignore"):
            half, exact = np.float16(a).astype(float) @ np.float16(b), a.astype(float) @ b
        error = np.linalg.norm(half - exact) / np.linalg.norm(exact)
        assert error / 4 < guess < 4 * error if np.isfinite(error) else guess == np.inf
    assert guesses[1, 0] > 50 * guesses[0, 0]
    assert underflows[[0, 1, 3]].tolist() == [[False, False], [False, False], [False, True]]


def test_the_key_changes_with_all_that_a_trial_depends_on(work, monkeypatch):
    data, trace = work.write("data.txt", "1"), loop(work.path, [4, 4])
    command = Command(("prog", "--input=data.txt"), str(work.path))
    setup = Setup(command, ("out.npy",), True, "ieee", None, work.path, None, None)

    def key(setup=setup, trace=trace, result=1.0):
        return program_key(
            setup, Rerun(trace, None, {"out": Result({"": np.array(result)})}, {}, "")
        )

    keys = [key()]
    monkeypatch.setenv("SSH_TTY", "another")
    assert key(replace(setup, folder=work.path / "elsewhere")) == keys[0]
    keys += [key(replace(setup, arithmetic="hopper")), key(replace(setup, kernel="library"))]
    keys += [
        key(replace(setup, observe=("b",))),
        key(result=2.0),
        key(trace=loop(work.path, [4, 8])),
    ]
    for change in (
        lambda: data.write_text("2"),
        lambda: work.write("prog.py", "edited"),
        lambda: monkeypatch.setenv("TOLERANCE", "1"),
    ):
        change()
        keys.append(key())
    assert len(set(keys)) == len(keys)


def test_a_damaged_or_unwritable_cache_only_forgets(work, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(work.path))
    old, cache = Cache.open("old"), Cache.open("key")
    cache.put("name", {"error": 0.125})
    assert cache.get("name") == {"error": 0.125}
    (path,) = cache.folder.iterdir()
    path.write_text(path.read_text().replace("0.125", "0.025"))
    assert cache.get("name") is None
    os.utime(old.folder, (0, 0))
    Cache.open("key")
    assert not old.folder.exists()
    monkeypatch.setenv("XDG_CACHE_HOME", str(path))
    Cache.open("key").put("name", 1)
    assert Cache.open("key").get("name") is None


def test_times_on_the_rocm_stand_in_are_measured(work, host):
    work.variables |= standin.environment(host)
    client = standin.build_client("chain", work.path, host)
    arguments = ("--budget", 1e-2, "--observe", "out.txt", "--recipes", "fp16", "--max-runs", 5)
    tuned = report(work, "tune", *arguments, "--", client, "out.txt")
    assert tuned["time"]["measured"]
    assert "measured on" in tuned["text"]
    assert tuned["beats_native"] == (tuned["time"]["gemm_speedup"] > 1)


_LAYERS = """
    import torch
    torch.manual_seed(0)
    x, w = torch.randn({n}, {n}, device="cuda"), torch.randn(2, {n}, {n}, device="cuda") / {n}**0.5
    offset = 300 * torch.randn_like(x)
    turned = (offset.double() @ w[1].double()).float()
    x.half() @ x.half()
    for layer in range(6):
        x = x @ w[0]
        x = (x + offset) @ w[1] - turned
    np.save("out.npy", x[:256].cpu().numpy())
"""


@pytest.mark.gpu
def test_a_gpu_program_is_tuned_on_warm_times(work):
    skip_without_gpu()
    need("torch")
    program = work.script(_LAYERS.format(n=4096))
    arguments = ("--budget", 1e-2, "--observe", "out.npy", "-o", "plan.yaml", "--max-runs", 26)
    tuned = report(work, "tune", *arguments, "--", *program)
    if not re.search("H[12]00", tuned["hardware"]):
        pytest.skip("only Hopper is known to gain")
    assert tuned["time"]["measured"]
    # First calls take so much of the span that a faster recipe for the first site is worth no run.
    assert "native" not in recipes(tuned)[1:] and recipes(tuned)[-1] == SAFE, tuned["text"]
    in_sites = sum(choice["native_seconds"] for choice in tuned["choices"])
    assert tuned["time"]["native_seconds"] == pytest.approx(in_sites)  # not the one cold fp16 call
    assert "1 call that cannot be tuned and never ran warm" in tuned["text"]
    assert error_under(work, "plan.yaml", program) == pytest.approx(
        tuned["end_to_end"]["rel_fro"], rel=0.01
    )


@pytest.mark.gpu
def test_small_gemms_on_a_gpu_stay_native(work):
    skip_without_gpu()
    need("torch")
    arguments = ("--budget", 1e-2, "--observe", "out.npy", "--recipes", "refine(1,1,1)")
    tuned = report(work, "tune", *arguments, "--", *work.script(_LAYERS.format(n=64)))
    assert not tuned["beats_native"]
    assert "Nothing beats native" in tuned["text"]
