"""History as a trace, which `paced replay` runs to the figures that stood at the time."""

import csv
import heapq
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import IO

from paced.core.window import LENGTH_S, WindowName, same_window
from paced.history.archive import Archive, Entry
from paced.replay.trace import Row

WITNESS = "confirmation"


def trace(archive: Archive, from_at: float) -> Iterator[Row]:
    """The readings from that time on.

    The core believes a drop, or a window that replaces a live one, only from two fresh readings, and the
    history has just the second. So that push is given twice. Then, as a trace cannot say when a request
    began, each session's next push goes without its cost, which is how a trace vouches for a reading.
    """
    merged = heapq.merge(*(_entries(archive, name, from_at) for name in LENGTH_S), key=lambda each: each.at)
    latest: dict[WindowName, Entry] = {}
    vouched: set[str | None] | None = None
    for (at, session), group in groupby(merged, key=lambda each: (each.at, each.session)):
        push = list(group)
        if any(_contradicts(latest.get(each.name), each) for each in push):
            yield from (Row(at, each.name, each.read_pct, each.resets_at, WITNESS, None) for each in push)
            vouched = set()
        for each in push:
            cost_usd = each.cost_usd if vouched is None or session in vouched else None
            latest[each.name] = each
            yield Row(at, each.name, each.read_pct, each.resets_at, session, cost_usd)
        if vouched is not None:
            vouched.add(session)


def write_csv(rows: Iterable[Row], file: IO[str]) -> None:
    out = csv.writer(file, lineterminator="\n")
    out.writerow(Row._fields)
    for t, window, used, resets_at, session, cost_usd in rows:
        out.writerow(
            (_number(t), window, _number(used), _number(resets_at), _text(session), _number(cost_usd))
        )


def _entries(archive: Archive, name: WindowName, from_at: float) -> Iterator[Entry]:
    """In time order, with only windows that overlap in memory together."""
    windows = sorted((w for w in archive.windows(name) if w.last_at >= from_at), key=lambda w: w.first_at)
    pending: list[Entry] = []
    for window in windows:
        first_at = window.first_at
        yield from (each for each in pending if each.at < first_at)
        pending = [each for each in pending if each.at >= first_at] + archive.entries(window, from_at)
        pending.sort(key=lambda each: each.at)
    yield from pending


def _contradicts(before: Entry | None, entry: Entry) -> bool:
    if before is None or entry.at >= before.resets_at:
        return False
    return entry.standing_pct < before.standing_pct or not same_window(before.resets_at, entry.resets_at)


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.6f}".rstrip("0").rstrip(".")


def _text(value: str | None) -> str:
    """A spreadsheet would run some text as a formula."""
    return f"'{value}" if value and value[0] in "=+-@\t\r\n '" else value or ""
