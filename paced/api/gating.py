"""Methods for the mod, which asks before each model request and reports after it."""

from typing import Annotated, Any

from msgspec import Meta

from paced.api import queueing
from paced.api.call import Call, Name, Params, WaitSeconds
from paced.claude import environment, payloads
from paced.core import events as ev
from paced.core.effects import Reason
from paced.core.gate import meter, queue, requests, runs
from paced.core.gate.advice import Advice
from paced.core.gate.control import Welcome
from paced.shapes import Admitted, Told
from paced.words import budget as budget_text
from paced.words.notices import Speaker


class ModParams(Params, kw_only=True):
    session: Name
    agent: Name = ev.MAIN
    usage: Annotated[dict[str, Any], Meta(description="What `$.session.usage()` answered.")] = {}


class StartParams(ModParams):
    compacted: bool = False


class EndParams(ModParams):
    cleared: bool = False


class PromptParams(ModParams):
    by_person: bool = False


class AdmitParams(ModParams):
    request: Annotated[str, Meta(max_length=128, description="Asking again under this id is harmless.")]
    model: str | None = None
    known: Annotated[Reason | None, Meta(description="Long-poll only while this is still the reason.")] = None
    held_until_at: float | None = None
    wait_s: WaitSeconds = 0


class ReportParams(ModParams):
    request: Annotated[str, Meta(max_length=128)]
    model: str | None = None
    tokens: Annotated[dict[str, Any] | None, Meta(description="The reply's usage; null if it failed.")] = None
    duration_s: Annotated[float, Meta(ge=0)] = 0
    refused: Annotated[bool, Meta(description="It failed on a usage limit.")] = False
    continues: Annotated[bool, Meta(description="The reply calls a tool.")] = False


class WithdrawParams(ModParams):
    done: Annotated[bool, Meta(description="The agent has finished its turn.")] = False


class AnswerParams(ModParams):
    spend: bool


def _identify(call: Call, params: ModParams) -> tuple[ev.Caller, Speaker]:
    caller, speaker = call.identify(params, params.session)
    call.label(caller, payloads.label(None, params.env.get("CLAUDE_PROJECT_DIR")))
    return caller, speaker


def tell(call: Call, caller: ev.Caller, speaker: Speaker, advice: tuple[Advice, ...] = ()) -> Told:
    session = call.session(caller)
    reading = meter.tightest(call.m, session)
    told = Told(context=speaker.advice(advice) or None, budgeted=reading is not None)
    if session.hold:
        told.status = speaker.held(session, session.hold)
    elif reading:
        told.status = budget_text.status(reading)
    elif session.feed.on_credits:
        told.status = "past the limit: this session is spending paid usage credits"
    return told


def start(call: Call, params: StartParams) -> Told:
    """A session's mod has loaded, or one of its agents has been compacted."""
    caller, speaker = _identify(call, params)
    compacted = params.agent if params.compacted else None
    call.apply(ev.Start(caller, "mod", payloads.mod_cost_usd(params.usage), compacted))
    return tell(call, caller, speaker)


def end(call: Call, params: EndParams) -> Told:
    """A session has ended."""
    call.apply(ev.End(_identify(call, params)[0], params.cleared, payloads.mod_cost_usd(params.usage)))
    return Told()


def prompt(call: Call, params: PromptParams) -> Told:
    """A prompt is being submitted. Its text is not sent."""
    caller, speaker = _identify(call, params)
    welcome: Welcome = call.apply(
        ev.Prompt(caller, params.by_person, "mod", payloads.mod_cost_usd(params.usage))
    )
    told = tell(call, caller, speaker, welcome.advice)
    told.note = queueing.greeting(call)
    told.refusal = speaker.stopped(call.session(caller), welcome.refusal) if welcome.refusal else None
    return told


def admit(call: Call, params: AdmitParams) -> Admitted:
    """Whether an agent's next request may go."""
    caller, speaker = _identify(call, params)
    polled = call.m.state.sessions.get(caller.session or "")
    # A subagent outlives `/clear`, and must ask again under the new id.
    if params.known and polled and polled.ended:
        return Admitted("wait", until_at=params.held_until_at)
    event = ev.Admit(
        caller,
        params.agent,
        params.request,
        cost_usd=payloads.mod_cost_usd(params.usage),
        model=environment.identifier(params.model),
        context_tokens=payloads.mod_context_tokens(params.usage) if params.agent == ev.MAIN else None,
        cache_ttl_s=payloads.mod_cache_ttl_s(params.usage, params.agent),
        held_for=params.known,
        held_until_at=params.held_until_at,
        alone=call.is_blind,
    )
    admission: requests.Admission = call.apply(event)
    hold, session = admission.hold, call.session(caller)
    if hold is None:
        return Admitted("go", effort_cap=admission.effort_cap)
    if admission.action == "stop":
        return Admitted("stop", hold.reason, hold.until_at, speaker.stopped(session, hold))
    if hold.reason == params.known:
        call.wait_for = queue.key_of(session.id, params.agent)
    if hold.reason == "queue":
        return Admitted("wait", "queue", text=speaker.queued(hold) if admission.is_long else None)
    question = speaker.question(hold) if admission.ask else None
    return Admitted("wait", hold.reason, hold.until_at, speaker.held(session, hold), question)


def report(call: Call, params: ReportParams) -> Told:
    """A request has ended: its cost, and the readings that came with it."""
    caller, speaker = _identify(call, params)
    readings, has_windows = payloads.mod_readings(params.usage)
    tokens = None if params.tokens is None else payloads.tokens(params.tokens)
    cache_ttl_s = payloads.mod_cache_ttl_s(params.usage, params.agent)
    event = ev.Report(
        caller,
        params.agent,
        params.request,
        readings,
        cost_usd=payloads.mod_cost_usd(params.usage),
        tokens=tokens,
        list_tokens=payloads.list_tokens(tokens, params.model or "", cache_ttl_s) if tokens else 0.0,
        model=environment.identifier(params.model),
        duration_s=params.duration_s,
        context_left_pct=payloads.mod_context_left_pct(params.usage),
        has_windows=has_windows,
        refused=params.refused,
        continues=params.continues,
    )
    receipt: requests.Receipt = call.apply(event)
    told = tell(call, caller, speaker, receipt.advice)
    told.retry = receipt.retry
    if receipt.began_credits:
        told.note = (
            "The usage limit is reached and requests still succeed: this session is spending paid credits."
        )
    return told


def withdraw(call: Call, params: WithdrawParams) -> Told:
    """An agent was interrupted while it waited, or has finished its turn."""
    caller, speaker = _identify(call, params)
    call.apply(ev.Withdraw(caller, params.agent, params.done, payloads.mod_cost_usd(params.usage)))
    told, reading = tell(call, caller, speaker), meter.tightest(call.m, call.session(caller))
    if reading and params.done and params.agent == ev.MAIN:
        told.note = budget_text.closing(reading, caller.headless)
    told.end_run = params.done and not caller.headless and runs.ends_now(call.session(caller))
    return told


def answer(call: Call, params: AnswerParams) -> Told:
    """The person's answer to whether the reserve may be spent."""
    caller, _ = _identify(call, params)
    call.apply(ev.Release(caller.session) if params.spend else ev.Decline(caller))
    return Told()
