"""What setup did to each Claude config folder, as far as uninstall cannot see it from the result."""

import hashlib
import os
from pathlib import Path

import msgspec

from paced.install import layout
from paced.store import files


class Wiring(msgspec.Struct, frozen=True):
    backup: str | None  # None: there was no settings file
    added_refresh: bool


class Record(msgspec.Struct):
    claude_dir: str
    wiring: Wiring | None = None
    made_folders: list[str] = []
    source_digest: str | None = None  # of the package that was set up
    was_displaced: bool = False  # another command took the place of paced's, which its tool may have saved


def load(claude_dir: Path) -> Record:
    return _read(file(claude_dir)) or Record(str(claude_dir))


def others(claude_dir: Path) -> list[Record]:
    """The records of the other config folders that are still set up."""
    found = (_read(path) for path in sorted(folder().glob("*.json")) if path != file(claude_dir))
    return [record for record in found if record and Path(record.claude_dir).exists()]


def save(record: Record) -> None:
    files.replace(file(Path(record.claude_dir)), msgspec.json.encode(record), 0o600)


def folder() -> Path:
    return layout.data_dir() / "installs"


def file(claude_dir: Path) -> Path:
    return folder() / f"{hashlib.sha256(os.fsencode(claude_dir.resolve())).hexdigest()[:16]}.json"


def _read(path: Path) -> Record | None:
    # Without its record an install can still be undone, though not to the byte.
    try:
        return msgspec.json.decode(path.read_bytes(), type=Record)
    except (FileNotFoundError, msgspec.DecodeError):
        return None
