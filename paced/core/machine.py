"""The one place where the state changes.

`step` applies an event to the state, in place, and says what the caller should be told and what should be
recorded. It reads no clock and does no I/O, so the daemon, the file fallback, `replay` and `simulate` all get
the same result from the same events.

    status line ─ Push ─────────┐                     ┌─ readings ─ one figure for each window
    mod ─ Report ───────────────┴─ intake ─ accounts ─┴─ ledger ─── spend that no reading shows yet
    mod, hook ─ Admit ─ requests ─ gate ─ go | wait | stop              │
    person ─ Prompt, Release, … ─ control ─┘   └──── room, budgets ─────┘

Questions that change nothing (policy, verdict, status) read the state through a `Moment` instead.
Everything granted expires, and is swept before a decision is made.
"""

from dataclasses import dataclass
from typing import assert_never

from paced.core import budgets, control, gate, intake, leases, readings, requests, sessions, usage, verdict
from paced.core import events as ev
from paced.core.config import Config
from paced.core.effects import Effect, VerdictChanged
from paced.core.state import Moment, State

SWEEP_S = 1.0


@dataclass(frozen=True, slots=True)
class Outcome:
    reply: object
    effects: list[Effect]
    changed: bool
    durable: bool


def step(state: State, event: ev.Event, config: Config, now: float) -> Outcome:
    """Apply one event. Equal arguments give an equal outcome."""
    m = Moment(state, config, now)
    reply = apply(m, event)
    return Outcome(reply, m.effects, m.changed, m.durable)


def apply(m: Moment, event: ev.Event) -> object:
    sweep_if_due(m, force=isinstance(event, ev.Tick))
    match event:
        case ev.Admit():
            return requests.admit(m, event)
        case ev.Report():
            return requests.report(m, event)
        case ev.Push():
            if intake.push(m, event) and m.state.waiting:
                gate.schedule(m)
        case ev.Withdraw():
            requests.withdraw(m, event)
        case ev.Prompt():
            return control.prompt(m, event)
        case ev.Start():
            _start(m, event)
        case ev.End():
            _end(m, event)
        case ev.Refused():
            session = sessions.touch(m, event.caller)
            if session.route != "mod":
                requests.note_refusal(m, session)
        case ev.MonitorWrote():
            usage.take_monitor(m, event.snapshot)
            gate.schedule(m)
        case ev.HoldByHand():
            return control.hold(m, event)
        case ev.Release():
            return control.release(m, event)
        case ev.Decline():
            control.decline(m, event)
        case ev.SetPriority():
            control.set_priority(m, event)
        case ev.SetBudget():
            budgets.set_budget(m, event)
            gate.schedule(m)
        case ev.Acquire():
            return leases.acquire(m, event)
        case ev.EndLease():
            return leases.end(m, event)
        case ev.Tick():
            pass
        case _:
            assert_never(event)
    return None


def _start(m: Moment, event: ev.Start) -> None:
    session = sessions.touch(m, event.caller)
    session.route = "mod" if "mod" in (session.route, event.route) else session.route
    session.ended, m.changed = False, True
    intake.spend(m, session, event.cost_usd)
    if event.compacted and (agent := session.agents.get(event.compacted)):
        agent.told, agent.protocol_at, agent.context_tokens = {}, None, 0
    if event.route == "mod":
        budgets.adopt(m, session)


def _end(m: Moment, event: ev.End) -> None:
    session = sessions.touch(m, event.caller)
    intake.spend(m, session, event.cost_usd)
    if session.caller.headless:
        requests.retire(m, session, ev.MAIN)
    session.cleared = session.cleared or (event.cleared and not session.ended)
    session.ended = m.changed = True
    session.agents = {key: agent for key, agent in session.agents.items() if key == ev.MAIN}
    sessions.drop_tickets(m, session.id)
    gate.schedule(m)


def sweep_if_due(m: Moment, force: bool = False) -> None:
    state = m.state
    if 0 <= m.now - state.swept_at < SWEEP_S and not force:
        return
    state.swept_at = m.now
    requests.expire(m)
    leases.expire(m)
    sessions.forget_old(m)
    budgets.forget_old(m)
    for account in state.accounts.values():
        readings.close_ended(m, account)
        word = verdict.of_account(m, account).verdict
        if word != (account.verdict or "NO-DATA"):
            account.verdict, m.changed = word, True
            m.effects.append(VerdictChanged(m.now, account.id, word))
    gate.schedule(m)
