"""Which session spent a window."""

import random

import pytest

from paced.core.windows import SEVEN_DAY
from tests.history.home import DAY, HOUR, MINUTE, R, T


def work(home, session, at, pct, usd, steps=10, resets_at=R):
    """Two points and a dollar each minute."""
    for step in range(steps + 1):
        home.push(at + step * MINUTE, session, pct + 2 * step, usd + step, resets_at)


def test_a_rise_is_shared_by_cost_whoever_reports_it(home):
    work(home, "first", T, 10, 0.0)
    for session in "ab":
        home.push(T + 11 * MINUTE, session, 30, 0.0)
    home.push(T + 12 * MINUTE, "a", 30, 3.0)
    home.push(T + 13 * MINUTE, "b", 38, 1.0)
    assert home.points() == {"first": 20, "a": 6, "b": 2, "elsewhere": 10}


def test_a_rise_across_a_silent_hour_is_not_charged_to_the_session_that_reports_it(home):
    home.push(T + 1, "a", 10, 0.0)
    home.push(T + HOUR, "a", 70, 0.5)
    assert home.points() == pytest.approx({"a": 1, "elsewhere": 69}, abs=1)


def test_a_session_gets_its_own_part_of_a_rise_across_a_silence(home):
    work(home, "b", T, 0, 0.0)
    home.push(T + 11 * MINUTE, "a", 20, 0.0)
    home.push(T + HOUR, "a", 60, 2.0)
    assert home.points() == pytest.approx({"a": 4, "b": 20, "elsewhere": 36}, abs=0.3)


def test_a_leap_between_two_close_readings_went_elsewhere(home):
    work(home, "a", T, 0, 0.0)
    work(home, "a", T + 11 * MINUTE, 62, 11.0)
    assert home.points() == {"a": 42, "elsewhere": 40}


def test_earlier_windows_judge_a_window_that_has_only_a_leap(home):
    work(home, "old", T - 6 * HOUR, 0, 0.0, resets_at=T - HOUR)
    home.push(T + 1, "a", 0, 0.0)
    home.push(T + 60, "a", 50, 0.5)
    assert home.points() == {"a": 1, "elsewhere": 49}


def test_someone_who_prompts_every_half_hour_is_charged_for_it(home):
    for step, pct in enumerate([0, 3, 6, 10, 43]):
        home.push(T + step * 30 * MINUTE, "a", pct, float(step))
    assert home.points() == pytest.approx({"a": 13, "elsewhere": 30}, abs=0.5)


def test_rises_while_no_local_session_spends_went_elsewhere(home):
    work(home, "a", T, 0, 0.0)
    for step in range(1, 31):
        home.push(T + (10 + step) * MINUTE, "poll", 20 + step, None)
    assert home.points() == pytest.approx({"a": 20, "elsewhere": 30}, abs=1)


def test_spend_after_the_window_is_full_takes_no_points_from_others(home):
    work(home, "a", T, 80, 0.0)
    home.push(T + 11 * MINUTE, "credits", 100, 0.0)
    home.push(T + 12 * MINUTE, "credits", 100, 50.0)
    assert home.points() == {"a": 20, "credits": 0, "elsewhere": 80}


def test_the_parts_still_add_up_after_the_provider_lowers_usage(home):
    work(home, "a", T, 0, 0.0, steps=20)
    home.push(T + 21 * MINUTE, "poll", 10, None)
    home.push(T + 22 * MINUTE, "poll", 10, None)
    work(home, "b", T + 23 * MINUTE, 10, 0.0)
    assert home.points() == {"a": 10, "b": 20, "elsewhere": 0}


@pytest.mark.parametrize("seed", range(5))
def test_a_fleet_s_estimates_are_near_the_truth_in_both_windows(home, seed):
    rng, sessions = random.Random(seed), ["a", "b", "c"]
    truth, costs = dict.fromkeys([*sessions, "elsewhere"], 0.0), dict.fromkeys(sessions, 0.0)
    for session in sessions:
        home.push(T, session, 0, 0.0, week=0, week_resets_at=T + 7 * DAY)
    for step in range(1, 300):
        (session,), usd = rng.choices(sessions, (6, 3, 1)), rng.uniform(0.02, 0.2)
        truth["elsewhere"] += 20 * (step == 150)
        shown = sum(truth.values())  # a reading is taken as its request begins
        truth[session] += 2 * usd * rng.uniform(0.8, 1.2)
        costs[session] += usd
        at = T + 20 * step + HOUR * (step >= 150)
        home.push(at, session, int(shown), costs[session], week=int(shown / 8), week_resets_at=T + 7 * DAY)
    assert home.points() == pytest.approx(truth, abs=2)
    assert home.points(SEVEN_DAY) == pytest.approx({name: pct / 8 for name, pct in truth.items()}, abs=1.3)


def test_a_leap_is_not_explained_by_dollars_that_have_their_own_rises(home):
    work(home, "a", T, 0, 0.0)
    work(home, "a", T + 11 * MINUTE, 36, 11.0)
    assert home.points() == {"a": 42, "elsewhere": 14}


def test_a_leap_whose_cost_arrives_later_is_local(home):
    work(home, "a", T, 0, 0.0)
    home.push(T + 11 * MINUTE, "a", 36, 11.0)
    home.push(T + 12 * MINUTE, "a", 52, 19.0)
    home.push(T + 13 * MINUTE, "a", 52, 26.0)
    assert home.points() == {"a": 52, "elsewhere": 0}


def test_uneven_requests_whose_rises_show_a_request_late_are_local(home):
    work(home, "a", T, 0, 0.0)
    costs = [0.2, 1.6, 0.2, 0.2, 1.8, 0.2, 0.2, 1.4, 0.2, 0.01]
    for step in range(len(costs)):
        home.push(T + (11 + step) * MINUTE, "a", 20 + 2 * sum(costs[:step]), 10 + sum(costs[: step + 1]))
    assert home.points() == pytest.approx({"a": 32, "elsewhere": 0}, abs=1)


def test_a_dear_request_s_rise_is_local_when_it_shows_only_after_a_silence(home):
    work(home, "a", T, 0, 0.0)
    home.push(T + 11 * MINUTE, "a", 22, 20.0)
    home.push(T + HOUR, "a", 40, 21.0)
    assert home.points() == {"a": 40, "elsewhere": 0}


def test_a_leap_among_three_rises_does_not_set_the_rate(home):
    for step, pct in enumerate([0, 2, 42, 44]):
        home.push(T + step * MINUTE, "a", pct, float(step))
    assert home.points() == pytest.approx({"a": 6, "elsewhere": 38}, abs=0.5)
