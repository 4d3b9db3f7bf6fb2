"""Owns the state. Nothing here awaits while a step is under way, so steps never interleave."""

import contextlib
import os
import time
from collections.abc import Callable
from typing import Any

import anyio
import structlog

from paced import __version__
from paced.core import machine
from paced.core.config import ConfigError
from paced.core.effects import Wake
from paced.core.events import Event, MonitorWrote, Tick
from paced.core.state import Moment, Refusal
from paced.daemon.announcer import Announcer
from paced.daemon.faults import Faults
from paced.daemon.recorder import Recorder
from paced.rpc import jsonrpc, methods, views
from paced.rpc.call import NOTICES, Call, Params
from paced.rpc.jsonrpc import Request, Response, RpcError
from paced.rpc.shapes import DaemonView
from paced.store import config_file, inbox, monitor_file, state_file, text_file
from paced.store.state_file import Stored
from paced_client import paths

log = structlog.get_logger()

SAVE_AFTER_S = 0.25
BUSY_TICK_S = 1.0  # while anyone waits
IDLE_TICK_S = 5.0
MAX_LONG_POLLS = 2000
RACY_S = 0.05  # a file's times are coarser than a write, so a stamp this young may miss the next change
EMPTIED_S = 1.0  # editors empty or move a file before they write it, which must not bring back the defaults


