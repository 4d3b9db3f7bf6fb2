"""Takes in what sessions say of their spend and their windows, and judges how new it is."""

from msgspec import Struct

from paced.core import sessions
from paced.core.effects import Changed, Spent
from paced.core.events import Checked, Load, Push, Readings, Report, Service, Tokens
from paced.core.state import Account, Mark, Moment, Session, Ticket
from paced.core.usage import accounts, levels, logins, person, pricing, rates, readings, service


class Spend(Struct, frozen=True):
    """What one event added to a session's spend."""

    usd: float = 0.0  # the growth of its running total
    load: Load = {}
    request_usd: float = 0.0  # the reported request's own cost


def spend(m: Moment, session: Session, cost_usd: float | None, is_reported: bool) -> Spend:
    """Charge the growth of a session's running total. Totals make a lost or repeated call harmless.

    With `is_reported`, a report will bring the tokens behind that growth. Otherwise the dollars stand in for them.
    """
    feed, before = session.feed, session.feed.cost_usd
    if cost_usd is None or (before is not None and cost_usd <= before):
        return Spend()
    feed.cost_usd = cost_usd
    if before is None:
        m.effects.append(Changed())
        return Spend()
    usd, account = cost_usd - before, accounts.of_session(m, session)
    feed.spent_usd, feed.active_at = feed.spent_usd + usd, m.now
    m.effects.append(Spent(m.now, account.id if account else None, session.id, usd))
    if is_reported or account is None:
        return Spend(usd)
    return Spend(
        usd, _charge(m, session, account, rates.DOLLARS, rates.from_usd(usd), usd, session.route != "mod")
    )


def _charge(
    m: Moment, session: Session, account: Account, model: str, tokens: Tokens, usd: float, is_request: bool
) -> Load:
    feed, load, key = session.feed, {model: tokens}, readings.shortest_key(account, m.now)
    pricing.charge(account, model, tokens, usd, is_request)
    person.charge(m, session, account, load)
    before = feed.window_load if feed.window_key in (0, key) else {}
    feed.window_key, feed.window_load = key, rates.combine(before, load)
    feed.load = rates.combine(feed.load, load)
    return load


def push(m: Moment, session: Session, event: Push, is_reported: bool) -> tuple[Spend, bool]:
    """Take in a status line's payload. Also returns whether it shows a response that the mod did not report."""
    feed = session.feed
    if event.context_left_pct != feed.context_left_pct:
        feed.context_left_pct = event.context_left_pct
        m.effects.append(Changed())
    if event.caller.pid is None and _rose(event.cost_usd, feed.cost_usd):  # a new process
        feed.cost_usd = feed.api_ms = feed.pushed_at = feed.pushed_usd = None
    begun_at = feed.pushed_at
    responded = begun_at is not None and (
        _rose(feed.api_ms, event.api_ms) or _rose(feed.pushed_usd, event.cost_usd)
    )
    feed.pushed_at = m.now
    feed.api_ms, feed.pushed_usd = (
        _latest(feed.api_ms, event.api_ms),
        _latest(feed.pushed_usd, event.cost_usd),
    )

    current = _current(m, event.readings)
    news = _unheard(session, current)
    if event.fresh:
        news, begun_at = current, m.now
    elif session.route == "mod":
        # The mod reports each response with its true start, so this is an echo, or a title request.
        begun_at = None
    elif responded:
        news = current
    elif event.cost_usd is not None or event.api_ms is not None:
        # New figures without a response: a 429 does that. It can fill a window, but not empty one.
        news = {name: r for name, r in news.items() if r.used_pct >= feed.heard.get(name, (0.0,))[0]}
    is_own = responded and session.route != "mod"
    _note_subscription(m, session, event.has_windows or bool(current), is_own)
    account = logins.bind(m, session, news, begun_at) if news else None
    spent = spend(m, session, event.cost_usd, is_reported)
    if account:
        _merge(m, session, account, news, begun_at, Mark(account.spending.load), responded or event.fresh)
    if is_own:
        feed.active_at = m.now
    return spent, is_own


