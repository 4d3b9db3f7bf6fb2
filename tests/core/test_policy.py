"""The mode table, task sizes, stale readings and monitors."""

import pytest

from paced.claude import monitor
from paced.core.events import MonitorWrote
from paced.core.machine import step
from tests.core.desk import HEADLESS, Desk, R, W

RULES = ("exploration", "max_subagents", "validation", "broad_refactor", "checkpoint", "continuation_plan")
TABLE = {
    "healthy": ("normal", 4, "comprehensive", "yes", False, False),
    "moderate": ("focused", 2, "targeted + critical integration", "strong justification", False, False),
    "low": ("targeted", 1, "targeted", "no", True, False),
    "critical": ("current task only", 0, "essential only", "no", True, True),
}


def at(used, **more):
    desk = Desk()
    desk.push("A", used, **more)
    return desk


def write(desk, **content):
    step(desk.state, MonitorWrote(monitor.snapshot(content, desk.now, desk.now)), desk.config, desk.now)


@pytest.mark.parametrize(
    ("used", "mode"),
    [
        (0, "healthy"),
        (39.9, "healthy"),
        (40, "moderate"),
        (70, "moderate"),
        (70.1, "low"),
        (90, "low"),
        (90.1, "critical"),
    ],
)
def test_each_mode_has_its_range_and_its_rules(used, mode):
    answer = at(used).policy()
    assert (answer["mode"], tuple(answer[key] for key in RULES)) == (mode, TABLE[mode])


@pytest.mark.parametrize("size", ["large", "open-ended"])
def test_big_tasks_go_down_one_mode_but_never_into_critical(size):
    modes = [at(used).policy(task_size=size)["mode"] for used in (10, 50, 80, 95)]
    assert modes == ["moderate", "low", "low", "critical"]
    assert at(10).policy(task_size=size)["checkpoint"] == (size == "open-ended")


def test_a_small_task_is_validated_no_more_than_targeted():
    found = [at(used).policy(task_size="small")["validation"] for used in (10, 50, 80, 95)]
    assert found == ["targeted", "targeted", "targeted", "essential only"]


def test_with_no_signal_the_policy_starts_from_moderate():
    assert [Desk().policy(task_size=size)["mode"] for size in ("medium", "large")] == ["moderate", "low"]
    assert Desk().policy()["most_restrictive"] is None
    assert Desk().policy(context_left_pct=90)["mode"] == "healthy"


def test_only_the_asking_sessions_context_counts():
    desk = at(10, context_window={"used_percentage": 95})
    desk.push("B", 10, context_window={"used_percentage": None})
    assert (desk.policy("A")["most_restrictive"], desk.policy("A")["mode"]) == ("context", "critical")
    assert [desk.policy(session)["mode"] for session in ("B", None)] == ["healthy", "healthy"]
    assert desk.policy("A", context_left_pct=50)["mode"] == "moderate"


@pytest.mark.parametrize(("used", "mode"), [(5, "moderate"), (80, "low"), (95, "critical")])
def test_a_stale_reading_is_marked_and_can_only_make_the_policy_stricter(used, mode):
    desk = at(used)
    desk.now += 1801
    assert (desk.policy()["mode"], desk.policy()["windows"]["five_hour"]["stale"]) == (mode, True)
    assert not desk.policy(max_age_s=3600)["windows"]["five_hour"]["stale"]


def test_a_monitors_stale_or_out_of_range_value_is_ignored():
    desk = Desk()
    write(desk, short_window={"used_percentage": 102}, weekly={"remaining_percentage": 5})
    assert (desk.used(), desk.used("seven_day")) == (None, 95)
    desk.now += 1801
    assert (desk.policy()["mode"], desk.policy()["windows"]) == ("moderate", {})


def test_a_monitors_window_has_reset_only_if_the_reset_fell_after_it_wrote():
    desk = Desk()
    write(desk, five_hour={"used_percentage": 95, "resets_at": desk.now - 60})
    assert desk.used() == 95
    write(desk, five_hour={"used_percentage": 95, "resets_at": desk.now + 60})
    desk.now += 61
    assert desk.used() is None


def test_a_monitor_adds_to_the_sessions_figures_but_cannot_lower_them():
    desk = at(50, week=30)
    for theirs, expected in ((20, 50), (20, 50), (21, 50), (70, 70)):
        write(
            desk, five_hour={"used_percentage": theirs, "resets_at": R}, model_weekly={"used_percentage": 45}
        )
        assert (desk.used(), desk.used("model_weekly")) == (expected, 45)


def test_a_monitor_of_another_account_is_not_mixed_in():
    desk = at(10, week=30)
    write(
        desk,
        five_hour={"used_percentage": 95, "resets_at": R},
        weekly={"used_percentage": 9, "resets_at": W - 86400},
    )
    assert desk.used() == 10


def test_a_monitor_of_another_five_hour_window_is_not_mixed_in():
    desk = at(10, week=30)
    write(desk, five_hour={"used_percentage": 95, "resets_at": R - 3600})
    assert desk.used() == 10


def test_short_quota_is_shared_out_and_a_lone_caller_gets_the_tables_figure():
    desk, names = Desk(), list("ABCDEF")
    desk.respond("A", 89)
    assert desk.policy("A")["max_subagents"] == 1

    for used, total in ((10, 24), (83, 3)):
        desk = Desk()
        for name in names:
            desk.respond(name, used)
        answers = [desk.policy(name) for name in names]
        assert sum(answer["max_subagents"] for answer in answers) == total
        assert {answer["others_working"] for answer in answers} == {5}
        assert "5 other sessions working" in answers[0]["text"]


def test_a_job_that_the_runner_will_resume_is_not_told_to_stop():
    desk, env = Desk(), HEADLESS | {"PACED_AT_RESERVE": "park", "PACED_MAX_WAIT": "1m"}
    desk.work("job", 91, env=env)
    assert "then go on; paced pauses" in desk.policy("job")["text"]


def test_a_session_that_the_gate_will_resume_is_not_told_to_stop():
    desk = Desk()
    desk.work("background", 91)
    desk.respond("terminal", 91)
    assert "then go on; paced pauses" in desk.policy("background")["text"]
    assert "then stop" in desk.policy("terminal")["text"]
