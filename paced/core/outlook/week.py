"""A week as the plan sees it: who has used it, what the person is expected to need, and what agents may have."""

import math

from paced.core.outlook import line, plan
from paced.core.outlook.line import Claim
from paced.core.state import Account, Habit, Moment
from paced.core.usage import habit as habits
from paced.core.usage import levels, pricing
from paced.core.windows import WEEK_S, Window


def usual_pct(account: Account, window: Window, from_at: float, to_at: float) -> float:
    """What the person usually uses of a weekly window between two times."""
    habit = account.habits.get(window.name) or Habit()
    return habits.week_pct(habit) * habits.usual_s(habit, from_at, to_at) / WEEK_S


def room_by(m: Moment, account: Account, window: Window, claim: Claim, at: float) -> float:
    """The points of a weekly window that this claim can expect by that time, or by the reset if it comes first."""
    at = min(max(at, m.now), window.ends_at)
    level_pct = levels.level_pct(account, window.name, window.used_pct)
    own_pct = usual_pct(account, window, m.now, at) if line.has_person(m, account) else 0.0
    planned_pct = plan.pct_at(line.schedule(m, account, window, claim), at) - level_pct - own_pct
    daily_pct = min(
        line.daily_pct(m, account, window, claim, at), line.fixed_pct(m, claim, window) - level_pct
    )
    now_pct = line.line_pct(m, account, window, claim) - level_pct
    return max(0.0, min(max(planned_pct, daily_pct, now_pct), _passes_pct(m, account, window, claim, at)))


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
