"""JSON-RPC 2.0 on the daemon's socket, in both framings."""

import asyncio
import http.client
import json
import random
import re
import socket
import time

import aiorpcx
import pytest

from paced.api.methods import table
from tests.harness.tools import need
from tests.processes.home import Home, five_hour_pct, request

NOTIFICATION = {"jsonrpc": "2.0", "method": "verdict"}


def curl(home, *arguments, stdin="", path="/rpc"):
    options = ["-qsS", "--noproxy", "*", "--unix-socket", home.socket, "-w", "\n%{http_code}"]
    process = home.spawn([need("curl"), *options, *arguments, f"http://paced{path}"], stdin)
    assert process.wait() == 0, process.stderr
    body, _, status = process.stdout.rpartition("\n")
    return int(status), body


@pytest.fixture(params=["lines", "http"])
def send(request, shared):
    """Sends one message, and returns its reply or None."""

    def send(message):
        text = message if isinstance(message, str) else json.dumps(message)
        if request.param == "lines":
            (reply,) = shared.exchange(text.encode() + b"\n") or [None]
            return reply
        status, body = curl(shared, "--data-binary", "@-", stdin=text)
        assert status == (200 if body else 204)
        return json.loads(body) if body else None

    return send


def outline(reply):
    return reply["id"], reply["error"]["code"] if "error" in reply else "result"


@pytest.mark.parametrize("id", [1, 0, -7, 1.5, 2**70, "", "é\n", None])
def test_a_reply_carries_its_requests_id_even_a_null_one(send, id):
    reply = send(request("policy", id))
    assert (reply["jsonrpc"], reply["id"], five_hour_pct(reply["result"])) == ("2.0", id, 40)
    assert "error" not in reply


@pytest.mark.parametrize(
    ("message", "id", "code"),
    [
        ('{"jsonrpc": "2.0", "method": "status", "id": 1', None, -32700),
        ('[{"jsonrpc": "2.0", "method": "status", "id": 1}, {"jsonrpc"]', None, -32700),
        ("[]", None, -32600),
        ("7", None, -32600),
        ({"jsonrpc": "2.0", "method": 1}, None, -32600),
        ({"jsonrpc": "1.0", "method": "status", "id": 4}, 4, -32600),
        ({"jsonrpc": "2.0", "method": "status", "id": True}, None, -32600),
        ({"jsonrpc": "2.0", "method": "status", "id": 4, "params": "x"}, 4, -32600),
        (request("nothing"), 1, -32601),
        (request("rpc.nothing", None), None, -32601),
        (request("policy", task_size="huge"), 1, -32602),
        (request("policy", colour="red"), 1, -32602),
        (request("acquire"), 1, -32602),
        (request("watch", wait_s=31), 1, -32602),
        ({"jsonrpc": "2.0", "method": "status", "id": 1, "params": [{}, 2]}, 1, -32602),
        (request("hold", session="nobody"), 1, -32000),
    ],
)
def test_each_kind_of_wrong_request_gets_its_own_code(send, message, id, code):
    reply = send(message)
    assert outline(reply) == (id, code)
    assert reply["error"]["message"] and "result" not in reply


def test_a_notification_is_carried_out_and_never_answered(send, shared):
    pool = f"pool-{time.time_ns()}"
    assert send({"jsonrpc": "2.0", "method": "budget", "params": {"spec": "$3", "pool": pool}}) is None
    assert shared.call("budget", pool=pool)["budgets"][0]["limit"] == 3
    assert send({"jsonrpc": "2.0", "method": "nothing"}) is None
    assert send([NOTIFICATION, NOTIFICATION | {"params": {"wrong": 1}}]) is None


def test_a_batch_is_answered_item_by_item(send):
    batch = [
        request("status", "a"),
        NOTIFICATION,
        1,
        request("nothing", "b"),
        request("watch", "c", wait_s=0.1),
    ]
    assert list(map(outline, send(batch))) == [
        ("a", "result"),
        (None, -32600),
        ("b", -32601),
        ("c", "result"),
    ]
    assert list(map(outline, send([1]))) == [(None, -32600)]


