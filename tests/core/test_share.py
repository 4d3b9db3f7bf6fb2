"""Whose work it is, and what agents may use of a week. Each is judged by a true meter."""

import pytest
from msgspec.structs import replace

from paced.core import events as ev
from paced.core.state import Refusal
from paced.core.usage import person
from tests.core.gate_world import HOUR, START, Gate
from tests.core.test_gate import at
from tests.core.test_plan import COST_PCT, DAY, RATIO, Week

REQUEST_PCT = RATIO * COST_PCT


def a_week(gone_days=0.5, used_pct=14, **config):
    return Week(gone_days, used_pct, five_hour=False, **config)


def agents_pct(week):
    return person.agents_used_pct(week.account, week.account.windows["seven_day"])


def allow(week, points):
    week.step(ev.Allow(week.account.id, points))


@pytest.mark.parametrize(("gone_days", "share_pct"), [(0.1, 12), (1.1, 14), (3.5, 18)])
@pytest.mark.parametrize("used_pct", [0, 14, 26])
@pytest.mark.parametrize(("priority", "part"), [("background", 1), ("idle", 0.5)])
def test_agents_get_their_share_whatever_the_person_has_used(gone_days, share_pct, used_pct, priority, part):
    week = a_week(gone_days, used_pct, max_wait_s=8 * DAY)
    week.join("fleet", priority=priority)
    assert week.spend("fleet") == pytest.approx(part * share_pct, abs=1)
    assert (week.hold.reason, week.hold.window) == ("pace", "seven_day")


def test_the_share_grows_each_day_and_is_not_moved_by_the_persons_use_meanwhile():
    week = a_week(used_pct=0)
    week.spend("fleet")
    assert week.hold.until_at == START + DAY / 2
    week.spend("person", 10)
    week.skip_to(week.hold.until_at if week.hold else START + DAY / 2)
    assert week.spend("fleet") == pytest.approx(2, abs=1)


def test_the_shares_size_can_be_set():
    assert a_week(2.5, 0, agents_pct=3, agents_daily_pct=10).spend("fleet") == pytest.approx(23, abs=1)


@pytest.mark.parametrize(("gone_days", "ceiling_pct"), [(0.01, 40), (3.51, 65)])
def test_the_share_waits_while_everyones_use_is_over_the_ceiling(gone_days, ceiling_pct):
    week = a_week(gone_days, ceiling_pct - 5)
    week.spend("fleet")
    assert ceiling_pct - 1 <= week.week_pct <= ceiling_pct
    assert week.now < week.hold.until_at < week.now + DAY


@pytest.mark.parametrize("used_pct", [14, 60])
@pytest.mark.parametrize("priority", ["background", "idle"])
def test_what_the_person_allows_is_for_present_and_later_work_ceiling_or_not(used_pct, priority):
    week = a_week(used_pct=used_pct, max_wait_s=8 * DAY)
    for name in ("present", "later"):
        week.join(name, priority=priority)
    week.spend("present")
    week.woken()
    allow(week, 20)
    assert "present" in week.woken()
    assert week.spend("present", 8) + week.spend("later") == pytest.approx(20, abs=1)


@pytest.mark.parametrize(
    ("used_pct", "priority", "share_pct"), [(30, "idle", 6), (30, "background", 12), (39, "background", 4)]
)
def test_what_is_allowed_before_the_share_is_spent_comes_on_top_of_it_as_shown(used_pct, priority, share_pct):
    week = a_week(used_pct=used_pct, max_wait_s=8 * DAY)
    week.join("fleet", priority=priority)
    allow(week, 30)
    assert week.spend("fleet") == pytest.approx(30 + share_pct, abs=1)


def test_what_is_allowed_adds_up_can_be_taken_back_and_ends_with_the_week():
    week = a_week(used_pct=0)
    allow(week, 5)
    allow(week, 10)
    assert week.line() == pytest.approx(27, abs=1)
    allow(week, 0)
    assert week.line() == pytest.approx(12, abs=1)
    allow(week, 30)
    week.skip_to(week.week_resets_at + HOUR)
    assert week.spend("fleet") == pytest.approx(12, abs=1)


def test_what_is_allowed_does_not_open_the_reserve():
    week = a_week(used_pct=80, max_wait_s=8 * DAY)
    allow(week, 50)
    week.spend("fleet")
    assert (week.hold.reason, 89 <= week.week_pct <= 90) == ("reserve", True)


def test_nothing_can_be_allowed_of_a_week_that_has_not_been_read():
    with pytest.raises(Refusal, match="no reading yet"):
        Gate().step(ev.Allow("", 20))


# Presence


def test_a_run_that_the_person_typed_waits_only_at_the_reserve_and_takes_nothing_of_the_share():
    week = a_week(max_wait_s=8 * DAY)
    week.join("typed", typed_at=week.now)
    assert week.spend("typed", 25) == 25
    assert agents_pct(week) == 0
    week.spend("typed")
    assert (week.hold.reason, week.week_pct >= 89) == ("reserve", True)


def test_a_priority_that_was_set_wins_over_presence():
    week = a_week()
    week.join("typed", typed_at=week.now, priority="background")
    assert week.spend("typed") == pytest.approx(12, abs=1)


def test_a_fleet_is_the_persons_over_lunch_and_the_agents_in_the_evening():
    week = a_week()
    caller = week.join("desk", terminal=True)
    week.step(ev.Prompt(caller, by_person=True))
    week.now += HOUR
    assert (week.spend("desk/agent", 8), agents_pct(week)) == (8, 0)
    week.now += HOUR
    assert week.spend("desk/agent") == pytest.approx(12, abs=1)


