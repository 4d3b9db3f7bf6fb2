"""state.json: the daemon's memory across restarts, and what clients read when the socket fails."""

from typing import Any

import msgspec

from paced.core.config import Config
from paced.core.state import State

FORMAT = 1
MAX_STATE_BYTES = 256 << 20


class Stored(msgspec.Struct):
    format: int = FORMAT
    written_at: float = 0.0
    usage: Any = None  # each account's windows and forecasts, for people and scripts; paced never reads it
    config: Config = msgspec.field(default_factory=Config)  # the last good one
    drained: list[str] = []  # inbox entries that are in `state` already, in case their files are still there
    state: State = msgspec.field(default_factory=State)


class _Header(msgspec.Struct):
    format: int


class CorruptError(Exception):
    pass


class NewerFormatError(Exception):
    pass


def load(path: str) -> Stored | None:
    """Raises CorruptError, NewerFormatError or OSError."""
    try:
        with open(path, "rb") as file:
            raw = file.read()
    except FileNotFoundError:
        return None
    return decode(raw, path)


def decode(raw: bytes, path: str) -> Stored:
    try:
        found = msgspec.json.decode(raw, type=_Header).format
        if found > FORMAT:
            raise NewerFormatError(f"{path} has format {found}, and this paced knows {FORMAT}; upgrade paced")
        stored = msgspec.json.decode(raw, type=Stored)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise CorruptError(f"{path} is damaged: {error}") from None
    state = stored.state
    if any(each.session not in state.sessions for each in (*state.waiting.values(), *state.flying.values())):
        raise CorruptError(f"{path} is damaged: it has a request without its session")
    return stored


def encode(stored: Stored) -> bytes:
    private = msgspec.structs.replace(
        stored.config, folders={}, notify_command=""
    )  # these name the user's folders
    return msgspec.json.encode(msgspec.structs.replace(stored, config=private))
