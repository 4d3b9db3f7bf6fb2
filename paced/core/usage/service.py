"""Takes in what the service says of an account's limits, and of who pays.

A window that it calls full is a *rejection*, which stands until that window's reset. But a response that credits paid
for may name no window at all. That is a *bill*: the shortest window is presumed full, and if credits still pay after
its reset, the next. When none is left, no wait can help.
"""

import math

from msgspec.structs import replace

from paced.core.events import Service
from paced.core.state import Account, Bill, Hold, Moment, Paid, Rejection, Session
from paced.core.usage import rates
from paced.core.windows import (
    FIVE_HOUR,
    FULL_PCT,
    KINDS,
    LENGTH_S,
    MODEL_WEEKLY,
    SAME_WINDOW_S,
    SEVEN_DAY,
    SHARED_WINDOWS,
    WEEK_S,
    Window,
)

CHECK_MODEL = "haiku"  # it has no week of its own, so credits pay for it only when they pay for every model
(OWN_WEEK,) = KINDS[MODEL_WEEKLY].models  # Claude Code bills it without asking, when its own week is full
LAPSED_SHARE = (
    0.2  # of its window's length: for so long after that reset, a new bill shows that it was no cure
)
Bills = dict[str, Bill]


def take(m: Moment, account: Account, said: Service, model: str, begun_at: float, own: Bills) -> Bills:
    """Take in one response, after its readings. Returns the session's own bills."""
    billing, family = account.billing, rates.family(model)
    if said.paid_by == "credits" or said.has_credits is not None:
        billing.has_credits = said.paid_by == "credits" or said.has_credits
    if said.paid_by == "plan":
        billing.plan_paid_at = max(billing.plan_paid_at, begun_at)
        billing.rejections = {
            name: each
            for name, each in billing.rejections.items()
            if m.now < each.until_at and not (KINDS[name].covers(model) and begun_at >= each.at)
        }
        billing.bills = _cleared(billing.bills, family, begun_at)
        bill = billing.bills.get(OWN_WEEK)
        if (
            bill and bill.window == FIVE_HOUR and bill.at <= begun_at and stands(m, bill)
        ):  # so that is not the cause
            billing.bills[OWN_WEEK] = Bill(
                bill.at, SEVEN_DAY, _reset_at(m, _live(m, account, None), SEVEN_DAY)
            )
        return _cleared(own, family, begun_at)
    hold = limit(m, account, said, model) if said.is_refusal or said.paid_by == "credits" else None
    if hold and hold.window and hold.until_at:
        billing.rejections[hold.window] = Rejection(m.now, hold.until_at)
    elif said.paid_by == "credits":
        billing.bills[family] = _bill(m, account, model, own)
        is_repeat = family in own and stands(m, own[family]) and own[family].at < begun_at
        return own | {family: replace(billing.bills[family], is_repeat=is_repeat)}
    return own


def _cleared(bills: Bills, family: str, begun_at: float) -> Bills:
    return {
        key: each for key, each in bills.items() if key not in (family, CHECK_MODEL) or begun_at < each.at
    }


def limit(m: Moment, account: Account, said: Service, model: str | None) -> Hold | None:
    """The limit behind a refusal or a bill, or None if no window's reset is known to cure it."""
    live = _live(m, account, model)
    left_s = (said.rejected_until_at or 0.0) - (said.clock_at or m.now + account.clock.skew_s)
    length_s = LENGTH_S[said.rejected] if said.rejected else WEEK_S
    if -SAME_WINDOW_S < left_s < length_s + SAME_WINDOW_S:
        until_at = (said.rejected_until_at or 0.0) - account.clock.skew_s
        until_at = until_at if abs(until_at - m.now - left_s) < SAME_WINDOW_S else m.now + left_s
        return Hold("limit", said.rejected, until_at=min(until_at, m.now + length_s))
    if said.rejected:
        return Hold("limit", said.rejected, until_at=_reset_at(m, live, said.rejected))
    full = max((each for each in live.values() if each.used_pct >= FULL_PCT), key=_over_at, default=None)
    return Hold("limit", full.name, until_at=full.over_at) if full else None


def _over_at(window: Window) -> float:
    return window.over_at


