"""One socket, two framings: a JSON-RPC message on each line, or the same as the body of an HTTP POST."""

import contextlib
import os
import select
import socket
import struct
import sys
from http import HTTPStatus

import anyio
import h11
import msgspec
from anyio.abc import SocketAttribute, SocketStream

from paced.daemon.engine import Engine
from paced.rpc import jsonrpc
from paced.rpc.jsonrpc import MAX_MESSAGE_BYTES, Message, Request, Response
from paced_client import api

MAX_CONNECTIONS = 2500
MAX_POLLS_PER_CONNECTION = 256
MESSAGE_TIMEOUT_S = 10.0  # from a message's first byte to its last, and for a reply to be read
LINGER_S = 1.0
TOO_LARGE = f"the message is larger than the limit of {MAX_MESSAGE_BYTES} bytes"
TOO_SLOW = f"the message was not complete within the limit of {MESSAGE_TIMEOUT_S:g} seconds"
TOO_MANY = f"{MAX_POLLS_PER_CONNECTION} long-polls are open on this connection, which is the limit"
_HTTP_METHODS = (b"POST ", b"GET ", b"PUT ", b"HEAD ", b"DELETE ", b"PATCH ", b"OPTIONS ")
_GONE = (
    anyio.BrokenResourceError,
    anyio.ClosedResourceError,
    anyio.EndOfStream,
    TimeoutError,
    ConnectionError,
)


