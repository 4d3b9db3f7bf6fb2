"""The one number behind the gate, leases, advice, the verdict and budgets' meters:

free_pct = line - level - in flight - leased
"""

import math
from collections import defaultdict

from msgspec import Struct

from paced.core import sessions
from paced.core.effects import ShortOf
from paced.core.events import NO_TOKENS
from paced.core.outlook import line
from paced.core.outlook.line import Claim
from paced.core.state import Account, Hold, Lease, Moment, Part, Ticket
from paced.core.usage import accounts, levels, pricing, rates, service, standing
from paced.core.windows import FIVE_HOUR, KINDS, Window, WindowName

# The least that a request counts for while it is out
NEW_MODEL_TIMES = 10.0  # until a reading has priced its model, this many times its guessed price
HOOK_PCT = 0.5  # five-hour points after a hook, which never learns what it cost

USUAL_S, OUTPUT_TOKENS_PER_S = 8.0, 60.0
STREAMED_TIMES = 2.5
# Estimates err together, as when a rate is wrong. So no more than half of the room is given out between readings.
CAUTION = 2.0
# Now and then a request costs far more than its price. Each needs room for this many times such an overrun,
# but never for more than MOST_CUSHION_PCT in all.
TAIL, MOST_CUSHION_PCT = 1.6, 5.0
FRESH_PCT = 2.0  # a request that is too big for any window goes in one that is this empty


class Room(Struct, frozen=True):
    """One window, as one claim sees it."""

    window: Window
    line_pct: float
    level_pct: float  # the last reading, plus the spend that it cannot show yet
    in_flight_pct: float  # an upper estimate
    leased_pct: float  # to others

    @property
    def free_pct(self) -> float:
        return self.line_pct - self.level_pct - self.in_flight_pct - self.leased_pct

    @property
    def free_alone_pct(self) -> float:
        """What would be free if the requests in flight cost nothing."""
        return self.free_pct + self.in_flight_pct


class _Flights(Struct):
    """The requests in flight on one model."""

    count: int = 0
    hooks: int = 0
    expected: float = 0.0
    margin: float = 0.0
    least: float = 0.0


