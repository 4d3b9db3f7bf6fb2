"""What can happen. Events wait in the inbox while the daemon is down, so they hold no text of the user's."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from paced.core.config import Priority
from paced.core.effects import Reason
from paced.core.windows import Reading, WindowName

Readings = dict[WindowName, Reading]
# "park" is a queued job's way to wait: in a long hold its process ends, and the runner resumes it later.
AtReserve = Literal["wait", "ask", "stop", "prompt", "park"]
Tier = Literal["HIGH", "MEDIUM", "LOW", "CRITICAL"]  # how much of a budget is left
Route = Literal["mod", "hook"]
# "fast" is credits too, "grace" is free, and "key" is an API key
Payer = Literal["plan", "credits", "fast", "grace", "key"]
# What a caller can do, or is: send a check, be priced for a probe, see a response's headers, take a prompt in
# mid-turn, have been started from a terminal, and have asked for fast mode
Trait = Literal["check", "probe", "headers", "interrupt", "terminal", "fast"]
SHORT_CACHE_S = 300.0
MAIN = "main"  # the agent id of a session's main thread


class BudgetSpec(Struct, frozen=True):
    window: WindowName | None  # None: dollars
    amount: float | None  # dollars or points; None: whatever the window has left


class Terms(Struct, frozen=True):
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
    passes: dict[str, float] = {}  # consent given before the launch
    until_at: float | None = None  # leave a roomy five-hour window at this time


class Caller(Struct, frozen=True):
    """Who is speaking. It travels with every call, so the daemon's own environment never stands in."""

    directory: str  # hash of the Claude config directory
    session: str | None = None
    account: str | None = None  # hash of PACED_ACCOUNT
    attended: bool = True
    headless: bool = False  # `claude -p`, which ends when its work does
    api_key: bool = False  # an API-key or cloud-provider variable is set
    pid: int | None = None
    terms: Terms = Terms()
    label: str | None = None  # PACED_ACCOUNT itself
    typed_at: float | None = (
        None  # when a person last typed in its terminal; None if it has none, or is attended
    )
    # Only the mod knows these, so a call without them leaves them as they were.
    traits: tuple[Trait, ...] = ()
    parent: str | None = None  # the session that started this one, or that came before it in its process
    lineage: float | None = None  # a fork shares this with its original

    def having(self, traits: tuple[Trait, ...]) -> "Caller":
        """A `--bg` session has the entry point of whatever started Claude Code's service, which may be `claude -p`.

        Only its traits show that it has a terminal, and so is not headless.
        """
        return replace(self, traits=traits, headless=self.headless and "interrupt" not in traits)


class Snapshot(Struct, frozen=True):
    """The content of another monitor's state file."""

    updated_at: float
    readings: Readings
    context_left_pct: float | None = None
    plan: str | None = None
    samples: list[tuple[float, float]] = []  # of the five-hour window


class Tokens(Struct, frozen=True):
    """What one request used, or several together."""

    input: float = 0.0
    output: float = 0.0
    written: float = 0.0  # to the prompt cache
    cached: float = 0.0  # read from it
    requests: float = 1.0

    @property
    def context(self) -> float:
        """What the agent's next request will send again."""
        return self.input + self.output + self.written + self.cached

    def plus(self, other: "Tokens", times: float = 1.0) -> "Tokens":
        return Tokens(
            self.input + times * other.input,
            self.output + times * other.output,
            self.written + times * other.written,
            self.cached + times * other.cached,
            self.requests + times * other.requests,
        )


NO_TOKENS = Tokens(requests=0.0)
Load = dict[str, Tokens]  # by model. A load is replaced, never changed, so an old one is a record of its time


class Service(Struct, frozen=True):
    """What a response's headers say, besides its readings. Its times are by the service's clock."""

    paid_by: Payer | None  # None: it was not served, or the headers do not say
    rejected: WindowName | None = None  # the window that they call full
    rejected_until_at: float | None = None  # the reset of that window, or of one that paced does not know
    has_credits: bool | None = None
    clock_at: float | None = None
    is_refusal: bool = False  # a limit of the account's refused it


class Push(Struct, frozen=True):
    """A status line ran. With `fresh`, the source vouches that its readings are new."""

    caller: Caller
    readings: Readings
    cost_usd: float | None = None
    api_ms: float | None = None
    context_left_pct: float | None = None
    has_windows: bool = False  # it named a window, even if no value could be used
    fresh: bool = False


class MonitorWrote(Struct, frozen=True):
    snapshot: Snapshot


class Start(Struct, frozen=True):
    """A session began, or began afresh after `/clear` or a compaction."""

    caller: Caller
    route: Route = "hook"
    cost_usd: float | None = None
    compacted: str | None = None  # the agent that has just lost its history
    # Its mod has just loaded, so no earlier request will be reported, even if the pid is the same.
    has_loaded: bool = False


