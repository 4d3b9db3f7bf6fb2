"""A backlog in virtual time: each job is a session of the simulator's, started by the core or all at once."""

from functools import partial

from paced.core import events as ev
from paced.core.gate import starts
from paced.core.state import Moment
from paced.core.usage import accounts, rates
from paced.simulate.governors import Paced
from paced.simulate.world import World, _Agent

ASK_EVERY_S = 10.0
CALLER = ev.Caller("simulated", terms=ev.Terms(priority="background", reserve_pct=10))


class BacklogWorld(World):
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
        m = self._moment()
        account, session = accounts.find(m, CALLER), m.state.sessions.get(name)
        windows = account.windows if account and session else ()
        points = {each: rates.points(account.rates, each, session.feed.load) for each in windows}
        return starts.Work(points, self._now - self._running[name])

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
