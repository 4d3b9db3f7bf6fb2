"""JSON-RPC 2.0: bytes to requests, and responses to bytes."""

from collections.abc import Iterator
from typing import Any

import msgspec

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
REFUSED = -32000  # it names something that does not exist, or passes a limit

MAX_MESSAGE_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_BATCH = 256

Id = str | int | float | None


class RpcError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Request(msgspec.Struct, frozen=True):
    method: str
    params: dict[str, Any] | list[Any]
    id: Id
    is_notification: bool  # only an absent id makes one; null does not


class Message(msgspec.Struct, frozen=True):
    """Each item is a request, or the error that already answers it."""

    items: list[Request | bytes]
    is_batch: bool = False

    def reply(self, responses: Iterator[bytes]) -> bytes:
        """Takes a response for each request, in order. Returns nothing if there is nothing to say."""
        wanted = []
        for item in self.items:
            response = item if isinstance(item, bytes) else next(responses)
            if response and (isinstance(item, bytes) or not item.is_notification):
                wanted.append(response)
        return b"[%s]" % b",".join(wanted) if self.is_batch and wanted else b"".join(wanted)


def success(request_id: Id, result: object) -> bytes:
    return msgspec.json.encode({"jsonrpc": "2.0", "id": request_id, "result": result})


def failure(request_id: Id, code: int, message: str) -> bytes:
    return msgspec.json.encode(
        {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}
    )


_TOO_DEEP = Message([failure(None, INVALID_REQUEST, f"nested deeper than the limit of {MAX_DEPTH} levels")])


def parse(raw: bytes) -> Message:
    try:
        value = msgspec.json.decode(raw)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        return Message([failure(None, PARSE_ERROR, f"parse error: {error}")])
    except RecursionError:
        return _TOO_DEEP
    if raw.count(b"{") + raw.count(b"[") > MAX_DEPTH and _is_too_deep(value):
        return _TOO_DEEP
    if not isinstance(value, list):
        return Message([_request(value)])
    if not 0 < len(value) <= MAX_BATCH:
        return Message([failure(None, INVALID_REQUEST, f"a batch holds 1 to {MAX_BATCH} requests")])
    return Message([_request(item) for item in value], is_batch=True)


def _is_too_deep(value: object) -> bool:
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH):
        children = (
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, dict | list)
        )
        level = [child for found in children for child in found]
    return any(isinstance(each, dict | list) for each in level)


def _request(value: object) -> Request | bytes:
    if not isinstance(value, dict):
        return failure(None, INVALID_REQUEST, "a request is a JSON object")
    request_id, method, params = value.get("id"), value.get("method"), value.get("params", {})
    if isinstance(request_id, bool | dict | list):
        return failure(None, INVALID_REQUEST, "id must be a string, a number or null")
    if value.get("jsonrpc") != "2.0":
        return failure(request_id, INVALID_REQUEST, 'jsonrpc must be "2.0"')
    if not isinstance(method, str):
        return failure(request_id, INVALID_REQUEST, "method must be a string")
    if not isinstance(params, dict | list):
        return failure(request_id, INVALID_REQUEST, "params must be an object or an array")
    return Request(method, params, request_id, "id" not in value)
