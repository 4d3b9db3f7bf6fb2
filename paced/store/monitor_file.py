"""Another monitor's state file, in either of the schemas that claude-pace reads."""

from typing import Any

from paced.claude import monitor
from paced.core.events import Snapshot
from paced.store import files


class UnreadableError(Exception):
    """The message names the file and the cause."""


def read_object(
    path: str, max_bytes: int = files.MAX_FILE_BYTES, may_wait: bool = False
) -> tuple[dict[str, Any], float]:
    try:
        raw, written_at = files.read(path, max_bytes, may_wait)
        import json  # slow to import, and most users have no such file

        content = json.loads(raw)
    except OSError as error:
        raise UnreadableError(f"{path} cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UnreadableError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise UnreadableError(f"{path} does not hold a JSON object")
    return content, written_at


def load(path: str, now: float) -> Snapshot:
    return monitor.snapshot(*read_object(path), now)
