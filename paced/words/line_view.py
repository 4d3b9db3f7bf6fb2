"""What a status line is drawn from. Unknown is None, and is left off the line."""

from msgspec import Struct


class Gauge(Struct, frozen=True):
    used_pct: float
    elapsed_pct: float | None = None  # the share of the window's time that has gone
    left_s: float | None = None  # until the reset
    stale: bool = False


class LineView(Struct, frozen=True):
    topic: str | None = None
    five_hour: Gauge | None = None
    seven_day: Gauge | None = None
    model_week: tuple[str, Gauge] | None = None  # of the session's own model, with its short name
    context_pct: float | None = None
    model: str | None = None
    effort: str | None = None
    verdict: str | None = None  # GO, PACE or STOP
    held: bool = False
    held_for_s: float | None = None  # until the hold ends; None if it is open-ended
    in_reserve: bool = False
    working: int = 0  # sessions working on the account
    agents_pct: float | None = None  # what they may still use of the week
    budget: str | None = None  # a ready-made phrase, such as "$1.60 left"
    offline: bool = False  # answered from the state file, because the daemon is down
