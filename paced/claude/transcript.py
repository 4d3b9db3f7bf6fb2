"""The two facts that a resume needs from Claude Code's own record of a session. Nothing of it is kept."""

import glob
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from paced_client import paths


class _Message(msgspec.Struct):
    model: str | None = None


class _Row(msgspec.Struct):
    type: str = ""
    cwd: str | None = None
    message: _Message | None = None


def find(prefix: str) -> dict[str, Path]:
    """The transcripts of the sessions whose id starts so, by id."""
    found = Path(paths.claude_dir(), "projects").glob(f"*/{glob.escape(prefix)}*.jsonl")
    return {path.stem: path for path in sorted(found, key=lambda path: path.stat().st_mtime)}


def directory(path: Path) -> str | None:
    """Where the session belongs. Its rows also name every folder that its shell has been in."""
    visited = list(dict.fromkeys(row.cwd for row in _rows(path) if row.cwd))
    named = (each for each in visited if re.sub(r"[^a-zA-Z0-9]", "-", each) == path.parent.name)
    return next(named, visited[0] if visited else None)


class Responses:
    """Counts the model's replies. They show a session at work even where paced is not set up."""

    def __init__(self, path: Path) -> None:
        self._path, self._size, self._count = path, -1, 0

    def count(self) -> int:
        if (size := self._path.stat().st_size) != self._size:
            models = (
                row.message.model for row in _rows(self._path) if row.type == "assistant" and row.message
            )
            self._size, self._count = size, sum(model not in (None, "<synthetic>") for model in models)
        return self._count


def _rows(path: Path) -> Iterator[_Row]:
    with path.open("rb") as file:
        for line in file:
            try:
                yield msgspec.json.decode(line, type=_Row)
            except (msgspec.DecodeError, UnicodeDecodeError):  # half written, or of another kind
                continue
