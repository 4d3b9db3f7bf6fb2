"""Crashes, full disks, damaged files, restarts and clocks that jump."""

import contextlib
import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from paced.store.formats import FORMAT
from tests.harness.tools import need
from tests.harness.waiting import DEADLINE_S, wait_until
from tests.processes.home import (
    BACKGROUND,
    HOUR_S,
    MOVABLE_CLOCK,
    Home,
    five_hour_pct,
    goes_on,
    hook_input,
    request,
    stays_held,
)
from tests.sampling import usually

NO_BIND = """
import errno, sys
def refuse(event, arguments):
    if event == "socket.bind" and {where!r} in arguments[1]:
        raise OSError(errno.ENOTSUP, "Operation not supported")
sys.addaudithook(refuse)
"""


@pytest.mark.timeout(900)
@pytest.mark.parametrize("kills", usually([20], [20, 200]))
def test_kill_9_at_random_moments_under_load_loses_nothing_that_was_acknowledged(home, kills):
    rng, numbers, total = random.Random(kills), itertools.count(), 0
    home.write(home.config, "reserve_pct = 0")

    def order(kind, acknowledged):
        with contextlib.suppress(OSError, ValueError):  # until the daemon dies
            while True:
                name = f"n{next(numbers)}"
                env = home.env | {"PACED_ACCOUNT": kind}
                calls = {
                    "load": [request("push", payload=home.payload("load", 5), env=env)],
                    "budget": [request("budget", spec="$3", pool=name)],
                    "hold": [request("start", session=name), request("hold", session=name)],
                    "lease": [
                        request("acquire", agents=1, key=name, env=home.env | {"PACED_ACCOUNT": "load"})
                    ],
                }[kind]
                (replies,) = home.exchange(calls)
                if "result" in replies[-1] and replies[-1]["result"].get("granted", 1):
                    acknowledged.append(name)

    done = {"budget": [], "hold": [], "lease": []}
    for _ in range(kills + 1):
        home.serve()
        status = home.call("status")
        assert status["daemon"]["faults"] == []
        assert {each["pool"] for each in status["pools"]} >= set(done["budget"])
        assert {each["id"] for each in status["sessions"] if each["state"] == "held"} >= set(done["hold"])
        state = home.state()["state"]
        assert state["leases"].keys() >= set(done["lease"])
        total += min(map(len, done.values()))
        # Cleared away, so that no limit is ever reached.
        tidying = [request("end_lease", lease=name) for name in state["leases"]]
        tidying += [request("budget", spec="off", pool=each["pool"]) for each in status["pools"]]
        home.exchange(b"".join(json.dumps(each).encode() + b"\n" for each in tidying))
        if len(state["sessions"]) > 100:
            home.crash()
            (home.folder / "state.json").unlink()
            home.serve()

        home.feed(5, "load", {"PACED_ACCOUNT": "load"})
        done = {"budget": [], "hold": [], "lease": []}
        threads = [threading.Thread(target=order, args=each) for each in (done | {"load": []}).items()]
        for thread in threads:
            thread.start()
        time.sleep(rng.uniform(0.01, 0.15))
        home.crash()
        for thread in threads:
            thread.join()
    assert total >= kills / 2, "orders of every kind were being acknowledged"


