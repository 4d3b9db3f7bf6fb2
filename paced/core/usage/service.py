"""Takes in what the service itself says in a response's headers: its time, a refusal, and who pays."""

from msgspec.structs import replace

from paced.core.events import Readings, Service
from paced.core.state import Account, Moment, Rejection
from paced.core.usage import readings as merging
from paced.core.windows import KINDS

SKEW_S = 30.0  # clocks that differ by less are taken to agree


def set_clock(m: Moment, service: Service) -> None:
    """Every time in the state is by this machine's clock. So when that proves wrong, the resets are moved to suit it."""
    if service.clock_at is None:
        return
    skew_s = service.clock_at - m.now if abs(service.clock_at - m.now) > SKEW_S else 0.0
    if abs(shift_s := m.state.skew_s - skew_s) > SKEW_S:
        m.state.skew_s = skew_s
        for account in m.state.accounts.values():
            merging.shift(account, shift_s)
            account.rejections = {
                name: replace(each, until_at=each.until_at + shift_s)
                for name, each in account.rejections.items()
            }


def by_our_clock(m: Moment, found: Readings) -> Readings:
    if not m.state.skew_s:
        return found
    return {
        name: replace(each, resets_at=(each.resets_at or 0.0) - m.state.skew_s)
        for name, each in found.items()
    }


def rejected_until_at(m: Moment, service: Service | None) -> float | None:
    """When the limit that this response names will reset, if waiting can cure it."""
    until_at = service and service.rejected_until_at and service.rejected_until_at - m.state.skew_s
    return until_at if until_at and until_at > m.now - SKEW_S else None


def take(m: Moment, account: Account, service: Service, model: str | None, begun_at: float | None) -> None:
    """A rejection stands until its reset, or until the plan serves a request that it would cover."""
    account.has_credits = service.has_credits
    if service.paid_by == "plan":
        account.rejections = {
            name: each
            for name, each in account.rejections.items()
            if m.now < each.until_at and not (KINDS[name].covers(model) and (begun_at or 0.0) >= each.at)
        }
    elif service.rejected and (until_at := rejected_until_at(m, service)):
        account.rejections[service.rejected] = Rejection(m.now, until_at)
