"""JSON for the hot path: the standard library's C half, without the `json` package that doubles start-up."""

import _json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_TEXT_CHARS = 1024
MAX_KEYS = 64


def _finite(text: str) -> float | None:
    number = float(text)
    return number if abs(number) < 1e300 else None


class _Decoder:
    """What the scanner needs. A number that the daemon's stricter parser would refuse becomes null."""

    strict = False
    object_hook = object_pairs_hook = array_hook = None
    parse_float = parse_constant = staticmethod(_finite)
    parse_int = staticmethod(lambda text: int(text) if len(text) < 19 else None)


def loads(raw: bytes) -> "dict[str, Any] | None":
    """The JSON object that these bytes start with, or None if they hold no complete one."""
    text = raw.decode("utf-8", "replace").lstrip("\ufeff \t\r\n")
    try:
        value = _json.make_scanner(_Decoder)(text, 0)[0]  # type: ignore[arg-type]
    except (StopIteration, ValueError, RecursionError, SystemError):  # the last, when `json` is not loaded
        return None
    return value if isinstance(value, dict) else None


def dumps(value: object) -> bytes:
    encode = _json.make_encoder(None, str, _json.encode_basestring, None, ":", ",", False, False, False)
    # JavaScript leaves a lone surrogate when it cuts an emoji in two, and the daemon would refuse it.
    return "".join(encode(value, 0)).encode("utf-8", "replace")


def for_a_terminal(value: object) -> bytes:
    """What `json.dumps` gives: spaced, and all ASCII, so that no control character gets through."""
    encode = _json.make_encoder(
        None, str, _json.encode_basestring_ascii, None, ": ", ", ", False, False, True
    )
    return "".join(encode(value, 0)).encode()


def slim(value: object, depth: int) -> object:
    """Small values only: lists, long text and anything deeper stay behind."""
    if isinstance(value, str):
        return value[:MAX_TEXT_CHARS]
    if isinstance(value, dict) and depth:
        return {key[:MAX_KEYS]: slim(value[key], depth - 1) for key in list(value)[:MAX_KEYS]}
    return None if isinstance(value, (dict, list)) else value
