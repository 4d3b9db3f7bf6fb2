"""What the methods answer. Unknown is null or absent, never zero."""

from typing import Any, Literal

from msgspec import Struct

from paced.core.config import Effort, Priority
from paced.core.effects import Reason
from paced.core.events import Payer, Route, Tier
from paced.core.outlook.forecast import Forecast
from paced.core.outlook.policy import Mode, TaskSize
from paced.core.outlook.verdict import Word
from paced.core.windows import WindowName

Source = Literal["daemon", "file", "none"]


class WindowView(Struct):
    used_pct: float
    remaining_pct: float
    resets_at: float | None
    age_s: float
    stale: bool
    forecast: Forecast | None


WindowViews = dict[WindowName, WindowView]


class Line(Struct):
    line: str


class PolicyAnswer(Struct, kw_only=True):
    mode: Mode
    most_restrictive: str | None
    remaining_pct: float | None
    task_size: TaskSize
    exploration: str
    max_subagents: int
    others_working: int
    validation: str
    broad_refactor: str
    checkpoint: bool
    continuation_plan: bool
    gate_resumes: bool  # paced will pause this session at the reserve, and resume it
    usage_available: bool
    context_left_pct: float | None
    plan: str
    plan_source: str
    policy_source: str = "universal-safe"
    source: Source
    source_note: str | None
    windows: WindowViews
    text: str = ""


class FiveHourFinding(Struct):
    state: Literal["live", "reset"]
    pct: float | None
    resets_at: float | None
    remain_min: int | None
    elapsed_pct: float | None
    pace: float | None


class WeekFinding(Struct):
    note: str
    binding: bool


class VerdictAnswer(Struct):
    verdict: Word
    exit_code: int
    now: float
    five_hour: FiveHourFinding | None
    seven_day: WeekFinding | None
    projected_at_reset: int | None
    source: Source
    source_note: str | None
    windows: WindowViews
    text: str


class HoldView(Struct):
    reason: Reason
    window: WindowName | None
    until_at: float | None
    why: str
    way_out: str | None = None  # of a session's hold, from a shell
    waits_for_reset: bool = False  # of a session's hold: it uses up one of a job's resumes
    pool: str | None = None  # of a session's hold: the pool that is spent, or missing
    allow: str | None = None  # of a hold at the agents' share: the command that gives them more


class BudgetView(Struct):
    """`limit`, `spent` and `left` are in `unit`."""

    spec: str
    pool: str | None
    unit: Literal["usd", "pct"]
    limit: float | None
    spent: float
    spent_usd: float
    left: float | None
    tier: Tier
    stopped: bool
    text: str


class RatesView(Struct):
    five_hour_pct_per_usd: float | None = None
    seven_day_pct_per_usd: float | None = None
    usd_per_token: float | None = None  # an uncached input token, on the model last used
    request_usd: float | None = None
    usd_per_cached_token: float | None = None  # a token read from the cache, on the same model


class LineStep(Struct):
    from_at: float
    line_pct: float


class PlanSample(Struct):
    at: float
    used_pct: float
    own_pct: float


class WeekView(Struct):
    """A weekly window under the plan. The line is that of background work."""

    line: Literal["moving", "fixed", "nobody"]  # "nobody": fixed, as there is no person to plan for
    own_pct: float  # the person's part of what is used
    agents_pct: float
    need_pct: float  # what the person is expected to use until the reset
    spare_pct: float  # what that leaves for agents
    tonight_pct: float  # what they may use until 08:00
    reserve_pct: float  # now
    line_pct: float  # now
    steps: list[LineStep]  # from now on, if the person uses no more
    left_pct: float = 0.0  # what agents may still use now
    queued_left_pct: float = 0.0  # the part of that which queued jobs may
    share_pct: float | None = (
        None  # their share so far, with what was allowed; null where the plan does not apply
    )
    allowed_pct: float = 0.0  # by `paced allow`
    more_at: float | None = None  # when they next get a point or more
    is_over_ceiling: bool = (
        False  # some of the share waits, because everyone's use is high for this time of the week
    )
    seen_from_at: float | None = None  # paced's first reading, if the week was in use before that


class PlanDay(Struct):
    """A local day's points. The lines are those at its end, and null once it is over."""

    from_at: float
    to_at: float
    own_pct: float | None  # null for a day that paced did not see
    agents_pct: float
    need_pct: float
    room_pct: float  # what background work may use, if it has used what it might before
    line_pct: float | None
    idle_line_pct: float | None
    share_pct: float | None = None  # the agents' share by its end


class WeekPlan(Struct):
    used_pct: float
    resets_at: float
    week: WeekView
    days: list[PlanDay]
    curve: list[PlanSample]


class PlanAnswer(Struct):
    source: Source
    source_note: str | None
    now: float
    account: str | None
    weeks: dict[WindowName, WeekPlan]


class CreditsView(Struct):
    """What paid usage credits have paid for on this machine since `since_at`, at list prices."""

    usd: float
    background_usd: float  # the part of it for work that was not in the foreground
    since_at: float


