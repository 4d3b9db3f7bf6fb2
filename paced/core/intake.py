"""Takes in what sessions say of their spend and their windows, and judges how new it is."""

from paced.core import accounts, budgets, ledger, readings, sessions
from paced.core.effects import Spent
from paced.core.events import Push, Readings, Report
from paced.core.state import Moment, Session, Ticket
from paced.core.window import FIVE_HOUR

MAX_WIDTH = 10_000


def spend(m: Moment, session: Session, cost_usd: float | None) -> float:
    """Charge the growth of a session's running total. Totals make a lost or repeated call harmless."""
    before = session.cost_usd
    if cost_usd is None or (before is not None and cost_usd <= before):
        return 0.0
    session.cost_usd, m.changed = cost_usd, True
    if before is None:
        return 0.0
    usd = cost_usd - before
    account = accounts.find(m, session.caller) if sessions.is_subscribed(session) else None
    if account:
        account.spent_usd += usd
        key = readings.five_hour_key(account, m.now)
        if session.window_key not in (0, key):
            session.window_usd = 0.0
        session.window_key = key
        session.window_usd += usd
    session.spent_usd += usd
    session.active_at = m.now
    budgets.charge(m, session, account, usd)
    m.effects.append(Spent(m.now, account.id if account else None, session.id, usd))
    return usd


def push(m: Moment, event: Push) -> bool:
    """Take in a status line's payload. Returns whether it held anything new."""
    session = sessions.touch(m, event.caller)
    if event.context_left_pct != session.context_left_pct:
        session.context_left_pct, m.changed = event.context_left_pct, True
    if (
        event.caller.pid is None
        and (event.cost_usd or 0) < (session.cost_usd or 0)
        and event.cost_usd is not None
    ):
        session.cost_usd = session.api_ms = session.pushed_at = session.pushed_usd = None  # a new process
    previous_at = session.pushed_at
    responded = previous_at is not None and (
        _rose(session.api_ms, event.api_ms) or _rose(session.pushed_usd, event.cost_usd)
    )
    session.pushed_at = m.now
    session.api_ms = _latest(session.api_ms, event.api_ms)
    session.pushed_usd = _latest(session.pushed_usd, event.cost_usd)

    current = _current(m, event.readings)
    news = {name: r for name, r in current.items() if session.heard.get(name) != (r.used_pct, r.resets_at)}
    begun_at = previous_at
    if event.fresh:
        news, begun_at = current, m.now
    elif session.route == "mod":
        # The mod reports each response with its true start, so this is an echo, or a title request.
        begun_at = None
    elif responded:
        news = current
    elif event.cost_usd is not None or event.api_ms is not None:
        # New figures without a response: a 429 does that. It can fill a window, but not empty one.
        news = {name: r for name, r in news.items() if r.used_pct >= session.heard.get(name, (0.0,))[0]}
    if responded or event.has_windows or current:
        _note_subscription(
            m, session, event.has_windows or bool(current), responded and session.route != "mod"
        )
    _take(m, session, news, begun_at, event.cost_usd, None, responded or event.fresh)
    if responded and session.route != "mod":
        session.active_at, m.changed = m.now, True
        # A push can come after the hook that stopped the reply's tool, so it lifts only the provider's stop.
        if session.stop and session.stop.reason in ("limit", "retry"):
            session.stop = None
    return bool(news) or responded


def report(m: Moment, session: Session, event: Report, ticket: Ticket | None) -> None:
    """Take in the end of a request that the mod saw."""
    answered = event.tokens is not None
    current = _current(m, event.readings)
    if not answered:  # a failure brings new headers only if they differ
        current = {n: r for n, r in current.items() if session.heard.get(n) != (r.used_pct, r.resets_at)}
    if event.context_left_pct is not None:
        session.context_left_pct = event.context_left_pct
    _note_subscription(m, session, event.has_windows or bool(current), answered)
    begun_at: float | None = m.now - event.duration_s
    if ticket:  # granted "after" now: the clock stepped back, so the reading's age is unknown
        begun_at = ticket.granted_at if ticket.granted_at <= m.now else None
    usd = _take(m, session, current, begun_at, event.cost_usd, ticket, answered)
    account = accounts.find(m, session.caller) if sessions.is_subscribed(session) else None
    if account and current:
        account.width = min(account.width + 1, MAX_WIDTH)
    agent = sessions.agent(session, event.agent)
    if event.tokens is None:
        return
    usd = _request_usd(m, session, event, ticket, usd)
    warm_usd = max(0.0, usd - ticket.cold_usd) if ticket else usd
    agent.spent_usd += usd
    agent.last_usd, agent.last_at, agent.context_tokens = warm_usd, m.now, event.tokens.context
    budgets.count_request(m, session, ticket, usd, event.tokens)
    if account and warm_usd > 0:
        account.model = event.model or account.model
        ledger.count(account.requests, warm_usd)


def _request_usd(
    m: Moment, session: Session, event: Report, ticket: Ticket | None, growth_usd: float
) -> float:
    """One request's own cost. Parallel requests land in one total, so then its tokens are priced instead."""
    assert event.tokens is not None
    model, weight = event.model or "", event.tokens.weight
    alone = ticket is not None and ticket.alone_at_grant == session.grants
    if ticket and alone and ticket.session_usd is not None and session.cost_usd is not None:
        usd = session.cost_usd - ticket.session_usd
        if usd > 0 and weight > 0:
            ledger.learn_price(m, model, usd / weight)
        return usd
    return weight * m.state.prices[model] if model in m.state.prices else growth_usd


def _take(
    m: Moment,
    session: Session,
    news: Readings,
    begun_at: float | None,
    cost_usd: float | None,
    ticket: Ticket | None,
    answered: bool,
) -> float:
    if not news:
        return spend(m, session, cost_usd)
    account = accounts.bind(m, session, news, fresh=begun_at is not None)
    usd = spend(m, session, cost_usd)
    begun_usd = account.spent_usd
    if ticket and ticket.account == account.id:
        begun_usd = ticket.account_usd
    elif session.route == "mod":
        begun_usd -= max(usd, account.requests.mean)
    if answered and begun_at is not None:
        # Served although the window was already known to be full when the request began.
        session.on_credits = any(
            reading.used_pct >= 100 and session.heard.get(name, (0.0,))[0] >= 100
            for name, reading in news.items()
        )
    for name, reading in news.items():
        session.heard[name] = (reading.used_pct, reading.resets_at)
        readings.merge(m, account, session, name, reading, begun_at, begun_usd)
    if FIVE_HOUR in news and not session.window_key:
        session.window_key = readings.five_hour_key(account, m.now)
    m.changed = True
    return usd


def _note_subscription(m: Moment, session: Session, has_windows: bool, responded: bool) -> None:
    if (has_windows or responded) and session.subscription != has_windows:
        session.subscription, m.changed = has_windows, True
        if not has_windows:
            session.account = None
            session.heard = {}


def _current(m: Moment, found: Readings) -> Readings:
    return {name: reading for name, reading in found.items() if readings.is_current(name, reading, m.now)}


def _rose(before: float | None, after: float | None) -> bool:
    return before is not None and after is not None and after > before


def _latest(before: float | None, after: float | None) -> float | None:
    return after if before is None or _rose(before, after) else before
