"""The state, as the methods show it."""

import math
from collections import Counter

from paced.claude import payloads
from paced.core import accounts, budgets, ledger, meter, policy, readings, sessions, usage, verdict
from paced.core.forecast import Forecast
from paced.core.meter import BudgetReading
from paced.core.state import Account, Moment, Session
from paced.core.window import FIVE_HOUR, LENGTH_S, SEVEN_DAY, WindowName
from paced.shapes import AccountView, BudgetView, HoldView, Rates, SessionView, WindowView, WindowViews
from paced.words import budget as budget_text
from paced.words.notices import Speaker, resume_command
from paced.words.text import printable


def windows(
    m: Moment, live: usage.Windows, forecasts: dict[WindowName, Forecast], max_age_s: float
) -> WindowViews:
    views = {}
    for name in (name for name in LENGTH_S if name in live):
        window, age_s = live[name], max(0.0, m.now - live[name].seen_at)
        left_pct, stale = round(100 - window.used_pct, 4), age_s > max_age_s
        views[name] = WindowView(
            window.used_pct, left_pct, window.resets_at, round(age_s, 1), stale, forecasts.get(name)
        )
    return views


def account(m: Moment, found: Account | None) -> AccountView:
    busy, live = usage.activity(m, found), usage.live(m, usage.standing(m, found))
    forecasts = usage.forecasts(m, found, live, busy)
    leases = [each for each in m.state.leases.values() if found and each.account == found.id]
    return AccountView(
        id=found.id if found else "monitor",
        verdict=verdict.decide(m, usage.standing(m, found, math.inf), forecasts.get(FIVE_HOUR)).verdict,
        mode=policy.decide(m, live, None, "medium", usage.MAX_AGE_S).mode,
        windows=windows(m, live, forecasts, usage.MAX_AGE_S),
        rates=_rates(m, found) if found else Rates(),
        working=busy.working,
        held=busy.held,
        leased_agents=sum(each.agents for each in leases if m.now < each.expires_at),
    )


def all_accounts(m: Moment) -> list[AccountView]:
    """Those with a window that has not ended, the most recently active first."""
    found = sorted(m.state.accounts.values(), key=lambda each: -each.active_at)
    views = [account(m, each) for each in found if usage.live(m, each.windows)]
    return views or [view for view in [account(m, None)] if view.windows]


def _rates(m: Moment, found: Account) -> Rates:
    five_hour, week = (
        ledger.pct_per_usd(found, name) if ledger.is_learned(found, name) else None
        for name in (FIVE_HOUR, SEVEN_DAY)
    )
    model = found.model or ""
    price = m.state.prices.get(model)
    cached = price and price * payloads.cache_read_weight(model)
    return Rates(five_hour, week, price, found.requests.mean or None, cached)


def budget(reading: BudgetReading) -> BudgetView:
    return BudgetView(
        spec=budget_text.name(reading.spec),
        pool=budget_text.pool(reading.key),
        unit="usd" if reading.spec.window is None else "pct",
        limit=reading.limit,
        spent=round(reading.spent, 6),
        spent_usd=round(reading.spent_usd, 6),
        left=None if reading.left is None else round(reading.left, 6),
        tier=reading.tier,
        stopped=reading.stopped,
        text=f"spent {budget_text.spend(reading)}; {budget_text.left(reading)}",
    )


def pools(m: Moment) -> list[BudgetView]:
    return [budget(meter.read(m, key)) for key in m.state.budgets if key.startswith(budgets.POOL)]


def all_sessions(m: Moment, speaker: Speaker, labels: dict[str, str]) -> list[SessionView]:
    flying = Counter(ticket.session for ticket in m.state.flying.values())
    waiting = Counter(ticket.session for ticket in m.state.waiting.values())
    return [
        _session(m, speaker, each, labels.get(each.id), flying[each.id], waiting[each.id])
        for each in m.state.sessions.values()
        if each.stop or not m.older(each.seen_at, sessions.PRESENT_S)
        if each.stop or not each.ended or each.caller.terms.run
    ]


def _session(
    m: Moment, speaker: Speaker, session: Session, label: str | None, flying: int, waiting: int
) -> SessionView:
    found = accounts.find(m, session.caller) if sessions.is_subscribed(session) else None
    spent_pct = None
    if found and ledger.is_learned(found, FIVE_HOUR):
        current = session.window_key == readings.five_hour_key(found, m.now)
        spent_pct = round(current * session.window_usd * ledger.pct_per_usd(found, FIVE_HOUR), 1)
    hold, reading = session.stop or session.hold, meter.tightest(m, session)
    view = SessionView(
        id=session.id,
        label=label and printable(label),
        account=found.id if found else None,
        priority=sessions.priority(m, session),
        state="working" if flying or sessions.is_working(m, session) else "idle",
        spent_usd=round(session.spent_usd, 6),
        spent_pct=spent_pct,
        in_flight=flying,
        waiting=waiting,
        hold=HoldView(hold.reason, hold.window, hold.until_at, speaker.why_and_cure(session, hold))
        if hold
        else None,
        held_at=session.stopped_at if session.stop else session.held_at,
        budget=budget(reading) if reading else None,
        subscription=sessions.is_subscribed(session),
        metered=sessions.is_metered(session),
        on_credits=session.on_credits,
        route=session.route,
        headless=session.caller.headless,
        pid=session.caller.pid,
        run=session.caller.terms.run,
        seen_at=session.seen_at,
        pool=session.caller.terms.pool,
        reserve_pct=session.caller.terms.reserve_pct,
        resume=resume_command(session) if session.stop else None,
    )
    if hold:
        view.state = "stopped" if session.stop else "held"
    elif session.ended:
        view.state = "ended"
    elif sessions.is_held_by_hand(m, session):
        view.state, view.hold = "held", HoldView("manual", None, None, "`paced hold` was run")
    elif waiting and not flying:
        view.state = "queued"
    return view
