"""The answers of `paced history`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct

from paced.core.windows import WindowName
from paced.history import shares
from paced.history.archive import Archive, PastHold, PastWindow
from paced.history.shares import Curve, Spend

EARLIER_WINDOWS = 4  # looked at for the usual points per dollar, when a window has too little of its own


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
    found, curve, spend = share_out(archive, windows, back)
    dollars = by_session(spend)
    sessions = [
        SessionShare(each, labels.get(each), round(found.by_session_pct.get(each, 0.0), 1), round(usd, 6))
        for each, usd in dollars.items()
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
        elsewhere_estimated_pct=round(found.elsewhere_pct, 1),
        pct_per_usd=found.pct_per_usd and round(found.pct_per_usd, 4),
        holds=archive.holds(*_span(windows, back)),
        curve=list(curve),
    )


def share_out(
    archive: Archive, windows: Sequence[PastWindow], back: int
) -> tuple[shares.Shares, Curve, Spend]:
    curve, spend = _rows(archive, windows, back)
    return shares.share_out(curve, spend, _earlier_steps(archive, windows, back, curve, spend)), curve, spend


def by_session(spend: Spend) -> dict[str, float]:
    dollars: dict[str, float] = defaultdict(float)
    for _, session, usd in spend:
        dollars[session] += usd
    return dollars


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


def _rows(archive: Archive, windows: Sequence[PastWindow], back: int) -> tuple[Curve, Spend]:
    return _corners(archive.curve(windows[back])), archive.spend(windows[back], *_span(windows, back))


def _earlier_steps(
    archive: Archive, windows: Sequence[PastWindow], back: int, curve: Curve, spend: Spend
) -> list[shares.Step]:
    """Reads no more of the past than it takes to have enough."""
    own = shares.latest_steps(curve, spend)
    earlier: list[shares.Step] = []
    for index in range(back + 1, min(back + 1 + EARLIER_WINDOWS, len(windows))):
        if spend and not shares.are_enough(own + earlier):
            earlier += shares.latest_steps(*_rows(archive, windows, index))
    return earlier


def _corners(curve: Curve) -> list[tuple[float, float]]:
    """Without the points in the middle of a level stretch, which tell nothing."""
    triples = zip(curve, curve[1:], curve[2:], strict=False)
    inner = [point for before, point, after in triples if not before[1] == point[1] == after[1]]
    return [curve[0], *inner, curve[-1]] if len(curve) > 1 else list(curve)
