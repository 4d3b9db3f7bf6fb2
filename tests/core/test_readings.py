"""Many sessions' readings become one true figure."""

import pytest

from paced.core.effects import Sampled
from tests.core.desk import HEADLESS, START, Desk, R, W


@pytest.fixture
def desk():
    return Desk()


def test_a_timestamp_in_the_percentage_drops_that_window_alone(desk):
    desk.respond("A", 1800000000, 20)
    assert (desk.used(), desk.used("seven_day")) == (None, 20)


def test_float_noise_is_removed_so_that_a_threshold_fires():
    desk = Desk(soft_pct=57)
    desk.respond("A", 14.000000000000002)
    assert desk.used() == 14
    desk.respond("A", 56.99999999999999)
    assert desk.used() == 57
    assert "soft threshold" in desk.call("verdict")["text"]


def test_an_omitted_window_stays_and_ages(desk):
    desk.respond("B", week=20)
    assert desk.used() is None
    desk.respond("A", 60, 20)
    desk.now += 99
    desk.respond("B", week=21)
    assert (
        desk.policy()["windows"]["five_hour"] | {"used_pct": 60, "age_s": 100}
        == desk.policy()["windows"]["five_hour"]
    )


@pytest.mark.parametrize("limits", [{}, {"limits": None}])
def test_no_rate_limits_is_unknown_and_never_zero(desk, limits):
    lines = [desk.respond("A", **limits) for _ in range(20)]
    assert not any("%" in line for line in lines)
    assert (desk.policy()["windows"], desk.policy()["usage_available"]) == ({}, False)
    assert desk.call("verdict")["verdict"] == "NO-DATA"
    assert desk.call("hook", payload={"session_id": "A", "hook_event_name": "PreToolUse"})["output"] is None


def test_just_over_100_is_full_with_no_negative_headroom(desk):
    desk.respond("A", 99)
    desk.respond("A", 102)
    assert (desk.used(), desk.policy()["remaining_pct"]) == (100, 0)


@pytest.mark.parametrize("bad", [-1, 200.5, "40", None, True, [], {}])
def test_a_bad_percentage_never_erases_a_good_one(desk, bad):
    desk.respond("A", 40)
    desk.respond("A", (bad, R))
    assert desk.used(session="A") == 40


def test_one_percent_is_not_taken_for_a_fraction(desk):
    for used in (0, 1, 2):
        desk.respond("A", used)
        assert desk.used() == used


@pytest.mark.parametrize(
    "reset", ["2027-01-15T10:00:00Z", "2027-01-15T19:00:00+09:00", R * 1000, str(int(R))]
)
def test_a_reset_time_is_understood_as_text_or_milliseconds(desk, reset):
    desk.respond("A", (40, reset))
    assert desk.policy()["windows"]["five_hour"]["resets_at"] == R


@pytest.mark.parametrize("reset", ["soon", None, -5, START + 30 * 86400, START - 1])
def test_a_window_with_an_impossible_reset_is_dropped(desk, reset):
    desk.respond("A", (40, reset), 20)
    assert (desk.used(), desk.used("seven_day")) == (None, 20)


def test_a_reset_that_looks_far_off_on_a_lagging_clock_is_kept(desk):
    desk.respond("A", (40, START + 8 * 3600))
    assert desk.used() == 40


def test_a_wobbling_reset_is_one_window_and_one_warning(desk):
    told = [desk.work("A", reading, env={})["context"] for reading in ((86, R), (86, R + 0.4), (87, R + 600))]
    assert [bool(text) for text in told] == [True, False, False]
    assert (desk.used(), desk.resets()) == (87, [])


def test_a_passing_zero_is_no_reset(desk):
    seen = []
    for used in (70, 0, 71, 0, 72):
        desk.respond("A", used)
        seen.append(desk.used())
    assert (seen, desk.resets()) == ([70, 70, 71, 71, 72], [])


