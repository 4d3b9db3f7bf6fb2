"""Imports claude-pacer's limits-history.jsonl."""

import json
import re
import sqlite3
from dataclasses import dataclass, field
from typing import IO

from paced.claude import values
from paced.core.effects import Sampled
from paced.core.usage.readings import WELL_BELOW_PCT, clean_pct, is_current
from paced.core.windows import FIVE_HOUR, SEVEN_DAY, Reading, WindowName, same_window
from paced.history import writer
from paced.history.archive import IMPORTED
from paced.history.database import transaction
from paced.store import lines

FULL_UP_TO_PCT = 200  # as from Claude Code
EARLIEST_AT = 1e9
RISES_TO_DROP = 2
_FIELDS: dict[WindowName, tuple[str, str]] = {
    FIVE_HOUR: ("pct", "resets_at"),
    SEVEN_DAY: ("sd_pct", "sd_resets"),
}

Sample = tuple[float, float, float]  # time, percent, reset


@dataclass(slots=True)
class Outcome:
    """Counts are of readings, of which a line has one or two."""

    added: int = 0
    known: int = 0  # imported before
    stale: int = 0  # an idle session's repeat of a lower figure, or of a window that was over
    too_old: int = 0  # for `history_days`
    bad_lines: list[tuple[int, str]] = field(default_factory=list)


def read(file: IO[bytes], from_at: float, now: float, outcome: Outcome) -> dict[WindowName, list[Sample]]:
    """Raises lines.LimitError."""
    found: dict[WindowName, list[Sample]] = {name: [] for name in _FIELDS}
    good = bad = 0
    for line, text in enumerate(lines.read(file, "replace"), 1):
        if not text.strip():
            continue
        problems: list[str] = []
        samples = _samples(text, now, problems)
        for name, (at, pct, resets_at) in samples.items():
            if at < from_at:
                outcome.too_old += 1
            elif not is_current(name, Reading(pct, resets_at), at):
                outcome.stale += 1
            else:
                found[name].append((at, pct, resets_at))
        outcome.bad_lines += [(line, problem) for problem in problems[:1]]
        if samples:
            good += 1
        else:
            bad += 1
            lines.check_yield(good, bad, "line {}: {}".format(*outcome.bad_lines[0]))
    return found


def _samples(text: str, now: float, problems: list[str]) -> dict[WindowName, Sample]:
    """One bad value costs only its own window's reading."""
    try:
        row = json.loads(text.strip().removesuffix(","))
    except (ValueError, RecursionError):
        row = None
    if not isinstance(row, dict):
        problems.append("it is not a JSON object; the file has one on each line, in UTF-8")
        return {}

    def complain(key: str, advice: str) -> None:
        problems.append(f"{key} is {json.dumps(row[key])[:40] if key in row else 'missing'}; use {advice}")

    at, found = values.instant(row.get("ts")), {}
    if at is None or not EARLIEST_AT <= at <= now + 86400:
        complain("ts", "a past time in epoch milliseconds")
        return {}
    for name, (pct_key, reset_key) in _FIELDS.items():
        if row.get(pct_key) is None and (name == SEVEN_DAY or row.get("sd_pct") is not None):
            continue
        pct, resets_at = _percent(row.get(pct_key)), values.instant(row.get(reset_key))
        if pct is None:
            complain(pct_key, "a number from 0 to 100")
        elif resets_at is None or resets_at < EARLIEST_AT:
            complain(reset_key, "epoch seconds")
        else:
            found[name] = (round(at, 3), pct, resets_at)
    return found


def _percent(value: object) -> float | None:
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,3}(\.[0-9]+)?", value):
        value = float(value)
    return clean_pct(value, FULL_UP_TO_PCT)


def store(db: sqlite3.Connection, found: dict[WindowName, list[Sample]], outcome: Outcome) -> None:
    for name, samples in found.items():
        windows: list[list[Sample]] = []
        for sample in sorted(samples, key=lambda each: each[2]):
            if not windows or not same_window(windows[-1][0][2], sample[2]):
                windows.append([])
            windows[-1].append(sample)
        for window in windows:
            with transaction(db):  # one each, so that a running daemon is not locked out for long
                _merge(db, name, window, outcome)


def _merge(db: sqlite3.Connection, name: WindowName, samples: list[Sample], outcome: Outcome) -> None:
    """Write a window afresh, from these samples and those that it had."""
    stored = db.execute("SELECT id, key FROM windows WHERE account = ? AND name = ?", (IMPORTED, name))
    resets_at = samples[0][2]
    window_id, key = next(
        (row for row in stored.fetchall() if same_window(row[1], resets_at)), (0, int(resets_at))
    )
    query = "SELECT at, read_pct, resets_at FROM readings WHERE window_id = ?"
    known = {(round(at, 3), round(pct, 4)): reset for at, pct, reset in db.execute(query, [window_id])}
    merged = {(at, pct): reset for at, pct, reset in samples} | known
    batch, added, before_pct = writer.Batch(), set(), 0.0
    for at, pct, standing_pct in _believed(sorted(merged)):
        rise_pct, before_pct = max(0.0, standing_pct - before_pct), standing_pct
        batch.add_reading(
            Sampled(at, IMPORTED, name, key, pct, standing_pct, merged[at, pct], rise_pct, None, None)
        )
        if (at, pct) not in known:
            added.add((at, pct))
    stale = sum((at, pct) not in known and (at, pct) not in added for at, pct, _ in samples)
    outcome.added += len(added)
    outcome.stale += stale
    outcome.known += len(samples) - len(added) - stale
    if added:
        db.execute("DELETE FROM readings WHERE window_id = ?", [window_id])
        db.execute("DELETE FROM points WHERE window_id = ?", [window_id])
        db.execute("DELETE FROM windows WHERE id = ?", [window_id])
        writer.write(db, batch)


def _believed(samples: list[tuple[float, float]]) -> list[tuple[float, float, float]]:
    """(time, percent, standing figure), without the repeats of idle sessions.

    The file does not say which readings are fresh. A repeat stays level, so a run of low readings is a drop
    only if it climbs.
    """
    found: list[tuple[float, float, float]] = []
    low: list[tuple[float, float]] = []
    standing_pct, rises = 0.0, 0
    for at, pct in samples:
        if pct > standing_pct - WELL_BELOW_PCT:
            standing_pct, low, rises = max(standing_pct, pct), [], 0
            found.append((at, pct, standing_pct))
            continue
        if low and pct < low[-1][1]:
            low, rises = [], 0
        rises += bool(low) and pct > low[-1][1]
        low.append((at, pct))
        if rises == RISES_TO_DROP:
            found += [(low_at, low_pct, low_pct) for low_at, low_pct in low]
            standing_pct, low, rises = pct, [], 0
    return found
