"""The queue, on the real client."""

import json
import os
import signal
import sys
import threading

import pytest

from tests.harness import THROTTLED, Refusal, Step, agent, bash, is_running, wait_until
from tests.queue.desk import Desk
from tests.queue.test_lasting import kill_runner
from tests.real.scenes import prime, sessions_in, set_up, status, work

DEAR = {"output_tokens": 4000}  # about four cents a request
FIXED_LINE = ("--priority", "background", "--reserve", "10")


@pytest.fixture
def desk(lab):
    return Desk(lab)


def add(desk, prompt, *flags, **options):
    return desk.add(*FIXED_LINE, *flags, "--", "claude", "-p", prompt, **options)


def test_a_job_that_was_denied_its_writes_needs_you_and_goes_on_once_you_allow_them(lab, desk):
    file = lab.project / "a.txt"
    write = Step(tools=[("Write", {"file_path": str(file), "content": "x"})])
    job = add(desk, lab.mock.script("write", [write, Step(text="I could not"), write, Step(text="Written")]))
    found = desk.until(job, "needs_you")
    assert (found["why"], found["last_message"]) == ("it was denied permission to use Write", "I could not")
    assert not file.exists()
    assert f"│ [Write] {file}\n│ [denied]\nI could not\n" in desk("logs", job).stdout
    assert found["next"] in lab.run(["paced", "report"]).stdout

    desk.follow(found)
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
    for each in (typo, turns):
        desk.follow(desk.job(each))
    assert desk.wait(typo, turns) == 0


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
    desk.follow(found)
    assert desk.until(job, "done")["session"] == found["session"]
    assert len(lab.mock.find(script="work", step=0)) == 1


@pytest.mark.parametrize("spent", ["the pool", "its own cap"])
@pytest.mark.slow
def test_the_command_that_a_pooled_job_gives_renews_what_was_spent(lab, desk, spent):
    if spent == "its own cap":
        lab.run(["paced", "budget", "--pool", "night", "$5"])
    job = add(desk, work(lab, 12, **DEAR), "--pool", "night", "--budget", "$0.20")
    desk.follow(desk.until(job, "needs_you"))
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
    for pid in {"claude": [claude.pid], "keeper": [keeper], "both": [keeper, claude.pid]}[victim]:
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not is_running(claude.pid), "the first `claude` to end")
    (lab.project / "go").touch()
    assert desk.until(job, "done")["last_message"] == "End"
    steps = [each.step for each in lab.mock.find(script="work")]
    assert (steps.count(0), steps.count(3), max(steps)) == (1, 1, 3)
    assert len({each.session_id for each in lab.mock.find(script="work")}) == 1
    spent_usd = sum(each.cost_usd for each in lab.mock.find(script="work"))
    assert desk.job(job)["usd"] == pytest.approx(spent_usd, rel=0.05)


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
    terminal.wait_for("In all:")


def test_with_room_for_twelve_requests_one_of_two_jobs_of_nine_finishes(lab, desk):
    lab.account.five_hour.used_pct, lab.account.five_hour.burn_pct = 78, 1.0
    tasks = f"{work(lab, 8, 'one', delay_s=0.2)}\n{work(lab, 8, 'two', delay_s=0.2)}"
    desk.repository()
    desk("add", "--from", "-", *FIXED_LINE, stdin_text=tasks)
    first, second = (job["id"] for job in desk.jobs())
    desk.until(first, "done")
    assert "too little room" in desk.job(second)["why"]
    added = desk("add", *FIXED_LINE, "-p", "hello").stdout
    added = " ".join(added.split())
    assert "after 1 other, at about" in added and "--priority foreground`, which spends your reserve" in added
    assert not lab.mock.find(script="two")
    assert "2 waiting, 1 done" in lab.run(["paced", "top", "--once"]).stdout


@pytest.mark.slow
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
    for pid in (job["pid"], desk.processes("--session-id")[0].pid):
        os.kill(pid, signal.SIGKILL)
    (lab.project / "go").touch()
    desk("wait", job["id"], env=env, check=False)
    assert (desk.job(job["id"])["state"], desk.job(job["id"])["name"]) == (state, prompt)
    sent = lab.mock.find(script="private")
    assert len(sent) == (2 if state == "done" else 1)
    assert len({(each.session_id, each.model) for each in sent}) == 1
    assert not desk.on_disk(prompt)


