"""The state that clients share while the daemon is out of reach: state.json, and then the inbox.

Each client gets the same state from the same files, because every step that it is told of is in the inbox. It
starts from the checkpoint and replays only the last few entries, however long the outage has lasted.
"""

import contextlib
import os

from paced.core import machine, sessions
from paced.core.config import Config, ConfigError
from paced.core.events import Event, FromSession, MonitorWrote, Watched
from paced.core.state import Moment, Refusal, State
from paced.store import checkpoint, config_file, files, inbox, monitor_file, state_file
from paced.store.formats import Sighting
from paced.store.state_file import Stored
from paced_client import paths, processes

PACK_AFTER = 16  # entries; replaying so many costs about as much as writing a checkpoint


def folder() -> str:
    return paths.cut_off_dir() if paths.is_forwarded() else paths.inbox_dir()


def settings(stored: Stored) -> tuple[Config, ConfigError | None]:
    try:
        return config_file.load(), None
    except ConfigError as error:
        return config_file.completed(stored.config), error


class Ledger:
    def __init__(self) -> None:
        self.problems: list[str] = []
        self._folder, self._is_cut_off = folder(), paths.is_forwarded()
        self._is_unreadable = False  # state.json is there, and cannot be used
        self._seen: dict[str, Sighting] = {}  # by session
        self._news: list[Event] = []  # taken in, and not in the inbox yet
        self._loose = inbox.read_loose(self._folder)
        self._stamp = None if self._is_cut_off else files.stamp(paths.state_file())
        kept = checkpoint.load(self._folder, self._stamp)
        if kept and kept.header.is_blind:  # it stands only while state.json still cannot be read
            self._read_state_file()
            kept = kept if self._is_unreadable else None
        self._has_checkpoint, self._lacks_log = kept is not None, False
        try:
            logged = list(inbox.read_log(self._folder, kept.header.log_bytes if kept else 0))
        except OSError as error:
            logged, self._lacks_log = [], True
            self.problems.append(f"{error.filename} cannot be read: {error.strerror}")
        self._logged = {entry.id for entry in logged}
        found = kept.stored if kept else self._read_state_file()
        self._stored = found or Stored()
        self._has_files = bool(found or logged or self._loose.entries)
        self._stored.config, rejected = settings(self._stored)
        self.problems += [f"{rejected}; keeping the previous settings"] if rejected else []
        for session, sighting in kept.header.seen.items() if kept else ():
            self._note(session, sighting)
        self._ids: list[str] = []
        for entry in inbox.unseen(logged, self._loose, self._stored.drained, self._ids):
            self._replay(entry)

    @property
    def is_blind(self) -> bool:
        """Whether the daemon's state could not be had."""
        return self._is_cut_off or self._is_unreadable or self._lacks_log

    @property
    def knows_anything(self) -> bool:
        return self._has_files or self._stored.state.monitor is not None

    def _read_state_file(self) -> Stored | None:
        try:
            return None if self._is_cut_off else state_file.load(paths.state_file())
        except (OSError, state_file.CorruptError, state_file.NewerFormatError) as error:
            self.problems.append(str(error))
            self._is_unreadable = True
            return None

    def _moment(self, at: float) -> Moment:
        return Moment(self._stored.state, self._stored.config, at)

    def _step(self, event: Event, at: float) -> None:
        machine.sweep_if_due(self._moment(at))
        with contextlib.suppress(Refusal):
            machine.apply(self._moment(at), event)

    def _replay(self, entry: inbox.Entry) -> None:
        event = entry.event
        if isinstance(event, State):
            self._stored.state = event
            return
        self._step(event, entry.at)
        if isinstance(event, Watched) and event.session in self._seen:
            self._seen[event.session].has_died = event.died
        elif isinstance(event, FromSession) and entry.pid_space is not None:
            self._note(event.caller.session or "", Sighting(event.caller.pid or 0, entry.pid_space))

    def _note(self, session: str, sighting: Sighting) -> None:
        if sessions.watch(self._moment(0), Watched(session, sighting.pid, sighting.has_died)):
            self._seen[session] = sighting

    def at(self, now: float) -> Moment:
        """Take in what the daemon would have noticed by now: a monitor's new figures, and deaths."""
        state, here = self._stored.state, processes.pid_space()
        try:
            snapshot = monitor_file.load(paths.monitor_file(), now)
            if state.monitor is None or state.monitor.snapshot != snapshot:
                self._news.append(MonitorWrote(snapshot))
        except monitor_file.UnreadableError as error:
            self.problems += [str(error)] if os.path.exists(paths.monitor_file()) else []
        self._news += [
            Watched(session, each.pid, died=True)
            for session, each in self._seen.items()
            if each.space == here and not each.has_died and not processes.is_running(each.pid)
        ]
        for event in self._news:
            self._step(event, now)
        machine.sweep_if_due(self._moment(now))
        return self._moment(now)

    def record(self, events: list[Event], now: float) -> None:
        """Leave a call's events, after the news that it was decided on. Raises OSError."""
        pids = [each.caller.pid for each in events if isinstance(each, FromSession) and each.caller.pid]
        space = processes.pid_space() if pids and processes.is_running(pids[0]) else None
        inbox.add(self._folder, self._loose, self._news + events, now, space)

    def pack(self, now: float) -> bool:
        """If it is due, move the loose entries to the log and save a checkpoint. Returns whether it did.

        Call this with the lock, before `at`. A crash or a full disk at any point loses and repeats nothing.
        """
        if len(self._ids) < PACK_AFTER or self._lacks_log:
            return False
        stored, log = self._stored, files.stamp(inbox.log_file(self._folder))
        is_full = log is not None and log[2] > inbox.MAX_LOG_BYTES
        if is_full and self._is_unreadable:  # this state must never take the place of the daemon's own
            return False
        stored.drained = [entry.id for entry in self._loose.entries]
        seen = {
            key: each
            for key, each in self._seen.items()
            if (session := stored.state.sessions.get(key)) and not session.ended
        }
        try:
            if is_full and self._has_checkpoint:  # which shows that no daemon has taken the log in
                inbox.shorten_log(self._folder, stored.state, self._loose, now)
            else:
                inbox.extend_log(self._folder, [e for e in self._loose.entries if e.id not in self._logged])
            checkpoint.save(self._folder, stored, self._stamp, self._is_unreadable, seen)
            for path in self._loose.files:
                os.unlink(path)
        except OSError:
            return False
        return True