def report(m: Moment, session: Session, event: Report, ticket: Ticket | None) -> Spend:
    """Take in the end of a request that the mod saw."""
    if event.service:
        service.set_clock(m, event.service)
    tokens, news = event.tokens, _current(m, event.readings)
    if tokens is None and not event.service:  # a failure has brought new headers only if they differ
        news = _unheard(session, news)
    if event.context_left_pct is not None:
        session.feed.context_left_pct = event.context_left_pct
    _note_subscription(m, session, event.has_windows or bool(news), tokens is not None)
    begun_at: float | None = m.now - event.duration_s
    if ticket:  # granted "after" now: the clock stepped back, so the reading's age is unknown
        begun_at = ticket.granted_at if ticket.granted_at <= m.now else None
    if news:
        logins.bind(m, session, news, begun_at)
    growth_usd = spend(m, session, event.cost_usd, is_reported=True).usd
    usd = _request_usd(m, session, event, ticket, growth_usd) if tokens else 0.0
    account, load = accounts.of_session(m, session), {}
    if account:
        mark = (ticket and ticket.account == account.id and ticket.mark) or Mark(account.spending.load, 1)
        if event.service:
            _take_service(m, session, account, event.service, event.model, begun_at)
        if tokens and not (event.service and event.service.paid_by != "plan"):
            tokens = tokens if tokens.context else rates.from_usd(usd)
            load = _charge(m, session, account, event.model or rates.DOLLARS, tokens, usd, is_request=True)
            if ticket:
                levels.note_overrun(account, ticket, tokens)
                pricing.learn(account, ticket, tokens)
        _merge(m, session, account, news, begun_at, mark, tokens is not None and not event.service)
    return Spend(growth_usd, load, usd)


def checked(m: Moment, session: Session, event: Checked) -> None:
    if event.service is None:
        return
    service.set_clock(m, event.service)
    news, begun_at = _current(m, event.readings), m.now - event.duration_s
    # Served with no windows, it is on none. But that is no proof for a session that has had some.
    _note_subscription(m, session, bool(news), event.service.paid_by is not None and not session.feed.heard)
    if news:
        account = logins.bind(m, session, news, begun_at)
        service.take(m, account, event.service, None, begun_at)
        _merge(m, session, account, news, begun_at, Mark(account.spending.load), answered=False)


def _take_service(
    m: Moment, session: Session, account: Account, said: Service, model: str | None, begun_at: float | None
) -> None:
    service.take(m, account, said, model, begun_at)
    if said.paid_by:
        session.feed.paid_by, session.feed.on_credits = said.paid_by, said.paid_by in ("credits", "fast")


def _request_usd(
    m: Moment, session: Session, event: Report, ticket: Ticket | None, growth_usd: float
) -> float:
    """One request's own cost. Parallel requests land in one total, so then its tokens are priced instead."""
    model, cost_usd = event.model or "", session.feed.cost_usd
    alone = ticket is not None and ticket.alone_at_grant == session.pause.grants
    if ticket and alone and ticket.session_usd is not None and cost_usd is not None:
        usd = cost_usd - ticket.session_usd
        if usd > 0 and event.list_tokens > 0:
            pricing.learn_price(m, model, usd / event.list_tokens)
        return usd
    return event.list_tokens * m.state.prices.get(model, 0.0) or growth_usd


def _merge(
    m: Moment,
    session: Session,
    account: Account,
    news: Readings,
    begun_at: float | None,
    mark: Mark,
    answered: bool,
) -> None:
    feed = session.feed
    if news and answered and begun_at is not None:
        # No headers say who paid, but it was served although the window was already known to be full.
        feed.on_credits = any(
            reading.used_pct >= 100 and feed.heard.get(name, (0.0,))[0] >= 100
            for name, reading in news.items()
        )
    for name, reading in news.items():
        feed.heard[name] = (reading.used_pct, reading.resets_at)
        readings.merge(m, account, session, name, reading, begun_at, mark)
        m.effects.append(Changed())
    feed.read_at = m.now if news and begun_at is not None else feed.read_at
    feed.window_key = feed.window_key or readings.shortest_key(account, m.now)


def window_pct(m: Moment, session: Session, account: Account) -> float:
    """An estimate of a session's part of the account's shortest window."""
    window = readings.shortest(account, m.now)
    if window is None or window.key != session.feed.window_key:
        return 0.0
    return rates.points(account.rates, window.name, session.feed.window_load)


def _note_subscription(m: Moment, session: Session, has_windows: bool, responded: bool) -> None:
    if (has_windows or responded) and session.feed.subscription != has_windows:
        session.feed.subscription = has_windows
        m.effects.append(Changed())
        if not has_windows:
            session.feed.heard = {}
            sessions.put_on(session, None)


def _current(m: Moment, found: Readings) -> Readings:
    return {
        name: each
        for name, each in service.by_our_clock(m, found).items()
        if readings.is_current(name, each, m.now)
    }


def _unheard(session: Session, found: Readings) -> Readings:
    return {name: r for name, r in found.items() if session.feed.heard.get(name) != (r.used_pct, r.resets_at)}


def _rose(before: float | None, after: float | None) -> bool:
    return before is not None and after is not None and after > before


def _latest(before: float | None, after: float | None) -> float | None:
    return after if before is None or _rose(before, after) else before
