"""A scratch home with the real daemon, the real launcher and nothing else."""

import contextlib
import json
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from paced.install import launcher
from tests.harness.processes import Process, is_running, kill, lock_holder
from tests.harness.waiting import DEADLINE_S, wait_until

HOUR_S = 3600
LATE = "did not answer in time"
BACKGROUND = {"PACED_PRIORITY": "background"}
# Runs before `paced`, to set its wall clock off by the seconds in ~/clock. Timers go on, as across a suspend.
MOVABLE_CLOCK = """
import os, pathlib, time
true, offset = time.time, pathlib.Path(os.environ["HOME"], "clock")
time.time = lambda: true() + float(offset.read_text())
"""


def request(method, id=1, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def hook_input(session, event="PreToolUse", **fields):
    return json.dumps({"session_id": session, "hook_event_name": event, **fields})


class Home:
    def __init__(self, name="home"):
        self.root = Path(tempfile.mkdtemp(prefix="paced-", dir="/tmp")).resolve()  # short enough for a socket
        self.path, self.launcher = self.root / name, self.root / "paced-client"
        self.path.mkdir()
        self.launcher.write_bytes(launcher.current())
        self.launcher.chmod(launcher.MODE)
        self.env = {"HOME": str(self.path), "PATH": "/usr/bin:/bin", "TZ": "UTC", "NO_COLOR": "1"}
        self.folder = self.path / ".local/state/paced"
        self.config = self.path / ".config/paced/config.toml"
        self.monitor = self.path / ".claude/claude-pace/usage-state.json"
        self.resets_at = int(time.time()) + 2 * HOUR_S
        self.week_resets_at = int(time.time()) + 48 * HOUR_S
        self.daemon = None
        self.processes = []
        self._costs = {}

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        for process in self.processes:
            process.close()
        if pid := self.daemon_pid():
            kill(pid)
        shutil.rmtree(self.root, ignore_errors=True)

    # Processes

    def spawn(self, argv, stdin="", **env):
        files = self.root / f"process-{len(self.processes)}"
        argv, env = list(map(str, argv)), self.env | env
        self.processes.append(Process(argv, enter=[], env=env, cwd=self.path, stdin_text=stdin, files=files))
        return self.processes[-1]

    def begin(self, command, stdin="", *, before="", **env):
        """Start `paced …` or `paced-client …`, after the Python in `before`."""
        program, *arguments = shlex.split(command)
        if program == "paced-client" and not before:
            return self.spawn([self.launcher, *arguments], stdin, **env)
        module = {"paced": "paced.cli", "paced-client": "paced_client.main"}[program]
        code = f"{before}\nfrom {module} import main\nmain()"
        return self.spawn([sys.executable, "-I", "-c", code, *arguments], stdin, **env)

    def run(self, command, stdin="", **options):
        process = self.begin(command, stdin, **options)
        process.wait()
        return process

    def ask(self, command, **options):
        """A question's JSON answer. A busy machine can make a healthy daemon late, so then it is put again."""
        for _ in range(20):
            answer = self.run(f"{command} --json", **options).json()
            if LATE not in (answer.get("source_note") or ""):
                break
        return answer

    def serve(self, **options):
        daemon = self.daemon = self.begin("paced serve", **options)
        wait_until(lambda: "daemon.started" in daemon.stderr or daemon.returncode is not None, "the daemon")
        assert daemon.returncode is None, daemon.stderr
        return daemon

    def stop(self, number=signal.SIGTERM):
        self.daemon.signal(number)
        return self.daemon.wait()

    def crash(self):
        self.stop(signal.SIGKILL)

    @contextlib.contextmanager
    def stalled(self):
        self.daemon.signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.daemon.signal(signal.SIGCONT)

    def daemon_pid(self):
        return lock_holder(self.folder / "paced.lock")

    # The socket

    @property
    def socket(self):
        return self.folder / "paced.sock"

    def connect(self):
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.settimeout(DEADLINE_S)
            connection.connect(str(self.socket))
        except OSError:
            connection.close()
            raise
        return connection

    def exchange(self, message):
        """Send bytes or JSON, stop sending, and return every reply."""
        with self.connect() as connection, connection.makefile("rb") as replies:
            connection.sendall(
                message if isinstance(message, bytes) else json.dumps(message).encode() + b"\n"
            )
            connection.shutdown(socket.SHUT_WR)
            return [json.loads(line) for line in replies]

    def call(self, method, env=None, **params):
        (reply,) = self.exchange(request(method, env=self.env | (env or {}), **params))
        assert "result" in reply, reply
        return reply["result"]

    def session(self, session):
        return next((each for each in self.call("status")["sessions"] if each["id"] == session), {})

    def faults(self):
        return {each["place"]: each["message"] for each in self.call("status")["daemon"]["faults"]}

    # What sessions do

    def payload(self, session, pct, week_pct=20, **fields):
        """A status line's input after a new response."""
        cost = self._costs[session] = self._costs.get(session, 0) + 0.01
        windows = {
            "five_hour": {"used_percentage": pct, "resets_at": self.resets_at},
            "seven_day": {"used_percentage": week_pct, "resets_at": self.week_resets_at},
        }
        return {"session_id": session, "cost": {"total_cost_usd": cost}, "rate_limits": windows, **fields}

    def feed(self, pct, session="feeder", env=None):
        self.call("push", env, payload=self.payload(session, pct))

    def bridge(self, pct, session="feeder", flags="", **options):
        return self.run(f"paced-client bridge {flags}", json.dumps(self.payload(session, pct)), **options)

    def held_hook(self, session="worker", judge=None, **env):
        """A background session's hook, once the daemon (`judge`'s, if it is another home's) holds it."""
        hook = self.begin("paced-client hook", hook_input(session), **BACKGROUND | env)
        wait_until(lambda: (judge or self).session(session).get("waiting") or hook.returncode is not None)
        assert hook.returncode is None, hook.report()
        return hook

    # Files

    def write(self, path, content):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def state(self):
        return json.loads((self.folder / "state.json").read_bytes())

    def inbox(self, name="inbox"):
        """The kinds of event that wait there."""
        with contextlib.suppress(FileNotFoundError):
            files = sorted((self.folder / name).glob("*.jsonl"))
            return [json.loads(line)["kind"] for file in files for line in file.read_bytes().splitlines()]
        return []

    def move_clock(self, seconds):
        self.write(self.path / "clock.new", str(seconds)).replace(self.path / "clock")

    def script(self, code, **env):
        """Run Python that has the client's `api`, for more calls than a process each would allow."""
        process = self.spawn([sys.executable, "-I", "-c", f"from paced_client import api\n{code}"], **env)
        assert process.wait() == 0, process.stderr
        return process.stdout


def five_hour_pct(answer):
    return answer["windows"].get("five_hour", {}).get("used_pct")


def stays_held(hook, seconds=1.5):
    """Long enough for a hook to look at the files again, which it does twice a second."""
    with contextlib.suppress(subprocess.TimeoutExpired):
        hook.wait(seconds)
    return hook.returncode is None


def goes_on(hook):
    """Whether it ends by letting the tool run."""
    return hook.wait() == 0 and "permissionDecision" not in hook.stdout and not hook.stderr


def has_ended(pid):
    return wait_until(lambda: not is_running(pid), f"process {pid} to end")
