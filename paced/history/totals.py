"""Spend and points, added up by day, project or model. The history names neither, so transcripts do."""

import contextlib
import math
import re
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime, time, timedelta, tzinfo
from pathlib import Path
from typing import Literal

from msgspec import Struct

from paced.claude import transcript
from paced.core.windows import FIVE_HOUR, SEVEN_DAY, WindowName
from paced.history.archive import Archive

By = Literal["day", "project", "model"]
Shares = dict[str | None, float]  # by name; they add up to 1
Day = tuple[str, float, float]  # its name, and the times after which it starts and at which it ends
_FIELDS: dict[WindowName, str] = {FIVE_HOUR: "five_hour_pts", SEVEN_DAY: "week_pts"}


class Total(Struct):
    name: str | None  # None where Claude Code no longer has the transcript
    usd: float = 0.0
    five_hour_pts: float | None = None
    week_pts: float | None = None
    sessions: int = 0


def add_up(archive: Archive, by: By, from_at: float, now: float, zone: tzinfo) -> list[Total]:
    """Days in order; anything else with the dearest first."""
    days = _days(from_at, now, zone) if by == "day" else [("", from_at, now)]
    spend = [(day, archive.spend_by_session(start_at, end_at)) for day, start_at, end_at in days]
    shares = _namer(by, {session for _, dollars in spend for session in dollars})
    totals: dict[str | None, Total] = {}
    sessions: dict[str | None, set[str]] = defaultdict(set)
    for day, dollars in spend:
        for session, usd in dollars.items():
            for name, share in shares(day, session).items():
                totals.setdefault(name, Total(name)).usd += usd * share
                sessions[name].add(session)
    points: dict[tuple[str | None, WindowName], float] = defaultdict(float)
    for day, start_at, end_at in days:
        for window, session, pct in archive.points_by_session(start_at, end_at):
            for name, share in shares(day, session).items():
                points[name, window] += pct * share
    for (name, window), pct in points.items():
        if window in _FIELDS:
            setattr(totals.setdefault(name, Total(name)), _FIELDS[window], round(pct, 1))
    for name, total in totals.items():
        total.usd, total.sessions = round(total.usd, 6), len(sessions[name])
    return sorted(totals.values(), key=lambda each: (each.name if by == "day" else "", -each.usd))


def _days(from_at: float, to_at: float, zone: tzinfo) -> list[Day]:
    found, day = [], datetime.fromtimestamp(from_at, zone).date()
    while from_at < to_at:
        # A span includes its end, so it ends at the last instant before midnight.
        midnight_at = datetime.combine(day + timedelta(1), time(), zone).timestamp()
        found.append((day.isoformat(), from_at, min(to_at, math.nextafter(midnight_at, 0))))
        from_at, day = found[-1][2], day + timedelta(1)
    return found


def _namer(by: By, sessions: set[str]) -> Callable[[str, str], Shares]:
    if by == "day":
        return lambda day, _: {day: 1.0}
    found: dict[str, Shares] = {}
    for session, path in transcript.find("").items():
        with contextlib.suppress(OSError):  # Claude Code deletes old ones as it goes
            if session in sessions:
                found[session] = dict(
                    [(_project(path), 1.0)] if by == "project" else transcript.models(path).items()
                )
    return lambda _, session: found.get(session) or {None: 1.0}


def _project(path: Path) -> str | None:
    """The session's folder. A git worktree counts as the repository that it belongs to."""
    folder = transcript.directory(path)
    for place in (Path(folder), *Path(folder).parents) if folder else ():
        if (place / ".git").is_file():
            link = re.match(r"gitdir: (/.*)/\.git/worktrees/", (place / ".git").read_text(errors="replace"))
            return str(Path(link[1], Path(folder or "").relative_to(place))) if link else folder
    return folder
