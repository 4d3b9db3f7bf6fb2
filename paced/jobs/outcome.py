"""What became of a run's sessions."""

import contextlib
import os
import sys

import msgspec

from paced.core.events import Terms
from paced.core.gate import runs
from paced.core.windows import Reading, WindowName
from paced.shapes import HoldView, SessionView, Status
from paced.words.amounts import clock
from paced.words.text import printable
from paced_client import api

EXIT_STOPPED = 75  # EX_TEMPFAIL

Stop = tuple[SessionView, HoldView]


def say(text: str) -> None:
    with contextlib.suppress(OSError):  # the terminal may have gone
        print(f"[paced] {printable(text)}", file=sys.stderr, flush=True)


def when(at: float, now: float) -> str:
    return clock(at, now, os.environ.get("TZ"))


def status() -> Status:
    return msgspec.convert(api.call("status"), Status)


def readings(found: Status) -> dict[WindowName, Reading]:
    return {name: Reading(each.used_pct, each.resets_at) for name, each in found.windows.items()}


def lines_pct(found: Status, terms: Terms) -> dict[WindowName, float]:
    """Where the reserve begins in each window."""
    weeks = next((each.weeks for each in found.accounts if each.id == found.account), {})
    shared = {name: weeks[name].reserve_pct if name in weeks else found.reserve_pct for name in found.windows}
    return {
        name: 100 - (pct if terms.reserve_pct is None else terms.reserve_pct) for name, pct in shared.items()
    }


def of_the_run(found: Status, terms: Terms) -> list[SessionView]:
    """The most recently seen last."""
    own = (each for each in found.sessions if f"{each.run}.".startswith(f"{terms.run}."))
    return sorted(own, key=lambda each: each.seen_at)


def sessions(found: Status, terms: Terms) -> list[SessionView]:
    """Each process's latest session, since `/clear` leaves the one before it behind."""
    return list({each.pid or each.id: each for each in of_the_run(found, terms)}.values())


def in_state(state: str, found: Status, terms: Terms) -> list[Stop]:
    return [(each, each.hold) for each in sessions(found, terms) if each.state == state and each.hold]


def stops(found: Status, terms: Terms) -> list[Stop]:
    return [
        (session, hold)
        for session, hold in in_state("stopped", found, terms)
        if runs.is_our_stop(hold.reason, session.headless, terms.at_reserve)
    ]


def report(stop: Stop, now: float) -> None:
    session, hold = stop
    say(f"Stopped session {session.id[:8]}: {hold.why}.")
    say(f"To resume: {session.resume}")
    if runs.passes_with_time(hold.reason, hold.window) and hold.until_at and hold.until_at > now:
        say(f"Or unattended, after {when(hold.until_at, now)}: paced run --resume-at-reset {session.id[:8]}")
