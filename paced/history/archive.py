"""Reads one account's history.

Another monitor's readings, and imported ones, name no account. They are stored under names of their own and
joined here to the account that they describe, where they fill in what it did not see itself.
"""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from paced.core.effects import Reason
from paced.core.usage.readings import WELL_BELOW_PCT
from paced.core.usage.standing import MONITOR
from paced.core.windows import FIVE_HOUR, KINDS, LENGTH_S, SEVEN_DAY, WindowName, same_window
from paced.history import database
from paced.history.database import HistoryError

IMPORTED = "claude-pacer"
GUESTS = (MONITOR, IMPORTED)
LONGEST_HOLD_S = 8 * 86400


class Part(NamedTuple):
    """A row of `windows`: what one source saw of a window."""

    id: int
    account: str
    name: WindowName
    resets_at: float
    first_at: float
    last_at: float
    used_pct: float
    peak_pct: float


class Entry(NamedTuple):
    """A row of `readings`."""

    at: float
    name: WindowName
    read_pct: float
    standing_pct: float
    resets_at: float
    session: str | None
    cost_usd: float | None


@dataclass(slots=True)
class PastWindow:
    parts: list[Part] = field(default_factory=list)  # the most trusted first

    @property
    def name(self) -> WindowName:
        return self.parts[0].name

    @property
    def resets_at(self) -> float:
        return self.parts[0].resets_at

    @property
    def opened_at(self) -> float:
        return self.resets_at - LENGTH_S[self.name]

    @property
    def first_at(self) -> float:
        return min(part.first_at for part in self.parts)

    @property
    def last_at(self) -> float:
        return max(part.last_at for part in self.parts)

    @property
    def used_pct(self) -> float:
        own = self.parts[0]
        return max(part.used_pct for part in self.parts if part is own or part.last_at > own.last_at)

    @property
    def peak_pct(self) -> float:
        return max(part.peak_pct for part in self.parts)


@dataclass(slots=True)
class PastHold:
    kind: Literal["hold", "stop"]
    session: str
    reason: Reason
    window: WindowName | None
    began_at: float
    until_at: float | None
    ended_at: float | None = None


Names = Callable[[], dict[str, str]]  # of accounts, by id. They are slow to find, and seldom needed


