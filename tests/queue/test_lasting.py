"""What can go wrong in a night, with scripts for jobs and a stand-in for `claude`."""

import contextlib
import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import time

import psutil
import pytest

from paced.core.jobs.record import Job
from paced.install import service
from paced.jobs import backlog, cautions, output, processes, records, runner, waiting
from paced.jobs.amending import Amendment
from paced.jobs.command import Commands
from paced.store import job_db
from tests.harness import is_running, need, wait_until
from tests.harness.lab import API_KEY_ENV, TOKEN
from tests.queue.test_queue import UNTIL_TOLD
from tests.run_command.test_jobs import read

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it uses what only Linux has")
# Each of these leaves its parent's group, session or environment, or will not be told to end, and notes its pid.
ESCAPES = """
timeout 1h sh -c 'echo $$ >> pids; exec sleep 600' &
setsid sh -c 'echo $$ >> pids; exec sleep 600' &
(setsid env -i /bin/sh -c 'echo $$ >> pids; exec /bin/sleep 600' &)
sh -c 'trap "" TERM; echo $$ >> pids; exec sleep 600' &
echo $$ >> pids; wait
"""


def escaped(desk):
    path = desk.lab.project / "pids"
    wait_until(lambda: path.exists() and len(path.read_text().split()) == 5, "five processes")
    return list(map(int, path.read_text().split()))


def kill_runner(desk):
    pid = wait_until(lambda: desk("--json").json()["runner_pid"], "a runner")
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not is_running(pid), "the runner to die")


def test_a_script_that_signals_its_own_group_ends_and_blocks_nothing(desk):
    line = 'trap "exit 0" INT TERM; trap "kill 0" EXIT; sleep 100 & echo worked'
    ids = [desk.add("bash", "-c", line) for _ in range(2)] + [desk.script("true")]
    assert desk.wait() == 0
    assert [desk.job(each)["last_message"] for each in ids[:2]] == ["worked"] * 2


def test_a_job_that_is_cancelled_just_as_it_starts_ends(desk, monkeypatch):
    desk.script("true")
    monkeypatch.setenv("PACED_HOME", str(desk.lab.paced_home))
    for delay_s in (0, 0.05, 0.15):
        desk("pause")
        job = desk.script("sleep 600")
        desk("resume")
        while not records.find(job).stage:
            time.sleep(0.002)
        time.sleep(delay_s)
        backlog.cancel(backlog.by_name(job))
        assert records.find(job).state == "cancelled"
    assert not desk.processes("600")


@on_linux
@pytest.mark.parametrize("how", ["cancel", "timeout", "kill"])
def test_no_process_outlives_a_cancel_a_time_limit_or_its_keeper(desk, how):
    job = desk.script(ESCAPES, *["--timeout", "3"] * (how == "timeout"))
    pids = escaped(desk)
    if how == "cancel":
        desk("cancel", job)
    elif how == "kill":
        lock = desk.lab.paced_home / "jobs" / f"{job}.lock"
        wait_until(lambda: all(f"{pid}@" in lock.read_text() for pid in pids), "the keeper to have seen them")
        os.kill(desk.job(job)["pid"], signal.SIGKILL)
        wait_until(lambda: not any(map(is_running, pids)), "the runner to end them")
    found = desk.until(job, "cancelled" if how == "cancel" else "needs_you")
    assert not any(map(is_running, pids))
    assert found["cause"] == {"cancel": None, "timeout": "timeout", "kill": "interrupted"}[how]


