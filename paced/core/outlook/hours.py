"""The person's hours: when agents leave the five-hour window three quarters free, and which days are off."""

import functools
import math
from datetime import tzinfo

from msgspec.structs import replace

from paced import work_hours
from paced.core.state import Account, Habit, Moment
from paced.core.usage import person
from paced.core.windows import DAY_S, HOUR_S, SEVEN_DAY, WEEK_S, Window

KEPT_LINE_PCT = 24.0  # a quarter, less the point that a rounded reading can hide
ARRIVING_S = HOUR_S  # people come a little late, so background work keeps out for this much of the hours
PRESENT_S = HOUR_S
# Idle work may fill a window at its end: for as long as a visit is no likelier than in this much of an average
# hour, and for at least the shortest time.
OPEN_S, SHORTEST_OPEN_S = 15 * 60, 10 * 60
UNSEEN_VISITS = 6.0  # spread over the day, so that a few visits do not make the other hours look safe


def _ends_at(m: Moment, window: Window) -> float:
    return (
        window.ends_at if window.knows_reset(m.now) else m.now + window.kind.length_s
    )  # the next request opens it


def kept_as_asked(m: Moment, window: Window, until_at: float | None) -> float:
    """Until when this window is kept roomy by a session that was asked to leave it so at `until_at`."""
    ends_at = _ends_at(m, window)
    if until_at is None or not ends_at - window.kind.length_s <= until_at < ends_at:
        return 0.0
    return ends_at if window.knows_reset(m.now) else until_at


def kept_until(m: Moment, account: Account, window: Window, is_idle: bool) -> float:
    """Until when agents keep this window roomy."""
    ends_at, kept_at = _ends_at(m, window), 0.0
    if m.config.work_hours:
        for from_at, to_at in _spans(m.config.work_hours, m.config.zone, int(m.now // DAY_S), 2):
            if from_at < ends_at:
                kept_at = max(kept_at, to_at if is_idle else min(to_at, from_at + ARRIVING_S))
    if is_idle and window.knows_reset(m.now) and person.is_regular(account):
        kept_at = max(kept_at, _learned_until(m, account, ends_at))
    return min(kept_at, ends_at)


@functools.lru_cache(maxsize=16)
def _spans(text: str, zone: tzinfo, day: int, days: int) -> list[tuple[float, float]]:
    return work_hours.spans(work_hours.read(text), zone, day * DAY_S, (day + days) * DAY_S)


def off_from(m: Moment, ends_at: float) -> float:
    """When the person's last hours of a week are over, if a whole day off lies between them and its reset."""
    if not m.config.work_hours:
        return math.inf
    spans = _spans(m.config.work_hours, m.config.zone, int(ends_at // DAY_S) - 7, 8)
    last_at = max((to_at for from_at, to_at in spans if from_at < ends_at), default=ends_at)
    return last_at + PRESENT_S if ends_at - last_at >= DAY_S else math.inf


def habit_of(m: Moment, account: Account | None, window: Window) -> Habit:
    """What is expected of a window. The person's own word on their hours outranks the rhythm that was learned."""
    learned = (account.habits.get(window.name) if account else None) or Habit()
    if not m.config.work_hours or window.kind.length_s != WEEK_S:
        return learned
    spans = _spans(m.config.work_hours, m.config.zone, int(window.ends_at // DAY_S) - 7, 8)
    return replace(learned, hours=tuple(spans))


def _learned_until(m: Moment, account: Account, ends_at: float) -> float:
    opens_at = 0.0 if m.config.work_hours else _unlikely_from(account.person.visits, ends_at)
    opens_at = min(max(opens_at, (account.person.used_at or 0.0) + PRESENT_S), ends_at - SHORTEST_OPEN_S)
    week = account.windows.get(SEVEN_DAY)
    # What the week has left in its last hour would expire.
    expires_at = week.ends_at - HOUR_S if week and week.is_live(m.now) else math.inf
    return min(opens_at, expires_at)


@functools.lru_cache(maxsize=64)
def _unlikely_from(visits: tuple[float, ...], ends_at: float) -> float:
    """The start of the stretch before `ends_at` in which the person is unlikely to come."""
    counts = [
        UNSEEN_VISITS / 24
    ] * 24  # by the hour in UTC; the spread to each side covers a change of the clocks
    for at in visits:
        for offset, share in ((-1, 0.25), (0, 0.5), (1, 0.25)):
            counts[(int(at // HOUR_S) + offset) % 24] += share
    at, left_s = ends_at, OPEN_S * sum(counts) / 24
    while True:
        hour = math.ceil(at / HOUR_S) - 1
        count = counts[hour % 24]
        if left_s <= (at - hour * HOUR_S) * count:
            return at - left_s / count
        at, left_s = hour * HOUR_S, left_s - (at - hour * HOUR_S) * count
