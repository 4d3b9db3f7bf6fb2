"""The queue, on the real client."""

import json
import os
import shlex
import signal

import pytest

from tests.harness import Step, agent, bash, wait_until
from tests.queue.desk import Desk
from tests.real.scenes import set_up, status, work

DEAR = {"output_tokens": 4000}  # about four cents a request


@pytest.fixture
def desk(lab):
    return Desk(lab)


def add(desk, prompt, *flags, **options):
    return desk.add("--priority", "background", *flags, "--", "claude", "-p", prompt, **options)


def follow(desk, job, **blanks):
    """Type the command that the job says will continue it."""
    desk.lab.run([blanks.get(word, word) for word in shlex.split(job["next"])])


def test_a_job_that_was_denied_its_writes_needs_you_and_goes_on_once_you_allow_them(lab, desk):
    file = lab.project / "a.txt"
    write = Step(tools=[("Write", {"file_path": str(file), "content": "x"})])
    job = add(desk, lab.mock.script("write", [write, Step(text="I could not"), write, Step(text="Written")]))
    found = desk.until(job, "needs_you")
    assert (found["why"], found["last_message"]) == ("it was denied permission to use Write", "I could not")
    assert not file.exists()
    assert found["next"] in lab.run(["paced", "report"]).stdout.split("OUTCOME")[0]

    follow(desk, found)
    done = desk.until(job, "done")
    assert file.exists()
    assert {each.session_id for each in lab.mock.find(script="write")} == {found["session"]}
    assert done["usd"] == pytest.approx(
        sum(each.cost_usd for each in lab.mock.find(script="write")), rel=0.05
    )


def test_a_subagents_denial_counts_and_a_rule_that_the_agent_worked_with_does_not(lab, desk):
    lab.settings(permissions={"allow": ["Bash"], "deny": ["Bash(rm:*)"], "defaultMode": "default"})
    write = lab.mock.script("write", [Step(tools=[("Write", {"file_path": "a.txt", "content": "x"})])])
    boss = add(desk, lab.mock.script("boss", [Step(tools=[agent(write)])]))
    obeys = add(desk, lab.mock.script("obeys", [Step(tools=[bash("rm a")]), Step(tools=[bash("true")])]))
    desk.wait()
    assert [desk.job(each)["state"] for each in (boss, obeys)] == ["needs_you", "done"]


def test_a_missing_login_needs_you(lab, desk):
    job = add(desk, work(lab, 1), env={"CLAUDE_CODE_OAUTH_TOKEN": None})
    assert "not logged in" in desk.until(job, "needs_you")["why"]
    wait_until(lambda: not desk.processes("work"), "the runner to leave")
    desk("retry", job)
    assert desk.until(job, "done")["last_message"] in ("work finished", "done")


def test_a_spent_budget_needs_you_and_a_new_one_finishes_the_job(lab, desk):
    job = add(desk, work(lab, 8, **DEAR), "--budget", "$0.20")
    found = desk.until(job, "needs_you")
    assert (found["cause"], found["exit_code"]) == ("budget", 75)
    assert 0 < found["usd"] <= 0.2
    follow(desk, found, SPEC="$2")
    assert desk.until(job, "done")["session"] == found["session"]
    assert len(lab.mock.find(script="work", step=0)) == 1


@pytest.mark.parametrize("victim", ["claude", "keeper", "both"])
def test_a_killed_job_goes_on_in_the_same_conversation_and_finishes_once(lab, desk, victim):
    wait = "echo x >> runs; while [ ! -e go ]; do sleep 0.1; done"
    job = add(
        desk,
        lab.mock.script("work", [Step(tools=[bash(wait)]), *[Step(tools=[bash()])] * 2, Step(text="End")]),
    )
    wait_until((lab.project / "runs").exists, "the first step")
    assert "│ [Bash]" in desk("logs", job).stdout
    (claude,) = desk.processes("--session-id")
    keeper = desk.job(job)["pid"]
    os.kill({"claude": claude.pid, "keeper": keeper, "both": -keeper}[victim], signal.SIGKILL)
    if victim == "keeper":
        assert desk.job(job)["state"] == "running"
    (lab.project / "go").touch()
    assert desk.until(job, "done")["last_message"] == "End"
    steps = [each.step for each in lab.mock.find(script="work")]
    assert (steps.count(0), steps.count(3), max(steps)) == (1, 1, 3)
    assert len({each.session_id for each in lab.mock.find(script="work")}) == 1


def test_a_task_is_queued_from_a_session_at_no_model_cost(lab, desk):
    set_up(lab)
    terminal = lab.terminal()
    task = f'it\'s $(not) a "shell" {work(lab, 1)}'
    terminal.type(f"/paced queue --priority background {task}")
    terminal.wait_for("Run `paced queue` in a shell")  # the lab's login is a variable, which no child gets
    assert not lab.mock.find(is_check=False)
    assert "1 waiting" in lab.run(["claude", "-p", "/paced queue"]).stdout
    (job,) = desk.jobs()
    assert desk.until(job["id"], "done")["last_message"] == "work finished"
    first = lab.mock.find(script="work")[0]
    assert json.dumps(task)[1:-1] in first.text
    (session,) = [each for each in status(lab)["sessions"] if each["id"] == first.session_id]
    assert (session["headless"], session["priority"]) == (True, "background")
    terminal.type("/paced report")
    terminal.wait_for("OUTCOME")
