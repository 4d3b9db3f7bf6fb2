"""Whether input has come for a headless main thread. No hook is told, but the transcript logs its queue."""

import contextlib
import json
import os
import time
from datetime import datetime

FLUSH_S = 0.3  # the transcript is written this late at most, so at first its queue is out of date
STALE_S = 2.0  # a turn's last reply is written just as it ends
_ROW = b'{"type":"queue-operation"'


class Messages:
    def __init__(self, transcript: str, since_at: float) -> None:
        self._transcript, self._since_at, self._read_bytes = transcript, since_at, 0
        self._depth: int | None = None
        self._has_news = False  # with streamed input the turn goes on, and takes it before we look

    def is_logged(self) -> bool:
        """False with `--no-session-persistence`, which leaves no transcript, or only an earlier run's."""
        self._read()
        if self._depth is None:
            time.sleep(FLUSH_S)
            self._read()
        return self._depth is not None

    def has_input(self) -> bool:
        is_flushed = abs(time.time() - self._since_at) > FLUSH_S
        self._read()
        return self._has_news or (is_flushed and bool(self._depth))

    def _read(self) -> None:
        with contextlib.suppress(OSError), open(self._transcript, "rb") as file:
            if os.fstat(file.fileno()).st_mtime < self._since_at - STALE_S:
                return
            file.seek(self._read_bytes)
            for line in file:
                if not line.endswith(b"\n"):  # still being written
                    break
                self._read_bytes += len(line)
                if line.startswith(_ROW):
                    self._count(json.loads(line))

    def _count(self, row: dict[str, str]) -> None:
        depth = self._depth or 0
        if row["operation"] != "enqueue":
            self._depth = max(0, depth - 1)
            return
        # Anything else is a run's own prompt: what an earlier run of the session left in the queue is gone.
        self._depth = depth + 1 if row.get("content", "").startswith("<task-notification") else 1
        self._has_news |= datetime.fromisoformat(row["timestamp"]).timestamp() > self._since_at
