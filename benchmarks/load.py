"""Gate calls as the mod makes them, each over a new HTTP connection, with 20 live sessions and with 200."""

import itertools
import json
import socket
import statistics
import time
from datetime import UTC, datetime

from benchmarks.scratch import BEGAN_AT, daemon

CALLS = 10_000
RATE_PER_S = 2000
ENV = {"CLAUDE_CODE_SESSION_ATTENDED": "0", "CLAUDE_CODE_ENTRYPOINT": "sdk-cli", "HOME": "/home/user"}


def measure():
    mean_s = {}
    for sessions in (20, 200):
        with daemon() as scratch:
            calls = _calls(sessions)
            _send(scratch.socket, list(itertools.islice(calls, 6 * sessions)))
            mean_s[sessions] = statistics.mean(_send(scratch.socket, list(itertools.islice(calls, CALLS))))
            yield f"{sessions} sessions, flat out", f"{1 / mean_s[sessions]:,.0f} calls a second"
            paced = _send(scratch.socket, list(itertools.islice(calls, CALLS)), 1 / RATE_PER_S)
            cuts = statistics.quantiles(paced, n=100)
            yield (
                f"{sessions} sessions, {RATE_PER_S:,} a second",
                f"median {1000 * cuts[49]:.2f} ms, p99 {1000 * cuts[98]:.2f} ms",
            )
    yield "a call with 200 against 20", f"{mean_s[200] / mean_s[20]:.2f}x"


def _calls(sessions):
    """Each session in turn reports its last request and asks for the next, so all have one in flight."""
    resets = [datetime.fromtimestamp(BEGAN_AT + later_s, UTC).isoformat() for later_s in (7200, 300_000)]
    for turn in itertools.count():
        for number in range(sessions):
            used = [10 + (turn * sessions + number) // 400, 30]
            limits = [
                {"kind": kind, "percentUsed": pct, "resetsAt": at}
                for kind, pct, at in zip(("five_hour", "seven_day"), used, resets, strict=True)
            ]
            usage = {"cost": {"usd": 0.01 * turn}, "rateLimits": limits}
            about = {"env": ENV, "session": f"s{number}", "usage": usage, "model": "m"}
            if turn:
                yield _post(
                    "report",
                    about | {"request": str(turn - 1), "tokens": {"output_tokens": 500}, "continues": True},
                )
            yield _post("admit", about | {"request": str(turn)})


def _post(method, params):
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
    return b"POST /rpc HTTP/1.1\r\nHost: paced\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)


def _send(path, requests, interval_s=0.0):
    """Latencies. At a fixed rate each counts from when its call was due, so a stall counts for all it delays."""
    latencies_s, began, replies = [], time.perf_counter(), []
    for number, request in enumerate(requests):
        due = began + number * interval_s if interval_s else time.perf_counter()
        if (early_s := due - time.perf_counter()) > 0:
            time.sleep(early_s)  # spinning would slow a daemon that shares the core
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(path)
            connection.sendall(request)
            replies.append(connection.recv(65536))
        latencies_s.append(time.perf_counter() - due)
    assert all(b'"result"' in reply for reply in replies)
    assert len(requests) < CALLS or not any(b'"wait"' in reply for reply in replies)
    return latencies_s
