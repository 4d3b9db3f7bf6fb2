"""Everything that paced remembers. It holds numbers, times, ids and hashes, and no text of the user's.

Each record names the one module that writes it. `paced.store.formats` says which fields reach the disk.
"""

from msgspec import Struct, field

from paced.core.config import Config, Priority
from paced.core.effects import TURN, Effect, Reason, ShortOf
from paced.core.events import BudgetSpec, Caller, Load, Payer, Route, Snapshot, Tokens
from paced.core.windows import Window, WindowName

POOL = "pool:"  # begins the key of a pool's budget


class Hold(Struct, frozen=True):
    """Why a request does not go."""

    reason: Reason
    window: WindowName | None = None
    used_pct: float | None = None
    until_at: float | None = None
    budget: str | None = None
    request_usd: float | None = None  # the request that did not fit in that budget
    short_of: ShortOf | None = None

    @property
    def is_turn(self) -> bool:
        """Whether the request only waits its turn. That is not announced, and never ends a run."""
        return self.reason == TURN

    def is_like(self, other: "Hold | None") -> bool:
        return other is not None and (self.reason, self.window) == (other.reason, other.window)


class SpendSoFar(Struct, frozen=True):
    """What an account had spent, and how many of its requests were in flight, when a request began."""

    load: Load = {}
    flying: int = 0


class Level(Struct):
    """Ties a window's readings to the account's spend. Written by `usage.levels`."""

    pct: float = 0.0  # the best estimate of the true use when the account had spent `load`
    load: Load = {}
    read_pct: float | None = None  # the reading behind it
    read_at: float = 0.0
    step_pct: float = 1.0  # how coarse readings are
    base: SpendSoFar | None = None  # the start of the stretch that the next lesson on rates will cover
    base_pct: float = 0.0
    base_variance: float = 0.0
    surprised: bool = False  # the last stretch rose by far more, or far less, than its spend explains


class Rates(Struct):
    """What tokens cost in points. Written by `usage.rates`."""

    factors: dict[str, float] = {}
    covariance: dict[str, dict[str, float]] = {}  # of the factors' logarithms
    shown: dict[str, float] = {}  # by model, how many of its requests the readings have accounted for


class Costs(Struct, frozen=True):
    """A fading mean."""

    count: int = 0
    usd: float = 0.0
    load: Load = {}


class Spending(Struct):
    """What an account's local sessions spend. Written by `usage.pricing`."""

    load: Load = {}  # in all, ever
    model: str | None = None  # of the last request
    requests: Costs = Costs()
    agents: Costs = Costs()  # of an agent's whole life
    work: Tokens | None = None  # the mean request with a warm cache
    opening: Tokens | None = None  # the mean first request of an agent
    ratios: list[float] = []  # for each of the last requests, its cost divided by its price
    upper_ratio: float = 2.0  # few requests cost more than this many times their price
    # The three largest amounts, in weighted tokens, by which a request has overrun its price. They shrink with age.
    overruns: list[float] = []


class Habit(Struct):
    """What past windows of one kind were like. Of a week, only the person's use counts. Written by `usage.habit`."""

    past_pct: float = 0.0  # used by past windows, the older ones counting for less
    late_pct: float = 0.0  # the part of it that came in their second halves
    past_s: float = 0.0  # the usual seconds that they took over it
    rhythm: list[float] = []  # by slot, with a mean of 1; empty until a week ends
    week_pct: list[float] = []  # by slot, the rise seen in the week under way
    last_pct: float | None = None  # used by the last one
    belief: float = 0.5  # the share of the last weeks' use that came when the rhythm expected it
    hours: tuple[tuple[float, float], ...] = ()  # the stretches of `work_hours` in this week; never stored


class Person(Struct):
    """When the account's person uses it. Written by `usage.person`."""

    used_at: float | None = None  # the last time or, until then, when paced first read the week
    visits: tuple[float, ...] = ()  # when they came back from each long break


class UnreadSpend(Struct):
    """The spend that one window's readings have yet to show. Written by `usage.points`."""

    unread: dict[str, Load] = {}  # by session
    unread_agents: Load = {}  # the part of all that which agents spent
    early_pct: float = (
        0.0  # the points that the reading has risen since `early_at` before any report explained them
    )
    early_at: float = 0.0