def peer_uid(raw: socket.socket) -> int:
    if sys.platform == "darwin":
        return int(struct.unpack_from("II", raw.getsockopt(0, 1, 76))[1])  # LOCAL_PEERCRED
    return int(struct.unpack("iII", raw.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[1])


class Listener:
    def __init__(self, engine: Engine, max_connections: int = MAX_CONNECTIONS) -> None:
        self._engine = engine
        self._max_connections = max_connections
        self._open = 0

    async def serve(self, stream: SocketStream) -> None:
        self._open += 1
        try:
            async with stream:
                await _Connection(self._engine, stream).serve(self._refusal(stream))
        except* _GONE:
            pass
        except* Exception as errors:  # uncaught, it would end the daemon for everyone
            self._engine.faults.note_bug("connection", errors.exceptions[0])
        finally:
            self._open -= 1

    def _refusal(self, stream: SocketStream) -> tuple[int, str] | None:
        if peer_uid(stream.extra(SocketAttribute.raw_socket)) != os.getuid():
            return 403, "only the user who owns this daemon is served"
        if self._open > self._max_connections:
            return 503, f"{self._max_connections} connections are open, which is the limit"
        return None


class _Connection:
    def __init__(self, engine: Engine, stream: SocketStream) -> None:
        self._engine = engine
        self._stream = stream
        self._raw = stream.extra(SocketAttribute.raw_socket)
        self._sending = anyio.Lock(fast_acquire=True)
        self._polls = 0

    async def serve(self, refusal: tuple[int, str] | None) -> None:
        first = b""
        with anyio.move_on_after(LINGER_S if refusal else None):
            first = await self._stream.receive()
            while any(method.startswith(first) for method in _HTTP_METHODS):  # too short to tell
                first += await self._stream.receive()
        is_http = first.startswith(_HTTP_METHODS)
        if refusal:
            await self._turn_away(is_http, refusal[0], jsonrpc.REFUSED, refusal[1])
        elif is_http:
            await self._serve_http(first)
        else:
            await self._serve_lines(first)

    async def _serve_lines(self, first: bytes) -> None:
        buffer = bytearray(first)
        async with anyio.create_task_group() as polls:
            while True:
                try:
                    raw = await self._read_line(buffer)
                except TimeoutError:
                    return await self._turn_away(False, 408, jsonrpc.INVALID_REQUEST, TOO_SLOW)
                if raw is None:  # it has stopped sending, but may still be listening
                    return
                if len(raw) > MAX_MESSAGE_BYTES:
                    return await self._turn_away(False, 413, jsonrpc.INVALID_REQUEST, TOO_LARGE)
                if not raw.strip():
                    continue
                message = jsonrpc.parse(raw)
                responses, later = await self._answer_now(message)
                if later:
                    polls.start_soon(self._reply_on_line, message, responses, later)
                else:
                    await self._reply_on_line(message, responses, later)

    async def _read_line(self, buffer: bytearray) -> bytes | None:
        """Take the next line out of the buffer: as much as there is of one too long, and None at the end."""
        try:
            if not buffer:
                buffer += await self._stream.receive()
            if b"\n" not in buffer:
                with anyio.fail_after(MESSAGE_TIMEOUT_S):
                    while b"\n" not in buffer and len(buffer) <= MAX_MESSAGE_BYTES:
                        buffer += await self._stream.receive()
        except anyio.EndOfStream:
            if not buffer:
                return None
        end = buffer.find(b"\n") if b"\n" in buffer else len(buffer)
        line = bytes(buffer[:end])
        del buffer[: end + 1]
        return line

    async def _reply_on_line(self, message: Message, responses: list[Response], later: list[Request]) -> None:
        if reply := message.reply(responses + await self._answer_later(later)):
            await self._send(reply + b"\n")
        await anyio.lowlevel.checkpoint()  # a flood of messages must not keep the others out

    async def _serve_http(self, first: bytes) -> None:
        while True:
            http = h11.Connection(h11.SERVER)  # it only parses, and so serves for one request
            http.receive_data(first)
            try:
                request, body = await self._read_http(http)
            except h11.RemoteProtocolError as error:
                return await self._turn_away(
                    True, error.error_status_hint, jsonrpc.INVALID_REQUEST, str(error)
                )
            except TimeoutError:
                return await self._turn_away(True, 408, jsonrpc.INVALID_REQUEST, TOO_SLOW)
            is_ours = request.target.partition(b"?")[0] == b"/rpc"
            if not is_ours or request.method != b"POST":
                status = 405 if is_ours else 404
                return await self._turn_away(True, status, jsonrpc.INVALID_REQUEST, "use POST /rpc")
            message = jsonrpc.parse(body)
            responses, later = await self._answer_now(message)
            reply = message.reply(responses + await self._answer_later(later))
            await self._send(_http_response(200 if reply else 204, reply or b""))
            if http.their_state is h11.MUST_CLOSE:
                return
            if first := http.trailing_data[0]:
                await anyio.lowlevel.checkpoint()
            else:
                first = await self._stream.receive()

    async def _read_http(self, http: h11.Connection) -> tuple[h11.Request, bytes]:
        request, body = None, bytearray()
        while not isinstance(event := http.next_event(), h11.EndOfMessage):
            if isinstance(event, h11.Request):
                request = event
            elif isinstance(event, h11.Data):
                body += event.data
            elif http.they_are_waiting_for_100_continue:
                await self._send(http.send(h11.InformationalResponse(status_code=100, headers=[])))
            else:
                with anyio.fail_after(MESSAGE_TIMEOUT_S):
                    http.receive_data(await self._stream.receive())
            promised = int(dict(request.headers).get(b"content-length", 0)) if request else 0
            if max(promised, len(body)) > MAX_MESSAGE_BYTES:
                raise h11.RemoteProtocolError(TOO_LARGE, 413)
        assert request is not None
        return request, bytes(body)

    async def _answer_now(self, message: Message) -> tuple[list[Response], list[Request]]:
        responses, later = [], []
        for item in message.items:
            if message.is_batch:
                await anyio.lowlevel.checkpoint()  # a long batch must not keep the others out
            if not isinstance(item, Request):
                responses.append(item)
            elif item.id == api.REQUEST_ID and self._has_hung_up():
                continue
            elif (response := self._engine.answer(item)) is None and self._polls < MAX_POLLS_PER_CONNECTION:
                self._polls += 1
                later.append(item)
            elif not item.is_notification:
                responses.append(response or jsonrpc.failure(item.id, jsonrpc.REFUSED, TOO_MANY))
        return responses, later

    async def _answer_later(self, requests: list[Request]) -> list[Response]:
        responses: list[Response] = []

        async def answer(request: Request) -> None:
            response = await self._engine.answer_later(request, self._has_hung_up)
            self._polls -= 1
            if not request.is_notification:
                responses.append(response)

        if requests:
            async with anyio.create_task_group() as group:
                for request in requests:
                    group.start_soon(answer, request)
        return responses

    def _has_hung_up(self) -> bool:
        poll = select.poll()
        poll.register(self._raw, select.POLLOUT)
        return any(events & select.POLLHUP for _, events in poll.poll(0))

    async def _send(self, data: bytes) -> None:
        if not self._sending.locked():  # nearly every reply fits the socket's buffer, and needs no timer
            with contextlib.suppress(BlockingIOError):
                data = data[self._raw.send(data) :]
            if not data:
                return
        async with self._sending:
            with anyio.fail_after(MESSAGE_TIMEOUT_S):
                await self._stream.send(data)

    async def _turn_away(self, is_http: bool, status: int, code: int, problem: str) -> None:
        body = msgspec.json.encode(jsonrpc.failure(None, code, problem)) + b"\n"
        await self._send(_http_response(status, body) if is_http else body)
        await self._stream.send_eof()
        # Closing with input unread would reset the connection, and lose the reason with it.
        with anyio.move_on_after(LINGER_S), contextlib.suppress(anyio.EndOfStream):
            while True:
                await self._stream.receive()


def _http_response(status: int, body: bytes) -> bytes:
    head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n"
    head += f"content-type: application/json\r\ncontent-length: {len(body)}\r\n" if body else ""
    head += "allow: POST\r\n" if status == 405 else ""
    head += "connection: close\r\n" if status >= 400 else ""
    return f"{head}\r\n".encode() + body