def test_typing_again_in_its_terminal_makes_a_held_run_the_persons_again():
    week = a_week()
    caller = week.join("typed", typed_at=week.now - 3 * HOUR)
    week.spend("typed")
    week._callers["typed"] = replace(caller, typed_at=week.now)
    assert week.spend("typed", 5) == 5


def run_a_loop(week, until_at, requests=5, gap_s=60.0, **how):
    """Like `while :; do claude -p …; done`. Returns the weekly points that it took, and the runs that it started."""
    runs, taken_pct = 0, 0.0
    while week.now < until_at:
        name, left = f"run{runs}", requests
        caller, runs = week.join(name, **how), runs + 1
        while left and week.now < until_at and week.admission.action != "stop":
            if week.send(name):
                left, taken_pct = left - 1, taken_pct + REQUEST_PCT
            week.now = max(week.now + gap_s, min(until_at, (week.hold and week.hold.until_at) or 0))
        week.step(ev.End(caller))
        week.admission = replace(week.admission, action="go")
    return taken_pct, runs


@pytest.mark.parametrize("requests", [1, 5, 50])
def test_a_loop_that_is_left_for_three_days_takes_its_two_hours_and_the_share_and_no_more(requests):
    week = a_week(0.1, 5)
    taken_pct, _ = run_a_loop(week, START + 2.85 * DAY, requests, typed_at=START)
    assert taken_pct == pytest.approx(2 * 60 * REQUEST_PCT + 16, abs=1.5)


# Scripts


def cron(week, name, requests):
    """One run with no terminal. Returns how many requests were answered, and what became of the next."""
    caller = week.join(name)
    sent = sum(week.send(name) for _ in range(requests))
    if week.admission.action != "wait":
        week.step(ev.End(caller))
    return sent, week.admission.action


def test_crons_short_runs_are_answered_when_the_share_is_used_up():
    week = a_week()
    week.join("fleet", priority="background")
    week.spend("fleet")
    for hour in range(10):
        week.now += HOUR
        assert cron(week, f"cron{hour}", 1) == (1, "go")


def test_scripts_take_a_point_a_day_beyond_the_share_and_the_rest_end_at_once():
    week = a_week(0.02, 60)
    for day in range(2):
        runs = [cron(week, f"cron{day}-{each}", 1) for each in range(40)]
        assert 0.5 <= sum(sent for sent, _ in runs) * REQUEST_PCT <= 1
        assert runs[-1] == (0, "stop") and not week.state.waiting
        week.now += DAY


def test_a_script_does_not_pass_the_reserve():
    assert cron(a_week(3, 91), "cron", 1) == (0, "stop")


def test_crons_long_runs_do_not_pile_up():
    week = a_week(0.02, 60)
    for hour in range(48):
        week.wait(HOUR, stride_s=600)
        cron(week, f"cron{hour}", 4)
    assert 1 <= len(week.state.waiting) <= 3


@pytest.mark.parametrize(("apart_s", "waiting"), [(120, 8), (0.5, 30)], ids=["a schedule", "a fleet"])
def test_at_the_reserve_a_schedules_runs_do_not_pile_up_and_a_fleet_waits_whole(apart_s, waiting):
    gate = at(92)
    for number in range(30):
        gate.wait(apart_s)
        gate.work("teacher", 92)  # so that no run is sent for a reading
        caller = gate.join(f"cron{number}")
        gate.ask(caller.session)
        if gate.admission.action == "stop":
            gate.step(ev.End(caller))
    assert len(gate.state.waiting) == waiting


def test_a_run_that_has_done_work_waits_for_the_next_days_share():
    week = a_week(0.02, 5)
    week.spend("fleet")
    assert (week.admission.action, week.hold.until_at) == ("wait", pytest.approx(START + 0.98 * DAY))


# Waking


CONTEXT, REBUILD_REQUESTS = 100_000, 2.75  # writing that many tokens again costs this many usual requests


def a_days_share_for_sleepers(count=12, steps=4):
    """Agents with cold caches wait overnight, a few steps from their ends. Returns how many steps each then took."""
    week, names = a_week(0.5, 5), [f"a{number}" for number in range(count)]
    for name in names:
        week.join(name, priority="background")
        week.ask(name, context_tokens=CONTEXT)
        week.report(name, None, 5, usd=0.2, context=CONTEXT)
    week.join("first", priority="background")
    week.spend("first")
    week.skip_to(week.now + 1)
    for name in names:
        assert week.ask(name, context_tokens=CONTEXT) == "pace"
        week.now += 1
    week.wait(START + DAY / 2 - week.now - 1, stride_s=600)
    taken = dict.fromkeys(names, 0)
    for _ in range(100):
        week.now += 1
        for name in [each for each in names if taken[each] < steps]:
            if week.ask(name, context_tokens=CONTEXT) == "go":
                written = 0 if taken[name] else CONTEXT
                requests, taken[name] = 1 + REBUILD_REQUESTS * bool(written), taken[name] + 1
                week.week_pct += requests * REQUEST_PCT
                tokens = ev.Tokens(output=8000, written=written, cached=CONTEXT - written)
                week.report(name, None, int(week.week_pct), usd=0.2 * requests, tokens=tokens)
                week.step(ev.End(week._callers[name])) if taken[name] == steps else week.ask(
                    name, context_tokens=CONTEXT
                )
    return list(taken.values())


def test_a_few_agents_are_woken_to_finish_rather_than_all_to_take_a_step():
    taken = a_days_share_for_sleepers()
    assert taken.count(4) >= 3 and sum(0 < each < 4 for each in taken) <= 2
    assert taken == sorted(taken, reverse=True)  # the longest waiters
