"""The line: how full a window may be made by work that is not in the foreground."""

from msgspec import Struct

from paced.core import sessions
from paced.core.config import Priority
from paced.core.events import Caller
from paced.core.state import Account, Moment
from paced.core.usage import standing
from paced.core.windows import SEVEN_DAY, Window

PACE = "pace"  # the name of a pass that leaves only the fixed line


class Claim(Struct, frozen=True):
    """Whose line is meant."""

    priority: Priority = "background"
    reserve_pct: float | None = None  # its own
    is_fixed: bool = False
    session: str | None = None  # the room that is leased to it is its own


def claim_of(m: Moment, caller: Caller) -> Claim:
    """For a foreground caller this is the line of the background work that it would start."""
    session = m.state.sessions.get(caller.session or "")
    priority = sessions.priority(m, session) if session else caller.terms.priority
    is_fixed = session is not None and sessions.may_cross(m, session, PACE)
    return Claim(
        "idle" if priority == "idle" else "background", caller.terms.reserve_pct, is_fixed, caller.session
    )


def fixed_pct(m: Moment, claim: Claim) -> float:
    """Where the reserve begins."""
    return 100 - (m.config.reserve_pct if claim.reserve_pct is None else claim.reserve_pct)


def line_pct(m: Moment, account: Account, window: Window, claim: Claim) -> float:
    fixed = fixed_pct(m, claim)
    return min(fixed, window.elapsed_pct(m.now)) if _moves(m, window, claim) else fixed


def rises_at(m: Moment, account: Account, window: Window, claim: Claim, pct: float) -> float:
    """When the line will have reached `pct`, or else when the window ends."""
    if _moves(m, window, claim) and pct < fixed_pct(m, claim):
        return window.ends_at - window.kind.length_s * (1 - pct / 100)
    return standing.ends_at(window, m.now)


def _moves(m: Moment, window: Window, claim: Claim) -> bool:
    return (
        claim.priority == "idle"
        and not claim.is_fixed
        and window.name == SEVEN_DAY
        and window.knows_reset(m.now)
    )
