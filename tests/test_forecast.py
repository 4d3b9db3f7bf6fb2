"""The forecast's promises, on windows whose truth is known."""

import json
import random
from pathlib import Path
from statistics import fmean

import msgspec
import pytest

from paced.core.outlook.forecast import Activity, forecast, recent_rate_pct_per_s
from paced.core.usage import habit as habits
from paced.core.usage.habit import Habit
from paced.core.windows import FIVE_HOUR, LENGTH_S, SEVEN_DAY, Window
from tests.burns import DAY, HOUR, MINUTE, steady_window, working_weeks

OPENED_AT = 1_767_225_600
CASES = Path(__file__).parents[2] / "shared/peers/verdict-cases.jsonl"
UNKNOWN = Activity()


def growing(readings, name=FIVE_HOUR, habit=None, opened_at=OPENED_AT):
    """The window after each of its readings."""
    ends_at = opened_at + LENGTH_S[name]
    window = Window(name, 0.0, ends_at, ends_at, opened_at, int(ends_at))
    for after_s, used_pct in readings:
        rise_pct, since_at = used_pct - window.used_pct, window.seen_at
        window.used_pct, window.seen_at = used_pct, opened_at + after_s
        window.sample(window.seen_at)
        if habit:
            habits.observe(habit, window, rise_pct, since_at, window.seen_at)
        yield window


def window_of(readings, *args, **kwargs):
    return list(growing(readings, *args, **kwargs))[-1]


def outlook(window, activity=UNKNOWN, habit=None, after_s=0):
    return forecast(window, habit or Habit(), activity, 90, window.seen_at + after_s)


def until(readings, seconds):
    return [reading for reading in readings if reading[0] <= seconds]


def learned(windows, name=FIVE_HOUR):
    """The habit after these windows, back to back, the last of which ends at OPENED_AT."""
    habit = Habit()
    for index, readings in enumerate(windows, -len(windows)):
        window = window_of(readings, name, habit, OPENED_AT + index * LENGTH_S[name])
        habits.close(habit, window, window.ends_at)
    return habit


def test_a_burst_is_not_projected_over_hours():
    burst = [(2 * HOUR + minute * MINUTE, 10 + minute) for minute in range(1, 16)]
    found = outlook(window_of(until(steady_window(5), 2 * HOUR) + burst))
    assert 25 <= found.low_pct <= 47 <= found.high_pct  # where the reported window ended
    assert 35 < found.expected_pct < 65
    assert found.wall_in_s is found.reserve_in_s is None
    assert found.linear_pct == pytest.approx(25 * 300 / 135, abs=0.1)
    assert found.burn_pct_per_h == pytest.approx(33, abs=1.5)


@pytest.mark.parametrize(("name", "early_s"), [(FIVE_HOUR, 30 * MINUTE), (SEVEN_DAY, 6 * HOUR)])
def test_it_is_too_early_only_at_the_start(name, early_s):
    window = window_of([(20 * MINUTE, 2)], name)
    for after_s in (0, early_s - 20 * MINUTE - 1):
        found = outlook(window, after_s=after_s)
        assert (found.state, found.expected_pct, found.linear_pct) == ("too_early", None, None)
    found = outlook(window, after_s=early_s - 20 * MINUTE)
    assert found.state == "ok"
    assert 2 < found.expected_pct < 50


@pytest.mark.parametrize("full_at_s", [10 * MINUTE, 3 * HOUR])
def test_the_forecast_stops_moving_at_the_wall(full_at_s):
    window = window_of([(0, 0), (full_at_s, 100)])
    found = outlook(window)
    assert (found.state, found.burn_pct_per_h, found.linear_pct) == ("exhausted", None, None)
    assert outlook(window, after_s=10 * MINUTE) == found


def test_an_unseen_rise_is_spread_over_its_gap():
    window = window_of([(HOUR, 10), (2 * HOUR, 70)])
    assert outlook(window).burn_pct_per_h == 60
    assert recent_rate_pct_per_s(window, window.seen_at) is None


def test_silence_during_a_long_turn_is_not_idleness():
    window = window_of(until(steady_window(35), 2 * HOUR))
    before = outlook(window, Activity(working=1, quiet_s=0))
    busy = outlook(window, Activity(working=1, quiet_s=0), after_s=25 * MINUTE)
    idle = outlook(window, Activity(quiet_s=25 * MINUTE), after_s=25 * MINUTE)
    assert (busy.expected_pct, busy.burn_pct_per_h) == (100, before.burn_pct_per_h)
    assert busy.wall_in_s == pytest.approx(before.wall_in_s - 25 * MINUTE)
    assert idle.expected_pct < 90
    assert idle.burn_pct_per_h < 10


