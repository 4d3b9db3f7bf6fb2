"""The state, as the methods show it."""

from collections import Counter
from collections.abc import Mapping

from paced.api import planning
from paced.claude import payloads
from paced.core import assess, presence, sessions
from paced.core.gate import headroom, meter, runs
from paced.core.gate.meter import BudgetReading
from paced.core.outlook import policy
from paced.core.outlook.forecast import Forecast
from paced.core.outlook.line import Claim
from paced.core.state import POOL, Account, Hold, Moment, Session
from paced.core.usage import accounts, intake, pricing, rates, service, standing
from paced.core.windows import FIVE_HOUR, LENGTH_S, SEVEN_DAY, WindowName
from paced.shapes import (
    AccountView,
    BudgetView,
    CreditsView,
    HoldView,
    RatesView,
    SessionView,
    WindowView,
    WindowViews,
)
from paced.words import budget as budget_text
from paced.words import verdict as verdict_text
from paced.words.notices import Speaker, allow_command, resume_command, way_out_by_shell
from paced.words.text import printable


def windows(
    m: Moment, live: standing.Windows, forecasts: dict[WindowName, Forecast], max_age_s: float
) -> WindowViews:
    views = {}
    for name in (name for name in LENGTH_S if name in live):
        window, age_s = live[name], max(0.0, m.now - live[name].seen_at)
        left_pct, stale = round(100 - window.used_pct, 4), age_s > max_age_s
        views[name] = WindowView(
            window.used_pct, left_pct, window.resets_at, round(age_s, 1), stale, forecasts.get(name)
        )
    return views


def account(m: Moment, found: Account | None, env: Mapping[str, str]) -> AccountView:
    busy, live = assess.activity(m, found), standing.live(m, standing.windows(m, found))
    forecasts = assess.forecasts(m, found, live, busy)
    known = found or Account("")
    verdict, weeks_left = (
        assess.verdict(m, found, Claim(), busy=busy),
        assess.weeks_left(m, known, live, None),
    )
    hold = verdict.hold
    return AccountView(
        id=found.id if found else "monitor",
        verdict=verdict.verdict,
        mode=policy.decide(m, live, None, "medium", standing.MAX_AGE_S, weeks_left).mode,
        windows=windows(m, live, forecasts, standing.MAX_AGE_S),
        rates=_rates(m, found) if found else RatesView(),
        working=busy.working,
        name=found.label if found else None,
        held=busy.held,
        leased_agents=sum(each.agents for each in headroom.leases(m, found)) if found else 0,
        cause=verdict_text.cause(verdict),
        is_for_agents=verdict.hold_decides,
        is_ahead=verdict.week is not None and verdict.week.cause == "ahead",
        hold=of_hold(m, found, hold, Speaker(m, env).why(hold)) if hold else None,
        credits=_credits(m, known),
        weeks={
            name: planning.view(m, known, each, env.get("TZ"))
            for name, each in planning.weeks(m, found).items()
        },
    )


def of_hold(m: Moment, found: Account | None, hold: Hold, why: str) -> HoldView:
    return HoldView(hold.reason, hold.window, hold.until_at, why, allow=allow_command(m, found, hold))


def all_accounts(m: Moment, env: Mapping[str, str] = {}) -> list[AccountView]:
    """Those with a window that has not ended, or that credits have paid for, the most recently active first."""
    found = sorted(m.state.accounts.values(), key=lambda each: -each.active_at)
    views = [account(m, each, env) for each in found if standing.live(m, each.windows) or _credits(m, each)]
    return views or [view for view in [account(m, None, env)] if view.windows]


def _credits(m: Moment, found: Account) -> CreditsView | None:
    paid = service.paid_lately(m, found)
    return CreditsView(round(paid.usd, 6), round(paid.background_usd, 6), paid.since_at) if paid else None


def _rates(m: Moment, found: Account) -> RatesView:
    five_hour, week = (
        pricing.pct_per_usd(found, name) if pricing.is_learned(found, name) else None
        for name in (FIVE_HOUR, SEVEN_DAY)
    )
    model = found.spending.model or ""
    price = m.state.prices.get(model)
    cached = price and price * payloads.cache_read_weight(model)
    return RatesView(five_hour, week, price, found.spending.requests.usd or None, cached)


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
    return [budget(meter.read(m, key)) for key in m.state.budgets if key.startswith(POOL)]


def all_sessions(m: Moment, speaker: Speaker, labels: dict[str, str]) -> list[SessionView]:
    flying = Counter(ticket.session for ticket in m.state.flying.values())
    waiting = Counter(ticket.session for ticket in m.state.waiting.values())
    return [
        _session(m, speaker, each, labels.get(each.id), flying[each.id], waiting[each.id])
        for each in sessions.worth_listing(m)
    ]


def _hold(speaker: Speaker, session: Session, hold: Hold) -> HoldView:
    way_out = (
        None if session.stop and hold.short_of != "credits" else way_out_by_shell(speaker.m, session, hold)
    )
    allow = allow_command(speaker.m, accounts.of_session(speaker.m, session), hold)
    why, pool = speaker.why_and_cure(session, hold), budget_text.pool(hold.budget or "")
    return HoldView(
        hold.reason, hold.window, hold.until_at, why, way_out, runs.waits_for_reset(hold), pool, allow
    )


def _session(
    m: Moment, speaker: Speaker, session: Session, label: str | None, flying: int, waiting: int
) -> SessionView:
    found, spent_pct = accounts.of_session(m, session), None
    if found and pricing.is_learned(found, accounts.shortest_name(found, m.now)):
        spent_pct = round(intake.window_pct(m, session, found), 1)
    spent_pts = (
        {name: round(rates.points(found.rates, name, session.feed.load), 3) for name in found.windows}
        if found
        else {}
    )
    hold, reading = session.stop or session.hold, meter.tightest(m, session)
    if not hold and sessions.is_open(session) and sessions.is_held_by_hand(m, session):
        hold = Hold("manual")
    view = SessionView(
        id=session.id,
        label=label and printable(label),
        account=found.id if found else None,
        priority=sessions.priority(m, session),
        state="working" if flying or sessions.is_working(m, session) else "idle",
        spent_usd=round(session.feed.spent_usd, 6),
        spent_pct=spent_pct,
        spent_pts=spent_pts,
        in_flight=flying,
        waiting=waiting,
        hold=_hold(speaker, session, hold) if hold else None,
        held_at=session.pause.stopped_at if session.stop else session.pause.held_at,
        budget=budget(reading) if reading else None,
        subscription=sessions.is_subscribed(session),
        metered=sessions.brings_readings(session),
        on_credits=session.feed.on_credits,
        route=session.route,
        headless=session.caller.headless,
        pid=session.caller.pid,
        run=session.caller.terms.run,
        seen_at=session.seen_at,
        pool=session.caller.terms.pool,
        reserve_pct=session.caller.terms.reserve_pct,
        resume=resume_command(m, session) if session.stop else None,
        account_name=found.label if found else None,
        paid_by=session.feed.paid_by,
        is_yours=not presence.is_agents(m, session),
        credits_usd=round(session.feed.credits_usd, 6),
        sees_headers="headers" in session.caller.traits
        if session.caller.traits and session.feed.heard
        else None,
    )
    if hold:
        view.state = "stopped" if session.stop else "held"
    elif not sessions.is_open(session):
        view.state = "ended"
    elif waiting and not flying:
        view.state = "queued"
    return view
