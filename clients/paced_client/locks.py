"""File locks. A lock lasts until its file is closed, or its holder dies."""

import fcntl
import os
import time

RETRY_S = 0.005


def take(descriptor: int, patience_s: float = 0.0, shared: bool = False) -> bool:
    """Lock an open file or folder. Returns False if the lock could not be had in time."""
    give_up_at = time.monotonic() + patience_s
    while True:
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            return True
        except BlockingIOError:
            if time.monotonic() >= give_up_at:
                return False
            time.sleep(RETRY_S)


def is_held(path: "str | os.PathLike[str]") -> bool:
    """Whether some process has the lock. Asking takes it for an instant, so a taker needs some patience."""
    try:
        with open(path, "rb") as file:
            return not take(file.fileno(), shared=True)
    except OSError:
        return False
