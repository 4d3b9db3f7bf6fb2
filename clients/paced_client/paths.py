"""Where paced keeps things. On the hot path, so `posix` stands in for `os`."""

import posix
import sys

MAX_SOCKET_PATH_BYTES = 100  # macOS allows 103, and a mod's fetch about 100


def getenv(name: str) -> str:
    # `os.environ` writes through to this table once `os` is imported.
    value = posix.environ.get(name.encode(), b"")
    return value.decode(sys.getfilesystemencoding(), "surrogateescape")


def user_home() -> str:
    if home := getenv("HOME"):
        return home.rstrip("/")
    import pwd

    return pwd.getpwuid(posix.getuid()).pw_dir


def _path(variable: str, default: str) -> str:
    path = getenv(variable) or default
    if path == "~" or path.startswith("~/"):  # no shell expands a value from settings.json or a unit
        path = user_home() + path[1:]
    return (path if path.startswith("/") else f"{posix.getcwd()}/{path}").rstrip("/")


def home() -> str:
    return _path("PACED_HOME", "~/.local/state/paced")


def config_file() -> str:
    return _path("PACED_CONFIG", "~/.config/paced/config.toml")


def claude_dir() -> str:
    return _path("CLAUDE_CONFIG_DIR", "~/.claude")


def monitor_file() -> str:
    return _path("CLAUDE_PACE_STATE", "~/.claude/claude-pace/usage-state.json")


def state_file() -> str:
    return home() + "/state.json"


def history_file() -> str:
    return home() + "/history.db"


def lock_file() -> str:
    """Locked by the running daemon, and holds its pid."""
    return home() + "/paced.lock"


def log_file() -> str:
    """The log of a daemon that no service manager started."""
    return home() + "/paced.log"


def fault_file() -> str:
    """The last unexpected error in a client, for `paced doctor`."""
    return home() + "/client-fault.txt"


def notices_dir() -> str:
    """Copies of notices that a run's own output may write over."""
    return home() + "/notices"


def jobs_dir() -> str:
    return home() + "/jobs"


def inbox_dir() -> str:
    return home() + "/inbox"


def cut_off_dir() -> str:
    """The inbox of a machine whose daemon is elsewhere. Nothing drains it, so it goes when the link returns."""
    return home() + "/cut-off"


def remote_marker() -> str:
    """Says that the socket in this folder has been seen to lead to another machine."""
    return home() + "/remote"


def is_forwarded() -> bool:
    """Whether the daemon keeps its files somewhere else, as it does at the far end of an ssh link."""
    own = home() + "/paced.sock"
    if getenv("PACED_SOCKET") and socket_file() != own:
        return True
    if posix.access(remote_marker(), posix.F_OK):
        return True
    # The socket first: a daemon that is starting makes it last.
    return posix.access(own, posix.F_OK) and not (
        posix.access(lock_file(), posix.F_OK) or posix.access(state_file(), posix.F_OK)
    )


def spare_socket_dir() -> str:
    # Not $TMPDIR or $XDG_RUNTIME_DIR: those differ between a service and a shell.
    return f"/tmp/paced-{posix.getuid()}"


def spare_socket() -> str:
    """Used when the state folder's path is too long for a socket, or its file system refuses one."""
    digest = int.from_bytes(home().encode("utf-8", "surrogateescape")) % (2**64 - 59)
    return f"{spare_socket_dir()}/{digest:x}.sock"


def home_socket() -> str | None:
    path = home() + "/paced.sock"
    return path if len(path.encode("utf-8", "surrogateescape")) <= MAX_SOCKET_PATH_BYTES else None


def is_private(folder: str) -> bool:
    """Whether this is a real folder that only this user can enter."""
    try:
        found = posix.lstat(folder)
    except OSError:
        return False
    return found.st_uid == posix.getuid() and found.st_mode & 0o170077 == 0o040000


def socket_file() -> str:
    """The socket that a client should try."""
    if getenv("PACED_SOCKET"):
        return _path("PACED_SOCKET", "")
    usual = home_socket()
    if usual and posix.access(usual, posix.F_OK):
        return usual
    if is_private(spare_socket_dir()) and posix.access(spare_socket(), posix.F_OK):
        return spare_socket()
    return usual or home() + "/paced.sock"
