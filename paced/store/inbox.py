"""Events that could not be delivered, which the daemon takes in and deletes.

Each call leaves its events in a loose file of its own, so writing needs no lock. Whoever has the lock moves
the loose files to the end of one log from time to time. An entry has an id, by which nobody applies it twice.
"""

import contextlib
import os
import signal
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import msgspec

from paced.core import events as ev
from paced.core.state import State
from paced.store import files, formats
from paced_client import locks, paths

MAX_LOOSE = 2000  # entries, which pile up only while nobody can have the lock
MAX_LOG_BYTES = 32 << 20  # about 70,000 entries
_KINDS: dict[str, type[ev.Event]] = {  # by their names on disk
    "Push": ev.Push, "MonitorWrote": ev.MonitorWrote, "Start": ev.Start, "End": ev.End, "Prompt": ev.Prompt,
    "Admit": ev.Admit, "Report": ev.Report, "Withdraw": ev.Withdraw, "Refused": ev.Refused, "Answer": ev.Answer,
    "HoldByHand": ev.HoldByHand, "Release": ev.Release, "SetPriority": ev.SetPriority, "SetBudget": ev.SetBudget,
    "Acquire": ev.Acquire, "EndLease": ev.EndLease, "Tick": ev.Tick, "Watched": ev.Watched,
    "Allow": ev.Allow, "JobChanged": ev.JobChanged,
    "Presence": ev.Presence, "Checked": ev.Checked, "Busy": ev.Busy, "Dispatched": ev.Dispatched,
}  # fmt: skip
_NAMES = {kind: name for name, kind in _KINDS.items()}
_LOG = "log.jsonl"


class Entry(msgspec.Struct):
    id: str
    place: int
    at: float
    event: ev.Event | State  # a whole state stands for the entries that were cut from a full log
    pid_space: int | None  # where the writer saw its session's process alive
    line: bytes


class Loose(msgspec.Struct):
    files: list[str]
    entries: list[Entry]  # in the order in which they were made


@contextlib.contextmanager
def locked(patience_s: float) -> Iterator[bool]:
    """Yields whether the lock was had in time. Raises OSError if the state folder cannot be locked at all."""
    with contextlib.ExitStack() as cleanup:
        # Ctrl-Z takes effect afterwards, or one suspended session would keep all the others waiting.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])
        cleanup.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        descriptor = os.open(paths.home(), os.O_RDONLY)
        cleanup.callback(os.close, descriptor)
        yield locks.take(descriptor, patience_s)


def log_file(folder: str) -> str:
    return f"{folder}/{_LOG}"


def found_in(folder: str) -> list[str]:
    with contextlib.suppress(OSError):
        return [f"{folder}/{name}" for name in sorted(os.listdir(folder)) if name.endswith(".jsonl")]
    return []


def read_loose(folder: str) -> Loose:
    """Read these before the log, and both before state.json: that is the way in which entries move."""
    loose = Loose([], [])
    for path in found_in(folder):
        if path != log_file(folder):
            with contextlib.suppress(OSError), open(path, "rb") as file:
                loose.entries += _decoded(file)
                loose.files.append(path)
    loose.entries.sort(key=lambda entry: (entry.place, entry.at))
    return loose


def read_log(folder: str, skip_bytes: int = 0) -> Iterator[Entry]:
    """The file is read now, and its entries are decoded as they are asked for."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError), open(log_file(folder), "rb") as file:
        file.seek(skip_bytes)
        return _decoded(file.read().splitlines())
    return iter(())


def unseen(logged: Iterable[Entry], loose: Loose, done: list[str], ids: list[str]) -> Iterator[Entry]:
    """The entries that a state with those in `done` still lacks. Every id that is found is added to `ids`."""
    skipped, met = set(done), set()
    for entry in chain(logged, loose.entries):
        if entry.id not in met:
            met.add(entry.id)
            ids.append(entry.id)
            if entry.id not in skipped:
                yield entry
                if isinstance(entry.event, State):  # it has replaced whatever later entries had done
                    skipped.clear()


def _decoded(lines: Iterable[bytes]) -> Iterator[Entry]:
    for raw in lines:
        try:
            entry = _decode(raw.strip())
        except (ValueError, LookupError, TypeError, AttributeError):  # a damaged line
            continue
        yield entry


def _decode(raw: bytes) -> Entry:
    found = msgspec.json.decode(raw)
    if found.get("format", 1) < formats.FORMAT:
        from paced.store import format_1, format_2

        found = format_2.inbox_line(found if "format" in found else format_1.inbox_line(found))
    line = msgspec.convert(found, formats.InboxLine)
    fields = {
        name: value
        for name, value in msgspec.structs.asdict(line.event).items()
        if value is not msgspec.UNSET
    }
    kind: Any = State if line.state else _KINDS[line.kind]
    event: ev.Event | State = msgspec.convert(line.state or fields, kind, from_attributes=True)
    return Entry(line.id, line.place, line.at, event, line.pid_space, raw)


def _line(event: ev.Event | State, place: int, at: float, pid_space: int | None = None) -> bytes:
    line = formats.InboxLine(
        format=formats.FORMAT, id=os.urandom(6).hex(), place=place, at=at, kind="State", event=formats.Event()
    )
    if isinstance(event, State):
        line.state = msgspec.convert(event, formats.State, from_attributes=True)
    else:
        line.kind, line.pid_space = _NAMES[type(event)], pid_space
        line.event = msgspec.convert(event, formats.Event, from_attributes=True)
    return msgspec.json.encode(line) + b"\n"


def add(folder: str, loose: Loose, events: list[ev.Event], at: float, pid_space: int | None = None) -> None:
    """Leave one call's events, all or none, after those in `loose`. Raises OSError."""
    is_lifting = any(isinstance(each, ev.Release | ev.EndLease) for each in events)
    if len(loose.entries) >= MAX_LOOSE and not is_lifting:
        raise OSError(0, f"{MAX_LOOSE} changes are waiting for the daemon, which is the limit")
    first = max((entry.place for entry in loose.entries), default=0) + 1
    os.makedirs(folder, mode=0o700, exist_ok=True)
    files.replace(
        f"{folder}/{first:06}-{os.urandom(6).hex()}.jsonl",
        b"".join(_line(event, place, at, pid_space) for place, event in enumerate(events, first)),
        durable=any(isinstance(each, ev.Order) for each in events),
    )


def extend_log(folder: str, entries: list[Entry]) -> None:
    """Call this with the lock. Raises OSError."""
    if entries:
        with open(log_file(folder), "a+b", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            is_torn = file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n"
            file.write(b"\n" * is_torn + b"".join(entry.line + b"\n" for entry in entries))
            file.flush()
            if any(isinstance(entry.event, ev.Order) for entry in entries):
                files.sync(file.fileno())


def shorten_log(folder: str, state: State, loose: Loose, at: float) -> None:
    """Put the state that a full log has led to in place of its second half. Only history loses by that.

    Call this with the lock. The loose entries are in that state, and their ids must stay ahead of it.
    """
    with open(log_file(folder), "rb") as file:
        kept = [file.read(MAX_LOG_BYTES // 2).rpartition(b"\n")[0], *(each.line for each in loose.entries)]
    files.replace(log_file(folder), b"\n".join([*kept, _line(state, 0, at)]))
