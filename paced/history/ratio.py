"""How many five-hour allowances a weekly one holds. The provider does not say, so it is measured."""

from typing import Literal

from msgspec import Struct

from paced.core.windows import FIVE_HOUR, LENGTH_S, SEVEN_DAY
from paced.history.archive import Archive

Confidence = Literal["none", "low", "medium", "high"]

MIN_WEEKLY_PCT = 5.0
ENOUGH_WEEKLY_PCT = 200.0  # older windows add little, and may be another plan's
_CONFIDENCE: tuple[tuple[float, Confidence], ...] = ((40, "high"), (15, "medium"), (MIN_WEEKLY_PCT, "low"))


class Ratio(Struct):
    ratio: float | None  # five-hour points to a weekly point, and so full windows to a week
    confidence: Confidence
    five_hour_pct: float  # the growth behind it
    seven_day_pct: float
    week_left_pct: float | None
    windows_left: float | None  # what the rest of the week's allowance is worth
    windows_until_reset: float | None  # how many there is time for


def measure(archive: Archive, now: float) -> Ratio:
    """Sums the points of both windows over each stretch in which neither window reset."""
    weeks = archive.windows(SEVEN_DAY)
    parts = [part for week in weeks for part in week.parts]
    five_hour_pct = seven_day_pct = 0.0
    for window in archive.windows(FIVE_HOUR):
        own = max(window.parts, key=lambda part: part.last_at - part.first_at)
        for week in parts:
            span = max(own.first_at, week.first_at), min(own.last_at, week.last_at)
            if week.account == own.account and span[0] < span[1]:
                five_hour_pct += archive.risen_pct(own, *span)
                seven_day_pct += archive.risen_pct(week, *span)
        if seven_day_pct >= ENOUGH_WEEKLY_PCT:
            break
    five_hour_pct, seven_day_pct = round(five_hour_pct, 2), round(seven_day_pct, 2)
    ratio = five_hour_pct / seven_day_pct if five_hour_pct and seven_day_pct >= MIN_WEEKLY_PCT else None
    confidence: Confidence = next(
        (word for least, word in _CONFIDENCE if ratio and seven_day_pct >= least), "none"
    )
    found = Ratio(ratio and round(ratio, 2), confidence, five_hour_pct, seven_day_pct, None, None, None)
    if weeks and now < weeks[0].resets_at:
        found.week_left_pct = round(100 - weeks[0].used_pct, 2)
        found.windows_left = ratio and round(found.week_left_pct * ratio / 100, 1)
        found.windows_until_reset = round((weeks[0].resets_at - now) / LENGTH_S[FIVE_HOUR], 1)
    return found
