"""Format 3 of state.json and the inbox.

These types, and not the core's, say what is on disk. Values are carried across by name, so a field that is renamed
in the core fails to convert instead of changing a file. To change a file, raise FORMAT and add a migration.
"""

from typing import Any

from msgspec import UNSET, Struct, UnsetType

FORMAT = 3


class Tokens(Struct, array_like=True):
    input: float
    output: float
    written: float
    cached: float
    requests: float


Load = dict[str, Tokens]
Samples = list[tuple[float, float]]


class Reading(Struct):
    used_pct: float
    resets_at: float | None


class Snapshot(Struct):
    updated_at: float
    readings: dict[str, Reading]
    context_left_pct: float | None
    plan: str | None
    samples: Samples


class BudgetSpec(Struct):
    window: str | None
    amount: float | None


class Terms(Struct, omit_defaults=True):
    priority: str | None = None
    reserve_pct: float | None = None
    max_wait_s: float | None = None
    at_reserve: str = "wait"
    budget: BudgetSpec | None = None
    budget_off: bool = False
    pool: str | None = None
    run: str | None = None
    run_budget: bool = False
    faulty: bool = False
    passes: dict[str, float] = {}
    until_at: float | None = None


class Caller(Struct):
    directory: str
    session: str | None
    account: str | None
    attended: bool
    headless: bool
    api_key: bool
    pid: int | None
    terms: Terms
    label: str | None = None
    traits: tuple[str, ...] = ()
    parent: str | None = None
    lineage: float | None = None
    typed_at: float | None = None


class Hold(Struct):
    reason: str
    window: str | None
    used_pct: float | None
    until_at: float | None
    budget: str | None
    request_usd: float | None = None
    short_of: str | None = None


class Window(Struct):
    name: str
    used_pct: float
    resets_at: float | None
    ends_at: float
    seen_at: float
    key: int
    samples: Samples
    doubts: int
    dropped_at: float | None
    dropped_from_pct: float | None
    closed: bool


class Habit(Struct):
    past_pct: float
    late_pct: float
    past_s: float
    rhythm: list[float]
    week_pct: list[float]
    last_pct: float | None = None
    belief: float = 0.5


class SpendSoFar(Struct):
    load: Load
    flying: int


class Level(Struct):
    pct: float
    load: Load
    read_pct: float | None
    read_at: float
    step_pct: float
    surprised: bool
    base: SpendSoFar | None = None
    base_pct: float = 0.0
    base_variance: float = 0.0


class Rates(Struct):
    factors: dict[str, float]
    covariance: dict[str, dict[str, float]]
    shown: dict[str, float]


class Costs(Struct):
    count: int
    usd: float
    load: Load


class Spending(Struct):
    load: Load
    model: str | None
    requests: Costs
    agents: Costs
    work: Tokens | None = None
    opening: Tokens | None = None
    ratios: list[float] = []
    upper_ratio: float = 2.0
    overruns: list[float] = []


class Person(Struct, frozen=True):
    used_at: float | None = None
    visits: tuple[float, ...] = ()


class UnreadSpend(Struct):
    unread: dict[str, Load]
    unread_agents: Load
    early_pct: float = 0.0
    early_at: float = 0.0


class WeekUse(Struct):
    window_key: int
    agents: Samples
    stray_pct: float
    recent_pct: float
    recent_at: float
    busy_pct: float
    busy_s: float
    busy_at: float


class Allowed(Struct, frozen=True):
    points: float = 0.0
    until_pct: float = 0.0
    at: float = 0.0
    window_key: int = 0


class Probes(Struct):
    window_key: int
    count: int
    load: Load
    last_at: float


class Errands(Struct):
    window_key: int
    load: Load
    risen_pct: float = 0.0
    risen_in: int = 0


class Rejection(Struct):
    at: float
    until_at: float


class Bill(Struct):
    at: float
    window: str | None
    until_at: float | None
    is_repeat: bool = False


class Paid(Struct):
    since_at: float
    last_at: float
    usd: float
    background_usd: float


class Billing(Struct):
    has_credits: bool | None
    rejections: dict[str, Rejection]
    bills: dict[str, Bill] = {}
    plan_paid_at: float = 0.0
    paid: Paid | None = None


class Former(Struct):
    windows: dict[str, Window]
    at: float


