"""The shared ledger in the files: its cost stays flat, its lock guards every grant, and it loses nothing."""

import contextlib
import json
import os
import shutil
import sqlite3
import time
from pathlib import Path

import pytest

from paced.fallback import ledger
from paced.store import checkpoint, inbox
from paced_client import api, paths, wire
from tests.harness.waiting import wait_until
from tests.processes.home import BACKGROUND, five_hour_pct, goes_on, hook_input

FORMATS = Path(__file__).parents[1] / "formats"
POOL = BACKGROUND | {"PACED_POOL": "p"}
TOKENS = {"input_tokens": 1000, "output_tokens": 200}


@pytest.fixture
def call(home, monkeypatch):
    """Calls through the client's own API, in this process, for more of them than a process each would allow."""
    for name in [name for name in os.environ if name.startswith(("PACED_", "CLAUDE_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home.path))
    monkeypatch.setattr("paced.fallback.calls.LOCK_PATIENCE_S", 0.01)
    return lambda method, env=None, **params: api.call(method, env=home.env | (env or {}), **params)


@pytest.fixture
def work(home, call):
    """Sends requests that cost so much each, as the mod does."""
    spent = {}

    def work(session, count, env=POOL, usd=0.01):
        for _ in range(count):
            about = {"session": session, "request": os.urandom(4).hex(), "model": "m"}
            usage = {"cost": {"usd": spent.get(session, 0)}}
            assert call("admit", env, usage=usage, **about)["action"] == "go"
            spent[session] = spent.get(session, 0) + usd
            call("report", env, usage={"cost": {"usd": spent[session]}}, tokens=TOKENS, **about)

    call("push", payload=home.payload("feeder", 10))
    return work


@pytest.fixture
def decoded(monkeypatch):
    """The inbox's lines that this process has decoded."""
    lines, decode = [], inbox._decode
    monkeypatch.setattr(inbox, "_decode", lambda raw: lines.append(raw) or decode(raw))
    return lines


def pool_spent(status):
    return pytest.approx(status["pools"][0]["spent"])


def spend_rows(home):
    with (
        contextlib.suppress(sqlite3.Error),
        contextlib.closing(sqlite3.connect(home.folder / "history.db")) as db,
    ):
        return db.execute("SELECT count(*) FROM spend WHERE session = 'worker'").fetchone()[0]


def is_drained(home):
    return wait_until(lambda: not os.listdir(home.folder / "inbox"))


@pytest.mark.parametrize("kind", ["dead", "stalled", "cut off", "damaged state"])
def test_a_call_replays_no_more_late_in_an_outage_than_early(home, call, work, decoded, monkeypatch, kind):
    with contextlib.ExitStack() as outage:
        if kind == "stalled":
            home.serve()
            outage.enter_context(home.stalled())
            monkeypatch.setattr(wire, "PATIENT_S", 0.001)
            monkeypatch.setattr(wire, "QUICK_S", 0.001)
        elif kind == "cut off":
            monkeypatch.setenv("PACED_SOCKET", str(home.path / "link.sock"))
        elif kind == "damaged state":
            home.write(home.folder / "state.json", "{")
        call("budget", spec="$100", pool="p")
        for done in range(7, 71, 7):
            work("worker", 7)
            decoded.clear()
            assert pool_spent(call("status")) == done * 0.01
            assert (
                len(decoded) <= ledger.PACK_AFTER
                and len(os.listdir(ledger.folder())) <= ledger.PACK_AFTER + 2
            )
    if kind != "cut off":
        home.daemon or home.serve()
        assert pool_spent(home.call("status")) == 0.7 and is_drained(home)
        wait_until(lambda: spend_rows(home) == 70, "a row of history for each request")


@pytest.mark.slow
def test_of_49_sessions_that_ask_for_a_pools_last_three_requests_after_9800_entries_three_go(
    home, call, work
):
    call("budget", spec="$4.6", pool="p")
    work("first", 1, usd=1.0)
    (sample, *_) = (json.loads(line) for line in (FORMATS / "inbox-1.jsonl").open() if '"Push"' in line)
    for number in range(49):  # as 0.1.0 left them: 200 entries in each session's file
        sample["event"]["caller"]["session"] = f"old{number}"
        lines = (json.dumps(sample | {"id": f"{number}-{n}", "place": 100 + n}) + "\n" for n in range(200))
        home.write(home.folder / f"inbox/{number:016x}.jsonl", "".join(lines))
    alive = POOL | {"CLAUDE_PID": str(os.getpid())}  # so that a request counts however slow this test is
    asking = [
        home.begin("paced-client call", json.dumps({"method": "admit", "params": params}), **alive)
        for params in ({"session": f"s{number}", "request": "r", "model": "m"} for number in range(49))
    ]
    assert [each.wait(100) for each in asking] == [0] * 49
    first = [each.json()["result"]["action"] for each in asking]
    again = [call("admit", alive, session=f"s{n}", request="r", model="m")["action"] for n in range(49)]
    went = [n for n in range(49) if "go" in (first[n], again[n])]
    assert len(went) == 3 and set(first + again) == {"go", "wait"}


def test_without_the_lock_only_foreground_work_with_no_budget_goes(home, call, work):
    call("budget", spec="$5", pool="p")

    def actions():
        terms = {
            "background": BACKGROUND,
            "pooled": {"PACED_POOL": "p"},
            "own": {"PACED_BUDGET": "$50"},
            "free": {},
        }
        return {name: call("admit", env, session=name, request="r")["action"] for name, env in terms.items()}

    with inbox.locked(0):
        assert actions() == {"background": "wait", "pooled": "wait", "own": "wait", "free": "go"}
        assert "has the lock" in call("admit", BACKGROUND, session="background", request="r")["text"]
        refused = call("acquire", agents=1)
        assert (refused["granted"], refused["lease"]) == (0, None) and "has the lock" in refused["text"]
        assert call("hook", payload=json.loads(hook_input("free")), env=BACKGROUND)["waiting"] is None
        assert [each["id"] for each in call("status")["sessions"] if each["in_flight"]] == ["free"]
    assert set(actions().values()) == {"go"} and call("acquire", agents=1)["granted"] == 1


def test_a_hook_waits_for_the_lock_and_goes_on_once_it_is_free(home, call, work):
    quick = "from paced.fallback import calls\ncalls.LOCK_PATIENCE_S = calls.RECHECK_S = 0.01"
    claude = home.spawn(["sleep", "300"])
    with inbox.locked(0):
        headless = {
            "CLAUDE_PID": str(claude.pid),
            "CLAUDE_CODE_SESSION_ATTENDED": "0",
            "CLAUDE_CODE_ENTRYPOINT": "sdk-cli",
        }
        hook = home.begin("paced-client hook", hook_input("worker"), before=quick, **headless)
        wait_until(lambda: "has the lock" in claude.stderr)
        assert hook.returncode is None
    assert goes_on(hook)


def test_an_order_and_a_report_need_no_lock(home, call, work):
    call("budget", spec="$5", pool="p")
    about = {"session": "worker", "request": "r", "env": POOL}
    call("admit", usage={"cost": {"usd": 0}}, **about)
    with inbox.locked(0):
        call("report", usage={"cost": {"usd": 2}}, tokens=TOKENS, **about)
        for _ in range(ledger.PACK_AFTER):
            call("release", all=True)
            call("hold", all=True)
    for status in (call("status"), call("status"), home.serve() and home.call("status")):
        assert status["hold_all"] and pool_spent(status) == 2


def test_with_nowhere_to_write_only_work_with_a_budget_waits(home, call):
    home.write(home.folder / "inbox", "a file in the folder's place")
    waiting = call("admit", {"PACED_BUDGET": "$5"}, session="budgeted", request="r")
    assert waiting["action"] == "wait" and "cannot be written" in waiting["text"]
    assert call("admit", BACKGROUND, session="plain", request="r")["action"] == "go"


class Crash(BaseException):
    pass


@pytest.mark.parametrize("is_full", [False, True], ids=["log", "full log"])
@pytest.mark.parametrize("point", ["checkpoint", "first unlink", "third unlink"])
def test_a_crash_while_packing_loses_and_repeats_nothing(home, call, work, monkeypatch, point, is_full):
    call("budget", spec="$5", pool="p")
    work("worker", 10)
    monkeypatch.setattr(inbox, "MAX_LOG_BYTES", 2000 if is_full else inbox.MAX_LOG_BYTES)
    with inbox.locked(0):  # so that nothing is packed yet
        call("budget", spec="$5", pool="p")  # repeated later, this would forget the spend
        for _ in range(ledger.PACK_AFTER):
            call("hold", session="feeder")
    unlink, calls = os.unlink, iter(range(3 if point == "third unlink" else 1, 0, -1))

    def crash(path, *others):
        if next(calls) == 1:
            raise Crash
        unlink(path)

    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(*((checkpoint, "save") if point == "checkpoint" else (os, "unlink")), crash)
        call("status")
    work("worker", 10)
    assert pool_spent(call("status")) == 0.1
    home.serve()
    assert pool_spent(home.call("status")) == 0.1 and home.session("worker")["spent_usd"] == 0.2


@pytest.mark.parametrize(
    "harm", ["checkpoint deleted", "checkpoint cut short", "log torn", "state.json saved"]
)
def test_the_checkpoint_is_only_a_shortcut(home, call, work, harm):
    home.serve()
    home.stop()
    call("budget", spec="$5", pool="p")
    work("worker", 20)
    kept, log = Path(checkpoint.file(paths.inbox_dir())), Path(inbox.log_file(paths.inbox_dir()))
    if harm == "checkpoint deleted":
        kept.unlink()
    elif harm == "checkpoint cut short":
        kept.write_bytes(kept.read_bytes()[:-50])
    elif harm == "log torn":
        with log.open("ab") as file:
            file.write(b'{"format":2,"id":"torn","at')
    else:
        saved = home.state()
        saved["state"]["budgets"]["pool:later"] = json.loads(kept.read_text().splitlines()[1])["state"][
            "budgets"
        ]["pool:p"]
        home.write(home.folder / "state.json", saved)
    work("worker", 20)
    for status in (call("status"), home.serve() and home.call("status")):
        pools = {each["pool"]: each["spent"] for each in status["pools"]}
        assert pools["p"] == pytest.approx(0.4) and ("later" in pools) is (harm == "state.json saved")
    wait_until(lambda: spend_rows(home) == 40)


def test_a_daemon_that_dies_before_it_deletes_the_log_repeats_nothing(home, call, work):
    call("budget", spec="$5", pool="p")
    work("worker", 20)
    shutil.copytree(home.folder / "inbox", home.path / "copy")
    home.serve()
    home.call("budget", spec="$9", pool="p")
    home.crash()
    shutil.copytree(home.path / "copy", home.folder / "inbox", dirs_exist_ok=True)
    work("worker", 10)
    for status in (call("status"), home.serve() and home.call("status")):
        assert status["pools"][0]["limit"] == 9 and pool_spent(status) == 0.1


@pytest.mark.parametrize("daemon", ["new", "stalled"])
def test_past_the_logs_limit_only_history_is_lost(home, call, work, monkeypatch, daemon):
    monkeypatch.setattr(inbox, "MAX_LOG_BYTES", 30_000)
    with contextlib.ExitStack() as outage:
        if daemon == "stalled":
            home.serve()
            outage.enter_context(home.stalled())
            monkeypatch.setattr(paths, "socket_file", lambda: "/dev/null")
        for number in range(12):
            call("budget", spec="$5", pool=f"p{number}")
            work("worker", 8, BACKGROUND | {"PACED_POOL": f"p{number}"})
        call("push", payload=home.payload("feeder", 30))
        assert os.path.getsize(inbox.log_file(paths.inbox_dir())) < 50_000
    home.daemon or home.serve()
    status = home.call("status")
    assert [each["spent"] for each in status["pools"]] == [pytest.approx(0.08)] * 12
    assert five_hour_pct(status) == 30 and is_drained(home)
    assert 10 < wait_until(lambda: spend_rows(home)) < 96


def test_a_dead_sessions_request_stops_counting_and_a_slow_ones_does_not(home, call, work, monkeypatch):
    call("budget", spec="$2.5", pool="p")
    work("first", 1, usd=1.0)
    process = home.spawn(["sleep", "300"])

    def ask(session, pid):
        return call("admit", POOL | {"CLAUDE_PID": str(pid)}, session=session, request="r", model="m")[
            "action"
        ]

    assert ask("slow", process.pid) == "go"
    work("other", ledger.PACK_AFTER, env={})  # so that it is the checkpoint that remembers the process
    monkeypatch.setenv("PACED_NOW", str(time.time() + 120))
    assert ask("next", os.getpid()) == "wait"
    process.close()
    with monkeypatch.context() as container:
        container.setattr(ledger.processes, "pid_space", lambda: 7)
        assert ask("next", os.getpid()) == "wait", "its pid means nothing there"
    assert ask("next", os.getpid()) == "go" and "Watched" in home.inbox()


def test_a_session_whose_process_was_never_seen_is_not_taken_for_dead(home, call, work):
    call("budget", spec="$2.5", pool="p")
    work("first", 1, usd=1.0)
    far = POOL | {"CLAUDE_PID": str(2**22 + 1)}  # above any system's largest
    assert call("admit", far, session="far", request="r", model="m")["action"] == "go"
    assert call("admit", POOL, session="next", request="r", model="m")["action"] == "wait"


@pytest.mark.parametrize("used_pct", [70, 95], ids=["waiting their turn", "held until the reset"])
def test_sessions_that_died_unseen_block_nobody_for_longer_than_a_request_can_last(
    home, call, monkeypatch, used_pct
):
    monkeypatch.setattr(ledger, "PACK_AFTER", 100)
    call("push", payload=home.payload("feeder", used_pct))
    asked = [call("admit", BACKGROUND, session=f"dead{each}", request="r") for each in range(45)]
    assert asked[-1]["action"] == "wait"
    monkeypatch.setenv("PACED_NOW", str(time.time() + 901 if used_pct < 90 else home.resets_at + 1))
    assert call("admit", BACKGROUND, session="next", request="r")["action"] == "go"
    assert call("admit", BACKGROUND, session="dead44", request="r")["action"] == "go", "it was only slow"
