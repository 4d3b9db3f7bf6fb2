"""The classic hooks, on a Claude Code from before mods."""

import re
import threading
import time

import pytest

from tests.harness import Step, agent, bash, wait_until
from tests.real.scenes import finished_agents, fleet, set_up, status, wait_for_holds, work


@pytest.fixture
def old(lab_before_mods):
    return set_up(lab_before_mods)


def meter(lab, used_pct, window="5h"):
    """Have a terminal bring the readings that a headless run cannot."""
    terminal = lab.terminal()
    terminal.type("hello")
    terminal.wait_for(re.compile(rf"{window} .*{used_pct}%"))
    return terminal


@pytest.mark.slow
def test_a_headless_run_is_held_on_the_others_readings_and_called_unmetered(old):
    old.account.five_hour.used_pct = 92
    resets_at = old.account.five_hour.reset_in(30)
    meter(old, 92)
    run = old.headless(fleet(old, 2, 1))
    (held,) = wait_for_holds(old)
    assert (held["route"], held["metered"], held["priority"]) == ("hook", False, "background")
    assert "unmetered" in old.run(["paced", "status"]).stdout
    assert "unmetered" in old.run(["paced", "doctor"], check=False).stdout
    assert run.wait(90) == 0
    assert "[paced] Held until" in run.stderr
    assert len(finished_agents(old, 1)) == 2
    assert old.mock.find(script="work")[0].at >= resets_at


@pytest.mark.parametrize("args", [(), ("--no-session-persistence",)], ids=["transcript", "none"])
@pytest.mark.slow
def test_held_subagents_outlast_the_ceiling_on_background_work(old, args):
    hold = old.mock.script("work", [Step(tools=[bash("sleep 3; paced hold")]), Step(tools=[bash("true")])])
    agents = [agent(work(old, 0, "quick", delay_s=1)), agent(hold), agent(hold)]
    prompt = old.mock.script("fleet", [Step(tools=agents)])
    run = old.headless(prompt, *args, env={"CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS": "2000"})
    wait_until(lambda: "Held until" in run.stderr or run.returncode is not None, "the hold")
    wait_until(lambda: "quick finished" in old.mock.find(script="fleet")[-1].text, "the main thread to hear")
    time.sleep(4)
    assert run.returncode is None
    old.run(["paced", "release"])
    assert run.wait() == 0
    assert len(finished_agents(old, 2)) == 2


def test_the_main_thread_hears_at_once_of_a_subagent_that_ends_without_a_hook(old):
    halt = {"type": "command", "command": """echo '{"continue": false}'"""}
    old.settings(hooks={"PostToolUse": [{"matcher": "Bash", "hooks": [halt]}]})
    heard = threading.Event()
    agents = [agent(work(old, 1, "halted", delay_s=1)), agent(work(old, 0, "slow", until=heard))]
    run = old.headless(old.mock.script("fleet", [Step(tools=agents)]))
    wait_until(lambda: old.mock.find(script="fleet", step=2), "the main thread to hear")
    heard.set()
    assert run.wait() == 0


def test_a_headless_run_fails_at_the_weekly_reserve(old):
    old.account.seven_day.used_pct = 93
    meter(old, 93, "7d")
    run = old.headless(work(old, 3))
    assert run.wait() != 0
    assert "[paced] Stopped: the weekly window" in run.stderr
    assert len(old.mock.find(script="work")) == 1


def test_a_terminal_hears_advice_is_held_when_left_alone_and_is_freed_by_a_prompt(old):
    old.account.five_hour.used_pct = 94
    terminal = meter(old, 94)
    terminal.type(work(old, 2, "first"))
    terminal.wait_for("first finished")
    assert old.mock.find(script="first")[-1].text.count("Wrap up:") == 1

    old.configure("foreground_s = 4")
    terminal.type(work(old, 40, delay_s=1))
    wait_for_holds(old)
    terminal.wait_for("Held until")
    terminal.type(work(old, 0, "typed"))
    wait_until(
        lambda: old.mock.find(script="typed") or status(old)["sessions"][0]["state"] == "working",
        "the release",
    )


def test_a_budget_that_cannot_be_enforced_refuses_the_task(old):
    run = old.headless(work(old, 1), env={"PACED_BUDGET": "$3"})
    assert run.wait() != 0
    assert "[paced] Stopped: the budget cannot be enforced" in run.stderr
    assert not old.mock.requests
