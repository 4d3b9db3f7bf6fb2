"""Keeps the machine from going to sleep while a job works."""

import contextlib
import os
import subprocess
import sys

from paced.jobs import variables

_INHIBIT = ["systemd-inhibit", "--who=paced", "--why=A job is working"]
# Each runs `cat`, which ends when its input closes, so the machine can sleep even if the keeper is killed.
# Outside a desktop session, polkit may refuse to block sleep and still allow blocking idleness.
_WAYS = (
    [["caffeinate", "-i", "cat"]]
    if sys.platform == "darwin"
    else [[*_INHIBIT, f"--what={what}", "cat"] for what in ("idle:sleep", "idle")]
)


class Awake:
    def __init__(self) -> None:
        self._ways = list(_WAYS)
        self._holder: subprocess.Popen[bytes] | None = None

    def set(self, wanted: bool) -> None:
        """Call this at every tick. If the system has refused one command, the next one is tried."""
        if self._holder and self._holder.poll() is not None:
            self._release()
            del self._ways[0]
        if not wanted:
            self._release()
        elif self._ways and not self._holder:
            try:
                quiet, env = (
                    subprocess.DEVNULL,
                    os.environ | {variables.OWNER: "awake"},
                )  # it is not the job's
                self._holder = subprocess.Popen(
                    self._ways[0], env=env, cwd="/", stdin=subprocess.PIPE, stdout=quiet, stderr=quiet
                )
            except OSError:  # the machine has no such program
                self._ways.clear()

    def _release(self) -> None:
        if self._holder:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._holder.communicate(timeout=1)
        self._holder = None
