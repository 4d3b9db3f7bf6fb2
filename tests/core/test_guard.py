"""What agents are told, and how seldom."""

from tests.core.desk import HEADLESS, Desk, R

TERMINAL = {}


def heard(desk, *figures, week=None, env=TERMINAL, agent="main", gap_s=60):
    found = []
    for figure in figures:
        desk.now += gap_s
        if env is TERMINAL:
            desk.call("hook", payload={"session_id": "A", "hook_event_name": "SessionStart"})
            desk.state.sessions["A"].orders.prompted_at = desk.now
        found.append(desk.work("A", figure, week, env=env, agent=agent)["context"])
    return [text for text in found if text]


def test_one_short_message_for_each_band_and_agent():
    desk = Desk()
    for agent in ("main", "sub"):
        (text,) = heard(desk, *[88] * 300, agent=agent, gap_s=1)
        assert "Wind down" in text
        assert len(text) < 200
    (text,) = heard(desk, 93, 93, 94, gap_s=600)
    assert "Wrap up" in text
    assert "resets 10:00" in text


def test_advice_is_armed_again_by_a_new_window_a_compaction_or_the_timer():
    desk = Desk()
    assert len(heard(desk, 86, 86)) == 1
    assert "Wind down" in desk.call("start", session="A", compacted=True)["context"]
    assert heard(desk, 86, 86) == []
    desk.now = R
    assert len(heard(desk, (86, R + 18000), (86, R + 18000))) == 1
    assert len(heard(Desk(advice_repeat_min=10), *[86] * 25)) == 3


def test_near_the_reset_soft_is_silent_and_hard_says_to_carry_on():
    desk = Desk()
    desk.now = R - 1000
    (text,) = heard(desk, 86, 95)
    assert "carry on" in text


def test_the_week_is_spoken_for():
    desk = Desk()
    assert heard(desk, 10, week=89) == []
    assert "weekly window is at 90%, resets Tue 08:00. Wind down" in heard(desk, 10, week=90)[0]
    assert "Wrap up" in heard(desk, 10, week=98)[0]


def test_a_fast_burn_is_called_minutes_before_the_wall():
    (text,) = heard(Desk(), 45, 50, 55, 60, 65, 70)
    assert "At this rate it is full in" in text


def test_the_pace_line_is_opt_in_and_periodic():
    assert heard(Desk(), *[20] * 40) == []
    assert len(heard(Desk(pace_line_min=15), *[20] * 40)) == 3


def test_advice_can_be_turned_off():
    assert heard(Desk(advice=False), 86, 95) == []


def test_background_work_is_told_what_the_gate_will_really_do():
    (pause,) = heard(Desk(), 84, 85, 86, 87, env=HEADLESS)
    assert "resumes it by itself" in pause
    (end,) = heard(Desk(week_plan=False), 10, week=89, env=HEADLESS)
    assert "paced ends this run" in end
    (stop,) = heard(Desk(), 86, env=HEADLESS | {"PACED_AT_RESERVE": "stop"})
    assert "paced ends this run" in stop


def test_a_terminal_about_to_become_background_is_not_told_to_wrap_up():
    desk = Desk()
    desk.work("A", 10, env={})
    desk.now += 17 * 60
    assert "Checkpoint" in desk.work("A", 94, env={})["context"]


def test_a_pause_prompt_replaces_the_hold_and_is_given_once():
    env = HEADLESS | {"PACED_AT_RESERVE": "prompt", "PACED_PAUSE_PROMPT": "Commit, then stop."}
    desk = Desk(advice_repeat_min=1)
    (text,) = heard(desk, 85, 91, 92, 95, env=env)
    assert text.endswith("Commit, then stop.")
    assert "Commit" not in repr(desk.state)
