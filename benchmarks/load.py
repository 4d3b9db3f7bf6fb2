"""Gate calls as the mod makes them, each over a new HTTP connection: busy sessions, held ones, and a rush."""

import contextlib
import heapq
import itertools
import json
import resource
import select
import selectors
import socket
import statistics
import time
from datetime import UTC, datetime

import psutil

from benchmarks.scratch import BEGAN_AT, daemon

RATE_PER_S = 1000
BUSY_S = 10
HELD = 2000
AGENTS = 4  # in each held session
POLL_S = 20  # the mod's
PERSON = {"CLAUDE_CODE_SESSION_ATTENDED": "1", "CLAUDE_CODE_ENTRYPOINT": "cli", "HOME": "/home/user"}
HEADLESS = PERSON | {"CLAUDE_CODE_SESSION_ATTENDED": "0", "CLAUDE_CODE_ENTRYPOINT": "sdk-cli"}
BUDGETED = HEADLESS | {"PACED_BUDGET": "$1000"}
RESETS = [datetime.fromtimestamp(BEGAN_AT + later_s, UTC).isoformat() for later_s in (7200, 300_000)]
now = time.perf_counter


def measure():
    resource.setrlimit(resource.RLIMIT_NOFILE, (2 * HELD, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    yield from busy()
    yield from held()
    yield from rush()


def busy():
    for label, envs in {
        "20 sessions": [HEADLESS] * 20,
        "200 sessions": [HEADLESS] * 200,
        "200, half under budgets": [HEADLESS, BUDGETED] * 100,
    }.items():
        with at_level(10) as crowd:
            times_s, counted_at = [[] for _ in envs], now() + 2
            for number, env in enumerate(envs):
                first_at, every_s = counted_at - 2 + number / RATE_PER_S, len(envs) / RATE_PER_S
                crowd.add(work(f"s{number}", env, itertools.count(first_at, every_s), times_s[number]))
            crowd.run(counted_at - now())
            for each in times_s:
                each.clear()
            cpu_s = crowd.run(BUSY_S)
        calls = sum(map(len, times_s))
        yield label, f"{calls / BUSY_S:,.0f} calls a second, {1000 * cpu_s / calls:.2f} ms of CPU each"
        for kind, wanted in (("no budget", HEADLESS), ("a budget", BUDGETED)):
            if found := [s for env, each in zip(envs, times_s, strict=True) if env is wanted for s in each]:
                yield f"  a call with {kind}", spread(found)


def held():
    with at_level(95) as crowd:
        answers, times_s = {}, []
        for number in range(HELD):
            crowd.add(wait(number, now() + number * POLL_S / 4 / HELD, answers))
        while len(answers) < HELD:
            crowd.run(1)
        crowd.run(3)  # for the holds to be written
        before = crowd.daemon.io_counters().write_bytes
        cpu_s = crowd.run(POLL_S)
        written = crowd.daemon.io_counters().write_bytes - before
        yield (
            f"{HELD:,} held, nothing changing",
            f"{written / POLL_S:,.0f} bytes a second, {cpu_s / POLL_S:.0%} CPU",
        )
        crowd.add(work("person", PERSON, itertools.count(now(), 0.02), times_s, 95))
        crowd.run(POLL_S)
        assert set(answers.values()) == {"wait"}
        yield "  a foreground call meanwhile", spread(times_s)


def rush():
    each_s = []
    for count in (HELD // 4, HELD):
        with at_level(89) as crowd:
            answers, times_s, cpu_s = {}, [], 0
            for number in range(count):
                crowd.add(wait(number, now() + 2 * number / RATE_PER_S, answers))  # two calls each
            crowd.add(work("person", PERSON, itertools.count(now(), 0.02), times_s, 89))
            while len(answers) < count:
                cpu_s += crowd.run(0.1)
        each_s.append(cpu_s / count)
        yield f"{count:,} arrive at the line", f"{cpu_s:.2f} s of CPU"
        yield "  a foreground call meanwhile", spread(times_s)
    yield f"an arrival, {HELD:,} against {HELD // 4}", f"{each_s[1] / each_s[0]:.2f}x"


def spread(times_s):
    if len(times_s) < 2:
        return "hardly any was answered"
    cuts = statistics.quantiles(times_s, n=100, method="inclusive")
    return (
        f"median {1000 * cuts[49]:.2f} ms, p99 {1000 * cuts[98]:.2f} ms, longest {1000 * max(times_s):.1f} ms"
    )


@contextlib.contextmanager
def at_level(used_pct):
    with daemon() as scratch, contextlib.closing(Crowd(scratch)) as crowd:
        crowd.add(work("earlier", PERSON, [now()] * 10, [], used_pct))
        crowd.run(0.5)
        yield crowd


# A caller is a generator. It yields when its next call is due, the method and the params, and is sent the result.


def work(session, env, due, times_s, used_pct=10):
    """Ask and report in turn. A call's time counts from when it was due, so a stall counts for all it delays."""
    if env is PERSON:
        yield now(), "prompt", {"env": env, "session": session, "by_person": True}
    for number, due_at in enumerate(due):
        turn, is_report = divmod(number, 2)
        limits = [
            {"kind": kind, "percentUsed": pct, "resetsAt": at}
            for kind, pct, at in zip(("five_hour", "seven_day"), (used_pct, 30), RESETS, strict=True)
        ]
        usage = {"cost": {"usd": 0.001 * (turn + is_report)}, "rateLimits": limits}
        about = {"env": env, "session": session, "usage": usage, "model": "m", "request": str(turn)}
        if is_report:
            yield due_at, "report", about | {"tokens": {"output_tokens": 50}, "continues": True}
        else:
            answer = yield due_at, "admit", about
            while answer["action"] == "wait":
                answer = yield now(), "admit", about | {"known": answer["reason"], "wait_s": POLL_S}
            assert answer["action"] == "go", answer
        times_s.append(now() - due_at)


def wait(number, due_at, answers):
    """Ask once, and long-poll for as long as the request is held."""
    session, agent = divmod(number, AGENTS)
    about = {"env": HEADLESS, "session": f"h{session}", "agent": f"a{agent}", "model": "m", "request": "r"}
    answer = yield due_at, "admit", about
    while True:
        answers[number] = answer["action"]
        if answer["action"] != "wait":
            return
        known = {"known": answer["reason"], "held_until_at": answer["until_at"], "wait_s": POLL_S}
        answer = yield now(), "admit", about | known


class Crowd:
    """Runs many callers at once, with far less CPU for each call than the daemon needs."""

    def __init__(self, scratch):
        self.daemon = psutil.Process(scratch.pid)
        self._path = scratch.socket
        self._due, self._order = [], itertools.count()
        self._open = selectors.DefaultSelector()

    def add(self, caller, result=None):
        try:
            due_at, method, params = caller.send(result)
        except StopIteration:
            return
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
        post = b"POST /rpc HTTP/1.1\r\nHost: paced\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
        heapq.heappush(self._due, (due_at, next(self._order), caller, post))

    def run(self, seconds):
        """Returns the CPU seconds that the daemon used meanwhile."""
        end_at, before = now() + seconds, sum(self.daemon.cpu_times()[:2])
        while now() < end_at:
            next_at = self._due[0][0] if self._due else end_at
            # The selector's own timeout is rounded up to a millisecond.
            select.select([self._open], [], [], max(0, min(next_at, end_at) - now()))
            for key, _ in self._open.select(0):
                self._open.unregister(key.fileobj)
                with key.fileobj as connection:
                    reply = json.loads(connection.recv(65536).partition(b"\r\n\r\n")[2])
                assert "result" in reply, reply
                self.add(key.data, reply["result"])
            if self._due and self._due[0][0] <= now():
                *_, caller, post = heapq.heappop(self._due)
                connection = socket.socket(socket.AF_UNIX)
                connection.connect(self._path)
                connection.sendall(post)
                self._open.register(connection, selectors.EVENT_READ, caller)
        return sum(self.daemon.cpu_times()[:2]) - before

    def close(self):
        for key in list(self._open.get_map().values()):
            key.fileobj.close()
        self._open.close()
