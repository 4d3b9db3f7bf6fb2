"""The queue, with scripts for jobs and a stand-in for `claude`."""

import json
import os
import re
import shutil
import signal
import sqlite3
import stat
import sys
import time
from pathlib import Path

import pytest

from paced.core.jobs.record import Diff, Job, JobError, Orders, Tree
from paced.core.state import State
from paced.jobs import backlog, records
from paced.store import job_db, state_file
from tests.harness import is_running, wait_until
from tests.harness.lab import TOKEN
from tests.run_command.test_jobs import read

FORMATS = Path(__file__).parent.parent / "formats"
UNTIL_TOLD = "while [ ! -e go ]; do sleep 0.1; done"


def test_jobs_run_in_order_two_at_a_time_and_first_moves_one_ahead(desk):
    desk("pause")
    ids = []
    for name in "abcd":
        (folder := desk.lab.project / name).mkdir()
        ids.append(desk.script(f"cd ..; echo {name} >> order; {UNTIL_TOLD}", "--name", name, cwd=folder))
    desk("first", "d")
    desk("resume")
    order = desk.lab.project / "order"
    wait_until(lambda: order.exists() and len(order.read_text().split()) == 2, "two to start")
    assert desk().stdout.startswith("2 running, 2 waiting")
    assert sorted(order.read_text().split()) == ["a", "d"]
    (desk.lab.project / "go").touch()
    assert desk.wait() == 0
    assert sorted(order.read_text().split()) == list("abcd")
    assert [desk.job(each)["priority"] for each in ids[:1]] == ["idle"]
    wait_until(lambda: not desk.processes("work"), "the runner to leave")


def test_a_prompt_arrives_unchanged_and_goes_from_the_disk_with_its_job(desk):
    prompt = "say \"hi\" 'there'\n$(touch pwned) `id` \\n %s é \udcff --budget"
    job = desk.add("--", "claude", "-p", prompt, "--model", "haiku")
    assert desk.wait(job) == 0
    assert desk.started(job)["argv"][-4:] == ["-p", prompt, "--model", "haiku"]
    assert not (desk.lab.project / "pwned").exists()
    assert stat.S_IMODE((desk.lab.paced_home / "jobs/jobs.db").stat().st_mode) == 0o600
    assert "jobs.db" in desk.on_disk("touch pwned")
    desk("rm", job)
    assert desk.on_disk("touch pwned") == desk.on_disk("'there'") == []


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["claude", "task"], "needs `claude -p`"),
        (["claude", "-p", "--allowedTools", "Bash", "task"], "has no prompt"),
        (["claude", "-p", "task", "--no-session-persistence"], "could not be resumed"),
        (["claude", "-p", f"use {TOKEN}"], "holds the value of CLAUDE_CODE_OAUTH_TOKEN"),
        (["claude", "-p", "x", "--settings", '{"env": {"ANTHROPIC_API_KEY": "k"}}'], "a key or a token"),
        (["no-such-program"], "command not found"),
        (["--after", "nothing", "true"], "No job matches 'nothing'"),
        (["--worktree", "true"], "needs a git repository"),
        (["--from", "/dev/null", "claude", "task"], "only `claude` and its options"),
    ],
)
def test_a_job_that_could_not_work_is_refused_and_nothing_is_stored(desk, words, message):
    done = desk("add", *words, check=False)
    assert done.returncode in (1, 64)
    assert message in done.stderr
    assert not desk.on_disk("claude")


def test_a_file_of_tasks_becomes_jobs_that_keep_their_options(desk):
    (desk.lab.project / "tasks.md").write_text("# Tasks\n- ~~old~~\n- --one\n- two\n  in full\n")
    added = desk("add", "--json", "--from", "tasks.md", "--", "claude", "--allowedTools", "Read")
    assert "cannot edit or write a file" in " ".join(added.stderr.split())
    assert desk.wait() == 0
    assert [desk.started(job["id"])["argv"][-5:] for job in added.json()["jobs"]] == [
        ["-p", "--allowedTools", "Read", "--", prompt] for prompt in ("--one", "two\nin full")
    ]
    assert [job["name"] for job in desk.jobs()] == ["--one", "two"]


