"""What a step asks the world around it to record or announce."""

from dataclasses import dataclass
from typing import Literal

from paced.core.window import WindowName

Reason = Literal[
    "queue",  # a short wait: for a first reading, or for requests in flight to show their cost
    "reserve",
    "pace",  # idle priority, and the week is ahead of its pace line
    "limit",  # the window is full
    "retry",  # refused by the provider although no window is full
    "manual",
    "budget",
    "no_pool",  # the session names a pool that does not exist
    "no_meter",  # it has a budget that cannot be read or enforced
]


@dataclass(frozen=True, slots=True)
class Sampled:
    """A reading was taken in. `rise_pct` is how far it moved the standing figure."""

    at: float
    account: str
    window: WindowName
    window_key: int
    used_pct: float  # as read
    standing_pct: float
    resets_at: float
    rise_pct: float
    unseen_pct: float  # the part of the rise that local spend does not explain
    session: str | None
    cost_usd: float | None  # the session's running total


@dataclass(frozen=True, slots=True)
class Spent:
    at: float
    account: str | None  # None outside the subscription
    session: str
    usd: float


@dataclass(frozen=True, slots=True)
class HoldBegan:
    at: float
    account: str | None
    session: str
    reason: Reason
    window: WindowName | None
    until_at: float | None


@dataclass(frozen=True, slots=True)
class HoldEnded:
    at: float
    session: str


@dataclass(frozen=True, slots=True)
class Stopped:
    at: float
    session: str
    reason: Reason


@dataclass(frozen=True, slots=True)
class WindowReset:
    at: float
    account: str
    window: WindowName
    cause: Literal["clock", "drop", "replaced"]
    from_pct: float


@dataclass(frozen=True, slots=True)
class VerdictChanged:
    at: float
    account: str
    verdict: str


@dataclass(frozen=True, slots=True)
class Wake:
    """A waiting request has a new answer."""

    ticket: str


Effect = Sampled | Spent | HoldBegan | HoldEnded | Stopped | WindowReset | VerdictChanged | Wake
