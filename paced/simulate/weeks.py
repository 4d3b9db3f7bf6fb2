"""Runs a person and an endless backlog through weeks of virtual time, and scores what each got."""

import heapq
import math
from collections.abc import Callable, Sequence
from typing import Protocol

from msgspec import Struct
from msgspec.structs import astuple

from paced.core import events as ev
from paced.core import machine
from paced.core.config import Config, Priority
from paced.core.gate.requests import Admission
from paced.core.state import State
from paced.core.windows import FIVE_HOUR, LENGTH_S, SEVEN_DAY, WEEK_S, Reading
from paced.simulate.people import MODEL, Person
from paced.simulate.provider import list_usd

# Weekly points for a five-hour point. A plan with no five-hour window prices the backlog by it too.
RATIO = 0.116
OPENS_EVERY_S = 600  # a five-hour window starts at its first request, rounded down to this
AWAY_S, ROOMY_PCT = 3 * 3600, 25.0
NIGHT_S = 12 * 3600
FIXED_LINE_PCT = 90.0
ASK_AGAIN_S, QUEUE_S = 1800.0, 5.0
# A request of the backlog, before it is sized. With a cold cache it costs five times as much.
WORK = ev.Tokens(output=400, written=1500, cached=15_000)


class Backlog(Struct, frozen=True):
    agents: int = 2
    cost_pct: float = 0.5  # five-hour points for a request with a warm cache
    request_s: float = 30.0  # from one request of an agent to its next


class Trial(Struct, frozen=True):
    person: Person
    ratio: float | None = RATIO  # None: there is no five-hour window
    alone_weeks: int = 2  # before the backlog starts; they are not scored
    weeks: int = 4
    backlog: Backlog = Backlog()


class Tally(Struct):
    """What went through in the scored weeks, in weekly points."""

    allowance_pct: float = 0.0
    own_pct: float = 0.0
    agents_pct: float = 0.0
    early_pct: float = 0.0  # the agents', in the first half of a week
    cold_pct: float = 0.0  # the agents', on rebuilding caches
    first_night_pct: float = 0.0  # the agents', in the first half day of each week
    returns: int = 0
    roomy: int = 0


class Score(Struct, frozen=True):
    """Shares of 1, against the same person alone. None where there is nothing to divide by."""

    lost: float | None  # of the person's work
    taken: float | None  # of what would have expired
    early: float | None  # of the backlog's work
    roomy: float | None  # of the person's returns
    cold: float | None  # of the backlog's spend
    useful: float | None  # of what would have expired, leaving out what rebuilt caches
    first_night: float | None  # of a whole week


class Meter:
    """The subscription as it truly is."""

    def __init__(self, opened_at: float, ratio: float | None) -> None:
        self.ratio = ratio
        self.week_pct = self.hours_pct = self.hours_end_at = 0.0
        self.week_end_at = opened_at + WEEK_S

    def advance(self, now: float) -> None:
        while now >= self.week_end_at:
            self.week_pct, self.week_end_at = 0.0, self.week_end_at + WEEK_S
        if now >= self.hours_end_at:
            self.hours_pct = 0.0

    def burn(self, now: float, pct: float) -> bool:
        """Returns whether the request was served."""
        if self.week_pct >= 100 or self.hours_pct >= 100:
            return False
        self.week_pct += pct
        if self.ratio:
            self.hours_pct += pct / self.ratio
            if now >= self.hours_end_at:
                self.hours_end_at = now - now % OPENS_EVERY_S + LENGTH_S[FIVE_HOUR]
        return True

    def readings(self) -> ev.Readings:
        week = {SEVEN_DAY: Reading(min(100.0, math.floor(self.week_pct)), self.week_end_at)}
        hours = {FIVE_HOUR: Reading(min(100.0, math.floor(self.hours_pct)), self.hours_end_at)}
        return hours | week if self.ratio else week


class Governor(Protocol):
    def ask(self, agent: int, now: float) -> float:
        """When to send this agent's next request, or to ask again."""

    def tell(self, agent: int | None, model: str, tokens: ev.Tokens | None, now: float) -> None:
        """A request has ended: the person's if no agent is named, and refused if it has no tokens."""


class Rule:
    """A line on the true use. With no reserve, it is no governor at all."""

    def __init__(self, meter: Meter, line_pct: float, is_even: bool = False) -> None:
        self._meter, self._line_pct, self._is_even = meter, line_pct, is_even

    def ask(self, agent: int, now: float) -> float:
        meter = self._meter
        if meter.week_pct >= self._line_pct:
            return meter.week_end_at
        even_at = meter.week_end_at - WEEK_S * (1 - meter.week_pct / 100) if self._is_even else now
        return max(now, even_at, meter.hours_end_at if meter.hours_pct >= self._line_pct else now)

    def tell(self, agent: int | None, model: str, tokens: ev.Tokens | None, now: float) -> None:
        pass