def test_use_elsewhere_counts_although_local_sessions_are_quiet():
    window = window_of(until(steady_window(35), 2 * HOUR))
    assert outlook(window, Activity(quiet_s=DAY)) == outlook(window)


def test_work_that_the_gate_will_stop_is_expected_to_end_at_the_line():
    window = window_of(until(steady_window(35), 2 * HOUR))
    governed = outlook(window, Activity(working=3, governed=3, quiet_s=0))
    assert (governed.expected_pct, governed.wall_in_s) == (90, None)
    assert governed.reserve_in_s == pytest.approx(20 / 35 * HOUR, rel=0.05)
    assert 90 < outlook(window, Activity(working=1, held=9, quiet_s=0)).expected_pct < 100
    assert outlook(window, Activity(working=3, quiet_s=0)).expected_pct == 100


@pytest.mark.parametrize("every_s", [20, MINUTE, 5 * MINUTE])
@pytest.mark.parametrize(
    ("pct_per_h", "from_min"), [(20.5, 0), (22, 0), (25, 0), (40, 0), (60, 0), (95, 0), (45, 120), (90, 200)]
)
def test_a_steady_burn_is_called_half_an_hour_before_the_wall(pct_per_h, from_min, every_s):
    wall_s = from_min * MINUTE + 100 / pct_per_h * HOUR
    readings = steady_window(pct_per_h, from_s=from_min * MINUTE, every_s=every_s)
    called_from_s = until(readings, wall_s - 30 * MINUTE)[-1][0]
    for window in growing(readings):
        if (at_s := window.seen_at - OPENED_AT) >= called_from_s:
            found = outlook(window)
            assert found.expected_pct == 100
            assert found.wall_in_s == pytest.approx(wall_s - at_s, abs=6 * MINUTE)


def test_a_noisy_steady_burn_is_nearly_always_called_half_an_hour_ahead():
    called = []
    for seed in range(200):
        readings = steady_window(random.Random(seed).uniform(23, 80), noise=0.8, seed=seed)
        if readings[-1][1] == 100:
            window = window_of(until(readings, readings[-1][0] - 30 * MINUTE))
            called.append(outlook(window).expected_pct == 100)
    assert len(called) > 190
    assert fmean(called) >= 0.97


def test_a_steady_week_is_called_a_day_before_the_wall():
    readings = steady_window(0.8, every_s=20 * MINUTE, length_s=7 * DAY)
    found = outlook(window_of(until(readings, readings[-1][0] - DAY), SEVEN_DAY))
    assert found.wall_in_s == pytest.approx(DAY, rel=0.1)


@pytest.mark.parametrize("pct_per_h", [4, 10, 17])
def test_a_long_steady_burn_is_carried_to_the_reset(pct_per_h):
    found = outlook(window_of(until(steady_window(pct_per_h), 3 * HOUR)))
    assert found.expected_pct == pytest.approx(5 * pct_per_h, abs=2)


def test_a_drop_restarts_the_rate():
    window = window_of([(3 * HOUR, 40), (4 * HOUR, 40)])
    window.dropped_at = window.samples[0][0]
    found = outlook(window)
    assert (found.burn_pct_per_h, found.expected_pct, found.linear_pct) == (0, 40, 40)


def test_past_windows_tell_a_user_who_stays_from_one_who_leaves():
    whole = steady_window(12)
    window = window_of(until(whole, HOUR))
    stays, new, leaves = (
        outlook(window, habit=learned(past)).expected_pct
        for past in ([whole] * 8, [], [until(whole, HOUR)] * 8)
    )
    assert stays > new + 3
    assert leaves < new - 3


def test_the_weekly_rhythm_knows_that_the_weekend_is_ahead():
    hours = [day * 24 + hour for day in range(5) for hour in range(9, 19)]
    week = [(hour * HOUR, used) for used, hour in enumerate(hours, 1)]
    friday_night = window_of(week, SEVEN_DAY)
    assert outlook(friday_night).expected_pct > 65
    assert outlook(friday_night, habit=learned([week] * 8, SEVEN_DAY)).expected_pct < 55


