"""The daemon's life, and the files that it reads and writes."""

import json
import os
import shutil
import signal
import socket
import stat
import sys
import threading
import time
from pathlib import Path

import pytest

from tests.harness.folders import survey
from tests.harness.waiting import wait_until
from tests.processes.home import MOVABLE_CLOCK, five_hour_pct, goes_on, hook_input, request

FORMATS = Path(__file__).parents[1] / "formats"
SAMPLED_AT = 1_800_000_000


def stored_reserve(home):
    """Read from the file, because any request would make the daemon look at its config."""
    return home.state()["config"].get("reserve_pct", 10)


def test_twenty_simultaneous_starts_give_one_daemon(home):
    starts = [home.begin("paced serve") for _ in range(20)]
    wait_until(lambda: sum(each.returncode is None for each in starts) <= 1)
    (winner,) = (each for each in starts if each.returncode is None)
    wait_until(lambda: "daemon.started" in winner.stderr)
    assert home.call("status")["daemon"]["pid"] == winner.pid
    assert {(each.returncode, each.stderr) for each in starts if each is not winner} == {
        (3, f"paced is already running, as pid {winner.pid}.\n")
    }


def test_twenty_sessions_starting_together_launch_one_daemon_without_their_secrets(home):
    hooks = [
        home.begin("paced-client hook", hook_input(f"s{number}", "SessionStart"), ANTHROPIC_API_KEY="made-up")
        for number in range(20)
    ]
    assert all(goes_on(hook) for hook in hooks)
    wait_until(lambda: home.socket.exists() and len(home.call("status")["sessions"]) == 20)
    log = (home.folder / "paced.log").read_text()
    assert log.count("daemon.started") == 1 and "already running" not in log
    if (environment := Path(f"/proc/{home.daemon_pid()}/environ")).exists():
        assert b"made-up" not in environment.read_bytes()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_clean_shutdown_saves_and_takes_its_socket_away(served, number):
    with served.connect(), served.connect() as polling:
        polling.sendall(json.dumps(request("watch", after=2**62, wait_s=30)).encode() + b"\n")
        served.feed(41)
        assert served.stop(number) == 0
    assert five_hour_pct(served.state()["usage"][0]) == 41
    assert not served.socket.exists() and "level=error" not in served.daemon.stderr
    assert "Traceback" not in served.daemon.stderr


def test_a_daemon_started_with_its_standard_streams_closed_serves(home):
    daemon = home.spawn(["sh", "-c", 'exec "$0" -I -m paced serve <&- >&- 2>&-', sys.executable])
    wait_until(home.socket.exists)
    assert home.ask("paced status")["source"] == "daemon"
    daemon.signal(signal.SIGTERM)
    assert daemon.wait() == 0


def test_systemd_is_told_ready_only_once_the_socket_answers(home):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(home.root / "notify"))
        manager.settimeout(60)
        home.daemon = home.begin("paced serve", NOTIFY_SOCKET=manager.getsockname())
        assert manager.recv(64) == b"READY=1"
        assert home.call("status")["source"] == "daemon"
        home.stop()
        assert manager.recv(64) == b"STOPPING=1"


def test_everything_in_the_state_folder_is_private(home):
    home.folder.mkdir(mode=0o755, parents=True)
    home.bridge(10)
    home.run("paced-client hook", hook_input("a", "SessionStart"))
    home.feed(11)
    assert [path for path in (home.folder, *home.folder.iterdir()) if path.stat().st_mode & 0o077] == []


def test_a_shared_folder_is_not_taken_over(home):
    home.folder.mkdir(parents=True)
    home.folder.chmod(0o1777)
    refused = home.run("paced serve")
    assert refused.returncode == 1 and "PACED_HOME" in refused.stderr
    assert stat.S_IMODE(home.folder.stat().st_mode) == 0o1777