def test_nothing_that_a_job_prints_or_is_called_reaches_the_terminal_as_a_control(desk):
    job = desk.script(
        r"printf '  a\tb\n10%%\r99%%\n\033]0;title\007\033[2Jend\302\233H\010\n'", "--name", "x\x1b[1m"
    )
    assert desk.wait() == 0
    assert desk("logs", job).stdout == "  a\tb\n99%\nend\n"
    for words in (["queue"], ["report"], ["status"], ["queue", "--json"], ["report", "--json"]):
        assert all(each.isprintable() for each in desk.lab.run(["paced", *words]).stdout.split("\n"))
    assert desk.job(job)["last_message"] == "end"


def test_logs_follow_a_job_to_its_end(desk):
    job = desk.script(f"echo one; {UNTIL_TOLD}; printf two")
    follower = desk.lab.start(["paced", "queue", "logs", "-f"])
    wait_until(lambda: follower.stdout, "the first line")
    assert desk("wait", job, "--timeout", "0.1", check=False).returncode == 124
    (desk.lab.project / "go").touch()
    assert (follower.wait(), follower.stdout) == (0, "one\ntwo\n")


def test_three_like_failures_pause_the_queue_and_a_retry_lets_it_go_on(desk):
    desk("pause")
    for _ in range(6):
        desk.script("sleep 0.3; echo no file for $$; test -e fixed")
    desk("resume")
    assert desk.wait() == 1
    assert "paused, because 3 jobs in a row ended alike: exit code 1 (no file for" in desk().stdout
    assert [job["state"] for job in desk.jobs()].count("waiting") >= 2
    (desk.lab.project / "fixed").touch()
    desk("retry", "--all")
    assert desk.wait() == 0


def test_a_job_waits_for_the_one_it_follows_to_be_done(desk):
    first = desk.script("test -e fixed")
    second = desk.script("touch second", "--after", first)
    assert desk.wait() == 1
    assert (desk.job(second)["state"], desk.job(second)["why"]) == ("waiting", f"after {first} (failed)")
    desk("rm", first)
    assert desk.job(second)["next"] == f"paced queue retry {second}"
    assert not (desk.lab.project / "second").exists()
    desk("retry", second)
    assert desk.wait(second) == 0


def test_a_job_that_is_removed_while_awaited_is_no_success(desk):
    desk("pause")
    job = desk.script("true")
    waiter = desk.lab.start(["paced", "queue", "wait", job])
    wait_until(lambda: "paused" in waiter.stderr, "the wait to begin")
    desk("rm", job)
    assert waiter.wait() == 1


def test_the_start_of_a_name_never_picks_another_job_by_its_id():
    found = [Job(id="add12345", state="running"), Job(id="0", state="done", name="Add tests")]
    with pytest.raises(JobError, match="2 jobs match"):
        records.named(found, "add")
    assert records.named(found, "add t") is found[1]


def test_a_reply_a_retry_and_the_report_say_when_a_job_lacks_room_and_how_it_can_go_on(desk):
    job = desk.until(desk.add("-p", "Fix it"), "done")["id"]
    read(desk.lab, 95)
    wide, hurry = {"COLUMNS": "300"}, f"paced queue retry {job} --priority foreground"
    for words in (["reply", job, "And test it"], ["retry", job, "--timeout", "1h"]):
        assert re.search(f"It waits until .*95% used.*\n.*`{hurry}`", desk(*words, env=wide).stdout)
    assert "The queue waits until" in desk.lab.run(["paced", "report"], env=wide).stdout
    assert "waits" not in desk.sh(hurry).stdout and desk.wait() == 0


