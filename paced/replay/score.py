"""How a replay's forecasts compare with where its windows ended, beside two straight lines."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean

from paced.core.windows import LENGTH_S, WindowName
from paced.replay.run import Standing

SCORED_EVERY_S = 15 * 60
RECENT_S = 30 * 60
FALSE_ALARM_BELOW_PCT = 90
UNFINISHED_SHARE = 0.1  # of a window's length
BASELINE = "window average"
METHODS = ("paced", BASELINE, "last 30 minutes")


@dataclass(frozen=True, slots=True)
class MethodScore:
    mean_error_pct: float
    false_alarms: int  # windows forecast to reach 100 that stayed under 90


@dataclass(frozen=True, slots=True)
class Score:
    windows: int
    unfinished: int  # windows with a good part still to run when the trace ends
    forecasts: int
    coverage: float  # the share of forecasts whose band held the window's highest reading
    methods: dict[str, MethodScore]


@dataclass(slots=True)
class _Track:
    """One window: its standing figure over time, and the forecasts that count."""

    ends_at: float
    curve: list[tuple[float, float]]
    highest_pct: float = 0.0
    quarter: float | None = None
    guesses: list[tuple[float, float, float]] = field(default_factory=list)  # in the order of METHODS
    bands: list[tuple[float, float]] = field(default_factory=list)


def score(standings: Iterable[Standing]) -> dict[WindowName, Score]:
    """Score the first forecast of each quarter-hour of each window. `standings` are in time order."""
    tracks: dict[WindowName, dict[tuple[str, int], _Track]] = {}
    last_at = 0.0
    for standing in standings:
        last_at = standing.at
        length_s = LENGTH_S[standing.name]
        opened_at = standing.ends_at - length_s
        track = tracks.setdefault(standing.name, {}).setdefault(
            (standing.account, standing.key), _Track(standing.ends_at, [(min(opened_at, standing.at), 0.0)])
        )
        track.curve.append((standing.at, standing.used_pct))
        track.highest_pct = max(track.highest_pct, standing.used_pct)
        elapsed_s, left_s = standing.at - opened_at, standing.ends_at - standing.at
        if elapsed_s // SCORED_EVERY_S == track.quarter or standing.band is None or elapsed_s < RECENT_S:
            continue
        track.quarter = elapsed_s // SCORED_EVERY_S
        used_pct, (low_pct, expected_pct, high_pct) = standing.used_pct, standing.band
        recent_pct = max(0.0, used_pct - _pct_at(track.curve, standing.at - RECENT_S))
        average, recent = (used_pct + rate * left_s for rate in (used_pct / elapsed_s, recent_pct / RECENT_S))
        track.guesses.append((expected_pct, min(100.0, average), min(100.0, recent)))
        track.bands.append((low_pct, high_pct))
    scored = {name: [t for t in tracks.get(name, {}).values() if t.guesses] for name in LENGTH_S}
    return {
        name: _total(found, last_at + UNFINISHED_SHARE * LENGTH_S[name])
        for name, found in scored.items()
        if found
    }


def _pct_at(curve: list[tuple[float, float]], at: float) -> float:
    index = max(1, bisect_right(curve, at, key=lambda point: point[0]))
    (from_at, from_pct), (to_at, to_pct) = curve[index - 1], curve[index]
    return from_pct + (to_pct - from_pct) * (at - from_at) / (to_at - from_at) if at > from_at else from_pct


def _total(tracks: list[_Track], finished_by_at: float) -> Score:
    methods = {
        method: MethodScore(
            fmean(abs(guess[index] - track.highest_pct) for track in tracks for guess in track.guesses),
            sum(
                track.highest_pct < FALSE_ALARM_BELOW_PCT and any(g[index] >= 100 for g in track.guesses)
                for track in tracks
            ),
        )
        for index, method in enumerate(METHODS)
    }
    covered = [low <= track.highest_pct <= high for track in tracks for low, high in track.bands]
    unfinished = sum(track.ends_at > finished_by_at for track in tracks)
    return Score(len(tracks), unfinished, len(covered), fmean(covered), methods)
