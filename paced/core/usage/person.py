"""Tells the person's use of a week from the agents', and remembers when the person comes.

Agents are the sessions that the gate governs as background or idle work. All other use is the person's, including
errands and use on another machine. Readings say how much went, and tokens say only who is the likelier to have spent it, so
a badly learned rate cannot make points appear.
"""

import math

from paced.core import sessions
from paced.core.events import Load
from paced.core.state import Account, Moment, Session, WeekUse
from paced.core.usage import points, rates
from paced.core.usage.curve import Samples, step_pct
from paced.core.usage.points import Rise
from paced.core.windows import WEEK_S, WEEKLY_WINDOWS, Window, WindowName

DAY_S = 86400
AWAY_S = 3 * 3600  # use after a break this long is a visit
MAX_VISITS, VISITS_KEPT_S = 60, 8 * WEEK_S
REGULAR_VISITS = 3
GONE_S, REGULAR_GONE_S = WEEK_S - 3600, 3 * WEEK_S  # a regular who is away for two weeks is on holiday
STRAY_PCT = 2.0  # rounding can leave this much of a week unexplained with nobody there
MOST_SAVED_PCT = 3.0
UNREAD_PCT = 1.0  # while a reading stands still, no more than this can have been spent
SAMPLE_S = 3600
RECENT_S = 12 * 3600  # the time constant with which use stops being recent
BUSY_S, SPEED_FROM_S, SPEED_MEMORY_S = 120.0, 1800.0, 7200.0


def charge(m: Moment, session: Session, account: Account, load: Load) -> bool:
    """Take in local spend. Returns whether it is the agents'."""
    is_background = session.route is not None and sessions.priority(m, session) == "background"
    by_agent = sessions.is_governed(m, session) and not sessions.is_errand(session)
    if not by_agent:
        _see(m, account)
    for name, split in account.weeks.items():
        pct = rates.points(account.rates, name, load)
        if is_background:  # an errand too, or a loop of them would never run out of daily points
            _draw(m, split, min(pct, UNREAD_PCT - points.unread_agents_pct(account, name) * by_agent))
        if by_agent and pct:
            _time(m, split, pct)
    return by_agent


def read(m: Moment, account: Account, window: Window, rise: Rise, goes_on: bool) -> float:
    """Take in a rise of a weekly window. Returns the person's part. With `goes_on`, a new window is the same week."""
    if window.name not in WEEKLY_WINDOWS:
        return 0.0
    if window.name not in account.weeks:  # whatever went before paced was there is taken for the person's
        account.weeks[window.name] = WeekUse(window.key)
        account.person.used_at = account.person.used_at or m.now
        return 0.0
    split = account.weeks[window.name]
    if (split.window_key != window.key and not goes_on) or window.dropped_at == m.now:
        split.agents, split.stray_pct = [], 0.0
    split.window_key = window.key
    agents_pct, stray_pct = rise.agents_pct, rise.elsewhere_pct
    own_pct = sum(rise.by_session_pct.values()) - agents_pct
    if agents_pct and _has_background(m, account, rise.since_at):
        is_metered = all(map(sessions.brings_readings, _granted_since(m, account, rise.since_at)))
        _draw(m, split, agents_pct - UNREAD_PCT * is_metered)
    split.stray_pct += stray_pct
    if stray_pct and split.stray_pct >= STRAY_PCT:
        _see(m, account)
    # Use elsewhere may have come at any time in the gap.
    gap = max(1e-9, (m.now - rise.since_at) / RECENT_S)
    recent_pct = own_pct + stray_pct * -math.expm1(-gap) / gap
    if recent_pct > 0:
        split.recent_pct = round(faded_pct(split.recent_pct, split.recent_at, m.now) + recent_pct, 2)
        split.recent_at = m.now
    if agents_pct:
        total_pct = round(agents_pct + agents_used_pct(account, window), 2)
        if split.agents and split.agents[-1][0] // SAMPLE_S >= m.now // SAMPLE_S:
            split.agents.pop()
        split.agents.append((math.floor(m.now), total_pct))
    return own_pct + stray_pct


def _granted_since(m: Moment, account: Account, at: float) -> list[Session]:
    return [
        each
        for each in m.state.sessions.values()
        if (each.pause.granted_at or 0.0) >= at - BUSY_S
        and each.account in (None, account.id)
        and sessions.is_subscribed(each)
        and sessions.is_governed(m, each)
    ]


def _has_background(m: Moment, account: Account, since_at: float) -> bool:
    return any(sessions.priority(m, each) == "background" for each in _granted_since(m, account, since_at))


def _see(m: Moment, account: Account) -> None:
    person = account.person
    if not person.visits or m.older(person.used_at, AWAY_S):
        kept = [at for at in person.visits[1 - MAX_VISITS :] if m.state.believed_at - at <= VISITS_KEPT_S]
        person.visits = (*kept, round(m.now))
    person.used_at = m.now


def _draw(m: Moment, split: WeekUse, pct: float) -> None:
    """Take points off the daily ones."""
    if pct > 0:
        saved_pct, next_at = saved(m, split)
        split.saved_pct, split.saved_at = max(0.0, saved_pct - pct), next_at - DAY_S


def _time(m: Moment, split: WeekUse, pct: float) -> None:
    kept = 0.5 if split.busy_s > SPEED_MEMORY_S else 1.0
    split.busy_s = kept * split.busy_s + min(BUSY_S, abs(m.now - split.busy_at))
    split.busy_pct, split.busy_at = kept * split.busy_pct + pct, m.now


def saved(m: Moment, split: WeekUse | None) -> tuple[float, float]:
    """The daily points that background work has in hand, and when it gets the next."""
    if split is None:
        return MOST_SAVED_PCT, m.now + DAY_S
    from_at = min(split.saved_at, m.now)  # the clock may have stepped back
    days = (m.now - from_at) // DAY_S
    if split.saved_pct + days >= MOST_SAVED_PCT:
        return MOST_SAVED_PCT, m.now + DAY_S
    return split.saved_pct + days, from_at + (days + 1) * DAY_S


def faded_pct(recent_pct: float, recent_at: float, at: float) -> float:
    return recent_pct * math.exp(-max(0.0, at - recent_at) / RECENT_S)


def agents(account: Account | None, window: Window) -> Samples:
    """What agents have used of this window, over time."""
    split = account.weeks.get(window.name) if account else None
    return split.agents if split and split.window_key == window.key else ()


def agents_used_pct(account: Account | None, window: Window, at: float = math.inf) -> float:
    return step_pct(agents(account, window), at)


def agents_pct_per_h(account: Account, name: WindowName) -> float | None:
    """How fast agents spend while they are let."""
    split = account.weeks.get(name)
    return 3600 * split.busy_pct / split.busy_s if split and split.busy_s >= SPEED_FROM_S else None


def is_regular(account: Account) -> bool:
    return len(account.person.visits) >= REGULAR_VISITS


def gone_at(account: Account) -> float:
    """When there will be nobody to plan for, unless the person is seen before."""
    used_at = account.person.used_at
    return math.inf if used_at is None else used_at + (REGULAR_GONE_S if is_regular(account) else GONE_S)
