"""Whether input has come for a headless main thread. No hook is told, but the transcript logs its queue."""

import json

_ROW = b'{"type":"queue-operation"'


class Queue:
    def __init__(self, transcript: str) -> None:
        self._transcript, self._read_bytes = transcript, 0

    def has_input(self) -> bool:
        """True too if there is no telling, as with `--no-session-persistence`."""
        is_first_look = not self._read_bytes
        try:
            rows = self._new_rows()
        except OSError:
            return True
        if not is_first_look:
            return any(row["operation"] == "enqueue" for row in rows)
        depth = 0
        for row in rows:
            if row["operation"] != "enqueue":
                depth = max(0, depth - 1)
            elif row.get("content", "").startswith("<task-notification"):
                depth += 1
            else:  # a run's own prompt: what an earlier run of the session left in the queue is gone
                depth = 1
        return depth > 0 or not rows

    def _new_rows(self) -> list[dict[str, str]]:
        rows = []
        with open(self._transcript, "rb") as file:
            file.seek(self._read_bytes)
            for line in file:
                if not line.endswith(b"\n"):  # still being written
                    break
                self._read_bytes += len(line)
                if line.startswith(_ROW):
                    rows.append(json.loads(line))
        return rows
