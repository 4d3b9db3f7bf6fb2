"""Tells the person's use of a week from the agents', and remembers when the person comes.

`presence` says which sessions are the agents', and `points` what each has spent. All other use is the person's, including
use on another machine.
"""

import math

from paced.core import presence
from paced.core.events import Load
from paced.core.state import Account, Moment, Session, WeekUse
from paced.core.usage import rates
from paced.core.usage.curve import Samples, step_pct
from paced.core.usage.points import Rise
from paced.core.windows import WEEK_S, WEEKLY_WINDOWS, Window, WindowName

AWAY_S = 3 * 3600  # use after a break this long is a visit
MAX_VISITS = 60
REGULAR_VISITS = 3
GONE_S = WEEK_S - 3600
STRAY_PCT = 2.0  # rounding can leave this much of a week unexplained with nobody there
SAMPLE_S = 3600
RECENT_S = 12 * 3600  # the time constant with which use stops being recent
BUSY_S, SPEED_FROM_S, SPEED_MEMORY_S = 120.0, 1800.0, 7200.0


def charge(m: Moment, session: Session, account: Account, load: Load) -> bool:
    """Take in local spend. Returns whether it is the agents'."""
    by_agent = presence.is_agents(m, session)
    if not by_agent:
        _see(m, account)
    for name, use in account.weeks.items() if by_agent else ():
        if pct := rates.points(account.rates, name, load):
            _time(m, use, pct)
    return by_agent


def read(m: Moment, account: Account, window: Window, rise: Rise, goes_on: bool) -> float:
    """Take in a rise of a weekly window. Returns the person's part. With `goes_on`, a new window is the same week."""
    if window.name not in WEEKLY_WINDOWS:
        return 0.0
    if window.name not in account.weeks:  # whatever went before paced was there is taken for the person's
        account.weeks[window.name] = WeekUse(window.key)
        account.person.used_at = account.person.used_at or m.now
        return 0.0
    use = account.weeks[window.name]
    if (use.window_key != window.key and not goes_on) or window.dropped_at == m.now:
        use.agents, use.stray_pct = [], 0.0
    use.window_key = window.key
    agents_pct, stray_pct = rise.agents_pct, rise.elsewhere_pct
    own_pct = sum(rise.by_session_pct.values()) - agents_pct
    use.stray_pct += stray_pct
    if stray_pct and use.stray_pct >= STRAY_PCT:
        _see(m, account)
    # Use elsewhere may have come at any time in the gap.
    gap = max(1e-9, (m.now - rise.since_at) / RECENT_S)
    recent_pct = own_pct + stray_pct * -math.expm1(-gap) / gap
    if recent_pct > 0:
        use.recent_pct = round(faded_pct(use.recent_pct, use.recent_at, m.now) + recent_pct, 2)
        use.recent_at = m.now
    if agents_pct:
        total_pct = round(agents_pct + agents_used_pct(account, window), 2)
        if use.agents and use.agents[-1][0] // SAMPLE_S >= m.now // SAMPLE_S:
            use.agents.pop()
        use.agents.append((math.floor(m.now), total_pct))
    return own_pct + stray_pct


def _see(m: Moment, account: Account) -> None:
    person = account.person
    if not person.visits or m.older(person.used_at, AWAY_S):
        person.visits = (*person.visits[1 - MAX_VISITS :], round(m.now))
    person.used_at = m.now


def _time(m: Moment, use: WeekUse, pct: float) -> None:
    kept = 0.5 if use.busy_s > SPEED_MEMORY_S else 1.0
    use.busy_s = kept * use.busy_s + min(BUSY_S, abs(m.now - use.busy_at))
    use.busy_pct, use.busy_at = kept * use.busy_pct + pct, m.now


def faded_pct(recent_pct: float, recent_at: float, at: float) -> float:
    return recent_pct * math.exp(-max(0.0, at - recent_at) / RECENT_S)


def agents(account: Account | None, window: Window) -> Samples:
    """What agents have used of this window, over time."""
    use = account.weeks.get(window.name) if account else None
    return use.agents if use and use.window_key == window.key else ()


def agents_used_pct(account: Account | None, window: Window, at: float = math.inf) -> float:
    return step_pct(agents(account, window), at)


def agents_pct_per_h(account: Account, name: WindowName) -> float | None:
    """How fast agents spend while they are let."""
    use = account.weeks.get(name)
    return 3600 * use.busy_pct / use.busy_s if use and use.busy_s >= SPEED_FROM_S else None


def is_regular(account: Account) -> bool:
    return len(account.person.visits) >= REGULAR_VISITS


def gone_at(account: Account) -> float:
    """When there will be nobody to plan for, unless the person is seen before. A regular may be away for any time."""
    used_at = account.person.used_at
    return math.inf if used_at is None or is_regular(account) else used_at + GONE_S
