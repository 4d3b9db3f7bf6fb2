"""With no daemon, or one that does not answer."""

import json
import signal
import sys
import time

import pytest

from paced.store import inbox
from tests.harness.waiting import wait_until
from tests.processes.home import BACKGROUND, LATE, five_hour_pct, goes_on, has_ended, hook_input, stays_held

SANDBOX = """
import sys
def refuse(event, arguments):
    if event == "socket.__new__":
        raise PermissionError(1, "Operation not permitted")
sys.addaudithook(refuse)
"""


def leased(status):
    return status["accounts"][0]["leased_agents"]


def test_pushes_wait_in_the_inbox_are_read_from_it_and_are_drained(home):
    for pct in (20, 21, 22):
        line = home.bridge(pct).stdout
    assert "22%" in line and home.inbox() == ["Push"] * 3
    assert five_hour_pct(home.ask("paced-client policy")) == 22
    assert not (home.folder / "state.json").exists(), "only the daemon writes it"
    home.serve()
    assert five_hour_pct(home.call("status")) == 22 and home.session("feeder")["spent_usd"] == 0.02
    assert home.inbox() == []


def test_a_crash_before_the_inbox_is_deleted_repeats_nothing(home):
    home.run("paced hold")
    files = {path: path.read_bytes() for path in home.folder.glob("inbox/*")}
    home.serve()
    assert home.call("status")["hold_all"]
    home.call("release", all=True)
    home.crash()
    for path, content in files.items():
        path.write_bytes(content)
    assert home.inbox() == ["HoldByHand"] and not home.ask("paced status")["hold_all"]
    home.serve()
    assert not home.call("status")["hold_all"] and home.inbox() == []


def test_a_damaged_inbox_line_costs_that_line_alone(home):
    home.bridge(20)
    (file,) = home.folder.glob("inbox/*")
    file.write_bytes(
        b'\xff\n{"id":"x","at":1,"kind":"Novel","event":{}}\n' + file.read_bytes() + b'{"id":"y","a'
    )
    assert five_hour_pct(home.ask("paced-client policy")) == 20
    home.serve()
    assert five_hour_pct(home.call("status")) == 20


def test_an_idle_sessions_repeats_add_nothing_to_the_inbox(home):
    payload = json.dumps(home.payload("idle", 20))
    for _ in range(3):
        home.run("paced-client bridge", payload)
    assert home.inbox() == ["Push"]


def test_a_full_inbox_refuses_new_orders_but_never_a_release(home):
    home.run("paced hold")
    full = "from paced.store import inbox\ninbox.MAX_LOOSE = 1"
    refused = home.run("paced budget --pool p $3", before=full)
    assert refused.returncode == 1 and "nothing was changed" in refused.stderr and "limit" in refused.stderr
    assert home.run("paced release", before=full).returncode == 0
    assert not home.ask("paced status")["hold_all"]


def test_a_release_after_the_clock_steps_back_still_follows_its_hold(home):
    home.run("paced hold", PACED_NOW=str(time.time() + 3 * 3600))
    home.run("paced release")
    assert not home.ask("paced status")["hold_all"]
    home.serve()
    assert not home.call("status")["hold_all"]


def test_a_budget_set_in_a_new_session_survives_the_outage(home):
    home.script('for name in "abcdef": api.call("command", session=name, args="budget $2")')
    home.serve()
    assert [each["budget"]["limit"] for each in home.call("status")["sessions"]] == [2] * 6


@pytest.fixture
def orphaned_hold(served):
    """A hook that was held at the reserve when its daemon was killed."""
    served.feed(95)
    hook = served.held_hook()
    served.crash()
    assert stays_held(hook)
    return hook


def test_a_hold_outlives_the_daemon_and_lifts_on_release(home, orphaned_hold):
    late = home.begin("paced-client hook", hook_input("latecomer"), **BACKGROUND)
    wait_until(lambda: [each["state"] for each in home.ask("paced status")["sessions"]].count("held") == 2)
    assert home.run("paced release worker").stdout == "Released session worker.\n"
    assert goes_on(orphaned_hold) and stays_held(late, 0.7)
    home.serve()
    assert goes_on(home.run("paced-client hook", hook_input("worker"), **BACKGROUND)), (
        "the release is remembered"
    )


def test_a_hold_passes_back_to_the_daemon_when_it_returns(home, orphaned_hold):
    home.serve()
    assert stays_held(orphaned_hold) and home.session("worker")["state"] == "held"
    home.call("release", session="worker")
    assert goes_on(orphaned_hold)


