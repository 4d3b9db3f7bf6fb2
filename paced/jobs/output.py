"""Writes a job's log. However much a job prints, its log keeps only the start and the end."""

import contextlib
import os
import time

from paced.words.text import inert

MAX_BYTES, HEAD_BYTES, TAIL_BYTES = 8 << 20, 1 << 20, 3 << 20
RECENT_BYTES = 65536
CUT = "[paced] Output was left out here, to keep the log under 8 MiB."
AFTER_A_CUT_S = 0.25  # a job that prints without end is slowed down, so that it does not wear the disk


class Log:
    def __init__(self, path: str) -> None:
        self._path = path
        self._unwritten = b""
        self._recent = b""
        self.written_at = 0.0  # by the monotonic clock

    def begin(self) -> None:
        """A new command starts, so `recent` forgets the last one's output."""
        self._recent = b""

    def recent(self) -> list[str]:
        """The last lines of the latest command, made harmless."""
        return [inert(line) for line in self._recent.decode(errors="replace").split("\n")]

    def write(self, data: bytes) -> None:
        self._recent, self.written_at = (self._recent + data)[-RECENT_BYTES:], time.monotonic()
        self._unwritten = (self._unwritten + data)[-TAIL_BYTES:]
        self.flush()

    def say(self, text: str) -> None:
        begins_line = self._recent[-1:] in (b"", b"\n")
        self._unwritten += os.fsencode("\n" * (not begins_line) + f"[paced] {text}\n")
        self._recent += b"\n" * (not begins_line)
        self.flush()

    def flush(self) -> None:
        """If the disk is full, the output waits for the next call."""
        if not self._unwritten:
            return
        with contextlib.suppress(OSError):
            file = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
            try:
                if (size := os.fstat(file).st_size) + len(self._unwritten) > MAX_BYTES:
                    tail = os.pread(file, TAIL_BYTES, size - TAIL_BYTES) + self._unwritten
                    self._unwritten = f"\n{CUT}\n".encode() + tail[-TAIL_BYTES:]
                    os.ftruncate(file, HEAD_BYTES)
                    time.sleep(AFTER_A_CUT_S)
                while self._unwritten:
                    self._unwritten = self._unwritten[os.write(file, self._unwritten) :]
            finally:
                os.close(file)
