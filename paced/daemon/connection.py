"""One client's connection, in a task of its own: read a message, answer it, and read the next."""

import contextlib
import math
import socket

import anyio
from anyio.abc import SocketAttribute, SocketStream, TaskGroup

from paced.api import jsonrpc
from paced.api.framing import FramingError, Http, Lines
from paced.daemon.engine import Engine
from paced.daemon.reply import Reply

MESSAGE_TIMEOUT_S = 10.0  # from a message's first byte to its last, and for a reply to be read
LINGER_S = 1.0
TOO_SLOW = f"the message was not complete within the limit of {MESSAGE_TIMEOUT_S:g} seconds"


class Connection:
    def __init__(self, engine: Engine, stream: SocketStream) -> None:
        self.socket = stream.extra(SocketAttribute.raw_socket)
        self._engine, self._stream = engine, stream
        self._framing: Lines | Http = Lines()
        self._is_new = True  # it may yet turn out to be HTTP
        self._is_lost = False  # a reply could not be delivered
        self._sending = anyio.Lock(fast_acquire=True)

    async def serve(self) -> None:
        later: TaskGroup | None = None  # a task group takes time to make, and few connections need one
        async with contextlib.AsyncExitStack() as stack:
            try:
                while (raw := await self._receive()) is not None:
                    reply = Reply(self._engine, jsonrpc.parse(raw), self.socket.fileno())
                    await reply.begin()
                    # HTTP answers in order. On lines, a long-poll does not keep later messages waiting.
                    if reply.has_long_poll and isinstance(self._framing, Lines):
                        later = later or await stack.enter_async_context(anyio.create_task_group())
                        later.start_soon(self._answer, reply)
                    else:
                        await self._answer(reply)
            except FramingError as error:
                await self._turn_away(error.status, jsonrpc.INVALID_REQUEST, str(error))

    async def refuse(self, status: int, problem: str) -> None:
        with anyio.move_on_after(LINGER_S), contextlib.suppress(FramingError):
            await self._receive()  # to learn in which framing to tell it
        await self._turn_away(status, jsonrpc.REFUSED, problem)

    def stop_reading(self) -> None:
        """Its task then finds the end of the input."""
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RD)

    async def _answer(self, reply: Reply) -> None:
        body = await reply.finish()
        await self._send(self._framing.frame(body))

    async def _turn_away(self, status: int, code: int, problem: str) -> None:
        await self._send(self._framing.frame(jsonrpc.failure(None, code, problem), status))
        # Closing with input unread would reset the connection, and lose the reason with it.
        with anyio.move_on_after(LINGER_S), contextlib.suppress(OSError, anyio.BrokenResourceError):
            await self._stream.send_eof()
            async for _ in self._stream:
                pass
        self.stop_reading()  # with both ways shut, its long-polls count as abandoned

    async def _receive(self) -> bytes | None:
        """The next whole message, or None if there will be no more."""
        deadline = math.inf
        while not self._is_lost:
            if (raw := self._framing.take()) is not None or self._framing.is_over:
                self._is_new = False
                return raw
            if isinstance(self._framing, Http) and (invitation := self._framing.invitation()):
                await self._send(invitation)
            if self._framing.unread:
                deadline = min(deadline, anyio.current_time() + MESSAGE_TIMEOUT_S)
                with anyio.CancelScope(deadline=deadline) as patience:
                    await self._read()
                if patience.cancelled_caught:
                    raise FramingError(408, TOO_SLOW)
            else:
                await self._read()
            if self._is_new and isinstance(self._framing, Lines):
                self._framing = self._framing.or_http()
        return None

    async def _read(self) -> None:
        try:
            self._framing.feed(await self._stream.receive())
        except (anyio.EndOfStream, anyio.BrokenResourceError):
            self._framing.feed(b"")

    async def _send(self, data: bytes) -> None:
        with anyio.move_on_after(MESSAGE_TIMEOUT_S), contextlib.suppress(anyio.BrokenResourceError):
            async with self._sending:
                return await self._stream.send(data)
        self._is_lost = True
        self.stop_reading()
