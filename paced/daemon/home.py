"""Takes possession of the state folder: its lock, its state file and its socket."""

import contextlib
import os
import socket
import stat
import time
from pathlib import Path
from typing import IO

from paced.daemon.faults import Faults
from paced.store import state_file
from paced.store.state_file import Stored
from paced_client import launch, locks, paths

LOCK_PATIENCE_S = 0.25  # a client that asks who holds the lock holds it itself for an instant
BACKLOG = 4096


class CannotStartError(Exception):
    """The message says why, and what to do."""


class AlreadyRunningError(CannotStartError):
    pass


def lock() -> IO[str]:
    """Lock before binding: binding replaces whatever socket is there, even a live one."""
    try:
        os.makedirs(paths.home(), mode=0o700, exist_ok=True)
        found = os.stat(paths.home())
        if found.st_uid != os.getuid() or found.st_mode & stat.S_ISVTX:
            raise CannotStartError(
                f"{paths.home()} is shared or is another user's. Set PACED_HOME to your own"
            )
        if paths.is_forwarded() or launch.is_linked():
            raise AlreadyRunningError(
                f"{paths.socket_file()} leads to another machine's daemon. To run one here instead, "
                f"unset PACED_SOCKET and delete that socket and {paths.remote_marker()}"
            )
        if found.st_mode & 0o077:
            os.chmod(paths.home(), 0o700)
        file = open(os.open(paths.lock_file(), os.O_RDWR | os.O_CREAT, 0o600), "r+")  # noqa: SIM115
    except OSError as error:
        raise CannotStartError(
            f"{paths.home()} cannot be written: {error.strerror}. Fix it, or set PACED_HOME"
        ) from None
    if not locks.take(file.fileno(), LOCK_PATIENCE_S):
        with file:
            raise AlreadyRunningError(f"paced is already running, as pid {file.read().strip()}")
    for draft in Path(paths.home()).glob(".state.json.*"):  # left by a daemon that was killed while saving
        draft.unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # a full disk
        os.ftruncate(file.fileno(), os.write(file.fileno(), b"%d\n" % os.getpid()))
    return file


def holds_lock(file: IO[str]) -> bool:
    """False once the folder has been deleted, when another daemon is free to start."""
    with contextlib.suppress(OSError):
        return os.path.samestat(os.fstat(file.fileno()), os.stat(paths.lock_file()))
    return False


def load_state(faults: Faults) -> Stored:
    path = paths.state_file()
    try:
        try:
            return state_file.load(path) or Stored()
        except state_file.CorruptError as error:
            aside = f"{path}.corrupt-{time.time_ns()}"
            os.rename(path, aside)
            faults.note("state.corrupt", f"{error}. It was set aside as {aside}")
            return Stored()
    except state_file.NewerFormatError as error:
        raise CannotStartError(f"{error}. The file was left as it is") from None
    except OSError as error:
        raise CannotStartError(f"{path} cannot be read or set aside: {error.strerror}") from None


def bind(faults: Faults) -> socket.socket | None:
    """Listen in the state folder, else at a short private path. None leaves clients to the files."""
    problems = []
    for path in filter(None, (paths.home_socket(), paths.spare_socket())):
        listener = socket.socket(socket.AF_UNIX)
        try:
            if path == paths.spare_socket():
                os.makedirs(paths.spare_socket_dir(), mode=0o700, exist_ok=True)
                if not paths.is_private(paths.spare_socket_dir()):
                    raise OSError(0, "its folder is not private to this user")
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
            listener.bind(path)
            os.chmod(path, 0o600)
            listener.listen(BACKLOG)
        except OSError as error:
            listener.close()
            problems.append(f"{path}: {error.strerror}")
        else:
            faults.clear("socket")
            return listener
    faults.note("socket", f"none could be made, so clients use the files ({'; '.join(problems)})")
    return None