def test_params_may_be_positional_or_absent(send):
    assert (
        send({"jsonrpc": "2.0", "id": 1, "method": "end_lease", "params": ["x"]})["result"]["released"]
        is False
    )
    assert five_hour_pct(send({"jsonrpc": "2.0", "id": 1, "method": "status"})["result"]) == 40


def test_a_bug_is_an_internal_error_that_leaves_a_trace_and_quotes_nothing():
    with Home() as home:
        home.serve(before="from paced.words import policy\npolicy.render = lambda *a: int('secret')")
        (reply,) = home.exchange(request("policy"))
        assert outline(reply) == (1, -32603)
        assert home.faults()["policy"].startswith("ValueError")
        assert "secret" not in json.dumps(reply) + home.daemon.stderr


def test_discover_describes_every_method_as_openrpc(send):
    document = send(request("rpc.discover"))["result"]
    assert document["openrpc"].startswith("1.") and document["info"].keys() >= {"title", "version"}
    assert [each["name"] for each in document["methods"]] == list(table())
    for method in document["methods"]:
        required = [each["required"] for each in method["params"]]
        assert required == sorted(required, reverse=True), "required parameters come first"
        assert method["summary"] and all("schema" in each for each in (*method["params"], method["result"]))
    text = json.dumps(document)
    assert set(re.findall(r'"\$ref": "#/components/schemas/(\w+)"', text)) == set(
        document["components"]["schemas"]
    )
    assert "prefixItems" not in text and "$defs" not in text, "OpenRPC's schemas are draft 7"


def test_aiorpcx_calls_batches_and_gets_errors(shared):
    async def converse():
        async with aiorpcx.connect_us(str(shared.socket)) as session:
            await session.send_notification("verdict")
            with pytest.raises(aiorpcx.RPCError) as refused:
                await session.send_request("nothing")
            async with session.send_batch() as batch:
                batch.add_request("policy", {"task_size": "large", "env": shared.env})
                batch.add_notification("status")
                batch.add_request("policy", {"task_size": 3})
            return refused.value.code, batch.results[0]["mode"], batch.results[1].code

    assert asyncio.run(converse()) == (-32601, "low", -32602)


@pytest.mark.parametrize(
    "header", ["Transfer-Encoding: chunked", "Expect: 100-continue", "Connection: close"]
)
def test_http_takes_a_body_however_it_is_sent(shared, header):
    status, body = curl(shared, "-H", header, "-d", json.dumps(request("status"), indent=2))
    assert (status, five_hour_pct(json.loads(body)["result"])) == (200, 40)


def test_http_keeps_a_connection_open_for_the_next_call(shared):
    twice = ["-w", " %{num_connects}\n", "-d", json.dumps(request("verdict")), "http://paced/rpc"]
    process = shared.spawn(
        [need("curl"), "-qsS", "--noproxy", "*", "--unix-socket", shared.socket, *twice, twice[-1]]
    )
    assert process.wait() == 0
    assert [line[-1] for line in process.stdout.splitlines()] == ["1", "0"]


@pytest.mark.parametrize(("arguments", "path", "status"), [((), "/rpc?x", 405), (("-d", "{}"), "/", 404)])
def test_http_says_where_to_post(shared, arguments, path, status):
    got, body = curl(shared, *arguments, path=path)
    assert (got, json.loads(body)["error"]["message"]) == (status, "use POST /rpc")


@pytest.mark.parametrize("start", ["HEAD /rpc", "GET /rpc", "OPTIONS *"])
def test_http_refuses_any_other_method_in_a_form_that_its_client_can_read(shared, start):
    with shared.connect() as connection:
        connection.sendall(f"{start} HTTP/1.1\r\nHost: paced\r\n\r\n".encode())
        with http.client.HTTPResponse(connection, method=start.split()[0]) as reply:
            reply.begin()
            assert reply.status in (404, 405) and reply.getheader("allow") == "POST"
            assert (b"use POST /rpc" in reply.read()) is not start.startswith("HEAD")
    assert shared.faults() == {}


