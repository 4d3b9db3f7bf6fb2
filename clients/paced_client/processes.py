"""Whether a process is there. psutil would take longer to import than a client takes to run."""

import os


def is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:
        pass
    return True


def pid_space() -> int:
    """Tells a container's process ids from its host's. It is 0 where there is only one such space."""
    try:
        return os.stat("/proc/self/ns/pid").st_ino
    except OSError:
        return 0
