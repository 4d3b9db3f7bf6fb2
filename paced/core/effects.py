"""What a step asks the world around it to record or announce."""

from typing import Literal

from msgspec import Struct

from paced.core.windows import WindowName

Reason = Literal[
    "queue",  # the API's word for a wait for one's turn; see TURN
    "reserve",
    "pace",  # the line is below the reserve for now, and will rise
    "limit",  # the window is full
    "retry",  # refused by the provider although no window is full
    "uncovered",  # the plan does not cover the work, and no window's reset will change that
    "manual",
    "budget",
    "no_pool",  # the session names a pool that does not exist
    "no_meter",  # it has a budget that cannot be read or enforced
]
TURN: Reason = "queue"
# What is in the way, besides the line or the limit. "others" are agents that are to finish first.
# A turn waits for room, for a first reading or for a check.
ShortOf = Literal["request", "lease", "credits", "others", "room", "reading", "check"]


class Sampled(Struct, frozen=True):
    """A reading was taken in. `rise_pct` is how far it moved the standing figure."""

    at: float
    account: str
    window: WindowName
    window_key: int
    used_pct: float  # as read
    standing_pct: float
    resets_at: float
    rise_pct: float
    session: str | None
    cost_usd: float | None  # the session's running total
    spent_pct: dict[str, float] = {}  # by session, the points that this reading has shown to be theirs


class Spent(Struct, frozen=True):
    at: float
    account: str | None  # None outside the subscription
    session: str
    usd: float


class HoldBegan(Struct, frozen=True):
    at: float
    account: str | None
    session: str
    reason: Reason
    window: WindowName | None
    until_at: float | None
    short_of: ShortOf | None = None


class HoldEnded(Struct, frozen=True):
    at: float
    session: str


class Stopped(Struct, frozen=True):
    at: float
    session: str
    reason: Reason
    parked_until_at: float | None = None  # set if only its process ends, and its job will resume it


class WindowReset(Struct, frozen=True):
    at: float
    account: str
    window: WindowName
    cause: Literal["clock", "drop", "replaced"]
    from_pct: float


class VerdictChanged(Struct, frozen=True):
    at: float
    account: str
    verdict: str


class JobNews(Struct, frozen=True):
    at: float
    job: str
    detail: str  # its new state, or `paused` if it has paused the queue
    text: str
    session: str | None


class Returned(Struct, frozen=True):
    """The person is back, and has not been told of these jobs."""

    ended: dict[str, int]  # by state


class WeekRunsOut(Struct, frozen=True):
    """The week is expected to run out. It is announced once."""

    at: float
    account: str
    runs_out_at: float
    resets_at: float


class Wake(Struct, frozen=True):
    """A waiting request has a new answer."""

    ticket: str


class BudgetChanged(Struct, frozen=True):
    """A budget was opened, charged or drawn on."""


class Billed(Struct, frozen=True):
    """Credits have paid for a request, so background work is to send no more."""


class Changed(Struct, frozen=True):
    """Something that is worth saving has changed, and no other effect says so."""


Durable = HoldBegan | Stopped | BudgetChanged | Billed  # saved before the caller is answered
Effect = (
    Durable
    | Sampled
    | Spent
    | HoldEnded
    | WindowReset
    | VerdictChanged
    | WeekRunsOut
    | JobNews
    | Returned
    | Wake
    | Changed
)
