"""Replacing a file so that a reader sees the old one or the new one, never a part."""

import contextlib
import os
import stat
import tempfile
from pathlib import Path


def replace(path: Path, content: bytes, mode: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            with contextlib.suppress(FileNotFoundError, PermissionError):
                found = path.stat()
                os.fchown(descriptor, found.st_uid, found.st_gid)
            os.fchmod(descriptor, mode)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def replace_link(path: Path, target: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.symlink_to(target)
    os.replace(draft, path)


def is_read_only(path: Path) -> bool:
    """Of a path that is not there yet, whether it cannot be made."""
    found = next(place for place in (path, *path.parents) if place.exists())
    # Root passes `access` whatever the mode, so the mode counts too.
    return not (os.access(found, os.W_OK) and found.stat().st_mode & 0o222)


def holds(path: Path, content: bytes, mode: int) -> bool:
    try:
        return path.read_bytes() == content and stat.S_IMODE(path.stat().st_mode) == mode
    except FileNotFoundError:
        return False