def test_one_command_gives_every_waiting_job_new_terms_and_options(desk):
    read(desk.lab, 95)
    added = desk("add", "--from", "-", "--", "claude", stdin_text="one\ntwo\n", env={"COLUMNS": "300"})
    hurry = "paced queue retry --waiting --priority foreground"
    assert hurry in added.stdout and hurry in desk().stdout
    desk("pause")
    assert (
        "is paused" in desk.lab.run(added.stderr.split("To allow that: ")[1].splitlines()[0].split()).stdout
    )
    desk.lab.run(hurry.split())
    desk("resume")
    assert desk.wait() == 0
    assert [desk.started(job["id"])["argv"][-3:] for job in desk.jobs()] == [
        ["acceptEdits", "--", task] for task in ("one", "two")
    ]


def test_a_killed_script_waits_for_its_user_and_is_never_run_again_by_itself(desk):
    job = desk.script(f"echo x >> runs; {UNTIL_TOLD}")
    runs = desk.lab.project / "runs"
    wait_until(runs.exists, "the script to start")
    os.kill(desk("--json").json()["runner_pid"], signal.SIGKILL)
    os.killpg(desk.job(job)["pid"], signal.SIGKILL)
    assert desk.until(job, "needs_you")["why"].startswith("it was interrupted")
    (desk.lab.project / "go").touch()
    assert desk.wait(desk.script("true")) == 0
    assert runs.read_text() == "x\n"
    desk("retry", job)
    assert (desk.wait(job), runs.read_text()) == (0, "x\nx\n")


def test_killing_the_runner_interrupts_no_job_and_the_rest_still_run(desk):
    first = desk.script(f"echo x >> runs; {UNTIL_TOLD}")
    desk.script("touch second", "--after", first)
    wait_until((desk.lab.project / "runs").exists, "the script to start")
    os.kill(desk("--json").json()["runner_pid"], signal.SIGKILL)
    (desk.lab.project / "go").touch()
    wait_until((desk.lab.project / "second").exists, "the next job, with no command given")
    assert (desk.job(first)["state"], (desk.lab.project / "runs").read_text()) == ("done", "x\n")


def test_two_runners_never_start_the_same_job(desk):
    desk("pause")
    for number in range(6):
        desk.script(f"echo {number} >> runs")
    first = desk.lab.start(["paced", "queue", "work"])
    wait_until(lambda: desk("--json").json()["runner_pid"] == first.pid, "the runner")
    assert desk("work", check=False).returncode == 3
    (desk.lab.paced_home / "jobs/runner.lock").unlink()  # now nothing keeps a second one out
    second = desk.lab.start(["paced", "queue", "work"])
    wait_until(lambda: desk("--json").json()["runner_pid"] == second.pid, "another runner")
    desk("resume")
    assert desk.wait() == 0
    assert sorted((desk.lab.project / "runs").read_text().split()) == list("012345")
    assert first.returncode is second.returncode is None


def test_the_machine_is_kept_awake_just_while_a_job_works_and_cancel_ends_it(desk):
    program = desk.lab.bin / ("caffeinate" if sys.platform == "darwin" else "systemd-inhibit")
    awake = desk.lab.root / "awake"
    program.write_text(f"#!/bin/sh\ntrap '' TERM\ntouch {awake}; cat; rm {awake}\n")
    job = desk.script(f"echo $$ > pid; {UNTIL_TOLD}")
    wait_until(lambda: awake.exists() and (desk.lab.project / "pid").exists(), "the inhibitor")
    desk("cancel", job)
    assert desk.job(job)["state"] == "cancelled"
    assert not is_running(int((desk.lab.project / "pid").read_text()))
    wait_until(lambda: not awake.exists(), "the machine to be let go")


def test_the_job_records_of_the_first_release_open_whole(desk):
    folder = desk.lab.paced_home / "jobs"
    shutil.copytree(FORMATS / "jobs-1", folder)
    old = {path.stem: json.loads(path.read_text()) for path in sorted(folder.iterdir())}
    states = ["needs_you", "needs_you", "done", "failed", "needs_you", "cancelled"]

    def listed():
        return {job["id"]: job for job in desk("--all", "--json").json()["jobs"]}

    found = listed()
    assert [found[each]["state"] for each in old] == states  # the first two had lost their processes
    for job_id in list(old)[2:]:
        own = {"state": found[job_id]["state"], "log": str(folder / f"{job_id}.log")}
        assert found[job_id] | old[job_id] | own == found[job_id]
    desk("cancel", "0ddba114")
    assert not (folder / "0ddba114.json").exists()
    assert listed()["0ddba114"]["session"] == old["0ddba114"]["session"]


