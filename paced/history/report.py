"""The answers of `paced history`."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

from msgspec import Struct

from paced.core.windows import WindowName
from paced.history.archive import Archive, PastHold, PastWindow

Curve = Sequence[tuple[float, float]]  # (time, standing figure), in order


class SessionShare(Struct):
    id: str
    label: str | None
    estimated_pct: float
    spent_usd: float


class WindowReport(Struct):
    name: WindowName
    opened_at: float
    resets_at: float
    live: bool
    used_pct: float
    peak_pct: float
    read_at: float
    sessions: list[SessionShare]  # the largest first
    elsewhere_estimated_pct: float
    pct_per_usd: float | None
    holds: list[PastHold]
    curve: list[tuple[float, float]]  # the corners of (time, used_pct)


class WindowSummary(Struct):
    back: int
    name: WindowName
    opened_at: float
    resets_at: float
    live: bool
    used_pct: float
    peak_pct: float
    spent_usd: float
    sessions: int
    holds: int
    stops: int


def describe(
    archive: Archive, windows: Sequence[PastWindow], back: int, labels: Mapping[str, str | None], now: float
) -> WindowReport:
    window = windows[back]
    curve, dollars = _corners(archive.curve(window)), archive.spend(window, *_span(windows, back))
    points = _shares(archive.points(window), curve)
    local_pct, paid_usd = sum(points.values()), sum(dollars.get(each, 0.0) for each in points)
    sessions = [
        SessionShare(
            each, labels.get(each), round(points.get(each, 0.0), 1), round(dollars.get(each, 0.0), 6)
        )
        for each in dollars | points
    ]
    return WindowReport(
        name=window.name,
        opened_at=window.opened_at,
        resets_at=window.resets_at,
        live=back == 0 and now < window.resets_at,
        used_pct=curve[-1][1],
        peak_pct=window.peak_pct,
        read_at=curve[-1][0],
        sessions=sorted(sessions, key=lambda each: (-each.estimated_pct, -each.spent_usd)),
        elsewhere_estimated_pct=round(max(0.0, curve[-1][1] - local_pct), 1),
        pct_per_usd=round(local_pct / paid_usd, 4) if paid_usd else None,
        holds=archive.holds(*_span(windows, back)),
        curve=list(curve),
    )


def _shares(points: Sequence[tuple[float, str, float]], curve: Curve) -> dict[str, float]:
    """Each session's points. When the provider lowers a window, every part before that shrinks alike."""
    drops = [(at, pct / before_pct) for (_, before_pct), (at, pct) in pairwise(curve) if pct < before_pct]
    found: dict[str, float] = defaultdict(float)
    for at, session, pct in points:
        found[session] += pct * math.prod(kept for dropped_at, kept in drops if at < dropped_at)
    return found


def summarise(
    archive: Archive, windows: Sequence[PastWindow], from_at: float, now: float
) -> list[WindowSummary]:
    found = []
    for back, window in enumerate(windows):
        if window.resets_at > from_at:
            span = _span(windows, back)
            found.append(
                WindowSummary(
                    back, window.name, window.opened_at, window.resets_at, back == 0 and now < window.resets_at,
                    window.used_pct, window.peak_pct, *archive.spend_totals(window, *span), *archive.hold_counts(*span),
                )
            )  # fmt: skip
    return found


def _span(windows: Sequence[PastWindow], back: int) -> tuple[float, float]:
    """When a window was the one in force. One that the provider replaced early ends at its last reading."""
    window = windows[back]
    from_at, to_at = min(window.opened_at, window.first_at), window.resets_at
    if back + 1 < len(windows) and windows[back + 1].last_at < window.first_at:
        from_at = max(from_at, windows[back + 1].last_at)
    if back and windows[back - 1].opened_at < to_at:
        to_at = max(window.last_at, windows[back - 1].opened_at)
    return from_at, to_at


def _corners(curve: Curve) -> list[tuple[float, float]]:
    """Without the points in the middle of a level stretch, which tell nothing."""
    triples = zip(curve, curve[1:], curve[2:], strict=False)
    inner = [point for before, point, after in triples if not before[1] == point[1] == after[1]]
    return [curve[0], *inner, curve[-1]] if len(curve) > 1 else list(curve)
