"""The tuner's search and blame's ranking, on simulated programs whose true answers are known."""

import itertools
import zlib
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import search as benchmark
from replay.tuning.search import attribution, choose, knapsack, prediction, ranking
from replay.tuning.search.attribution import Attribution
from replay.tuning.search.choose import Problem, Role, search
from replay.tuning.search.history import Trial, chosen
from replay.tuning.search.ranking import rank
from replay.tuning.search.resume import ResumedSearch
from tests.support.simulated import FAMILIES, FLOOR, TRIALS, history_of, program, simulate

NATIVE, FAST, SAFE = range(3)
LOCAL = np.array([0, 3e-4, 3e-7]) ** 2
FACTORS = np.array([1, 0.15, 0.35])
AIM = 0.8  # of a budget, that a plan may use


def tune(run, seconds, budget, series=None, expected=None, **limits):
    """The choice, after checking what every search promises."""
    size, history = len(seconds), history_of(run, **limits)
    floors = np.full(len(run((NATIVE,) * size).errors), FLOOR)
    expected = np.tile(LOCAL, (size, 1)) if expected is None else expected
    series = np.arange(size) if series is None else series
    findings = search(Problem(seconds, expected, series, floors, budget), history)
    assert history.left >= 0
    assert all(history.trials[choice].error <= budget for choice in findings.passed)
    return (findings.passed or [(NATIVE,) * size])[0], history, findings


def chain(seed):
    """50 sites, of which two amplify their own error 30 to 1000 times."""
    rng = np.random.default_rng(seed)
    gains, culprits = np.exp(rng.normal(0, 0.3, 50)), rng.choice(50, 2, replace=False)
    gains[culprits] = 10 ** rng.uniform(1.5, 3, 2)
    return gains[:, None] ** 2 * LOCAL, set(culprits.tolist())


def uniform(size):
    return np.tile(FACTORS, (size, 1))


@pytest.mark.parametrize("results", ["one", "one for each site"])
def test_five_sites_come_within_five_percent_of_exhaustive_search(results):
    local, mixed = np.array([0, 3e-4, 2e-5, 3e-7]) ** 2, 0
    choices = list(itertools.product(range(4), repeat=5))
    for seed in range(20):
        rng = np.random.default_rng(seed)
        variances = np.exp(rng.normal(0, 4, (5, 1)) + rng.normal(0, 0.2, (5, 4))) * local
        if results != "one":
            variances = variances[..., None] * np.eye(5)[:, None]
        seconds = np.exp(rng.normal(0, 0.7, (5, 1)) + rng.normal(0, 0.15, (5, 4)))
        seconds *= [1, 0.15, 0.3, 0.5]
        run = program(variances, seed=seed)
        budget = run((1,) * 5).error * 10 ** rng.uniform(-2.5, -0.1)
        costs = seconds[range(5), choices].sum(axis=1)
        best = next(i for i in costs.argsort() if run(choices[i]).error <= budget)
        choice, _, _ = tune(run, seconds, budget / AIM, expected=np.tile(local, (5, 1)))
        assert chosen(seconds, choice).sum() <= 1.05 * costs[best], seed
        mixed += len(set(choices[best])) > 1
    assert mixed > 15


@pytest.mark.parametrize("seed", range(4))
def test_a_resumed_search_tries_only_the_open_sites_unless_its_start_misses(seed):
    variances, culprits = chain(seed)
    run = program(variances, seed=seed)
    best = tuple(SAFE if site in culprits else FAST for site in range(50))
    edited = [min(culprits), best.index(FAST)]
    settled = ~np.isin(np.arange(50), edited)
    problem = Problem(
        uniform(50), np.tile(LOCAL, (50, 1)), np.arange(50), np.full(1, FLOOR), budget=4e-3
    )

    def resume(start, settled, **limits):
        tried = []
        history = history_of(lambda choice: tried.append(choice) or run(choice), **limits)
        return ResumedSearch(problem, history, start, settled).run(), np.array(tried)

    start = tuple(np.where(settled, best, NATIVE).tolist())
    findings, tried = resume(start, settled)
    assert (findings.passed[0], findings.finished) == (best, True)
    assert len(tried) <= 5
    assert (tried[:, settled] == np.array(best)[settled]).all()

    findings, tried = resume(start, settled, allowed=1)
    assert (findings.passed, findings.finished, len(tried)) == ([start], False, 1)
    findings, tried = resume((FAST,) * 50, np.ones(50, bool))
    assert (findings.passed[0], findings.kept) == (best, frozenset())
    assert len(tried) <= TRIALS
    # What is not settled is searched, and the start still wins if nothing better is found.
    assert resume(best, np.zeros(50, bool), allowed=3)[0].passed[0] == best


