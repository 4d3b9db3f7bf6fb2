"""A scratch home, with a history made by the real core and writer, or by a real daemon."""

import json
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

from paced.core import machine
from paced.core.config import Config
from paced.core.events import Caller, Push
from paced.core.state import Moment, State
from paced.core.windows import FIVE_HOUR, SEVEN_DAY, Reading
from paced.history import archive, database, report, writer
from tests.harness.waiting import DEADLINE_S, wait_until

MINUTE, HOUR, DAY = 60, 3600, 86400
T = time.time() // HOUR * HOUR - 2 * HOUR  # when the current five-hour window opened
R, W = T + 5 * HOUR, T + 3 * DAY


class Home:
    def __init__(self, folder):
        self.folder, self.db = folder, folder / "state/history.db"
        self.db.parent.mkdir(mode=0o700)
        self.env = {"HOME": str(folder), "PACED_HOME": str(self.db.parent), "TZ": "UTC", "LANG": "C.UTF-8"}
        self.env |= {
            "PACED_CONFIG": str(folder / "config.toml"),
            "CLAUDE_PACE_STATE": str(folder / "monitor.json"),
        }
        self.state, self._batch = State(), writer.Batch()

    # The past, through the core

    def apply(self, event, at):
        m = Moment(self.state, Config(), at)
        machine.apply(m, event)
        self._batch.add(m)

    def record(self, effects, at):
        self._batch.add(Moment(self.state, Config(), at, effects=effects))

    def push(self, at, session, pct, usd, resets_at=R, week=None, week_resets_at=W, directory="home"):
        readings = {FIVE_HOUR: Reading(float(pct), resets_at)}
        if week is not None:
            readings[SEVEN_DAY] = Reading(float(week), week_resets_at)
        self.apply(Push(Caller(directory, session), readings, usd, has_windows=True, fresh=usd is None), at)

    def save(self):
        with closing(database.open_to_write(str(self.db), 1)) as db, database.transaction(db):
            writer.write(db, self._batch)
        self._batch = writer.Batch()
        return self

    def points(self, name=FIVE_HOUR):
        with archive.opened(str(self.save().db)) as found:
            window = report.describe(found, found.windows(name), 0, {}, time.time())
        return {each.id: each.estimated_pct for each in window.sessions} | {
            "elsewhere": window.elsewhere_estimated_pct
        }

    def rows(self, query):
        try:
            with closing(sqlite3.connect(f"file:{self.db}?mode=ro", uri=True)) as db:
                return db.execute(query).fetchall()
        except sqlite3.DatabaseError:  # not made yet
            return []

    # Processes

    def run(self, *args, stdin="", code=0, **env):
        argv = [sys.executable, "-m", "paced", *map(str, args)]
        done = subprocess.run(
            argv, env=self.env | env, input=stdin, capture_output=True, text=True, timeout=DEADLINE_S
        )
        assert done.returncode == code and "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, *args, **options):
        return json.loads(self.run(*args, "--json", **options).stdout)

    @contextmanager
    def daemon(self, **options):
        log = self.folder / "log"
        with log.open("w") as file:
            child = subprocess.Popen(
                [sys.executable, "-m", "paced", "serve"], env=self.env, stderr=file, **options
            )
        try:
            wait_until(lambda: "daemon.started" in log.read_text() or child.poll() is not None, "the daemon")
            yield child
        finally:
            child.terminate()
            assert child.wait(DEADLINE_S) == 0, log.read_text()

    def call(self, method, **params):
        path = self.db.with_name("paced.sock")
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
            connection.settimeout(DEADLINE_S)
            connection.connect(str(path))
            request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"env": self.env} | params}
            connection.sendall(json.dumps(request).encode() + b"\n")
            reply = json.loads(replies.readline())
        assert "result" in reply, reply
        return reply["result"]

    def send(self, session, pct, usd, **more):
        limits = {
            "five_hour": {"used_percentage": pct, "resets_at": R},
            "seven_day": {"used_percentage": 20, "resets_at": W},
        }
        payload = {"session_id": session, "cost": {"total_cost_usd": usd}, "rate_limits": limits}
        return self.call("push", payload=payload | more)

    def ask_gate(self, session):
        env = self.env | {"PACED_PRIORITY": "background"}
        return self.call("admit", env=env, session=session, request="r1")["action"]

    def faults(self):
        return {fault["place"]: fault["message"] for fault in self.call("status")["daemon"]["faults"]}


@contextmanager
def scratch_home():
    """Not under pytest's folder, whose path can be too long for a socket."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Home(Path(folder))