class WeekUse(Struct):
    """Who has used a weekly window. Written by `usage.person`."""

    window_key: int
    agents: list[tuple[float, float]] = []  # (at, their points so far), one an hour; the rest is the person's
    stray_pct: float = 0.0  # the rises that no local spend explains
    recent_pct: float = 0.0  # the person's use, fading, as it stood at `recent_at`
    recent_at: float = 0.0
    busy_pct: float = 0.0  # what agents have lately spent, in `busy_s` of work that went on until `busy_at`
    busy_s: float = 0.0
    busy_at: float = 0.0


class Allowed(Struct):
    """What `paced allow` has added to the agents' share. Written by `gate.control`."""

    points: float = 0.0
    until_pct: float = 0.0  # until agents have used this much, the ceiling does not bind them
    at: float = 0.0
    window_key: int = 0  # of the week


class Probes(Struct):
    """Requests let past the line of one window to bring a reading. Written by `gate.probes`."""

    window_key: int = 0
    count: int = 0
    load: Load = {}
    last_at: float = 0.0


class Errands(Struct, frozen=True):
    """What errands have spent past the line of one window, or on one day. Written by `gate.errands`."""

    window_key: int
    load: Load = {}
    risen_pct: float = 0.0  # what the readings showed, for those that came soon after another reading
    risen_in: int = 0  # the number of errands that `risen_pct` covers

    @property
    def mean_pct(self) -> float:
        return self.risen_pct / max(1, self.risen_in)


class Rejection(Struct, frozen=True):
    """The service has said that a window is full. Written by `usage.service`."""

    at: float
    until_at: float


class Bill(Struct, frozen=True):
    """Credits have paid for a request, and the service has not said which limit was the cause."""

    at: float
    window: WindowName | None  # the one that is presumed full; None if no window's reset can be the cure
    until_at: float | None  # its reset
    is_repeat: bool = False  # the session was billed again after the plan had paid for others


class Paid(Struct, frozen=True):
    """What credits have paid since `since_at`, at list prices."""

    since_at: float
    last_at: float
    usd: float = 0.0
    background_usd: float = 0.0  # the part of it for work that was not in the foreground


class Billing(Struct):
    """What the service has said of an account's limits, and of who pays. Written by `usage.service`."""

    has_credits: bool | None = None  # the service would go on past a full window, and bill for it
    rejections: dict[WindowName, Rejection] = {}
    bills: dict[str, Bill] = {}  # by family of models
    plan_paid_at: float = 0.0  # the start of the latest request that the plan has paid for
    paid: Paid | None = None


class Former(Struct):
    """Windows as they were before the provider seemed to change them. Written by `usage.readings`."""

    windows: dict[WindowName, Window] = {}
    at: float = 0.0


class Clock(Struct):
    """Written by `usage.clock`."""

    skew_s: float = 0.0  # how far the service's clock is ahead of this machine's


class Checks(Struct):
    """The last check of a session, or of any session on an account. Written by `gate.checks`."""

    asked_at: float | None = None
    answered_at: float | None = None
    has_failed: bool = False  # its answer said nothing of the account


class Account(Struct):
    """Written by `usage.logins`. Each record in it has a writer of its own."""

    id: str
    name: str | None = None
    directories: list[str] = []
    active_at: float = 0.0  # its last fresh reading
    label: str | None = None
    windows: dict[WindowName, Window] = {}  # written by `usage.readings`
    former: Former = field(default_factory=Former)
    clock: Clock = field(default_factory=Clock)
    billing: Billing = field(default_factory=Billing)
    habits: dict[WindowName, Habit] = {}
    levels: dict[WindowName, Level] = {}
    rates: Rates = field(default_factory=Rates)
    spending: Spending = field(default_factory=Spending)
    ledgers: dict[WindowName, UnreadSpend] = {}
    person: Person = field(default_factory=Person)
    weeks: dict[WindowName, WeekUse] = {}
    allowed: Allowed = field(default_factory=Allowed)
    checks: Checks = field(default_factory=Checks)
    probes: dict[WindowName, Probes] = {}
    errands: dict[WindowName, Errands] = {}


class Agent(Struct):
    """A main thread or a subagent. Written by `gate.requests`."""

    model: str | None = None  # its prompt cache is this model's
    context_tokens: float = 0
    last_at: float | None = None
    last_usd: float = 0.0  # without the cost of rebuilding its cache
    spent_usd: float = 0.0
    load: Load = {}
    reported: str = ""  # its last request
    # True from a prompt or a grant until it asks again or finishes: a hook or tool may be running.
    busy: bool = False
    busy_at: float = 0.0
    done_at: float = 0.0  # when it last finished a turn, in a session without the mod
    refusals: int = 0  # in a row
    refused_at: float = 0.0
    refused_until_at: float | None = None  # the reset of a limit that no known window stands for
    told: dict[str, float] = {}  # the advice that it has had, and when; written by `gate.advice`


