"""Keeps state.json close behind the state in memory."""

import time
from collections.abc import Callable

import anyio

from paced.core.state import Moment
from paced.daemon.faults import Faults
from paced.rpc import views
from paced.store import state_file, text_file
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

    def soon(self) -> None:
        self._dirty.set()

    def save(self, durable: bool = False) -> bool:
        """A full disk must not stop the work: the daemon serves from memory, and `mend` tries again."""
        if self._dirty.is_set():
            self._dirty = anyio.Event()
        stored = self._stored
        try:
            if not self.owns_home():  # it may be another daemon's by now
                raise OSError(0, "its folder or lock has been deleted")
            stored.written_at = time.time()
            stored.usage = views.all_accounts(Moment(stored.state, stored.config, stored.written_at))
            state_file.save(self._path, stored, durable)
        except OSError as error:
            self.problem = f"{self._path} cannot be written: {error.strerror}"
            self._faults.note("state.json", self.problem)
            return False
        self.problem, self._stamp = None, text_file.stamp(self._path)
        self._faults.clear("state.json")
        return True

    def mend(self) -> None:
        """Write again if the last write failed, or someone has changed or deleted the file."""
        if self.problem or text_file.stamp(self._path) != self._stamp:
            self.save()

    async def keep_saving(self) -> None:
        while True:
            await self._dirty.wait()
            await anyio.sleep(SAVE_AFTER_S)
            try:
                if self._dirty.is_set():
                    self.save()
            except Exception as error:
                self._faults.note_bug("save", error)
