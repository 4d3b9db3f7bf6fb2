"""Reaches the person who started a headless run. Under `-p`, Claude Code shows no hook's output."""

import contextlib
import os
import signal
import time

END_PATIENCE_S = 3.0


def say(claude_pid: int, text: str) -> None:
    """Write to that process's stderr or, where it cannot be opened (macOS, a socket), to the terminal."""
    for path in (f"/proc/{claude_pid}/fd/2", "/dev/tty"):
        with contextlib.suppress(OSError):
            descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY)
            with open(descriptor, "w", encoding="utf-8") as stream:
                print(text, file=stream)
            return


def end_run(claude_pid: int) -> None:
    """A run that a hook refuses exits 0. After SIGTERM it exits non-zero, and can be resumed."""
    job = os.path.basename(os.environ.get("CLAUDE_JOB_DIR", ""))
    if job and os.environ.get("CLAUDE_CODE_ENTRYPOINT") == "cli":
        # A background session: its service would take a signal for a crash.
        quiet = [(os.POSIX_SPAWN_OPEN, descriptor, os.devnull, os.O_RDWR, 0) for descriptor in range(3)]
        os.waitpid(
            os.posix_spawnp("claude", ["claude", "stop", job], os.environ, file_actions=quiet, setsid=True), 0
        )
        return
    with contextlib.suppress(ProcessLookupError):
        os.kill(claude_pid, signal.SIGTERM)
        # Answering at once would race the signal to a clean exit. Claude Code ends this hook as it goes.
        time.sleep(END_PATIENCE_S)
