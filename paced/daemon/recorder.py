"""Writes history from a worker thread, so that no request waits for a disk or a lock."""

import contextlib
import os
import sqlite3
import time
from collections import deque
from collections.abc import Callable

import anyio
import anyio.to_thread

from paced.core.state import Moment
from paced.daemon.faults import Faults
from paced.history import database, writer
from paced.history.writer import Batch
from paced_client import paths

WRITE_AFTER_S = 0.25
RETRY_AFTER_S = 2.0
LOCK_PATIENCE_S = 0.25
MAX_PENDING_ROWS = 50_000  # kept in memory while the file cannot be written
PRUNE_EVERY_S = 3600.0
PRUNE_EVERY_ROWS = 50_000


class Recorder:
    def __init__(self, faults: Faults, kept_from_at: Callable[[], float]) -> None:
        self._faults, self._kept_from_at = faults, kept_from_at
        self._path = paths.history_file()
        self._filling = Batch()
        self._sealed: deque[Batch] = deque()  # the worker's, while it runs
        self._room = MAX_PENDING_ROWS
        self._due = anyio.Event()
        self._db: sqlite3.Connection | None = None
        self._opened: os.stat_result | None = None
        self._pruned_at, self._unpruned_rows = 0.0, 0

    def record(self, m: Moment) -> None:
        # With nothing stuck, one batch may be larger: the inbox of a long outage is taken in at one go.
        if self._filling.size < self._room or not self._sealed:
            self._filling.add(m)
        elif m.effects:
            self._faults.note("history.lost", f"rows were lost, as {MAX_PENDING_ROWS:,} were already waiting")
        if self._filling.size:
            self._due.set()

    async def keep_writing(self) -> None:
        """Sleeps until there is something to write. On cancellation, it writes what is left."""
        if os.path.exists(self._path):
            self._due.set()  # to check and prune it, once start-up is over
        try:
            while True:
                await self._due.wait()
                await anyio.sleep(RETRY_AFTER_S if self._sealed else WRITE_AFTER_S)
                self._due = anyio.Event()
                await self._flush(prune=True)
        finally:
            with anyio.CancelScope(shield=True):
                if (self._filling.size or self._sealed) and os.path.isdir(paths.home()):
                    await self._flush(prune=False)
            self._close()

    async def _flush(self, prune: bool) -> None:
        if self._filling.size:
            self._sealed.append(self._filling)
            self._filling = Batch()
        try:
            try:
                if await anyio.to_thread.run_sync(self._write, prune):
                    self._due.set()
            except database.DamagedError as error:
                with database.explained(self._path):  # closing it first would fold its log into it
                    aside = database.set_aside(self._path)
                self._faults.note("history.corrupt", f"{error}. It was set aside as {aside}")
                await anyio.to_thread.run_sync(self._write, False)
            self._faults.clear("history.db")
        except database.NewerVersionError as error:
            self._sealed.clear()
            self._faults.note("history.db", f"{error}. It was left as it is, and no history is being kept")
        except database.HistoryError as error:
            self._faults.note("history.db", str(error))
        except Exception as error:  # a batch that trips a bug would trip it for ever
            self._sealed.clear()
            self._faults.note_bug("history", error)
        self._room = MAX_PENDING_ROWS - sum(batch.size for batch in self._sealed)
        if self._sealed:
            self._due.set()

    def _write(self, prune: bool) -> bool:
        """Runs in the worker thread. Returns whether there is more to prune."""
        with database.explained(self._path):
            db, now = self._connection(), time.time()
            while self._sealed:
                with database.transaction(db):
                    writer.write(db, self._sealed[0])
                self._unpruned_rows += self._sealed.popleft().size
            is_due = abs(now - self._pruned_at) > PRUNE_EVERY_S or self._unpruned_rows > PRUNE_EVERY_ROWS
            if prune and is_due:
                if writer.prune(db, self._kept_from_at()):
                    return True
                self._pruned_at, self._unpruned_rows = now, 0
            return False

    def _connection(self) -> sqlite3.Connection:
        """Opened again if someone has deleted or replaced the file."""
        with contextlib.suppress(FileNotFoundError):
            if self._db and self._opened and os.path.samestat(self._opened, os.stat(self._path)):
                return self._db
        self._close()
        self._db = database.open_to_write(self._path, LOCK_PATIENCE_S)
        self._opened = os.stat(self._path)
        return self._db

    def _close(self) -> None:
        if self._db:
            self._db.close()
        self._db = None
