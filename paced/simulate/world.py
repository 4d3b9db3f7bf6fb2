"""Runs one fleet under one governor in virtual time. Each agent behaves as the mod does."""

import heapq
import itertools
import math
import random
from collections.abc import Callable, Iterator
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from paced.claude.payloads import list_tokens
from paced.core import events as ev
from paced.core.gate.queue import key_of
from paced.core.state import Hold
from paced.core.windows import FIVE_HOUR
from paced.simulate import workload
from paced.simulate.governors import Governor
from paced.simulate.provider import EPOCH, Provider, list_usd
from paced.simulate.scenario import DEAR_FACTOR, WINDOW_S, Fleet
from paced.simulate.workload import Request, Task

TICK_S, ASK_AGAIN_S = 1.0, 20.0
SKIP_S = 300.0  # the longest stride while everything is held
CHECK_S = 0.8
UNSEEN_BURSTS = 4
CHEAP_AGENTS, CHEAP_PCT, CHEAP_MODEL, DEAR_MODEL = 8, 0.05, "claude-sonnet-5", "claude-opus-5"
MIXED_TERMS = (
    ev.Terms(),
    ev.Terms(at_reserve="stop"),
    ev.Terms(budget=ev.BudgetSpec(None, 0.5)),
    ev.Terms(priority="foreground", budget=ev.BudgetSpec(None, 1e5)),
    ev.Terms(priority="foreground"),
    ev.Terms(priority="idle"),
)


class Tally(Struct):
    """What a fleet did to one window."""

    session_pct: list[float]
    end_pct: float  # true use once the fleet's last request was counted
    refusals: int = 0
    resumed_s: float | None = None  # from the window's start to its first request


class _Agent(Struct):
    session: int | None  # None in the cheap fleet
    caller: ev.Caller
    slot: int
    dice: random.Random
    backlog: Iterator[Task]
    name: str = ev.MAIN
    task: Task = []  # what is left of it, last first
    sent: int = 0
    cached_until_at: float = math.inf
    asked_at: float = 0.0
    hold: Hold | None = None


