"""Reads a small file that a person or another program wrote."""

import os
import stat

MAX_FILE_BYTES = 1 << 20


def read(path: str, max_bytes: int = MAX_FILE_BYTES) -> tuple[bytes, float]:
    """Its content and when it was written. Raises OSError, also for a file past the limit."""
    # Opening a named pipe would otherwise block, and with it the daemon.
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        found = os.fstat(file.fileno())
        os.set_blocking(file.fileno(), not stat.S_ISCHR(found.st_mode))
        raw = file.read(max_bytes + 1) or b""
    if len(raw) > max_bytes:
        raise OSError(0, f"it is larger than the limit of {max_bytes >> 20} MiB")
    return raw, found.st_mtime


def stamp(path: str) -> tuple[int, int, int] | None:
    """Changes whenever the file does."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_ino, found.st_ctime_ns, found.st_size
