"""A dead session's requests stop counting within seconds, and a live one's never do."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.harness.waiting import wait_until
from tests.processes.home import BACKGROUND

QUICK_LOOK = "from paced.daemon import processes\nprocesses.LOOK_S = 0.05"
SOON_S = 20
# Runs before `paced`. Once ~/reused exists, every pid belongs to a process that started at another time.
REUSED_PID = """
import os, psutil
true = psutil.Process._get_ident
def ident(self):
    pid, started_at = true(self)
    return pid, started_at + os.path.exists(os.path.expanduser("~/reused"))
psutil.Process._get_ident = ident
"""


def ask(home, session, pid, env=None, **params):
    env = BACKGROUND | {"CLAUDE_PID": str(pid)} | (env or {})
    return home.call("admit", env, session=session, request="r", **params)


def fly(home, session, pid, env=None):
    home.feed(10)
    assert ask(home, session, pid, env)["action"] == "go"
    assert home.session(session)["in_flight"] == 1


def stays_in_flight(home, session):
    time.sleep(0.5)  # ten looks
    return home.session(session)["in_flight"] == 1 and home.faults() == {}


@pytest.mark.parametrize("is_reaped", [True, False], ids=["gone", "zombie"])
def test_the_next_run_in_a_killed_sessions_pool_goes_within_seconds(served, is_reaped):
    served.call("budget", spec="$1000", pool="p")
    killed, pool = served.spawn(["sleep", "600"]), {"PACED_POOL": "p"}
    fly(served, "killed", killed.pid, pool)
    os.kill(killed.pid, signal.SIGKILL)
    if is_reaped:
        killed.wait()
    wait_until(lambda: not served.session("killed").get("in_flight"), "the death to be noticed", SOON_S)
    assert is_reaped or psutil.Process(killed.pid).status() == psutil.STATUS_ZOMBIE
    assert ask(served, "next", os.getpid(), pool)["action"] == "go"


def test_work_that_waits_behind_twenty_killed_sessions_is_woken(served):
    served.feed(62)
    doomed = [served.spawn(["sleep", "600"]) for _ in range(20)]
    for number, process in enumerate(doomed):
        ask(served, f"s{number}", process.pid)
    assert ask(served, "next", os.getpid())["reason"] == "queue"
    for process in doomed:
        process.close()
    assert ask(served, "next", os.getpid(), known="queue", wait_s=8)["action"] == "go"


def test_a_live_sessions_request_counts_even_while_it_is_stopped(home):
    home.serve(before=QUICK_LOOK)
    stopped = home.spawn(["sleep", "600"])
    fly(home, "a", stopped.pid)
    stopped.signal(signal.SIGSTOP)
    assert stays_in_flight(home, "a")


@pytest.mark.parametrize("pid", [2**22 + 1, 9_999_999_999])
def test_a_pid_that_was_never_alive_here_is_not_taken_for_a_death(home, pid):
    home.serve(before=QUICK_LOOK)
    fly(home, "remote", pid)
    assert stays_in_flight(home, "remote")


@pytest.mark.skipif(os.getuid() != 0 or sys.platform != "linux", reason="only root can be another user")
def test_another_users_process_with_the_same_pid_is_not_the_session(home):
    home.serve(before=QUICK_LOOK)
    with subprocess.Popen(["sleep", "60"], user=65534) as strangers:
        fly(home, "contained", strangers.pid)
        strangers.kill()
    assert stays_in_flight(home, "contained")


def test_a_new_process_with_a_dead_sessions_pid_does_not_keep_it_alive(home):
    home.serve(before=REUSED_PID)
    fly(home, "a", os.getpid())
    home.write(home.path / "reused", "")
    wait_until(lambda: not home.session("a").get("in_flight"), "the death to be noticed", SOON_S)


def test_a_resumed_session_is_followed_into_its_new_process(home):
    home.serve(before=QUICK_LOOK)
    old, new = (home.spawn(["sleep", "600"]) for _ in range(2))
    fly(home, "a", old.pid)
    fly(home, "a", new.pid)
    old.close()
    assert stays_in_flight(home, "a")
    new.close()
    wait_until(lambda: not home.session("a").get("in_flight"), "the death to be noticed", SOON_S)