@pytest.mark.parametrize("seed", range(2))
def test_two_culprits_among_fifty_are_ranked_first_and_alone_protected(seed):
    variances, culprits = chain(seed)
    run = program(variances, seed=seed)
    choice, _, _ = tune(run, uniform(50), 4e-3)
    assert choice == tuple(SAFE if site in culprits else FAST for site in range(50))

    history = history_of(run)
    whole = Attribution(history, (FAST,) * 50, np.ones(50), np.arange(50), np.zeros(1))
    subsets = rank(whole, history)
    assert {subset.groups for subset in subsets[:2]} == {(site,) for site in culprits}
    assert all(subset.trial for subset in subsets[:2])
    assert sorted(group for subset in subsets for group in subset.groups) == list(range(50))


def test_foresight_saves_trials_and_a_wrong_one_only_costs_them():
    variances, culprits = chain(0)
    misled = np.tile(LOCAL, (50, 1))
    misled[min(set(range(50)) - culprits)] *= 1e6
    counts = []
    for expected in (variances, None, misled):
        choice, history, _ = tune(program(variances), uniform(50), 4e-3, expected=expected)
        assert {site for site in range(50) if choice[site] != FAST} == culprits
        counts.append(len(history.trials))
    assert counts[0] < counts[1] - 3


def test_a_generous_budget_takes_two_trials_and_slow_recipes_none():
    run = program(np.tile(LOCAL, (9, 1)))
    choice, history, _ = tune(run, uniform(9), 1e-2)
    assert (choice, list(history.trials)) == ((FAST,) * 9, [(SAFE,) * 9, (FAST,) * 9])
    choice, history, _ = tune(run, np.tile([1, 1, 2.0], (9, 1)), 1e-2)
    assert (choice, len(history.trials)) == ((NATIVE,) * 9, 0)


def test_the_first_trial_is_the_fastest_of_the_accurate_recipes_and_one_trial_is_an_answer():
    """The last recipe is the most accurate, by a little. At the third site only fp16 gains."""
    local = np.tile(np.r_[LOCAL, LOCAL[SAFE] / 4], (3, 1))
    seconds = np.array([[1, 0.1, 0.4, 0.8], [1, 0.1, 0.4, 0.3], [1, 0.1, 1.2, 2]])
    choice, history, findings = tune(program(local), seconds, 1e-5, expected=local, allowed=1)
    assert list(history.trials) == [choice] == [(SAFE, 3, NATIVE)]
    assert not findings.finished


def test_a_search_makes_no_more_trials_than_the_time_at_stake_pays_for():
    """The safe recipe takes 4.8 s and the fast one 1.2 s, beside 15 s of other work."""
    variances = np.geomspace(1, 100, 12)[:, None] * LOCAL
    seconds, budget = np.tile([1, 0.1, 0.4], (12, 1)), variances[:, FAST].sum() ** 0.5 / 3
    problem = Problem(seconds, np.tile(LOCAL, (12, 1)), np.arange(12), np.zeros(1), budget)

    def ended(**changes):
        history = history_of(program(variances))
        findings = search(replace(problem, **changes), history)
        assert findings.finished and history.trials[findings.passed[0]].error <= budget
        return len(history.trials), findings.settled

    trials, settled = ended(worth_a_trial=0.03, fixed=15)
    assert settled and 2 < trials <= 2 + (4.8 - 1.2) / (0.03 * (4.8 + 15))
    assert ended(worth_a_trial=0.03, fixed=1000)[0] == 2
    assert ended(worth_a_trial=0.03) == ended() == (ended()[0], False)
    assert ended()[0] > trials
    # A first trial that lacks the margin does not lift the limit.
    tight = replace(problem, budget=program(variances)((SAFE,) * 12).error / 0.9)
    history = history_of(program(variances))
    assert search(replace(tight, worth_a_trial=0.03, fixed=15), history).tight
    assert len(history.trials) <= 2 + (4.8 - 1.2) / (0.03 * (4.8 + 15))


def test_calls_that_no_recipe_speeds_up_do_not_prolong_the_search():
    variances = np.array([1, 100, 1, 1])[:, None] * LOCAL
    seconds = np.vstack([uniform(3), [2, 3, 3]])
    choice, history, _ = tune(program(variances), seconds, 1e-3)
    assert list(history.trials)[-1] == choice == (FAST, SAFE, FAST, NATIVE)


def test_an_iteration_that_corrects_itself_is_protected_only_at_its_end():
    variances = np.tile(np.r_[np.full(13, 1e-8), 1e-6, 0.1, 1], 2)[:, None] * LOCAL
    choice, _, _ = tune(program(variances), uniform(32), 1e-5, series=np.repeat([0, 1], 16))
    assert choice == ((FAST,) * 14 + (SAFE,) * 2) * 2


