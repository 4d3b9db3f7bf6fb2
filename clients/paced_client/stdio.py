"""Standard input and output for the hot path, with deadlines."""

import _signal  # type: ignore[import-not-found]
import posix

from paced_client import codec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

EXIT_USAGE = 64
EXIT_CRASH = 70
STDIN_SILENCE_S = 1.0
CHUNK_BYTES = 1 << 16
MAX_STDIN_BYTES = 64 << 20


def _expire(number: int, frame: object) -> None:
    raise TimeoutError


def deadline(seconds: float) -> None:
    """Make whatever is blocking then raise TimeoutError. Zero cancels."""
    _signal.signal(_signal.SIGALRM, _expire)
    _signal.setitimer(_signal.ITIMER_REAL, seconds)


def read_object() -> "tuple[bytes, dict[str, Any] | None]":
    """Read until a JSON object is complete, without waiting for the writer to close the pipe."""
    chunks: list[bytes] = []
    size = 0
    try:
        while size <= MAX_STDIN_BYTES:
            deadline(STDIN_SILENCE_S)
            chunk = posix.read(0, CHUNK_BYTES)
            deadline(0)
            if not chunk:
                break
            chunks.append(chunk)
            size += len(chunk)
            # A full chunk has more behind it, and parsing after each would take quadratic time.
            may_be_last = len(chunk) < CHUNK_BYTES and chunk.rstrip().endswith(b"}")
            if may_be_last and (value := codec.loads(b"".join(chunks))) is not None:
                return b"".join(chunks), value
    except OSError:  # the deadline, or no stdin at all
        deadline(0)
    raw = b"".join(chunks)
    return raw, codec.loads(raw) if size <= MAX_STDIN_BYTES else None


def write(descriptor: int, data: bytes) -> None:
    try:
        while data:
            data = data[posix.write(descriptor, data) :]
    except BrokenPipeError:  # the reader has lost interest
        pass
