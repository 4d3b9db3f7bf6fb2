"""The core's events, sent as the mod would send them, on a clock that the test moves."""

import itertools

from paced.core import events as ev
from paced.core import machine
from paced.core.config import Config
from paced.core.effects import Wake
from paced.core.state import State
from paced.core.windows import Reading

START = 1_800_000_000.0
HOUR = 3600.0
R = START + 2 * HOUR  # the five-hour reset
W = START + 96 * HOUR  # the weekly one: 43% of the week has gone
USD_PER_TOKEN = 5e-6


class Gate:
    """Sessions are headless background work unless `join` says otherwise. Agents are named "session/agent"."""

    def __init__(self, **config):
        self.state, self.config, self.now, self.effects = State(), Config(**config), START, []
        self.five_hour_resets_at, self.week_resets_at = R, W
        self._callers, self._costs, self._requests, self._asks = {}, {}, {}, {}
        self._models = {}
        self.collected = set()  # the agents that have been told to go, and have not reported
        self._serial = itertools.count()

    def step(self, event):
        outcome = machine.step(self.state, event, self.config, self.now)
        self.effects += outcome.effects
        return outcome.reply

    def join(self, session, *, terminal=False, directory="home", pid=None, traits=(), typed_at=None, **terms):
        self._costs[session] = 0.0
        self._callers[session] = ev.Caller(
            directory, session, attended=terminal, headless=not terminal, pid=pid, terms=ev.Terms(**terms),
            traits=traits, typed_at=typed_at,
        )  # fmt: skip
        return self._callers[session]

    def _who(self, name):
        session, _, agent = name.partition("/")
        return self._callers.get(session) or self.join(session), agent or ev.MAIN

    def ask(self, name, **more):
        """Ask for an agent's next request, or again for the one it has not yet reported."""
        caller, agent = self._who(name)
        request = self._requests.setdefault(name, str(next(self._serial)))
        self._models[name] = more.setdefault("model", self._models.get(name, "m"))
        self.admission = self.step(
            ev.Admit(caller, agent, request, cost_usd=self._costs[caller.session], **more)
        )
        self._asks.pop(name, None)
        if self.admission.action == "wait":
            self._asks[name] = more
            return self.admission.hold.reason
        if self.admission.action == "go":
            self.collected.add(name)
        return self.admission.action

    def ask_all(self, *names):
        return [self.ask(name) for name in names]

    def report(
        self, name, five_hour=None, week=None, *, usd=0.1, context=0, tokens=None, refused=False, service=None
    ):
        self.now += 0.125
        self.collected.discard(name)
        caller, agent = self._who(name)
        given = {"five_hour": (five_hour, self.five_hour_resets_at), "seven_day": (week, self.week_resets_at)}
        readings = {window: Reading(float(pct), at) for window, (pct, at) in given.items() if pct is not None}
        self._costs[caller.session] += 0.0 if refused else usd
        tokens, model = (
            tokens or ev.Tokens(output=usd / USD_PER_TOKEN / 5, cached=context),
            self._models[name],
        )
        self.last_report = ev.Report(
            caller, agent, self._requests.pop(name), readings, self._costs[caller.session],
            None if refused else tokens, usd / USD_PER_TOKEN, model, has_windows=True, refused=refused, service=service,
        )  # fmt: skip
        return self.step(self.last_report)

    def lose_report(self, name, usd=0.1):
        del self._requests[name]
        self._costs[self._who(name)[0].session] += usd

    def work(self, name, five_hour=None, week=None, **more):
        """One whole request, which must be let through."""
        assert self.ask(name) == "go"
        return self.report(name, five_hour, week, **more)

    def climb(self, to_pct, week=20, name="teacher", points=10):
        """Teach the gate that a request is $0.10 and a quarter of a point, ending on this reading."""
        self.join(name, priority="foreground")
        for quarter in range(4 * (to_pct - points), 4 * to_pct + 1):
            self.work(name, quarter // 4, week)

    def wait(self, seconds, stride_s=25):
        """Let time pass while every waiter keeps asking."""
        until_at = self.now + seconds
        while self.now < until_at:
            self.now = min(self.now + stride_s, until_at)
            self.step(ev.Tick())
            for name, more in list(self._asks.items()):
                self.ask(name, **more)

    def flying(self):
        return sorted(key.removesuffix("/main") for key in self.state.flying)

    def woken(self):
        found = {each.ticket.removesuffix("/main") for each in self.effects if isinstance(each, Wake)}
        self.effects = [each for each in self.effects if not isinstance(each, Wake)]
        return found
