"""The listening socket, made again if someone deletes it."""

import asyncio
import contextlib
import os
import resource
import socket

from anyio.abc import TaskGroup

from paced.daemon import home
from paced.daemon.connection import Connection, Host
from paced.daemon.engine import Engine

MAX_CONNECTIONS = 2500
SPARE_DESCRIPTORS = 128


class Listener:
    def __init__(self, engine: Engine, tasks: TaskGroup) -> None:
        self._host = Host(engine, tasks, *_allow_connections())
        self._path: str | None = None
        self._server: asyncio.Server | None = None

    def keep_open(self) -> None:
        if self._path is None or not os.path.exists(self._path):
            self._stop_accepting()
            if raw := home.bind(self._host.engine.faults):
                self._path = raw.getsockname()
                self._host.tasks.start_soon(self._accept, raw)

    async def _accept(self, raw: socket.socket) -> None:
        self._server = await asyncio.get_running_loop().create_unix_server(
            lambda: Connection(self._host), sock=raw, backlog=home.BACKLOG
        )

    def _stop_accepting(self) -> None:
        if self._server:
            self._server.close()
        self._server = None

    def unlink(self) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._path or "")

    def close(self) -> None:
        """Nothing is answered after this, since it would not be saved."""
        self._stop_accepting()
        self._host.is_closed = True
        for transport in list(self._host.transports):
            transport.abort()
        while self._host.refused:
            self._host.refused.pop().dismiss()


def _allow_connections() -> tuple[int, int]:
    """How many may be served, and how many more may linger to be refused.

    Each holds a descriptor, and macOS starts a process with 256.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * MAX_CONNECTIONS if hard == resource.RLIM_INFINITY else min(hard, 2 * MAX_CONNECTIONS)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    served = min(MAX_CONNECTIONS, max(wanted - SPARE_DESCRIPTORS, wanted // 2))
    return served, (wanted - served) // 8