@pytest.fixture
def disk(home):
    """Puts the state folder on a small file system of its own, and returns a way to change its options."""
    enter = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or home.spawn([*enter, "mount", "-t", "tmpfs", "x", home.path]).wait():
        pytest.skip("this machine does not allow a private mount")
    mount = home.root / "d"
    mount.mkdir()
    with subprocess.Popen([*enter, "sh"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as shell:

        def remount(options):
            print(f"mount -t tmpfs -o {options} x {mount}; echo $?", file=shell.stdin, flush=True)
            assert shell.stdout.readline() == "0\n"

        remount("size=1m")
        home.folder = Path(f"/proc/{shell.pid}/root{mount}/paced")
        home.env["PACED_HOME"] = str(home.folder)
        yield remount
        shell.communicate(timeout=DEADLINE_S)


def fill(home):
    with pytest.raises(OSError, match="No space"):
        (home.folder.parent / "filler").write_bytes(bytes(2 << 20))


def test_on_a_full_disk_orders_work_and_say_that_they_would_not_survive_a_restart(home, disk):
    home.serve()
    home.feed(10)
    wait_until(lambda: home.state()["usage"])
    with home.stalled():
        fill(home)
    for command in ("paced-client acquire --agents 2", "paced budget --pool p $3", "paced hold"):
        done = home.run(command)
        assert done.returncode == 0 and "a restart would lose it" in done.stdout and "No space" in done.stdout
    assert "No space" in home.ask("paced hold")["warning"] and "No space" in home.faults()["state.json"]
    hook = home.held_hook()
    assert not home.state()["state"]["hold_all"], "the old file is whole"
    (home.folder.parent / "filler").unlink()
    wait_until(lambda: home.state()["state"]["hold_all"] and "state.json" not in home.faults())
    assert home.ask("paced release")["warning"] is None and goes_on(hook)


@pytest.mark.parametrize("cause", ["No space", "Read-only"])
def test_with_no_daemon_and_nowhere_to_write_questions_work_and_orders_are_refused(home, disk, cause):
    home.serve()
    home.feed(10)
    lease = home.call("acquire", agents=1)["lease"]
    home.stop()
    fill(home) if cause == "No space" else disk("remount,ro")
    for command in ("paced hold", "paced budget --pool p $3", f"paced-client release {lease}"):
        refused = home.run(command)
        assert refused.returncode == 1 and "nothing was changed" in refused.stderr and cause in refused.stderr
    assert "not recorded" in home.ask("paced-client acquire --agents 1")["warning"]
    assert five_hour_pct(home.ask("paced-client policy")) == 10 and "11%" in home.bridge(11).stdout
    assert goes_on(home.run("paced-client hook", hook_input("a"), **BACKGROUND))
    if cause == "No space":
        home.serve()
        assert five_hour_pct(home.call("status")) == 10 and home.daemon_pid() == home.daemon.pid
    else:
        refused = home.run("paced serve")
        assert (
            refused.returncode == 1 and "Read-only file system. Fix it, or set PACED_HOME" in refused.stderr
        )
        assert goes_on(home.run("paced-client hook", hook_input("a", "SessionStart")))


STRAY = {"session": "gone", "agent": "main", "request": "", "route": "mod", "asked_at": 0, "since_at": 0}


@pytest.mark.parametrize(
    "content",
    [
        "",
        '{"format": 1, "state": {"acc',
        '{"format": 1, "state": {"sessions": 7}}',
        {"format": 1, "state": {"waiting": {"x": STRAY}}},
    ],
)
def test_a_damaged_state_file_is_set_aside_and_never_deleted(home, content):
    before = home.write(home.folder / "state.json", content).read_bytes()
    assert "is damaged" in home.ask("paced-client policy")["source_note"]
    home.serve()
    (aside,) = home.folder.glob("state.json.corrupt-*")
    assert aside.read_bytes() == before and aside.name in home.faults()["state.corrupt"]
    assert home.state()["format"] == FORMAT


def test_a_state_file_of_a_newer_format_is_left_untouched(home):
    before = home.write(home.folder / "state.json", {"format": FORMAT + 1, "state": "anything"}).read_bytes()
    refused = home.run("paced serve")
    assert refused.returncode == 1 and "upgrade paced" in refused.stderr
    assert goes_on(home.run("paced-client hook", hook_input("a", "SessionStart")))
    home.bridge(30)
    answer = home.ask("paced-client policy")
    assert five_hour_pct(answer) == 30 and "upgrade paced" in answer["source_note"]
    assert [path.read_bytes() for path in home.folder.glob("state.json*")] == [before]


def test_a_deleted_socket_and_a_spoilt_state_file_are_made_again(served):
    served.feed(40)
    wait_until(lambda: served.state()["usage"])
    served.socket.unlink()
    (served.folder / "state.json").write_text('{"usage": []}')
    served.run("paced-client hook", hook_input("a", "SessionStart"))
    wait_until(lambda: served.socket.exists() and served.state()["usage"])
    assert served.call("status")["daemon"]["pid"] == served.daemon.pid


@pytest.mark.parametrize("what", ["folder", "lock"])
def test_a_daemon_whose_folder_or_lock_is_deleted_makes_way_for_the_next(served, what):
    old = served.daemon
    with served.stalled():
        shutil.rmtree(served.folder) if what == "folder" else (served.folder / "paced.lock").unlink()
        if what == "folder":
            served.run("paced hold")
    assert old.wait() == 0
    if what == "folder":
        assert served.inbox() == ["HoldByHand"] and not (served.folder / "state.json").exists()
    served.run("paced-client hook", hook_input("a", "SessionStart"))
    assert served.call("status")["hold_all"] is (what == "folder")


def test_a_restart_lets_no_held_session_through(served):
    served.feed(95)
    hooks = [served.held_hook(name) for name in ("one", "two")]
    assert served.stop() == 0
    served.serve()
    assert stays_held(hooks[0]) and hooks[1].returncode is None
    served.call("release", session="one")
    assert goes_on(hooks[0]) and served.session("two")["state"] == "held"


def test_a_session_that_starts_during_a_shutdown_gets_a_new_daemon(served):
    served.daemon.signal(signal.SIGTERM)
    wait_until(lambda: not served.socket.exists())
    served.run("paced-client hook", hook_input("a", "SessionStart"))
    assert served.daemon_pid() not in (None, served.daemon.pid)


def test_a_hold_stands_while_the_daemon_is_stopped_and_can_still_be_released(served):
    served.feed(95)
    hook = served.held_hook(before="from paced_client import holding\nholding.POLL_S = 0.2")
    with served.stalled():
        assert stays_held(hook, 3)
        assert served.run("paced release --spend").returncode == 0
        assert goes_on(hook)
    wait_until(lambda: served.session("worker")["state"] != "held")


def test_after_a_suspend_holds_and_leases_are_over_and_old_news_is_not_announced(home):
    home.write(home.config, """notify_command = 'echo $PACED_EVENT >> ~/heard'""")
    home.move_clock(0)
    home.serve(before=MOVABLE_CLOCK)
    home.feed(10)
    home.call("acquire", agents=1, key="lease")
    home.feed(95)
    hook = home.held_hook()
    with home.stalled():
        home.move_clock(8 * HOUR_S)
    assert goes_on(hook)
    assert (
        five_hour_pct(home.call("status")) is None and not home.call("end_lease", lease="lease")["released"]
    )
    heard = home.path / "heard"
    wait_until(lambda: heard.exists() and "release" in heard.read_text())
    assert "reset" not in heard.read_text()


def test_a_clock_that_steps_back_lifts_no_hold_and_rejects_no_reading(home):
    home.move_clock(0)
    home.serve(before=MOVABLE_CLOCK)
    home.feed(95)
    hook = home.held_hook()
    home.move_clock(-4 * HOUR_S)
    home.feed(96)
    assert stays_held(hook) and five_hour_pct(home.call("status")) == 96 and home.faults() == {}


@pytest.mark.parametrize("name", ["a home with 'spaces' é", "long" * 30])
def test_an_awkward_home_path_works(name):
    with Home(name) as home:
        home.run("paced-client hook", hook_input("a", "SessionStart"))
        home.bridge(33)
        answer = home.ask("paced-client policy")
        assert (answer["source"], five_hour_pct(answer)) == ("daemon", 33)
        used = Path(home.run("paced-client hello").json()["socket"])
        assert len(os.fsencode(used)) <= 100 and used.parent.stat().st_mode & 0o077 == 0
        os.kill(home.daemon_pid(), signal.SIGTERM)
        wait_until(lambda: not used.exists())


@pytest.mark.parametrize(("where", "source"), [(".local", "daemon"), ("/", "file")])
def test_where_a_socket_is_refused_a_spare_one_or_the_files_serve(home, where, source):
    home.serve(before=NO_BIND.format(where=where))
    home.bridge(33)
    wait_until(lambda: home.state()["usage"] and not home.inbox())
    answer = home.ask("paced-client policy")
    assert (answer["source"], five_hour_pct(answer)) == (source, 33)
    assert home.stop() == 0


@pytest.mark.skipif(os.getuid() != 0 or sys.platform != "linux", reason="only root can be another user")
def test_another_user_is_refused_even_if_the_file_modes_let_them_in(served):
    for path in (served.socket, *itertools.takewhile(served.root.parent.__ne__, served.socket.parents)):
        path.chmod(0o777)
    command = [
        need("curl"),
        "-qs",
        "--unix-socket",
        served.socket,
        "-d",
        json.dumps(request("hold", all=True)),
    ]
    done = subprocess.run(
        [*command, "http://paced/rpc"], user=65534, env={}, capture_output=True, timeout=DEADLINE_S
    )
    assert json.loads(done.stdout)["error"]["message"] == "only the user who owns this daemon is served"
    assert not served.call("status")["hold_all"]
