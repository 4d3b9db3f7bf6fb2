"""Turns a trace's rows into pushes, gives them to the core in time order, and reads back what it knew."""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from paced.core import assess
from paced.core.config import Config
from paced.core.events import Caller, Push
from paced.core.machine import step
from paced.core.state import Moment, State
from paced.core.usage import accounts, standing
from paced.core.usage.readings import clean_pct, is_current
from paced.core.windows import Reading, WindowName
from paced.replay.trace import Row

FULL_UP_TO_PCT = 200  # as from Claude Code


@dataclass(frozen=True, slots=True)
class Line:
    """What paced would have said just after one row. None is unknown."""

    t: float | None
    window: WindowName | None
    used_pct: float | None = None
    expected_pct: float | None = None
    low_pct: float | None = None
    high_pct: float | None = None
    verdict: str | None = None


@dataclass(frozen=True, slots=True)
class Standing:
    """A live window just after a push that named it."""

    at: float
    account: str
    name: WindowName
    key: int
    ends_at: float
    used_pct: float
    band: tuple[float, float, float] | None  # low, expected, high


def standings(rows: Sequence[Row], config: Config) -> Iterator[Standing]:
    state = State()
    for at, indices in _instants(rows):
        for push in _pushes(rows[index] for index in indices):
            step(state, push, config, at)
            m = Moment(state, config, at)
            yield from filter(None, (_standing(m, push.caller, name) for name in push.readings))


def lines(rows: Sequence[Row], config: Config) -> list[Line]:
    """One line for each row, in the rows' order. None draws on a later row, even of its own push."""
    state, found = State(), [Line(row.t, row.window) for row in rows]
    for at, indices in _instants(rows):
        last_index = {rows[index].session: index for index in indices}
        pending: list[Row] = []
        for index in indices:
            row = rows[index]
            pending.append(row)
            while pending and last_index[session := pending[0].session] <= index:
                step(state, _push([each for each in pending if each.session == session]), config, at)
                pending = [each for each in pending if each.session != session]
            # Half a push would make its other half look like a repeat, so it is tried on a copy.
            view = pickle.loads(pickle.dumps(state)) if pending else state
            for push in _pushes(pending):
                step(view, push, config, at)
            found[index] = _line(Moment(view, config, at), row)
    return found


def is_usable(row: Row) -> bool:
    """Whether the core could take the row as a reading."""
    used_pct = clean_pct(row.used, FULL_UP_TO_PCT)
    if row.t is None or row.window is None or used_pct is None:
        return False
    return is_current(row.window, Reading(used_pct, row.resets_at), row.t)


def _instants(rows: Sequence[Row]) -> Iterator[tuple[float, list[int]]]:
    """Each time in order, with the indices of its rows. A row with no time cannot be placed."""
    timed = sorted((row.t, index) for index, row in enumerate(rows) if row.t is not None)
    for at, group in groupby(timed, key=lambda pair: pair[0]):
        yield at, [index for _, index in group]


def _pushes(rows: Iterable[Row]) -> Iterator[Push]:
    by_session: dict[str | None, list[Row]] = {}
    for row in rows:
        by_session.setdefault(row.session, []).append(row)
    return map(_push, by_session.values())


def _caller(row: Row) -> Caller:
    return Caller(directory="trace", session=row.session or "unnamed")


def _push(rows: list[Row]) -> Push:
    readings = {
        row.window: Reading(used_pct, row.resets_at)
        for row in rows
        if row.window and (used_pct := clean_pct(row.used, FULL_UP_TO_PCT)) is not None
    }
    costs = [row.cost_usd for row in rows if row.cost_usd is not None and row.cost_usd >= 0]
    return Push(_caller(rows[0]), readings, max(costs, default=None), has_windows=True, fresh=not costs)


def _standing(m: Moment, caller: Caller, name: WindowName) -> Standing | None:
    account = accounts.find(m, caller)
    window = standing.windows(m, account).get(name)
    if account is None or window is None or not window.is_live(m.now):
        return None
    outlook = assess.forecasts(m, account, {name: window}, assess.activity(m, account))[name]
    low, expected, high = outlook.low_pct, outlook.expected_pct, outlook.high_pct
    band = None if low is None or expected is None or high is None else (low, expected, high)
    return Standing(m.now, account.id, name, window.key, window.ends_at, window.used_pct, band)


def _line(m: Moment, row: Row) -> Line:
    caller = _caller(row)
    word = assess.verdict(m, accounts.find(m, caller), None).verdict
    line = Line(row.t, row.window, verdict=None if word == "NO-DATA" else word)
    standing = _standing(m, caller, row.window) if row.window else None
    if standing is None:
        return line
    low, expected, high = standing.band or (None, None, None)
    return replace(line, used_pct=standing.used_pct, expected_pct=expected, low_pct=low, high_pct=high)