def test_without_adopting_orphans_as_on_macos_a_commands_processes_are_still_ended(tmp_path, monkeypatch):
    """This process adopts none, and knows a process by its time of creation."""
    monkeypatch.setattr(processes.sys, "platform", "darwin")
    monkeypatch.setattr(processes, "PATIENCE_S", 0.5)
    monkeypatch.setenv("PACED_HOME", str(tmp_path))
    detach = f"{sys.executable} -c 'import os, sys; os.setsid(); os.execvp(sys.argv[1], sys.argv[1:])'"
    lines = f"({detach} sleep 600 & echo $! >> pids); (env -i /bin/sleep 600 & echo $! >> pids)"
    family, log = processes.Family(str(tmp_path), tmp_path / "notes"), output.Log(str(tmp_path / "log"))
    assert Commands(family, log, lambda: None).run(["sh", "-c", lines], dict(os.environ), str(tmp_path)) == 0
    pids = (tmp_path / "pids").read_text().split()
    assert len(pids) == 2 and not any(map(is_running, pids))


def test_a_stranger_that_has_been_given_a_dead_keepers_pid_is_never_signalled(desk):
    stranger = desk.lab.start(["sleep", "600"])
    with desk.stored() as jobs:
        jobs.add([(Job(id="aaaa", state="running", stage="work", queued=True, pid=stranger.pid), None)])
    (desk.lab.paced_home / "jobs/aaaa.lock").write_text(f"{stranger.pid}@1@another-boot")
    desk("cancel", "aaaa")
    desk("rm", "aaaa")
    assert desk.jobs() == [] and stranger.returncode is None


def test_the_daemon_and_a_job_that_a_job_started_are_not_ended_with_it(desk):
    start = f"{sys.executable} -c 'from paced_client import launch; launch.ensure_daemon()'"
    assert desk.wait(desk.script(f"{start}; paced run --detach sh -c '{UNTIL_TOLD}; touch later'")) == 0
    (desk.lab.project / "go").touch()
    desk.until_begun("later")
    assert desk.lab.daemon_pid()


def test_a_job_and_its_keeper_have_no_terminal(desk):
    line = "ps -o tty= -p $$ -p $PPID > ttys"
    for words in (["queue", "add"], ["run", "--detach"]):
        desk.lab.terminal(
            "sh", "-c", 'paced "$@"; sleep 60', "-", *words, "sh", "-c", f"{line}; mv ttys {words[0]}"
        )
        assert [each[0] for each in desk.until_begun(words[0]).split()] == ["?", "?"]


def test_a_job_that_never_ends_gives_up_its_place_and_its_command_gives_it_more_time(desk):
    slow = desk.script("sleep 4", "--timeout", "1")
    behind = desk.script("true")
    found = desk.until(slow, "needs_you")
    assert found["why"] == "it was still working at its time limit of 1s"
    assert desk.wait(behind) == 0
    desk.follow(found)
    assert desk.wait(slow) == 0


def test_a_job_gets_the_variables_of_its_own_shell_and_none_is_stored(desk):
    first = desk.script(UNTIL_TOLD, env={"DATABASE_URL": "prod", "ONLY_THERE": "yes"})
    own = {
        "DATABASE_URL": "dev",
        "GITHUB_TOKEN": "made-up-github-token",
        "TZ": "Asia/Tokyo",
        "CLAUDECODE": "1",
    }
    second = desk.script("env > env", env=own | {"PACED_BUDGET": "$1"})
    (desk.lab.project / "go").touch()
    assert desk.wait(first, second) == 0
    seen = dict(line.split("=", 1) for line in (desk.lab.project / "env").read_text().splitlines())
    assert own.items() - seen.items() == {("CLAUDECODE", "1")}
    assert not {"ONLY_THERE", "PACED_BUDGET"} & seen.keys()
    assert desk.on_disk(TOKEN) == desk.on_disk("made-up-github") == desk.on_disk('"dev"') == []


def test_after_the_runners_death_a_job_gets_nothing_from_the_shell_that_starts_the_next(desk):
    desk("pause")
    job = desk.script("env > env", env={"DATABASE_URL": "dev", "JAVA_HOME": "/usr"})
    desk("resume", env={"DATABASE_URL": "prod", "JAVA_HOME": "/bin", "ANTHROPIC_API_KEY": "made-up-key"})
    assert desk.wait(job) == 0
    seen = dict(line.split("=", 1) for line in (desk.lab.project / "env").read_text().splitlines())
    assert (seen["JAVA_HOME"], seen["CLAUDE_CODE_OAUTH_TOKEN"]) == ("/usr", TOKEN)
    assert not {"DATABASE_URL", "ANTHROPIC_API_KEY"} & seen.keys()


