"""Weeks of a person and an endless backlog, through the real core."""

import json
import random
import re
from pathlib import Path

import pytest

from benchmarks import weeks as benchmark
from paced.core.config import Config
from paced.core.events import Terms, Tokens
from paced.core.usage import rates
from paced.replay.trace import Row
from paced.simulate import people, weeks
from paced.simulate.weeks import GOVERNORS, Trial
from tests.history.home import T, scratch_home
from tests.sampling import usually

WORKLOADS = Path(__file__).parents[2] / "shared/workloads"
needs_workloads = pytest.mark.skipif(
    not WORKLOADS.exists(), reason="the recorded people are not in ../shared"
)


def pooled(trials, governor):
    alone, shared = ([weeks.run(each, govern) for each in trials] for govern in (None, GOVERNORS[governor]))
    return weeks.score(weeks.total(alone), weeks.total(shared))


@pytest.mark.parametrize("ratio", usually([0.116], benchmark.RATIOS))
def test_the_plan_keeps_the_persons_week_where_a_fixed_line_takes_it(ratio):
    trials = [Trial(people.made_up(1, 5, 50), ratio, weeks=3)]
    fixed, background, idle = (pooled(trials, each) for each in ("fixed", "background", "idle"))
    assert fixed.lost > 0.4
    assert background.lost <= 0.05 and background.taken >= 0.93
    assert idle.lost <= 0.01 and idle.taken >= 0.94


def test_the_fixed_line_is_the_same_through_the_core_with_the_plan_off():
    trial = Trial(people.made_up(1, 3, 70), None, weeks=1)
    alone = weeks.run(trial, None)
    rule, core = (
        weeks.score(alone, weeks.run(trial, govern))
        for govern in (GOVERNORS["fixed"], weeks.paced("background", Config(week_plan=False)))
    )
    assert core.lost == pytest.approx(rule.lost, abs=0.05) and core.early == rule.early == 1


def test_no_more_than_all_the_spare_quota_is_taken_when_a_large_request_overshoots():
    assert weeks.score(weeks.Tally(100, own_pct=60), weeks.Tally(100, own_pct=20, agents_pct=90)).taken == 1


def simulate(*args, code=0):
    with scratch_home() as home:
        return home.run("simulate", *args, code=code)


def test_the_demo_sets_paced_beside_three_other_governors():
    result = simulate("--weeks", "1", "--alone", "0")
    assert "for 1 week." in result.stdout
    assert re.search(r"Your work that was lost( +\d+%){5}\n", result.stdout)


def workload_file(tmp_path):
    rows = [
        f"{1_767_225_600 + day * 86400 + 60 * number},{owner},claude-opus-5,3,500,20000"
        for owner, days in (("a", 13), ("b", 2))
        for day in range(days)
        for number in range(40)
    ]
    path = tmp_path / "requests.csv"
    path.write_text("\n".join(["t,owner,model,input_tokens,output_tokens,cache_read_tokens", *rows]))
    return path


def test_a_workload_files_person_is_scaled_and_scored_for_as_long_as_it_lasts(tmp_path):
    args = ("--weeks", "5", "--workload", workload_file(tmp_path), "--busy", "56", "--ratio", "0", "--json")
    found = json.loads(simulate(*args).stdout)
    assert (found["weeks"], found["alone_weeks"], found["own_pct"]) == (1, 1, pytest.approx(48))
    assert found["governors"]["none"]["lost"] > 0.8 and found["governors"]["idle"]["lost"] == 0


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--weeks", "2", "--agents", "4"], "--agents does not go with --weeks"),
        (["--busy", "50"], "--busy goes with --weeks"),
        (["--weeks", "2", "--ratio", "nan"], "use 0.05 to 1"),
        (["--weeks", "2", "--owner", "a"], "go with --workload"),
        (["--weeks", "2", "--history"], "the history has no readings"),
        (["--weeks", "2", "--workload", None, "--owner", "z"], "no owner 'z'; it has 'a', 'b'"),
        (["--weeks", "2", "--workload", None, "--alone", "2"], "the record has 2 weeks"),
    ],
)
def test_a_mistake_is_named(args, message, tmp_path):
    result = simulate(
        *(each or workload_file(tmp_path) for each in args),
        code=1 if args[-1] in ("--history", "z") or "--alone" in args else 64,
    )
    assert message in result.stderr and not result.stdout


