"""Keeps state.json close behind the state in memory. One write serves every step that came before it.

A request under a budget waits for a write, so those are frequent. They use the last text of every session that
they do not concern, and of the forecasts. A whole snapshot follows soon.
"""

import math
import time
from collections.abc import Callable, Iterable

import anyio
import anyio.to_thread

from paced.api import views
from paced.core.state import Moment
from paced.daemon.faults import Faults
from paced.store import files, state_file
from paced.store.state_file import Stored
from paced_client import paths

SAVE_AFTER_S = 0.25
# No call is answered during a snapshot, so they get a share of the loop's time: one while a caller waits for the disk,
# and a smaller one otherwise. The delays have bounds, since a hook waits only a quarter of a second for its answer.
URGENT_SHARE, URGENT_DELAY_S = 0.05, 0.1
LAZY_SHARE, LAZY_DELAY_S = 0.003, 2.0


class Saver:
    def __init__(self, stored: Stored, faults: Faults, owns_home: Callable[[], bool]) -> None:
        self.owns_home = owns_home
        self.problem: str | None = None  # why the last write failed
        self._stored, self._faults, self._path = stored, faults, paths.state_file()
        self._stamp: object = None
        self._whole_due_at = 0.0
        self._whole_cpu_s = 0.0
        self._known = state_file.Known(dict)
        self._dirty, self._urgent, self._saved = anyio.Event(), anyio.Event(), anyio.Event()

    def soon(self) -> None:
        self._dirty.set()

    def changed(self, sessions: Iterable[str] | None) -> None:
        """Name the sessions that a step has concerned. None: it may be any."""
        if sessions is None:
            self._known.clear()
        for session in sessions or ():
            self._known.pop(session, None)

    def save(self, whole: bool = False) -> anyio.Event:
        """The event is set once the state, as it is now, is on disk, or `problem` says why it is not."""
        if whole:
            self._whole_due_at = 0.0
        self._dirty.set()
        self._urgent.set()
        return self._saved

    def mend(self) -> None:
        """Write again if the last write failed, or someone has changed or deleted the file."""
        if self.problem or files.stamp(self._path) != self._stamp:
            self.soon()

    async def keep_saving(self, after_each: Callable[[], None]) -> None:
        cpu_s = 0.0  # of the last snapshot
        while True:
            await self._dirty.wait()
            with anyio.move_on_after(self._lazy_s()):
                await self._urgent.wait()
            saved, began_at, began_s = self._saved, anyio.current_time(), time.thread_time()
            is_urgent = self._urgent.is_set()
            self._dirty, self._urgent, self._saved = anyio.Event(), anyio.Event(), anyio.Event()
            try:
                raw = self._snapshot(is_urgent)
                cpu_s = time.thread_time() - began_s
                await anyio.to_thread.run_sync(self._write, raw)
                self.problem = None
                self._faults.clear("state.json")
            except OSError as error:  # the daemon serves on from memory, and `mend` tries again
                self.problem = f"{self._path} cannot be written: {error.strerror}"
                self._faults.note("state.json", self.problem)
            except Exception as error:
                self.problem = "saving has failed; run `paced doctor`"
                self._faults.note_bug("state.json", error)
            saved.set()
            after_each()
            await anyio.sleep_until(began_at + min(cpu_s / URGENT_SHARE, cpu_s + URGENT_DELAY_S))

    def _snapshot(self, is_urgent: bool) -> bytes:
        stored, began_s = self._stored, time.thread_time()
        stored.written_at = time.time()
        if is_urgent and anyio.current_time() < self._whole_due_at:
            self._whole_due_at = min(self._whole_due_at, anyio.current_time() + self._lazy_s())
            self.soon()
            return state_file.encode(stored, self._known)
        self._whole_due_at = math.inf
        self.changed(None)
        stored.usage = views.all_accounts(Moment(stored.state, stored.config, stored.written_at))
        raw = state_file.encode(stored, self._known)
        self._whole_cpu_s = time.thread_time() - began_s
        return raw

    def _lazy_s(self) -> float:
        return max(SAVE_AFTER_S, min(self._whole_cpu_s / LAZY_SHARE, LAZY_DELAY_S))

    def _write(self, raw: bytes) -> None:
        if not self.owns_home():  # it may be another daemon's by now
            raise OSError(0, "its folder or lock has been deleted")
        files.replace(self._path, raw)
        self._stamp = files.stamp(self._path)
