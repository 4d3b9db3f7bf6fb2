"""Reads what is piped to `paced queue add`, so that the job can be given it later."""

import contextlib
import os
import select
import stat
import sys

PATIENCE_S = 3.0  # as long as `claude -p` waits for its input to begin
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "fish", "ash")
LEFT_FOR_THE_SCRIPT = (
    "Note: the job gets no input, because the calling script may be reading that itself. "
    "To pass it on, write `cat | paced queue add …`."
)
NEVER_CAME = f"Note: the job gets no input, because none came within {PATIENCE_S:.0f} seconds."


def read(max_bytes: int) -> tuple[bytes, str | None]:
    """The input, and a note if some may have been left unread."""
    try:
        own = os.fstat(0)
    except OSError:
        return b"", None
    if stat.S_ISREG(own.st_mode):  # a loop such as `while read` has been at a file that is not at its start
        return b"" if os.lseek(0, 0, os.SEEK_CUR) else sys.stdin.buffer.read(max_bytes + 1), None
    if not (stat.S_ISFIFO(own.st_mode) or stat.S_ISSOCK(own.st_mode)):
        return b"", None
    is_shell, is_shared = _parent(own)
    if is_shell and is_shared:
        return b"", LEFT_FOR_THE_SCRIPT if _has_data() else None
    # A shell's pipeline ends when its first command does. Another program may never close the pipe.
    if not is_shell and not select.select([0], [], [], PATIENCE_S)[0]:
        return b"", NEVER_CAME
    return sys.stdin.buffer.read(max_bytes + 1), None


def _parent(own: os.stat_result) -> tuple[bool, bool]:
    """Whether it is known to be a shell, and to have the same input. Only Linux tells."""
    with contextlib.suppress(OSError):
        parent = f"/proc/{os.getppid()}"
        is_shell = os.path.basename(os.readlink(f"{parent}/exe")).partition(" ")[0] in _SHELLS
        return is_shell, os.path.samestat(os.stat(f"{parent}/fd/0"), own)
    return False, False


def _has_data() -> bool:
    import fcntl
    import termios

    return any(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))
