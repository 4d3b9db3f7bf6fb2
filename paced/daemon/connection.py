"""Moves one client's bytes.

The mod opens a connection for every call, and a task and a stream for each cost more than the answer does. So
this is a protocol, which answers in the loop's callback. Only a batch or a long-poll gets a task.
"""

import asyncio
import os
import select
import socket
import struct
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import cast

import msgspec
from anyio.abc import TaskGroup

from paced.api import framing, jsonrpc
from paced.api.jsonrpc import Message
from paced.daemon.calls import Calls, Reply
from paced.daemon.engine import Engine

MESSAGE_TIMEOUT_S = 10.0  # from a message's first byte to its last, and for a reply to be read
LINGER_S = 1.0
TOO_SLOW = f"the message was not complete within the limit of {MESSAGE_TIMEOUT_S:g} seconds"


def peer_uid(raw: socket.socket) -> int:
    if sys.platform == "darwin":
        return int(struct.unpack_from("II", raw.getsockopt(0, 1, 76))[1])  # LOCAL_PEERCRED
    return int(struct.unpack("iII", raw.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[1])


@dataclass(slots=True)
class Host:
    """What all connections share."""

    engine: Engine
    tasks: TaskGroup
    max_connections: int
    max_refused: int
    transports: set[asyncio.Transport] = field(default_factory=set)  # those that are served
    refused: list["Connection"] = field(default_factory=list)  # those being told why not, oldest first
    is_closed: bool = False


class Connection(asyncio.Protocol):
    def __init__(self, host: Host) -> None:
        self._host = host
        self._first = b""
        self._framing: framing.Lines | framing.Http | None = None
        self._refusal: tuple[int, str] | None = None
        self._reading: asyncio.TimerHandle | None = None  # runs while input is awaited
        self._writing: asyncio.TimerHandle | None = None  # runs while a reply is unread
        self._calls = Calls(host.engine, self._has_hung_up)
        self._is_busy = False  # the next message must wait for a task
        self._has_ended = False  # it has stopped sending, but may still be listening
        self._is_leaving = False

    # The loop's callbacks

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(0)
        self._raw: socket.socket = transport.get_extra_info("socket")
        if self._host.is_closed:  # it was accepted in the daemon's last moment
            self._transport.abort()
        elif peer_uid(self._raw) != os.getuid():
            self._refusal = 403, "only the user who owns this daemon is served"
        elif len(self._host.transports) >= self._host.max_connections:
            self._refusal = 503, f"{self._host.max_connections} connections are open, which is the limit"
        else:
            self._host.transports.add(self._transport)
        if self._refusal:  # its first bytes will say in which framing to tell it
            self._await_input(LINGER_S, self._turn_away, *self._refusal)
            self._host.refused.append(self)
            if len(self._host.refused) > self._host.max_refused:  # saving needs descriptors too
                self._host.refused.pop(0).dismiss()

    def data_received(self, data: bytes) -> None:
        if self._is_leaving:
            return
        if self._framing:
            self._framing.feed(data)
        else:
            self._first += data
            self._framing = framing.choose(self._first)
        self._advance()

    def eof_received(self) -> bool:
        self._has_ended = True
        self._calls.end_polls_if_gone()
        self._advance()
        return not self._is_leaving  # True keeps it open for writing

    def pause_writing(self) -> None:
        self._writing = asyncio.get_running_loop().call_later(MESSAGE_TIMEOUT_S, self._transport.abort)

    def resume_writing(self) -> None:
        if self._writing:
            self._writing.cancel()
        self._writing = None
        asyncio.get_running_loop().call_soon(self._advance)

    def connection_lost(self, exc: Exception | None) -> None:
        self._host.transports.discard(self._transport)
        if self._refusal and self in self._host.refused:
            self._host.refused.remove(self)
        for timer in filter(None, (self._reading, self._writing)):
            timer.cancel()
        self._calls.end_polls_if_gone()

    # Reading

    def _advance(self) -> None:
        if self._is_leaving or self._transport.is_closing():
            return
        try:
            if self._is_busy or self._writing:
                self._transport.pause_reading()
            elif self._refusal and (self._framing or self._has_ended):
                self._turn_away(*self._refusal)
            elif self._framing and (raw := self._framing.take(self._has_ended)) is not None:
                self._stop_awaiting_input()
                self._take(jsonrpc.parse(raw))
            else:
                self._rest()
        except framing.FramingError as error:
            self._turn_away(error.status, str(error))
        except Exception as error:
            self._fail(error)

    def _rest(self) -> None:
        """No whole message is here."""
        if self._has_ended or (self._framing and self._framing.is_over):
            self._stop_awaiting_input()
            if not self._calls.polls:
                self._transport.close()
            return
        self._transport.resume_reading()
        if self._framing and (invitation := self._framing.invitation()):
            self._transport.write(invitation)
        if self._framing and not self._framing.has_input:
            self._stop_awaiting_input()
        elif not self._reading:
            self._await_input(MESSAGE_TIMEOUT_S, self._turn_away, 408, TOO_SLOW)

    def _go_on(self) -> None:
        """After one message the others have a turn, so that a flood cannot keep them out."""
        if self._transport.is_closing() or self._is_leaving:
            return
        if self._framing and self._framing.has_input:
            self._transport.pause_reading()
            asyncio.get_running_loop().call_soon(self._advance)
        elif not self._is_busy:
            self._rest()
        elif not self._has_ended:
            self._transport.resume_reading()  # to hear of a hang-up

    def _await_input(self, timeout_s: float, otherwise: Callable[..., None], *arguments: object) -> None:
        self._stop_awaiting_input()
        self._reading = asyncio.get_running_loop().call_later(timeout_s, otherwise, *arguments)

    def _stop_awaiting_input(self) -> None:
        if self._reading:
            self._reading.cancel()
        self._reading = None

    # Answering

    def _take(self, message: Message) -> None:
        reply = Reply(message)
        if message.is_batch:
            self._is_busy = True
            self._start(self._answer_batch, reply)
        else:
            self._calls.answer(message.items[0], reply)
            self._finish(reply)

    async def _answer_batch(self, reply: Reply) -> None:
        await self._calls.answer_batch(reply)
        self._is_busy = False
        self._finish(reply)

    def _finish(self, reply: Reply) -> None:
        if reply.later:
            self._is_busy = bool(self._framing and self._framing.is_ordered)
            self._start(self._answer_later, reply)
        else:
            self._send(reply.encode())
        self._go_on()

    async def _answer_later(self, reply: Reply) -> None:
        await self._calls.answer_later(reply)
        self._send(reply.encode())
        if self._framing and self._framing.is_ordered:
            self._is_busy = False
        self._go_on()

    def _start(self, work: Callable[[Reply], Awaitable[None]], reply: Reply) -> None:
        async def guarded() -> None:
            try:
                await work(reply)
            except Exception as error:
                self._fail(error)

        self._host.tasks.start_soon(guarded)

    def _fail(self, error: Exception) -> None:
        """Uncaught, a bug would end the daemon for everyone."""
        self._host.engine.faults.note_bug("connection", error)
        self._transport.abort()

    # Writing

    def _has_hung_up(self) -> bool:
        if self._transport.is_closing():
            return True
        poll = select.poll()
        poll.register(self._raw.fileno(), select.POLLOUT)
        return any(events & select.POLLHUP for _, events in poll.poll(0))

    def _send(self, body: bytes | None, status: int = 200) -> None:
        if not (self._is_leaving or self._transport.is_closing()):
            self._transport.write((self._framing or framing.Lines()).frame(body, status))

    def dismiss(self) -> None:
        """Stop waiting for a refused client."""
        assert self._refusal
        self._turn_away(*self._refusal)
        self._transport.abort()

    def _turn_away(self, status: int, problem: str) -> None:
        code = jsonrpc.REFUSED if self._refusal else jsonrpc.INVALID_REQUEST
        self._send(msgspec.json.encode(jsonrpc.failure(None, code, problem)), status)
        self._is_leaving = True
        if self._has_ended or self._transport.is_closing():
            return self._transport.close()
        self._transport.write_eof()
        # Closing with input unread would reset the connection, and lose the reason with it.
        self._transport.resume_reading()
        self._await_input(LINGER_S, self._transport.abort)
