"""Times and amounts as people read them."""

import math
from datetime import datetime

from paced import times

POINTS = r"(100(\.0*)?|\d{1,2}(\.\d*)?|\.\d+)%?"  # as a person types them


def clock(at: float, now: float, zone: str | None) -> str:
    """`14:00` today, `Wed 14:00` within a week and `31 Jan 14:00` beyond, in the caller's zone (its TZ)."""
    then, today = (datetime.fromtimestamp(each, times.zone(zone)) for each in (at, now))
    days = (then.date() - today.date()).days
    if days == 0 or not -7 < days <= 7:
        return f"{then:%H:%M}" if days == 0 else f"{then.day} {then:%b %H:%M}"
    return then.strftime("next %a %H:%M" if days == 7 else "%a %H:%M")


def on(at: float, now: float, zone: str | None) -> str:
    """`at 14:00`, or `on Wed 14:00`."""
    text = clock(at, now, zone)
    return text if text.startswith("next") else f"{'on' if ' ' in text else 'at'} {text}"


def dated(at: float, now: float, zone: str | None) -> str:
    """`HH:MM` today and `MM-DD HH:MM` on any other day, for text that programs read."""
    then, today = (datetime.fromtimestamp(each, times.zone(zone)) for each in (at, now))
    return then.strftime("%H:%M" if then.date() == today.date() else "%m-%d %H:%M")


def span(seconds: float) -> str:
    minutes = int(max(0.0, seconds) // 60)
    if minutes < 1:
        return f"{max(0.0, seconds):.0f}s"
    if minutes < 60:
        return f"{minutes}m"
    return (
        f"{minutes // 60}h{minutes % 60:02}m"
        if minutes < 1440
        else f"{minutes // 1440}d{minutes // 60 % 24}h"
    )


def pct(value: float) -> str:
    """To one decimal at most, and never rounded up to a threshold that it has not reached."""
    return f"{math.floor(round(value * 10, 6)) / 10:g}%"


def dollars(usd: float) -> str:
    return f"${usd:.2f}" if usd >= 0.1 or usd == round(usd, 2) else f"${usd:.3f}"
