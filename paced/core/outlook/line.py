"""The line: how full a window may be made by work that is not in the foreground.

The person's own work goes as far as the reserve. Under that, the agents' work keeps to the week's plan, which is their
share and then the last climb, and leaves the five-hour window roomy while the person is due.
"""

import math
from bisect import bisect_left

from msgspec import Struct

from paced.core import presence, sessions
from paced.core.config import RESERVE_PCT, Priority
from paced.core.events import Caller
from paced.core.outlook import hours, plan, share
from paced.core.state import Account, Moment
from paced.core.usage import person, standing
from paced.core.windows import FIVE_HOUR, SEVEN_DAY, WEEKLY_WINDOWS, Window


class Claim(Struct, frozen=True):
    """Whose line is meant."""

    priority: Priority = "background"
    reserve_pct: float | None = None  # set if the work was given a reserve of its own
    is_fixed: bool = False  # nothing but the reserve binds it
    session: str | None = None  # the room that is leased to it is its own
    until_at: float | None = None  # it leaves a roomy five-hour window at this time
    is_yours: bool = False  # it is the person's own work, and no agent's


def claim_of(m: Moment, caller: Caller) -> Claim:
    """For a foreground caller this is the line of the work that it would start."""
    session, terms = m.state.sessions.get(caller.session or ""), caller.terms
    priority = sessions.priority(m, session) if session else terms.priority
    is_yours = priority == "foreground" or presence.is_yours(m, caller)
    priority = "idle" if priority == "idle" else "background"
    return Claim(priority, terms.reserve_pct, False, caller.session, terms.until_at, is_yours)


def fixed_pct(m: Moment, claim: Claim, window: Window | None = None) -> float:
    """Where the reserve begins in this window now, or with none, in the five-hour one."""
    return plan.pct_at(_reserve(m, claim, window), m.now)


def line_pct(m: Moment, account: Account, window: Window, claim: Claim) -> float:
    fixed = fixed_pct(m, claim, window)
    if window.name not in WEEKLY_WINDOWS:
        return min(fixed, hours.KEPT_LINE_PCT) if m.now < _kept_until(m, account, window, claim) else fixed
    if not is_planned(m, account, window, claim):
        return fixed
    climbed_pct = plan.pct_at(plan.climb(m, account, window), m.now)
    return min(fixed, max(climbed_pct, share_of(m, account, window, claim).line_pct(m.now)))


def share_of(m: Moment, account: Account, window: Window, claim: Claim) -> share.Share:
    return share.of(m, account, window, claim.priority == "idle", _reserve(m, claim, window)[0][1])


def rises_at(m: Moment, account: Account, window: Window, claim: Claim, pct: float) -> float:
    """When the line will have reached `pct` if nobody spends meanwhile, or else when the window ends."""
    at = plan.reaches_at(_reserve(m, claim, window), pct)
    if window.name not in WEEKLY_WINDOWS:
        at = max(at, _kept_until(m, account, window, claim) if pct > hours.KEPT_LINE_PCT else 0.0)
    elif is_planned(m, account, window, claim):
        found = share_of(m, account, window, claim)
        times = [m.now, *sorted(each for each in found.rises() if each > m.now), math.inf]
        shared_at = times[bisect_left(times, pct, hi=len(times) - 1, key=found.line_pct)]
        climbed_at = plan.reaches_at(plan.climb(m, account, window), pct)
        deserted_at = person.gone_at(account) if claim.priority == "background" else math.inf
        at = max(at, min(shared_at, climbed_at, deserted_at))
    if at == math.inf or (window.knows_reset(m.now) and at > window.ends_at):
        return standing.ends_at(window, m.now)
    return max(at, m.now)


def schedule(m: Moment, account: Account, window: Window, claim: Claim) -> plan.Steps:
    """A weekly window's line from now to its reset, if the person uses no more."""
    reserve = _reserve(m, claim, window)
    if not is_planned(m, account, window, claim):
        return ((m.now, plan.pct_at(reserve, m.now)), *(each for each in reserve if each[0] > m.now))
    climb, found = (
        plan.climb(m, account, window),
        share_of(m, account, window, claim),
    )
    steps: dict[float, float] = {}
    for at in sorted({max(m.now, at) for at in (*found.rises(), *(at for at, _ in (*reserve, *climb)))}):
        steps.setdefault(min(plan.pct_at(reserve, at), max(plan.pct_at(climb, at), found.line_pct(at))), at)
    return tuple((at, pct) for pct, at in steps.items())


def is_planned(m: Moment, account: Account, window: Window, claim: Claim) -> bool:
    """Whether the week's plan bounds this claim in this weekly window."""
    if not m.config.week_plan or claim.is_fixed or claim.is_yours or claim.reserve_pct is not None:
        return False
    return window.knows_reset(m.now) and (claim.priority == "idle" or has_person(m, account))


def opened_pct(m: Moment, window: Window) -> float:
    """Where the reserve begins if it has fallen towards the reset, and otherwise 0."""
    steps = _reserve(m, Claim(), window)
    return pct if (pct := plan.pct_at(steps, m.now)) > steps[0][1] else 0.0


def has_person(m: Moment, account: Account) -> bool:
    return m.now < person.gone_at(account)


def _reserve(m: Moment, claim: Claim, window: Window | None) -> plan.Steps:
    config, name = m.config, window.name if window else FIVE_HOUR
    chosen_pct = config.chosen_reserve_pct(name) if claim.reserve_pct is None else claim.reserve_pct
    if chosen_pct is not None:
        return ((0.0, 100 - chosen_pct),)
    if window and name in WEEKLY_WINDOWS and config.week_plan and window.knows_reset(m.now):
        return plan.falling_reserve(window.ends_at, 100 - RESERVE_PCT)
    return ((0.0, 100 - RESERVE_PCT),)


def _kept_until(m: Moment, account: Account, window: Window, claim: Claim) -> float:
    """The window is kept for the person, so their own work keeps out of it only if they have asked for that."""
    if claim.is_fixed:
        return 0.0
    asked_at = hours.kept_as_asked(m, window, claim.until_at)
    if claim.is_yours:
        return asked_at
    return max(
        asked_at,
        hours.kept_until(m, account, window, claim.priority == "idle" or _is_climbing(m, account, claim)),
    )


def _is_climbing(m: Moment, account: Account, claim: Claim) -> bool:
    """Whether only the last climb gives it room. It then takes what would expire, as queued work does."""
    week = account.windows.get(SEVEN_DAY)
    if not (week and is_planned(m, account, week, claim)):
        return False
    found = share_of(m, account, week, claim)
    return found.line_pct(m.now) <= found.level_pct < plan.pct_at(plan.climb(m, account, week), m.now)
