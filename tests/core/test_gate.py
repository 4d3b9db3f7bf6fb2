"""The gate's promises, on the core alone."""

import pytest

from paced.core import events as ev
from paced.core import machine, sessions, windows
from paced.core.effects import HoldBegan, HoldEnded, Stopped, Wake, WindowReset
from paced.core.gate import advice, turns
from paced.core.state import Hold, Moment
from tests.core.gate_world import HOUR, START, Gate, R, W

PATIENT = {"max_wait_s": 8 * 24 * HOUR}


def at(five_hour, week=20, **config):
    gate = Gate(**config)
    gate.climb(five_hour, week)
    return gate


def count(gate, kind):
    return sum(isinstance(each, kind) for each in gate.effects)


# Priorities


@pytest.mark.parametrize(
    ("five_hour", "week", "hold"),
    [
        (88, 20, None),
        (50, 88, None),
        (90, 20, Hold("reserve", "five_hour", 90, R)),
        (50, 90, Hold("reserve", "seven_day", 90, W)),
        (95, 95, Hold("reserve", "seven_day", 95, W)),
        (100, 20, Hold("limit", "five_hour", 100, R)),
    ],
)
def test_background_work_is_held_at_either_reserve_until_the_later_reset(five_hour, week, hold):
    gate = at(five_hour, week, reserve_pct=10, **PATIENT)
    gate.ask("a")
    assert gate.admission.hold == hold


@pytest.mark.parametrize(("five_hour", "week"), [(99, 20), (50, 99), (100, 100)])
def test_foreground_work_is_never_held(five_hour, week):
    gate = at(five_hour, week, **PATIENT)
    gate.join("me", terminal=True)
    assert gate.ask("a") != "go"
    assert gate.ask_all("me", "me/1", "me/2") == ["go"] * 3


def test_a_terminal_left_alone_becomes_background():
    gate = at(92)
    gate.join("me", terminal=True)
    gate.work("me", 92, 20)
    gate.wait(19 * 60)
    gate.work("me", 92, 20)
    gate.wait(2 * 60)
    assert gate.ask("me") == "reserve"


def test_the_reserve_is_kept_even_seconds_before_the_reset():
    gate = at(90)
    gate.now = R - 5
    assert gate.ask("a") == "reserve"


def test_a_sessions_own_reserve_moves_its_line_alone():
    gate = at(75)
    gate.join("careful", reserve_pct=30)
    assert gate.ask_all("careful", "a") == ["reserve", "go"]


def test_idle_work_behind_the_pace_line_still_keeps_the_reserve():
    gate = at(90, week=10)
    gate.join("idler", priority="idle")
    assert gate.ask("idler") == "reserve"


# What fits


