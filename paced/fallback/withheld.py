"""A grant that other clients cannot be made to see is withheld, and its caller is told to ask again."""

from typing import Any

from msgspec.structs import replace

from paced.api.call import Call
from paced.core import sessions
from paced.core.effects import TURN
from paced.core.events import Acquire, Admit
from paced.core.gate import budgets, turns
from paced.shapes import Admitted, HookAnswer, Leased

RETRY_S = 1.0


def for_want_of_the_lock(call: Call, answer: Any, why: str) -> Any | None:
    """What to answer instead, or None if this answer gives away nothing that others share."""
    if isinstance(answer, Leased) and answer.lease and isinstance(asked := call.events[-1], Acquire):
        text, retry_at = f"granted 0 of {asked.agents}; {why}", call.m.now + RETRY_S
        return replace(answer, granted=0, lease=None, expires_at=None, retry_at=retry_at, text=text)
    if event := _admit(call):
        session = call.session(event.caller)
        is_gated = sessions.is_subscribed(session) and sessions.is_gated(call.m, session)
        # A stop is withheld too: it is final, and the state behind it may be out of date.
        if (is_gated or budgets.keys(call.m, session)) and _key(event) not in call.m.state.waiting:
            return _wait(event, why)
    return None


def for_want_of_a_record(call: Call, why: str) -> Admitted | HookAnswer | None:
    """With nowhere to write, work goes on, unless it has a budget: nothing would count what it spends."""
    event = _admit(call)
    ticket = call.m.state.flying.get(_key(event)) if event else None
    return _wait(event, why) if event and ticket and ticket.budgets else None


def _admit(call: Call) -> Admit | None:
    """The call's request, unless it is from a hook that stands down because the mod runs."""
    asked = (each for each in call.events if isinstance(each, Admit))
    return next((each for each in asked if call.session(each.caller).route == each.route), None)


def _key(event: Admit) -> str:
    return turns.key_of(event.caller.session, event.agent)


def _wait(event: Admit, why: str) -> Admitted | HookAnswer:
    text = f"Waiting: {why}. If this lasts, run `paced doctor`."
    if event.route == "mod":
        return Admitted("wait", TURN, text=text)
    is_news = event.caller.headless and event.held_for != TURN
    return HookAnswer(waiting=TURN, notice=f"[paced] {text}" if is_news else None)
