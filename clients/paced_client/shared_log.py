"""Keeps notices readable in a file that Claude Code also writes, as with `claude -p >log 2>&1`.

Where its descriptor cannot be borrowed, a notice is added through a new one. That does not move Claude Code's
position in the file, so its next output goes over the notice. A copy is therefore kept, and written again after
the run's last output. This needs Linux's /proc.
"""

import contextlib
import os
import re
import stat
import time
from pathlib import Path

from paced_client import paths

KEEP_S = 8 * 86400  # longer than any hold
MAX_COPY_BYTES = 1 << 20


def remember(pid: int, notice: bytes) -> None:
    if _position(pid) is None:
        return
    copy = _copy(pid)
    copy.parent.mkdir(0o700, parents=True, exist_ok=True)
    for old in copy.parent.iterdir():
        if time.time() - old.stat().st_mtime > KEEP_S or old.stat().st_size > MAX_COPY_BYTES:
            old.unlink()
    with copy.open("ab") as file:
        file.write(notice)


def tend(pid: str, event: dict[str, object]) -> None:
    """Takes the input of a SessionStart or SessionEnd hook. Claude Code has printed its result by the second."""
    with contextlib.suppress(OSError, ValueError):  # no /proc, no pid, or no copy for this file
        if event["hook_event_name"] == "SessionEnd":
            _end(int(pid))
        elif event.get("source") in ("startup", "resume"):
            _begin(int(pid))


def _begin(pid: int) -> None:
    """A run takes over the notices of the one before it only if it is about to write over them, as in a loop."""
    ahead = _ahead(pid)
    if not (ahead and _copy(pid).read_bytes().endswith(ahead)):
        _copy(pid).unlink()


def _end(pid: int) -> None:
    notices, position, ahead = _copy(pid).read_bytes(), _position(pid), _ahead(pid)
    if position is None or notices in ahead:
        return
    # What is left of the notices may be written over, unless another process could be writing there too.
    is_ours = notices.endswith(ahead) and not _has_other_writers(pid)
    with open(_log(pid), "r+b" if is_ours else "ab") as log:
        log.seek(position)
        log.write(notices)
    if not is_ours:
        _copy(pid).unlink()


def _log(pid: int) -> str:
    return f"/proc/{pid}/fd/2"


def _copy(pid: int) -> Path:
    found = os.stat(_log(pid))
    return Path(paths.notices_dir(), f"{found.st_dev}-{found.st_ino}")


def _position(pid: int) -> int | None:
    """Where the process will next write in its log, or None if that is always the end."""
    log, positions = os.stat(_log(pid)), []
    for number in (1, 2):
        if stat.S_ISREG(log.st_mode) and os.path.samestat(log, os.stat(f"/proc/{pid}/fd/{number}")):
            position, flags = re.findall(r"\d+", Path(f"/proc/{pid}/fdinfo/{number}").read_text())[:2]
            if not int(flags, 8) & os.O_APPEND:
                positions.append(int(position))
    return max(positions, default=None)


def _ahead(pid: int) -> bytes:
    """What the log holds past that position."""
    if (position := _position(pid)) is None:
        return b""
    with open(_log(pid), "rb") as log:
        log.seek(position)
        return log.read(2 * MAX_COPY_BYTES)


def _has_other_writers(pid: int) -> bool:
    """The process's ancestors do not count, since they are waiting for it."""
    log, waiting = os.stat(_log(pid)), set()
    while pid:
        waiting.add(str(pid))
        pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    for other in set(filter(str.isdigit, os.listdir("/proc"))) - waiting:
        for number in (1, 2):
            with contextlib.suppress(OSError):  # it has gone, or is another user's
                if os.path.samestat(log, os.stat(f"/proc/{other}/fd/{number}")):
                    return True
    return False
