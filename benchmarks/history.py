"""What a year of history costs: the daemon and `paced history` with a million rows, against none.

The two homes take turns, so that other load on the machine falls on both.
"""

import json
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections import deque
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from statistics import median, quantiles

from paced.core.effects import Sampled
from paced.history import database, writer

HOUR, DAY = 3600, 86400
DAYS, WINDOWS_A_DAY, PUSHES, SESSIONS = 365, 2, 457, 6  # a push is two readings and a spend
ROUNDS, CALLS = 7, 1500
FORMS = ("", "--json", "--back 500", "--week", "--week --back 40", "--windows", "--windows --week",
         "--windows --days 400", "--ratio", "--csv --days 7")  # fmt: skip
PACED = [sys.executable, "-m", "paced"]


def fill(path, now, days=DAYS, scale=1, account="year"):
    """With a `scale`, each window has so many times the sessions and requests."""
    rng, rows, week_pct, sessions = random.Random(0), 0, 0.0, SESSIONS * scale
    before, recent = {}, deque(maxlen=8 * scale)
    with closing(database.open_to_write(str(path), 1)) as db:
        for index in range(days * WINDOWS_A_DAY):
            opened_at = now - 4 * HOUR - (days * WINDOWS_A_DAY - 1 - index) * DAY / WINDOWS_A_DAY
            if index % (7 * WINDOWS_A_DAY) == 3 or not index:
                week_pct, week_at = 0.0, opened_at + (7 * DAY if index else 1.5 * DAY)
            batch, pct, resets_at, costs = writer.Batch(), 0.0, opened_at + 5 * HOUR, [0.0] * sessions
            for push in range(PUSHES * scale):
                at, who, usd = (
                    opened_at + 1 + 30 * push / scale,
                    rng.randrange(sessions),
                    rng.uniform(0.02, 0.1),
                )
                session = f"{index:04x}{who:04x}-{'0' * 27}"
                pct, week_pct = pct + 2 * usd / scale, week_pct + usd / 4 / scale
                costs[who] += usd
                recent.append(session)
                for name, used, ends_at in (("five_hour", pct, resets_at), ("seven_day", week_pct, week_at)):
                    rise = max(0.0, used // 1 - before.get(name, 0.0))
                    before[name], figures = used // 1, (used // 1, used // 1, ends_at, rise)
                    spent = dict.fromkeys(recent, rise / len(set(recent))) if rise else {}
                    batch.add_reading(
                        Sampled(at, account, name, int(ends_at), *figures, session, costs[who], spent)
                    )
                batch.spend.append((at, account, session, usd))
            batch.holds += [(at, account, session, "hold", "reserve", "five_hour", resets_at)] * scale
            batch.holds += [(resets_at, None, session, "release", None, None, None)] * scale
            rows += batch.size + len(batch.spend) + len(batch.holds)
            with database.transaction(db):
                writer.write(db, batch)
    return rows


def environment(home):
    return {"HOME": str(home), "PACED_HOME": str(home), "LANG": "C.UTF-8"}


def command_s(home, form):
    began = time.perf_counter()
    argv = [*PACED, "history", *form.split()]
    subprocess.run(argv, env=environment(home), capture_output=True, check=True, timeout=60)
    return time.perf_counter() - began


@contextmanager
def daemon(home):
    """Yields the time to its first answer, and a function that times a push."""
    began = time.perf_counter()
    child = subprocess.Popen([*PACED, "serve"], env=environment(home), stderr=subprocess.PIPE, text=True)
    try:
        next(line for line in child.stderr if "daemon.started" in line)
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
            connection.connect(str(home / "paced.sock"))

            def push_s():
                now, asked = time.time(), time.perf_counter()
                limits = {"five_hour": {"used_percentage": 40, "resets_at": now // HOUR * HOUR + 3 * HOUR}}
                payload = {"session_id": "s", "cost": {"total_cost_usd": asked / 1e3}, "rate_limits": limits}
                request = {"jsonrpc": "2.0", "id": 1, "method": "push", "params": {"payload": payload}}
                connection.sendall(json.dumps(request).encode() + b"\n")
                assert b'"result"' in replies.readline()
                return time.perf_counter() - asked

            push_s()
            yield time.perf_counter() - began, push_s
    finally:
        child.terminate()
        child.communicate(timeout=60)


def measure():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        homes = empty, year = Path(folder, "none"), Path(folder, "year")
        for home in homes:
            home.mkdir(mode=0o700)
        rows = fill(year / "history.db", time.time())
        yield "a year", f"{rows:,} rows, {(year / 'history.db').stat().st_size / 1e6:.0f} MB"
        for form in FORMS:
            pairs = [(command_s(empty, ""), command_s(year, form)) for _ in range(3)]
            none_s, year_s = map(median, zip(*pairs, strict=True))
            yield f"history {form}", _compared(none_s, year_s)

        starts, answers = ([], []), ([], [])
        for turn in range(ROUNDS):
            for leftover in empty.glob("history.db*"):
                leftover.unlink()
            with ExitStack() as running:
                order = (0, 1) if turn % 2 else (1, 0)
                daemons = {side: running.enter_context(daemon(homes[side])) for side in order}
                for side in order:
                    starts[side].append(daemons[side][0])
                for side in order * CALLS:
                    answers[side].append(daemons[side][1]())
        for name, (none_s, year_s) in {
            "daemon, to its first answer": map(median, starts),
            "push, median": map(median, answers),
            "push, 99th percentile": (quantiles(each, n=100)[98] for each in answers),
        }.items():
            yield name, _compared(none_s, year_s)


def _compared(none_s, year_s):
    return f"{year_s * 1e3:.2f} ms, {year_s / none_s:.2f}x that with none"
