"""Reaches the person who started a headless run. Under `-p`, Claude Code shows no hook's output."""

import contextlib
import ctypes
import os
import signal
import subprocess
import time
from collections.abc import Callable
from functools import partial

from paced_client import shared_log

END_PATIENCE_S = 3.0
SYS_PIDFD_GETFD = 438


def say(claude_pid: int, text: str) -> None:
    """Write to that process's stderr or, where it cannot be reached (macOS), to the terminal."""
    notice = f"{text}\n".encode(errors="replace")
    flags = os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY
    if _write(partial(_borrow_stderr, claude_pid), notice):
        return
    if _write(partial(os.open, f"/proc/{claude_pid}/fd/2", flags), notice):
        with contextlib.suppress(OSError):
            shared_log.remember(claude_pid, notice)
    else:
        _write(partial(os.open, "/dev/tty", flags), notice)


def _write(reach: Callable[[], int], notice: bytes) -> bool:
    try:
        with open(reach(), "wb") as stream:
            stream.write(notice)
    except (OSError, AttributeError):  # the second, where there is no pidfd_open
        return False
    return True


def _borrow_stderr(pid: int) -> int:
    """The very descriptor, where Linux allows it: a socket cannot be reopened, and a file loses its position."""
    with open(os.pidfd_open(pid), "rb") as process:
        descriptor: int = ctypes.CDLL(None).syscall(SYS_PIDFD_GETFD, process.fileno(), 2, 0)
    if descriptor < 0:
        raise PermissionError
    return descriptor


def end_run(claude_pid: int) -> None:
    """A run that a hook refuses exits 0. After SIGTERM it exits non-zero, and can be resumed."""
    job = os.path.basename(os.environ.get("CLAUDE_JOB_DIR", ""))
    if job and os.environ.get("CLAUDE_CODE_ENTRYPOINT") == "cli":
        # A background session: its service would take a signal for a crash.
        null = subprocess.DEVNULL
        subprocess.run(["claude", "stop", job], stdin=null, stdout=null, stderr=null, start_new_session=True)
        return
    with contextlib.suppress(ProcessLookupError):
        os.kill(claude_pid, signal.SIGTERM)
        # Answering at once would race the signal to a clean exit. Claude Code ends this hook as it goes.
        time.sleep(END_PATIENCE_S)
