"""The one place where the state changes.

`step` applies an event to the state, in place, and says what the caller should be told and what should be
recorded. It reads no clock and does no I/O, so the daemon, the fallback, `replay` and `simulate` all get the
same result from the same events.

A step has four parts: sweep away what has expired, take the event in, judge the waiting requests that it may
affect, and answer. Questions that change nothing (policy, verdict, status) read the state through a `Moment`.
"""

from msgspec import Struct

from paced.core import assess, sessions
from paced.core import events as ev
from paced.core.config import Config
from paced.core.effects import Durable, Effect, VerdictChanged, WeekRunsOut, WindowReset
from paced.core.gate import advice, away, budgets, checks, control, holds, leases, queue, requests
from paced.core.outlook.line import Claim
from paced.core.state import Account, Hold, Moment, Session, State
from paced.core.usage import accounts, intake, readings, standing

SWEEP_S = 1.0
_OFTEN_IDLE = ev.Admit | ev.Push | ev.Tick | ev.Watched  # these change nothing unless an effect says so
_FREEING = ev.HoldByHand | ev.Release | ev.SetPriority | ev.SetBudget | ev.EndLease | ev.MonitorWrote


class Outcome(Struct, frozen=True):
    reply: object
    effects: list[Effect]
    changed: bool
    durable: bool


def step(state: State, event: ev.Event, config: Config, now: float) -> Outcome:
    """Apply one event. Equal arguments give an equal outcome."""
    m = Moment(state, config, now)
    return Outcome(apply(m, event), m.effects, m.changed, m.durable)


def sweep_if_due(m: Moment) -> None:
    if not 0 <= m.now - m.state.swept_at < SWEEP_S:
        apply(m, None)


def apply(m: Moment, event: ev.Event | None) -> object:
    state, session, reply = m.state, None, None
    is_sweep = isinstance(event, ev.Tick) or not 0 <= m.now - state.swept_at < SWEEP_S
    due = _sweep(m, isinstance(event, ev.Tick)) if is_sweep else []
    is_upset = isinstance(event, _FREEING) or m.config is not state.judged_under
    state.judged_under = m.config
    try:
        if isinstance(event, ev.FromSession):
            session = _session(m, event)
            account_before = session.account
            due += [queue.key_of(session.id, agent) for agent in _agents_affected(session, event)]
            is_upset |= _brings_news(m, event)
            reply = _hear(m, session, event)
            away.hear_of_person(m, session, event)
            is_upset |= account_before not in (None, session.account) or accounts.is_new(m, session)
        elif event:
            reply = _obey(m, event)
    except sessions.FullError:
        if not isinstance(event, ev.Admit) or not (session or sessions.starts_gated(event.caller)):
            raise
        reply = requests.Admission("wait", Hold("queue"), is_long=True)  # until there is room to remember it
    finally:
        is_upset = is_upset or any(isinstance(each, WindowReset) for each in m.effects)
        if state.waiting:
            queue.schedule(
                m, list(state.waiting) if is_upset else due, is_sweep or not isinstance(event, ev.Admit)
            )
    if session and isinstance(event, ev.Admit) and reply is None:
        reply = requests.answer(m, session, event)
    m.changed |= bool(m.effects) or not (event is None or isinstance(event, _OFTEN_IDLE))
    m.durable |= isinstance(event, ev.Order) or any(isinstance(each, Durable) for each in m.effects)
    return reply


def _session(m: Moment, event: ev.FromSession) -> Session:
    if sessions.is_resumed(m, event.caller):
        old = m.state.sessions[event.caller.session or ""]
        requests.abandon(m, old)
        holds.start_afresh(old)
    return sessions.touch(m, event.caller)


def _agents_affected(session: Session, event: ev.FromSession) -> list[str]:
    if isinstance(event, ev.Admit):
        return [event.agent]
    if isinstance(event, ev.Checked):
        return list(session.agents)
    return list(session.pause.holds) if isinstance(event, ev.Prompt | ev.Decline | ev.Presence) else []


def _brings_news(m: Moment, event: ev.FromSession) -> bool:
    """Whether it answers a request that was sent only to bring a reading."""
    if isinstance(event, ev.Checked):
        session = m.state.sessions[event.caller.session or ""]
        return session.hold is not None
    key = queue.key_of(event.caller.session, event.agent) if isinstance(event, ev.Report) else ""
    return key in m.state.flying and m.state.flying[key].is_probe


