"""Events that could not be delivered, one file for each session.

Every client replays them over state.json, under one lock, so that the fleet shares one ledger even with no
daemon. The daemon takes them in and deletes them.
"""

import contextlib
import fcntl
import hashlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

import msgspec

from paced.core import events as ev
from paced_client import paths

MAX_ENTRIES = 400  # in a file; costs are running totals, so the older routine entries can go
MAX_FILES = 1000
_KINDS: dict[str, type[ev.Event]] = {kind.__name__: kind for kind in get_args(ev.Event)}
_ROUTINE = ("Push", "Admit", "Report", "Withdraw")


class _Line(msgspec.Struct):
    id: str
    at: float
    kind: str
    event: msgspec.Raw


class Entry(msgspec.Struct):
    id: str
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
        give_up_at = time.monotonic() + patience_s
        while not (held := _try_lock(descriptor)) and time.monotonic() < give_up_at:
            time.sleep(0.005)
        yield held
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def files() -> list[Path]:
    return sorted(Path(paths.inbox_dir()).glob("*.jsonl"))


def _lines(path: Path) -> list[_Line]:
    found = []
    with contextlib.suppress(OSError):
        for raw in path.read_bytes().splitlines():
            with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError):  # its writer was killed
                found.append(msgspec.json.decode(raw, type=_Line))
    return found


def read(found: list[Path], skip: list[str]) -> list[Entry]:
    """Their entries, oldest first."""
    entries, done = [], set(skip)
    for line in (line for path in found for line in _lines(path) if line.id not in done):
        with contextlib.suppress(KeyError, msgspec.DecodeError):
            entries.append(Entry(line.id, line.at, msgspec.json.decode(line.event, type=_KINDS[line.kind])))
    return sorted(entries, key=lambda entry: entry.at)


def append(event: ev.Event, at: float) -> None:
    """Raises OSError."""
    caller = getattr(event, "caller", None)
    owner = caller.session if caller and caller.session else "control"
    path = Path(paths.inbox_dir(), hashlib.sha256(owner.encode()).hexdigest()[:16] + ".jsonl")
    os.makedirs(paths.home(), mode=0o700, exist_ok=True)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    lines = _lines(path)
    if len(lines) >= MAX_ENTRIES:
        # The first entries stay too: they hold the cost that a budget counts from.
        middle = lines[4 : -MAX_ENTRIES // 2]
        kept = [line for line in middle if line.kind not in _ROUTINE][-MAX_ENTRIES // 4 :]
        lines = lines[:4] + kept + lines[-MAX_ENTRIES // 2 :]
    elif not lines and len(found := files()) >= MAX_FILES:
        min(found, key=lambda each: each.stat().st_mtime).unlink()
    lines.append(
        _Line(os.urandom(6).hex(), at, type(event).__name__, msgspec.Raw(msgspec.json.encode(event)))
    )
    draft = path.with_suffix(".new")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(msgspec.json.Encoder().encode_lines(lines))
    draft.replace(path)
