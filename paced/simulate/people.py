"""People whose weeks can be simulated: a made-up one, one from a workload file, and one from recorded readings."""

import math
import random
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec import Struct

from paced.core.events import Tokens
from paced.core.windows import FIVE_HOUR, SEVEN_DAY, WEEK_S, same_window
from paced.replay.trace import Row
from paced.simulate import workload
from paced.simulate.provider import list_usd
from paced.simulate.workload import Task

HOUR_S, DAY_S = 3600, 86400
MONDAY_AT = 1_799_625_600.0  # a Monday's midnight in UTC, which is the made-up person's zone
MODEL = "claude-opus-5"
BUSY_RANK = 0.8
WHOLE_WEEK_S = 4 * DAY_S  # a last week counts if the record covers this much of it
READ_REQUEST_PCT, READ_SPREAD_S = 0.25, HOUR_S
READ_TOKENS = Tokens(output=4000, written=8000, cached=200_000)


class Use(NamedTuple):
    at: float
    model: str
    tokens: Tokens


class Person(Struct, frozen=True):
    """Requests that keep their times, whatever happens to them."""

    uses: list[Use]
    opened_at: float  # the first week's start
    weeks: int
    pct_per_usd: float  # weekly points for a dollar of `weight_usd`

    def pct(self, model: str, tokens: Tokens) -> float:
        return self.pct_per_usd * weight_usd(model, tokens)


def weight_usd(model: str, tokens: Tokens) -> float:
    """What points follow: list prices, but with cache writes as plain input and cache reads at a hundredth."""
    return list_usd(model) * (tokens.input + 5 * tokens.output + tokens.written + 0.01 * tokens.cached)


def scaled(uses: list[Use], opened_at: float, weeks: int, busy_pct: float) -> Person:
    """Make four weeks in five use at most `busy_pct`, of the weeks that have any use."""
    totals: dict[int, float] = {}
    for use in uses:
        week = int((use.at - opened_at) // WEEK_S)
        totals[week] = totals.get(week, 0.0) + weight_usd(use.model, use.tokens)
    ranked = sorted(totals.get(week, 0.0) for week in range(weeks))
    busy_usd = ranked[int(BUSY_RANK * weeks)] or max(totals.values())
    return Person(uses, opened_at, weeks, busy_pct / busy_usd)


def made_up(seed: int, weeks: int, busy_pct: float) -> Person:
    """Office hours and some weekends, in days and weeks of uneven size. The week resets at any hour."""
    dice, uses = random.Random(f"person/{seed}"), []
    opened_at = MONDAY_AT + dice.randrange(168) * HOUR_S
    levels = [dice.lognormvariate(0, 0.35) for _ in range(weeks + 1)]
    for day in range(7 * (weeks + 1)):
        if dice.random() > (0.9 if day % 7 < 5 else 0.2):
            continue
        start_at = MONDAY_AT + day * DAY_S + dice.gauss(9.3, 0.6) * HOUR_S
        for number in range(math.ceil(3 * levels[day // 7] * dice.lognormvariate(0, 0.5))):
            at = start_at + (dice.uniform(0, 8.5 * HOUR_S) if number else 0.0)
            for request in workload.draw(dice)[:80]:
                at += request.gap_s + request.duration_s + dice.expovariate(1 / 40)
                uses.append(Use(at, request.model, request.tokens))
    uses.append(Use(opened_at, MODEL, workload.draw(dice)[0].tokens))  # it opens the first week
    uses = [use for use in uses if 0 <= use.at - opened_at < weeks * WEEK_S]
    return scaled(sorted(uses, key=lambda use: use.at), opened_at, weeks, busy_pct)


def owners(tasks: Mapping[tuple[str, str, str], Task]) -> list[str]:
    """The one with most requests first."""
    counts = Counter(owner for (owner, _, _), task in tasks.items() for _ in task)
    return [owner for owner, _ in counts.most_common()]


def recorded(
    tasks: Mapping[tuple[str, str, str], Task], owner: str, busy_pct: float, shift_s: float = 0.0
) -> Person:
    """The first week starts `shift_s` before the first request."""
    requests = [each for key, task in tasks.items() if key[0] == owner for each in task]
    uses = sorted((Use(each.at, each.model, each.tokens) for each in requests), key=lambda use: use.at)
    if not any(use.tokens.context for use in uses):
        raise ValueError(f"owner {owner!r} has no request with any tokens")
    opened_at = uses[0].at - shift_s
    return scaled(uses, opened_at, _whole_weeks(opened_at, uses[-1].at), busy_pct)


def from_readings(rows: Iterable[Row]) -> Person | None:
    """Each rise of the week becomes requests in the hour before it. None if the week never rose."""
    uses, last, opened_at = [], None, 0.0
    for row in rows:
        if row.window != SEVEN_DAY or row.t is None or row.used is None or row.resets_at is None:
            continue
        since_at, since_pct, resets_at = last or (row.t, row.used, row.resets_at)
        opened_at = opened_at or row.resets_at - WEEK_S
        if not same_window(resets_at, row.resets_at):
            since_at, since_pct = max(since_at, row.resets_at - WEEK_S), 0.0
        count = round((min(100.0, row.used) - since_pct) / READ_REQUEST_PCT)
        spread_s = min(READ_SPREAD_S, max(0.0, row.t - since_at))
        uses += [Use(row.t - spread_s * number / count, MODEL, READ_TOKENS) for number in range(count)]
        last = (row.t, since_pct + max(0, count) * READ_REQUEST_PCT, row.resets_at)
    if not (uses and last):
        return None
    uses.sort(key=lambda use: use.at)
    pct_per_usd = READ_REQUEST_PCT / weight_usd(MODEL, READ_TOKENS)
    return Person(uses, opened_at, _whole_weeks(opened_at, last[0]), pct_per_usd)


def ratio(rows: Iterable[Row]) -> float:
    """The weekly points that went with a five-hour point, or 0 if there was no five-hour window."""
    risen: dict[str | None, float] = {}
    last: dict[str | None, tuple[float, float]] = {}
    for row in rows:
        if row.used is not None and row.resets_at is not None:
            used_pct, resets_at = last.get(row.window, (row.used, row.resets_at))
            used_pct = used_pct if same_window(resets_at, row.resets_at) else 0.0
            risen[row.window] = risen.get(row.window, 0.0) + max(0.0, row.used - used_pct)
            last[row.window] = (max(used_pct, row.used), row.resets_at)
    hours_pct = risen.get(FIVE_HOUR)
    return min(1.0, max(0.05, risen.get(SEVEN_DAY, 0.0) / hours_pct)) if hours_pct else 0.0


def _whole_weeks(opened_at: float, last_at: float) -> int:
    return max(1, int((last_at - opened_at - WHOLE_WEEK_S) // WEEK_S) + 1)
