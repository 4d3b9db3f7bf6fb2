"""A week's working hours, as people write them."""

import re
from datetime import date, datetime, time, timedelta, tzinfo

from paced.times import DAYS, NAMED_CLOCKS, hour_of_day

_CLOCK = r"(?:noon|midnight|\d{1,2}(?:[:.h]?\d\d(?::00)?|h)?(?: *[ap]\.?m?\b\.?)?)"
_TO = r" *(?:[-\u2010-\u2015\u2212~]+|\.\.|to|through|thru|until|till) *"
_DAY_GROUPS = {
    "weekdays": range(5), "weekday": range(5), "workdays": range(5),
    "weekends": range(5, 7), "weekend": range(5, 7), "daily": range(7), "everyday": range(7), "every day": range(7),
}  # fmt: skip
_DAY = r"(?!from)(?:(?:mo|tu|we|th|fr|sa|su)[a-z]*|[mwf]\b)(?:\.(?!\.))?"
_HOURS_PART = (
    rf"(?P<start>{_CLOCK}){_TO}(?P<end>{_CLOCK})(?!\d)|(?P<group>{'|'.join(_DAY_GROUPS)})\b"
    rf"|(?P<first>{_DAY})(?:{_TO}(?P<last>{_DAY}))?|[ ,;:/&]+|(?:and|from|on)\b"
)
MAX_HOURS_CHARS = 500

# Each has the weekday from Monday, and the minutes of its start and end from midnight.
Hours = list[tuple[int, int, int]]


def read(text: str) -> Hours:
    """Read hours such as `Mon-Fri 09:00-18:00`, `weekdays 9-5, sat 10am-2pm` or `22:00-06:00`. Raises ValueError."""
    if len(text) > MAX_HOURS_CHARS:
        raise ValueError(f"use at most {MAX_HOURS_CHARS} characters")
    words, position, example = " ".join(text.lower().split()), 0, 'write hours such as "Mon-Fri 09:00-18:00"'
    groups: list[tuple[set[int], list[tuple[int, int]]]] = []
    opens_with = last_kind = None  # days may come before their hours, or after them
    while position < len(words):
        if not (found := re.compile(_HOURS_PART).match(words, position)):
            raise ValueError(f"{words[position:]!r} is neither days nor hours; {example}")
        position, kind = found.end(), "hours" if found["start"] else "days" if found.lastgroup else None
        opens_with = opens_with or kind
        if kind and kind == opens_with != last_kind:
            groups.append((set(), []))
        last_kind = kind or last_kind
        if kind == "hours":
            groups[-1][1].append(_stretch(found["start"], found["end"], is_first=not groups[-1][1]))
        elif kind:
            groups[-1][0].update(_DAY_GROUPS.get(found["group"]) or _weekdays(found["first"], found["last"]))
    if (words and not groups) or not all(hours and (days or len(groups) == 1) for days, hours in groups):
        raise ValueError(f"each set of days needs its hours; {example}")
    return [(day, *each) for days, hours in groups for day in sorted(days or range(7)) for each in hours]


def _weekdays(first: str, last: str | None) -> list[int]:
    def index(word: str) -> int:
        stem = word.rstrip(".").removesuffix("s")
        for number, name in enumerate(DAYS):
            if name.startswith(stem):
                return number
        raise ValueError(f"{word!r} is not a day")

    start = index(first)
    return [(start + count) % 7 for count in range((index(last or first) - start) % 7 + 1)]


def _stretch(start: str, end: str, is_first: bool) -> tuple[int, int]:
    """A stretch that ends before it starts goes past midnight, unless it is one such as `9-5`."""
    (from_min, from_is_sure), (to_min, to_is_sure) = _minutes(start), _minutes(end)
    if not from_is_sure and end.rstrip("m.").endswith(("a", "p")):  # 1-5pm, 12-6am, 10-2am
        from_min = (to_min - ((to_min - from_min) % 720 or 720)) % 1440
    elif not (from_is_sure or to_is_sure) and from_min < 360:
        if is_first:
            raise ValueError(f"{start}-{end} could be by day or by night; write 13:00-17:00 or 01:00-05:00")
        from_min, to_min = from_min + 720, to_min + 720  # 9-12, 1-5
    if not to_is_sure and to_min <= from_min < min(780, to_min + 720):
        to_min += 720
    if from_min == to_min or from_min == 1440:
        raise ValueError(f"{start}-{end} has no length; a whole day is 00:00-24:00")
    return from_min, to_min if to_min > from_min else to_min + 1440


def _minutes(clock: str) -> tuple[int, bool]:
    """From midnight, and whether the clock shows which half of the day it means."""
    clock = NAMED_CLOCKS.get(clock, clock)
    found = re.match(r"(\d{1,2}?)(?:[:.h]?(\d\d))?(?!\d)(?::00|h)? *([ap])?", clock)
    assert found
    hour, minute = hour_of_day(int(found[1]), found[3]), int(found[2] or 0)
    if minute > 59 or hour * 60 + minute > 1440:
        raise ValueError(f"there is no time {clock}")
    return hour * 60 + minute, bool(found[3]) or clock[0] == "0" or hour > 12


def spans(hours: Hours, local: tzinfo, from_at: float, to_at: float) -> list[tuple[float, float]]:
    """The stretches of those hours that lie at least partly between two times, by the local clock of each day."""

    def at(day: date, minutes: int) -> float:
        return (datetime.combine(day, time(), local) + timedelta(minutes=minutes)).timestamp()

    first = datetime.fromtimestamp(from_at, local).date()
    days = [first + timedelta(count) for count in range(-1, int((to_at - from_at) // 86400) + 2)]
    found = [
        (at(day, start), at(day, end)) for day in days for on, start, end in hours if on == day.weekday()
    ]
    return sorted(each for each in found if each[0] < to_at and from_at < each[1])