class Headroom:
    """An account's rooms during one step. `alone` leaves out the requests in flight, which take time to price."""

    def __init__(self, m: Moment, account: Account, alone: bool = False) -> None:
        self.m, self.account = m, account
        self.flying: list[Ticket] = []
        self._per_s = STREAMED_TIMES * OUTPUT_TOKENS_PER_S * rates.factor(account.rates, "output")
        self._flights: defaultdict[str, _Flights] = defaultdict(_Flights)
        self._rooms: dict[Claim, list[Room]] = {}
        if not alone:
            self.add(accounts.flying(m, account))

    def add(self, tickets: list[Ticket]) -> None:
        """Count these as in flight. This runs over all of them at each request, so it makes no calls."""
        slow_before_at, by_model = self.m.now - USUAL_S, self._flights
        for ticket in tickets:
            flights, price = by_model[ticket.model], ticket.price
            flights.count += 1
            flights.expected += price.expected
            flights.margin += price.margin
            flights.least += price.least
            if ticket.route == "hook":
                flights.hooks += 1
            # A reply that is still streaming has grown all the while, and the longer it is, the more is to come.
            if ticket.granted_at < slow_before_at:
                flights.expected += self._per_s * (slow_before_at - ticket.granted_at)
        self.flying += tickets
        self._rooms.clear()

    def rooms(self, claim: Claim, model: str | None = None) -> list[Room]:
        """The windows that this model draws on, or with none, those that every model does."""
        m, account = self.m, self.account
        if claim not in self._rooms:
            self._rooms[claim] = [
                Room(
                    window,
                    line.line_pct(m, account, window, claim),
                    levels.level_pct(account, window.name, window.used_pct),
                    self._in_flight_pct(window.name),
                    sum([self._leased_pct(each, window.name, claim) for each in leases(m, account)]),
                )
                for window in standing.in_force(m, account)
            ]
        return [room for room in self._rooms[claim] if room.window.kind.covers(model)]

    def _in_flight_pct(self, name: WindowName) -> float:
        """It includes the doubt about spend that no reading shows yet, which these requests will settle."""
        if not self.flying:
            return 0.0
        known, unshown = self.account.rates, levels.unshown(self.account, name)
        share, total_pct = pricing.share(self.account, name), 0.0
        new_pct = share * pricing.UNTRIED_PCT
        if name != FIVE_HOUR and name == accounts.shortest_name(self.account, self.m.now):
            new_pct *= math.exp(rates.WINDOW_SPREAD)  # no finer window guards it, or says how large it is
        for model in self._flights | unshown:
            if KINDS[name].covers(model):
                flights, landed = self._flights.get(model) or _Flights(), unshown.get(model, NO_TOKENS)
                rate, landed_weight = rates.per_token(known, name, model), rates.weigh(known, landed)
                guess_pct = new_pct * (flights.count - flights.hooks + landed.requests)
                if model not in known.covariance and flights.count > flights.hooks:
                    guessed = flights.expected + flights.margin + landed_weight
                    guess_pct = max(guess_pct, NEW_MODEL_TIMES * rate * guessed)
                least_pct = share * HOOK_PCT * flights.hooks + guess_pct / (1 + known.shown.get(model, 0.0))
                upper = max(CAUTION * flights.expected + flights.margin, flights.least) + landed_weight
                total_pct += max(least_pct, rate * upper) - rate * landed_weight
        return total_pct

    def _leased_pct(self, lease: Lease, name: WindowName, claim: Claim) -> float:
        """A script's run gives back what it has not spent when it ends. A holder may yet start more."""
        known = self.m.state.sessions
        return lease.untaken * _agent_pct(self.account, lease, name) + sum(
            left_pct(self.account, lease, part, name)
            for part in lease.parts
            if claim.session not in part.sessions
            if lease.holder or any(each in known and sessions.is_open(known[each]) for each in part.sessions)
        )

    def need_pct(self, room: Room, claim: Claim, ticket: Ticket) -> float:
        """The room that a request needs: its upper estimate, or a cushion against the rare far dearer one.

        A cache can be lost without warning. That must not take the window to its limit.
        """
        price, rate = ticket.price, rates.per_token(self.account.rates, room.window.name, ticket.model)
        upper_pct = rate * (price.expected + price.margin)
        rare_pct = rate * TAIL * pricing.rare_overrun(self.account)
        cushion_pct = min(rate * price.expected + rare_pct, MOST_CUSHION_PCT)
        lost_pct = upper_pct + rate * price.rebuild - (99 - room.line_pct)
        need_pct = max(1e-6, upper_pct, cushion_pct, lost_pct)
        return min(need_pct, max(FRESH_PCT, line.fixed_pct(self.m, claim, room.window) - FRESH_PCT))

    def hold(self, room: Room, claim: Claim, need_pct: float = 0.0) -> Hold:
        """The hold on a request that does not fit in this room."""
        m, window, wanted_pct = self.m, room.window, room.level_pct + need_pct
        if window.used_pct >= 100:
            return Hold("limit", window.name, window.used_pct, standing.ends_at(window, m.now))
        until_at = line.rises_at(m, self.account, window, claim, wanted_pct + room.leased_pct)
        if room.leased_pct and wanted_pct <= room.line_pct:
            until_at = min(until_at, *(each.expires_at for each in leases(m, self.account)))
            return Hold("reserve", window.name, window.used_pct, until_at, short_of="lease")
        fixed_pct = line.fixed_pct(m, claim, window)
        if room.line_pct < wanted_pct <= fixed_pct:
            return Hold("pace", window.name, window.used_pct, until_at)
        short_of: ShortOf | None = "request" if window.used_pct < fixed_pct else None
        return Hold("reserve", window.name, window.used_pct, until_at, short_of=short_of)

    def next_hold(self, room: Room, claim: Claim) -> Hold:
        """The hold that work will meet when it has used this room up."""
        return self.hold(room, claim, max(0.0, room.free_alone_pct) + 1e-6)

    def usual_hold(self, claim: Claim, model: str | None = None) -> Hold | None:
        """What would hold a usual request now."""
        needs = [
            (room, max(1e-6, pricing.request_pct(self.account, room.window.name)))
            for room in self.rooms(claim, model)
        ]
        return longest([self.hold(room, claim, need) for room, need in needs if need > room.free_alone_pct])


def closure(m: Moment, account: Account) -> Hold | None:
    """What holds all background work, however much is free: a hold by hand, credits, or a window that is called full."""
    if m.state.hold_all:
        return Hold("manual")
    if not m.config.spend_credits and (bills := service.unexplained(m, account)):
        return longest([service.hold_for(each) for each in bills])
    rejected = standing.rejected_until(m, account)
    return longest([Hold("limit", name, until_at=until_at) for name, until_at in rejected.items()])


def leases(m: Moment, account: Account) -> list[Lease]:
    return [
        each for each in m.state.leases.values() if each.account == account.id and m.now < each.expires_at
    ]


def _agent_pct(account: Account, lease: Lease, name: WindowName) -> float:
    return lease.agent_pct.get(name) or pricing.agent_pct(account, name)


def left_pct(account: Account, lease: Lease, part: Part, name: WindowName) -> float:
    spent_pct = rates.points(account.rates, name, part.load)
    return max(0.0, part.agents * _agent_pct(account, lease, name) - spent_pct)


def longest(holds: list[Hold]) -> Hold | None:
    return max(
        holds, key=lambda hold: math.inf if hold.reason == "uncovered" else hold.until_at or 0.0, default=None
    )
