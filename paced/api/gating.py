"""Methods for the mod, which asks before each model request and reports after it."""

from typing import Annotated, Any

from msgspec import Meta, structs

from paced.api import queueing
from paced.api.call import Call, Name, Params, WaitSeconds
from paced.claude import environment, headers, payloads, values
from paced.claude.headers import Response
from paced.core import events as ev
from paced.core.effects import Reason
from paced.core.gate import advice, meter, requests, runs, turns
from paced.core.gate.advice import Advice
from paced.core.gate.control import Welcome
from paced.shapes import Admitted, Told
from paced.words import budget as budget_text
from paced.words import notices
from paced.words.notices import Speaker

MAX_SHAPES = 16


class ModParams(Params, kw_only=True):
    session: Name
    agent: Name = ev.MAIN
    usage: Annotated[dict[str, Any], Meta(description="What `$.session.usage()` answered.")] = {}
    traits: Annotated[
        list[ev.Trait], Meta(description="What the caller can do, and how it was started.")
    ] = []
    parent: Annotated[str | None, Meta(description="The session that started this one.")] = None


class StartParams(ModParams):
    compacted: bool = False


class EndParams(ModParams):
    cleared: bool = False


class PromptParams(ModParams):
    by_person: bool = False
    origin: Annotated[str, Meta(description="Claude Code's word for where the prompt came from.")] = ""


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
    response: Response | None = None


class CheckedParams(ModParams):
    response: Annotated[Response | None, Meta(description="Null if none came.")] = None
    duration_s: Annotated[float, Meta(ge=0)] = 0


class BusyParams(ModParams):
    busy: bool


class DispatchedParams(ModParams):
    ids: Annotated[
        list[Annotated[str, Meta(pattern="^[0-9a-f]{8}$")]], Meta(description="As it printed them.")
    ]


class MeterParams(ModParams):
    tier: Annotated[ev.Tier | None, Meta(description="The one that this agent was last told.")] = None


class WithdrawParams(ModParams):
    done: Annotated[bool, Meta(description="The agent has finished its turn.")] = False


class AnswerParams(ModParams):
    spend: bool


def identify(call: Call, params: ModParams) -> tuple[ev.Caller, Speaker]:
    caller, speaker = call.identify(params, params.session)
    parent, lineage = environment.identifier(params.parent), values.instant(params.usage.get("startedAt"))
    caller = structs.replace(caller.having(tuple(params.traits)), parent=parent, lineage=lineage)
    call.label(caller, payloads.label(None, params.env.get("CLAUDE_PROJECT_DIR")))
    return caller, speaker


def tell(call: Call, caller: ev.Caller, speaker: Speaker, said: tuple[Advice, ...] = ()) -> Told:
    session = call.session(caller)
    reading = next((each.budget for each in said if each.budget), None) or meter.tightest(call.m, session)
    told = Told(
        context=speaker.advice(said) or None, budgeted=reading is not None, headless=session.caller.headless
    )
    told.tier = reading.tier if reading else None
    if session.hold:
        told.status = speaker.held(session, session.hold)
    elif reading:
        told.status = budget_text.status(reading)
    elif session.feed.on_credits:
        told.status = notices.billing(session.feed.paid_by)
    return told


def _read(call: Call, response: Response) -> tuple[ev.Readings, ev.Service]:
    if call.daemon:
        daemon, shape = call.daemon, headers.shape(response)
        if shape not in daemon.header_shapes[-1:]:
            daemon.header_shapes = [*(each for each in daemon.header_shapes if each != shape), shape][
                -MAX_SHAPES:
            ]
            daemon.unknown_headers = sorted({*daemon.unknown_headers, *headers.unknown(response)})[
                :MAX_SHAPES
            ]
    return headers.read(response)


def start(call: Call, params: StartParams) -> Told:
    """A session's mod has loaded, or one of its agents has been compacted or rewound."""
    caller, speaker = identify(call, params)
    compacted = params.agent if params.compacted else None
    event = ev.Start(caller, "mod", payloads.mod_cost_usd(params.usage), compacted, not params.compacted)
    return tell(call, caller, speaker, call.apply(event))


def end(call: Call, params: EndParams) -> Told:
    """A session has ended."""
    call.apply(ev.End(identify(call, params)[0], params.cleared, payloads.mod_cost_usd(params.usage)))
    return Told()


