"""Takes in what sessions say of their spend and their windows, and judges how new it is."""

from msgspec import Struct

from paced.core import sessions
from paced.core.config import RESERVE_PCT
from paced.core.effects import Billed, Changed, Spent
from paced.core.events import Checked, Load, Payer, Push, Readings, Report, Service, Tokens
from paced.core.state import Account, Moment, Session, SpendSoFar, Ticket
from paced.core.usage import (
    accounts,
    clock,
    logins,
    person,
    points,
    pricing,
    rates,
    readings,
    service,
    standing,
)
from paced.core.windows import KINDS, MODEL_WEEKLY


class Added(Struct, frozen=True):
    """What one event added to a session's spend."""

    usd: float = 0.0  # the growth of its running total
    load: Load = {}
    request_usd: float = 0.0  # the reported request's own cost


def spend(m: Moment, session: Session, cost_usd: float | None, is_reported: bool) -> Added:
    """Charge the growth of a session's running total. Totals make a lost or repeated call harmless.

    With `is_reported`, a report will bring the tokens behind that growth. Otherwise the dollars stand in for them.
    """
    feed, before = session.feed, session.feed.cost_usd
    if cost_usd is None or (before is not None and cost_usd <= before):
        return Added()
    feed.cost_usd = cost_usd
    if before is None:
        m.effects.append(Changed())
        return Added()
    usd, account = cost_usd - before, accounts.of_session(m, session)
    feed.spent_usd, feed.active_at = feed.spent_usd + usd, m.now
    m.effects.append(Spent(m.now, account.id if account else None, session.id, usd))
    if is_reported or account is None:
        return Added(usd)
    if service.is_billed(session):
        _count_paid(m, session, account, usd)
        return Added(usd, {rates.DOLLARS: rates.from_usd(usd)})
    return Added(
        usd, _charge(m, session, account, rates.DOLLARS, rates.from_usd(usd), usd, session.route != "mod")
    )


def _charge(
    m: Moment, session: Session, account: Account, model: str, tokens: Tokens, usd: float, is_request: bool
) -> Load:
    feed, load, key = session.feed, {model: tokens}, readings.shortest_key(account, m.now)
    pricing.charge(account, model, tokens, usd, is_request)
    points.charge(account, session, load, by_agent=person.charge(m, session, account, load))
    before = feed.window_load if feed.window_key in (0, key) else {}
    feed.window_key, feed.window_load = key, rates.combine(before, load)
    feed.load = rates.combine(feed.load, load)
    return load


def assume_request(m: Moment, session: Session, account: Account) -> Load:
    """A headless run without the mod never says what it spends, so each of its requests counts as a usual one."""
    load = account.spending.requests.load or {rates.DOLLARS: pricing.FIRST_WORK}
    for model, tokens in load.items():
        _charge(m, session, account, model, tokens, 0.0, is_request=False)
    return load


def push(m: Moment, session: Session, event: Push, is_reported: bool) -> tuple[Added, bool]:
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

    current, skew_s = clock.convert(m, session, event.readings, None)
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
    has_windows = event.has_windows or bool(current)
    guessed = _guess_service(m, session, None) if is_own and not has_windows else None
    _note_subscription(m, session, has_windows, is_own, guessed)
    account = _bind(m, session, news, begun_at, skew_s)
    if guessed:
        _take_service(m, session, guessed, None, m.now)
    spent = spend(m, session, event.cost_usd, is_reported)
    if account:
        _merge(
            m, session, account, news, begun_at, SpendSoFar(account.spending.load), responded or event.fresh
        )
    if is_own:
        feed.active_at = m.now
    return spent, is_own


def report(m: Moment, session: Session, event: Report, ticket: Ticket | None) -> Added:
    """Take in the end of a request that the mod saw."""
    tokens, said, found = event.tokens, event.service, event.readings
    clock.hear_date(m, said.clock_at if said else None)
    if _is_on_a_key(session) and not event.has_windows:
        said, found = None, {}
    news, skew_s = clock.convert(m, session, found, said.clock_at if said else None)
    has_windows = event.has_windows or bool(news)
    if tokens is None and not said:  # a failure has brought new headers only if they differ
        news = _unheard(session, news)
    if tokens and not (said or has_windows):
        said = _guess_service(m, session, event.model)
    if event.context_left_pct is not None:
        session.feed.context_left_pct = event.context_left_pct
    _note_subscription(m, session, has_windows, tokens is not None, said)
    begun_at: float | None = m.now - event.duration_s
    if ticket:  # granted "after" now: the clock stepped back, so the reading's age is unknown
        begun_at = ticket.granted_at if ticket.granted_at <= m.now else None
    _bind(m, session, news, begun_at, skew_s)
    growth_usd = spend(m, session, event.cost_usd, is_reported=True).usd
    usd = _request_usd(m, session, event, ticket, growth_usd) if tokens else 0.0
    if not sessions.is_subscribed(session) or not (said or accounts.find(m, session.caller)):
        return Added(growth_usd, {}, usd)
    account, load, model = accounts.ensure(m, session.caller), {}, event.model or rates.DOLLARS
    paid_by = said.paid_by if said else None
    before = ticket.spend_before if ticket and ticket.account == account.id else None
    before = before or SpendSoFar(account.spending.load, 1)
    if tokens:
        tokens = tokens if tokens.context else rates.from_usd(usd)
        load = {model: tokens}
    if tokens and paid_by in (None, "plan"):
        _charge(m, session, account, model, tokens, usd, is_request=True)
        if ticket:
            pricing.learn(account, ticket, tokens)
    elif paid_by in ("credits", "fast"):
        _count_paid(m, session, account, usd)
    _merge(m, session, account, news, begun_at, before, tokens is not None and not said)
    if said and (news or paid_by != "plan"):
        _take_service(m, session, said, model, begun_at)
    return Added(growth_usd, load, usd)


