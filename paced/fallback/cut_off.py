"""Honours a hold when the daemon's state is out of reach, and all that is left is the waiter's last answer."""

from typing import Any

from paced.api.call import Call
from paced.api.feeding import HookParams
from paced.api.gating import AdmitParams
from paced.api.methods import Method
from paced.core import events as ev
from paced.core import requests, sessions
from paced.shapes import Admitted, HookAnswer
from paced.store.inbox import Entry


def honour_hold(entries: list[Entry], method: Method, call: Call, params: HookParams | AdmitParams) -> Any:
    """Run the call, but let it go only once the hold that it knows of has ended or been lifted here."""
    named = params.session if isinstance(params, AdmitParams) else params.payload.get("session_id")
    caller, _ = call.identify(params, named)
    known, until_at = params.known, params.held_until_at
    if not known or not caller.session or any(_lifts(entry.event, caller.session) for entry in entries):
        return method.run(call, params)
    session = call.m.state.sessions.get(caller.session)
    if known == "manual" and not (session and sessions.is_held_by_hand(call.m, session)):
        call.apply(ev.Start(caller))
        call.apply(ev.HoldByHand(caller.session))
    answer = method.run(call, params)
    # This machine's own readings can be far below those that the daemon acted on.
    if until_at is not None and call.m.now < until_at:
        if isinstance(answer, HookAnswer) and not answer.waiting and not answer.end_run:
            answer = HookAnswer(waiting=known, until_at=until_at)
        elif isinstance(answer, Admitted) and answer.action == "go":
            answer = Admitted("wait", known, until_at)
        else:
            return answer
        call.wait_for = requests.ticket_key(caller.session, ev.MAIN)
    return answer


def _lifts(event: ev.Event, session: str) -> bool:
    if isinstance(event, ev.Prompt):
        return event.by_person and event.caller.session == session and not event.caller.headless
    return isinstance(event, ev.Release) and session.startswith(event.session or "")
