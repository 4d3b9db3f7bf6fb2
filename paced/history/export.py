"""History as a trace, which `paced replay` runs to the figures that stood at the time."""

import csv
import heapq
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import IO

from paced.core.usage.readings import DOUBTS_TO_DROP
from paced.core.windows import LENGTH_S, WindowName, same_window
from paced.history.archive import Archive, Entry
from paced.replay.trace import Row

WITNESSES = ("confirmation-1", "confirmation-2")


def trace(archive: Archive, from_at: float) -> Iterator[Row]:
    """The readings from that time on.

    The daemon believed some on evidence that a trace has no column for: a request's start, or a push that
    was doubted and so not kept. Those are also given with no cost, which is how a trace vouches for a reading.
    """
    merged = heapq.merge(*(_entries(archive, name, from_at) for name in LENGTH_S), key=lambda each: each.at)
    latest: dict[WindowName, Entry] = {}
    heard: dict[tuple[str | None, WindowName], Entry] = {}
    pushed: dict[str | None, Entry] = {}
    restarted_at = 0.0
    for (at, session), group in groupby(merged, key=lambda each: (each.at, each.session)):
        push, witnesses = list(group), 0
        for each in push:
            before, previous = latest.get(each.name), heard.get((session, each.name))
            if _contradicts(before, each):
                witnesses, restarted_at = DOUBTS_TO_DROP, at
            elif _is_news(before, each) and _looks_stale(each, previous, pushed.get(session), restarted_at):
                witnesses = max(witnesses, 1)
            latest[each.name] = heard[session, each.name] = each
        pushed[session] = push[0]
        for witness in WITNESSES[:witnesses]:
            yield from (Row(at, each.name, each.read_pct, each.resets_at, witness, None) for each in push)
        yield from (
            Row(at, each.name, each.read_pct, each.resets_at, session, each.cost_usd) for each in push
        )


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


def _is_news(before: Entry | None, entry: Entry) -> bool:
    return before is None or entry.at >= before.resets_at or entry.standing_pct != before.standing_pct


def _looks_stale(entry: Entry, previous: Entry | None, last: Entry | None, restarted_at: float) -> bool:
    """Whether the core could take it for a repeat, given its session's `previous` reading of the same window
    and its `last` of any."""
    if entry.cost_usd is None:
        return False
    if last is None or last.at < restarted_at:
        return restarted_at > 0
    if last.cost_usd is not None and entry.cost_usd > last.cost_usd:
        return False
    return restarted_at > 0 or (previous is not None and entry.read_pct <= previous.read_pct)


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.6f}".rstrip("0").rstrip(".")


def _text(value: str | None) -> str:
    """A spreadsheet would run some text as a formula."""
    return f"'{value}" if value and value[0] in "=+-@\t\r\n '" else value or ""
