"""The decisions of `paced run`: when a stop ends a session, what counts as a stop, and when to resume."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from paced.core.effects import Reason
from paced.core.events import AtReserve, Caller
from paced.core.gate.holds import REASONS
from paced.core.state import Hold, Session
from paced.core.windows import FIVE_HOUR, SHARED_WINDOWS, Reading, WindowName

GRACE_S = 120.0  # Claude Code's own auto-continue comes about a minute after a reset


def passes_with_time(reason: Reason, window: WindowName | None) -> bool:
    """Whether waiting ends this hold. That includes a budget's hold, if a window was its bound."""
    return REASONS[reason].ends_with_time or window is not None


def ends_when_quiet(session: Session) -> bool:
    terms, stop = session.caller.terms, session.stop
    return bool(
        terms.run and terms.at_reserve in ("stop", "ask") and stop and REASONS[stop.reason].ends_with_time
    )


def ends_now(session: Session) -> bool:
    """Whether to end its process: not while any agent has a request out or a tool running."""
    return ends_when_quiet(session) and not any(agent.busy for agent in session.agents.values())


def is_our_stop(reason: Reason, headless: bool, at_reserve: AtReserve) -> bool:
    """Whether paced stopped the session. In a terminal, Claude Code itself handles a refusal at the limit."""
    return headless or at_reserve == "stop" or reason not in ("limit", "retry")


def reached(windows: Mapping[WindowName, Reading], lines_pct: Mapping[WindowName, float]) -> list[Hold]:
    """The windows that are in the reserve, the last to reset first."""
    found = [
        Hold("reserve", name, reading.used_pct, reading.resets_at)
        for name, reading in windows.items()
        if name in SHARED_WINDOWS and reading.used_pct >= lines_pct[name]
    ]
    return sorted(found, key=lambda hold: -(hold.until_at or 0))


def asks_before_launch(caller: Caller) -> bool:
    return caller.terms.at_reserve == "ask" and caller.terms.priority != "foreground" and not caller.api_key


def next_reset_at(
    windows: Mapping[WindowName, Reading], lines_pct: Mapping[WindowName, float]
) -> float | None:
    """The reset to wait for, for a session that was closed before anything stopped it."""
    if holds := reached(windows, lines_pct):
        return holds[0].until_at
    return windows[FIVE_HOUR].resets_at if FIVE_HOUR in windows else None


def waits_for_reset(hold: Hold) -> bool:
    """Whether this hold uses up one of a job's resumes. Waiting for the plan or for a lease does not."""
    return hold.reason in ("reserve", "limit") and hold.short_of != "lease"


def is_another_reset(until_at: float, counted_at: float, now: float) -> bool:
    """Whether this reset has yet to be counted. Sessions that wait for the same one use only one resume."""
    return counted_at <= now < until_at


class Resume(Struct):
    """One resume of one session. All its times are wall-clock, and it is asked again every tick."""

    reset_at: float
    grace_s: float
    responses: int  # how many the session has had
    # The session was still at work, so its replies before the reset do not cancel the resume.
    wrapping_up: bool = False
    noticed_at: float | None = None

    def step(self, responses: int, now: float) -> Literal["wait", "resume", "cancel"]:
        if responses > self.responses and not (self.wrapping_up and now < self.reset_at):
            return "cancel"
        self.responses = responses
        if now < self.reset_at:
            self.noticed_at = None
            return "wait"
        # The grace counts from when the reset is noticed: after a suspend, Claude Code has only just woken too.
        self.noticed_at = min(self.noticed_at or now, now)
        return "resume" if now - self.noticed_at >= self.grace_s else "wait"
