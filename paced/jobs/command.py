"""Runs one command for a job: in a session of its own, with no terminal, and with its output in the job's log."""

import contextlib
import math
import os
import select
import subprocess
import time
from collections.abc import Callable
from typing import IO

from paced.jobs import variables
from paced.jobs.output import Log
from paced.jobs.processes import Family

TICK_S = 0.1
FOLLOW_EVERY_S = 1.0
GRACE_S = 2.0  # for what a command leaves running, such as the far end of a pipe, to end by itself


class OverdueError(Exception):
    """A command was ended because its time was up."""


class Commands:
    def __init__(self, family: Family, log: Log, tick: Callable[[], None]) -> None:
        """`tick` is called while a command runs. If it raises, the command is ended."""
        self.family, self.log, self._tick = family, log, tick

    def run(
        self,
        argv: list[str],
        env: dict[str, str],
        folder: str,
        stdin: IO[bytes] | None = None,
        limit_s: float = math.inf,
    ) -> int:
        """The exit code, or minus the signal that ended it. No process of the command is left afterwards."""
        self.log.begin()
        give_up_at = time.monotonic() + limit_s
        process = subprocess.Popen(
            argv,
            env=env | {variables.OWNER: self.family.mark, "PWD": folder},
            cwd=folder,
            stdin=stdin or subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        assert process.stdout
        self.family.add(process.pid)
        self.family.session, grace_s = process.pid, 0.0
        with process.stdout as pipe:

            def pump(wait_s: float) -> bool:
                """Copy what has been printed. Returns whether there was any."""
                if not select.select([pipe], [], [], wait_s)[0]:
                    return False
                if data := os.read(pipe.fileno(), 1 << 20):
                    self.log.write(data)
                elif process.poll() is None:
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(wait_s)
                else:
                    time.sleep(wait_s)
                return bool(data)

            try:
                followed_at = 0.0
                while process.poll() is None:
                    if time.monotonic() - followed_at >= FOLLOW_EVERY_S:
                        followed_at = time.monotonic()
                        self.family.follow(process.pid)
                        self.log.flush()
                    self._tick()
                    if time.monotonic() >= give_up_at:
                        raise OverdueError
                    pump(TICK_S)
                grace_s = GRACE_S
            finally:
                left = self.family.end(grace_s, pump)
                self.family.session = None
                process.poll()
                for _ in range(16):  # a process that could not be ended may print for ever
                    if not pump(0):
                        break
        if left:
            self.log.say(f"Ended {left} process{'es' * (left > 1)} that the command left running.")
        return process.returncode