class Feed(Struct):
    """What a session has said of its windows and its spend. Written by `usage.intake`."""

    subscription: bool | None = None
    on_credits: bool = False
    heard: dict[WindowName, tuple[float, float | None]] = {}
    cost_usd: float | None = None
    api_ms: float | None = None
    pushed_at: float | None = None
    pushed_usd: float | None = None
    context_left_pct: float | None = None
    active_at: float | None = None
    spent_usd: float = 0.0  # since paced first saw it
    load: Load = {}
    window_load: Load = {}  # the part of it within the account's shortest window
    window_key: int = 0
    read_at: float | None = None  # its last fresh reading
    paid_by: Payer | None = None  # its last response; None where headers cannot be seen
    bills: dict[str, Bill] = {}  # its own; no other session's response clears one that is a repeat
    credits_usd: float = 0.0  # the part of `spent_usd` that credits paid


class Orders(Struct):
    """What a person has done to a session. Written by `gate.control`."""

    chosen: Priority | None = None  # by `/paced priority`
    prompted_at: float | None = None
    promoted: bool = False  # that prompt was typed into a hold, so it outranks a set priority
    held_by_hand: bool | None = None  # None: as everyone else
    passes: dict[str, float] = {}  # the lines that it may cross, and until when
    has_person: bool = False  # a person has prompted it, although its host says that nobody attends it
    lifted: bool = False  # it has been released, or prompted
    tries_at_grant: int | None = None  # released from a hold on credits when it had had this many grants


class Pause(Struct):
    """Whether a session is held or stopped. Written by `gate.holds`."""

    holds: dict[str, Hold] = {}  # by agent, leaving out those that only wait their turn
    held_at: float | None = None
    stop: Hold | None = None
    stopped_at: float | None = None
    grants: int = 0
    granted_at: float | None = None
    earlier_grants: int = 0  # before it was last resumed
    excused_grants: int = 0  # since then, those that only an exception let go


class Budgeting(Struct, frozen=True):
    """The budgets that one conversation is under. It outlasts the session's record. Written by `gate.budgeting`."""

    budget: str | None = None
    is_chosen: bool = False  # that was set or removed by hand, or inherited, which outranks the environment
    pool: str | None = None
    dispatched: tuple[str, ...] = ()  # how the ids begin of `--bg` sessions that it has started


class Session(Struct):
    """Written by `sessions`, apart from the records in it."""

    id: str
    caller: Caller
    seen_at: float
    saved_at: float = 0.0
    started_at: float = 0.0
    account: str | None = None  # None until it has a reading of its own
    route: Route | None = None
    ended: bool = False
    cleared: bool = False  # ended by `/clear`, and its successor has not been seen yet
    alive: bool | None = None  # None: its process cannot be seen from here
    agents: dict[str, Agent] = {}
    feed: Feed = field(default_factory=Feed)
    orders: Orders = field(default_factory=Orders)
    pause: Pause = field(default_factory=Pause)
    checks: Checks = field(default_factory=Checks)

    @property
    def hold(self) -> Hold | None:
        return next(iter(self.pause.holds.values()), None)

    @property
    def stop(self) -> Hold | None:
        return self.pause.stop

    @property
    def active_at(self) -> float | None:
        return max(self.feed.active_at or 0.0, self.pause.granted_at or 0.0) or None


class Price(Struct, frozen=True):
    """What a request may cost, in tokens weighted by kind."""

    expected: float = 0.0
    margin: float = 0.0  # a request rarely costs more than `expected` plus this
    rebuild: float = 0.0  # what it would cost more if its cache turned out to be cold
    is_cold: bool = False  # its cache has expired, and `expected` includes writing it again
    least: float = 0.0  # what it counts for while it is out, in case its agent is unlike the account's others


