"""Running commands, and ending them by id."""

import contextlib
import fcntl
import json
import os
import shlex
import signal
import subprocess

from tests.harness.folders import survey
from tests.harness.waiting import DEADLINE_S, wait_until


class Process:
    """A running command. Its output goes to files, so it can be read at any time and never blocks."""

    def __init__(self, argv, *, enter, env, cwd, stdin_text, files):
        self.name = shlex.join(argv)
        self._stdout, self._stderr = files.with_suffix(".out"), files.with_suffix(".err")
        files.write_text(stdin_text or "")
        with files.open() as stdin, self._stdout.open("w") as out, self._stderr.open("w") as err:
            stdin = subprocess.PIPE if stdin_text is None else stdin
            self._child = subprocess.Popen(
                [*enter, *argv], env=env, cwd=cwd, stdin=stdin, stdout=out, stderr=err, start_new_session=True
            )
        self.pid = self._child.pid

    @property
    def returncode(self):
        """None while it runs."""
        return self._child.poll()

    @property
    def stdout(self):
        return self._stdout.read_text(errors="replace")

    @property
    def stderr(self):
        return self._stderr.read_text(errors="replace")

    def json(self):
        return json.loads(self.stdout)

    def write(self, text):
        """Add to the input of a command that was started with `stdin_text=None`."""
        self._child.stdin.write(text.encode())
        self._child.stdin.flush()

    def end_input(self):
        if self._child.stdin:
            with contextlib.suppress(BrokenPipeError):
                self._child.stdin.close()

    def wait(self, timeout_s=DEADLINE_S):
        """Wait for the end, and return the exit code."""
        return self._child.wait(timeout_s)

    def signal(self, number):
        self._child.send_signal(number)

    def close(self):
        if self.returncode is None:  # once it is reaped, the id may be a stranger's
            kill(-self.pid)
            self.wait()
        self.end_input()

    def report(self):
        return f"$ {self.name:.300}\nexit: {self.returncode}\n{self.stdout[-2000:]}{self.stderr[-2000:]}"


def kill(pid):
    # macOS answers EPERM for a group that holds only zombies.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, signal.SIGKILL)


def is_running(pid):
    """False for a zombie too: in a container, nothing may ever reap an orphan."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True, timeout=30)
    return state.stdout.strip()[:1] not in ("", "Z")


def lock_holder(path):
    """The pid written in a lock file, if the lock is really held. The file outlives its daemon."""
    try:
        file = path.open()
    except OSError:
        return None
    with file:
        pid = file.read().strip()
        # Trying the lock takes it for an instant, which would turn away a daemon that is starting.
        if not pid.isdigit() or not is_running(pid):
            return None
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            # A new daemon may have taken the lock since the pid was read.
            return int(pid) if path.read_text().strip() == pid else None
    return None


def daemons_under(root):
    """The pid of each daemon whose state folder is under `root`."""
    holders = survey(root, lambda path: path.name == "paced.lock" and lock_holder(path))
    return list(filter(None, holders.values()))


def kill_all(find):
    """Kill what `find()` lists until it lists nothing, since a process may fork as it is ended."""

    def none_left():
        pids = find()
        for pid in pids:
            kill(pid)
        return not pids

    wait_until(none_left, "the lab's processes to end")
