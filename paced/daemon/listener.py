"""The listening socket, made again if someone deletes it, and who is let in through it."""

import contextlib
import os
import resource
import socket
import struct
import sys
from collections import deque

import anyio
from anyio.abc import SocketListener, SocketStream, TaskGroup

from paced.daemon import home
from paced.daemon.connection import Connection
from paced.daemon.engine import Engine

MAX_CONNECTIONS = 10_000
SPARE_DESCRIPTORS = 128  # for saving, and for clients that are being refused
REFUSED_AT_ONCE = 32


class Listener:
    def __init__(self, engine: Engine, tasks: TaskGroup) -> None:
        self._engine, self._tasks = engine, tasks
        self._path = ""
        self._accepting = anyio.CancelScope()
        self._served, self._limit = 0, _allow_connections()
        self._refused: deque[Connection] = deque()

    def keep_open(self) -> None:
        if not os.path.exists(self._path) and (raw := home.bind(self._engine.faults)):
            self._accepting.cancel()
            self._path, self._accepting = raw.getsockname(), anyio.CancelScope()
            self._tasks.start_soon(self._accept, raw, self._accepting)

    def unlink(self) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._path)

    async def _accept(self, raw: socket.socket, accepting: anyio.CancelScope) -> None:
        with raw, accepting:
            listener = await SocketListener.from_socket(raw)
            while True:
                try:
                    self._tasks.start_soon(self._serve, await listener.accept())
                except anyio.BrokenResourceError:  # the client has gone, or the system has no descriptor left
                    await anyio.sleep(0.05)

    async def _serve(self, stream: SocketStream) -> None:
        with self._engine.faults.survived("connection"):
            async with stream:
                connection = Connection(self._engine, stream)
                if _peer_uid(connection.socket) != os.getuid():
                    await self._refuse(connection, 403, "only the user who owns this daemon is served")
                elif self._served >= self._limit:
                    await self._refuse(
                        connection, 503, f"{self._limit} connections are open, which is the limit"
                    )
                else:
                    self._served += 1
                    try:
                        await connection.serve()
                    finally:
                        self._served -= 1

    async def _refuse(self, connection: Connection, status: int, problem: str) -> None:
        self._refused.append(connection)
        if len(self._refused) > REFUSED_AT_ONCE:
            self._refused.popleft().stop_reading()
        await connection.refuse(status, problem)


def _peer_uid(raw: socket.socket) -> int:
    if sys.platform == "darwin":
        return int(struct.unpack_from("II", raw.getsockopt(0, 1, 76))[1])  # LOCAL_PEERCRED
    return int(struct.unpack("iII", raw.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[1])


def _allow_connections() -> int:
    """How many may be served. Each holds a descriptor, and macOS starts a process with 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MAX_CONNECTIONS + SPARE_DESCRIPTORS
    allowed = wanted if hard == resource.RLIM_INFINITY else min(hard, wanted)
    if soft != resource.RLIM_INFINITY and soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return min(MAX_CONNECTIONS, max(allowed - SPARE_DESCRIPTORS, allowed // 2))
