"""The three ways to govern a fleet. Each hears what the mod would say, and nothing of the truth."""

import math
from collections.abc import Callable
from typing import Protocol

from paced.core import machine
from paced.core.config import Config
from paced.core.effects import Wake
from paced.core.events import Admit, Event, Report, Tick
from paced.core.gate.requests import Admission
from paced.core.gate.turns import key_of
from paced.core.state import Hold, Refusal, State
from paced.core.windows import FIVE_HOUR
from paced.simulate.scenario import Fleet
from paced.store import state_file
from paced.store.state_file import Stored

STALE_S = 0.25  # the daemon saves this long after a change
JUMPS_PER_WINDOW = 2.0
WRONG_CLOCK_S = 600.0  # the longest that a clock stays wrong

Watcher = Callable[[State, Event, machine.Outcome, float], None]


class Governor(Protocol):
    woken: list[str]  # the tickets that have a new answer; the caller empties it

    def admit(self, event: Admit, now: float) -> Admission: ...

    def tell(self, event: Event, now: float) -> None: ...

    def tick(self, now: float, skipped: bool) -> None:
        """Time has passed. With `skipped`, a whole stride of it in which everything was held."""


class Threshold:
    """Waits for the reset once any session has read this figure. With none, it is no governor at all."""

    def __init__(self, line_pct: float = math.inf) -> None:
        self.woken: list[str] = []
        self._line_pct = line_pct
        self._highest = (0.0, 0.0)  # reset time, then use: a later window outranks any reading before it
        self._waiting: list[str] = []

    def admit(self, event: Admit, now: float) -> Admission:
        resets_at, used_pct = self._highest
        if used_pct < self._line_pct or now >= resets_at:
            return Admission("go")
        self._waiting.append(key_of(event.caller.session, event.agent))
        return Admission("wait", Hold("reserve", FIVE_HOUR, used_pct, resets_at))

    def tell(self, event: Event, now: float) -> None:
        if isinstance(event, Report) and event.readings:
            reading = event.readings[FIVE_HOUR]
            self._highest = max(self._highest, (reading.resets_at or 0.0, reading.used_pct))

    def tick(self, now: float, skipped: bool) -> None:
        if now >= self._highest[0]:
            self.woken += self._waiting
            self._waiting = []


class Paced:
    """The real core, on a machine that may lose reports, crash and misread its clock."""

    def __init__(self, fleet: Fleet, watch: Watcher | None = None) -> None:
        self.woken: list[str] = []
        self._scenario, self._watch = fleet.scenario, watch
        self._config = Config(
            reserve_pct=fleet.scenario.reserve_pct, hold_on_credits=fleet.scenario.mixed, week_plan=False
        )
        self._state = State()
        self._dice = fleet.dice("faults")
        self._window_share = fleet.cost_pct / fleet.scenario.line_pct  # of one request
        self._saved, self._crash_at = b"", math.inf
        self._skew_s, self._skewed_until_at = 0.0, 0.0

    def admit(self, event: Admit, now: float) -> Admission:
        admission = self._step(event, now)
        assert isinstance(admission, Admission)
        return admission

    def tell(self, event: Event, now: float) -> None:
        self._disturb(now)
        if not isinstance(event, Report) or self._dice.random() >= self._scenario.lost_share:
            self._step(event, now)

    def tick(self, now: float, skipped: bool) -> None:
        if skipped:
            self._disturb(now)
        if not self._scenario.no_daemon:
            self._step(Tick(), now)

    def _disturb(self, now: float) -> None:
        """Faults come with the work, or nearly all would fall in the hours when everything is held."""
        dice, scenario = self._dice, self._scenario
        if dice.random() < scenario.restarts * self._window_share and self._crash_at == math.inf:
            self._saved, self._crash_at = (
                state_file.encode(Stored(state=self._state)),
                now + dice.uniform(0, STALE_S),
            )
        if scenario.clock_jump_s and dice.random() < JUMPS_PER_WINDOW * self._window_share:
            self._skew_s = dice.uniform(-scenario.clock_jump_s, scenario.clock_jump_s)
            self._skewed_until_at = now + dice.uniform(0, WRONG_CLOCK_S)

    def _catch_up(self, now: float) -> None:
        if now >= self._skewed_until_at:
            self._skew_s = 0.0
        if now >= self._crash_at:
            self.woken += self._state.waiting  # their long-polls break
            is_wiped = self._scenario.mixed and self._dice.random() < 0.5  # its state file was damaged
            self._state = State() if is_wiped else state_file.decode(self._saved, "").state
            self._crash_at = math.inf

    def _step(self, event: Event, now: float) -> object:
        self._catch_up(now)
        try:
            outcome = machine.step(self._state, event, self._config, now + self._skew_s)
        except Refusal:  # an order for a session that a crash has lost
            return None
        self.woken += [effect.ticket for effect in outcome.effects if isinstance(effect, Wake)]
        if outcome.durable and self._crash_at < math.inf:
            self._saved = state_file.encode(Stored(state=self._state))
        if self._watch:
            self._watch(self._state, event, outcome, now + self._skew_s)
        return outcome.reply
