"""Time zones, and times and lengths of time as people and programs write them."""

import functools
import io
import os
import re
import struct
from datetime import UTC, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo

ZONE_FILE = "/etc/localtime"
MAX_EPOCH_S = 1e11  # a larger number is milliseconds
_UNITS_S = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
NAMED_CLOCKS = {"noon": "12pm", "midnight": "12am"}
_DAY_AND_CLOCK = r"(?P<day>[a-z]{3,9})?[ ,]*(?:(?P<hour>\d{1,2})(?:[:.](?P<minute>\d\d))? *(?P<half>[ap]m)?)?"
# A zone file with no transitions. A POSIX rule such as `JST-9` goes after it, as the file's last line.
_EMPTY_ZONE = 2 * (b"TZif2" + bytes(15) + struct.pack(">6l", 0, 0, 0, 0, 1, 1) + bytes(7))


def zone(tz: str | None) -> tzinfo:
    """The zone that this value of TZ names or, with none, the machine's own as it is now."""
    return _zone((tz or "").removeprefix(":") or os.path.realpath(ZONE_FILE))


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
        return next(at for at in _named_times(found, now, local, -1) if at <= now)
    except (ValueError, OverflowError, StopIteration):
        examples = "18:00, 'friday 6pm', 12h or '2026-01-31 14:00'"
        raise ValueError(f"{text!r} is not a time in the past; write one such as {examples}") from None


def coming(text: str, now: float, local: tzinfo) -> float:
    """The next time that is `09:00`, `9am`, `monday 9:00` or `8h` from now, or a date. Raises ValueError."""
    words = " ".join(NAMED_CLOCKS.get(each, each) for each in text.lower().split())
    found = re.fullmatch(_DAY_AND_CLOCK, words)
    try:
        if re.fullmatch(r"(in )?[\d.]+ *[smhd][a-z]*", words):
            return now + duration_s(words.removeprefix("in "))
        if words.isdigit() and len(words) > 8:  # as a run passes it on, which may be after the time
            return instant(words, None)
        if found and found["hour"] and not words.isdigit():
            return next(at for at in _named_times(found, now, local, 1) if at > now)
        if words.isdigit() or (at := instant(text, local)) <= now:
            raise ValueError("it is an hour or a length of time, or it has passed")
        return at
    except (ValueError, OverflowError, StopIteration):
        examples = "09:00, 'mon 9am', 8h or '2030-01-31 09:00'"
        raise ValueError(f"{text!r} is not a time to come; write one such as {examples}") from None


def _named_times(found: re.Match[str], now: float, local: tzinfo, direction: int) -> list[float]:
    """The times that a day and a clock could mean, from today backwards or forwards."""
    day, today = found["day"] or "", datetime.fromtimestamp(now, local).date()
    clock = time(hour_of_day(int(found["hour"] or 0), found["half"]), int(found["minute"] or 0))
    days = [today + timedelta(direction * count) for count in range(8)]
    near = {"today": 0, "yesterday": -1, "tomorrow": 1}
    if day in near:
        days = [today + timedelta(near[day])]
    named = [each for each in days if day in near or DAYS[each.weekday()].startswith(day)]
    return [datetime.combine(each, clock, local).timestamp() for each in named]


def hour_of_day(hour: int, half: str | None) -> int:
    if half and not 1 <= hour <= 12:
        raise ValueError(f"there is no hour {hour} {half[0]}m")
    return hour % 12 + 12 * (half[0] == "p") if half else hour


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
