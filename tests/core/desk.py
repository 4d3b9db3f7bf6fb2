"""The methods, called in memory on a clock that the test moves."""

import itertools
from datetime import UTC, datetime

import msgspec

from paced.api import methods
from paced.api.call import Call
from paced.core import machine
from paced.core.config import Config
from paced.core.effects import WindowReset
from paced.core.state import Moment, State

START = 1_800_000_000.0
R = START + 2 * 3600  # the five-hour reset
W = START + 4 * 86400  # the weekly one
HEADLESS = {"CLAUDE_CODE_SESSION_ATTENDED": "0", "CLAUDE_CODE_ENTRYPOINT": "sdk-cli"}
ABSENT = object()


class Desk:
    def __init__(self, **config):
        self.state, self.config, self.now, self.effects = State(), Config(**config), START, []
        self.costs = {}
        self._serial = itertools.count()

    def call(self, name, env=None, **params):
        call = Call(Moment(self.state, self.config, self.now), "daemon")
        machine.sweep_if_due(call.m)
        method = methods.find(name)
        answer = method.run(
            call, method.parse(params | {"env": {"HOME": "/home/u", "TZ": "UTC"} | (env or {})})
        )
        self.effects += call.m.effects
        return msgspec.to_builtins(answer)

    def push(self, session, five_hour=None, week=None, *, spend=0.0, env=None, limits=ABSENT, **more):
        """A status line runs, a second after the last. With `spend` its session has had a response."""
        self.now += 1
        self.costs[session] = self.costs.get(session, 0.0) + spend
        payload = {"session_id": session, "cost": {"total_cost_usd": self.costs[session]}, **more}
        windows = {name: _window(given, reset) for name, given, reset in _named(five_hour, week)}
        if windows or limits is not ABSENT:
            payload["rate_limits"] = windows if limits is ABSENT else limits
        return self.call("push", env, payload=payload)["line"]

    def respond(self, session, five_hour=None, week=None, **more):
        if session not in self.costs:
            self.push(session, env=more.get("env"))
        return self.push(session, five_hour, week, spend=0.1, **more)

    def ask(self, session, agent="main", env=HEADLESS, **more):
        """The mod asks before a request."""
        self.request = f"r{next(self._serial)}"
        usage = {"cost": {"usd": self.costs.setdefault(session, 0.0)}}
        return self.call(
            "admit", env, session=session, agent=agent, request=self.request, usage=usage, **more
        )

    def report(
        self, session, five_hour=None, week=None, *, agent="main", usd=0.1, env=HEADLESS, request=None
    ):
        self.now += 1
        self.costs[session] += usd
        limits = [
            {"kind": name, "percentUsed": found["used_percentage"], "resetsAt": _iso(found["resets_at"])}
            for name, found in (
                (name, _window(given, reset)) for name, given, reset in _named(five_hour, week)
            )
        ]
        return self.call(
            "report", env, session=session, agent=agent, request=request or self.request, model="m", continues=True,
            usage={"cost": {"usd": self.costs[session]}, "rateLimits": limits}, tokens={"output_tokens": usd * 1e4},
        )  # fmt: skip

    def work(self, session, five_hour=None, week=None, *, agent="main", env=HEADLESS, **more):
        """One whole request, which must be let through."""
        assert self.ask(session, agent, env)["action"] == "go"
        return self.report(session, five_hour, week, agent=agent, env=env, **more)

    def policy(self, session=None, env=None, **params):
        return self.call(
            "policy", ({"CLAUDE_CODE_SESSION_ID": session} if session else {}) | (env or {}), **params
        )

    def used(self, name="five_hour", session=None, env=None):
        return self.policy(session, env)["windows"].get(name, {}).get("used_pct")

    def session(self, session_id):
        return next(each for each in self.call("status")["sessions"] if each["id"] == session_id)

    def resets(self):
        return [each for each in self.effects if isinstance(each, WindowReset)]


def _named(five_hour, week):
    return [each for each in (("five_hour", five_hour, R), ("seven_day", week, W)) if each[1] is not None]


def _window(given, reset):
    used, reset = given if isinstance(given, tuple) else (given, reset)
    return {"used_percentage": used, "resets_at": reset}


def _iso(at):
    return datetime.fromtimestamp(at, UTC).isoformat()
