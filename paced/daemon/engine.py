"""Owns the state. Nothing here awaits while a step is under way, so steps never interleave."""

import contextlib
import os
import time
from collections.abc import Callable
from typing import Any

import anyio

from paced import __version__
from paced.api import jsonrpc, methods
from paced.api.call import NOTICES, Call, Params
from paced.api.jsonrpc import Request, Response, RpcError
from paced.core import machine
from paced.core.effects import Wake
from paced.core.events import Event, Tick
from paced.core.state import Moment, Refusal
from paced.daemon.announcer import Announcer
from paced.daemon.faults import Faults
from paced.daemon.recorder import Recorder
from paced.daemon.saver import Saver
from paced.daemon.sources import Sources
from paced.shapes import DaemonView
from paced.store.state_file import Stored

BUSY_TICK_S = 1.0  # while anyone waits
IDLE_TICK_S = 5.0
MAX_LONG_POLLS = 2000


class Engine:
    def __init__(self, stored: Stored, faults: Faults, owns_home: Callable[[], bool]) -> None:
        self.faults = faults
        self.saver = Saver(stored, faults, owns_home)
        self.sources = Sources(stored, faults, self.saver, self._apply)
        self.announcer = Announcer(faults)
        self.recorder = Recorder(faults, lambda: stored.config.history_days)
        self._stored = stored
        self._daemon = DaemonView(__version__, os.getpid(), time.time())
        self._labels: dict[str, str] = {}
        self._pollers: dict[str, set[anyio.Event]] = {}
        self._long_polls = 0
        self._hurry = anyio.Event()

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
        self.sources.refresh()
        self._daemon.faults, self._daemon.config_error = self.faults.listed(), self.sources.config_error
        news = self.announcer
        call = Call(self._moment(), "daemon", None, self._daemon, self._labels, news.notices, news.cursor)
        try:
            machine.sweep_if_due(call.m)
            result = method.run(call, params)
        finally:
            self._settle(call.m)
        if self.saver.problem and call.events:
            result = methods.with_warning(
                result, f"this is in force, but a restart would lose it: {self.saver.problem}"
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
            self.saver.save()
        elif m.changed:
            self.saver.soon()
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
                self.sources.refresh()
                self._apply(Tick())
                self.saver.mend()
                self.sources.tidy()
            except Exception as error:
                self.faults.note_bug("tick", error)
            for gone in self._labels.keys() - self._stored.state.sessions.keys():
                del self._labels[gone]