def test_an_idle_sessions_repeats_add_no_sample_and_do_not_refresh_the_age(desk):
    desk.respond("A", 20)
    for used in (45, 46):
        desk.respond("B", used)
        samples = sum(isinstance(each, Sampled) for each in desk.effects)
        for _ in range(5):
            line = desk.push("A", 20)
        assert f"{used}%" in line
        assert sum(isinstance(each, Sampled) for each in desk.effects) == samples
        assert desk.policy()["windows"]["five_hour"]["age_s"] == 5


def test_a_real_drop_is_accepted_once_and_an_idle_session_cannot_undo_it(desk):
    desk.respond("A", week=60)
    for used in (2, 2, 3):
        desk.push("B", week=used, spend=0.1)
    assert desk.used("seven_day") == 3
    for _ in range(720):
        desk.now += 4
        desk.push("A", week=60)
    desk.push("A after /clear", week=60)
    assert desk.used("seven_day") == 3
    assert [each.cause for each in desk.resets()] == ["drop"]
    assert [pct for _, pct in next(iter(desk.state.accounts.values())).windows["seven_day"].samples] == [3]


def test_slow_responses_begun_before_the_high_reading_are_no_drop(desk):
    for session in "ABC":
        desk.respond(session, 40)
    desk.respond("C", 60)
    desk.respond("A", 41)
    desk.respond("B", 42)
    assert desk.used() == 60


def test_a_slow_response_from_before_a_drop_does_not_undo_it(desk):
    desk.respond("A", 60)
    desk.push("B")
    desk.respond("B", 2)
    desk.respond("B", 2)
    desk.respond("A", 61)
    assert desk.used() == 2


def test_readings_a_point_lower_are_no_drop(desk):
    for used in (40, 39, 39, 39):
        desk.respond("A", used)
    assert (desk.used(), desk.resets()) == (40, [])


def test_a_first_push_can_start_or_raise_a_window_but_not_lower_it(desk):
    for session, used, expected in (
        ("A", 30, 30),
        ("B", 50, 50),
        ("C", 5, 50),
        ("D", 5, 50),
        ("E", (5, R + 9000), 50),
    ):
        desk.push(session, used, spend=1)
        assert desk.used() == expected


def test_a_429_fills_the_window_though_the_cost_stands_still(desk):
    desk.respond("A", 97)
    desk.push("A", 100)
    assert desk.used() == 100


def test_a_window_past_its_reset_is_over_whoever_repeats_it(desk):
    desk.respond("A", 100, 30)
    desk.now = R
    desk.push("A", 100, 30)
    desk.push("B", 100, 30)
    assert list(desk.policy()["windows"]) == ["seven_day"]
    assert desk.call("verdict")["verdict"] == "GO"
    assert [each.cause for each in desk.resets()] == ["clock"]


def test_a_new_plans_window_is_adopted_and_the_learned_rate_forgotten(desk):
    for used in range(90, 101):
        desk.work("A", used, env={})
    assert desk.call("status")["rates"]["five_hour_pct_per_usd"]
    desk.work("A", (0, R + 3 * 3600), env={})
    assert (desk.used(), desk.policy()["windows"]["five_hour"]["resets_at"]) == (0, R + 3 * 3600)
    assert desk.call("status")["rates"]["five_hour_pct_per_usd"] is None


def test_a_refusal_below_100_marks_the_session_and_leaves_the_meter(desk):
    desk.respond("A", 90)
    desk.call("hook", payload={"session_id": "A", "hook_event_name": "StopFailure", "error": "rate_limit"})
    assert (desk.session("A")["state"], desk.used()) == ("stopped", 90)
    assert desk.session("A")["hold"]["until_at"] is None  # no promise that the reset will help
    desk.respond("A", 90)
    assert desk.session("A")["state"] == "working"


def test_one_refused_model_holds_nobody_else_and_new_keys_are_tolerated(desk):
    limits = {
        "five_hour": {"used_percentage": 5, "resets_at": R},
        "spend_limit": {"used_percentage": 140, "resets_at": W},
    }
    desk.respond("A", limits=limits | {"novel": 7})
    desk.call("hook", payload={"session_id": "A", "hook_event_name": "StopFailure", "error": "rate_limit"})
    assert list(desk.policy()["windows"]) == ["five_hour"]
    assert desk.ask("B")["action"] == "go"


