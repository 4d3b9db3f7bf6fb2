"""What must last is on disk before anyone hears of it, and nobody else waits for the disk."""

import contextlib
import json
import signal
import time

import pytest

from tests.harness.waiting import wait_until
from tests.processes.home import five_hour_pct, request

# Runs before `paced`. Each write of state.json is counted in ~/writes, and takes as long as ~/slow exists.
SLOW_DISK = """
import os, pathlib, time
from paced.store import files
true, home = files.replace, pathlib.Path(os.environ["HOME"])
def replace(*arguments, **options):
    with open(home / "writes", "a") as writes:
        writes.write("x")
    while (home / "slow").exists():
        time.sleep(0.01)
    true(*arguments, **options)
files.replace = replace
"""
DEAR_SNAPSHOT = """
from paced.store import state_file
def encode(*given, true=state_file.encode):
    until_s = time.thread_time() + 0.02
    while time.thread_time() < until_s:
        pass
    return true(*given)
state_file.encode = encode
"""


@pytest.fixture
def slow(home):
    """Returns a context in which no write finishes."""
    home.serve(before=SLOW_DISK)
    home.feed(10)
    wait_until(lambda: home.state()["usage"])

    @contextlib.contextmanager
    def stuck():
        home.write(home.path / "slow", "")
        yield
        (home.path / "slow").unlink()

    return stuck


@pytest.fixture
def send(home):
    """Sends a message, and returns its connection without waiting for the reply."""
    with contextlib.ExitStack() as stack:

        def send(message):
            connection = stack.enter_context(home.connect())
            connection.sendall(json.dumps(message).encode() + b"\n")
            home.call("verdict")  # by now the daemon has read it
            return connection

        yield send


def is_silent(connection):
    patience_s = connection.gettimeout()
    connection.settimeout(0.2)
    with contextlib.suppress(TimeoutError):
        return not connection.recv(1)
    connection.settimeout(patience_s)
    return True


def reply(connection):
    with connection.makefile("rb") as replies:
        return json.loads(replies.readline())


def writes(home):
    return len((home.path / "writes").read_text())


def test_an_order_waits_for_the_disk_and_other_calls_do_not(home, slow, send):
    with slow():
        order = send(request("budget", spec="$3", pool="p"))
        assert home.call("admit", session="free", request="r")["action"] == "go"
        home.call("report", session="free", request="r")
        home.feed(11)
        assert five_hour_pct(home.call("status")) == 11
        assert home.call("watch", after=2**62, wait_s=0.01)["notices"] == []
        assert is_silent(order)
    assert reply(order)["result"]["warning"] is None
    home.crash()
    assert [each["pool"] for each in home.ask("paced status")["pools"]] == ["p"]


def test_a_waiter_does_not_wait_for_a_grant_under_anothers_budget(home, slow, send):
    home.call("start", session="held")
    home.call("hold", session="held")
    assert home.call("admit", session="held", request="r")["reason"] == "manual"
    with slow():
        budgeted = send(request("admit", session="b", request="r", env=home.env | {"PACED_BUDGET": "$100"}))
        assert (
            home.call("admit", session="held", request="r", known="manual", wait_s=0.01)["action"] == "wait"
        )
        assert is_silent(budgeted)
    assert reply(budgeted)["result"]["action"] == "go"


def test_a_repeated_order_is_not_acknowledged_before_the_first_is_on_disk(home, slow, send):
    with slow():
        both = [send(request("acquire", agents=1, key="k", env=home.env)) for _ in range(2)]
        assert all(map(is_silent, both))
    assert [reply(each)["result"]["granted"] for each in both] == [1, 1]