def test_requests_that_ask_together_are_counted_together():
    gate = at(83)
    for number, name in enumerate("abcdefghijklmnop", 1):
        gate.work(name, 83 + number // 4, 20)
    answers = gate.ask_all(*"abcdefghijklmnop")
    assert 4 <= answers.count("go") <= 11  # three points, at a quarter each and a margin
    assert set(answers) == {"go", "queue"}
    assert count(gate, HoldBegan) == 0


def test_spend_that_no_reading_shows_yet_is_counted():
    gate = at(88)
    gate.work("a", 88, 20, usd=1.0)
    assert gate.ask("b") == "reserve"


def test_a_lost_report_is_made_good_by_the_next_ask():
    gate = at(88)
    assert gate.ask("a") == "go"
    gate.lose_report("a", usd=1.0)
    assert gate.ask("a") == "reserve"
    assert gate.flying() == []


def test_a_hold_is_announced_once_and_ends_by_itself_at_the_reset():
    gate = at(90)
    assert gate.ask("a") == "reserve"
    gate.wait(R - gate.now - 1)
    assert (gate.flying(), count(gate, HoldBegan), count(gate, HoldEnded)) == ([], 1, 0)
    gate.woken()
    gate.now = R
    gate.step(ev.Tick())
    assert (gate.woken(), gate.ask("a"), count(gate, HoldEnded)) == ({"a"}, "go", 1)


def test_a_request_that_asks_an_instant_after_the_reset_goes():
    gate = at(90, max_wait_s=3 * HOUR)
    gate.now = R - 0.1
    assert gate.ask("a") == "reserve"
    gate.now = R + 0.1
    assert gate.ask("a") == "go"


def test_hooks_are_gated_on_other_sessions_readings_and_their_grants_expire():
    gate = at(88)
    assert [gate.ask(name, route="hook") for name in "abcde"].count("go") in (2, 3, 4)
    gate.work("teacher", 90, 20)
    gate.wait(61)
    assert (gate.flying(), gate.ask("e", route="hook")) == ([], "reserve")


def test_accounts_do_not_hold_each_other():
    gate = at(95)
    gate.join("other", directory="work")
    assert gate.ask_all("a", "other") == ["reserve", "go"]


# Wrong estimates


def run_until_held(gate, name, level_pct, each_pct=0.25):
    while gate.ask(name) == "go":
        gate.report(name, int(level_pct), 20)
        level_pct += each_pct
    return level_pct


def test_one_very_dear_request_does_not_hold_its_agent_far_below_the_line():
    gate = at(70)
    gate.work("a", 70, 20, usd=4.8)
    assert 88 <= run_until_held(gate, "a", 82) <= 90


def test_dollars_that_cost_few_points_do_not_hold_work_for_good():
    gate = at(40)
    gate.work("a", 40, 20, usd=50)
    assert 88 <= run_until_held(gate, "a", 41) <= 90


@pytest.mark.parametrize(
    "readings", [(10, 70), (10, 10, 35, 60), (10, 10, 30, 50, 50, 70), (10, 14, 14, 18, 18, 82)]
)
def test_leaps_from_another_device_do_not_hold_work_far_below_the_line(readings):
    gate = Gate()
    for reading in readings:
        gate.work("a", reading, 20)
    assert 87 <= run_until_held(gate, "a", readings[-1]) <= 90


@pytest.mark.parametrize("each_pct", [1, 2, 3, 5, 9])
@pytest.mark.parametrize("from_pct", [40, 41, 42, 43])
def test_requests_that_really_are_dear_stop_short_of_the_line(each_pct, from_pct):
    assert 89 - 3 * each_pct <= run_until_held(Gate(), "a", from_pct, each_pct) <= 90


def test_an_estimate_is_not_tested_for_ever_by_requests_that_bring_no_reading():
    gate = at(80)
    gate.work("a", 80, 20, usd=5)
    gate.work("a")
    assert gate.ask("a") == "reserve"


# Order


def order_of_turns(gate, *names):
    """Queue these behind a foreground request that takes up all the room, and see in which order they go."""
    gate.ask("teacher/big", context_tokens=9_000_000)
    assert set(gate.ask_all(*names)) == {"queue"}
    gate.woken()
    gate.report("teacher/big", 30, 20)
    return [each.ticket.removesuffix("/main") for each in gate.effects if isinstance(each, Wake)]


def test_waiting_is_ordered_by_priority_and_then_by_who_has_spent_least():
    gate = at(30)
    gate.join("idler", priority="idle")
    for name, requests_made in (("rich", 3), ("poor", 1), ("middling", 2)):
        for _ in range(requests_made):
            gate.work(name, 30, 20)
    assert order_of_turns(gate, "idler", "rich", "middling", "poor") == ["poor", "middling", "rich", "idler"]


def test_many_subagents_earn_a_session_no_more_turns():
    gate = at(30)
    gate.work("many", 30, 20)
    gate.work("one", 30, 20, usd=0.15)
    assert order_of_turns(gate, "many/1", "many/2", "many/3", "one") == ["many/1", "one", "many/2", "many/3"]


def test_a_request_whose_cache_is_about_to_expire_goes_first():
    gate = at(30)
    gate.work("cooling", 30, 20)
    gate.wait(250)
    assert order_of_turns(gate, "fresh", "cooling") == ["cooling", "fresh"]


def test_after_a_reset_the_longest_waiter_goes_first_whatever_its_session_has_spent():
    gate = at(80)
    gate.work("rich", 80, 20, usd=1)
    gate.work("teacher", 90, 20)
    for name in ("rich", *THIRTY):
        gate.now += 1
        gate.ask(name, context_tokens=800_000)
    gate.wait(R - gate.now)
    went = gate.flying()
    assert went == sorted(["rich", *THIRTY][: len(went)]) and 1 <= len(went) < 10


def test_a_request_that_loses_its_turn_after_a_reset_waits_for_the_next_and_is_not_stopped():
    gate = at(90)
    for name in THIRTY:
        gate.ask(name, context_tokens=800_000)
    gate.wait(R - gate.now)
    gate.five_hour_resets_at = R + 5 * HOUR
    for name in gate.flying():
        gate.report(name, 90, 20)
    assert gate.ask(THIRTY[-1], context_tokens=800_000) == "reserve" and count(gate, Stopped) == 0


def test_a_dear_request_in_the_queue_is_not_starved_by_cheap_ones():
    gate = at(82)
    assert gate.ask_all("a", "b", "c", "d") == ["go"] * 4
    assert gate.ask("dear", context_tokens=260_000) == "queue"
    assert gate.ask("cheap") == "queue"
    for name in "abcd":
        gate.report(name, 82, 20, usd=0.01)
    assert "dear" in gate.flying()


def test_a_request_that_cannot_fit_keeps_nobody_waiting():
    gate = at(85)
    assert gate.ask("dear", context_tokens=500_000) == "reserve"
    assert gate.ask("cheap") == "go"


def test_a_cold_request_is_priced_in_full_however_dear_it_is():
    gate = at(76)
    assert gate.ask("a", context_tokens=1_200_000) == "reserve"  # about 16 points
    assert gate.admission.hold.short_of == "request"


def test_a_request_too_big_for_any_window_goes_alone_in_a_fresh_one():
    gate = at(40)
    assert gate.ask("huge", context_tokens=9_000_000) == "reserve"
    gate.work("teacher", 90, 20)
    gate.ask("small")
    gate.wait(R - gate.now)
    assert gate.flying() == ["huge"]


# Starting

THIRTY = [f"s{number}" for number in range(30)]


def test_knowing_nothing_a_fleet_starts_a_few_requests_at_a_time():
    gate = Gate()
    assert gate.ask_all(*THIRTY).count("go") == 3
    waits_s = []
    for second in range(1, 60):
        gate.wait(1)
        waits_s += [second] * (len(gate.flying()) - 3 - len(waits_s))
    assert len(waits_s) == 27 and max(waits_s) < 30


def test_a_wait_of_ten_seconds_says_why():
    gate = Gate()
    gate.ask_all(*THIRTY)
    assert not gate.admission.is_long
    for _ in range(10):
        gate.wait(1)
    assert THIRTY[-1] in gate.woken() and gate.admission.is_long


def test_a_first_reading_past_the_line_stops_the_rest():
    gate = Gate()
    gate.ask_all(*"abcdef")
    gate.report("a", 93, 20)
    assert gate.ask_all(*"aef") == ["reserve"] * 3


def test_far_from_the_line_nothing_queues():
    assert set(at(30).ask_all(*THIRTY)) == {"go"}


def test_after_a_reset_nothing_queues():
    gate = at(90)
    gate.now = R - 1
    gate.work("teacher", 90, 20)
    assert set(gate.ask_all(*THIRTY)) == {"reserve"}
    gate.wait(1)
    assert len(gate.flying()) == 30


def test_a_model_that_has_not_been_seen_starts_slowly():
    gate = at(70)
    assert 2 <= [gate.ask(name, model="new") for name in THIRTY].count("go") <= 9


@pytest.mark.parametrize("agents", [THIRTY, [f"boss/{name}" for name in THIRTY]], ids=["runs", "subagents"])
def test_dear_agents_that_follow_cheap_ones_on_a_known_model_land_at_the_line(agents):
    gate, sent = at(70), 0
    while "go" in gate.ask_all(*agents):
        agent = next(name for name in agents if name in gate.collected)
        gate.report(agent, 70 + sent, 20, usd=0.4)  # a point
        sent += 1
    assert 86 <= 70 + sent <= 91


def test_agents_that_have_shown_themselves_cheap_do_not_queue():
    gate = at(62)
    for number, name in enumerate(THIRTY):
        gate.work(name, 62 + number // 4, 20)
    assert set(gate.ask_all(*THIRTY)) == {"go"}


def test_with_only_a_week_a_new_fleet_allows_for_a_small_allowance():
    gate = Gate(week_plan=False)
    gate.work("first", None, 80)
    assert 5 <= gate.ask_all(*THIRTY).count("go") <= 15


def test_a_new_kind_of_window_is_one_row(monkeypatch):
    monkeypatch.setitem(
        windows.KINDS, "daily", windows.Kind(86400, "daily", "1d", "1d", "daily", 0.4, 2.0, (90, 98))
    )
    monkeypatch.setitem(windows.LENGTH_S, "daily", 86400)
    gate = Gate()
    gate.ask("a")
    gate.step(
        ev.Report(gate.join("a"), request="0", readings={"daily": windows.Reading(95, R)}, has_windows=True)
    )
    assert (gate.ask("b"), gate.admission.hold.window) == ("reserve", "daily")


# The prompt cache


@pytest.mark.parametrize(
    ("pause_s", "ttl_s", "answer"), [(200, 300, "go"), (400, 300, "reserve"), (400, 3600, "go")]
)
def test_a_cold_cache_counts_in_the_estimate(pause_s, ttl_s, answer):
    gate = at(85)
    gate.work("a", 85, 20, context=400_000)
    gate.wait(pause_s)
    assert gate.ask("a", cache_ttl_s=ttl_s) == answer


def test_a_cache_that_could_be_lost_must_not_be_able_to_reach_the_limit():
    gate = at(80)
    gate.work("a", 80, 20, context=1_600_000)
    assert gate.ask("a") == "reserve"


def test_dear_resumes_after_a_reset_go_only_as_far_as_they_fit():
    gate = at(80)
    gate.work("teacher", 90, 20)
    for name in THIRTY:
        gate.ask(name, context_tokens=800_000)  # about 11 points
    gate.wait(R - gate.now)
    assert 4 <= len(gate.flying()) <= 8


# Stops


def test_a_headless_run_stops_at_once_where_it_would_wait_for_the_week():
    gate = at(50, week=90, reserve_pct=10)
    gate.join("terminal", terminal=True, priority="background")
    assert gate.ask_all("terminal", "a/1", "a") == ["reserve", "stop", "stop"]
    assert gate.admission.hold == Hold("reserve", "seven_day", 90, W)
    assert count(gate, Stopped) == 1


@pytest.mark.parametrize(("max_wait_s", "answer"), [(0, "stop"), (HOUR, "stop"), (2 * HOUR, "reserve")])
def test_a_sessions_own_max_wait_decides_between_a_hold_and_a_stop(max_wait_s, answer):
    gate = at(90)
    gate.join("a", max_wait_s=max_wait_s)
    assert gate.ask("a") == answer


def test_a_run_is_not_stopped_on_an_estimate_while_a_reading_is_on_its_way():
    gate = at(87, max_wait_s=0)
    assert gate.ask_all("a", "b") == ["go", "go"]
    gate.report("a", 87, 20, usd=1.5)
    assert gate.ask("c") == "queue"


# Probes and drops


def held_for_the_week(*names, context=0):
    gate = at(50, week=96, reserve_pct=10, **PATIENT)
    for name in names:
        assert gate.ask(name, context_tokens=context) == "reserve"
    return gate


def probe_hours(gate):
    hours, began_at = [], gate.now
    while gate.now < began_at + 95 * HOUR:
        gate.wait(600, stride_s=600)
        for name in gate.flying():
            hours.append(round((gate.now - began_at) / HOUR))
            gate.report(name, week=96)
            gate.ask(name)
    return hours


def test_a_weekly_hold_sends_a_probe_after_five_hours_and_backs_off():
    assert probe_hours(held_for_the_week("a", "b")) == [5, 16, 37, 79]


def test_probes_spend_at_most_a_point_in_a_window():
    gate = Gate(**PATIENT)
    gate.join("teacher", priority="foreground")
    for number in range(41):  # a request is 0.4 of a weekly point
        gate.work("teacher", 10 + number, 80 + int(0.4 * number))
    gate.ask("a")
    assert 1 <= len(probe_hours(gate)) <= 2


def test_a_probe_that_finds_the_week_cleared_frees_everyone():
    gate = held_for_the_week("a", "b", "c")
    gate.wait(5.3 * HOUR)
    for _ in range(2):  # one low reading could be a glitch
        (probe,) = gate.flying()
        gate.report(probe, week=2)
        gate.ask(probe)
        gate.wait(1)
    assert gate.flying()
    assert all(session.hold is None for session in gate.state.sessions.values())


def test_runs_that_meet_a_stale_weekly_reading_wait_for_the_probe_before_they_stop():
    gate = at(50, week=96)
    gate.wait(6 * HOUR)
    assert gate.ask_all("a", "b", "c") == ["go", "queue", "queue"]
    for _ in range(2):
        gate.wait(10)
        gate.report(gate.flying()[0], week=2)
    assert gate.flying()
    assert count(gate, Stopped) == 0


def test_runs_stop_once_the_probe_confirms_the_week():
    gate = at(50, week=96)
    gate.wait(6 * HOUR)
    gate.ask_all("a", "b")
    gate.report("a", week=96)
    assert gate.ask_all("a", "b") == ["stop", "stop"]


def test_a_confirmed_drop_lifts_a_hold_at_once():
    gate = at(95)
    assert gate.ask("a") == "reserve"
    gate.work("teacher", 2, 20)
    gate.work("teacher", 2, 20)
    assert gate.flying() == ["a"]


def test_a_passing_zero_costs_one_request_and_lifts_no_hold():
    gate = at(95)
    gate.ask_all("a", "b")
    gate.work("teacher", 0, 20)
    gate.wait(1)
    assert gate.flying() == ["a"]
    gate.report("a", 95, 20)
    gate.wait(60)
    assert (gate.ask_all("a", "b"), count(gate, WindowReset)) == (["reserve", "reserve"], 0)


def test_held_siblings_follow_a_login_to_another_account():
    gate = at(80)
    gate.work("a", 95, 20)
    assert gate.ask("a") == "reserve"
    gate.five_hour_resets_at, gate.week_resets_at = R + HOUR, W - 72 * HOUR
    gate.work("teacher", 5, 10)
    assert gate.flying() == ["a"]


def test_a_new_plans_window_lifts_the_hold():
    gate = at(100)
    assert gate.ask("a") == "limit"
    gate.five_hour_resets_at = R + 3 * HOUR
    gate.work("teacher", 0, 20)
    assert gate.flying() == ["a"]


# Refusals


def test_a_429_at_the_limit_is_sent_again_after_the_reset():
    gate = at(50)
    gate.ask("a/1")
    assert gate.report("a/1", 100, 20, refused=True).retry
    assert gate.ask("a/1") == "limit"
    gate.wait(R - gate.now)
    assert gate.flying() == ["a/1"]


def test_a_429_below_the_limit_is_retried_briefly_and_then_given_up():
    gate = at(60)
    gate.ask("a")
    waits_s = []
    while gate.report("a", 60, 20, refused=True).retry:
        assert gate.ask("a") == "retry"
        waits_s.append(gate.admission.hold.until_at - gate.now)
        gate.wait(waits_s[-1] + 1)
        assert gate.flying() == ["a"]
    assert waits_s == [5, 30]
    assert count(gate, Stopped) == 1


def test_one_sessions_429_holds_no_other_and_leaves_the_meter_alone():
    gate = at(60)
    gate.ask("a")
    gate.report("a", 60, 20, refused=True)
    assert gate.ask_all("a", "b") == ["retry", "go"]
    assert [each.windows["five_hour"].used_pct for each in gate.state.accounts.values()] == [60]


def test_a_terminals_main_thread_is_left_to_auto_continue_but_its_subagents_are_not():
    gate = at(99)
    gate.join("me", terminal=True)
    gate.ask_all("me", "me/1")
    assert [gate.report(name, 100, 20, refused=True).retry for name in ("me", "me/1")] == [False, True]


@pytest.mark.parametrize(("hold_on_credits", "answer"), [(False, "go"), (True, "limit")])
def test_paid_credits_are_announced_and_stopping_them_is_a_setting(hold_on_credits, answer):
    gate = at(99, hold_on_credits=hold_on_credits)
    gate.ask_all("teacher/1", "teacher/2")
    assert [gate.report(name, 100, 20).began_credits for name in ("teacher/1", "teacher/2")] == [False, True]
    assert gate.ask("teacher") == answer


# Expiry and repeats


def test_asking_twice_takes_one_place():
    gate = at(50)
    assert gate.ask_all("a", "a") == ["go", "go"]
    assert gate.flying() == ["a"]


def test_reporting_twice_counts_once():
    gate = at(50)
    gate.work("a", 50, 20)
    (account,) = gate.state.accounts.values()
    before = (account.spending.load, account.spending.requests)
    gate.step(gate.last_report)
    assert (account.spending.load, account.spending.requests) == before


def crowd(gate):
    """Twenty requests go and are never reported, and one more has to queue."""
    for number in range(100):
        if gate.ask(f"s{number}") == "queue":
            return f"s{number}"


def test_requests_whose_process_has_died_give_their_room_back_at_once():
    gate = at(86)
    gate.join("s0", pid=7)
    last = crowd(gate)
    gate.step(ev.Watched("s0", 7, died=True))
    assert last in gate.flying()


@pytest.mark.parametrize("is_watched", [False, True])
def test_a_long_request_counts_whether_or_not_its_process_can_be_seen(is_watched):
    gate = at(80)
    gate.join("slow", pid=7)
    assert gate.ask("slow", context_tokens=600_000) == "go"
    if is_watched:
        gate.step(ev.Watched("slow", 7))
    assert gate.ask("next", context_tokens=300_000) == "queue"
    gate.wait(600)
    assert gate.flying() == ["slow"]
    gate.wait(325)
    assert gate.flying() == ["next"]


def test_a_waiter_that_stops_asking_is_forgotten_with_its_hold():
    gate = at(90)
    gate.ask("a")
    for _ in range(12):
        gate.now += 5
        gate.step(ev.Tick())
    assert (gate.state.waiting, count(gate, HoldEnded)) == ({}, 1)


def test_a_grant_that_nobody_collects_is_taken_back():
    gate = at(86)
    last = crowd(gate)
    gate.step(ev.Withdraw(gate.join("s0")))
    assert last in gate.flying()
    gate.now += 11
    gate.step(ev.Tick())
    assert last not in gate.flying()


def test_a_poll_that_changes_nothing_has_nothing_to_save():
    gate = at(95, week=96, **PATIENT)
    gate.ask("a")
    gate.wait(60)
    poll = ev.Admit(gate.join("a"), request=gate.state.waiting["a/main"].request, cost_usd=0.0, model="m")
    for _ in range(80):
        gate.now += 20
        assert not any(
            machine.step(gate.state, each, gate.config, gate.now).changed for each in (poll, ev.Tick())
        )


def test_held_requests_are_not_judged_again_when_others_ask_or_report(monkeypatch):
    gate, judged = at(92), []
    gate.ask_all(*THIRTY)
    judge = turns.rules.judge
    monkeypatch.setattr(turns.rules, "judge", lambda view: judged.append(view.ticket.session) or judge(view))
    gate.work("teacher", 92, 20)
    gate.ask("late")
    assert judged == ["teacher", "late"]


def test_a_hold_outlives_a_daemon_that_lost_its_state():
    gate = Gate()
    assert gate.ask("a", held_until_at=R) == "reserve"
    gate.wait(R - START)
    assert gate.flying() == ["a"]


@pytest.mark.parametrize(("module", "limit"), [(turns, "MAX_WAITERS"), (sessions, "MAX_SESSIONS")])
def test_past_a_limit_background_work_waits_and_foreground_work_goes(monkeypatch, module, limit):
    gate = at(95)
    gate.ask_all("a", "b", "c")
    monkeypatch.setattr(module, limit, 3)
    assert gate.ask_all("d", "teacher") == ["queue", "go"]


# Clocks


def test_after_a_suspend_past_the_reset_work_goes_on_and_is_not_stopped():
    gate = at(90)
    gate.ask_all("a", "b")
    gate.now += 8 * HOUR
    assert gate.ask_all("a", "b") == ["go", "go"]


def test_a_clock_that_steps_back_neither_lifts_a_hold_nor_turns_it_into_a_stop():
    gate = at(90)
    gate.ask("a")
    gate.now -= 5 * HOUR
    assert gate.ask("a") == "reserve"
    gate.now = R
    assert gate.ask("a") == "go"


def test_a_clock_that_steps_back_does_not_prolong_a_grant_or_a_retry():
    gate = Gate()
    gate.ask("a")
    gate.report("a", 50, 20, refused=True)
    assert gate.ask("lost") == "go"
    gate.now -= 3 * HOUR
    assert gate.ask("a") == "go"
    assert gate.flying() == ["a"]


def test_late_readings_do_not_pass_for_a_drop_when_the_clock_steps_back():
    gate = at(70)
    gate.ask_all("a", "b")
    gate.work("teacher", 80, 20)
    gate.now -= 100
    gate.report("a", 70, 20)
    gate.report("b", 70, 20)
    assert count(gate, WindowReset) == 0


def test_a_clock_that_jumps_ahead_and_is_put_right_brings_the_hold_back():
    gate = at(90)
    gate.now += 3 * HOUR
    gate.step(ev.Tick())
    gate.now -= 3 * HOUR
    assert gate.ask("a") == "reserve"


def test_an_agent_is_calm_only_far_from_the_line_and_while_nobody_queues():
    def is_calm(gate):
        return advice.survey(Moment(gate.state, gate.config, gate.now), gate.state.sessions["a"], ev.MAIN)[1]

    roomy, near = at(30), at(82)
    roomy.work("a", 30, 20)
    near.work("a", 82, 20)
    assert is_calm(roomy)
    assert not is_calm(near)
    roomy.ask("teacher/big", context_tokens=9_000_000)
    assert roomy.ask("b") == "queue"
    assert not is_calm(roomy)