def test_evenly_spread_error_fills_the_budget_without_using_up_the_runs():
    """Six sites in 24 layers, of which the budget has room for about half."""
    run = program(np.tile(LOCAL, (144, 1)), noise=0.01)
    choice, history, findings = tune(
        run, uniform(144), 3e-4 * 81**0.5 / AIM, np.repeat(range(6), 24)
    )
    assert 72 <= choice.count(FAST) <= 83
    assert NATIVE not in choice
    assert findings.finished
    assert len(history.trials) <= 16


def test_a_margin_is_kept_under_an_error_and_twice_if_that_is_one_draw():
    run = program(np.tile(LOCAL, (20, 1)), noise=0)
    budget = run((FAST,) * 20).error / 0.98
    problem = Problem(uniform(20), np.tile(LOCAL, (20, 1)), np.arange(20), np.zeros(1), budget)

    def used(**changes):
        findings = search(replace(problem, **changes), history_of(run))
        return run(findings.passed[0]).error / budget

    assert used(roles=Role.BOUND) == pytest.approx(0.98)
    assert 0.7 < used() <= AIM
    assert 0.55 < used(by_chance=True) <= AIM**2
    # With no runs left to find a margin, a plan that lacks one is still an answer.
    only_fast = replace(problem, seconds=np.tile([1, 0.15, 2], (20, 1)))
    findings = search(only_fast, history_of(run, allowed=1))
    assert (findings.passed, findings.tight) == ([], [(FAST,) * 20])


def test_a_lossier_recipe_is_taken_only_where_it_buys_time():
    """One site is tiny, and at another fp16 is barely faster. But many tiny ones add up."""
    seconds = np.vstack([uniform(2), 0.003 * FACTORS, [1, 0.349, 0.35]])
    assert tune(program(np.tile(LOCAL, (4, 1))), seconds, 1e-2)[0] == (FAST, FAST, NATIVE, SAFE)
    # The budget has room for fp16 only at the first site, where it would save 1% of the time.
    variances, seconds = np.array([[1e-4], [1], [1]]) * LOCAL, [[0.04], [1], [1]] * FACTORS
    assert tune(program(variances), seconds, 1e-5)[0] == (SAFE,) * 3
    # However many are given up, they are the smallest, and none is left with only fp16.
    seconds = np.geomspace(1e-4, 1, 60)[:, None] * FACTORS
    choice, _, _ = tune(program(np.tile(LOCAL, (60, 1))), seconds, 1e-1)
    assert [option for option, _ in itertools.groupby(choice)] == [NATIVE, SAFE, FAST]
    assert chosen(seconds, choice).sum() <= 1.02 * seconds[:, FAST].sum()
    choice, history, _ = tune(program(np.tile(LOCAL, (500, 1))), uniform(500), 1e-1)
    assert list(history.trials) == [(SAFE,) * 500, choice] and choice == (FAST,) * 500


@pytest.mark.parametrize(("repeats", "culprit"), [(9, SAFE), (1.02, FAST)])
def test_a_site_whose_error_turns_into_work_is_found_if_that_costs_time(repeats, culprit):
    def run(choice):
        added = (repeats - 1) * (choice[5] == FAST)
        return Trial(np.array([1e-7, added / 0.1]), extra=added * chosen(uniform(8), choice).sum())

    roles = np.array([Role.ERROR, Role.WORK])
    problem = Problem(uniform(8), np.tile(LOCAL, (8, 1)), np.arange(8), np.zeros(2), 1, roles=roles)
    history = history_of(run)
    assert search(problem, history).passed[0] == (FAST,) * 5 + (culprit,) + (FAST,) * 2
    assert len(history.trials) <= (12 if culprit == SAFE else 2)


@pytest.mark.parametrize("fatal", [{FAST}, {FAST, SAFE}])
def test_a_site_that_crashes_the_program_is_found(fatal):
    run = program(np.tile(LOCAL, (20, 1)), fails=lambda choice: choice[13] in fatal)
    choice, _, _ = tune(run, uniform(20), 1e-2)
    assert choice == (FAST,) * 13 + (NATIVE if SAFE in fatal else SAFE,) + (FAST,) * 6


def test_a_recipe_that_is_known_to_overflow_is_never_tried():
    expected = np.tile(LOCAL, (4, 1))
    expected[2, FAST] = np.inf
    choice, history, _ = tune(program(np.tile(LOCAL, (4, 1))), uniform(4), 1e-2, expected=expected)
    assert list(history.trials) == [(SAFE,) * 4, choice]
    assert choice == (FAST, FAST, SAFE, FAST)