class Clock(Struct):
    skew_s: float


class Checks(Struct, frozen=True):
    asked_at: float | None = None
    answered_at: float | None = None
    has_failed: bool = False


class Account(Struct):
    id: str
    name: str | None
    directories: list[str]
    active_at: float
    windows: dict[str, Window]
    former: Former
    clock: Clock
    billing: Billing
    habits: dict[str, Habit]
    levels: dict[str, Level]
    rates: Rates
    spending: Spending
    ledgers: dict[str, UnreadSpend]
    weeks: dict[str, WeekUse]
    checks: Checks
    probes: dict[str, Probes]
    person: Person = Person()
    allowed: Allowed = Allowed()
    errands: dict[str, Errands] = {}
    label: str | None = None


class Agent(Struct):
    context_tokens: float
    last_at: float | None
    last_usd: float
    spent_usd: float
    load: Load
    reported: str
    refusals: int
    refused_at: float
    told: dict[str, float]
    model: str | None = None
    busy: bool = False
    busy_at: float = 0.0
    done_at: float = 0.0
    refused_until_at: float | None = None


class Feed(Struct):
    subscription: bool | None
    on_credits: bool
    heard: dict[str, tuple[float, float | None]]
    cost_usd: float | None
    api_ms: float | None
    pushed_at: float | None
    pushed_usd: float | None
    context_left_pct: float | None
    active_at: float | None
    spent_usd: float
    load: Load
    window_load: Load
    window_key: int
    read_at: float | None = None
    paid_by: str | None = None
    bills: dict[str, Bill] = {}
    credits_usd: float = 0.0


class Orders(Struct):
    chosen: str | None
    prompted_at: float | None
    promoted: bool
    held_by_hand: bool | None
    passes: dict[str, float]
    lifted: bool = False
    has_person: bool = False
    tries_at_grant: int | None = None


class Pause(Struct):
    holds: dict[str, Hold]
    held_at: float | None
    stop: Hold | None
    stopped_at: float | None
    grants: int
    granted_at: float | None = None
    earlier_grants: int = 0
    excused_grants: int = 0


class Budgeting(Struct):
    budget: str | None
    is_chosen: bool
    pool: str | None = None
    dispatched: tuple[str, ...] = ()


class Session(Struct):
    id: str
    caller: Caller
    seen_at: float
    saved_at: float
    account: str | None
    route: str | None
    ended: bool
    cleared: bool
    agents: dict[str, Agent]
    feed: Feed
    orders: Orders
    pause: Pause
    started_at: float = 0.0
    checks: Checks = Checks()


class Price(Struct, array_like=True):
    expected: float
    margin: float
    rebuild: float
    is_cold: bool
    least: float = 0.0


class Ticket(Struct, omit_defaults=True):
    session: str
    agent: str
    request: str
    route: str
    asked_at: float
    since_at: float
    model: str
    cold_at: float
    rebuild_usd: float
    price: Price
    context_tokens: float = 0
    cache_ttl_s: float = 0.0
    opening: str | None = None
    held_before: Hold | None = None
    siblings: int = 0
    hold: Hold | None = None
    account: str | None = None
    granted_at: float = 0.0
    budgets: tuple[str, ...] = ()
    spend_before: SpendSoFar | None = None
    session_usd: float | None = None
    alone_at_grant: int | None = None
    held_at: float | None = None
    was_held: bool = False
    excused: dict[str, tuple[str, ...]] = {}
    wants_check: bool = False
    collected: bool = False


class Budget(Struct):
    spec: BudgetSpec
    set_at: float
    used_at: float
    limit: float | None
    account: str | None
    spent_usd: float
    settled_pct: float
    unsettled: Load
    requests: int
    dearest_usd: float
    stopped: bool
    coldest_usd: float = 0.0
    openings_usd: dict[str, float] = {}


class Part(Struct):
    agents: int
    sessions: list[str]
    load: Load


class Lease(Struct):
    account: str
    agents: int
    expires_at: float
    agent_pct: dict[str, float] = {}
    granted_at: float = 0.0
    holder: str | None = None
    parts: list[Part] = []


class Monitor(Struct):
    snapshot: Snapshot
    windows: dict[str, Window]
    changed_at: dict[str, float] = {}