def test_a_per_model_window_in_a_payload_restricts_the_policy(desk):
    desk.respond("A", limits={"seven_day_opus": {"used_percentage": 95, "resets_at": W}})
    assert (desk.policy()["most_restrictive"], desk.policy()["mode"]) == ("model_weekly", "critical")


def test_a_rise_across_a_silence_is_not_learned_as_the_reporters(desk):
    desk.respond("A", 10)
    desk.now += 3600
    assert (
        desk.policy()["windows"]["five_hour"] | {"age_s": 3600, "stale": True}
        == desk.policy()["windows"]["five_hour"]
    )
    desk.push("A", 10)
    desk.respond("A", 70)
    assert desk.used() == 70
    assert [each for each in desk.effects if isinstance(each, Sampled)][-1].spent_pct["A"] < 1
    assert desk.session("A")["spent_pct"] is None


def test_tool_hooks_without_pushes_count_as_work(desk):
    desk.respond("A", 70)
    for _ in range(25):
        desk.now += 60
        desk.call("hook", payload={"session_id": "A", "hook_event_name": "PreToolUse"})
    assert desk.session("A")["state"] == "working"


def test_a_login_to_another_account_is_followed_and_kept_apart(desk):
    desk.respond("A", 50, 80)
    desk.respond("B", 50, 80)
    desk.respond("A", (5, R - 3600), (10, W - 3 * 86400))
    desk.push("B", 50, 80)
    assert [desk.used("seven_day", session) for session in ("A", "B", None, "new")] == [10, 80, 10, 10]
    assert (len(desk.call("status")["accounts"]), desk.resets()) == (2, [])
    desk.respond("A", 51, 81)
    assert [desk.used("seven_day", session) for session in ("A", "B", None)] == [81, 81, 81]


def test_config_directories_are_separate_accounts_unless_named_alike(desk):
    home, work, third = {}, {"CLAUDE_CONFIG_DIR": "/home/u/.work"}, {"CLAUDE_CONFIG_DIR": "/elsewhere"}
    desk.respond("A", 10, 30, env=home)
    desk.respond("B", 80, 30, env=work | {"PACED_ACCOUNT": "team"})
    assert [desk.used(env=env) for env in (home, work, third)] == [10, 80, None]
    assert desk.used(env={"CLAUDE_CONFIG_DIR": "~/.claude/"}) == 10
    desk.respond("C", 82, 30, env=third | {"PACED_ACCOUNT": "team"})
    assert [desk.used(env=env) for env in (home, work, third)] == [10, 82, 82]


@pytest.mark.parametrize("variable", ["CLAUDE_CODE_USE_BEDROCK", "ANTHROPIC_API_KEY"])
def test_a_session_with_its_own_provider_is_not_paced_until_it_reports_a_window(desk, variable):
    desk.respond("A", 95)
    env = HEADLESS | {variable: "1"}
    assert desk.ask("B", env=env)["action"] == "go"
    assert desk.used(session="B") is None
    desk.report("B", 95, env=env)
    assert desk.ask("B", env=env)["action"] == "wait"


def test_a_new_response_with_no_windows_is_outside_but_a_resumed_sessions_cost_is_not(desk):
    desk.respond("A", 95, env={"CLAUDE_PID": "7"})
    desk.push("A", spend=2, env={"CLAUDE_PID": "8"})
    desk.push("resumed", spend=3)
    desk.push("resumed")
    desk.respond("keyed")
    assert [desk.used(session=session) for session in ("A", "resumed", "keyed")] == [95, 95, None]


def test_work_that_goes_on_past_the_limit_is_named_and_stopping_is_a_setting():
    for hold_on_credits, action in ((False, "go"), (True, "wait")):
        desk = Desk(hold_on_credits=hold_on_credits)
        desk.respond("A", 100)
        assert not desk.session("A")["on_credits"]
        desk.respond("A", 100)
        assert desk.session("A")["on_credits"]
        assert desk.ask("A", env={})["action"] == action