def _live(m: Moment, account: Account, model: str | None) -> dict[str, Window]:
    return {
        name: each
        for name, each in account.windows.items()
        if each.is_live(m.now) and each.kind.covers(model)
    }


def _reset_at(m: Moment, live: dict[str, Window], name: str) -> float:
    return live[name].over_at if name in live else m.now + LENGTH_S[name]


def _bill(m: Moment, account: Account, model: str, own: Bills) -> Bill:
    earlier = bills_for(m, account, model, own)
    if rates.family(model) == CHECK_MODEL:  # the five hours are every model's
        earlier += [
            each for each in account.billing.bills.values() if each.window == FIVE_HOUR and _counts(m, each)
        ]
    if standing := next((each for each in earlier if stands(m, each)), None):  # its request was in flight
        return Bill(m.now, standing.window, standing.until_at)
    live, tried_s = (
        _live(m, account, model),
        max((LENGTH_S[each.window or ""] for each in earlier), default=0),
    )
    name = next(
        (each for each in SHARED_WINDOWS if each in account.windows and LENGTH_S[each] > tried_s), None
    )
    return Bill(m.now, name, _reset_at(m, live, name) if name else None)


def stands(m: Moment, bill: Bill) -> bool:
    return bill.until_at is None or m.now < bill.until_at


def _counts(m: Moment, bill: Bill) -> bool:
    return bill.until_at is None or m.now < bill.until_at + LAPSED_SHARE * LENGTH_S[bill.window or ""]


def bills_for(m: Moment, account: Account, model: str, own: Bills) -> list[Bill]:
    """The bills that stand against a model, and those that have only just lapsed."""
    own = {family: bill for family, bill in own.items() if bill.is_repeat}
    found = (
        bills.get(key) for bills in (account.billing.bills, own) for key in (rates.family(model), CHECK_MODEL)
    )
    return [bill for bill in found if bill and _counts(m, bill)]


def unexplained(m: Moment, account: Account) -> list[Bill]:
    """The standing bills since which the plan has paid for nothing, so that any model may be billed.

    Fable's is most likely its own affair, and is held against the others only for five hours.
    """
    billing, found = account.billing, []
    for family, bill in billing.bills.items():
        if family == OWN_WEEK and account.windows:
            bill = replace(bill, until_at=min(bill.until_at or math.inf, bill.at + LENGTH_S[FIVE_HOUR]))
        found += [bill] if stands(m, bill) and billing.plan_paid_at < bill.at else []
    return found


def only_fable_billed_at(m: Moment, account: Account) -> float | None:
    """When Fable was billed, if a check can tell whether other models would be, and is unlikely to be paid for."""
    bills = account.billing.bills
    standing = [family for family, bill in bills.items() if stands(m, bill)]
    return (
        bills[OWN_WEEK].at if standing == [OWN_WEEK] and account.windows and unexplained(m, account) else None
    )


def hold_for(bill: Bill) -> Hold:
    return Hold("limit" if bill.until_at else "uncovered", until_at=bill.until_at, short_of="credits")


def paid_lately(m: Moment, account: Account) -> Paid | None:
    """The sum starts afresh after a week in which credits paid for nothing."""
    paid = account.billing.paid
    return paid if paid and m.state.believed_at - paid.last_at < WEEK_S else None


def count_paid(m: Moment, account: Account, usd: float, is_background: bool) -> None:
    paid = paid_lately(m, account) or Paid(m.now, m.now)
    account.billing.paid = Paid(
        paid.since_at, m.now, paid.usd + usd, paid.background_usd + usd * is_background
    )


def is_billed(session: Session) -> bool:
    return session.feed.paid_by in ("credits", "fast")


def forget_model_weeks(account: Account) -> None:
    billing = account.billing
    billing.rejections = {name: each for name, each in billing.rejections.items() if not KINDS[name].models}


def shift(account: Account, by_s: float) -> None:
    billing = account.billing
    billing.rejections = {
        name: replace(r, until_at=r.until_at + by_s) for name, r in billing.rejections.items()
    }
    billing.bills = {
        key: replace(b, until_at=b.until_at and b.until_at + by_s) for key, b in billing.bills.items()
    }
