"""One socket, two framings, with no I/O: a JSON-RPC message on each line, or the same as an HTTP POST's body.

Each is fed the bytes that arrive, with b"" for their end. `take` returns the next whole message, or None.
"""

import functools
from http import HTTPStatus

import h11

from paced.api.jsonrpc import MAX_MESSAGE_BYTES

TOO_LARGE = f"the message is larger than the limit of {MAX_MESSAGE_BYTES} bytes"
HTTP_METHODS = (b"POST ", b"GET ", b"PUT ", b"HEAD ", b"DELETE ", b"PATCH ", b"OPTIONS ")


class FramingError(Exception):
    """Nothing more can be read from this connection."""

    def __init__(self, status: int, problem: str) -> None:
        super().__init__(problem)
        self.status = status


class Lines:
    def __init__(self) -> None:
        self.unread = b""  # the part of a message that has arrived
        self.is_over = False

    def feed(self, data: bytes) -> None:
        self.unread = (self.unread + (data or b"\n")).lstrip()  # the last message needs no newline
        self.is_over = not data

    def take(self) -> bytes | None:
        line, newline, rest = self.unread.partition(b"\n")
        if len(line) > MAX_MESSAGE_BYTES:
            raise FramingError(413, TOO_LARGE)
        if not newline:
            return None
        self.unread = rest.lstrip()
        return line

    def frame(self, body: bytes, status: int = 200) -> bytes:
        return body and body + b"\n"

    def or_http(self) -> "Lines | Http":
        """A connection is read as lines until its first word shows it to be HTTP."""
        return Http(self.unread) if self.unread.startswith(HTTP_METHODS) else self


class Http:
    def __init__(self, first: bytes) -> None:
        self._http = h11.Connection(h11.SERVER)
        self._request: h11.Request | None = None
        self._body = bytearray()
        self._has_hung_up = False
        self.feed(first)

    def feed(self, data: bytes) -> None:
        if data or self.unread:
            self._http.receive_data(data)
        else:  # between two messages, which needs no parsing
            self._has_hung_up = True

    @property
    def unread(self) -> bool:
        return self._http.their_state is h11.SEND_BODY or bool(self._http.trailing_data[0])

    @property
    def is_over(self) -> bool:
        return self._has_hung_up or self._http.our_state in (h11.MUST_CLOSE, h11.CLOSED)

    def take(self) -> bytes | None:
        while not self.is_over:
            if self._http.our_state is h11.DONE:
                if not self.unread:
                    return None
                self._http.start_next_cycle()
            try:
                event = self._http.next_event()
            except h11.RemoteProtocolError as error:
                raise FramingError(error.error_status_hint, str(error)) from None
            if type(event) is h11.Request:
                self._request, self._body = event, bytearray()
                length = int(dict(event.headers).get(b"content-length", 0))
                if (path := event.target.partition(b"?")[0]) != b"/rpc" or event.method != b"POST":
                    raise FramingError(405 if path == b"/rpc" else 404, "use POST /rpc")
            elif type(event) is h11.Data:
                self._body += event.data
                length = len(self._body)
            else:
                return bytes(self._body) if type(event) is h11.EndOfMessage else None
            if length > MAX_MESSAGE_BYTES:
                raise FramingError(413, TOO_LARGE)
        return None

    def invitation(self) -> bytes:
        """What a client that has sent `Expect: 100-continue` is waiting for."""
        if self._http.they_are_waiting_for_100_continue:
            return self._http.send(h11.InformationalResponse(status_code=100, headers=[]))
        return b""

    def frame(self, body: bytes, status: int = 200) -> bytes:
        framed = self._http.send(_response(status if body else 204, len(body)))
        if not (self._request and self._request.method == b"HEAD"):
            framed += self._http.send(h11.Data(body)) + self._http.send(h11.EndOfMessage())
        return framed


@functools.lru_cache(maxsize=256)
def _response(status: int, length: int) -> h11.Response:
    headers = [("content-type", "application/json"), ("content-length", str(length))] if length else []
    headers += [("allow", "POST"), ("connection", "close")] if status >= 400 else []
    return h11.Response(status_code=status, reason=HTTPStatus(status).phrase, headers=headers)
