"""The queue, on the real client."""

import json
import os
import shlex
import signal

import pytest

from tests.harness import Step, agent, bash, wait_until
from tests.queue.desk import Desk
from tests.real.scenes import prime, sessions_in, set_up, status, work

DEAR = {"output_tokens": 4000}  # about four cents a request
FIXED_LINE = ("--priority", "background", "--reserve", "10")


@pytest.fixture
def desk(lab):
    return Desk(lab)


def add(desk, prompt, *flags, **options):
    return desk.add(*FIXED_LINE, *flags, "--", "claude", "-p", prompt, **options)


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
    assert f"│ [Write] {file}\n│ [denied]\nI could not\n" in desk("logs", job).stdout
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


def test_a_failed_job_says_what_claude_complained_of(lab, desk):
    command = ["claude", "-p", work(lab, 2)]
    typo = desk.add(*command, "--modle", "opus")
    turns = desk.add(*command, "--max-turns", "1", "--output-format", "json")
    assert desk.wait() == 1
    assert desk.job(typo)["why"].startswith("exit code 1 (error: unknown option '--modle'")
    assert desk.job(turns)["why"].startswith("exit code 1 (Reached max")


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


@pytest.mark.parametrize("spent", ["the pool", "its own cap"])
def test_the_command_that_a_pooled_job_gives_renews_what_was_spent(lab, desk, spent):
    if spent == "its own cap":
        lab.run(["paced", "budget", "--pool", "night", "$5"])
    job = add(desk, work(lab, 12, **DEAR), "--pool", "night", "--budget", "$0.20")
    command = desk.until(job, "needs_you")["next"]
    lab.run(["sh", "-c", command.replace("SPEC", "'$2'")])
    assert desk.wait(job) == 0
    (pool,) = status(lab)["pools"]
    assert pool["spent"] > 0.3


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


def test_with_room_for_twelve_requests_one_of_two_jobs_of_nine_finishes(lab, desk):
    lab.account.five_hour.used_pct, lab.account.five_hour.burn_pct = 78, 1.0
    tasks = f"{work(lab, 8, 'one', delay_s=0.2)}\n{work(lab, 8, 'two', delay_s=0.2)}"
    desk("add", "--from", "-", *FIXED_LINE, stdin_text=tasks)
    first, second = (job["id"] for job in desk.jobs())
    desk.until(first, "done")
    assert "too little room" in desk.job(second)["why"]
    added = desk("add", *FIXED_LINE, "true").stdout
    assert "after 1 other, at about" in added and "--priority foreground`, which spends your reserve" in added
    assert not lab.mock.find(script="two")
    assert "1 done, 2 waiting" in lab.run(["paced", "top", "--once"]).stdout


def test_a_job_in_a_long_hold_gives_up_its_process_and_goes_on_before_any_new_one(lab, desk):
    heard = lab.root / "heard"
    set_up(lab, f"jobs_at_once = 1\nnotify_command = 'echo $PACED_EVENT $PACED_DETAIL $PACED_JOB >> {heard}'")

    def step(request):
        if request.step == 1:
            lab.account.five_hour.used_pct = 86
        elif request.step == 2:
            lab.account.five_hour.used_pct = 93
        return Step(tools=[bash("true")]) if request.step < 4 else Step(text="End")

    job = add(desk, lab.mock.script("work", step))
    held = desk.until(job, "held")
    assert held["due_at"] == lab.account.five_hour.resets_at
    wait_until(
        lambda: not desk.processes("-p") and not desk.processes("paced.jobs.keeper"), "its processes to end"
    )
    assert not sessions_in(lab, "stopped")
    assert "paced queue retry --waiting --priority foreground" in desk().stdout
    desk("first", add(desk, work(lab, 0, "new")))

    lab.account.five_hour.reset_in(0)
    prime(lab)
    assert desk.wait() == 0
    own = lab.mock.find(script="work")
    assert {each.session_id for each in own} == {held["session"]}
    assert [each.step for each in own].count(0) == [each.step for each in own].count(4) == 1
    assert desk.job(job)["resumes"] == 1
    assert "paced pauses this work" in own[2].text and "paced ends this run" not in own[2].text
    assert own[3].at < lab.mock.find(script="new")[0].at
    wait_until(lambda: f"job done {job}" in heard.read_text(), "the notice")
    assert f"job held {job}" in heard.read_text() and "stop" not in heard.read_text()
    assert "claude --resume" not in desk("logs", job).stdout
    lab.terminal().wait_for("Jobs while you were away: 2 done.")


@pytest.mark.parametrize(("env", "state"), [({}, "done"), ({"CLAUDE_CODE_OAUTH_TOKEN": None}, "needs_you")])
def test_the_runner_resumes_a_killed_detached_job_only_under_the_same_login(lab, desk, env, state):
    wait = bash("touch begun; while [ ! -e go ]; do sleep 0.1; done")
    prompt = lab.mock.script("private", [Step(tools=[wait])])
    job = lab.run(["paced", "run", "--detach", "--json", "claude", "-p", prompt, "--model", "opus"]).json()
    wait_until((lab.project / "begun").exists, "the first step")
    # A job that dies before Claude Code has saved anything has no conversation to resume.
    wait_until(
        lambda: any(b"tool_use" in each.read_bytes() for each in lab.config_dir.glob("projects/*/*.jsonl")),
        "the transcript",
    )
    os.killpg(job["pid"], signal.SIGKILL)
    (lab.project / "go").touch()
    desk("wait", job["id"], env=env, check=False)
    assert (desk.job(job["id"])["state"], desk.job(job["id"])["name"]) == (state, prompt)
    sent = lab.mock.find(script="private")
    assert len(sent) == (2 if state == "done" else 1)
    assert len({(each.session_id, each.model) for each in sent}) == 1
    assert not desk.on_disk(prompt)
