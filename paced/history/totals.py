"""Spend and points, added up by day, project or model. The history names neither, so transcripts do."""

import contextlib
import math
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime, time, timedelta, tzinfo
from pathlib import Path
from typing import Literal

from msgspec import Struct

from paced.claude import transcript
from paced.core.windows import FIVE_HOUR, SEVEN_DAY, WindowName
from paced.history import report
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
    for window, field in _FIELDS.items():
        points: dict[str | None, float] = defaultdict(float)
        for day, session, pct in _points_spent(archive, window, days):
            for name, share in shares(day, session).items():
                points[name] += pct * share
        for name, pct in points.items():
            setattr(totals[name], field, round(pct, 1))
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


def _points_spent(archive: Archive, name: WindowName, days: list[Day]) -> Iterator[tuple[str, str, float]]:
    """(day, session, points), in the windows that have shown a rate."""
    windows = archive.windows(name)
    for back, window in enumerate(windows):
        if days and window.resets_at > days[0][1]:
            found, _, spend = report.share_out(archive, windows, back)
            dollars, times = report.by_session(spend), [row[0] for row in spend]
            for day, from_at, to_at in days if found.pct_per_usd and spend else ():
                if from_at < times[-1] and to_at >= times[0]:
                    part = spend[bisect_right(times, from_at) : bisect_right(times, to_at)]
                    for session, usd in report.by_session(part).items():
                        if usd:
                            yield (
                                day,
                                session,
                                found.by_session_pct.get(session, 0.0) * usd / dollars[session],
                            )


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