class Core:
    """The real core. It hears what the mod would say, with readings in whole points."""

    def __init__(self, meter: Meter, terms: ev.Terms, config: Config) -> None:
        self.state, self._meter, self._terms, self._config = State(), meter, terms, config
        self._callers: dict[int | None, ev.Caller] = {
            None: ev.Caller("simulated", "person", terms=ev.Terms(priority="foreground"))
        }
        self._sent: dict[int | None, int] = {}
        self._usd: dict[int | None, float] = {}

    def ask(self, agent: int, now: float) -> float:
        if agent not in self._callers:
            self._callers[agent] = ev.Caller(
                "simulated", f"agent{agent}", attended=False, headless=True, terms=self._terms
            )
        request, usd = str(self._sent.get(agent, 0)), self._usd.get(agent, 0.0)
        event = ev.Admit(self._callers[agent], request=request, cost_usd=usd, model=MODEL)
        admission = machine.step(self.state, event, self._config, now).reply
        assert isinstance(admission, Admission)
        if admission.hold is None:
            return now
        until_at = admission.hold.until_at or now
        return min(max(until_at, now + QUEUE_S), now + ASK_AGAIN_S)

    def tell(self, agent: int | None, model: str, tokens: ev.Tokens | None, now: float) -> None:
        number = self._sent.get(agent, 0)
        listed = (
            tokens.input + 5 * tokens.output + 1.25 * tokens.written + 0.1 * tokens.cached if tokens else 0.0
        )
        self._sent[agent], self._usd[agent] = number + 1, self._usd.get(agent, 0.0) + listed * list_usd(model)
        event = ev.Report(
            self._callers[agent], ev.MAIN, str(number), self._meter.readings(), self._usd[agent], tokens, listed,
            model, has_windows=True, refused=tokens is None,
        )  # fmt: skip
        machine.step(self.state, event, self._config, now)


def paced(priority: Priority, config: Config = Config()) -> Callable[[Meter], Governor]:  # noqa: B008 (it is frozen)
    return lambda meter: Core(meter, ev.Terms(priority=priority, max_wait_s=8 * 86400), config)


GOVERNORS: dict[str, Callable[[Meter], Governor]] = {
    "none": lambda meter: Rule(meter, 100.0),
    "fixed": lambda meter: Rule(meter, FIXED_LINE_PCT),
    "even": lambda meter: Rule(meter, FIXED_LINE_PCT, is_even=True),
    "background": paced("background"),
    "idle": paced("idle"),
}


def run(trial: Trial, govern: Callable[[Meter], Governor] | None) -> Tally:
    """With no governor to make, the person is alone."""
    person, backlog = trial.person, trial.backlog
    meter, tally = Meter(person.opened_at, trial.ratio), Tally(100.0 * trial.weeks)
    governor = govern(meter) if govern else Rule(meter, 0.0)
    from_at = person.opened_at + trial.alone_weeks * WEEK_S
    to_at = from_at + trial.weeks * WEEK_S
    warm_pct = backlog.cost_pct * (trial.ratio or RATIO)
    size = warm_pct / person.pct(MODEL, WORK)
    warm = ev.Tokens(0.0, size * WORK.output, size * WORK.written, size * WORK.cached)
    cold = ev.Tokens(0.0, warm.output, warm.written + warm.cached, 0.0)
    agents = range(backlog.agents if govern else 0)
    due = [(from_at + agent * backlog.request_s / backlog.agents, agent) for agent in agents]
    sent_at, used_at = [-math.inf for _ in agents], -math.inf

    def work_until(at: float) -> None:
        while due and due[0][0] < at:
            now, agent = due[0]
            meter.advance(now)
            next_at = governor.ask(agent, now)
            if next_at <= now:
                tokens = warm if now - sent_at[agent] <= ev.SHORT_CACHE_S else cold
                pct, next_at = person.pct(MODEL, tokens), now + backlog.request_s
                is_served = meter.burn(now, pct)
                governor.tell(agent, MODEL, tokens if is_served else None, now)
                if is_served:
                    sent_at[agent] = now
                    tally.agents_pct += pct
                    tally.early_pct += pct * (meter.week_end_at - now > WEEK_S / 2)
                    tally.first_night_pct += pct * (meter.week_end_at - now > WEEK_S - NIGHT_S)
                    tally.cold_pct += pct - warm_pct
            heapq.heapreplace(due, (next_at, agent))

    for at, model, tokens in person.uses:
        if at >= to_at:
            break
        work_until(at)
        meter.advance(at)
        if at >= from_at and at - used_at >= AWAY_S and trial.ratio:
            tally.returns += 1
            tally.roomy += meter.hours_pct <= ROOMY_PCT
        used_at, pct = at, person.pct(model, tokens)
        if meter.burn(at, pct):
            tally.own_pct += pct * (at >= from_at)
            governor.tell(None, model, tokens, at)
    work_until(to_at)
    return tally


def total(tallies: Sequence[Tally]) -> Tally:
    return Tally(*map(sum, zip(*map(astuple, tallies), strict=True)))


def score(alone: Tally, shared: Tally) -> Score:
    """What the backlog took from the person does not count as spare quota taken."""

    def share(part: float, whole: float) -> float | None:
        return part / whole if whole > 0 else None

    lost_pct, spare_pct = alone.own_pct - shared.own_pct, alone.allowance_pct - alone.own_pct
    return Score(
        lost=share(lost_pct, alone.own_pct),
        taken=share(min(spare_pct, shared.agents_pct - lost_pct), spare_pct),  # a last request may overshoot
        early=share(shared.early_pct, shared.agents_pct),
        roomy=share(shared.roomy, shared.returns),
        cold=share(shared.cold_pct, shared.agents_pct),
        useful=share(min(spare_pct, shared.agents_pct - shared.cold_pct - lost_pct), spare_pct),
        first_night=share(shared.first_night_pct, alone.allowance_pct),
    )