def test_a_report_in_a_shell_with_an_api_key_neither_starts_the_backlog_nor_bills_it_to_that_key(desk):
    read(desk.lab, 95)
    job = desk.add("-p", "task")
    kill_runner(desk)
    desk.lab.run(["paced", "report"], env=API_KEY_ENV)
    wait_until(lambda: desk.processes("work"), "another runner")
    assert "too little" in desk.job(job)["why"]
    desk("retry", job, "--priority", "foreground", env=API_KEY_ENV)
    found = desk.until(job, "needs_you")
    assert (found["cause"], found["started_at"]) == ("payer", None)
    assert "another kind of login" in desk.follow(found, env=API_KEY_ENV, check=False).stderr
    desk.follow(found)
    assert desk.wait(job) == 0
    assert "ANTHROPIC_API_KEY" not in desk.started(job)["env"]


def test_jobs_with_no_worktree_run_one_at_a_time_in_a_folder(desk):
    first, second = desk.script(UNTIL_TOLD), desk.script("true")
    assert desk.wait(desk.script("true", cwd=desk.lab.home)) == 0
    assert desk.job(second)["why"] == f"after {first}, which is in the same folder"


@contextlib.contextmanager
def no_file_may_grow(desk, job):
    victims = [psutil.Process(pid) for pid in (desk.job(job)["pid"], desk("--json").json()["runner_pid"])]
    for each in victims:
        each.rlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    yield
    for each in victims:
        each.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)


@contextlib.contextmanager
def the_disk_is_full(desk, job):
    filler = desk.lab.paced_home / "filler"
    with contextlib.suppress(OSError), filler.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))
    yield
    filler.unlink()


@on_linux
@pytest.mark.parametrize("fullness", [no_file_may_grow, the_disk_is_full])
def test_a_disk_that_is_full_as_a_script_ends_costs_no_job_anything(desk, fullness, request):
    if fullness is the_disk_is_full:
        desk.lab.paced_home.mkdir(parents=True)
        if subprocess.call(
            [need("mount"), "-t", "tmpfs", "-o", "size=4m,mode=700", "none", desk.lab.paced_home]
        ):
            pytest.skip("this user may not mount a small disk")
        request.addfinalizer(lambda: subprocess.call(["umount", "--lazy", desk.lab.paced_home]))
    job = desk.script(f"touch begun; {UNTIL_TOLD}; seq 5000; echo worked")
    behind = desk.script("true", "--after", job)
    desk.until_begun("begun")
    runner_pid = desk("--json").json()["runner_pid"]
    with fullness(desk, job):
        (desk.lab.project / "go").touch()
        time.sleep(4)
        assert desk.job(job)["state"] == "running" and is_running(runner_pid)
    assert desk.wait(job, behind) == 0
    assert desk("logs", job).stdout.split() == [*map(str, range(1, 5001)), "worked"]


def test_a_log_keeps_only_its_start_and_its_end_and_goes_with_its_job(desk):
    job = desk.script("echo first; yes | head -c 30000000; echo last; touch begun; yes")
    log = desk.lab.paced_home / "jobs" / f"{job}.log"
    sizes = []
    wait_until(
        lambda: sizes.append(log.exists() and log.stat().st_size) or (desk.lab.project / "begun").exists()
    )
    text = wait_until(lambda: (found := log.read_text()).count(output.CUT) == 1 and found)
    assert text.startswith("first\ny\n") and max(*sizes, len(text)) <= 8 << 20
    desk("rm", job)
    assert not log.exists() and not desk.processes("yes")

    ended = desk.script("echo first; yes | head -c 20000000; echo last")
    assert desk.wait(ended) == 0
    lines = log.with_stem(ended).read_text().splitlines()
    assert (lines[0], lines[-1], lines.count(output.CUT)) == ("first", "last", 1)


