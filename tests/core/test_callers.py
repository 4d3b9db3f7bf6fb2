"""What kind of session is calling, and what follows from that."""

import pytest

from paced.core.outlook import line
from paced.core.state import Moment
from tests.core.desk import HEADLESS, Desk


@pytest.mark.parametrize(
    ("env", "action"),
    [
        ({"CLAUDE_CODE_ENTRYPOINT": "cli"}, "go"),
        ({"CLAUDE_CODE_ENTRYPOINT": "claude-vscode"}, "go"),
        ({"CLAUDE_CODE_ENTRYPOINT": "cli", "CLAUDE_JOB_DIR": "1"}, "wait"),
        ({"CLAUDE_CODE_ENTRYPOINT": "sdk-cli"}, "wait"),
    ],
)
def test_background_work_is_known_on_a_client_that_does_not_say_who_is_attended(env, action):
    desk = Desk()
    desk.respond("meter", 92, 30)
    desk.call("prompt", env, session="A", origin="composer" if "CLAUDE_JOB_DIR" in env else "sdk")
    assert desk.ask("A", env=env)["action"] == action


def test_a_429_outside_the_subscription_is_neither_sent_again_nor_called_a_stop():
    desk, env = Desk(), HEADLESS | {"ANTHROPIC_API_KEY": "1"}
    desk.ask("A", env=env)
    assert not desk.call("report", env, session="A", request=desk.request, refused=True)["retry"]
    assert desk.session("A")["state"] == "working"


def test_a_subagent_that_is_held_across_clear_does_not_bring_the_old_session_back():
    desk, env = Desk(), {"CLAUDE_PID": "7"}
    desk.call("hold", all=True)
    assert desk.ask("old", "sub", env)["reason"] == "manual"
    desk.call("end", env, session="old", cleared=True)
    answer = desk.ask("old", "sub", env, known="manual")
    assert (answer["action"], answer["reason"]) == ("wait", None)
    assert desk.ask("new", "sub", env)["reason"] == "manual"
    assert [each["id"] for each in desk.call("status")["sessions"]] == ["new"]


def test_a_run_is_the_persons_for_as_long_as_their_session_waits_for_it():
    desk = Desk()
    desk.respond("meter", 92, 30)
    desk.call("start", session="terminal")
    desk.now += 1
    assert desk.ask("before", parent="terminal")["action"] == "wait"
    desk.now += 1
    desk.call("busy", session="terminal", busy=True)
    desk.now += 1
    assert [desk.ask(each, parent="terminal")["action"] for each in ("before", "during")] == ["wait", "go"]
    desk.call("busy", session="terminal", busy=False)
    assert desk.ask("during", parent="terminal")["action"] == "wait"


def test_a_run_that_a_left_session_waits_for_has_that_sessions_line():
    desk = Desk()
    desk.respond("meter", 10, 30)
    desk.call("prompt", session="terminal", by_person=True)
    desk.now += 1
    desk.ask("child", parent="terminal")
    desk.ask("stranger")
    m = Moment(desk.state, desk.config, desk.now + 1800)
    claims = {key: line.claim_of(m, each.caller) for key, each in desk.state.sessions.items()}
    assert [claims[name].is_yours for name in ("terminal", "child", "stranger")] == [True, True, False]


def test_a_background_session_that_a_headless_run_started_has_no_person():
    desk, about = Desk(), {"session": "A", "traits": ["interrupt"]}
    desk.call("prompt", HEADLESS, origin="composer", **about)
    desk.push("A", env=HEADLESS)
    assert (desk.session("A")["priority"], desk.session("A")["headless"]) == ("background", False)
