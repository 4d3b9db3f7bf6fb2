"""A week as the plan sees it: what the person is expected to need, what is spare, and what agents may have."""

import math

from paced.core.outlook import line, plan
from paced.core.outlook.forecast import own_rise_pct
from paced.core.outlook.line import Claim
from paced.core.state import Account, Habit, Moment
from paced.core.usage import levels, person, pricing
from paced.core.usage.curve import Curve
from paced.core.windows import Window


def need_pct(m: Moment, account: Account, window: Window, to_at: float) -> float:
    """What the person is expected to use of a weekly window from now until that time."""
    if not line.has_person(m, account):
        return 0.0
    own, habit = Curve(window, person.agents(account, window)), account.habits.get(window.name) or Habit()
    return min(100 - window.used_pct, own_rise_pct(own, habit, m.now, min(to_at, window.ends_at)))


def spare_pct(m: Moment, account: Account, window: Window) -> float:
    """What agents may have in all, if the person uses what is expected."""
    top_pct = line.schedule(m, account, window, Claim())[-1][1]
    return max(0.0, top_pct - window.used_pct - need_pct(m, account, window, window.ends_at))


def room_by(m: Moment, account: Account, window: Window, claim: Claim, at: float) -> float:
    """The points of a weekly window that this claim can expect by that time, or by the reset if it comes first."""
    at = min(max(at, m.now), window.ends_at)
    level_pct = levels.level_pct(account, window.name, window.used_pct)
    # Each lump is there for the taking when it comes, whatever the person uses afterwards.
    lumps = [
        pct - level_pct - need_pct(m, account, window, from_at)
        for from_at, pct in line.schedule(m, account, window, claim)
        if from_at <= at
    ]
    daily_pct = min(
        line.daily_pct(m, account, window, claim, at), line.fixed_pct(m, claim, window) - level_pct
    )
    return min(max(0.0, daily_pct, *lumps), _passes_pct(m, account, window, claim, at))


def _passes_pct(m: Moment, account: Account, window: Window, claim: Claim, at: float) -> float:
    """How many of the week's points fit through the five-hour windows until then."""
    hours = plan.five_hour_window(account, window)
    if hours is None:
        return math.inf
    full_pct, ends_at, used_pct = line.fixed_pct(m, claim), m.now + hours.kind.length_s, 0.0
    if hours.is_live(m.now):
        ends_at, used_pct = hours.ends_at, min(full_pct, hours.used_pct)
    count = 1 + max(0, math.ceil((at - ends_at) / hours.kind.length_s))
    return (count * full_pct - used_pct) * pricing.share(account, window.name)
