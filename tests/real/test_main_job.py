"""Two sessions, one true figure."""

import json
import re

import pytest

from tests.harness import wait_until
from tests.real.scenes import kill_daemon, set_up, status, work


def skill_text(lab, terminal):
    """What the model is given when the person runs the skill."""
    before = len(lab.mock.requests)
    terminal.type("/paced:pace")

    def asked():
        return [each for each in lab.mock.requests[before:] if each.body.get("tools") and each.ended_at]

    return wait_until(asked, "the skill's request")[0].text.rpartition("paced policy\\n")[2]


@pytest.mark.slow
def test_an_idle_and_a_busy_session_get_the_true_policy_with_and_without_the_daemon(lab):
    set_up(lab)
    window = lab.account.five_hour
    window.used_pct, window.burn_pct = 11, 0
    idle, busy = lab.terminal(), lab.terminal()
    idle.type(work(lab, 0, "first"))
    idle.wait_for(re.compile(r"5h .*11%"))

    window.burn_pct = 16
    busy.type(work(lab, 3))
    busy.wait_for("work finished")
    window.burn_pct = 0
    true_pct = int(window.used_pct)
    assert 75 <= true_pct <= 91  # a title request may have burned too
    mode = "low" if true_pct <= 90 else "critical"
    busy.wait_for(re.compile(rf"5h .*{true_pct}%"))

    for source in ("daemon", "file"):
        for answer in (lab.run(["paced-client", "policy", "--json"]).json(), status(lab)):
            assert (answer["source"], answer["mode"]) == (source, mode)
            assert answer["windows"]["five_hour"]["used_pct"] == true_pct
        for terminal in (idle, busy):
            text = skill_text(lab, terminal)
            assert f"{true_pct}% used" in text
            assert re.search(rf"mode +: {mode}", text)
            assert ("the daemon is not running" in text) == (source == "file")
        if source == "daemon":
            kill_daemon(lab)


def test_an_idle_sessions_line_shows_what_a_headless_run_has_spent(lab):
    set_up(lab)
    installed = json.loads((lab.config_dir / "settings.json").read_text())["statusLine"]
    lab.settings(statusLine=installed | {"refreshInterval": 1})
    lab.account.five_hour.used_pct = 11
    idle = lab.terminal()
    idle.type("hello")
    idle.wait_for(re.compile(r"5h .*11%"))
    lab.account.five_hour.used_pct = 41
    assert lab.headless("hello").wait() == 0
    idle.wait_for(re.compile(r"5h .*41%"))


def test_a_sessions_start_launches_the_daemon_and_paced_off_does_not(lab):
    set_up(lab)
    assert lab.headless("hello", env={"PACED_OFF": "1"}).wait() == 0
    assert lab.daemon_pid() is None
    assert status(lab)["windows"] == {}
    assert lab.headless("hello").wait() == 0
    assert status(lab)["source"] == "daemon"
    assert status(lab)["windows"]["five_hour"]["used_pct"] == 10


def test_a_second_account_and_an_api_key_are_kept_apart(lab):
    set_up(lab)
    other, env = lab.add_account("work")
    other.five_hour.used_pct = 95
    lab.run(["paced", "setup", "--yes"], env=env)
    assert lab.headless("hello", env=env | {"PACED_PRIORITY": "foreground"}).wait() == 0
    assert lab.headless(work(lab, 1)).wait() == 0
    assert status(lab)["windows"]["five_hour"]["used_pct"] == 10
    assert status(lab, env=env)["windows"]["five_hour"]["used_pct"] == 95

    with_key = env | {"CLAUDE_CODE_OAUTH_TOKEN": None, "ANTHROPIC_API_KEY": "made-up-key"}
    run = lab.headless(work(lab, 2), env=with_key)
    assert run.wait() == 0
    assert "Held" not in run.stderr