def test_a_job_that_was_added_through_another_mount_affects_no_other_and_doctor_names_it(desk):
    (mount := desk.lab.root / "mount").symlink_to(desk.lab.home)
    (gone := desk.lab.root / "only-there").mkdir()
    desk("pause")
    other_way = {"PACED_HOME": str(mount / ".local/state/paced")}
    fine, lost = desk.script("echo fine", env=other_way), desk.script("touch here", env=other_way, cwd=gone)
    last = desk.script("true")
    mount.unlink()
    gone.rmdir()
    desk("resume")
    assert desk.wait(fine, last) == 0 and desk("logs", fine).stdout == "fine\n"
    found = desk.until(lost, "needs_you")
    assert (
        f"Job {lost} needs you: {gone} is no longer there"
        in desk.lab.run(["paced", "doctor"], check=False).stdout
    )
    desk.follow(found)
    assert desk.wait(lost) == 0 and (desk.lab.project / "here").exists()


def test_a_record_that_cannot_be_read_affects_no_other_job(desk):
    desk("pause")
    bad, good = desk.script("true"), desk.script("true")
    with contextlib.closing(sqlite3.connect(desk.lab.paced_home / "jobs/jobs.db")) as db, db:
        db.execute("UPDATE jobs SET record = '{\"id\": 7' WHERE id = ?", [bad])
    desk("resume")
    assert desk.wait(good) == 0
    checks = desk.lab.run(["paced", "doctor", "--json"], check=False).json()["checks"]
    (finding,) = [each for each in checks if each["name"] == "queue"]
    assert finding["state"] == "broken" and bad in desk().stdout
    desk.sh(finding["fix"].partition(": ")[2])
    assert bad not in desk().stdout


def test_a_program_that_has_gone_needs_you_and_a_retry_takes_the_shells_new_path(desk):
    desk.write({"old/tool": "#!/bin/sh\n"})
    path = desk.lab.env["PATH"]
    desk("pause")
    job = desk.add("tool", env={"PATH": f"{desk.lab.project}/old:{path}"})
    shutil.move(desk.lab.project / "old", desk.lab.project / "new")
    desk("resume")
    found = desk.until(job, "needs_you")
    assert (found["why"], found["exit_code"]) == (
        "it could not be started: tool cannot be run: No such file or directory",
        127,
    )
    desk.follow(found, env={"PATH": f"{desk.lab.project}/new:{path}"})
    assert desk.wait(job) == 0


@pytest.mark.parametrize("meanwhile", ["nothing", "cancel", "pause", "new terms", "rm"])
def test_the_runner_looks_again_inside_its_transaction(desk, monkeypatch, meanwhile):
    desk("pause")
    job = desk.script("touch ran")
    monkeypatch.setattr(os, "environ", desk.lab.env | {"PACED_HOME": str(desk.lab.paced_home)})
    monkeypatch.setattr(job_db.paths, "home", lambda: str(desk.lab.paced_home))
    backlog.set_paused(False)
    chosen, own = records.find(job), runner.Runner(None)
    changes = {
        "nothing": lambda: None,
        "cancel": lambda: backlog.cancel(backlog.by_name(job)),
        "pause": lambda: backlog.set_paused(True),
        "new terms": lambda: backlog.retry(backlog.by_name(job), Amendment({"PACED_RESERVE": "90"})),
        "rm": lambda: backlog.remove(backlog.by_name(job)),
    }
    # The change comes after the choice and after the keeper's start, but before the transaction.
    start_keeper = runner.starter.keeper

    @contextlib.contextmanager
    def keeper(job, lock, env):
        with start_keeper(job, lock, env) as process:
            changes[meanwhile]()
            yield process

    with job_db.claim("runner"):  # so that a keeper which leaves starts no other runner
        monkeypatch.setattr(runner.starter, "keeper", keeper)
        own.start(chosen)
        for each in own._keepers:
            each.wait(60)
    assert (desk.lab.project / "ran").exists() == (meanwhile == "nothing")


