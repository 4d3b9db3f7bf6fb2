"""One socket, two framings, with no I/O: a JSON-RPC message on each line, or the same as an HTTP POST's body."""

from http import HTTPStatus

import h11

from paced.api.jsonrpc import MAX_MESSAGE_BYTES

TOO_LARGE = f"the message is larger than the limit of {MAX_MESSAGE_BYTES} bytes"
_HTTP_METHODS = (b"POST ", b"GET ", b"PUT ", b"HEAD ", b"DELETE ", b"PATCH ", b"OPTIONS ")


class FramingError(Exception):
    """Nothing more can be read from this connection."""

    def __init__(self, status: int, problem: str) -> None:
        super().__init__(problem)
        self.status = status


class Lines:
    is_ordered = False  # a long-poll does not keep later messages waiting
    is_over = False

    def __init__(self) -> None:
        self._buffer = bytearray()

    @property
    def has_input(self) -> bool:
        return bool(self._buffer)

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def take(self, has_ended: bool) -> bytes | None:
        """The next whole message. The last needs no newline."""
        self._buffer = self._buffer.lstrip() if self._buffer[:1].isspace() else self._buffer
        newline = self._buffer.find(b"\n")
        length = len(self._buffer) if newline < 0 else newline
        if length > MAX_MESSAGE_BYTES:
            raise FramingError(413, TOO_LARGE)
        if newline < 0 and not (has_ended and length):
            return None
        line = bytes(self._buffer[:length])
        del self._buffer[: length + 1]
        return line

    def invitation(self) -> bytes:
        return b""

    def frame(self, body: bytes | None, status: int = 200) -> bytes:
        return body + b"\n" if body else b""


class Http:
    is_ordered = True

    def __init__(self) -> None:
        self.is_over = False  # the last request was to be the only one
        self.has_input = False
        self._parser: h11.Connection | None = None  # it only parses, and so serves for one request
        self._request: h11.Request | None = None
        self._body = bytearray()

    def feed(self, data: bytes) -> None:
        self._parser = self._parser or h11.Connection(h11.SERVER)
        self._parser.receive_data(data)
        self.has_input = True

    def take(self, has_ended: bool) -> bytes | None:
        """The next whole message."""
        if self.is_over or (parser := self._parser) is None or not self._read(parser):
            return None
        request, body = self._request, bytes(self._body)
        assert request is not None
        is_ours = request.target.partition(b"?")[0] == b"/rpc"
        if not is_ours or request.method != b"POST":
            raise FramingError(405 if is_ours else 404, "use POST /rpc")
        self._parser, self._request, self._body, self.has_input = None, None, bytearray(), False
        self.is_over = parser.their_state is h11.MUST_CLOSE
        if rest := parser.trailing_data[0]:
            self.feed(rest)
        return body

    def _read(self, parser: h11.Connection) -> bool:
        """Returns whether the request is complete."""
        while True:
            try:
                event = parser.next_event()
            except h11.RemoteProtocolError as error:
                raise FramingError(error.error_status_hint, str(error)) from None
            if type(event) is h11.Request:
                self._request = event
                length = int(dict(event.headers).get(b"content-length", 0))
            elif type(event) is h11.Data:
                self._body += event.data
                length = len(self._body)
            else:
                return type(event) is h11.EndOfMessage
            if length > MAX_MESSAGE_BYTES:
                raise FramingError(413, TOO_LARGE)

    def invitation(self) -> bytes:
        """What a client that has sent `Expect: 100-continue` is waiting for."""
        if self._parser and self._parser.they_are_waiting_for_100_continue:
            return self._parser.send(h11.InformationalResponse(status_code=100, headers=[]))
        return b""

    def frame(self, body: bytes | None, status: int = 200) -> bytes:
        status = status if body else 204
        head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n"
        head += f"content-type: application/json\r\ncontent-length: {len(body)}\r\n" if body else ""
        head += "allow: POST\r\n" if status == 405 else ""
        head += "connection: close\r\n" if status >= 400 else ""
        return f"{head}\r\n".encode() + (body or b"")


def choose(first: bytes) -> Lines | Http | None:
    """The framing of a connection that begins so, fed with these bytes. None: too few to tell."""
    if not first.startswith(_HTTP_METHODS) and any(method.startswith(first) for method in _HTTP_METHODS):
        return None
    framing = Http() if first.startswith(_HTTP_METHODS) else Lines()
    framing.feed(first)
    return framing
