"""Events that could not be delivered, one file for each session.

Every client replays them over state.json, under one lock, so that the fleet shares one ledger even with no
daemon. The daemon takes them in and deletes them.
"""

import contextlib
import hashlib
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import msgspec

from paced.core import events as ev
from paced.store import files, format_1, formats
from paced_client import locks, paths

MAX_ENTRIES = 200  # in a file, before it is thinned
MAX_ORDERS = 2000  # holds, budgets, priorities and leases, which are never thinned away
MAX_FILES = 1000
KEPT_OF_EACH_KIND = 20
_KINDS: dict[str, type[ev.Event]] = {  # by their names on disk
    "Push": ev.Push, "MonitorWrote": ev.MonitorWrote, "Start": ev.Start, "End": ev.End, "Prompt": ev.Prompt,
    "Admit": ev.Admit, "Report": ev.Report, "Withdraw": ev.Withdraw, "Refused": ev.Refused, "Decline": ev.Decline,
    "HoldByHand": ev.HoldByHand, "Release": ev.Release, "SetPriority": ev.SetPriority, "SetBudget": ev.SetBudget,
    "Acquire": ev.Acquire, "EndLease": ev.EndLease, "Tick": ev.Tick,
}  # fmt: skip
_NAMES = {kind: name for name, kind in _KINDS.items()}
_ORDERS_FILE = "control.jsonl"


class Entry(msgspec.Struct):
    id: str
    place: int
    at: float
    event: ev.Event


@contextlib.contextmanager
def locked(patience_s: float) -> Iterator[bool]:
    """Yields whether the lock was had: its holder may be a stopped process, and a sandbox may forbid it."""
    try:
        descriptor = os.open(paths.home(), os.O_RDONLY)
    except OSError:
        yield False
        return
    try:
        yield locks.take(descriptor, patience_s)
    finally:
        os.close(descriptor)


def found_in(folder: str) -> list[Path]:
    with contextlib.suppress(OSError):
        return sorted(Path(folder).glob("*.jsonl"))
    return []


def read(found: list[Path]) -> list[Entry]:
    """Their entries, in the order in which they were made."""
    entries = []
    for path in found:
        with contextlib.suppress(OSError):
            for raw in path.read_bytes().splitlines():
                with contextlib.suppress(
                    ValueError, LookupError, TypeError, AttributeError
                ):  # a damaged line
                    entries.append(_decode(raw))
    return sorted(entries, key=lambda entry: (entry.place, entry.at))


def _decode(raw: bytes) -> Entry:
    found = msgspec.json.decode(raw)
    line = msgspec.convert(found if "format" in found else format_1.inbox_line(found), formats.InboxLine)
    fields = {
        name: value
        for name, value in msgspec.structs.asdict(line.event).items()
        if value is not msgspec.UNSET
    }
    return Entry(
        line.id, line.place, line.at, msgspec.convert(fields, _KINDS[line.kind], from_attributes=True)
    )


def append(folder: str, event: ev.Event, place: int, at: float) -> None:
    """Raises OSError."""
    caller, is_order = getattr(event, "caller", None), isinstance(event, ev.Order)
    owner = "" if caller is None else caller.session or ""
    path = Path(
        folder, _ORDERS_FILE if is_order else hashlib.sha256(owner.encode()).hexdigest()[:16] + ".jsonl"
    )
    os.makedirs(paths.home(), mode=0o700, exist_ok=True)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    entries = read([path])
    if len(entries) >= MAX_ENTRIES:
        entries = _standing(entries, at) if is_order else _latest(entries)
    if len(entries) >= MAX_ORDERS and not isinstance(event, ev.Release | ev.EndLease):
        raise OSError(0, f"{MAX_ORDERS} changes are waiting for the daemon, which is the limit")
    if not entries and len(found := found_in(folder)) >= MAX_FILES:
        min((each for each in found if each.name != _ORDERS_FILE), key=os.path.getmtime).unlink()
    entries.append(Entry(os.urandom(6).hex(), place, at, event))
    _write(path, entries, durable=is_order)


def _latest(entries: list[Entry]) -> list[Entry]:
    """Costs are running totals, so the first entries and the last of each kind say nearly everything."""
    later: Counter[type] = Counter()
    kept = []
    for entry in reversed(entries[4:]):
        later[type(entry.event)] += 1
        if later[type(entry.event)] <= KEPT_OF_EACH_KIND:
            kept.append(entry)
    return entries[:4] + kept[::-1]


def _standing(entries: list[Entry], now: float) -> list[Entry]:
    """Without leases that are over, and with only the last of any order that was given twice."""
    kept: dict[object, Entry] = {}
    for entry in entries:
        event = entry.event
        if isinstance(event, ev.Acquire):
            if now < entry.at + event.ttl_s:
                kept.setdefault(event.lease, entry)
        elif isinstance(event, ev.EndLease) and event.lease in kept:
            del kept[event.lease]
        else:
            kept[event] = entry
    return sorted(kept.values(), key=lambda entry: entry.place)


def _write(path: Path, entries: list[Entry], durable: bool) -> None:
    lines = (
        formats.InboxLine(
            format=formats.FORMAT,
            id=each.id,
            place=each.place,
            at=each.at,
            kind=_NAMES[type(each.event)],
            event=msgspec.convert(each.event, formats.Event, from_attributes=True),
        )
        for each in entries
    )
    files.replace(str(path), msgspec.json.Encoder().encode_lines(lines), durable=durable)