def test_waiting_for_ten_thousand_jobs_never_sleeps_past_its_timeout(desk, monkeypatch):
    desk("pause")
    with desk.stored() as jobs:
        jobs.add((Job(id=f"{number:08x}", state="waiting", queued=True), None) for number in range(10_000))
    monkeypatch.setenv("PACED_HOME", str(desk.lab.paced_home))
    slept_s, sleep = [], time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: (slept_s.append(seconds), sleep(seconds)))
    assert waiting.wait((), 1.0).timed_out
    assert sum(slept_s) <= 1.05


def test_what_is_piped_to_add_reaches_the_job_and_a_loops_own_input_is_left_to_it(desk):
    then = {"THEN": "open('given', 'w').write(sys.stdin.read())"}
    desk.write({"spec": "The spec.\n", "list": "one\ntwo\nthree\n"})
    desk.sh("(sleep 0.5; cat spec) | paced queue add -- claude -p 'Implement this'", env=then)
    assert desk.wait() == 0 and (desk.lab.project / "given").read_text() == "The spec.\n"
    desk("pause")
    loop = 'while read -r task; do paced queue add -p "$task"; done'
    desk.sh(f"{loop} < list" + f"; cat list | {loop}" * (sys.platform == "linux"))
    assert [job["name"] for job in desk.jobs()[1:]] == ["one", "two", "three"] * (
        1 + (sys.platform == "linux")
    )


def test_an_input_that_never_ends_does_not_hang_add(desk):
    assert "none came within 3 seconds" in desk("add", "true", stdin_text=None).stderr


def test_a_job_starts_no_earlier_than_its_time_and_keeps_nobody_back(desk):
    later, now = desk.script("true", "--at", "3s"), desk.script("true")
    due_at = desk.job(later)["added_at"] + 2.5
    assert desk.wait() == 0
    assert desk.job(now)["started_at"] < desk.job(later)["started_at"] >= due_at
    tomorrow = desk.script("true", "--at", "1d")
    desk("retry", tomorrow, "--at", "now")
    assert desk.wait(tomorrow) == 0


@pytest.mark.parametrize(
    ("manager", "folder", "env", "said"),
    [
        (service.Launchd(), "Documents/app", {}, "Full Disk Access"),
        (service.Launchd(), "code/app", {}, "Lock the screen"),
        (service.Systemd(None), "Documents/app", {}, "loginctl enable-linger"),
        (None, "app", {"WSL_DISTRO_NAME": "Debian"}, "WSL stops"),
    ],
)
def test_what_would_stop_the_night_on_this_machine_is_named(
    monkeypatch, tmp_path, manager, folder, env, said
):
    for name, value in (env | {"HOME": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(service, "owner", lambda unit: manager)
    monkeypatch.setattr(cautions, "_lingers", lambda: False)
    found = " ".join(map(" ".join, cautions.for_the_night([str(tmp_path / folder)])))
    assert said in found and ("Full Disk Access" in found) == (said == "Full Disk Access")


def test_add_and_doctor_both_say_what_would_stop_the_night(desk):
    wsl = {"WSL_DISTRO_NAME": "Debian"}
    assert "WSL stops" in desk("add", "true", env=wsl).stderr
    assert "WSL stops" in desk.lab.run(["paced", "doctor"], env=wsl, check=False).stdout


def test_a_job_that_an_api_key_pays_for_says_so(desk):
    added = desk("add", "-p", "Fix it", env=API_KEY_ENV)
    assert "has ANTHROPIC_API_KEY, so the work is billed to that" in " ".join(added.stderr.split())
    assert [job["billed_to"] for job in desk.jobs()] == [["ANTHROPIC_API_KEY"]]
    assert "billed" not in desk("add", "-p", "Fix that").stderr
