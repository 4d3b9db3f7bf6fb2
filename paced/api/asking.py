"""Methods that change nothing: policy, verdict, status and watch."""

import math
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import asdict, replace

from paced.api import views
from paced.api.call import NOTICES, Call, Params, WaitSeconds
from paced.core import assess, sessions
from paced.core.events import MAIN, Caller
from paced.core.gate import away, holds
from paced.core.gate.exceptions import claim_of, is_free_of
from paced.core.gate.headroom import Headroom
from paced.core.outlook import policy
from paced.core.outlook.line import Claim, fixed_pct
from paced.core.outlook.policy import TaskSize
from paced.core.state import Account, Moment, Session
from paced.core.usage import accounts, standing
from paced.core.windows import FIVE_HOUR
from paced.shapes import FiveHourFinding, Notices, PolicyAnswer, Status, VerdictAnswer, WeekFinding
from paced.store import monitor_file
from paced.words import policy as policy_text
from paced.words import verdict as verdict_text
from paced.words.amounts import span

EXIT_CODES = {"GO": 0, "PACE": 1, "STOP": 2, "NO-DATA": 3}
PLAN_SOURCES = ("cli", "environment", "state-file", "auto-detected")  # the first that is known wins
OUTSIDE = "this session is outside the subscription"


class VerdictParams(Params, kw_only=True):
    max_age_s: Annotated[float, Meta(ge=0)] | None = None
    monitor_file: Annotated[str | None, Meta(description="A monitor's file, for this answer only.")] = None


class PolicyParams(VerdictParams):
    task_size: TaskSize = "medium"
    context_left_pct: Annotated[float, Meta(ge=0, le=100)] | None = None
    plans: Annotated[dict[str, Literal["pro", "max-5x", "max-20x"]], Meta(description="By source.")] = {}


class WatchParams(Params):
    after: Annotated[int | None, Meta(description="The last answer's cursor. Without it, from now.")] = None
    wait_s: WaitSeconds = 0


def _looking(
    call: Call, params: VerdictParams, caller: Caller
) -> tuple[Moment, Account | None, Session | None, bool]:
    """The moment as this caller sees it, its account and session, and whether it is on the subscription."""
    m, session = call.m, call.m.state.sessions.get(caller.session or "")
    if params.monitor_file:
        try:
            monitor = standing.monitor_from(
                monitor_file.load(params.monitor_file, m.now), m.state.monitor, m.now
            )
            m = replace(m, state=replace(m.state, monitor=monitor))
        except monitor_file.UnreadableError as error:
            call.note(str(error))
    if not sessions.is_paced(m, caller):
        return replace(m, state=replace(m.state, monitor=None)), None, session, False
    return m, accounts.find(m, caller), session, True


def get_policy(call: Call, params: PolicyParams) -> PolicyAnswer:
    """How the caller should work, given what is left and the size of its task."""
    caller = call.identify(params)[0]
    m, account, session, subscribed = _looking(call, params, caller)
    max_age_s = standing.MAX_AGE_S if params.max_age_s is None else params.max_age_s
    live = standing.live(m, standing.windows(m, account, max_age_s))
    snapshot = m.state.monitor.snapshot if m.state.monitor else None
    if snapshot and not live and m.now - snapshot.updated_at > max_age_s:
        call.note(f"a monitor's file is {span(m.now - snapshot.updated_at)} old, and is ignored as stale")
    context_left_pct = params.context_left_pct
    if context_left_pct is None and session:
        context_left_pct = session.feed.context_left_pct
    elif context_left_pct is None and snapshot and m.now - snapshot.updated_at <= max_age_s:
        context_left_pct = snapshot.context_left_pct
    if account and session and MAIN in session.agents:  # a model's own week says nothing to work on another
        model = session.agents[MAIN].model
        live = {
            name: each for name, each in live.items() if each.kind.covers(model) or not _is_own(account, name)
        }
    is_gated = sessions.is_gated(m, session) if session else caller.terms.priority in ("background", "idle")
    weeks_left = {}
    if account and not call.is_lone_file:
        weeks_left = assess.weeks_left(m, account, live, claim_of(m, caller) if is_gated else None)
    decided = policy.decide(m, live, context_left_pct, params.task_size, max_age_s, weeks_left)
    others = [each for each in assess.working(m, account) if each is not session]
    if account and live:
        decided = assess.share_out(m, decided, account, claim_of(m, caller), others)
    plans = {**params.plans, "state-file": snapshot and snapshot.plan}
    plan_source = next((source for source in PLAN_SOURCES if plans.get(source)), "unavailable")
    windows = views.windows(
        m, live, assess.forecasts(m, account, live, assess.activity(m, account)), max_age_s
    )
    answer = PolicyAnswer(
        mode=decided.mode,
        most_restrictive=decided.most_restrictive,
        remaining_pct=decided.remaining_pct,
        task_size=params.task_size,
        **asdict(decided.rules),
        others_working=len(others),
        gate_resumes=bool(
            account and session and _gate_resumes(m, account, session, decided.most_restrictive)
        ),
        usage_available=any(not window.stale for window in windows.values()),
        context_left_pct=context_left_pct,
        plan=str(plans.get(plan_source, "unknown")),
        plan_source=plan_source,
        source=call.source,
        source_note=call.source_note if subscribed else OUTSIDE,
        windows=windows,
    )
    answer.text = policy_text.render(answer, m.now, params.env.get("TZ"))
    return answer