def test_a_model_that_is_not_there_is_replaced_by_the_command_that_is_offered(lab, desk):
    lab.account.refuse_next, lab.account.refusal = 99, Refusal("model: opsu", False, 404, "not_found_error")
    job = desk.add(*FIXED_LINE, "-p", work(lab, 0), "--", "--model", "opsu")
    found = desk.until(job, "failed")
    lab.account.refuse_next = 0
    desk.follow(found)
    assert desk.wait(job) == 0 and lab.mock.requests[-1].model != "opsu"


def test_a_conversation_that_has_gone_is_not_begun_again_unasked(lab, desk):
    job = add(desk, lab.mock.script("ask", [Step(text="Which one?")]))
    desk.until(job, "needs_you")
    for path in lab.config_dir.glob("projects/*/*.jsonl"):
        path.unlink()
    lab.mock.script("ask", [Step(text="Done.")])
    desk("reply", job, "The first")
    found = desk.until(job, "needs_you")
    assert (found["cause"], len(lab.mock.find(script="ask"))) == ("forgotten", 1)
    desk.follow(found)
    assert desk.wait(job) == 0


def test_a_tool_that_kills_claude_each_time_needs_you_and_no_tool_is_left(lab, desk):
    # A call is recorded before the prompt is, so the pattern must not match itself.
    saved = (
        'until grep -rqs "role.:.use[r]" "${CLAUDE_CONFIG_DIR:-$HOME/.claude}/projects"; do sleep 0.1; done'
    )
    kill = f"echo $$ >> pids; {saved}; test -e mended || {{ kill -9 $CLAUDE_PID; exec sleep 600; }}"
    mended = lab.project / "mended"
    job = add(desk, lab.mock.script("oom", lambda _: Step() if mended.exists() else Step(tools=[bash(kill)])))
    found = desk.until(job, "needs_you", 110)
    pids = (lab.project / "pids").read_text().split()
    assert (found["why"], len(pids)) == ("it was interrupted 6 times", 6)
    assert not any(map(is_running, pids))
    mended.touch()
    desk.follow(found)
    assert desk.wait(job) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="macOS has no `timeout`")
def test_cancelling_a_script_ends_the_claude_that_it_runs_under_timeout(lab, desk):
    prompt = lab.mock.script("endless", lambda _: Step(tools=[bash("true")]))
    job = desk.script(f"timeout 1h claude -p {prompt}; true", *FIXED_LINE)
    wait_until(lambda: lab.mock.find(script="endless", step=2), "some requests")
    desk("cancel", job)
    assert not desk.processes(prompt)


STEPPED_CLOCK = """
import psutil, time
now, boot = time.time, psutil._psplatform.boot_time
time.time, psutil._psplatform.boot_time = (lambda: now() + 5), (lambda: boot() + 5)
from paced.cli import main
main()
"""


def test_with_its_keeper_killed_and_the_clock_stepped_a_conversation_has_one_claude(lab, desk):
    def step(request):
        alive.append(len(desk.processes("--plugin-dir")))
        return (
            Step(until=threading.Event()) if len(alive) == 2 else Step(tools=[bash("true")] * (not alive[1:]))
        )

    alive = []
    job = add(desk, lab.mock.script("work", step))
    wait_until(lambda: alive[1:], "the second request")
    keeper = desk.job(job)["pid"]
    kill_runner(desk)
    os.kill(keeper, signal.SIGKILL)
    lab.run([sys.executable, "-I", "-c", STEPPED_CLOCK, "queue", "work", "--until-empty"])
    assert (desk.job(job)["state"], alive) == ("done", [1, 1, 1])


def test_a_claude_that_has_answered_and_does_not_exit_is_ended_and_its_job_is_done(lab, desk):
    desk.write({"wrapped/claude": f'#!/bin/sh\n{lab.bin}/claude "$@"\nexec sleep 600\n'})
    desk("pause")
    job = desk.add(*FIXED_LINE, "--", "wrapped/claude", "-p", work(lab, 1))
    with desk.editing(job) as stored:
        stored.orders.silence_s = 8
    desk("resume")
    assert desk.until(job, "done")["last_message"] == "work finished"
    assert "had answered, and did not exit" in desk("logs", job).stdout
    assert len(lab.mock.find(script="work")) == 2 and not desk.processes("600")


@pytest.mark.slow
def test_a_silent_claude_is_resumed_and_one_whose_tool_is_running_is_left_alone(lab, desk):
    def step(request):
        stalls = request.step == 1 and not lab.mock.find(script="work", step=1)
        return Step(
            tools=[bash("sleep 12")] * (request.step == 0), until=threading.Event() if stalls else None
        )

    desk("pause")
    job = add(desk, lab.mock.script("work", step))
    with desk.editing(job) as stored:
        stored.orders.silence_s = 8
    desk("resume")
    assert desk.wait(job) == 0
    first, stalled, resumed = lab.mock.find(script="work")
    assert stalled.at - first.at >= 12 and "interrupted" not in stalled.text
    assert "This session was interrupted" in resumed.text and resumed.session_id == first.session_id
    assert "Claude Code did nothing for 8s" in desk("logs", job).stdout