def test_the_state_file_is_always_whole_and_within_a_second_of_a_stream_of_changes(served):
    stop, fed = threading.Event(), []

    def feed():
        while not stop.wait(0.02):
            fed.append((round(1 + len(fed) / 100, 2), time.time()))
            served.feed(fed[-1][0])

    feeder, seen = threading.Thread(target=feed), {}
    feeder.start()
    try:
        while len(seen) < 7:
            state = served.state()  # a torn file would not parse
            seen[state["written_at"]] = five_hour_pct(state["usage"][0]) if state["usage"] else None
            time.sleep(0.002)
    finally:
        stop.set()
        feeder.join()
    times = sorted(seen)[1:]
    assert min(later - at for at, later in zip(times, times[1:])) < 1  # noqa: B905, RUF007
    assert [seen[at] for at in times] == sorted({seen[at] for at in times})
    wait_until(lambda: five_hour_pct(served.state()["usage"][0]) == fed[-1][0])


def test_nothing_is_written_while_idle_sessions_repeat_themselves(home):
    home.write(home.config, "reserve_pct = 12")
    home.write(home.monitor, {"model_weekly": {"used_percentage": 5}})
    home.serve(before="import paced.daemon.engine as engine\nengine.IDLE_TICK_S = 0.2")
    payloads = [home.payload(session, 30) for session in "ab"]

    def files():
        return survey(home.folder, lambda path: path.stat().st_mtime_ns), home.daemon.stderr

    def stays_still():
        before = files()
        for _ in range(15):
            for payload in payloads:
                home.call("push", payload=payload)
            for question in ("status", "policy", "verdict"):
                home.call(question)
            time.sleep(0.1)
        return files() == before

    wait_until(stays_still, "the first pushes to be written", timeout_s=15)
    assert stays_still()


def test_the_config_is_followed_into_a_new_folder_across_a_replacement_and_through_a_link(served):
    served.write(served.config, "reserve_pct = 11")
    wait_until(lambda: stored_reserve(served) == 11)
    served.write(served.path / "draft", "reserve_pct = 12").replace(served.config)
    wait_until(lambda: stored_reserve(served) == 12)
    target = served.write(served.path / "dotfiles/paced.toml", "reserve_pct = 13")
    (served.path / "link").symlink_to(target)
    (served.path / "link").replace(served.config)
    wait_until(lambda: stored_reserve(served) == 13)
    served.write(served.path / "draft", "reserve_pct = 14").replace(target)
    wait_until(lambda: stored_reserve(served) == 14)
    served.config.unlink()
    wait_until(lambda: served.call("status")["reserve_pct"] == 10)


def test_an_editor_that_empties_the_config_before_writing_it_lets_nothing_through(home):
    home.write(home.config, "reserve_pct = 50")
    home.serve(before="import paced.daemon.sources as sources\nsources.EMPTIED_S = 60")
    home.feed(60)
    hook = home.held_hook()
    for saving in (lambda: home.config.write_text(""), home.config.unlink):
        saving()
        assert home.session("worker")["state"] == "held"
    home.write(home.config, "reserve_pct = 20")
    assert goes_on(hook)


def test_a_bad_config_is_reported_by_key_and_the_last_good_one_stays(home):
    nightly = '\n[folders]\n"~/nightly" = "idle"'
    home.write(home.config, "reserve_pct = 25" + nightly)
    home.serve()
    home.write(home.config, "reserve_pct = 140" + nightly)
    problem = "config.toml: reserve_pct is 140; use 0-99"

    def check(session):
        home.run("paced-client hook", hook_input(session, "UserPromptSubmit", cwd=f"{home.path}/nightly/x"))
        status = home.ask("paced status")
        assert status["reserve_pct"] == 25 and problem in json.dumps(status)
        assert {each["id"]: each["priority"] for each in status["sessions"]}[session] == "idle"

    check("live")
    assert home.daemon.stderr.count(problem) == 1
    home.crash()
    check("from-the-file")
    home.serve()
    check("restarted")
    home.write(home.config, "reserve_pct = 30")
    status = home.call("status")
    assert (status["reserve_pct"], status["daemon"]["config_error"]) == (30, None)