class AccountView(Struct):
    id: str
    verdict: Word
    mode: Mode
    windows: WindowViews
    rates: RatesView
    working: int
    held: int
    leased_agents: int
    name: str | None = None  # PACED_ACCOUNT
    cause: str | None = None  # why the verdict is not GO
    is_for_agents: bool = False  # only a hold on background work keeps the verdict from GO
    is_ahead: bool = False  # the week is well ahead of its pace
    hold: HoldView | None = None  # what would hold background work now
    weeks: dict[WindowName, WeekView] = {}
    credits: CreditsView | None = None  # null if they have paid for nothing in a week


class SessionView(Struct):
    id: str
    label: str | None
    account: str | None
    priority: Priority
    state: Literal["working", "idle", "queued", "held", "stopped", "ended"]
    spent_usd: float  # since paced first saw it
    spent_pct: float | None  # an estimate of its part of the account's shortest window
    in_flight: int
    waiting: int
    hold: HoldView | None  # why it is held, or was stopped
    held_at: float | None
    budget: BudgetView | None
    subscription: bool
    metered: bool
    on_credits: bool
    route: Route | None
    headless: bool
    pid: int | None
    run: str | None
    seen_at: float
    spent_pts: dict[
        WindowName, float
    ] = {}  # an estimate of its part of each window, since paced first saw it
    pool: str | None = None  # these two as its environment asks
    reserve_pct: float | None = None
    resume: str | None = None  # the command, if it is stopped
    account_name: str | None = None
    paid_by: Payer | None = None  # its last response
    is_yours: bool = False  # it is the person's own work, and does not come out of the agents' share
    credits_usd: float = 0.0  # the part of `spent_usd` that credits paid
    sees_headers: bool | None = None  # null until its mod has had a response


class Fault(Struct):
    at: float
    place: str
    message: str


class DaemonView(Struct):
    version: str
    pid: int
    started_at: float
    config_error: str | None = None
    faults: list[Fault] = []
    header_shapes: list[str] = []  # the last distinct sets of limit headers, without their figures
    unknown_headers: list[str] = []


class Status(Struct):
    """`account`, `verdict`, `mode`, `windows` and `rates` are the caller's, else the most recently active's."""

    source: Source
    source_note: str | None
    now: float
    daemon: DaemonView | None
    reserve_pct: float
    hold_all: bool
    account: str | None
    verdict: Word
    mode: Mode
    windows: WindowViews
    rates: RatesView
    accounts: list[AccountView]
    sessions: list[SessionView]
    pools: list[BudgetView]
    away_since_at: float | None = None  # the start of the person's latest absence in which a job ended
    clock_skew_s: float = 0.0  # how far the service's clock is ahead of this machine's


class HookAnswer(Struct):
    output: Any = None  # for Claude Code
    waiting: Reason | None = None  # ask again, with this as `known`
    until_at: float | None = None
    notice: str | None = None  # for whoever started a headless run
    end_run: bool = False


class Admitted(Struct):
    action: Literal["go", "wait", "stop"]
    reason: Reason | None = None
    until_at: float | None = None
    text: str | None = None  # for the person
    question: str | None = None
    choices: list[str] = []  # for no, then for yes
    check: bool = False  # send a check, and then ask again
    effort_cap: Effort | None = None


class Told(Struct):
    """What a session should do after a report, a prompt or the end of a turn."""

    retry: bool = False
    refusal: str | None = None
    context: str | None = None  # for the model
    tier: Tier | None = None  # of its tightest budget
    status: str | None = None  # under the prompt
    note: str | None = None  # in the transcript, for the person only
    end_run: bool = False  # `paced run` has stopped the session, and its last agent is done
    budgeted: bool = False
    headless: bool = False  # nobody is there, so a stop ends its process
    calm: bool = False  # it is far from every limit, so its next report may wait a moment


class Acknowledgement(Struct, kw_only=True):
    text: str
    warning: str | None = None  # what it acknowledges may not last


class CommandAnswer(Acknowledgement):
    failed: bool = False
    task: str | None = None  # to submit as a prompt
    status: str | None = None
    budgeted: bool = False


class Affected(Acknowledgement):
    sessions: list[str]
    source: Source


class Allowed(Acknowledgement):
    allowed_pct: float  # in all, this week
    left_pct: float  # what agents may now use
    until_at: float
    source: Source


class Budgets(Acknowledgement):
    budgets: list[BudgetView]


class Leased(Acknowledgement):
    granted: int
    lease: str | None
    expires_at: float | None
    retry_at: float | None
    agent_pct: float
    source: Source


class LeaseEnded(Acknowledgement):
    released: bool


class NextJob(Struct):
    """`fit` is how many more jobs fit before the week ends. `last_starts_at` is null if the last does not."""

    start: bool
    at_once: int
    hold: HoldView | None
    fit: int | None
    week_ends_at: float | None
    last_starts_at: float | None
    fit_tonight: int | None = None


class Notice(Struct):
    seq: int
    at: float
    kind: Literal["verdict", "hold", "release", "stop", "reset", "job", "forecast"]
    text: str
    account: str | None = None
    session: str | None = None
    window: WindowName | None = None
    # The verdict, the reason for a hold or stop, the cause of a reset, or a job's state.
    detail: str | None = None
    until_at: float | None = None
    job: str | None = None


class Notices(Struct):
    notices: list[Notice]
    cursor: int
