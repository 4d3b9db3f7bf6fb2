"""The line: how full a window may be made by work that is not in the foreground.

It never passes the fixed reserve. Under that, a weekly window follows the week's plan, and the five-hour window
is kept roomy while the person is due.
"""

import math

from msgspec import Struct

from paced.core import sessions
from paced.core.config import RESERVE_PCT, Priority
from paced.core.events import Caller
from paced.core.outlook import hours, plan
from paced.core.state import Account, Moment, Session
from paced.core.usage import levels, person, standing
from paced.core.windows import FIVE_HOUR, WEEKLY_WINDOWS, Window


class Claim(Struct, frozen=True):
    """Whose line is meant."""

    priority: Priority = "background"
    reserve_pct: float | None = None  # its own
    is_fixed: bool = False
    session: str | None = None  # the room that is leased to it is its own
    until_at: float | None = None  # it leaves a roomy five-hour window at this time


def claim_of(m: Moment, caller: Caller) -> Claim:
    """For a foreground caller this is the line of the background work that it would start."""
    session = m.state.sessions.get(caller.session or "")
    priority = sessions.priority(m, session) if session else caller.terms.priority
    is_fixed = session is not None and _is_left(m, session)
    priority, terms = "idle" if priority == "idle" else "background", caller.terms
    return Claim(priority, terms.reserve_pct, is_fixed, caller.session, terms.until_at)


def _is_left(m: Moment, session: Session) -> bool:
    return sessions.is_left(m, session) and sessions.priority(m, session) != "foreground"


def fixed_pct(m: Moment, claim: Claim, window: Window | None = None) -> float:
    """Where the reserve begins in this window now, or with none, in the five-hour one."""
    return plan.pct_at(_reserve(m, claim, window), m.now)


def line_pct(m: Moment, account: Account, window: Window, claim: Claim) -> float:
    fixed = fixed_pct(m, claim, window)
    if window.name not in WEEKLY_WINDOWS:
        return min(fixed, hours.KEPT_LINE_PCT) if m.now < _kept_until(m, account, window, claim) else fixed
    if not is_planned(m, account, window, claim):
        return fixed
    planned_pct = plan.pct_at(plan.steps(account, window, claim.priority == "idle"), m.now)
    if claim.priority == "background" and planned_pct < fixed:
        level_pct, saved_pct, _ = _daily(m, account, window)
        planned_pct = max(planned_pct, level_pct + saved_pct if saved_pct else 0.0)
    return min(fixed, planned_pct)


def rises_at(m: Moment, account: Account, window: Window, claim: Claim, pct: float) -> float:
    """When the line will have reached `pct` if nobody spends meanwhile, or else when the window ends."""
    at = plan.reaches_at(_reserve(m, claim, window), pct)
    if window.name not in WEEKLY_WINDOWS:
        at = max(at, _kept_until(m, account, window, claim) if pct > hours.KEPT_LINE_PCT else 0.0)
    elif is_planned(m, account, window, claim):
        planned_at = plan.reaches_at(plan.steps(account, window, claim.priority == "idle"), pct)
        if claim.priority == "background":
            planned_at = min(planned_at, _saved_at(m, account, window, pct), person.gone_at(account))
        at = max(at, planned_at)
    if at == math.inf or (window.knows_reset(m.now) and at > window.ends_at):
        return standing.ends_at(window, m.now)
    return max(at, m.now)


def schedule(m: Moment, account: Account, window: Window, claim: Claim) -> plan.Steps:
    """A weekly window's line from its start to its reset, leaving out the daily point."""
    reserve = _reserve(m, claim, window)
    planned = reserve
    if is_planned(m, account, window, claim):
        planned = plan.steps(account, window, claim.priority == "idle")
    found: dict[float, float] = {}
    for at in sorted(max(at, window.ends_at - window.kind.length_s) for at, _ in (*reserve, *planned)):
        found.setdefault(min(plan.pct_at(reserve, at), plan.pct_at(planned, at)), at)
    return tuple((at, pct) for pct, at in found.items())


def is_planned(m: Moment, account: Account, window: Window, claim: Claim) -> bool:
    """Whether the week's plan bounds this claim in this weekly window."""
    if not m.config.week_plan or claim.is_fixed or claim.reserve_pct is not None:
        return False
    return window.knows_reset(m.now) and (claim.priority == "idle" or has_person(m, account))


def opened_pct(m: Moment, window: Window) -> float:
    """Where the reserve begins if it has fallen towards the reset, and otherwise 0."""
    steps = _reserve(m, Claim(), window)
    return pct if (pct := plan.pct_at(steps, m.now)) > steps[0][1] else 0.0


def has_person(m: Moment, account: Account) -> bool:
    return m.now < person.gone_at(account)


def daily_pct(m: Moment, account: Account, window: Window, claim: Claim, at: float) -> float:
    """The daily points that this claim will have had by that time."""
    if claim.priority != "background":
        return 0.0
    saved_pct, next_at = person.saved(m, account.weeks.get(window.name))
    return saved_pct + max(0.0, (at - next_at) // person.DAY_S + 1)


def _reserve(m: Moment, claim: Claim, window: Window | None) -> plan.Steps:
    config, name = m.config, window.name if window else FIVE_HOUR
    chosen_pct = config.chosen_reserve_pct(name) if claim.reserve_pct is None else claim.reserve_pct
    if chosen_pct is not None:
        return ((0.0, 100 - chosen_pct),)
    if window and name in WEEKLY_WINDOWS and config.week_plan and window.knows_reset(m.now):
        return plan.falling_reserve(window.ends_at, 100 - RESERVE_PCT)
    return ((0.0, 100 - RESERVE_PCT),)


def _kept_until(m: Moment, account: Account, window: Window, claim: Claim) -> float:
    if claim.is_fixed:
        return 0.0
    return hours.kept_until(m, account, window, claim.priority == "idle", claim.until_at)


def _daily(m: Moment, account: Account, window: Window) -> tuple[float, float, float]:
    """The level that the daily points are counted from, those in hand, and when the next comes."""
    saved_pct, next_at = person.saved(m, account.weeks.get(window.name))
    return levels.level_pct(account, window.name, window.used_pct), saved_pct, next_at


def _saved_at(m: Moment, account: Account, window: Window, pct: float) -> float:
    """When the daily points will reach up to `pct`."""
    level_pct, saved_pct, next_at = _daily(m, account, window)
    if pct - level_pct > person.MOST_SAVED_PCT:
        return math.inf
    days = math.ceil(pct - level_pct - saved_pct)
    return m.now if days <= 0 else next_at + (days - 1) * person.DAY_S
