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
from paced.core.effects import TURN, Billed, Durable, Effect, VerdictChanged, WeekRunsOut, WindowReset
from paced.core.gate import advice, away, budgeting, budgets, checks, control, holds, leases, requests, turns
from paced.core.outlook.line import Claim, claim_of
from paced.core.state import Account, Hold, Moment, Session, State
from paced.core.usage import accounts, clock, intake, readings, service, standing

SWEEP_S = 1.0
_OFTEN_IDLE = ev.Admit | ev.Push | ev.Tick | ev.Watched  # these change nothing unless an effect says so
_FREEING = (
    ev.HoldByHand | ev.Release | ev.Allow | ev.SetPriority | ev.SetBudget | ev.EndLease | ev.MonitorWrote
)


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
    if _is_sweep_due(m):
        apply(m, None)


def _is_sweep_due(m: Moment) -> bool:
    """A reset cannot wait for the next one: a request that is judged in between would meet the old window's level."""
    swept_at = m.state.swept_at
    windows = (window for account in m.state.accounts.values() for window in account.windows.values())
    return not 0 <= m.now - swept_at < SWEEP_S or any(swept_at < each.ends_at <= m.now for each in windows)


def apply(m: Moment, event: ev.Event | None) -> object:
    state, session, reply = m.state, None, None
    is_sweep = isinstance(event, ev.Tick) or _is_sweep_due(m)
    due = _sweep(m, isinstance(event, ev.Tick)) if is_sweep else []
    is_upset = isinstance(event, _FREEING) or m.config is not state.judged_under
    state.judged_under = m.config
    try:
        if isinstance(event, ev.FromSession):
            session = _session(m, event)
            account_before = session.account
            due += [turns.key_of(session.id, agent) for agent in _agents_affected(session, event)]
            is_upset |= _brings_news(m, event)
            limits = _limits(m, session)
            reply = _hear(m, session, event)
            away.hear_of_person(m, session, event)
            is_upset |= account_before not in (None, session.account) or accounts.is_new(m, session)
            is_upset |= _limits(m, session) < limits
        elif event:
            reply = _obey(m, event)
    except sessions.FullError:
        if not isinstance(event, ev.Admit) or not (session or sessions.starts_gated(event.caller)):
            raise
        reply = requests.Admission("wait", Hold(TURN), is_long=True)  # until there is room to remember it
    finally:
        is_upset = is_upset or any(isinstance(each, WindowReset | Billed) for each in m.effects)
        if state.waiting:
            turns.schedule(
                m, list(state.waiting) if is_upset else due, is_sweep or not isinstance(event, ev.Admit)
            )
    if session and isinstance(event, ev.Admit) and reply is None:
        reply = requests.answer(m, session, event)
    m.changed |= bool(m.effects) or not (event is None or isinstance(event, _OFTEN_IDLE))
    m.durable |= isinstance(event, ev.Order | ev.Answer) or any(
        isinstance(each, Durable) for each in m.effects
    )
    return reply


def _session(m: Moment, event: ev.FromSession) -> Session:
    old = m.state.sessions.get(event.caller.session or "")
    if event.caller.session and (not old or sessions.is_resumed(m, event.caller)):
        budgeting.arrive(m, event.caller, old)
        if old:
            requests.abandon(m, old)
            holds.start_afresh(old)
    return sessions.touch(m, event.caller)


def _limits(m: Moment, session: Session) -> int:
    """How many things the service has said against the session's account. A response may take one back."""
    account = m.state.accounts.get(session.account or "")
    if not account or not (account.billing.bills or account.billing.rejections):
        return 0
    return len(account.billing.rejections) + len(account.billing.bills) + len(service.unexplained(m, account))


def _agents_affected(session: Session, event: ev.FromSession) -> list[str]:
    if isinstance(event, ev.Admit):
        return [event.agent]
    if isinstance(event, ev.Checked):
        return list(session.agents)
    return list(session.pause.holds) if isinstance(event, ev.Prompt | ev.Answer | ev.Presence) else []


def _brings_news(m: Moment, event: ev.FromSession) -> bool:
    """Whether it answers a request that was sent only to bring a reading."""
    if isinstance(event, ev.Checked):
        session = m.state.sessions[event.caller.session or ""]
        return session.hold is not None
    key = turns.key_of(event.caller.session, event.agent) if isinstance(event, ev.Report) else ""
    return key in m.state.flying and bool({"probe", "try"} & m.state.flying[key].excused.keys())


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
            asked_on = accounts.find(m, session.caller)
            checks.answered(m, session, asked_on, intake.checked(m, session, event))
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
                turns.drop_flying(m, session)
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
        case ev.Answer():
            control.answer(m, session, event)
    return None


def _obey(m: Moment, event: ev.Event) -> object:
    """Take in an order, or news from the daemon."""
    match event:
        case ev.HoldByHand():
            return control.hold(m, event)
        case ev.Release():
            return control.release(m, event)
        case ev.Allow():
            control.allow(m, event)
        case ev.SetPriority():
            control.set_priority(m, event)
        case ev.SetBudget():
            budgets.set_budget(m, event)
        case ev.Acquire(alone=True):
            is_go = (
                assess.verdict(m, accounts.find(m, event.caller), claim_of(m, event.caller)).verdict == "GO"
            )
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
    clock.advance(m)
    state.swept_at = m.now
    leases.expire(m)
    if is_new_minute:
        sessions.forget_old(m)
        state.verdicts = {key: word for key, word in state.verdicts.items() if key in state.accounts}
    for account in state.accounts.values():
        readings.close_ended(m, account)
        if is_tick:
            _announce(m, account)
    return turns.sweep(m, is_tick)


def _announce(m: Moment, account: Account) -> None:
    state, found = m.state, assess.verdict(m, account, Claim())
    if found.verdict != state.verdicts.get(account.id, "NO-DATA"):
        state.verdicts[account.id] = found.verdict
        m.effects.append(VerdictChanged(m.now, account.id, found.verdict))
    if (week := found.week) and week.runs_out_at and state.warned.get(account.id) != week.window.key:
        kept = {key: each for key, each in state.warned.items() if key in state.accounts}
        state.warned = kept | {account.id: week.window.key}
        m.effects.append(WeekRunsOut(m.now, account.id, week.runs_out_at, week.window.ends_at))
