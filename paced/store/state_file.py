"""state.json: the daemon's memory across restarts, and what clients read when the socket fails."""

from collections import defaultdict
from typing import Any

import msgspec
from msgspec.structs import replace

from paced.core.config import KEYS, Config, parse_config
from paced.core.state import State
from paced.store import formats
from paced.store.formats import FORMAT

MAX_STATE_BYTES = 256 << 20
PRIVATE_KEYS = (
    "folders",
    "projects",
    "notify_command",
)  # they name the user's folders, so they are not stored
Known = defaultdict[str, dict[tuple[str, str], msgspec.Raw]]  # by session: the text of its record and tickets


class Stored(msgspec.Struct):
    """The file's content, in the core's types."""

    written_at: float = 0.0
    usage: Any = None
    config: Config = Config()
    drained: list[str] = []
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
        if found < FORMAT:
            from paced.store import format_1, format_2

            old = msgspec.json.decode(raw)
            raw = msgspec.json.encode(format_2.state_file(format_1.state_file(old) if found == 1 else old))
        file = msgspec.json.decode(raw, type=formats.StateFile)
        state = msgspec.convert(file.state, State, from_attributes=True)
        stored = Stored(file.written_at, None, parse_config(file.config), file.drained, state)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise CorruptError(f"{path} is damaged: {error}") from None
    if any(each.session not in state.sessions for each in (*state.waiting.values(), *state.flying.values())):
        raise CorruptError(f"{path} is damaged: it has a request without its session")
    return stored


def encode(stored: Stored, known: Known | None = None) -> bytes:
    """It takes the records that are in `known` from there, and adds the others to it."""
    whole, known = stored.state, defaultdict(dict) if known is None else known
    rest = replace(whole, sessions={}, waiting={}, flying={})
    state = msgspec.convert(rest, formats.State, from_attributes=True)
    for table, kind in (
        ("sessions", formats.Session),
        ("waiting", formats.Ticket),
        ("flying", formats.Ticket),
    ):
        texts = getattr(state, table)
        for key, record in getattr(whole, table).items():
            own = known[key if kind is formats.Session else record.session]
            if (text := own.get((table, key))) is None:
                converted = msgspec.convert(record, kind, from_attributes=True)
                text = own[table, key] = msgspec.Raw(msgspec.json.encode(converted))
            texts[key] = text
    settings = [(key, getattr(stored.config, key)) for key in KEYS]
    config = {key: value for key, value in settings if key not in PRIVATE_KEYS and value is not None}
    return msgspec.json.encode(
        formats.StateFile(FORMAT, stored.written_at, stored.usage, config, stored.drained, state)
    )
