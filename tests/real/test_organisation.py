"""In an organisation, Claude Code keeps classic events, telemetry and responses from a user's mod."""

import json
import threading

import pytest

from tests.harness import Step, wait_until
from tests.harness.account import LONG_CONTEXT
from tests.queue.desk import Desk
from tests.real.scenes import (
    answer_a_late_dialog,
    finished_agents,
    fleet,
    prime,
    set_up,
    wait_for_holds,
    work,
)


@pytest.fixture(autouse=True)
def team_plan(lab):
    lab.env["CLAUDE_CODE_SUBSCRIPTION_TYPE"] = "team"


def test_every_agent_hears_its_advice(lab):
    set_up(lab)
    lab.account.five_hour.used_pct = 94
    log = lab.root / "debug.log"
    run = lab.headless(fleet(lab, 1, 2), "--debug-file", log, env={"PACED_PRIORITY": "foreground"})
    assert run.wait() == 0
    assert "bypassed by cc-plugin-sec-default" in log.read_text()
    assert [lab.mock.find(script=name)[-1].text.count("Wrap up:") for name in ("fleet", "work")] == [1, 1]


def test_each_request_under_a_budget_has_the_meter(lab):
    set_up(lab)
    assert lab.headless(work(lab, 3), env={"PACED_BUDGET": "$5"}).wait() == 0
    counts = [each.text.count("| tier ") for each in lab.mock.find(script="work")]
    assert counts == [counts[0] + step for step in range(4)]


@pytest.mark.slow
def test_a_subagent_that_is_refused_at_the_limit_is_sent_again_after_the_reset(lab):
    set_up(lab)
    is_full = threading.Event()
    prompt = fleet(lab, 1, 1, until=is_full)
    lab.account.five_hour.reset_in(20)
    run = lab.headless(prompt, env={"PACED_PRIORITY": "foreground"})
    wait_until(lambda: lab.mock.find(script="work"), "the subagent to start")
    lab.account.five_hour.used_pct = 100
    is_full.set()
    assert run.wait() == 0
    assert lab.mock.find(script="work", status=429) and finished_agents(lab, 1)
    assert "will be sent again.\n" in run.stderr


def test_another_failure_is_left_to_claude_code(lab):
    prime(set_up(lab))
    lab.account.refusal, lab.account.refuse_next = LONG_CONTEXT, 9
    run = lab.headless(work(lab, 0))
    assert run.wait(30) == 1 and "Usage credits required" in run.stdout
    assert len(lab.mock.find(script="work")) == 1


@pytest.mark.slow
def test_answering_a_dialog_is_a_person(lab):
    answer_a_late_dialog(lab)


def test_a_slow_hook_that_answers_a_dialog_is_no_person(lab):
    prime(set_up(lab, "foreground_s = 4"), 91)
    allow = {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}}
    hook = {"type": "command", "command": f"sleep 1.5; echo '{json.dumps(allow)}'"}
    lab.settings(hooks={"PermissionRequest": [{"hooks": [hook]}]})
    writes = [
        ("Write", {"file_path": str(lab.project / str(number)), "content": "x"}) for number in range(10)
    ]
    lab.terminal().type(lab.mock.script("work", [Step(tools=[each]) for each in writes]))
    wait_for_holds(lab, timeout_s=30)
    assert (lab.project / "0").exists()


def test_a_job_reports_its_own_error_and_not_the_hooks_that_were_skipped(lab):
    set_up(lab)
    desk = Desk(lab)
    job = desk.add("--priority", "foreground", "--", "claude", "-p", work(lab, 3), "--max-turns", "1")
    assert desk.until(job, "failed")["last_message"] == "Error: Reached max turns (1)"
    assert "hook was skipped" in desk("logs", job).stdout
