"""What the gate's rules and exceptions look at, and what a rule says against a request."""

from typing import Literal

from msgspec import Struct

from paced.core.effects import TURN, ShortOf
from paced.core.gate.headroom import Headroom, Room
from paced.core.outlook.line import Claim
from paced.core.state import Agent, Hold, Moment, Session, Ticket

LOOK_AGAIN_S = 1.0
SILENT_S = 45.0  # a waiter asks again at least every 30 s
Line = Literal[
    "plan",  # the agents' share of the week, and the five-hour window that is kept for the person
    "reserve",
    "lease",  # the room that is leased to others
    "order",  # the agents that are to finish first
    "turn",  # the requests that are ahead of it
    "limit",  # a window that the service calls full
    "refusal",  # the same, when it was this agent that the service refused
    "credits",
]


class Shortfall(Struct, frozen=True):
    """A line that a request does not fit under, beside the requests in flight."""

    line: Line
    room: Room
    claim: Claim
    need_pct: float


class View(Struct, frozen=True):
    """One waiting request, at one moment."""

    m: Moment
    session: Session
    agent: Agent
    ticket: Ticket
    claim: Claim
    headroom: Headroom | None = None  # None outside the subscription
    is_gated: bool = False  # it waits at the line
    rooms: list[Room] = []  # the windows that it draws on
    shortfalls: list[Shortfall] = []
    is_behind: bool = False  # a request that is ahead of it is waiting for room


class Objection(Struct, frozen=True):
    """Why a request should wait. It falls away if an exception lets the request past any of its lines."""

    hold: Hold
    lines: tuple[Line, ...] = ()
    room: Room | None = None


def soon(m: Moment, short_of: ShortOf | None = None) -> Hold:
    """A wait for one's turn that is judged again in a moment."""
    return Hold(TURN, until_at=m.now + LOOK_AGAIN_S, short_of=short_of)