def test_a_job_that_is_held_on_one_models_week_does_not_keep_back_a_job_on_another(lab, desk):
    lab.configure("jobs_at_once = 1")
    lab.account.fable_week.used_pct = 97
    held = desk.add(*FIXED_LINE, "-p", work(lab, 5, "fable"), "--model", "fable")
    behind = desk.add(*FIXED_LINE, "-p", work(lab, 1), "--", "--model", "sonnet")
    assert desk.wait(behind) == 0
    assert desk.job(held)["state"] == "held"


def test_scripts_that_are_held_do_not_keep_back_a_foreground_job(lab, desk):
    for name in "ab":
        (folder := lab.project / name).mkdir()
        desk.script(
            f"while [ ! -e ../go ]; do sleep 0.1; done; claude -p {work(lab, 3)}", *FIXED_LINE, cwd=folder
        )
    wait_until(lambda: [job["state"] for job in desk.jobs()] == ["running"] * 2, "both to start")
    prime(lab, 95)
    (lab.project / "go").touch()
    wait_until(lambda: [job["state"] for job in desk.jobs()] == ["held"] * 2, "both to be held")
    assert desk.wait(desk.add("--priority", "foreground", "-p", "hello", cwd=folder)) == 0


def test_a_queued_continue_means_the_conversation_that_was_the_latest_then(lab, desk):
    desk.repository()
    assert "no conversation" in desk("add", "claude", "-cp", "more", check=False).stderr
    meant = lab.run(["claude", "-p", "first", "--output-format", "json"]).json()["session_id"]
    desk("pause")
    job = desk.add(*FIXED_LINE, "claude", "-cp", work(lab, 0))
    lab.run(["claude", "-p", "second"])
    desk("resume")
    assert desk.until(job, "done")["worktree"] is None
    (request,) = lab.mock.find(script="work")
    assert request.session_id == meant and "STATUS: QUESTION" in request.text


def test_a_spec_that_is_piped_to_add_reaches_the_model(lab, desk):
    desk.write({"spec": "Tabs are kept.\n"})
    desk.sh(f"cat spec | paced queue add --priority background -- claude -p 'Implement this {work(lab, 0)}'")
    assert desk.wait() == 0 and "Tabs are kept." in lab.mock.find(script="work")[0].text


@pytest.mark.parametrize("error", ["server", "throttle", "connection"])
def test_a_passing_error_leaves_a_job_waiting_for_the_service_and_a_retry_tries_at_once(lab, desk, error):
    refusals = {"server": Refusal("Internal", False, 500, "api_error"), "throttle": THROTTLED}
    lab.account.refuse_next, lab.account.refusal = 99, refusals.get(error, THROTTLED)
    env = {"CLAUDE_CODE_MAX_RETRIES": "0"} | (
        {"ANTHROPIC_BASE_URL": lab.mock.url.replace("http", "https")} if error == "connection" else {}
    )
    job = add(desk, work(lab, 1), env=env)
    found = wait_until(lambda: (each := desk.job(job))["cause"] and each, "the error")
    assert (found["state"], found["why"]) == ("waiting", "it is waiting for the service")
    assert found["due_at"] - found["changed_at"] == pytest.approx(30)
    if error != "connection":
        lab.account.refuse_next = 0
        desk("retry", job)
        assert desk.until(job, "done", 25)["session"] == found["session"]


def test_a_job_that_only_credits_would_cover_needs_you_and_says_what_cures_that(lab, desk):
    lab.account.bills, lab.account.credits_refused = ("fable",), "out of credits"
    job = desk.add(*FIXED_LINE, "--model", "fable", "-p", work(lab, 1))
    desk.follow(desk.until(job, "needs_you"))
    assert desk.wait(job) == 0


def test_a_job_on_a_seat_that_is_billed_by_use_needs_you_until_credits_are_allowed(lab, desk):
    lab.account.billed_by_use()
    job = desk.add(*FIXED_LINE, "-p", work(lab, 3))
    found = desk.until(job, "needs_you")
    assert "`spend_credits = true`" in found["why"]
    lab.configure("spend_credits = true")
    wait_until(lambda: not status(lab)["accounts"][-1]["hold"], "the new setting to be read")
    desk.follow(found)
    assert desk.wait(job) == 0
