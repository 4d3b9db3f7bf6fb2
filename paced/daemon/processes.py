"""Notices that a session's process has died, so that its requests stop counting."""

import contextlib
import os
from collections.abc import Callable

import anyio
import psutil

from paced.core.events import Watched
from paced.daemon.faults import Faults

LOOK_S = 1.0


class Processes:
    def __init__(self, tell: Callable[[Watched], None], faults: Faults) -> None:
        self.pids: dict[str, int] = {}  # the one that each session last named
        self._tell, self._faults = tell, faults
        self._watched: dict[str, psutil.Process] = {}
        self._has_any = anyio.Event()

    def hear(self, session: str, pid: int) -> None:
        """A session is calling. Unless this user has a live process of its pid, it is remote or in a container."""
        if self.pids.get(session) != pid:
            self.pids[session] = pid
            with contextlib.suppress(psutil.Error, OverflowError):
                if _is_alive(process := psutil.Process(pid)) and process.uids().real == os.getuid():
                    self._watched[session] = process
                    self._has_any.set()
                    self._tell(Watched(session, pid))

    async def keep_looking(self) -> None:
        while True:
            await self._has_any.wait()
            await anyio.sleep(LOOK_S)
            for session in list(self._watched):
                await anyio.lowlevel.checkpoint()
                process = self._watched[session]
                if self.pids.get(session) != process.pid:
                    del self._watched[session]
                elif not _is_alive(process):
                    del self._watched[session], self.pids[session]
                    with self._faults.survived("processes"):
                        self._tell(Watched(session, process.pid, died=True))
            if not self._watched:
                self._has_any = anyio.Event()


def _is_alive(process: psutil.Process) -> bool:
    """`is_running` compares the time of its start too, so a later process with the same pid does not count."""
    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
