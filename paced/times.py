"""Time zones, and times and lengths of time as people and programs write them."""

import functools
import io
import os
import re
import struct
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

MAX_EPOCH_S = 1e11  # a larger number is milliseconds
_UNITS_S = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
# A zone file with no transitions. A POSIX rule such as `JST-9` goes after it, as the file's last line.
_EMPTY_ZONE = 2 * (b"TZif2" + bytes(15) + struct.pack(">6l", 0, 0, 0, 0, 1, 1) + bytes(7))


def zone(tz: str | None) -> tzinfo:
    """The zone that this value of TZ names or, with none, the machine's own as it is now."""
    return _zone((tz or "").removeprefix(":") or os.path.realpath("/etc/localtime"))


@functools.lru_cache(maxsize=16)
def _zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name.rpartition("zoneinfo/")[2])
    except (OSError, ValueError, KeyError):
        pass
    try:
        is_file = name.startswith("/") and os.path.isfile(name)
        with open(name, "rb") if is_file else io.BytesIO(_EMPTY_ZONE + f"\n{name}\n".encode()) as file:
            return ZoneInfo.from_file(file)
    except (OSError, ValueError, struct.error):
        return UTC  # as the C library does


def local_zone() -> tzinfo:
    return zone(os.environ.get("TZ"))


def instant(value: str | float, assumed: tzinfo | None) -> float:
    """Epoch seconds, from seconds, milliseconds or ISO 8601. Raises ValueError.

    A time that names no zone is in `assumed`, or is refused if that is None.
    """
    if isinstance(value, str) and not re.fullmatch(r"[0-9]+(\.[0-9]*)?", value.strip()):
        moment = datetime.fromisoformat(value.strip().upper().replace(" UTC", "Z"))
        if not (moment.tzinfo or assumed):
            raise NoZoneError("it names no time zone")
        value = moment.replace(tzinfo=moment.tzinfo or assumed).timestamp()
    at = float(value)
    at = at / 1000 if at > MAX_EPOCH_S else at
    if not 0 < at < MAX_EPOCH_S:
        raise ValueError("it is out of range")
    return at


class NoZoneError(ValueError):
    pass


def duration_s(text: str) -> float:
    """Seconds, from `90`, `30m`, `1.5 h` or `2d`. Raises ValueError."""
    found = re.fullmatch(
        r"(\d{1,9}(?:\.\d+)?) *(?:([smhd])(?:ec|in|r|our|ay|econd|inute)?s?)?", text.strip().lower()
    )
    if not found:
        raise ValueError(f"{text!r} is not a length of time; write seconds, or 30m, 6h or 2d")
    return float(found[1]) * _UNITS_S[found[2] or ""]
