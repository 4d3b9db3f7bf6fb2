"""Gets a daemon running, and stops it."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable

from paced_client import locks, paths, wire

START_TIMEOUT_S = 10.0
STOP_TIMEOUT_S = 10.0
SETTLE_S = 2.0
MAX_LOG_BYTES = 1 << 20
ON_DEMAND = "--on-demand"
# A session's environment can hold credentials. The daemon gets what it and a desktop notice need.
_INHERITED = (
    "HOME", "PATH", "LANG", "LC_ALL", "TZ", "CLAUDE_PACE_STATE",
    "DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR",
)  # fmt: skip


def _is_listening() -> bool:
    """Raises PermissionError inside a sandbox, which says nothing about the daemon."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(wire.QUICK_S)
        try:
            connection.connect(paths.socket_file())
        except PermissionError:
            raise
        except OSError as error:
            return isinstance(error, BlockingIOError | TimeoutError)  # there, but busy
    return True


def is_remote() -> bool:
    """Whether the daemon is another machine's, so that none may be started here."""
    return bool(paths.getenv("PACED_SOCKET")) or paths.is_forwarded()


def is_linked() -> bool:
    """Whether the state folder's socket answers although no daemon holds the folder's lock."""
    if paths.socket_file() != paths.home_socket() or _lock_text() is not None:
        return False
    try:
        wire.ask_daemon("verdict", {})  # a daemon that is being killed can still accept a connection
    except (OSError, wire.PacedError):
        return False
    lock_was_deleted = os.path.exists(paths.state_file()) and not os.path.exists(paths.lock_file())
    # A daemon locks before it listens and unlocks after, so looking on both sides rules out that race.
    return _lock_text() is None and not lock_was_deleted


def _lock_text() -> str | None:
    with contextlib.suppress(OSError), open(paths.lock_file()) as file:
        if locks.is_held(file.name):
            return file.read().strip()
    return None


def daemon_pid() -> int | None:
    """The pid in the lock file, if the lock is held."""
    text = _lock_text() or ""
    return int(text) if text.isdecimal() else None


def ensure_daemon() -> bool:
    """Start the daemon unless it is running: its service if it has one, or else a detached process.

    Returns whether one is listening.
    """
    try:
        if is_linked():  # remembered, or the next drop of the link would look like a daemon's death
            os.close(os.open(paths.remote_marker(), os.O_WRONLY | os.O_CREAT, 0o600))
        if _is_listening() or is_remote():
            return _is_listening()
        os.makedirs(paths.home(), mode=0o700, exist_ok=True)
        with (
            open(os.open(paths.log_file(), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as log,
            open(paths.log_file(), "rb") as turn,  # opened twice, or the daemon would inherit the lock
        ):
            # Sessions that start together take turns here, so that only the first pays for a start.
            has_turn = _soon(lambda: _is_listening() or locks.take(turn.fileno()), START_TIMEOUT_S)
            # A daemon that has the lock and does not listen is on its way up or down.
            is_settled = has_turn and _soon(lambda: _is_listening() or _lock_text() is None, SETTLE_S)
            return _is_listening() or (is_settled and _start(log.fileno()))
    except OSError:  # a sandbox, or a state folder that cannot be written: the file will have to do
        return False


def replace_older_daemon() -> None:
    """The package may have been upgraded under a running daemon, with `paced setup` yet to be run."""
    from paced import __version__

    def order(version: str) -> list[int]:
        return [int(part) for part in version.split(".")[:3]]

    with contextlib.suppress(OSError, ValueError):
        daemon = wire.ask_daemon("status", {})["daemon"]
        # The pid is compared because another session may have replaced it since it answered.
        if order(daemon["version"]) < order(__version__) and daemon["pid"] == daemon_pid():
            stop_daemon()
    ensure_daemon()


def wait_for_daemon() -> bool:
    return _soon(_is_listening, START_TIMEOUT_S)


def _soon(condition: Callable[[], bool], timeout_s: float) -> bool:
    give_up_at = time.monotonic() + timeout_s
    while not (met := condition()) and time.monotonic() < give_up_at:
        time.sleep(0.02)
    return met


def _start(log: int) -> bool:
    if os.fstat(log).st_size > MAX_LOG_BYTES:
        os.ftruncate(log, 0)
    env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    daemon = subprocess.Popen(
        [sys.executable, "-I", "-m", "paced", "serve", ON_DEMAND],
        env=env | {"PACED_HOME": paths.home(), "PACED_CONFIG": paths.config_file()},
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        start_new_session=True,
    )
    # It exits with 0 if it has left the job to the service manager, whose daemon may still be starting.
    _soon(lambda: _is_listening() or bool(daemon.poll()), START_TIMEOUT_S)
    daemon.returncode = daemon.returncode or 0  # it is meant to outlive us, so Popen need not warn of that
    return _is_listening()


def stop_daemon() -> bool:
    """Ask this state folder's daemon to end, and wait. Returns whether one was running and has ended."""
    pid = daemon_pid()
    if pid is None:
        return False
    os.kill(pid, signal.SIGTERM)
    return _soon(lambda: daemon_pid() != pid, STOP_TIMEOUT_S)
