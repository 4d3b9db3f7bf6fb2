"""Time zones, and times and lengths of time as people and programs write them."""

import functools
import io
import os
import re
import struct
from datetime import UTC, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo

MAX_EPOCH_S = 1e11  # a larger number is milliseconds
_UNITS_S = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_AND_CLOCK = r"(?P<day>[a-z]{3,9})?[ ,]*(?:(?P<hour>\d{1,2})(?:[:.](?P<minute>\d\d))? *(?P<half>[ap]m)?)?"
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


def past(text: str, now: float, local: tzinfo) -> float:
    """The latest time that is `18:00`, `6pm`, `friday`, `yesterday 18:00` or `12h` ago, or a date. Raises ValueError."""
    words = text.strip().lower()
    found = re.fullmatch(_DAY_AND_CLOCK, words)
    try:
        if re.fullmatch(r"[\d.]+ *[smhd][a-z]*( ago)?", words):
            return now - duration_s(words.removesuffix(" ago"))
        if words.isdigit() and len(words) < 9:
            raise ValueError("a small number could be an hour of the day, or a length of time")
        if not (words and found):
            return instant(text, local)
        day, hour, half = found["day"] or "", int(found["hour"] or 0), found["half"]
        if half and not 1 <= hour <= 12:
            raise ValueError("there is no such hour")
        clock = time(hour % 12 + 12 * (half == "pm") if half else hour, int(found["minute"] or 0))
        today = datetime.fromtimestamp(now, local).date()
        days = [today - timedelta(back) for back in {"today": [0], "yesterday": [1]}.get(day, range(8))]
        named = [
            each for each in days if day in ("today", "yesterday") or _DAYS[each.weekday()].startswith(day)
        ]
        return next(at for each in named if (at := datetime.combine(each, clock, local).timestamp()) <= now)
    except (ValueError, OverflowError, StopIteration):
        examples = "18:00, 'friday 6pm', 12h or '2026-01-31 14:00'"
        raise ValueError(f"{text!r} is not a time in the past; write one such as {examples}") from None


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
