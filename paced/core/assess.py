"""Answers that need both the outlook and the gate: forecasts for the sessions at work, the verdict, and shares."""

import math

from msgspec.structs import replace

from paced.core import sessions
from paced.core.config import RESERVE_PCT
from paced.core.gate import leases
from paced.core.gate.headroom import Headroom, closure
from paced.core.outlook import hours, line, plan
from paced.core.outlook import verdict as verdicts
from paced.core.outlook.forecast import Activity, Forecast, forecast
from paced.core.outlook.line import Claim
from paced.core.outlook.policy import Policy
from paced.core.state import Account, Moment, Session
from paced.core.usage import intake, person, pricing, standing
from paced.core.usage.standing import Windows
from paced.core.windows import FIVE_HOUR, LENGTH_S, SEVEN_DAY, SHARED_WINDOWS, WEEKLY_WINDOWS, WindowName


def working(m: Moment, account: Account | None) -> list[Session]:
    flying = {ticket.session for ticket in m.state.flying.values()}
    own = [each for each in m.state.sessions.values() if account and each.account == account.id]
    return [each for each in own if each.id in flying or sessions.is_working(m, each)]


def activity(m: Moment, account: Account | None) -> Activity:
    own = [each for each in m.state.sessions.values() if account and each.account == account.id]
    busy = working(m, account)
    last_at = m.now if busy else max(filter(None, (each.active_at for each in own)), default=None)
    held = [each for each in own if each.pause.holds]
    by_plan = (
        each
        for each in held
        if each.hold
        and each.hold.reason == "pace"
        and each.hold.window == SEVEN_DAY
        and not each.hold.short_of
    )
    return Activity(
        working=len(busy),
        held=len(held),
        governed=sum(each.route is not None and sessions.priority(m, each) != "foreground" for each in busy),
        quiet_s=None if last_at is None else max(0.0, m.now - last_at),
        planned=next((each.hold for each in by_plan if sessions.priority(m, each) == "background"), None),
        has_person=account is None or line.has_person(m, account),
    )


def forecasts(
    m: Moment, account: Account | None, windows: Windows, busy: Activity
) -> dict[WindowName, Forecast]:
    return {
        name: forecast(
            window,
            hours.habit_of(m, account, window),
            busy,
            line.fixed_pct(m, Claim(), window),
            m.now,
            person.agents(account, window),
        )
        for name, window in windows.items()
        if window.knows_reset(m.now)
    }


def verdict(
    m: Moment,
    account: Account | None,
    claim: Claim | None,
    max_age_s: float = math.inf,
    busy: Activity | None = None,
    has_history: bool = True,
) -> verdicts.Verdict:
    """With no claim there is no gate to agree with. An old reading is still a floor, so any age counts."""
    windows, found = standing.windows(m, account, max_age_s), account or Account("")
    names = SHARED_WINDOWS if has_history else (FIVE_HOUR,)
    foreseen = {name: windows[name] for name in names if name in windows}
    busy = busy or activity(m, account)
    outlook = forecasts(m, account, foreseen, busy)
    foresight = verdicts.Foresight()
    if week := foreseen.get(SEVEN_DAY):
        is_planned = line.is_planned(m, found, week, Claim())
        foresight = verdicts.Foresight(
            outlook.get(SEVEN_DAY), line.opened_pct(m, week), is_planned, person.agents_used_pct(found, week)
        )
    is_known = windows or found.billing.bills
    hold = (Headroom(m, found).usual_hold(claim) or closure(m, found)) if claim and is_known else None
    # A request with a cold cache may wait although a usual one would fit.
    if claim and week and not hold and line.is_planned(m, found, week, claim):
        hold = busy.planned
    return verdicts.decide(m, windows, outlook.get(FIVE_HOUR), foresight, hold)


def weeks_left(m: Moment, account: Account, windows: Windows, claim: Claim | None) -> dict[WindowName, float]:
    """What each week has left as the policy should see it. `claim` is given for work that the line holds.

    Points that would expire are plentiful, so near the reset a week counts in five-hour points for each window
    that is left. Work that the plan will soon hold is as short as work that far from the five-hour reserve.
    """
    found = {}
    for name, window in windows.items():
        if (
            name in WEEKLY_WINDOWS
            and name in account.windows
            and window.knows_reset(m.now)
            and m.config.week_plan
        ):
            has_hours = plan.five_hour_window(account, window) is not None
            share = pricing.share(account, name) if has_hours else window.kind.share
            count, left_pct = max(1.0, (window.ends_at - m.now) / LENGTH_S[FIVE_HOUR]), 100 - window.used_pct
            found[name] = min(100.0, max(left_pct, left_pct / share / count))
            if claim and line.is_planned(m, account, window, claim):
                free_pct = max(0.0, line.line_pct(m, account, window, claim) - window.used_pct)
                found[name] = min(found[name], free_pct / share + RESERVE_PCT)
    return found


def share_out(m: Moment, policy: Policy, account: Account, claim: Claim, others: list[Session]) -> Policy:
    """Cut `max_subagents` to the caller's share of the agents that still fit.

    Shares add up to what fits: what does not divide evenly goes to those who have spent least.
    """
    if not others:
        return policy
    session = m.state.sessions.get(claim.session or "")
    each, extra = divmod(leases.free_agents(m, account, claim)[0], len(others) + 1)
    own = (intake.window_pct(m, session, account), session.id) if session else (0.0, "")
    share = each + (sum((intake.window_pct(m, other, account), other.id) < own for other in others) < extra)
    return replace(policy, rules=replace(policy.rules, max_subagents=min(policy.rules.max_subagents, share)))
