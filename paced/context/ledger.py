"""A project's record of what each change to its context saved: one line of JSON an entry."""

import hashlib
import os
from pathlib import Path

import msgspec

from paced.context import ContextError
from paced.context.saving import Saving
from paced.context.snapshot import Snapshot
from paced_client import paths


class Entry(Saving, frozen=True, kw_only=True):
    at: float
    change: str  # the levers, or the user's own words
    file: str | None  # the settings file that paced changed
    before: Snapshot | None
    after: Snapshot | None


def path_of(project: Path) -> Path:
    digest = hashlib.sha256(os.fsencode(project.resolve())).hexdigest()[:16]
    return Path(paths.home(), "context", f"{digest}.jsonl")


def prepare(project: Path) -> None:
    """Fail now, before anything is changed, if an entry could not be added."""
    _append(project, b"")


def add(project: Path, entry: Entry) -> None:
    # The newline in front ends a line that a crash or a full disk left unfinished.
    _append(project, b"\n" + msgspec.json.encode(entry))


def read(project: Path) -> tuple[list[Entry], int]:
    """The entries, oldest first, and the number of damaged lines among them."""
    path = path_of(project)
    try:
        lines = [line for line in path.read_bytes().splitlines() if line.strip()]
    except FileNotFoundError:
        return [], 0
    except OSError as error:
        raise ContextError(f"The ledger {path} cannot be read: {error.strerror}.") from error
    entries = []
    for line in lines:
        try:
            entries.append(msgspec.json.decode(line, type=Entry))
        except (msgspec.DecodeError, UnicodeDecodeError):
            continue
    return entries, len(lines) - len(entries)


def _append(project: Path, data: bytes) -> None:
    path = path_of(project)
    try:
        for folder in (path.parent.parent, path.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(data)
    except OSError as error:
        raise ContextError(
            f"The ledger {path} cannot be written: {error.strerror}. Run this outside any sandbox,"
            " or set PACED_HOME to a folder of yours."
        ) from error