class Archive:
    def __init__(self, db: sqlite3.Connection, chosen: str | None, usual: str | None, names: Names) -> None:
        """The account that is named, or whose id starts, with `chosen`, else `usual`, else the most recently active."""
        self._db, self.names = db, names
        self._windows: dict[WindowName, list[PastWindow]] = {}
        by_account: dict[str, list[Part]] = {}
        columns = ", ".join(Part._fields)
        for row in db.execute(f"SELECT {columns} FROM windows ORDER BY last_at DESC"):
            by_account.setdefault(row[1], []).append(Part(*row))
        for guest in GUESTS:
            if guest in by_account and (host := _host(guest, by_account)):
                by_account[host] += by_account.pop(guest)
        self.accounts = list(by_account)
        if chosen is None:
            self.account = usual if usual in self.accounts else next(iter(self.accounts), None)
        else:
            self.account = choose(self.accounts, names(), chosen)
        self._parts = by_account.get(self.account or "", [])

    def windows(self, name: WindowName) -> list[PastWindow]:
        """The most recently read first."""
        if name not in self._windows:
            self._windows[name] = self._gathered(name)
        return self._windows[name]

    def _gathered(self, name: WindowName) -> list[PastWindow]:
        found: list[PastWindow] = []
        for part in sorted((p for p in self._parts if p.name == name), key=lambda p: p.resets_at):
            if not found or not same_window(found[-1].resets_at, part.resets_at):
                found.append(PastWindow())
            found[-1].parts.append(part)
        for window in found:
            window.parts.sort(key=lambda part: (part.account != self.account, part.account == IMPORTED))
        return sorted(found, key=lambda window: -window.last_at)

    def entries(self, window: PastWindow, from_at: float = 0.0) -> list[Entry]:
        """A window's readings in order, each with the figure that stood after it."""
        rows = self._readings(window, from_at, ", read_pct, resets_at, session, cost_usd")
        name = window.name
        return [Entry(at, name, read_pct, standing_pct, *rest) for at, standing_pct, read_pct, *rest in rows]

    def curve(self, window: PastWindow) -> list[tuple[float, float]]:
        """The same as (time, standing figure) alone, which is several times quicker to read."""
        return self._readings(window, 0.0, "")

    def _readings(self, window: PastWindow, from_at: float, more_columns: str) -> list[Any]:
        """Each row starts with its time and its standing figure."""
        query = f"""SELECT at, standing_pct{more_columns}
            FROM readings WHERE window_id = ? AND at >= ? ORDER BY at, rowid"""
        found: list[Any] = []
        for part in window.parts:
            rows = self._db.execute(query, (part.id, from_at)).fetchall()
            if found:
                (first_at, first_pct), (last_at, last_pct) = found[0][:2], found[-1][:2]
                before = [row for row in rows if row[0] < first_at and row[1] <= first_pct]
                after = [row for row in rows if row[0] > last_at and row[1] >= last_pct]
                rows = before + found + after
            found = rows
        standing_pct = 0.0
        for index, row in enumerate(found):
            # A monitor's figure may dip, which is no drop.
            if standing_pct > row[1] > standing_pct - WELL_BELOW_PCT:
                found[index] = (row[0], standing_pct, *row[2:])
            else:
                standing_pct = row[1]
        return found

    def ends(self, part: Part, from_at: float, to_at: float) -> list[tuple[float, float]]:
        """The first and the last (time, standing figure) in a span, or nothing."""
        query = "SELECT at, standing_pct FROM readings WHERE window_id = ? AND at BETWEEN ? AND ? ORDER BY at"
        span = (part.id, from_at, to_at)
        return [
            row for order in ("ASC", "DESC") for row in self._db.execute(f"{query} {order} LIMIT 1", span)
        ]

    def points(self, window: PastWindow) -> list[tuple[float, str, float]]:
        """(time, session, points), in order."""
        query = "SELECT at, session, pct FROM points WHERE window_id = ? AND session IS NOT NULL ORDER BY at"
        return sorted(row for part in window.parts for row in self._db.execute(query, [part.id]))

    def points_by_session(self, from_at: float, to_at: float) -> list[tuple[WindowName, str, float]]:
        query = """SELECT name, session, total(pct) FROM points JOIN windows ON id = window_id
            WHERE at > ? AND at <= ? AND account = ? AND session IS NOT NULL GROUP BY name, session"""
        return self._db.execute(query, (from_at, to_at, self.account)).fetchall()

    def risen_pct(self, part: Part, from_at: float, to_at: float) -> float:
        """A window's growth in a span, whoever spent it."""
        query = "SELECT total(pct) FROM points WHERE window_id = ? AND at > ? AND at <= ?"
        return float(self._db.execute(query, (part.id, from_at, to_at)).fetchone()[0])

    def spend(self, window: PastWindow, from_at: float, to_at: float) -> dict[str, float]:
        """Dollars, by session."""
        query = f"SELECT session, total(usd) FROM {_spend_in(window)} GROUP BY session"
        return dict(self._db.execute(query, (from_at, to_at, self.account)))

    def spend_by_session(self, from_at: float, to_at: float) -> dict[str, float]:
        query = (
            "SELECT session, total(usd) FROM spend WHERE at > ? AND at <= ? AND account = ? GROUP BY session"
        )
        return dict(self._db.execute(query, (from_at, to_at, self.account)))

    def spend_totals(self, window: PastWindow, from_at: float, to_at: float) -> tuple[float, int]:
        """Dollars, and how many sessions spent them."""
        query = f"SELECT total(usd), count(DISTINCT session) FROM {_spend_in(window)}"
        usd, sessions = self._db.execute(query, (from_at, to_at, self.account)).fetchone()
        return round(usd, 6), sessions

    def hold_counts(self, from_at: float, to_at: float) -> tuple[int, int]:
        """How many holds, and how many stops, began in a span."""
        query = "SELECT kind, account, session, at FROM holds WHERE at >= ? AND at < ? AND kind != 'release'"
        kinds = [kind for kind, *whose in self._db.execute(query, (from_at, to_at)) if self._is_own(*whose)]
        return kinds.count("hold"), kinds.count("stop")

    def last_decisions(
        self, count: int
    ) -> list[tuple[float, str, str, str | None, str | None, float | None]]:
        """The last holds, releases and stops of any account, in order."""
        query = "SELECT at, session, kind, reason, window, until_at FROM holds ORDER BY at DESC, rowid DESC LIMIT ?"
        return self._db.execute(query, (count,)).fetchall()[::-1]

    def holds(self, from_at: float, to_at: float) -> list[PastHold]:
        """Holds and stops that touch a span, in order."""
        query = """SELECT account, kind, session, reason, window, at, until_at FROM holds
            WHERE at BETWEEN ? AND ? ORDER BY at, rowid"""
        found: list[PastHold] = []
        unended: dict[str, PastHold] = {}
        for account, *row in self._db.execute(query, (from_at - LONGEST_HOLD_S, to_at + LONGEST_HOLD_S)):
            hold = PastHold(*row)
            if hold.kind != "stop" and (before := unended.pop(hold.session, None)):
                before.ended_at = hold.began_at if row[0] == "release" else None
            if hold.kind == "hold":
                unended[hold.session] = hold
            if (
                row[0] != "release"
                and hold.began_at < to_at
                and self._is_own(account, hold.session, hold.began_at)
            ):
                found.append(hold)
        # A hold that the reset ended is lifted a moment into the next window, and is no part of that one.
        return [
            hold
            for hold in found
            if hold.began_at >= from_at or min(hold.ended_at or to_at, hold.until_at or to_at) > from_at
            if hold.began_at >= from_at or hold.ended_at or unended.get(hold.session) is hold
        ]

    def _is_own(self, account: str | None, session: str, at: float) -> bool:
        """A row that names no account is the only account's, or that of its session's nearest row that names one."""
        if account is not None or len(self.accounts) < 2:
            return account in (None, self.account)
        rows = (
            "SELECT account, at FROM {} WHERE at BETWEEN :at - :span AND :at + :span AND session = :session"
        )
        query = f"""SELECT account FROM ({rows.format("holds")} UNION ALL {rows.format("spend")})
            WHERE account IS NOT NULL ORDER BY abs(at - :at) LIMIT 1"""
        nearest = self._db.execute(
            query, {"at": at, "span": LENGTH_S[FIVE_HOUR], "session": session}
        ).fetchone()
        return bool(nearest == (self.account,))