def prompt(call: Call, params: PromptParams) -> Told:
    """A prompt is being submitted. Its text is not sent."""
    caller, speaker = identify(call, params)
    welcome: Welcome = call.apply(
        ev.Prompt(
            caller,
            params.by_person or environment.is_by_person(params.origin, caller),
            "mod",
            payloads.mod_cost_usd(params.usage),
        )
    )
    told = tell(call, caller, speaker, welcome.advice)
    told.note = queueing.greeting(call)
    told.refusal = speaker.stopped(call.session(caller), welcome.refusal) if welcome.refusal else None
    return told


def admit(call: Call, params: AdmitParams) -> Admitted:
    """Whether an agent's next request may go."""
    caller, speaker = identify(call, params)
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
    if hold.reason == params.known and not admission.check:
        call.wait_for = turns.key_of(session.id, params.agent)
    if hold.is_turn:
        text = speaker.waiting(hold) if admission.is_long else None
        return Admitted("wait", hold.reason, text=text, check=admission.check)
    answer = Admitted("wait", hold.reason, hold.until_at, speaker.held(session, hold), check=admission.check)
    if admission.question == "reserve":
        answer.question, answer.choices = speaker.question(hold), notices.STOP_OR_SPEND
    elif admission.question:
        answer.question, answer.choices = speaker.offer(session, hold), notices.WAIT_OR_GO
    return answer


def checked(call: Call, params: CheckedParams) -> Told:
    """A check has ended."""
    caller, speaker = identify(call, params)
    readings, said = _read(call, params.response) if params.response else ({}, None)
    call.apply(ev.Checked(caller, readings, said, params.duration_s))
    return tell(call, caller, speaker)


def present(call: Call, params: ModParams) -> Told:
    """A person has typed in the session, or answered a dialog. What they typed is not sent."""
    caller, speaker = identify(call, params)
    call.apply(ev.Presence(caller))
    return tell(call, caller, speaker)


def busy(call: Call, params: BusyParams) -> Told:
    """Between turns, a session has begun or finished waiting for a hook, a command or a compaction."""
    call.apply(ev.Busy(identify(call, params)[0], params.busy))
    return Told()


def dispatched(call: Call, params: DispatchedParams) -> Told:
    """A session under a budget has run `claude --bg`."""
    call.apply(ev.Dispatched(identify(call, params)[0], tuple(params.ids)))
    return Told()


def renew_meter(call: Call, params: MeterParams) -> Told:
    """A tool has ended, while others may have spent from its agent's budget."""
    caller, speaker = identify(call, params)
    return tell(call, caller, speaker, advice.about_tier(call.m, call.session(caller), params.tier))


def report(call: Call, params: ReportParams) -> Told:
    """A request has ended: its cost, and the readings that came with it."""
    caller, speaker = identify(call, params)
    readings, has_windows = payloads.mod_readings(params.usage)
    readings, said = _read(call, params.response) if params.response else (readings, None)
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
        service=said,
    )
    receipt: requests.Receipt = call.apply(event)
    told = tell(call, caller, speaker, receipt.advice)
    told.retry, told.calm = receipt.retry, receipt.is_calm
    session = call.session(caller)
    if receipt.began_credits:
        told.note = notices.sentence(notices.billing(session.feed.paid_by))
    elif receipt.stop and session.caller.headless and params.agent != ev.MAIN:
        told.note = speaker.refused_subagent(receipt.stop)
    elif receipt.stop and session.caller.headless:
        told.note = speaker.stopped(session, receipt.stop).removeprefix("[paced] ")
    return told


def withdraw(call: Call, params: WithdrawParams) -> Told:
    """An agent was interrupted while it waited, or has finished its turn."""
    caller, speaker = identify(call, params)
    call.apply(ev.Withdraw(caller, params.agent, params.done, payloads.mod_cost_usd(params.usage)))
    told, reading = tell(call, caller, speaker), meter.tightest(call.m, call.session(caller))
    if reading and params.done and params.agent == ev.MAIN:
        told.note = budget_text.closing(reading, told.headless, call.session(caller).feed.spent_usd)
    told.end_run = params.done and not told.headless and runs.ends_now(call.session(caller))
    return told


def answer(call: Call, params: AnswerParams) -> Told:
    """The person's answer to a hold's question: whether to go on now."""
    call.apply(ev.Answer(identify(call, params)[0], params.spend))
    return Told()
