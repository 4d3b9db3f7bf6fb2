"""A week as the plan sees it: what the person is expected to need, what is spare, and what agents may have."""

import math

from msgspec.structs import replace

from paced.core.outlook import hours, line, plan
from paced.core.outlook.forecast import own_rise_pct
from paced.core.outlook.line import Claim
from paced.core.state import Account, Moment
from paced.core.usage import levels, person, pricing
from paced.core.usage.curve import Curve
from paced.core.windows import Window


def need_pct(m: Moment, account: Account, window: Window, to_at: float) -> float:
    """What the person is expected to use of a weekly window from now until that time."""
    if not line.has_person(m, account):
        return 0.0
    own, habit = Curve(window, person.agents(account, window)), hours.habit_of(m, account, window)
    return min(100 - window.used_pct, own_rise_pct(own, habit, m.now, min(to_at, window.ends_at)))


def spare_pct(m: Moment, account: Account, window: Window) -> float:
    """What agents may have in all, if the person uses what is expected."""
    top_pct = line.schedule(m, account, window, Claim())[-1][1]
    return max(0.0, top_pct - window.used_pct - need_pct(m, account, window, window.ends_at))


def room_by(m: Moment, account: Account, window: Window, claim: Claim, at: float) -> float:
    """The points of a weekly window that this claim can expect by that time, or by the reset if it comes first."""
    at = min(max(at, m.now), window.ends_at)
    level_pct = levels.level_pct(account, window.name, window.used_pct)
    steps = [step for step in line.schedule(m, account, window, claim) if step[0] <= at]
    if not line.is_planned(m, account, window, claim):
        rooms = [pct - level_pct - need_pct(m, account, window, from_at) for from_at, pct in steps]
        return min(max(0.0, *rooms), _passes_pct(m, account, window, claim, at))
    # Each rise is there for the taking when it comes, whatever the person uses afterwards. What they use before it
    # comes off the climb and off the room under the ceiling, but not off the share.
    found, most_pct = line.share_of(m, account, window, claim), 0.0
    for from_at, pct in steps:
        own_pct = need_pct(m, account, window, from_at)
        shared_pct = replace(found, level_pct=level_pct + own_pct).line_pct(from_at)
        top_pct = min(max(pct, shared_pct), max(line.fixed_pct(m, claim, window), pct))
        most_pct = max(most_pct, top_pct - level_pct - own_pct)
    return min(most_pct, _passes_pct(m, account, window, claim, at))


def left_pct(m: Moment, account: Account, window: Window, claim: Claim) -> float:
    """What agents may still use of a weekly window now. Every screen shows this one figure."""
    level_pct = levels.level_pct(account, window.name, window.used_pct)
    return max(0.0, line.line_pct(m, account, window, claim) - level_pct)


def _passes_pct(m: Moment, account: Account, window: Window, claim: Claim, at: float) -> float:
    """How many of the week's points fit through the five-hour windows until then."""
    five_hour = plan.five_hour_window(account, window)
    if five_hour is None:
        return math.inf
    full_pct, ends_at, used_pct = line.fixed_pct(m, claim), m.now + five_hour.kind.length_s, 0.0
    if five_hour.is_live(m.now):
        ends_at, used_pct = five_hour.ends_at, min(full_pct, five_hour.used_pct)
    count = 1 + max(0, math.ceil((at - ends_at) / five_hour.kind.length_s))
    return (count * full_pct - used_pct) * pricing.share(account, window.name)
