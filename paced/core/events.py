"""What can happen. Events wait in the inbox while the daemon is down, so they hold no text of the user's."""

from dataclasses import dataclass, field
from typing import Literal

from paced.core.config import Priority
from paced.core.window import Reading, WindowName

Readings = dict[WindowName, Reading]
AtReserve = Literal["wait", "ask", "stop", "prompt"]
Route = Literal["mod", "hook"]
MAIN = "main"  # the agent id of a session's main thread


@dataclass(frozen=True, slots=True)
class BudgetSpec:
    window: WindowName | None  # None: dollars
    amount: float | None  # dollars or points; None: whatever the window has left


@dataclass(frozen=True, slots=True)
class Terms:
    """What a session's own environment asks for. None leaves the choice to the config."""

    priority: Priority | None = None
    reserve_pct: float | None = None
    max_wait_s: float | None = None
    at_reserve: AtReserve = "wait"
    budget: BudgetSpec | None = None
    budget_off: bool = False  # remove the one that a resumed session has
    pool: str | None = None
    run: str | None = None  # shared by every session under one `paced run`; OUTER.INNER if nested
    run_budget: bool = False  # `budget` is the one that they share
    faulty: bool = False  # a budget was asked for and could not be read
    passes: dict[str, float] = field(default_factory=dict)  # consent given before the launch


@dataclass(frozen=True, slots=True)
class Caller:
    """Who is speaking. It travels with every call, so the daemon's own environment never stands in."""

    directory: str  # hash of the Claude config directory
    session: str | None = None
    account: str | None = None  # hash of PACED_ACCOUNT
    attended: bool = True
    headless: bool = False  # `claude -p`, which ends when its work does
    api_key: bool = False  # an API-key or cloud-provider variable is set
    pid: int | None = None
    terms: Terms = field(default_factory=Terms)


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The content of another monitor's state file."""

    updated_at: float
    readings: Readings
    context_left_pct: float | None = None
    plan: str | None = None
    samples: list[tuple[float, float]] = field(default_factory=list)  # of the five-hour window


@dataclass(frozen=True, slots=True)
class Tokens:
    weight: float  # the request's tokens, in units of one uncached input token's price
    context: int  # what the next request of this agent will send again
    written: float = 0.0  # the part of `weight` that went into the cache


@dataclass(frozen=True, slots=True)
class Push:
    """A status line ran. With `fresh`, the source vouches that its readings are new."""

    caller: Caller
    readings: Readings
    cost_usd: float | None = None
    api_ms: float | None = None
    context_left_pct: float | None = None
    has_windows: bool = False  # it named a window, even if no value could be used
    fresh: bool = False


@dataclass(frozen=True, slots=True)
class MonitorWrote:
    snapshot: Snapshot


@dataclass(frozen=True, slots=True)
class Start:
    """A session began, or began afresh after `/clear` or a compaction."""

    caller: Caller
    route: Route = "hook"
    cost_usd: float | None = None
    compacted: str | None = None  # the agent that has just lost its history


@dataclass(frozen=True, slots=True)
class End:
    caller: Caller
    cleared: bool = False
    cost_usd: float | None = None


@dataclass(frozen=True, slots=True)
class Prompt:
    caller: Caller
    by_person: bool
    route: Route = "mod"
    cost_usd: float | None = None


@dataclass(frozen=True, slots=True)
class Admit:
    """An agent wants to send a request. Asking again with the same `request` is harmless."""

    caller: Caller
    agent: str = MAIN
    request: str = ""
    route: Route = "mod"
    cost_usd: float | None = None
    model: str | None = None
    context_tokens: int | None = None
    cache_ttl_s: float = 300.0
    held_until_at: float | None = None  # the hold that this caller was last told of


@dataclass(frozen=True, slots=True)
class Report:
    """A request ended. With no `tokens` it failed, and `refused` says that a usage limit was why."""

    caller: Caller
    agent: str = MAIN
    request: str = ""
    readings: Readings = field(default_factory=dict)
    cost_usd: float | None = None
    tokens: Tokens | None = None
    model: str | None = None
    duration_s: float = 0.0
    context_left_pct: float | None = None
    has_windows: bool = False
    refused: bool = False
    continues: bool = False  # the reply calls a tool, whose result can carry advice


@dataclass(frozen=True, slots=True)
class Withdraw:
    """An agent no longer waits: it was interrupted, or (`done`) it has finished its work."""

    caller: Caller
    agent: str = MAIN
    done: bool = False
    cost_usd: float | None = None


@dataclass(frozen=True, slots=True)
class Refused:
    """A classic hook saw a turn end on a usage limit."""

    caller: Caller


@dataclass(frozen=True, slots=True)
class HoldByHand:
    session: str | None  # None: every session, and those that start later


@dataclass(frozen=True, slots=True)
class Release:
    session: str | None
    spend: bool = False  # also spend the reserve until the reset, whether or not it is what holds
    directory: str | None = None  # with no session: only those under this Claude config directory


@dataclass(frozen=True, slots=True)
class Decline:
    """Asked whether to spend the reserve, the person said no."""

    caller: Caller


@dataclass(frozen=True, slots=True)
class SetPriority:
    session: str
    priority: Priority | None  # None: back to automatic


@dataclass(frozen=True, slots=True)
class SetBudget:
    """For a pool if one is named, else for the session."""

    spec: BudgetSpec | None  # None: off
    session: str | None = None
    pool: str | None = None


@dataclass(frozen=True, slots=True)
class Acquire:
    caller: Caller
    lease: str
    agents: int
    ttl_s: float
    alone: bool = False  # decided without the daemon


@dataclass(frozen=True, slots=True)
class EndLease:
    lease: str


@dataclass(frozen=True, slots=True)
class Tick:
    """Time passed, or the config changed."""


Event = (
    Push | MonitorWrote | Start | End | Prompt | Admit | Report | Withdraw | Refused | HoldByHand | Release
    | Decline | SetPriority | SetBudget | Acquire | EndLease | Tick
)  # fmt: skip