@contextmanager
def opened(
    path: str, chosen: str | None = None, usual: str | None = None, names: Names = dict
) -> Iterator[Archive]:
    """Raises HistoryError. With no file, the archive is empty."""
    with database.explained(path):
        db = database.open_to_read(path)
    if db is None:
        db = sqlite3.connect(":memory:")
        db.executescript(";".join(database.SCHEMA))
    with database.sqlite_explained(path), closing(db):
        database.upgrade(db, is_temporary=True)
        yield Archive(db, chosen, usual, names)


def _spend_in(window: PastWindow) -> str:
    """The rows of a span and an account. A model's own week was spent only by the sessions that brought its readings."""
    rows = "spend WHERE at > ? AND at <= ? AND account = ?"
    if not KINDS[window.name].models or window.parts[0].account in GUESTS:
        return rows
    ids = ", ".join(str(part.id) for part in window.parts)
    return f"{rows} AND session IN (SELECT session FROM readings WHERE window_id IN ({ids}))"


def _host(guest: str, by_account: dict[str, list[Part]]) -> str | None:
    """The account that shares a week with a guest or, failing that, the only one, unless their weeks clash."""
    hosts = [name for name in by_account if name not in GUESTS] or [n for n in by_account if n != guest]
    theirs = _weeks(by_account[guest])
    apart = {host: [abs(a - b) for a in _weeks(by_account[host]) for b in theirs] for host in hosts}
    for host, distances in apart.items():
        if any(same_window(distance, 0) for distance in distances):
            return host
    if len(hosts) == 1 and all(distance > LENGTH_S[SEVEN_DAY] - 3600 for distance in apart[hosts[0]]):
        return hosts[0]
    return None


def _weeks(parts: Iterable[Part]) -> list[float]:
    return [part.resets_at for part in parts if part.name == SEVEN_DAY]


def choose(ids: list[str], names: dict[str, str], chosen: str) -> str:
    """The first account with this id or name, or the only one whose id starts so. Raises HistoryError."""
    exact = [each for each in ids if chosen in (each, names.get(each))]
    found = exact[:1] or [each for each in ids if each.startswith(chosen)]
    if len(found) != 1:
        problem = f"{len(found)} accounts start" if found else "no account starts"
        known = ", ".join(names.get(each, each) for each in ids)
        raise HistoryError(
            f"{problem} with {chosen!r}; " + (f"choose from {known}" if ids else "none is known")
        )
    return found[0]
