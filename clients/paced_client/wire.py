"""One call over the daemon's socket."""

import _socket
import posix

from paced_client import codec, paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

QUICK_S = 0.25  # a stalled daemon still accepts connections, so only a timeout notices it
FORWARDED_S = 1.0  # ssh takes two round trips to open a channel and answer on it
PATIENT_S = 2.0
# The outage rule, for the hook and the mod alike: with no answer at all, a hold stands until its deadline or for
# this long. That outlasts an upgrade. Longer means a bug of ours, and the work goes on.
OUTAGE_S = 60
# This client turns to the files when it gives up, so the daemon must not also carry out what it left behind.
REQUEST_ID = "paced-client"
QUICK_METHODS = ("push", "hook", "policy", "verdict", "admit", "report")

REFUSED = -32000
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603


class PacedError(Exception):
    """The request was refused. `code` is its JSON-RPC error code."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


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
