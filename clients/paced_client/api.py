"""A small blocking API: `call("policy", task_size="large")` asks the daemon, else the state file."""

import _socket
import posix
import sys

from paced_client import codec, paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

QUICK_S = 0.25  # a stalled daemon still accepts connections, so only a timeout notices it
FORWARDED_S = 1.0  # ssh takes two round trips to open a channel and answer on it
PATIENT_S = 2.0
# This client turns to the files when it gives up, so the daemon must not also carry out what it left behind.
REQUEST_ID = "paced-client"
QUICK_METHODS = ("push", "hook", "policy", "verdict", "admit", "report")

REFUSED = -32000
INTERNAL_ERROR = -32603

_VARIABLES = (
    "HOME", "TZ", "COLUMNS", "NO_COLOR", "CLAUDE_CONFIG_DIR", "CLAUDE_PROJECT_DIR", "CLAUDE_PID",
    "CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_SESSION_ATTENDED", "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY",
    "PACED_ACCOUNT", "PACED_PRIORITY", "PACED_BUDGET", "PACED_POOL", "PACED_RESERVE", "PACED_MAX_WAIT",
    "PACED_AT_RESERVE", "PACED_PAUSE_PROMPT", "PACED_RUN", "PACED_RUN_BUDGET", "PACED_CONSENT",
)  # fmt: skip
_FLAGS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_JOB_DIR")  # only whether they are set


class PacedError(Exception):
    """The request was refused. `code` is its JSON-RPC error code."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


def is_off() -> bool:
    return paths.getenv("PACED_OFF").lower() not in ("", "0", "false", "no")


def environment() -> dict[str, str]:
    """What only the caller knows. It goes with every call."""
    found = {name: value for name in _VARIABLES if (value := paths.getenv(name))}
    return found | {name: "1" for name in _FLAGS if posix.environ.get(name.encode())}


def call(method: str, **params: object) -> "dict[str, Any]":
    params = {"env": environment(), **params}
    try:
        return ask_daemon(method, params)
    except OSError as error:
        load_site()
        from paced import offline

        return offline.call(method, params, error)


def ask_daemon(method: str, params: "dict[str, Any]") -> "dict[str, Any]":
    """Raises OSError if the daemon cannot be reached, or does not answer in time."""
    timeout_s = PATIENT_S if method not in QUICK_METHODS else FORWARDED_S if paths.is_forwarded() else QUICK_S
    if wait_s := params.get("wait_s"):
        timeout_s = wait_s + PATIENT_S
    connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    try:
        connection.settimeout(timeout_s)
        connection.connect(paths.socket_file())
        connection.sendall(
            codec.dumps({"jsonrpc": "2.0", "id": REQUEST_ID, "method": method, "params": params}) + b"\n"
        )
        raw = b""
        while not raw.endswith(b"\n") and (chunk := connection.recv(1 << 16)):
            raw += chunk
    finally:
        connection.close()
    reply = codec.loads(raw) or {}
    if reply.get("id") != REQUEST_ID:  # cut short, or turned away before it was read
        refusal = reply.get("error")
        raise ConnectionResetError(refusal["message"] if refusal else "it closed the connection")
    if posix.access(paths.cut_off_dir(), posix.F_OK):
        import shutil

        shutil.rmtree(paths.cut_off_dir(), ignore_errors=True)
    if "error" in reply:
        raise PacedError(reply["error"]["code"], reply["error"]["message"])
    result: dict[str, Any] = reply["result"]
    return result


def load_site() -> None:
    """The launcher skips `site`; everything off the hot path may need it."""
    if sys.flags.no_site and "site" not in sys.modules:
        import site

        site.main()
