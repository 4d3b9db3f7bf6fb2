"""Puts the core's effects into history.db, and keeps it within its bounds."""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from paced.core import effects as fx
from paced.core.state import Moment
from paced.core.usage import accounts
from paced.history.database import transaction
from paced.history.points import Row, rows_of

MAX_ROWS = {"readings": 2_000_000, "spend": 1_000_000, "points": 1_000_000, "holds": 100_000}
PRUNE_ROWS = 20_000  # from each table at a time, so that no transaction is long


@dataclass(slots=True)
class Batch:
    """Effects as rows, not yet written."""

    readings: dict[tuple[str, str, int], list[fx.Sampled]] = field(default_factory=dict)  # by window
    spend: list[Row] = field(default_factory=list)
    holds: list[Row] = field(default_factory=list)
    size: int = 0

    def add(self, m: Moment) -> None:
        for effect in m.effects:
            match effect:
                case fx.Sampled():
                    if leap_s := _leap_s(m, effect.account):
                        effect = replace(effect, at=effect.at + leap_s, resets_at=effect.resets_at + leap_s)
                    self.add_reading(effect)
                    continue
                case fx.Spent(at, account, session, usd):
                    self.spend.append((at + _leap_s(m, account), account, session, usd))
                case fx.HoldBegan(at, account, session, reason, window, until_at):
                    self.holds.append((at, account, session, "hold", reason, window, until_at))
                case fx.HoldEnded(at, session):
                    self.holds.append((at, None, session, "release", None, None, None))
                case fx.Stopped(at, session, reason, parked_until_at):
                    known = m.state.sessions.get(session)
                    window = known.stop.window if known and known.stop else None
                    # A session that is stopped before its first response has only its folder's account.
                    judged_on = accounts.find(m, known.caller) if known else None
                    account = judged_on.id if judged_on else None
                    kind = "hold" if parked_until_at else "stop"
                    self.holds.append((at, account, session, kind, reason, window, parked_until_at))
                case _:
                    continue
            self.size += 1

    def add_reading(self, reading: fx.Sampled) -> None:
        self.readings.setdefault((reading.account, reading.window, reading.window_key), []).append(reading)
        self.size += 1


def _leap_s(m: Moment, account: str | None) -> float:
    """What to add to a time where this machine's clock is wrong by more than a day."""
    skew_s = m.state.accounts[account].clock.skew_s if account in m.state.accounts else 0.0
    return skew_s if abs(skew_s) > 86400 else 0.0


def write(db: sqlite3.Connection, batch: Batch) -> None:
    """Call this inside a transaction."""
    for identity, readings in batch.readings.items():
        last = readings[-1]
        times = [each.at for each in readings]
        peak_pct = max(each.standing_pct for each in readings)
        db.execute(
            """INSERT INTO windows VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)
            ON CONFLICT (account, name, key) DO UPDATE SET
                resets_at = excluded.resets_at, used_pct = excluded.used_pct,
                first_at = min(first_at, excluded.first_at), last_at = max(last_at, excluded.last_at),
                peak_pct = max(peak_pct, excluded.peak_pct)""",
            (*identity, last.resets_at, min(times), max(times), last.standing_pct, peak_pct),
        )
        found = db.execute(
            "SELECT id FROM windows WHERE (account, name, key) = (?, ?, ?)", identity
        ).fetchone()
        rows = [
            (r.at, found[0], r.used_pct, r.standing_pct, r.resets_at, r.session, r.cost_usd) for r in readings
        ]
        _insert(db, "readings", rows)
        _insert(
            db, "points", [row for r in readings for row in rows_of(found[0], r.at, r.rise_pct, r.spent_pct)]
        )
    _insert(db, "spend", batch.spend)
    _insert(db, "holds", batch.holds)


def _insert(db: sqlite3.Connection, table: str, rows: Sequence[Row]) -> None:
    # One statement for all rows. `executemany` would queue for the interpreter's lock again after each
    # row, behind a busy event loop.
    if rows:
        columns = ", ".join(f"json_extract(value, '$[{index}]')" for index in range(len(rows[0])))
        db.execute(
            f"INSERT INTO {table} SELECT {columns} FROM json_each(?)", [msgspec.json.encode(rows).decode()]
        )


def prune(db: sqlite3.Connection, before_at: float) -> bool:
    """Delete some of what is too old or too much, oldest first. Returns whether any may be left."""
    deleted = []
    with transaction(db):
        for table, max_rows in MAX_ROWS.items():
            cut_at = max(before_at, _oldest_kept_at(db, table, max_rows))
            oldest = f"SELECT rowid FROM {table} WHERE at < ? ORDER BY at LIMIT {PRUNE_ROWS}"
            deleted.append(db.execute(f"DELETE FROM {table} WHERE rowid IN ({oldest})", [cut_at]).rowcount)
        if any(deleted):
            db.execute("DELETE FROM windows WHERE NOT EXISTS (SELECT 1 FROM readings WHERE window_id = id)")
            db.execute("DELETE FROM points WHERE window_id NOT IN (SELECT id FROM windows)")
    return max(deleted) == PRUNE_ROWS


def _oldest_kept_at(db: sqlite3.Connection, table: str, max_rows: int) -> float:
    (span,) = db.execute(
        f"SELECT (SELECT max(rowid) FROM {table}) - (SELECT min(rowid) FROM {table})"
    ).fetchone()
    if span is None or span < max_rows:  # spares a count, which reads the whole index
        return 0.0
    found = db.execute(f"SELECT at FROM {table} ORDER BY at DESC LIMIT 1 OFFSET {max_rows - 1}").fetchone()
    return float(found[0]) if found else 0.0