def test_recorded_readings_become_the_person_who_made_them():
    opened_at, rows = 1_767_225_600, []
    for day in range(14):
        at, week = opened_at + day * 86400 + 36000, day // 7
        for step in range(4):
            rows.append(Row(at + 900 * step, "five_hour", 10 * step, at + 18000, "s", None))
            used_pct = 6 * (day % 7) + 2 * step
            rows.append(
                Row(at + 900 * step, "seven_day", used_pct, opened_at + (week + 1) * 604800, "s", None)
            )
    person = people.from_readings(rows)
    assert (person.opened_at, person.weeks, people.ratio(rows)) == (opened_at, 2, pytest.approx(0.2))
    assert weeks.run(Trial(person, 0.2, 0, 2), None).own_pct == pytest.approx(84)


def test_the_users_own_history_is_simulated_with_its_own_ratio():
    with scratch_home() as home:
        for step in range(20):
            home.push(T + 300 * step, "s", 4 * step, 1.0 + step, week=10 + step)
        found = json.loads(home.save().run("simulate", "--weeks", "4", "--history", "--json").stdout)
    assert (found["weeks"], found["ratio"], found["own_pct"]) == (1, 0.25, pytest.approx(19))
    assert found["governors"]["none"]["lost"] == 1 and found["governors"]["idle"]["taken"] > 0.9


def recorded(shifts=(0,)):
    names = (f"{WORKLOADS}/requests_{file}.csv:{owner}" for file, owner in ("b2", "e1", "f1"))
    return [each for name in names for each in benchmark.persons(name, (50, 85), shifts)]


@needs_workloads
def test_the_weekly_forecast_beats_the_straight_line_on_recorded_people():
    error, coverage = benchmark.forecast_score(recorded())
    assert error <= 0.8 and 0.72 <= coverage <= 0.9


@pytest.mark.slow
@pytest.mark.timeout(600)
@needs_workloads
@pytest.mark.parametrize("ratio", benchmark.RATIOS)
def test_the_plan_keeps_its_published_figures_on_recorded_people(ratio):
    found = recorded()
    background, idle = (
        weeks.score(*benchmark.tallies(found, ratio, each)) for each in ("background", "idle")
    )
    assert background.lost <= 0.05 and background.taken >= 0.95 and 0.1 <= background.first_night <= 0.14
    assert idle.lost <= 0.025 and idle.taken >= 0.94 and idle.first_night >= 0.05
    assert ratio is None or idle.roomy >= 0.95


@pytest.mark.parametrize("seed", range(4))
def test_a_person_whose_requests_differ_a_hundredfold_does_not_upset_the_rates(seed):
    """Each reading includes its own request, and a cold cache costs many points."""
    dice, meter = random.Random(seed), weeks.Meter(people.MONDAY_AT, 0.116)
    core, small = weeks.Core(meter, Terms(), Config()), Tokens(output=100, written=500)
    worst = 1.0
    for number in range(1500):
        now = people.MONDAY_AT + number // 12 * 7200 + number % 12 * 30
        size = 100 if number % 12 == 0 or dice.random() < 0.03 else dice.uniform(0.5, 4)
        meter.advance(now)
        if meter.burn(now, 0.116 * 0.05 * size):
            core.tell(None, people.MODEL, Tokens(output=100 * size, written=500 * size), now)
        (account,) = core.state.accounts.values()
        off = rates.points(account.rates, "five_hour", {people.MODEL: small}) / 0.05
        worst = max(worst, off, 1 / off) if number > 300 else worst
    assert worst < 2
