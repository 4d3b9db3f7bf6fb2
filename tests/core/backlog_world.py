"""A backlog in virtual time, in each of the two simulations: one window in detail, and weeks beside a person."""

import itertools
import math
import random
from dataclasses import dataclass
from functools import partial

from paced.core import events as ev
from paced.core import machine
from paced.core.config import Config
from paced.core.jobs import starts
from paced.core.state import Moment
from paced.core.usage import accounts, rates
from paced.simulate import weeks
from paced.simulate.governors import Paced
from paced.simulate.people import MODEL
from paced.simulate.world import World, _Agent

ASK_EVERY_S = 10.0
CALLER = ev.Caller("simulated", terms=ev.Terms(priority="background", reserve_pct=10))


def cost_of(m, session_id, worked_s):
    """What the runner would know of a job, from `status`."""
    account, session = accounts.find(m, CALLER), m.state.sessions.get(session_id)
    windows = account.windows if account and session else ()
    points = {each: rates.points(account.rates, each, session.feed.load) for each in windows}
    return starts.JobCost(points, worked_s, is_held=bool(session and session.hold))


class BacklogWorld(World):
    """Each job is a session, started by the core or with all the others at once."""

    def __init__(self, fleet, jobs, all_at_once):
        self.finished = 0
        self._jobs, self._all_at_once = list(jobs), all_at_once
        self._running, self._past = {}, []
        super().__init__(fleet, Paced(fleet))

    def _start_fleet(self):
        while self._jobs and (self._all_at_once or self._may_start()):
            name = f"job{len(self._jobs)}"
            caller = ev.Caller("simulated", name, attended=False, headless=True, pid=1, terms=CALLER.terms)
            agent = _Agent(0, caller, 0, self._fleet.dice(name), iter([self._jobs.pop(0)]))
            self._running[name] = self._now
            self._after(agent.dice.uniform(1, 2), partial(self._ask, agent))
        if self._jobs:
            self._after(ASK_EVERY_S, self._start_fleet)

    def _moment(self):
        return Moment(self._governor._state, self._governor._config, self._now)

    def _work(self, name):
        return cost_of(self._moment(), name, self._now - self._running[name])

    def _may_start(self):
        backlog = starts.Backlog(
            len(self._jobs), None, tuple(map(self._work, self._running)), tuple(self._past)
        )
        return starts.Planner(self._moment(), CALLER, backlog).turn().may_start

    def _ask(self, agent):
        if agent.task or not agent.sent:
            return super()._ask(agent)
        self._tell(ev.End(agent.caller))
        self._past.append(self._work(agent.caller.session))
        del self._running[agent.caller.session]
        self.finished += 1


@dataclass
class _Job:
    name: str
    requests: int
    sent: int = 0
    usd: float = 0.0
    started: starts.Started | None = None


class Runner(weeks.Core):
    """An endless queue at idle priority. Each of the simulation's agents is a place for one job."""

    TERMS = ev.Terms(priority="idle", max_wait_s=900)
    ASK_AGAIN_S = 30.0

    def __init__(self, meter, backlog):
        super().__init__(meter, self.TERMS, Config())
        self._request_s, dice = backlog.request_s, random.Random(0)
        # As many requests as recorded tasks have.
        self._new = (_Job(f"job{n}", math.ceil(41 * dice.lognormvariate(0, 1.1))) for n in itertools.count())
        self._running, self._held, self._past = {}, [], []
        self._pids, self._asks_at = itertools.count(1), 0.0

    def ask(self, agent, now):
        if agent not in self._running and not self._start(agent, now):
            return max(self._asks_at, now + weeks.QUEUE_S)
        job, caller = self._running[agent], self._callers[agent]
        event = ev.Admit(caller, request=str(job.sent), cost_usd=job.usd, model=MODEL)
        admission = machine.step(self.state, event, self._config, now).reply
        hold = admission.hold
        if admission.action == "stop":
            resumes = job.started.resumes + 1 if job.started else 0
            job.started = starts.Started(resumes, now, hold.until_at, hold.window, hold.used_pct)
            self._held.append(self._leave(agent, "held", now))
            return now + weeks.QUEUE_S
        return max(hold.until_at or now, now + weeks.QUEUE_S) if hold else now

    def tell(self, agent, model, tokens, now):
        super().tell(agent, model, tokens, now)
        if job := self._running.get(agent):
            job.sent, job.usd = self._sent[agent], self._usd[agent]
            if job.sent >= job.requests:
                self._past = [*self._past[-49:], self._cost(job, now)]
                self._leave(agent, "done", now)

    def _cost(self, job, now):
        return cost_of(Moment(self.state, self._config, now), job.name, job.sent * self._request_s)

    def _start(self, agent, now):
        if now < self._asks_at:
            return False
        machine.step(self.state, ev.Tick(), self._config, now)
        running = tuple(self._cost(job, now) for job in self._running.values())
        backlog = starts.Backlog(
            1000, self._held[0].started if self._held else None, running, tuple(self._past)
        )
        m, caller = Moment(self.state, self._config, now), ev.Caller("simulated", terms=self.TERMS)
        turn = starts.Planner(m, caller, backlog).turn()
        if not turn.may_start:
            due_at = turn.hold.until_at if turn.hold and not running else now + self.ASK_AGAIN_S
            self._asks_at = min(due_at, now + weeks.ASK_AGAIN_S)
            return False
        job = self._running[agent] = self._held.pop(0) if self._held else next(self._new)
        self._callers[agent] = ev.Caller(
            "simulated", job.name, attended=False, headless=True, pid=next(self._pids), terms=self.TERMS
        )
        self._sent[agent], self._usd[agent] = job.sent, job.usd
        return True

    def _leave(self, agent, state, now):
        caller, self._asks_at = self._callers[agent], now
        for event in (ev.End(caller), ev.JobChanged(state, caller.session)):
            machine.step(self.state, event, self._config, now)
        return self._running.pop(agent)