class End(Struct, frozen=True):
    caller: Caller
    cleared: bool = False
    cost_usd: float | None = None


class Prompt(Struct, frozen=True):
    caller: Caller
    by_person: bool
    route: Route = "mod"
    cost_usd: float | None = None


class Presence(Struct, frozen=True):
    """A person has typed in a session, or answered one of its dialogs."""

    caller: Caller


class Busy(Struct, frozen=True):
    """Between turns, a session has begun or finished waiting for something: a hook, a command or a compaction."""

    caller: Caller
    is_busy: bool


class Dispatched(Struct, frozen=True):
    """A session has run `claude --bg`."""

    caller: Caller
    prefixes: tuple[str, ...]  # of the new sessions' ids


class Checked(Struct, frozen=True):
    """A check has ended. With no `service`, nothing came of it."""

    caller: Caller
    readings: Readings = {}
    service: Service | None = None
    duration_s: float = 0.0


class Admit(Struct, frozen=True):
    """An agent wants to send a request. Asking again with the same `request` is harmless."""

    caller: Caller
    agent: str = MAIN
    request: str = ""
    route: Route = "mod"
    cost_usd: float | None = None
    model: str | None = None
    context_tokens: int | None = None
    cache_ttl_s: float = SHORT_CACHE_S
    # The hold that this caller was last told of
    held_for: Reason | None = None
    held_until_at: float | None = None
    alone: bool = False  # the daemon's state is out of reach


class Report(Struct, frozen=True):
    """A request ended. With no `tokens` it failed, and `refused` says that a usage limit was why."""

    caller: Caller
    agent: str = MAIN
    request: str = ""
    readings: Readings = {}
    cost_usd: float | None = None
    tokens: Tokens | None = None
    list_tokens: float = 0.0  # its list price, in uncached input tokens
    model: str | None = None
    duration_s: float = 0.0
    context_left_pct: float | None = None
    has_windows: bool = False  # Claude Code lists some, which it never does under an API key
    refused: bool = False
    continues: bool = False  # the reply calls a tool, whose result can carry advice
    service: Service | None = None  # None where the mod cannot see headers


class Withdraw(Struct, frozen=True):
    """An agent no longer waits: it was interrupted, or (`done`) it has finished its work."""

    caller: Caller
    agent: str = MAIN
    done: bool = False
    cost_usd: float | None = None


class Watched(Struct, frozen=True):
    """The daemon has found a session's process on this machine or, with `died`, has seen it end."""

    session: str
    pid: int
    died: bool = False


class Refused(Struct, frozen=True):
    """A classic hook saw a turn end on a usage limit."""

    caller: Caller


class HoldByHand(Struct, frozen=True):
    session: str | None  # None: every session, and those that start later


class Release(Struct, frozen=True):
    session: str | None
    spend: bool = False  # also spend the reserve until the reset, whether or not it is what holds
    directory: str | None = None  # with no session: only those under this Claude config directory


class Answer(Struct, frozen=True):
    """The person has answered a hold's question."""

    caller: Caller
    is_yes: bool = False


class SetPriority(Struct, frozen=True):
    session: str
    priority: Priority | None  # None: back to automatic


class SetBudget(Struct, frozen=True):
    """For a pool if one is named, else for the session."""

    spec: BudgetSpec | None  # None: off
    session: str | None = None
    pool: str | None = None


class Allow(Struct, frozen=True):
    """The person lets agents use more of the week."""

    account: str
    points: float  # 0 takes back all that was allowed


class Acquire(Struct, frozen=True):
    caller: Caller
    lease: str
    agents: int
    ttl_s: float
    alone: bool = False  # decided without the daemon


class EndLease(Struct, frozen=True):
    lease: str


class JobChanged(Struct, frozen=True):
    """A job has ended, or has given up its process until later."""

    state: str
    session: str | None = None


class Tick(Struct, frozen=True):
    """Time passed, or the config changed."""


def write_weight(cache_ttl_s: float) -> float:
    """The list price of a token that is written to the cache, in uncached tokens."""
    return 1.25 if cache_ttl_s <= SHORT_CACHE_S else 2.0


FromSession = (
    Push
    | Start
    | End
    | Prompt
    | Admit
    | Report
    | Withdraw
    | Refused
    | Answer
    | Presence
    | Checked
    | Busy
    | Dispatched
)
Order = (
    HoldByHand | Allow | Release | SetPriority | SetBudget | Acquire | EndLease
)  # saved before it is acknowledged
Event = FromSession | Order | MonitorWrote | JobChanged | Watched | Tick
