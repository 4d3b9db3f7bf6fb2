"""Runs one fleet under one governor in virtual time. Each agent behaves as the mod does."""

import heapq
import itertools
import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from paced.core.events import MAIN, Admit, Caller, Readings, Report, Tokens
from paced.core.requests import ticket_key
from paced.core.state import Hold
from paced.simulate.governors import Governor
from paced.simulate.provider import EPOCH, Provider, Tally
from paced.simulate.scenario import DEAR_FACTOR, WINDOW_S, WORK_PER_REQUEST, Fleet

TICK_S = 1.0
ASK_AGAIN_S = 20.0
SKIP_S = 300.0  # the longest stride while everything is held
REFUSAL_S = 0.2
MODEL = "simulated"
USD_PER_TOKEN = 2e-6
REBUILD_REQUESTS = 4.0  # writing an expired cache again costs as much as this many mean requests
CACHE_WRITE_WEIGHT = 1.25


@dataclass(slots=True)
class _Agent:
    session: int
    caller: Caller
    name: str
    dice: random.Random
    sent: int = 0
    cached_until_at: float = math.inf
    asked_at: float = 0.0
    hold: Hold | None = None


class World:
    def __init__(self, fleet: Fleet, governor: Governor) -> None:
        self._fleet, self._scenario, self._governor = fleet, fleet.scenario, governor
        self._provider = Provider(fleet)
        self._now = EPOCH
        self._agenda: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()
        self._waiting: dict[str, _Agent] = {}
        self._cost_usd = [0.0] * fleet.sessions
        self._rebuild_pct = REBUILD_REQUESTS * fleet.cost_pct
        self._context = int(self._rebuild_pct * fleet.usd_per_pct / USD_PER_TOKEN / CACHE_WRITE_WEIGHT)
        for session in range(fleet.sessions):
            caller = Caller("simulated", f"s{session}", attended=False, headless=True, pid=session + 1)
            for index in range(fleet.agents_per_session):
                name = f"a{index}" if index else MAIN
                agent = _Agent(session, caller, name, fleet.dice(f"{session}/{index}"))
                self._after(agent.dice.uniform(0, fleet.request_s), partial(self._ask, agent))

    def run(self) -> list[Tally]:
        end_at = EPOCH + self._fleet.windows * WINDOW_S
        ticked_at = self._now
        while True:
            due_at = self._agenda[0][0] if self._agenda else math.inf
            tick_at = self._next_tick_at(ticked_at, due_at)
            skipped = tick_at > self._now + TICK_S
            self._now = min(due_at, tick_at)
            if self._now >= end_at:
                self._provider.advance(end_at - WINDOW_S)  # a window that nobody entered counts too
                return self._provider.tallies
            self._provider.advance(self._now)
            if due_at <= tick_at:
                heapq.heappop(self._agenda)[2]()
            else:
                ticked_at = self._now
                self._tick(skipped)
            while self._governor.woken:
                if agent := self._waiting.get(self._governor.woken.pop(0)):
                    self._ask(agent)

    def _after(self, delay_s: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._agenda, (self._now + delay_s, next(self._order), action))

    def _next_tick_at(self, ticked_at: float, due_at: float) -> float:
        if not self._waiting:
            return math.inf
        tick_at = max(self._now, ticked_at + TICK_S)
        if due_at < self._now + SKIP_S:
            return tick_at
        # The last seconds before a deadline are played out in full.
        deadline_at = min((agent.hold and agent.hold.until_at) or 0.0 for agent in self._waiting.values())
        return max(tick_at, min(self._now + SKIP_S, deadline_at - 2.5 * TICK_S))

    def _tick(self, skipped: bool) -> None:
        self._governor.tick(self._now, skipped)
        for agent in list(self._waiting.values()):
            if skipped:
                agent.asked_at = self._now
            elif self._now - agent.asked_at >= ASK_AGAIN_S:
                self._ask(agent)

    def _ask(self, agent: _Agent) -> None:
        event = Admit(
            agent.caller,
            agent.name,
            str(agent.sent),
            cost_usd=self._cost_usd[agent.session],
            model=MODEL,
            cache_ttl_s=self._scenario.cache_ttl_s,
            held_until_at=agent.hold.until_at if agent.hold else None,
        )
        admission = self._governor.admit(event, self._now)
        key = ticket_key(agent.caller.session, agent.name)
        agent.asked_at, agent.hold = self._now, admission.hold
        if admission.action == "wait":
            self._waiting[key] = agent
            return
        self._waiting.pop(key, None)
        if admission.action == "go":
            self._send(agent)

    def _send(self, agent: _Agent) -> None:
        fleet, scenario, dice = self._fleet, self._scenario, agent.dice
        pct = fleet.cost_pct * dice.lognormvariate(-(scenario.sigma**2) / 2, scenario.sigma)
        pct *= DEAR_FACTOR if dice.random() < scenario.dear_share else 1.0
        pct += self._rebuild_pct if self._now > agent.cached_until_at else 0.0
        usd = pct * fleet.usd_per_pct * scenario.dollar_spread ** dice.uniform(-0.5, 0.5)
        duration_s = fleet.request_s * dice.uniform(0.25, 1.75)
        served, readings = self._provider.begin(self._now, agent.session, pct)
        if served:
            self._after(duration_s, partial(self._land, agent, readings, duration_s, pct, usd))
        else:
            self._after(REFUSAL_S, partial(self._bounce, agent, readings))

    def _land(self, agent: _Agent, readings: Readings, duration_s: float, pct: float, usd: float) -> None:
        self._provider.finish(agent.session, pct)
        self._cost_usd[agent.session] += usd
        agent.cached_until_at = self._now + self._scenario.cache_ttl_s
        self._report(agent, readings, duration_s, Tokens(usd / USD_PER_TOKEN, self._context))
        tool_s = (WORK_PER_REQUEST - 1) * self._fleet.request_s * agent.dice.uniform(0, 2)
        self._after(tool_s, partial(self._ask, agent))

    def _bounce(self, agent: _Agent, readings: Readings) -> None:
        """A 429 costs the agent the rest of the window, so that each governor starts the next one alike."""
        self._report(agent, readings, REFUSAL_S, None)
        self._after(self._provider.resets_at - self._now, partial(self._ask, agent))

    def _report(self, agent: _Agent, readings: Readings, duration_s: float, tokens: Tokens | None) -> None:
        event = Report(
            agent.caller,
            agent.name,
            str(agent.sent),
            readings,
            cost_usd=self._cost_usd[agent.session],
            tokens=tokens,
            model=MODEL,
            duration_s=duration_s,
            has_windows=True,
            refused=tokens is None,
        )
        agent.sent += 1
        self._governor.report(event, self._now)