class Engine:
    def __init__(self, stored: Stored, faults: Faults) -> None:
        self.faults = faults
        self.announcer = Announcer(faults)
        self.recorder = Recorder(faults, lambda: stored.config.history_days)
        self._stored = stored
        self._daemon = DaemonView(__version__, os.getpid(), time.time())
        self._labels: dict[str, str] = {}
        self._pollers: dict[str, set[anyio.Event]] = {}
        self._long_polls = 0
        self._dirty = anyio.Event()
        self._hurry = anyio.Event()
        self._state_path = paths.state_file()
        self._sources: dict[str, Callable[[], object]] = {
            paths.config_file(): self._load_config,
            paths.inbox_dir(): self._drain_inbox,
            paths.monitor_file(): self._load_monitor,
        }
        self._stamps: dict[str, object] = {}
        self._saved_stamp: object = None
        self._emptied_at: float | None = -EMPTIED_S
        self._has_read_config = False
        self._unsaved: str | None = None  # why the last write failed
        self.owns_home: Callable[[], bool] = lambda: True

    @property
    def watched(self) -> list[str]:
        return list(self._sources)

    # Requests

    def answer(self, request: Request) -> Response | None:
        """Answer at once, or return None if this is a long-poll, which `answer_later` takes."""
        try:
            method = methods.find(request.method)
            params = method.parse(request.params)
            if getattr(params, "wait_s", 0):
                return None
            return jsonrpc.success(request.id, self._call(method, params)[0])
        except Exception as error:
            return self._failure(request, error)

    async def answer_later(self, request: Request, has_hung_up: Callable[[], bool]) -> Response:
        try:
            method = methods.find(request.method)
            params = method.parse(request.params)
            result, key = self._call(method, params)
            if key is not None:
                await self._wait(key, getattr(params, "wait_s", 0))
                # Asking again would collect a grant for someone who has gone.
                if not has_hung_up():
                    result, _ = self._call(method, params)
            return jsonrpc.success(request.id, result)
        except Exception as error:
            return self._failure(request, error)

    def _failure(self, request: Request, error: Exception) -> Response:
        if isinstance(error, RpcError):
            return jsonrpc.failure(request.id, error.code, str(error))
        self.faults.note_bug(request.method, error)
        return jsonrpc.failure(request.id, jsonrpc.INTERNAL_ERROR, "internal error; run `paced doctor`")

    def _call(self, method: methods.Method, params: Params) -> tuple[Any, str | None]:
        self.refresh()
        self._daemon.faults = self.faults.listed()
        news = self.announcer
        call = Call(self._moment(), "daemon", None, self._daemon, self._labels, news.notices, news.cursor)
        try:
            machine.sweep_if_due(call.m)
            result = method.run(call, params)
        finally:
            self._settle(call.m)
        if self._unsaved and call.events:
            result = methods.with_warning(
                result, f"this is in force, but a restart would lose it: {self._state_path} {self._unsaved}"
            )
        return result, call.wait_for

    async def _wait(self, key: str, wait_s: float) -> None:
        if self._long_polls >= MAX_LONG_POLLS:
            raise RpcError(jsonrpc.REFUSED, f"{MAX_LONG_POLLS} long-polls are open, which is the limit")
        woken = anyio.Event()
        self._pollers.setdefault(key, set()).add(woken)
        self._long_polls += 1
        if self._long_polls == 1:
            self._hurry.set()
        try:
            with anyio.move_on_after(wait_s):
                await woken.wait()
        finally:
            self._long_polls -= 1
            self._pollers[key].discard(woken)
            if not self._pollers[key]:
                del self._pollers[key]

    # Steps

    def _moment(self, at: float | None = None) -> Moment:
        return Moment(self._stored.state, self._stored.config, at or time.time())

    def _apply(self, event: Event, at: float | None = None) -> None:
        m = self._moment(at)
        with contextlib.suppress(Refusal):
            machine.apply(m, event)
        m.durable = m.durable and at is None  # the inbox is saved once, as a whole
        self._settle(m)

    def _settle(self, m: Moment) -> None:
        self.recorder.record(m)
        if m.durable:
            self.save(durable=True)
        elif m.changed:
            self._dirty.set()
        for effect in m.effects:
            if isinstance(effect, Wake):
                self._wake(effect.ticket)
            elif self.announcer.announce(m, effect):
                self._wake(NOTICES)

    def _wake(self, key: str) -> None:
        for woken in self._pollers.get(key, ()):
            woken.set()

    async def keep_time(self, on_tick: Callable[[], None]) -> None:
        """Deadlines are wall-clock times, looked at after short sleeps: timers stop during a suspend."""
        while True:
            with anyio.move_on_after(
                BUSY_TICK_S if self._pollers or self._stored.state.waiting else IDLE_TICK_S
            ):
                await self._hurry.wait()
            self._hurry = anyio.Event()
            try:
                on_tick()
                self.refresh()
                self._apply(Tick())
                if self._unsaved or text_file.stamp(self._state_path) != self._saved_stamp:
                    self.save()
                if self._stored.drained and not self._drain_inbox():
                    self._stored.drained = []
            except Exception as error:
                self.faults.note_bug("tick", error)
            for gone in self._labels.keys() - self._stored.state.sessions.keys():
                del self._labels[gone]

    # Files

    async def keep_saving(self) -> None:
        while True:
            await self._dirty.wait()
            await anyio.sleep(SAVE_AFTER_S)
            try:
                if self._dirty.is_set():
                    self.save()
            except Exception as error:
                self.faults.note_bug("save", error)

    def save(self, durable: bool = False) -> bool:
        """A full disk must not stop the work: the daemon serves from memory, and tries again at each tick."""
        if self._dirty.is_set():
            self._dirty = anyio.Event()
        m = self._moment()
        try:
            if not self.owns_home():  # it may be another daemon's by now
                raise OSError(0, "its folder or lock has been deleted")
            self._stored.written_at, self._stored.usage = m.now, views.all_accounts(m)
            state_file.save(self._state_path, self._stored, durable)
        except OSError as error:
            self._unsaved = f"cannot be written: {error.strerror}"
            self.faults.note("state.json", f"it {self._unsaved}")
            return False
        self._unsaved, self._saved_stamp = None, text_file.stamp(self._state_path)
        self.faults.clear("state.json")
        return True

    def refresh(self) -> None:
        """Take in whichever of the config, the inbox and the monitor's file has changed."""
        config = self._stored.config
        for path, load in self._sources.items():
            stamp = text_file.stamp(path)
            if path not in self._stamps or stamp != self._stamps[path]:
                self._stamps[path] = stamp
                if stamp and abs(time.time() - stamp[1] / 1e9) < RACY_S:
                    del self._stamps[path]
                try:
                    load()
                except Exception as error:
                    self.faults.note_bug(os.path.basename(path), error)
        if config != self._stored.config:  # only now: the inbox's events happened before this moment
            self._apply(Tick())
            self._dirty.set()

    def _load_config(self) -> None:
        path, stamp = paths.config_file(), text_file.stamp(paths.config_file())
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
            if str(error) != self._daemon.config_error:
                log.error("config.rejected", problem=f"{error}. Keeping the previous settings.")
            self._daemon.config_error = str(error)
            if not self._has_read_config:
                self._stored.config = config_file.completed(self._stored.config)
            return
        self._daemon.config_error, self._has_read_config = None, True
        if config != self._stored.config:
            self._stored.config = config
            log.info("config.loaded")

    def _load_monitor(self) -> None:
        try:
            self._apply(MonitorWrote(monitor_file.load(paths.monitor_file(), time.time())))
        except monitor_file.UnreadableError as error:  # perhaps half written; the last figures stand, and age
            if os.path.exists(paths.monitor_file()):
                self.faults.note("monitor", str(error))
                return
        self.faults.clear("monitor")

    def _drain_inbox(self) -> bool:
        """Returns whether it held any file."""
        with inbox.locked(0) as held:
            found = {path: text_file.stamp(str(path)) for path in inbox.files(paths.inbox_dir())}
            if not found or not self.owns_home():
                return False
            entries, done = inbox.read(list(found)), set(self._stored.drained)
            fresh = [entry for entry in entries if entry.id not in done]
            for entry in fresh:
                try:
                    self._apply(entry.event, entry.at)
                except Exception as error:  # or it would stop every drain from now on
                    self.faults.note_bug("inbox", error)
            # Saved before the files go, with their ids, so that a crash in between neither loses nor repeats.
            self._stored.drained = [entry.id for entry in entries]
            if (not (fresh or self._unsaved) or self.save(durable=True)) and held:
                for path, stamp in found.items():
                    with contextlib.suppress(OSError):
                        if (
                            text_file.stamp(str(path)) == stamp
                        ):  # a client writes anyway once it tires of waiting
                            path.unlink()
        return True
