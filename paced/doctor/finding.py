"""What one check found."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    state: Literal["ok", "warning", "broken"]
    detail: str
    fix: str | None
    gist: str = ""  # fixed words with nothing of the user's in them, for `paced doctor --report`


def ok(detail: str) -> Finding:
    return Finding("ok", detail, None)


def warning(gist: str, detail: str, fix: str) -> Finding:
    """paced works, though not at its best or not yet."""
    return Finding("warning", detail, fix, gist)


def broken(gist: str, detail: str, fix: str) -> Finding:
    return Finding("broken", detail, fix, gist)
