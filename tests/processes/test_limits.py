"""Past each limit comes a clear refusal, and everyone else is still served."""

import contextlib
import json
import resource
import socket
import time
from pathlib import Path

import pytest

from paced.api.jsonrpc import MAX_BATCH, MAX_DEPTH, MAX_MESSAGE_BYTES
from paced.core.sessions import MAX_SESSIONS
from paced.daemon.polls import MAX_POLLS_PER_CONNECTION
from paced.daemon.reply import MAX_BATCH_REPLY_BYTES
from tests.harness.waiting import wait_until
from tests.processes.home import BACKGROUND, five_hour_pct, goes_on, hook_input, request, stays_held

ROOT = Path(__file__).parents[2]


def lowered(module, **limits):
    """For limits that would take too long to reach at their true size."""
    return f"import {module} as module\nvars(module).update({limits})"


def refusal(reply):
    return reply["error"]["message"]


def test_a_message_may_be_as_large_as_the_limit_and_no_larger(shared):
    largest = json.dumps(request("verdict")).encode().ljust(MAX_MESSAGE_BYTES)
    assert "result" in shared.exchange(largest + b"\n")[0]
    for extra in (1, 3 * MAX_MESSAGE_BYTES):
        (reply,) = shared.exchange(largest + b" " * extra + b"\n")
        assert f"limit of {MAX_MESSAGE_BYTES} bytes" in refusal(reply)


def test_http_refuses_a_large_body_before_it_is_sent(shared):
    with shared.connect() as connection, connection.makefile("rb") as reply:
        connection.sendall(
            b"POST /rpc HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % (MAX_MESSAGE_BYTES + 1)
        )
        assert reply.readline().startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize(
    ("depth", "is_refused"), [(MAX_DEPTH, False), (MAX_DEPTH + 1, True), (200_000, True)]
)
def test_nesting_is_limited(shared, depth, is_refused):
    (reply,) = shared.exchange(b"[" * depth + b"]" * depth + b"\n")
    assert (f"limit of {MAX_DEPTH} levels" in json.dumps(reply)) is is_refused


def test_a_batch_is_limited(shared):
    assert len(shared.exchange([request("watch")] * MAX_BATCH)[0]) == MAX_BATCH
    assert str(MAX_BATCH) in refusal(shared.exchange([request("watch")] * (MAX_BATCH + 1))[0])


def test_a_long_poll_past_a_connections_limit_is_answered_early(shared):
    with shared.connect() as connection, connection.makefile("rb") as replies:
        for number in range(MAX_POLLS_PER_CONNECTION + 1):
            connection.sendall(json.dumps(request("watch", number, after=2**62, wait_s=30)).encode() + b"\n")
        reply = json.loads(replies.readline())
        assert reply["id"] == MAX_POLLS_PER_CONNECTION and reply["result"]["notices"] == []
        assert five_hour_pct(shared.call("status")) == 40


@pytest.mark.parametrize("is_batch", [False, True])
@pytest.mark.parametrize("head", ["", "POST /rpc HTTP/1.1\r\nHost: x\r\nContent-Length: {}\r\n\r\n"])
def test_a_client_that_vanishes_gives_up_its_long_poll(home, head, is_batch):
    home.serve(before=lowered("paced.daemon.polls", MAX_LONG_POLLS=1, SHORT_WAIT_S=0))
    poll = request("watch", after=2**62, wait_s=30)
    body = json.dumps([poll] if is_batch else poll) + "\n"

    def has_room():
        """On lines, only a true long-poll lets a later message overtake it."""
        both = [request("watch", "poll", after=2**62, wait_s=0.3), request("verdict")]
        return home.exchange("\n".join(map(json.dumps, both)).encode())[1]["id"] == "poll"

    with home.connect() as connection:
        connection.sendall((head.format(len(body)) + body).encode())
        home.call("status")  # so that the poll below comes second
        assert not has_room()
    wait_until(has_room, "the long-poll to end", 10)


def test_a_client_that_never_reads_holds_up_nobody_else(shared):
    with shared.connect() as deaf:
        deaf.settimeout(0.3)
        with pytest.raises(TimeoutError):
            deaf.sendall((json.dumps(request("status")).encode() + b"\n") * 100_000)
        assert five_hour_pct(shared.call("status")) == 40


def test_a_reply_that_is_never_read_is_given_up_on(home):
    home.serve(before=lowered("paced.daemon.connection", MESSAGE_TIMEOUT_S=0.3))
    with home.connect() as deaf, pytest.raises(ConnectionError):
        deaf.sendall((json.dumps(request("status")).encode() + b"\n") * 100_000)
    assert home.faults() == {}


def test_a_message_that_is_never_finished_is_given_up_on(home):
    home.serve(before=lowered("paced.daemon.connection", MESSAGE_TIMEOUT_S=0.3))
    with home.connect() as idle:
        for start in (b'{"jsonrpc"', b"POST /rpc HTTP/1.1\r\nHo"):
            with home.connect() as connection, connection.makefile("rb") as reply:
                connection.sendall(start)
                assert b"was not complete within" in reply.read()
        idle.sendall(json.dumps(request("verdict")).encode() + b"\n")
        assert b"NO-DATA" in idle.recv(4096)