def checked(m: Moment, session: Session, event: Checked) -> bool:
    """Take in the answer to a check. Returns whether it said where the session stands."""
    said = event.service
    clock.hear_date(m, said.clock_at if said else None)
    if said is None or _is_on_a_key(session):
        return False
    (news, skew_s), begun_at = (
        clock.convert(m, session, event.readings, said.clock_at),
        m.now - event.duration_s,
    )
    _note_subscription(m, session, bool(news), said.paid_by == "key", said)
    if account := _bind(m, session, news, begun_at, skew_s):
        flying = len(accounts.flying(m, account))  # the reading may show these too
        _merge(m, session, account, news, begun_at, SpendSoFar(account.spending.load, flying), answered=False)
    if not (news or said.paid_by in ("credits", "key")):
        return False
    if sessions.is_subscribed(session):
        account, feed = accounts.ensure(m, session.caller), session.feed
        feed.bills = service.take(m, account, said, service.CHECK_MODEL, begun_at, feed.bills)
    return True


def _is_on_a_key(session: Session) -> bool:
    """A gateway may pass on the headers of whatever account is behind it, so under a key they are not believed."""
    return session.caller.api_key and not session.feed.subscription


def _guess_service(m: Moment, session: Session, model: str | None) -> Service | None:
    """Where headers cannot be seen, a response that credits paid for looks like one under an API key.

    It is taken for credits if background work gets it where they are likely: on Fable, near a limit, or just
    after the folder has had windows.
    """
    account = accounts.find(m, session.caller)
    live = [each for each in account.windows.values() if each.is_live(m.now)] if account else []
    if session.caller.api_key or not live or not sessions.is_gated(m, session):
        return None
    is_recent = account is not None and not m.older(account.active_at, standing.MAX_AGE_S)
    is_near = any(each.used_pct >= 100 - RESERVE_PCT for each in live)
    by_mod = "probe" in session.caller.traits
    is_likely = session.feed.heard or (by_mod and (is_recent or is_near or KINDS[MODEL_WEEKLY].covers(model)))
    paid_by: Payer = "fast" if "fast" in session.caller.traits else "credits"
    return Service(paid_by) if is_likely else None


def _bind(
    m: Moment, session: Session, news: Readings, begun_at: float | None, skew_s: float
) -> Account | None:
    if not news:
        return None
    account = logins.bind(m, session, news, begun_at)
    clock.set_skew(account, skew_s)
    return account


def _take_service(
    m: Moment, session: Session, said: Service, model: str | None, begun_at: float | None
) -> None:
    account, feed = accounts.ensure(m, session.caller), session.feed
    model = model or account.spending.model or rates.DOLLARS
    feed.bills = service.take(m, account, said, model, begun_at or 0.0, feed.bills)
    if said.paid_by:
        feed.paid_by, feed.on_credits = said.paid_by, said.paid_by in ("credits", "fast")
    m.effects.append(Billed() if said.paid_by == "credits" else Changed())


def _count_paid(m: Moment, session: Session, account: Account, usd: float) -> None:
    session.feed.credits_usd += usd
    service.count_paid(m, account, usd, not sessions.may_be_billed(m, session))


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
    before: SpendSoFar,
    answered: bool,
) -> None:
    feed = session.feed
    if news and answered and begun_at is not None:
        # No headers say who paid, but it may have been served although the window was known to be full.
        feed.paid_by = None
        feed.on_credits = any(
            reading.used_pct >= 100 and feed.heard.get(name, (0.0,))[0] >= 100
            for name, reading in news.items()
        )
    for name, reading in news.items():
        feed.heard[name] = (reading.used_pct, reading.resets_at)
        readings.merge(m, account, session, name, reading, begun_at, before)
        m.effects.append(Changed())
    feed.read_at = m.now if news and begun_at is not None else feed.read_at
    feed.window_key = feed.window_key or readings.shortest_key(account, m.now)


def window_pct(m: Moment, session: Session, account: Account) -> float:
    """An estimate of a session's part of the account's shortest window."""
    window = readings.shortest(account, m.now)
    if window is None or window.key != session.feed.window_key:
        return 0.0
    return rates.points(account.rates, window.name, session.feed.window_load)


def _note_subscription(
    m: Moment, session: Session, has_windows: bool, was_served: bool, said: Service | None
) -> None:
    """Windows and credits show a subscription. A response with neither shows an API key, unless its headers were
    seen to say nothing at all, which the service does now and then."""
    is_subscribed = has_windows or (said is not None and said.paid_by not in (None, "key"))
    if not is_subscribed:
        account = accounts.find(m, session.caller)
        is_silent = said is not None and said.paid_by is None
        if not was_served or (
            is_silent and account and any(w.is_live(m.now) for w in account.windows.values())
        ):
            return
    if session.feed.subscription != is_subscribed:
        session.feed.subscription = is_subscribed
        m.effects.append(Changed())
        if not is_subscribed:
            session.feed.heard, session.feed.on_credits = {}, False
            sessions.put_on(session, None)


def _unheard(session: Session, found: Readings) -> Readings:
    return {name: r for name, r in found.items() if session.feed.heard.get(name) != (r.used_pct, r.resets_at)}


def _rose(before: float | None, after: float | None) -> bool:
    return before is not None and after is not None and after > before


def _latest(before: float | None, after: float | None) -> float | None:
    return after if before is None or _rose(before, after) else before
