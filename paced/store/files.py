"""Reads and replaces small files."""

import contextlib
import fcntl
import os
import stat
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # pathlib and tempfile would be a tenth of a call with no daemon
    from pathlib import Path

MAX_FILE_BYTES = 1 << 20
Stamp = tuple[int, int, int] | None  # a file's inode, time of change and size; None if it is not there


def read(path: str, max_bytes: int = MAX_FILE_BYTES, may_wait: bool = False) -> tuple[bytes, float]:
    """Its content and when it was written. Raises OSError, also for a file past the limit."""
    # A pipe or a terminal would otherwise block, and with it the daemon.
    with open(os.open(path, os.O_RDONLY | (0 if may_wait else os.O_NONBLOCK)), "rb") as file:
        found = os.fstat(file.fileno())
        raw = file.read(max_bytes + 1) or b""
    if len(raw) > max_bytes:
        raise OSError(0, f"it is larger than the limit of {max_bytes >> 20} MiB")
    return raw, found.st_mtime


def replace(path: "str | Path", content: bytes, mode: int = 0o600, durable: bool = True) -> None:
    """Write a file so that a reader sees the old one or the new one. On OSError the old one is whole."""
    folder, name = os.path.split(os.path.join(".", path))
    os.makedirs(folder, exist_ok=True)
    draft = f"{folder}/.{name}.{os.urandom(6).hex()}"
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            with contextlib.suppress(FileNotFoundError, PermissionError):
                found = os.stat(path)
                os.fchown(descriptor, found.st_uid, found.st_gid)
            os.fchmod(descriptor, mode)
            if durable:
                file.flush()
                sync(descriptor)
        os.replace(draft, path)
    except BaseException:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)
        raise


def sync(descriptor: int) -> None:
    """On macOS, `fsync` leaves the data in the drive's cache. A network volume can do no better."""
    with contextlib.suppress(AttributeError, OSError):
        fcntl.fcntl(descriptor, getattr(fcntl, "F_FULLFSYNC"))  # noqa: B009 (only macOS has it)
        return
    os.fsync(descriptor)


def replace_link(path: "Path", target: "Path") -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.symlink_to(target)
    os.replace(draft, path)


def is_read_only(path: "Path") -> bool:
    """Of a path that is not there yet, whether it cannot be made."""
    found = next(place for place in (path, *path.parents) if place.exists())
    # Root passes `access` whatever the mode, so the mode counts too.
    return not (os.access(found, os.W_OK) and found.stat().st_mode & 0o222)


def holds(path: "Path", content: bytes, mode: int) -> bool:
    try:
        return path.read_bytes() == content and stat.S_IMODE(path.stat().st_mode) == mode
    except FileNotFoundError:
        return False


def stamp(path: str) -> Stamp:
    """Changes whenever the file does."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_ino, found.st_ctime_ns, found.st_size
