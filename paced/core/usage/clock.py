"""What time it is, when this machine and the service disagree.

Every time in the state is by this machine's clock. A response's date says how far off that is, and is believed only
for the account whose windows came with it: any gateway can send a date. What is kept for a time is aged by
`State.believed_at`, which follows a leap of the clock only once the service has confirmed it.
"""

from msgspec.structs import replace

from paced.core.events import Readings
from paced.core.state import Account, Moment, Session
from paced.core.usage import accounts, service
from paced.core.usage import readings as merging
from paced.core.windows import GAP_S, LENGTH_S, SAME_WINDOW_S, same_window

AGREED_S = 30.0  # clocks that differ by less are taken to agree


def advance(m: Moment) -> None:
    """Time that passes in small steps is believed."""
    state = m.state
    gap_s = m.now - state.swept_at
    state.believed_at = min(m.now, (state.believed_at or m.now) + (gap_s if 0 < gap_s <= GAP_S else 0.0))


def has_leapt(m: Moment) -> bool:
    """Whether more than a day has passed that nothing has confirmed."""
    return m.now - m.state.believed_at > 86400


def hear_date(m: Moment, clock_at: float | None) -> None:
    """Whoever sends a date that agrees with this machine's clock confirms it."""
    if clock_at is not None and abs(clock_at - m.now) <= AGREED_S:
        m.state.believed_at = m.now


def convert(m: Moment, session: Session, found: Readings, clock_at: float | None) -> tuple[Readings, float]:
    """The readings that are current, by this machine's clock, and how far the service's is ahead of that."""
    if not found:
        return {}, 0.0
    known = [
        each for each in (accounts.find(m, session.caller), *accounts.candidates(m, session.caller)) if each
    ]
    own = next((each for each in known if any(_matches(each, found, name) for name in found)), None)
    account = own or next(iter(known), Account(""))
    skew_s = account.clock.skew_s
    if clock_at is not None:
        dated_s = clock_at - m.now if abs(clock_at - m.now) > AGREED_S else 0.0
        # A date that the response's own resets contradict is a gateway's.
        fitting = (each for each in (dated_s, 0.0, skew_s) if _possible(found, m.now + each) == found)
        skew_s = next(fitting, skew_s)
        if (possible := _possible(found, m.now + skew_s)) != found:
            # One reset cannot be true, so the others count only where they agree with what is known.
            live = {name for name, each in account.windows.items() if each.is_live(m.now)}
            found = {
                name: r for name, r in possible.items() if name not in live or _matches(account, found, name)
            }
    if own:
        set_skew(own, skew_s)
    if skew_s:
        found = {name: replace(r, resets_at=(r.resets_at or 0.0) - skew_s) for name, r in found.items()}
    current = {name: each for name, each in found.items() if merging.is_current(name, each, m.now)}
    if current:
        m.state.believed_at = min(m.now, m.now + skew_s)
    return current, skew_s


def _matches(account: Account, found: Readings, name: str) -> bool:
    window = account.windows.get(name)
    return window is not None and same_window(
        window.ends_at + account.clock.skew_s, found[name].resets_at or 0.0
    )


def _possible(found: Readings, at: float) -> Readings:
    """A reset is not past, and is never further off than its window is long."""
    return {
        name: each
        for name, each in found.items()
        if -SAME_WINDOW_S < (each.resets_at or 0.0) - at < LENGTH_S[name] + SAME_WINDOW_S
    }


def set_skew(account: Account, skew_s: float) -> None:
    """This machine's clock has proved wrong, or has been put right, so the account's resets move to suit it."""
    if abs(by_s := account.clock.skew_s - skew_s) > AGREED_S:
        account.clock.skew_s = skew_s
        merging.shift(account, by_s)
        service.shift(account, by_s)