def test_a_hold_without_a_daemon_ends_at_its_deadline(home):
    home.resets_at = time.time() + 5
    home.write(home.monitor, {"five_hour": {"used_percentage": 95, "resets_at": home.resets_at}})
    hook = home.begin("paced-client hook", hook_input("worker"), **BACKGROUND)
    assert goes_on(hook) and time.time() >= home.resets_at


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_hold_stands_even_if_the_state_file_is_damaged_too(served, by_hand):
    served.call("hold", all=True) if by_hand else served.feed(95)
    claude = served.spawn(["sleep", "300"])
    hook = served.held_hook(CLAUDE_PID=str(claude.pid), CLAUDE_CODE_ENTRYPOINT="sdk-cli")
    # The daemon lists a hold before it is on disk, and tells the hook only afterwards. Until then the hook knows of none.
    wait_until(lambda: "Held" in claude.stderr, "the hook to have been told")
    with served.stalled():
        (served.folder / "state.json").write_text("{")
        served.crash()
    wait_until(lambda: "Admit" in served.inbox(), "the hook to ask again")
    assert stays_held(hook)
    served.run("paced release --spend")
    assert goes_on(hook)


@pytest.mark.parametrize(("pct", "granted"), [(10, 1), (86, 0), (None, 1)])
def test_acquire_grants_at_most_one_and_only_on_go(home, pct, granted):
    home.bridge(pct)
    answer = home.run("paced-client acquire --agents 5 --json")
    assert (answer.json()["granted"], answer.returncode) == (granted, 1 - granted)


def test_a_lease_granted_on_a_monitors_figures_is_still_there_afterwards(home):
    home.write(home.monitor, {"five_hour": {"used_percentage": 10, "resets_at": home.resets_at}})
    assert home.ask("paced-client acquire --agents 5 --key mine")["granted"] == 1
    home.serve()
    assert home.call("end_lease", lease="mine")["released"]


@pytest.mark.parametrize("daemon", ["up", "down"])
def test_a_held_hook_ends_with_its_claude_code(served, daemon):
    claude = served.spawn([sys.executable, "-c", "import time; time.sleep(300)"])
    served.feed(95)
    hook = served.held_hook(CLAUDE_PID=str(claude.pid))
    if daemon == "down":
        served.crash()
    claude.close()
    assert goes_on(hook)
    assert [each["waiting"] for each in served.ask("paced status")["sessions"] if each["id"] == "worker"] == [
        0
    ]


def test_a_held_hook_ends_when_it_is_interrupted_or_orphaned(served):
    served.feed(95)
    command = f"exec 3<&0; {served.launcher} hook <&3 & echo $!; wait"
    parent = served.spawn(["sh", "-c", command], hook_input("orphan"), **BACKGROUND)
    hook = served.held_hook()
    wait_until(lambda: served.session("orphan").get("waiting"))
    assert stays_held(hook, 0.5)
    hook.signal(signal.SIGTERM)
    parent.signal(signal.SIGKILL)
    assert goes_on(hook) and has_ended(int(parent.stdout))
    assert served.session("worker")["waiting"] == served.session("orphan")["waiting"] == 0


def test_a_stalled_daemon_is_given_up_on_and_catches_up_later(served):
    served.feed(40)
    wait_until(lambda: served.state()["usage"])
    with served.stalled():
        assert "41%" in served.bridge(41).stdout
        answer = served.run("paced-client policy --json").json()
        assert (answer["source"], five_hour_pct(answer)) == ("file", 41) and LATE in answer["source_note"]
        assert goes_on(served.run("paced-client hook", hook_input("new", "SessionStart")))
    assert five_hour_pct(served.call("status")) == 41 and served.daemon_pid() == served.daemon.pid


def test_what_a_client_gave_up_on_is_not_carried_out_when_the_daemon_wakes(served):
    served.feed(86)
    wait_until(lambda: served.state()["usage"])
    with served.stalled():
        assert served.run("paced-client acquire --agents 2 --json").json()["granted"] == 0
    served.call("watch", after=2**62, wait_s=0.3)  # by when it has read what was waiting
    assert leased(served.call("status")) == 0


def test_a_stopped_holder_of_the_inbox_lock_holds_up_nobody(home, monkeypatch):
    home.bridge(20)
    monkeypatch.setattr(inbox.paths, "home", lambda: str(home.folder))
    with inbox.locked(0) as held:
        assert held and "21%" in home.bridge(21).stdout
        home.serve()
        assert five_hour_pct(home.call("status")) == 21
    wait_until(lambda: home.inbox() == [])
    assert home.session("feeder")["spent_usd"] == 0.01


def test_inside_the_sandbox_the_file_answers_and_no_daemon_is_started(served):
    served.feed(40)
    wait_until(lambda: served.state()["usage"])
    answer = served.ask("paced-client policy", before=SANDBOX)
    assert (answer["source"], five_hour_pct(answer)) == ("file", 40) and "sandbox" in answer["source_note"]
    served.stop()
    assert goes_on(served.run("paced-client hook", hook_input("a", "SessionStart"), before=SANDBOX))
    assert served.daemon_pid() is None
