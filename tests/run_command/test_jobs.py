"""Detached jobs, and the question before a launch."""

import json
import os
import signal
import time

import pytest

from paced.core.gate.runs import Resume
from tests.harness import is_running, wait_until

SESSION = "0a1b2c3d-0000-4000-8000-000000000000"
RESET_AT, HOUR = 1_800_000_000, 3600


def jobs(machine):
    return machine.run(["paced", "status", "--json"]).json()["jobs"]


def ended(machine):
    return wait_until(
        lambda: [job for job in jobs(machine) if job["state"] not in ("running", "waiting", "held")],
        "its end",
    )[0]


def read(machine, used_pct, resets_in_s=HOUR):
    resets_at = int(time.time() + resets_in_s)
    payload = {
        "session_id": "other",
        "rate_limits": {"five_hour": {"used_percentage": used_pct, "resets_at": resets_at}},
    }
    machine.run(["paced-client", "bridge"], stdin_text=json.dumps(payload))
    return resets_at


def save_session(machine):
    path = machine.config_dir / "projects/any" / f"{SESSION}.jsonl"
    path.parent.mkdir(parents=True)
    path.write_text(
        json.dumps({"type": "user", "cwd": str(machine.home), "message": {"content": "hi"}}) + '\n{"half'
    )


def test_a_failed_job_is_listed_with_its_exit_code_and_log(machine):
    job = machine.run(
        ["paced", "run", "--detach", "--json", "sh", "-c", "cat; exit 3"], stdin_text="piped"
    ).json()
    assert ended(machine)["exit_code"] == 3
    assert (machine.paced_home / "jobs" / f"{job['id']}.log").read_text() == "piped"
    assert "failed with exit code 3" in machine.run(["paced", "status"]).stdout


def test_cancelling_a_job_ends_the_claude_under_its_wrapper(machine):
    then = "print(os.getpid(), flush=True); import time; time.sleep(60)"
    job = machine.run(
        ["paced", "run", "--detach", "--json", "sh", "-c", "claude -p x; true"], env={"THEN": then}
    ).json()
    log = machine.paced_home / "jobs" / f"{job['id']}.log"
    (pid,) = wait_until(lambda: log.read_text().splitlines()[1:], "the command to start")
    machine.run(["paced", "run", "--cancel", job["id"][:4]])
    assert ended(machine)["state"] == "cancelled"
    wait_until(lambda: not is_running(int(pid)), "the command to end")


def test_a_waiting_job_is_cancelled_by_its_session_id_and_one_that_dies_waits_on(machine):
    save_session(machine)
    arm = ["paced", "run", "--resume-at-reset", SESSION[:8], "--json"]
    assert "No reset is known" in machine.run(arm, check=False).stderr
    resets_at = read(machine, 95)
    first = machine.run(arm).json()
    assert (first["due_at"], first["max_resumes"]) == (resets_at, 1)
    machine.run(["paced", "run", "--cancel", SESSION[:8]])
    assert "argv" not in (machine.paced_home / "jobs" / f"{first['id']}.log").read_text()

    second = machine.run(arm).json()
    os.kill(second["pid"], signal.SIGKILL)
    machine.run(["paced", "queue"])  # as the runner's service does after a restart
    wait_until(lambda: jobs(machine)[1]["pid"] != second["pid"], "another keeper")
    assert [(job["state"], job["due_at"]) for job in jobs(machine)] == [
        ("cancelled", None),
        ("waiting", resets_at),
    ]


def test_a_killed_job_whose_options_were_not_stored_is_not_resumed_without_them(machine):
    words = ["claude", "-p", "task", "--disallowedTools", "WebFetch"]
    job = machine.run(
        ["paced", "run", "--detach", "--json", *words],
        env={"THEN": "sys.stdin.read(); import time; time.sleep(60)"},
    ).json()
    log = machine.paced_home / "jobs" / f"{job['id']}.log"
    wait_until(log.read_text, "the command to start")
    os.killpg(job["pid"], signal.SIGKILL)
    found = ended(machine)
    assert (found["state"], found["cause"]) == ("needs_you", "interrupted")
    assert found["next"].endswith(f"claude --resume {found['session']}")
    assert b"WebFetch" not in (machine.paced_home / "jobs/jobs.db").read_bytes()


def test_a_closed_session_resumes_in_its_folder_after_a_late_tick_and_without_its_lost_notes(machine):
    save_session(machine)
    (machine.project / "notes.md").touch()
    resets_at = read(machine, 95, resets_in_s=6)
    words = [
        "--resume-at-reset",
        SESSION,
        "--grace",
        "0",
        "--handoff",
        "notes.md",
        "claude",
        "--model",
        "haiku",
    ]
    pid = machine.run(["paced", "run", "--json", *words]).json()["pid"]
    os.kill(pid, signal.SIGSTOP)  # so that one tick outlasts the deadline
    wait_until(lambda: time.time() > resets_at + 1, "the reset")
    (machine.project / "notes.md").unlink()
    os.kill(pid, signal.SIGCONT)
    with open(ended(machine)["log"]) as log:
        *_, remark, found = log
    assert "Resuming without" in remark
    assert json.loads(found)["cwd"] == str(machine.home)
    assert json.loads(found)["argv"][6:-1] == ["-p", "--model", "haiku", "--resume", SESSION]


@pytest.mark.parametrize(
    ("env", "keys", "code"),
    [
        ({}, ["Enter"], 75),
        ({}, ["Escape"], 75),
        ({}, ["Right", "Enter"], 0),
        ({"TERM": "dumb"}, ["Enter"], 75),
        ({"NO_COLOR": "1"}, ["y", "Enter"], 0),
    ],
)
def test_only_a_yes_launches_into_the_reserve_and_its_consent_ends_at_the_reset(machine, env, keys, code):
    resets_at = read(machine, 85)
    terminal = machine.terminal("paced", "run", "--reserve", "20", "--at-reserve", "ask", "claude", env=env)
    terminal.wait_for("[y/N]" if env else "Stop here")
    terminal.key(*keys)
    assert terminal.wait() == code
    assert (f"five_hour:{resets_at}" in terminal.screen().replace("\n", "")) == (code == 0)


def steps(resume, *moments):
    return [resume.step(responses, RESET_AT + after_s) for after_s, responses in moments]


def test_a_resume_waits_out_the_grace_and_any_response_calls_it_off():
    assert steps(Resume(RESET_AT, 120, 4), (-9, 4), (0, 4), (119, 4), (120, 4)) == ["wait"] * 3 + ["resume"]
    assert steps(Resume(RESET_AT, 120, 4), (0, 4), (20, 5)) == ["wait", "cancel"]
    assert steps(Resume(RESET_AT, 120, 4), (-HOUR, 5)) == ["cancel"]


def test_a_session_that_was_still_wrapping_up_may_finish_doing_so():
    assert steps(Resume(RESET_AT, 120, 4, wrapping_up=True), (-HOUR, 6), (0, 6), (20, 7)) == [
        "wait",
        "wait",
        "cancel",
    ]


def test_after_a_suspend_the_grace_runs_from_waking_and_a_clock_set_back_fires_nothing_early():
    assert steps(Resume(RESET_AT, 120, 4), (-HOUR, 4), (7 * HOUR, 4), (7 * HOUR + 120, 4)) == [
        "wait",
        "wait",
        "resume",
    ]
    assert steps(Resume(RESET_AT, 120, 4), (100, 4), (-3 * HOUR, 4), (119, 4), (239, 4)) == ["wait"] * 3 + [
        "resume"
    ]
