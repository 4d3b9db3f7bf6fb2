"""Starts and stops a daemon where no service manager does."""

import contextlib
import fcntl
import os
import signal
import socket
import subprocess
import sys
import time

from paced_client import api, paths

START_TIMEOUT_S = 10.0
STOP_TIMEOUT_S = 10.0
MAX_LOG_BYTES = 1 << 20
# A session's environment can hold credentials. The daemon gets what it and a desktop notice need.
_INHERITED = (
    "HOME", "PATH", "LANG", "LC_ALL", "TZ", "CLAUDE_PACE_STATE",
    "DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR",
)  # fmt: skip


def _is_listening() -> bool:
    """Raises PermissionError inside a sandbox, which says nothing about the daemon."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(api.QUICK_S)
        try:
            connection.connect(paths.socket_file())
        except PermissionError:
            raise
        except OSError as error:
            return isinstance(error, BlockingIOError | TimeoutError)  # there, but busy
    return True


def is_remote() -> bool:
    """Whether the socket is another machine's: named outright, or in a folder that never had a daemon."""
    forwarded = os.path.exists(paths.socket_file()) and not os.path.exists(paths.lock_file())
    return bool(paths.getenv("PACED_SOCKET")) or forwarded


def daemon_pid() -> int | None:
    """The pid in the lock file, if the lock is held."""
    with contextlib.suppress(OSError, ValueError), open(paths.lock_file()) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return int(file.read())
    return None


def ensure_daemon() -> bool:
    """Start a detached daemon unless one is running. Returns whether one is listening."""
    try:
        if _is_listening() or is_remote():
            return _is_listening()
        os.makedirs(paths.home(), mode=0o700, exist_ok=True)
        with open(paths.log_file(), "ab") as log:
            # Sessions that start together take turns here, so that only the first pays for a start.
            fcntl.lockf(log, fcntl.LOCK_EX)
            return _is_listening() or (daemon_pid() is None and _start(log.fileno()))
    except OSError:  # a sandbox, or a state folder that cannot be written: the file will have to do
        return False


def _start(log: int) -> bool:
    if os.fstat(log).st_size > MAX_LOG_BYTES:
        os.ftruncate(log, 0)
    env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    daemon = subprocess.Popen(
        [sys.executable, "-I", "-m", "paced", "serve"],
        env=env | {"PACED_HOME": paths.home(), "PACED_CONFIG": paths.config_file()},
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        start_new_session=True,
    )
    give_up_at = time.monotonic() + START_TIMEOUT_S
    while not _is_listening() and daemon.poll() is None and time.monotonic() < give_up_at:
        time.sleep(0.02)
    daemon.returncode = daemon.returncode or 0  # it is meant to outlive us, so Popen need not warn of that
    return _is_listening()


def stop_daemon() -> bool:
    """Ask this state folder's daemon to end, and wait. Returns whether one was running and has ended."""
    pid = daemon_pid()
    if pid is None:
        return False
    os.kill(pid, signal.SIGTERM)
    give_up_at = time.monotonic() + STOP_TIMEOUT_S
    while daemon_pid() == pid and time.monotonic() < give_up_at:
        time.sleep(0.02)
    return daemon_pid() != pid