def test_a_monitors_file_is_watched_and_a_half_written_one_erases_nothing(served):
    served.write(served.monitor, {"short_window": {"used_percentage": 72, "resets_at": served.resets_at}})
    wait_until(lambda: [five_hour_pct(each) for each in served.state()["usage"]] == [72])
    served.write(served.monitor, '{"short_window": {"used_perc')
    assert five_hour_pct(served.call("policy")) == 72 and "not valid JSON" in served.faults()["monitor"]
    served.write(served.monitor, {"short_window": {"used_percentage": 15}})
    assert five_hour_pct(served.call("policy")) == 15 and served.faults() == {}


def test_a_pipe_in_place_of_a_file_does_not_block_the_daemon(served):
    for path in (served.monitor, served.config):
        path.parent.mkdir(parents=True)
        os.mkfifo(path)
        with open(os.open(path, os.O_RDWR), "wb"):
            assert served.call("verdict", monitor_file=str(path))["verdict"] == "NO-DATA"


def test_the_notify_command_hears_of_a_hold_its_release_and_the_reset(home):
    heard = home.write(home.path / "heard", "")
    home.write(home.config, """notify_command = 'echo "$PACED_EVENT: $PACED_MESSAGE" >> ~/heard'""")
    home.move_clock(0)
    home.serve(before=MOVABLE_CLOCK)
    home.feed(95)
    hook = home.held_hook()
    home.move_clock(home.resets_at - time.time() + 5)
    assert goes_on(hook)
    wait_until(lambda: heard.read_text().count("\n") == 3)
    held, *rest = heard.read_text().splitlines()
    assert held.startswith("hold: Session worker is held until") and "reached the reserve" in held
    assert sorted(rest) == [
        "release: Session worker is no longer held.",
        "reset: The 5-hour window has reset from 95%.",
    ]


@pytest.mark.parametrize("folder", [".local/bin", "bin", ".cargo/bin"])
def test_the_notify_command_finds_the_users_own_programs_under_a_services_bare_path(home, folder):
    home.write(home.path / folder / "tell-me", '#!/bin/sh\necho "$PACED_EVENT $PATH" > ~/heard').chmod(0o755)
    home.write(home.config, 'notify_command = "tell-me"')
    home.serve(PATH="/usr/bin:/bin")
    home.call("hold", all=True)
    home.call("admit", session="a", request="r")
    heard = wait_until(lambda: (home.path / "heard").exists() and (home.path / "heard").read_text())
    assert heard.startswith("hold /usr/bin:/bin:") and ":/opt/homebrew/bin:" in heard


@pytest.mark.parametrize(
    ("command", "timeout_s", "fault"),
    [
        ("exit 9", 60, "it exited 9"),
        ("no-such-program", 60, "not on the daemon's PATH"),
        ("kill -TERM 0", 60, "it was ended by signal 15"),
        ("sleep 60", 0.1, "it ran longer than the limit of 0.1 seconds"),
    ],
)
def test_a_failing_notify_command_is_reported_and_changes_nothing(home, command, timeout_s, fault):
    home.write(home.config, f'notify_command = "{command}"')
    home.serve(before=f"from paced.daemon import announcer\nannouncer.COMMAND_TIMEOUT_S = {timeout_s}")
    home.call("hold", all=True)
    assert home.call("admit", session="a", request="r")["action"] == "wait"
    assert fault in wait_until(home.faults)["notify_command"]


@pytest.mark.parametrize("source", ["file", "daemon"])
def test_the_first_stored_formats_still_open(home, source):
    (home.folder / "inbox").mkdir(parents=True)
    shutil.copy(FORMATS / "state-1.json", home.folder / "state.json")
    shutil.copy(FORMATS / "inbox-1.jsonl", home.folder / "inbox")
    if source == "daemon":
        home.move_clock(SAMPLED_AT + 10 - time.time())
        home.serve(before=MOVABLE_CLOCK)
    status = home.ask("paced status", PACED_NOW=str(SAMPLED_AT + 10), PACED_ACCOUNT="sample")
    assert (status["source"], five_hour_pct(status), status["reserve_pct"]) == (source, 46, 10)
    assert {each["pool"]: each["limit"] for each in status["pools"]} == {"stored": 3, "queued": 5}
    assert {each["id"]: each["state"] for each in status["sessions"]}["worker"] == "held"
    assert status["accounts"][0]["leased_agents"] == 3
