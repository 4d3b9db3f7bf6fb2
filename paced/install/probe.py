"""Runs the user's status line once, to see where paced is in it.

Another tool may have wrapped paced's command, and keeps it in a file of its own. Only running the line shows that.
"""

import contextlib
import os
import signal
import subprocess
import tempfile
from dataclasses import dataclass

from paced.install import layout
from paced_client import wrap

TIMEOUT_S = 10
# As at a session's start, before any usage is known, so that no tool is fed a made-up figure.
PAYLOAD = (
    b'{"session_id": "paced-probe", "model": {"display_name": "Claude"}, "workspace": {"current_dir": "/"}}\n'
)


@dataclass(frozen=True)
class Route:
    bridges: int = 0  # how many times the line runs paced's bridge
    # Set if the user's line was lost: what shows for it ("" is paced's own line).
    recovered: str | None = None


def trace(command: str) -> Route:
    """Only for a command from the user's own settings. A project's may be a stranger's."""
    if not (command and layout.launcher_file().exists()):
        return Route()
    with tempfile.NamedTemporaryFile() as notes:
        env = {name: value for name, value in os.environ.items() if name != wrap.CHAIN}
        with subprocess.Popen(
            ["/bin/sh", "-c", command],
            env=env | {wrap.PROBE: notes.name, "PACED_OFF": "1"},
            cwd=layout.user_home(),
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as line:
            try:
                line.communicate(PAYLOAD, TIMEOUT_S)
            except subprocess.TimeoutExpired:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(line.pid, signal.SIGKILL)
        ran = [note.partition(" ") for note in os.fsdecode(notes.read()).split("\0")[:-1]]
    is_lost = any(origin == "earlier" for origin, _, _ in ran)
    return Route(len(ran), ran[-1][2] if is_lost else None)