def test_connections_are_limited_to_what_the_descriptors_allow(home):
    home.serve(before="import resource\nresource.setrlimit(resource.RLIMIT_NOFILE, (160, 160))")
    home.feed(40)
    wait_until(lambda: home.state()["usage"])
    with contextlib.ExitStack() as stack:
        first, *_ = (stack.enter_context(home.connect()) for _ in range(80))
        assert refusal(home.exchange(request("status"))[0]) == "80 connections are open, which is the limit"
        answer = home.ask("paced-client policy")
        assert (answer["source"], five_hour_pct(answer)) == ("file", 40) and "limit" in answer["source_note"]
        crowd = [stack.enter_context(home.connect()) for _ in range(120)]  # more than it has descriptors for
        assert "which is the limit" in refusal(home.exchange(request("status"))[0])
        first.sendall(json.dumps(request("hold", all=True)).encode() + b"\n")
        first.shutdown(socket.SHUT_WR)
        assert json.loads(first.recv(4096))["result"]["warning"] is None, "it can still save"
        assert first.recv(1) == b""
        assert home.faults() == {}, "the refused do not take the place that is now free"
        assert all(b"which is the limit" in each.recv(4096) for each in crowd)


def test_past_the_limit_on_waiters_a_background_request_still_waits(home):
    home.serve(before=lowered("paced.core.gate.turns", MAX_WAITERS=2))
    home.call("hold", all=True)
    assert [home.call("admit", session=name, request="r")["action"] for name in "ab"] == ["wait", "wait"]
    assert home.call("admit", session="c", request="r", env=BACKGROUND)["action"] == "wait"
    assert sum(each["waiting"] for each in home.call("status")["sessions"]) == 2


def test_past_the_limit_on_long_polls_a_waiter_neither_spins_nor_is_let_go(home):
    home.serve(before=lowered("paced.daemon.polls", MAX_LONG_POLLS=0))
    home.call("hold", all=True)
    hook, began_at = home.held_hook(), time.monotonic()
    assert home.call("admit", session="b", request="r", known="manual", wait_s=30)["action"] == "wait"
    assert time.monotonic() - began_at > 0.9 and stays_held(hook, 1)
    home.call("release", all=True)
    assert goes_on(hook)


def test_past_the_limit_on_connections_a_waiter_stays_held_until_it_is_released(home):
    home.serve(before=lowered("paced.daemon.listener", MAX_CONNECTIONS=2))
    home.call("hold", all=True)
    with home.connect(), home.connect():
        hook = home.begin("paced-client hook", hook_input("worker"), **BACKGROUND)
        wait_until(lambda: [each for each in home.state()["state"]["sessions"] if each == "worker"])
        assert stays_held(hook) and "2 connections" in refusal(home.exchange(request("status"))[0])
        assert home.run("paced release --all").returncode == 0 and goes_on(hook)


def test_three_thousand_long_polls_wait_together_and_all_hear_the_news(served):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard < 3200:
        pytest.skip("this machine allows too few open files")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 3200), hard))
    poll = json.dumps(request("watch", after=served.call("watch")["cursor"], wait_s=30)).encode() + b"\n"
    with contextlib.ExitStack() as stack:
        waiters = []
        for number in range(3000):
            waiters.append(stack.enter_context(served.connect()))
            waiters[-1].sendall(poll)
            if number % 100 == 0:
                served.call("verdict")  # so that the queue of connections never overflows
        served.feed(99)
        assert all(b"STOP" in each.recv(4096) for each in waiters)


def fill_with_sessions(served):
    served.feed(40)
    starts = [request("start", session=f"s{number}") for number in range(MAX_SESSIONS - 1)]
    for first in range(0, len(starts), MAX_BATCH):
        assert all("result" in each for each in served.exchange(starts[first : first + MAX_BATCH])[0])


def test_a_batch_is_cut_short_once_its_answers_are_too_large_and_the_rest_is_not_carried_out(served):
    fill_with_sessions(served)
    (replies,) = served.exchange([request("status")] * (MAX_BATCH - 1) + [request("hold", all=True)])
    assert len(replies) == MAX_BATCH and len(replies[0]["result"]["sessions"]) == MAX_SESSIONS
    assert len(json.dumps(replies, separators=",:")) < MAX_BATCH_REPLY_BYTES + 1.1 * len(
        json.dumps(replies[0])
    )
    assert f"limit of {MAX_BATCH_REPLY_BYTES} bytes" in refusal(replies[-1])
    unanswered = {"jsonrpc": "2.0", "method": "status"}
    ((reply,),) = served.exchange([unanswered] * (MAX_BATCH - 1) + [request("hold", all=True)])
    assert "not carried out" in refusal(reply) and not served.call("status")["hold_all"]


def test_a_batch_is_cut_short_once_it_has_taken_too_much_work(home):
    home.serve(before=lowered("paced.daemon.reply", MAX_BATCH_CPU_S=0.001))
    (replies,) = home.exchange([request("verdict")] * MAX_BATCH)
    assert "result" in replies[0] and "of work" in refusal(replies[-1])


def test_a_session_past_the_limit_is_told_so_and_works_on(served):
    fill_with_sessions(served)
    assert f"{MAX_SESSIONS} sessions" in refusal(served.exchange(request("start", session="late"))[0])
    assert "40%" in served.bridge(40, "late").stdout
    hook = served.run("paced-client hook", hook_input("late"))
    assert (hook.returncode, hook.stdout) == (0, "") and f"{MAX_SESSIONS} sessions" in hook.stderr
    assert served.call("admit", session="s1", request="r")["action"] == "go"


def test_a_lease_past_the_limit_is_refused(home):
    home.serve(before=lowered("paced.core.gate.leases", MAX_LEASES=1))
    home.feed(10)
    assert home.run("paced-client acquire --agents 1").returncode == 0
    refused = home.run("paced-client acquire --agents 1")
    assert refused.returncode == 1 and "which is the limit" in refused.stderr