def test_a_damaged_or_newer_database_is_named_and_left_as_it_is(desk):
    desk("pause")
    path = desk.lab.paced_home / "jobs/jobs.db"
    db = sqlite3.connect(path)
    db.execute("PRAGMA user_version=3")
    db.close()
    assert "upgrade paced" in desk("add", "true", check=False).stderr
    path.write_bytes(b"junk" * 500)
    assert "is damaged" in desk("add", "true", check=False).stderr
    assert path.read_bytes() == b"junk" * 500


def test_an_ended_job_is_forgotten_after_thirty_days_with_its_log(desk):
    folder = desk.lab.paced_home / "jobs"
    folder.mkdir(parents=True)
    for name, days in (("aaaa", 31), ("bbbb", 29)):
        record = {"id": name, "log": "", "max_resumes": 1, "state": "finished"}
        (folder / f"{name}.json").write_text(json.dumps(record | {"changed_at": time.time() - days * 86400}))
        (folder / f"{name}.log").touch()
    assert desk.wait(desk.script("true")) == 0
    wait_until(lambda: not desk.processes("work"), "the runner to leave")
    assert sorted(path.name for path in folder.glob("[ab]???.*")) == ["bbbb.log"]
    assert desk("show", "bbbb").stdout.startswith("bbbb")


@pytest.mark.parametrize(("leap_days", "left"), [(0, []), (500, ["old"])])
def test_neither_unmerged_work_nor_a_leap_of_the_clock_is_taken_for_age(
    tmp_path, monkeypatch, leap_days, left
):
    monkeypatch.setenv("PACED_HOME", str(tmp_path))
    believed_at = time.time() - leap_days * 86400
    (tmp_path / "state.json").write_bytes(
        state_file.encode(state_file.Stored(state=State(believed_at=believed_at)))
    )
    work = Tree(repository="/gone", path="/gone", branch="b", base="a", made=True, diff=Diff(1, 1, 0, False))
    with job_db.writing() as jobs:
        for name, days, tree in (
            ("old", 31, None),
            ("ready", 31, work),
            ("recent", 1, None),
            ("task", 31, None),
        ):
            at, orders = (
                time.time() - days * 86400,
                Orders(folder="/", task="key" if name == "task" else None),
            )
            jobs.add([(Job(id=name, state="done", changed_at=at, tree=tree, orders=orders), None)])
    backlog.forget_old()
    with job_db.reading() as jobs:
        assert [job.id for job in jobs.all()] == [*left, "ready", "recent", "task"]


def test_uninstalling_pauses_the_queue_and_keeps_its_jobs(desk):
    desk.lab.run(["paced", "setup", "--yes"])
    first = desk.script(UNTIL_TOLD)
    second = desk.script("true", "--after", first)
    desk.until(first, "running")
    desk.lab.run(["paced", "uninstall", "--yes"])
    (desk.lab.project / "go").touch()
    assert desk.wait(first) == 0
    assert (desk("--json").json()["paused"], desk.job(second)["state"]) == (True, "waiting")


def test_a_thousand_jobs_wait_in_one_process_and_a_pool_is_there_before_they_start(desk):
    read(desk.lab, 95)
    tasks = "".join(f"- Tidy up module {number}\n" for number in range(1000))
    added = desk("add", "--from", "-", "--pool", "night", "--budget", "$5", stdin_text=tasks)
    assert "The first should start at about" in added.stdout
    desk.add("--pool", "night", "true")
    shown = desk().stdout
    assert shown.startswith("1,001 waiting") and len(shown.splitlines()) < 40
    assert [each.cmdline()[-2:] for each in desk.processes("-I")] == [["work", "--until-empty"]]