class Away(Struct, frozen=True):
    seen_at: float | None = None
    ended: dict[str, int] = {}
    left_at: float | None = None


class State(Struct):
    accounts: dict[str, Account]
    sessions: dict[str, Session]
    waiting: dict[str, Ticket]
    flying: dict[str, Ticket]
    budgets: dict[str, Budget]
    budgeting: dict[str, Budgeting]
    leases: dict[str, Lease]
    prices: dict[str, float]
    verdicts: dict[str, str]
    monitor: Monitor | None
    hold_all: bool
    away: Away = Away()
    warned: dict[str, int] = {}
    believed_at: float = 0.0


class StateFile(Struct):
    format: int
    written_at: float
    usage: Any  # each account's windows and forecasts, for people and scripts; paced never reads it
    config: dict[str, Any]  # the last good one, under the keys of config.toml
    drained: list[str]  # inbox entries that are in `state` already, in case their files are still there
    state: State


class Service(Struct):
    paid_by: str | None
    rejected: str | None
    rejected_until_at: float | None
    has_credits: bool | None
    clock_at: float | None
    is_refusal: bool = False


class Event(Struct):
    """The fields of every kind of event in the inbox. Each kind has some of them."""

    caller: Caller | UnsetType = UNSET
    session: str | UnsetType | None = UNSET
    agent: str | UnsetType = UNSET
    request: str | UnsetType = UNSET
    route: str | UnsetType = UNSET
    model: str | UnsetType | None = UNSET
    readings: dict[str, Reading] | UnsetType = UNSET
    snapshot: Snapshot | UnsetType = UNSET
    tokens: Tokens | UnsetType | None = UNSET
    service: Service | UnsetType | None = UNSET
    list_tokens: float | UnsetType = UNSET
    cost_usd: float | UnsetType | None = UNSET
    api_ms: float | UnsetType | None = UNSET
    duration_s: float | UnsetType = UNSET
    context_left_pct: float | UnsetType | None = UNSET
    context_tokens: int | UnsetType | None = UNSET
    cache_ttl_s: float | UnsetType = UNSET
    held_for: str | UnsetType | None = UNSET
    held_until_at: float | UnsetType | None = UNSET
    compacted: str | UnsetType | None = UNSET
    has_loaded: bool | UnsetType = UNSET
    directory: str | UnsetType | None = UNSET
    priority: str | UnsetType | None = UNSET
    spec: BudgetSpec | UnsetType | None = UNSET
    pool: str | UnsetType | None = UNSET
    lease: str | UnsetType = UNSET
    state: str | UnsetType = UNSET
    agents: int | UnsetType = UNSET
    ttl_s: float | UnsetType = UNSET
    has_windows: bool | UnsetType = UNSET
    fresh: bool | UnsetType = UNSET
    cleared: bool | UnsetType = UNSET
    by_person: bool | UnsetType = UNSET
    refused: bool | UnsetType = UNSET
    continues: bool | UnsetType = UNSET
    done: bool | UnsetType = UNSET
    spend: bool | UnsetType = UNSET
    alone: bool | UnsetType = UNSET
    pid: int | UnsetType = UNSET
    died: bool | UnsetType = UNSET
    account: str | UnsetType = UNSET
    points: float | UnsetType = UNSET
    is_yes: bool | UnsetType = UNSET
    is_busy: bool | UnsetType = UNSET
    prefixes: tuple[str, ...] | UnsetType = UNSET


class InboxLine(Struct, kw_only=True, omit_defaults=True):
    format: int
    id: str
    place: int = 0  # in the order of events, which `at` cannot give: a clock can step back
    at: float
    kind: str
    event: Event
    pid_space: int | None = None  # the space of process ids in which the writer saw its session alive
    state: State | None = None  # in a line of the kind "State"


class Sighting(Struct, array_like=True):
    """A session's process, which a client has seen alive."""

    pid: int
    space: int
    has_died: bool = False


class CheckpointHeader(Struct):
    """The first line of the inbox's checkpoint. The second is a StateFile."""

    state_stamp: tuple[int, int, int] | None  # of the state.json that it was made from
    log_inode: int
    log_bytes: int  # how much of the log is in it
    is_blind: bool  # that state.json could not be read
    seen: dict[str, Sighting]  # by session