class World:
    def __init__(self, fleet: Fleet, governor: Governor) -> None:
        self._fleet, self._scenario, self._governor = fleet, fleet.scenario, governor
        self._provider, self._now = Provider(fleet.scenario.start_pct), EPOCH
        self._agenda: list[tuple[float, int, Callable[[], object]]] = []
        self._order = itertools.count()
        self._waiting: dict[str, _Agent] = {}
        self._cost_usd: dict[str | None, float] = {}
        self._tallies = [
            Tally([0.0] * fleet.sessions, 0.0 if each else fleet.scenario.start_pct)
            for each in range(fleet.windows)
        ]
        self._cheap = CHEAP_AGENTS if fleet.scenario.after_cheap_pct > fleet.scenario.start_pct else 0
        for number in range(self._cheap):
            self._start(None, f"cheap{number}", 0, ev.Terms())
        if not self._cheap:
            self._start_fleet()

    def _start_fleet(self) -> None:
        fleet, dice, mixed = self._fleet, self._fleet.dice("others"), self._scenario.mixed
        for session, slot in itertools.product(range(fleet.sessions), range(fleet.agents_per_session)):
            self._start(session, f"s{session}", slot, MIXED_TERMS[session % len(MIXED_TERMS) * mixed])
        # Another device and the person act while the fleet works, which is when they can mislead.
        busy_s = 50 * fleet.round_s / (fleet.sessions * fleet.agents_per_session * fleet.cost_pct)
        for window, _ in itertools.product(range(fleet.windows), range(UNSEEN_BURSTS)):
            burst = partial(self._provider.burn, self._scenario.unseen_pct / UNSEEN_BURSTS)
            self._after(window * WINDOW_S + dice.uniform(0, busy_s), burst)
        orders: tuple[ev.Order, ...] = (
            ev.Acquire(ev.Caller("simulated"), "lease", 3, 600),
            ev.HoldByHand("s0"),
            ev.Release(None),
        )
        for number, order in enumerate(orders if mixed else (), 1):
            self._after(number * fleet.round_s * 2, partial(self._tell, order))

    def _start(self, session: int | None, name: str, slot: int, terms: ev.Terms) -> None:
        traits: tuple[ev.Trait, ...] = ("probe",) if self._scenario.no_check else ("probe", "check")
        fleet, caller = (
            self._fleet,
            ev.Caller("simulated", name, attended=False, headless=True, pid=1, terms=terms, traits=traits),
        )
        backlog = workload.tasks(fleet.dice(f"tasks/{name}/{slot}"), fleet.recorded, self._scenario.sigma)
        agent = _Agent(session, caller, slot, fleet.dice(f"{name}/{slot}"), backlog)
        self._after(agent.dice.uniform(0, fleet.time_factor), partial(self._ask, agent))

    def run(self) -> list[Tally]:
        ticked_at = self._now
        while True:
            due_at = self._agenda[0][0] if self._agenda else math.inf
            tick_at = self._next_tick_at(ticked_at, due_at)
            skipped = tick_at > self._now + TICK_S
            self._now = min(due_at, tick_at)
            if self._now >= EPOCH + self._fleet.windows * WINDOW_S:
                return self._tallies
            self._provider.advance(self._now)
            if due_at <= tick_at:
                heapq.heappop(self._agenda)[2]()
            else:
                ticked_at = self._now
                self._governor.tick(self._now, skipped)
                for agent in [
                    each for each in self._waiting.values() if self._now - each.asked_at >= ASK_AGAIN_S
                ]:
                    self._ask(agent)
            while self._governor.woken:
                if woken := self._waiting.get(self._governor.woken.pop(0)):
                    self._ask(woken)

    def _after(self, delay_s: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._agenda, (self._now + delay_s, next(self._order), action))

    def _tell(self, event: ev.Event) -> None:
        self._governor.tell(event, self._now)

    def _next_tick_at(self, ticked_at: float, due_at: float) -> float:
        tick_at = max(self._now, ticked_at + TICK_S) if self._waiting else math.inf
        if due_at < self._now + ASK_AGAIN_S or not self._waiting:
            return tick_at
        deadline_at = min((agent.hold and agent.hold.until_at) or 0.0 for agent in self._waiting.values())
        return max(tick_at, min(self._now + SKIP_S, due_at, deadline_at))

    def _ask(self, agent: _Agent) -> None:
        if not agent.task:  # it takes the next task, as a new agent with an empty cache
            if agent.sent:
                self._tell(ev.Withdraw(agent.caller, agent.name, done=True))
            agent.task, agent.name = next(agent.backlog)[::-1], f"{agent.slot}.{agent.sent}"
            agent.cached_until_at = math.inf
        hold, key = agent.hold, key_of(agent.caller.session, agent.name)
        event = ev.Admit(
            agent.caller,
            agent.name,
            str(agent.sent),
            cost_usd=self._cost_usd.get(agent.caller.session, 0.0),
            model=self._model(agent),
            cache_ttl_s=self._scenario.cache_ttl_s,
            held_for=hold.reason if hold else None,
            held_until_at=hold.until_at if hold and hold.reason != "queue" else None,
        )
        admission = self._governor.admit(event, self._now)
        agent.asked_at, agent.hold = self._now, admission.hold
        if not agent.sent:  # the daemon finds its process
            self._tell(ev.Watched(agent.caller.session or "", 1))
        self._waiting.pop(key, None)
        if admission.action == "wait":
            self._waiting[key] = agent
            if admission.check:
                readings = self._provider.readings()
                self._after(
                    CHECK_S,
                    partial(self._tell, ev.Checked(agent.caller, readings, ev.Service("plan"), CHECK_S)),
                )
        elif admission.action == "go":
            self._send(agent, agent.task[-1])

    def _model(self, agent: _Agent) -> str:
        if agent.session is None:
            return CHEAP_MODEL
        return DEAR_MODEL if self._scenario.after_cheap_pct else agent.task[-1].model

    def _send(self, agent: _Agent, request: Request) -> None:
        tariff, provider, tokens = self._fleet.tariff, self._provider, request.tokens
        if self._now > agent.cached_until_at:
            tokens = replace(tokens, written=tokens.written + tokens.cached, cached=0)
        if agent.dice.random() < self._scenario.dear_share:
            tokens = tokens.plus(replace(tokens, cached=0, requests=0), DEAR_FACTOR - 1)
        pct = tariff.pct(request.model, tokens) * (
            CHEAP_PCT / self._fleet.cost_pct if agent.session is None else 1
        )
        tally, before = self._tally(), provider.readings()
        if tally.resumed_s is None:
            tally.resumed_s = (self._now - EPOCH) % WINDOW_S
        if provider.is_full():  # it asks once more, and a second 429 costs it the rest of the window
            tally.refusals += 1
            self._report(agent, before, 0.0, None)
            again_s = provider.resets_at[FIVE_HOUR] - self._now
            return self._after(
                1.0 if self._scenario.mixed and tally.refusals < 50 else again_s, partial(self._ask, agent)
            )
        if tariff.charging != "end":
            self._charge(agent, pct)
        readings = provider.readings() if tariff.charging == "start" else before
        duration_s = request.duration_s * self._fleet.time_factor
        self._after(duration_s, partial(self._land, agent, readings, duration_s, pct, tokens))

    def _tally(self) -> Tally:
        return self._tallies[int((self._now - EPOCH) // WINDOW_S)]

    def _charge(self, agent: _Agent, pct: float) -> None:
        self._provider.burn(pct)
        tally = self._tally()
        tally.end_pct = self._provider.used_pct[FIVE_HOUR]
        if agent.session is not None:
            tally.session_pct[agent.session] += pct

    def _land(
        self, agent: _Agent, readings: ev.Readings, duration_s: float, pct: float, tokens: ev.Tokens
    ) -> None:
        if self._fleet.tariff.charging == "end":
            self._charge(agent, pct)
        self._report(agent, readings, duration_s, tokens)
        agent.cached_until_at = self._now + self._scenario.cache_ttl_s
        agent.task.pop()
        if agent.session is None and self._tally().end_pct >= self._scenario.after_cheap_pct:
            self._cheap -= 1
            if not self._cheap:
                self._start_fleet()
        else:
            self._after(
                self._fleet.time_factor * (agent.task[-1].gap_s if agent.task else 1.0),
                partial(self._ask, agent),
            )

    def _report(
        self, agent: _Agent, readings: ev.Readings, duration_s: float, tokens: ev.Tokens | None
    ) -> None:
        model, session = self._model(agent), agent.caller.session
        refusal = (
            None if self._scenario.no_check else ev.Service(None, FIVE_HOUR, readings[FIVE_HOUR].resets_at)
        )
        listed = list_tokens(tokens, model, self._scenario.cache_ttl_s) if tokens else 0.0
        usd = listed * list_usd(model) * self._scenario.dollar_spread ** agent.dice.uniform(-0.5, 0.5)
        self._cost_usd[session] = self._cost_usd.get(session, 0.0) + usd
        self._tell(
            ev.Report(
                agent.caller, agent.name, str(agent.sent), readings, self._cost_usd[session], tokens, listed, model,
                duration_s, has_windows=True, refused=tokens is None, service=None if tokens else refusal,
            )
        )  # fmt: skip
        agent.sent += 1
