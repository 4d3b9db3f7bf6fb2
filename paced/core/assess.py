"""Answers that need both the outlook and the gate: forecasts for the sessions at work, the verdict, and shares."""

import math

from msgspec.structs import replace

from paced.core import sessions
from paced.core.gate import leases
from paced.core.gate.headroom import Headroom
from paced.core.outlook import line
from paced.core.outlook import verdict as verdicts
from paced.core.outlook.forecast import Activity, Forecast, forecast
from paced.core.outlook.line import Claim
from paced.core.outlook.policy import Policy
from paced.core.state import Account, Habit, Moment, Session
from paced.core.usage import intake, standing
from paced.core.usage.standing import Windows
from paced.core.windows import FIVE_HOUR, WindowName


def working(m: Moment, account: Account | None) -> list[Session]:
    flying = {ticket.session for ticket in m.state.flying.values()}
    own = [each for each in m.state.sessions.values() if account and each.account == account.id]
    return [each for each in own if each.id in flying or sessions.is_working(m, each)]


def activity(m: Moment, account: Account | None) -> Activity:
    own = [each for each in m.state.sessions.values() if account and each.account == account.id]
    busy = working(m, account)
    last_at = m.now if busy else max(filter(None, (each.active_at for each in own)), default=None)
    return Activity(
        working=len(busy),
        held=sum(bool(each.pause.holds) for each in own),
        governed=sum(each.route is not None and sessions.priority(m, each) != "foreground" for each in busy),
        quiet_s=None if last_at is None else max(0.0, m.now - last_at),
    )


def forecasts(
    m: Moment, account: Account | None, windows: Windows, busy: Activity
) -> dict[WindowName, Forecast]:
    habits = account.habits if account else {}
    return {
        name: forecast(window, habits.get(name) or Habit(), busy, line.fixed_pct(m, Claim(), window), m.now)
        for name, window in windows.items()
        if window.knows_reset(m.now)
    }


def verdict(
    m: Moment,
    account: Account | None,
    claim: Claim | None,
    max_age_s: float = math.inf,
    busy: Activity | None = None,
) -> verdicts.Verdict:
    """With no claim, only the table of thresholds decides. An old reading is still a floor, so any age counts."""
    windows = standing.windows(m, account, max_age_s)
    hours = {name: window for name, window in windows.items() if name == FIVE_HOUR}
    outlook = forecasts(m, account, hours, busy or activity(m, account))
    hold = Headroom(m, account or Account("")).usual_hold(claim) if claim else None
    return verdicts.decide(m, windows, outlook, hold)


def share_out(m: Moment, policy: Policy, account: Account, claim: Claim, others: list[Session]) -> Policy:
    """Cut `max_subagents` to the caller's share of the agents that still fit.

    Shares add up to what fits: what does not divide evenly goes to those who have spent least.
    """
    if not others:
        return policy
    each, extra = divmod(leases.free_agents(m, account, claim)[0], len(others) + 1)
    session = m.state.sessions.get(claim.session or "")
    own = (intake.window_pct(m, session, account), session.id) if session else (0.0, "")
    share = each + (sum((intake.window_pct(m, other, account), other.id) < own for other in others) < extra)
    return replace(policy, rules=replace(policy.rules, max_subagents=min(policy.rules.max_subagents, share)))
