"""Nobody is held on a guess: a session first sends a check, a tiny request whose headers say where it stands."""

from paced.core.gate import rules
from paced.core.gate.headroom import Headroom
from paced.core.gate.holds import REASONS
from paced.core.gate.rules import View
from paced.core.state import Account, Checks, Hold, Moment, Session, Ticket
from paced.core.usage import accounts, levels, rates
from paced.core.usage.readings import WELL_BELOW_PCT

FRESH_S = 60.0
PATIENCE_S = 15.0  # for a check's answer
EVERY_S, LONG_HOLD_S, LONG_EVERY_S = 540.0, 5 * 3600.0, 3600.0  # a poll may come a minute later
AFTER_REFUSAL_S = 5.0


def can_check(m: Moment, session: Session) -> bool:
    return m.config.check and "check" in session.caller.traits


def is_pending(m: Moment, session: Session) -> bool:
    return session.checks.answered_at is None and not m.older(session.checks.asked_at, PATIENCE_S)


def is_due(ticket: Ticket, view: View, hold: Hold | None) -> bool:
    m, session = view.m, view.session
    can_be_held = view.is_gated or view.agent.refusals
    if (
        not (view.headroom and can_be_held and can_check(m, session))
        or session.stop
        or is_pending(m, session)
    ):
        return False
    account = view.headroom.account
    if hold is None or hold is rules.BLIND:
        is_unsure = hold is not None or _may_bill(m, account) or _may_be_on_another(ticket, view, account)
        return is_unsure and not _has_just_asked(m, session, account) and _is_turn(m, account, hold)
    if not REASONS[hold.reason].ends_with_time:
        return False
    if (
        not session.hold
        and not _is_own(m, session, account, hold)
        and not _has_just_asked(m, session, account)
    ):
        return True
    return _is_turn(m, account, hold) and _is_in_doubt(view, account, hold)


def _has_just_asked(m: Moment, session: Session, account: Account) -> bool:
    asked_at = session.checks.asked_at
    return not m.older(asked_at, FRESH_S) and (asked_at or 0.0) >= account.former_at


def _is_turn(m: Moment, account: Account, hold: Hold | None) -> bool:
    """One check at a time serves a whole account."""
    return hold is None or m.older(account.checked_at, PATIENCE_S) or account.checked_at <= account.active_at


def _is_own(m: Moment, session: Session, account: Account, hold: Hold) -> bool:
    heard = session.feed.heard.get(hold.window or "")
    is_alike = heard is None or (hold.used_pct or 0.0) - heard[0] <= WELL_BELOW_PCT
    return session.account == account.id and not m.older(session.feed.read_at, FRESH_S) and is_alike


def _may_bill(m: Moment, account: Account) -> bool:
    """Use elsewhere may have filled a window since the last reading, and then credits would pay."""
    return account.has_credits and not m.config.spend_credits and m.older(account.active_at, EVERY_S)


def _may_be_on_another(ticket: Ticket, view: View, account: Account) -> bool:
    """Whether a session that would be let go may really be on a login that has no room."""
    m, session = view.m, view.session
    if account.former and (session.feed.read_at or 0.0) < account.former_at:
        return any(each.is_live(m.now) for each in account.former.values())
    if session.account:
        return False
    others = [each for each in accounts.candidates(m, session.caller) if each is not account]
    parked = any(each.is_live(m.now) for each in account.former.values())
    return parked or any(Headroom(m, each).usual_hold(view.claim, ticket.model) for each in others)


def _is_in_doubt(view: View, account: Account, hold: Hold) -> bool:
    m, name = view.m, hold.window or ""
    window, rejection = account.windows.get(name), account.rejections.get(name)
    is_new = account.checked_at <= account.active_at
    if window and window.doubts and is_new and not window.kind.models:
        return True
    if rejection and window and window.used_pct < 100 and account.checked_at < rejection.at:
        return m.older(rejection.at, AFTER_REFUSAL_S * view.agent.refusals**3)
    if view.headroom and not view.headroom.flying and window and not window.kind.models:
        unshown_pct = rates.points(account.rates, name, levels.unshown(account, name))
        if unshown_pct >= 1 and is_new:
            return True
    every_s = LONG_EVERY_S if m.older(view.session.pause.held_at or m.now, LONG_HOLD_S) else EVERY_S
    return m.older(account.active_at, every_s) and m.older(account.checked_at, every_s)


def ask(m: Moment, session: Session, account: Account) -> None:
    session.checks, account.checked_at = Checks(asked_at=m.now), m.now


def answered(m: Moment, session: Session) -> None:
    session.checks.answered_at = m.now
