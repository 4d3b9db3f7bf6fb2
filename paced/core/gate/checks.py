"""Nobody is held on a guess: a session first sends a check, a tiny request whose headers say where it stands.

A check is a request like any other, so none is sent that credits are expected to pay for.
"""

from paced.core.gate.headroom import Headroom
from paced.core.gate.holds import REASONS
from paced.core.gate.view import View
from paced.core.state import Account, Checks, Hold, Moment, Session
from paced.core.usage import accounts, clock, levels, rates, service, standing
from paced.core.usage.readings import WELL_BELOW_PCT
from paced.core.windows import SHARED_WINDOWS

FRESH_S = 60.0
PATIENCE_S = 15.0  # for a check's answer
EVERY_S, LONG_HOLD_S, LONG_EVERY_S = 540.0, 5 * 3600.0, 3600.0  # a poll may come a minute later
AFTER_REFUSAL_S = 5.0


def can_check(m: Moment, session: Session) -> bool:
    return m.config.check and "check" in session.caller.traits


def is_pending(m: Moment, checks: Checks) -> bool:
    return checks.answered_at is None and not m.older(checks.asked_at, PATIENCE_S)


def has_failed(m: Moment, checks: Checks) -> bool:
    """Whether the last check brought an error, nothing of the account, or no answer at all."""
    is_unanswered = checks.asked_at is not None and checks.answered_at is None and not is_pending(m, checks)
    return checks.has_failed or is_unanswered


def can_tell(view: View) -> bool:
    """Whether a check is yet to show if it is Fable alone that credits pay for. One is sent after each such bill."""
    assert view.headroom
    m, account = view.m, view.headroom.account
    if (billed_at := service.only_fable_billed_at(m, account)) is None:
        return False
    is_unasked = (account.checks.asked_at or 0.0) < billed_at
    return is_pending(m, account.checks) or (is_unasked and can_check(m, view.session))


def must_precede(view: View) -> bool:
    """Whether a request that the rules would let go must wait for a check."""
    m, session = view.m, view.session
    if not (view.headroom and view.is_gated and can_check(m, session)):
        return False
    account = view.headroom.account
    # Use elsewhere may have filled a window since the last reading, and then credits would pay.
    may_bill = (
        account.billing.has_credits and not m.config.spend_credits and m.older(account.active_at, EVERY_S)
    )
    is_unsure = (
        may_bill or (clock.has_leapt(m) and bool(account.windows)) or _may_be_on_another(view, account)
    )
    return is_unsure and session.feed.paid_by != "fast" and not _has_just_asked(m, session, account)


def is_due(view: View, hold: Hold) -> bool:
    """Whether the session of a request that waits is to send a check now."""
    m, session = view.m, view.session
    if not (view.headroom and can_check(m, session)) or session.stop or is_pending(m, session.checks):
        return False
    account = view.headroom.account
    is_free = not is_pending(m, account.checks)  # one check at a time serves a whole account
    if hold.is_turn:
        is_needed = hold.short_of == "reading" and not _has_just_asked(m, session, account)
        return is_free and (is_needed or hold.short_of == "check")
    if not (REASONS[hold.reason].ends_with_time and (view.is_gated or view.agent.refusals)):
        return False
    is_new = not (session.hold or _is_own(m, session, account, hold) or _has_just_asked(m, session, account))
    if hold.short_of == "credits" and _would_be_billed(m, session, account):
        return is_new and not session.account and len(accounts.candidates(m, session.caller)) > 1
    return is_new or (is_free and _is_in_doubt(view, account, hold))


def _would_be_billed(m: Moment, session: Session, account: Account) -> bool:
    shared = [
        each for name, each in account.windows.items() if name in SHARED_WINDOWS and each.is_live(m.now)
    ]
    is_full = standing.rejected_until(m, account) or any(each.used_pct >= 100 for each in shared)
    has_own = any(each.is_repeat and service.stands(m, each) for each in session.feed.bills.values())
    return bool(is_full or has_own or service.unexplained(m, account))


def _has_just_asked(m: Moment, session: Session, account: Account) -> bool:
    asked_at = session.checks.asked_at
    return not m.older(asked_at, FRESH_S) and (asked_at or 0.0) >= account.former.at


def _is_own(m: Moment, session: Session, account: Account, hold: Hold) -> bool:
    """Whether the hold rests on a fresh reading of the session's own."""
    heard = session.feed.heard.get(hold.window or "")
    is_alike = heard is None or (hold.used_pct or 0.0) - heard[0] <= WELL_BELOW_PCT
    return session.account == account.id and not m.older(session.feed.read_at, FRESH_S) and is_alike


def _may_be_on_another(view: View, account: Account) -> bool:
    """Whether a session that would be let go may really be on a login that has no room."""
    m, session, former = view.m, view.session, account.former
    has_former = any(each.is_live(m.now) for each in former.windows.values())
    if session.account or has_former:
        return has_former and (not session.account or (session.feed.read_at or 0.0) < former.at)
    others = [each for each in accounts.candidates(m, session.caller) if each is not account]
    return any(
        service.unexplained(m, each) or Headroom(m, each).usual_hold(view.claim, view.ticket.model)
        for each in others
    )


def _is_in_doubt(view: View, account: Account, hold: Hold) -> bool:
    """Whether a hold that already stands is worth checking again."""
    m, name, asked_at = view.m, hold.window or "", account.checks.asked_at or 0.0
    window, rejection = account.windows.get(name), account.billing.rejections.get(name)
    if rejection and window and window.used_pct < 100 and asked_at < rejection.at:
        return m.older(rejection.at, AFTER_REFUSAL_S * view.agent.refusals**3)
    # One check goes for each reading, so checks that bring none come to an end.
    if window and not window.kind.models and asked_at <= account.active_at:
        is_quiet = view.headroom is not None and not view.headroom.flying
        if window.doubts or (
            is_quiet and rates.points(account.rates, name, levels.unshown(account, name)) >= 1
        ):
            return True
    every_s = LONG_EVERY_S if m.older(view.session.pause.held_at or m.now, LONG_HOLD_S) else EVERY_S
    return m.older(account.active_at, every_s) and m.older(asked_at, every_s)


def ask(m: Moment, session: Session, account: Account) -> None:
    for checks in (session.checks, account.checks):
        checks.asked_at, checks.answered_at = m.now, None


def answered(m: Moment, session: Session, asked_on: Account | None, has_told: bool) -> None:
    for checks in (session.checks, *([asked_on.checks] if asked_on else [])):
        checks.answered_at, checks.has_failed = m.now, not has_told
