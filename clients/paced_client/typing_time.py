"""When a person last typed in a terminal. That is its access time, as `w` shows; output does not move it."""

import posix

PTY_MAJORS, CONSOLE_MAJOR = range(136, 144), 4


def of_process(pid: str) -> float | None:
    """For a process's controlling terminal, or None if it has none. Without /proc, for this one's own."""
    try:
        descriptor = posix.open(f"/proc/{pid}/stat", posix.O_RDONLY)
    except OSError:
        return next((posix.fstat(each).st_atime for each in (0, 1, 2) if posix.isatty(each)), None)
    try:
        device = int(posix.read(descriptor, 4096).rpartition(b")")[2].split()[4])
        major, minor = posix.major(device), posix.minor(device)
        if major in PTY_MAJORS:
            return posix.stat(f"/dev/pts/{256 * (major - PTY_MAJORS[0]) + minor}").st_atime
        return posix.stat(f"/dev/tty{minor}").st_atime if major == CONSOLE_MAJOR else None
    except (OSError, ValueError, IndexError):
        return None
    finally:
        posix.close(descriptor)