@pytest.mark.parametrize("allowed", [1, 2, 5, TRIALS])
def test_chaos_never_yields_a_plan_that_did_not_pass(allowed):
    """Any change to the first six sites moves the result by about 0.1."""

    def run(choice):
        jitter = np.random.default_rng(zlib.crc32(bytes(choice))).uniform(0.3, 3)
        return Trial(np.array([0.1 * jitter if any(choice[:6]) else 1e-6]))

    choice, _, findings = tune(run, uniform(7), 1e-3, allowed=allowed)
    assert not any(choice[:6])
    assert choice[6] == FAST if allowed == TRIALS else not findings.finished


def test_few_trials_still_give_a_safe_plan_and_say_that_more_would_help():
    choice, _, findings = tune(program(chain(1)[0]), uniform(50), 4e-3, allowed=3)
    assert NATIVE not in choice
    assert not findings.finished


def test_trials_side_by_side_find_the_same_plan():
    variances, culprits = chain(2)
    choice, _, _ = tune(program(variances), uniform(50), 4e-3, width=4)
    assert {site for site in range(50) if choice[site] != FAST} == culprits


def test_a_recipe_that_proves_slow_in_the_program_is_given_up():
    errors = program(np.tile(LOCAL, (3, 1)))

    def run(choice):
        real = np.array([FACTORS, [1, 5, 0.35], [1, 5, 5]])
        return Trial(errors(choice).errors, seconds=chosen(real, choice))

    assert tune(run, uniform(3), 1e-2)[0] == (FAST, SAFE, NATIVE)


def test_few_groups_are_each_measured_alone():
    variances = np.array([1, 100, 0.01, 10])[:, None] * LOCAL
    history = history_of(program(variances))
    subsets = rank(
        Attribution(history, (FAST,) * 4, np.ones(4), np.arange(4), np.zeros(1)), history
    )
    assert [subset.groups for subset in subsets] == [(1,), (3,), (0,), (2,)]
    errors = [subset.trial.error for subset in subsets]
    assert errors == pytest.approx([3e-3, 9.5e-4, 3e-4, 3e-5], rel=0.1)


def test_the_knapsack_is_near_the_optimum_where_it_cannot_list_every_solution():
    rng = np.random.default_rng(0)
    costs, weights = rng.random((40, 4)), rng.integers(1, 30, (40, 4))
    costs[:, 0], weights[:, 0] = 1.5, 0
    best = np.zeros(301)  # the textbook table, by whole weights
    for cost, weight in zip(costs, weights, strict=True):
        shifted = [np.r_[np.full(each, np.inf), best[: 301 - each]] for each in weight]
        best = (np.array(shifted) + cost[:, None]).min(axis=0)
    items = [knapsack.Options(c, each[:, None]) for c, each in zip(costs, weights, strict=True)]
    solutions, picks = knapsack.solve(items, 300)
    assert solutions.costs.min() == pytest.approx(best[300])
    np.testing.assert_allclose(costs[range(40), picks].sum(axis=1), solutions.costs)
    assert weights[range(40), picks].sum(axis=1).max() <= 300


def test_errors_under_the_background_are_still_ranked_by_size():
    history = history_of(program(np.array([1, 3, 2])[:, None] * LOCAL, noise=0))
    whole = Attribution(history, (FAST,) * 3, np.ones(3), np.arange(3), np.ones(1))
    assert [subset.groups for subset in rank(whole, history)] == [(1,), (2,), (0,)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("family", FAMILIES)
def test_on_every_kind_of_program_a_plan_passes_within_the_runs(family):
    case = simulate(FAMILIES[family], 0)
    history = history_of(case.run, case.allowed, case.width)
    problem = Problem(case.seconds, case.expected, case.series, case.floors, case.budget)
    choice = search(problem, history).passed[0]
    assert case.run(choice).error <= case.budget
    assert history.left >= 0


def test_the_benchmark_measures_every_constant():
    constants = {
        (module, name)
        for module in (attribution, choose, knapsack, prediction, ranking)
        for name, value in vars(module).items()
        if isinstance(value, int | float) and name not in ("NATIVE", "_FAILED", "_TINY")
    }
    assert constants == {(module, name) for module, name, _ in benchmark.NEUTRAL}


def test_the_benchmark_shows_a_constant_that_matters(capsys):
    benchmark.main(["_GUESS", "--family", "crashes", "--seeds", "4"])
    (row,) = (line for line in capsys.readouterr().out.splitlines() if line.startswith("_GUESS"))
    assert "crashes: time +" in row
