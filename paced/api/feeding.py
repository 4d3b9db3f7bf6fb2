"""Methods for Claude Code's status line and classic hooks."""

import contextlib
import textwrap
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from paced.api import queueing
from paced.api.call import Call, Params, WaitSeconds
from paced.claude import environment, hooks, payloads, values
from paced.core import assess, sessions
from paced.core import events as ev
from paced.core.config import ConfigError, parse_config
from paced.core.effects import TURN, Reason
from paced.core.gate import meter, requests, runs, turns
from paced.core.gate.control import Welcome
from paced.core.gate.exceptions import claim_of
from paced.core.outlook import week
from paced.core.outlook.line import Claim, fixed_pct
from paced.core.outlook.line import is_planned as plans
from paced.core.state import Moment, Refusal
from paced.core.usage import accounts, standing
from paced.core.windows import FIVE_HOUR, SEVEN_DAY, SHARED_WINDOWS, Window
from paced.shapes import HookAnswer, Line
from paced.words import budget as budget_text
from paced.words import line
from paced.words.notices import Speaker


class PushParams(Params):
    payload: Annotated[dict[str, Any], Meta(description="What Claude Code gave the status line.")]
    wrapped: Annotated[bool, Meta(description="Answer with a badge for the user's own line.")] = False
    style: Annotated[dict[str, Any], Meta(description="Overrides of the status line's settings.")] = {}


class HookParams(Params):
    payload: Annotated[dict[str, Any], Meta(description="What Claude Code gave the hook.")]
    has_subagents: Annotated[bool, Meta(description="At Stop, whether any is still running.")] = False
    unwatched: Annotated[list[str], Meta(description="Their ids, if no transcript shows their ends.")] = []
    known: Reason | None = None
    held_until_at: float | None = None
    withdraw: bool = False
    wait_s: WaitSeconds = 0


def push(call: Call, params: PushParams) -> Line:
    """Take in a status-line payload, and answer with the line to show."""
    payload, folder = params.payload, payloads.folder(params.payload)
    caller, speaker = call.identify(params, payload.get("session_id"), folder)
    topic = payloads.label(payload.get("session_name"), folder)
    if payload:
        caller = caller if caller.session else replace(caller, session=f"unnamed-{caller.directory[:8]}")
        with contextlib.suppress(Refusal):  # past the limit on sessions, it still gets its line
            call.apply(payloads.push(payload, caller))
            call.label(caller, topic, replace=True)
    try:
        config = parse_config(params.style, call.m.config)
    except ConfigError as error:
        return Line(f"paced: {error}")
    left_pct, model = (
        values.left_pct(values.table(payload.get("context_window"))),
        values.table(payload.get("model")),
    )
    view = replace(
        _line_view(call.m, caller, values.text(model.get("id"))),
        topic=topic,
        context_pct=None if left_pct is None else 100 - left_pct,
        model=values.text(model.get("display_name")),
        effort=values.text(values.table(payload.get("effort")).get("level")),
        offline=call.source != "daemon",
    )
    colour, columns = not params.env.get("NO_COLOR"), params.env.get("COLUMNS", "")
    if params.wrapped:
        return Line(line.badge(view, config, colour))
    width = int(columns) if columns.isascii() and columns.isdigit() and len(columns) < 6 else 0
    rows = [line.render(view, config, width or None, colour)]
    session = call.m.state.sessions.get(caller.session or "")
    if session and session.hold and session.route == "hook":  # a waiting hook has no other way to speak
        rows += textwrap.wrap(speaker.held(session, session.hold), max(20, (width or 200) - config.margin))
    return Line("\n".join(rows))


def _line_view(m: Moment, caller: ev.Caller, model: str | None) -> line.LineView:
    session = m.state.sessions.get(caller.session or "")
    hold, reading = session.hold if session else None, meter.tightest(m, session) if session else None
    view = line.LineView(
        held=hold is not None or bool(session and sessions.is_held_by_hand(m, session)),
        held_for_s=hold.until_at - m.now if hold and hold.until_at else None,
        budget=budget_text.left(reading) if reading else None,
    )
    if not sessions.is_paced(m, caller):
        return view
    account, claim = accounts.find(m, caller), claim_of(m, caller)
    live, busy = standing.live(m, standing.windows(m, account)), assess.activity(m, account)
    word = assess.verdict(m, account, claim, busy=busy).verdict
    own = next((each for each in live.values() if each.kind.models and each.kind.covers(model)), None)
    own_week = live.get(SEVEN_DAY)
    is_planned = account and own_week and plans(m, account, own_week, Claim())
    return replace(
        view,
        model_week=(own.kind.short, gauge) if own and (gauge := _gauge(m, own)) else None,
        five_hour=_gauge(m, live.get(FIVE_HOUR)),
        seven_day=_gauge(m, live.get(SEVEN_DAY)),
        verdict=None if word == "NO-DATA" else word,
        in_reserve=any(
            live[name].used_pct >= fixed_pct(m, claim, live[name]) for name in SHARED_WINDOWS if name in live
        ),
        working=busy.working,
        agents_pct=round(week.left_pct(m, account, own_week, Claim()), 1)
        if is_planned and account and own_week
        else None,
    )


