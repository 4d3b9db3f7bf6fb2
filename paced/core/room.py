"""How much of each window is still free, for the gate, the leases and the guard alike."""

from dataclasses import dataclass

from paced.core import ledger, sessions, usage
from paced.core.effects import Reason
from paced.core.state import Account, Hold, Moment, Session
from paced.core.window import LENGTH_S, PACED_WINDOWS, SEVEN_DAY, Window

MAX_REQUEST_PCT = 10.0  # a cold cache has been seen to cost nine points


@dataclass(slots=True)
class Room:
    window: Window
    level_pct: float  # the last reading, plus the spend that it cannot show yet
    pct_per_usd: float  # an upper estimate

    def request_pct(self, usd: float) -> float:
        return min(usd * self.pct_per_usd, MAX_REQUEST_PCT)


def rooms(m: Moment, account: Account) -> list[Room]:
    windows = usage.standing(m, account)
    return [
        Room(
            window, ledger.level_pct(account, name, window.used_pct), ledger.pct_per_usd(account, name, True)
        )
        for name in PACED_WINDOWS
        if (window := windows.get(name)) and window.is_live(m.now)
    ]


def flying_usd(m: Moment, account: Account) -> float:
    return sum([ticket.usd for ticket in m.state.flying.values() if ticket.account == account.id])


def hold_for(m: Moment, room: Room) -> Hold:
    window = room.window
    reason: Reason = "limit" if window.used_pct >= 100 else "reserve"
    return Hold(reason, window.name, window.used_pct, usage.ends_at(window, m.now))


def guarded(m: Moment, session: Session, found: list[Room]) -> list[Room]:
    """The windows whose reserve this session has no leave to spend."""
    return [room for room in found if not sessions.may_cross(m, session, room.window.name)]


def pace_hold(m: Moment, found: list[Room]) -> Hold | None:
    """While the week is ahead of its pace line: a hold until the line catches up."""
    for room in found:
        week = room.window
        if (
            week.name == SEVEN_DAY
            and usage.has_reset(week, m.now)
            and week.used_pct > week.elapsed_pct(m.now)
        ):
            level_at = week.ends_at - LENGTH_S[SEVEN_DAY] * (1 - week.used_pct / 100)
            return Hold("pace", SEVEN_DAY, week.used_pct, level_at)
    return None


def longest(holds: list[Hold]) -> Hold | None:
    return max(holds, key=lambda hold: hold.until_at or 0.0, default=None)
