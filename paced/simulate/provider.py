"""The subscription as it truly is, which no governor can see."""

import math
from dataclasses import dataclass

from paced.core.events import Readings
from paced.core.window import FIVE_HOUR, SEVEN_DAY, Reading
from paced.simulate.scenario import WINDOW_S, Fleet

EPOCH = 1_800_000_000.0
WEEK_START_PCT = 20.0
WEEK_RESETS_AT = EPOCH + 4 * 86400
WEEKLY_SHARE = 0.13  # not the core's prior, which it must be able to get wrong
UNSEEN_BURSTS = 4


@dataclass(slots=True)
class Tally:
    """What a fleet did to one window."""

    session_pct: list[float]
    end_pct: float  # true use once the fleet's last request was counted
    refusals: int = 0
    resumed_s: float | None = None  # from the window's start to its first request


class Provider:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._dice = fleet.dice("unseen")
        self._week_pct = WEEK_START_PCT
        self.tallies: list[Tally] = []
        self._open(EPOCH, fleet.scenario.start_pct)

    def _open(self, at: float, used_pct: float) -> None:
        fleet = self._fleet
        self.used_pct, self.resets_at = used_pct, at + WINDOW_S
        self.tallies.append(Tally([0.0] * fleet.sessions, used_pct))
        # The other device works while the fleet does, which is when it can mislead.
        busy_s = max(0.0, fleet.scenario.line_pct - used_pct) / fleet.demand_pct_per_s
        self._bursts_at = sorted(at + self._dice.uniform(0, busy_s) for _ in range(UNSEEN_BURSTS))

    def advance(self, now: float) -> None:
        if now >= self.resets_at:
            self._open(self.resets_at, 0.0)
        while self._bursts_at and self._bursts_at[0] <= now:
            del self._bursts_at[0]
            self._burn(self._fleet.scenario.unseen_pct / UNSEEN_BURSTS)

    def begin(self, now: float, session: int, pct: float) -> tuple[bool, Readings]:
        """Whether a request is served, and the readings in its response."""
        tally, before = self.tallies[-1], self._readings()
        if tally.resumed_s is None:
            tally.resumed_s = now - (self.resets_at - WINDOW_S)
        if self.used_pct >= 100:
            tally.refusals += 1
            return False, before
        if self._fleet.charging != "end":
            self._charge(session, pct)
        return True, self._readings() if self._fleet.charging == "start" else before

    def finish(self, session: int, pct: float) -> None:
        if self._fleet.charging == "end":
            self._charge(session, pct)

    def _charge(self, session: int, pct: float) -> None:
        self._burn(pct)
        self.tallies[-1].session_pct[session] += pct
        self.tallies[-1].end_pct = self.used_pct

    def _burn(self, pct: float) -> None:
        self.used_pct += pct
        self._week_pct += WEEKLY_SHARE * pct

    def _readings(self) -> Readings:
        return {
            FIVE_HOUR: Reading(min(100.0, float(math.floor(self.used_pct))), self.resets_at),
            SEVEN_DAY: Reading(float(math.floor(self._week_pct)), WEEK_RESETS_AT),
        }