def test_learned_weeks_beat_the_straight_line_within_an_honest_band():
    ours, straight, covered = [], [], []
    for seed in range(30):
        *past, week = working_weeks(seed, count=4)
        habit, truth = learned(past, SEVEN_DAY), week[-1][1]
        for window in growing(week, SEVEN_DAY):
            if (found := outlook(window, habit=habit)).state == "ok":
                ours.append(abs(found.expected_pct - truth))
                straight.append(abs(min(100, found.linear_pct) - truth))
                covered.append(found.low_pct <= truth <= found.high_pct)
    assert fmean(ours) < 0.85 * fmean(straight)
    assert 0.7 <= fmean(covered) <= 0.93


def test_a_habit_stays_small_and_survives_the_state_file():
    habit = learned(working_weeks(1, count=60), SEVEN_DAY)
    window_of(working_weeks(2)[0], SEVEN_DAY, habit)
    stored = msgspec.json.encode(habit)
    assert len(stored) < 1000
    assert msgspec.json.decode(stored, type=Habit) == habit
    assert fmean(habit.rhythm) == pytest.approx(1, abs=0.02)


def test_any_window_gets_an_ordered_finite_forecast():
    for seed in range(1500):
        rng = random.Random(seed)
        name = rng.choice([FIVE_HOUR, SEVEN_DAY])
        length_s, count = LENGTH_S[name], rng.choice([1, 2, 5, 40])
        times = sorted(rng.uniform(-0.1, 0.999) * length_s for _ in range(count))
        top = rng.choice([0, 3, 99])
        readings = list(zip(times, sorted(rng.randint(0, top) for _ in times), strict=True))
        window, habit = window_of(readings, name), learned([readings] * rng.randrange(3), name)
        window.dropped_at = rng.choice([None, window.samples[0][0]])
        window.samples = rng.choice([window.samples, window.samples, []])
        working = rng.randrange(3)
        activity = Activity(working, rng.randrange(2), rng.randint(0, working), rng.choice([None, 0, HOUR]))
        now = OPENED_AT + rng.uniform(times[-1] - 0.1 * length_s, length_s - 1)  # the clock may step back
        found = forecast(window, habit, activity, rng.choice([1, 90, 100]), now)
        json.dumps(msgspec.to_builtins(found), allow_nan=False)
        assert (recent_rate_pct_per_s(window, now) or 0) >= 0, seed
        if found.state == "ok":
            assert window.used_pct <= found.low_pct <= found.expected_pct <= found.high_pct <= 100, seed
            assert (found.wall_in_s is not None) == (found.expected_pct == 100), seed


def test_the_recent_rate_sees_a_fast_burn_but_not_one_dear_request():
    slow = until(steady_window(12), 2 * HOUR)
    fast = window_of(slow + [(2 * HOUR + n * MINUTE, 24 + 4 * n) for n in range(1, 7)])
    jump = window_of([*slow, (2 * HOUR + MINUTE, 44)])
    assert recent_rate_pct_per_s(fast, fast.seen_at) == pytest.approx(4 / MINUTE)
    assert recent_rate_pct_per_s(jump, jump.seen_at) < 1 / MINUTE
    assert recent_rate_pct_per_s(fast, fast.seen_at + 6 * MINUTE) is None


@pytest.mark.skipif(not CASES.exists(), reason="the recorded verdicts are not in ../shared")
@pytest.mark.parametrize("with_history", [True, False])
def test_no_recorded_go_is_forecast_to_reach_the_wall(with_history):
    checked = 0
    for case in map(json.loads, CASES.read_text().splitlines()):
        now = case["now"]
        for name in (FIVE_HOUR, SEVEN_DAY):
            reading = case[name]
            # Near its reset a window counts one level lower, so PACE would still be GO.
            if case["verdict"] != "GO" or not reading or reading["resets_at"] - now < 21 * MINUTE:
                continue
            history = case["history"] if with_history and name == FIVE_HOUR else []
            opened_at = reading["resets_at"] - LENGTH_S[name]
            readings = [(at - opened_at, pct) for at, pct in [*history, (now, reading["used_percentage"])]]
            found = outlook(window_of(readings, name, opened_at=opened_at))
            assert (found.expected_pct or 0) < 100, (case["id"], name)
            checked += 1
    assert checked > 40