@pytest.mark.parametrize("is_parked", [True, False])
def test_a_waiter_hears_of_its_release_only_once_that_is_on_disk(home, slow, send, is_parked):
    home.call("hold", all=True)
    asking = {"session": "worker", "request": "r", "env": home.env}
    assert home.call("admit", **asking)["reason"] == "manual"
    poll = request("admit", **asking, known="manual", wait_s=30)
    with slow():
        waiter = is_parked and send(poll)
        send(request("release", all=True))
        waiter = waiter or send(poll)
        assert is_silent(waiter)
    assert reply(waiter)["result"]["action"] == "go"
    home.crash()
    assert not home.ask("paced status")["hold_all"]


def test_orders_that_arrive_together_share_a_write(home, slow, send):
    before = writes(home)
    with slow():
        orders = [send(request("budget", spec="$3", pool=f"p{number}")) for number in range(40)]
        batch = send([request("budget", spec="$3", pool=f"b{number}") for number in range(40)])
        wait_until(lambda: len(home.call("status")["pools"]) == 80)
    assert all("result" in each for each in (*map(reply, orders), *reply(batch)))
    assert writes(home) - before <= 3


def test_a_shutdown_acknowledges_what_it_has_saved_and_takes_nothing_new(home, slow, send):
    with slow(), home.connect() as late:
        order = send(request("budget", spec="$3", pool="early"))
        home.daemon.signal(signal.SIGTERM)
        wait_until(lambda: "daemon.stopping" in home.daemon.stderr)
        late.sendall(json.dumps(request("budget", spec="$3", pool="late")).encode() + b"\n")
        assert is_silent(late)
    assert "result" in reply(order) and home.daemon.wait() == 0
    assert [each["pool"] for each in home.ask("paced status")["pools"]] == ["early"]


def test_the_inbox_is_emptied_only_once_its_entries_are_on_disk(home, slow):
    with slow():
        home.run(
            "paced hold", before="from paced_client import paths\npaths.socket_file = lambda: '/dev/null'"
        )
        assert home.call("status")["hold_all"] and len(home.inbox()) == 1
    wait_until(lambda: not home.inbox())
    home.crash()
    assert home.ask("paced status")["hold_all"]


def test_the_usage_in_the_file_catches_up_after_a_run_of_orders(served):
    for pct in range(10, 20):
        served.feed(pct)
        served.call("budget", spec="$3", pool=f"p{pct}")
    wait_until(lambda: [five_hour_pct(each) for each in served.state()["usage"]] == [19])


def test_dear_snapshots_are_spaced_out_so_that_the_loop_has_time_for_calls(home):
    home.serve(before=SLOW_DISK + DEAR_SNAPSHOT)
    before, began_at = writes(home), time.monotonic()
    for number in range(8):
        home.call("budget", spec="$3", pool=f"p{number}")
    assert 0.02 * (writes(home) - before) < 0.25 * (time.monotonic() - began_at)


def test_each_answer_under_a_budget_is_in_the_file_with_the_grant_that_it_brought_another(served, send):
    """These writes use the last text of the other sessions."""
    env = served.env | {"PACED_BUDGET": "$2", "PACED_POOL": "p"}
    served.feed(10)
    for turn, (first, second) in enumerate(["ab", "cd"]):
        usage = {"cost": {"usd": 0}}
        assert served.call("admit", session=first, request="r", env=env, usage=usage)["action"] == "go"
        assert f"{first}/main" in served.state()["state"]["flying"]
        served.call("admit", session=second, request="r", env=env)
        waiter = send(request("admit", session=second, request="r", env=env, known="queue", wait_s=30))
        usage, tokens = {"cost": {"usd": 0.1}}, {"output_tokens": 50}
        served.call("report", session=first, request="r", env=env, usage=usage, tokens=tokens)
        assert reply(waiter)["result"]["action"] == "go"
        state = served.state()["state"]
        assert state["sessions"][first]["feed"]["cost_usd"] == 0.1
        assert state["sessions"][second]["pause"]["grants"] == 1
        assert state["budgets"]["pool:p"]["spent_usd"] == pytest.approx(0.1 * (turn + 1))
        assert f"{second}/main" in state["flying"] and f"{first}/main" not in state["flying"]