class Ticket(Struct):
    """One agent's next request, from its first ask to its report. Written by `gate.turns`."""

    session: str
    agent: str
    request: str
    route: Route
    asked_at: float
    since_at: float  # its first ask
    model: str = ""
    context_tokens: float = 0
    cache_ttl_s: float = 0.0
    cold_at: float = 0.0  # when its prompt cache expires
    rebuild_usd: float = 0.0  # the cost of writing that cache again
    opening: str | None = None  # for an agent's first request, of unknown size: which others it is like
    held_before: Hold | None = None  # what its caller was last told, by someone whose state is out of reach
    siblings: int = 0  # its session's other requests that were out or waiting when it came
    # As last judged
    hold: Hold | None = None
    account: str | None = None
    price: Price = Price()
    rank: tuple[int, float] = (0, 0.0)
    wants_check: bool = False
    held_at: float | None = None  # the start of its present hold; a wait for its turn is none
    was_held: bool = False
    is_final: bool = False  # its hold is a stop
    is_long: bool = False  # it has waited its turn for long enough to be told why
    # From its grant
    granted_at: float = 0.0
    budgets: tuple[str, ...] = ()
    spend_before: SpendSoFar | None = None
    session_usd: float | None = None
    alone_at_grant: int | None = None  # the session's `grants`, if it had nothing else in flight
    # By exception, the windows whose lines it was let past
    excused: dict[str, tuple[WindowName, ...]] = {}
    collected: bool = False

    @property
    def cold_usd(self) -> float:
        """The cost of rebuilding the cache, or 0 while it is warm."""
        return self.rebuild_usd if self.price.is_cold else 0.0


class Budget(Struct):
    """Written by `gate.budgets`."""

    spec: BudgetSpec
    set_at: float
    used_at: float
    limit: float | None  # in the spec's unit; None until a first reading sizes it
    account: str | None = None
    spent_usd: float = 0.0
    settled_pct: float = 0.0  # spend that has been turned into points at well-known rates
    unsettled: Load = {}  # the rest, which is priced again as the rates are learned
    requests: int = 0
    dearest_usd: float = 0.0  # the dearest request, leaving out the cost of filling a cold cache
    coldest_usd: float = 0.0  # the dearest request, with that cost
    openings_usd: dict[str, float] = {}  # the dearest of each `Ticket.opening`
    stopped: bool = False


class Part(Struct):
    """The agents of a lease that one session has taken, with the runs that it starts."""

    agents: int
    sessions: list[str]
    load: Load = {}  # spent so far


class Lease(Struct):
    """Written by `gate.leases`."""

    account: str
    agents: int
    expires_at: float
    agent_pct: dict[WindowName, float] = {}  # the room for each agent
    granted_at: float = 0.0
    holder: str | None = None  # the session that asked, which has it all as one part; None for a script
    parts: list[Part] = []

    @property
    def untaken(self) -> int:
        return self.agents - sum([part.agents for part in self.parts])


class Monitor(Struct):
    """Written by `usage.standing`."""

    snapshot: Snapshot
    windows: dict[WindowName, Window]
    changed_at: dict[WindowName, float] = {}  # a session's reading since then outranks the figure


class Away(Struct):
    """Written by `gate.away`."""

    seen_at: float | None = None  # when the person last prompted, or opened a session
    ended: dict[str, int] = {}  # how many jobs have ended since then, by state
    left_at: float | None = None  # the start of the last absence in which any did


class State(Struct):
    accounts: dict[str, Account] = {}
    sessions: dict[str, Session] = {}
    waiting: dict[str, Ticket] = {}
    flying: dict[str, Ticket] = {}
    budgets: dict[str, Budget] = {}
    budgeting: dict[str, Budgeting] = {}  # by session
    leases: dict[str, Lease] = {}
    prices: dict[str, float] = {}  # by model: dollars for an uncached input token
    verdicts: dict[str, str] = {}  # by account, as last announced
    warned: dict[str, int] = {}  # by account, the key of the last week that was announced to be running out
    monitor: Monitor | None = None
    hold_all: bool = False
    away: Away = field(default_factory=Away)
    believed_at: float = 0.0  # the latest time that has surely come. Written by `usage.clock`
    # These are not stored, and start afresh with each process.
    next_up: dict[str, Ticket] = {}  # those of `waiting` that go as soon as a request in flight makes room
    judged_under: Config | None = None
    swept_at: float = 0.0
    ticked_at: float = 0.0


class Moment(Struct):
    """The state at one instant under one config, and what has been done to it so far."""

    state: State
    config: Config
    now: float
    effects: list[Effect] = []
    changed: bool = False
    durable: bool = False  # it must be on disk before the caller is answered

    def older(self, at: float | None, age_s: float) -> bool:
        """Whether that long has passed. A time as far in the future counts too: the clock stepped back."""
        return at is None or abs(self.now - at) > age_s


class Refusal(Exception):
    """The event names something that does not exist, or passes a limit. The state is as it was."""
