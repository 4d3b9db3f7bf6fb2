"""Reads and replaces small files."""

import contextlib
import os

MAX_FILE_BYTES = 1 << 20


def read(path: str, max_bytes: int = MAX_FILE_BYTES, may_wait: bool = False) -> tuple[bytes, float]:
    """Its content and when it was written. Raises OSError, also for a file past the limit."""
    # A pipe or a terminal would otherwise block, and with it the daemon.
    with open(os.open(path, os.O_RDONLY | (0 if may_wait else os.O_NONBLOCK)), "rb") as file:
        found = os.fstat(file.fileno())
        raw = file.read(max_bytes + 1) or b""
    if len(raw) > max_bytes:
        raise OSError(0, f"it is larger than the limit of {max_bytes >> 20} MiB")
    return raw, found.st_mtime


def replace(path: str, content: bytes, durable: bool) -> None:
    """Atomically. Raises OSError, leaving the old file whole."""
    draft = f"{path}.new"
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise


def stamp(path: str) -> tuple[int, int, int] | None:
    """Changes whenever the file does."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_ino, found.st_ctime_ns, found.st_size
