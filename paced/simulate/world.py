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
from paced.core.gate.turns import key_of
from paced.core.state import Hold
from paced.core.windows import FIVE_HOUR
from paced.simulate import workload
from paced.simulate.governors import Governor
from paced.simulate.provider import EPOCH, Provider, family, list_usd
from paced.simulate.scenario import DEAR_FACTOR, WINDOW_S, Fleet
from paced.simulate.workload import Request, Task

TICK_S, ASK_AGAIN_S = 1.0, 20.0
SKIP_S = 300.0  # the longest stride while everything is held
CHECK_S, CHECK_USD = 0.8, 0.00004
NEAR_PCT = 5.0
ERRAND_REQUESTS, BETWEEN_ERRANDS_S = 3, 20.0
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
    stops: int = 0  # agents whose work was ended
    credits_usd: float = 0.0
    paid_knowingly: int = (
        0  # requests and checks that credits paid for, sent after the governor had had a sign of them
    )
    dearest_pct: float = 0.0  # of the requests that were counted near the line, or past it


class _Agent(Struct):
    session: int | None  # None in the cheap fleet, and for errands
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
    route: ev.Route = "mod"
    is_errand: bool = False  # each of its tasks is a short run in a session of its own


class World:
    def __init__(self, fleet: Fleet, governor: Governor) -> None:
        self._fleet, self._scenario, self._governor = fleet, fleet.scenario, governor
        self._dice, self._now = fleet.dice("world"), EPOCH
        self._provider = Provider(
            fleet.scenario.start_pct,
            fleet.scenario.credits,
            self._dice.random() < fleet.scenario.hidden_share,
        )
        self._signs: dict[
            int, set[str]
        ] = {}  # by window, the models on which the governor has seen credits pay
        self.died_at: dict[str, float] = {}  # by ticket
        self._agenda: list[tuple[float, int, Callable[[], object]]] = []
        self._order = itertools.count()
        self._waiting: dict[str, _Agent] = {}
        self._cost_usd: dict[str | None, float] = {}
        self.tallies = [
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
        for number in range(self._scenario.errands):
            self._start(None, f"errand{number}", 0, ev.Terms(), is_errand=True)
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

    def _start(
        self, session: int | None, name: str, slot: int, terms: ev.Terms, is_errand: bool = False
    ) -> None:
        traits: tuple[ev.Trait, ...] = ("probe",) if self._scenario.no_check else ("probe", "check")
        is_hooked = session is not None and session >= max(1, self._fleet.sessions - self._scenario.hooks)
        traits = () if is_hooked else (*traits, "terminal") if is_errand else traits
        fleet, caller = (
            self._fleet,
            ev.Caller("simulated", name, attended=False, headless=True, pid=1, terms=terms, traits=traits),
        )
        backlog = workload.tasks(fleet.dice(f"tasks/{name}/{slot}"), fleet.recorded, self._scenario.sigma)
        agent = _Agent(session, caller, slot, fleet.dice(f"{name}/{slot}"), backlog, is_errand=is_errand)
        agent.route = "hook" if is_hooked else "mod"
        self._after(agent.dice.uniform(0, fleet.time_factor), partial(self._ask, agent))

    def run(self) -> list[Tally]:
        ticked_at = self._now
        while True:
            due_at = self._agenda[0][0] if self._agenda else math.inf
            tick_at = self._next_tick_at(ticked_at, due_at)
            skipped = tick_at > self._now + TICK_S
            self._now = min(due_at, tick_at)
            if self._now >= EPOCH + self._fleet.windows * WINDOW_S:
                return self.tallies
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
            if agent.is_errand:
                self._tell(ev.End(agent.caller))
                agent.caller = replace(agent.caller, session=f"errand.{next(self._order)}")
                agent.task, agent.name = agent.task[-ERRAND_REQUESTS:], ev.MAIN
        hold, key = agent.hold, key_of(agent.caller.session, agent.name)
        event = ev.Admit(
            agent.caller,
            agent.name,
            str(agent.sent),
            agent.route,
            cost_usd=self._cost_usd.get(agent.caller.session, 0.0) if agent.route == "mod" else None,
            model=self._model(agent) if agent.route == "mod" else None,
            cache_ttl_s=self._scenario.cache_ttl_s,
            held_for=hold.reason if hold else None,
            held_until_at=hold.until_at if hold and not hold.is_turn else None,
        )
        admission = self._governor.admit(event, self._now)
        agent.asked_at, agent.hold = self._now, admission.hold
        if not (agent.sent or self._scenario.unseen_processes):  # the daemon finds its process
            self._tell(ev.Watched(agent.caller.session or "", 1))
        self._waiting.pop(key, None)
        if admission.action == "go":
            return self._send(agent, agent.task[-1])
        if admission.action == "stop":
            self._tally().stops += 1
        elif agent.hold and not (hold or agent.hold.is_turn) and self._dice.random() < self._scenario.deaths:
            self.died_at[key] = self._now
        else:
            self._waiting[key] = agent
            if admission.check:
                self._check(agent)

    def _check(self, agent: _Agent) -> None:
        readings, said = self._provider.answer()
        if self._dice.random() < self._scenario.failed_share:
            readings, said = {}, ev.Service(None)
        self._bill(said, CHECK_USD, is_check=True)
        self._after(CHECK_S, partial(self._hear, ev.Checked(agent.caller, readings, said, CHECK_S), said))

    def _bill(self, said: ev.Service, usd: float, is_check: bool = False) -> None:
        if said.paid_by == "credits":
            signs = self._signs.get(self._window(), set())
            self._tally().credits_usd += usd
            # A sign on Fable alone may be about Fable's own week, so one check may ask.
            self._tally().paid_knowingly += bool(signs - {"fable"} if is_check else signs)

    def _hear(self, event: ev.Report | ev.Checked, said: ev.Service) -> None:
        if said.paid_by == "credits" and self._provider.is_full():
            model = event.model if isinstance(event, ev.Report) else "haiku"
            self._signs.setdefault(self._window(), set()).add(family(model or ""))
        self._tell(event)

    def _model(self, agent: _Agent) -> str:
        if agent.session is None and not agent.is_errand:
            return CHEAP_MODEL
        return DEAR_MODEL if self._scenario.after_cheap_pct else agent.task[-1].model

    def _send(self, agent: _Agent, request: Request) -> None:
        tariff, provider, tokens = self._fleet.tariff, self._provider, request.tokens
        if self._now > agent.cached_until_at:
            tokens = replace(tokens, written=tokens.written + tokens.cached, cached=0)
        if agent.dice.random() < self._scenario.dear_share:
            tokens = tokens.plus(replace(tokens, cached=0, requests=0), DEAR_FACTOR - 1)
        is_cheap = agent.session is None and not agent.is_errand
        pct = tariff.pct(request.model, tokens) * (CHEAP_PCT / self._fleet.cost_pct if is_cheap else 1)
        tally, (readings, said) = self._tally(), provider.answer()
        if tally.resumed_s is None:
            tally.resumed_s = (self._now - EPOCH) % WINDOW_S
        if said.is_refusal:  # it asks once more, and a second 429 costs it the rest of the window
            tally.refusals += 1
            self._report(agent, readings, said, 0.0, None)
            again_s = provider.resets_at[FIVE_HOUR] - self._now
            return self._after(
                1.0 if self._scenario.mixed and tally.refusals < 50 else again_s, partial(self._ask, agent)
            )
        self._bill(said, self._list_tokens(agent, tokens) * list_usd(self._model(agent)))
        pct = pct if said.paid_by == "plan" else 0.0
        if tariff.charging != "end":
            self._charge(agent, pct)
        readings = provider.readings() if tariff.charging == "start" and readings else readings
        duration_s = request.duration_s * self._fleet.time_factor
        self._after(duration_s, partial(self._land, agent, readings, said, duration_s, pct, tokens))

    def _window(self) -> int:
        return int((self._now - EPOCH) // WINDOW_S)

    def _tally(self) -> Tally:
        return self.tallies[self._window()]

    def _charge(self, agent: _Agent, pct: float) -> None:
        self._provider.burn(pct)
        tally = self._tally()
        tally.end_pct = self._provider.used_pct[FIVE_HOUR]
        if agent.session is not None:
            tally.session_pct[agent.session] += pct
        if tally.end_pct > self._scenario.line_pct - NEAR_PCT:
            tally.dearest_pct = max(tally.dearest_pct, pct)

    def _land(
        self,
        agent: _Agent,
        readings: ev.Readings,
        said: ev.Service,
        duration_s: float,
        pct: float,
        tokens: ev.Tokens,
    ) -> None:
        if self._fleet.tariff.charging == "end":
            self._charge(agent, pct)
        self._report(agent, readings, said, duration_s, tokens)
        agent.cached_until_at = self._now + self._scenario.cache_ttl_s
        agent.task.pop()
        is_cheap = agent.session is None and not agent.is_errand
        if is_cheap and self._tally().end_pct >= self._scenario.after_cheap_pct:
            self._cheap -= 1
            if not self._cheap:
                self._start_fleet()
        else:
            gap_s = agent.task[-1].gap_s if agent.task else BETWEEN_ERRANDS_S if agent.is_errand else 1.0
            self._after(self._fleet.time_factor * gap_s, partial(self._ask, agent))

    def _list_tokens(self, agent: _Agent, tokens: ev.Tokens | None) -> float:
        return list_tokens(tokens, self._model(agent), self._scenario.cache_ttl_s) if tokens else 0.0

    def _report(
        self,
        agent: _Agent,
        readings: ev.Readings,
        said: ev.Service,
        duration_s: float,
        tokens: ev.Tokens | None,
    ) -> None:
        model, session, listed = self._model(agent), agent.caller.session, self._list_tokens(agent, tokens)
        usd = listed * list_usd(model) * self._scenario.dollar_spread ** agent.dice.uniform(-0.5, 0.5)
        self._cost_usd[session] = self._cost_usd.get(session, 0.0) + usd
        event = ev.Report(
            agent.caller, agent.name, str(agent.sent), readings, self._cost_usd[session], tokens, listed, model,
            duration_s, has_windows=bool(readings), refused=tokens is None,
            service=None if self._scenario.no_check else said,
        )  # fmt: skip
        if agent.route == "mod":
            self._hear(event, said)
        agent.sent += 1
