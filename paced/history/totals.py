"""Spend and points, added up by day, project or model. The history names neither, so transcripts do."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Literal

from msgspec import Struct

from paced.claude import transcript
from paced.core.windows import FIVE_HOUR, SEVEN_DAY, WindowName
from paced.history import report
from paced.history.archive import Archive

By = Literal["day", "project", "model"]
Shares = dict[str | None, float]  # by name; they add up to 1
_FIELDS: dict[WindowName, str] = {FIVE_HOUR: "five_hour_pts", SEVEN_DAY: "week_pts"}


class Total(Struct):
    name: str | None  # None where Claude Code no longer has the transcript
    usd: float = 0.0
    five_hour_pts: float | None = None
    week_pts: float | None = None
    sessions: int = 0


def add_up(archive: Archive, by: By, from_at: float, now: float, zone: tzinfo) -> list[Total]:
    """Days in order; anything else with the dearest first."""
    spend = archive.spend(from_at, now)
    shares = _namer(by, {session for _, session, _ in spend}, zone)
    totals: dict[str | None, Total] = {}
    sessions: dict[str | None, set[str]] = defaultdict(set)
    for at, session, usd in spend:
        for name, share in shares(at, session).items():
            totals.setdefault(name, Total(name)).usd += usd * share
            sessions[name].add(session)
    for window, field in _FIELDS.items():
        points: dict[str | None, float] = defaultdict(float)
        for at, session, pct in points_spent(archive, window, from_at, now):
            for name, share in shares(at, session).items():
                points[name] += pct * share
        for name, pct in points.items():
            setattr(totals[name], field, round(pct, 1))
    for name, total in totals.items():
        total.usd, total.sessions = round(total.usd, 6), len(sessions[name])
    return sorted(totals.values(), key=lambda each: (each.name if by == "day" else "", -each.usd))


def points_spent(
    archive: Archive, name: WindowName, from_at: float, to_at: float
) -> Iterator[tuple[float, str, float]]:
    """(time, session, points) for each rise in a session's cost, in the windows that have shown a rate."""
    windows = archive.windows(name)
    for back, window in enumerate(windows):
        if window.resets_at > from_at:
            found, _, spend = report.share_out(archive, windows, back)
            dollars = report.by_session(spend)
            for at, session, usd in spend if found.pct_per_usd else ():
                if from_at < at <= to_at and usd:
                    yield at, session, found.by_session_pct.get(session, 0.0) * usd / dollars[session]


def _namer(by: By, sessions: set[str], zone: tzinfo) -> Callable[[float, str], Shares]:
    if by == "day":
        return lambda at, _: {datetime.fromtimestamp(at, zone).date().isoformat(): 1.0}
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