def _hear(m: Moment, session: Session, event: ev.FromSession) -> object:
    """Take in what a session says."""
    match event:
        case ev.Admit(route="hook") if session.route == "mod":
            return requests.Admission("go")
        case ev.Prompt(route="hook") if session.route == "mod":
            return control.Welcome()
        case ev.Admit():
            sessions.speaks_by(session, event.route)
            requests.ask(m, session, event)
        case ev.Report():
            return requests.report(m, session, event)
        case ev.Prompt():
            sessions.speaks_by(session, event.route)
            return control.prompt(m, session, event)
        case ev.Push():
            spent, has_responded = intake.push(m, session, event, requests.will_report(m, session))
            requests.charge(m, session, spent)
            # A push can come after the hook that stopped the reply's tool, so it lifts only the provider's stop.
            if has_responded and session.stop and session.stop.reason in ("limit", "retry"):
                holds.lift_stop(session)
        case ev.Checked():
            checks.answered(m, session)
            intake.checked(m, session, event)
        case ev.Presence():
            control.note_presence(m, session)
        case ev.Busy():
            requests.note_busy(m, session, event.is_busy)
        case ev.Dispatched():
            budgets.note_dispatched(m, session, event.prefixes)
        case ev.Withdraw():
            requests.withdraw(m, session, event)
        case ev.Start():
            sessions.speaks_by(session, "mod" if event.route == "mod" else None)
            if event.has_loaded:
                queue.drop_flying(m, session)
            requests.spend(m, session, event.cost_usd)
            requests.compacted(session, event.compacted or "")
            if event.route == "mod":
                budgets.adopt(m, session)
                return advice.advise(m, session, event.compacted) if event.compacted else ()
        case ev.End():
            requests.abandon(m, session)
            requests.spend(m, session, event.cost_usd)
            if session.caller.headless:
                requests.retire(m, session, ev.MAIN)
            sessions.end(session, event.cleared)
        case ev.Refused() if session.route != "mod":
            requests.note_refusal(m, session)
        case ev.Decline() if session.hold:
            holds.stop(m, session, session.hold)
    return None


def _obey(m: Moment, event: ev.Event) -> object:
    """Take in an order, or news from the daemon."""
    match event:
        case ev.HoldByHand():
            return control.hold(m, event)
        case ev.Release():
            return control.release(m, event)
        case ev.SetPriority():
            control.set_priority(m, event)
        case ev.SetBudget():
            budgets.set_budget(m, event)
        case ev.Acquire(alone=True):
            is_go = assess.verdict(m, accounts.find(m, event.caller), Claim()).verdict == "GO"
            return leases.acquire(m, event, int(is_go))
        case ev.Acquire():
            return leases.acquire(m, event, event.agents)
        case ev.EndLease():
            return leases.end(m, event.lease)
        case ev.MonitorWrote():
            standing.take_monitor(m, event.snapshot)
        case ev.JobChanged():
            away.hear_of_job(m, event)
        case ev.Watched():
            if (session := sessions.watch(m, event)) and event.died:
                requests.abandon(m, session)
    return None


def _sweep(m: Moment, is_tick: bool) -> list[str]:
    state = m.state
    is_new_minute = m.now // 60 != state.swept_at // 60
    state.swept_at = m.now
    leases.expire(m)
    if is_new_minute:
        sessions.forget_old(m)
        budgets.forget_old(m)
        state.verdicts = {key: word for key, word in state.verdicts.items() if key in state.accounts}
    for account in state.accounts.values():
        readings.close_ended(m, account)
        if is_tick:
            _announce(m, account)
    return queue.sweep(m, is_tick)


def _announce(m: Moment, account: Account) -> None:
    state, found = m.state, assess.verdict(m, account, Claim())
    if found.verdict != state.verdicts.get(account.id, "NO-DATA"):
        state.verdicts[account.id] = found.verdict
        m.effects.append(VerdictChanged(m.now, account.id, found.verdict))
    if (week := found.week) and week.runs_out_at and state.warned.get(account.id) != week.window.key:
        kept = {key: each for key, each in state.warned.items() if key in state.accounts}
        state.warned = kept | {account.id: week.window.key}
        m.effects.append(WeekRunsOut(m.now, account.id, week.runs_out_at, week.window.ends_at))
