"""Tells the person's use of a week from the agents', and remembers when the person comes.

Agents are the sessions that the gate governs as background or idle work. All other use is the person's, including
errands and use on another machine. Readings say how much went, and tokens say only who is the likelier to have spent it, so
a badly learned rate cannot make points appear.
"""

import math

from paced.core import sessions
from paced.core.events import Load
from paced.core.state import Account, Moment, Session, Split
from paced.core.usage import rates
from paced.core.usage.curve import Samples, step_pct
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


def is_governed(m: Moment, session: Session) -> bool:
    """A session with neither the mod nor the hooks shows no prompts, and cannot be held."""
    return session.route is not None and sessions.priority(m, session) != "foreground"


def charge(m: Moment, session: Session, account: Account, load: Load) -> None:
    """Take in local spend, which the next rise of each weekly reading will settle."""
    is_background = session.route is not None and sessions.priority(m, session) == "background"
    by_agent = is_governed(m, session) and not sessions.is_errand(session)
    if not by_agent:
        _see(m, account)
    for name, split in account.splits.items():
        pct = rates.points(account.rates, name, load)
        if is_background:  # an errand too, or a loop of them would never run out of daily points
            _draw(m, split, min(pct, UNREAD_PCT - split.unread_agents_pct * by_agent))
        if not by_agent:
            split.unread_own_pct += pct
        elif pct:
            split.unread_agents_pct += pct
            _time(m, split, pct)


def read(m: Moment, account: Account, window: Window) -> float:
    """Share out the rise that a reading has just brought. Returns the person's part."""
    if window.name not in WEEKLY_WINDOWS:
        return 0.0
    if window.name not in account.splits:  # whatever went before paced was there is taken for the person's
        account.splits[window.name] = Split(window.key, window.used_pct, m.now)
        account.person.used_at = account.person.used_at or m.now
    split = account.splits[window.name]
    if split.window_key != window.key or window.used_pct < split.read_pct:
        _restart(split, window)
    rise_pct, since_at = window.used_pct - split.read_pct, split.read_at
    split.read_pct, split.read_at = window.used_pct, m.now
    if rise_pct <= 0:
        return 0.0
    local_pct = split.unread_agents_pct + split.unread_own_pct
    doubt = rates.doubt(account.rates, window.name, account.spending.requests.load)
    explained_pct = min(rise_pct, local_pct * max(2.0, math.exp(2 * doubt)))
    agents_pct = explained_pct * split.unread_agents_pct / local_pct if local_pct else 0.0
    if explained_pct < rise_pct and _has_unmetered_agents(m, account, since_at):
        agents_pct, explained_pct = agents_pct + rise_pct - explained_pct, rise_pct
    if _has_background(m, account, since_at):
        _draw(m, split, agents_pct - min(UNREAD_PCT, split.unread_agents_pct))
    split.unread_agents_pct = split.unread_own_pct = 0.0
    split.stray_pct += rise_pct - explained_pct
    if explained_pct < rise_pct and split.stray_pct >= STRAY_PCT:
        _see(m, account)
    # Use elsewhere may have come at any time in the gap.
    gap = max(1e-9, (m.now - since_at) / RECENT_S)
    recent_pct = explained_pct - agents_pct + (rise_pct - explained_pct) * -math.expm1(-gap) / gap
    if recent_pct > 0:
        split.recent_pct = round(faded_pct(split.recent_pct, split.recent_at, m.now) + recent_pct, 2)
        split.recent_at = m.now
    if agents_pct:
        total_pct = round(agents_pct + agents_used_pct(account, window), 2)
        if split.agents and split.agents[-1][0] // SAMPLE_S >= m.now // SAMPLE_S:
            split.agents.pop()
        split.agents.append((math.floor(m.now), total_pct))
    return rise_pct - agents_pct


def _restart(split: Split, window: Window) -> None:
    """A new week starts from nothing. After a drop, what is left is taken for the person's."""
    split.read_pct = 0.0 if split.window_key != window.key else window.used_pct
    split.window_key, split.agents, split.stray_pct = window.key, [], 0.0


def _granted_since(m: Moment, account: Account, at: float) -> list[Session]:
    return [
        each
        for each in m.state.sessions.values()
        if (each.pause.granted_at or 0.0) >= at - BUSY_S
        and each.account in (None, account.id)
        and sessions.is_subscribed(each)
        and is_governed(m, each)
    ]


def _has_unmetered_agents(m: Moment, account: Account, since_at: float) -> bool:
    return any(not sessions.brings_readings(each) for each in _granted_since(m, account, since_at))


def _has_background(m: Moment, account: Account, since_at: float) -> bool:
    return any(sessions.priority(m, each) == "background" for each in _granted_since(m, account, since_at))


def _see(m: Moment, account: Account) -> None:
    person = account.person
    if not person.visits or m.older(person.used_at, AWAY_S):
        kept = [at for at in person.visits[1 - MAX_VISITS :] if not m.older(at, VISITS_KEPT_S)]
        person.visits = (*kept, round(m.now))
    person.used_at = m.now


def _draw(m: Moment, split: Split, pct: float) -> None:
    """Take points off the daily ones."""
    if pct > 0:
        saved_pct, next_at = saved(m, split)
        split.saved_pct, split.saved_at = max(0.0, saved_pct - pct), next_at - DAY_S


def _time(m: Moment, split: Split, pct: float) -> None:
    kept = 0.5 if split.busy_s > SPEED_MEMORY_S else 1.0
    split.busy_s = kept * split.busy_s + min(BUSY_S, abs(m.now - split.busy_at))
    split.busy_pct, split.busy_at = kept * split.busy_pct + pct, m.now


def saved(m: Moment, split: Split | None) -> tuple[float, float]:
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
    split = account.splits.get(window.name) if account else None
    return split.agents if split and split.window_key == window.key else ()


def agents_used_pct(account: Account | None, window: Window, at: float = math.inf) -> float:
    return step_pct(agents(account, window), at)


def agents_pct_per_h(account: Account, name: WindowName) -> float | None:
    """How fast agents spend while they are let."""
    split = account.splits.get(name)
    return 3600 * split.busy_pct / split.busy_s if split and split.busy_s >= SPEED_FROM_S else None


def is_regular(account: Account) -> bool:
    return len(account.person.visits) >= REGULAR_VISITS


def gone_at(account: Account) -> float:
    """When there will be nobody to plan for, unless the person is seen before."""
    used_at = account.person.used_at
    return math.inf if used_at is None else used_at + (REGULAR_GONE_S if is_regular(account) else GONE_S)
