"""Owns the state. Nothing here awaits while a step is under way, so steps never interleave."""

import contextlib
import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import anyio

from paced import __version__
from paced.api import methods
from paced.api.call import NOTICES, Call, Params
from paced.core import machine
from paced.core.effects import Wake
from paced.core.events import Admit, Event, FromSession, Tick
from paced.core.gate import turns
from paced.core.state import Moment, Refusal
from paced.daemon.announcer import Announcer
from paced.daemon.faults import Faults
from paced.daemon.polls import Poll, Polls
from paced.daemon.processes import Processes
from paced.daemon.recorder import Recorder
from paced.daemon.saver import Saver
from paced.daemon.sources import Sources
from paced.shapes import DaemonView, Notices
from paced.store.state_file import Stored

BUSY_TICK_S = 1.0  # while anyone waits
IDLE_TICK_S = 5.0


class Answer(NamedTuple):
    result: Any
    saved: anyio.Event | None  # the result may be sent only once this is set
    wait_for: str | None  # a long-poll asks again when this changes,
    wait_s: float  # or after so long


class Engine:
    def __init__(self, stored: Stored, faults: Faults, owns_home: Callable[[], bool]) -> None:
        self.stopping = anyio.Event()
        self.faults = faults
        self.saver = Saver(stored, faults, owns_home)
        self.sources = Sources(stored, faults, self.saver, self._apply)
        self.announcer = Announcer(faults)
        # Rows are aged by the time that is believed, so that a leap of the clock erases none.
        self.recorder = Recorder(
            faults, lambda: (stored.state.believed_at or time.time()) - 86400 * stored.config.history_days
        )
        self.polls = Polls()
        self.processes = Processes(self._apply, faults)
        self._stored = stored
        self._daemon = DaemonView(__version__, os.getpid(), time.time())
        self._labels: dict[str, str] = {}
        self._hurry = anyio.Event()
        self._unsaved: dict[str, anyio.Event] = {}  # by ticket: the save that must precede its latest news

    def call(self, method: methods.Method, params: Params) -> Answer:
        self.sources.refresh()
        self._daemon.faults, self._daemon.config_error = self.faults.listed(), self.sources.config_error
        # The sweep is a step of its own, so that this caller does not wait for what it has to save.
        machine.sweep_if_due(sweep := self._moment())
        self._settle(sweep, [])
        m, news = self._moment(sweep.now), self.announcer
        call = Call(m, "daemon", None, self._daemon, self._labels, news.notices, news.cursor)
        try:
            result = method.run(call, params)
        finally:
            self._settle(m, call.events)
        wait_s = getattr(params, "wait_s", 0)
        saved = self._unsaved.get(NOTICES) if isinstance(result, Notices) else None
        for event in call.events:
            if isinstance(event, FromSession) and event.caller.session and event.caller.pid:
                self.processes.hear(event.caller.session, event.caller.pid)
            if isinstance(event, Admit):  # its answer may have been decided by another caller's step
                saved = self._unsaved.get(turns.key_of(event.caller.session, event.agent))
        saved = self.saver.save() if m.durable else saved
        return Answer(result, saved, call.wait_for if wait_s else None, wait_s)

    def open_poll(self, key: str, descriptor: int, wait_s: float) -> Poll:
        if not self.polls.count:
            self._hurry.set()
        return self.polls.open(key, descriptor, wait_s)

    def _moment(self, at: float | None = None) -> Moment:
        return Moment(self._stored.state, self._stored.config, at or time.time())

    def _apply(self, event: Event, at: float | None = None) -> None:
        m = self._moment(at)
        with contextlib.suppress(Refusal):
            machine.apply(m, event)
        self._settle(m, [event])

    def _settle(self, m: Moment, events: list[Event]) -> None:
        if events or m.effects:
            self.saver.changed(_concerned(m, events))
        saved = self.saver.save() if m.durable else None
        if m.changed:
            self.saver.soon()
        self.recorder.record(m)
        for effect in m.effects:
            if isinstance(effect, Wake) or self.announcer.announce(m, effect):
                self.polls.wake(key := effect.ticket if isinstance(effect, Wake) else NOTICES)
                if saved:
                    self._unsaved[key] = saved

    async def keep_time(self, look_around: Callable[[], None]) -> None:
        """Deadlines are wall-clock times, looked at after short sleeps: timers stop during a suspend."""
        while True:
            is_busy = self.polls.count or self._stored.state.waiting
            with anyio.move_on_after(BUSY_TICK_S if is_busy else IDLE_TICK_S):
                await self._hurry.wait()
            self._hurry = anyio.Event()
            with self.faults.survived("tick"):
                look_around()
                self.polls.wake_the_abandoned()
                self._apply(Tick())
                self.saver.mend()
                self.sources.tidy(forget=True)
            self._unsaved = {key: saved for key, saved in self._unsaved.items() if not saved.is_set()}
            for by_session in (self._labels, self.processes.pids):
                for gone in by_session.keys() - self._stored.state.sessions.keys():
                    del by_session[gone]


def _concerned(m: Moment, events: list[Event]) -> list[str] | None:
    """The sessions that spoke, and those whose answers have changed. An order or a tick may reach any."""
    own = [each.caller.session or "" for each in events if isinstance(each, FromSession)]
    woken = [each.ticket.partition("/")[0] for each in m.effects if isinstance(each, Wake)]
    return own + woken if len(own) == len(events) else None
