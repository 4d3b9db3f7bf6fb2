"""The files that others write and the daemon takes in: the config, the inbox and a monitor's state."""

import contextlib
import os
import time
from collections.abc import Callable

import structlog

from paced import times
from paced.core.config import ConfigError
from paced.core.events import Event, MonitorWrote, Tick
from paced.core.state import State
from paced.daemon.faults import Faults
from paced.daemon.saver import Saver
from paced.store import checkpoint, config_file, files, inbox, monitor_file
from paced.store.state_file import Stored
from paced_client import paths

log = structlog.get_logger()

RACY_S = 0.05  # a file's times are coarser than a write, so a stamp this young may miss the next change
EMPTIED_S = 1.0  # editors empty or move a file before they write it, which must not bring back the defaults


class Sources:
    def __init__(
        self, stored: Stored, faults: Faults, saver: Saver, apply: Callable[[Event, float | None], None]
    ) -> None:
        self.config_error: str | None = None
        self._stored = stored
        self._faults, self._saver, self._apply = faults, saver, apply
        self._saved = saver.save()  # set once the inbox's entries so far are on disk
        self._loaders: dict[str, Callable[[], object]] = {
            paths.config_file(): self._load_config,
            paths.inbox_dir(): self._drain_inbox,
            paths.monitor_file(): self._load_monitor,
        }
        self._stamps: dict[str, object] = {}
        self._taken: dict[str, files.Stamp] = {}  # the inbox's files, as they were when last taken in
        self._emptied_at: float | None = -EMPTIED_S
        self._has_read_config = False
        self.watched = [*self._loaders, paths.lock_file()]
        self._loaders[times.ZONE_FILE] = self._load_config  # `work_hours` follow a laptop into another zone

    def tidy(self, forget: bool = False) -> None:
        """Remove the inbox's files once their entries are saved. When none is left, their ids may be forgotten."""
        with self._faults.survived("inbox"):
            if self._stored.drained and not self._drain_inbox() and forget:
                self._stored.drained = []

    def refresh(self) -> None:
        """Take in whichever of the config, the inbox and the monitor's file has changed."""
        config = self._stored.config
        for path, load in self._loaders.items():
            stamp = files.stamp(path)
            if path not in self._stamps or stamp != self._stamps[path]:
                self._stamps[path] = stamp
                if stamp and abs(time.time() - stamp[1] / 1e9) < RACY_S:
                    del self._stamps[path]
                with self._faults.survived(os.path.basename(path)):
                    load()
        if config is not self._stored.config:  # only now: the inbox's events happened before this moment
            self._apply(Tick(), None)
            self._saver.soon()

    def _load_config(self) -> None:
        path, stamp = paths.config_file(), files.stamp(paths.config_file())
        if stamp and stamp[2]:
            self._emptied_at = None
        elif self._emptied_at is None:
            self._emptied_at = time.monotonic()
        if self._emptied_at is not None and time.monotonic() - self._emptied_at < EMPTIED_S:
            self._stamps.pop(path, None)
            return
        try:
            config = config_file.load()
        except ConfigError as error:
            if str(error) != self.config_error:
                log.error("config.rejected", problem=f"Keeping the previous settings. {error}")
            self.config_error = str(error)
            if not self._has_read_config:
                self._stored.config = config_file.completed(self._stored.config)
            return
        self.config_error, self._has_read_config = None, True
        if config != self._stored.config:
            self._stored.config = config
            log.info("config.loaded")

    def _load_monitor(self) -> None:
        try:
            self._apply(MonitorWrote(monitor_file.load(paths.monitor_file(), time.time())), None)
        except monitor_file.UnreadableError as error:  # perhaps half written; the last figures stand, and age
            if os.path.exists(paths.monitor_file()):
                self._faults.note("monitor", str(error))
                return
        self._faults.clear("monitor")

    def _drain_inbox(self) -> bool:
        """Returns whether it held any file."""
        folder = paths.inbox_dir()
        found = {path: files.stamp(path) for path in inbox.found_in(folder)}
        if not found or not self._saver.owns_home():
            return False
        if self._saved.is_set() and not self._saver.problem:
            self._remove_taken()
        if not found.items() <= self._taken.items():
            self._take_in(folder, found)
        return True

    def _take_in(self, folder: str, found: dict[str, files.Stamp]) -> None:
        loose, ids = inbox.read_loose(folder), list[str]()
        for entry in inbox.unseen(inbox.read_log(folder), loose, self._stored.drained, ids):
            self._saved = self._saver.save()
            with self._faults.survived("inbox"):  # or a bug would stop every drain from now on
                if isinstance(entry.event, State):
                    self._stored.state = entry.event
                    self._saver.changed(None)
                else:
                    self._apply(entry.event, entry.at)
        # Saved before the files go, with their ids, so that a crash in between neither loses nor repeats.
        self._stored.drained = ids
        self._taken = {path: found[path] for path in (*loose.files, inbox.log_file(folder)) if path in found}

    def _remove_taken(self) -> None:
        """The lock keeps a client from adding to the log meanwhile."""
        with inbox.locked(0) as has_lock:
            for path in (
                [*self._taken, checkpoint.file(paths.inbox_dir())] if has_lock and self._taken else []
            ):
                with contextlib.suppress(OSError):
                    if path not in self._taken or files.stamp(path) == self._taken[path]:
                        os.unlink(path)