def _is_own(account: Account, name: str) -> bool:
    return name in account.windows or name in account.billing.rejections


def _gate_resumes(m: Moment, account: Account, session: Session, window: str | None) -> bool:
    headroom, claim = Headroom(m, account), claim_of(m, session.caller)
    return sessions.is_gated(m, session) and any(
        holds.goes_on_after(m, session, headroom.next_hold(each, claim))
        for each in headroom.rooms(claim)
        if each.window.name == window and not is_free_of(m, session, window)
    )


def get_verdict(call: Call, params: VerdictParams) -> VerdictAnswer:
    """GO, PACE, STOP or NO-DATA: whether to start more work."""
    caller, speaker = call.identify(params)
    for problem in speaker.problems:
        call.note(f"paced ignores {problem}")
    m, account, _, subscribed = _looking(call, params, caller)
    # Within its window an old reading is still a floor, so age counts only when the caller says so.
    max_age_s, busy = math.inf if params.max_age_s is None else params.max_age_s, assess.activity(m, account)
    live = standing.live(m, standing.windows(m, account, max_age_s))
    forecasts = assess.forecasts(m, account, live, busy)
    claim = None if call.is_lone_file else claim_of(m, caller)
    decided = assess.verdict(m, account, claim, max_age_s, busy, has_history=not call.is_lone_file)
    found, week, zone = decided.five_hour, decided.week, params.env.get("TZ")
    five_hour = None
    if found and found.cause == "reset":
        five_hour = FiveHourFinding("reset", None, None, None, None, None)
    elif found:
        window, elapsed_pct = found.window, round(found.elapsed_pct, 1)
        five_hour = FiveHourFinding(
            "live", window.used_pct, window.resets_at, found.remain_min, elapsed_pct, found.pace
        )
    note = call.source_note if subscribed else OUTSIDE
    return VerdictAnswer(
        verdict=decided.verdict,
        exit_code=EXIT_CODES[decided.verdict],
        now=m.now,
        five_hour=five_hour,
        seven_day=WeekFinding(verdict_text.week_note(week, m.now, zone), week.level > 0) if week else None,
        projected_at_reset=found.projected_pct if found else None,
        source=call.source,
        source_note=note,
        windows=views.windows(
            m, live, forecasts, standing.MAX_AGE_S if params.max_age_s is None else params.max_age_s
        ),
        text=verdict_text.render(decided, forecasts.get(FIVE_HOUR), note, m.now, zone),
    )


def get_status(call: Call, params: Params) -> Status:
    """Every account, session and pool."""
    m, (caller, speaker) = call.m, call.identify(params)
    every, found = views.all_accounts(m, params.env), accounts.find(m, caller)
    own = next((each for each in every if not params.env or (found and each.id == found.id)), None)
    own = own or views.account(m, found, params.env)
    return Status(
        source=call.source,
        source_note=call.source_note,
        now=m.now,
        daemon=call.daemon,
        reserve_pct=round(100 - fixed_pct(m, Claim()), 6),
        hold_all=m.state.hold_all,
        account=own.id if own.windows else None,
        verdict=own.verdict,
        mode=own.mode,
        windows=own.windows,
        rates=own.rates,
        accounts=every,
        sessions=views.all_sessions(m, speaker, call.labels),
        pools=views.pools(m),
        away_since_at=away.since_at(m),
        clock_skew_s=round(found.clock.skew_s) if found else 0,
    )


def watch(call: Call, params: WatchParams) -> Notices:
    """Changes of verdict, holds, releases, stops, resets and jobs."""
    if params.after is None:
        params.after = call.cursor  # stays so for the rest of this long-poll
    found = [notice for notice in call.notices if notice.seq > params.after]
    if not found:
        call.wait_for = NOTICES
    return Notices(found, call.cursor)