def test_watch_waits_for_news_without_holding_up_its_connection(served):
    cursor = served.call("watch")["cursor"]
    with served.connect() as connection, connection.makefile("rb") as replies:
        for each in (request("watch", "slow", after=cursor, wait_s=30), request("status", "quick")):
            connection.sendall(json.dumps(each).encode() + b"\n")
        assert json.loads(replies.readline())["id"] == "quick"
        served.feed(99)
        news = json.loads(replies.readline())["result"]
    assert [(each["kind"], each["detail"]) for each in news["notices"]] == [("verdict", "STOP")]
    assert served.call("watch", after=cursor)["notices"] == news["notices"]
    assert served.call("watch", after=news["cursor"], wait_s=0.1)["notices"] == []


def test_the_notice_of_a_hold_on_an_estimate_does_not_claim_that_the_reserve_is_reached(served):
    served.feed(81)
    cursor, usage = served.call("watch")["cursor"], {"context": {"tokens": 2_000_000}}
    served.call("admit", {"PACED_PRIORITY": "background"}, session="s", request="r", usage=usage)
    (held,) = [each for each in served.call("watch", after=cursor)["notices"] if each["kind"] == "hold"]
    assert "the next request would not fit" in held["text"]


def test_a_held_request_is_answered_over_http_when_it_is_released(served):
    served.call("hold", all=True)
    asking = {"session": "worker", "request": "r1", "env": served.env}
    assert served.call("admit", **asking)["reason"] == "manual"
    body = json.dumps(request("admit", **asking, known="manual", wait_s=30)).encode()
    with served.connect() as connection:
        connection.sendall(b"POST /rpc HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        connection.settimeout(0.3)
        with pytest.raises(TimeoutError):
            connection.recv(1)
        served.call("release", all=True)
        connection.settimeout(20)
        with connection.makefile("rb") as reply:
            assert json.loads(reply.read().partition(b"\r\n\r\n")[2])["result"]["action"] == "go"


def send_in_pieces(home, stream, rng):
    with home.connect() as connection, connection.makefile("rb") as replies:
        cuts = sorted({0, rng.randrange(6), *(rng.randrange(len(stream)) for _ in range(8)), len(stream)})
        for start, end in zip(cuts, cuts[1:]):  # noqa: B905, RUF007
            connection.sendall(stream[start:end])
            time.sleep(0.001)  # so that the pieces arrive apart
        connection.shutdown(socket.SHUT_WR)
        return replies.read()


@pytest.mark.parametrize("seed", range(4))
def test_framing_survives_any_split_and_any_junk(shared, seed):
    rng = random.Random(seed)
    for _ in range(10):
        messages, expected = [], []
        for number in range(rng.randint(1, 8)):
            good = json.dumps(request("verdict", f"é😀{number}"), ensure_ascii=False).encode()
            junk = rng.choice(
                [good[: rng.randrange(1, len(good))], b"\xff" + rng.randbytes(40).replace(b"\n", b"")]
            )
            is_good = rng.random() < 0.6
            messages.append(good if is_good else junk)
            expected.append((f"é😀{number}", "result") if is_good else (None, -32700))

        lines = b"".join(each + rng.choice([b"\n", b"\r\n", b"\n \n"]) for each in messages)
        replies = send_in_pieces(shared, rng.choice([lines, lines.rstrip(b"\r\n")]), rng).splitlines()
        assert [outline(json.loads(each)) for each in replies] == expected

        head = b"POST /rpc HTTP/1.1\r\nHost: paced\r\nContent-Length: %d\r\n\r\n"
        posts = b"".join(head % len(each) + each for each in messages)
        replies = send_in_pieces(shared, posts, rng).split(b"HTTP/1.1 200")[1:]
        assert [outline(json.loads(each.partition(b"\r\n\r\n")[2])) for each in replies] == expected

        broken = b"POST /rpc HTTP/1.1\r\n\x00" + rng.randbytes(60) + b"\r\n\r\n"
        assert send_in_pieces(shared, broken, rng).startswith(b"HTTP/1.1 400")
    assert shared.faults() == {}
