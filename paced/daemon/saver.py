"""Keeps state.json close behind the state in memory."""

import threading
import time
from collections.abc import Callable

import anyio
import anyio.to_thread

from paced.api import views
from paced.core.state import Moment
from paced.daemon.faults import Faults
from paced.store import files, state_file
from paced.store.state_file import Stored
from paced_client import paths

SAVE_AFTER_S = 0.25


class Saver:
    def __init__(self, stored: Stored, faults: Faults, owns_home: Callable[[], bool]) -> None:
        self.owns_home = owns_home
        self.problem: str | None = None  # why the last write failed
        self._stored = stored
        self._faults = faults
        self._path = paths.state_file()
        self._stamp: object = None
        self._dirty = anyio.Event()
        self._writing = threading.Lock()
        self._serial = 0  # of the latest snapshot

    def soon(self) -> None:
        self._dirty.set()

    def save(self) -> bool:
        """A full disk must not stop the work: the daemon serves from memory, and `mend` tries again."""
        self._write(*self._snapshot())
        return self._report()

    def mend(self) -> None:
        """Write again if the last write failed, or someone has changed or deleted the file."""
        if self.problem or files.stamp(self._path) != self._stamp:
            self.soon()

    async def keep_saving(self) -> None:
        """Writes from a worker thread: replacing a file takes milliseconds, and requests must not wait."""
        while True:
            await self._dirty.wait()
            await anyio.sleep(SAVE_AFTER_S)
            try:
                if self._dirty.is_set():
                    await anyio.to_thread.run_sync(self._write, *self._snapshot())
                    self._report()
            except Exception as error:
                self._faults.note_bug("save", error)

    def _snapshot(self) -> tuple[int, bytes]:
        if self._dirty.is_set():
            self._dirty = anyio.Event()
        stored = self._stored
        stored.written_at = time.time()
        stored.usage = views.all_accounts(Moment(stored.state, stored.config, stored.written_at))
        raw = state_file.encode(stored)
        self._serial += 1
        return self._serial, raw

    def _write(self, serial: int, raw: bytes) -> None:
        with self._writing:
            if serial < self._serial:  # `save` has overtaken the worker
                return
            try:
                if not self.owns_home():  # it may be another daemon's by now
                    raise OSError(0, "its folder or lock has been deleted")
                files.replace(self._path, raw)
            except OSError as error:
                self.problem = f"{self._path} cannot be written: {error.strerror}"
            else:
                self.problem, self._stamp = None, files.stamp(self._path)

    def _report(self) -> bool:
        if problem := self.problem:
            self._faults.note("state.json", problem)
        else:
            self._faults.clear("state.json")
        return not problem
