"""Who spent a window's points.

The meter says how many points went, and only dollars say who spent them. So each rise of the meter is set
against the local spend since the rise before. A rise that is in line with the usual points per dollar is
local; of any other, only what the dollars explain. The local points are then shared out by dollars, and the
rest went elsewhere. Hindsight is the advantage over the gate's running estimate: a rate that shows late in
the window also judges its start.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from paced.core.usage.levels import GAP_S

Curve = Sequence[tuple[float, float]]  # (time, standing figure), in order
Spend = Sequence[tuple[float, str, float]]  # (time, session, dollars), in order

WATCHED_TOLERANCE = 3.0  # a rise may be this many times what its own dollars and spare ones explain
SILENT_TOLERANCE = 1.5  # and after a silence, this many times
NEAR_STEPS = 2  # on each side; their dollars are spare where their own rises do not need them
ROUNDING_PCT = 0.5
ENOUGH_STEPS = 8  # with fewer, earlier windows help to say what is usual


@dataclass(frozen=True, slots=True)
class Step:
    rise_pct: float
    usd: float  # spent locally since the step before
    watched: bool  # a reading came shortly before the one that rose


@dataclass(frozen=True, slots=True)
class Shares:
    by_session_pct: dict[str, float]
    elsewhere_pct: float
    pct_per_usd: float | None


def share_out(curve: Curve, spend: Spend, earlier: Sequence[Step]) -> Shares:
    """The parts add up to the curve's last figure. A drop shrinks every part before it alike."""
    points: dict[str, float] = defaultdict(float)
    stretches, rate, from_at = _stretches(curve), None, -math.inf
    for index, stretch in enumerate(stretches):
        to_at = stretches[index + 1][0][0] if index + 1 < len(stretches) else stretch[-1][0] + GAP_S
        # What is spent once the window is full is paid for some other way.
        to_at = next((at for at, pct in stretch if pct >= 100), to_at)
        shown = [row for row in spend if from_at < row[0] <= to_at]
        found = _steps(stretch, shown)
        rate = _usual_rate(found, earlier)
        local_pct = _local_pct(found, rate)
        if index:
            kept = stretch[0][1] / stretches[index - 1][-1][1]
            points = defaultdict(float, {session: pct * kept for session, pct in points.items()})
        elif rate:
            opening_usd = sum(usd for at, _, usd in shown if at <= stretch[0][0])
            local_pct += min(stretch[0][1], opening_usd * rate)
        total_usd = sum(usd for _, _, usd in shown)
        for _, session, usd in shown:
            points[session] += local_pct * usd / total_usd
        from_at = to_at
    return Shares(dict(points), max(0.0, curve[-1][1] - sum(points.values())), rate)


def latest_steps(curve: Curve, spend: Spend) -> list[Step]:
    """A window's steps since its last drop, to pass on as `earlier`."""
    return _steps(_stretches(curve)[-1], spend)


def are_enough(steps: Sequence[Step]) -> bool:
    return sum(step.watched and step.rise_pct > 0 and step.usd > 0 for step in steps) >= ENOUGH_STEPS


def _stretches(curve: Curve) -> list[Curve]:
    drops = [index for index in range(1, len(curve)) if curve[index][1] < curve[index - 1][1]]
    return [curve[start:end] for start, end in pairwise([0, *drops, len(curve)])]


def _steps(curve: Curve, spend: Spend) -> list[Step]:
    """Each rise, and last whatever was spent after them all."""
    times, totals = [row[0] for row in spend], [0.0, *accumulate(row[2] for row in spend)]
    found, since_usd = [], totals[bisect_right(times, curve[0][0])]
    for (before_at, before_pct), (at, pct) in pairwise(curve):
        if pct > before_pct:
            total_usd = totals[bisect_right(times, at)]
            found.append(Step(pct - before_pct, total_usd - since_usd, at - before_at <= GAP_S))
            since_usd = total_usd
    return [*found, Step(0.0, totals[-1] - since_usd, True)]


def _usual_rate(steps: Sequence[Step], earlier: Sequence[Step]) -> float | None:
    """Points per dollar. A median, because use elsewhere makes some steps wildly dear."""
    paid = [step for step in steps if step.rise_pct and step.usd > 0]
    if not are_enough(steps):
        paid += [step for step in earlier if step.rise_pct and step.usd > 0]
    if watched := [step for step in paid if step.watched]:
        # A request's rise may come a step after its cost, so each step is also paired with the next.
        pairs = [Step(a.rise_pct + b.rise_pct, a.usd + b.usd, True) for a, b in pairwise(watched)]
        # A leap spoils two pairs, and among three or four steps those are most of them.
        return _median_rate(watched if len(pairs) in (0, 2, 3) else pairs)
    if not paid:
        return None
    # Someone who prompts only now and then has nothing but silences. Steps that agree are believed.
    rate = _median_rate(paid)
    agreeing = sum(
        1 / SILENT_TOLERANCE <= step.rise_pct / step.usd / rate <= SILENT_TOLERANCE for step in paid
    )
    return rate if agreeing > 1 else None


def _median_rate(steps: Sequence[Step]) -> float:
    """The rate of the middle dollar."""
    ranked = sorted(steps, key=lambda step: step.rise_pct / step.usd)
    totals = list(accumulate(step.usd for step in ranked))
    middle = next(step for step, total in zip(ranked, totals, strict=True) if total >= totals[-1] / 2)
    return middle.rise_pct / middle.usd


def _local_pct(steps: Sequence[Step], rate: float | None) -> float:
    if rate is None:
        return 0.0
    local_pct = 0.0
    for index, step in enumerate(steps):
        # A reading leaves out its own request, and may also arrive before the cost behind it.
        near = [*steps[max(0, index - NEAR_STEPS) : index]]
        near += steps[index + 1 : index + 1 + NEAR_STEPS] if step.watched else []
        spare_pct = sum(max(0.0, rate * each.usd - each.rise_pct) for each in near)
        tolerance = WATCHED_TOLERANCE if step.watched else SILENT_TOLERANCE
        limit_pct = tolerance * (rate * step.usd + spare_pct) + ROUNDING_PCT * (step.usd > 0)
        local_pct += step.rise_pct if step.rise_pct <= limit_pct else rate * step.usd
    return local_pct
