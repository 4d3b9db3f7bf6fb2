"""Everything paced remembers. It is stored as it stands, so it holds numbers, times, ids and hashes only."""

from dataclasses import dataclass, field

from paced.core.config import Config, Priority
from paced.core.effects import Effect, Reason
from paced.core.events import BudgetSpec, Caller, Route, Snapshot
from paced.core.habit import Habit
from paced.core.window import Window, WindowName


@dataclass(frozen=True, slots=True)
class Hold:
    """Why a request does not go."""

    reason: Reason
    window: WindowName | None = None
    used_pct: float | None = None
    until_at: float | None = None
    budget: str | None = None
    request_usd: float | None = field(default=None, compare=False)  # what did not fit in that budget


@dataclass(slots=True)
class Meter:
    """Ties one window's readings to the account's spend."""

    level_pct: float | None = None  # best estimate of the true use ...
    level_usd: float = 0.0  # ... at this value of the account's `spent_usd`
    read_pct: float = 0.0  # the reading behind it
    read_at: float = 0.0
    step_pct: float = 1.0  # how coarse readings are
    points: float = 0.0  # points seen to go with ...
    usd: float = 0.0  # ... these dollars, both fading
    surprised: bool = False  # the last rise was far more than spend explains
    rises_pct: list[float] = field(default_factory=list)  # for one request, by each of the last few readings


@dataclass(slots=True)
class Costs:
    """A fading mean and variance, in dollars."""

    count: int = 0
    mean: float = 0.0
    variance: float = 0.0


@dataclass(slots=True)
class Probes:
    """Requests let through to refresh a weekly reading that blocks everything."""

    window_key: int = 0
    count: int = 0
    pct: float = 0.0
    last_at: float = 0.0


@dataclass(slots=True)
class Account:
    id: str
    name: str | None = None
    directories: list[str] = field(default_factory=list)
    active_at: float = 0.0  # its last fresh reading
    windows: dict[WindowName, Window] = field(default_factory=dict)
    habits: dict[WindowName, Habit] = field(default_factory=dict)
    meters: dict[WindowName, Meter] = field(default_factory=dict)
    spent_usd: float = 0.0  # by every local session, ever
    requests: Costs = field(default_factory=Costs)
    agents: Costs = field(default_factory=Costs)  # of an agent's whole life
    model: str | None = None
    width: int = 1  # slow start: how many background requests may be in flight
    unanswered: int = 0  # requests granted since the last fresh reading
    probes: Probes = field(default_factory=Probes)
    verdict: str | None = None


@dataclass(slots=True)
class Agent:
    spent_usd: float = 0.0
    last_usd: float = 0.0
    last_at: float | None = None
    model: str | None = None  # its prompt cache is this model's
    context_tokens: int = 0
    reported: str = ""  # its last request
    busy: bool = False  # from a grant until it asks again or finishes: a tool may be running
    refusals: int = 0  # in a row
    refused_at: float = 0.0
    told: dict[str, float] = field(default_factory=dict)  # advice given, and when
    protocol_at: float | None = None  # when the budget that it was told about was set


@dataclass(slots=True)
class Session:
    id: str
    caller: Caller
    seen_at: float
    saved_at: float = 0.0
    account: str | None = None  # None until it has a reading of its own
    subscription: bool | None = None
    route: Route | None = None
    ended: bool = False
    cleared: bool = False  # ended by `/clear`, and its successor has not been seen yet
    # What its process last said
    cost_usd: float | None = None
    api_ms: float | None = None
    pushed_at: float | None = None
    pushed_usd: float | None = None
    heard: dict[WindowName, tuple[float, float | None]] = field(default_factory=dict)
    context_left_pct: float | None = None
    # Its work
    active_at: float | None = None
    spent_usd: float = 0.0  # since paced first saw it
    window_usd: float = 0.0  # within ...
    window_key: int = 0  # ... this five-hour window
    agents: dict[str, Agent] = field(default_factory=dict)
    grants: int = 0
    on_credits: bool = False
    # How it is governed
    chosen: Priority | None = None  # by `/paced priority`
    prompted_at: float | None = None
    promoted: bool = False  # that prompt was typed into a hold, so it outranks a set priority
    held_by_hand: bool | None = None  # None: as everyone else
    passes: dict[str, float] = field(default_factory=dict)  # lines it may cross, and until when
    hold: Hold | None = None
    held_at: float | None = None
    stop: Hold | None = None
    stopped_at: float | None = None
    budget: str | None = None
    budget_chosen: bool = False  # set or removed by hand, which outranks the environment


@dataclass(slots=True)
class Ticket:
    """One agent's next request, from its first ask to its report."""

    session: str
    agent: str
    request: str
    route: Route
    asked_at: float
    since_at: float
    rebuild_usd: float = 0.0  # what its prompt cache costs to write again ...
    cold_at: float = 0.0  # ... from this time on
    cold_usd: float = 0.0  # the one or nothing, as last judged
    opening: str | None = None  # for an agent's first request, of unknown size: which others it is like
    held_until_at: float | None = None
    hold: Hold | None = None
    # Set when it is granted
    account: str | None = None
    budgets: tuple[str, ...] = ()
    usd: float = 0.0  # upper estimate
    granted_at: float = 0.0
    account_usd: float = 0.0
    session_usd: float | None = None
    alone_at_grant: int | None = None  # the session's `grants`, if it had nothing else in flight
    collected: bool = False


@dataclass(slots=True)
class Budget:
    spec: BudgetSpec
    set_at: float
    used_at: float
    limit: float | None  # in the spec's unit; None until a first reading sizes it
    account: str | None = None
    spent_usd: float = 0.0
    settled_pct: float = 0.0  # spend already turned into points at a well-known rate
    unsettled_usd: float = 0.0
    requests: int = 0
    dearest_usd: float = 0.0  # leaving out what it costs to fill a cold cache
    coldest_usd: float = 0.0  # with that
    openings_usd: dict[str, float] = field(default_factory=dict)  # the dearest of each `Ticket.opening`
    stopped: bool = False


@dataclass(slots=True)
class Lease:
    account: str
    agents: int
    expires_at: float


@dataclass(slots=True)
class Monitor:
    snapshot: Snapshot
    windows: dict[WindowName, Window]


@dataclass(slots=True)
class State:
    accounts: dict[str, Account] = field(default_factory=dict)
    sessions: dict[str, Session] = field(default_factory=dict)
    waiting: dict[str, Ticket] = field(default_factory=dict)
    flying: dict[str, Ticket] = field(default_factory=dict)
    budgets: dict[str, Budget] = field(default_factory=dict)
    leases: dict[str, Lease] = field(default_factory=dict)
    prices: dict[str, float] = field(default_factory=dict)  # by model: dollars for an uncached input token
    monitor: Monitor | None = None
    hold_all: bool = False
    swept_at: float = 0.0


@dataclass(slots=True)
class Moment:
    """The state at one instant under one config, and what has been done to it so far."""

    state: State
    config: Config
    now: float
    effects: list[Effect] = field(default_factory=list)
    changed: bool = False
    durable: bool = False  # it must be on disk before the caller is answered

    def older(self, at: float | None, age_s: float) -> bool:
        """Whether that long has passed. A time as far in the future counts too: the clock stepped back."""
        return at is None or abs(self.now - at) > age_s


class Refusal(Exception):
    """The event names something that does not exist, or passes a limit. The state is as it was."""