def _gauge(m: Moment, window: Window | None) -> line.Gauge | None:
    if window is None:
        return None
    stale = m.now - window.seen_at > standing.MAX_AGE_S
    if not window.knows_reset(m.now):
        return line.Gauge(window.used_pct, stale=stale)
    return line.Gauge(window.used_pct, window.elapsed_pct(m.now), window.ends_at - m.now, stale)


def hook(call: Call, params: HookParams) -> HookAnswer:
    """Take in a classic hook's input. At PreToolUse this is the gate, for a session without the mod."""
    payload = params.payload
    caller, speaker = call.identify(params, payload.get("session_id"), payload.get("cwd"))
    if caller.session is None:
        return HookAnswer()
    call.label(
        caller, payloads.label(None, params.env.get("CLAUDE_PROJECT_DIR") or values.text(payload.get("cwd")))
    )
    agent = environment.identifier(payload.get("agent_id")) or ev.MAIN
    session = call.m.state.sessions.get(caller.session)
    hooked = session is not None and session.route == "hook"
    match payload.get("hook_event_name"):
        case "PreToolUse" if params.withdraw:
            call.apply(ev.Withdraw(caller, agent))
        case "PreToolUse":
            event = ev.Admit(
                caller,
                agent,
                "",
                "hook",
                held_for=params.known,
                held_until_at=params.held_until_at,
                alone=call.is_blind,
            )
            return _before_tool(call, params, speaker, event)
        case "UserPromptSubmit":
            welcome: Welcome = call.apply(ev.Prompt(caller, hooks.is_by_person(payload), "hook"))
            if welcome.refusal:
                reason = speaker.stopped(call.m.state.sessions[caller.session], welcome.refusal)
                return _ending(caller, hooks.refuse_prompt(reason), reason)
            context = hooks.with_context("UserPromptSubmit", speaker.advice(welcome.advice)) or {}
            return HookAnswer(
                {**context, **(hooks.for_the_user(queueing.greeting(call) or "") or {})} or None
            )
        case "SessionStart":
            call.apply(ev.Start(caller, compacted=agent if payload.get("source") == "compact" else None))
            problems = " ".join(
                f"paced ignores {each}." for each in speaker.problems if "PACED_BUDGET" not in each
            )
            said = " ".join(filter(None, [problems, queueing.greeting(call)]))
            return HookAnswer(hooks.for_the_user(said), notice=problems if caller.headless else None)
        case "Stop" | "SubagentStop" if hooked:
            return _after_turn(call, params, ev.Withdraw(caller, agent, done=True))
        case "SessionEnd":
            call.apply(ev.End(caller, cleared=payload.get("reason") == "clear"))
        case "StopFailure":
            if payload.get("error") == "rate_limit":
                call.apply(ev.Refused(caller))
            if hooked:
                call.apply(ev.Withdraw(caller, agent, done=True))
    return HookAnswer()


def _after_turn(call: Call, params: HookParams, event: ev.Withdraw) -> HookAnswer:
    if not params.known:
        call.apply(event)
    session = call.m.state.sessions[event.caller.session or ""]
    if params.has_subagents and requests.awaits_subagents(call.m, session, params.unwatched):
        call.wait_for = turns.key_of(session.id, ev.MAIN)
        return HookAnswer(waiting=TURN)
    return HookAnswer(end_run=runs.ends_now(session))


def _before_tool(call: Call, params: HookParams, speaker: Speaker, event: ev.Admit) -> HookAnswer:
    admission: requests.Admission = call.apply(event)
    session = call.session(event.caller)
    hold = admission.hold
    if hold is None:
        return HookAnswer(hooks.with_context("PreToolUse", speaker.advice(admission.advice)))
    if admission.action == "stop":
        reason = speaker.stopped(session, hold)
        answer = _ending(event.caller, hooks.stop_at_tool(reason), reason)
        if runs.ends_when_quiet(session):
            answer.end_run = runs.ends_now(session)
        return answer
    if hold.reason == params.known:
        call.wait_for = turns.key_of(session.id, event.agent)
    news = event.caller.headless and hold.reason not in (params.known, TURN)
    notice = f"[paced] {speaker.held(session, hold)}" if news else None
    return HookAnswer(waiting=hold.reason, until_at=None if hold.is_turn else hold.until_at, notice=notice)


def _ending(caller: ev.Caller, output: object, reason: str) -> HookAnswer:
    return HookAnswer(output, notice=reason if caller.headless else None, end_run=caller.headless)
